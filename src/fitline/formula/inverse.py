"""Undoing the arithmetic on one column: from log(x + 1) back to x."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitline.formula.expression import Expression
from fitline.formula.operations import Operation

Floats = NDArray[np.float64]


class _Undo(NamedTuple):
    """The inverse of one operation, and the values that the operation can give."""

    apply: Callable[[Floats], Floats]
    gives: Literal["any", "positive", "nonzero"] = "any"


_FUNCTIONS: dict[np.ufunc, _Undo] = {
    np.negative: _Undo(np.negative),
    np.log: _Undo(np.exp),
    np.log2: _Undo(np.exp2),
    np.log10: _Undo(lambda values: 10.0**values),
    np.log1p: _Undo(np.expm1),
    np.exp: _Undo(np.log, "positive"),
    np.sqrt: _Undo(np.square, "positive"),
}


@dataclass(frozen=True)
class Inverse:
    """Gives the column's values from the expression's, and NaN for a value that the expression never takes."""

    steps: tuple[_Undo, ...]

    def __call__(self, values: Floats) -> Floats:
        return self.with_interval(values, values, values)[0]

    @np.errstate(all="ignore")
    def with_interval(self, values: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
        """The column's values, with their limits in order.

        An interval is cut to what the expression can give. Across a pole, as of 1/x, the value's side is kept.
        """
        for undo, gives in self.steps:
            if gives == "positive":
                values = np.where(values < 0, np.nan, values)
                lower, upper = np.maximum(lower, 0.0), np.where(upper < 0, np.nan, upper)
            elif gives == "nonzero":
                is_negative = np.signbit(values)
                lower = np.where(~is_negative & (lower <= 0), 0.0, lower)
                upper = np.where(is_negative & (upper >= 0), -0.0, upper)
            values, ends = undo(values), (undo(lower), undo(upper))
            lower, upper = np.minimum(*ends), np.maximum(*ends)
        return values, lower, upper


@np.errstate(all="ignore")
def inverse_of(expression: Expression) -> Inverse | None:
    """None unless one column appears once, and no two of its values give the same result, as in abs(x)."""
    if sum(isinstance(step, str) for step in expression.steps) != 1:
        return None
    stack: list[float | None] = []  # constants, and None for the part that holds the column
    steps: list[_Undo] = []
    for step in expression.steps:
        if isinstance(step, Operation):
            return None
        if not isinstance(step, np.ufunc):
            stack.append(None if isinstance(step, str) else step)
            continue
        operands = stack[-step.nin :]
        if None not in operands:
            stack[-step.nin :] = [float(step(*np.array(operands)))]
            continue
        undo = _FUNCTIONS.get(step) if step.nin == 1 else _undo_operator(step, *operands)
        if undo is None:
            return None
        steps.append(undo)
        stack[-step.nin :] = [None]
    return Inverse(tuple(reversed(steps)))


def _undo_operator(operator: np.ufunc, left: float | None, right: float | None) -> _Undo | None:
    """One operand is a constant, and the other is None."""
    column_first = left is None
    constant = right if column_first else left
    assert constant is not None
    if operator is np.add:
        return _Undo(lambda values: values - constant)
    if operator is np.subtract:
        return _Undo(lambda values: values + constant if column_first else constant - values)
    if constant == 0:
        return None
    if operator is np.multiply:
        return _Undo(lambda values: values / constant)
    if operator is np.divide and column_first:
        return _Undo(lambda values: values * constant)
    if operator is np.divide:
        return _Undo(lambda values: constant / values, "nonzero")
    return _undo_power(constant) if column_first else _undo_exponential(constant)


def _undo_power(power: float) -> _Undo | None:
    if power % 2 == 0:
        return None
    if power % 2 == 1:
        return _Undo(
            lambda values: np.copysign(np.abs(values) ** (1 / power), values),
            "any" if power > 0 else "nonzero",
        )
    return _Undo(lambda values: values ** (1 / power), "positive")


def _undo_exponential(base: float) -> _Undo | None:
    if base < 0 or base == 1:
        return None
    return _Undo(lambda values: np.log(values) / np.log(base), "positive")
