"""From a trace to the machine's instructions, and running them.

Instructions depend only on which operations a function does. Its constants, such as x and its globals, are read from
each new trace, so a compiled function cannot go stale.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fitgym.common.arrays import Floats, Ints
from fitgym.common.priors import Prior
from fitgym.solvers.fitting.compiled import machine
from fitgym.solvers.fitting.compiled.expressions import ARRAY, FORMULAS, NUMBER, PARAMETER, POWERS, SCALAR, Graph, Node
from fitgym.solvers.fitting.lanes import WIDTH
from fitgym.solvers.fitting.tracing import Trace

Outline = tuple[tuple[Any, ...], ...]
"""A trace's operations with their operands: a value's number, "scalar", "array", None, or an exponent in a tuple."""
NO_RESIDUALS = np.empty((0, 0))
NO_JACOBIAN = np.empty((0, 0, 0))


class _Code(NamedTuple):
    instructions: Ints
    outputs: Ints
    scratch_size: int


class _Assembled(NamedTuple):
    values: _Code
    derivatives: _Code
    numbers: list[float]
    """The formulas' own constants, which follow the trace's scalars."""


@dataclass
class Program:
    """A compiled function with its constants. Threads may share it."""

    assembled: _Assembled
    scalars: Floats
    arrays: Floats
    prior: Prior | None = None
    """If there is one, parameters are given in its unit box."""

    def in_unit_box(self, prior: Prior) -> Program:
        return replace(self, prior=prior)

    def run(
        self,
        params: Floats,
        rows: Ints,
        data: Floats,
        weights: Floats,
        residuals: Floats = NO_RESIDUALS,
        jacobian: Floats = NO_JACOBIAN,
    ) -> Floats:
        """The sums of squares (N,). The arguments are those of `machine.run`, and C-contiguous."""
        instructions, outputs, size = self.assembled.values if jacobian is NO_JACOBIAN else self.assembled.derivatives
        residual_ss = np.empty(len(params))
        if self.prior is not None:
            params = self.prior.from_unit(params)
        machine.run(
            instructions,
            outputs,
            self.scalars,
            self.arrays,
            params,
            rows,
            data,
            weights,
            residuals,
            jacobian,
            residual_ss,
            np.empty(size),
        )
        if self.prior is not None and jacobian is not NO_JACOBIAN:
            jacobian *= self.prior.slopes(params)[:, :, None]
        return residual_ss

    def curves(self, params: Floats) -> Floats:
        curves = np.empty((len(params), self.arrays.shape[1]))
        zeros = np.zeros((1, curves.shape[1]))
        self.run(np.array(params, order="C"), np.zeros(len(params), np.int64), zeros, zeros - 1, curves)
        return curves

    def jacobians(self, params: Floats) -> Floats:
        """The derivatives (N, k, samples) of the curves."""
        samples = self.arrays.shape[1]
        jacobian = np.empty((*params.shape, samples))
        rows = np.zeros(len(params), np.int64)
        residuals = np.empty((len(params), samples))
        self.run(np.array(params, order="C"), rows, np.zeros((1, samples)), unit_weights(samples), residuals, jacobian)
        return jacobian


def unit_weights(samples: int) -> Floats:
    """(1, samples). This takes a third of the time of `np.ones`, which shows in the fit of a single curve."""
    weights = np.empty((1, samples))
    weights.fill(1.0)
    return weights


def compile_trace(trace: Trace, samples: int) -> Program | None:
    """None if the function does an operation that the machine lacks, or works on other than real numbers."""
    outline = []
    scalars = []
    arrays = []
    for operation, operands in trace.operations:
        if operation not in FORMULAS:
            return None
        entry: list[Any] = [operation]
        for operand in operands:
            if isinstance(operand, NDArrayOperatorsMixin):
                entry.append(operand.number)  # type: ignore[attr-defined]
            elif operand is None:
                entry.append(None)
            elif type(operand) not in (float, int) and np.iscomplexobj(operand):
                return None
            elif type(operand) is np.ndarray and operand.size != 1:
                if operand.shape != (samples,) or operand.dtype.kind not in "fiub":
                    return None
                entry.append("array")
                arrays.append(operand)
            else:
                number = float(operand.item() if type(operand) is np.ndarray else operand)
                if len(entry) == 2 and operation in POWERS:
                    entry.append((number,))
                else:
                    entry.append("scalar")
                    scalars.append(number)
        outline.append(tuple(entry))
    assembled = _assemble(tuple(outline), trace.parameters, trace.result)
    return Program(assembled, np.array(scalars + assembled.numbers), np.array(arrays, np.float64).reshape(-1, samples))


@lru_cache(maxsize=256)
def _assemble(outline: Outline, k: int, result: int) -> _Assembled:
    graph = Graph()
    parameters = [graph.node(PARAMETER, leaf=index) for index in range(k)]
    constants: dict[str, list[Node]] = {"scalar": [], "array": []}

    def node_of(operand: Any) -> Node | None:
        if operand in constants:
            constants[operand].append(
                graph.node(SCALAR if operand == "scalar" else ARRAY, leaf=len(constants[operand]))
            )
            return constants[operand][-1]
        if isinstance(operand, tuple):
            return graph.wrap(operand[0])
        return None if operand is None else values[operand]

    values = parameters.copy()
    for operation, *operands in outline:
        values.append(FORMULAS[operation](*map(node_of, operands)))
    gradient = graph.gradient(values[result], parameters)
    numbers = [node for node in _needed(graph, [values[result], *gradient]) if node.operation == NUMBER]
    leaves = [*parameters, *constants["scalar"], *numbers, *constants["array"]]
    return _Assembled(
        _allocate(graph, leaves, [values[result]]),
        _allocate(graph, leaves, [values[result], *gradient]),
        [node.leaf for node in numbers],
    )


def _needed(graph: Graph, outputs: list[Node]) -> list[Node]:
    needed = set(outputs)
    for node in reversed(graph.nodes.values()):
        if node in needed:
            needed.update(node.operands)
    return [node for node in graph.nodes.values() if node in needed]


def _allocate(graph: Graph, leaves: list[Node], outputs: list[Node]) -> _Code:
    """A register is used again once its value has had its last use, so that few are in the cache."""
    steps = [node for node in _needed(graph, outputs) if node.operands]
    last_users = {operand: node for node in steps for operand in node.operands}
    registers = {leaf: index for index, leaf in enumerate(leaves)}
    count = len(leaves)
    free: list[int] = []
    instructions = np.zeros((len(steps), 5), np.int64)
    for instruction, node in zip(instructions, steps, strict=True):
        for operand in dict.fromkeys(node.operands):
            if operand.operands and last_users[operand] is node and operand not in outputs:
                free.append(registers[operand])
        if not free:
            free.append(count)
            count += 1
        registers[node] = free.pop()
        fields = [node.operation, registers[node], *(registers[operand] for operand in node.operands)]
        instruction[: len(fields)] = fields
    return _Code(instructions, np.array([registers[node] for node in outputs]), count * machine.REGISTER + WIDTH)
