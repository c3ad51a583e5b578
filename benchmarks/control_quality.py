"""How well AQP and Q-learning do with default settings, beside trivial policies.

Usage: python benchmarks/control_quality.py [FIRST_SEED]
"""

import sys

import gymnasium as gym
import numpy as np
from layouts import layout
from policies import acting, grid_score, no_planning, play, random_policy
from report import header, row

from fitgym import kvfd
from fitgym.agents import AQP, QLearning, model_of
from fitgym.solvers.bellman import evaluate, optimise

FIRST = int(sys.argv[1]) if len(sys.argv) > 1 else 2027
SEEDS = range(FIRST, FIRST + 20)
GRID = "fitgym:GridWorld-v0"


def planned(env: gym.Env, seed: int, **settings: object):
    return acting(AQP(env, seed=seed, **settings).learn())


def open_grids() -> None:
    header("Open grid", "Lowest value", "Seeds at 0.995 with full reach", "As printed: value, reach", "No planning")
    for size in (10, 20, 50, 100):
        env = gym.make(GRID, size=size)
        values, reaches = np.transpose([grid_score(env, planned(env, seed), 0.9) for seed in SEEDS])
        printed = np.mean([grid_score(env, planned(env, seed, method="printed"), 0.9) for seed in SEEDS[:5]], axis=0)
        good, control = np.sum((values >= 0.995) & (reaches == 1)), grid_score(env, no_planning(env), 0.9)[0]
        row(size, f"{values.min():.4f}", f"{good} of 20", "{:.3f}, {:.2f}".format(*printed), f"{control:.4f}")


def walled_grids() -> None:
    header("Walled grid", "Default", "Sigmoids", "100 Laplacian features", "No planning")
    for kind, size in [("wall", 20), ("rooms", 30), ("blocks", 40), ("comb", 45), ("maze", 50), ("rooms", 100)]:
        env = gym.make(GRID, layout=layout(kind, size, FIRST))
        policies = [planned(env, FIRST, features=features) for features in ("auto", "sigmoid", "laplacian")]
        row(f"{kind}, {size}", *(f"{grid_score(env, policy, 0.99)[0]:.3f}" for policy in [*policies, no_planning(env)]))


def changing_goals() -> None:
    header("Changing goal", "Value on 40 goals: mean, lowest", "No planning", "Return on a moving goal", "No planning")
    for label, settings in [("open, 20", {"size": 20}), ("rooms, 30", {"layout": layout("rooms", 30, FIRST)})]:
        env, moving = gym.make(GRID, goal="random", **settings), gym.make(GRID, goal="moving", **settings)
        agent, cells = AQP(env, seed=FIRST).learn(), model_of(env).positions
        goals = np.random.default_rng(FIRST).choice(cells, 40, replace=False)
        ours, control = (
            [grid_score(env, p, agent.gamma, g)[0] for g in goals] for p in (acting(agent), no_planning(env))
        )
        chases = [
            play(GRID, p, 2000, agent.gamma, goal="moving", **settings)[0]
            for p in (planned(moving, FIRST), no_planning(moving))
        ]
        row(label, f"{np.mean(ours):.4f}, {min(ours):.4f}", f"{np.mean(control):.4f}", *(f"{c:.1f}" for c in chases))


def toy_text() -> None:
    header("Toy text", "AQP's largest loss in any state", "Mean optimal value", "No planning")
    for name in ("FrozenLake8x8-v1", "Taxi-v4", "CliffWalking-v1"):
        env = gym.make(name)
        mdp = model_of(env)
        states, best = np.arange(mdp.count), optimise(mdp, 0.99).values
        ours, control = (evaluate(mdp, policy(states), 0.99) for policy in (planned(env, FIRST), no_planning(env)))
        row(name, f"{max((best - ours).max(), 0):.0e}", f"{best.mean():.3g}", f"{control.mean():.3g}")


def linear_controller(observations: np.ndarray) -> np.ndarray:
    return ((observations - [2.0, 0, 0, 0]) @ [0.2, 0.35, 4.0, 0.8] > 0).astype(int)


def continuous() -> None:
    header("Return", "AQP: mean, lowest", "Seeds at the mark", "As printed", "Q-learning", "Random")
    for name, seeds, mark, gamma in [
        ("CartPole-v1", 20, 475, 1),
        ("Acrobot-v1", 10, -100, 1),
        ("CartPoleTrack-v0", 10, 22, 0.99),
    ]:
        env = gym.make(name)
        returns = np.array([play(name, planned(env, seed), 100, gamma)[0] for seed in SEEDS[:seeds]])
        learner = QLearning(gym.make_vec(name, 64), seed=FIRST).learn(1_000_000 if name == "Acrobot-v1" else None)
        others = [planned(env, FIRST, method="printed"), acting(learner), random_policy(env)]
        passed = f"{np.sum(returns >= mark)} of {seeds} at {mark}"
        row(
            name,
            f"{returns.mean():.1f}, {returns.min():.1f}",
            passed,
            *(f"{play(name, p, 100, gamma)[0]:.1f}" for p in others),
        )
    print(f"\nA linear controller on CartPoleTrack-v0: {play('CartPoleTrack-v0', linear_controller, 100, 0.99)[0]:.1f}")


def steps_to_near_optimal(env: gym.Env, agent: QLearning) -> int:
    """Until the value is at least 0.98 and stays there for 50,000 steps."""
    since = 0
    while agent.num_timesteps < since + 50_000:
        if grid_score(env, acting(agent), 0.9)[0] < 0.98:
            since = agent.num_timesteps + 2000
        agent.learn(2000)
    return since


def q_learning() -> None:
    header("Q-learning, 5 seeds", "Lowest value after `learn()`", "Mean steps to 0.98", "The same, started from AQP")
    for size in (10, 20):
        env, seeds = gym.make(GRID, size=size), SEEDS[:5]
        values = [grid_score(env, acting(QLearning(env, seed=seed).learn()), 0.9)[0] for seed in seeds]
        cold = [steps_to_near_optimal(env, QLearning(env, seed=seed)) for seed in seeds]
        warm = [steps_to_near_optimal(env, QLearning(env, seed=s, start=AQP(env, seed=s).learn())) for s in seeds]
        row(f"size {size}", f"{min(values):.3f}", f"{np.mean(cold):,.0f}", f"{np.mean(warm):,.0f}")


def fitting() -> None:
    header("Box error on KVFDFit-v0", "AQP", "Q-learning", "No planning", "Random")
    env = gym.make("KVFDFit-v0")
    policies = [planned(env, FIRST), acting(QLearning(env, seed=FIRST).learn()), no_planning(env), random_policy(env)]
    infos = [play("KVFDFit-v0", policy, 500)[1] for policy in policies]
    row("500 episodes", *(f"{kvfd.PAPER_PRIOR.box_error(info['theta'], info['true_theta']):.3f}" for info in infos))


for section in (open_grids, walled_grids, changing_goals, toy_text, continuous, q_learning, fitting):
    section()
