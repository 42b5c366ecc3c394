"""A straight line in each lane by the textbook formulas, and a proof that they were accurate enough.

Most groups and windows are well conditioned, and do not need the general solve's running error bound. Let e be the
relative error of the sums, and k the product of the two cancellations, sum(x²) / Sxx and sum(y²) / SSE. Every result
is then within about 32 e k √n of its standard error or of itself, before its final rounding.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fitline.kernels import double
from fitline.kernels.double import Double
from fitline.kernels.jit import Kernel, inlined, uncompiled_as
from fitline.kernels.packed import LARGEST_SUM, LOOSE_ADDITIONS, add_loosely
from fitline.kernels.vector import (
    CHUNK,
    FLOAT64,
    MOST_LANES,
    Array,
    Pointer,
    Real,
    aligned,
    at,
    lanes,
    larger,
    load,
    pointer,
    read,
    select,
    smaller,
    splat,
    sqrt,
    store,
)

# The most that e k √n may be.
MOST_ERROR = 1e-16
# A coefficient this far below its standard error may be an exact zero, which the general solve can tell.
NEARLY_ZERO = 1e-12
N_RESULTS, N_SUMS = 6, 5


class Sums(NamedTuple):
    """Weighted, and about some origin."""

    x: Double
    xx: Double
    y: Double
    xy: Double
    yy: Double


@inlined
def _less_product(value: Double, left: Double, right: Double) -> Double:
    return double.add(value, double.loose_product(double.negated(left), right))


@inlined
def solve_lines(
    weight: Double, sums: Sums, origin: tuple[Real, Real], n: Real, n_added: Real, roundoff: float
) -> tuple[Real, tuple[Real, ...]]:
    """Which lanes are proved, and their results in the order of `lane_solve.Answers.values`.

    `roundoff` is that of x as it was stored.
    """
    per_weight = double.reciprocal(weight)
    mean_x, mean_y = double.loose_product(sums.x, per_weight), double.loose_product(sums.y, per_weight)
    sxx, sxy = _less_product(sums.xx, mean_x, sums.x), _less_product(sums.xy, mean_x, sums.y)
    syy, per_sxx = _less_product(sums.yy, mean_y, sums.y), double.reciprocal(sxx)
    slope = double.multiply(sxy, per_sxx)
    sse = _less_product(syy, slope, sxy)[0]
    raw_x = double.add(mean_x, (origin[0], splat(0.0)))
    intercept = _less_product(double.add(mean_y, (origin[1], splat(0.0))), slope, raw_x)[0]
    sigma = sqrt(sse / (n - 2.0))
    se_intercept = sigma * sqrt(per_weight[0] + raw_x[0] * per_sxx[0] * raw_x[0])
    se_slope = sigma * sqrt(per_sxx[0])

    error = double.ROUNDING * (36.0 + 2.0 * n_added) * (sums.xx[0] * per_sxx[0]) * sums.yy[0]
    is_accurate = (error * error * n < (MOST_ERROR * MOST_ERROR) * sse * sse) & (n > 2.0)
    varies = sxx[0] > 64.0 * roundoff * roundoff * (sums.xx[0] + origin[0] * origin[0] * weight[0])
    least, most = smaller(smaller(weight[0], sxx[0]), sse), larger(larger(weight[0], sums.xx[0]), sums.yy[0])
    in_range = (least > 1.0 / LARGEST_SUM) & (most < LARGEST_SUM) & (abs(intercept) + se_intercept < math.inf)
    not_zero = (abs(intercept) > NEARLY_ZERO * se_intercept) & (abs(slope[0]) > NEARLY_ZERO * se_slope)
    explained = slope[0] * sxy[0]
    results = intercept, slope[0], se_intercept, se_slope, explained / (explained + sse), sigma
    return is_accurate & varies & in_range & not_zero, results


class Sliding(NamedTuple):
    """Windows of `length` rows of float64, in the blocks that `windows.py` describes: one for every `length` rows."""

    addresses: tuple[int, int]
    strides: tuple[int, int]
    length: int
    roundoff: float
    values: Array  # a column for each row, where the window that ends there is answered
    doubted: Array  # 0 is written where a window is proved, and 1 where it is not


@inlined
def _read_row(job: Sliding, column: int, row: int, count: int) -> Real:
    stride = job.strides[column]
    return read(job.addresses[column] + row * stride, job.length * stride, FLOAT64, count)[0]


@inlined
def _with_row(sums: Sums, job: Sliding, row: int, count: int, origin: tuple[Real, Real]) -> Sums:
    x = double.exact_sum(_read_row(job, 0, row, count), -origin[0])
    y = double.exact_sum(_read_row(job, 1, row, count), -origin[1])
    xx, xy, yy = double.loose_product(x, x), double.loose_product(x, y), double.loose_product(y, y)
    x, xx, y = add_loosely(sums.x, x), add_loosely(sums.xx, xx), add_loosely(sums.y, y)
    xy, yy = add_loosely(sums.xy, xy), add_loosely(sums.yy, yy)
    if row % LOOSE_ADDITIONS:
        return Sums(x, xx, y, xy, yy)
    exact = double.exact_sum
    return Sums(exact(*x), exact(*xx), exact(*y), exact(*xy), exact(*yy))


@inlined
def _plus_stored(value: Double, stored: Pointer, place: int) -> Double:
    return add_loosely(value, (load(stored, 2 * place * lanes()), load(stored, (2 * place + 1) * lanes())))


def slide_lines_into(job: Sliding, begin: int, end: int, scratch: Array) -> None:
    """Each lane has a block, so the sums never leave the registers to be transposed."""
    length, n, zero = job.length, splat(float(job.length)), (splat(0.0), splat(0.0))
    results = aligned(pointer(scratch))
    suffixes = at(results, (N_RESULTS + 1) * length * lanes())
    for block in range(begin, end, lanes()):
        count, last = min(lanes(), end - block), (block + 1) * length - 1
        origin = _read_row(job, 0, last, count), _read_row(job, 1, last, count)
        sums = Sums(zero, zero, zero, zero, zero)
        for window in range(length - 1, -1, -1):
            sums = _with_row(sums, job, block * length + window, count, origin)
            suffix = at(suffixes, 2 * N_SUMS * window * lanes())
            for place, part in enumerate(sums.x + sums.xx + sums.y + sums.xy + sums.yy):
                store(suffix, place * lanes(), part)
        sums = Sums(zero, zero, zero, zero, zero)
        for window in range(length):
            # The last row is the origin, so it adds nothing here.
            sums, suffix = (
                _with_row(sums, job, last + window, count, origin),
                at(suffixes, 2 * N_SUMS * window * lanes()),
            )
            whole = Sums(
                _plus_stored(sums.x, suffix, 0), _plus_stored(sums.xx, suffix, 1), _plus_stored(sums.y, suffix, 2),
                _plus_stored(sums.xy, suffix, 3), _plus_stored(sums.yy, suffix, 4),
            )  # fmt: skip
            is_proved, line = solve_lines((n, zero[1]), whole, origin, n, n, job.roundoff)
            for row, result in enumerate((*line, select(is_proved, 0.0, 1.0))):
                store(results, (row * length + window) * lanes(), result)
        for row in range(N_RESULTS):
            _unstage(at(pointer(job.values), row * job.doubted.size + last), results, row, length, count)
        _unstage(at(pointer(job.doubted), last), results, N_RESULTS, length, count)


def _unstage_at_once(target: Pointer, results: Pointer, row: int, length: int, count: int) -> None:
    target[: count * length] = (
        results[row * length * lanes() :][: length * lanes()].reshape(length, -1).T[:count].ravel()
    )


@uncompiled_as(_unstage_at_once)
@inlined
def _unstage(target: Pointer, results: Pointer, row: int, length: int, count: int) -> None:
    for lane in range(count):
        for window in range(length):
            target[lane * length + window] = results[(row * length + window) * lanes() + lane]


_SLIDE_LINES_INTO = Kernel(slide_lines_into)


def slide_lines(job: Sliding, begin: int, end: int) -> None:
    """Fit the windows of some blocks, all of whose rows exist."""
    scratch = np.empty((N_RESULTS + 1 + 2 * N_SUMS) * job.length * MOST_LANES + CHUNK)
    _SLIDE_LINES_INTO.pick(5e-6 * len(job.doubted) + 1e-3 * job.length)(job, begin, end, scratch)
