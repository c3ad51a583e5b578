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
    "alpha_ref = {alpha_ref:.3f} [{alpha_ref_low:.3f}, {alpha_ref_high:.3f}]"
)
_ALPHA = "alpha = {alpha:.3f} [{alpha_low:.3f}, {alpha_high:.3f}]"
_PLOTS = 16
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
        str | None,
        typer.Option(
            help="sphere (Hertz's law), bead (Sneddon's, exact at any depth), cone, pyramid (four-sided), "
            "three-sided-pyramid, flat-punch or plate. By default the file's."
        ),
    ] = None,
    radius: Annotated[
        str | None, typer.Option(help="Of a sphere, bead or flat punch, or of a cone's or pyramid's rounded apex: 5um.")
    ] = None,
    angle: Annotated[
        str | None,
        typer.Option(help="Between the axis and a cone's side, or a pyramid's face (not its edge), such as 22deg."),
    ] = None,
    thickness: Annotated[
        str | None, typer.Option(help="Of a thin sample on a rigid base, such as 3um. By default a half-space.")
    ] = None,
    poisson: Annotated[float, typer.Option(help="The sample's Poisson ratio.")] = 0.5,
    model: Annotated[
        str, typer.Option(help="kvfd, power-law, sls (the standard linear solid) or zener (fractional).")
    ] = "kvfd",
    method: Annotated[str, typer.Option(help="bayes or least-squares; for kvfd also dqmp or q-learning.")] = "bayes",
    reference_time: Annotated[
        str | None,
        typer.Option(
            help="When E_ref and alpha_ref are taken, such as 1s. By default about a tenth of the test's length."
        ),
    ] = None,
    ramp: Annotated[
        str | None,
        typer.Option(
            help="How long the load took to rise, such as 0.25s: for a stack, or a table that begins after it."
        ),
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
    start: Annotated[
        str | None, _for_curves("Fit no samples before this time, such as 0.5s. They still count as history.")
    ] = None,
    end: Annotated[str | None, _for_curves("Leave out samples after this time.")] = None,
    zener: Annotated[bool, _for_curves("Fit the fractional Zener model too, and say which fits better.")] = False,
    plots: Annotated[int, _for_curves("The most curves to draw.")] = _PLOTS,
    test: Annotated[str | None, _for_stacks("creep, relaxation or load-unload.")] = None,
    load: Annotated[str | None, _for_stacks("What the ramp rises to, such as 800Pa, 5nN, 2um or 3%.")] = None,
    frame_time: Annotated[
        str | None, _for_stacks("Between frames, such as 40ms. A NetCDF file may give its own.")
    ] = None,
    first_frame: Annotated[str | None, _for_stacks("After the ramp begins. By default one frame time.")] = None,
    unit: Annotated[str | None, _for_stacks("Of the stack's values, such as nN or %. Plain strain needs none.")] = None,
    time_axis: Annotated[str | None, _for_stacks("first or last. By default last in .npy, and first in TIFF.")] = None,
    variable: Annotated[str | None, _for_stacks("Which one of a NetCDF file.")] = None,
    pixel_size: Annotated[str | None, _for_stacks("Such as 0.2mm.")] = None,
    baseline: Annotated[str | None, _for_stacks("What to fit with each curve: offset, drift or offset,drift.")] = None,
    pool: Annotated[int, _for_stacks("Average each curve with the alike ones up to this many pixels away.")] = 0,
    background: Annotated[Path | None, _for_stacks("A picture to lay the images over.")] = None,
    regions: Annotated[
        Path | None, _for_stacks("An image with two values besides 0, whose regions are compared.")
    ] = None,
) -> None:
    """Fit a viscoelastic model to measured curves. Exits with 1 if any curve, or every pixel of a stack, failed."""
    from fitgym.lab.probe_choice import ProbeChoice
    from fitgym.lab.results import SETTINGS

    choice = ProbeChoice(
        probe and probe.lower(), _si(radius, "length"), _si(angle, "angle"), poisson, _si(thickness, "length")
    )
    t_ref = _si(reference_time, "time")
    options = kept_options(context)
    imaged = (time_axis, variable, _si(pixel_size, "length"), pool, background, regions)
    if not any(file.suffix.lower() in _STACKS for file in files):
        if any((test, load, frame_time, first_frame, unit, baseline, *imaged)):
            raise ValueError("the options for a stack of images do not apply to curves, which hold their own test")
        from fitgym.estimation.raw.preparation import Window
        from fitgym.estimation.raw.rows import CurveOptions
        from fitgym.lab.raw.batch import fit_files
        from fitgym.lab.raw.files import FileSettings
        from fitgym.lab.readers.curves import Calibration

        window = Window(_si(start, "time"), _si(end, "time"), _si(ramp, "time"))
        calibration = Calibration(_si(spring_constant, "stiffness"), _si(sensitivity, "sensitivity"))
        chosen = FileSettings(choice, CurveOptions(model, method.lower(), t_ref, window, zener), columns, calibration)
        lines = count()
        rows = fit_files(
            files, out, chosen, options, overwrite, plots, lambda row: _print_row(row, next(lines)), workers, scheduler
        )
        failed = "failed" in _print_counts(row["status"] for row in rows)
    elif len(files) > 1:
        raise ValueError("fit one stack at a time, each with its own --out")
    elif any((spring_constant, sensitivity, columns, start, end, zener, plots != _PLOTS)):
        raise ValueError("the options for instruments' files and tables do not apply to a stack of images")
    else:
        from fitgym.lab.stacks.imaging import Imaging, fit_stack
        from fitgym.lab.stacks.protocol import Protocol

        result = fit_stack(
            files[0],
            out,
            choice.resolve(None),
            Protocol(test, load, ramp, frame_time, first_frame, unit),
            Imaging(*imaged, scheduler),
            overwrite,
            method=method.lower(),
            model=model,
            reference_time=t_ref,
            baseline=(baseline or "").lower().replace(",", " ").split(),
            threads=workers,
        )
        failed = _print_counts(result["status"].to_numpy().flat) == {"failed"}
        if failed:
            typer.echo(f"The first pixel: {result['message'].to_numpy().flat[0]}", err=True)
    write_settings(out / SETTINGS, options)
    typer.echo(f"Wrote {out}")
    raise typer.Exit(int(failed))


def _si(text: str | None, quantity: str) -> float | None:
    from fitgym.common.units import parse_quantity

    return None if text is None else parse_quantity(text, quantity)


def _print_row(row: dict[str, Any], line: int) -> None:
    if line < _MOST_LINES:
        failed = row["status"] == "failed"
        name = f"{row['file']}, curve {row['curve']}" if "row" in row or row["curve"] > 0 else row["file"]
        parts = []
        if not failed:
            parts = [
                _VALUES.format(**row),
                *([_ALPHA.format(**row)] if "alpha" in row else []),
                f"R2 = {row['r2']:.4f}",
            ]
        parts.append(": ".join(filter(None, [row["status"], row["message"]])))
        text = f"{name}: {', '.join(parts)}"
        if row.get("suggested_thickness", 0) > 0:
            text += f"; it suggests a thickness of {1e6 * row['suggested_thickness']:.2g} um"
        # A file's name or header must not steer the terminal.
        typer.echo("".join(letter if letter.isprintable() else "?" for letter in text), err=failed)


def _print_counts(statuses: Iterable[str]) -> set[str]:
    counts = Counter(statuses)
    typer.echo(", ".join(f"{number:,} {status}" for status, number in counts.most_common()))
    return set(counts)
