"""The sums of products of all pairs of design columns, in double-double."""

from __future__ import annotations

import numpy as np

from fitline.kernels import double
from fitline.kernels import program as layout
from fitline.kernels.combinations import form_residualised
from fitline.kernels.jit import Kernel, helper
from fitline.kernels.line_sums import is_plain_line, sum_line
from fitline.kernels.products import EXACT, ROUGH, Sums, error_of_sums, slot_of_column, sum_dense
from fitline.kernels.program import Program
from fitline.kernels.scaling import choose_scaling, scales_held, set_exponents
from fitline.kernels.sparse_products import sum_sparse
from fitline.kernels.tile import (
    Tile,
    form_columns,
    multiply_slots,
    open_tile,
    read_rows,
    take_root_of_weights,
    weight_roughly,
)
from fitline.kernels.vector import (
    Array,
    Pointer,
    at,
    pointer,
    sqrt,
)

NO_COMBINATIONS = np.empty((2, 0, 0))


@helper
def _sum_all_rows(
    tile: Tile, n_rows: int, combinations: Pointer, effort: int, sums: Sums, error_bounds: Pointer
) -> tuple[int, int]:
    n_combinations, size = tile.first_weight - tile.first_combination, sums.size
    n_dense, width = n_combinations + tile.n_dense, size - n_combinations
    for place in range(size * size):
        sums.high[place] = sums.low[place] = 0.0
    for column in range(size):
        error_bounds[column] = 0.0
    start = n_kept = n_missing = 0
    while start < n_rows:
        rows = min(tile.rows, n_rows - start)
        kept, missing = read_rows(tile, start, 1, rows)
        if kept < 0:
            return -1, 0
        n_kept, n_missing = n_kept + kept, n_missing + missing
        form_columns(tile, rows)
        for index in range(n_combinations):
            high = at(combinations, index * width)
            form_residualised(
                tile, tile.first_combination + index, high, at(high, n_combinations * width), rows
            )
        if tile.n_weights:
            take_root_of_weights(tile, rows)
            for slot in range(1, tile.first_weight):
                if effort != ROUGH:
                    multiply_slots(tile, slot, slot, 0, rows)
                else:
                    weight_roughly(tile, slot, rows)
        sum_dense(tile, sums, n_dense, start, rows, effort)
        if tile.n_sparse:
            sum_sparse(tile, sums, n_dense, rows)
        for column in range(n_dense):
            error_bounds[column] += error_of_sums(tile.peak[slot_of_column(tile, column)], rows)
        start += rows
        if kept == tile.rows and is_plain_line(tile):
            stop = sum_line(tile, start, n_rows, sums.high, error_bounds)
            start, n_kept = stop, n_kept + stop - start
    return n_kept, n_missing


# The arguments are many because Numba takes longer over a tuple of arrays than a small fit takes to sum.
def sum_into(
    program: Array,
    inputs: Array,
    n_weights: int,
    n_rows: int,
    combinations: Array,
    own_scaling: bool,
    effort: int,
    scaling: Array,
    sums: Array,
    error_bounds: Array,
    scratch: Array,
) -> tuple[int, int]:
    tile = open_tile(program, inputs, n_weights, combinations.shape[1], scaling, scratch)
    degree, size, high, bound = (
        pointer(program)[layout.DEGREE],
        error_bounds.size,
        pointer(sums),
        pointer(error_bounds),
    )
    matrix = Sums(high, at(high, size * size), size)
    if own_scaling:
        choose_scaling(tile, n_rows, degree)
    kept, missing = _sum_all_rows(tile, n_rows, pointer(combinations), effort, matrix, bound)
    if own_scaling and kept > 0 and not scales_held(tile, degree):
        set_exponents(tile, degree)
        _sum_all_rows(tile, n_rows, pointer(combinations), effort, matrix, bound)
    additions = 4.0 + 0.25 * (kept if tile.n_sparse else n_rows // tile.rows)
    for i in range(size):
        bound[i] = sqrt(bound[i] + additions * double.ROUNDING * high[i * size + i])
        for j in range(i):
            high[j * size + i] = high[i * size + j]
            matrix.low[j * size + i] = matrix.low[i * size + j]
    return kept, missing


_SUM_INTO = Kernel(sum_into)


def _seconds_to_sum(program: Program, n_rows: int, n_combinations: int) -> float:
    """About how long the sums take uncompiled."""
    n_dense = program.n_dense + n_combinations
    per_row = 4e-7 * n_dense + 2e-8 * n_dense**2 + 2e-7 * program.n_sparse * (n_dense + program.n_sparse)
    return (n_rows + 128) * per_row + 3e-7 * program.n_columns**2


def sum_products(
    program: Program,
    inputs: Array,
    n_weights: int,
    n_rows: int,
    scaling: Array | None = None,
    combinations: Array = NO_COMBINATIONS,
    effort: int = EXACT,
) -> tuple[Array, Array, Array, int, int]:
    """Sum the weighted products of the `combinations` of design columns, and then of the columns themselves.

    Gives the sums (high and low matrices); an error bound per column, of which the product of two bounds the error
    of their sum; the scaling, chosen here unless given; the rows used, or -1 if a value is infinite; and the rows
    with a missing value.
    """
    n_combinations = combinations.shape[1]
    size = program.n_columns + n_combinations
    sums, error_bounds = np.empty((2, size, size)), np.empty(size)
    chosen = np.empty((layout.SCALING_ROWS, program.n_variables + 1)) if scaling is None else scaling.copy()
    scratch = program.scratch(len(inputs) // layout.INPUT_FIELDS, n_combinations)
    run = _SUM_INTO.compiled or _SUM_INTO.pick(_seconds_to_sum(program, n_rows, n_combinations))
    kept, missing = run(
        program.code,
        inputs,
        n_weights,
        n_rows,
        combinations,
        scaling is None,
        effort,
        chosen,
        sums,
        error_bounds,
        scratch,
    )
    return sums, error_bounds, chosen, int(kept), int(missing)
