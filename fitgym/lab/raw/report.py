"""One HTML page that needs no other file, and no network."""

import base64
import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup

from fitgym.common.version import __version__
from fitgym.estimation.raw.rows import CurveOptions
from fitgym.kvfd.materials import material_named
from fitgym.lab.results import MODULUS_NAMES
from fitgym.lab.studies.groups import USABLE, Study
from fitgym.lab.studies.wording import number, verdict

REPORT = "report.html"
_MOST_ROWS = 50_000
_MOST_MAPS = 24
_MODELS = {"power law": "r2_power_law", "elastic": "r2_elastic", "fractional Zener": "r2_zener"}
_UNITS = {"E": " (Pa)", "t": " (s)"}  # By a parameter's first letter.


@dataclass
class Contents:
    fits: pd.DataFrame
    options: CurveOptions
    given: dict[str, Any]
    """The command's options."""
    passed_over: list[Path]
    use_poor_fits: bool
    study: Study | None = None
    groups_picture: Path | None = None
    maps: list[tuple[str, Path]] = field(default_factory=list)
    pictures: dict[str, list[tuple[dict[str, Any], Path]]] = field(default_factory=dict)


def write_report(path: Path, contents: Contents) -> None:
    here = Path(__file__).parent
    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(here), autoescape=True, trim_blocks=True)
    pages.filters |= {"number": number, "verdict": verdict, "embedded": _embedded}
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    fits = contents.fits
    fitted = fits[fits["status"] != "failed"]
    material = material_named(contents.options.model)
    compared = {material.label: "r2"} | {label: key for label, key in _MODELS.items() if label != material.label}
    script = (here / "report.js").read_text(encoding="utf-8")
    page = pages.get_template("report.html.jinja").render(
        vars(contents),
        version=__version__,
        material=material,
        statuses=fits["status"].value_counts().to_dict(),
        usable=fits[fits["status"].isin(USABLE)],
        kinds=[MODULUS_NAMES[kind] for kind in fitted["modulus_kind"].unique()],
        tests=list(fitted["test"].unique()),
        causes=fits["message"][fits["status"] == "failed"].value_counts().to_dict(),
        models={label: fitted[key].median() for label, key in compared.items() if len(fitted) and key in fits},
        table=_table(fits[:_MOST_ROWS], material.parameters),
        most_maps=_MOST_MAPS,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    path.write_text(page, encoding="utf-8", errors="replace", newline="\n")


def _table(fits: pd.DataFrame, parameters: tuple[str, ...]) -> list[dict[str, Any]]:
    """By column: its title, its values, and any interval's ends. Columns without a value are left out."""
    titles = {"group": "Group", "replicate": "Replicate", "file": "File", "name": "Name", "curve": "Curve"}
    titles |= {"row": "Row", "column": "Column", "status": "Status", "E_ref": "E_ref (Pa)", "alpha_ref": "alpha_ref"}
    titles |= {name: name + _UNITS.get(name[0], "") for name in parameters}
    titles |= {"r2": "R²", "test": "Test", "max_depth": "Depth (m) or strain", "thickness": "Thickness (m)"}
    titles |= {"suggested_thickness": "Suggested thickness (m)", "E_elastic": "Elastic E (Pa)"}
    titles |= {"better_model": "Fits better", "message": "Message"}
    if fits["modulus_kind"].nunique() > 1:
        titles["modulus_kind"] = "Kind of modulus"
    columns = []
    for name in [name for name in titles if name in fits and (fits[name].notna() & (fits[name] != "")).any()]:
        column = {"name": name, "title": titles[name], "isText": fits[name].dtype == object}
        # Alone, these values mean nothing where tau is open.
        hidden = fits["status"].eq("tau-unidentified") & (name in parameters and name != "alpha")
        column["values"] = _cells(fits[name].mask(hidden))
        if f"{name}_low" in fits:
            column |= {"low": _cells(fits[f"{name}_low"]), "high": _cells(fits[f"{name}_high"])}
        columns.append(column)
    return columns


def _cells(values: pd.Series[Any]) -> list[Any]:
    if values.dtype == object:
        return values.fillna("").tolist()
    numbers = values.to_numpy(float, na_value=np.nan).clip(-1e300, 1e300).tolist()
    return [float(f"{each:.6g}") if each == each else None for each in numbers]


def _embedded(path: Path) -> str:
    return f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}"
