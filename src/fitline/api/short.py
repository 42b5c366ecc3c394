"""`fit(x, y)` on a few plain numbers, where opening a source would take five times as long as the kernels.

It runs the same sums and the same solve, on a design that is worked out once for each width and dtype.
"""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from fitline.api.model_frame import model_frame
from fitline.api.verbs import checked
from fitline.estimators.least_squares import moments_of
from fitline.estimators.linear import LinearResult
from fitline.kernels.program import Program, matrix_table
from fitline.kernels.sums import sum_products
from fitline.moments.design import Design
from fitline.moments.selection import Selection
from fitline.moments.solution import PROMISED_ERROR, Solution
from fitline.moments.summary import Moments, Tally
from fitline.sources import Source, from_arrays, with_columns
from fitline.sources.arrays import few_numbers

WIDEST = 40


class _Route(NamedTuple):
    design: Design
    program: Program
    selection: Selection
    roundoff: tuple[float, ...]


@lru_cache(maxsize=64)
def _route(width: tuple[int, ...], x_type: np.dtype[Any], weighted: bool) -> _Route | None:
    if len(width) > 1 or min(width, default=1) > WIDEST:
        return None
    nothing = np.empty(0)
    source, design = model_frame(
        np.empty((0, *width), x_type),
        nothing,
        None,
        checked("fit", {"weights": nothing if weighted else None}),
    )
    if not design.positional_width:  # booleans are categories, whose codes only the usual way makes
        return None
    empty = moments_of(source, design)
    return _Route(design, empty.layout.program, empty.selection, empty.roundoff)


def short_fit(predictors: Any, response: Any, weights: Any) -> LinearResult | None:
    """None if there is anything to refuse, warn of or refine, which is all left to the usual way."""
    if (x := few_numbers(predictors)) is None or (y := few_numbers(response)) is None:
        return None
    shape, weighted, log_weights = x.shape, weights is not None, 0.0
    if shape[:1] != y.shape or (route := _route(shape[1:], x.dtype, weighted)) is None:
        return None
    design, program, selection, roundoff = route
    if not weighted:
        inputs = matrix_table(x, y)
    elif (w := few_numbers(weights)) is not None and w.shape == y.shape and w[w.argmin()] > 0:
        w = w.astype(np.float64, copy=False)
        inputs, log_weights = matrix_table(x, y, w), float(np.log(w).sum())
    else:
        return None
    sums, error_bounds, scaling, kept, missing = sum_products(program, inputs, int(weighted), shape[0])
    if kept <= 0 or (missing and weighted):
        return None
    tally = tuple.__new__(Tally, (kept, kept, missing, log_weights))
    solution = Solution(Moments(design, (), scaling, sums, error_bounds, tally, roundoff), selection)
    if solution.error > PROMISED_ERROR or solution.rank < program.n_variables:
        return None
    return LinearResult(solution, named=False, held=partial(_source, design, predictors, response, weights))


def _source(design: Design, x: Any, y: Any, weights: Any) -> Source:
    return with_columns(from_arrays(x, y), dict.fromkeys(design.weight_columns, weights))
