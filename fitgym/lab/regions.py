"""Comparing two regions of a fitted image."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import stats

from fitgym.common.arrays import Bools, Floats
from fitgym.estimation.estimate import REFERENCE_VALUES
from fitgym.estimation.functions.findings import allows

_FEWEST_PIXELS = 3
_WITHOUT_TAU = (*REFERENCE_VALUES, "alpha")  # What a curve can determine even if it leaves tau open.
_IN_ORDER = (*_WITHOUT_TAU, "E0", "E1", "tau")


def quantities_in(result: xr.Dataset) -> list[str]:
    """A `Model`'s parameters, or a material's variables that have an interval, the best determined first."""
    if "parameters" in result.attrs:
        return [name for name in result.attrs["parameters"].split() if name in result]
    return [name for name in _IN_ORDER if name in result]


def trusted(result: xr.Dataset, name: str) -> Bools:
    """Where the status allows the variable `name` to be used."""
    status = result["status"].to_numpy()
    if "parameters" in result.attrs:
        return np.isin(status, [each for each in set(status.ravel().tolist()) if allows(each, name)])
    usable: Bools = (status == "ok") | ((status == "tau-unidentified") & (name in _WITHOUT_TAU))
    return usable


def compare_regions(result: xr.Dataset, first: ArrayLike, second: ArrayLike) -> pd.DataFrame:
    """Each parameter's median in two regions, given as boolean masks, with their difference and a rank test.

    Only trusted pixels count. Pooled pixels share data, so the interval and the p value use only pixels that
    are further apart than the pooling reaches.

    Args:
        result: What `fitgym.fit` returned for an image.
        first: A boolean mask of one region, with the shape of the image.
        second: That of the other, which must not overlap it. The difference is the second less the first.
    """
    masks = [np.asarray(first), np.asarray(second)]
    shape = result["status"].shape
    for mask in masks:
        if mask.dtype != bool or mask.shape != shape or not mask.any():
            raise ValueError(
                f"a region must be a boolean mask of shape {shape} that is not empty, got {mask.dtype} {mask.shape}"
            )
    if (masks[0] & masks[1]).any():
        raise ValueError("the two regions overlap")
    result = result.compute()
    apart = np.zeros(shape, dtype=bool)
    spacing = 2 * int(result.attrs.get("pool", 0)) + 1
    np.atleast_2d(apart)[..., ::spacing, ::spacing] = True
    rows = {}
    for name in quantities_in(result):
        values = result[name].to_numpy()
        usable = trusted(result, name)
        ours, theirs = (values[mask & usable] for mask in masks)
        medians = [float(np.median(each)) if each.size else np.nan for each in (ours, theirs)]
        error, p_value = _uncertainty(*(values[mask & usable & apart] for mask in masks))
        change = medians[1] - medians[0]
        rows[name] = [ours.size, theirs.size, *medians, change, change - 1.96 * error, change + 1.96 * error, p_value]
    columns = [
        "pixels_1",
        "pixels_2",
        "median_1",
        "median_2",
        "difference",
        "difference_low",
        "difference_high",
        "p_value",
    ]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("parameter")


def _uncertainty(first: Floats, second: Floats) -> tuple[float, float]:
    """The standard error of the difference of medians, and Mann and Whitney's p value."""
    if min(len(first), len(second)) < _FEWEST_PIXELS:
        return np.nan, np.nan
    # A median's 95% interval lies between the quantiles at 1/2 -+ 0.98 / sqrt(n).
    widths = [
        np.ptp(np.quantile(each, np.clip(0.5 + np.array([-0.98, 0.98]) / len(each) ** 0.5, 0, 1)))
        for each in (first, second)
    ]
    return float(np.linalg.norm(widths) / 3.92), float(stats.mannwhitneyu(first, second).pvalue)
