"""Poisson regression."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn import linear_model

from fitline.errors import DataError
from fitline.estimators.blas import single_threaded_blas
from fitline.estimators.glm.families import POISSON
from fitline.estimators.glm.links import LOG
from fitline.estimators.glm.model import Model
from fitline.estimators.glm.result import glm
from fitline.estimators.lasso.fitting import from_arrays
from fitline.estimators.minimum_norm import minimum_norm
from fitline.estimators.wide.ridge import ridge_of_rows
from fitline.kernels.vector import Array
from fitline.models.kinds import fit_of
from fitline.sklearn.base import Data, Estimator
from fitline.sklearn.lasso import solve_at
from fitline.sklearn.linear import is_within_limits


class PoissonRegressor(Estimator, linear_model.PoissonRegressor):  # type: ignore[misc]
    """A log-linear model of counts or rates. As in scikit-learn, there is a penalty unless `alpha=0`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data = self._start_fit(X, y, sample_weight)
        if not (data and is_within_limits(data)):
            return super().fit(X, y, sample_weight)  # type: ignore[no-any-return]
        data.require_finite()
        if data.y.min() < 0:
            raise DataError(
                "Some value(s) of y are out of the valid range: a Poisson response cannot be below 0."
            )
        self.intercept_, self.coef_ = self._penalised(data) if self.alpha else self._unpenalised(data)
        self.n_iter_ = 1
        self._base_loss = self._get_loss()  # scikit-learn's predict and score look for it
        return self

    def _unpenalised(self, data: Data) -> tuple[float, Array]:
        result = glm(*data.opened(data.y, self.fit_intercept), Model(POISSON, LOG))
        result.named = data.names is not None
        start = np.log(np.average(data.y, weights=data.weights)) if self.fit_intercept else None
        self.fit_, coef = fit_of(result), np.array(minimum_norm(result.solution, result.coef, start))
        return (coef[0], coef[1:]) if self.fit_intercept else (0.0, coef)

    def _penalised(self, data: Data) -> tuple[float, Array]:
        X, y, weights, _ = data
        settings: dict[str, Any] = {"family": "poisson", "intercept": bool(self.fit_intercept)}
        if l1_ratio := getattr(self, "l1_ratio", 0.0):
            return solve_at(
                from_arrays(X, y, weights, l1_ratio=l1_ratio, standardize=False, **settings), self.alpha
            )
        if weights is None:
            weights = np.ones(len(y))
        elif not weights.all():
            X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        if self.fit_intercept and not y.any():
            raise DataError("y is 0 in every row used, so there is nothing to fit.")
        with single_threaded_blas():
            X, y = np.asarray(X, float), np.asarray(y, float)
            found = ridge_of_rows(X, y, weights, self.alpha * data.total_weight, **settings)
        return found.intercept, found.slopes
