"""How well AQP does on grids and tables with its default settings, beside trivial policies.

Usage: python benchmarks/control_quality.py [FIRST_SEED] [--publish]
"""

import sys

import gymnasium as gym
import numpy as np
from layouts import layout
from policies import acting, grid_score, no_planning, play
from report import row, table

from fitgym.agents import AQP, model_of
from fitgym.solvers.bellman import evaluate, optimise

FIRST = int(sys.argv[1]) if len(sys.argv) > 1 else 2027
SEEDS = range(FIRST, FIRST + 20)
GRID = "fitgym:GridWorld-v0"


def planned(env: gym.Env, seed: int, **settings: object):
    return acting(AQP(env, seed=seed, **settings).learn())


def open_grids() -> None:
    with table(
        "open-grids",
        "Open grid",
        "Lowest value",
        "Seeds at 0.995 with full reach",
        "As printed: value, reach",
        "No planning",
    ):
        for size in (10, 20, 50, 100):
            env = gym.make(GRID, size=size)
            values, reaches = np.transpose([grid_score(env, planned(env, seed), 0.9) for seed in SEEDS])
            printed = np.mean(
                [grid_score(env, planned(env, seed, method="printed"), 0.9) for seed in SEEDS[:5]], axis=0
            )
            good, control = np.sum((values >= 0.995) & (reaches == 1)), grid_score(env, no_planning(env), 0.9)[0]
            row(size, f"{values.min():.4f}", f"{good} of 20", "{:.3f}, {:.2f}".format(*printed), f"{control:.4f}")


def walled_grids() -> None:
    with table("walled-grids", "Walled grid", "Default", "Sigmoids", "100 Laplacian features", "No planning"):
        for kind, size in [("wall", 20), ("rooms", 30), ("blocks", 40), ("comb", 45), ("maze", 50), ("rooms", 100)]:
            env = gym.make(GRID, layout=layout(kind, size, FIRST))
            policies = [planned(env, FIRST, features=features) for features in ("auto", "sigmoid", "laplacian")]
            row(
                f"{kind}, {size}",
                *(f"{grid_score(env, policy, 0.99)[0]:.3f}" for policy in [*policies, no_planning(env)]),
            )


def changing_goals() -> None:
    with table(
        "changing-goals",
        "Changing goal",
        "Value on 40 goals: mean, lowest",
        "No planning",
        "Return on a moving goal",
        "No planning",
    ):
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
            row(
                label, f"{np.mean(ours):.4f}, {min(ours):.4f}", f"{np.mean(control):.4f}", *(f"{c:.1f}" for c in chases)
            )


def toy_text() -> None:
    with table("toy-text", "Toy text", "AQP's largest loss in any state", "Mean optimal value", "No planning"):
        for name in ("FrozenLake8x8-v1", "Taxi-v4", "CliffWalking-v1"):
            env = gym.make(name)
            mdp = model_of(env)
            states, best = np.arange(mdp.count), optimise(mdp, 0.99).values
            ours, control = (evaluate(mdp, policy(states), 0.99) for policy in (planned(env, FIRST), no_planning(env)))
            row(name, f"{max((best - ours).max(), 0):.0e}", f"{best.mean():.3g}", f"{control.mean():.3g}")


for section in (open_grids, walled_grids, changing_goals, toy_text):
    section()
