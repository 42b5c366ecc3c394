"""The design columns made orthonormal, for estimators that do their own arithmetic in float64.

Along them no offset, unit or near collinearity costs any digits, and collinear columns are already left out.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.estimators import least_squares
from fitline.estimators.exported import GradientTrees
from fitline.formula.export.tree import Tree
from fitline.kernels import matrices
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.merging import merge
from fitline.moments.projection import Combination, Projection
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows, as_floats
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments, summarise
from fitline.moments.trees import column_trees, combination_tree
from fitline.sources import Source

SAMPLE_PER_PIECE, MOST_SAMPLED = 256, 4096
# A value is wild if it is this many typical deviations from its column's median.
WILD = 1e3


@dataclass(frozen=True)
class Orthonormal:
    """A fitted value is `centre + unit * parameters @ columns(rows)`."""

    solution: Solution  # of least squares, whose directions these are
    centre: float = 0.0
    unit: float = 1.0  # a power of two

    @cached_property
    def _scales(self) -> Array:
        return math.sqrt(self.solution.moments.scaled_total_weight) / self.solution.lengths

    @cached_property
    def _projection(self) -> Projection:
        solution = self.solution
        return Projection(solution, Combination(solution.directions, self._scales, solution.can_be_rough))

    def columns(self, rows: Rows, out: Array | None = None, first: int = 0) -> Array:
        """A row for each direction, with a weighted mean square of 1. `out` is filled from column `first`."""
        out = np.empty((self.solution.rank, rows.n_rows)) if out is None else out
        self._projection.fill(rows.without_response(), out, first)
        return out

    @cached_property
    def loadings(self) -> Array:
        """How each coefficient (across) moves with each parameter (down)."""
        solution = self.solution
        scaled = solution.loadings * math.sqrt(solution.moments.scaled_total_weight)
        return np.ldexp(scaled, round(math.log2(self.unit)) - solution.exponents[:-1])  # type: ignore[no-any-return]

    def coef(self, parameters: Array) -> Array:
        """A row of coefficients for each row of parameters."""
        coef = parameters @ self.loadings
        coef[:, 0] += self.centre
        return np.where(self.solution.kept, coef, np.nan)

    def _combination(self, parameters: Array) -> Combination:
        combined = matrices.product(matrices.widened(parameters * self._scales), self.solution.directions)
        constant = np.zeros_like(combined)
        constant[0, :, 0] = self.centre / self.unit
        return Combination(matrices.added(combined, constant), np.full(len(parameters), self.unit))

    def fitted(self, parameters: Array) -> Projection:
        return Projection(self.solution, self._combination(parameters))

    def tree(self, parameters: Array) -> Tree:
        """Of the fitted values of one row of parameters."""
        return combination_tree(self.solution, self._combination(parameters[None]))

    def gradient_trees(self, predictor: Tree, multipliers: Sequence[Tree] = (1.0,)) -> GradientTrees:
        """`multipliers` say how the predictor moves with the fitted value of each set of parameters."""
        one_set = self.solution.directions[0, :, :-1] * (self.unit * self._scales)[:, None]
        matrix = np.kron(np.eye(len(multipliers)), one_set)
        return GradientTrees(predictor, column_trees(self.solution.moments), matrix, multipliers=multipliers)


@dataclass(frozen=True)
class FirstLook:
    """The summary of the rows, and some of the rows themselves."""

    data: Moments
    sample: Array  # a row for each variable, with the response last

    @staticmethod
    def of(source: Source, design: Design) -> FirstLook:
        look = Reading.of(source, design).fold(FirstLook.of_rows, FirstLook.join)
        least_squares.refuse_unusable(look.data)
        return look

    @staticmethod
    def of_rows(rows: Rows) -> FirstLook:
        data = summarise(rows)
        used = np.arange(rows.n_rows) if data.tally.n_rows == rows.n_rows else np.flatnonzero(rows.used())
        chosen = used[:: len(used) // SAMPLE_PER_PIECE + 1]
        return FirstLook(data, np.array([as_floats(variable.take(chosen)) for variable in rows.variables]))

    def join(self, later: FirstLook) -> FirstLook:
        sample = np.hstack([self.sample, later.sample])
        return FirstLook(merge(self.data, later.data), sample[:, :: sample.shape[1] // MOST_SAMPLED + 1])

    def typical(self, variable: int) -> tuple[float, float]:
        """A variable's median, and the median distance from it of the values that differ; 0 if none does."""
        values = np.sort(self.sample[variable])
        median = float(values[len(values) // 2])
        distances = np.sort(np.abs(values[values != median] - median))
        return median, float(distances[(len(distances) - 1) // 2]) if len(distances) else 0.0

    def solution(self, source: Source) -> Solution:
        return least_squares.solve(self.data, source)

    def tame_solution(self, source: Source) -> Solution:
        """Of the rows with no wild predictor, beside which the other rows' differences would be rounded away."""
        data, whole = self.data, self.solution(source)
        typical = [self.typical(variable) for variable in range(len(self.sample) - 1)]
        limits = {
            variable: (median - WILD * spread, median + WILD * spread)
            for variable, ((median, spread), (least, most)) in enumerate(
                zip(typical, data.ranges().T, strict=False)
            )
            if spread and max(median - least, most - median) > WILD * spread
        }
        if not limits:
            return whole

        def summarise_tame(rows: Rows) -> Moments:
            is_tame = np.ones(rows.n_rows)
            for variable, (least, most) in limits.items():
                values = as_floats(rows.variables[variable])
                is_tame[(values < least) | (values > most)] = 0.0
            return summarise(rows.reweighted(rows.weighted(is_tame)))

        tame = Reading.of(source, data.design, data.levels).fold(summarise_tame, merge, rows_at_a_time(1))
        if not tame.tally.n_rows or tame.selection.names != data.selection.names:
            return whole
        return max(Solution(tame), whole, key=lambda solution: solution.rank)
