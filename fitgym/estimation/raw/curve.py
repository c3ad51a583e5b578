"""A measurement as an instrument records it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from fitgym.common.arrays import Floats
from fitgym.kvfd.probes import Probe

Measure = Literal["height", "tip", "depth", "strain"]
ModulusKind = Literal["young", "shear", "unstated"]


@dataclass(frozen=True)
class Curve:
    """One measurement, with its baseline and before any contact point is known.

    Attributes:
        time: In seconds.
        position: How far the probe has moved toward the sample, in metres, or the strain.
        force: In newtons, or the stress in Pa.
        measure: What `position` is: the "height" of the cantilever's base, the position of its "tip",
            a "depth" that may count from the surface, or a "strain".
        spring_constant: In N/m. The tip is behind the base by `force / spring_constant`.
        segments: The kind ("extend", "pause", "retract", "modulation") and first sample of each segment, if known.
        probe: As the file names it.
        notes: What was left out in reading.
        modulus_kind: For a strain: whether stress over strain is Young's modulus ("young") or the "shear" modulus.
        is_ideal_step: Whether the load was applied at once at time zero, as for a bare modulus or compliance.
        as_indentation: For a table that has depth and force beside its strain and stress, reads those instead.
    """

    time: Floats
    position: Floats
    force: Floats
    measure: Measure = "depth"
    spring_constant: float | None = None
    segments: tuple[tuple[str, int], ...] = ()
    probe: Probe | None = None
    notes: tuple[str, ...] = ()
    modulus_kind: ModulusKind = "unstated"
    is_ideal_step: bool = False
    as_indentation: Callable[[], Curve] | None = None
