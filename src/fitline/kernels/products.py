"""Adding one tile's products to the sums."""

from __future__ import annotations

from typing import TypeAlias

from fitline.kernels import double
from fitline.kernels.double import Double
from fitline.kernels.jit import helper, inlined
from fitline.kernels.tile import (
    Tile,
    codes_of,
    high_of,
    later_rows,
    low_of,
)
from fitline.kernels.vector import (
    Pointer,
    at,
    fma,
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


@inlined
def start_of_sum(left_peak: float, right_peak: float, rows: int) -> float:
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
def _bank(
    high: Pointer, low: Pointer, running: Three, starts: tuple[float, float, float], count: int
) -> None:
    """Add the first `count` sums to the matrix. The work on the others is optimised away."""
    double.add_into(high, low, 0, finished_sum(running[0], starts[0]))
    if count > 1:
        double.add_into(high, low, 1, finished_sum(running[1], starts[1]))
    if count > 2:
        double.add_into(high, low, 2, finished_sum(running[2], starts[2]))


@inlined
def _sum_block(
    tile: Tile,
    sums: Pointer,
    size: int,
    i: int,
    j: int,
    rows: int,
    counts: tuple[int, int, int],
    way: int,
    coming: tuple[int, int],
) -> None:
    """Columns i to i + 2 times columns j to j + 2: the nine sums and six operands fill the registers."""
    left, right = _three_slots(tile, i), _three_slots(tile, j)
    a0, a1, a2 = _parts(tile, left[0]), _parts(tile, left[1]), _parts(tile, left[2])
    b0, b1, b2 = _parts(tile, right[0]), _parts(tile, right[1]), _parts(tile, right[2])
    starts0, starts1 = _starts(tile, left[0], right, rows, way), _starts(tile, left[1], right, rows, way)
    starts2 = _starts(tile, left[2], right, rows, way)
    sums0, sums1, sums2 = _begin(starts0), _begin(starts1), _begin(starts2)
    for row in range(0, rows, lanes()):
        prefetch(coming[0] + row * coming[1])
        b = _load(b0, row), _load(b1, row), _load(b2, row)
        sums0 = _add_three(sums0, _load(a0, row), b, way)
        if counts[1]:
            sums1 = _add_three(sums1, _load(a1, row), b, way)
            sums2 = _add_three(sums2, _load(a2, row), b, way)
    high = at(sums, i * size + j)
    low = at(high, size * size)
    _bank(high, low, sums0, starts0, counts[0])
    if counts[1]:
        _bank(at(high, size), at(low, size), sums1, starts1, counts[1])
        _bank(at(high, 2 * size), at(low, 2 * size), sums2, starts2, counts[2])


@inlined
def _sum_any_block(
    tile: Tile,
    sums: Pointer,
    size: int,
    i: int,
    j: int,
    rows: int,
    whole: bool,
    way: int,
    coming: tuple[int, int],
) -> None:
    if not whole:
        _sum_block(tile, sums, size, i, j, rows, (i - j + 1, 0, 0), way, coming)
    elif i == j:
        _sum_block(tile, sums, size, i, i, rows, (1, 2, 3), way, coming)
    else:
        _sum_block(tile, sums, size, i, j, rows, (3, 3, 3), way, coming)


@helper
def sum_dense(tile: Tile, sums: Pointer, size: int, count: int, start: int, rows: int, effort: int) -> None:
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
                coming = later_rows(tile, min(turn, tile.n_variables - 1), start + 2 * tile.rows)
                turn += 1
                if effort == ROUGH:
                    _sum_any_block(tile, sums, size, i, j, rows, whole, ROUNDED, coming)
                elif left_inexact or _any_inexact(tile, _three_slots(tile, j)):
                    _sum_any_block(tile, sums, size, i, j, rows, whole, OF_DOUBLES, coming)
                else:
                    _sum_any_block(tile, sums, size, i, j, rows, whole, OF_FLOATS, coming)
            i += 3 if whole else 1


@helper
def sum_sparse(tile: Tile, sums: Pointer, size: int, n_dense: int, rows: int) -> None:
    """Each row adds only to the columns of its own levels."""
    n_combinations = n_dense - tile.n_dense
    for row in range(rows):
        for term in range(tile.n_sparse):
            value = _value_at(tile, tile.sparse[2 * term], row)
            if value[0] == 0.0:
                continue
            high = at(sums, size * (n_combinations + _column_at(tile, term, row)))
            low = at(high, size * size)
            for column in range(n_dense):
                other = _value_at(tile, slot_of_column(tile, column), row)
                double.add_into(high, low, column, double.loose_product(value, other))
            for earlier in range(term + 1):
                other = _value_at(tile, tile.sparse[2 * earlier], row)
                column = n_combinations + _column_at(tile, earlier, row)
                double.add_into(high, low, column, double.loose_product(value, other))


@inlined
def _value_at(tile: Tile, slot: int, row: int) -> Double:
    return high_of(tile, slot)[row], low_of(tile, slot)[row]


@inlined
def _column_at(tile: Tile, term: int, row: int) -> int:
    return tile.sparse[2 * term + 1] + int(codes_of(tile, term)[row])  # type: ignore[no-any-return]


@inlined
def error_of_sums(peak: float, rows: int) -> float:
    """What a tile adds to the square of a column's slack."""
    return double.ROUNDING * (rows * peak) * (rows * peak)
