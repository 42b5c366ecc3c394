"""cut() and ns(): the terms that divide a column's range, at points that are given or learned from the rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fitline.formula.compiler import Scope, constant_of, expression_of
from fitline.formula.expression import Expression
from fitline.formula.limits import MAX_KNOTS
from fitline.formula.messages import Mistake, shown
from fitline.formula.operations import Bins, Operation, Unlearned
from fitline.formula.splines import moved_inside, natural_basis
from fitline.formula.tree import Call, Listing, Name, Negation, Node, Number, String

_CUT = "Write cut(x, 4) or cut(x, c(0, 18, 65, Inf)), perhaps with right=FALSE or include.lowest=TRUE."
_NS = "Write ns(x, 4) or ns(x, knots=c(20, 40)), perhaps with Boundary.knots=c(0, 100)."
_TRUTH = {"true": True, "t": True, "false": False, "f": False}


def binned(call: Call, scope: Scope) -> Expression:
    """R's cut: so many intervals of equal width, or those between the given breaks."""
    options = _options(call, ("breaks", "right", "include.lowest"), _CUT)
    if "breaks" not in options:
        raise Mistake(_CUT, call.at)
    argument = expression_of(call.arguments[0], scope)
    right, closed = _truth(options.get("right"), True), _truth(options.get("include.lowest"), False)
    spelling = "cut({}, {}" + ", right=FALSE" * (not right) + ", include.lowest=TRUE" * closed + ")"
    if isinstance(options["breaks"], Listing):
        texts, breaks = _points(options["breaks"])
        source = spelling.format(argument.source, f"c({', '.join(texts)})")
    else:
        n_bins = _count(options["breaks"], 2)
        source = spelling.format(argument.source, n_bins)
        wanted = Unlearned(source, argument, probabilities=(0.0, 1.0))
        if (ends := scope.learned(wanted)) is None:
            return argument.then(source, wanted)
        breaks = _equal_widths(ends[0], ends[1], n_bins)
        texts = _rounded(breaks)
    if len(breaks) < 2 or not all(low < high for low, high in pairwise(breaks)):
        raise Mistake("cut() needs two or more different breaks, and a column that varies.", call.at)
    ends_as_text = [text.strip('"') for text in texts]
    labels = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends_as_text)]
    if closed and right:
        labels[0] = "[" + labels[0][1:]
    elif closed:
        labels[-1] = labels[-1][:-1] + "]"
    bins = Bins(tuple(breaks), tuple(labels), right, closed)
    return Expression.of_steps(source, (*argument.steps, bins), argument.is_local or texts != ends_as_text)


def spline_columns(call: Call, scope: Scope) -> tuple[str, tuple[Expression, ...]]:
    """R's ns: its spelling, and a column for each degree of freedom."""
    options = _options(call, ("df", "knots", "Boundary.knots"), _NS)
    if ("df" in options) == ("knots" in options):
        raise Mistake(_NS, call.at)
    argument = expression_of(call.arguments[0], scope)
    given = {name: _points(node) for name, node in options.items() if name != "df"}
    knots, ends = (given[name][1] if name in given else None for name in ("knots", "Boundary.knots"))
    df = _count(options["df"], 1) if knots is None else len(knots) + 1
    spelled = [f"{name}=c({', '.join(given[name][0])})" for name in sorted(given, reverse=True)]
    source = f"ns({', '.join([argument.source, *[str(df)] * (knots is None), *spelled])})"
    if ends is not None and len(ends) != 2:
        raise Mistake("Boundary.knots is two numbers.", options["Boundary.knots"].at)

    if knots is None or ends is None:
        probabilities = np.linspace(0, 1, df + 1 if knots is None else 2).tolist()
        within = (ends[0], ends[1]) if ends else (-math.inf, math.inf)
        wanted = Unlearned(source, argument, probabilities=tuple(probabilities), within=within)
        if (quantiles := scope.learned(wanted)) is None:
            return source, _numbered(source, argument, [wanted] * df)
        ends = ends or [quantiles[0], quantiles[-1]]
        knots = moved_inside(quantiles[1:-1], *ends) if knots is None else knots
    low, high = ends
    if not (1e-90 < high - low < 1e90 and all(low < knot < high for knot in knots)):
        raise Mistake(
            f"The knots must lie strictly between the boundaries, {low:g} and {high:g}. "
            f"If {shown(argument.source)} has few different values, use a lower df, or C().",
            call.at,
        )
    return source, _numbered(source, argument, natural_basis(knots, low, high))


def _numbered(source: str, argument: Expression, functions: Sequence[Operation]) -> tuple[Expression, ...]:
    return tuple(argument.then(f"{source}[{number}]", step) for number, step in enumerate(functions, 1))


def _options(call: Call, names: tuple[str, ...], usage: str) -> dict[str, Node]:
    """The first of `names` may be given by position."""
    given = [*zip(names[:1], call.arguments[1:], strict=False), *call.options]
    options = dict(given)
    if len(call.arguments) not in (1, 2) or len(options) < len(given) or not options.keys() <= set(names):
        raise Mistake(usage, call.at)
    return options


def _count(node: Node, least: int) -> int:
    if not (isinstance(node, Number) and node.value.is_integer() and least <= node.value <= MAX_KNOTS):
        raise Mistake(f"A whole number from {least} to {MAX_KNOTS} is needed here.", node.at)
    return int(node.value)


def _truth(node: Node | None, default: bool) -> bool:
    if node is None:
        return default
    if not (isinstance(node, String) and node.text.lower() in _TRUTH):
        raise Mistake("TRUE or FALSE is needed here.", node.at)
    return _TRUTH[node.text.lower()]


def _points(node: Node) -> tuple[list[str], list[float]]:
    """The spellings and the values of a list of constants, in order."""
    items = node.items if isinstance(node, Listing) else (node,)
    if len(items) > MAX_KNOTS + 1:
        raise Mistake(f"The limit is {MAX_KNOTS} knots or intervals.", node.at)
    points = sorted(map(_point, items), key=lambda point: point[1])
    return [text for text, _ in points], [value for _, value in points]


def _point(node: Node) -> tuple[str, float]:
    match node:
        case Name(name="Inf" | "inf"):
            return "Inf", math.inf
        case Negation(operand=Name(name="Inf" | "inf")):
            return "-Inf", -math.inf
    return constant_of(node)


def _equal_widths(least: float, most: float, n_bins: int) -> list[float]:
    """As in R, the outer breaks move out by a thousandth of the range."""
    width = most - least
    inner = [least + step * (width / n_bins) for step in range(1, n_bins)]
    return [least - width / 1000, *inner, most + width / 1000]


def _rounded(breaks: list[float]) -> list[str]:
    """Three digits, or as many as tell the breaks apart."""
    for digits in range(3, 18):
        texts = [repr(float(f"{value:.{digits}g}")).removesuffix(".0") for value in breaks]
        if len(set(texts)) == len(texts):
            break
    return texts
