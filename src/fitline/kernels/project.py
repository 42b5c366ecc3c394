"""Linear combinations of the design columns, row by row: predictions, residuals and leverages."""

from __future__ import annotations

import math

from fitline.kernels import double
from fitline.kernels import program as layout
from fitline.kernels.combinations import (
    DOUBLE,
    SINGLE,
    Triple,
    add_value,
    combination_at,
    dense_reach,
    four_combinations_at,
)
from fitline.kernels.double import Double
from fitline.kernels.jit import Kernel, inlined
from fitline.kernels.program import Program
from fitline.kernels.tile import Tile, form_columns, high_of, open_tile, read_rows, scaling_row
from fitline.kernels.vector import (
    FLOAT64,
    Array,
    Pointer,
    Real,
    any_lane,
    at,
    fma,
    lanes,
    load,
    pointer,
    prefetch,
    read,
    select,
    splat,
    store,
    store_first,
)

# The rows of a table of settings, which has a column for each combination.
SCALE, PRECISION = range(2)
ROWS_AHEAD = 128


@inlined
def _keep(result: Pointer, row: int, value: Real, squared: bool) -> None:
    store(result, row, fma(value, value, load(result, row)) if squared else value)


@inlined
def _combine(
    tile: Tile, high: Pointer, low: Pointer, scale: float, squared: bool, rows: int, precision: int
) -> None:
    result, reach = high_of(tile, tile.first_combination), dense_reach(tile, high)
    done = 0
    while precision == SINGLE and not tile.n_sparse and done + 4 * lanes() <= rows:
        for part, value in enumerate(four_combinations_at(tile, high, reach, done)):
            _keep(result, done + part * lanes(), value * scale, squared)
        done += 4 * lanes()
    for row in range(done, rows, lanes()):
        parts = combination_at(tile, high, low, reach, row, precision)
        _keep(result, row, (parts[0] + parts[1]) * scale, squared)


@inlined
def _is_direct(tile: Tile) -> bool:
    """Whether the design columns are just the constant and the user's own unscaled float64 columns."""
    if tile.n_slots != tile.n_variables + 2 or tile.n_dense != tile.n_variables + 1:
        return False
    for index in range(tile.n_variables):
        kind = tile.inputs[index * layout.INPUT_FIELDS + layout.KIND]
        if kind != FLOAT64 or scaling_row(tile, layout.EXPONENT)[index + 1]:
            return False
    return True


@inlined
def _add_input(
    running: Triple, factor: Double, address: int, stride: int, origin: float, precision: int
) -> Triple:
    value = read(address, stride, FLOAT64, lanes())
    return add_value(
        running, factor, double.exact_sum(value[0], splat(-origin)) if origin else value, precision
    )


@inlined
def _combine_directly(
    tile: Tile, high: Pointer, scale: float, start: int, stop: int, target: Pointer, precision: int
) -> int:
    """Copying rows to the tile takes longer than one combination of them, so this reads them where they are.

    It goes two vectors at a time, and gives the row where it stopped, at the end or at a value that is not finite.
    """
    low, origins, zero = at(high, tile.n_dense), scaling_row(tile, layout.ORIGIN), splat(0.0)
    while start + 2 * lanes() <= stop:
        a = b = add_value((zero, zero, zero), (splat(high[0]), splat(low[0])), (splat(1.0), zero), precision)
        for column in range(1, tile.n_dense):
            slot, factor = tile.dense[column], (splat(high[column]), splat(low[column]))
            fields = at(tile.inputs, (slot - 1) * layout.INPUT_FIELDS)
            stride = fields[layout.STRIDE]
            address = fields[layout.ADDRESS] + start * stride
            prefetch(address + (ROWS_AHEAD + (slot & 7)) * stride)
            prefetch(address + (ROWS_AHEAD + lanes() + (slot & 7)) * stride)
            a = _add_input(a, factor, address, stride, origins[slot], precision)
            b = _add_input(b, factor, address + lanes() * stride, stride, origins[slot], precision)
        values = (a[0] + a[1]) * scale, (b[0] + b[1]) * scale
        if any_lane(values[0] * 0.0 != values[1] * 0.0):
            break
        store(target, start, values[0])
        store(target, start + lanes(), values[1])
        start += 2 * lanes()
    return start


def project_into(
    program: Array,
    inputs: Array,
    n_rows: int,
    combinations: Array,
    settings: Array,
    n_listed: int,
    scaling: Array,
    out: Array,
    first: int,
    scratch: Array,
) -> bool:
    tile = open_tile(program, inputs, 0, 1, scaling, scratch)
    count, width = combinations.shape[1], combinations.shape[2]
    used, result = high_of(tile, 0), high_of(tile, tile.first_combination)
    direct, start = count == n_listed == 1 and _is_direct(tile), 0
    while start < n_rows:
        if direct:
            high, scale, target = pointer(combinations), pointer(settings)[SCALE], at(pointer(out), first)
            if pointer(settings)[PRECISION] == SINGLE:
                start = _combine_directly(tile, high, scale, start, n_rows, target, SINGLE)
            else:
                start = _combine_directly(tile, high, scale, start, n_rows, target, DOUBLE)
            if start == n_rows:
                break
        rows = min(tile.rows, n_rows - start)
        if read_rows(tile, start, 1, rows)[0] < 0:
            return False
        form_columns(tile, rows)
        for index in range(count):
            if index == n_listed:
                for row in range(0, rows, lanes()):
                    store(result, row, splat(0.0))
            high, setting = at(pointer(combinations), index * width), at(pointer(settings), index)
            low, scale, squared = at(high, count * width), setting[SCALE * count], index >= n_listed
            if setting[PRECISION * count] == SINGLE:
                _combine(tile, high, low, scale, squared, rows, SINGLE)
            else:
                _combine(tile, high, low, scale, squared, rows, DOUBLE)
            if not squared or index == count - 1:
                target = at(pointer(out), min(index, n_listed) * out.shape[1] + first + start)
                for row in range(0, rows, lanes()):
                    store_first(
                        target, row, select(load(used, row) > 0.0, load(result, row), math.nan), rows - row
                    )
        start += rows
    return True


_PROJECT_INTO = Kernel(project_into)


def project(
    program: Program,
    inputs: Array,
    n_rows: int,
    scaling: Array,
    combinations: Array,
    settings: Array,
    n_listed: int,
    out: Array,
    first: int,
) -> bool:
    """Write each of the first `n_listed` combinations, times its scale, to a row of `out`, from column `first`.

    The sum of the squares of any others goes to the next row. A row of data with a missing value gives NaN,
    and one with an infinite value stops the work and gives False.
    """
    scratch = program.scratch(len(inputs) // layout.INPUT_FIELDS, 1)
    seconds = 5e-8 * (n_rows + 128) * (settings.shape[1] + 1) * (program.n_slots + program.n_sparse)
    # The kernel notes the rows' extremes in the scaling that it is given, so it gets a copy.
    finished: bool = _PROJECT_INTO.pick(seconds)(
        program.code, inputs, n_rows, combinations, settings, n_listed, scaling.copy(), out, first, scratch
    )
    return finished
