"""`fitgym fit` and `fitgym example`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fitgym.cli import fit_printing
from fitgym.cli.fit_options import (
    CurveFileOptions,
    ModelOptions,
    ProbeOptions,
    RunOptions,
    StackOptions,
    given,
    with_option_groups,
)
from fitgym.cli.options import Out
from fitgym.cli.settings_file import kept_options
from fitgym.common.units import parse_quantity

if TYPE_CHECKING:
    from fitgym.lab.probe_choice import ProbeChoice
    from fitgym.lab.results import Run
    from fitgym.lab.stacks.imaging import Imaging

_STACKS = (".npy", ".tif", ".tiff", ".nc", ".nc4")
_FOR_ANY_STACK = ("time_axis", "variable", "pixel_size", "pool", "background", "regions")


@with_option_groups
def fit(
    context: typer.Context,
    files: Annotated[
        list[Path],
        typer.Argument(
            help="Instruments' files, tables or folders; a study's table of file, group and replicate; "
            "or a .npy, TIFF or NetCDF stack."
        ),
    ],
    out: Out,
    sample: ProbeOptions,
    material: ModelOptions,
    curves: CurveFileOptions,
    stack: StackOptions,
    running: RunOptions,
) -> None:
    """Fit a viscoelastic model, or your own, to measured curves, and compare the groups of a study.

    Run it again to resume. It exits with 1 if any curve, or every pixel of a stack, failed.
    """
    from fitgym.lab.results import Run

    run = Run(out, kept_options(context), running.overwrite, running.workers, running.scheduler)
    is_stack = any(file.suffix.lower() in _STACKS and not file.is_dir() for file in files)
    if not is_stack:
        _refuse(given(stack), "is for a stack of images, and does not apply to curves, which hold their own test")
    elif len(files) > 1:
        raise ValueError("fit one stack at a time, each with its own --out")
    else:
        _refuse(given(curves), "is for instruments' files and tables, and does not apply to a stack of images")
    if ":" in material.model:
        viscoelastic = given(sample) + given(material, "model", "method") + given(curves, "plots")
        _refuse(viscoelastic + given(stack, *_FOR_ANY_STACK), "is for a viscoelastic model, and not for your own")
        failed = _fit_own_model(files, material, stack if is_stack else curves, run)
    elif is_stack:
        failed = _fit_stack(files[0], sample, material, stack, run)
    else:
        failed = _fit_curves(files, sample, material, curves, run)
    typer.echo(f"Wrote {out}")
    raise typer.Exit(int(failed))


def _fit_curves(
    files: list[Path], sample: ProbeOptions, material: ModelOptions, curves: CurveFileOptions, run: "Run"
) -> bool:
    from fitgym.estimation.raw.preparation import Window
    from fitgym.estimation.raw.rows import CurveOptions
    from fitgym.lab.curve_fits import Fitting
    from fitgym.lab.raw.batch import Reporting, fit_files
    from fitgym.lab.raw.files import FileSettings
    from fitgym.lab.readers.curves import Calibration, Hints
    from fitgym.lab.substrate import BARE

    options = CurveOptions(
        model=material.model,
        method=material.method.lower(),
        reference_time=_si(material.reference_time, "time"),
        window=Window(_si(curves.start, "time"), _si(curves.end, "time"), _si(material.ramp, "time")),
        zener=curves.zener,
        modulus_kind=sample.modulus and sample.modulus.lower(),
    )
    calibration = Calibration(_si(curves.spring_constant, "stiffness"), _si(curves.sensitivity, "sensitivity"))
    fitting = Fitting(_probe_choice(sample), options, _is_automatic(sample.thickness))
    settings = FileSettings(fitting, Hints.of(curves.columns, material.unit or (), calibration))
    batch = fit_files(files, settings, Reporting(curves.plots, curves.use_poor_fits), run)
    fit_printing.print_batch(batch)
    return bool(((batch.fits["status"] == "failed") & (batch.fits["message"] != BARE)).any())


def _fit_stack(path: Path, sample: ProbeOptions, material: ModelOptions, stack: StackOptions, run: "Run") -> bool:
    from fitgym.common.arrays import check_choice
    from fitgym.lab.stacks.imaging import fit_stack
    from fitgym.lab.stacks.protocol import Protocol

    if _is_automatic(sample.thickness):
        raise ValueError("--thickness auto needs the heights of a force map, and a stack has none")
    probe = _probe_choice(sample).resolve(None)
    kind = sample.modulus and sample.modulus.lower()
    check_choice("kind of modulus", kind, (None, "young", "shear") if probe.exponent == 1 else (None, "young"))
    protocol = Protocol(
        probe, stack.test, stack.load, material.ramp, stack.frame_time, stack.first_frame, material.unit
    )
    imaging = _imaging(stack, kind or ("unstated" if probe.bonded else "young"))
    fitting = {
        "method": material.method.lower(),
        "model": material.model,
        "reference_time": _si(material.reference_time, "time"),
        "baseline": (stack.baseline or "").lower().replace(",", " ").split(),
        "pool": stack.pool,
    }
    return fit_printing.print_image(fit_stack(path, protocol, imaging, fitting, run))


def _fit_own_model(
    files: list[Path], material: ModelOptions, options: StackOptions | CurveFileOptions, run: "Run"
) -> bool:
    from fitgym.lab.own_models.loading import OwnModel
    from fitgym.lab.own_models.tables import fit_tables
    from fitgym.lab.stacks.imaging import fit_stack

    own = OwnModel.load(material.model)
    method = material.method.lower()
    if isinstance(options, StackOptions):
        fitting = {"method": method, "pool": options.pool}
        return fit_printing.print_image(fit_stack(files[0], own, _imaging(options, None), fitting, run))
    fits = fit_tables(files, own, method, options.plots, run)
    fit_printing.print_own_fits(fits, own.model)
    return bool((fits["status"] == "failed").any())


def _imaging(stack: StackOptions, modulus_kind: str | None) -> "Imaging":
    from fitgym.lab.stacks.imaging import Imaging

    pixel_size = _si(stack.pixel_size, "length")
    return Imaging(stack.time_axis, stack.variable, pixel_size, stack.background, stack.regions, modulus_kind)


def _probe_choice(sample: ProbeOptions) -> "ProbeChoice":
    from fitgym.lab.probe_choice import ProbeChoice

    return ProbeChoice(
        name=sample.probe and sample.probe.lower(),
        radius=_si(sample.radius, "length"),
        angle=_si(sample.angle, "angle"),
        poisson=sample.poisson,
        thickness=None if _is_automatic(sample.thickness) else _si(sample.thickness, "length"),
        area=_si(sample.area, "area"),
        length=_si(sample.length, "length"),
    )


def _is_automatic(thickness: str | None) -> bool:
    return thickness is not None and thickness.lower() == "auto"


def _refuse(flags: list[str], reason: str) -> None:
    if flags:
        raise ValueError(f"{flags[0]} {reason}")


def _si(text: str | None, quantity: str) -> float | None:
    return None if text is None else parse_quantity(text, quantity)


def example(folder: Annotated[Path, typer.Argument(help="Where to write the study.")]) -> None:
    """Write a small simulated study of two groups of cells, to try fitgym fit on."""
    from fitgym.lab.example import RADIUS, write_example

    typer.echo(f"Wrote {write_example(folder)} simulated curves to {folder}. Fit them with:")
    options = f"--probe sphere --radius {RADIUS * 1e6:g}um --reference-time 1s --out results"
    typer.echo(f"fitgym fit {shlex.quote(str(folder))} {options}")
