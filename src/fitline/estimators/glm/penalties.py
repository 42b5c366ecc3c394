"""Penalised steps for IRLS: ridge, and Firth's."""

from __future__ import annotations

import numpy as np

from fitline.estimators.glm.links import LOGIT
from fitline.estimators.glm.model import offsets
from fitline.estimators.glm.steps import Coefficients, Reweight, WeightedLeastSquares
from fitline.estimators.ridge import Penalty, RidgeSolution, Standardized, deviations, unwrapped
from fitline.kernels.rowwise import RowFormula
from fitline.kernels.vector import Real
from fitline.moments import projection
from fitline.moments.projection import Projection
from fitline.moments.reading import Reading
from fitline.moments.rows import Rows
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments

MOST_FIRTH_STEPS = 1000  # they converge only linearly


class Ridge(WeightedLeastSquares):
    """Adds `strength` times the sum of the squared slopes to the deviance (le Cessie and van Houwelingen 1992)."""

    def __init__(self, reading: Reading, reweight: Reweight, first: Solution, strength: Penalty) -> None:
        super().__init__(reading, reweight, first)
        self.strength = float(unwrapped(strength))
        self.scales = deviations(first.moments.unrefined()) if isinstance(strength, Standardized) else None

    def solve(self, moments: Moments) -> Solution:
        return RidgeSolution(moments, self.strength, scales=self.scales)

    def penalty(self, coef: Coefficients, fit: Solution) -> float:
        slopes = (coef.raw if self.scales is None else coef.raw * self.scales)[
            fit.moments.design.plan.intercept :
        ]
        return self.strength * float(slopes @ slopes)

    def next_coef(self, coef: Coefficients, fit: Solution) -> Coefficients:
        return Coefficients.of(fit)


def _firth_adjusted(
    log_odds: Real, variance: Real, weight: Real, response: Real, offset: Real, _: Real
) -> tuple[Real, Real, Real]:
    """The working weight and response, from the plain ones and the variance of the log odds."""
    leverage = weight * variance
    residual = response - log_odds + variance * (0.5 - _probability(log_odds + offset))
    return weight * (1.0 + leverage), log_odds + residual / (1.0 + leverage), leverage


_probability = LOGIT.inverse
_FIRTH_ADJUSTED = RowFormula(_firth_adjusted)


class Firth(WeightedLeastSquares):
    """Takes the log determinant of the information from a logistic fit's deviance (Firth 1993).

    That gives each row half its leverage in extra events, and as much in extra non-events. The leverages come
    from the plain step, so each step takes a second pass. `last_fit` is the latest of those.
    """

    PASSES_PER_STEP = 2
    last_fit: Solution

    def penalty(self, coef: Coefficients, fit: Solution) -> float:
        return -2 * float(np.log(fit.lengths).sum())

    def next_coef(self, coef: Coefficients, fit: Solution) -> Coefficients | None:
        if fit.rank != self.rank:
            return None
        project = Projection(fit, coef.combination(), squared=projection.directions(fit))
        reweight = self.reweight

        def work(rows: Rows) -> tuple[Rows, float, None]:
            log_odds, variance = project(rows)
            plain, deviance = reweight(rows, log_odds)
            assert plain.weights is not None
            trials = 1.0 if rows.trials is None else np.maximum(rows.trials, 1.0)  # each has its own leverage
            values = log_odds, variance, plain.weights / trials, plain.variables[-1].values, offsets(rows)
            weights, response, _ = _FIRTH_ADJUSTED(values, 0.0)
            return plain.reweighted(weights * trials, response), deviance, None

        trial, _ = self.one_pass(coef, work)
        if trial is None:
            return None
        self.last_fit = trial.fit
        return Coefficients.of(trial.fit)
