"""Curves that share one test and count from contact, a block at a time, by any method."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Bools, Floats, check_choice
from fitgym.estimation.dataset import number_names, packed
from fitgym.estimation.engines import BASELINE_TERMS, Engine, engine_for
from fitgym.estimation.estimate import GLOBAL_WEIGHTS, METHODS, Estimate, summarise
from fitgym.estimation.raw.alternatives import DEEP_BEAD, REJECTED, as_bead
from fitgym.estimation.raw.analysis import Analysis, analyse
from fitgym.estimation.raw.curve import Curve
from fitgym.estimation.raw.from_contact import blocks_from_contact, is_exact
from fitgym.estimation.raw.measurement import time_scale_of
from fitgym.estimation.second_look import looks_stiffer_with_depth
from fitgym.estimation.status import (
    MEASURED_MODEL_ERROR,
    NOMINAL_MODEL_ERROR,
    Finding,
    depth_findings,
    determined_findings,
    fit_findings,
)
from fitgym.kvfd.materials import KVFD, Material
from fitgym.solvers.fitting.basis import Basis, squared_norm
from fitgym.solvers.fitting.faults import find_faults

if TYPE_CHECKING:
    from fitgym.agents import DQMP

_LEAST_R2 = 0.9  # Below it no layer or contact point could explain the misfit.
_FEW_CURVES = 64  # For a block, where each curve takes milliseconds.
_SEARCHED_CURVES = 256


def check_method(method: str, material: type[Material]) -> None:
    check_choice("method", method, METHODS)
    if method in GLOBAL_WEIGHTS and material is not KVFD:
        raise ValueError(f"the method {method} searches the KVFD model only; use bayes or least-squares")


@lru_cache(maxsize=16)
def basis_of(model: kvfd.Model) -> Basis:
    return Basis.of(model)


@dataclass(frozen=True)
class Estimator:
    test: kvfd.Test
    material: Material
    method: str
    t_ref: float
    baseline: tuple[str, ...] = ()
    agent: "DQMP | None" = None
    """Trained for this test."""
    lends_networks: bool = False
    """Whether a search with no agent borrows the shipped networks, one curve at a time."""

    @cached_property
    def is_measured(self) -> bool:
        """Whether the history has noise or gaps, so that each curve needs the whole measurement model."""
        return isinstance(self.test, kvfd.Measured) and not is_exact(self.test) and self.agent is None

    @property
    def engine(self) -> Engine:
        return engine_for(self.test, self.material, self.baseline)

    @property
    def pooling_directions(self) -> Floats:
        """Orthonormal rows that span the curves, the strongest first, and then their baseline."""
        return np.vstack([self.engine.directions, self.engine.family.baseline])

    @property
    def columns(self) -> int:
        return len(number_names(self.material)) + 1

    @property
    def most_at_once(self) -> int | None:
        """Curves in a block, where smaller ones share the work better."""
        if self.is_measured or not self.engine.is_tabulated:
            return _FEW_CURVES
        return None if self.agent is None else _SEARCHED_CURVES

    def __call__(self, curves: Floats, extra_variance: Floats | None = None) -> Floats:
        """`packed` rows for contiguous curves (N, samples), whose noise may count as that much larger."""
        rows = np.full((len(curves), self.columns), np.nan)
        extra = np.zeros(len(curves)) if extra_variance is None else extra_variance
        faults = find_faults(curves, self._usual_shape)
        rows[:, -1] = -faults
        sound = np.flatnonzero(faults == 0)
        if self.is_measured or (self.lends_networks and self.method in GLOBAL_WEIGHTS):
            for index in sound:
                analysis = self._analysed(curves[index], extra[index])
                if analysis is None:
                    rows[index, -1] = Finding.FAILED
                else:
                    rows[index] = analysis.row
        elif sound.size:
            rows[sound] = self._fit(curves[sound] if faults.any() else curves, extra[sound])
        rows[sound[extra[sound] > 0], -1] += Finding.FAINT_EDGE
        return rows

    @cached_property
    def _usual_shape(self) -> Floats:
        """A unit vector that no sound curve points away from."""
        if self.baseline:
            return np.zeros(len(self.test.times))
        if self.is_measured:
            depth = self.test.drive if self.test.probe.bonded else np.maximum(self.test.drive, 0)
            return np.asarray(depth / np.linalg.norm(depth))
        return np.asarray(self.engine.directions[0])

    def _fit(self, curves: Floats, extra_variance: Floats) -> Floats:
        estimate = self.engine(self.engine.family.without_baseline(curves), extra_variance)
        misfit = estimate.misfit
        summary = summarise(estimate, self.method, self.t_ref)
        if self.agent is not None:
            assert isinstance(self.material, KVFD)
            found = self.agent.fit(curves, threads=1)
            summary = summary.moved_to(self.material.params_of(found.theta), self.t_ref)
            r2 = 1 - squared_norm(curves - self.test.solver(found.theta)) / (curves.var(axis=1) * curves.shape[1])
            misfit = replace(misfit, r2=r2, converged=found.converged)
        flags = fit_findings(summary, misfit, NOMINAL_MODEL_ERROR)
        creeps = isinstance(self.test, kvfd.Creep)
        depth = curves[:, -1] if creeps else np.full(len(curves), np.abs(self.test.drive).max())
        if (beaded := self._as_bead(curves, depth, extra_variance)) is not None:
            deep, exact = beaded
            rise = misfit.chi_square * ((exact.misfit.size / misfit.size) ** 2 - 1)
            allowed = deep & (rise < REJECTED) & (exact.misfit.size < 2 * misfit.size)
            exact_summary = summarise(exact, self.method, self.t_ref)
            summary = summary.reaching(exact_summary, allowed)
            fits = allowed & (fit_findings(exact_summary, exact.misfit, NOMINAL_MODEL_ERROR) & Finding.WRONG_SHAPE == 0)
            flags[fits] &= ~int(Finding.WRONG_SHAPE)
            flags[allowed] |= Finding.REACHES_BEAD
            misfit = replace(misfit, doubtful=misfit.doubtful & (exact.misfit.doubtful | ~deep))
        flags |= depth_findings(self.test.probe, depth) | determined_findings(summary)
        rows = packed(summary, self.t_ref, misfit.r2, np.nan, flags)
        self._look_again(curves, extra_variance, replace(estimate, misfit=misfit), rows)
        return rows

    def _look_again(self, curves: Floats, extra_variance: Floats, estimate: Estimate, rows: Floats) -> None:
        """Replace the rows of curves that contradict the test, by a thin layer or a later contact."""
        misfit = estimate.misfit
        doubtful = np.flatnonzero(misfit.doubtful & (misfit.size > NOMINAL_MODEL_ERROR) & (misfit.r2 > _LEAST_R2))
        if doubtful.size == 0 or self.test.probe.bonded or (isinstance(self.test, kvfd.Creep) and self.baseline):
            return
        for index in doubtful[looks_stiffer_with_depth(self.engine.family, curves[doubtful], estimate.best[doubtful])]:
            analysis = self._analysed(curves[index], extra_variance[index])
            if analysis is not None and analysis.contradicts_the_test:
                rows[index] = analysis.row

    def _as_bead(self, curves: Floats, depth: Floats, extra_variance: Floats) -> tuple[Bools, Estimate] | None:
        """Which curves are deep enough for Sneddon's law to matter, and the estimate under it, if any are."""
        probe = self.test.probe
        bead = as_bead(probe, depth.max())
        if bead is None:
            return None
        deep = depth > DEEP_BEAD * bead.radius
        if isinstance(self.test, kvfd.Creep):
            # The same table serves, for the depth at which Hertz's law has the bead's force.
            engine = self.engine
            curves = np.where(curves > 0, probe.depth(bead.force(np.abs(curves))), curves)
        else:
            engine = engine_for(replace(self.test, probe=bead), self.material, self.baseline)  # type: ignore[type-var]
        return deep, engine(engine.family.without_baseline(curves), extra_variance)

    def _analysed(self, response: Floats, extra_variance: float) -> Analysis | None:
        """Through the measurement model, as a table of this curve would be. None if that cannot fit it."""
        test = self.test
        depth, force = (response, test.drive) if isinstance(test, kvfd.Creep) else (test.drive, response)
        if self.baseline:
            force = force - force[0]
        curve = Curve(test.times, depth, force, "strain" if test.probe.bonded else "depth")
        allowed_error = MEASURED_MODEL_ERROR if self.is_measured else NOMINAL_MODEL_ERROR
        try:
            with np.errstate(all="ignore"):
                blocks = blocks_from_contact(curve, test.probe, [], None)
                if blocks is None:
                    return None
                clock = (blocks.time - blocks.time[0]) / (blocks.time[-1] - blocks.time[0])
                terms = [clock ** BASELINE_TERMS[name] * blocks.peak for name in sorted({"offset", *self.baseline})]
                blocks = replace(
                    blocks,
                    force_variance=blocks.force_variance + extra_variance / blocks.counts,
                    background=np.array(terms) if self.baseline else blocks.background,
                )
                material = self.material
                if self.is_measured and material.prior == material.default_prior():
                    material = type(material)(time_scale_of(blocks))
                return analyse(blocks, test.probe, material, self.method, self.t_ref, allowed_error)
        except ValueError:
            return None
