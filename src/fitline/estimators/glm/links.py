"""The links of generalised linear models, between the mean `mu` and the linear predictor `eta`.

The formulas follow the rules in families.py.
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
    means: tuple[float, float] = (-math.inf, math.inf)  # the range of `inverse`
    # Past these values of eta, the formulas would underflow or overflow. There are none if it has units.
    limits: tuple[float, float] = (-math.inf, math.inf)
    has_straight_tails: bool = True  # whether a row's deviance rises along its tangent past the limits
    compiles: bool = True

    @property
    def has_units(self) -> bool:
        return self.limits[1] == math.inf


def _logit(mu: Real) -> Real:
    return np.log(mu / (1.0 - mu))


def _logistic(eta: Real) -> Real:
    odds = np.exp(-abs(eta))  # of the less likely outcome, which cannot overflow
    return np.where(eta > 0.0, 1.0, odds) * (1.0 / (1.0 + odds))


def _logistic_complement(eta: Real) -> Real:
    return _logistic(-eta)


def _logistic_derivative(eta: Real) -> Real:
    return _logistic(eta) * _logistic(-eta)


LOGIT = Link(
    "logit", _logit, _logistic, _logistic_derivative, _logistic_complement, (0.0, 1.0), (-200.0, 200.0)
)


def _probit(mu: Real) -> Real:
    from scipy import special  # slow to import

    return special.ndtri(mu)


def _normal_below(eta: Real) -> Real:
    from scipy import special

    return special.ndtr(eta)


def _normal_above(eta: Real) -> Real:
    return _normal_below(-eta)


def _normal_density(eta: Real) -> Real:
    return np.exp(-0.5 * eta * eta) / math.sqrt(2 * math.pi)


PROBIT = Link(
    "probit",
    _probit,
    _normal_below,
    _normal_density,
    _normal_above,
    means=(0.0, 1.0),
    limits=(-35.0, 35.0),
    has_straight_tails=False,
    compiles=False,
)


def _cloglog(mu: Real) -> Real:
    return np.log(-np.log1p(-mu))


def _hazard(eta: Real) -> Real:
    return np.exp(np.minimum(eta, 700.0))


def _gumbel_below(eta: Real) -> Real:
    return -np.expm1(-_hazard(eta))


def _gumbel_above(eta: Real) -> Real:
    return np.exp(-_hazard(eta))


def _gumbel_density(eta: Real) -> Real:
    return _hazard(eta) * _gumbel_above(eta)


CLOGLOG = Link(
    "cloglog",
    _cloglog,
    _gumbel_below,
    _gumbel_density,
    _gumbel_above,
    means=(0.0, 1.0),
    limits=(-200.0, 6.4),
    has_straight_tails=False,
    compiles=False,
)


def _log(mu: Real) -> Real:
    return np.log(mu)


def _exp(eta: Real) -> Real:
    return np.exp(eta)


LOG = Link("log", _log, _exp, _exp, means=(0.0, math.inf), limits=(-200.0, 200.0))


def _same(value: Real) -> Real:
    return value


def _one(eta: Real) -> Real:
    return 0.0 * eta + 1.0


IDENTITY = Link("identity", _same, _same, _one)


def _reciprocal(value: Real) -> Real:
    return 1.0 / value


def _reciprocal_derivative(eta: Real) -> Real:
    return -1.0 / (eta * eta)


INVERSE = Link("inverse", _reciprocal, _reciprocal, _reciprocal_derivative)
