"""The speed of AQP and Q-learning beside their peers. Needs the extra `benchmarks`.

Usage: python benchmarks/control_speed.py [grid] [cart_pole] [q_learning]
"""

import resource
import statistics
import sys
import time
from unittest import mock

import gymnasium as gym
import numpy as np
import osqp
from policies import acting, grid_score, play
from report import header, row, seconds
from scipy import optimize, sparse

from fitgym.agents import AQP, QLearning, model_of
from fitgym.solvers.bellman import direct, optimise
from fitgym.solvers.bellman.programs import Limits, Program

SEEDS = range(2027, 2032)


def solve_on_all_rows(program: Program, start: np.ndarray, limits: Limits) -> tuple[np.ndarray, str]:
    """The same programs to the same tolerance, without row generation."""
    if program.ridge is None:
        return optimize.linprog(program.cost, -program.rows, -program.bounds, bounds=(None, None)).x, "SciPy"
    solver, upper = osqp.OSQP(), np.full(len(program.bounds), np.inf)
    matrices = sparse.csc_matrix(np.diag(program.ridge)), program.cost, sparse.csc_matrix(program.rows)
    solver.setup(*matrices, program.bounds, upper, eps_abs=limits.tolerance, eps_rel=0, max_iter=10**6, verbose=False)
    return solver.solve(raise_error=True).x, "OSQP"


def grid() -> None:
    env = gym.make("fitgym:GridWorld-v0", size=100)
    AQP(env, seed=0).learn()
    ours = statistics.median(seconds(lambda seed=seed: AQP(env, seed=seed).learn(), 1) for seed in SEEDS)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    with mock.patch.object(direct, "solve", solve_on_all_rows):
        slow = statistics.median(
            seconds(lambda seed=seed: AQP(env, seed=seed, time_limit=1e4).learn(), 1) for seed in SEEDS[:3]
        )
    from quantecon.markov import DiscreteDP

    mdp = model_of(env).mdp()
    ending = 1 - mdp.transitions.sum(axis=1)  # QuantEcon needs the end as a state of its own.
    chances = sparse.csr_matrix(sparse.block_array([[mdp.transitions, ending[:, None]], [None, [[1.0]]]]))
    pairs = np.divmod(np.arange(mdp.rewards.size + 1), mdp.actions)
    peer = DiscreteDP(np.append(mdp.rewards, 0), chances, 0.9, *pairs)
    header("Open grid of size 100", "Seconds", "Over AQP's")
    for label, taken in {
        f"AQP, in {memory:.2f} GB": ours,
        "AQP with OSQP and SciPy's LP on all rows": slow,
        "fitgym's exact solver": seconds(lambda: optimise(mdp, 0.9)),
        "QuantEcon's modified policy iteration": seconds(lambda: peer.solve("modified_policy_iteration")),
    }.items():
        row(label, f"{taken:.3g}", f"{taken / ours:.3g}")


def ppo_seconds(seed: int) -> float:
    """RL Zoo's settings, until the policy first scores 475. Evaluation is not counted."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    model = None

    def remaining() -> float:  # The zoo's schedules run over 100,000 steps.
        return 1 - (model.num_timesteps if model else 0) / 1e5

    model = PPO(
        "MlpPolicy",
        make_vec_env("CartPole-v1", 8, seed),
        learning_rate=lambda _: 1e-3 * remaining(),
        clip_range=lambda _: 0.2 * remaining(),
        n_steps=32,
        batch_size=256,
        n_epochs=20,
        gamma=0.98,
        gae_lambda=0.8,
        seed=seed,
    )
    taken = 0.0
    while model.num_timesteps < 1e5 and play("CartPole-v1", acting(model), 20)[0] < 475:
        start = time.perf_counter()
        model.learn(256, reset_num_timesteps=False)
        taken += time.perf_counter() - start
    return taken


def cart_pole() -> None:
    env = gym.make("CartPole-v1")
    AQP(env, seed=0).learn()
    ours = statistics.median(seconds(lambda seed=seed: AQP(env, seed=seed).learn(), 1) for seed in SEEDS)
    theirs = statistics.median(map(ppo_seconds, SEEDS))
    header("CartPole-v1 to 475", "Seconds", "Over AQP's")
    row("AQP", f"{ours:.3g}", 1)
    row("PPO", f"{theirs:.3g}", f"{theirs / ours:.0f}")


def plain_q_learning(env: gym.Env, steps: int) -> None:
    rng, table = np.random.default_rng(0), np.zeros((20, 20, 4))
    cell = tuple(round(19 * x) for x in env.reset(seed=0)[0][:2].tolist())
    for _ in range(steps):
        action = rng.integers(4) if rng.random() < 0.3 else table[cell].argmax()
        observation, reward, terminated, truncated, _ = env.step(action)
        after = tuple(round(19 * x) for x in observation[:2].tolist())
        table[cell][action] += 0.1 * (reward + (0 if terminated else 0.9 * table[after].max()) - table[cell][action])
        cell = tuple(round(19 * x) for x in env.reset()[0][:2].tolist()) if terminated or truncated else after


def q_learning() -> None:
    env = gym.make("fitgym:GridWorld-v0", size=20)
    plain = 100_000 / seconds(lambda: plain_q_learning(env, 100_000))
    header("Q-learning on a grid of size 20", "Updates a second", "Ratio", "Value")
    row("A plain Python loop", f"{plain:,.0f}", 1, "")
    for count, steps in [(32, 1_000_000), (1024, 5_000_000)]:
        agent = QLearning(gym.make_vec("fitgym:GridWorld-v0", count, size=20), seed=0)
        rate = steps / seconds(lambda agent=agent, steps=steps: agent.learn(steps))
        row(
            f"`QLearning`, {count:,} envs",
            f"{rate:,.0f}",
            f"{rate / plain:.1f}",
            f"{grid_score(env, acting(agent), 0.9)[0]:.3f}",
        )


for section in sys.argv[1:] or ["grid", "cart_pole", "q_learning"]:
    globals()[section]()
