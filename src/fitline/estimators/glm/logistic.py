"""Logistic regression: IRLS for the Bernoulli family, with a penalty or else a watch for separation."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fitline.errors import DataError, FitlineError
from fitline.estimators.glm.auc import Auc, area_under_curve
from fitline.estimators.glm.families import BERNOULLI, LOGIT
from fitline.estimators.glm.fitting import Converged
from fitline.estimators.glm.irls import NotConverged, Start, irls
from fitline.estimators.glm.model import Model
from fitline.estimators.glm.outcomes import summarise_outcomes
from fitline.estimators.glm.penalties import MOST_FIRTH_STEPS, Firth, Ridge
from fitline.estimators.glm.result import GlmResult
from fitline.estimators.glm.separation import WatchedForSeparation
from fitline.estimators.glm.steps import Coefficients, WeightedLeastSquares
from fitline.estimators.notes import spoken
from fitline.estimators.result import Labels, Result, Statistic, finite_or_null
from fitline.estimators.ridge import Penalty, asked_penalty
from fitline.estimators.solved import read_solution
from fitline.fields import Fields
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.reading import require_rereadable
from fitline.moments.rows import Rows, as_floats
from fitline.moments.saved import moments_document, read_moments
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments
from fitline.options import FitOptions
from fitline.sources import Level, Source

if TYPE_CHECKING:
    import polars as pl

LOGISTIC = Model(BERNOULLI, LOGIT)
probability = LOGIT.inverse

# Where least squares leaves less than this share unexplained, its guess at the log odds is too bold.
LEAST_UNEXPLAINED = 0.2


def logistic(source: Source, design: Design, options: FitOptions) -> LogisticResult:
    return fit_logistic(source, design, asked_penalty(options), options.firth)


def fit_logistic(source: Source, design: Design, ridge: Penalty, firth: bool) -> LogisticResult:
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
    converged = Converged(solution, data, last.deviance, _null_deviance(data), LOGISTIC, n_steps)
    return LogisticResult(solution, converged, firth)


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


@dataclass(eq=False)
class LogisticResult(GlmResult):
    MODEL = "logistic"
    STATISTICS = ("r2", "deviance", "null_deviance", "log_loss", "auc", "auc_error", "ridge")

    firth: bool = False
    saved_auc: Auc | None = None  # for a fit that no longer has its rows

    @property
    def kind(self) -> str:
        return "logistic ridge" if self.ridge else "logistic"

    def refitted(self, source: Source, design: Design) -> Result:
        return fit_logistic(source, design, self.asked_ridge, self.firth)

    def nested_statistic(self, smaller: Self) -> float:
        if self.firth or smaller.firth:
            raise FitlineError(
                "Fits with firth=True have different penalties, so use the larger one's test()."
            )
        return super().nested_statistic(smaller)

    @property
    def classes(self) -> tuple[Level, Level]:
        """The two outcomes. The fit models the probability of the second."""
        is_boolean = self.design.kind_of.get(self.design.response.text) == "boolean"
        return self.design.classes or ((False, True) if is_boolean else (0, 1))

    @property
    def r2(self) -> float:
        """McFadden's: the share of the null deviance that is explained."""
        return 1 - self.deviance / self.null_deviance

    @property
    def loglik(self) -> float:
        """Without any penalty."""
        return -self.deviance / 2

    @property
    def log_loss(self) -> float:
        return self.deviance / (2 * self.data.total_weight)

    @cached_property
    def _auc(self) -> Auc:
        """It takes a pass of its own, so it waits until it is asked for."""
        if self.saved_auc is None and self.source is not None:
            # A fit whose rows have gone can still be printed and saved.
            with contextlib.suppress(DataError):
                return area_under_curve(self.linear_predictor, self.rows())
        return self.saved_auc or Auc(math.nan, math.nan)

    @property
    def auc(self) -> float:
        """The chance that an event gets a higher probability than a non-event; ties count half."""
        return self._auc.value

    @property
    def auc_error(self) -> float:
        """How far `auc` may be from the exact value: 0 for data in memory."""
        return self._auc.error

    def detached(self) -> Self:
        return replace(super().detached(), saved_auc=self._auc)

    def odds_ratios(self, level: float = 0.95) -> pl.DataFrame:
        """A row for each term: `name`, `odds_ratio`, `lower` and `upper`."""
        import polars as pl

        with np.errstate(over="ignore"):
            ratio, (lower, upper) = np.exp(self.coef), np.exp(self.conf_int(level).T)
        return pl.DataFrame({"name": self.names, "odds_ratio": ratio, "lower": lower, "upper": upper})

    def class_losses(self, rows: Rows) -> tuple[Array, Array]:
        log_odds, is_event = self.linear_predictor(rows), as_floats(rows.variables[-1]) == 1
        with np.errstate(invalid="ignore"):  # a missing row
            return np.logaddexp(0, np.where(is_event, -log_odds, log_odds)), (log_odds > 0) == is_event

    @property
    def is_binary(self) -> bool:
        return True

    @property
    def labels(self) -> Labels:
        name, event = self.design.response.text, self.classes[1]
        return Labels(
            mean=f"probability that {name} = {event}",
            predictor=f"log odds({name} = {event})",
            fitted="fitted log odds",
            ratio="odds ratio",
            multiplied=f"The odds that {name} is {event} are",
        )

    def summary_statistics(self) -> list[list[Statistic]]:
        # Streamed rows are ranked in bins, so only the digits that the binning leaves sure are shown.
        sure = max(int(-math.log10(2 * self.auc_error)), 1) if self.auc_error >= 5e-5 else 4
        deviances = [
            Statistic("deviance", self.deviance, 6),
            Statistic("null deviance", self.null_deviance, 6),
        ]
        return [
            [Statistic("n", self.n, "count"), *deviances],
            [
                Statistic("AIC", self.aic, 6),
                Statistic("log loss", self.log_loss),
                Statistic("AUC", self.auc, sure),
            ],
        ]

    def own_notes(self) -> Iterator[str]:
        yield f"The model is for the probability that {self.design.response.text!r} is {self.classes[1]!r}."
        yield from super().own_notes()
        if (weights := self.design.weights) is not None:
            yield f"The fit is weighted by {spoken(weights)}." + (
                " Its standard errors treat the weights as counts of observations, so with survey weights they are "
                'far too small. Use cov="HC1" or cluster= for those.'
                if self.classical and not self.robust
                else ""
            )
        if self.firth:
            yield "Firth's penalty was applied. It keeps every coefficient finite, and reduces their bias."

    def document(self) -> dict[str, Any]:
        auc = {"auc": finite_or_null(self.auc), "auc_error": finite_or_null(self.auc_error)}
        own = {"deviance": self.deviance, "firth": self.firth, **auc, "data": moments_document(self.data)}
        return {"logistic": own, **super().document()}

    @classmethod
    def from_document(cls, fields: Fields, design: Design) -> Self:
        solution, own = read_solution(fields, design), fields.part("logistic")
        data = read_moments(own.part("data"), design)
        own.require(data.levels == solution.moments.levels, "data", "have the model's levels")
        own.require(0 < data.response_mean < 1, "data", "have both outcomes")
        converged = Converged(solution, data, own.number("deviance", 0.0), _null_deviance(data), LOGISTIC)
        auc = Auc(own.number_or("auc", math.nan), own.number_or("auc_error", math.nan))
        return cls(solution, converged, own.get("firth", bool), auc)
