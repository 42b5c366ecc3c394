"""NumPy's elementary functions, under the same names, for the vectors of a compiled kernel.

LLVM would call the C library for one lane at a time, so the exponential and the logarithm are series. They hold
to a few units in the last place from 1e-307 to 1e307.
"""

from __future__ import annotations

import math

from fitline.kernels.jit import inlined
from fitline.kernels.vector import (
    Real,
    exponents_of,
    fma,
    larger,
    powers_of_two,
    select,
    smaller,
    splat,
    sqrt,
)

__all__ = ["exp", "log", "log1p", "maximum", "minimum", "nan", "power", "sqrt", "where"]

LOG_2, LOG_2_LOW, ROOT_2 = math.log(2), 2.3190468138462996e-17, math.sqrt(2)
ROUNDER = 1.5 * 2.0**52
UNDERFLOW, OVERFLOW = -708.0, 709.0
EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))

where, nan = select, math.nan


@inlined
def maximum(a: Real, b: Real) -> Real:
    return select(splat(1.0) * a != a, a, larger(a, b))


@inlined
def minimum(a: Real, b: Real) -> Real:
    return select(splat(1.0) * a != a, a, smaller(a, b))


@inlined
def exp(x: Real) -> Real:
    inside = smaller(larger(x, UNDERFLOW), OVERFLOW)
    doublings = (inside * (1 / LOG_2) + ROUNDER) - ROUNDER
    rest = fma(doublings, -LOG_2_LOW, fma(doublings, -LOG_2, inside))
    result = _polynomial(rest, EXP_SERIES) * powers_of_two(doublings)
    return select(inside == x, result, larger(0.0, x * math.inf))


@inlined
def log(x: Real) -> Real:
    return _log_of_sum(0.0, x)


@inlined
def log1p(x: Real) -> Real:
    return _log_of_sum(1.0, x)


@inlined
def power(x: Real, exponent: Real) -> Real:
    """For x of 0 or more, and an exponent that is not 0."""
    return exp(exponent * log(x))


@inlined
def _log_of_sum(constant: float, x: Real) -> Real:
    """Halves the sum until it is near 1, where log(1 + u) = 2 atanh(u / (2 + u))."""
    whole = constant + x
    halvings = smaller(larger(exponents_of(whole * ROOT_2), -1022.0), 1022.0)
    scale = powers_of_two(-halvings)
    excess = fma(x, scale, constant * scale - 1.0)
    ratio = excess / (2.0 + excess)
    result = fma(halvings, LOG_2, ratio * _polynomial(ratio * ratio, ATANH_SERIES))
    at_the_ends = select(whole == 0.0, -math.inf, select(whole > 0.0, math.inf, math.nan))
    return select((whole > 0.0) & (whole < math.inf), result, at_the_ends)


@inlined
def _polynomial(x: Real, coefficients: tuple[float, ...]) -> Real:
    """Highest power first, and an even number of them. The odd and even powers are summed side by side."""
    square, odd, even = x * x, splat(coefficients[0]), splat(coefficients[1])
    for place in range(2, len(coefficients), 2):
        odd, even = fma(odd, square, coefficients[place]), fma(even, square, coefficients[place + 1])
    return fma(odd, x, even)
