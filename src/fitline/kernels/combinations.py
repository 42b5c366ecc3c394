"""Linear combinations of a tile's design columns, at three precisions."""

from __future__ import annotations

from typing import TypeAlias

from fitline.kernels import double
from fitline.kernels.double import Double
from fitline.kernels.jit import helper, inlined
from fitline.kernels.tile import Tile, codes_of, high_of, low_of, room_for_low
from fitline.kernels.vector import (
    Pointer,
    Real,
    at,
    fma,
    gather,
    higher_peak,
    lanes,
    load,
    multiply_add,
    peak_of,
    splat,
    store,
)

Triple: TypeAlias = tuple[Real, Real, Real]

# SINGLE is float64, for combinations in which little cancels. TRIPLE is for those in which nearly everything does.
SINGLE, DOUBLE, TRIPLE = range(3)


@inlined
def add_exactly(running: Triple, factor: Double, value: Double) -> Triple:
    """Add a product, which is exact if the factor is a plain float."""
    upper, lower = factor[0] * value[0], factor[0] * value[1]
    high, carried = double.exact_sum(running[0], upper)
    middle, lost_carry = double.exact_sum(running[1], carried)
    middle, lost_upper = double.exact_sum(middle, fma(factor[1], value[0], fma(factor[0], value[0], -upper)))
    middle, lost_lower = double.exact_sum(middle, lower)
    return (
        high,
        middle,
        running[2] + (lost_carry + lost_upper + lost_lower + fma(factor[0], value[1], -lower)),
    )


@inlined
def rounded_to_double(running: Triple) -> Double:
    high, low = double.exact_sum(running[0], running[1])
    return double.exact_sum(high, low + running[2])


@inlined
def add_value(running: Triple, factor: Double, value: Double, precision: int) -> Triple:
    if precision == SINGLE:
        return multiply_add(factor[0], value[0], running[0]), running[1], running[2]
    if precision == TRIPLE:
        return add_exactly(running, factor, value)
    part, part_rest = double.loose_product(factor, value)
    high, lost = double.exact_sum(running[0], part)
    return high, running[1] + (lost + part_rest), running[2]


@inlined
def _add_term(running: Triple, factor: Double, tile: Tile, slot: int, row: int, precision: int) -> Triple:
    return add_value(
        running, factor, (load(high_of(tile, slot), row), load(low_of(tile, slot), row)), precision
    )


@inlined
def dense_reach(tile: Tile, high: Pointer) -> int:
    """How many dense columns a combination reaches; most are rows of a triangle."""
    count = tile.n_dense
    while count and high[count - 1] == 0.0:
        count -= 1
    return count


@inlined
def combination_at(tile: Tile, high: Pointer, low: Pointer, reach: int, row: int, precision: int) -> Triple:
    """The sum of a vector of rows' design columns, each times its double-double coefficient."""
    zero = splat(0.0)
    running = zero, zero, zero
    for column in range(reach):
        factor = splat(high[column]), splat(low[column])
        running = _add_term(running, factor, tile, tile.dense[column], row, precision)
    for term in range(tile.n_sparse):
        slot, first = tile.sparse[2 * term], tile.sparse[2 * term + 1]
        codes = load(codes_of(tile, term), row)
        factor = gather(at(high, first), codes), gather(at(low, first), codes)
        running = _add_term(running, factor, tile, slot, row, precision)
    return running


@inlined
def four_combinations_at(tile: Tile, high: Pointer, reach: int, row: int) -> tuple[Real, Real, Real, Real]:
    """Four vectors of rows in float64. One at a time, each addition would wait for the last."""
    a = b = c = d = splat(0.0)
    for column in range(reach):
        factor, values = splat(high[column]), at(high_of(tile, tile.dense[column]), row)
        a, b = multiply_add(factor, load(values, 0), a), multiply_add(factor, load(values, lanes()), b)
        c, d = (
            multiply_add(factor, load(values, 2 * lanes()), c),
            multiply_add(factor, load(values, 3 * lanes()), d),
        )
    return a, b, c, d


@helper
def form_residualised(tile: Tile, target: int, high: Pointer, low: Pointer, rows: int) -> None:
    """Fill a slot with the residuals of a column on the earlier ones, for iterative refinement."""
    peak, reach = splat(0.0), dense_reach(tile, high)
    for row in range(0, rows, lanes()):
        value, rest = rounded_to_double(combination_at(tile, high, low, reach, row, TRIPLE))
        store(high_of(tile, target), row, value)
        store(room_for_low(tile, target), row, rest)
        peak = higher_peak(peak, value)
    tile.peak[target], tile.inexact[target] = peak_of(peak), 1.0
