"""`fit(x, y)` on a few rows of plain arrays, where opening a source would take ten times as long as the kernels.

It runs the same sums and the same solve, on a design that is worked out once for each width and dtype.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fitline.api.opening import open_model
from fitline.kernels.program import Program, matrix_table
from fitline.kernels.sums import sum_products
from fitline.kernels.vector import DTYPES, Array
from fitline.methods.least_squares import moments_of
from fitline.models.linear import LinearFit
from fitline.moments.design import Design
from fitline.moments.selection import Selection
from fitline.moments.solution import PROMISED_ERROR, Solution
from fitline.moments.summary import Moments, Tally

# Past this many values, threads repay the longer way.
MOST_VALUES = 100_000
WIDEST = 40


class _Route(NamedTuple):
    design: Design
    program: Program
    selection: Selection
    roundoff: tuple[float, ...]


@lru_cache(maxsize=64)
def _route(width: tuple[int, ...], x_type: np.dtype[Any], y_type: np.dtype[Any]) -> _Route | None:
    if (
        len(width) > 1
        or not 0 < min(width, default=1) <= WIDEST
        or x_type not in DTYPES
        or y_type not in DTYPES
    ):
        return None
    source, design = open_model(np.empty((0, *width), x_type), np.empty(0, y_type), None)
    empty = moments_of(source, design)
    return _Route(design, empty.layout.program, empty.selection, empty.roundoff)


def short_fit(x: Array, y: Array) -> LinearFit | None:
    """None if there is anything to refuse, warn of or refine, which is all left to the usual way."""
    shape = x.shape
    if shape[:1] != y.shape or not 0 < x.size <= MOST_VALUES or not shape:
        return None
    if (route := _route(shape[1:], x.dtype, y.dtype)) is None:
        return None
    design, program, selection, roundoff = route
    sums, slack, basis, kept, missing = sum_products(program, matrix_table(x, y), 0, shape[0])
    if kept <= 0:
        return None
    tally = tuple.__new__(Tally, (kept, kept, missing, 0.0))
    solution = Solution(Moments(design, (), basis, sums, slack, tally, roundoff), selection)
    if solution.error > PROMISED_ERROR or solution.rank < program.n_variables:
        return None
    return LinearFit.of_arrays(solution, x, y)
