"""What a reader of a fitted curve is told."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise

from fitline.estimators.curve.marquardt import Box, Trials
from fitline.estimators.curve.minimum import Minimum
from fitline.formula.curve import Curve
from fitline.formula.tokens import tokenize
from fitline.kernels.vector import Array


def _and(names: list[str]) -> str:
    *others, last = map(repr, names)
    return f"{', '.join(others)} and {last}" if others else last


def undetermined(curve: Curve, minimum: Minimum, box: Box) -> Iterator[str]:
    def having(status: str) -> list[str]:
        return [name for name, own in zip(curve.parameters, minimum.status, strict=True) if own == status]

    if len(names := having("confounded")) > 1:
        yield (
            f"{_and(names)} cannot be told apart: other values of them give the same curve at these rows, so they "
            "have no standard errors. Fix one with bounds=, or write the curve with fewer parameters. If one was "
            "meant to be a column, correct its name."
        )
    elif names:
        yield f"A small change in {_and(names)} changes no fitted value, so it has no standard error."
    if names := having("ran off"):
        yield (
            f"{_and(names)} ran off towards infinity, or to a limit where the fit no longer depends on "
            f"{'their values' if len(names) > 1 else 'its value'}, so no standard error is given. The data may not "
            "show the whole of this shape: measure over a wider range, use a simpler curve, or set bounds=."
        )
    for name in having("on a bound"):
        place = curve.parameters.index(name)
        if box.lower[place] < box.upper[place]:
            side = "lower" if minimum.theta[place] <= box.lower[place] else "upper"
            yield (
                f"{name!r} sits on its {side} bound, {minimum.theta[place]:g}, so it has no standard error, and the "
                "other errors take it as fixed."
            )


def fixed(curve: Curve, box: Box) -> Iterator[str]:
    for name, low, high in zip(curve.parameters, *box, strict=True):
        if low == high:
            yield f"{name!r} is fixed at {low:g} by its bounds."


def better_minimum(curve: Curve, found: Trials, lower: Trials) -> str:
    values = ", ".join(
        f"{name} = {value:.4g}" for name, value in zip(curve.parameters, lower.theta[0], strict=True)
    )
    return (
        f"The start led to a local minimum. The sum of squares is {1 - lower.sse[0] / found.sse[0]:.1%} less at "
        f"{values}. Leave out start= to fit that, or set bounds= that rule it out."
    )


def with_values(curve: Curve, theta: Array, number: Callable[[float], str]) -> str:
    """The right side of the formula, with each parameter's value in place of its name."""
    text, values = curve.right_side, dict(zip(curve.parameters, theta.tolist(), strict=True))
    tokens = tokenize(text)
    for token, following in reversed(list(pairwise(tokens))):
        if token.kind == "name" and token.text in values and following.kind != "(":
            before, value = text[: token.at], number(values[token.text])
            if value.startswith("-") and following.kind != "^" and before.endswith((" + ", " - ")):
                before, value = before[:-2] + ("- " if before[-2] == "+" else "+ "), value[1:]
            elif value.startswith("-") and (following.kind == "^" or before[-1:] not in "("):
                value = f"({value})"
            text = before + value + text[token.at + len(token.text) :]
    return text
