"""`fitgym.fit_recording`."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fitgym import kvfd
from fitgym.common.progress import progress_bar
from fitgym.estimation.dataset import to_dataset
from fitgym.estimation.raw.curve import Curve
from fitgym.estimation.raw.preparation import Window
from fitgym.estimation.raw.rows import TEXT_NAMES, CurveOptions, Row, fit_curve
from fitgym.kvfd.probes import check_probe, on_layer
from fitgym.lab.readers.curves import Recording

if TYPE_CHECKING:
    import xarray as xr

_log = logging.getLogger(__name__)


def fit_recording(
    recording: Recording | Sequence[Curve] | Curve,
    probe: kvfd.Probe | None = None,
    *,
    model: str = "kvfd",
    method: str = "bayes",
    reference_time: float | None = None,
    thickness: float | None = None,
    start: float | None = None,
    end: float | None = None,
    ramp: float | None = None,
    zener: bool = False,
) -> "xr.Dataset":
    """Fit raw curves, with their contact points and baselines, as `fitgym fit` does.

    Args:
        recording: What `fitgym.read` gives, one of its curves, or a list of `fitgym.Curve`.
        probe: Such as `kvfd.Sphere(5e-6)`. By default the one that the file names.
        model: The material: "kvfd", "power-law", "sls" (the standard linear solid) or "zener" (fractional).
        method: "bayes" (the posterior mean) or "least-squares"; for KVFD also "dqmp" or "q-learning".
        reference_time: The seconds at which `E_ref` and `alpha_ref` are given. By default a tenth of the first
            test's length, rounded to one digit.
        thickness: Of the sample, in metres. By default it is a half-space.
        start: Fit no samples before this time, in seconds on the curve's own clock. They still count as history.
        end: Leave out the samples after this time.
        ramp: How many seconds the load took to apply, for a table that begins after that. By default it is fitted.
        zener: Whether to fit the fractional Zener model too, and say which fits better.

    Returns:
        The columns of `fits.csv` along the dimension `curve`, with `row` and `column` for a map. A curve that cannot
        be fitted has the status "failed" and the cause as its message. A bare `Curve` raises ValueError instead.
    """
    options = CurveOptions(model, method, reference_time, Window(start, end, ramp), zener)
    if probe is not None:
        check_probe(probe)
        probe = on_layer(probe, thickness)

    def probe_of(curve: Curve) -> kvfd.Probe:
        if probe is not None:
            return probe
        if curve.probe is None:
            raise ValueError("the probe is not known; give it, as in kvfd.Sphere(5e-6)")
        return on_layer(curve.probe, thickness)

    settings = {"model": model, "method": method, "probe": "the file's" if probe is None else repr(probe)}
    if isinstance(recording, Curve):
        row = fit_curve(recording, probe_of(recording), options).row
        return _dataset([row], options.names, settings).squeeze("curve", drop=True)
    if not isinstance(recording, Recording):
        if not (isinstance(recording, Sequence) and all(isinstance(curve, Curve) for curve in recording)):
            raise ValueError(f"the recording must be curves, as fitgym.read(path) gives them, got {recording!r:.60}")
        recording = Recording(len(recording), recording.__getitem__)
    rows = []
    with progress_bar("Fitting curves", len(recording), delay=2.0) as advance:
        for row in fitted_rows(recording, range(len(recording)), probe_of, options):
            rows.append(row)
            advance(1)
    return _dataset(rows, options.names, settings)


def fitted_rows(
    recording: Recording, indices: range, probe_of: Callable[[Curve], kvfd.Probe], options: CurveOptions
) -> Iterator[Row]:
    """One for each curve, with its place in any map. All take the reference time of the first that is fitted."""
    for index in indices:
        row: Row = {}
        try:
            if place := recording.place(index):
                row |= vars(place)
            curve = recording[index]
            row |= fit_curve(curve, probe_of(curve), options).row
            options = replace(options, reference_time=row["t_ref"])
        except Exception as error:  # Whatever one curve does, it must not cost the others.
            row |= failure(error)
        yield row


def failure(error: Exception) -> Row:
    """The row of a curve that could not be fitted."""
    expected = isinstance(error, ValueError | OSError) and not isinstance(error, np.linalg.LinAlgError)
    if not expected:
        _log.debug("A fit broke down.", exc_info=error)
    cause = str(error) if expected else f"the fit broke down on this curve ({type(error).__name__}: {error})"
    return {"status": "failed", "message": cause}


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
