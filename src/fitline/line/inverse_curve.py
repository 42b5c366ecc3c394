"""Any fit in one numeric column, as a function of that column that can be turned around."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.result import Result
from fitline.inference.scenarios import column_range
from fitline.kernels.vector import Array
from fitline.moments.cells import as_floats
from fitline.moments.rows import Rows, prepare
from fitline.sources import Batch, Numbers

ZOOMS = 4
# Nearer to 0 than this share of the standards' range, the grid takes no more steps.
SMALLEST = 1e-100


def only_column(result: Result, what: str) -> str:
    plan = result.design.plan
    columns = plan.input_columns
    if result.parts():
        raise FitlineError(f"{what} needs one curve, but this fit has one for each {result.PART}.")
    if len(columns) != 1 or plan.factors or plan.has_parts or result.design.kind_of[columns[0]] == "text":
        raise FitlineError(
            f"{what} needs a line or a curve in one predictor, which must be numeric, but this fit is "
            f"{result.formula!r}."
        )
    return columns[0]


class InverseCurve:
    """The stretch of a fitted curve that holds its standards and goes one way, on a grid that brackets any root."""

    @np.errstate(all="ignore")
    def __init__(self, result: Result, what: str) -> None:
        self.column, self._result = only_column(result, what), result
        self._design = replace(result.design.formula_only, refuses_rows=False)
        self.least, self.most = column_range(result, self.column)
        low, high = self.mean(np.array([self.least, self.most]))
        self.direction = np.sign(high - low)
        grid = _grid(self.least, self.most)
        # Zoom in on each end, which may be a turning point or the edge of where the curve is defined.
        for _ in range(ZOOMS):
            ends = np.array(self._monotone_run(grid, what))
            around = grid[np.clip([ends - 1, ends + 1], 0, len(grid) - 1)]
            grid = np.union1d(grid, np.linspace(around[0], around[1], 33))
        first, last = self._monotone_run(grid, what)
        self.grid, self._heights = grid[first : last + 1], self.direction * self.mean(grid[first : last + 1])
        # All that is known of an x beyond this stretch is that the curve is defined there.
        defined = grid[np.isfinite(self.mean(grid))][[0, -1]]
        edges = np.where(np.abs(defined) <= SMALLEST * (self.most - self.least), 0.0, defined)
        self.limits = np.where(defined == grid[[0, -1]], [-np.inf, np.inf], edges)

    def rows(self, x: Array) -> Rows:
        rows = prepare(self._design, Batch({self.column: Numbers(x)}, len(x)), response=False)
        # An infinite value would be refused, but here it only marks where the curve is undefined.
        values = map(as_floats, rows.variables)
        return replace(rows, variables=[Numbers(np.where(np.isinf(own), np.nan, own)) for own in values])

    def mean(self, x: Array) -> Array:
        return self._result.mean(self.rows(x))

    def _monotone_run(self, grid: Array, what: str) -> tuple[int, int]:
        heights = self.direction * self.mean(grid)
        first, last = np.searchsorted(grid, [self.least, self.most]).tolist()
        rounding = 1e-13 * np.maximum(np.abs(heights[1:]), np.abs(heights[[first, last]]).max())
        falls = np.flatnonzero(
            ~(np.diff(heights) >= -rounding) | np.isinf(heights[1:]) | np.isinf(heights[:-1])
        )
        names = f"{self._result.design.response.text!r} and {self.column!r}"
        if len(inside := falls[(falls >= first) & (falls < last)]):
            turn = grid[inside[0] if inside[0] > first else inside[-1] + 1]
            raise FitlineError(
                f"{what} needs a curve that only rises or only falls over the standards, but that of {names} turns "
                f"near {turn:.3g}. Leave out the standards beyond that, or fit another shape."
            )
        if not self.direction:
            raise FitlineError(f"{what} needs a curve that rises or falls, but that of {names} is flat.")
        return int(falls[falls < first].max(initial=-1)) + 1, int(
            falls[falls >= last].min(initial=len(grid) - 1)
        )

    def x_at(self, heights: Array) -> Array:
        """NaN for a height that the curve never reaches, or only approaches."""
        targets, known = self.direction * heights, self._heights
        x = np.full(len(targets), np.nan)
        for end in (self.least, self.most):
            x[targets == known[np.searchsorted(self.grid, end)]] = end
        reached = np.flatnonzero((targets > known[0]) & (targets < known[-1]) & np.isnan(x))
        cells = np.searchsorted(np.maximum.accumulate(known), targets[reached])
        x[reached] = roots_between(
            lambda at, rows: self.mean(at) - heights[rows], self.grid[[cells - 1, cells]], reached
        )
        return x


def roots_between(function: Callable[[Array, Array], Array], brackets: Array, rows: Array) -> Array:
    """For each of `rows`, the x between its two brackets at which `function(x, row)` is 0."""
    from scipy.optimize.elementwise import find_root

    if not len(rows):
        return np.empty(0)
    low, high = np.sort(brackets, axis=0)
    found: Any = find_root(lambda x, own: function(x, own.astype(np.intp)), (low, high), args=(rows,))  # type: ignore[arg-type, misc]
    # Rounding can leave both ends on one side, if the root is one of them.
    nearer = np.where(np.abs(found.f_bracket[0]) <= np.abs(found.f_bracket[1]), *found.bracket)
    return np.where(np.isnan(found.x), nearer, found.x)  # type: ignore[no-any-return]


def _grid(least: float, most: float) -> Array:
    """Even over the standards, and then in growing steps away from them and towards 0."""
    beyond = (most - least) * np.append(np.geomspace(1e-3, 1e3, 60), np.geomspace(2e3, 1e15, 20))
    near_zero = (most - least) * np.append(np.geomspace(SMALLEST, 1e-10, 20), np.geomspace(2e-10, 1, 100))
    return np.unique(
        np.r_[np.linspace(least, most, 129), least - beyond, most + beyond, -near_zero, 0.0, near_zero]
    )
