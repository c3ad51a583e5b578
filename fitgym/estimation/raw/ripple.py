"""Light from the sample interferes with that from the cantilever, and adds a sine of the height to the force."""

from collections.abc import Callable

import numpy as np

from fitgym.common.arrays import Bools, Floats

_MOST_TRIALS = 200
_SHORTEST_PERIOD = 0.08  # Of the depth. A shorter ripple averages out.
_MOST_LEFT = 0.3  # Of the misfit beyond white noise. A wrong model leaves smooth residuals too, but no clean sine.
_CERTAIN = 0.85
_SIGNIFICANT = 30.0  # In chi-square.


def find_ripple(
    height: Floats,
    residuals: Floats,
    weights: Floats,
    taken_up: Callable[[], Floats],
    white: Floats,
    off_contact: Bools,
) -> Floats | None:
    """Forces (3, blocks) for a sine's size, phase and period, if one explains `residuals`, also out of contact.

    `height` is in units of the travel. `taken_up` gives orthonormal rows for what a fit has already explained,
    weighted as the blocks are. `white` is each block's variance from white noise.
    """
    scale = float(weights.mean())  # Keeps the scan, which is in single precision, in range.
    residuals, weights, white = residuals * scale, weights / scale, white * scale**2
    left = residuals * weights
    noise = white * weights**2
    if off_contact.sum() < 8 or left @ left - noise.sum() < _SIGNIFICANT * noise.mean():
        return None
    explained = taken_up()
    left -= left @ explained.T @ explained
    offset, reach = height - height[off_contact].mean(), np.ptp(height)
    widths = np.abs(np.gradient(height))
    widths[1:] = np.minimum(widths[1:], np.abs(np.diff(height)))  # Blocks that are apart are no wider for it.
    widths[:-1] = np.minimum(widths[:-1], np.abs(np.diff(height)))
    long_baseline = np.ptp(offset[off_contact]) > 0.5 * reach
    spacing = max(0.35, reach / _SHORTEST_PERIOD / _MOST_TRIALS)
    periods = np.arange(0.8, reach / _SHORTEST_PERIOD, spacing)
    for blocks in (off_contact | (not long_baseline), np.ones(len(left), dtype=bool)):
        waves = _waves(2 * np.pi / reach * periods, offset[blocks], widths[blocks])
        sizes, gains = _best_sines(waves, weights[blocks], left[blocks], explained[:, blocks])
        best = int(gains.argmax())
        share = gains[best] / (left[blocks] @ left[blocks] - noise[blocks].sum() + 1e-300)
        if 0 <= share < 0.4:
            return None
        periods = periods[best] + spacing * np.linspace(-1, 1, 11)
    (sine, cosine), (first, second) = waves[:, best], sizes[:, best]
    ripple, shifted = first * sine + second * cosine, first * cosine - second * sine
    # A short baseline cannot show it, so then the sine must explain nearly everything, over several periods.
    certain = share > _CERTAIN and periods[5] > 2.5 and not long_baseline
    seen = share > 1 - _MOST_LEFT and _is_seen(
        *(each[off_contact] for each in (offset, weights, residuals, ripple, noise))
    )
    return np.array([ripple, shifted, shifted * offset / reach]) / scale if certain or seen else None


def _best_sines(waves: Floats, weights: Floats, left: Floats, explained: Floats) -> tuple[Floats, Floats]:
    """For each wavenumber, the sizes (2, N) of the sine and the cosine, and the fall in misfit."""
    weighted = waves * weights.astype(np.float32)
    taken = weighted @ explained.T.astype(np.float32)
    a, b, c = (np.vecdot(weighted[i], weighted[j]) - np.vecdot(taken[i], taken[j]) for i, j in ((0, 0), (0, 1), (1, 1)))
    a, c = (each + 1e-4 * float(weights @ weights) for each in (a, c))
    overlaps = weighted @ left.astype(np.float32)
    sizes = np.array([c * overlaps[0] - b * overlaps[1], a * overlaps[1] - b * overlaps[0]]) / (a * c - b * b)
    return sizes, (sizes * overlaps).sum(axis=0)


def _is_seen(offset: Floats, weights: Floats, residuals: Floats, ripple: Floats, noise: Floats) -> bool:
    """Whether these blocks alone show the ripple, at about its size, beside a straight line."""
    line = np.linalg.qr(np.column_stack([weights, weights * offset]))[0]
    residuals, ripple = (each * weights - line @ (each * weights @ line) for each in (residuals, ripple))
    size = residuals @ ripple / (ripple @ ripple + 1e-300)
    gain = size * (residuals @ ripple)
    return bool(0.5 < size < 2 and gain > max(0.5 * (residuals @ residuals - noise.sum()), 8 * noise.mean()))


def _waves(wavenumbers: Floats, offset: Floats, widths: Floats) -> Floats:
    """The means (2, wavenumbers, blocks) of the sine and the cosine over each block."""
    rates = wavenumbers.astype(np.float32)[:, None]
    phases, halves = rates * offset.astype(np.float32), rates * (widths / 2 + 1e-9).astype(np.float32)
    return np.asarray(np.array([np.sin(phases), np.cos(phases)]) * (np.sin(halves) / halves))
