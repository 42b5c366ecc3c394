"""Least squares and ridge."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import linear_model
from sklearn.utils._param_validation import StrOptions

from fitline.api.fitting import fit
from fitline.api.short import short_fit
from fitline.api.wide import FEW_COLUMNS
from fitline.errors import DataError, FitlineError
from fitline.estimators import least_squares
from fitline.estimators.leave_one_out import leave_one_out
from fitline.estimators.linear import LinearResult
from fitline.estimators.minimum_norm import centred_factor, minimum_norm, rests_on_rounding
from fitline.estimators.ridge import Penalty, RidgeSolution, check_penalty
from fitline.formula.limits import MAX_TERMS, MAX_WIDE_COLUMNS
from fitline.kernels.vector import Array
from fitline.models.fit import Fit
from fitline.models.kinds import fit_of
from fitline.models.linear import LinearFit
from fitline.sklearn.base import Data, Estimator

DEFAULT_TOL = 1e-6


def is_wide(data: Data) -> bool:
    """Whether a penalised fit works from the rows, and keeps no sums."""
    return bool(data.X.shape[1] > FEW_COLUMNS and len(data.X) <= data.X.shape[1])


def is_within_limits(data: Data) -> bool:
    n_rows, n_columns = data.X.shape
    return bool(min(n_rows, n_columns) <= MAX_TERMS and n_columns <= MAX_WIDE_COLUMNS)


def without_rows(fitted: Fit) -> Fit:
    """`detach` would first work out what needs the rows, such as the AUC, which takes longer than the fit."""
    return fit_of(replace(fitted.result, held=None))


def _fit_one(data: Data, y: Array, intercept: bool, ridge: Penalty, earlier: Any = None) -> LinearFit:
    with data.finite_on_the_way():
        is_short = intercept and not ridge and earlier is None and data.names is None
        if is_short and (short := short_fit(data.X, y, data.weights)) is not None and not short.n_dropped:
            return LinearFit(LinearResult(short.solution, named=False))
        source, design = data.opened(y, intercept)
        if earlier is None:
            solution = least_squares.best_solution(least_squares.moments_of(source, design), source, ridge)
        else:
            moments = least_squares.extended(earlier.solution.moments, source, design)
            solution = least_squares.best_solution(moments, None, ridge)
        return LinearFit(LinearResult(solution, named=source.named))


class _Squares(Estimator):
    fit_: Any
    # Whether a response that is a matrix of one column gives the coefficients and predictions of a vector.
    _FLATTENS = True

    def _keep(self, fits: list[Any], data: Data) -> None:
        coef = np.array(
            [minimum_norm(one.solution, one.coef) if type(one) is LinearFit else one.coef for one in fits]
        )
        is_flat = data.y.ndim == 1 or (self._FLATTENS and len(fits) == 1)
        slopes = coef[:, int(self.fit_intercept) :]
        self.fit_, self.coef_ = (fits[0], slopes[0]) if is_flat else (fits, slopes)
        self.intercept_ = (coef[0, 0] if data.y.ndim == 1 else coef[:, 0]) if self.fit_intercept else 0.0
        if type(fits[0]) is LinearFit:
            self.rank_ = fits[0].solution.rank - int(self.fit_intercept)


class _Incremental(_Squares):
    def _penalties(self, n_responses: int) -> list[Penalty]:
        return [0.0] * n_responses

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of `fit` on all the rows so far."""
        self._validate_params()
        if self.positive:
            raise FitlineError("partial_fit cannot keep the coefficients positive. Use fit.")
        is_first, so_far = not hasattr(self, "coef_"), getattr(self, "fit_", None)
        earlier = so_far if isinstance(so_far, list) else [so_far]
        if not is_first and type(earlier[0]) is not LinearFit:
            raise FitlineError(
                "This estimator did not keep the sums that partial_fit adds to. "
                "Start a new one, and give it the first rows by partial_fit too."
            )
        data = self._read(X, y, sample_weight, multi_output=True, reset=is_first)
        count = len(data.responses)
        if not is_first and len(earlier) != count:
            raise DataError(f"y has {count} column(s), but had {len(earlier)} before.")
        each = zip(
            data.responses, self._penalties(count), [None] * count if is_first else earlier, strict=True
        )
        self._keep([_fit_one(data, y, self.fit_intercept, ridge, last) for y, ridge, last in each], data)
        self._is_partial = True
        self.__dict__.pop("singular_", None)
        return self


class LinearRegression(_Incremental, linear_model.LinearRegression):  # type: ignore[misc]
    """Least squares, with an exact `partial_fit`. Collinear columns get the solution of least norm."""

    _FLATTENS = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data = self._start_fit(X, y, sample_weight, multi_output=True)
        # A larger `tol` asks for small singular values to be left out.
        if data and self.tol <= DEFAULT_TOL and not is_wide(data) and is_within_limits(data):
            fits = [_fit_one(data, response, self.fit_intercept, 0.0) for response in data.responses]
            if fits[0].solution.rank and not rests_on_rounding(fits[0].solution):
                self._keep(fits, data)
                return self
        return super().fit(X, y, sample_weight)  # type: ignore[no-any-return]

    @cached_property
    def singular_(self) -> Array:
        """The singular values of the centred X."""
        first = self.fit_[0] if isinstance(self.fit_, list) else self.fit_
        values = np.linalg.svd(centred_factor(first.solution), compute_uv=False)
        return np.pad(values, (0, min(first.n, self.n_features_in_) - len(values)))


class Ridge(_Incremental, linear_model.Ridge):  # type: ignore[misc]
    """Ridge regression, with an exact `partial_fit`. `alpha` is a number, one for each response, or "auto"."""

    _parameter_constraints: ClassVar = linear_model.Ridge._parameter_constraints | {
        "alpha": [*linear_model.Ridge._parameter_constraints["alpha"], list, tuple, StrOptions({"auto"})]
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data = self._start_fit(X, y, sample_weight, multi_output=True)
        if data and is_within_limits(data):
            each = zip(data.responses, self._penalties(len(data.responses)), strict=True)
            self._keep([self._fit_response(data, response, ridge) for response, ridge in each], data)
            return self
        if isinstance(self.alpha, str):
            raise FitlineError('alpha="auto" is not for positive=True, or for X this large. Use RidgeCV.')
        return super().fit(X, y, sample_weight)  # type: ignore[no-any-return]

    def _fit_response(self, data: Data, y: Array, ridge: Penalty) -> Fit:
        if not (ridge and is_wide(data)):
            return _fit_one(data, y, self.fit_intercept, ridge)
        data.require_finite()
        weights = {} if data.weights is None else {"weights": data.weights}
        return without_rows(fit(data.predictors, y, ridge=ridge, intercept=self.fit_intercept, **weights))

    def _keep(self, fits: list[Any], data: Data) -> None:
        super()._keep(fits, data)
        self.n_iter_, self.solver_ = np.ones(len(fits), int), "cholesky"  # the solve is direct

    def _penalties(self, n_responses: int) -> list[Penalty]:
        penalties: list[Penalty] = np.ravel(self.alpha).tolist()
        if len(penalties) not in (1, n_responses):
            raise FitlineError(f"alpha has {len(penalties)} values, but y has {n_responses} column(s).")
        for penalty in penalties:
            check_penalty(penalty)
        return penalties * (n_responses // len(penalties))


class RidgeCV(_Squares, linear_model.RidgeCV):  # type: ignore[misc]
    """Ridge regression, with the penalty that has the least leave-one-out error."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        data = self._start_fit(X, y, sample_weight, multi_output=True)
        alphas = np.array(self.alphas, float, ndmin=1)
        is_usual = self.cv is None and self.scoring is None and not (self.store_cv_results or params)
        is_valid = alphas.ndim == 1 and alphas.size and np.isfinite(alphas).all() and alphas.min() > 0
        if not (data and is_usual and is_valid and data.X.shape[1] < min(len(data.X) - 1, FEW_COLUMNS)):
            return super().fit(X, y, sample_weight, **params)  # type: ignore[no-any-return]
        plain = [_fit_one(data, response, self.fit_intercept, 0.0) for response in data.responses]
        errors = np.array(
            [
                leave_one_out(one.solution, data.X, response, data.weights, alphas) / len(response)
                for one, response in zip(plain, data.responses, strict=True)
            ]
        )
        if not (self.alpha_per_target and len(plain) > 1):
            errors = errors.mean(axis=0)
        self.alpha_, self.best_score_ = alphas[errors.argmin(axis=-1)], -errors.min(axis=-1)
        each = zip(plain, np.broadcast_to(self.alpha_, len(plain)).tolist(), strict=True)
        solutions = [RidgeSolution(one.solution.moments, alpha) for one, alpha in each]
        self._keep([LinearFit(LinearResult(own, named=data.names is not None)) for own in solutions], data)
        return self
