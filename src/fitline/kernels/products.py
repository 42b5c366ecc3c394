"""Adding the products of one tile's dense columns to the sums."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from fitline.kernels import double
from fitline.kernels.double import Double
from fitline.kernels.jit import helper, inlined, uncompiled_as
from fitline.kernels.tile import (
    Tile,
    high_of,
    later_rows,
    low_of,
    values_at,
)
from fitline.kernels.vector import (
    Pointer,
    Real,
    at,
    fma,
    has_many_registers,
    lanes,
    load,
    multiply_add,
    prefetch,
    splat,
    total,
)

Three: TypeAlias = tuple[Double, Double, Double]

# How a product is added: in float64; exactly, for plain floats; or exactly, for factors with low parts.
ROUNDED, OF_FLOATS, OF_DOUBLES = range(3)

# Which sums are wanted. ROUGH ones keep about 15 digits. A FINGERPRINT is each column's sums with the constant
# and the response, which shows any change in the rows for work that grows only with the columns.
EXACT, ROUGH, FINGERPRINT = range(3)

# The columns that stay in the second-level cache while all later ones are multiplied by them.
PANEL = 48


class Sums(NamedTuple):
    """A square matrix in double-double, of which the lower triangle is filled."""

    high: Pointer
    low: Pointer
    size: int


class _Block(NamedTuple):
    """Three columns from `i`, to be multiplied by three from `j`."""

    i: int
    j: int
    rows: int
    later_address: int  # an input to prefetch meanwhile
    later_stride: int


@inlined
def start_of_sum(left_peak: Real, right_peak: Real, rows: int) -> Real:
    """A constant that outweighs any partial sum of the products, as `add_product` needs."""
    return 4.0 * rows * left_peak * right_peak


@inlined
def add_product(running: Double, a: Double, b: Double, way: int) -> Double:
    """Add a product in four operations. The high part outweighs it, so `running[0] - high` is exact."""
    if way == ROUNDED:
        return multiply_add(a[0], b[0], running[0]), running[1]
    high = fma(a[0], b[0], running[0])
    lost = fma(a[0], b[0], running[0] - high)
    if way == OF_DOUBLES:
        lost = multiply_add(a[0], b[1], multiply_add(a[1], b[0], lost))
    return high, running[1] + lost


@inlined
def finished_sum(running: Double, start: float) -> Double:
    # The lanes' high parts are multiples of the start's last place, so they add up exactly.
    return total(running[0] - start), total(running[1])


@inlined
def slot_of_column(tile: Tile, column: int) -> int:
    """The combinations are summed first, then the dense columns. Past the end, the constant stands in."""
    place = column - (tile.first_weight - tile.first_combination)
    if place < 0:
        return tile.first_combination + column
    return tile.dense[place] if place < tile.n_dense else 0


@inlined
def _three_slots(tile: Tile, column: int) -> tuple[int, int, int]:
    return slot_of_column(tile, column), slot_of_column(tile, column + 1), slot_of_column(tile, column + 2)


@inlined
def _any_inexact(tile: Tile, slots: tuple[int, int, int]) -> bool:
    return tile.inexact[slots[0]] + tile.inexact[slots[1]] + tile.inexact[slots[2]] > 0.0  # type: ignore[no-any-return]


@inlined
def _parts(tile: Tile, slot: int) -> tuple[Pointer, Pointer]:
    return high_of(tile, slot), low_of(tile, slot)


@inlined
def _load(parts: tuple[Pointer, Pointer], row: int) -> Double:
    return load(parts[0], row), load(parts[1], row)


@inlined
def _starts(
    tile: Tile, left: int, right: tuple[int, int, int], rows: int, way: int
) -> tuple[float, float, float]:
    if way == ROUNDED:
        return 0.0, 0.0, 0.0
    return (
        start_of_sum(tile.peak[left], tile.peak[right[0]], rows),
        start_of_sum(tile.peak[left], tile.peak[right[1]], rows),
        start_of_sum(tile.peak[left], tile.peak[right[2]], rows),
    )


@inlined
def _begin(starts: tuple[float, float, float]) -> Three:
    zero = splat(0.0)
    return (splat(starts[0]), zero), (splat(starts[1]), zero), (splat(starts[2]), zero)


@inlined
def _add_three(running: Three, a: Double, b: Three, way: int) -> Three:
    return (
        add_product(running[0], a, b[0], way),
        add_product(running[1], a, b[1], way),
        add_product(running[2], a, b[2], way),
    )


@inlined
def _add_to_matrix(
    high: Pointer, low: Pointer, running: Three, starts: tuple[float, float, float], count: int
) -> None:
    """Add the first `count` sums to the matrix. The work on the others is optimised away."""
    double.add_into(high, low, 0, finished_sum(running[0], starts[0]))
    if count > 1:
        double.add_into(high, low, 1, finished_sum(running[1], starts[1]))
    if count > 2:
        double.add_into(high, low, 2, finished_sum(running[2], starts[2]))


@inlined
def _sum_block(tile: Tile, sums: Sums, block: _Block, counts: tuple[int, int, int], way: int) -> None:
    """The nine sums and six operands fill the registers. `counts` says how many of each row of sums are wanted."""
    i, j, rows, size = block.i, block.j, block.rows, sums.size
    left, right = _three_slots(tile, i), _three_slots(tile, j)
    a0, a1, a2 = _parts(tile, left[0]), _parts(tile, left[1]), _parts(tile, left[2])
    b0, b1, b2 = _parts(tile, right[0]), _parts(tile, right[1]), _parts(tile, right[2])
    starts0, starts1 = _starts(tile, left[0], right, rows, way), _starts(tile, left[1], right, rows, way)
    starts2 = _starts(tile, left[2], right, rows, way)
    sums0, sums1, sums2 = _begin(starts0), _begin(starts1), _begin(starts2)
    for row in range(0, rows, lanes()):
        prefetch(block.later_address + row * block.later_stride)
        b = _load(b0, row), _load(b1, row), _load(b2, row)
        sums0 = _add_three(sums0, _load(a0, row), b, way)
        if counts[1]:
            sums1 = _add_three(sums1, _load(a1, row), b, way)
            sums2 = _add_three(sums2, _load(a2, row), b, way)
    high, low = at(sums.high, i * size + j), at(sums.low, i * size + j)
    _add_to_matrix(high, low, sums0, starts0, counts[0])
    if counts[1]:
        _add_to_matrix(at(high, size), at(low, size), sums1, starts1, counts[1])
        _add_to_matrix(at(high, 2 * size), at(low, 2 * size), sums2, starts2, counts[2])


@inlined
def _sum_any_block(tile: Tile, sums: Sums, block: _Block, whole: bool, way: int) -> None:
    if whole and block.i == block.j:
        # Told that the two are the same, the compiler loads each column once.
        diagonal = _Block(block.i, block.i, block.rows, block.later_address, block.later_stride)
        _sum_block(tile, sums, diagonal, (1, 2, 3), way)
    elif whole and (has_many_registers() or way == ROUNDED):
        _sum_block(tile, sums, block, (3, 3, 3), way)
    else:
        # With few registers nine double-double sums would spill to memory, so they go three at a time.
        for i in range(block.i, block.i + (3 if whole else 1)):
            row = _Block(i, block.j, block.rows, block.later_address, block.later_stride)
            _sum_block(tile, sums, row, (i - block.j + 1, 0, 0), way)


def _sum_by_columns(tile: Tile, sums: Sums, count: int, start: int, rows: int, effort: int) -> None:
    slots = [slot_of_column(tile, column) for column in range(count)]
    high, low = np.stack([values_at(tile, slot, slice(rows)) for slot in slots], axis=1)
    added, peaks = np.zeros((2, count, count)), tile.peak[slots]
    if effort == ROUGH:
        added[0] = np.tril(high @ high.T)
    else:
        last_block = count - (1 if count % 3 else 3)
        for i in range(count):
            others = slice(min(i + 1, 3) if effort == FINGERPRINT and i < last_block else i + 1)
            product, rest = double.loose_product((high[i], low[i]), (high[others], low[others]))
            large = start_of_sum(peaks[i], peaks[others], rows)
            part = (large[:, None] + product) - large[:, None]
            added[:, i, others] = part.sum(axis=1), ((product - part) + rest).sum(axis=1)
    places = np.add.outer(sums.size * np.arange(count), np.arange(count))
    double.add_into(sums.high, sums.low, places, (added[0], added[1]))


@uncompiled_as(_sum_by_columns)
@helper
def sum_dense(tile: Tile, sums: Sums, count: int, start: int, rows: int, effort: int) -> None:
    """The lower triangle for the first `count` columns. Columns left over from the threes go one by one."""
    turn = 0
    for panel in range(0, count, PANEL):
        i = panel
        while i < count:
            whole = i < count - count % 3
            left_inexact = _any_inexact(tile, _three_slots(tile, i))
            for j in range(panel, min(panel + PANEL, i + 1), 3):
                if effort == FINGERPRINT and j > 0 and i + (3 if whole else 1) < count:
                    break
                # Memory would idle while the sums are made, so each block fetches an input for a later tile.
                address, stride = later_rows(tile, min(turn, tile.n_variables - 1), start + 2 * tile.rows)
                block = _Block(i, j, rows, address, stride)
                turn += 1
                if effort == ROUGH:
                    _sum_any_block(tile, sums, block, whole, ROUNDED)
                elif left_inexact or _any_inexact(tile, _three_slots(tile, j)):
                    _sum_any_block(tile, sums, block, whole, OF_DOUBLES)
                else:
                    _sum_any_block(tile, sums, block, whole, OF_FLOATS)
            i += 3 if whole else 1


@inlined
def error_of_sums(peak: float, rows: int) -> float:
    """What a tile adds to the square of a column's error bound."""
    return double.ROUNDING * (rows * peak) * (rows * peak)
