"""How long AQP takes to solve a task, beside PPO and beside exact solvers. Needs the extra `benchmarks`.

Usage: python benchmarks/agent_speed.py [cart_pole] [track] [grid] [--publish]
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from unittest import mock

import gymnasium as gym
import numpy as np
import osqp
from policies import acting, grid_score, no_planning, play, random_policy
from report import row, seconds, table
from scipy import optimize, sparse

from fitgym.agents import AQP, PPO, Simulator, model_of
from fitgym.solvers.bellman import direct, optimise
from fitgym.solvers.bellman.programs import Limits, Program

SEEDS = range(4027, 4030)
SOLVED = 475  # Gymnasium's mark for CartPole-v1.
Trained = tuple[object, float]
"""An agent, and the seconds that it took to learn."""


def timed(make: Callable, seed: int, steps: int | None = None) -> Trained:
    start = time.perf_counter()
    agent = make(seed=seed).learn(steps, lambda done, total: None)
    return agent, time.perf_counter() - start


def span(values: list[float], style: str) -> str:
    return " to ".join(dict.fromkeys(format(each, style) for each in (min(values), max(values))))


def cart_pole_simulator() -> Simulator:
    """Gymnasium's own env, stepped from any state."""
    env = gym.make("CartPole-v1").unwrapped

    def step(state: np.ndarray, action: int) -> tuple:
        env.state = state
        env.steps_beyond_terminated = None
        return env.step(action)[:3]

    high = np.array([env.x_threshold, 2.5, env.theta_threshold_radians, 2.5])
    return Simulator(step, -high, high, actions=2)


def ppo_until_solved(seed: int) -> Trained:
    """With RL Zoo's settings, and stopped as soon as it is good enough. The time to find that out is not counted."""
    from stable_baselines3.common.callbacks import BaseCallback

    class StopOnceSolved(BaseCallback):
        judging_seconds = 0.0
        is_solved = False

        def _on_rollout_start(self) -> None:
            if self.n_calls % 128 == 0:  # Every fourth update.
                start = time.perf_counter()
                self.is_solved = play("CartPole-v1", acting(self.model), 50)[0] >= SOLVED
                self.judging_seconds += time.perf_counter() - start

        def _on_step(self) -> bool:
            return not self.is_solved

    agent = PPO(gym.make("CartPole-v1"), seed=seed)
    stop = StopOnceSolved()
    start = time.perf_counter()
    agent.learn(callback=stop)
    return agent, time.perf_counter() - start - stop.judging_seconds


def cart_pole() -> None:
    env = gym.make("CartPole-v1")
    AQP(env, seed=0).learn()  # Loads the compiled code.
    entrants = {
        "AQP, with a built-in model and settings made for it": partial(timed, partial(AQP, env)),
        "AQP, with Gymnasium's env as a `Simulator`": partial(timed, partial(AQP, cart_pole_simulator())),
        "AQP, learning its model": partial(timed, partial(AQP, env, model="learned"), steps=10_000),
        "PPO, with RL Zoo's settings": ppo_until_solved,
    }
    with table("cart-pole-time", "CartPole-v1, over 3 seeds", "Return", "Env steps", "Seconds"):
        for label, train in entrants.items():
            agents, taken = zip(*map(train, SEEDS), strict=True)
            returns = [play("CartPole-v1", acting(agent), 50)[0] for agent in agents]
            row(label, span(returns, ".0f"), span([agent.num_timesteps for agent in agents], ","), span(taken, ".2g"))
        row("Random actions", f"{play('CartPole-v1', random_policy(env), 50)[0]:.0f}", "", "")


def track() -> None:
    env = gym.make("CartPoleTrack-v0")
    with table("track-time", "CartPoleTrack-v0, one seed", "Discounted return", "Seconds"):
        for label, kind in [("AQP, with the built-in model", AQP), ("PPO, tuned", PPO)]:
            agent, taken = timed(partial(kind, env), SEEDS[0])
            row(label, f"{play('CartPoleTrack-v0', acting(agent), 100, 0.99)[0]:.1f}", f"{taken:.2g}")
        row("Random actions", f"{play('CartPoleTrack-v0', random_policy(env), 100, 0.99)[0]:.1f}", "")


def solve_on_all_rows(program: Program, start: np.ndarray, limits: Limits) -> tuple[np.ndarray, str]:
    """The same programs to the same tolerance, without row generation."""
    if program.ridge is None:
        return optimize.linprog(program.cost, -program.rows, -program.bounds, bounds=(None, None)).x, "SciPy"
    solver, upper = osqp.OSQP(), np.full(len(program.bounds), np.inf)
    matrices = sparse.csc_matrix(np.diag(program.ridge)), program.cost, sparse.csc_matrix(program.rows)
    solver.setup(*matrices, program.bounds, upper, eps_abs=limits.tolerance, eps_rel=0, max_iter=10**6, verbose=False)
    return solver.solve(raise_error=True).x, "OSQP"


def grid() -> None:
    from quantecon.markov import DiscreteDP

    env = gym.make("GridWorld-v0", size=100)
    AQP(env, seed=0).learn()
    agent, ours = timed(partial(AQP, env), SEEDS[0])
    with mock.patch.object(direct, "solve", solve_on_all_rows):
        slow_agent, slow = timed(partial(AQP, env, time_limit=1e4), SEEDS[0])

    mdp = model_of(env).mdp()
    ending = 1 - mdp.transitions.sum(axis=1)  # QuantEcon needs the end as a state of its own.
    transitions = sparse.csr_matrix(sparse.block_array([[mdp.transitions, ending[:, None]], [None, [[1.0]]]]))
    pairs = np.divmod(np.arange(mdp.rewards.size + 1), mdp.actions)
    solve_peer = partial(DiscreteDP(np.append(mdp.rewards, 0), transitions, 0.9, *pairs).solve, "mpi")
    entrants = [
        ("QuantEcon's modified policy iteration", lambda _: solve_peer().sigma[:-1], seconds(solve_peer)),
        ("fitgym's exact solver", lambda _: optimise(mdp, 0.9).policy, seconds(lambda: optimise(mdp, 0.9))),
        ("AQP", acting(agent), ours),
        ("AQP, with OSQP and SciPy's LP given all rows at once", acting(slow_agent), slow),
    ]
    with table("grid-time", "Open grid of size 100, one seed", "Share of the optimum", "Seconds", "Over AQP's"):
        for label, policy, taken in entrants:
            row(label, f"{grid_score(env, policy, 0.9)[0]:.3f}", f"{taken:.3g}", f"{taken / ours:.3g}")
        row("No planning", f"{grid_score(env, no_planning(env), 0.9)[0]:.3f}", "", "")


if __name__ == "__main__":
    for section in sys.argv[1:] or ["cart_pole", "track", "grid"]:
        globals()[section]()
