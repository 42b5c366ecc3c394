"""A logistic fit's rows at given log odds: their deviance, working weights and working response."""

from __future__ import annotations

import math

import numpy as np

from fitline.kernels import program as layout
from fitline.kernels.jit import Kernel, inlined
from fitline.kernels.vector import (
    Array,
    Pointer,
    Real,
    at,
    fma,
    lane_numbers,
    lanes,
    larger,
    pointer,
    powers_of_two,
    read,
    select,
    smaller,
    splat,
    store_first,
    total,
)

LOG_ODDS, OUTCOME, WEIGHT, COUNT, SPREAD = range(5)
# Log odds past this count as this, so that no row's weight underflows.
CERTAIN = 200.0
# A floor on a far outlier's weight keeps its working response finite, and leaves the solution alone.
LEAST_CHANCE = 1e-12

# LLVM would call the C library for one lane at a time, so the exponential and the logarithm are series.
LOG_2, LOG_2_LOW = math.log(2), 2.3190468138462996e-17
ROUNDER = 1.5 * 2.0**52
EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
ATANH_SERIES = tuple(2 / power for power in range(33, 0, -2))


@inlined
def _polynomial(x: Real, coefficients: tuple[float, ...]) -> Real:
    result = splat(0.0)
    for coefficient in coefficients:
        result = fma(result, x, coefficient)
    return result


@inlined
def _exp(x: Real) -> Real:
    doublings = (x * (1 / LOG_2) + ROUNDER) - ROUNDER
    rest = fma(doublings, -LOG_2_LOW, fma(doublings, -LOG_2, x))
    return _polynomial(rest, EXP_SERIES) * powers_of_two(doublings)


@inlined
def _log1p(x: Real) -> Real:
    """For x from 0 to 1."""
    ratio = x / (2.0 + x)
    return ratio * _polynomial(ratio * ratio, ATANH_SERIES)


@inlined
def _input(inputs: Pointer, index: int, row: int, count: int, absent: float) -> Real:
    fields = at(inputs, index * layout.INPUT_FIELDS)
    if not fields[layout.ADDRESS]:
        return splat(absent)
    stride = fields[layout.STRIDE]
    value, rest = read(fields[layout.ADDRESS] + row * stride, stride, fields[layout.KIND], count)
    return value + rest


def work_rows_into(inputs: Array, out: Array) -> float:
    table, n_rows, losses = pointer(inputs), out.shape[1], splat(0.0)
    for row in range(0, n_rows, lanes()):
        count = n_rows - row
        log_odds, weight = _input(table, LOG_ODDS, row, count, 0.0), _input(table, WEIGHT, row, count, 1.0)
        sign = 2.0 * _input(table, OUTCOME, row, count, 0.0) - 1.0
        # All is written in the odds of the less likely outcome, so that no small term cancels.
        margin = sign * log_odds
        odds = _exp(-smaller(abs(margin), CERTAIN))
        likelier = 1.0 / (1.0 + odds)
        right = select(margin > 0.0, likelier, odds * likelier)
        wrong = select(margin > 0.0, odds * likelier, likelier)
        loss = (_log1p(odds) + larger(0.0, -margin)) * weight * _input(table, COUNT, row, count, 1.0)
        losses = losses + select((loss == loss) & (lane_numbers() < float(count)), loss, 0.0)
        variance, spread = wrong * larger(right, LEAST_CHANCE), _input(table, SPREAD, row, count, 0.0)
        wrong = wrong + spread * variance * (0.5 - right)
        variance = variance * (1.0 + weight * spread * variance)
        store_first(pointer(out), row, weight * variance, count)
        store_first(pointer(out), n_rows + row, log_odds + sign * wrong / variance, count)
    return 2.0 * total(losses)


_WORK_ROWS_INTO = Kernel(work_rows_into)


def working_rows(
    log_odds: Array, outcomes: Array, weights: Array | None, counts: Array | None, spread: Array | None
) -> tuple[Array, Array, float]:
    """The weights and response whose least-squares fit is Newton's step, and the deviance of complete rows.

    With the `spread` (variance) of each row's log odds, the step is Firth's (1993).
    """
    out = np.empty((2, len(log_odds)))
    inputs = layout.input_table([log_odds, outcomes, weights, counts, spread])
    deviance = _WORK_ROWS_INTO.pick(4e-6 * (len(log_odds) + 128))(inputs, out)
    return out[0], out[1], float(deviance)
