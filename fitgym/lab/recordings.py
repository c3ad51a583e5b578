"""`fitgym.fit_recording`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

import numpy as np

from fitgym import kvfd
from fitgym.common.interpreting import interpreting
from fitgym.common.progress import progress_bar
from fitgym.estimation.dataset import to_dataset
from fitgym.estimation.raw.curve import Curve
from fitgym.estimation.raw.preparation import Window
from fitgym.estimation.raw.rows import TEXT_NAMES, CurveOptions, Row
from fitgym.kvfd.probes import check_probe, on_layer
from fitgym.lab.curve_fits import FEW_CURVES, Fitting, spread_over
from fitgym.lab.readers.curves import Recording
from fitgym.lab.substrate import Floor, floors_under

if TYPE_CHECKING:
    import xarray as xr


def fit_recording(
    recording: Recording | Sequence[Curve] | Curve,
    probe: kvfd.Probe | None = None,
    *,
    model: str = "kvfd",
    method: str = "bayes",
    reference_time: float | None = None,
    thickness: float | Literal["auto"] | None = None,
    start: float | None = None,
    end: float | None = None,
    ramp: float | None = None,
    zener: bool = False,
    modulus_kind: Literal["young", "shear"] | None = None,
) -> "xr.Dataset":
    """Fit raw curves, with their contact points and baselines, as `fitgym fit` does.

    Args:
        recording: What `fitgym.read` gives, one of its curves, or a list of `fitgym.Curve`.
        probe: Such as `kvfd.Sphere(5e-6)`, or `kvfd.Platen(area, length)` on a test frame. By default the one that
            the file names, or a plate for strain and stress.
        model: The material: "kvfd", "power-law", "sls" (the standard linear solid) or "zener" (fractional).
        method: "bayes" (the posterior mean) or "least-squares"; for KVFD also "dqmp" or "q-learning".
        reference_time: The seconds at which `E_ref` and `alpha_ref` are given. By default a tenth of a typical
            test's length, rounded to one digit.
        thickness: Of the sample, in metres, or "auto" for a map that includes bare substrate. By default the sample is
            a half-space.
        start: Fit no samples before this time, in seconds on the curve's own clock. They still count as history.
        end: Leave out the samples after this time.
        ramp: How many seconds the load took to apply, for a table that begins after that. By default it is fitted.
        zener: Whether to fit the fractional Zener model too, and say which fits better.
        modulus_kind: What a table's stress over strain is, if its header does not say: "young" or "shear".

    Returns:
        The columns of `fits.csv` along the dimension `curve`, with `row` and `column` for a map. A curve that cannot
        be fitted has the status "failed" and the cause as its message. A bare `Curve` raises ValueError instead.
    """
    given_thickness = None if thickness == "auto" else thickness
    if probe is not None:
        check_probe(probe)
        probe = on_layer(probe, given_thickness)

    def probe_for(curve: Curve) -> kvfd.Probe:
        if probe is not None:
            return probe
        if curve.probe is None and curve.measure != "strain":
            raise ValueError("the probe is not known; give it, as in kvfd.Sphere(5e-6)")
        return on_layer(curve.probe or kvfd.Plate(), given_thickness)

    options = CurveOptions(model, method, reference_time, Window(start, end, ramp), zener, modulus_kind)
    fitting = Fitting(probe_for, options, thickness_from_map=thickness == "auto")
    settings = {"model": model, "method": method, "probe": "the file's" if probe is None else repr(probe)}
    if isinstance(recording, Curve):
        if fitting.thickness_from_map:
            raise ValueError("a thickness can be measured only in a map")
        with interpreting(is_small_job=True):
            row = fitting.fit(recording).row
        return _dataset([row], options.names, settings).squeeze("curve", drop=True)
    if not isinstance(recording, Recording):
        if not (isinstance(recording, Sequence) and all(isinstance(curve, Curve) for curve in recording)):
            raise ValueError(f"the recording must be curves, as fitgym.read(path) gives them, got {recording!r:.60}")
        recording = Recording(len(recording), recording.__getitem__)
    with interpreting(len(recording) <= FEW_CURVES):
        fitting = fitting.at_one_time(_readable(recording))
        rows = _rows(recording, fitting, [None] * len(recording))
    if rows and all("row" in row for row in rows) and given_thickness is None:
        floors = floors_under(rows, fitting.thickness_from_map)
        rows = rows if floors is None else _rows(recording, fitting, floors)
    result = _dataset(rows, options.names, settings)
    return result.assign_coords(name=("curve", list(recording.names))) if any(recording.names) else result


def _readable(recording: Recording) -> Iterator[Curve]:
    for index in spread_over(len(recording)):
        with suppress(ValueError):
            yield recording[index]


def _rows(recording: Recording, fitting: Fitting, floors: Sequence[Floor | None]) -> list[Row]:
    rows = []
    with progress_bar("Fitting curves", len(recording), delay=2.0) as advance:
        for index, floor in enumerate(floors):
            row, _ = fitting.row_and_result(recording, index, floor)
            rows.append(row)
            advance(1)
    return rows


def _dataset(rows: list[Row], names: Sequence[str], settings: dict[str, str]) -> "xr.Dataset":
    variables = {
        name: np.array([row.get(name, "") for row in rows], object)
        if name in TEXT_NAMES
        else np.array([row.get(name, np.nan) for row in rows], float)
        for name in names
    }
    coords: dict[str, object] = {"curve": np.arange(len(rows))}
    if rows and all("row" in row for row in rows):
        coords |= {axis: ("curve", [row[axis] for row in rows]) for axis in ("row", "column")}
    return to_dataset(variables, ("curve",), coords, settings)
