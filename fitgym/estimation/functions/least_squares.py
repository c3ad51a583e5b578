"""Which searches `curve_fit` makes for a block of curves: the cheapest first, and others only where it leaves doubt."""

from dataclasses import dataclass

import numpy as np

from fitgym.common.arrays import Floats, Ints
from fitgym.solvers.fitting.covariance import assess
from fitgym.solvers.fitting.global_search import Sampler, leaves_a_shape, search_box
from fitgym.solvers.fitting.levenberg_marquardt import Solution
from fitgym.solvers.fitting.local_search import Stopping, better, careful_search, quick_search, search_near
from fitgym.solvers.fitting.problems import CurveProblems

DOUBTS = {"auto": 2.0, "networks": 1.0, "global": -np.inf}
"""How many standard deviations of correlation between neighbouring residuals send a fit to a search of the box."""


@dataclass
class Plan:
    problems: CurveProblems
    stopping: Stopping
    starts: Floats | None
    """(k,) or (N, k)."""
    guesses: Floats | None
    """The DIN's."""
    sample: Sampler | None
    """Draws from the box, if that may be searched."""
    doubt: float
    seed: int

    def fit(self, rows: Ints) -> tuple[Solution, Floats]:
        """The fits of the curves `rows`, and `inverse(J.T J)` for each."""
        problems = self.problems
        if self.starts is None:
            found = Solution.unsolved(np.zeros((len(rows), len(problems.low))))
        else:
            starts = self.starts[rows] if self.starts.ndim == 2 else self.starts[None].repeat(len(rows), axis=0)
            found, covariance = self._from(rows, starts, restarts=True)
            if self.guesses is None and self.sample is None:
                return found, covariance
        if self.guesses is not None:
            found = better(problems, rows, found, self._from(rows, self.guesses[rows], restarts=False)[0])
        if self.sample is not None:
            doubted = np.asarray(np.isfinite(problems.data[rows]).all(axis=1))
            if self.doubt > -np.inf and (self.starts is not None or self.guesses is not None):
                doubted &= leaves_a_shape(problems, rows, found, self.doubt)
            if doubted.any():
                rough, _ = search_box(
                    problems, rows[doubted], self.sample, self.stopping, np.random.default_rng(self.seed)
                )
                fine = self._from(rows[doubted], rough.params, restarts=False)[0]
                if problems.budget is not None:
                    fine[~fine.converged] = rough[~fine.converged]
                found[doubted] = better(problems, rows[doubted], found[doubted], fine)
        return found, assess(found, found.params, problems.low, problems.high)[0]

    def _from(self, rows: Ints, starts: Floats, restarts: bool) -> tuple[Solution, Floats]:
        problems = self.problems
        found = quick_search(problems, rows, starts, self.stopping)
        covariance, sound = assess(found, starts, problems.low, problems.high)
        if np.count_nonzero(sound) == len(rows):
            return found, covariance
        again = np.flatnonzero(~sound)
        again = again[np.isfinite(problems.data[rows[again]]).all(axis=1)]
        if again.size:
            rows = rows[again]
            starts = starts[again]
            if restarts:
                careful = search_near(problems, rows, starts, self.stopping, np.random.default_rng(self.seed))
            else:
                careful = careful_search(problems, rows, starts, self.stopping)
            careful = better(problems, rows, found[again], careful)
            found[again] = careful
            covariance[again] = assess(careful, starts, problems.low, problems.high)[0]
        return found, covariance
