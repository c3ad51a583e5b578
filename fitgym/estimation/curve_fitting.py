"""`fitgym.curve_fit`."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fitgym.common.arrays import Floats, Ints, as_floats, check_choice, check_count, finite_floats
from fitgym.common.errors import FitWarning, SolveError
from fitgym.common.priors import Prior
from fitgym.common.threads import in_threads
from fitgym.solvers.fitting.differences import CurveProblems
from fitgym.solvers.fitting.function import Batched, Function, parameter_names
from fitgym.solvers.fitting.function_model import FunctionModel, as_prior, limits
from fitgym.solvers.fitting.levenberg_marquardt import Solution
from fitgym.solvers.fitting.restarts import Sampler, across_box, better, leaves_a_shape, search_box, search_near, solve

if TYPE_CHECKING:
    from fitgym.networks.store import NetworkSource

# Shares of the sum of squares that may be left to gain.
_ROUGH_TOLERANCE = 1e-6
_FINE_TOLERANCE = 1e-13
_DOUBTED_AT_ONCE = 8  # Curves for which the whole box is searched after the DIN's start.
_BLOCK = 120_000  # Values of the function that are held at once.


def curve_fit(
    f: Function,
    x: ArrayLike,
    y: ArrayLike,
    p0: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    bounds: Any = (-np.inf, np.inf),
    *,
    absolute_sigma: bool = False,
    search: Literal["global", "local"] = "global",
    polish: bool = True,
    networks: "NetworkSource | bool" = False,
    max_steps: int = 2000,
    seed: int = 0,
) -> tuple[Floats, Floats]:
    """Fit `f(x, *params)` to `y` by least squares, and return `(popt, pcov)` as `scipy.optimize.curve_fit` does.

    Args:
        f: The model. It is called with one set of parameters at a time, from one thread at a time.
        x: What `f` takes first.
        y: One curve (samples,), or a batch (..., samples), which gives (..., k) and (..., k, k).
        p0: A start (k,), or one for each curve. With finite bounds it is not needed, and the whole box is searched.
        sigma: The errors of `y`: one value, one for each sample, an array like `y`, or one curve's covariance matrix.
        bounds: `(lows, highs)`, a dict of pairs by name, or a `Prior`.
        absolute_sigma: Whether `sigma` gives the size of the errors, and not only their proportions.
        search: "local" keeps to the optimum that the start leads to, even between finite bounds.
        polish: Whether to finish with central differences, which give more digits, above all in `pcov`.
        networks: True to start from a DIN's guess, and search the box only where the residuals then have a shape.
            That pays for thousands of curves. It trains once for each function, `x` and bounds. `Networks`, their
            file or a `Recipe` serve too.
        max_steps: A search that gets this far has not converged.
        seed: For the starts across the box.

    Raises:
        SolveError: If the search for a single curve does not converge. In a batch that curve is NaN, with a warning.
    """
    check_choice("search", search, ("global", "local"))
    check_count("max_steps", max_steps)
    data = as_floats("y", y)
    if data.ndim == 0 or data.size == 0:
        raise ValueError(f"y must have shape (..., samples) and not be empty, got {data.shape}")
    shape, samples = data.shape[:-1], data.shape[-1]
    if not shape:
        finite_floats("y", data)
    x = finite_floats("x", x) if isinstance(x, list | tuple | np.ndarray) or hasattr(x, "iloc") else x
    low, high, starts, sample = _box(f, bounds, p0, shape)
    if samples < len(low):
        raise ValueError(f"{len(low)} parameters need at least as many samples, but y has {samples}")
    rng = np.random.default_rng(seed)
    near = sample(64, rng) if starts is None else (starts[0] * rng.uniform(0.9, 1.1, (8, len(low)))).clip(low, high)
    curves = Batched(f, x, samples, near if starts is None else np.vstack([starts[0], near]))
    rows_of_data = data.reshape(-1, samples)
    unweighted = CurveProblems(
        curves, rows_of_data, np.broadcast_to(1.0, rows_of_data.shape), low, high, curves.precision
    )
    problems = _weighted(unweighted, sigma, data.shape)
    sound = np.flatnonzero(np.isfinite(rows_of_data).all(axis=1))
    boxed = search == "global" and bool(np.isfinite(high - low).all())
    guesses = None
    if networks is not False and networks is not None:
        guesses = _guesses(FunctionModel(f, x, bounds), rows_of_data, sound, networks)
    elif starts is None and not boxed:
        raise ValueError("a local search needs p0, or networks")
    plan = _Plan(problems, starts, guesses, sample if boxed else None, max_steps, seed, polish)
    popt = np.full((len(rows_of_data), len(low)), np.nan)
    pcov = np.full((*popt.shape, len(low)), np.nan)
    block = max(1, _BLOCK // (samples * len(low) * (8 * len(low) if boxed and guesses is None else 1)))

    def fit_block(rows: Ints) -> None:
        with np.errstate(all="ignore"):
            found = plan.search(rows)
            variance = np.ones(len(rows)) if absolute_sigma else found.residual_ss / (samples - len(low))
            spread = found.covariance() * variance[:, None, None]
        # Where no parameter changes the curve, the search has not even begun.
        done = found.converged & (found.factor.any(axis=(1, 2)) | (found.residual_ss == 0))
        popt[rows[done]] = found.params[done]
        pcov[rows[done]] = np.where(np.isfinite(spread), spread, np.inf)[done]

    in_threads(
        fit_block, [sound[at : at + block] for at in range(0, len(sound), block)], None if curves.broadcasts else 1
    )
    _report(popt, pcov, len(sound), bool(shape), max_steps)
    return popt.reshape(*shape, -1), pcov.reshape(*shape, len(low), len(low))


def _box(
    f: Function, bounds: Any, p0: ArrayLike | None, shape: tuple[int, ...]
) -> tuple[Floats, Floats, Floats | None, Sampler]:
    """The bounds, the starts (N, k) unless the box is to be searched alone, and how to draw from it."""
    start, names = None if p0 is None else np.atleast_1d(finite_floats("p0", p0)), parameter_names(f)
    prior = as_prior(f, bounds) if isinstance(bounds, Prior | dict) else None
    count = start.shape[-1] if start is not None else None if names is None else len(names)
    low, high = (prior.low, prior.high) if prior else limits(bounds, count)
    sample: Sampler = prior.sample if prior else partial(across_box, low, high)
    if start is None and np.isfinite(high - low).all():
        return low, high, None, sample
    if start is None:  # As in SciPy.
        with np.errstate(invalid="ignore"):
            start = np.select(
                [np.isfinite(high - low), np.isfinite(low), np.isfinite(high)],
                [(low + high) / 2, low + 1, high - 1],
                1.0,
            )
    if start.shape not in ((len(low),), (*shape, len(low))):
        raise ValueError(f"p0 must have shape {(len(low),)}, or {(*shape, len(low))} for a batch, got {start.shape}")
    if ((start < low) | (start > high)).any():
        raise ValueError(f"p0 is outside the bounds, {low.tolist()} to {high.tolist()}")
    return low, high, np.broadcast_to(start, (*shape, len(low))).reshape(-1, len(low)), sample


def _weighted(problems: CurveProblems, sigma: ArrayLike | None, shape: tuple[int, ...]) -> CurveProblems:
    if sigma is None:
        return problems
    errors = finite_floats("sigma", sigma)
    if len(shape) == 1 and errors.shape == shape * 2:
        try:
            whitening = np.linalg.inv(np.linalg.cholesky(errors)).T
        except np.linalg.LinAlgError:
            raise ValueError("sigma, as a covariance matrix, must be positive definite") from None
        return problems.whitened(whitening)
    if errors.shape not in ((), shape[-1:], shape) or (errors <= 0).any():
        raise ValueError(f"sigma must be positive, and of shape (), {shape[-1:]} or {shape}; it has {errors.shape}")
    return replace(problems, weights=np.broadcast_to(1 / errors, shape).reshape(problems.data.shape))


def _guesses(model: FunctionModel, data: Floats, sound: Ints, source: "NetworkSource | bool") -> Floats:
    from fitgym.networks import for_model  # Importing it loads torch.
    from fitgym.solvers.fitting.basis import Basis

    networks = for_model(model, None if isinstance(source, bool) else source)
    basis, guesses = Basis(model, networks.vectors), np.zeros((len(data), len(model.prior)))
    for block in basis.blocks(len(sound)):
        unit = np.nan_to_num(networks.guess(*basis.split(data[sound[block]])), nan=0.5)
        guesses[sound[block]] = model.bounds.from_unit(unit)
    return guesses


@dataclass(frozen=True)
class _Plan:
    problems: CurveProblems
    starts: Floats | None
    guesses: Floats | None
    """The DIN's."""
    sample: Sampler | None
    """Draws from the box, if that is to be searched."""
    steps: int
    seed: int
    polish: bool

    @property
    def tolerance(self) -> float:
        return _ROUGH_TOLERANCE if self.polish else _FINE_TOLERANCE

    def search(self, rows: Ints) -> Solution:
        problems = self.problems
        rng = np.random.default_rng(self.seed)
        found = Solution.unsolved(np.zeros((len(rows), len(problems.low))))
        if self.starts is not None:
            found = search_near(problems, rows, self.starts[rows], self.tolerance, self.steps, rng)
        if self.guesses is not None:
            found = better(problems, rows, found, solve(problems, rows, self.guesses[rows], self.tolerance, self.steps))
            doubted = np.flatnonzero(leaves_a_shape(problems, rows, found) & (self.sample is not None))
            for first in range(0, len(doubted), _DOUBTED_AT_ONCE):
                places = doubted[first : first + _DOUBTED_AT_ONCE]
                found[places] = self._across_box(rows[places], found[places], rng)
        elif self.sample is not None:
            found = self._across_box(rows, found, rng)
        if self.polish:
            return solve(problems, rows, found.params, _FINE_TOLERANCE, self.steps, central=True)
        return found

    def _across_box(self, rows: Ints, so_far: Solution, rng: np.random.Generator) -> Solution:
        assert self.sample is not None
        starts = search_box(self.problems, rows, self.sample, rng).params
        return better(self.problems, rows, so_far, solve(self.problems, rows, starts, self.tolerance, self.steps))


def _report(popt: Floats, pcov: Floats, sound: int, batch: bool, max_steps: int) -> None:
    failed = int(np.isnan(popt[:, 0]).sum())
    if failed and not batch:
        raise SolveError(
            "unconverged",
            f"the search stalled, or did not converge in {max_steps:,} steps; try other bounds, a p0 or more max_steps",
        )
    if failed:
        causes = f"{len(popt) - sound:,} hold NaN, and {failed - len(popt) + sound:,} searches did not converge"
        warnings.warn(f"{failed:,} of {len(popt):,} curves have NaN for a result: {causes}", FitWarning, stacklevel=3)
    if np.isinf(pcov).any():
        warnings.warn(
            "the covariance is infinite where the data do not determine every parameter", FitWarning, stacklevel=3
        )
