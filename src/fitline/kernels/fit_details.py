"""The details of many fits, and what they make of single rows: residuals, and residualised columns.

A table of details has a column per fit, in that fit's own scaling. Its rows are:

1. the scaling's origins, and then its scales;
2. for each column from the response back to the first, the elimination multipliers that take the earlier
   columns out of it (a row of W in `solve.py`): their high parts, and then their low parts;
3. each of the solve's `MEASURES`, for each column;
4. the square W for the raw columns: its high parts, and then its low parts.

Residuals need the rows only as far as the response's multipliers.
"""

from __future__ import annotations

import math

import numpy as np

from fitline.kernels import double, solve
from fitline.kernels.jit import Kernel, inlined
from fitline.kernels.packed import (
    OWNER,
    USED,
    Packer,
    Packing,
    Workspace,
    add_loosely,
    form_own_columns,
    next_rows,
    open_packer,
    spare_slot,
    triangle,
    writable,
)
from fitline.kernels.tile import high_of, read_rows, room_for_low
from fitline.kernels.vector import (
    Array,
    Pointer,
    Real,
    at,
    gather,
    lanes,
    load,
    pointer,
    select,
    splat,
    store_first,
)

MEASURES = (solve.PIVOT, solve.CENTRED, solve.RAW_NORM, solve.NOISE)


@inlined
def first_multiplier(n_slots: int, size: int, column: int) -> int:
    return 2 * (n_slots + triangle(size - 1) - triangle(column))


@inlined
def first_measure(n_slots: int, size: int) -> int:
    return first_multiplier(n_slots, size, 0)


@inlined
def _residualised(packer: Packer, column: int, multipliers: Pointer, is_run: bool, row: int) -> Real:
    tile, owners = packer.tile, load(spare_slot(packer.tile, OWNER), row)
    running = load(high_of(tile, tile.dense[column]), row), load(room_for_low(tile, tile.dense[column]), row)
    for k in range(column):
        high, low = at(multipliers, k * packer.n_owners), at(multipliers, (column + k) * packer.n_owners)
        multiplier = (
            (splat(high[0]), splat(low[0])) if is_run else (gather(high, owners), gather(low, owners))
        )
        earlier = load(high_of(tile, tile.dense[k]), row), load(room_for_low(tile, tile.dense[k]), row)
        running = add_loosely(running, double.loose_product(multiplier, earlier))
    return select(load(spare_slot(tile, USED), row) > 0.0, running[0] + running[1], math.nan)


def residualise_into(packing: Packing, space: Workspace, details: Array, owners: Array, out: Array) -> None:
    packer = open_packer(packing, space, details.shape[1])
    tile, first, start = packer.tile, packing.size - out.shape[0], 0
    while start < owners.size:
        own = at(pointer(owners), start)
        rows, is_run = next_rows(packer, own, owners.size - start)
        read_rows(tile, start, 1, rows)
        for row in range(0 if is_run else rows):
            spare_slot(tile, OWNER)[row] = own[row]
        fields = at(pointer(details), own[0] if is_run else 0)
        form_own_columns(packer, fields, is_run, rows)
        for column in range(first, packing.size):
            field = first_multiplier(tile.n_variables + 1, packing.size, column)
            for row in range(0, rows, lanes()):
                value = _residualised(packer, column, at(fields, field * packer.n_owners), is_run, row)
                store_first(pointer(out), (column - first) * owners.size + start + row, value, rows - row)
        start += rows


_RESIDUALISE_INTO = Kernel(residualise_into)


def residualise(packing: Packing, space: Workspace, details: Array, owners: Array, count: int) -> Array:
    """The last `count` columns, scaled and weighted, each less what the earlier ones explain in its row's fit.

    `owners` has each row's column of `details`. The rows must be finite; those that are not used give NaN.
    """
    out = np.empty((count, len(owners)))
    run = _RESIDUALISE_INTO.pick(2e-6 * packing.size * out.size)
    run(packing, space, details, writable(owners.astype(np.int64, copy=False)), out)
    return out
