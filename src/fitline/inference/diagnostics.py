"""Rows that a fit must pass through, and variance inflation factors."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.result import Result
from fitline.estimators.scores import FULL_LEVERAGE
from fitline.inference.anova import columns_by_term
from fitline.kernels.vector import Array
from fitline.moments.rows import Rows


def require_residuals(result: Result, verb: str) -> None:
    if result.is_exact or not result.df_resid:
        raise FitlineError(f"The fit is exact, so there are no residuals to {verb}.")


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


def vif(result: Result) -> dict[str, list[Any]]:
    """Variance inflation factors; generalised (Fox and Monette 1992) for a term with several columns."""
    result.required_covariance("A variance inflation factor")
    if result.parts() or not result.IS_LINEAR_IN_TERMS:
        raise result.unsupported("A variance inflation factor")
    kept = np.flatnonzero(~np.isnan(result.coef))[1:]
    if not result.design.plan.intercept:
        raise FitlineError("Variance inflation factors need an intercept.")
    if not len(kept):
        raise FitlineError("Variance inflation factors need at least one predictor.")
    # A square root of the slopes' covariance, and of its inverse. Neither's scale matters.
    loadings = result.loadings[:, kept]
    loadings = loadings / np.abs(loadings).max(axis=0)
    if result.classical is not None and isinstance(result.classical.matrix, np.ndarray):
        if not np.linalg.eigvalsh(result.classical.matrix)[0] > 0:
            raise FitlineError("Variance inflation factors need a covariance that is positive definite.")
        loadings = np.linalg.cholesky(result.classical.matrix).T @ loadings
    root = np.linalg.qr(loadings).R
    inverse = np.linalg.inv(root).T
    table: dict[str, list[Any]] = {"name": [], "vif": [], "df": []}
    for label, columns in columns_by_term(result):
        own = np.flatnonzero(np.isin(kept, columns))
        is_whole = len(own) == len(columns)
        table["name"].append(label)
        table["vif"].append(
            math.exp(_log_volume(root[:, own]) + _log_volume(inverse[:, own])) if is_whole else math.inf
        )
        table["df"].append(len(own))
    return table


def _log_volume(columns: Array) -> float:
    """The log determinant of the columns' sums of products."""
    return float(2 * np.log(np.abs(np.linalg.qr(columns).R.diagonal())).sum())
