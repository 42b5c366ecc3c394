"""The links and families of generalised linear models (McCullagh and Nelder 1989, chapter 2).

Each is a few formulas in the linear predictor `eta`, the mean `mu` and the response `y`. They are plain NumPy, and
are compiled from this same source if they keep to arithmetic, `abs`, and NumPy's `exp`, `log`, `log1p`, `power`,
`sqrt`, `where`, `minimum` and `maximum`. One that needs more, such as SciPy, says `compiles=False`. Write them with
`def`, so that a fit can be pickled.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitline.kernels.vector import Real


@dataclass(frozen=True)
class Link:
    name: str
    function: Callable[[Real], Real]  # eta, from mu
    inverse: Callable[[Real], Real]  # mu, from eta
    derivative: Callable[[Real], Real]  # d mu / d eta, from eta
    complement: Callable[[Real], Real] | None = None  # 1 - mu, from eta, where subtracting would lose digits
    # Past this size of eta, the formulas would underflow or overflow. A link has none if eta is in the units of y.
    limit: float = math.inf
    compiles: bool = True

    @property
    def has_units(self) -> bool:
        return self.limit == math.inf


@dataclass(frozen=True)
class Family:
    """`variance` and `deviance` are also given 1 - mu, and then the family's `parameter`."""

    name: str
    link: Link  # the default
    variance: Callable[[Real, Real, Real], Real]  # from mu
    deviance: Callable[[Real, Real, Real, Real], Real]  # of one row, from y and mu
    start: Callable[[Real], Real]  # a first guess at mu, from y
    parameter: float = 0.0  # such as the negative binomial's theta; changing it compiles nothing
    compiles: bool = True
    canonical: Link | None = None  # the link whose derivative is the variance, which saves work


def _logit(mu: Real) -> Real:
    return np.log(mu / (1.0 - mu))


def _logistic(eta: Real) -> Real:
    odds = np.exp(-abs(eta))  # of the less likely outcome, which cannot overflow
    return np.where(eta > 0.0, 1.0, odds) * (1.0 / (1.0 + odds))


def _logistic_complement(eta: Real) -> Real:
    return _logistic(-eta)


def _logistic_derivative(eta: Real) -> Real:
    return _logistic(eta) * _logistic(-eta)


LOGIT = Link("logit", _logit, _logistic, _logistic_derivative, _logistic_complement, limit=200.0)


def _bernoulli_variance(mu: Real, complement: Real, _: Real) -> Real:
    return mu * complement


def _bernoulli_deviance(y: Real, mu: Real, complement: Real, _: Real) -> Real:
    seen: Real = np.where(y == 1.0, mu, complement)
    unseen: Real = np.where(y == 1.0, complement, mu)
    return 2.0 * np.log1p(unseen / seen)


def _bernoulli_start(y: Real) -> Real:
    return (y + 0.5) / 2.0


BERNOULLI = Family(
    "bernoulli", LOGIT, _bernoulli_variance, _bernoulli_deviance, _bernoulli_start, canonical=LOGIT
)


def _log(mu: Real) -> Real:
    return np.log(mu)


def _exp(eta: Real) -> Real:
    return np.exp(eta)


LOG = Link("log", _log, _exp, _exp, limit=200.0)


def _poisson_variance(mu: Real, _: Real, __: Real) -> Real:
    return mu


def _poisson_deviance(y: Real, mu: Real, _: Real, __: Real) -> Real:
    return 2.0 * (y * np.log(np.where(y > 0.0, y / mu, 1.0)) - (y - mu))


def _poisson_start(y: Real) -> Real:
    return y + 0.1


POISSON = Family("poisson", LOG, _poisson_variance, _poisson_deviance, _poisson_start, canonical=LOG)
