"""The elastic net for three classes or more, by proximal Newton steps (Lee, Sun and Saunders 2014).

Every class has coefficients of its own, as in glmnet. Each step is one least-squares lasso on all of them.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitline.estimators.blas import single_threaded_blas
from fitline.estimators.glm.irls import Start, Trial, irls
from fitline.estimators.glm.multinomial.likelihood import information, losses_and_residuals
from fitline.estimators.lasso.problem import Problem
from fitline.estimators.wide.spread import Spread
from fitline.kernels.vector import Array

LEAST_STEP = 1e-9  # in the log odds
VALUES_AT_A_TIME = 1 << 20
# Adding one number to all the classes changes no probability. This much damping keeps a step from doing so freely.
DAMPING = 1e-10


def multinomial_lasso(
    x: Array, y: Array, weights: Array, penalty: float, l1_ratio: float, intercept: bool
) -> tuple[Array, Array, int]:
    """Minimise the mean log loss plus the penalty. Gives the intercepts, the slopes and the number of steps.

    `y` numbers each row's class from 0, and every class has some weight.
    """
    shares = weights / weights.sum()
    centres = intercept * (shares @ x)
    columns = np.vstack([np.full(len(y), float(intercept)), (x - centres).T])
    start = np.zeros((int(y.max()) + 1, len(columns)))
    start[:, 0] = intercept * np.log(np.bincount(y, shares))
    with single_threaded_blas():
        last, n_steps = irls(_Newton(columns, y, shares, penalty, l1_ratio), Start(start))
    slopes = last.fit[:, 1:]
    intercepts = last.fit[:, 0] - slopes @ centres
    return intercepts - intercepts.mean(), slopes, n_steps


@dataclass(frozen=True)
class _Newton:
    """A `Method` for `irls`. Coefficients have a row for each class, with the intercept first."""

    columns: Array
    y: Array
    shares: Array
    penalty: float
    l1_ratio: float

    def try_out(self, coef: Array, step: Array | None) -> Trial[Array] | None:
        loss = float(losses_and_residuals(coef @ self.columns, self.y)[0] @ self.shares)
        slopes = coef[:, 1:]
        cost = self.l1_ratio * np.abs(slopes).sum() + (1 - self.l1_ratio) * (slopes**2).sum() / 2
        return Trial(loss, self.penalty * float(cost), coef) if np.isfinite(loss) else None

    def next_coef(self, coef: Array, fit: Array) -> Array:
        from scipy.linalg import solve_triangular

        _, probabilities, residuals = losses_and_residuals(coef @ self.columns, self.y)
        gradient = (residuals * self.shares) @ self.columns.T
        scales = np.ones_like(coef)
        scales[:, 0] = 0.0
        hessian = self._hessian(probabilities)
        lengths = np.sqrt(hessian.diagonal())
        # A coefficient that is zero, and meets its optimality condition, sits this step out.
        free = ((coef != 0) | (np.abs(gradient) > self.penalty * self.l1_ratio * scales)).ravel() & (
            lengths > 0
        )
        if not free.any():
            return coef
        lengths, now = lengths[free], coef.ravel()[free]
        factor = np.linalg.cholesky(
            hessian[np.ix_(free, free)] / np.outer(lengths, lengths) + DAMPING * np.eye(len(now))
        )
        target = (now * lengths) @ factor + solve_triangular(
            factor, gradient.ravel()[free] / lengths, lower=True
        )
        spread = Spread(np.zeros(len(now) + 1), np.append(lengths, 1.0), np.append(lengths, 1.0))
        problem = Problem.of_factor(spread, np.vstack([factor, target]))
        path = problem.path(np.array([self.penalty]), self.l1_ratio, scales.ravel()[free], now)
        found = np.zeros(coef.size)
        found[free] = path.dense(len(now), 0)
        return found.reshape(coef.shape)

    def is_negligible(self, step: Array, coef: Array, fit: Array) -> bool:
        if self.l1_ratio == 1:  # the penalty may not settle what the classes have in common
            step = step - step.mean(axis=0)
        change = (step - step[:, :1].mean() * (np.arange(step.shape[1]) == 0)) @ self.columns
        return bool(((change**2) @ self.shares).max() < LEAST_STEP**2)

    def _hessian(self, probabilities: Array) -> Array:
        # `information` leaves out the first class, so that is given as one that never happens.
        padded = np.vstack([np.zeros(len(self.y)), probabilities])
        most = max(VALUES_AT_A_TIME // (len(padded) * len(self.columns)), 1024)
        pieces = (slice(start, start + most) for start in range(0, len(self.y), most))
        return sum(information(self.columns[:, own], padded[:, own], self.shares[own]) for own in pieces)  # type: ignore[return-value]
