"""The result of least squares, with or without a ridge penalty."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from fitline.errors import Unsupported
from fitline.estimators import known_errors
from fitline.estimators.covariance import Covariance
from fitline.estimators.degree import DegreeTrial, choose_degree
from fitline.estimators.distributions import critical_t, f_p
from fitline.estimators.influence import Influence, LeastSquaresInfluence
from fitline.estimators.least_squares import least_squares
from fitline.estimators.notes import weighting_notes
from fitline.estimators.result import (
    IntervalKind,
    Result,
    Statistic,
    Table,
    needs_one_predictor,
    normal_bounds,
    read_only,
)
from fitline.estimators.ridge import RidgeSolution, asked_penalty
from fitline.estimators.solved import SolvedResult, filled, read_solution
from fitline.fields import Fields
from fitline.kernels.vector import Array
from fitline.moments import projection
from fitline.moments.design import Design
from fitline.moments.projection import Projection
from fitline.moments.rows import Rows
from fitline.moments.solution import PROMISED_DIGITS, scaled_up
from fitline.options import FitOptions
from fitline.sources import Source


def linear(source: Source, design: Design, options: FitOptions) -> LinearResult:
    if options.degree == "auto":
        return LinearResult(*choose_degree(source, design))
    return LinearResult(least_squares(source, design, asked_penalty(options)))


def require_least_squares(result: Result, what: str) -> LinearResult:
    if not isinstance(result, LinearResult):
        raise Unsupported(f"{what} is for least-squares fits, and this is a {result.kind} fit.")
    return result


@dataclass(eq=False)
class SquaresResult(SolvedResult):
    """The statistics of any fit that leaves a sum of squared residuals."""

    @cached_property
    def classical(self) -> Covariance | None:
        if isinstance(self.solution, RidgeSolution):
            return None
        return Covariance(
            "classical", self.scaled_variance, math.inf if self.design.has_sigma else self.df_resid
        )

    @property
    def scaled_variance(self) -> float:
        """Of an observation whose weight is 1, in the solution's units."""
        if self.design.has_sigma:
            return scaled_up(1.0, -2 * self.solution.residual_exponent)
        return _ratio(self.solution.scaled_sse, self.df_resid)

    chi2 = property(known_errors.chi2)
    chi2_p = property(known_errors.chi2_p)

    def statistics(self) -> dict[str, Any]:
        return super().statistics() | known_errors.named(self)

    @property
    def sse(self) -> float:
        """The sum of the squared residuals, each times its weight."""
        return scaled_up(self.solution.scaled_sse, 2 * self.solution.residual_exponent)

    @property
    def mse(self) -> float:
        """`sse / n`"""
        return scaled_up(self.solution.scaled_sse / self.n, 2 * self.solution.residual_exponent)

    @property
    def sigma(self) -> float:
        """The residual standard error, `sqrt(sse / df_resid)`."""
        variance = _ratio(self.solution.scaled_sse, self.df_resid)
        return scaled_up(math.sqrt(variance), self.solution.residual_exponent)

    @property
    def _scaled_total(self) -> float:
        return float(self.solution.scaled_explained + self.solution.scaled_sse)

    @property
    def df_model(self) -> int:
        return self.solution.rank - self.solution.moments.design.plan.intercept

    @property
    def r2(self) -> float:
        """Uncentred if there is no intercept."""
        return _ratio(self.solution.scaled_explained if self.df_model else 0.0, self._scaled_total)

    @property
    def r2_adj(self) -> float:
        unexplained = _ratio(self.solution.scaled_sse, self._scaled_total)
        return 1 - unexplained * _ratio(self.n - self.solution.moments.design.plan.intercept, self.df_resid)

    @property
    def f(self) -> float:
        """The F statistic for all terms but the intercept, by the fit's own covariance."""
        solution, first = self.solution, int(self.solution.moments.design.plan.intercept)
        if self.ridge or not (self.df_model and self.df_resid > 0 and self._scaled_total):
            return math.nan
        if self.robust:
            return (
                self.robust.wald(np.eye(solution.rank)[:, first:], solution.effects[first:]) / self.df_model
            )
        variance = self.scaled_variance
        return float(solution.scaled_explained / self.df_model / variance) if variance else math.inf

    @property
    def f_p(self) -> float:
        return f_p(self.f, self.df_model, self.df_tests)

    @property
    def loglik(self) -> float:
        """The maximised normal log-likelihood."""
        if self.design.has_sigma:
            return known_errors.loglik(self)
        if self.ridge or not (self.df_resid and self._scaled_total):
            return math.nan
        if not self.solution.scaled_sse:
            return math.inf
        log_mse = math.log(self.solution.scaled_sse / self.n) + self.solution.residual_exponent * math.log(4)
        return (self.solution.moments.tally.log_weights - self.n * (math.log(math.tau) + 1 + log_mse)) / 2

    @property
    def n_parameters(self) -> float:
        """As in R, an estimated sigma counts."""
        return self.solution.rank + (not self.design.has_sigma)

    def nested_statistic(self, smaller: Self) -> float:
        own, other = self.solution, smaller.solution
        gain = (
            scaled_up(other.scaled_sse, 2 * (other.residual_exponent - own.residual_exponent))
            - own.scaled_sse
        )
        with np.errstate(all="ignore"):
            return float(np.float64(max(gain, 0.0)) / self.scaled_variance)

    @cached_property
    def _residual(self) -> Projection:
        return Projection(self.solution, projection.residual(self.solution))

    def residuals(self, rows: Rows, out: Array | None = None) -> Array:
        """Subtracted in double-double, so that a small residual of a large response keeps its digits."""
        return filled(self._residual, rows, out)

    @property
    def interval_kinds(self) -> tuple[IntervalKind, ...]:
        return ("prediction", "confidence")

    def prediction_bounds(
        self, predictor: Array, stderr: Array, weights: Array | float, level: float
    ) -> tuple[Array, Array]:
        noise = 1.0 if self.design.has_sigma else self.sigma
        return normal_bounds(predictor, stderr, noise / np.sqrt(weights), critical_t(level, self.df_tests))

    @property
    def is_exact(self) -> bool:
        return self.solution.is_exact and not self.design.has_sigma

    def own_notes(self) -> Iterator[str]:
        yield from super().own_notes()
        yield from known_errors.notes(self) if self.design.has_sigma else weighting_notes(self.design)


@dataclass(eq=False)
class LinearResult(SquaresResult):
    MODEL = "linear"
    STATISTICS = ("r2", "r2_adj", "sigma", "sse", "mse", "f", "f_p", "ridge", "degree_trials")

    degree_trials: tuple[DegreeTrial, ...] = ()

    @property
    def kind(self) -> str:
        return "ridge" if self.ridge else "least-squares"

    @property
    def design(self) -> Design:
        return self.solution.moments.design

    def refitted(self, source: Source, design: Design) -> Result:
        return LinearResult(least_squares(source, design, self.asked_ridge))

    @property
    def stderr(self) -> Array:
        """The solve's own, which keep its digits, unless they are robust or known."""
        return (
            super().stderr
            if self.robust or self.design.has_sigma or isinstance(self.solution, RidgeSolution)
            else self.solution.stderr
        )

    @cached_property
    def t(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = self.coef / self.stderr
        if self.design.has_sigma:
            return read_only(ratios)
        ratios[self.solution.zero_but_for_rounding] = np.nan
        if not self.solution.centred_lengths[-1]:
            ratios[np.isinf(ratios)] = np.nan
        return read_only(ratios)

    @property
    def r(self) -> float:
        """The correlation of the one predictor with the response; uncentred if there is no intercept."""
        if (count := len(self.coef) - self.design.plan.intercept) != 1:
            raise needs_one_predictor("r", count)
        solution = self.solution.unpenalised if isinstance(self.solution, RidgeSolution) else self.solution
        r2 = _ratio(solution.scaled_explained, solution.scaled_explained + solution.scaled_sse)
        return math.copysign(math.sqrt(r2), self.slope)

    def influence(self) -> Influence:
        # An exact fit's residuals are only rounding, which has no standard size.
        return LeastSquaresInfluence(
            self.solution, math.nan if self.is_exact else self.sigma, self.not_estimable
        )

    @property
    def shown_coef(self) -> Array:
        return np.where(self.solution.zero_but_for_rounding, 0.0, self.coef)

    def summary_statistics(self) -> list[list[Statistic]]:
        intercept, first = self.design.plan.intercept, [Statistic("n", self.n, "count")]
        if len(self.coef) == 2 and intercept:
            first.append(Statistic("r", self.r, "share"))
        first.append(Statistic("R²" if intercept else "uncentred R²", self.r2, "share"))
        if self.design.has_sigma:
            return [first, known_errors.statistics(self)]
        first.append(Statistic("adjusted", self.r2_adj, "share"))
        first.append(Statistic("sigma", 0.0 * self.sigma if self.is_exact else self.sigma))
        if math.isnan(f := self.f) or self.is_exact:
            return [first]
        test = [Statistic(f"F({self.df_model:,}, {self.df_tests:,})", f), Statistic("p", self.f_p, "p")]
        return [first, [*test, Statistic("AIC", self.aic, 6), Statistic("BIC", self.bic, 6)]]

    def summary_tables(self) -> list[Table]:
        if not self.degree_trials:
            return []
        best = self._best_trial
        rows: Table = [[*trial, "chosen" if trial is best else ""] for trial in self.degree_trials]
        return [[["degree", "leave-one-out RMSE", ""], *rows]]

    @property
    def _best_trial(self) -> DegreeTrial:
        return min(self.degree_trials, key=lambda trial: trial.loo_rmse)

    def own_notes(self) -> Iterator[str]:
        yield from super().own_notes()
        if not self.design.plan.intercept:
            yield "There is no intercept, so R² is uncentred and cannot be compared with that of a fit with one."
        yield from self._accuracy_notes()
        if self.degree_trials:
            yield (
                f"Degree {self._best_trial.degree} was chosen by its leave-one-out error. The p-values do not "
                "allow for that choice."
            )

    def _accuracy_notes(self) -> Iterator[str]:
        is_sure = self.digits >= PROMISED_DIGITS
        if self.design.has_sigma and (is_sure or self.solution.coefficients_hold):
            return
        if not self._scaled_total:
            yield f"{self.design.response.text!r} does not vary, so R² and the tests are undefined."
        elif not self.df_resid:
            yield "There are as many coefficients as rows: the fit is exact, and its errors cannot be estimated."
        elif self.is_exact and is_sure:
            rounding = ", but for the rounding of the data" if self.solution.scaled_sse else ""
            yield f"The fit is exact: every residual is zero{rounding}."
        if not is_sure and self.solution.coefficients_hold:
            yield (
                f"The coefficients hold {PROMISED_DIGITS} digits, but the standard errors are so near zero that "
                "their digits are not sure."
            )
        elif not is_sure:
            yield (
                f"Only {self.digits} digits of the coefficients and standard errors are sure to hold, because the "
                "columns are nearly collinear or the fit is nearly exact. One plain fit of all the rows, from "
                "data that can be read twice, keeps the most."
            )

    def document(self) -> dict[str, Any]:
        return {"degree_trials": [trial._asdict() for trial in self.degree_trials], **super().document()}

    @classmethod
    def from_document(cls, fields: Fields, design: Design) -> Self:
        parts = fields.parts("degree_trials")
        trials = tuple(DegreeTrial(part.count("degree"), part.number("loo_rmse")) for part in parts)
        return cls(read_solution(fields, design), trials)


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else math.nan
