"""One curve's blocks to its values, intervals and findings, by any method."""

from dataclasses import dataclass, replace

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Floats
from fitgym.estimation.dataset import packed
from fitgym.estimation.estimate import GLOBAL_WEIGHTS, Estimate, Misfit, Summary, quantity_names, summarise
from fitgym.estimation.raw import alternatives
from fitgym.estimation.raw.adequacy import misfit_of, other_causes
from fitgym.estimation.raw.blocks import Blocks
from fitgym.estimation.raw.joint import Fit, best_fit, descend, refit, settle
from fitgym.estimation.raw.linearised import Expansion, expand, explore
from fitgym.estimation.raw.margins import add_least_doubts, add_modulus_error, add_unseen_causes
from fitgym.estimation.raw.measurement import Measurement, Nuisance
from fitgym.estimation.status import MEASURED_MODEL_ERROR, Finding, depth_findings, determined_findings, fit_findings
from fitgym.kvfd.materials import Material
from fitgym.kvfd.materials.power_law import Elastic

_LEAST_BASELINE = 0.12  # Of the approach.
_OTHER_OPTIMUM = 2.0  # In chi-square.
_FALSE_MISFIT = 0.5  # What is left of chi-square at such an optimum.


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
        flags = np.array([self.findings])
        return packed(self.summary, self.t_ref, np.array([self.fit.r2]), self.thickness, flags).ravel()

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
    fit = best_fit(_measurement(blocks, probe, material))
    analysis = _around(fit, method, t_ref, allowed_error)
    moved = analysis.fit
    if moved.noise is fit.noise and moved.chi_square < _FALSE_MISFIT * fit.chi_square:
        return _around(settle(moved), method, t_ref, allowed_error)  # The noise was judged at a poor optimum.
    return analysis


def _around(fit: Fit, method: str, t_ref: float, allowed_error: float) -> Analysis:
    blocks = fit.blocks
    probe = fit.measurement.probe
    material = fit.measurement.material
    findings = blocks.notes
    if (later := alternatives.late_contact(fit)) is not None:
        fit = later
        findings |= Finding.LATE_CONTACT
    pulled, maybe_pulled, _ = alternatives.hidden_pull(fit)
    if pulled is not None:
        fit = pulled
        findings |= Finding.PULL
    layered, maybe_layered, on_any_layer = alternatives.thin_layer(fit)
    bead = alternatives.deep_bead(layered or fit)
    others = [other for other in (layered, bead, maybe_layered, maybe_pulled) if other is not None]
    elastic = refit(fit, fit.measurement.changed(material=Elastic(material.time_scale)))
    misfit = misfit_of(fit, max([fit, *others], key=lambda each: each.r2), elastic)

    # A half-space that the curve rules out still gives the estimate, but the intervals are the layer's.
    ruled_out = layered is not None and fit.noise.misfits
    fits, expansions, estimate = _explored(others if ruled_out else [fit, *others], misfit)
    # With the contact point free, the posterior's intervals lean on the prior. A misfit widens them anyway.
    summaries = summarise(estimate, method, t_ref, with_profile=blocks.contact_time is None and not fit.noise.misfits)
    summary = summaries.of_curve(0)
    if summary.at_bound[0, 0] and material.prior == material.default_prior():
        raise ValueError(f"the modulus would be {fit.params[0]:.2g} Pa; check the probe, units and calibration")
    findings |= Finding(int(fit_findings(summary, estimate.misfit, allowed_error)[0]))
    for index in range(1, len(fits)):
        summary = summary.reaching(summaries.of_curve(index))
    if ruled_out:
        point = np.append(fit.params, fit.point[len(material.prior) : estimate.best.shape[1]])
        summary = summary.moved_to(point[None], t_ref)
        add_modulus_error(summary, fit)
    else:
        fit = fits[0]
    if method in GLOBAL_WEIGHTS:
        from fitgym.estimation.raw.search import search  # Importing it loads torch.

        point, converged = search(fit, GLOBAL_WEIGHTS[method])
        summary = summary.moved_to(point[None], t_ref)
        if not converged:
            findings |= Finding.UNCONVERGED
    add_least_doubts(summary, fit)
    if blocks.contact_time is None:
        add_unseen_causes(summary, alternatives.with_every_cause(on_any_layer or fit), t_ref)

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
    first_half = slice(blocks.off_contact.argmin(), (blocks.off_contact.argmin() + blocks.top) // 2)
    if blocks.contact_time is not None or blocks.fitted[first_half].all():
        return measurement
    whole = best_fit(Measurement(replace(blocks, fitted=np.ones_like(blocks.fitted)), probe, material))
    index = len(material.prior)
    variance = np.linalg.inv(whole.factor.T @ whole.factor + np.eye(len(whole.point)))[index, index]
    contact = measurement.nuisances["contact"]
    return measurement.changed(contact=Nuisance(contact.low, contact.high, whole.point[index], np.sqrt(variance)))


def _explored(fits: list[Fit], misfit: Misfit) -> tuple[list[Fit], list[Expansion], Estimate]:
    """Along the ridge through each fit, which may prove to hold a better optimum."""
    expansions = [expand(fit) for fit in fits]
    estimate, gains = explore(fits, expansions, misfit)
    if gains.max() <= _OTHER_OPTIMUM:
        converged = replace(misfit, converged=np.array([True]))  # Even a search that stopped on a kink.
        return fits, expansions, replace(estimate, misfit=converged)
    moved = []
    for fit, best in zip(fits, estimate.best, strict=True):
        material = fit.measurement.material
        k = len(material.prior)
        start = np.concatenate([material.to_search(best[:k]), best[k:], fit.point[len(best) :]])
        moved.append(descend(fit.measurement, fit.noise, np.array([start, fit.point])))
    expansions = [expand(fit) for fit in moved]
    return moved, expansions, explore(moved, expansions, misfit)[0]
