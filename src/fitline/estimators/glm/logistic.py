"""Logistic regression: IRLS for the Bernoulli family, with a penalty or else a watch for separation."""

from __future__ import annotations

import math
from typing import Any

from fitline.estimators.glm import fitting
from fitline.estimators.glm.families import BERNOULLI, LOGIT
from fitline.estimators.glm.irls import TOLERANCE, NotConverged, Start, irls
from fitline.estimators.glm.model import Model
from fitline.estimators.glm.outcomes import summarise_outcomes
from fitline.estimators.glm.penalties import MOST_FIRTH_STEPS, Firth, Ridge
from fitline.estimators.glm.separation import WatchedForSeparation
from fitline.estimators.glm.steps import Coefficients, WeightedLeastSquares
from fitline.estimators.ridge import RidgeSolution
from fitline.inference.estimates import Covariance
from fitline.moments.design import Design
from fitline.moments.reading import require_rereadable
from fitline.moments.solution import Solution, scaled_up
from fitline.moments.summary import Moments
from fitline.sources import Source

LOGISTIC = Model(BERNOULLI, LOGIT)
probability = LOGIT.inverse

# Where least squares leaves less than this share unexplained, its guess at the log odds is too bold.
LEAST_UNEXPLAINED = 0.2


def logistic(source: Source, design: Design, ridge: float, firth: bool) -> Converged:
    require_rereadable(source, "A logistic fit")
    linear = summarise_outcomes(source, design, penalised=bool(ridge))
    data, refinement = linear.moments.unrefined(), linear.moments.refinement
    reading = LOGISTIC.reading(source, data.design, data.levels)
    method: WeightedLeastSquares
    if ridge:
        method = Ridge(reading, LOGISTIC.reweight, linear, ridge)
    elif firth:
        method = Firth(reading, LOGISTIC.reweight, linear, refinement)
    else:
        method = WatchedForSeparation(reading, LOGISTIC.reweight, linear, refinement)
    try:
        last, n_steps = irls(method, _start(linear, cautious=firth), MOST_FIRTH_STEPS if firth else None)
    except NotConverged as error:
        if isinstance(method, WatchedForSeparation):
            method.refuse_on_slighter_evidence()
        raise NotConverged(f"{error} A penalty may help: ridge= or firth=True.") from None
    solution = method.last_fit if isinstance(method, Firth) else last.fit
    return restored(solution, data, last.deviance, firth, n_steps)


def restored(solution: Solution, data: Moments, deviance: float, firth: bool, n_steps: int = 0) -> Converged:
    """A logistic fit, from the parts that are saved."""
    return Converged(solution, data, deviance, firth, n_steps)


def _start(linear: Solution, *, cautious: bool) -> Start:
    """For normal predictors the log odds are about the least-squares fit over its mean squared error.

    That fit is already at hand, and starting from it saves two steps (Haggstrom 1983).
    """
    data, coef = linear.moments.unrefined(), Coefficients.of(linear)
    if not data.design.plan.intercept:
        return Start(coef.constant(0.0))
    rate, variance = data.response_mean, linear.mean_squared_residual
    null, unexplained = coef.constant(LOGIT.function(rate)), variance / (rate * (1 - rate))
    if cautious or unexplained < LEAST_UNEXPLAINED:
        return Start(null)
    midway = rate + (0.5 - rate) * (1 - unexplained)
    step = (coef - coef.constant(midway)) * (1 / variance)
    return Start(null - step * -1.0, step, _null_deviance(data))


def _null_deviance(data: Moments) -> float:
    rate = data.response_mean if data.design.plan.intercept else 0.5
    return -2 * data.total_weight * (rate * math.log(rate) + (1 - rate) * math.log1p(-rate))


# What follows stays until its importers have moved to `fitting.Converged`, `restored` and `TOLERANCE`.
SETTLED = TOLERANCE


class Converged(fitting.Converged):
    def __init__(
        self, solution: Solution, data: Moments, deviance: float, firth: bool, n_steps: int = 0
    ) -> None:
        super().__init__(solution, data, deviance, _null_deviance(data), LOGISTIC, firth, n_steps)

    def covariance(self) -> Covariance:
        if isinstance(self.solution, RidgeSolution):
            return self.solution.covariance()
        return Covariance("classical", scaled_up(1.0, -2 * self.solution.residual_exponent), math.inf)


def __getattr__(name: str) -> Any:
    if name != "LogisticResults":
        raise AttributeError(name)
    from fitline.inference.logistic import LogisticResults

    return LogisticResults
