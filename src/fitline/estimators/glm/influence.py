"""Each row's residuals and influence in a generalised linear model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fitline.estimators.influence import Influence, PlottedRows, cooks_distance, one_minus_leverage
from fitline.kernels.vector import Array
from fitline.moments.rows import Rows, as_floats

if TYPE_CHECKING:
    from fitline.estimators.glm.result import GlmResult


class GlmInfluence(Influence):
    """As in R (Williams 1987): `standardized` is a deviance residual, and the plots show Pearson's."""

    RESIDUAL = "Pearson residual"
    IS_HALF_NORMAL = True

    def __init__(self, result: GlmResult) -> None:
        self._result, self._scores = result, result.scores()

    @np.errstate(all="ignore")
    def _parts(self, rows: Rows) -> tuple[Array, Array, Array, Array]:
        """The linear predictor, the leverage, and the Pearson and deviance residuals."""
        model, predictor = self._result.converged.model, self._result.linear_predictor(rows)
        link, family, y = model.link, model.family, as_floats(rows.variables[-1])
        eta = np.clip(predictor, *link.limits)
        mu, weights = link.inverse(eta), rows.weighted(np.where(rows.used(), 1.0, np.nan))
        complement = link.complement(eta) if link.complement else 1 - mu
        error = np.where(y == 1, complement, y - mu)
        pearson = error * np.sqrt(weights / family.variance(mu, complement, family.parameter))
        squared = np.maximum(weights * family.deviance(y, mu, complement, family.parameter), 0.0)
        return predictor, self._scores.leverage(rows), pearson, np.sign(error) * np.sqrt(squared)

    def fill(self, rows: Rows, out: Array, first: int) -> None:
        (_, leverage, pearson, deviance), result = self._parts(rows), self._result
        share = one_minus_leverage(leverage)
        root = np.sqrt(share * result.scale)
        studentized = np.sign(deviance) * np.sqrt(deviance**2 + leverage * pearson**2 / share)
        if result.converged.model.family.has_dispersion:  # as it would be without the row
            with np.errstate(all="ignore"):
                studentized /= np.sqrt((result.deviance - deviance**2 / share) / (result.df_resid - 1))
        cooks = cooks_distance(pearson / root, leverage, result.solution.rank)
        own = out[:, first : first + rows.n_rows]
        own[:] = result.mean(rows), result.residuals(rows), leverage, deviance / root, studentized, cooks
        own[:, np.isnan(own[1])] = np.nan
        if (unknown := result.not_estimable(rows)) is not None:
            own[:, unknown] = np.nan

    def plotted(self, rows: Rows) -> PlottedRows:
        predictor, leverage, pearson, deviance = self._parts(rows)
        root = np.sqrt(one_minus_leverage(leverage) * self._result.scale)
        cooks = cooks_distance(pearson / root, leverage, self._result.solution.rank)
        return PlottedRows(predictor, pearson, leverage, pearson / root, cooks, np.abs(deviance) / root)
