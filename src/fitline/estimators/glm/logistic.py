"""Logistic regression, with or without a penalty, and the other fits of the binomial family."""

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
from fitline.estimators.glm.families import BERNOULLI, BINOMIAL, LOGIT
from fitline.estimators.glm.fitting import Converged, Null, maximum_likelihood, null_model
from fitline.estimators.glm.irls import Start, irls
from fitline.estimators.glm.model import Model
from fitline.estimators.glm.outcomes import ManyClasses, summarise_outcomes
from fitline.estimators.glm.penalties import MOST_FIRTH_STEPS, Firth, Ridge
from fitline.estimators.glm.result import GlmResult
from fitline.estimators.glm.steps import Coefficients, WeightedLeastSquares
from fitline.estimators.notes import spoken
from fitline.estimators.result import Labels, Result, Statistic, finite_or_null
from fitline.estimators.ridge import Penalty, asked_penalty
from fitline.estimators.solved import read_solution
from fitline.fields import Fields
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.reading import Reading, require_rereadable
from fitline.moments.rows import Rows, as_floats
from fitline.moments.saved import read_moments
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


def logistic(source: Source, design: Design, options: FitOptions) -> Result:
    """Three classes or more get a multinomial fit."""
    ridge = asked_penalty(options)
    try:
        return fit_logistic(source, design, ridge, options.firth, positive=options.positive)
    except ManyClasses as error:
        if options.firth or design.plan.offset is not None:
            raise DataError(
                f"{error} A multinomial fit takes no offset or firth=True; it does take ridge=."
            ) from None
        design = error.design
    from fitline.estimators.glm.multinomial.result import multinomial

    return multinomial(source, design, ridge)


def fit_logistic(
    source: Source, design: Design, ridge: Penalty, firth: bool, model: Model = LOGISTIC, positive: Any = None
) -> LogisticResult:
    require_rereadable(source, "A logistic fit")
    linear = summarise_outcomes(source, design, positive, penalised=bool(ridge))
    data, model = linear.moments.unrefined(), _suited(model, design)
    reading = Reading.of(source, data.design, data.levels)
    is_plain = model == LOGISTIC and design.plan.offset is None
    null = _binary_null(data) if is_plain else null_model(reading, data, model)
    safe = Coefficients.of(linear).constant(null.intercept)
    guess = _first_guess(linear, safe) if is_plain and not firth else None
    if not (ridge or firth):
        converged = maximum_likelihood(reading, linear, model, null, guess)
        return LogisticResult(converged.solution, converged)
    method: WeightedLeastSquares
    if ridge:
        method = Ridge(reading, model.reweight, linear, ridge)
    else:
        method = Firth(reading, model.reweight, linear, linear.moments.refinement)
    start = Start(guess, guess - safe, null.deviance) if guess else Start(safe)
    last, n_steps = irls(method, start, MOST_FIRTH_STEPS if firth else None)
    solution = method.last_fit if isinstance(method, Firth) else last.fit
    converged = Converged(solution, data, last.deviance, null.deviance, model, n_steps)
    return LogisticResult(solution, converged, firth=firth)


def _suited(model: Model, design: Design) -> Model:
    if model.family.name != "binomial":
        return model
    return replace(model, family=BERNOULLI if design.trials is None else BINOMIAL)


def _first_guess(linear: Solution, null: Coefficients) -> Coefficients:
    """For normal predictors the log odds are about the least-squares fit over its mean squared error.

    That fit is already at hand, and starting from it saves two steps (Haggstrom 1983).
    """
    data, coef = linear.moments.unrefined(), Coefficients.of(linear)
    rate, variance = data.response_mean, linear.mean_squared_residual
    unexplained = variance / (rate * (1 - rate))
    if not data.design.plan.intercept or unexplained < LEAST_UNEXPLAINED:
        return null
    midway = rate + (0.5 - rate) * (1 - unexplained)
    return null - (coef.constant(midway) - coef) * (1 / variance)


def _binary_null(data: Moments) -> Null:
    rate = data.response_mean if data.design.plan.intercept else 0.5
    entropy = -rate * math.log(rate) - (1 - rate) * math.log1p(-rate)
    return Null(LOGIT.function(rate), 2 * data.total_weight * entropy)


@dataclass(eq=False)
class LogisticResult(GlmResult):
    """Of the binomial family, with any link."""

    MODEL = "logistic"
    FROM_ROWS = ("loglik", "log_loss")
    STATISTICS = ("r2", "deviance", "null_deviance", "log_loss", "auc", "auc_error", "ridge")

    firth: bool = False
    saved_auc: Auc | None = None  # for a fit that no longer has its rows

    @property
    def kind(self) -> str:
        if self.converged.model.is_canonical and self.family == "binomial":
            return "logistic ridge" if self.ridge else "logistic"
        return super().kind

    def refitted(self, source: Source, design: Design) -> LogisticResult:
        return fit_logistic(source, design, self.asked_ridge, self.firth, self.converged.model)

    def require_likelihood(self, what: str) -> None:
        if self.firth:
            raise FitlineError(
                f"{what} does not hold for fits with firth=True, which have different penalties. Use test()."
            )

    @property
    def classes(self) -> tuple[Level, ...]:
        """The two outcomes. The fit models the probability of the second."""
        is_boolean = self.design.kind_of.get(self.design.response.text) == "boolean"
        return self.design.classes or ((False, True) if is_boolean else (0, 1))

    @cached_property
    def log_loss(self) -> float:
        """For each trial."""
        if self.design.trials is None:
            return self.deviance / (2 * self.data.total_weight)
        total = self.total_over_rows(lambda rows: rows.weighted(self.class_losses(rows)[0]))
        return self.saved.get("log_loss", total / self.data.total_weight)

    @cached_property
    def loglik(self) -> float:
        """Without any penalty."""
        return -self.deviance / 2 if self.converged.model.family == BERNOULLI else super().loglik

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
        return self.ratios("odds_ratio", LOGIT, level)

    @np.errstate(all="ignore")  # a missing row
    def class_losses(self, rows: Rows) -> tuple[Array, Array]:
        """For a proportion, the means over its trials."""
        eta, y, link = self.linear_predictor(rows), as_floats(rows.variables[-1]), self.converged.model.link
        mu = link.inverse(eta)
        if link == LOGIT:
            yes, no = np.logaddexp(0, -eta), np.logaddexp(0, eta)
        else:
            yes, no = (
                -np.log(np.clip(mu, 0, 1)),
                -np.log(link.complement(eta) if link.complement else np.clip(1 - mu, 0, 1)),
            )
        losses = np.where(y == 0, 0.0, y * yes) + np.where(y == 1, 0.0, (1 - y) * no)
        return losses, np.where(mu > 0.5, y, 1 - y)

    @property
    def is_binary(self) -> bool:
        return True

    @property
    def labels(self) -> Labels:
        name, link = self.design.response.text, self.converged.model.link
        event, happens = f"{name} = {self.classes[1]}", f"that {name} is {self.classes[1]}"
        mean = f"probability that {event}"
        if self.design.trials is not None:
            event, happens, mean = name, f"of {name}", f"probability of {name}"
        if link == LOGIT:
            return Labels(
                mean, f"log odds({event})", "fitted log odds", "odds ratio", f"The odds {happens} are"
            )
        return self.labels_for(mean, f"P({event})", f"The probability {happens} is")

    def summary_statistics(self) -> list[list[Statistic]]:
        # Streamed rows are ranked in bins, so only the digits that the binning leaves sure are shown.
        sure = max(int(-math.log10(2 * self.auc_error)), 1) if self.auc_error >= 5e-5 else 4
        counts, others = super().summary_statistics()
        return [counts, [*others, Statistic("log loss", self.log_loss), Statistic("AUC", self.auc, sure)]]

    def own_notes(self) -> Iterator[str]:
        name, trials = self.design.response.text, self.design.trials
        if trials is None:
            yield f"The model is for the probability that {name!r} is {self.classes[1]!r}."
        else:
            what = "number" if self.design.has_successes else "proportion"
            yield f"{name!r} is read as the {what} of successes in {spoken(trials)}."
        yield from super().own_notes()
        if self.firth:
            yield "Firth's penalty was applied. It keeps every coefficient finite, and reduces their bias."

    def own_document(self) -> dict[str, Any]:
        auc = {"auc": finite_or_null(self.auc), "auc_error": finite_or_null(self.auc_error)}
        return {"firth": self.firth, **auc, **super().own_document()}

    @classmethod
    def from_document(cls, fields: Fields, design: Design) -> Self:
        own = fields.part(cls.MODEL)
        data = read_moments(own.part("data"), design)
        own.require(0 < data.response_mean < 1, "data", "have both outcomes")
        if "family" in own:
            result = super().from_document(fields, design)
            own.require(result.converged.model.family.is_binomial, "family", "be binomial")
            result.converged = replace(result.converged, model=_suited(result.converged.model, design))
        else:  # format 1
            solution, deviance = read_solution(fields, design), own.number("deviance", 0.0)
            own.require(data.levels == solution.moments.levels, "data", "have the model's levels")
            result = cls(solution, Converged(solution, data, deviance, _binary_null(data).deviance, LOGISTIC))
        result.firth = own.get("firth", bool)
        result.saved_auc = Auc(own.number_or("auc", math.nan), own.number_or("auc_error", math.nan))
        own.require(not result.saved_auc.error > 1, "auc_error", "be 1 or less")
        return result
