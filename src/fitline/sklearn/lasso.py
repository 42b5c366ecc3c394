"""The lasso and the elastic net."""

from __future__ import annotations

import operator
from functools import reduce
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import check_cv

from fitline.errors import FitlineError
from fitline.estimators.blas import single_threaded_blas
from fitline.estimators.lasso.fitting import from_arrays
from fitline.estimators.lasso.search import penalties_for, search
from fitline.estimators.lasso.training import FromLikelihood, FromSums, Training
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.moments.folds import Folds, aligned_sums, moments_by_fold
from fitline.moments.merging import merge
from fitline.moments.reading import Reading
from fitline.sklearn.base import Data, Estimator

# The sums repay their setting up from this many rows in each fold, and this many for each column.
FEWEST_ROWS, FEWEST_PER_COLUMN = 2000, 10
# To reach one penalty, a short path is quicker than the usual hundred steps: for least squares, and for a likelihood.
FEW_STEPS, FEWEST_STEPS = 8, 2


def solve_at(training: Training, alpha: float) -> tuple[float, Array]:
    """The intercept and the slopes."""
    count = FEWEST_STEPS if isinstance(training, FromLikelihood) else FEW_STEPS
    found = search(training, alpha, penalties_for(training, count))
    n_columns = len(training.whole.spread.lengths) - 1
    return found.path.intercepts[found.chosen], found.path.dense(n_columns, found.chosen) + 0.0


def _training(data: Data, y: Array, folds: Array | None, intercept: bool, l1_ratio: float) -> Training:
    settings: dict[str, Any] = {"intercept": intercept, "standardize": False, "l1_ratio": l1_ratio}
    count = 1 if folds is None else int(folds.max()) + 1
    if len(y) < count * max(FEWEST_ROWS, FEWEST_PER_COLUMN * data.X.shape[1]):
        data.require_finite()
        return from_arrays(data.X, y, data.weights, folds, **settings)
    with data.finite_on_the_way():
        reading = Reading.of(*data._replace(names=None).opened(y, intercept))
        parts = moments_by_fold(reading, Folds(count, given=folds), rough=True)
    total = reduce(merge, parts)
    return FromSums(total, aligned_sums(parts, total), **settings)


def _duality_gap(training: Training, alpha: float, slopes: Array) -> float:
    """How far the objective can be above its least value (Kim et al. 2007)."""
    problem, l1, l2 = training.whole, alpha * training.l1_ratio, alpha * (1 - training.l1_ratio)
    columns, lengths = problem.standardised(), problem.spread.lengths
    target = problem.target * lengths[-1]
    residual = target - (slopes * lengths[:-1]) @ columns
    gradient = lengths[:-1] * (columns @ residual) - l2 * slopes
    if not l1:
        return float(gradient @ gradient / (2 * l2 or 1.0))
    share = l1 / max(np.abs(gradient).max(), l1)
    squares = residual @ residual + l2 * slopes @ slopes
    return float((1 + share**2) * squares / 2 + l1 * np.abs(slopes).sum() - share * residual @ target)


class _OnePenalty(Estimator):
    dual_gap_: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        if not (data := self._start_fit(X, y, sample_weight, multi_output=True)):
            return super().fit(X, y, sample_weight, check_input)  # type: ignore[no-any-return]
        found = []
        for response in data.responses:
            training = _training(data, response, None, self.fit_intercept, self.l1_ratio)
            intercept, slopes = solve_at(training, self.alpha)
            found.append((intercept, slopes, _duality_gap(training, self.alpha, slopes)))
        intercepts, coef, gaps = map(np.array, zip(*found, strict=True))
        self.coef_, self.dual_gap_ = (coef[0], gaps[0]) if len(coef) == 1 else (coef, gaps)
        self.intercept_ = (intercepts[0] if data.y.ndim == 1 else intercepts) if self.fit_intercept else 0.0
        self.n_iter_ = 1 if len(coef) == 1 else [1] * len(coef)  # the solve is direct
        return self


class Lasso(_OnePenalty, linear_model.Lasso):  # type: ignore[misc]
    """The lasso, solved exactly."""


class ElasticNet(_OnePenalty, linear_model.ElasticNet):  # type: ignore[misc]
    """The elastic net, solved exactly."""


class _CrossValidated(Estimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        if not (data := self._start_fit(X, y, sample_weight)) or params:
            return super().fit(X, y, sample_weight, **params)  # type: ignore[no-any-return]
        ratios = np.array(getattr(self, "l1_ratio", 1.0), float, ndmin=1)
        if not ((ratios >= 0) & (ratios <= 1)).all():
            raise FitlineError(f"l1_ratio must be from 0 to 1, not {self.l1_ratio!r}.")
        splits = list(check_cv(self.cv).split(data.X, data.y))
        folds = _folds(splits, data)
        trainings = [_training(data, data.y, folds, self.fit_intercept, ratio) for ratio in ratios.tolist()]
        grids = np.array([self._grid(training) for training in trainings])
        errors = np.array(
            [
                _split_errors(data, splits, training, grid)
                if folds is None
                else search(training, "auto", grid).fold_errors
                for training, grid in zip(trainings, grids, strict=True)
            ]
        )
        best, place = np.unravel_index(errors.mean(axis=1).argmin(), grids.shape)
        self.alpha_, self.mse_path_ = float(grids[best, place]), np.squeeze(errors.swapaxes(1, 2))
        self.alphas_ = grids if len(grids) > 1 and isinstance(self._asked_alphas, Integral) else grids[0]
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[best]
        self.intercept_, self.coef_ = solve_at(trainings[best], self.alpha_)
        self.dual_gap_, self.n_iter_ = _duality_gap(trainings[best], self.alpha_, self.coef_), 1
        return self

    @property
    def _asked_alphas(self) -> Any:
        """How many, or which. Before scikit-learn 1.9 the default is "warn" or None, and `n_alphas` says how many."""
        if self.alphas is not None and not isinstance(self.alphas, str):
            return self.alphas
        return self.n_alphas if isinstance(self.n_alphas, Integral) else 100

    def _grid(self, training: Training) -> Array:
        if not isinstance(asked := self._asked_alphas, Integral):
            alphas = np.sort(np.array(asked, float))[::-1]
            if not (alphas.size and np.isfinite(alphas).all() and alphas[-1] >= 0):
                raise FitlineError(f"alphas must be numbers, 0 or more, not {asked!r}.")
            return alphas
        if not training.l1_ratio:
            raise FitlineError("With l1_ratio=0 no penalty makes every slope zero. Give alphas= a list.")
        top, least = np.abs(training.null_gradient()).max() / training.l1_ratio, np.finfo(float).resolution
        return np.geomspace(top, top * self.eps, int(asked)) if top > least else np.full(int(asked), least)


def _folds(splits: list[tuple[Array, Array]], data: Data) -> Array | None:
    """Each row's fold, if every row is held out once, and every split trains on all the others."""
    n_rows = len(data.y)
    folds = np.full(n_rows, -1, np.min_scalar_type(-len(splits)))
    for fold, (train, test) in enumerate(splits):
        is_seen = np.zeros(n_rows, bool)
        is_seen[train] = is_seen[test] = True
        if len(train) + len(test) != n_rows or not is_seen.all() or (folds[test] >= 0).any():
            return None
        folds[test] = fold
    return folds if folds.min() >= 0 and np.bincount(folds, data.weights, len(splits)).all() else None


def _split_errors(data: Data, splits: list[tuple[Array, Array]], like: Training, alphas: Array) -> Array:
    def errors(start: int, stop: int) -> list[Array]:
        train, test = (np.arange(len(data.y))[rows] for rows in splits[start])
        rows, is_test = np.append(train, test), np.repeat([0, 1], [len(train), len(test)])
        weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
        if not np.bincount(is_test, weights, 2).all():
            raise FitlineError("A split of cv has no weight in its training rows or its test rows.")
        settings: dict[str, Any] = {"intercept": like.intercept, "l1_ratio": like.l1_ratio}
        training = from_arrays(data.X[rows], data.y[rows], weights, is_test, standardize=False, **settings)
        return [training.errors(training.path(alphas, 1), 1)]

    with single_threaded_blas():
        return np.array(fold_range(len(splits), errors, operator.add, fewest=1, most=1))


class LassoCV(_CrossValidated, linear_model.LassoCV):  # type: ignore[misc]
    """The lasso, with the penalty that has the least cross-validated error."""


class ElasticNetCV(_CrossValidated, linear_model.ElasticNetCV):  # type: ignore[misc]
    """The elastic net, with the penalty and the `l1_ratio` that have the least cross-validated error."""
