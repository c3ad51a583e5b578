"""`fitgym fit`."""

from collections import Counter
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from fitgym.cli.options import Out, Overwrite
from fitgym.cli.settings_file import kept_options, take_defaults, write_settings

_VALUES = (
    "{test}, E_ref = {E_ref:.4g} Pa [{E_ref_low:.4g}, {E_ref_high:.4g}] at {t_ref:.3g} s, "
    "alpha = {alpha:.3f} [{alpha_low:.3f}, {alpha_high:.3f}], R2 = {r2:.4f}"
)
_MOST_LINES = 30
_STACKS = (".npy", ".tif", ".tiff", ".nc", ".nc4")


def _for_curves(help_: str) -> Any:
    return typer.Option(help=help_, rich_help_panel="For instruments' files and tables")


def _for_stacks(help_: str) -> Any:
    return typer.Option(help=help_, rich_help_panel="For a stack of images")


def fit(
    context: typer.Context,
    files: Annotated[
        list[Path],
        typer.Argument(help="JPK, Asylum or Optics11 files, tables or folders; or a .npy, TIFF or NetCDF stack."),
    ],
    out: Out,
    probe: Annotated[
        str | None, typer.Option(help="sphere, cone, pyramid, flat-punch or plate. By default the file's.")
    ] = None,
    radius: Annotated[str | None, typer.Option(help="Of a sphere or flat punch, such as 5um.")] = None,
    angle: Annotated[str | None, typer.Option(help="From the axis of a cone or pyramid, such as 22deg.")] = None,
    poisson: Annotated[float, typer.Option(help="The sample's Poisson ratio.")] = 0.5,
    method: Annotated[str, typer.Option(help="bayes, least-squares, dqmp or q-learning.")] = "bayes",
    reference_time: Annotated[
        str | None, typer.Option(help="When E_ref is taken, such as 1s. By default about a tenth of the test's length.")
    ] = None,
    settings: Annotated[
        Path | None, typer.Option(help="Repeat a run from its settings.json.", callback=take_defaults, is_eager=True)
    ] = None,
    overwrite: Overwrite = False,
    workers: Annotated[int | None, typer.Option(min=1, help="Cores to use. By default all.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler to fit on.")] = None,
    spring_constant: Annotated[str | None, _for_curves("Such as 0.05N/m. By default the file's.")] = None,
    sensitivity: Annotated[str | None, _for_curves("Such as 50nm/V. By default the file's.")] = None,
    columns: Annotated[str | None, _for_curves("A table's, in order: 'time (s),stress (Pa),strain'.")] = None,
    start: Annotated[str | None, _for_curves("Leave out samples before this time, such as 0.5s.")] = None,
    end: Annotated[str | None, _for_curves("Leave out samples after this time.")] = None,
    zener: Annotated[bool, _for_curves("Fit the fractional Zener model too, and say which fits better.")] = False,
    plots: Annotated[int, _for_curves("The most curves to draw.")] = 16,
    test: Annotated[str | None, _for_stacks("creep, relaxation or load-unload.")] = None,
    load: Annotated[str | None, _for_stacks("What the ramp rises to, such as 800Pa, 5nN, 2um or 3%.")] = None,
    ramp: Annotated[str | None, _for_stacks("How long it takes, such as 0.25s.")] = None,
    frame_time: Annotated[
        str | None, _for_stacks("Between frames, such as 40ms. A NetCDF file may give its own.")
    ] = None,
    first_frame: Annotated[str | None, _for_stacks("After the ramp begins. By default one frame time.")] = None,
    unit: Annotated[str | None, _for_stacks("Of the stack's values, such as nN or %. Plain strain needs none.")] = None,
    time_axis: Annotated[str | None, _for_stacks("first or last. By default last in .npy, and first in TIFF.")] = None,
    variable: Annotated[str | None, _for_stacks("Which one of a NetCDF file.")] = None,
    pixel_size: Annotated[str | None, _for_stacks("Such as 0.2mm.")] = None,
    pool: Annotated[int, _for_stacks("Average each curve with the alike ones up to this many pixels away.")] = 0,
    background: Annotated[Path | None, _for_stacks("A picture to lay the images over.")] = None,
    regions: Annotated[
        Path | None, _for_stacks("An image with two values besides 0, whose regions are compared.")
    ] = None,
) -> None:
    """Fit the KVFD model to measured curves. Exits with 1 if any curve, or every pixel of a stack, failed."""
    from fitgym.lab.probe_choice import ProbeChoice
    from fitgym.lab.results import SETTINGS

    choice = ProbeChoice(probe and probe.lower(), _si(radius, "length"), _si(angle, "angle"), poisson)
    t_ref, options = _si(reference_time, "time"), kept_options(context)
    described = (test, load, ramp, frame_time, first_frame, unit)
    imaged = (time_axis, variable, _si(pixel_size, "length"), pool, background, regions)
    if not any(file.suffix.lower() in _STACKS for file in files):
        if any(described + imaged):
            raise ValueError("the options for a stack of images do not apply to curves, which hold their own test")
        from fitgym.lab.raw.batch import fit_files
        from fitgym.lab.raw.files import Settings
        from fitgym.lab.readers.curves import Calibration

        calibration = Calibration(_si(spring_constant, "stiffness"), _si(sensitivity, "sensitivity"))
        chosen = Settings(
            choice, method.lower(), t_ref, columns, _si(start, "time"), _si(end, "time"), calibration, zener
        )
        lines = count()
        rows = fit_files(
            files, out, chosen, options, overwrite, plots, lambda row: _print_row(row, next(lines)), workers, scheduler
        )
        failed = "failed" in _print_counts(row["status"] for row in rows)
    elif len(files) > 1:
        raise ValueError("fit one stack at a time, each with its own --out")
    elif any((spring_constant, sensitivity, columns, start, end, zener)):
        raise ValueError("the options for instruments' files and tables do not apply to a stack of images")
    else:
        from fitgym.lab.stacks.imaging import Imaging, fit_stack
        from fitgym.lab.stacks.protocol import Protocol

        given = (choice.resolve(None), Protocol(*described), Imaging(*imaged, scheduler), overwrite)
        result = fit_stack(files[0], out, *given, method=method.lower(), reference_time=t_ref, threads=workers)
        failed = _print_counts(result["status"].to_numpy().flat) == {"failed"}
        if failed:
            typer.echo(f"The first pixel: {result['message'].to_numpy().flat[0]}", err=True)
    write_settings(out / SETTINGS, options)
    typer.echo(f"Wrote {out}")
    raise typer.Exit(int(failed))


def _si(text: str | None, quantity: str) -> float | None:
    from fitgym.lab.units import parse_quantity

    return None if text is None else parse_quantity(text, quantity)


def _print_row(row: dict[str, Any], line: int) -> None:
    if line < _MOST_LINES:
        failed, verdict = row["status"] == "failed", ": ".join(filter(None, [row["status"], row["message"]]))
        name = row["file"] + f", curve {row['curve']}" * ("row" in row or row["curve"] > 0)
        text = f"{name}: {verdict}" if failed else f"{name}: {_VALUES.format(**row)}, {verdict}"
        # A file's name or header must not steer the terminal.
        typer.echo("".join(letter if letter.isprintable() else "?" for letter in text), err=failed)


def _print_counts(statuses: Iterable[str]) -> set[str]:
    counts = Counter(statuses)
    typer.echo(", ".join(f"{number:,} {status}" for status, number in counts.most_common()))
    return set(counts)
