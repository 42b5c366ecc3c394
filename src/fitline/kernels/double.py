"""Double-double arithmetic: a value is an unevaluated sum (high, low), good to about 32 digits.

The algorithms are those of Dekker (1971) and of Hida, Li and Bailey (2001). Each takes floats or vectors.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from fitline.kernels.jit import inlined, uncompiled_as
from fitline.kernels.vector import Pointer, Real, fma, multiply_add, select, sqrt

Double: TypeAlias = tuple[Real, Real]

# The relative error of one operation here.
ROUNDING = 2.0**-104
# Up to this many values, Python is quicker to take them one by one than as an array.
SHORT_RUN = 6


@inlined
def exact_sum(a: Real, b: Real) -> Double:
    high = a + b
    part = high - a
    return high, (a - (high - part)) + (b - part)


@inlined
def normalised(high: Real, low: Real) -> Double:
    result = high + low
    return result, low - (result - high)


@inlined
def add(a: Double, b: Double) -> Double:
    """The error is relative to the operands, not the result, as is every error bound that we carry."""
    high, low = exact_sum(a[0], b[0])
    return normalised(high, low + (a[1] + b[1]))


@inlined
def loose_product(a: Double, b: Double) -> Double:
    """A product that is not normalised, which costs nothing if it is added to something next."""
    high = a[0] * b[0]
    return high, multiply_add(a[1], b[0], multiply_add(a[0], b[1], fma(a[0], b[0], -high)))


@inlined
def multiply(a: Double, b: Double) -> Double:
    high, low = loose_product(a, b)
    return normalised(high, low)


@inlined
def negated(a: Double) -> Double:
    return -a[0], -a[1]


@inlined
def reciprocal(a: Double) -> Double:
    high = 1.0 / a[0]
    return normalised(high, fma(-a[1], high, fma(-a[0], high, 1.0)) * high)


@inlined
def square_root(a: Real) -> Double:
    high = sqrt(a)
    return high, select(a > 0.0, fma(-high, high, a) / (high + high), 0.0)


@inlined
def add_into(high: Pointer, low: Pointer, place: Any, value: Double) -> None:
    high[place], low[place] = add((high[place], low[place]), value)


def _add_whole_run(
    high: Pointer, low: Pointer, factor: Double, other_high: Pointer, other_low: Pointer, count: int
) -> None:
    for run in [np.arange(count)] if count > SHORT_RUN else range(count):
        add_into(high, low, run, loose_product(factor, (other_high[run], other_low[run])))


@uncompiled_as(_add_whole_run)
@inlined
def add_multiple(
    high: Pointer, low: Pointer, factor: Double, other_high: Pointer, other_low: Pointer, count: int
) -> None:
    """Add `factor` times another run of values to this one."""
    for i in range(count):
        add_into(high, low, i, loose_product(factor, (other_high[i], other_low[i])))
