"""The options of `fitgym fit`, in groups."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from fitgym.cli.options import Overwrite
from fitgym.cli.settings_file import take_defaults


def _in_panel(panel: str, help_: str, **more: Any) -> Any:
    return typer.Option(help=help_, rich_help_panel=panel, **more)


_probe = partial(_in_panel, "The probe and the sample")
_model = partial(_in_panel, "The model")
_curves = partial(_in_panel, "For instruments' files and tables")
_stack = partial(_in_panel, "For a stack of images")


@dataclass(frozen=True)
class ProbeOptions:
    probe: Annotated[
        str | None,
        _probe(
            "sphere (Hertz's law), bead (Sneddon's, exact at any depth), cone, pyramid (four-sided), "
            "three-sided-pyramid, flat-punch or plate. By default the file's, or a plate for strain and stress."
        ),
    ] = None
    radius: Annotated[str | None, _probe("Of a sphere, bead or flat punch, or of a rounded apex, such as 5um.")] = None
    angle: Annotated[
        str | None, _probe("Between the axis and a cone's side, or a pyramid's face (not its edge), such as 22deg.")
    ] = None
    thickness: Annotated[
        str | None, _probe("Of a thin sample on a rigid base, such as 3um; or auto, for a map with bare substrate.")
    ] = None
    poisson: Annotated[float, _probe("The sample's Poisson ratio.")] = 0.5
    area: Annotated[str | None, _probe("Of a whole sample on a test frame, across the load, such as 50mm2.")] = None
    length: Annotated[str | None, _probe("Of that sample, along the load, such as 3mm.")] = None
    modulus: Annotated[str | None, _probe("young or shear, where a file of strain and stress does not say.")] = None


@dataclass(frozen=True)
class ModelOptions:
    model: Annotated[
        str,
        _model(
            "kvfd, power-law, sls (the standard linear solid), zener (fractional), or file.py:name, a fitgym.Model."
        ),
    ] = "kvfd"
    method: Annotated[str, _model("bayes or least-squares; for kvfd or your own model also dqmp or q-learning.")] = (
        "bayes"
    )
    reference_time: Annotated[
        str | None, _model("When E_ref and alpha_ref are taken, such as 1s. By default a tenth of a typical test.")
    ] = None
    ramp: Annotated[
        str | None, _model("How long the load took to rise, such as 0.25s: for a stack, or a table that begins after.")
    ] = None
    unit: Annotated[
        str | None, _model("Of a stack's values, such as nN; or what a table leaves out, such as s,Pa.")
    ] = None


@dataclass(frozen=True)
class CurveFileOptions:
    spring_constant: Annotated[str | None, _curves("Such as 0.05N/m. By default the file's.")] = None
    sensitivity: Annotated[str | None, _curves("Such as 50nm/V. By default the file's.")] = None
    columns: Annotated[str | None, _curves("A table's, in order: 'time (s),stress (Pa),strain'.")] = None
    start: Annotated[str | None, _curves("Fit no samples before this time. They still count as history.")] = None
    end: Annotated[str | None, _curves("Leave out samples after this time, such as 5s.")] = None
    zener: Annotated[bool, _curves("Fit the fractional Zener model too, and say which fits better.")] = False
    use_poor_fits: Annotated[bool, _curves("Count poor fits in a study's groups.")] = False
    plots: Annotated[int, _curves("The most curves to draw.", min=0)] = 16


@dataclass(frozen=True)
class StackOptions:
    test: Annotated[str | None, _stack("creep, relaxation or load-unload.")] = None
    load: Annotated[str | None, _stack("What the ramp rises to, such as 800Pa, 5nN, 2um or 3%.")] = None
    frame_time: Annotated[str | None, _stack("Between frames, such as 40ms. By default the file's.")] = None
    first_frame: Annotated[str | None, _stack("After the ramp begins. By default one frame time.")] = None
    time_axis: Annotated[str | None, _stack("first or last. By default the file's, or else last in .npy.")] = None
    variable: Annotated[str | None, _stack("Which one of a NetCDF file.")] = None
    pixel_size: Annotated[str | None, _stack("Such as 0.2mm. By default the file's.")] = None
    baseline: Annotated[str | None, _stack("What to fit with each curve: offset, drift or offset,drift.")] = None
    pool: Annotated[int, _stack("Average each curve with the alike ones up to this many pixels away.")] = 0
    background: Annotated[Path | None, _stack("A picture to lay the images over.")] = None
    regions: Annotated[Path | None, _stack("An image with two values besides 0, whose regions are compared.")] = None


@dataclass(frozen=True)
class RunOptions:
    settings: Annotated[
        Path | None, typer.Option(help="Repeat a run from its settings.json.", callback=take_defaults, is_eager=True)
    ] = None
    overwrite: Overwrite = False
    workers: Annotated[int | None, typer.Option(min=1, help="Cores to use. By default all.")] = None
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler to fit on.")] = None


def given(group: Any, *allowed: str) -> list[str]:
    """The flags in a group that do not have their defaults, but for the `allowed` fields."""
    changed = [each.name for each in fields(group) if getattr(group, each.name) != each.default]
    return [f"--{name.replace('_', '-')}" for name in changed if name not in allowed]


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """For Typer, which wants one parameter for each option. The command gets each dataclass whole."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {each.name: each.annotation for each in parameters if is_dataclass(each.annotation)}
    flat = [each for each in parameters if each.name not in groups]
    flat += [each for group in groups.values() for each in inspect.signature(group).parameters.values()]

    @wraps(command)
    def flattened(**options: Any) -> None:
        grouped = {
            name: group(**{each.name: options.pop(each.name) for each in fields(group)})
            for name, group in groups.items()
        }
        command(**options, **grouped)

    flattened.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    flattened.__annotations__ = {each.name: each.annotation for each in flat}
    return flattened
