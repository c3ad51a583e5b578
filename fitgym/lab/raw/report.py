"""One HTML page that needs no other file."""

import base64
import math
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

import jinja2

import fitgym
from fitgym.common.storage import replacing
from fitgym.estimation.raw.rows import Row
from fitgym.kvfd.materials import material_named

REPORT = "report.html"
_MOST_ROWS = 2000
_MODELS = {"power law": "r2_power_law", "elastic": "r2_elastic", "fractional Zener": "r2_zener"}


def write_report(
    path: Path,
    rows: list[Row],
    options: dict[str, Any],
    model: str,
    maps: list[tuple[str, Path]],
    fits: list[tuple[Row, Path]],
) -> None:
    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
    pages.filters |= {"number": _number, "embedded": _embedded, "name": lambda file: Path(file).name}
    fitted = [row for row in rows if row["status"] != "failed"]
    material = material_named(model)
    compared = {material.label: "r2"} | {label: key for label, key in _MODELS.items() if label != material.label}
    page = pages.get_template("report.html.jinja").render(
        version=fitgym.__version__,
        material=material,
        total=len(rows),
        statuses=Counter(row["status"] for row in rows).most_common(),
        fitted=fitted[:_MOST_ROWS],
        fitted_count=len(fitted),
        failed=[row for row in rows if row["status"] == "failed"][:_MOST_ROWS],
        models={
            name: median(row[key] for row in fitted) for name, key in compared.items() if fitted and key in fitted[0]
        },
        options={name: value for name, value in options.items() if value is not None},
        maps=maps,
        fits=fits,
        anchors={(row["file"], row["curve"]): number for number, (row, _) in enumerate(fits, 1)},
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _number(value: float, digits: int = 3) -> str:
    if math.isinf(value):
        return "\N{INFINITY}"
    return f"{float(f'{value:.{digits}g}'):,g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def _embedded(path: Path) -> str:
    return f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}"
