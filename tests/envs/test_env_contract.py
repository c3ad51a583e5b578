"""What Gymnasium and Stable-Baselines3 expect of every registered env."""

import copy
import pickle
import subprocess
import sys

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from minari.data_collector import EpisodeBuffer
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env as check_env_for_sb3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

import fitgym
from fitgym.envs.fitting.examples import EXAMPLES, decay
from fitgym.experiments.tasks import Task

IDS = [name for name, spec in gym.registry.items() if str(spec.entry_point).startswith(fitgym.__name__)]
VARIANTS = [(name, {}) for name in IDS] + [
    ("KVFDFit-v0", {"test": "creep", "steps": "whitened", "reward": "blended", "start": "din", "noise": "rayleigh"}),
    ("KVFDFit-v0", {"test": "load-unload", "reward": "curve", "prior": fitgym.kvfd.WIDE_PRIOR, "noise_level": 0}),
    ("GridWorld-v0", {"layout": ["S..#", ".#..", "...."], "goal": "moving", "observation_noise": 0.1}),
    ("CurveFit-v0", {"steps": "whitened", "reward": "curve", "noise": "uniform"}),
    ("GridWorld-v0", {"size": (2, 3), "goal": "random"}),
    ("CartPoleTrack-v0", {"classic": True, "track": 0.2, "observation_noise": 1.0}),
]
every_id = pytest.mark.parametrize("name", IDS)
every_variant = pytest.mark.parametrize(("name", "settings"), VARIANTS)


def run(env, actions):
    steps = []
    for action in actions:
        steps.append(env.step(action))
        if steps[-1][2] or steps[-1][3]:
            steps.append(env.reset())
    return steps


def test_importing_fitgym_registers_envs_and_nothing_heavy():
    code = (
        "import sys, gymnasium, fitgym, fitgym.cli;"
        "print(*{'torch', 'numba', 'cvxpy', 'stable_baselines3', 'scipy', 'matplotlib'} & set(sys.modules));"
        "print(gymnasium.spec('KVFDFit-v0').id, gymnasium.spec('CartPole-v1').entry_point.split('.')[0])"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert output.splitlines() == ["", "KVFDFit-v0 gymnasium"]


@every_variant
def test_both_checkers_pass_without_a_warning(name, settings):
    check_env(gym.make(f"fitgym:{name}", **settings).unwrapped)
    check_env_for_sb3(gym.make(f"fitgym:{name}", render_mode="rgb_array", **settings), skip_render_check=False)
    assert gym.spec(name).max_episode_steps


@every_variant
def test_long_rollouts_stay_inside_the_observation_space(name, settings):
    env, rng = gym.make(name, **settings), np.random.default_rng(0)
    env.reset(seed=0)
    held = np.repeat(rng.integers(env.action_space.n, size=6), 300)  # Drives into the walls.
    for observation, *rest in run(env, [*held, *rng.integers(env.action_space.n, size=600)]):
        assert observation in env.observation_space
        assert len(rest) == 1 or [type(value) for value in rest[:3]] == [float, bool, bool]


@every_id
def test_actions_of_every_integer_type_step_alike(name):
    env, results = gym.make(name), []
    for action in (1, np.int64(1), np.int8(1), np.array(1)):
        env.reset(seed=3)
        results.append(env.step(action))
    assert all(data_equivalence(results[0], result, exact=True) for result in results)


@every_id
@pytest.mark.parametrize("action", [-1, 99, 1.5, np.nan, "1", [0, 1], None])
def test_a_bad_action_is_refused_and_changes_nothing(name, action):
    env = gym.make(name).unwrapped
    env.reset(seed=0)
    untouched = copy.deepcopy(env)
    with pytest.raises(ValueError, match="action must be a whole number from 0 to"):
        env.step(action)
    assert data_equivalence(env.step(0), untouched.step(0), exact=True)


@every_variant
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_in_mid_episode_continues_identically(name, settings, clone):
    env = gym.make(name, render_mode="rgb_array", max_episode_steps=20, **settings)
    env.reset(seed=1)
    run(env, [0, 1, 1])
    env.render()
    twin, actions = clone(env), np.random.default_rng(0).integers(env.action_space.n, size=50)
    assert data_equivalence(tuple(run(env, actions)), tuple(run(twin, actions)), exact=True)
    assert np.array_equal(env.render(), twin.render())


@every_variant
@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_vector_form_equals_a_loop_over_single_envs(name, settings, mode):
    native = gym.make_vec(name, 3, autoreset_mode=mode, max_episode_steps=25, **settings)
    looped = gym.make_vec(name, 3, "sync", {"autoreset_mode": mode}, max_episode_steps=25, **settings)
    assert type(native).__module__.startswith("fitgym")
    assert native.metadata["autoreset_mode"] is mode
    assert (native.observation_space, native.action_space) == (looped.observation_space, looped.action_space)
    assert_close(native.reset(seed=5), looped.reset(seed=5))
    for step, actions in enumerate(np.random.default_rng(0).integers(native.single_action_space.n, size=(80, 3))):
        result = native.step(actions)
        assert_close(result, looped.step(actions))
        ended = (result[2] | result[3]) & (mode is AutoresetMode.DISABLED) | (np.arange(3) == step - 7)
        if ended.any():
            assert_close(*(envs.reset(options={"reset_mask": ended})[0] for envs in (native, looped)))


def assert_close(ours, theirs, mask=slice(None)):
    if isinstance(ours, tuple):
        for mine, other in zip(ours, theirs, strict=True):
            assert_close(mine, other)
    elif isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        for key in ours:
            assert_close(ours[key], theirs[key], theirs.get(f"_{key}", slice(None)))
    else:
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(np.stack(ours[mask]) * 1.0, np.stack(theirs[mask]) * 1.0, rtol=1e-4, atol=1e-4)


@every_id
def test_vector_results_are_never_reused_and_bad_actions_are_refused(name):
    envs = gym.make_vec(name, 2, max_episode_steps=2)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0, 0])
    envs.reset(seed=0)
    results = [(result, copy.deepcopy(result)) for result in map(envs.step, [[0, 1]] * 5)]
    assert all(data_equivalence(kept, copied, exact=True) for kept, copied in results)
    for actions in ([0], [0, -1], [0, 99], [0.0, 1.0]):
        with pytest.raises(ValueError, match="whole number"):
            envs.step(actions)


@every_id
def test_rendering_shows_progress(name):
    envs = gym.make_vec(name, 2, render_mode="rgb_array")
    envs.reset(seed=0)
    before = envs.render()
    later = []
    for action in (0, 1, 2, 3) * 2:  # In a maze, some ways are walls.
        envs.step(np.full(2, min(action, envs.single_action_space.n - 1)))
        later.append(envs.render()[0])
    assert [(frame.dtype, frame.shape[2]) for frame in before] == [(np.uint8, 3)] * 2
    assert not all(np.array_equal(before[0], frame) for frame in later)


@every_id
def test_sb3_trains_by_id(name):
    assert PPO("MlpPolicy", f"fitgym:{name}", n_steps=64, n_epochs=1).learn(64).num_timesteps == 64


def test_the_prefixed_id_works_in_a_subprocess():
    envs = make_vec_env("fitgym:KVFDFit-v0", 1, seed=0, vec_env_cls=SubprocVecEnv)
    assert envs.reset()[0] == pytest.approx(gym.make("KVFDFit-v0").reset(seed=0)[0], abs=1e-5)
    envs.close()


@pytest.mark.parametrize(
    ("name", "option", "rows", "shown"),
    [
        (
            "KVFDSearch-v0",
            "true_theta",
            [[1e3, 0.2, 5], [2e3, 0.3, 6], [3e3, 0.4, 7]],
            lambda seen, info: info["true_theta"],
        ),
        ("KVFDSearch-v0", "start", [[1e3, 0.2, 5], [2e3, 0.3, 6], [3e3, 0.4, 7]], lambda seen, info: info["theta"]),
        ("GridWorld-v0", "start", [[0, 1], [2, 3], [4, 5]], lambda seen, info: 9 * seen[:, :2]),
        ("CartPoleTrack-v0", "state", np.eye(3, 4) / 10, lambda seen, info: seen),
    ],
)
def test_row_i_of_a_reset_option_goes_to_env_i(name, option, rows, shown):
    envs = gym.make_vec(name, 3)
    assert shown(*envs.reset(seed=0, options={option: rows})) == pytest.approx(np.array(rows))
    mask = np.array([False, False, True])
    after = shown(*envs.reset(options={option: rows[::-1], "reset_mask": mask}))
    assert after == pytest.approx(np.array([rows[0], rows[1], rows[0]]))
    with pytest.raises(ValueError, match="has 2 rows; give one, or one for each of 3 envs"):
        envs.reset(options={option: rows[:2]})


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *VARIANTS,
        ("KVFDSearch-v0", {"prior": "wide", "test": fitgym.kvfd.paper_test("load-unload")}),
        (
            "KVFDSearch-v0",
            {"prior": {"E0": [1, 1e6, "log"], "alpha": [0.1, 0.9], "tau": (1, 100)}, "start": np.r_[5, 0.5, 5]},
        ),
        ("KVFDSearch-v0", {"test": fitgym.kvfd.Measured(fitgym.kvfd.Cone(0.3), np.arange(20), np.arange(20) * 1e-7)}),
        ("CurveFit-v0", {"function": decay, "x": np.arange(9), "bounds": EXAMPLES["decay"].bounds, "reward": "curve"}),
    ],
)
def test_every_spec_is_json_and_makes_the_same_env(name, settings):
    env = gym.make(name, **settings)
    again = gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json()))
    assert data_equivalence(env.reset(seed=0), again.reset(seed=0), exact=True)
    assert gym.make_vec(name, 2, autoreset_mode=AutoresetMode.SAME_STEP, **settings).spec.to_json()
    assert Task.checked(name, settings).make().spec.kwargs == env.spec.kwargs


@pytest.mark.filterwarnings("ignore:.*(is set to None|is not provided|Installation of).*")
def test_minari_stores_and_recovers_an_env_with_a_prior(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = gym.make("KVFDSearch-v0", prior=fitgym.kvfd.WIDE_PRIOR)
    observations = [env.reset(seed=0)[0], env.step(1)[0]]
    episode = EpisodeBuffer(observations=observations, actions=[1], rewards=[0], terminations=[0], truncations=[1])
    recovered = minari.create_dataset_from_buffers("search/wide-v0", [episode], env).recover_environment()
    assert recovered.unwrapped.episodes.model.prior == fitgym.kvfd.WIDE_PRIOR


@every_id
def test_restoring_the_generators_state_repeats_what_followed(name):
    env, envs = gym.make(name), gym.make_vec(name, 2)
    env.reset(seed=0)
    envs.reset(seed=0)
    for each, generators, action in [(env, [env.np_random], 1), (envs, envs.np_random, [1, 1])]:
        states, results = [generator.bit_generator.state for generator in generators], []
        for _ in range(2):
            results.append((each.reset(), *(each.step(action) for _ in range(8))))
            for generator, state in zip(generators, states, strict=True):
                generator.bit_generator.state = state
        assert data_equivalence(*results, exact=True)


def test_a_time_limit_of_minus_one_is_none():
    settings = {"layout": ["S.G"], "success": 1, "max_episode_steps": -1}
    envs = gym.make_vec("GridWorld-v0", 1, **settings)
    training = fitgym.agents.PPO(gym.make("GridWorld-v0", **settings), n_envs=1, batch_size=2).model.env
    envs.reset()
    training.reset()
    assert not any(envs.step([0])[3] or training.step(np.array([0]))[2] for _ in range(1100))


def test_more_fitting_envs_than_memory_holds_are_refused_at_once():
    with pytest.raises(ValueError, match="num_envs must be at most 200,000"):
        gym.make_vec("KVFDFit-v0", 1_000_000)
