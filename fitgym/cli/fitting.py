"""`fitgym fit`."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fitgym.cli.options import Out, Overwrite

if TYPE_CHECKING:
    from fitgym.kvfd import Probe

_VALUES = (
    "E_ref = {E_ref:.4g} Pa [{E_ref_low:.4g}, {E_ref_high:.4g}] at {t_ref:.3g} s, "
    "alpha = {alpha:.3f} [{alpha_low:.3f}, {alpha_high:.3f}], E0 = {E0:.4g} Pa, tau = {tau:.3g} s, R2 = {r2:.4f}"
)


def _for_stacks(help_: str) -> Any:
    return typer.Option(help=help_, rich_help_panel="For a stack of images")


def fit(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="Tables such as 'time (s),depth (um),force (nN)', folders of them, or one .npy, TIFF or NetCDF stack."
        ),
    ],
    probe: Annotated[str, typer.Option(help="sphere, cone, pyramid, flat-punch or plate.")],
    out: Out,
    radius: Annotated[str | None, typer.Option(help="Of a sphere or flat punch, such as 5um.")] = None,
    angle: Annotated[str | None, typer.Option(help="From the axis of a cone or pyramid, such as 22deg.")] = None,
    poisson: Annotated[float, typer.Option(help="The sample's Poisson ratio.")] = 0.5,
    method: Annotated[str, typer.Option(help="bayes, least-squares, dqmp or q-learning.")] = "bayes",
    reference_time: Annotated[
        str | None, typer.Option(help="When E_ref is taken, such as 1s. By default a tenth of each test's length.")
    ] = None,
    overwrite: Overwrite = False,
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
    scheduler: Annotated[str | None, _for_stacks("The address of a Dask scheduler to fit on.")] = None,
) -> None:
    """Fit the KVFD model to measured curves. Exits with 1 if any table, or every pixel, failed."""
    from fitgym.lab.units import parse_quantity

    shape = _probe(probe, radius, angle, poisson)
    t_ref = None if reference_time is None else parse_quantity(reference_time, "time")
    size = None if pixel_size is None else parse_quantity(pixel_size, "length")
    described = (test, load, ramp, frame_time, first_frame, unit)
    imaged = (time_axis, variable, size, pool, background, regions, scheduler)
    if not any(file.suffix.lower() in (".npy", ".tif", ".tiff", ".nc", ".nc4") for file in files):
        if any(described + imaged):
            raise ValueError("the options for a stack of images do not apply to tables, which hold their own test")
        from fitgym.lab.batch import fit_files

        failed = _print_rows(fit_files(files, out, shape, method.lower(), t_ref, overwrite))
    elif len(files) > 1:
        raise ValueError("fit one stack at a time, each with its own --out")
    else:
        from fitgym.lab.stacks.imaging import Imaging, fit_stack
        from fitgym.lab.stacks.protocol import Protocol

        result = fit_stack(
            files[0],
            out,
            shape,
            Protocol(*described),
            Imaging(*imaged),
            overwrite,
            method=method.lower(),
            reference_time=t_ref,
        )
        counts = Counter(result["status"].to_numpy().flat)
        typer.echo(f"{files[0]}: {', '.join(f'{count:,} {status}' for status, count in counts.most_common())}")
        failed = set(counts) == {"failed"}
        if failed:
            typer.echo(f"The first pixel: {result['message'].to_numpy().flat[0]}", err=True)
    typer.echo(f"Wrote {out}")
    raise typer.Exit(int(failed))


def _print_rows(rows: Iterable[dict[str, Any]]) -> bool:
    """Returns whether any failed."""
    failed = False
    for row in rows:
        verdict = ": ".join(filter(None, [row["status"], row["message"]]))
        if row["status"] == "failed":
            failed = True
            typer.echo(f"{row['file']}: {verdict}", err=True)
        else:
            typer.echo(f"{row['file']}: {_VALUES.format(**row)}, {verdict}")
    return failed


def _probe(name: str, radius: str | None, angle: str | None, poisson: float) -> "Probe":
    from fitgym import kvfd
    from fitgym.common.arrays import check_choice
    from fitgym.lab.units import parse_quantity

    round_shapes = {"sphere": kvfd.Sphere, "flat-punch": kvfd.FlatPunch}
    pointed_shapes = {"cone": kvfd.Cone, "pyramid": kvfd.Pyramid}
    name = name.lower()
    check_choice("probe", name, [*round_shapes, *pointed_shapes, "plate"])
    for option, value, shapes in (("--radius", radius, round_shapes), ("--angle", angle, pointed_shapes)):
        if (value is None) == (name in shapes):
            raise ValueError(f"--probe {name} {'needs' if value is None else 'takes no'} {option}")
    if radius is not None:
        return round_shapes[name](parse_quantity(radius, "length"), poisson)  # type: ignore[no-any-return]
    if angle is not None:
        return pointed_shapes[name](parse_quantity(angle, "angle"), poisson)
    return kvfd.Plate()
