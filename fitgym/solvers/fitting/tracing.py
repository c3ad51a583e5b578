"""A user's function as the list of elementwise operations that it does on its parameters.

Such a list can be run for many parameter sets at once, and in threads, without calling the function again. A
function that does anything else with a parameter, such as branch on it or take a maximum, has no such list.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fitgym.common.arrays import Floats

_ELEMENTWISE_FUNCTIONS: tuple[Any, ...] = (np.where, np.clip, np.sinc)
_MOST_OPERATIONS = 10_000


@dataclass
class Trace:
    """Values are numbered as they arise, the parameters first."""

    parameters: int
    operations: list[tuple[Callable[..., Any], list[Any]]] = field(default_factory=list)
    """Each with its operands, which are constants or `_Traced` values."""
    last_uses: dict[int, int] = field(default_factory=dict)
    result: int = 0
    refused: bool = False

    def __call__(self, params: Floats) -> Any:
        """The function's values for parameters (N, k)."""
        values = dict(enumerate(params.T.copy()[:, :, None]))
        for number, (operation, operands) in enumerate(self.operations, self.parameters):
            values[number] = operation(*(values[each.number] if type(each) is _Traced else each for each in operands))
            for each in operands:
                if type(each) is _Traced and self.last_uses[each.number] == number and each.number != self.result:
                    values.pop(each.number, None)
        return values[self.result]


def trace(function: Callable[..., Any], x: Any, parameters: int) -> Trace | None:
    """None unless `function(x, *params)` is elementwise in its parameters."""
    recorded = Trace(parameters)
    try:
        result = function(x, *(_Traced(recorded, number) for number in range(parameters)))
    except Exception:  # Whatever the reason, the function is then called with plain numbers.
        return None
    if recorded.refused or type(result) is not _Traced:
        return None
    recorded.result = result.number
    return recorded


class _Traced(NDArrayOperatorsMixin):
    """A parameter, or a value that depends on one."""

    def __init__(self, recorded: Trace, number: int) -> None:
        self._trace = recorded
        self.number = number

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> _Traced:
        in_place = set(options) == {"out"} and options["out"][0] is operands[0]  # As in `total += term`.
        if method != "__call__" or ufunc.nout != 1 or ufunc.signature or (options and not in_place):
            self._refuse()
        return self._record(ufunc, operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> _Traced:
        if function not in _ELEMENTWISE_FUNCTIONS or options or (function is np.where and len(operands) != 3):
            self._refuse()
        return self._record(function, operands)

    def _record(self, operation: Callable[..., Any], operands: Any) -> _Traced:
        recorded = self._trace
        number = recorded.parameters + len(recorded.operations)
        kept = []
        for operand in operands:
            if type(operand) is _Traced and operand._trace is recorded:
                recorded.last_uses[operand.number] = number
            elif type(operand) is np.ndarray and operand.ndim <= 1:
                operand = operand.copy()
            elif not isinstance(operand, int | float | complex | np.generic | None):
                self._refuse()
            kept.append(operand)
        if number > _MOST_OPERATIONS:
            self._refuse()
        recorded.operations.append((operation, kept))
        return _Traced(recorded, number)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        self._trace.refused = True  # The function may catch the error and go on.
        raise TypeError("the function is not elementwise in its parameters")

    __array__ = __bool__ = __float__ = __int__ = __index__ = __complex__ = _refuse
