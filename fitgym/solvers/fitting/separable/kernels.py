"""Compiled look-ups of the best fit and the posterior on a table of shapes.

`table[j, COEFFICIENTS * i : COEFFICIENTS * (i + 1)]` holds the shape at node i of x and node j of z, both from 0
to 1.
Good fits lie on a ridge that z runs along and x crosses. The amplitude is solved exactly, within `limits`.
Least squares and the posterior share a file because numba's cache misses changes to a kernel in another.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fitgym.common.arrays import Floats
from fitgym.common.jit import inlined_kernel, kernel

COEFFICIENTS = 16
NODES = 97
_STENCIL = 6
_SCAN_SLICES, _SCAN_STRIDE = 5, 8
_FLAT_RIDGE = 0.02  # Of the noise's sum of squares.
_RIDGE_SLICES = 13
_NEGLIGIBLE = 9.0  # In log density.
_TINY_STEP = 1e-30


@inlined_kernel
def _lagrange(offset: Any) -> tuple[Any, Any, Any, Any, Any, Any]:
    """Quintic weights. A complex `offset` gives their slopes as well."""
    a, b, c, d, e, f = offset, offset - 1, offset - 2, offset - 3, offset - 4, offset - 5
    low, middle, high = a * b, c * d, e * f
    outer, lower, upper = middle * high, low * high, low * middle
    return (
        b * outer * (-1 / 120),
        a * outer * (1 / 24),
        d * lower * (-1 / 12),
        c * lower * (1 / 12),
        f * upper * (-1 / 24),
        e * upper * (1 / 120),
    )


@inlined_kernel
def _stencil(place: float) -> tuple[int, float]:
    first = min(max(int(place * (NODES - 1)) - 2, 0), NODES - _STENCIL)
    return first, place * (NODES - 1) - first


@inlined_kernel
def _mix_rows(table: Floats, row: int, start: int, w: Any, out: Floats) -> None:
    for n in range(len(out)):
        c = np.uint64(start + n)  # Unsigned, or the check for a negative index stops the loop from vectorising.
        lower = w[0] * table[row, c] + w[1] * table[row + 1, c] + w[2] * table[row + 2, c]
        out[n] = lower + w[3] * table[row + 3, c] + w[4] * table[row + 4, c] + w[5] * table[row + 5, c]


@inlined_kernel
def _mix_columns(all_coefficients: Floats, w: Any, out: Floats) -> None:
    for c in range(len(out)):
        lower = (
            w[0] * all_coefficients[c]
            + w[1] * all_coefficients[COEFFICIENTS + c]
            + w[2] * all_coefficients[2 * COEFFICIENTS + c]
        )
        out[c] = (
            lower
            + w[3] * all_coefficients[3 * COEFFICIENTS + c]
            + w[4] * all_coefficients[4 * COEFFICIENTS + c]
            + w[5] * all_coefficients[5 * COEFFICIENTS + c]
        )


@inlined_kernel
def _shape(table: Floats, x: float, z: float, rows: Floats, shape: Floats) -> None:
    (i, u), (j, v) = _stencil(x), _stencil(z)
    _mix_rows(table, j, COEFFICIENTS * i, _lagrange(v), rows)
    _mix_columns(rows, _lagrange(u), shape)


@inlined_kernel
def _weights_and_slopes(offset: float) -> tuple[Any, Any]:
    w, k = _lagrange(complex(offset, _TINY_STEP)), (NODES - 1) / _TINY_STEP
    slopes = k * w[0].imag, k * w[1].imag, k * w[2].imag, k * w[3].imag, k * w[4].imag, k * w[5].imag
    return (w[0].real, w[1].real, w[2].real, w[3].real, w[4].real, w[5].real), slopes


@inlined_kernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for c in range(len(a)):
        total += a[c] * b[c]
    return total


@inlined_kernel
def _secant_step(
    place: float, descent: float, curvature: float, last: tuple[float, float], bracket: tuple[float, float], step: int
) -> tuple[float, float, tuple[float, float]]:
    """One safeguarded step toward a minimum on [0, 1]: where to go, the gain expected, and the new bracket.

    `descent` is minus half the slope. Gauss-Newton's curvature ignores the residual, so a secant soon replaces it.
    """
    low, high = (place, bracket[1]) if descent > 0 else (bracket[0], place)
    secant = (last[1] - descent) / (place - last[0]) if step >= 2 else 0.0
    # A secant through a far point can be so steep that its tiny step would pass for convergence.
    curvature = (min(secant, 20 * curvature) if secant > 0 else curvature / 4.0 ** max(step - 1, 0)) + 1e-300
    goal = min(max(place + descent / curvature, 0.0), 1.0)
    if goal != place and not low < goal < high:
        goal = (max(low, 0.0) + min(high, 1.0)) / 2
    return (
        goal,
        (goal - place) * (2 * descent - min(curvature * abs(goal - place), abs(descent)) * np.sign(descent)),
        (low, high),
    )


class _Slice(NamedTuple):
    """The best fit at one z."""

    x: float
    residual_ss: float
    amplitude: float
    descent: float
    """Minus half the slope of the sum of squares along the ridge."""
    curvature: float
    slope: float
    """Of the ridge, dx/dz."""
    cross_curvature: float
    """With the amplitude free."""
    amplitude_slope: float
    """Of its log, across the ridge."""
    shape_ss: float


@kernel
def _slice(
    table: Floats, limits: Any, coefficients: Floats, x: float, z: float, noise_ss: float, tolerance: float, work: Any
) -> _Slice:
    """The best x at this z, from a guess."""
    rows, row_slopes, shape, by_x, by_z = work
    j, v = _stencil(z)
    along, along_slopes = _weights_and_slopes(v)
    x, last, bracket, column = min(max(x, 0.0), 1.0), (0.0, 0.0), (-1.0, 2.0), -1
    for step in range(60):
        i, u = _stencil(x)
        if i != column:
            column = i
            _mix_rows(table, j, COEFFICIENTS * i, along, rows)
            _mix_rows(table, j, COEFFICIENTS * i, along_slopes, row_slopes)
        across, across_slopes = _weights_and_slopes(u)
        _mix_columns(rows, across, shape)
        _mix_columns(rows, across_slopes, by_x)
        _mix_columns(row_slopes, across, by_z)
        shape_ss = _dot(shape, shape)
        free = _dot(shape, coefficients) / shape_ss
        amplitude = min(max(free, limits[0]), limits[1])
        x_share = _dot(shape, by_x) / shape_ss
        x_part, z_part = (x_share, _dot(shape, by_z) / shape_ss) if amplitude == free else (0.0, 0.0)
        residual_ss = x_descent = z_descent = xx = xz = zz = 0.0
        for c in range(len(shape)):
            residual = coefficients[c] - amplitude * shape[c]
            dx, dz = amplitude * (by_x[c] - x_part * shape[c]), amplitude * (by_z[c] - z_part * shape[c])
            residual_ss += residual * residual
            x_descent, z_descent = x_descent + residual * dx, z_descent + residual * dz
            xx, xz, zz = xx + dx * dx, xz + dx * dz, zz + dz * dz
        goal, gain, bracket = _secant_step(x, x_descent, xx, last, bracket, step)
        if gain <= tolerance * (residual_ss + noise_ss):
            break
        x, last = goal, (x, x_descent)
    slope = -xz / (xx + 1e-300) if 0 < goal < 1 else 0.0
    width = max(xx - (amplitude * (x_share - x_part)) ** 2 * shape_ss, 1e-300)
    amplitude = min(
        max(
            amplitude + (goal - x) * (_dot(by_x, coefficients) / shape_ss - 2 * free * x_share) * (amplitude == free),
            limits[0],
        ),
        limits[1],
    )
    z_descent += slope * x_descent
    return _Slice(
        goal,
        max(residual_ss - gain, 0.0),
        amplitude,
        z_descent,
        max(zz + slope * xz, 1e-300),
        slope,
        width,
        -x_share,
        shape_ss,
    )


@kernel
def _workspace() -> Any:
    rows = _STENCIL * COEFFICIENTS
    return np.empty(rows), np.empty(rows), np.empty(COEFFICIENTS), np.empty(COEFFICIENTS), np.empty(COEFFICIENTS)


@inlined_kernel
def _coarse_x(table: Floats, shape_sums: Floats, limits: Any, coefficients: Floats, z: float) -> float:
    row, best, lowest = round(z * (NODES - 1)), 0, math.inf
    for node in range(0, NODES, _SCAN_STRIDE):
        overlap = 0.0
        for c in range(len(coefficients)):
            overlap += table[row, np.uint64(COEFFICIENTS * node + c)] * coefficients[c]
        amplitude = min(max(overlap / shape_sums[row, node], limits[0]), limits[1])
        residual_ss = amplitude * (amplitude * shape_sums[row, node] - 2 * overlap)
        if residual_ss < lowest:
            best, lowest = node, residual_ss
    return best / (NODES - 1)


@kernel
def _follow(table: Floats, limits: Any, coefficients: Floats, x: float, z: float, noise_ss: float, work: Any) -> Any:
    """Down the ridge to a minimum. Returns its sum of squares, amplitude, x and z."""
    last, bracket, settled, best = (0.0, 0.0), (-1.0, 2.0), 0, (math.inf, 0.0, 0.0, 0.0)
    for step in range(80):
        here = _slice(table, limits, coefficients, x, z, noise_ss, 1e-9, work)
        if here.residual_ss <= best[0]:
            best = (here.residual_ss, here.amplitude, here.x, z)
        goal, gain, bracket = _secant_step(z, here.descent, here.curvature, last, bracket, step)
        # The curvature jumps where the amplitude meets its limit, so there one short step proves nothing.
        settled = settled + 1 if gain <= 1e-8 * (here.residual_ss + noise_ss) else 0
        if settled > (here.amplitude in limits) or goal == z:
            break
        x, z, last = here.x + here.slope * (goal - z), goal, (z, here.descent)
    return best


@kernel
def _global_minimum(
    table: Floats, shape_sums: Floats, limits: Any, coefficients: Floats, noise_ss: float, scan: Floats, work: Any
) -> Any:
    spacing, best = 1 / (len(scan) - 1), (math.inf, limits[0], 0.0, 0.0)
    for k in range(len(scan)):
        x = _coarse_x(table, shape_sums, limits, coefficients, k * spacing)
        here = _slice(table, limits, coefficients, x, k * spacing, noise_ss, 3e-3, work)
        scan[k, 0], scan[k, 1], scan[k, 2] = here.x, here.residual_ss, here.descent
    for k in range(len(scan)):
        downhill = k + 1 if scan[k, 2] > 0 else k - 1
        # A minimum lies between this slice and the next one downhill, unless that is lower still.
        if not 0 <= downhill < len(scan) or scan[downhill, 1] >= scan[k, 1]:
            found = _follow(table, limits, coefficients, scan[k, 0], k * spacing, noise_ss, work)
            best = found if found[0] < best[0] else best
    return best


@kernel
def least_squares(
    table: Floats, shape_sums: Floats, limits: Any, all_coefficients: Floats, noise_ss: Floats
) -> tuple[Floats, Floats]:
    """The global optima (N, 3) as [amplitude, x, z], and their coefficients."""
    optima, fitted, work = np.empty((len(all_coefficients), 3)), np.empty_like(all_coefficients), _workspace()
    scan, loose = np.empty((2 * _SCAN_SLICES - 1, 3)), (limits[0] * 1e-9, limits[1] * 1e9)
    for n in range(len(all_coefficients)):
        # Without the amplitude's limits the search is smooth, and they seldom bind.
        best = _global_minimum(table, shape_sums, loose, all_coefficients[n], noise_ss[n], scan[:_SCAN_SLICES], work)
        if (scan[:_SCAN_SLICES, 1] < best[0] + _FLAT_RIDGE * noise_ss[n]).sum() > 1:  # It may hide a second minimum.
            finer = _global_minimum(table, shape_sums, loose, all_coefficients[n], noise_ss[n], scan, work)
            best = finer if finer[0] < best[0] else best
        if not limits[0] <= best[1] <= limits[1]:
            nearest = _follow(table, limits, all_coefficients[n], best[2], best[3], noise_ss[n], work)
            best = _global_minimum(table, shape_sums, limits, all_coefficients[n], noise_ss[n], scan, work)
            best = nearest if nearest[0] < best[0] else best
        _, optima[n, 0], optima[n, 1], optima[n, 2] = best
        _shape(table, best[2], best[3], work[0], work[2])
        for c in range(COEFFICIENTS):
            fitted[n, c] = best[1] * work[2][c]
    return optima, fitted


@kernel
def profile_points(table: Floats, limits: Any, all_coefficients: Floats, optima: Floats, rises: Floats) -> Floats:
    """Points (N, 6, 3) at which the sum of squares has risen by `rises`, or at which a wall comes first.

    They lie both ways along the ridge, both ways across it, and both ways in the amplitude alone.
    """
    points, work = np.empty((len(all_coefficients), 6, 3)), _workspace()
    for n in range(len(all_coefficients)):
        coefficients, z, rise = all_coefficients[n], optima[n, 2], rises[n]
        x, lowest, amplitude, _, curvature, slope, width, lean, shape_ss = _slice(
            table, limits, coefficients, optima[n, 1], z, rise, 1e-2, work
        )
        for side in range(2):
            sign, reach, near, far = 2.0 * side - 1, math.sqrt(rise / curvature), 0.0, math.inf
            inside = x
            for attempt in range(24):
                end = min(max(z + sign * reach, 0.0), 1.0)
                there = _slice(table, limits, coefficients, x + slope * (end - z), end, rise, 1e-2, work)
                # The guess may have left the ridge, or stopped where the amplitude meets its limit.
                if (there.residual_ss > lowest + 1.1 * rise or there.amplitude in limits) and abs(
                    there.x - inside
                ) > 0.002:
                    again = _slice(table, limits, coefficients, inside, end, rise, 1e-4, work)
                    there = again if again.residual_ss < there.residual_ss else there
                reach, share = abs(end - z), math.sqrt(max(there.residual_ss - lowest, 1e-4 * rise) / rise)
                if abs(share - 1) < 0.03 or (share < 1 and end in (0.0, 1.0)):
                    break
                near, far, inside = (reach, far, there.x) if share < 1 else (near, reach, inside)
                # Scale as for a parabola at first; a profile that is no parabola needs bisection.
                fallback = 4 * near if far == math.inf else (near + far) / 2
                reach = reach / share if attempt < 3 and near < reach / share < far else fallback
            points[n, side, 0], points[n, side, 1], points[n, side, 2] = there.amplitude, there.x, end
            beside = min(max(x + sign * math.sqrt(rise / width), 0.0), 1.0)
            points[n, 2 + side, 0], points[n, 2 + side, 1] = (
                amplitude * math.exp(min(lean * (beside - x), 50.0)),
                beside,
            )
            points[n, 4 + side, 0], points[n, 4 + side, 1] = amplitude + sign * math.sqrt(rise / shape_ss), x
        for point in range(2, 6):
            points[n, point, 0], points[n, point, 2] = min(max(points[n, point, 0], limits[0]), limits[1]), z
    return points


@inlined_kernel
def _logistic(centre: float, deviation: float, low: float, high: float, share: float) -> tuple[float, float]:
    """A quantile of a logistic bell, a little wider than a Gaussian of `deviation`, cut to [low, high].

    Returns it with one over the density there.
    """
    scale = 0.65 * min(deviation, 10 * (high - low))  # Any wider is as flat, and would round to no mass.
    centre = min(max(centre, low - 4 * scale), high + 4 * scale)
    below = 0.0 if centre - low > 12 * scale else 1 / (1 + math.exp((centre - low) / scale))
    above = 1.0 if high - centre > 12 * scale else 1 / (1 + math.exp((centre - high) / scale))
    level = below + share * (above - below)
    return min(max(centre + scale * math.log(level / (1 - level)), low), high), (above - below) * scale / (
        level * (1 - level)
    )


@inlined_kernel
def _cubic(ridge: Floats, row: int, place: float) -> float:
    first = min(max(int(place) - 1, 0), _RIDGE_SLICES - 4)
    u = place - first
    inner: float = u * (u - 3) * (ridge[row, first + 1] * (u - 2) - ridge[row, first + 2] * (u - 1)) / 2
    outer: float = (u - 1) * (u - 2) * (ridge[row, first + 3] * u - ridge[row, first] * (u - 3)) / 6
    return inner + outer


@kernel
def _survey(
    table: Floats,
    shape_sums: Floats,
    limits: Any,
    tilts: Any,
    coefficients: Floats,
    ends: Floats,
    variance: float,
    ridge: Floats,
    work: Any,
) -> tuple[float, float]:
    """Find the range of z that holds the posterior, and fill `ridge` with its x, width and log density there.

    `ends` holds the two profile points along the ridge.
    """
    centre, half = (ends[0, 2] + ends[1, 2]) / 2, max(1.3 * (ends[1, 2] - ends[0, 2]), 1e-13)
    low, high = (0.0, 1.0) if half > 0.15 else (max(centre - half, 0.0), min(centre + half, 1.0))
    for attempt in range(7):
        spacing, x = (high - low) / (_RIDGE_SLICES - 1), ends[0, 1]
        for k in range(_RIDGE_SLICES):
            z = min(low + k * spacing, 1.0)
            if k == 0 or ridge[1, k - 1] > 0.02:  # Where the ridge is broad it may jump.
                x = _coarse_x(table, shape_sums, limits, coefficients, z)
            here = _slice(table, limits, coefficients, x, z, variance, 1e-2, work)
            ridge[0, k], ridge[1, k] = here.x, min(math.sqrt(variance / here.cross_curvature), 1.0)
            spread = min(ridge[1, k], 0.3) * here.amplitude ** tilts[0] / math.sqrt(here.shape_ss)
            ridge[2, k] = math.log(spread) + tilts[1] * z - here.residual_ss / (2 * variance)
            x = here.x + here.slope * spacing
        ridge[2] -= ridge[2].max()
        held = np.flatnonzero(ridge[2] > -_NEGLIGIBLE)
        widen_low, widen_high = ridge[2, 0] > 3 - _NEGLIGIBLE and low > 0, ridge[2, -1] > 3 - _NEGLIGIBLE and high < 1
        if attempt == 6 or len(held) == 0 or not (widen_low or widen_high or held[-1] - held[0] < 4):
            break
        if widen_low or widen_high:
            low, high = max(low - widen_low * (high - low), 0.0), min(high + widen_high * (high - low), 1.0)
        else:
            low, high = max(low + (held[0] - 1) * spacing, 0.0), min(low + (held[-1] + 1) * spacing, 1.0)
    return low, high


@kernel
def posterior_points(
    table: Floats,
    shape_sums: Floats,
    limits: Any,
    tilts: Any,
    all_coefficients: Floats,
    profiles: Floats,
    variances: Floats,
    lattice: Floats,
) -> Floats:
    """A quadrature rule for each posterior: a fixed `lattice` (3, M) in the unit cube, bent to follow the ridge.

    Returns (5, N, M): the amplitude, x, z, the log likelihood and the volume of each point.
    `tilts` are the prior's power of the amplitude and its log slope in z, which only steer the points.
    """
    points, work = np.empty((5, len(all_coefficients), lattice.shape[1])), _workspace()
    ridge, masses, shape = np.empty((3, _RIDGE_SLICES)), np.empty(_RIDGE_SLICES), work[2]
    for n in range(len(all_coefficients)):
        coefficients, variance = all_coefficients[n], variances[n]
        low, high = _survey(table, shape_sums, limits, tilts, coefficients, profiles[n], variance, ridge, work)
        masses[0] = 0.0
        for k in range(1, _RIDGE_SLICES):
            # The flatter power gives the tails, which decide the intervals, more than their share of points.
            masses[k] = masses[k - 1] + math.exp(0.7 * max(ridge[2, k - 1], ridge[2, k])) + 1e-9
        k = 1
        for m in range(lattice.shape[1]):
            level = lattice[0, m] * masses[-1]
            while masses[k] < level and k < _RIDGE_SLICES - 1:
                k += 1
            mass = masses[k] - masses[k - 1]
            within = (level - masses[k - 1]) / mass
            z = low + (high - low) * (k - 1 + within) / (_RIDGE_SLICES - 1)
            width = max(ridge[1, k - 1] + within * (ridge[1, k] - ridge[1, k - 1]), 1e-15)
            x, x_volume = _logistic(_cubic(ridge, 0, k - 1 + within), width, 0.0, 1.0, lattice[1, m])
            _shape(table, x, z, work[0], shape)
            shape_ss = _dot(shape, shape)
            amplitude, volume = _logistic(
                _dot(shape, coefficients) / shape_ss,
                math.sqrt(variance / shape_ss),
                limits[0],
                limits[1],
                lattice[2, m],
            )
            residual_ss = 0.0
            for c in range(len(shape)):
                residual_ss += (coefficients[c] - amplitude * shape[c]) ** 2
            points[0, n, m], points[1, n, m], points[2, n, m] = amplitude, x, z
            points[3, n, m], points[4, n, m] = -residual_ss / (2 * variance), volume * x_volume / mass
    return points
