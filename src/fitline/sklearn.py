"""Drop-in estimators for scikit-learn. After `fit`, each has fitline's own fit as `fit_`.

They take scikit-learn's parameters. Those that only steer its solvers have no effect here, and those that ask
for another model are refused.
"""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np

from fitline.api.fitting import fit_logistic
from fitline.api.model_frame import open_model
from fitline.errors import DataError, FitlineError, checked_flag, warn
from fitline.estimators import least_squares
from fitline.estimators.glm.logistic import probability
from fitline.estimators.linear import LinearResult
from fitline.estimators.ridge import Penalty, check_penalty
from fitline.inference.prediction import Predictions
from fitline.kernels.vector import Array
from fitline.models.fit import Fit
from fitline.models.kinds import LogisticFit
from fitline.models.linear import LinearFit
from fitline.sources import from_arrays

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
    from sklearn.utils import assert_all_finite, check_array, compute_class_weight
    from sklearn.utils.multiclass import check_classification_targets, type_of_target
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("fitline.sklearn needs scikit-learn: pip install scikit-learn") from error


class _Estimator(BaseEstimator):  # type: ignore[misc]
    fit_: Any

    def _checked(self, X: Any, y: Any = "no_validation", *, reset: bool = True, **rules: Any) -> Any:
        # scikit-learn's checks take ten times as long as a small fit, and would leave plain arrays as they are.
        if _is_numeric(X, 2) and not hasattr(self, "feature_names_in_"):
            if reset and _is_numeric(y, 1) and len(y) == len(X):
                self.n_features_in_ = X.shape[1]
                return X, y
            if not reset and isinstance(y, str) and X.shape[1] == self.n_features_in_:
                return X
        # The kernels find NaN and infinity as they go, which saves a pass over X.
        return validate_data(self, X, y, reset=reset, ensure_all_finite=False, **rules)

    def _require(self, **supported: tuple[Any, ...]) -> None:
        for name, values in supported.items():
            if (value := getattr(self, name)) not in values:
                raise FitlineError(f"fitline does not fit the model that {name}={value!r} asks for.")

    def _named(self, X: Array) -> Any:
        names = getattr(self, "feature_names_in_", None)
        return X if names is None else dict(zip(names, X.T, strict=True))

    def _linear_predictor(self, X: Any) -> list[Array]:
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        fits = self.fit_ if isinstance(self.fit_, list) else [self.fit_]
        source = from_arrays(X, names=fits[0].design.plan.predictor_columns)
        values = [Predictions(fit, scale="link", everywhere=True).of(source)[0] for fit in fits]
        if np.isnan(values[0].sum()):
            assert_all_finite(X, input_name="X")
        return values


def _is_numeric(values: Any, ndim: int) -> bool:
    return (
        type(values) is np.ndarray and values.ndim == ndim and values.dtype.kind in "fiub" and values.size > 0
    )


def _weights(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    values = np.full(n_rows, sample_weight) if isinstance(sample_weight, Real) else sample_weight
    weights: Array = check_array(values, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise DataError(f"sample_weight has shape {weights.shape}, but there are {n_rows} rows.")
    if not weights.any():
        raise DataError("Every sample weight is zero, so there is nothing to fit.")
    return weights


def _slopes(fit: Fit) -> Array:
    """scikit-learn has no NaN coefficients, so a collinear column's is 0, which is how it predicts."""
    slopes = fit.coef[fit.design.plan.intercept :]
    return np.where(slopes == slopes, slopes, 0.0)


class _Regressor(MultiOutputMixin, RegressorMixin, _Estimator):  # type: ignore[misc]
    fit_intercept: bool
    # Whether a response that is a matrix of one column gives the coefficients and predictions of a vector.
    _FLATTENS = False

    def _penalties(self, n_responses: int) -> list[Penalty]:
        return [0.0] * n_responses

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y` may have several columns; `fit_` is then a list."""
        self._learn(X, y, sample_weight, None)
        first = self.fit_[0] if isinstance(self.fit_, list) else self.fit_
        if lost := " ".join(first.result.warnings()):
            warn(lost.replace("is NaN", "is 0"))
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of `fit` on all the rows so far."""
        self._learn(X, y, sample_weight, getattr(self, "fit_", None))
        return self

    def _learn(self, X: Any, y: Any, sample_weight: Any, so_far: LinearFit | list[LinearFit] | None) -> None:
        self._require(positive=(False,))
        X, y = self._checked(X, y, reset=so_far is None, multi_output=True, y_numeric=True)
        responses, weights = np.reshape(y, (len(y), -1)).T, _weights(sample_weight, len(y))
        earlier: list[Any] = [so_far] if isinstance(so_far, LinearFit) else so_far or [None] * len(responses)
        if len(earlier) != len(responses):
            raise DataError(f"y has {len(responses)} column(s), but had {len(earlier)} before.")
        try:
            each = zip(responses, earlier, self._penalties(len(earlier)), strict=True)
            fits = [self._fit_one(X, response, weights, fit, ridge) for response, fit, ridge in each]
        except DataError:
            assert_all_finite(X, input_name="X")
            assert_all_finite(y, input_name="y")
            raise
        is_flat = y.ndim == 1 or (self._FLATTENS and len(fits) == 1)
        self.fit_, self.rank_ = fits[0] if is_flat else fits, fits[0].solution.rank - bool(self.fit_intercept)
        self.coef_ = _slopes(fits[0]) if is_flat else np.array(list(map(_slopes, fits)))
        self.intercept_ = fits[0].intercept if y.ndim == 1 else np.array([fit.intercept for fit in fits])

    def _fit_one(
        self, X: Array, y: Array, weights: Array | None, earlier: LinearFit | None, ridge: Penalty
    ) -> LinearFit:
        check_penalty(ridge)
        source, design = open_model(
            self._named(X),
            y,
            None,
            intercept=checked_flag("fit_intercept", self.fit_intercept),
            weights=weights,
            missing="raise",
        )
        if earlier is None:
            solution = least_squares.best_solution(least_squares.moments_of(source, design), source, ridge)
        else:
            moments = least_squares.extended(earlier.solution.moments, source, design)
            solution = least_squares.best_solution(moments, None, ridge)
        return LinearFit(LinearResult(solution, named=source.named))

    def predict(self, X: Any) -> Array:
        values = self._linear_predictor(X)
        return np.column_stack(values) if isinstance(self.fit_, list) else values[0]


class LinearRegression(_Regressor):
    """Least squares, with an exact `partial_fit`."""

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept, self.positive = fit_intercept, positive
        self.copy_X, self.tol, self.n_jobs = copy_X, tol, n_jobs


class Ridge(_Regressor):
    """Ridge regression, with an exact `partial_fit`. `alpha` is a number, one for each response, or "auto"."""

    _FLATTENS = True

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha, self.fit_intercept, self.positive = alpha, fit_intercept, positive
        self.copy_X, self.max_iter, self.tol, self.solver = copy_X, max_iter, tol, solver
        self.random_state = random_state

    @property
    def n_iter_(self) -> Array:
        """The solve is direct."""
        return np.ones(np.size(self.intercept_), int)

    def _penalties(self, n_responses: int) -> list[Penalty]:
        if isinstance(self.alpha, float):
            return [self.alpha] * n_responses
        if np.size(self.alpha) not in (1, n_responses):
            raise FitlineError(f"alpha has {np.size(self.alpha)} values, but y has {n_responses} column(s).")
        return np.broadcast_to(self.alpha, n_responses).tolist()  # type: ignore[no-any-return]


def _classes(y: Array) -> Array:
    if y.dtype.kind in "fiub":
        ends = np.array([y.min(), y.max()])
        is_whole = all(float(end).is_integer() for end in ends.tolist())
        if is_whole and np.count_nonzero(y == ends[0]) + np.count_nonzero(y == ends[1]) == len(y):
            return ends
        assert_all_finite(y, input_name="y")
    if (target := type_of_target(y, input_name="y", raise_unknown=True)) != "binary":
        check_classification_targets(y)
        raise DataError(f"Only binary classification is supported. The type of the target is {target}.")
    return np.unique(y)


class LogisticRegression(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Logistic regression for two classes. As in scikit-learn, `C=1` penalises, and `C=math.inf` does not."""

    classes_: Array

    def __init__(
        self,
        penalty: str | None = "l2",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty, self.C, self.l1_ratio = penalty, C, l1_ratio
        self.fit_intercept, self.class_weight = fit_intercept, class_weight
        self.tol, self.random_state, self.solver, self.max_iter = tol, random_state, solver, max_iter
        self.verbose, self.warm_start, self.n_jobs = verbose, warm_start, n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if not (isinstance(self.C, Real) and self.C > 0):
            raise FitlineError(f"C must be above 0, not {self.C!r}.")
        self._require(penalty=("l2", None), l1_ratio=(0, None))
        X, y = self._checked(X, y)
        classes, weights = _classes(y), _weights(sample_weight, len(y))
        is_event = y == classes[-1]
        seen = is_event if weights is None else is_event[weights > 0]
        if seen.all() or not seen.any():
            raise DataError("The data holds only one class, and a logistic fit needs two classes.")
        if self.class_weight is not None:
            of_class = compute_class_weight(self.class_weight, classes=classes, y=y, sample_weight=weights)
            weights = np.where(is_event, of_class[1], of_class[0]) * (1 if weights is None else weights)
        try:
            fit = fit_logistic(
                self._named(X), is_event, intercept=checked_flag("fit_intercept", self.fit_intercept),
                weights=weights, missing="raise", ridge=1 / self.C if self.penalty else 0.0,
            )  # fmt: skip
        except DataError:
            assert_all_finite(X, input_name="X")
            raise
        # `detach` would rank all the rows for the AUC, which takes longer than the fit.
        self.fit_ = LogisticFit(replace(fit.result, held=None))
        self.classes_, self.n_iter_ = classes, np.array([fit.converged.n_steps])
        self.coef_, self.intercept_ = _slopes(fit)[None], np.array([fit.intercept])
        return self

    def decision_function(self, X: Any) -> Array:
        """The log odds of the second class."""
        return self._linear_predictor(X)[0]

    def predict(self, X: Any) -> Array:
        is_event = self.decision_function(X) > 0
        return self.classes_.take(is_event)

    def predict_proba(self, X: Any) -> Array:
        both = np.outer(self.decision_function(X), [-1, 1])
        return probability(both)  # type: ignore[no-any-return]

    def predict_log_proba(self, X: Any) -> Array:
        return np.negative(np.logaddexp(0, np.outer(self.decision_function(X), [1, -1])))  # type: ignore[no-any-return]
