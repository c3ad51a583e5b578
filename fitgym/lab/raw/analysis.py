"""One prepared curve to its row of results, by any method."""

from dataclasses import dataclass, replace

import numpy as np

from fitgym import kvfd
from fitgym.common.arrays import Bools, Floats
from fitgym.kvfd.open_model import QUANTITIES
from fitgym.lab.diagnosis import TAU_SPAN, Finding, describe
from fitgym.lab.raw.joint import ODDS, PRIOR, Fitted, Joint, best_fits, elastic_fit
from fitgym.lab.raw.preparation import Prepared
from fitgym.lab.raw.zener_fit import zener_fit
from fitgym.lab.results import ENDS, GLOBAL_WEIGHTS, Row
from fitgym.solvers.fitting.ridge import Slices, Solution

# No real contact is exactly Hertz's, so a misfit must matter as well as stand out from the noise.
_WORST_MISFIT = 0.05  # Of the peak force.
_WORST_HOLD = 0.25  # Of the change in the hold that an elastic sample would not show.
_LEAST_MISFIT = 1e-3  # Of the peak force.
_LEAST_DOUBT = 0.01  # In log E_ref, for the form of the baseline and the block means, which residuals do not show.
_LEAST_BASELINE = 0.12  # Of the tip's travel.
_WIDEST_INTERVAL = 1e9  # A ratio.
_DEEPEST_SPHERE = 0.5  # Of the radius. Hertz's force is then 5% too high.
_LARGEST_STRAIN = 0.2
_WALLS = (float(np.log(PRIOR.low[2])), float(np.log(PRIOR.high[2])))


@dataclass(frozen=True)
class Analysis:
    row: Row
    fits: dict[str, Fitted]
    """By the model's name, the chosen one first."""
    depth: Floats
    """At each block."""
    is_plate: bool


def analyse(
    prepared: Prepared, probe: kvfd.Probe, method: str = "bayes", t_ref: float | None = None, zener: bool = False
) -> Analysis:
    joint = Joint(prepared, probe)
    t_ref = t_ref or float(f"{joint.time_scale:.1g}")  # Rounded, so that like tests share it.
    best, power_law = best_fits(joint)
    solution, slices = best.ridge.explore(best.solution, ODDS)
    best = replace(best, solution=solution)
    elastic, tested = elastic_fit(best), ~prepared.off_contact
    allowed = _quantities(joint, best.ridge.profile(slices, ODDS), t_ref)
    flags = _findings(joint, best, elastic, slices, allowed[2])
    if method in ("bayes", "dqmp"):
        spread = np.sort(_quantities(joint, best.ridge.posterior(slices, ODDS), t_ref), axis=1)
        tail = round(0.025 * spread.shape[1])
        ends = spread[:, [tail - 1, -tail]]
    else:
        ends = np.column_stack([allowed.min(axis=1), allowed.max(axis=1)])
    if method in GLOBAL_WEIGHTS:
        from fitgym.lab.raw.search import search  # Importing it loads torch.

        best, converged = search(best, GLOBAL_WEIGHTS[method])
        flags |= Finding.UNCONVERGED * (not converged)
    estimate = _posterior_mean(joint, best, slices, t_ref) if method == "bayes" else _at(joint, best.solution, t_ref)
    low, high = np.minimum(ends[:, 0], estimate), np.maximum(ends[:, 1], estimate)  # An interval holds its estimate.
    if not high[3] - low[3] < np.log(_WIDEST_INTERVAL):
        raise ValueError("the curve does not determine a modulus: its force does not follow its depth")
    if prepared.contact_time is None:
        low[3], high[3] = (
            estimate[3] + sign * np.hypot(end[3] - estimate[3], _LEAST_DOUBT) for sign, end in ((-1, low), (1, high))
        )
    values = np.column_stack([estimate, low, high])
    surface = values[4, 0]
    with np.errstate(over="ignore"):
        values[:4], values[4] = np.exp(values[:4]), joint.contact_time(values[4])
    if not PRIOR.low[0] < best.solution.amplitude < PRIOR.high[0]:
        raise ValueError(
            f"the modulus would be {best.solution.amplitude:.2g} Pa; check the probe, units and calibration"
        )
    names = (*QUANTITIES, "contact_time")
    row: Row = dict(zip((f"{name}{end}" for name in names for end in ENDS), values.ravel().tolist(), strict=True))
    depth = (np.append(joint.path, prepared.path[prepared.knots :]) - surface) * prepared.length
    status, message = describe(flags, "modulus")
    simple = np.exp(_at(joint, power_law.solution, t_ref)[[1, 3]])
    row |= {
        "t_ref": t_ref,
        "r2": best.r2(tested),
        "status": status,
        "message": "; ".join(filter(None, [message, _depth_warning(probe, float(depth.max()))])),
        "test": prepared.kind,
        "contact_position": prepared.origin + float(surface) * prepared.length,
        "max_depth": float(depth.max()),
        "E_elastic": elastic.solution.amplitude,
        "r2_elastic": elastic.r2(tested),
        "alpha_power_law": float(simple[0]),
        "E_ref_power_law": float(simple[1]),
        "r2_power_law": power_law.r2(tested),
    }
    fits = {"KVFD": best, "power law": power_law, "elastic": elastic}
    if zener:
        fits["Zener"], columns = zener_fit(joint, best)
        row |= columns
    return Analysis(row, fits, depth, isinstance(probe, kvfd.Plate))


def _quantities(joint: Joint, points: Floats, t_ref: float) -> Floats:
    """The logs of `QUANTITIES`, and the surface."""
    return np.array([*joint.log_quantities(points, t_ref), points[3]])


def _at(joint: Joint, solution: Solution, t_ref: float) -> Floats:
    return _quantities(joint, np.append(np.log(solution.amplitude), solution.point)[:, None], t_ref)[:, 0]


def _posterior_mean(joint: Joint, best: Fitted, slices: Slices, t_ref: float) -> Floats:
    """Residuals that move together widen the intervals, but are kept from pulling the estimate toward the prior."""
    nodes = best.ridge.posterior(slices, ODDS, sharpness=max(len(best.curve) / (best.solution.misfit + 4), 1))
    mean = nodes.mean(axis=1, keepdims=True)
    mean[1] = ODDS.share(np.log(nodes[1] / (ODDS.whole - nodes[1])).mean())
    estimate = _quantities(joint, mean, t_ref)[:, 0]
    estimate[3] = joint.log_quantities(nodes, t_ref)[3].mean()
    return estimate


def _findings(joint: Joint, best: Fitted, elastic: Fitted, slices: Slices, log_taus: Floats) -> int:
    prepared, (_, alpha, surface) = joint.prepared, best.solution.point
    open_below, open_above = slices.open_ends(_WALLS)
    path = joint.path
    unheralded = prepared.contact_time is None and surface - path[0] < _LEAST_BASELINE * (1 - path[0])
    with np.errstate(invalid="ignore"):
        return int(
            Finding.ALPHA_AT_BOUND * (alpha in (PRIOR.low[1], PRIOR.high[1]))
            + Finding.NO_LOWER_TAU * open_below
            + Finding.NO_UPPER_TAU * open_above
            + Finding.LOOSE_TAU * (not np.ptp(log_taus) <= np.log(TAU_SPAN))
            + Finding.WRONG_SHAPE * _has_wrong_shape(best, elastic, joint.peak)
            + Finding.NO_BASELINE * unheralded
        )


def _has_wrong_shape(best: Fitted, elastic: Fitted, peak: float) -> bool:
    prepared, residuals = best.prepared, best.measured - best.curve

    def smooth_misfit(blocks: Bools) -> float:
        """The RMS of what neighbours share, if that is more than what they do not."""
        values, shares = residuals[blocks], prepared.shares[blocks]
        shared = np.average(values[1:] * values[:-1], weights=shares[1:])
        return float(np.sqrt(shared)) if shared > 0.6 * np.average(values**2, weights=shares) else 0.0

    if smooth_misfit(~prepared.off_contact) > _WORST_MISFIT * peak:
        return True
    if prepared.held.sum() < 8:
        return False
    change = np.sqrt(np.cov((best.curve - elastic.curve)[prepared.held], aweights=prepared.shares[prepared.held]))
    return smooth_misfit(prepared.held) > max(_WORST_HOLD * float(change), _LEAST_MISFIT * peak)


def _depth_warning(probe: kvfd.Probe, depth: float) -> str:
    if isinstance(probe, kvfd.Sphere) and depth > _DEEPEST_SPHERE * probe.radius:
        return f"the depth is {depth / probe.radius:.2g} radii, too large for the sphere's formula, which lowers moduli"
    if isinstance(probe, kvfd.Plate) and depth > _LARGEST_STRAIN:
        return f"a strain of {depth:.0%} is too large for a linear model"
    return ""
