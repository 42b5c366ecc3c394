"""The sums of products of all pairs of design columns, in double-double."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from fitline.kernels import double
from fitline.kernels import program as layout
from fitline.kernels.basis import choose_basis, scales_held, set_exponents
from fitline.kernels.double import Double
from fitline.kernels.jit import Kernel, helper, inlined
from fitline.kernels.program import Program
from fitline.kernels.stand_ins import form_stand_in
from fitline.kernels.tile import (
    Tile,
    codes_of,
    form_columns,
    high_of,
    low_of,
    multiply_slots,
    open_tile,
    read_rows,
    take_root_of_weights,
)
from fitline.kernels.vector import (
    Array,
    Pointer,
    at,
    fma,
    lanes,
    load,
    pointer,
    splat,
    sqrt,
    total,
)

Three: TypeAlias = tuple[Double, Double, Double]

NO_COMBINATIONS = np.empty((2, 0, 0))

# The columns that stay in the second-level cache while all later ones are multiplied by them.
PANEL = 48


@inlined
def start_of_sum(left_peak: float, right_peak: float, rows: int) -> float:
    """A constant that outweighs any partial sum of the products, as `add_product` needs."""
    return 4.0 * rows * left_peak * right_peak


@inlined
def add_product(running: Double, a: Double, b: Double, inexact: bool) -> Double:
    """Add a product in four operations. The high part outweighs it, so `running[0] - high` is exact."""
    high = fma(a[0], b[0], running[0])
    lost = fma(a[0], b[0], running[0] - high)
    if inexact:
        lost = fma(a[0], b[1], fma(a[1], b[0], lost))
    return high, running[1] + lost


@inlined
def finished_sum(running: Double, start: float) -> Double:
    # The lanes' high parts are multiples of the start's last place, so they add up exactly.
    return total(running[0] - start), total(running[1])


@inlined
def _slot_of_column(tile: Tile, column: int) -> int:
    """The combinations are summed first, then the dense columns. Past the end, the constant stands in."""
    place = column - (tile.first_weight - tile.first_combination)
    if place < 0:
        return tile.first_combination + column
    return tile.dense[place] if place < tile.n_dense else 0


@inlined
def _three_slots(tile: Tile, column: int) -> tuple[int, int, int]:
    return _slot_of_column(tile, column), _slot_of_column(tile, column + 1), _slot_of_column(tile, column + 2)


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
def _starts(tile: Tile, left: int, right: tuple[int, int, int], rows: int) -> tuple[float, float, float]:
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
def _add_three(running: Three, a: Double, b: Three, inexact: bool) -> Three:
    return (
        add_product(running[0], a, b[0], inexact),
        add_product(running[1], a, b[1], inexact),
        add_product(running[2], a, b[2], inexact),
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
    inexact: bool,
) -> None:
    """Columns i to i + 2 times columns j to j + 2: the nine sums and six operands fill the registers."""
    left, right = _three_slots(tile, i), _three_slots(tile, j)
    a0, a1, a2 = _parts(tile, left[0]), _parts(tile, left[1]), _parts(tile, left[2])
    b0, b1, b2 = _parts(tile, right[0]), _parts(tile, right[1]), _parts(tile, right[2])
    starts0, starts1 = _starts(tile, left[0], right, rows), _starts(tile, left[1], right, rows)
    starts2 = _starts(tile, left[2], right, rows)
    sums0, sums1, sums2 = _begin(starts0), _begin(starts1), _begin(starts2)
    for row in range(0, rows, lanes()):
        b = _load(b0, row), _load(b1, row), _load(b2, row)
        sums0 = _add_three(sums0, _load(a0, row), b, inexact)
        if counts[1]:
            sums1 = _add_three(sums1, _load(a1, row), b, inexact)
            sums2 = _add_three(sums2, _load(a2, row), b, inexact)
    high = at(sums, i * size + j)
    low = at(high, size * size)
    _bank(high, low, sums0, starts0, counts[0])
    if counts[1]:
        _bank(at(high, size), at(low, size), sums1, starts1, counts[1])
        _bank(at(high, 2 * size), at(low, 2 * size), sums2, starts2, counts[2])


@inlined
def _sum_any_block(
    tile: Tile, sums: Pointer, size: int, i: int, j: int, rows: int, whole: bool, inexact: bool
) -> None:
    if not whole:
        _sum_block(tile, sums, size, i, j, rows, (i - j + 1, 0, 0), inexact)
    elif i == j:
        _sum_block(tile, sums, size, i, i, rows, (1, 2, 3), inexact)
    else:
        _sum_block(tile, sums, size, i, j, rows, (3, 3, 3), inexact)


@helper
def _sum_dense(tile: Tile, sums: Pointer, size: int, count: int, rows: int) -> None:
    """The lower triangle for the first `count` columns. Columns left over from the threes go one by one."""
    for panel in range(0, count, PANEL):
        i = panel
        while i < count:
            whole = i < count - count % 3
            left_inexact = _any_inexact(tile, _three_slots(tile, i))
            for j in range(panel, min(panel + PANEL, i + 1), 3):
                if left_inexact or _any_inexact(tile, _three_slots(tile, j)):
                    _sum_any_block(tile, sums, size, i, j, rows, whole, True)
                else:
                    _sum_any_block(tile, sums, size, i, j, rows, whole, False)
            i += 3 if whole else 1


@helper
def _sum_sparse(tile: Tile, sums: Pointer, size: int, n_dense: int, rows: int) -> None:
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
                other = _value_at(tile, _slot_of_column(tile, column), row)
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


@helper
def _sum_all_rows(
    tile: Tile, n_rows: int, combinations: Pointer, exact: bool, sums: Pointer, slack: Pointer, size: int
) -> tuple[int, int]:
    n_combinations = tile.first_weight - tile.first_combination
    n_dense, width = n_combinations + tile.n_dense, size - n_combinations
    for place in range(2 * size * size):
        sums[place] = 0.0
    for column in range(size):
        slack[column] = 0.0
    n_kept = n_missing = 0
    for start in range(0, n_rows, tile.rows):
        rows = min(tile.rows, n_rows - start)
        kept, missing = read_rows(tile, start, 1, rows)
        if kept < 0:
            return -1, 0
        n_kept, n_missing = n_kept + kept, n_missing + missing
        form_columns(tile, rows)
        for index in range(n_combinations):
            high = at(combinations, index * width)
            form_stand_in(tile, tile.first_combination + index, high, at(high, n_combinations * width), rows)
        if tile.n_weights:
            take_root_of_weights(tile, rows)
            for slot in range(1, tile.first_weight):
                multiply_slots(tile, slot, slot, 0, rows)
        if not exact:
            for slot in range(tile.first_weight):
                tile.inexact[slot] = 0.0
        _sum_dense(tile, sums, size, n_dense, rows)
        if tile.n_sparse:
            _sum_sparse(tile, sums, size, n_dense, rows)
        for column in range(n_dense):
            reach = rows * tile.peak[_slot_of_column(tile, column)]
            slack[column] += double.ROUNDING * reach * reach
    return n_kept, n_missing


def sum_into(
    program: Array,
    inputs: Array,
    n_weights: int,
    n_rows: int,
    combinations: Array,
    own_basis: bool,
    exact: bool,
    basis: Array,
    sums: Array,
    slack: Array,
    scratch: Array,
) -> tuple[int, int]:
    tile = open_tile(program, inputs, n_weights, combinations.shape[1], basis, scratch)
    degree, size, matrix, bound = pointer(program)[layout.DEGREE], slack.size, pointer(sums), pointer(slack)
    if own_basis:
        choose_basis(tile, n_rows, degree)
    kept, missing = _sum_all_rows(tile, n_rows, pointer(combinations), exact, matrix, bound, size)
    if own_basis and kept > 0 and not scales_held(tile, degree):
        set_exponents(tile, degree)
        _sum_all_rows(tile, n_rows, pointer(combinations), exact, matrix, bound, size)
    additions = 4.0 + 0.25 * (kept if tile.n_sparse else n_rows // tile.rows)
    for i in range(size):
        bound[i] = sqrt(bound[i] + additions * double.ROUNDING * matrix[i * size + i])
        for j in range(i):
            matrix[j * size + i] = matrix[i * size + j]
            matrix[(size + j) * size + i] = matrix[(size + i) * size + j]
    return kept, missing


_SUM_INTO = Kernel(sum_into)


def seconds_to_sum(program: Program, n_rows: int, n_combinations: int = 0) -> float:
    """About how long the sums take uncompiled."""
    n_dense = program.n_dense + n_combinations
    per_row = 3e-7 * n_dense * (n_dense + 4) + 6e-6 * program.n_sparse * (n_dense + program.n_sparse)
    return (n_rows + 128) * per_row + 3e-7 * program.n_columns**2


def sum_products(
    program: Program,
    inputs: Array,
    n_weights: int,
    n_rows: int,
    basis: Array | None = None,
    combinations: Array = NO_COMBINATIONS,
    exact: bool = True,
) -> tuple[Array, Array, Array, int, int]:
    """Sum the weighted products of the `combinations` of design columns, and then of the columns themselves.

    Gives the sums (high and low matrices); their slack, where `slack[i] * slack[j]` bounds the error of a sum;
    the basis, chosen here unless given; the rows used, or -1 if a value is infinite; and the rows with a
    missing value. Without `exact`, the columns are first rounded to float64, which is quicker.
    """
    n_combinations = combinations.shape[1]
    size = program.n_columns + n_combinations
    sums, slack = np.empty((2, size, size)), np.empty(size)
    chosen = np.empty((layout.BASIS_ROWS, program.n_variables + 1)) if basis is None else basis.copy()
    scratch = program.scratch(len(inputs) // layout.INPUT_FIELDS, n_combinations)
    kept, missing = _SUM_INTO.pick(seconds_to_sum(program, n_rows, n_combinations))(
        program.code,
        inputs,
        n_weights,
        n_rows,
        combinations,
        basis is None,
        exact,
        chosen,
        sums,
        slack,
        scratch,
    )
    return sums, slack, chosen, int(kept), int(missing)
