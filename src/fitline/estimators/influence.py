"""Each row's leverage and influence (Belsley, Kuh and Welsch 1980)."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fitline.estimators.scores import FULL_LEVERAGE
from fitline.kernels.vector import Array
from fitline.moments import projection
from fitline.moments.per_row import PerRow
from fitline.moments.projection import Projection
from fitline.moments.reading import rows_at_a_time
from fitline.moments.rows import Rows
from fitline.moments.solution import Solution


class PlottedRows(NamedTuple):
    """What the four diagnostic plots show of each row."""

    fitted: Array
    residual: Array
    leverage: Array
    standardized: Array
    cooks: Array
    ranked: Array  # for the Q-Q plot


class Influence(PerRow):
    """Works out `COLUMNS` for each row. All are NaN for a dropped row, and the last three if its weight is 0."""

    COLUMNS = ("fitted", "residual", "leverage", "standardized", "studentized", "cooks")
    RESIDUAL = "residual"  # what the plots call the one that they show
    IS_HALF_NORMAL = False  # whether the Q-Q plot is of absolute deviance residuals

    rows_at_a_time = rows_at_a_time(len(COLUMNS))

    @abstractmethod
    def plotted(self, rows: Rows) -> PlottedRows: ...


def one_minus_leverage(leverage: Array) -> Array:
    """The share of a row's variance that is left in its residual; NaN where the fit must pass through the row."""
    share = 1 - leverage
    np.copyto(share, np.nan, where=share < FULL_LEVERAGE)
    return share


@np.errstate(all="ignore")
def cooks_distance(standardized: Array, leverage: Array, rank: float, out: Array | None = None) -> Array:
    """Cook (1977): `standardized² h / (rank (1 - h))`, worked in place."""
    cooks: Array = np.subtract(1, leverage, out=out)
    np.divide(leverage, cooks, out=cooks)
    cooks *= standardized
    cooks *= standardized
    cooks *= 1 / rank if rank else np.nan
    return cooks


class NormalInfluence(Influence):
    """For least squares, whether the model is linear or has been linearised."""

    def __init__(self, sigma: float, df_resid: float, rank: float) -> None:
        self.sigma, self._df, self.rank = sigma, df_resid, rank

    @abstractmethod
    def fill_fit(self, rows: Rows, out: Array, first: int) -> None:
        """As `fill`, for the fitted value, the residual, and the leverage at a weight of 1."""

    @abstractmethod
    def directions(self, rows: Rows) -> Array:
        """The model's columns, made orthonormal under the fitted rows' weights."""

    def fill(self, rows: Rows, out: Array, first: int) -> None:
        self.fill_fit(rows, out, first)
        _, residual, leverage, standardized, studentized, cooks = out[:, first : first + rows.n_rows]
        with np.errstate(all="ignore"):
            np.divide(residual, self.sigma, out=standardized)
            if rows.weights is not None:
                leverage *= rows.weights
                standardized *= np.sqrt(rows.weights)
            # Each step is done in place, since a new array would cost more than the arithmetic.
            share = one_minus_leverage(leverage)
            for multiplier in rows.multipliers:
                share[~(multiplier > 0)] = np.nan
            standardized /= np.sqrt(share, out=share)
            cooks_distance(standardized, leverage, self.rank, out=cooks)
            squares = np.square(standardized, out=share)
            left = np.maximum(np.subtract(self._df, squares, out=squares), 0.0, out=squares)
            left *= 1 / (self._df - 1) if self._df > 1 else np.nan
            np.divide(standardized, np.sqrt(left, out=left), out=studentized)

    def plotted(self, rows: Rows) -> PlottedRows:
        fitted, residual, leverage, standardized, _, cooks = self(rows)
        if rows.weights is not None:
            residual *= np.sqrt(rows.weights)
        return PlottedRows(fitted, residual, leverage, standardized, cooks, standardized)


class LeastSquaresInfluence(NormalInfluence):
    def __init__(
        self, solution: Solution, sigma: float, not_estimable: Callable[[Rows], Array | None]
    ) -> None:
        super().__init__(sigma, solution.df_resid, solution.moments.tally.n - solution.df_resid)
        listed = projection.fitted(solution), projection.residual(solution)
        self._project = Projection(solution, *listed, squared=projection.directions(solution))
        self._solution, self._not_estimable = solution, not_estimable

    def fill_fit(self, rows: Rows, out: Array, first: int) -> None:
        self._project.fill(rows, out, first)
        if (unknown := self._not_estimable(rows)) is not None:
            out[:3, first : first + rows.n_rows][:, unknown] = np.nan

    @cached_property
    def _directions(self) -> Projection:
        return Projection(self._solution, projection.directions(self._solution))

    def directions(self, rows: Rows) -> Array:
        return self._directions(rows)
