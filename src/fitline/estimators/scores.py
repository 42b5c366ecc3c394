"""Each row's pull on the parameters, which is what a sandwich covariance sums."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fitline.kernels.vector import Array
from fitline.moments import projection
from fitline.moments.merging import merge
from fitline.moments.projection import Combination, Projection
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments

# A row with 1 - leverage below this is fitted exactly whatever its response.
FULL_LEVERAGE = 1e-12
# Only a row whose squared residual is below this share of the variance can be one of those.
NO_RESIDUAL = 1e-16


class Scores(ABC):
    """A row's score times the bread. It holds no data, so it can be sent to a cluster's workers."""

    rows_at_a_time: int

    @abstractmethod
    def of(self, rows: Rows) -> tuple[Array, Array]:
        """An array of parameters by rows, and a factor for each row. The product is one observation's pull."""

    @abstractmethod
    def leverage(self, rows: Rows) -> Array: ...

    def meat(self, reading: Reading, power: int) -> tuple[Array, int]:
        """The sum of the pulls' outer products over (1 - leverage)^power, and how many rows have leverage 1."""

        def add_up(rows: Rows) -> tuple[Array, int]:
            (directions, factors), used = self.of(rows), rows.used()
            weights, n_exact = _inflated(rows.counted(factors**2), self.leverage(rows), power)
            return (directions * weights)[:, used] @ directions[:, used].T, n_exact

        return reading.fold(add_up, lambda a, b: (a[0] + b[0], a[1] + b[1]), self.rows_at_a_time)


def _inflated(weights: Array, leverage: Array, power: int) -> tuple[Array, int]:
    room = 1 - leverage
    is_exact = room < FULL_LEVERAGE
    return weights / np.where(is_exact, np.inf, room) ** power, int(np.count_nonzero(is_exact))


class LeastSquaresScores(Scores):
    """Weight × residual × row, along a solution's directions, where the bread is the identity."""

    def __init__(self, solution: Solution, working_rows: Callable[[Rows], Rows] | None = None) -> None:
        """`working_rows` turns the rows as read into those that `solution` was fitted to."""
        self._solution, self._working_rows = solution, working_rows or _unchanged
        # Times a row's weight, this is the product of its scaled weight and its scaled residual.
        residual = projection.residual(solution, scaled=True)
        self._residual = Combination(
            residual.coefficients, np.ldexp(residual.scales, -2 * solution.weight_exponent)
        )
        self._project: Projection | None = None
        self.rows_at_a_time = rows_at_a_time(solution.rank + 1)

    def of(self, rows: Rows) -> tuple[Array, Array]:
        solution, rows = self._solution, self._working_rows(rows)
        if self._project is None:
            directions = Combination(solution.directions, 1 / solution.lengths, solution.can_be_rough)
            self._project = Projection(solution, self._residual, directions)
        values = self._project(rows)
        return values[1:], rows.weighted(values[0])

    def leverage(self, rows: Rows) -> Array:
        return self._leverage(self._working_rows(rows))

    def _leverage(self, rows: Rows) -> Array:
        project = Projection(self._solution, squared=projection.directions(self._solution))
        return rows.weighted(project(rows)[0])

    def meat(self, reading: Reading, power: int) -> tuple[Array, int]:
        """The sum is itself a weighted summary of the rows, which is quicker than working out each pull."""
        solution, moments = self._solution, self._solution.moments
        squared = projection.directions(solution) if power else None
        project, rough = Projection(solution, self._residual, squared=squared), solution.can_be_rough
        scale = 2.0**solution.weight_exponent
        no_residual = NO_RESIDUAL * solution.scaled_sse / solution.df_resid

        def summarise(rows: Rows) -> tuple[Moments, int]:
            values = project(rows := self._working_rows(rows))
            residuals = values[0] * scale
            weights, n_exact = rows.weighted(residuals) ** 2, 0
            if power:
                weights, n_exact = _inflated(weights, rows.weighted(values[1]), power)
            elif (rows.weighted(residuals) * residuals < no_residual).any():
                n_exact = _inflated(weights, self._leverage(rows), 0)[1]
            return moments.summarise_alike(rows.reweighted(weights), rough=rough), n_exact

        most = max(rows_at_a_time(8), moments.fewest_rows_at_a_time)
        summed, n_exact = reading.fold(summarise, lambda a, b: (merge(a[0], b[0]), a[1] + b[1]), most)
        return solution.along_directions(summed) * (summed.tally.n_rows > 0), n_exact


def _unchanged(rows: Rows) -> Rows:
    return rows
