"""Each row's leverage and influence (Belsley, Kuh and Welsch 1980), and variance inflation factors."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fitline.errors import FitlineError
from fitline.inference.estimates import Estimates
from fitline.inference.fitted_rows import FittedRows
from fitline.inference.hypotheses import kept_terms, require_covariance
from fitline.inference.linear import LinearResults
from fitline.inference.per_row import PerRow
from fitline.inference.prediction import Estimability
from fitline.inference.robust import FULL_LEVERAGE
from fitline.kernels.vector import Array
from fitline.moments import projection
from fitline.moments.projection import Projection
from fitline.moments.reading import rows_at_a_time
from fitline.moments.rows import Rows


def require_residuals(results: LinearResults, verb: str) -> None:
    if results.solution.is_exact or not results.sigma > 0:
        raise FitlineError(f"The fit is exact, so there are no residuals to {verb}.")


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


class PinnedRows(NamedTuple):
    """The rows with leverage 1, which the fit must pass through."""

    n: int = 0
    first: str = ""

    @staticmethod
    def of(rows: Rows, leverage: Array) -> PinnedRows:
        places = np.flatnonzero(leverage > 1 - FULL_LEVERAGE)
        if len(places):
            places = places[rows.used()[places]]
        return PinnedRows(len(places), rows.batch.locate(int(places[0])) if len(places) else "")

    def join(self, later: PinnedRows) -> PinnedRows:
        return PinnedRows(self.n + later.n, self.first or later.first)


class Influence(PerRow):
    """Works out `COLUMNS` for each row. All are NaN for a dropped row, and the last three if its weight is 0."""

    COLUMNS = ("fitted", "residual", "leverage", "standardized", "studentized", "cooks")

    def __init__(self, results: LinearResults) -> None:
        solution = results.solution
        listed = projection.fitted(solution), projection.residual(solution)
        self._project = Projection(solution, *listed, squared=projection.directions(solution))
        self._estimability = Estimability.of(solution)
        # An exact fit's residuals are only rounding, which has no standard size.
        self._sigma = math.nan if solution.is_exact else results.sigma
        self._df, self._rank = results.df_resid, results.n - results.df_resid
        self.rows_at_a_time = rows_at_a_time(len(self.COLUMNS))

    def fill(self, rows: Rows, out: Array, first: int) -> None:
        self._project.fill(rows, out, first)
        if self._estimability is not None:
            self._estimability.blank(rows, out[:3, first : first + rows.n_rows])
        _, residual, leverage, standardized, studentized, cooks = out[:, first : first + rows.n_rows]
        with np.errstate(all="ignore"):
            np.divide(residual, self._sigma, out=standardized)
            if rows.weights is not None:
                leverage *= rows.weights
                standardized *= np.sqrt(rows.weights)
            # Each step is done in place, since a new array would cost more than the arithmetic.
            share = one_minus_leverage(leverage)
            for multiplier in rows.multipliers:
                share[~(multiplier > 0)] = np.nan
            standardized /= np.sqrt(share, out=share)
            cooks_distance(standardized, leverage, self._rank, out=cooks)
            squares = np.square(standardized, out=share)
            left = np.maximum(np.subtract(self._df, squares, out=squares), 0.0, out=squares)
            left *= 1 / (self._df - 1) if self._df > 1 else np.nan
            np.divide(standardized, np.sqrt(left, out=left), out=studentized)


def diagnostics(results: LinearResults, rows: FittedRows) -> dict[str, Array]:
    influence = Influence(results)
    out = rows.per_row(len(Influence.COLUMNS), influence.fill, influence.rows_at_a_time)
    return influence.named(out)


def vif(estimates: Estimates) -> dict[str, list[Any]]:
    """Variance inflation factors; generalised (Fox and Monette 1992) for a term with several columns."""
    require_covariance(estimates, "A variance inflation factor")
    solution, plan = estimates.solution, estimates.design.plan
    if not plan.intercept:
        raise FitlineError("Variance inflation factors need an intercept.")
    if solution.rank == 1:
        raise FitlineError("Variance inflation factors need at least one predictor.")
    # Without the intercept's direction, these are the centred columns' inverse square root, and its inverse.
    loadings = solution.loadings[1:, solution.kept][:, 1:]
    loadings = loadings / np.abs(loadings).max(axis=0)
    columns = np.linalg.inv(loadings).T
    of_label: dict[str, list[int]] = {term.label: [] for term in plan.terms[1:]}
    for place, term in enumerate(kept_terms(estimates)[1:]):
        of_label[term.label].append(place)
    collinear = {
        term.label for term, kept in zip(solution.selection.terms, solution.kept, strict=True) if not kept
    }
    factors = [
        math.inf
        if label in collinear
        else math.exp(_log_volume(loadings[:, own]) + _log_volume(columns[:, own]))
        for label, own in of_label.items()
    ]
    return {"name": list(of_label), "vif": factors, "df": [len(own) for own in of_label.values()]}


def _log_volume(columns: Array) -> float:
    """The log determinant of the columns' sums of products."""
    return float(2 * np.log(np.abs(np.linalg.qr(columns).R.diagonal())).sum())
