"""A function as a graph of the machine's operations, and its derivatives by the chain rule."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from fitgym.solvers.fitting.compiled import machine

PARAMETER, SCALAR, ARRAY, NUMBER = range(-4, 0)
"""The leaves. The constants of a trace are given with each run, and the numbers of a formula are part of it."""
_LARGEST_MULTIPLIED_POWER = 16


class Node:
    """A value in a `Graph`. Arithmetic on it adds nodes, except those that multiply by 1 or add 0."""

    def __init__(self, graph: Graph, operation: int, operands: tuple[Node, ...], leaf: float) -> None:
        self.graph = graph
        self.operation = operation
        self.operands = operands
        self.leaf = leaf
        """A leaf's index among its kind, or a number's value."""

    def equals(self, number: float) -> bool:
        return self.operation == NUMBER and self.leaf == number

    def apply(self, operation: int, *others: Operand) -> Node:
        return self.graph.node(operation, (self, *map(self.graph.wrap, others)))

    def where(self, chosen: Operand, otherwise: Operand) -> Node:
        if self.equals(1) or self.graph.wrap(chosen) is self.graph.wrap(otherwise):
            return self.graph.wrap(chosen)
        return self.apply(machine.WHERE, chosen, otherwise)

    def __add__(self, other: Operand) -> Node:
        other = self.graph.wrap(other)
        if self.equals(0) or other.equals(0):
            return self if other.equals(0) else other
        return self.apply(machine.ADD, other)

    def __sub__(self, other: Operand) -> Node:
        return self if self.graph.wrap(other).equals(0) else self.apply(machine.SUBTRACT, other)

    def __mul__(self, other: Operand) -> Node:
        other = self.graph.wrap(other)
        if self.equals(0) or other.equals(1):
            return self
        if self.equals(1) or other.equals(0):
            return other
        return self.apply(machine.MULTIPLY, other)

    def __truediv__(self, other: Operand) -> Node:
        return self if self.equals(0) else self.apply(machine.DIVIDE, other)

    def __neg__(self) -> Node:
        return self * -1

    def __rsub__(self, other: float) -> Node:
        return self.graph.wrap(other) - self

    def __rtruediv__(self, other: float) -> Node:
        return self.graph.wrap(other) / self

    def __lt__(self, other: Operand) -> Node:
        return self.apply(machine.LESS, other)

    def __gt__(self, other: Operand) -> Node:
        return self.graph.wrap(other) < self


Operand = Node | float


class Graph:
    """Holds each distinct node once, after its operands."""

    def __init__(self) -> None:
        self.nodes: dict[tuple[int, tuple[Node, ...], float], Node] = {}

    def node(self, operation: int, operands: tuple[Node, ...] = (), leaf: float = 0) -> Node:
        return self.nodes.setdefault((operation, operands, leaf), Node(self, operation, operands, leaf))

    def wrap(self, operand: Operand) -> Node:
        return operand if isinstance(operand, Node) else self.node(NUMBER, leaf=float(operand))

    def gradient(self, result: Node, parameters: list[Node]) -> list[Node]:
        """In reverse mode, whose cost does not grow with the number of parameters."""
        zero = self.wrap(0)
        varying = set(parameters)
        for node in self.nodes.values():
            if not varying.isdisjoint(node.operands):
                varying.add(node)
        effects = {result: self.wrap(1)}
        for node in reversed(list(self.nodes.values())):
            if node not in effects or node.operation not in _CHAIN_RULES:
                continue
            passed_on = _CHAIN_RULES[node.operation](effects[node], node, *node.operands)
            for operand, effect in zip(node.operands, passed_on, strict=True):
                if operand in varying and not effect.equals(0):
                    effects[operand] = (
                        effects[operand].apply(machine.ADD_SLOPES, effect) if operand in effects else effect
                    )
        return [effects.get(parameter, zero) for parameter in parameters]


def _exp(a: Node) -> Node:
    return a.apply(machine.EXP)


def _log(a: Node) -> Node:
    return a.apply(machine.LOG)


def _sqrt(a: Node) -> Node:
    return a.apply(machine.SQRT)


def _equal(a: Node, b: Operand) -> Node:
    return a.apply(machine.EQUAL, b)


def _bell(a: Node) -> Node:
    """The derivative of erf."""
    return _exp(-(a * a)) * (2 / math.sqrt(math.pi))


# From the function's derivative by a node, the node and its operands: what the derivative by each operand gains.
_CHAIN_RULES: dict[int, Callable[..., tuple[Node, ...]]] = {
    machine.ADD: lambda effect, y, a, b: (effect, effect),
    machine.SUBTRACT: lambda effect, y, a, b: (effect, -effect),
    machine.MULTIPLY: lambda effect, y, a, b: (effect * b, effect * a),
    machine.DIVIDE: lambda effect, y, a, b: (effect / b, -(effect / b) * y),
    machine.EXP: lambda effect, y, a: (effect * y,),
    machine.EXPM1: lambda effect, y, a: (effect * (y + 1),),
    machine.LOG: lambda effect, y, a: (effect / a,),
    machine.LOG1P: lambda effect, y, a: (effect / (a + 1),),
    machine.SIN: lambda effect, y, a: (effect * a.apply(machine.COS),),
    machine.COS: lambda effect, y, a: (-effect * a.apply(machine.SIN),),
    machine.SQRT: lambda effect, y, a: (effect / (y + y),),
    machine.ABS: lambda effect, y, a: ((a < 0).where(-effect, effect),),
    machine.WHERE: lambda effect, y, test, a, b: (effect * 0, test.where(effect, 0), test.where(0, effect)),
    machine.POWER: lambda effect, y, a, b: (effect * b * a.apply(machine.POWER, b - 1), effect * y * _log(a)),
    machine.ARCTAN2: lambda effect, y, a, b: (effect * b / (a * a + b * b), -effect * a / (a * a + b * b)),
    machine.ERF: lambda effect, y, a: (effect * _bell(a),),
    machine.ERFC: lambda effect, y, a: (-effect * _bell(a),),
}


def _power(base: Node, exponent: Node) -> Node:
    if exponent.operation == ARRAY:  # As in `ratio**n`, where the base may be negative.
        return base.apply(machine.POWER, exponent)
    if exponent.operation != NUMBER:
        return _exp(exponent * _log(base))
    size = abs(exponent.leaf)
    if size > _LARGEST_MULTIPLIED_POWER and size % 1 == 0:
        return base.apply(machine.POWER, exponent)
    if size > _LARGEST_MULTIPLIED_POWER or size % 0.5 != 0:
        return _exp(exponent * _log(base))
    product = _sqrt(base) if size % 1 else base.graph.wrap(1)
    for _ in range(int(size)):
        product = product * base
    return product if exponent.leaf >= 0 else 1 / product


def _maximum(a: Node, b: Node) -> Node:
    return (a < b).where(b, _equal(b, b).where(a, b))  # NaN wins, as in NumPy.


def _minimum(a: Node, b: Node) -> Node:
    return (a > b).where(b, _equal(b, b).where(a, b))


def _clip(a: Node, low: Node | None, high: Node | None) -> Node:
    raised = a if low is None else _maximum(a, low)
    return raised if high is None else _minimum(raised, high)


def _tanh(a: Node) -> Node:
    excess = ((a > 20).where(20, a) * 2).apply(machine.EXPM1)  # From 20 on, tanh rounds to 1.
    return excess / (excess + 2)


def _sinc(a: Node) -> Node:
    return _equal(a, 0).where(1, (a * math.pi).apply(machine.SIN) / (a * math.pi))


def _plain(operation: int) -> Callable[..., Node]:
    return lambda a, *others: a.apply(operation, *others)


POWERS = (np.power, np.float_power)
FORMULAS: dict[Any, Callable[..., Node]] = {
    np.add: lambda a, b: a + b,
    np.subtract: lambda a, b: a - b,
    np.multiply: lambda a, b: a * b,
    np.divide: lambda a, b: a / b,
    np.negative: lambda a: -a,
    np.positive: lambda a: a,
    np.square: lambda a: a * a,
    np.reciprocal: lambda a: 1 / a,
    **dict.fromkeys(POWERS, _power),
    np.sqrt: _sqrt,
    np.hypot: lambda a, b: _sqrt(a * a + b * b),
    np.exp: _exp,
    np.exp2: lambda a: _exp(a * math.log(2)),
    np.expm1: _plain(machine.EXPM1),
    np.log: _log,
    np.log2: lambda a: _log(a) / math.log(2),
    np.log10: lambda a: _log(a) / math.log(10),
    np.log1p: _plain(machine.LOG1P),
    np.sin: _plain(machine.SIN),
    np.cos: _plain(machine.COS),
    np.tan: lambda a: a.apply(machine.SIN) / a.apply(machine.COS),
    np.sinc: _sinc,
    np.arctan: lambda a: a.apply(machine.ARCTAN2, 1),
    np.arctan2: _plain(machine.ARCTAN2),
    np.arcsin: lambda a: a.apply(machine.ARCTAN2, _sqrt((1 - a) * (a + 1))),
    np.arccos: lambda a: _sqrt((1 - a) * (a + 1)).apply(machine.ARCTAN2, a),
    np.deg2rad: lambda a: a * (math.pi / 180),
    np.radians: lambda a: a * (math.pi / 180),
    np.sinh: lambda a: (a.apply(machine.EXPM1) - (-a).apply(machine.EXPM1)) * 0.5,
    np.cosh: lambda a: (_exp(a) + _exp(-a)) * 0.5,
    np.tanh: _tanh,
    np.absolute: _plain(machine.ABS),
    np.fabs: _plain(machine.ABS),
    np.sign: lambda a: (a > 0) - (a < 0),
    np.floor: _plain(machine.FLOOR),
    np.heaviside: lambda a, b: _equal(a, 0).where(b, a > 0),
    np.maximum: _maximum,
    np.minimum: _minimum,
    np.clip: _clip,
    np.where: lambda test, a, b: test.where(a, b),
    np.less: lambda a, b: a < b,
    np.greater: lambda a, b: a > b,
    np.less_equal: _plain(machine.LESS_EQUAL),
    np.greater_equal: lambda a, b: b.apply(machine.LESS_EQUAL, a),
    np.equal: _equal,
    np.not_equal: lambda a, b: 1 - _equal(a, b),
    **dict.fromkeys((np.bitwise_and, np.logical_and), lambda a, b: a.where(b.where(1, 0), 0)),
    **dict.fromkeys((np.bitwise_or, np.logical_or), lambda a, b: a.where(1, b.where(1, 0))),
    **dict.fromkeys((np.invert, np.logical_not), lambda a: _equal(a, 0)),
    special.erf: _plain(machine.ERF),
    special.erfc: _plain(machine.ERFC),
    special.ndtr: lambda a: (a * -math.sqrt(0.5)).apply(machine.ERFC) * 0.5,
    special.expit: lambda a: 1 / (_exp(-a) + 1),
}
"""The functions that can be compiled."""
