"""One round of Q-learning's experience. Some episodes judge a policy, some exploit the table, and some seek novelty."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitgym.agents.q_learning import kernels
from fitgym.agents.q_learning.kernels import EXPLOITING, JUDGING, SEEKING
from fitgym.common.arrays import Ints
from fitgym.envs.experience import Experience, Observations, Transitions
from fitgym.envs.reward_differences import Differences

_BLOCK = 1024  # Steps of all envs between draws of random numbers.


@dataclass(frozen=True)
class RoundPlan:
    steps: int
    """The round goes on past these until its judging episodes end, but never past `most_steps`."""
    most_steps: int
    judged: Callable[[Observations], Ints]
    """The policy to judge."""
    horizon: int
    """A judging episode ends after this many steps."""
    discount: float
    """Of the judged returns."""
    judging: float
    """The share of the round in which judging episodes begin. At 0 there are none."""
    seeking: float
    """The share of the other episodes that seek novelty."""
    epsilon: float
    first_action: int
    reward_differences: bool


def play_round(
    experience: Experience,
    seed: int | None,
    rows_of: Callable[[Observations], Ints],
    tables: Callable[[], kernels.Tables],
    rates: kernels.Rates,
    plan: RoundPlan,
    rng: np.random.Generator,
) -> tuple[Transitions, list[float]]:
    """Learn from new episodes. Returns their transitions, and the judged policy's returns.

    `tables` is asked at each step, since `rows_of` may have made them grow.
    """
    count = experience.count
    judges = -(-count // 2) if plan.judging else 0
    observations = experience.start(seed)
    rows = rows_of(observations)
    roles = np.where(rng.random(count) < plan.seeking, SEEKING, EXPLOITING)
    roles[:judges] = JUDGING
    judging = judges
    totals = np.zeros(judges)
    began = np.zeros(judges, np.int64)
    differences = Differences()
    returns: list[float] = []
    log = []
    made = time = 0
    while made < plan.most_steps and (made < plan.steps or judging):
        if time % _BLOCK == 0:
            draws = rng.random((min(_BLOCK, plan.most_steps), count))
        current = tables()
        actions = kernels.explore(current.values, current.novelty, rows, roles, plan.epsilon, draws[time % len(draws)])
        if judging:
            is_judge = roles[:judges] == JUDGING
            np.copyto(actions[:judges], plan.judged(observations[:judges]), where=is_judge)
        step = experience.step(actions + plan.first_action if plan.first_action else actions)
        rewards = differences(step.rewards, step.ended | step.idle) if plan.reward_differences else step.rewards
        following = rows_of(step.following)
        made += kernels.update(tables(), rates, rows, actions, rewards, following, step.terminated, step.idle)
        log.append((observations, actions, rewards, step.following, step.terminated, step.idle))
        time += 1

        ended = step.ended
        if judging:
            began += step.idle[:judges]
            totals += step.rewards[:judges] * (plan.discount ** (time - 1 - began) if plan.discount < 1 else 1)
            if time >= plan.horizon:
                ended = ended.copy()
                ended[:judges] |= is_judge & (time - began >= plan.horizon)
        for env in ended.nonzero()[0].tolist():
            if roles[env] == JUDGING:
                returns.append(float(totals[env]))
                judging -= 1
            # Only episodes that begin early are judged, so that the long ones end within the round too.
            if env < judges and step.ended[env] and made < plan.judging * plan.steps:
                roles[env] = JUDGING
                judging += 1
                totals[env] = 0
                began[env] = time
            else:
                roles[env] = SEEKING if rng.random() < plan.seeking else EXPLOITING
        observations = step.current
        rows = following if step.current is step.following else rows_of(observations)
    return Transitions.of_steps(log), [] if judging else returns
