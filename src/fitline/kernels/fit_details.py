"""The details of many fits, and what they make of single rows: residuals, and residualised columns.

A table of details has a column per fit, in that fit's own basis. Its rows are:

1. the basis's origins, and then its scales;
2. for each column from the response back to the first, the elimination multipliers that take the earlier
   columns out of it (a row of W in `solve.py`): their high parts, and then their low parts;
3. each of the solve's `MEASURES`, for each column;
4. the square W for the raw columns: its high parts, and then its low parts.

Residuals need the rows only as far as the response's multipliers.
"""

from __future__ import annotations

import math

import numpy as np

from fitline.kernels import solve
from fitline.kernels.jit import Kernel, inlined
from fitline.kernels.packed import (
    FIRST_REFINED,
    OWNER,
    USED,
    Packing,
    Workspace,
    combine_own_columns,
    form_own_columns,
    open_packer,
    spare_slot,
    triangle,
    writable,
)
from fitline.kernels.tile import read_rows
from fitline.kernels.vector import Array, at, lanes, load, pointer, select, store_first

MEASURES = (solve.PIVOT, solve.CENTRED, solve.RAW_NORM, solve.NOISE)


@inlined
def first_multiplier(n_slots: int, size: int, column: int) -> int:
    return 2 * (n_slots + triangle(size - 1) - triangle(column))


@inlined
def first_measure(n_slots: int, size: int) -> int:
    return first_multiplier(n_slots, size, 0)


def residualise_into(packing: Packing, space: Workspace, details: Array, owners: Array, out: Array) -> None:
    packer = open_packer(packing, space, details.shape[1])
    tile, first = packer.tile, packing.size - out.shape[0]
    for start in range(0, owners.size, tile.rows):
        rows = min(tile.rows, owners.size - start)
        read_rows(tile, start, 1, rows)
        for row in range(rows):
            spare_slot(tile, OWNER)[row] = pointer(owners)[start + row]
        form_own_columns(packer, pointer(details), False, rows)
        for column in range(first, packing.size):
            field = first_multiplier(tile.n_variables + 1, packing.size, column)
            combine_own_columns(packer, column, at(pointer(details), field * packer.n_owners), 2, rows)
            for row in range(0, rows, lanes()):
                value = load(spare_slot(tile, FIRST_REFINED + column), row)
                value = select(load(spare_slot(tile, USED), row) > 0.0, value, math.nan)
                store_first(pointer(out), (column - first) * owners.size + start + row, value, rows - row)


_RESIDUALISE_INTO = Kernel(residualise_into)


def residualise(packing: Packing, space: Workspace, details: Array, owners: Array, count: int) -> Array:
    """The last `count` columns, scaled and weighted, each less what the earlier ones explain in its row's fit.

    `owners` has each row's column of `details`. The rows must be finite; those that are not used give NaN.
    """
    out = np.empty((count, len(owners)))
    run = _RESIDUALISE_INTO.pick(2e-6 * packing.size * out.size)
    run(packing, space, details, writable(owners.astype(np.int64, copy=False)), out)
    return out
