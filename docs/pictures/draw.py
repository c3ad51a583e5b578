"""Draws the pictures of the README and the lab pages: python docs/pictures/draw.py"""

import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

import fitgym
from fitgym.agents import DQMP

HERE = Path(__file__).resolve().parent

env = gym.make("fitgym:KVFDFit-v0", render_mode="rgb_array")
agent, frames = DQMP(env), []
observation, _ = env.reset(seed=0, options={"true_theta": [30_000, 0.45, 300], "start": [70_000, 0.25, 700]})
for step in range(120):
    if step % 4 == 0:
        frames.append(Image.fromarray(env.render()).quantize(32))
    observation, *_ = env.step(agent.predict(observation)[0])
frames[0].save(HERE / "episode.gif", save_all=True, append_images=frames[1:], duration=[120] * 29 + [1500], loop=0)

test, (y, x) = fitgym.kvfd.paper_test("plate-creep"), np.mgrid[:96, :128]
theta = np.stack([8e3 + 40 * y, np.full(y.shape, 0.3), np.full(y.shape, 2.0)], axis=-1)
theta[np.hypot(y - 40, (x - 45) / 1.3) < 20] = [22e3, 0.5, 0.8]
theta[np.hypot(y - 68, x - 100) < 8] = [14e3, 0.2, 5]
strain = test.response(theta) + 4e-4 * np.random.default_rng(0).standard_normal((*y.shape, len(test.times)))
figure = fitgym.plot_images(fitgym.fit(test, strain, pool=2, reference_time=1.0))
figure.set_size_inches(13.5, 6)
figure.savefig(HERE / "image.png", dpi=70)

with tempfile.TemporaryDirectory() as folder, chdir(folder):
    tutorial = (HERE.parent / "tutorials/own-model.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", tutorial, re.DOTALL)), {})
    shutil.copy("ivim.png", HERE)

with tempfile.TemporaryDirectory() as folder:
    fit = [
        "fit",
        "study",
        "--probe",
        "sphere",
        "--radius",
        "5um",
        "--reference-time",
        "1s",
        "--plots",
        "1",
        "--out",
        "out",
    ]
    for arguments in (["example", "study"], fit):
        subprocess.run([sys.executable, "-m", "fitgym", *arguments], cwd=folder, check=True)
    shutil.copy(Path(folder, "out/groups.png"), HERE / "study-groups.png")
    shutil.copy(next(Path(folder, "out").glob("*.fit.png")), HERE / "study-fit.png")
