"""Which of the tables that Q-learning has had is the best, and whether there is more to learn."""

from dataclasses import dataclass, field

import numpy as np

from fitgym.agents.judging import beats, standard_error
from fitgym.agents.q_learning.discretisers import Cells
from fitgym.common.arrays import Floats, Ints
from fitgym.envs.experience import Observations

_LEADERS = 3
_CLEARLY = 3.0  # Standard errors.
_NEGLIGIBLE = 1e-5  # A loss in value, as a share of the values.


@dataclass(eq=False)
class Candidate:
    """A table as it stood after one round, and the returns of its greedy policy."""

    cells: Cells
    table: Floats
    visits: Ints
    returns: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.policy = self.table.argmax(axis=1)

    def rows(self, observations: Observations) -> Ints:
        rows = self.cells.rows(observations, learning=False)
        return np.where(rows < len(self.table), rows, 0) if self.cells.size > len(self.table) else rows

    def act(self, observations: Observations) -> Ints:
        actions: Ints = self.policy[self.rows(observations)]
        return actions

    @property
    def merit(self) -> float:
        """A cautious estimate of its mean return, so that a lucky few episodes do not decide."""
        return float(np.mean(self.returns)) - standard_error(self.returns)


class Standings:
    """The tables whose policies did best in real episodes, and how random actions did."""

    def __init__(self) -> None:
        self.leaders: list[Candidate] = []
        self.random_returns: list[float] = []
        self._newest_returns: list[float] = []

    def record(self, judged: Candidate | None, returns: list[float]) -> None:
        """None stands for random actions."""
        if judged is None:
            self.random_returns += returns
            return
        judged.returns += returns
        if judged.returns and judged not in self.leaders:
            self.leaders.insert(0, judged)  # The later of two equals wins.
            self._newest_returns = judged.returns
        self.leaders = sorted(self.leaders, key=lambda leader: -leader.merit)[:_LEADERS]

    @property
    def beat_random(self) -> bool:
        return bool(self.leaders and self.random_returns) and beats(self.leaders[0].returns, self.random_returns)

    def best(self, latest: Candidate) -> Candidate:
        """Where each cell is one state, more experience is always better. Otherwise real episodes have a say."""
        if latest.cells.are_exact or not self.leaders:
            return latest
        # Bins that move give a new policy each round. Fixed ones only refine theirs, so a lucky one must not stay.
        leader = self.leaders[0]
        if leader.cells is not latest.cells or beats(leader.returns, self._newest_returns, _CLEARLY):
            return leader
        return latest

    def policy_stands(
        self, previous: Candidate, latest: Candidate, visited: Observations, returns: list[float]
    ) -> bool:
        """Whether a round changed nothing: it tried nothing new and the old actions are still best, or, for coarse
        cells, its judged `returns` were all the leader's."""
        if not self.beat_random:
            return False
        if not latest.cells.are_exact:
            return bool(returns) and bool(np.ptp([*returns, *self.leaders[0].returns]) == 0)
        if np.count_nonzero(previous.visits) != np.count_nonzero(latest.visits):
            return False
        values = latest.table[latest.rows(visited)]
        kept = np.take_along_axis(values, previous.act(visited)[:, None], axis=1)[:, 0]
        return bool((values.max(axis=1) - kept).mean() <= _NEGLIGIBLE * np.abs(values).mean())
