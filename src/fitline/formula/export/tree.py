"""The exported tree. It is plain tuples, numbers and text, so `json.dumps` gives its JSON form.

A missing operand makes a missing result, except where the table says otherwise.

| node | value |
|---|---|
| a number; None | itself; missing |
| ("number" or "boolean" or "date", column) | the cell: 0 or 1 for a boolean, and days since 1970-01-01 for a date |
| ("year" or "quarter" or "month" or "weekday" or "hour", column) | that part of a date; Monday is 1 |
| ("+" or "*", a, b, ...), ("-" or "/" or "^", a, b), ("negative", a) | arithmetic |
| (function, a) | one of `FUNCTIONS`, or "normal", the standard normal distribution function |
| ("==" or "!=" or "<" or "<=" or ">" or ">=", a, b), ("not", a) | 1 or 0 |
| ("and" or "or", a, b, ...) | 1 or 0, and missing only if the known operands leave it open |
| ("case", condition, value, condition, value, ...) | the value after the first true condition; else missing |
| ("lookup", subject, keys, values, otherwise) | the value at the subject's key; `otherwise` for another key |

A lookup's subject is a tree, with numbers for keys, or ("label", column), with text.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from fitline.errors import FitlineError
from fitline.formula.compiler import FUNCTIONS
from fitline.formula.expression import Expression, Step
from fitline.formula.operations import (
    Bins,
    Compare,
    Connective,
    DatePart,
    HasLevel,
    Not,
    Operation,
    Piecewise,
)

Tree: TypeAlias = float | Sequence[Any] | None

# SQLite, and Python's own stack, allow little more.
MAX_DEPTH = 150

_NAMES: dict[np.ufunc, str] = {function: name for name, function in FUNCTIONS.items()} | {
    np.add: "+",
    np.subtract: "-",
    np.multiply: "*",
    np.divide: "/",
    np.power: "^",
    np.negative: "negative",
}


def tree_of(
    expression: Expression, kinds: Mapping[str, str], constants: Mapping[str, float] | None = None
) -> Tree:
    """`constants` are the values of the names that are not columns, such as a curve's parameters."""
    stack: list[tuple[Tree, int]] = []  # each with its depth
    for step in expression.steps:
        if isinstance(step, str):
            stack.append(
                (float(constants[step]) if constants and step in constants else cell(step, kinds[step]), 0)
            )
        elif isinstance(step, np.ufunc | Operation):
            operands = [stack.pop() for _ in range(step.nin)][::-1]
            tree = _applied(step, [operand for operand, _ in operands])
            is_longer_chain = isinstance(tree, tuple) and tree[0] in ("+", "*", "and", "or") and len(tree) > 3
            depth = max((depth for _, depth in operands), default=0) + (not is_longer_chain)
            if depth > MAX_DEPTH:
                raise FitlineError(
                    f"The formula's arithmetic is nested more than {MAX_DEPTH} deep, too deep to export."
                )
            stack.append((tree, depth))
        else:
            stack.append((step, 0))
    return stack[0][0]


def cell(name: str, kind: str) -> Tree:
    return (kind if kind in ("boolean", "date") else "number", name)


def total(parts: Iterable[Tree]) -> Tree:
    return _chained("+", [part for part in parts if part != 0], 0.0)


def product(parts: Iterable[Tree]) -> Tree:
    return _chained("*", [part for part in parts if part != 1], 1.0)


def less(tree: Tree, constant: float) -> Tree:
    return ("-", tree, constant) if constant > 0 else total([tree, -constant])


def piecewise(x: Tree, function: Piecewise) -> Tree:
    conditions = [*(("<", x, point) for point in function.breaks), (">=", x, function.breaks[-1])]
    branches: list[Tree] = []
    for condition, origin, coefficients in zip(conditions, function.origins, function.pieces, strict=True):
        value: Tree = 0.0
        for coefficient in reversed(coefficients):
            value = total([coefficient, product([less(x, origin), value])]) if value else coefficient
        branches += [condition, value]
    return ("case", *branches)


def inverse_link(link: str, predictor: Tree) -> Tree:
    """The mean of a generalised linear model."""
    means: dict[str, Tree] = {
        "identity": predictor,
        "log": ("exp", predictor),
        "logit": ("/", 1.0, ("+", 1.0, ("exp", ("negative", predictor)))),
        "probit": ("normal", predictor),
        "cloglog": ("-", 1.0, ("exp", ("negative", ("exp", predictor)))),
        "inverse": ("/", 1.0, predictor),
    }
    if link not in means:
        raise FitlineError(f"A fit with the {link} link cannot be exported.")
    return means[link]


def _chained(sign: str, parts: list[Tree], empty: float) -> Tree:
    if len(parts) < 2:
        return parts[0] if parts else empty
    first = parts[0]
    return (*first, *parts[1:]) if isinstance(first, tuple) and first[0] == sign else (sign, *parts)


def _applied(step: Step, operands: list[Any]) -> Tree:
    match step:
        case np.ufunc() if step in (np.add, np.multiply):
            return _chained(_NAMES[step], operands, 0.0)
        case np.ufunc():
            return (_NAMES[step], *operands)
        case Compare(sign=sign):
            return (sign, *operands)
        case Connective(word=word):
            return _chained(word, operands, 0.0)
        case Not():
            return ("not", *operands)
        case HasLevel(column=column, level=level):
            return ("lookup", ("label", column), (level,), (1.0,), 0.0)
        case DatePart(part=part):
            return (part, operands[0][1])
        case Bins():
            return _binned(operands[0], step)
        case Piecewise():
            return piecewise(operands[0], step)
    raise AssertionError("a fitted model has learned its transforms")


def _binned(x: Tree, bins: Bins) -> Tree:
    branches: list[Tree] = []
    last = len(bins.labels)
    for number, point in enumerate(bins.breaks):
        is_held = bins.right != (bins.closed and number == (0 if bins.right else last))
        if math.isfinite(point):
            branches += [("<=" if is_held else "<", x, point), float(number) or None]
        elif number:
            branches += [("==", x, x), float(number)]
    return ("case", *branches)
