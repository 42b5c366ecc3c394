"""Linear combinations of the design columns, row by row: predictions, residuals and leverages."""

from __future__ import annotations

import math

import numpy as np

from fitline.kernels import program as layout
from fitline.kernels.jit import Kernel
from fitline.kernels.program import Program
from fitline.kernels.tile import combine_columns, form_columns, high_of, open_tile, read_rows
from fitline.kernels.vector import Array, at, fma, lanes, load, pointer, select, splat, store, store_first


def project_into(
    program: Array,
    inputs: Array,
    n_rows: int,
    combinations: Array,
    scales: Array,
    n_listed: int,
    basis: Array,
    out: Array,
    first: int,
    scratch: Array,
) -> bool:
    tile = open_tile(program, inputs, 0, 2, basis, scratch)
    count, width = combinations.shape[1], combinations.shape[2]
    used = high_of(tile, 0)
    combined, squares = high_of(tile, tile.first_combination), high_of(tile, tile.first_combination + 1)
    for start in range(0, n_rows, tile.rows):
        rows = min(tile.rows, n_rows - start)
        if read_rows(tile, start, 1, rows)[0] < 0:
            return False
        form_columns(tile, rows)
        for index in range(count):
            high = at(pointer(combinations), index * width)
            combine_columns(tile, tile.first_combination, high, at(high, count * width), rows)
            target = at(pointer(out), min(index, n_listed) * out.shape[1] + first + start)
            scale = pointer(scales)[index]
            for row in range(0, rows, lanes()):
                value = load(combined, row) * scale
                if index >= n_listed:
                    value = fma(value, value, load(squares, row) if index > n_listed else splat(0.0))
                    store(squares, row, value)
                if index < n_listed or index == count - 1:
                    store_first(target, row, select(load(used, row) > 0.0, value, math.nan), rows - row)
    return True


_PROJECT_INTO = Kernel(project_into)


def project(
    program: Program,
    inputs: Array,
    n_rows: int,
    basis: Array,
    combinations: Array,
    scales: Array,
    n_listed: int,
    out: Array,
    first: int,
) -> bool:
    """Write each of the first `n_listed` combinations, times its scale, to a row of `out`, from column `first`.

    The sum of the squares of any others goes to the next row. A row of data with a missing value gives NaN,
    and one with an infinite value stops the work and gives False.
    """
    scratch = program.scratch(len(inputs) // layout.INPUT_FIELDS, 2)
    seconds = 2e-7 * (n_rows + 128) * (len(scales) + 1) * (program.n_slots + program.n_sparse)
    finished: bool = _PROJECT_INTO.pick(seconds)(
        program.code, inputs, n_rows, combinations, scales, n_listed, np.array(basis), out, first, scratch
    )
    return finished
