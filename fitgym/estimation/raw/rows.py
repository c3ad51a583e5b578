"""All that is reported of one raw curve."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Floats, check_between, check_choice
from fitgym.common.threads import one_blas_thread
from fitgym.estimation.dataset import ENDS, TEXTS, number_names, unpacked_row
from fitgym.estimation.estimate import summarise
from fitgym.estimation.prepared import Estimator, check_method
from fitgym.estimation.raw.analysis import Analysis, analyse
from fitgym.estimation.raw.curve import Curve
from fitgym.estimation.raw.from_contact import exact_test
from fitgym.estimation.raw.joint import Fit, best_fit, refit
from fitgym.estimation.raw.linearised import expand, explore
from fitgym.estimation.raw.measurement import time_scale_of
from fitgym.estimation.raw.preparation import Window, prepare
from fitgym.estimation.status import MEASURED_MODEL_ERROR, NOMINAL_MODEL_ERROR
from fitgym.kvfd.materials import FractionalZener, PowerLaw, material_named

TEXT_NAMES = (*TEXTS, "test", "modulus_kind", "better_model")
_CURVE_NAMES = (
    "test",
    "modulus_kind",
    "thickness",
    *(f"contact_time{end}" for end in ENDS),
    "contact_position",
    "max_depth",
    "E_elastic",
    "r2_elastic",
    "E_ref_power_law",
    "alpha_power_law",
    "r2_power_law",
)
_ZENER_NAMES = (
    *(f"{name}_zener{end}" for name in FractionalZener.parameters for end in ENDS),
    "r2_zener",
    "better_model",
)
# One more parameter gains far less from noise, even correlated noise. The other limit is for curves with none.
_CLEAR_RATIO = 1.5
_LEAST_GAIN = 1.0
_FURTHEST_REFERENCE = 30.0  # Time scales, of which a test lasts ten.
Row = dict[str, Any]


@dataclass(frozen=True)
class CurveOptions:
    """How to fit raw curves, in SI units."""

    model: str = "kvfd"
    method: str = "bayes"
    reference_time: float | None = None
    window: Window = field(default_factory=Window)
    zener: bool = False
    """Whether to fit the fractional Zener model too."""
    modulus_kind: str | None = None
    """What a stress over a strain is, where a file does not say."""

    def __post_init__(self) -> None:
        check_method(self.method, material_named(self.model))
        if self.modulus_kind is not None:
            check_choice("kind of modulus", self.modulus_kind, ("young", "shear"))
        if self.reference_time is not None:
            check_between("the reference time (s)", self.reference_time, 0)
        if self.zener and material_named(self.model) is FractionalZener:
            raise ValueError("the Zener model cannot be compared with itself")

    @property
    def names(self) -> tuple[str, ...]:
        """Of a row's values."""
        names = (*number_names(material_named(self.model)), *TEXTS, *_CURVE_NAMES)
        return names + _ZENER_NAMES if self.zener else names


@dataclass(frozen=True)
class CurveResult:
    row: Row
    fits: dict[str, Fit]
    """By the material's label, the chosen one first."""


def fit_curve(curve: Curve, probe: kvfd.Probe, options: CurveOptions) -> CurveResult:
    """Raises ValueError with the cause if the curve cannot be fitted."""
    with np.errstate(all="ignore"), one_blas_thread():
        return _fit_curve(curve, probe, options)


def _fit_curve(curve: Curve, probe: kvfd.Probe, options: CurveOptions) -> CurveResult:
    modulus_kind = _modulus_kind(curve, probe, options.modulus_kind)
    blocks = prepare(curve, probe, options.window)
    exact = exact_test(curve, probe, blocks) if options.window == Window() else None
    material = material_named(options.model)(time_scale_of(blocks) if exact is None else exact[0].time_scale)
    t_ref = options.reference_time or float(f"{material.time_scale:.1g}")  # Rounded, so that like tests share it.
    allowed_error = MEASURED_MODEL_ERROR if exact is None else NOMINAL_MODEL_ERROR
    analysis = analyse(blocks, probe, material, options.method, t_ref, allowed_error)
    values = analysis.row
    if exact is not None and not analysis.contradicts_the_test:  # It is a prepared curve, and gets the same answer.
        test, response = exact
        values = Estimator(test, material, options.method, t_ref, lends_networks=True)(response[None])[0]
    row = unpacked_row(values, material)
    notes = [row["message"], *curve.notes]
    if t_ref > _FURTHEST_REFERENCE * material.time_scale:
        notes.append("t_ref is long after this test's end, so E_ref rests on the model")
    row["message"] = "; ".join(filter(None, notes))
    fit = analysis.fit
    power_law = refit(fit, fit.measurement.changed(material=PowerLaw(material.time_scale)), tolerance=0.1)
    modulus, alpha = power_law.measurement.material.reference_values(power_law.params[None], t_ref)
    row |= dict(zip((f"contact_time{end}" for end in ENDS), _contact_times(analysis).tolist(), strict=True))
    row |= {
        "test": blocks.kind,
        "modulus_kind": modulus_kind,
        "thickness": getattr(probe, "thickness", None) or np.nan,
        "contact_position": blocks.origin + (analysis.placed[0] * blocks.length if "contact" in fit.values else 0.0),
        "max_depth": np.nan if curve.is_ideal_step else float(fit.depth.max()),
        "E_elastic": float(analysis.elastic.params[0]),
        "r2_elastic": analysis.elastic.r2,
        "E_ref_power_law": modulus.item(),
        "alpha_power_law": alpha.item(),
        "r2_power_law": power_law.r2,
    }
    fits = {material.label: fit}
    fits.setdefault(PowerLaw.label, power_law)
    fits["elastic"] = analysis.elastic
    if options.zener:
        fits[FractionalZener.label], columns = _zener_comparison(analysis, options.model)
        row |= columns
    return CurveResult(row, fits)


def _modulus_kind(curve: Curve, probe: kvfd.Probe, given: str | None) -> str:
    if isinstance(probe, kvfd.Platen):
        return given or "young"
    stated = curve.modulus_kind if probe.bonded else "young"
    if given is not None and stated not in ("unstated", given):
        raise ValueError(f"the curve gives the kind of modulus {stated!r}, and not {given!r}")
    return given or stated


def _contact_times(analysis: Analysis) -> Floats:
    """The estimate and its interval, on the curve's own clock."""
    fit = analysis.fit
    blocks = fit.blocks
    if blocks.unrecorded_ramp is not None:
        values = {name: np.full(3, value) for name, value in fit.values.items()}
        values[next(iter(values))] = analysis.placed[[0, 2, 1]]
        if "over" in values:  # The ramp may have been as slow as its age allows, or a step.
            values["over"][1:] = [0, 1]
        return np.asarray(blocks.time[0] - sum(fit.measurement.ramp_times(values)))
    if "contact" not in fit.values:
        return np.full(3, blocks.contact_time)
    approach = fit.noise.height[: blocks.top + 1]
    # The last time that the probe was behind each place, so that a pause before the approach does not count.
    behind = np.minimum.accumulate(approach[::-1])[::-1]
    return np.asarray(np.interp(analysis.placed, behind, blocks.time[: len(approach)]))


def _zener_comparison(analysis: Analysis, model: str) -> tuple[Fit, Row]:
    """The fractional Zener model's least-squares fit, and whether it is clearly the better one."""
    material = FractionalZener(analysis.summary.material.time_scale)
    zener = best_fit(analysis.fit.measurement.changed(material=material))
    estimate, _ = explore([zener], [expand(zener)], analysis.misfit)
    values = summarise(estimate, "least-squares", analysis.t_ref).values[: len(material.parameters)]
    rival = refit(zener, analysis.fit.measurement)
    better = 1 - rival.r2 > _CLEAR_RATIO * (1 - zener.r2) and rival.chi_square > zener.chi_square + _LEAST_GAIN
    return zener, dict(
        zip(_ZENER_NAMES, [*values.ravel().tolist(), zener.r2, "zener" if better else model], strict=True)
    )
