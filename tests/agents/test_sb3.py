from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.monitor import Monitor, load_results
from stable_baselines3.common.vec_env import DummyVecEnv
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy_envs import Loop, grid_score

from fitgym.agents import A2C, DQN, PPO, load
from fitgym.agents.sb3.settings import ZOO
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
    for name, settings in ZOO.items():
        assert name in gym.registry
        assert kind(gym.make("FrozenLake-v1"), **settings[kind.__name__]).model.n_envs == settings[kind.__name__].get(
            "n_envs", 1
        )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: PPO(Loop(), rate=1), "choose from .*'learning_rate'"),
        (lambda: PPO(Loop(), policy_kwargs={"activation_fn": "Bent"}), "activation_fn"),
        (lambda: PPO(Loop(), batch_size=1), "cannot use these settings"),
        (lambda: DQN(gym.make("Blackjack-v1")), "observations that are arrays"),
        (lambda: SB3VecEnv(gym.wrappers.vector.ClipReward(gym.make_vec("CartPole-v1", 2), 0, 1)), "SAME_STEP"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


class Remember(gym.Env):
    """Pays for naming the `cue`, which counts from 1 as the actions do."""

    def __init__(self):
        self.observation_space = gym.spaces.Dict(cue=gym.spaces.Discrete(2, start=1), noise=gym.spaces.Box(0, 1, (2,)))
        self.action_space = gym.spaces.Discrete(2, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(1, 3)
        return {"cue": self.cue, "noise": self.np_random.random(2, np.float32)}, {"options": len(options or {})}

    def step(self, action):
        assert action in (1, 2)
        reward = float(action == self.cue)
        return self.reset()[0], reward, self.cue == 1, False, {"outer": {"inner": {"reward": reward}}}


def loop_of(make, count, mode="NextStep"):
    return gym.vector.SyncVectorEnv([make] * count, autoreset_mode=gym.vector.AutoresetMode(mode))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_the_adapter_acts_as_a_dummy_vec_env_of_monitors(mode):
    ours, theirs = SB3VecEnv(loop_of(Remember, 3, mode)), DummyVecEnv([lambda: Monitor(Remember())] * 3)
    results = []
    for envs in (ours, theirs):
        envs.seed(0)
        envs.set_options([{}, {"a": 1}, {"a": 1, "b": 2}])
        steps = [envs.reset(), list(envs.reset_infos), *(envs.step(np.array([1, 2, 2])) for _ in range(20))]
        for info in (info for step in steps[2:] for info in step[3]):
            info.get("episode", {}).pop("t", None)
        results.append(steps)
    np.testing.assert_equal(*results)
    assert any("episode" in info for step in results[0][2:] for info in step[3])


@pytest.mark.parametrize("make", [Remember, lambda: loop_of(Remember, 4)])
def test_dict_observations_and_actions_from_one_are_learned_and_stored(make, tmp_path):
    PPO(make(), seed=0, n_steps=64, gamma=0, learning_rate=0.01, normalize=True).learn(768).save(tmp_path / "agent")
    observations = {"cue": [1, 2], "noise": np.full((2, 2), 0.5)}
    assert load(tmp_path / "agent").predict(observations)[0].tolist() == [1, 2]


def test_a_monitors_log_gets_the_episodes_of_every_copy(tmp_path):
    with Monitor(gym.make("GridWorld-v0", size=3), str(tmp_path / "log"), info_keywords=("share_of_optimum",)) as env:
        PPO(env, seed=0, n_envs=4, n_steps=128).learn(512)
    log = load_results(str(tmp_path))
    assert log.l.sum() == sum(env.get_episode_lengths()) > 300
    assert log.share_of_optimum.max() > 0.5


def test_a_cart_pole_that_has_rendered_and_gymnasiums_vector_one_train():
    rendered, native = gym.make("CartPole-v1", render_mode="rgb_array"), gym.make_vec("CartPole-v1", 8)
    rendered.reset()
    rendered.render()
    native.gravity = 3.7
    agents = [PPO(env, seed=0).learn(512) for env in (rendered, native)]
    plain = PPO(gym.make("CartPole-v1"), seed=0).learn(512)
    weights = [torch.nn.utils.parameters_to_vector(each.model.policy.parameters()) for each in (plain, *agents)]
    assert [torch.equal(weights[0], each) for each in weights[1:]] == [True, False]
    assert agents[1].model.env.get_attr("gravity") == [3.7] * 8


def test_sb3s_keywords_callbacks_and_tensorboard(tmp_path):
    make = partial(gym.make, "KVFDSearch-v0", max_episode_steps=8)
    keywords = {"policy_kwargs": {"activation_fn": torch.nn.ELU, "net_arch": [9]}, "learning_rate": lambda left: 1e-3}
    keywords |= {"device": "cpu", "n_envs": 4, "n_steps": 16, "batch_size": 64, "normalize": True}
    agent = PPO(make(), seed=0, tensorboard_log=str(tmp_path), **keywords)
    eval_env = Monitor(make())
    evaluation = EvalCallback(eval_env, eval_freq=16, n_eval_episodes=2, verbose=0)
    checkpoints = CheckpointCallback(32, str(tmp_path / "checkpoints"))
    agent.learn(128, [evaluation, checkpoints], tb_log_name="mine")
    agent.model.logger.close()
    tags = EventAccumulator(str(tmp_path / "mine_1")).Reload().Tags()["scalars"]
    assert {"rollout/ep_rew_mean", "rollout/mean_box_error", "eval/mean_reward", "eval/mean_box_error"} <= set(tags)
    assert evaluation.last_mean_reward == pytest.approx(np.mean(eval_env.get_episode_rewards()[-2:]), abs=1e-5)
    assert len(list((tmp_path / "checkpoints").iterdir())) == 1

    agent.save(tmp_path / "agent")
    assert isinstance(load(tmp_path / "agent").model.policy.mlp_extractor.policy_net[1], torch.nn.ELU)
    with pytest.raises(ValueError, match="pass its learning_rate again"):
        load(tmp_path / "agent", env=make())


def test_on_a_fitting_env_it_learns_from_reward_differences():
    envs, plain = PPO(gym.make("KVFDFit-v0"), n_envs=32, normalize=False).model.env, gym.make("KVFDFit-v0")
    envs.seed(0)
    envs.reset()
    plain.reset(seed=0)
    rewards = [plain.step(step % 8)[1] for step in range(30)]
    learned_from = [envs.step(np.full(32, step % 8))[1][0] for step in range(30)]
    assert np.std(rewards) > 0
    assert learned_from == pytest.approx(np.diff(rewards, prepend=rewards[0]), abs=1e-6)
