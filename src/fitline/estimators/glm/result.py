"""The result of a generalised linear model of any family."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fitline.estimators.covariance import Covariance
from fitline.estimators.glm.fitting import Converged
from fitline.estimators.glm.irls import TOLERANCE
from fitline.estimators.influence import Influence, PlottedRows, cooks_distance, one_minus_leverage
from fitline.estimators.scores import LeastSquaresScores, Scores
from fitline.estimators.solved import SolvedResult
from fitline.formula.export.tree import Tree, inverse_link
from fitline.kernels.vector import Array
from fitline.moments.rows import Rows, as_floats
from fitline.moments.solution import scaled_up
from fitline.moments.summary import Moments


@dataclass(eq=False)
class GlmResult(SolvedResult):
    """`solution` is that of the last step of IRLS."""

    converged: Converged

    @property
    def data(self) -> Moments:
        return self.converged.data

    @property
    def digits(self) -> int:
        return min(self.solution.digits, round(-math.log10(TOLERANCE)) - 1)

    @property
    def deviance(self) -> float:
        """Without any penalty."""
        return self.converged.deviance

    @property
    def null_deviance(self) -> float:
        """With the intercept alone; without one, at a linear predictor of 0."""
        return self.converged.null_deviance

    @cached_property
    def classical(self) -> Covariance | None:
        if self.ridge:
            return None
        return Covariance("classical", scaled_up(1.0, -2 * self.solution.residual_exponent), math.inf)

    def nested_statistic(self, smaller: Self) -> float:
        return max(smaller.deviance - self.deviance, 0.0)

    @property
    def inverse_link(self) -> Callable[[Array], Array]:
        return self.converged.model.link.inverse

    def prediction_tree(self) -> Tree:
        return inverse_link(self.converged.model.link.name, super().prediction_tree())

    def link_slope(self, predictor: Array) -> Array:
        return self.converged.model.link.derivative(predictor)  # type: ignore[no-any-return]

    def working_rows(self, rows: Rows) -> Rows:
        """The rows of the weighted fit that the estimates solve."""
        return self.converged.model.reweight(rows, self.linear_predictor(rows))[0]

    def scores(self) -> Scores:
        return LeastSquaresScores(self.solution, self.working_rows)

    def influence(self) -> Influence:
        return _GlmInfluence(self)


class _GlmInfluence(Influence):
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
        eta = np.clip(predictor, -link.limit, link.limit)
        mu, weights = link.inverse(eta), rows.weighted(np.where(rows.used(), 1.0, np.nan))
        complement = link.complement(eta) if link.complement else 1 - mu
        error = np.where(y == 1, complement, y - mu)
        pearson = error * np.sqrt(weights / family.variance(mu, complement, family.parameter))
        squared = np.maximum(weights * family.deviance(y, mu, complement, family.parameter), 0.0)
        return predictor, self._scores.leverage(rows), pearson, np.sign(error) * np.sqrt(squared)

    def fill(self, rows: Rows, out: Array, first: int) -> None:
        (_, leverage, pearson, deviance), result = self._parts(rows), self._result
        root = np.sqrt(one_minus_leverage(leverage))
        studentized = np.sign(deviance) * np.sqrt(deviance**2 + leverage * (pearson / root) ** 2)
        cooks = cooks_distance(pearson / root, leverage, result.solution.rank)
        own = out[:, first : first + rows.n_rows]
        own[:] = result.mean(rows), result.residuals(rows), leverage, deviance / root, studentized, cooks
        own[:, np.isnan(own[1])] = np.nan
        if (unknown := result.not_estimable(rows)) is not None:
            own[:, unknown] = np.nan

    def plotted(self, rows: Rows) -> PlottedRows:
        predictor, leverage, pearson, deviance = self._parts(rows)
        root = np.sqrt(one_minus_leverage(leverage))
        cooks = cooks_distance(pearson / root, leverage, self._result.solution.rank)
        return PlottedRows(predictor, pearson, leverage, pearson / root, cooks, np.abs(deviance) / root)
