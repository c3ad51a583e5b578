import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.vec_env import DummyVecEnv
from toy_envs import Loop, grid_score

from fitgym.agents import A2C, DQN, PPO, load
from fitgym.agents.sb3.settings import SETTINGS
from fitgym.envs.sb3 import SB3VecEnv


@pytest.mark.parametrize("name", ["KVFDFit-v0", "GridWorld-v0", "CartPoleTrack-v0"])
def test_ppo_learns_the_same_weights_through_the_adapter(name):
    weights = []
    for envs in (
        SB3VecEnv(gym.make_vec(name, 4, max_episode_steps=15)),
        DummyVecEnv([lambda: gym.make(name, max_episode_steps=15)] * 4),
    ):
        model = sb3.PPO("MlpPolicy", envs, n_steps=32, n_epochs=2, seed=1).learn(256)
        weights.append(torch.nn.utils.parameters_to_vector(model.policy.parameters()))
    assert torch.equal(*weights)


def test_the_adapter_reports_how_episodes_end():
    envs = SB3VecEnv(gym.make_vec("GridWorld-v0", 2, layout=["SG"], success=1, max_episode_steps=1))
    envs.reset()
    observations, rewards, ended, infos = envs.step(np.array([1, 3]))
    assert (observations[:, 1].tolist(), rewards.tolist(), ended.tolist()) == ([0, 0], [100, -1], [True, True])
    assert [(info["terminal_observation"][1], info["TimeLimit.truncated"]) for info in infos] == [(1, False), (0, True)]


@pytest.mark.parametrize("kind", [PPO, A2C, DQN])
def test_each_algorithm_learns_a_small_grid(kind):
    env = gym.make("GridWorld-v0", size=4)
    quick = {"learning_starts": 500, "target_update_interval": 200} if kind is DQN else {"n_envs": 16}
    assert grid_score(env, kind(env, seed=0, gamma=0.9, **quick).learn(12_000), 0.9)[0] > 0.9


def test_discrete_spaces_may_start_anywhere_and_a_loaded_agent_learns_on(tmp_path):
    A2C(Loop(), seed=0, learning_rate=0.01).learn(300).save(tmp_path / "agent")
    assert load(tmp_path / "agent").predict([5, 6])[0].tolist() == [11, 11]
    assert load(tmp_path / "agent", env=Loop()).learn(100).num_timesteps == 400
    with pytest.raises(RuntimeError, match="has no env"):
        load(tmp_path / "agent").learn(10)


def test_a_wrapper_is_part_of_training():
    env = gym.wrappers.TransformReward(gym.make("GridWorld-v0"), lambda reward: 7.0)
    envs = PPO(env, n_envs=8, normalize=False).model.env
    envs.reset()
    assert envs.step(np.zeros(8, dtype=int))[1].tolist() == [7] * 8


@pytest.mark.parametrize("kind", [PPO, A2C, DQN])
def test_every_shipped_setting_is_valid(kind):
    for name, settings in SETTINGS.items():
        assert name in gym.registry
        assert kind(gym.make("FrozenLake-v1"), **settings[kind.__name__]).model.n_envs == settings[kind.__name__].get(
            "n_envs", 1
        )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: PPO(Loop(), rate=1), "choose from .*'learning_rate'"),
        (lambda: PPO(Loop(), learning_rate=lambda left: left), "JSON values"),
        (lambda: PPO(Loop(), batch_size=1), "cannot use these settings"),
        (lambda: DQN(gym.make("Blackjack-v1")), "observations that are arrays"),
        (lambda: SB3VecEnv(gym.make_vec("CartPole-v1", 2)), "SAME_STEP"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
