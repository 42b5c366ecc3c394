"""What changes in a least-squares fit, linear or not, when `sigma=` gives each row's standard deviation."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Protocol

from fitline.errors import Unsupported
from fitline.estimators import distributions
from fitline.estimators.covariance import Covariance
from fitline.estimators.notes import spoken
from fitline.estimators.result import Statistic
from fitline.moments.design import Design
from fitline.moments.summary import Moments

UNLIKELY = 0.01


class LeastSquares(Protocol):
    robust: Covariance | None

    @property
    def design(self) -> Design: ...
    @property
    def data(self) -> Moments: ...
    @property
    def sse(self) -> float: ...
    @property
    def df_resid(self) -> float: ...


def chi2(fit: LeastSquares) -> float:
    """The sum of the squared residuals, each over its known standard deviation."""
    if not fit.design.has_sigma:
        raise Unsupported("χ² needs each row's known standard deviation. Fit with sigma= (--sigma).")
    return fit.sse


def chi2_p(fit: LeastSquares) -> float:
    """The chance of a χ² as large, if the model and the standard deviations are right."""
    statistic = chi2(fit)
    return distributions.chi2_p(statistic, fit.df_resid) if fit.df_resid else math.nan


def loglik(fit: LeastSquares) -> float:
    tally = fit.data.tally
    return (tally.log_weights - tally.n * math.log(math.tau) - fit.sse) / 2


def named(fit: LeastSquares) -> dict[str, float]:
    return {"chi2": chi2(fit), "chi2_p": chi2_p(fit)} if fit.design.has_sigma else {}


def statistics(fit: LeastSquares) -> list[Statistic]:
    reduced = fit.sse / fit.df_resid if fit.df_resid else math.nan
    return [
        Statistic(f"χ²({fit.df_resid:,})", fit.sse),
        Statistic("χ²/df", reduced),
        Statistic("p", chi2_p(fit), "p"),
    ]


def notes(fit: LeastSquares) -> Iterator[str]:
    assert fit.design.weights is not None
    is_one_number = fit.design.weighting is not None and not fit.design.weighting.columns
    given = f"all {fit.design.weights}" if is_one_number else f"from {spoken(fit.design.weights)}"
    if fit.robust is None:
        yield (
            f"The rows' standard deviations ({given}) are taken as known, so the errors are not rescaled by the "
            "scatter, and tests use the normal distribution."
        )
    if (p := chi2_p(fit)) < UNLIKELY:
        yield (
            "The points scatter more than their standard deviations allow. Either the model is wrong, or those and "
            "the standard errors are too small."
        )
    elif p > 1 - UNLIKELY:
        yield "The points scatter less than their standard deviations suggest, so those may be too large."
