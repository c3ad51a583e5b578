"""One curve's blocks to its values, intervals and findings, by any method."""

from dataclasses import dataclass, replace

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Bools, Floats
from fitgym.estimation.dataset import packed
from fitgym.estimation.estimate import GLOBAL_WEIGHTS, Estimate, Misfit, Summary, quantity_names, summarise
from fitgym.estimation.raw import alternatives
from fitgym.estimation.raw.adequacy import other_causes
from fitgym.estimation.raw.blocks import Blocks
from fitgym.estimation.raw.joint import Fit, best_fit, descend, refit
from fitgym.estimation.raw.linearised import Expansion, expand, explore
from fitgym.estimation.raw.measurement import Measurement, Nuisance
from fitgym.estimation.status import (
    MEASURED_MODEL_ERROR,
    Finding,
    depth_findings,
    determined_findings,
    fit_findings,
    is_hertzian,
)
from fitgym.kvfd.materials import Material
from fitgym.kvfd.materials.power_law import Elastic

_WORST_HOLD = 0.25  # Of the change in the hold that an elastic sample would not show.
_LEAST_HOLD_MISFIT = 1e-3  # Of the peak force.
_FEWEST_HELD = 8  # Blocks.
_SMOOTH_SHARE = 0.6  # Of the residuals' variance, which neighbours must share for a shape.
# Half widths that are added to intervals, for what residuals do not show: block means, and the form of the baseline.
_LEAST_DOUBTS = {"alpha": 0.0035, "alpha_ref": 0.001}
_LEAST_MODULUS_DOUBT = 0.002  # In its log.
_LEAST_MODULUS_DOUBT_WITH_BASELINE = 0.01
_LEAST_BASELINE = 0.12  # Of the approach.
_NORMAL_95 = 1.96
_OTHER_OPTIMUM = 2.0  # In chi-square.
_HERTZ_EXCESS = 0.1  # Hertz's force on a bead is too high by this share of the depth in radii.


@dataclass(frozen=True)
class Analysis:
    fit: Fit
    """For the geometry that was given."""
    elastic: Fit
    summary: Summary
    misfit: Misfit
    t_ref: float
    findings: Finding
    thickness: float
    """That the curve suggests, or NaN."""

    @property
    def row(self) -> Floats:
        return packed(
            self.summary, self.t_ref, np.array([self.fit.r2]), self.thickness, np.array([self.findings])
        ).ravel()

    @property
    def placed(self) -> Floats:
        """The estimate and the interval of the nuisance that places the contact."""
        return np.asarray(self.summary.values[len(quantity_names(self.summary.material)), :, 0])

    @property
    def contradicts_the_test(self) -> bool:
        return bool(self.findings & (Finding.THIN_LAYER | Finding.LATE_CONTACT))


def analyse(
    blocks: Blocks,
    probe: kvfd.Probe,
    material: Material,
    method: str,
    t_ref: float,
    allowed_error: float = MEASURED_MODEL_ERROR,
) -> Analysis:
    """Raises ValueError with the cause if the curve cannot be fitted."""
    findings = blocks.notes
    fit = best_fit(_measurement(blocks, probe, material))
    if (later := alternatives.late_contact(fit)) is not None:
        fit = later
        findings |= Finding.LATE_CONTACT
    pulled, maybe_pulled = alternatives.hidden_pull(fit)
    if pulled is not None:
        fit = pulled
        findings |= Finding.PULL
    layered = alternatives.thin_layer(fit)
    bead = alternatives.deep_bead(layered or fit)
    others = [other for other in (layered, bead, maybe_pulled) if other is not None]
    elastic = refit(fit, fit.measurement.changed(material=Elastic(material.time_scale)))
    misfit = _misfit(fit, max([fit, *others], key=lambda each: each.r2), elastic)

    # A half-space that the curve rules out still gives the estimate, but the intervals are the layer's.
    ruled_out = layered is not None and fit.noise.misfits
    fits, expansions, estimate = _explored(others if ruled_out else [fit, *others], misfit)
    summaries = summarise(estimate, method, t_ref)
    summary = summaries.of_curve(0)
    if summary.at_bound[0, 0] and material.prior == material.default_prior():
        raise ValueError(f"the modulus would be {fit.params[0]:.2g} Pa; check the probe, units and calibration")
    findings |= Finding(int(fit_findings(summary, estimate.misfit, allowed_error)[0]))
    for index in range(1, len(fits)):
        summary = summary.reaching(summaries.of_curve(index))
    if ruled_out:
        point = np.append(fit.params, fit.point[len(material.prior) : estimate.best.shape[1]])
        summary = summary.moved_to(point[None], t_ref)
        summary["E_ref"][2] *= np.exp(_NORMAL_95 * _modulus_error(fit))
    else:
        fit = fits[0]
    if method in GLOBAL_WEIGHTS:
        from fitgym.estimation.raw.search import search  # Importing it loads torch.

        point, converged = search(fit, GLOBAL_WEIGHTS[method])
        summary = summary.moved_to(point[None], t_ref)
        if not converged:
            findings |= Finding.UNCONVERGED
    _add_least_doubts(summary, fit)

    closest = int(np.argmax([each.r2 for each in fits]))
    findings |= other_causes(fits[closest], expansions[closest], summary, t_ref)
    findings |= Finding(int(depth_findings(probe, fit.depth.max(keepdims=True))[0] | determined_findings(summary)[0]))
    if _lacks_baseline(blocks, summary):
        findings |= Finding.NO_BASELINE
    if bead is not None:
        findings |= Finding.REACHES_BEAD
    if layered is not None:
        findings |= Finding.THIN_LAYER
    thickness = np.nan if layered is None else alternatives.thickness_of(layered)
    return Analysis(fit, elastic, summary, misfit, t_ref, findings, thickness)


def _lacks_baseline(blocks: Blocks, summary: Summary) -> bool:
    """Whether contact may come so early that the record could have begun in it."""
    if blocks.contact_time is not None:
        return False
    shares = (summary.values[-1, :2, 0] - blocks.height[0]) / (1 - blocks.height[0])
    return bool(shares[0] < _LEAST_BASELINE or shares[1] < _LEAST_BASELINE / 2)


def _measurement(blocks: Blocks, probe: kvfd.Probe, material: Material) -> Measurement:
    """If the fit leaves out the contact itself, the whole curve still says where that is."""
    measurement = Measurement(blocks, probe, material)
    near_contact = ~blocks.off_contact & (
        np.arange(len(blocks.time)) < blocks.top // 2 + blocks.off_contact.argmin() // 2
    )
    if blocks.contact_time is not None or blocks.fitted[near_contact].all():
        return measurement
    whole = best_fit(Measurement(replace(blocks, fitted=np.ones_like(blocks.fitted)), probe, material))
    index = len(material.prior)
    variance = np.linalg.inv(whole.factor.T @ whole.factor + np.eye(len(whole.point)))[index, index]
    contact = measurement.nuisances["contact"]
    return measurement.changed(contact=Nuisance(contact.low, contact.high, whole.point[index], np.sqrt(variance)))


def _modulus_error(fit: Fit) -> float:
    """The standard error of its log, for the shape that was found."""
    factor = np.delete(fit.factor, np.s_[1 : len(fit.params)], axis=1)
    prior = fit.measurement.material.prior
    shift = np.sqrt(np.linalg.inv(factor.T @ factor + np.eye(factor.shape[1]))[0, 0])
    start = prior.to_unit(fit.params)
    return float(np.log(prior.from_unit(start + shift * np.eye(len(prior))[0])[0] / fit.params[0]))


def _explored(fits: list[Fit], misfit: Misfit) -> tuple[list[Fit], list[Expansion], Estimate]:
    """Along the ridge through each fit, which may prove to hold a better optimum."""
    expansions = [expand(fit) for fit in fits]
    estimate, gains = explore(fits, expansions, misfit)
    if gains.max() <= _OTHER_OPTIMUM:
        return (
            fits,
            expansions,
            replace(estimate, misfit=replace(misfit, converged=np.array([True]))),
        )  # Even if on a kink.
    moved = []
    for fit, best in zip(fits, estimate.best, strict=True):
        material = fit.measurement.material
        k = len(material.prior)
        start = np.concatenate([material.to_search(best[:k]), best[k:], fit.point[len(best) :]])
        moved.append(descend(fit.measurement, fit.noise, np.array([start, fit.point])))
    expansions = [expand(fit) for fit in moved]
    return moved, expansions, explore(moved, expansions, misfit)[0]


def _misfit(fit: Fit, closest: Fit, elastic: Fit) -> Misfit:
    """Its size is that of the `closest` geometry. In a hold, it also counts against the change that is viscous."""
    blocks = fit.blocks
    size = _smooth_part(closest, blocks.tested) / blocks.peak
    held = blocks.held & blocks.fitted
    if held.sum() >= _FEWEST_HELD and (in_hold := _smooth_part(closest, held)) > _LEAST_HOLD_MISFIT * blocks.peak:
        viscous = np.sqrt(
            np.cov(((closest.curve - elastic.curve) * closest.yielding)[held], aweights=blocks.shares[held])
        )
        size = max(size, MEASURED_MODEL_ERROR * in_hold / (_WORST_HOLD * float(viscous) + 1e-300))
    tested = blocks.tested
    # The noise that single samples show, since a misfit must not hide the response.
    explained = (fit.measured**2 - fit.residuals**2)[tested] @ (1 / (blocks.force_variance[tested] + 1e-300))
    values = {
        "r2": fit.r2,
        "chi_square": fit.chi_square,
        "doubtful": fit.noise.misfits,
        "stands_out": closest.noise.misfits,
        "size": size,
        "explained": explained,
        "worse_than_constant": False,  # Under a constant load, a constant is the right force.
        "converged": fit.converged,
    }
    return Misfit(**{name: np.array([value]) for name, value in values.items()})


def _smooth_part(fit: Fit, where: Bools) -> float:
    """The RMS of the residuals that neighbours share, if that is more than what they do not."""
    blocks = fit.blocks
    residuals = (fit.residuals * fit.yielding)[where]
    # Blocks that are very noisy, as in ringing, say nothing of a shape.
    weights = blocks.shares[where] / (1 + blocks.force_variance[where] / (MEASURED_MODEL_ERROR * blocks.peak) ** 2)
    shared = weights[1:] @ (residuals[1:] * residuals[:-1]) / weights[1:].sum()
    return float(np.sqrt(shared)) if shared > _SMOOTH_SHARE * weights @ residuals**2 / weights.sum() else 0.0


def _add_least_doubts(summary: Summary, fit: Fit) -> None:
    signs = np.array([-1, 1])
    for name, doubt in _LEAST_DOUBTS.items():
        if name in quantity_names(summary.material):
            estimate, *ends = summary[name][:, 0]
            widened = estimate + signs * np.hypot(np.subtract(ends, estimate), doubt)
            bound = summary.material.prior.bounds.get(name)
            summary[name][1:, 0] = widened.clip(0, None) if bound is None else widened.clip(bound.low, bound.high)
    estimate, *ends = np.log(summary["E_ref"][:, 0])
    doubt = _LEAST_MODULUS_DOUBT_WITH_BASELINE if fit.blocks.contact_time is None else _LEAST_MODULUS_DOUBT
    summary["E_ref"][1:, 0] = np.exp(estimate + signs * np.hypot(np.subtract(ends, estimate), doubt))
    probe = fit.measurement.probe
    if isinstance(probe, kvfd.Sphere) and is_hertzian(probe) and fit.blocks.contact_time is None:
        depth = fit.depth.max() / probe.radius
        if depth <= alternatives.DEEP_BEAD:  # Sneddon's law would only raise the modulus a little.
            summary["E_ref"][2] *= 1 + _HERTZ_EXCESS * depth
