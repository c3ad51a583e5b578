"""The DQMP paper's Algorithm 1, on a batch of searches."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints, check_between, check_choice, check_count, check_within
from fitgym.envs.fitting.search import Problem, Search
from fitgym.solvers.fitting.moves import Frame

_MOST_PAIRS = 256


@dataclass(frozen=True)
class LookaheadSettings:
    """How DQMP looks ahead, and when it stops. `DQMP` explains each."""

    gamma: float
    learning_rate: float
    lookahead: Literal["linear", "exact"]
    tolerance: float
    patience: int
    max_steps: int

    def __post_init__(self) -> None:
        check_within("gamma", self.gamma, 0, 1)
        check_within("learning_rate", self.learning_rate, 0, 1)
        check_choice("lookahead", self.lookahead, ("linear", "exact"))
        check_between("tolerance", self.tolerance, 0)
        check_count("patience", self.patience)
        check_count("max_steps", self.max_steps, 0)


def beam_width(problem: Problem) -> int:
    """How many of the best first moves are followed by a second. Up to k = 4 that is all of them."""
    return min(len(problem.signs), max(2, _MOST_PAIRS // len(problem.signs)))


def q_values(problem: Problem, search: Search, frame: Frame, settings: LookaheadSettings) -> tuple[Floats, Floats]:
    """Q(s, a) and r(s, a) for every action, each (N, 2**k): lines 5 to 15."""
    signs = np.tile(problem.signs, (len(search), 1, 1))
    first = problem.destinations(frame, search.params[:, None], search.stride[:, None], signs)
    first_coefficients = problem.basis.codes(first)
    reward = problem.rewards(search, search.coefficients[:, None], first, first_coefficients).blended[:, 0]
    first = first[:, 0]
    first_coefficients = first_coefficients[:, 0]
    strides = problem.next_strides(search, frame, reward)
    followed = None
    if (width := beam_width(problem)) < len(problem.signs):
        followed = np.arange(len(search))[:, None], np.argpartition(-reward, width, axis=1)[:, :width]
        first = first[followed]
        first_coefficients = first_coefficients[followed]
        strides = strides[followed]

    second = problem.destinations(frame, first, strides, signs)
    if settings.lookahead == "exact":
        second_coefficients = problem.basis.codes(second)
    else:
        changes = np.log(second / first[:, :, None]).reshape(len(search), -1, len(problem.prior))
        second_coefficients = (changes @ frame.jacobian).reshape(*second.shape[:-1], -1)
        second_coefficients += first_coefficients[:, :, None]
    future: Floats = problem.rewards(search, first_coefficients, second, second_coefficients).blended.max(axis=2)
    if followed is not None:  # A move that was not followed earns less now, and is given the poorest future.
        seen = future
        future = np.repeat(future.min(axis=1, keepdims=True), len(problem.signs), axis=1)
        future[followed] = seen

    # Parameters are continuous, so each state is new to the Q-table. Its row starts at the immediate rewards.
    q = reward
    return q + settings.learning_rate * (reward + settings.gamma * future - q), reward


def _settled(search: Search, frame: Frame, rewards: Floats, tolerance: float) -> Bools:
    """Which whitened searches have steps too short to matter."""
    flat = np.abs(rewards - search.score[:, None]).max(axis=1) < tolerance
    # Far from the curve the reward is flat too, but there the steps are as long as they can be.
    settled: Bools = (flat & (search.stride < frame.longest_stride() / 4)) | (search.stride <= search.shortest_stride)
    return settled


def converge(problem: Problem, search: Search, settings: LookaheadSettings) -> tuple[Floats, Ints, Bools]:
    """Act greedily until the reward stops rising. Returns the best parameters, the steps, and which converged."""
    count = len(search)
    best = search.params.copy()
    best_score = search.score.copy()
    milestone = search.score.copy()
    steps = np.zeros(count, np.int64)
    last_gain = np.zeros(count, np.int64)
    active = np.arange(count)
    for step in range(1, settings.max_steps + 1):
        if active.size == 0:
            break
        frame = problem.frame(search)
        q, rewards = q_values(problem, search, frame, settings)
        settled = _settled(search, frame, rewards, settings.tolerance)
        search, _ = problem.step(search, q.argmax(axis=1), frame)
        steps[active] = step
        better = search.score > best_score[active]
        best[active[better]] = search.params[better]
        best_score[active[better]] = search.score[better]
        gained = search.score > milestone[active] + settings.tolerance
        milestone[active[gained]] = search.score[gained]
        last_gain[active[gained]] = step
        going = ~settled if problem.steps == "whitened" else step - last_gain[active] < settings.patience
        if not going.all():
            search = search[going]
            active = active[going]
    return best, steps, ~np.isin(np.arange(count), active)
