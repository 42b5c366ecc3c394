"""The design columns, and sums of them, as trees that can be exported."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from fitline.formula import Term
from fitline.formula.export.tree import Tree, cell, less, piecewise, product, total, tree_of
from fitline.formula.expression import Expression
from fitline.formula.operations import Piecewise
from fitline.kernels.vector import Array
from fitline.moments import projection
from fitline.moments.design import Design
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments
from fitline.sources import Level

Cell: TypeAlias = tuple[int, ...]  # the place of a level of each of a term's factors


def fitted_tree(solution: Solution) -> Tree:
    """The linear predictor, with its offset, in the centred columns that keep its digits.

    It is missing where the prediction would depend on which collinear column was left out.
    """
    return combination_tree(solution, projection.fitted(solution))


def combination_tree(solution: Solution, combination: projection.Combination) -> Tree:
    """As `fitted_tree`, for other coefficients of the same columns."""
    moments = solution.moments
    (fitted,) = _combination_trees(moments, combination)
    fitted = with_offset(fitted, moments.design)
    if solution.rank == len(solution.selection.names):
        return fitted
    departures = _combination_trees(moments, projection.departures(solution))
    return ("case", ("<=", total(("^", departure, 2.0) for departure in departures), 1.0), fitted)


def with_offset(predictor: Tree, design: Design) -> Tree:
    offset = design.plan.offset
    return predictor if offset is None else total([predictor, tree_of(offset, design.kind_of)])


def column_trees(moments: Moments) -> list[Tree]:
    """Each selected column, centred and scaled, as the coefficients of a `projection.Combination` take it."""
    design, levels = moments.design, moments.selection.levels
    trees = []
    for (term, places), exponent in zip(_columns(moments), moments.exponents.tolist(), strict=False):
        parts = [math.ldexp(1.0, -exponent), *_powers(design, term.powers, moments.origins)]
        for (factor, _), place in zip(term.factors, places, strict=True):
            subject, keys = keys_of(design.plan.factors[factor].expression, [levels[factor][place]], design)
            parts.append(("lookup", subject, keys, (1.0,), 0.0))
        trees.append(product(parts))
    return trees


def sum_tree(moments: Moments, coefficients: Array, origins: Array | None = None) -> Tree:
    """The selected columns times these coefficients, with each variable less its origin. NaN counts as 0."""
    design = moments.design
    variables = design.plan.variables
    centres = np.zeros(len(variables)) if origins is None else origins
    # All the columns of a spline add up to one piecewise cubic, which is far shorter than they are.
    groups: dict[Any, dict[Cell, Any]] = {}
    for (term, places), coefficient in zip(_columns(moments), coefficients.tolist(), strict=False):
        value: Any = 0.0 if math.isnan(coefficient) else coefficient
        powers, spline = term.powers, None
        for variable, power in term.powers:
            *argument, function = variables[variable].steps
            if isinstance(function, Piecewise) and power == 1:
                powers = tuple(pair for pair in powers if pair[0] != variable)
                spline = tuple(argument), function.breaks
                value *= np.array(function.pieces) - [centres[variable], 0, 0, 0]
                break
        own = groups.setdefault((term.factors, powers, spline), {})
        own[places] = own.get(places, 0.0) + value

    # A term whose factor has one level has no columns, but other levels must still have no prediction.
    with_columns = set(moments.selection.terms)
    groups |= {
        (term.factors, term.powers, None): {} for term in design.plan.terms if term not in with_columns
    }

    parts = []
    for (factors, powers, spline), values in groups.items():
        if spline is not None:
            x = tree_of(Expression.of_steps("", spline[0]), design.kind_of)
            values = {
                places: piecewise(x, Piecewise(spline[1], tuple(map(tuple, pieces.tolist()))))
                for places, pieces in values.items()
            }
        chosen = _chosen(moments, [factor for factor, _ in factors], values, ())
        parts.append(product([chosen, *_powers(design, powers, centres)]))
    return total(parts)


def keys_of(expression: Expression, levels: Sequence[Level], design: Design) -> tuple[Tree, tuple[Any, ...]]:
    """The subject and the keys of a lookup among these levels of a column or a factor."""
    if named := {label: float(value) for value, label in expression.levels.items()}:
        return tree_of(expression, design.kind_of), tuple(named[level] for level in levels)  # type: ignore[index]
    name = expression.column
    if name is None or not any(isinstance(level, str) for level in levels):
        return tree_of(expression, design.kind_of), tuple(map(float, levels))
    if design.kind_of[name] == "date" and dict(design.schema)[name].labels == "values":
        days = np.array(levels, "M8[us]").astype(np.int64) / 86_400e6
        return cell(name, "date"), tuple(days.tolist())
    return ("label", name), tuple(map(str, levels))


def _combination_trees(moments: Moments, combination: projection.Combination) -> Iterator[Tree]:
    for coefficients, scale in zip(combination.coefficients.sum(axis=0), combination.scales, strict=True):
        yield sum_tree(moments, np.ldexp(coefficients * scale, -moments.exponents), moments.origins)


def _columns(moments: Moments) -> Iterator[tuple[Term, Cell]]:
    """The term and the levels of each selected column."""
    levels = moments.selection.levels
    for term in moments.design.plan.terms:
        choices = [range(int(contrast), len(levels[factor])) for factor, contrast in term.factors]
        yield from ((term, places[::-1]) for places in itertools.product(*reversed(choices)))


def _powers(design: Design, powers: Sequence[tuple[int, int]], origins: Array) -> Iterator[Tree]:
    for variable, power in powers:
        centred = less(tree_of(design.plan.variables[variable], design.kind_of), float(origins[variable]))
        yield centred if power == 1 else ("^", centred, float(power))


def _chosen(moments: Moments, factors: list[int], values: dict[Cell, Tree], places: Cell) -> Tree:
    """The value for a row's levels: 0 at a baseline, and missing at a level that was not fitted."""
    if len(places) == len(factors):
        return values.get(places, 0.0)
    factor, design = factors[len(places)], moments.design
    subject, keys = keys_of(design.plan.factors[factor].expression, moments.selection.levels[factor], design)
    inner = (_chosen(moments, factors, values, (*places, place)) for place in range(len(keys)))
    return ("lookup", subject, keys, tuple(inner), None)
