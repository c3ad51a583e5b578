"""What `fitgym fit` prints."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from fitgym.estimation.functions.model import Model
    from fitgym.lab.raw.batch import Batch

_MODULUS = "E_ref = {E_ref:.4g} Pa [{E_ref_low:.4g}, {E_ref_high:.4g}] at {t_ref:.3g} s"
_SLOPE = "alpha_ref = {alpha_ref:.3f} [{alpha_ref_low:.3f}, {alpha_ref_high:.3f}]"
_ALPHA = "alpha = {alpha:.3f} [{alpha_low:.3f}, {alpha_high:.3f}]"
_MOST_LINES = 30
_MOST_NAMES = 3


def print_batch(batch: "Batch") -> None:
    """The first rows, the counts, and last of all a study's answer, which then takes the place of the fitted rows."""
    from fitgym.lab.studies.wording import verdict

    fits = batch.fits
    several = set(fits["file"][fits["curve"] > 0])
    listed = fits if batch.study is None else fits[fits["status"] == "failed"]
    for row in listed[:_MOST_LINES].to_dict("records"):
        name = (
            f"{row['file']}, {row['name'] or 'curve ' + str(row['curve'])}" if row["file"] in several else row["file"]
        )
        _echo(f"{name}: {_described(row)}", err=row["status"] == "failed")
    if batch.passed_over:
        names = ", ".join(map(str, batch.passed_over[:_MOST_NAMES]))
        _echo(f"Passed over {len(batch.passed_over):,} that hold no curves, such as {names}")
    _print_counts(fits["status"])
    if batch.study is not None:
        for group in batch.study.groups[:_MOST_LINES].to_dict("records"):
            counts = "{group}: {replicates} replicates, {curves} curves, {left_out} left out".format_map(group)
            _echo(f"{counts}, {_values(group)}" if group["curves"] else counts)
        for contrast in batch.study.contrasts[:_MOST_LINES].to_dict("records"):
            _echo(verdict(contrast))


def print_own_fits(fits: "pd.DataFrame", model: "Model") -> None:
    for row in fits[:_MOST_LINES].to_dict("records"):
        failed = row["status"] == "failed"
        values = [
            f"{name} = {row[name]:.4g} [{row[name + '_low']:.4g}, {row[name + '_high']:.4g}]"
            for name in (() if failed else model.prior.names)
        ]
        label = ", ".join(filter(None, [row["file"], row["name"]]))
        _echo(f"{label}: {', '.join([*values, _verdict(row)])}", err=failed)
    _print_counts(fits["status"])


def print_image(result: "xr.Dataset") -> bool:
    """Returns whether every pixel failed."""
    failed = _print_counts(result["status"].to_numpy().flat) == {"failed"}
    if failed:
        _echo(f"The first pixel: {result['message'].to_numpy().flat[0]}", err=True)
    return failed


def _described(row: Mapping[Any, Any]) -> str:
    parts = []
    if row["status"] != "failed":
        parts = [
            row["test"],
            _values(row),
            *([_ALPHA.format_map(row)] if "alpha" in row else []),
            f"R2 = {row['r2']:.4f}",
        ]
    text = ", ".join([*parts, _verdict(row)])
    if row["suggested_thickness"] > 0:
        text += f"; it suggests a thickness of {1e6 * row['suggested_thickness']:.2g} um"
    return text


def _verdict(row: Mapping[Any, Any]) -> str:
    return ": ".join(filter(None, [row["status"], row["message"]]))


def _values(row: Mapping[Any, Any]) -> str:
    from fitgym.lab.results import MODULUS_NAMES

    kind = MODULUS_NAMES.get(row["modulus_kind"], "mixed kinds of modulus")
    return f"{_MODULUS.format_map(row)} ({kind}), {_SLOPE.format_map(row)}"


def _print_counts(statuses: Iterable[str]) -> set[str]:
    counts = Counter(statuses)
    typer.echo(", ".join(f"{number:,} {status}" for status, number in counts.most_common()))
    return set(counts)


def _echo(text: str, err: bool = False) -> None:
    from fitgym.lab.results import printable

    typer.echo(printable(text), err=err)
