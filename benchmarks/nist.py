"""NIST's reference problems for nonlinear regression, from their own files."""

import re
from dataclasses import dataclass

import numpy as np

_NAMES = {name: getattr(np, name) for name in ("exp", "cos", "sin", "arctan", "pi")}
_FORMULA = re.compile(r"(?:[\d.\s()*/+-]|b\d|x\d?|exp|cos|sin|arctan|pi)+")


@dataclass
class Problem:
    name: str
    function: object
    x: np.ndarray
    y: np.ndarray
    starts: np.ndarray
    certified: np.ndarray
    errors: np.ndarray


def load(path):
    text = path.read_text()
    left, formula = re.search(r"^\s*(y|log\[y\])\s*=(.*?)\+\s*e\s*$", text, re.MULTILINE | re.DOTALL).groups()
    formula = " ".join(formula.replace("[", "(").replace("]", ")").split())
    assert _FORMULA.fullmatch(formula)
    values = np.array(re.findall(r"b\d =\s+(\S+)\s+(\S+)\s+(\S+)\s+(\S+)", text), float).T
    y, *x = np.loadtxt(text.rsplit("Data:", 1)[1].splitlines()[1:]).T
    arguments = ", ".join(f"b{number + 1}" for number in range(values.shape[1]))
    function = eval(f"lambda x, {arguments}: {formula.replace('x1', 'x[0]').replace('x2', 'x[1]')}", dict(_NAMES))
    return Problem(path.stem, function, np.squeeze(x), y if left == "y" else np.log(y), values[:2], *values[2:])


def digits(found, certified):
    """The fewest that are right in any value."""
    return float(-np.log10(np.abs(found / certified - 1).max() + 1e-16))
