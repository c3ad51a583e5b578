"""Where a test that has already held one load moves on to the next."""

import numpy as np

from fitgym.common.arrays import Floats

# Shares of the signal's peak.
_BAND = 0.04
_LEAST_LEVEL = 0.12  # A pause below it is part of finding contact.
_AT_REST = 0.004
_SUDDEN = 6.0  # How many times as fast a step crosses a band as the hold before it did.
_FEWEST_HELD = 10  # Samples.
_SHORTEST_HOLD = 0.02  # Of the record.


def step_onsets(time: Floats, signal: Floats, may_fall: bool) -> list[int]:
    """The last sample before each later step of a smooth `signal`, which rises to its peak and then `may_fall`."""
    top = int(signal.argmax())
    peak = signal[top]
    progress = np.maximum.accumulate(signal[: top + 1])
    if may_fall:
        progress = np.append(progress, 2 * peak - np.minimum.accumulate(signal[top + 1 :]))
    if not peak > 0:
        return []
    levels = np.arange(_LEAST_LEVEL * peak, progress[-1] - _BAND / 2 * peak, _BAND * peak)
    crossings = np.searchsorted(progress, levels)
    waits = np.diff(time[crossings])
    is_hold = (np.diff(crossings) >= _FEWEST_HELD) & (waits > _SHORTEST_HOLD * (time[-1] - time[0]))
    onsets = []
    for index in np.flatnonzero(is_hold[:-1] & (waits[:-1] > _SUDDEN * waits[1:])).tolist():
        began, crossed, moved = crossings[index : index + 3].tolist()
        held = signal[(began + crossed) // 2 : crossed]
        level = np.median(held[len(held) // 2 :])
        # A spike of noise comes back at once.
        if abs(np.median(signal[moved : moved + _FEWEST_HELD]) - level) > _BAND * peak:
            direction = np.sign(signal[moved] - level)
            resting = np.flatnonzero(direction * (held - level) <= _AT_REST * peak)
            onsets.append(crossed - len(held) + int(resting[-1]))
    return onsets
