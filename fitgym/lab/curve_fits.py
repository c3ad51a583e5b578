"""One row for each raw curve of a recording, whatever goes wrong with it."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from statistics import median_low

import numpy as np

from fitgym import kvfd
from fitgym.estimation.raw.curve import Curve
from fitgym.estimation.raw.measurement import time_scale_of
from fitgym.estimation.raw.preparation import prepare
from fitgym.estimation.raw.rows import CurveOptions, CurveResult, Row, fit_curve
from fitgym.kvfd.probes import on_layer
from fitgym.lab import substrate
from fitgym.lab.probe_choice import ProbeChoice
from fitgym.lab.readers.curves import Recording

FEW_CURVES = 3
"""So many are fitted sooner without compiling."""
_TYPICAL_CURVES = 7  # Whose lengths set the reference time.
_MOST_TRIED = 200
_GOLDEN_RATIO = 0.618034

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitting:
    """How to fit curves."""

    probe_for: Callable[[Curve], kvfd.Probe] = field(default_factory=ProbeChoice)
    options: CurveOptions = field(default_factory=CurveOptions)
    thickness_from_map: bool = False

    def with_probe(self, curve: Curve) -> tuple[Curve, kvfd.Probe]:
        """A table may hold both forms of a test, and then the probe decides."""
        probe = self.probe_for(curve)
        if curve.as_indentation is not None and not probe.bonded:
            curve = curve.as_indentation()
        return curve, probe

    def at_one_time(self, curves: Iterable[Curve]) -> Fitting:
        """Unless the user gave a reference time: a tenth of a typical test among the first `curves`, to one digit."""
        if self.options.reference_time is not None:
            return self
        scales = list(islice(self._time_scales(curves), _TYPICAL_CURVES))
        t_ref = float(f"{median_low(scales or [1.0]):.1g}")
        return replace(self, options=replace(self.options, reference_time=t_ref))

    def _time_scales(self, curves: Iterable[Curve]) -> Iterator[float]:
        for curve in islice(curves, _MOST_TRIED):
            try:
                with np.errstate(all="ignore"):
                    yield time_scale_of(prepare(*self.with_probe(curve), self.options.window))
            except Exception:  # Its row will say why.
                continue

    def fit(self, curve: Curve, thickness: float | None = None) -> CurveResult:
        curve, probe = self.with_probe(curve)
        return fit_curve(curve, on_layer(probe, thickness), self.options)

    def row_and_result(
        self, recording: Recording, index: int, floor: substrate.Floor | None
    ) -> tuple[Row, CurveResult | None]:
        """The row, with the curve's place in any map, and the fit behind it unless that failed or was on a `floor`.

        `floor` is what the map's first rows have shown of its substrate.
        """
        row: Row = {}
        try:
            if place := recording.place(index):
                row |= vars(place)
            curve = recording[index]
            if floor is not None:
                return row | substrate.row_on(floor, curve, self.fit, self.thickness_from_map), None
            if place:
                row[substrate.RIGID_AT] = substrate.rigid_position(curve)
            elif self.thickness_from_map:
                raise ValueError("the curve is no pixel of a map, so its thickness cannot be measured; give it")
            result = self.fit(curve)
        except Exception as error:  # Whatever one curve does, it must not cost the others.
            return row | failure(error), None
        return row | result.row, result


def spread_over(count: int) -> Iterator[int]:
    """Each index once, in an order whose every beginning covers the range evenly."""
    early = dict.fromkeys(int(count * (step * _GOLDEN_RATIO % 1)) for step in range(min(3 * count, _MOST_TRIED)))
    yield from early
    yield from (index for index in range(count) if index not in early)


def failure(error: Exception) -> Row:
    """The row of a curve that could not be fitted."""
    expected = isinstance(error, ValueError | OSError) and not isinstance(error, np.linalg.LinAlgError)
    if not expected:
        _log.debug("A fit broke down.", exc_info=error)
    cause = str(error) if expected else f"the fit broke down on this curve ({type(error).__name__}: {error})"
    return {"status": "failed", "message": cause}
