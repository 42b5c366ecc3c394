"""The negative binomial's θ, by maximum likelihood, in turn with the coefficients (Lawless 1987)."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fitline.errors import DataError
from fitline.estimators.glm.families import POISSON, Observed
from fitline.estimators.glm.fitting import Converged, maximum_likelihood, null_model
from fitline.estimators.glm.irls import MOST_STEPS, TOLERANCE, NotConverged
from fitline.estimators.glm.model import Model, offsets
from fitline.estimators.glm.steps import Coefficients
from fitline.kernels.vector import Array
from fitline.moments import projection
from fitline.moments.projection import Projection
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows, as_floats
from fitline.moments.solution import Solution

# From here on the digamma function's asymptotic series holds to float64.
LARGE = 40.0
# Past this multiple of the mean, θ adds less to the variance than any table could show.
POISSON_LIKE = 1e6


def with_theta(reading: Reading, linear: Solution, model: Model) -> tuple[Converged, float]:
    """The fit, and the standard error of its θ."""
    data, poisson = linear.moments.unrefined(), replace(model, family=POISSON)
    fit = maximum_likelihood(reading, linear, poisson, null_model(reading, data, poisson))
    # The first of these is the score for 1/θ at 0. With the second it gives the method of moments' estimate.
    excess, squares = _summed(reading, fit, lambda y, mu: [(y - mu) ** 2 - y, mu**2])
    # One row that the Poisson fit bends to meet can hide the excess, so a search is made even without any.
    theta, poisson_loglik = squares / excess if excess > 0 else 1.0, -fit.deviance / 2
    step = last_slope = math.nan
    for _ in range(MOST_STEPS):
        if theta > POISSON_LIKE * max(data.response_mean, 1.0):
            raise _no_theta(data.design.response.text)
        model = replace(model, family=replace(model.family, parameter=theta))
        earlier = Coefficients.of(fit.solution)
        fit = maximum_likelihood(reading, linear, model, null_model(reading, data, model), earlier)
        score, curvature = _summed(reading, fit, _derivatives(theta))
        # Newton's step in log θ. Close by, a secant is better, since it sees the coefficients move with θ.
        slope, bend = theta * score, theta * (theta * curvature + score)
        if abs(step) < 0.1 and (secant := (slope - last_slope) / step) < 0:
            bend = secant
        step = min(max(-slope / bend, -1.5), 1.5) if bend < 0 else math.copysign(1.0, slope)
        last_slope = slope
        if abs(step) < TOLERANCE * (1 + theta / max(data.response_mean, 1.0)):
            if (
                excess <= 0
                and _summed(reading, fit, _saturated_gain(model))[0] - fit.deviance / 2 <= poisson_loglik
            ):
                raise _no_theta(data.design.response.text)
            return fit, math.sqrt(-1 / curvature)
        theta *= math.exp(step)
    raise NotConverged(
        'The estimate of θ did not converge. Give one as theta=, or use family="quasipoisson".'
    )


def _no_theta(name: str) -> DataError:
    return DataError(
        f"θ (theta) would be infinite, because {name!r} varies no more than Poisson counts do. "
        'Use family="poisson", which is that limit.'
    )


def _summed(reading: Reading, fit: Converged, terms: Callable[[Array, Array], list[Array]]) -> list[float]:
    """Weighted sums of some functions of the response and its mean."""
    project, inverse = Projection(fit.solution, projection.fitted(fit.solution)), fit.model.link.inverse

    def add_up(rows: Rows) -> Array:
        used, weights = rows.used(), rows.counted(rows.weighted(np.ones(rows.n_rows)))
        mu = inverse((project(rows.without_response())[0] + offsets(rows))[used])
        return np.array(
            [(weights[used] * term).sum() for term in terms(as_floats(rows.variables[-1])[used], mu)]
        )

    return reading.fold(add_up, operator.add, rows_at_a_time(8)).tolist()  # type: ignore[no-any-return]


def _saturated_gain(model: Model) -> Callable[[Array, Array], list[Array]]:
    """Each row's saturated log-likelihood, less the Poisson one."""

    def terms(y: Array, _: Array) -> list[Array]:
        assert model.family.loglik and POISSON.loglik
        rows = Observed(y, np.ones(len(y)), 1.0, model.family.parameter, math.nan, math.nan)
        return [model.family.loglik(rows) - POISSON.loglik(rows)]

    return terms


def _derivatives(theta: float) -> Callable[[Array, Array], list[Array]]:
    """The log-likelihood's first two in θ, arranged so that they keep their digits when θ is large."""

    def terms(y: Array, mu: Array) -> list[Array]:
        values, places = np.unique(y, return_inverse=True)
        first, second = (
            (each[1:] - each[0])[places] for each in _digamma_less_log(theta + np.append(0.0, values))
        )
        u = (y - mu) / (theta + mu)
        logs = np.where(u > -0.5, np.log1p(np.maximum(u, -0.5)), np.log((theta + y) / (theta + mu)))
        return [first + (logs - u), second + u * u / (theta + y)]

    return terms


def _digamma_less_log(x: Array) -> tuple[Array, Array]:
    """And its derivative (Abramowitz and Stegun 6.3.18 and 6.4.12)."""
    from scipy import special

    r = 1 / np.maximum(x, LARGE)
    s = r * r
    return (
        np.where(
            x < LARGE,
            special.digamma(x) - np.log(x),
            -r / 2 - s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s / 240))),
        ),
        np.where(
            x < LARGE,
            special.zeta(2, x) - 1 / x,
            s / 2 + r * s * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s / 30))),
        ),
    )
