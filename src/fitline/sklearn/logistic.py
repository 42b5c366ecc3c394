"""Logistic regression, for two classes or more."""

from __future__ import annotations

import copy
from dataclasses import replace
from inspect import Parameter, signature
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.utils import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from fitline.api.fitting import fit_logistic
from fitline.api.verbs import checked
from fitline.errors import DataError, FitlineError, warn
from fitline.estimators.glm.logistic import logistic
from fitline.estimators.glm.multinomial.result import multinomial
from fitline.estimators.lasso.fitting import from_arrays
from fitline.estimators.lasso.multinomial import multinomial_lasso
from fitline.estimators.minimum_norm import minimum_norm
from fitline.kernels.vector import Array
from fitline.models.kinds import fit_of
from fitline.sklearn.base import Data, Estimator
from fitline.sklearn.lasso import solve_at
from fitline.sklearn.linear import is_wide, is_within_limits, without_rows

# Newton's method for several classes takes time with the square of this, and scikit-learn's solvers do not.
MOST_COEFFICIENTS = 1500

_PARENT = signature(linear_model.LogisticRegression.__init__)
_HAS_PENALTY = "penalty" in _PARENT.parameters


class LogisticRegression(Estimator, linear_model.LogisticRegression):  # type: ignore[misc]
    """As in scikit-learn, there is a penalty by default, and `C=math.inf` removes it."""

    if not _HAS_PENALTY:  # scikit-learn 1.10 dropped these two parameters

        def __init__(self, penalty: str | None = "deprecated", *, n_jobs: int | None = None, **others: Any):
            super().__init__(**others)
            self.penalty, self.n_jobs = penalty, n_jobs

        __init__.__signature__ = _PARENT.replace(  # type: ignore[attr-defined]
            parameters=[
                *list(signature(__init__).parameters.values())[:3],
                *(own for own in _PARENT.parameters.values() if own.kind is Parameter.KEYWORD_ONLY),
            ]
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        data = self._start_fit(X, y, sample_weight)
        strength, l1_ratio = self._penalty()
        # liblinear penalises the intercept too.
        is_other_model = (
            self.solver == "liblinear"
            or self.dual is True
            or getattr(self, "multi_class", "")
            in (
                "ovr",
                "multinomial",
            )
        )
        needs_hooks = params or getattr(self, "_skl_callbacks", None)
        if data and not (is_other_model or needs_hooks) and is_within_limits(data):
            data = self._with_class_numbers(data)
            count, size = len(self.classes_), len(self.classes_) * (data.X.shape[1] + 1)
            has_all = data.weights is None or np.bincount(data.y, data.weights).all()
            if has_all and (count == 2 or size <= MOST_COEFFICIENTS):
                solve = self._fit_lasso if l1_ratio else self._fit_ridge
                self.intercept_, self.coef_, n_steps = solve(data, strength, l1_ratio)
                self.n_iter_ = np.array([n_steps], np.int32)
                return self
        if _HAS_PENALTY or self.penalty == "deprecated":
            return super().fit(X, y, sample_weight, **params)  # type: ignore[no-any-return]
        twin = copy.copy(self).set_params(C="deprecated", alpha=strength, l1_ratio=l1_ratio)
        fitted = vars(linear_model.LogisticRegression.fit(twin, X, y, sample_weight, **params))
        self.__dict__.update({name: value for name, value in fitted.items() if name.endswith("_")})
        return self

    def _penalty(self) -> tuple[float, float]:
        """Its strength, which is 1 / C, and its L1 share, in the words of any version of scikit-learn."""
        strength = getattr(self, "alpha", 1.0)
        if self.C != "deprecated":
            if strength != 1:
                raise FitlineError("Give either alpha or C, which is 1 / alpha, but not both.")
            strength = 1 / self.C
        if self.penalty is None or not strength:
            return 0.0, 0.0
        shares = {"l1": 1.0, "l2": 0.0, "elasticnet": self.l1_ratio, "deprecated": self.l1_ratio or 0.0}
        if (share := shares.get(self.penalty)) is None:
            raise FitlineError('penalty must be "l1", "l2", None, or "elasticnet" with an l1_ratio.')
        if self.l1_ratio and self.l1_ratio != share:
            warn(f"l1_ratio={self.l1_ratio} has no effect with penalty={self.penalty!r}.")
        return strength, share

    def _with_class_numbers(self, data: Data) -> Data:
        """Each row's place in `classes_` as the response, and the classes' weights in the rows'."""
        data.require_finite()
        self.classes_, numbers = _numbered(data.y)
        if len(self.classes_) < 2:
            raise DataError("The data holds only one class, and a logistic fit needs two classes.")
        weights = data.weights
        if self.class_weight is not None:
            of_class = compute_class_weight(
                self.class_weight, classes=self.classes_, y=data.y, sample_weight=weights
            )
            weights = of_class[numbers] * (1 if weights is None else weights)
        return data._replace(y=numbers, weights=weights)

    def _fit_ridge(self, data: Data, strength: float, _: float) -> tuple[Array, Array, int]:
        count = len(self.classes_)
        y = data.y.view(bool) if count == 2 else data.y
        if strength and count == 2 and is_wide(data):
            weights = {} if data.weights is None else {"weights": data.weights}
            wide = fit_logistic(data.predictors, y, ridge=strength, intercept=self.fit_intercept, **weights)
            self.fit_, solution = without_rows(wide), None
        else:
            source, design = data.opened(y, self.fit_intercept)
            if count == 2:
                result = logistic(source, design, checked("fit_logistic", {"ridge": strength}))
            else:
                result = multinomial(source, replace(design, classes=tuple(range(count))), strength)
            result.named = data.names is not None
            self.fit_, solution = fit_of(result), result.solution  # type: ignore[attr-defined]
        coef = np.array(self.fit_.coef).reshape(count - 1, -1)
        coef = coef if solution is None else minimum_norm(solution, coef, start=0.0)
        if count > 2:  # scikit-learn has no baseline class: the coefficients add up to zero
            coef = np.vstack([0 * coef[0], coef]) - coef.sum(axis=0) / count
        n_steps = getattr(getattr(self.fit_, "converged", self.fit_), "n_steps", 1)
        return coef[:, 0] * self.fit_intercept + 0.0, coef[:, int(self.fit_intercept) :], n_steps

    def _fit_lasso(self, data: Data, strength: float, l1_ratio: float) -> tuple[Array, Array, int]:
        X, y, weights, _ = data
        penalty, intercept = strength / data.total_weight, bool(self.fit_intercept)
        if len(self.classes_) > 2:
            weights = np.ones(len(y)) if weights is None else weights
            return multinomial_lasso(X, y, weights, penalty, l1_ratio, intercept)
        training = from_arrays(
            X, y, weights, family="binomial", l1_ratio=l1_ratio, intercept=intercept, standardize=False
        )
        constant, slopes = solve_at(training, penalty)
        return np.array([constant]), slopes[None], 1


def _numbered(y: Array) -> tuple[Array, Array]:
    """The classes, and each row's place among them. Two whole numbers need no sorting."""
    if y.dtype.kind in "fiub":
        ends = np.array([y.min(), y.max()])
        is_last, is_whole = y == ends[1], all(float(end).is_integer() for end in ends.tolist())
        if is_whole and np.count_nonzero(y == ends[0]) + np.count_nonzero(is_last) == len(y):
            return ends, is_last.view(np.int8)
    check_classification_targets(y)
    classes, numbers = np.unique(y, return_inverse=True)
    return classes, numbers.astype(np.int8) if len(classes) == 2 else numbers
