"""Each group's values, and each pair's contrast. The replicate is the unit, never the curve."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from fitgym.common.arrays import Floats

MAX_GROUPS = 300
USABLE = ("ok", "tau-unidentified")
_NEEDED = ("group", "replicate", "status", "E_ref", "alpha_ref")
_CONTROL = re.compile(r"control|ctrl|untreated|vehicle|wild.?type|(?<![a-z])(wt|dmso|sham)(?![a-z])", re.IGNORECASE)
_REASONS_SHOWN = 3
_REASON_LENGTH = 160
_CONTRAST_COLUMNS = (
    *("group", "reference", "E_ref_ratio", "E_ref_ratio_low", "E_ref_ratio_high", "E_ref_p"),
    *("alpha_ref_difference", "alpha_ref_difference_low", "alpha_ref_difference_high", "alpha_ref_p", "message"),
)


@dataclass(frozen=True)
class Study:
    """What `compare_groups` finds.

    Attributes:
        replicates: One row for each, with the medians of its usable curves.
        groups: One row for each, with the means of its replicates, their 95% intervals, and what was left out.
        contrasts: One row for each pair of groups, with the ratio of `E_ref` and the difference in `alpha_ref`.
    """

    replicates: pd.DataFrame
    groups: pd.DataFrame
    contrasts: pd.DataFrame


class _Mean(NamedTuple):
    value: float
    variance: float
    freedom: float
    """Degrees of it."""

    @classmethod
    def of(cls, values: Floats) -> _Mean:
        if len(values) < 2:
            return cls(float(values[0]) if len(values) else np.nan, np.nan, np.nan)
        return cls(float(values.mean()), float(values.var(ddof=1)) / len(values), len(values) - 1)

    def minus(self, other: _Mean) -> _Mean:
        """By Welch, since groups seldom vary alike."""
        variance = self.variance + other.variance
        if not variance > 0:
            return _Mean(self.value - other.value, np.nan, np.nan)
        spread = self.variance**2 / self.freedom + other.variance**2 / other.freedom
        return _Mean(self.value - other.value, variance, variance**2 / spread)

    @property
    def with_interval(self) -> Floats:
        half_width = stdtrit(self.freedom, 0.975) * np.sqrt(self.variance)
        return np.asarray(self.value + np.array([0, -half_width, half_width]))

    @property
    def p_value(self) -> float:
        return float(2 * stdtr(self.freedom, -abs(self.value) / np.sqrt(self.variance)))


def compare_groups(fits: pd.DataFrame, *, order: Sequence[str] = (), use_poor_fits: bool = False) -> Study:
    """Compare groups of fitted curves, as `fitgym fit` does for a study.

    A replicate's value is the median of its usable curves. A group's is the mean over its replicates, of the log for
    `E_ref`. Intervals are Student's, and contrasts are Welch's.

    Args:
        fits: One row for each curve, as in `fits.csv`, with `group`, `replicate`, `status`, `E_ref` and `alpha_ref`.
            Rows without a group are passed over.
        order: Of the groups. In each contrast the earlier is the reference. By default a group that is named like a
            control comes first, and the rest are sorted.
        use_poor_fits: Whether curves with the status "poor-fit" count too.
    """
    missing = [name for name in _NEEDED if name not in fits]
    if missing:
        raise ValueError(f"the fits need the columns {', '.join(_NEEDED)}, but lack {', '.join(missing)}")
    defaults: dict[str, Any] = {"message": "", "t_ref": np.nan, "modulus_kind": "", "suggested_thickness": np.nan}
    fits = fits.assign(**{name: value for name, value in defaults.items() if name not in fits})
    fits = fits.assign(group=fits["group"].fillna("").astype(str), replicate=fits["replicate"].fillna("").astype(str))
    fits = fits[fits["group"] != ""]
    if fits["t_ref"].nunique() > 1:
        raise ValueError("the fits have several reference times, so their moduli cannot be compared; fit them with one")
    names = list(dict.fromkeys([*order, *sorted(fits["group"].unique(), key=_usual_order)]))
    fits = fits.assign(usable=fits["status"].isin([*USABLE, "poor-fit"] if use_poor_fits else USABLE))
    replicates = _replicates(fits, names)
    measured = replicates[replicates["curves"] > 0]
    moduli = {name: _Mean.of(np.log(measured["E_ref"][measured["group"] == name].to_numpy())) for name in names}
    slopes = {name: _Mean.of(measured["alpha_ref"][measured["group"] == name].to_numpy()) for name in names}
    groups = pd.DataFrame([_group(name, fits[fits["group"] == name], moduli[name], slopes[name]) for name in names])
    return Study(replicates, groups, _contrasts(groups, moduli, slopes))


def _usual_order(name: str) -> tuple[bool, list[str]]:
    return not _CONTROL.search(name), [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _replicates(fits: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    values = fits[["E_ref", "alpha_ref"]].astype(float).where(fits["usable"])
    by_replicate = values.assign(E_ref=np.log(values["E_ref"])).groupby([fits["group"], fits["replicate"]], sort=False)
    table = by_replicate.median()
    table["E_ref"] = np.exp(table["E_ref"])
    table.insert(0, "curves", by_replicate["E_ref"].count())
    table["left_out"] = by_replicate.size() - table["curves"]
    places = {name: place for place, name in enumerate(names)}
    return table.reset_index().sort_values("group", key=lambda groups: groups.map(places), kind="stable")


def _group(name: str, fits: pd.DataFrame, modulus: _Mean, slope: _Mean) -> dict[str, Any]:
    used = fits[fits["usable"]]
    left_out = fits[~fits["usable"]]
    causes = left_out["message"].fillna("").astype(str).str.split(";").str[0].str[:_REASON_LENGTH].value_counts()
    reasons = [f"{count}: {cause}" for cause, count in causes[:_REASONS_SHOWN].items()]
    if len(causes) > _REASONS_SHOWN:
        reasons.append(f"{causes[_REASONS_SHOWN:].sum()}: other causes")
    kinds = used["modulus_kind"].fillna("").unique()
    ends = ("", "_low", "_high")
    return {
        "group": name,
        "replicates": used["replicate"].nunique(),
        "curves": len(used),
        **{f"E_ref{end}": value for end, value in zip(ends, np.exp(modulus.with_interval), strict=True)},
        **{f"alpha_ref{end}": value for end, value in zip(ends, slope.with_interval, strict=True)},
        "t_ref": fits["t_ref"].max(),
        "modulus_kind": "mixed" if len(kinds) > 1 else "".join(kinds),
        "left_out": len(left_out),
        "failed": int((left_out["status"] == "failed").sum()),
        "poor_fits": int((fits["status"] == "poor-fit").sum()),
        "thin_layers": int((fits["suggested_thickness"].astype(float) > 0).sum()),
        "reasons": "; ".join(reasons),
    }


def _contrasts(groups: pd.DataFrame, moduli: dict[str, _Mean], slopes: dict[str, _Mean]) -> pd.DataFrame:
    rows = []
    compared = groups.to_dict("records") if len(groups) <= MAX_GROUPS else []
    for reference, group in combinations(compared, 2):
        ratio = moduli[group["group"]].minus(moduli[reference["group"]])
        difference = slopes[group["group"]].minus(slopes[reference["group"]])
        kinds = {group["modulus_kind"], reference["modulus_kind"]} - {""}
        message = ""
        if len(kinds) > 1 or "mixed" in kinds:
            ratio = _Mean(np.nan, np.nan, np.nan)
            message = "the moduli are of different kinds, so they have no ratio"
        elif min(group["replicates"], reference["replicates"]) < 2:
            message = "an interval needs at least two replicates with usable curves in each group"
        values = [*np.exp(ratio.with_interval), ratio.p_value, *difference.with_interval, difference.p_value]
        rows.append([group["group"], reference["group"], *values, message])
    table = pd.DataFrame(rows, columns=_CONTRAST_COLUMNS)
    for name in ("E_ref_p", "alpha_ref_p"):
        table.insert(list(table).index(name) + 1, f"{name}_holm", _holm(table[name].to_numpy(float)))
    return table


def _holm(p_values: Floats) -> Floats:
    """Adjusted for the number of pairs that were tested."""
    tested = np.argsort(p_values)[: np.count_nonzero(np.isfinite(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[tested] = np.minimum(np.maximum.accumulate(p_values[tested] * np.arange(len(tested), 0, -1)), 1)
    return adjusted
