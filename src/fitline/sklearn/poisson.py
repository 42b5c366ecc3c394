"""Poisson regression."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np
from sklearn import linear_model

from fitline.errors import DataError
from fitline.estimators import least_squares
from fitline.estimators.blas import single_threaded_blas
from fitline.estimators.glm.families import POISSON
from fitline.estimators.glm.irls import Start, irls
from fitline.estimators.glm.links import LOG
from fitline.estimators.glm.model import Model
from fitline.estimators.glm.penalties import Ridge
from fitline.estimators.glm.result import glm
from fitline.estimators.glm.steps import Coefficients
from fitline.estimators.lasso.fitting import from_arrays
from fitline.estimators.minimum_norm import minimum_norm
from fitline.estimators.wide.ridge import ridge_of_rows
from fitline.kernels.vector import Array
from fitline.models.kinds import fit_of
from fitline.moments.reading import Reading
from fitline.moments.solution import Solution
from fitline.sklearn.base import Data, Estimator
from fitline.sklearn.lasso import solve_at
from fitline.sklearn.linear import is_wide, is_within_limits

MODEL = Model(POISSON, LOG)


class PoissonRegressor(Estimator, linear_model.PoissonRegressor):  # type: ignore[misc]
    """A log-linear model of counts or rates. As in scikit-learn, there is a penalty unless `alpha=0`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data = self._start_fit(X, y, sample_weight)
        if not (data and is_within_limits(data)):
            return super().fit(X, y, sample_weight)  # type: ignore[no-any-return]
        data.require_finite()
        data = data._replace(y=np.asarray(data.y, float))
        if data.y.min() < 0:
            raise DataError("Some value(s) of y are out of the valid range: a count cannot be below 0.")
        if not (mean := np.average(data.y, weights=data.weights)) and self.fit_intercept:
            raise DataError("y is 0 in every row used, so there are no events to fit.")
        null = float(np.log(mean)) if self.fit_intercept else 0.0
        if self.alpha and (getattr(self, "l1_ratio", 0.0) or is_wide(data)):
            self.intercept_, self.coef_ = self._from_rows(data)
        else:
            coef = np.array(self._ridge(data, null) if self.alpha else self._unpenalised(data, null))
            self.intercept_, self.coef_ = (coef[0], coef[1:]) if self.fit_intercept else (0.0, coef)
        self.n_iter_ = 1
        self._base_loss = self._get_loss()  # scikit-learn's predict and score look for it
        return self

    def _unpenalised(self, data: Data, null: float) -> Array:
        result = glm(*data.opened(data.y, self.fit_intercept), MODEL)
        result.named = data.names is not None
        self.fit_ = fit_of(result)
        return minimum_norm(result.solution, result.coef, start=null)

    def _ridge(self, data: Data, null: float) -> Array:
        source, design = data.opened(data.y, self.fit_intercept)
        linear = Solution(least_squares.moments_of(source, design))
        method = Ridge(Reading.of(source, design), MODEL.reweight, linear, self.alpha * data.total_weight)
        start = Start(Coefficients.of(linear).constant(null))
        return irls(method, start, size=math.exp(null) * data.total_weight)[0].fit.coef

    def _from_rows(self, data: Data) -> tuple[float, Array]:
        X, y, weights, _ = data
        settings: dict[str, Any] = {"family": "poisson", "intercept": bool(self.fit_intercept)}
        if l1_ratio := getattr(self, "l1_ratio", 0.0):
            training = from_arrays(X, y, weights, l1_ratio=l1_ratio, standardize=False, **settings)
            return solve_at(training, self.alpha)
        weights = np.ones(len(y)) if weights is None else weights
        used, penalty = weights > 0, self.alpha * data.total_weight
        with single_threaded_blas():
            found = ridge_of_rows(np.asarray(X[used], float), y[used], weights[used], penalty, **settings)
        return found.intercept, found.slopes
