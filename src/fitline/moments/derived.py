"""Moments made from other moments: of fewer terms, of another response, or of columns with something taken out."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fitline.kernels import matrices
from fitline.kernels.products import EXACT, ROUGH
from fitline.kernels.program import EXPONENT, LEAST, MOST, SCALING_ROWS
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.layout import Block, layout_of
from fitline.moments.origin import shifted_columns
from fitline.moments.rows import Rows
from fitline.moments.summary import Moments, summarise

# A level counts as fitted if its column's total is not zero. This stands for a total that has been taken out.
TRACE = 1e-200


def narrowed(moments: Moments, design: Design) -> Moments:
    """For a design with some of these terms. Its response is taken to be this one."""
    wide, plan = moments.design.plan, design.plan
    variables = [*map(wide.variables.index, plan.variables), len(wide.variables)]
    factors = list(map(wide.factors.index, plan.factors))
    levels = tuple(moments.levels[factor] for factor in factors)
    columns: list[int] = []
    for block in layout_of(plan, tuple(len(known.values) for known in levels)).spans:
        powers = tuple(sorted((variables[variable], power) for variable, power in block.powers))
        columns += moments.layout.spans[Block(powers, tuple(factors[f] for f in block.factors))]
    return Moments(
        design,
        levels,
        np.ascontiguousarray(moments.scaling[:, [0, *(1 + variable for variable in variables)]]),
        np.ascontiguousarray(moments.sums[:, columns][:, :, columns]),
        moments.error_bounds[columns],
        moments.tally,
        tuple(moments.roundoff[variable] for variable in variables[:-1]),
    )


def with_sums(moments: Moments, sums: Array, error_bounds: Array) -> Moments:
    """With these sums of products in place of the selected columns' own."""
    columns = moments.selection.columns[0]
    changed = replace(moments, sums=moments.sums.copy(), error_bounds=moments.error_bounds.copy())
    changed.sums[:, columns[:, None], columns], changed.error_bounds[columns] = sums, error_bounds
    if moments.levels:
        emptied = (changed.sums[0, 0] == 0) & (moments.sums[0, 0] != 0)
        changed.sums[0, 0, emptied] = changed.sums[0, emptied, 0] = TRACE
    return changed


def selected_error_bounds(moments: Moments) -> Array:
    return moments.error_bounds[moments.selection.columns[0]]  # type: ignore[no-any-return]


def unshifting(moments: Moments) -> Array:
    """Each selected column as it was given (down), as a combination of the shifted ones (across)."""
    return shifted_columns(np.eye(len(moments.exponents)), moments.selection.steps, -moments.shifts)


def with_response(moments: Moments, column: int) -> Moments:
    """With one of the selected columns, unshifted, as the response."""
    rows = np.eye(len(moments.exponents))
    rows[-1] = unshifting(moments)[column]
    sums = matrices.congruent(matrices.widened(rows), moments.selected_sums())
    scaling = moments.scaling.copy()
    scaling[:, -1] = _unit_scaling(0, int(moments.exponents[column]))[:, 0]
    return replace(with_sums(moments, sums, np.abs(rows) @ selected_error_bounds(moments)), scaling=scaling)


def unscaled_moments(rows: Rows, weight_exponent: int, rough: bool) -> Moments:
    """Of columns that have been scaled already."""
    return summarise(
        rows, _unit_scaling(len(rows.variables), weight_exponent), effort=ROUGH if rough else EXACT
    )


def _unit_scaling(n_variables: int, weight_exponent: int) -> Array:
    """A scaling that neither shifts nor scales the variables, counting the response."""
    scaling = np.zeros((SCALING_ROWS, n_variables + 1))
    scaling[LEAST], scaling[MOST], scaling[EXPONENT, 0] = np.inf, -np.inf, weight_exponent
    return scaling
