"""Values for each row from a solution: predictions, residuals, leverages and the orthonormal directions."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fitline.kernels import double
from fitline.kernels.combinations import DOUBLE, SINGLE
from fitline.kernels.program import matrix_table
from fitline.kernels.project import project
from fitline.kernels.vector import Array
from fitline.moments.rows import Rows, no_response
from fitline.moments.solution import Solution, scaled_up

NO_RESPONSE = no_response(1).values
# A row may break a dependency by this share of its columns' spread, as in R's predict.lm.
OFF_THE_PLANE = 1e-6


@dataclass(frozen=True)
class Combination:
    """Double-double combinations of the selected, shifted columns, each with a factor to apply afterwards."""

    coefficients: Array
    scales: Array
    rough: bool = False  # whether float64 will do, which is three times as quick


def residual(solution: Solution, *, scaled: bool = False) -> Combination:
    scale = 1.0 if scaled else scaled_up(1.0, int(solution.exponents[-1]))
    return Combination(solution.combinations([len(solution.selection.names)]), np.array([scale]))


def fitted(solution: Solution) -> Combination:
    unexplained = residual(solution)
    coefficients = -unexplained.coefficients
    coefficients[:, 0, -1] = 0.0
    # The response is shifted only when the first column is the intercept.
    if shift := solution.moments.shifts[-1]:
        coefficients[:, 0, 0] = double.add(coefficients[:, 0, 0].tolist(), (-float(shift), 0.0))
    return Combination(coefficients, unexplained.scales)


def directions(solution: Solution) -> Combination:
    """Orthonormal under the rows' weights, so a row's leverage is its weight times their sum of squares."""
    return Combination(
        solution.directions,
        np.ldexp(1.0 / solution.lengths, -solution.weight_exponent),
        solution.can_be_rough,
    )


def departures(solution: Solution) -> Combination:
    """How far a row breaks each dependency among the columns, in units of what rounding can explain."""
    combinations = solution.combinations(np.flatnonzero(~solution.independent).tolist())
    moments, first = solution.moments, int(solution.moments.design.plan.intercept)
    lengths = solution.centred_lengths * (np.arange(combinations.shape[2]) >= first)
    # One row may hold many times its share of the rounding.
    rounding = 4 * min(math.sqrt(moments.tally.n), 100) * solution.rounding_lengths
    leeway = np.abs(combinations[0]) @ (OFF_THE_PLANE * lengths + rounding + 1e-20 * solution.raw_lengths)
    return Combination(combinations, math.sqrt(moments.scaled_total_weight) / np.maximum(leeway, 1e-100))


class Projection:
    """Gives each `listed` combination's value, and then the sum of the squares of the `squared` ones."""

    def __init__(self, solution: Solution, *listed: Combination, squared: Combination | None = None) -> None:
        parts = listed if squared is None else (*listed, squared)
        self._program, self._scaling = solution.moments.layout.program, solution.moments.scaling
        self._coefficients = solution.moments.spread_over_layout(
            np.concatenate([part.coefficients for part in parts], axis=1)
        )
        scales = np.concatenate([part.scales for part in parts])
        self._settings = np.array(
            [scales, [SINGLE if part.rough else DOUBLE for part in parts for _ in range(len(part.scales))]]
        )
        self._n_listed = sum(len(part.scales) for part in listed)
        self.n_outputs = self._n_listed + (squared is not None)

    def fill(self, rows: Rows, out: Array, first: int) -> None:
        """The rows must be coded by the solution's levels."""
        if not self.run(rows.inputs(weighted=False), rows.n_rows, out, first):
            raise rows.infinite_value()

    def of_matrix(self, x: Array) -> Array | None:
        """For plain predictors, with a row of `x` for each row of data. None if a value is infinite."""
        out = np.empty((self.n_outputs, len(x)))
        return out if self.run(matrix_table(x, NO_RESPONSE), len(x), out, 0) else None

    def run(self, inputs: Array, n_rows: int, out: Array, first: int) -> bool:
        """False if a value is infinite."""
        return project(
            self._program,
            inputs,
            n_rows,
            self._scaling,
            self._coefficients,
            self._settings,
            self._n_listed,
            out,
            first,
        )

    def __call__(self, rows: Rows) -> Array:
        out = np.empty((self.n_outputs, rows.n_rows))
        self.fill(rows, out, 0)
        return out
