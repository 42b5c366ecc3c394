"""The elastic net for other families: a penalised fit at each step of IRLS (Friedman, Hastie and Tibshirani 2010)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv

from fitline.estimators.glm.irls import Start, Trial, irls
from fitline.estimators.glm.model import Model
from fitline.estimators.glm.steps import TOLERANCE_FOR_ALL_ROWS
from fitline.estimators.lasso.problem import Path, Problem
from fitline.kernels.vector import Array

# In the linear predictor, as a root mean square under the working weights.
LEAST_STEP = 1e-12
# How many earlier solutions a guess is made from.
MOST_NODES = 5
# Within this multiple of what is allowed, a step with the last penalty's Hessian is likely to be enough.
NEARLY_OPTIMAL = 30.0
# A column with a smaller share of its squares left by the others is too nearly collinear for a plain solve.
LEAST_PIVOT = 1e-6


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


@dataclass
class _Hessian:
    """The weighted products of the active columns. They change slowly, so a penalty may start from the last one's."""

    active: Array
    products: Array
    penalty: float = math.nan  # that they were last used for


@dataclass(frozen=True)
class _Penalised:
    """A `Method` for `irls`, at one penalty."""

    likelihood: Likelihood
    columns: Array
    scales: Array
    penalty: float
    l1_ratio: float
    allowed: Array  # how far each optimality condition may be from holding, with the intercept's first
    places: Array  # of these coefficients among them all
    hessian: _Hessian

    def try_out(self, coef: Array, step: Array | None) -> Trial[Working] | None:
        working, deviance = self.likelihood.at(coef, coef[0] + coef[1:] @ self.columns)
        sizes = np.abs(coef[1:]) * self.scales
        cost = 2 * self.l1_ratio * sizes.sum() + (1 - self.l1_ratio) * (sizes @ sizes)
        return Trial(deviance, self.penalty * float(cost), working) if np.isfinite(deviance) else None

    def next_coef(self, coef: Array, fit: Working) -> Array:
        excess = self._excess(fit)
        if (np.abs(excess) <= self.allowed).all():
            return coef
        if (stepped := self._newton_step(fit, excess)) is not None:
            return stepped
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
        change = step[0] + step[1:] @ self.columns
        if not change**2 @ fit.weights < LEAST_STEP**2 * fit.weights.sum():
            return False
        predictor = coef[0] + coef[1:] @ self.columns
        return bool((np.abs(change) < TOLERANCE_FOR_ALL_ROWS * (1 + np.abs(predictor))).all())

    def _newton_step(self, fit: Working, excess: Array) -> Array | None:
        """The next coefficients, if the same terms are kept with the same signs. This is the usual case, and quick."""
        slopes, is_active = fit.coef[1:], np.append(self.likelihood.intercept, fit.coef[1:] != 0)
        size = np.count_nonzero(is_active)
        if not 0 < size <= len(fit.weights) // 2 or (np.abs(excess) > self.allowed)[~is_active].any():
            return None
        hessian, active = self.hessian, self.places[is_active]
        is_far = (np.abs(excess) > NEARLY_OPTIMAL * self.allowed).any()
        if is_far or hessian.penalty == self.penalty or not np.array_equal(active, hessian.active):
            rows = np.vstack([np.ones((int(is_active[0]), len(fit.weights))), self.columns[is_active[1:]]])
            rows *= np.sqrt(fit.weights)
            hessian.products, hessian.active = rows @ rows.T, active
        hessian.penalty = self.penalty
        ridge = self.penalty * (1 - self.l1_ratio) * np.append(0.0, self.scales**2)[is_active]
        upper, step, failed = dposv(hessian.products + np.diag(ridge), excess[is_active])
        if failed or not (upper.diagonal() ** 2 > LEAST_PIVOT * hessian.products.diagonal()).all():
            return None
        coef = fit.coef.copy()
        coef[is_active] += step
        return coef if (np.sign(coef[1:]) == np.sign(slopes)).all() else None

    def _excess(self, fit: Working) -> Array:
        """How far each optimality condition is from holding, with the intercept's first."""
        slopes, l1 = fit.coef[1:], self.penalty * self.l1_ratio * self.scales
        gradient = self.columns @ fit.scores - self.penalty * (1 - self.l1_ratio) * self.scales**2 * slopes
        balanced = np.where(slopes, l1 * np.sign(slopes), np.minimum(np.maximum(gradient, -l1), l1))
        return np.append(fit.scores.sum() * self.likelihood.intercept, gradient - balanced)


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
    coef[-1, 0], hessian = null.coef[0], _Hessian(np.empty(0), np.empty(0))
    for k, penalty in enumerate(penalties.tolist()):
        last = coef[k - 1].copy()
        # A wild value makes its column long, so each condition is held to a share of its penalty as well.
        allowed = tolerance * np.append(unit, np.minimum(unit * lengths, 1e4 * penalty * scales))
        guess = _extrapolated(coef[:k], penalties[: k + 1]) if k else last.copy()
        threshold = l1_ratio * (2 * penalty - penalties[max(k - 1, 0)])
        watched = ((np.abs(gradient) >= threshold * scales) & (lengths > 0)) | (last[1:] != 0)
        while True:
            places = np.flatnonzero(np.append(True, watched))
            own = columns if watched.all() else columns[watched]
            method = _Penalised(
                likelihood, own, scales[watched], penalty, l1_ratio, allowed[places], places, hessian
            )
            fit = irls(method, Start(guess[places]))[0].fit
            guess[places], gradient = fit.coef, columns @ fit.scores
            missed = (np.abs(gradient) > penalty * l1_ratio * scales + allowed[1:]) & (lengths > 0) & ~watched
            if not missed.any():
                break
            watched |= missed
        coef[k] = guess
    used = np.flatnonzero(coef[:, 1:].any(axis=0))
    return Path(coef[:, 0].copy(), used, coef[:, used + 1])


def _extrapolated(solutions: Array, penalties: Array) -> Array:
    """A guess at the solution for the last penalty, by Lagrange's polynomial through some of those before it."""
    signs, nodes = np.sign(solutions[-MOST_NODES:, 1:]), penalties[-MOST_NODES - 1 :]
    # The path bends where a term enters or leaves, and a long or uneven step would magnify any error.
    is_smooth = np.append((signs[:-1] == signs[-1]).all(axis=1), True)
    is_smooth[-2:] = True
    is_smooth &= (nodes[1:] > 0.8 * nodes[:-1]) & (nodes[1:] < 0.99 * nodes[:-1])
    count = max(int(is_smooth[::-1].cumprod().sum()), 1)
    *known, wanted = nodes[-count - 1 :].tolist()
    shares = [math.prod((wanted - b) / (a - b) for b in known if b != a) for a in known]
    guess: Array = shares @ solutions[-count:]
    guess[1:][guess[1:] * signs[-1] <= 0] = 0.0  # a guess may not turn a slope's sign
    return guess
