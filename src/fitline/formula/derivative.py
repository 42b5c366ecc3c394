"""An expression's exact derivatives, by reverse-mode automatic differentiation (Griewank and Walther 2008)."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fitline.formula.expression import Expression, Step
from fitline.formula.operations import Floats, HasLevel, Operation


class Node(NamedTuple):
    """A step of an expression, with the places of its operands among the earlier steps."""

    step: Step
    operands: tuple[int, ...]
    names: frozenset[str]  # those that its value depends on


@lru_cache(maxsize=128)
def nodes_of(expression: Expression) -> tuple[Node, ...]:
    """The expression as a tree, whose root is last."""
    nodes: list[Node] = []
    stack: list[int] = []
    for step in expression.steps:
        operands = () if isinstance(step, str | float) else tuple(stack[len(stack) - step.nin :])
        names = frozenset([step] if isinstance(step, str) else [])
        stack[len(stack) - len(operands) :] = [len(nodes)]
        nodes.append(Node(step, operands, names.union(*(nodes[at].names for at in operands))))
    return tuple(nodes)


def _by_base(value: Floats, base: Floats, exponent: Floats) -> Floats:
    slope = np.asarray(value / base)  # far cheaper than a second power
    if not np.all(base):
        np.power(base, exponent - 1, out=slope, where=base == 0)
    return _times(slope, exponent)


# For each operand, the function's slope in it, from the function's value and its operands. None is a slope of 1.
_SLOPES: dict[np.ufunc, tuple[Callable[..., Any] | None, ...]] = {
    np.add: (None, None),
    np.subtract: (None, lambda value, a, b: -1.0),
    np.multiply: (lambda value, a, b: b, lambda value, a, b: a),
    np.divide: (lambda value, a, b: 1 / b, lambda value, a, b: -value / b),
    np.power: (_by_base, lambda value, a, b: _times(value, np.log(a))),
    np.negative: (lambda value, a: -1.0,),
    np.absolute: (lambda value, a: np.sign(a),),
    np.sqrt: (lambda value, a: 0.5 / value,),
    np.exp: (lambda value, a: value,),
    np.log: (lambda value, a: 1 / a,),
    np.log2: (lambda value, a: 1 / math.log(2) / a,),
    np.log10: (lambda value, a: 1 / math.log(10) / a,),
    np.log1p: (lambda value, a: 1 / (1 + a),),
    np.sin: (lambda value, a: np.cos(a),),
    np.cos: (lambda value, a: -np.sin(a),),
    np.tan: (lambda value, a: 1 + value * value,),
    np.arctan: (lambda value, a: 1 / (1 + a * a),),
}


def _times(a: Any, b: Any) -> Floats:
    """Zero times anything is zero, which gives the limit at a dose of 0 and where a logistic curve overflows."""
    product: Floats = np.multiply(a, b)
    if math.isnan(product.min(initial=0.0)):
        return np.where((a == 0) | (b == 0), 0.0, product)
    return product


@np.errstate(all="ignore")
def value_and_gradient(
    expression: Expression,
    lookup: Callable[[str], Any],
    names: Sequence[str],
    has_level: Callable[[str, str], Floats] | None = None,
) -> tuple[Floats, list[Floats]]:
    """The expression's values, and its derivative in each of `names`, which broadcasts against them.

    Where an input is NaN the results mean nothing; `Expression.evaluate` marks such rows.
    """
    nodes = nodes_of(expression)
    values = _values(nodes, lookup, has_level)
    gradient: dict[str, Floats] = {}
    for place, slope in _slopes(nodes, values, names):
        if isinstance(name := nodes[place].step, str):
            gradient[name] = gradient[name] + slope if name in gradient else slope
    return values[-1], [gradient.get(name, np.zeros(())) for name in names]


@np.errstate(all="ignore")
def rounding_scale(expression: Expression, lookup: Callable[[str], Any], names: Sequence[str]) -> Floats:
    """This times the machine's precision is about the error from rounding each step that depends on `names`."""
    nodes = nodes_of(expression)
    values = _values(nodes, lookup, None)
    parts = (np.abs(_times(slope, values[place])) for place, slope in _slopes(nodes, values, names))
    return sum((np.nan_to_num(part, posinf=0.0) for part in parts), np.zeros(()))


def _values(
    nodes: Sequence[Node], lookup: Callable[[str], Any], has_level: Callable[[str, str], Floats] | None
) -> list[Floats]:
    values: list[Floats] = []
    for step, operands, _ in nodes:
        if isinstance(step, str | float):
            values.append(_as_floats(lookup(step) if isinstance(step, str) else step))
        elif isinstance(step, HasLevel):
            assert has_level is not None
            values.append(has_level(step.column, step.level))
        else:
            values.append(step(*[values[at] for at in operands]))
    return values


def _as_floats(given: Any) -> Floats:
    values = np.asarray(given)
    return values if values.dtype == np.longdouble else values.astype(np.float64, copy=False)


def _slopes(
    nodes: Sequence[Node], values: list[Floats], names: Sequence[str]
) -> Iterator[tuple[int, Floats]]:
    """The whole expression's slope in each step that depends on `names`."""
    pending = [(len(nodes) - 1, np.ones(()))]
    while pending:
        place, outer = pending.pop()
        yield place, outer
        step, operands, _ = nodes[place]
        inputs = [values[at] for at in operands]
        if isinstance(step, np.ufunc):
            for at, slope in zip(operands, _SLOPES[step], strict=True):
                if not nodes[at].names.isdisjoint(names):
                    pending.append((at, _times(outer, slope(values[place], *inputs)) if slope else outer))
        elif isinstance(step, Operation) and operands:
            pending.append((operands[0], _times(outer, step.slope(*inputs))))


def is_linear(expression: Expression, names: Collection[str]) -> bool:
    """Whether the expression is a constant plus a multiple of each of these names, as it is written."""
    degrees: list[int] = []  # 2 stands for anything that is not linear
    for step, operands, _ in nodes_of(expression):
        inner = [degrees[at] for at in operands]
        if not operands:
            degrees.append(int(step in names))
        elif step in (np.add, np.subtract, np.negative):
            degrees.append(max(inner))
        elif step is np.multiply or (step is np.divide and not inner[1]):
            degrees.append(sum(inner))
        else:
            degrees.append(2 if any(inner) else 0)
    return degrees[-1] < 2
