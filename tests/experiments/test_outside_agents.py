"""Any agent enters: from a module, a file or a class, and from Stable-Baselines3 or sb3-contrib."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import stable_baselines3 as sb3
from outside_agents import Idle, Tilt
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from fitgym.agents import PPO, SB3, load
from fitgym.experiments import compare, score, train
from fitgym.experiments.building import build
from fitgym.experiments.entrants import entrant_for
from fitgym.experiments.playing import FIRST_SEEDS
from fitgym.experiments.tasks import Task

SOURCE = Path(__file__).with_name("outside_agents.py")
QUICK = ["--seeds", "1", "--episodes", "3", "--timesteps", "128", "--workers", "1", "--out", "out"]


def test_a_file_a_module_and_recurrent_ppo_enter_with_one_command_and_faulty_agents_lose_nothing(command):
    Path("my agents").mkdir()
    shutil.copy(SOURCE, "my agents/mine.py")
    shutil.copy(SOURCE, "beside.py")
    Path("broken.py").write_text("import no_such_package")
    agents = "my agents/mine.py:Tilt,beside:Idle,sb3_contrib:RecurrentPPO,beside:Cheat,beside:Quitter,broken.py:Lost"
    settings = ["-a", "Tilt.gain=5", "-a", "recurrentppo.n_envs=4", "-a", "RecurrentPPO.n_epochs=1"]
    settings += ["-a", "RecurrentPPO.batch_size=128"]
    code, output = command("compare", "CartPole-v1", "--agents", agents, *settings, *QUICK)
    runs = pd.read_csv("out/runs.csv").set_index("agent")
    assert code == 1
    assert runs.index.tolist() == ["Idle", "RecurrentPPO", "Tilt", "no-planning", "random"]
    assert runs.loc["Tilt", ["return", "env_steps"]].tolist() == [500, 128]
    assert runs.env_steps["RecurrentPPO"] >= 128
    assert "the agent Cheat gave the action 99, not a whole number from 0 to 1" in output
    assert "the agent Quitter ended the program" in output
    assert "broken.py:Lost cannot be imported: ModuleNotFoundError" in output

    with Path("my agents/mine.py").open("a") as file:
        file.write("Tilt.gain = 0")
    code, output = command("compare", "CartPole-v1", "--agents", "my agents/mine.py:Tilt", *settings[:2], *QUICK)
    assert (code, "was run with other code" in output) == (2, True)


def test_a_local_class_and_a_file_reach_a_clusters_workers(cluster, tmp_path):
    class Pusher(Idle):
        def predict(self, observation):
            return np.ones(len(observation), int), None

    file = shutil.copy(SOURCE, tmp_path / "elsewhere.py")
    agents = [Pusher, f"{file}:Tilt"]
    result = compare("CartPole-v1", tmp_path / "out", agents=agents, seeds=1, timesteps=5, scheduler=cluster[0])
    assert not result.failed
    assert result.summary.set_index("agent")["return"].round(-1)[["Pusher", "Tilt"]].tolist() == [10, 500]


def test_train_and_score_take_classes_and_names(command):
    record = train("CartPole-v1", Tilt, "out", timesteps=10, episodes=2)
    assert (record["run"]["agent"], record["result"]["return"], Path("out/episode.gif").exists()) == ("Tilt", 500, True)
    assert score("CartPole-v1", Idle, 5) == score("CartPole-v1", f"{SOURCE}:Idle", 5)
    command("train", "GridWorld-v0", "--agent", "aqp", "--out", "aqp")
    code, output = command("score", "GridWorld-v0", "--agent", "aqp/agent.safetensors")
    assert (code, "GridWorld-v0: share of optimum 1 (random policy: 0.07" in output) == (0, True)


def test_an_sb3_model_scores_as_its_weights_do_in_the_wrapper():
    agent = PPO(gym.make("CartPole-v1"), seed=0).learn(1024)
    assert isinstance(agent.model, sb3.PPO)
    assert score("CartPole-v1", agent.model, 20) == score("CartPole-v1", agent, 20)


def test_a_recurrent_agent_scores_as_in_sb3_and_is_stored(tmp_path):
    lstm = {"lstm_hidden_size": 8}
    agent = SB3(gym.make("CartPole-v1"), 3, algorithm=RecurrentPPO, n_epochs=1, policy_kwargs=lstm).learn(256)
    for weights in agent.model.policy.lstm_actor.parameters():
        weights.data *= 10  # So that its memory counts.
    returns = []
    for number in range(10):
        env = sb3.common.vec_env.DummyVecEnv([lambda: Monitor(gym.make("CartPole-v1"))])
        env.seed(FIRST_SEEDS["test"] + number)
        returns.append(evaluate_policy(agent.model, env, 1)[0])

    class Forgetful:
        def predict(self, observation):
            return agent.predict(observation)

    agent.save(tmp_path / "agent")
    for policy in (agent, agent.model, load(tmp_path / "agent", algorithm=RecurrentPPO)):
        assert score("CartPole-v1", policy, 10)["return"] == pytest.approx(np.mean(returns))
    assert score("CartPole-v1", Forgetful(), 10)["return"] != pytest.approx(np.mean(returns))
    with pytest.raises(ValueError, match="pass its algorithm again"):
        load(tmp_path / "agent")


@pytest.mark.parametrize("keeps_it_itself", [False, True])
def test_a_policy_with_memory_is_played_and_not_taken_for_a_table(keeps_it_itself):
    class Route:
        """Blind, and right only if it is told when an episode starts."""

        def predict(self, observation, state=None, episode_start=None):
            if keeps_it_itself:
                state = getattr(self, "steps", None)
            self.steps = np.zeros(len(observation), int) if episode_start.all() else state + 1
            return np.array([1, 1, 2, 2])[self.steps], None if keeps_it_itself else self.steps

    task = Task.checked("GridWorld-v0", {"layout": ["S..", "##.", "##G"], "success": 1})
    assert score(task, Route(), 3)["share_of_optimum"] == pytest.approx(1)


@pytest.mark.parametrize("settings", [{}, {"reward_differences": False}])
def test_an_outside_learner_gets_reward_differences_where_ours_do(settings):
    given = build(entrant_for(Tilt), Task("KVFDFit-v0", {}), 0, settings).agent.env
    plain = gym.make_vec(given.spec, 1)
    given.reset(seed=0)
    plain.reset(seed=0)
    rewards = np.array([plain.step([step % 8])[1][0] for step in range(30)])
    expected = rewards if settings else np.diff(rewards, prepend=rewards[0])
    assert rewards.std() > 0
    assert [given.step(step % 8)[1] for step in range(30)] == pytest.approx(expected)
