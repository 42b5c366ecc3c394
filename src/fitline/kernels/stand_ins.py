"""What is left of a column after earlier ones, in triple-double, since nearly all of its digits may cancel."""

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
    peak_of,
    splat,
    store,
)

Triple: TypeAlias = tuple[Real, Real, Real]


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


@helper
def form_stand_in(tile: Tile, target: int, high: Pointer, low: Pointer, rows: int) -> None:
    """Fill a slot with the sum of the design columns, each times its coefficient."""
    peak = zero = splat(0.0)
    for row in range(0, rows, lanes()):
        running = zero, zero, zero
        for column in range(tile.n_dense + tile.n_sparse):
            term = column - tile.n_dense
            if term >= 0:
                slot, first, codes = (
                    tile.sparse[2 * term],
                    tile.sparse[2 * term + 1],
                    load(codes_of(tile, term), row),
                )
                factor = gather(at(high, first), codes), gather(at(low, first), codes)
            elif high[column] == 0.0:
                continue
            else:
                slot, factor = tile.dense[column], (splat(high[column]), splat(low[column]))
            running = add_exactly(
                running, factor, (load(high_of(tile, slot), row), load(low_of(tile, slot), row))
            )
        value, rest = rounded_to_double(running)
        store(high_of(tile, target), row, value)
        store(room_for_low(tile, target), row, rest)
        peak = higher_peak(peak, value)
    tile.peak[target], tile.inexact[target] = peak_of(peak), 1.0
