"""What every agent owes every env that it accepts."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from fitgym.agents import A2C, AQP, DQMP, DQN, PPO, Agent, QLearning, load

pytestmark = pytest.mark.filterwarnings("ignore::fitgym.LearningWarning")  # These agents learn too briefly.
QUICK = {
    AQP: {"samples": 300, "feature_count": 20, "attempts": 1},
    PPO: {"n_envs": 8, "n_steps": 64, "batch_size": 256, "n_epochs": 1},
    A2C: {"n_envs": 16},
    DQN: {"n_envs": 8, "learning_starts": 500, "train_freq": 8, "gradient_steps": 2},
}
ENVS = [
    ("KVFDFit-v0", {}),
    ("KVFDFit-v0", {"reward": "curve", "steps": "whitened"}),
    ("GridWorld-v0", {"observation_noise": 0.05}),
    ("GridWorld-v0", {"layout": ["S..#", ".#..", "...."], "goal": "moving"}),
    ("CartPoleTrack-v0", {"track": 3.4}),
    ("CartPole-v1", {}),
    ("Acrobot-v1", {}),
    ("FrozenLake-v1", {}),
]
PAIRS = [(kind, *env) for kind in (AQP, QLearning) for env in ENVS] + [(DQMP, *env) for env in ENVS[:2]]
PAIRS += [(kind, "CurveFit-v0", {}) for kind in (DQMP, AQP, QLearning, PPO, A2C, DQN)]
PAIRS += [(kind, *env) for kind in (PPO, A2C, DQN) for env in (ENVS[0], ENVS[2], ENVS[5], ENVS[7])]


@pytest.mark.parametrize(("kind", "name", "settings"), PAIRS)
def test_an_agent_predicts_repeats_and_survives_saving(kind, name, settings, tmp_path):
    def trained():
        return kind(gym.make(name, **settings), seed=3, **QUICK.get(kind, {})).learn(1000)

    agent, envs = trained(), gym.make_vec(name, 20, **settings)
    envs.reset(seed=0)
    observations = envs.step(np.ones(20, dtype=int))[0]
    actions, state = agent.predict(observations, state=None, episode_start=None, deterministic=True)
    assert isinstance(agent, Agent)
    assert (actions in envs.action_space, state) == (True, None)
    assert agent.predict(observations, deterministic=False)[0] in envs.action_space
    assert agent.predict(observations[3])[0].tolist() == actions[3]

    agent.save(tmp_path / "agent")
    for twin in (load(tmp_path / "agent"), trained()):
        assert type(twin) is kind
        assert np.array_equal(twin.predict(observations)[0], actions)
    _, lengths = evaluate_policy(
        agent, Monitor(gym.make(name, max_episode_steps=5, **settings)), 2, return_episode_rewards=True
    )
    assert len(lengths) == 2
    with pytest.raises(ValueError, match="must have shape"):
        agent.predict(np.zeros((2, 3)))


@pytest.mark.parametrize("name", ["GridWorld-v0", "CartPoleTrack-v0"])
def test_a_pairing_that_cannot_work_is_refused_at_construction(name):
    with pytest.raises(ValueError, match="looks ahead with a curve model"):
        DQMP(gym.make(name))


def test_a_file_of_another_agent_is_refused(tmp_path):
    QLearning(gym.make("GridWorld-v0")).save(tmp_path / "agent")
    with pytest.raises(ValueError, match="holds a QLearning agent, not AQP"):
        AQP.load(tmp_path / "agent")
