"""The elastic net for other families: a penalised fit at each step of IRLS (Friedman, Hastie and Tibshirani 2010)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitline.estimators.glm.irls import Start, Trial, irls
from fitline.estimators.glm.model import Model
from fitline.estimators.glm.steps import TOLERANCE_FOR_ALL_ROWS
from fitline.estimators.lasso.problem import Path, Problem
from fitline.kernels.vector import Array

# In the linear predictor, as a root mean square under the working weights.
LEAST_STEP = 1e-12


@dataclass(frozen=True)
class Working:
    """The rows as IRLS sees them at some coefficients, which have the intercept first."""

    coef: Array
    weights: Array
    response: Array
    scores: Array  # each row's part in the gradient


@dataclass(frozen=True)
class Likelihood:
    """Some rows' likelihood. The weights add up to 1."""

    model: Model
    response: Array
    weights: Array
    intercept: bool

    def at(self, coef: Array, predictor: Array) -> tuple[Working, float]:
        weights, response, deviance = self.model.working(predictor, self.response, self.weights)
        return Working(coef, weights, response, weights * (response - predictor)), deviance

    def null(self) -> Working:
        """The fit with no slopes."""
        mean = float(self.weights @ self.response)
        intercept = float(self.model.link.function(mean)) if self.intercept else 0.0
        return self.at(np.array([intercept]), np.full(len(self.response), intercept))[0]


@dataclass(frozen=True)
class _Penalised:
    """A `Method` for `irls`, at one penalty."""

    likelihood: Likelihood
    columns: Array
    scales: Array
    penalty: float
    l1_ratio: float
    allowed: Array  # how far each optimality condition may be from holding, with the intercept's first

    def try_out(self, coef: Array, step: Array | None) -> Trial[Working] | None:
        working, deviance = self.likelihood.at(coef, coef[0] + coef[1:] @ self.columns)
        sizes = np.abs(coef[1:]) * self.scales
        cost = 2 * self.l1_ratio * sizes.sum() + (1 - self.l1_ratio) * (sizes @ sizes)
        return Trial(deviance, self.penalty * float(cost), working) if np.isfinite(deviance) else None

    def next_coef(self, coef: Array, fit: Working) -> Array:
        if self._is_optimal(fit):
            return coef
        problem = Problem.of_rows(
            self.columns, fit.response, fit.weights, intercept=self.likelihood.intercept
        )
        path = problem.path(
            np.array([self.penalty / fit.weights.sum()]), self.l1_ratio, self.scales, coef[1:]
        )
        return np.concatenate([path.intercepts, path.dense(len(self.columns), 0)])

    def is_negligible(self, step: Array, coef: Array, fit: Working) -> bool:
        """Rounding can keep the conditions from holding closely, so a step that is only rounding ends the fit too."""
        if not step.any():
            return True
        change, predictor = (values[0] + values[1:] @ self.columns for values in (step, coef))
        is_slight = np.average(change**2, weights=fit.weights) < LEAST_STEP**2
        return bool(is_slight and (np.abs(change) < TOLERANCE_FOR_ALL_ROWS * (1 + np.abs(predictor))).all())

    def _is_optimal(self, fit: Working) -> bool:
        slopes, l1 = fit.coef[1:], self.penalty * self.l1_ratio * self.scales
        gradient = self.columns @ fit.scores - self.penalty * (1 - self.l1_ratio) * self.scales**2 * slopes
        excess = np.where(slopes, np.abs(gradient - l1 * np.sign(slopes)), np.abs(gradient) - l1)
        of_intercept = abs(fit.scores.sum()) * self.likelihood.intercept
        return bool(of_intercept <= self.allowed[0] and (excess <= self.allowed[1:]).all())


def glm_path(
    likelihood: Likelihood,
    columns: Array,
    lengths: Array,
    scales: Array,
    penalties: Array,
    l1_ratio: float,
    tolerance: float,
) -> Path:
    """Minimise half the mean deviance plus the penalty. `columns` are about centred, with these `lengths`."""
    null = likelihood.null()
    unit = np.sqrt(null.weights.sum())
    gradient, coef = columns @ null.scores, np.zeros((len(penalties), len(columns) + 1))
    coef[-1, 0] = null.coef[0]
    for k, penalty in enumerate(penalties.tolist()):
        last = coef[k - 1].copy()
        # A wild value makes its column long, so each condition is held to a share of its penalty as well.
        allowed = tolerance * np.append(unit, np.minimum(unit * lengths, 1e4 * penalty * scales))
        # Along an even path, the last change is a good guess at the next. It may not turn a slope's sign.
        guess = 2 * last - coef[k - 2] if k > 1 and _is_even(penalties[k - 2 : k + 1]) else last.copy()
        guess[1:][guess[1:] * last[1:] <= 0] = 0.0
        threshold = l1_ratio * (2 * penalty - penalties[max(k - 1, 0)])
        watched = ((np.abs(gradient) >= threshold * scales) & (lengths > 0)) | (last[1:] != 0)
        while True:
            places = np.flatnonzero(np.append(True, watched))
            own = columns if watched.all() else columns[watched]
            method = _Penalised(likelihood, own, scales[watched], penalty, l1_ratio, allowed[places])
            fit = irls(method, Start(guess[places]))[0].fit
            guess[places], gradient = fit.coef, columns @ fit.scores
            missed = (np.abs(gradient) > penalty * l1_ratio * scales + allowed[1:]) & (lengths > 0) & ~watched
            if not missed.any():
                break
            watched |= missed
        coef[k] = guess
    used = np.flatnonzero(coef[:, 1:].any(axis=0))
    return Path(coef[:, 0].copy(), used, coef[:, used + 1])


def _is_even(penalties: Array) -> bool:
    first, second, third = penalties.tolist()
    return bool(abs(first * third - second**2) <= 0.01 * second**2 and third > 0.8 * second)
