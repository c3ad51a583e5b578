"""Runs the tutorial on agents as written, and keeps its pictures: python docs/pictures/draw_agent_tutorial.py"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
PICTURES = {
    "trained/learning_curve.png": "tutorial-learning-curve.png",
    "trained/episode.gif": "tutorial-episode.gif",
    "compared/comparison.png": "tutorial-comparison.png",
}

page = (HERE.parent / "tutorials" / "agent.md").read_text("utf-8")
blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "my_agent.py").write_text(next(block for block in blocks if block.startswith("# my_agent")), "utf-8")
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=folder, check=True)
    for command in re.findall(r"```sh\n(.*?)\n```", page):
        subprocess.run([sys.executable, "-m", *command.split()], cwd=folder, check=True)
    for made, kept in PICTURES.items():
        shutil.copy(Path(folder, "out", made), HERE / kept)
