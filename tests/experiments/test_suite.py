"""The protocol, the tasks that need planning, and the suite's table."""

import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from outside_agents import Idle
from scipy.sparse.csgraph import connected_components

from fitgym import kvfd
from fitgym.agents import AQP, DQMP, load, model_of
from fitgym.envs.fitting.examples import EXAMPLES
from fitgym.envs.registration import SUITE, tuned_settings
from fitgym.experiments import compare_suite, score, train
from fitgym.experiments.ceilings import ceiling
from fitgym.experiments.controls import LevenbergMarquardt, NoPlanning
from fitgym.experiments.playing import play
from fitgym.experiments.suite import BASELINES_FILE
from fitgym.experiments.tasks import Task
from fitgym.solvers.fitting import moves

X = np.linspace(0, 4, 60)
PEAKS = np.array([1.5, 2, 0.4, 0.8, 5, 0.7, 1.1, 8, 0.3])


def test_the_search_env_needs_no_torch():
    code = "import sys, gymnasium; env = gymnasium.make('fitgym:KVFDSearch-v0'); env.reset(); env.step(0);"
    subprocess.run([sys.executable, "-c", code + "assert 'torch' not in sys.modules"], check=True)
    with pytest.raises(TypeError, match="unexpected keyword argument 'reward'"):
        gym.make("KVFDSearch-v0", reward="drn")


@given(st.integers(1, 10), st.integers(0, 1000))
def test_the_frames_svd_is_lapacks(k, seed):
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.normal(size=shape))[0] for shape in [(k, k), (16, k)])
    jacobian = left * np.logspace(0, -7, k) @ right.T
    ends = np.stack([jacobian, 0 * jacobian], axis=1)[None]
    _, axes, singular_values, _ = moves._decompose(ends, np.ones((1, k)))
    expected_axes, expected_values, _ = np.linalg.svd(jacobian)
    assert singular_values[0] == pytest.approx(expected_values, rel=1e-7)
    assert np.abs(axes[0] @ expected_axes) == pytest.approx(np.eye(k), abs=1e-6)


@given(st.sampled_from(["maze", "rooms"]), st.integers(9, 40), st.integers(0, 1000))
def test_a_maze_joins_all_its_rooms_and_follows_its_seed(kind, size, seed):
    first, again, other = (
        model_of(gym.make("GridMaze-v0", kind=kind, size=size, layout_seed=each)) for each in (seed, seed, seed + 1)
    )
    pitch = 2 if kind == "maze" else 5
    last_room = (size + 1) // pitch * pitch - pitch
    assert first.shape == (size, size)
    assert first.free[: last_room + 1 : pitch, : last_room + 1 : pitch].all()
    assert connected_components(first.graph)[0] == 1
    assert first.spec() == again.spec()
    assert np.array_equal(first.free, again.free)
    assert (first.free.tolist(), first.goal) != (other.free.tolist(), other.goal)


@pytest.mark.parametrize("kind", ["maze", "rooms"])
def test_a_mazes_return_ranks_policies_and_planning_reaches_its_ceiling(kind, tmp_path):
    task = Task.checked("GridMaze-v0", {"kind": kind, "size": 15, "layout_seed": 7})
    AQP(task.make(), seed=0).learn().save(tmp_path / "agent")
    planned, greedy, random = (
        score(task, each, 300)["return"] for each in (load(tmp_path / "agent"), "straight-line", "random")
    )
    assert planned == pytest.approx(ceiling(task, 300), rel=0.02)
    assert planned - random > 1.15 * (greedy - random)
    sure = Task.checked(task.env, task.settings | {"success": 1})
    assert score(sure, "walking-distance", 50)["return"] == pytest.approx(ceiling(sure, 50))


def test_six_functions_come_in_three_levels_that_least_squares_tells_apart():
    errors = {"easy": [], "medium": [], "hard": []}
    for name, example in EXAMPLES.items():
        task = Task("CurveFit-v0", {"function": name, "reward": "closeness", "max_episode_steps": 100})
        errors[example.level].append(score(task, "levenberg-marquardt", 100, split="validation")["curve_error"])
    assert [len(each) for each in errors.values()] == [2, 2, 2]
    assert max(errors["easy"]) < 0.01 < min(errors["medium"] + errors["hard"])


@pytest.mark.parametrize(
    ("settings", "one", "twin"),
    [
        ({"function": "three-peaks"}, PEAKS, np.roll(PEAKS, 3)),
        ({"function": lambda x, a, b, r: a * b * np.exp(-r * x), "bounds": (1, 2)}, [1.2, 1.8, 1.5], [1.5, 1.44, 1.5]),
        ({"function": lambda x, a, w: a * np.exp(-((x * w) ** 2)), "bounds": ([1, -2], [2, 2])}, [1.5, 1], [1.5, -1]),
        ({"function": lambda x, f, p: np.sin(f * x + p), "bounds": ([1, 0], [2, 9])}, [1.5, 1], [1.5, 1 + 2 * np.pi]),
    ],
)
@pytest.mark.parametrize("reward", ["drn", "blended", "curve", "closeness"])
def test_parameters_that_give_one_curve_earn_and_score_alike(settings, one, twin, reward):
    env = gym.make("CurveFit-v0", reward=reward, **settings, **({} if len(one) == 9 else {"x": X}))
    outcomes = []
    for truth in (one, twin):
        _, info = env.reset(seed=0, options={"true_theta": truth, "start": one})
        assert info["curve_error"] == pytest.approx(0, abs=1e-9)
        steps = [env.step(1) for _ in range(20)]
        outcomes.append([(earned, info["curve_error"]) for _, earned, _, _, info in steps])
    assert np.array(outcomes[0]) == pytest.approx(np.array(outcomes[1]), rel=1e-7)
    assert outcomes[0][0][0] > outcomes[0][-1][0]
    assert env.unwrapped.episodes.problem.networks is None


@pytest.mark.parametrize("name", EXAMPLES)
def test_only_functions_with_twins_lose_their_drn(name):
    model = gym.make("CurveFit-v0", function=name, reward="curve").unwrapped.episodes.model
    assert model.has_twins == (EXAMPLES[name].level == "hard")


def test_on_three_peaks_the_best_return_goes_to_a_better_fit_than_random():
    task = Task("CurveFit-v0", {"function": "three-peaks", "max_episode_steps": 40})
    greedy, random = (score(task, name, 4) for name in ("no-planning", "random"))
    assert greedy["return"] > random["return"]
    assert greedy["curve_error"] < 0.5 * random["curve_error"]
    assert "box_error" not in greedy
    assert DQMP(task.make()).learn().pretrained_networks is None


@pytest.mark.parametrize("name", ["kvfd-search", "decay", "walled-grid", "maze", "cart"])
def test_the_measure_comes_first_and_is_in_info_at_the_end(name):
    env, rewards, ended = gym.make(SUITE[name].env, **SUITE[name].settings), [], False
    env.reset(seed=4)
    env.action_space.seed(0)
    while not ended:
        _, reward, terminated, truncated, info = env.step(env.action_space.sample())
        rewards.append(reward)
        ended = terminated or truncated
    steps = np.arange(len(rewards))
    if name == "kvfd-search":
        expected = kvfd.PAPER_PRIOR.box_error(info["theta"], info["true_theta"])
    elif name == "decay":
        fitted, true = (EXAMPLES[name].function(EXAMPLES[name].x, *info[key]) for key in ("theta", "true_theta"))
        expected = np.sqrt(np.mean((fitted - true) ** 2)) / env.unwrapped.episodes.model.typical_size
    elif name == "walled-grid":
        expected = 0.99**steps @ rewards / model_of(env).optimal_value()
    else:
        expected = (0.99 if name == "cart" else 1) ** steps @ rewards
    measure = env.unwrapped.measure.name
    assert info[measure] == pytest.approx(expected, rel=1e-6)
    assert next(iter(score(Task(SUITE[name].env, SUITE[name].settings), Idle, 2))) == measure


def test_the_share_in_info_averages_to_the_exact_share():
    task = Task("GridWorld-v0", {"size": 6})
    played = play(task.make_vec(4000), NoPlanning(task.make(), 0)).measures.mean()
    assert played == pytest.approx(score(task, "no-planning")["share_of_optimum"], abs=0.02)


@pytest.mark.parametrize("with_vector_form", [False, True])
@pytest.mark.parametrize("name", ["KVFDSearch-v0", "GridWorld-v0"])
def test_an_env_under_another_id_keeps_its_measure_and_settings(name, with_vector_form, monkeypatch):
    spec = gym.spec(name)
    vector = spec.vector_entry_point if with_vector_form else None
    renamed = gym.envs.registration.EnvSpec(
        "Mine-v0", spec.entry_point, max_episode_steps=20, vector_entry_point=vector
    )
    monkeypatch.setitem(gym.registry, "Mine-v0", renamed)
    own = Task.checked(name, {"max_episode_steps": 20})
    assert score("Mine-v0", Idle, 3) == pytest.approx(score(own, Idle, 3))
    assert ceiling(Task.checked("Mine-v0"), 3) == pytest.approx(ceiling(own, 3))
    assert tuned_settings(renamed, "PPO") == tuned_settings(spec, "PPO") != {}


def test_validation_and_test_episodes_differ():
    assert score("KVFDSearch-v0", Idle, 5, split="validation") != score("KVFDSearch-v0", Idle, 5)


@pytest.mark.parametrize(("steps", "calls_per_step"), [("percent", 1), ("whitened", 8)])
def test_least_squares_gets_the_model_calls_of_an_episode(steps, calls_per_step, monkeypatch):
    envs = gym.make_vec("CurveFit-v0", 1, function="decay", reward="curve", steps=steps)
    envs.reset(seed=0)
    basis, calls = envs.episodes.problem.basis, []
    codes = type(basis).codes
    monkeypatch.setattr(
        type(basis), "codes", lambda self, params: calls.append(params.size // 3) or codes(self, params)
    )
    envs.step([0])
    assert sum(calls) == calls_per_step
    calls.clear()
    LevenbergMarquardt(envs, 0).fit(envs.episodes, 100)
    assert 0.95 <= sum(calls) / (100 * calls_per_step) <= 1.05


@pytest.mark.filterwarnings("ignore::fitgym.LearningWarning")
def test_pretraining_counts_for_every_agent_that_a_network_helps(tmp_path):
    options = {"env_settings": {"max_episode_steps": 3}, "timesteps": 64, "episodes": 1, "overwrite": True}
    costs = {
        (env, agent): train(env, agent, tmp_path, **options)["result"]["pretraining_curves"]
        for env in ("KVFDFit-v0", "KVFDSearch-v0")
        for agent in ("dqmp", "q-learning")
    }
    assert list(costs.values()) == [1_000_000, 1_000_000, 1_000_000, 0]


def test_every_learner_is_published_on_every_task_with_one_budget():
    published = pd.read_csv(BASELINES_FILE).set_index(["task", "agent"])
    for name, task in SUITE.items():
        steps = published.loc[name].env_steps[["ppo", "dqn", "a2c", "q-learning"]]
        assert steps.tolist() == pytest.approx([task.budget] * 4, rel=0.03)


@pytest.mark.parametrize(("name", "agent"), [("kvfd-search", "no-planning"), ("rooms", "walking-distance")])
def test_the_published_scores_are_what_this_code_gives(name, agent):
    published = pd.read_csv(BASELINES_FILE).set_index(["task", "agent"]).loc[name, agent]
    scores = score(Task(SUITE[name].env, SUITE[name].settings), agent)
    assert scores[published.measure] == pytest.approx(published.value, rel=0.05)


def test_the_suite_runs_only_the_newcomer_scales_its_scores_and_resumes(command):
    source = Path(__file__).with_name("outside_agents.py")
    arguments = ["compare", "suite", "--agents", f"{source}:Idle", "--seeds", "2", "--workers", "1", "--out", "out"]
    assert command(*arguments, "--tasks", "maze")[0] == 0
    first = Path("out/maze/runs/outside-Idle-0.json").stat().st_mtime_ns
    code, output = command(*arguments, "--tasks", "maze,kvfd-search,cart")
    assert (code, "Idle (run here)" in output, Path("out/suite.png").exists()) == (0, True, True)
    assert Path("out/maze/runs/outside-Idle-0.json").stat().st_mtime_ns == first
    assert len(list(Path("out").glob("*/runs/*.json"))) == 6
    scores = pd.read_csv("out/summary.csv").set_index(["task", "agent"])
    assert scores.score.xs("random", level="agent").tolist() == [0] * 4
    assert scores.score["cart"].max() == 1
    assert scores.score["maze", "aqp"] == pytest.approx(1, abs=0.01)
    assert scores.score["kvfd-search", "ppo"] > 1.15 * scores.score["kvfd-search", "no-planning"] > 0
    assert scores.score["mean", "Idle"] == pytest.approx(scores.score.xs("Idle", level="agent")[:3].mean())


def test_the_suite_leaves_a_users_files_alone(tmp_path):
    (tmp_path / "summary.md").write_text("mine")
    with pytest.raises(ValueError, match=r"summary\.md"):
        compare_suite(tmp_path)
    assert (tmp_path / "summary.md").read_text() == "mine"
    assert "Nothing was run" in compare_suite(tmp_path / "published").text
