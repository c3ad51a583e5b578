"""A raw curve as about 150 block means, with all that a fit must allow for besides the sample."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitgym.common.arrays import Bools, Floats, Ints
from fitgym.estimation.raw.phases import Phases
from fitgym.estimation.raw.signals import block_means, block_sizes, ringing, white_noise
from fitgym.estimation.status import Finding

_OWN_NOISE = 150  # Samples that a part of the curve needs for a noise level of its own.
_LOUD_RINGING = 0.05  # Of the peak force.
_LOUDER = 100.0  # Times the usual block's variance.
_RINGING_FROM = 0.3  # Of the first crest. A pull at contact comes before that, and is no ringing.


@dataclass(frozen=True)
class Pull:
    """A constant force of adhesion that acts from contact on."""

    acts: Floats
    """The share of it in each block."""
    size: float
    """A first estimate, in newtons."""
    contact: float
    """The height at which it begins."""
    contact_error: float


@dataclass(frozen=True)
class UnrecordedRamp:
    """The record begins with the load already on."""

    interval: float
    """Between the first samples, which sets the scale of what is unknown."""
    duration: float | None
    """If the user gave it."""


@dataclass(frozen=True)
class Blocks:
    """The first `knots` blocks are the approach and the test. Any others are the end of the retract, out of contact.

    `height` is that of the cantilever's base, or the depth if there is no cantilever. It counts from the first
    estimate of contact, in units of `length`, the travel from there.
    """

    kind: str
    time: Floats
    height: Floats
    force: Floats
    force_variance: Floats
    """From the noise of single samples."""
    height_variance: Floats
    counts: Ints
    shares: Floats
    """Each block's weight against errors of the model."""
    held: Bools
    off_contact: Bools
    fitted: Bools
    """The others only shape the history."""
    knots: int
    top: int
    """The block at the ramp's end."""
    length: float
    peak: float
    """Of the force."""
    background: Floats
    """(terms, blocks): false forces that may be added, each at its expected size."""
    contact_time: float | None = None
    """If the table itself says when contact is. For an unrecorded ramp, it is a guess."""
    compliance: float = 0.0
    """Of the cantilever, in units of `length` a newton."""
    origin: float = 0.0
    """The file's position at the first estimate of contact."""
    drag: Floats | None = None
    """The real force of the fluid on the cantilever, at its expected size."""
    pull: Pull | None = None
    unrecorded_ramp: UnrecordedRamp | None = None
    step_power: float | None = None
    """After an ideal step, the power of time by which the height came to its first value."""
    notes: Finding = Finding(0)  # noqa: RUF009

    @cached_property
    def legible(self) -> Bools:
        """Where no violent ringing swamps the force. The other blocks would dominate R² and pictures."""
        usual = np.sort(self.force_variance)[len(self.time) // 2]
        return np.asarray(self.force_variance <= (_LOUD_RINGING * self.peak) ** 2 + _LOUDER * usual)

    @cached_property
    def tested(self) -> Bools:
        """The blocks by which a fit is judged."""
        return self.fitted & ~self.off_contact


def block_variances(time: Floats, values: Floats, starts: Ints, counts: Ints, phases: Phases) -> tuple[Floats, bool]:
    """Of each block's mean, from the noise of single samples and any ringing, and whether there is some.

    The first blocks begin at `starts`. A hold may be sampled at another rate, and so have other noise.
    """
    top = phases.top
    end = phases.end
    if not phases.holds:
        return white_noise(time[:end], values[:end]) ** 2 / counts, False
    if min(top, end - top) >= _OWN_NOISE:
        noise = np.full(len(counts), white_noise(time[:top], values[:top]))
        noise[: len(starts)][starts > top] = white_noise(time[top:end], values[top:end])
    else:
        noise = np.full(len(counts), white_noise(time[:end], values[:end]))
    variances = noise**2 / counts
    envelope = np.zeros(end)
    for step in phases.holds:
        own = slice(step.touch, step.end)
        change = values[own]
        if step.touch > phases.touch:
            change = change - change[0]
            change = change * np.sign(change.mean())
        envelope[own] = _ringing_after_ramp(time[own], change, step.top - step.touch, noise.max())
    if not envelope.any():
        return variances, False
    variances[: len(starts)] += block_means(envelope, starts, end) ** 2 / np.sqrt(block_sizes(starts, end))
    return variances, True


def _ringing_after_ramp(time: Floats, values: Floats, top: int, noise: float) -> Floats:
    rising = values[: top + 2]
    first = int(np.argmax(rising >= _RINGING_FROM * rising.max()))
    envelope = np.zeros(len(values))
    envelope[first:] = ringing(time[first:], values[first:], noise)
    if envelope[first] > np.abs(values[first:]).mean():  # So violent that it swamps the way to its first crest.
        envelope[:first] = envelope[first]
    return envelope
