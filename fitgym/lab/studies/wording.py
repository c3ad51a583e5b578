"""A study's answer in words."""

import math
from collections.abc import Mapping
from typing import Any


def number(value: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return "\N{EN DASH}" if math.isnan(value) else "\N{INFINITY}"
    return f"{float(f'{value:.{digits}g}'):,g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def verdict(contrast: Mapping[Any, Any]) -> str:
    """For one row of the contrasts."""
    group = contrast["group"]
    reference = contrast["reference"]
    if math.isnan(contrast["E_ref_ratio"]):
        return f"{group} and {reference} cannot be compared: {contrast['message']}."
    ratio = f"{group} is {number(contrast['E_ref_ratio'])} times as stiff as {reference}"
    if math.isnan(contrast["E_ref_p"]):
        return f"{ratio}, which may be chance: {contrast['message'] or 'the replicates do not vary'}."
    interval = f"95% interval {number(contrast['E_ref_ratio_low'])} to {number(contrast['E_ref_ratio_high'])}"
    p_value = f"p = {number(contrast['E_ref_p'], 2)}"
    if contrast["E_ref_p_holm"] != contrast["E_ref_p"]:
        p_value += f", or {number(contrast['E_ref_p_holm'], 2)} allowing for the number of pairs"
    doubt = ", so the data show no clear difference" if contrast["E_ref_p_holm"] >= 0.05 else ""
    return f"{ratio} ({interval}, {p_value}){doubt}."
