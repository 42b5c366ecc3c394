"""Data cut into folds, in two forms: each fold's sums of products, or the rows themselves."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.errors import DataError
from fitline.estimators.glm.model import Model
from fitline.estimators.lasso.glm import Likelihood, glm_path
from fitline.estimators.lasso.problem import Path, Problem, square_root
from fitline.estimators.wide.spread import Spread
from fitline.kernels.lasso import means_and_deviations
from fitline.kernels.vector import Array
from fitline.moments.folds import means_and_covariances
from fitline.moments.origin import shifted_columns
from fitline.moments.summary import Moments

# How closely the optimality conditions of a likelihood hold: for the fit, and for one that only scores a fold.
TOLERANCE, TOLERANCE_FOR_FOLDS = 1e-12, 1e-7


@dataclass(frozen=True, kw_only=True)
class Training(ABC):
    intercept: bool = True
    standardize: bool = True
    l1_ratio: float = 1.0

    @property
    @abstractmethod
    def n_rows(self) -> int: ...

    @property
    @abstractmethod
    def fold_weights(self) -> Array:
        """In proportion to each fold's total weight."""

    @abstractmethod
    def problem(self, held_out: int | None) -> Problem:
        """Least squares on the other folds, or on all."""

    @abstractmethod
    def errors(self, path: Path, fold: int | None) -> Array:
        """The mean squared error, or the mean deviance, of each solution: in one fold, or in all."""

    @cached_property
    def whole(self) -> Problem:
        return self.problem(None)

    def null_gradient(self) -> Array:
        """The slope of the loss in each coefficient, where all are zero."""
        return self.whole.gradient()

    def path(self, penalties: Array, held_out: int | None = None) -> Path:
        """The columns are standardised anew without the fold, so that it has no part in the fit."""
        problem = self.whole if held_out is None else self.problem(held_out)
        return problem.path(penalties, self.l1_ratio, problem.spread.scales(self.standardize))


@dataclass(frozen=True)
class FromSums(Training):
    """Least squares needs nothing but each fold's moments."""

    total: Moments
    sums: Array  # for each fold, of the constant, the shifted columns and the response, scaled as `total` is

    @property
    def n_rows(self) -> int:
        return self.total.tally.n_rows

    @property
    def fold_weights(self) -> Array:
        return self.sums[:, 0, 0]

    def problem(self, held_out: int | None) -> Problem:
        # Taking the fold from the total would lose the digits of the rest to one wild value in it.
        sums = self.sums.sum(axis=0, where=(np.arange(len(self.sums)) != held_out)[:, None, None])
        means, centred = self._measured(sums)
        deviations, factor = np.linalg.norm(centred, axis=1), centred
        spread = Spread.of(self._unscaled(means), self._unscaled(deviations), intercept=self.intercept)
        if not self.intercept:
            factor = np.column_stack([centred, means])
        return Problem.of_factor(spread, factor * self._unscaled(spread.inverse_lengths)[:, None])

    def errors(self, path: Path, fold: int | None) -> Array:
        means, centred = self._measured(self.sums.sum(axis=0) if fold is None else self.sums[fold])
        means, centred = self._unscaled(means), self._unscaled(centred.T).T
        bias = means[-1] - path.intercepts - np.einsum("kj,j->k", path.slopes, means[path.used])
        return bias**2 + ((centred[-1] - path.slopes @ centred[path.used]) ** 2).sum(axis=1)  # type: ignore[no-any-return]

    def _measured(self, sums: Array) -> tuple[Array, Array]:
        """The unshifted columns' means, and a square root of their covariances; scaled, and without the intercept."""
        means, covariances = means_and_covariances(sums)
        both = np.column_stack([means, square_root(covariances)])
        both = shifted_columns(both, self.total.selection.steps, -self.total.shifts)[self.intercept :]
        return both[:, 0], both[:, 1:]

    def _unscaled(self, values: Array) -> Array:
        return np.ldexp(values, self._exponents)

    @cached_property
    def _exponents(self) -> Array:
        return self.total.exponents[self.intercept :]


@dataclass(frozen=True)
class FromRows(Training):
    columns: Array  # a row for each predictor; contiguous float64
    response: Array
    weights: Array
    folds: Array | None = None  # each row's, from 0

    @property
    def n_rows(self) -> int:
        return int(np.count_nonzero(self.weights))

    @property
    def fold_weights(self) -> Array:
        assert self.folds is not None
        return np.bincount(self.folds, self.weights)

    def problem(self, held_out: int | None) -> Problem:
        return Problem.of_rows(self.columns, self.response, self._shares(held_out), intercept=self.intercept)

    def errors(self, path: Path, fold: int | None) -> Array:
        rows = np.arange(len(self.response)) if fold is None else np.flatnonzero(self.folds == fold)
        predictors = path.intercepts[:, None] + path.slopes @ self.columns[np.ix_(path.used, rows)]
        return self._losses(predictors, self.response[rows], self.weights[rows] / self.weights[rows].sum())

    def _losses(self, predictors: Array, response: Array, shares: Array) -> Array:
        return np.einsum("ki,i->k", (response - predictors) ** 2, shares)  # type: ignore[no-any-return]

    def _shares(self, held_out: int | None) -> Array:
        weights = self.weights if held_out is None else self.weights * (self.folds != held_out)
        return weights / weights.sum()  # type: ignore[no-any-return]


@dataclass(frozen=True, kw_only=True)
class FromLikelihood(FromRows):
    model: Model

    def null_gradient(self) -> Array:
        return self._centred @ self._likelihood(None).null().scores

    def path(self, penalties: Array, held_out: int | None = None) -> Path:
        likelihood = self._likelihood(held_out)
        measures = np.pad(means_and_deviations(self.columns, likelihood.weights), ((0, 0), (0, 1)))
        spread = Spread.of(*measures, intercept=self.intercept)
        path = glm_path(
            likelihood,
            self._centred,
            spread.lengths[:-1],
            spread.scales(self.standardize),
            penalties,
            self.l1_ratio,
            TOLERANCE if held_out is None else TOLERANCE_FOR_FOLDS,
        )
        return path._replace(intercepts=path.intercepts - path.slopes @ self._origins[path.used])

    @cached_property
    def _origins(self) -> Array:
        """A wild value would drag a mean far from all the other rows, whose digits would then cancel."""
        return np.median(self.columns[:, :: len(self.response) // 100 + 1], axis=1) * self.intercept  # type: ignore[no-any-return]

    @cached_property
    def _centred(self) -> Array:
        return self.columns - self._origins[:, None]

    def _likelihood(self, held_out: int | None) -> Likelihood:
        shares = self._shares(held_out)
        seen = self.response[shares > 0]
        with np.errstate(divide="ignore"):
            is_hopeless = seen.min() == seen.max() and not np.isfinite(self.model.link.function(seen[0]))
        if is_hopeless and self.intercept:
            raise DataError(
                f"The response is {seen[0]:g} in every row used, so there is nothing to fit."
                if held_out is None
                else "The rarer outcome is all in one fold, so the penalty cannot be chosen by cross-validation. "
                "Give penalty= a number, or use more folds."
            )
        return Likelihood(self.model, self.response, shares, self.intercept)

    def _losses(self, predictors: Array, response: Array, shares: Array) -> Array:
        return np.array([self.model.working(predictor, response, shares)[2] for predictor in predictors])
