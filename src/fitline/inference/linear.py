"""The statistics of a least-squares fit, each from its solution."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from fitline.estimators.ridge import RidgeSolution
from fitline.inference.distributions import f_p
from fitline.inference.estimates import Estimates, NeedsOnePredictor, spoken
from fitline.inference.hypotheses import effects_statistic
from fitline.moments.solution import PROMISED_DIGITS, scaled_up


class DegreeTrial(NamedTuple):
    degree: int
    loo_rmse: float  # the root mean square of the leave-one-out errors


class LinearResults(Estimates):
    degree_trials: tuple[DegreeTrial, ...] = ()

    @property
    def ridge(self) -> float:
        """The ridge penalty, or 0."""
        return self.solution.penalty if isinstance(self.solution, RidgeSolution) else 0.0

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
        return self.solution.scaled_explained + self.solution.scaled_sse

    @property
    def df_model(self) -> int:
        return self.solution.rank - self.design.plan.intercept

    @property
    def r2(self) -> float:
        """Uncentred if there is no intercept."""
        return _ratio(self.solution.scaled_explained if self.df_model else 0.0, self._scaled_total)

    @property
    def r2_adj(self) -> float:
        unexplained = _ratio(self.solution.scaled_sse, self._scaled_total)
        return 1 - unexplained * _ratio(self.n - self.design.plan.intercept, self.df_resid)

    @property
    def r(self) -> float:
        """The correlation of the one predictor with the response; uncentred if there is no intercept."""
        if (count := len(self.coef) - self.design.plan.intercept) != 1:
            raise NeedsOnePredictor("r", count)
        solution = self.solution.unpenalised if isinstance(self.solution, RidgeSolution) else self.solution
        r2 = _ratio(solution.scaled_explained, solution.scaled_explained + solution.scaled_sse)
        return math.copysign(math.sqrt(r2), self.slope)

    @property
    def f(self) -> float:
        """The F statistic for all terms but the intercept, by the fit's own covariance."""
        if not (self.df_model and self.df_resid > 0 and self._scaled_total):
            return math.nan
        if self.chosen_covariance is not None:
            return (
                effects_statistic(self, range(self.design.plan.intercept, self.solution.rank)) / self.df_model
            )
        sse = self.solution.scaled_sse
        return self.solution.scaled_explained / self.df_model * self.df_resid / sse if sse else math.inf

    @property
    def f_p(self) -> float:
        return f_p(self.f, self.df_model, self.covariance.df)

    @property
    def loglik(self) -> float:
        """The maximised normal log-likelihood."""
        if self.ridge or not (self.df_resid and self._scaled_total):
            return math.nan
        if not self.solution.scaled_sse:
            return math.inf
        log_mse = math.log(self.solution.scaled_sse / self.n) + self.solution.residual_exponent * math.log(4)
        return (self.solution.moments.tally.log_weights - self.n * (math.log(math.tau) + 1 + log_mse)) / 2

    @property
    def aic(self) -> float:
        """As in R, sigma counts as a parameter."""
        return 2 * (self.solution.rank + 1) - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(self.n) * (self.solution.rank + 1) - 2 * self.loglik

    @property
    def notes(self) -> list[str]:
        return [*super().notes, *self._own_notes()]

    def _own_notes(self) -> Iterator[str]:
        response = self.design.response
        if (weights := self.design.weights) is not None:
            yield (
                f"The fit is weighted by {spoken(weights)}, taken as 1/variance up to a common factor. For rows "
                "that stand for several observations, use counts=."
            )
        if not self.design.plan.intercept:
            yield "There is no intercept, so R² is uncentred and cannot be compared with that of a fit with one."
        if response.column is None:
            yield f"Predictions are on the scale of {response.text}, and are not transformed back."
        elif self.design.is_date(response):
            yield f"{response.text!r} is a date: predictions are in days since 1970-01-01."
        if not self._scaled_total:
            yield f"{response.text!r} does not vary, so R² and the tests are undefined."
        elif not self.df_resid:
            yield "There are as many coefficients as rows: the fit is exact, and its errors cannot be estimated."
        elif not self.solution.scaled_sse and self.digits >= PROMISED_DIGITS:
            yield "The fit is exact: every residual is zero."
        if self.digits < PROMISED_DIGITS and self.solution.coefficients_hold:
            yield (
                f"The coefficients hold {PROMISED_DIGITS} digits, but the standard errors are so near zero that "
                "their digits are not sure."
            )
        elif self.digits < PROMISED_DIGITS:
            yield (
                f"Only {self.digits} digits of the coefficients and standard errors are sure to hold, because the "
                "columns are nearly collinear or the fit is nearly exact. One plain fit of all the rows, from "
                "data that can be read twice, keeps the most."
            )
        if self.degree_trials:
            best = min(self.degree_trials, key=lambda trial: trial.loo_rmse)
            yield (
                f"Degree {best.degree} was chosen by its leave-one-out error. The p-values do not allow for "
                "that choice."
            )


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else math.nan
