"""Shortening long recordings."""

from dataclasses import replace

import numpy as np

from fitgym.lab.tables import Recording

MAX_POINTS = 1000


def reduced(recording: Recording) -> Recording:
    """At most about `MAX_POINTS` block means, with as many on a brief ramp as on a long hold."""
    count = len(recording.time)
    if count <= MAX_POINTS:
        return recording
    depth = np.abs(recording.depth)
    # Running extremes measure travel without counting the noise.
    deepest = np.maximum.accumulate(depth)
    travel = deepest + np.maximum.accumulate(deepest - depth) - depth[0]
    progress = np.linspace(0, 1, count) + travel / max(travel[-1], np.finfo(float).tiny)
    blocks = np.unique((progress * (MAX_POINTS - 2) / 2).astype(int), return_index=True)[1]
    starts = np.union1d(blocks, [1])  # The first sample stays as it is, because it marks contact.
    sizes = np.diff(starts, append=count)
    time, depth, force = (
        np.add.reduceat(x, starts) / sizes for x in (recording.time, recording.depth, recording.force)
    )
    return replace(recording, time=time, depth=depth, force=force)
