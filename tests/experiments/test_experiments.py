import json
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from conftest import wait_for
from PIL import Image

from fitgym.agents import AQP, load
from fitgym.experiments import training
from fitgym.experiments.comparison import compare
from fitgym.experiments.controls import NoPlanning, Random
from fitgym.experiments.evaluation import score
from fitgym.experiments.intervals import interquartile_mean, interval
from fitgym.experiments.playing import play
from fitgym.experiments.tasks import Task

SCRIPTS = Path(__file__).parents[2] / "scripts"
SMALL = {"agents": ["aqp", "q-learning", "a2c"], "seeds": 2, "timesteps": 2000, "episodes": 5}


def test_a_run_leaves_everything_and_repeats_with_its_seed(command):
    arguments = ["train", "gridworld", "--agent", "PPO", "-e", "size=4", "-a", "n_envs=8", "--timesteps", "3000"]
    codes = [command(*arguments, "--out", out, "--seed", seed)[0] for out, seed in [("a", "1"), ("b", "1"), ("c", "2")]]
    a, b, c = (pd.read_csv(f"{out}/learning_curve.csv").drop(columns="seconds") for out in "abc")
    record = json.loads(Path("a/run.json").read_text())
    assert (codes, a.equals(b), a.equals(c)) == ([0, 0, 0], True, False)
    assert {path.name for path in Path("a").iterdir()} == {*training.FILES, ".fitgym"}
    assert (record["agent_settings"]["n_envs"], record["versions"]["gymnasium"]) == (8, gym.__version__)
    assert (
        score(Task("GridWorld-v0", {"size": 4}), load("a/agent.safetensors"), 100).items() <= record["result"].items()
    )
    with Image.open("a/episode.gif") as animation:
        assert animation.n_frames > 1
    code, output = command(*arguments, "--out", "a")
    assert (code, "--overwrite" in output) == (2, True)


@pytest.mark.parametrize(
    ("script", "arguments", "measure", "range_"),
    [
        ("train_gridworld", [], "share_of_optimum", (0.99, 1.001)),
        ("train_cartpole", ["-e", "classic=true"], "return", (475, 501)),
    ],
)
def test_the_training_scripts(script, arguments, measure, range_, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [script, "--out", str(tmp_path), *arguments])
    monkeypatch.setattr(training, "_MOST_FRAMES", 3)
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(SCRIPTS / f"{script}.py"), run_name="__main__")
    assert range_[0] < json.loads((tmp_path / "run.json").read_text())["result"][measure] < range_[1]


def test_the_kvfd_script_shows_both_networks_learning(tmp_path, monkeypatch):
    arguments = ["--out", str(tmp_path), "--samples", "60000", "-e", "max_episode_steps=60", "-e", "steps=whitened"]
    monkeypatch.setattr(sys, "argv", ["train_kvfd", *arguments])
    monkeypatch.setattr(training, "_MOST_FRAMES", 3)
    monkeypatch.setattr(training, "_CURVE_POINTS", 3)
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(SCRIPTS / "train_kvfd.py"), run_name="__main__")
    curve = pd.read_csv(tmp_path / "learning_curve.csv")
    errors = curve[["din_box_error", "drn_reward_error"]].to_numpy()
    assert (errors[-1] < 0.8 * errors[0]).all()
    assert curve.box_error.iloc[-1] < 0.15
    assert load(tmp_path / "agent.safetensors").networks.recipe.samples == 60_000


def test_the_comparison_script_runs_what_applies_on_any_discrete_env(tmp_path):
    arguments = ["Blackjack-v1", "--seeds", "1", "--timesteps", "3000", "--out", tmp_path]
    output = subprocess.run(
        [sys.executable, SCRIPTS / "compare_sb3.py", *arguments], check=True, capture_output=True, text=True
    )
    assert pd.read_csv(tmp_path / "summary.csv").agent.tolist() == ["aqp-learned", "q-learning", "random"]
    assert "Skipped aqp: planning needs a model" in output.stdout


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparison")
    return folder, compare("GridWorld-v0", folder, **SMALL)


def test_a_comparison_reports_every_agent_beside_the_controls(local):
    summary = local[1].summary.set_index("agent")
    assert summary.index.tolist() == [
        "aqp",
        "q-learning",
        "a2c",
        "walking-distance",
        "straight-line",
        "no-planning",
        "random",
    ]
    assert summary.share_of_optimum["aqp"] > 0.99 > 0.2 > summary.share_of_optimum["random"]
    assert summary.loc["aqp", ["env_steps", "simulator_calls"]].tolist() == [0, 99 * 4]
    assert summary.loc["a2c", ["uses_model", "simulator_calls"]].tolist() == ["no", 0]
    assert summary.env_steps["q-learning"] >= 2000
    assert Image.open(local[0] / "comparison.png").convert("L").getextrema()[0] < 50


def test_a_comparison_resumes_and_never_mixes_settings(local):
    folder, first = local
    (folder / "runs" / "q-learning-1.json").unlink()
    again = compare("GridWorld-v0", folder, **SMALL).runs
    assert again.drop(columns="seconds").equals(first.runs.drop(columns="seconds"))
    assert (again.seconds != first.runs.seconds).tolist() == (
        (again.agent == "q-learning") & (again.seed == 1)
    ).tolist()
    for other in ({"env_settings": {"size": 5}}, {"agent_settings": {"aqp": {"rounds": 0}}}, {"episodes": 6}):
        with pytest.raises(ValueError, match="choose another --out"):
            compare("GridWorld-v0", folder, **SMALL | other)


@pytest.mark.parametrize(("kills_process", "error"), [(False, "the ice broke"), (True, "BrokenProcessPool")])
def test_a_failed_run_is_reported_and_the_others_are_kept(kills_process, error, tmp_path):
    settings = {"env_settings": {"kills_process": kills_process}, "seeds": 1, "workers": 1, "episodes": 3}
    result = compare("crashing_envs:Fragile-v0", tmp_path, agents=["q-learning", "aqp"], **settings)
    assert error in result.failed["q-learning-0"]
    assert "FAILED q-learning-0" in (tmp_path / "summary.md").read_text()
    assert result.runs.agent.tolist() == ["aqp", "no-planning", "random"]


def test_a_cluster_gives_the_local_scores_even_if_a_worker_is_stopped(local, cluster, tmp_path):
    (address, workers), runs = cluster, tmp_path / "out" / "runs"
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(compare, "GridWorld-v0", runs.parent, scheduler=address, **SMALL)
        wait_for(lambda: running.done() or any(runs.glob("*.json")))
        workers[0].kill()
        assert len(list(runs.glob("*.json"))) < 14
        result = running.result(120)
    assert not result.failed
    assert result.runs.drop(columns="seconds").equals(local[1].runs.drop(columns="seconds"))


def test_the_share_of_the_optimum_agrees_with_played_episodes():
    task = Task("GridWorld-v0", {"layout": ["S.#..", "..#.G", "....."], "observation_noise": 0.1})
    clean = Task(task.env, task.settings | {"observation_noise": 0})
    best = AQP(clean.make()).learn()
    optimum = play(clean.make_vec(2000), best, 0.99).discounted_returns.mean()
    for policy in (best, NoPlanning(task.make(), 0), Random(task.make(), 0)):
        played = play(task.make_vec(2000), policy, 0.99).discounted_returns.mean()
        assert score(task, policy, 1)["share_of_optimum"] == pytest.approx(played / optimum, abs=0.06)


def test_the_interquartile_mean():
    assert interquartile_mean(np.array([100.0, 1, 2, 3, 4, -50, 0, 9])) == 2.5


@pytest.mark.parametrize("seeds", [2, 5, 20])
@pytest.mark.parametrize(("seed_spread", "episode_spread"), [(1, 0.1), (0.01, 10), (0.5, 5)])
def test_an_interval_covers_the_mean_over_all_seeds_and_all_episodes(seeds, seed_spread, episode_spread):
    rng, covered = np.random.default_rng(seeds), []
    for _ in range(300):
        values = seed_spread * rng.normal(size=(seeds, 1)) + episode_spread * rng.normal(size=100)
        found = interval(values.mean(axis=1), values)
        covered.append(found.low < 0 < found.high)
    assert 0.9 < np.mean(covered) < 0.99


def test_an_interval_covers_an_rms_error():
    rng = np.random.default_rng(0)
    errors = np.abs(rng.normal(size=(400, 1, 100))).repeat(5, axis=1)
    found = [interval(np.sqrt(np.mean(each**2, axis=1)), each, is_error=True) for each in errors]
    assert 0.91 < np.mean([each.low < 1 < each.high for each in found]) < 0.98


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "Nowhere-v0", "--agent", "ppo"], "GridWorld-v0"),
        (["train", "GridWorld-v0", "--agent", "sarsa"], "choose from 'dqmp', 'aqp'"),
        (["train", "GridWorld-v0", "--agent", "dqmp"], "needs a fitting env"),
        (["train", "GridWorld-v0", "--agent", "aqp", "-e", "width=3"], "it takes render_mode, size"),
        (["train", "FrozenLake-v1", "--agent", "aqp", "-e", "icy=1"], "is_slippery"),
        (["train", "GridWorld-v0", "--agent", "q-learning", "-a", "rate=1"], "learning_rate"),
        (["train", "KVFDFit-v0", "--agent", "dqmp", "-a", "rate=1"], "learning_rate"),
        (["train", "GridWorld-v0", "--agent", "aqp", "-a", "gamma"], "NAME=VALUE"),
        (["compare", "Pendulum-v1"], "Discrete actions"),
        (["compare", "GridWorld-v0", "--agents", "aqp,dqmp"], "needs a fitting env"),
        (["compare", "GridWorld-v0", "-a", "gamma=0.5"], "ppo.gamma"),
        (["compare", "GridWorld-v0", "-a", "aqp.gamma=5"], "gamma must be"),
        (["reproduce", "other"], "choose from"),
    ],
)
def test_a_wrong_name_lists_the_valid_ones_and_writes_nothing(command, arguments, cause):
    code, output = command(*arguments, "--out", "out")
    assert code == 2
    assert cause in output
    assert not Path("out").exists()
