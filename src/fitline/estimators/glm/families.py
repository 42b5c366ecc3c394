"""The families of generalised linear models (McCullagh and Nelder 1989, chapter 2). To add one, list it in `FAMILIES`.

`variance` and `deviance` are plain NumPy in the mean `mu` and the response `y`. They are compiled from this same
source if they keep to arithmetic, `abs`, and NumPy's `exp`, `log`, `log1p`, `power`, `sqrt`, `where`, `minimum` and
`maximum`. One that needs more, such as SciPy, says `compiles=False`. Write them with `def`, so that a fit can be
pickled.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.estimators.glm import quantiles
from fitline.estimators.glm.links import CLOGLOG, IDENTITY, INVERSE, PROBIT, Link
from fitline.estimators.glm.links import LOG as LOG
from fitline.estimators.glm.links import LOGIT as LOGIT
from fitline.kernels.vector import Array, Real


class Observed(NamedTuple):
    """Some fitted rows, and what their likelihood needs from the whole fit."""

    y: Array
    weights: Array  # times any trials
    trials: Array | float
    parameter: float
    deviance_per_row: float
    deviance_per_weight: float


@dataclass(frozen=True)
class Family:
    """`variance` and `deviance` are also given 1 - mu, and then the family's `parameter`."""

    name: str
    links: tuple[Link, ...]  # the default first
    variance: Callable[[Real, Real, Real], Real]  # from mu
    deviance: Callable[[Real, Real, Real, Real], Real]  # of one row, from y and mu
    means: tuple[float, float] = (0.0, math.inf)
    has_zeros: bool = True  # whether a response may be 0
    is_count: bool = False  # whether a response is a whole number
    has_dispersion: bool = False  # whether that is estimated, rather than 1
    # Each row's log-likelihood. Without a dispersion, it is the saturated model's, and the deviance gives the rest.
    loglik: Callable[[Observed], Array] | None = None
    quantile: quantiles.Quantile | None = None  # of a new response
    ratio: str = "rate ratio"  # what exp(coefficient) is under the log link
    parameter: float = 0.0  # changing it compiles nothing
    parameter_name: str = ""  # the option that sets it
    canonical: Link | None = None  # the link whose derivative is the variance, which saves work
    compiles: bool = True

    @property
    def is_binomial(self) -> bool:
        return self.means[1] == 1


def _log_ratio(gap: Real, a: Real, b: Real) -> Real:
    """log(a / b), given a - b. It keeps its digits whether they are close or far apart, and is 0 if a is."""
    size = np.log1p(abs(gap) / np.minimum(a, b))
    return np.where(a > 0.0, np.where(gap > 0.0, size, -size), 0.0)


def _log_gamma(x: Array | float) -> Array:
    from scipy import special  # slow to import

    return np.asarray(special.gammaln(x))


def _x_log(x: Array, y: Array) -> Array:
    return x * np.log(np.where(x > 0, y, 1.0))


def _binomial_variance(mu: Real, complement: Real, _: Real) -> Real:
    return mu * complement


def _binomial_deviance(y: Real, mu: Real, complement: Real, _: Real) -> Real:
    gap: Real = np.where(y == 1.0, complement, y - mu)
    return 2.0 * (y * _log_ratio(gap, y, mu) + (1.0 - y) * _log_ratio(-gap, 1.0 - y, complement))


def _bernoulli_deviance(y: Real, mu: Real, complement: Real, _: Real) -> Real:
    seen: Real = np.where(y == 1.0, mu, complement)
    unseen: Real = np.where(y == 1.0, complement, mu)
    return 2.0 * np.log1p(unseen / seen)


def _binomial_loglik(rows: Observed) -> Array:
    y, n = rows.y, rows.trials
    ways = _log_gamma(n + 1) - _log_gamma(n * y + 1) - _log_gamma(n * (1 - y) + 1)
    return rows.weights * (ways / n + _x_log(y, y) + _x_log(1 - y, 1 - y))  # type: ignore[no-any-return]


BINOMIAL = Family(
    "binomial",
    (LOGIT, PROBIT, CLOGLOG, LOG, IDENTITY),
    _binomial_variance,
    _binomial_deviance,
    means=(0.0, 1.0),
    loglik=_binomial_loglik,
    ratio="risk ratio",
    canonical=LOGIT,
)
BERNOULLI = replace(BINOMIAL, deviance=_bernoulli_deviance)  # quicker, where each row is one trial
QUASIBINOMIAL = replace(BINOMIAL, name="quasibinomial", has_dispersion=True, loglik=None)


def _poisson_variance(mu: Real, _: Real, __: Real) -> Real:
    return mu


def _poisson_deviance(y: Real, mu: Real, _: Real, __: Real) -> Real:
    return 2.0 * (y * _log_ratio(y - mu, y, mu) - (y - mu))


def _poisson_loglik(rows: Observed) -> Array:
    y = rows.y
    return rows.weights * (_x_log(y, y) - y - _log_gamma(y + 1))  # type: ignore[no-any-return]


POISSON = Family(
    "poisson",
    (LOG, IDENTITY),
    _poisson_variance,
    _poisson_deviance,
    is_count=True,
    loglik=_poisson_loglik,
    quantile=quantiles.count,
    canonical=LOG,
)
QUASIPOISSON = replace(POISSON, name="quasipoisson", is_count=False, has_dispersion=True, loglik=None)


def _negative_binomial_variance(mu: Real, _: Real, theta: Real) -> Real:
    return mu + mu * mu / theta


def _negative_binomial_deviance(y: Real, mu: Real, _: Real, theta: Real) -> Real:
    odds = _log_ratio(theta * (y - mu), y * (mu + theta), mu * (y + theta))
    return 2.0 * (y * odds - theta * _log_ratio(y - mu, y + theta, mu + theta))


def _negative_binomial_loglik(rows: Observed) -> Array:
    y, theta = rows.y, rows.parameter
    ways = _log_gamma(y + theta) - _log_gamma(theta) - _log_gamma(y + 1)
    return rows.weights * (ways + _x_log(y, y / (y + theta)) - theta * np.log1p(y / theta))  # type: ignore[no-any-return]


NEGATIVE_BINOMIAL = Family(
    "negative_binomial",
    (LOG, IDENTITY),
    _negative_binomial_variance,
    _negative_binomial_deviance,
    is_count=True,
    loglik=_negative_binomial_loglik,
    quantile=quantiles.count,
    parameter_name="theta",  # which is estimated if it is left at 0
)


def _gamma_variance(mu: Real, _: Real, __: Real) -> Real:
    return mu * mu


def _gamma_deviance(y: Real, mu: Real, _: Real, __: Real) -> Real:
    return 2.0 * ((y - mu) / mu - _log_ratio(y - mu, y, mu))


def _gamma_loglik(rows: Observed) -> Array:
    """With the dispersion that R's `Gamma` takes for it."""
    shape = 1 / rows.deviance_per_weight
    return rows.weights * (shape * math.log(shape) - shape - _log_gamma(shape) - np.log(rows.y) - 0.5)


GAMMA = Family(
    "gamma",
    (LOG, INVERSE, IDENTITY),
    _gamma_variance,
    _gamma_deviance,
    has_zeros=False,
    has_dispersion=True,
    loglik=_gamma_loglik,
    quantile=quantiles.gamma,
    ratio="mean ratio",
)


def _tweedie_variance(mu: Real, _: Real, power: Real) -> Real:
    return np.power(mu, power)


def _tweedie_deviance(y: Real, mu: Real, _: Real, power: Real) -> Real:
    """Jørgensen (1997), section 4.1."""
    a, b = 1.0 - power, 2.0 - power
    return 2.0 * (np.power(y, b) / (a * b) - np.power(mu, a) * (y / a - mu / b))


TWEEDIE = Family(
    "tweedie",
    (LOG, INVERSE, IDENTITY),
    _tweedie_variance,
    _tweedie_deviance,
    has_dispersion=True,
    quantile=quantiles.compound_poisson,
    ratio="mean ratio",
    parameter=1.5,
    parameter_name="power",
)


def _gaussian_variance(mu: Real, _: Real, __: Real) -> Real:
    return 0.0 * mu + 1.0


def _gaussian_deviance(y: Real, mu: Real, _: Real, __: Real) -> Real:
    return (y - mu) * (y - mu)


def _gaussian_loglik(rows: Observed) -> Array:
    return -0.5 * (np.log(2 * math.pi * rows.deviance_per_row / rows.weights) + 1)  # type: ignore[no-any-return]


GAUSSIAN = Family(
    "gaussian",
    (IDENTITY, LOG, INVERSE),
    _gaussian_variance,
    _gaussian_deviance,
    means=(-math.inf, math.inf),
    has_dispersion=True,
    loglik=_gaussian_loglik,
    quantile=quantiles.normal,
    ratio="mean ratio",
    canonical=IDENTITY,
)

FAMILIES = {
    family.name: family
    for family in (
        POISSON,
        QUASIPOISSON,
        NEGATIVE_BINOMIAL,
        BINOMIAL,
        QUASIBINOMIAL,
        GAMMA,
        TWEEDIE,
        GAUSSIAN,
    )
}


def with_parameter(family: Family, value: float) -> Family:
    family = replace(family, parameter=value)
    if family.name != "tweedie" or 1 < value < 2:
        return family
    # At 1 and 2 the Tweedie formulas are limits. Above 2 its quantiles have no simple form.
    if limit := {1.0: QUASIPOISSON, 2.0: GAMMA}.get(value):
        return replace(family, deviance=limit.deviance, quantile=limit.quantile, has_zeros=limit.has_zeros)
    return replace(family, has_zeros=False, quantile=None)
