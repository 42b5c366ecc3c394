"""Adding the products of one tile's sparse terms to the sums. Each row adds only to the columns of its own levels."""

from __future__ import annotations

import numpy as np

from fitline.kernels import double
from fitline.kernels.jit import helper, inlined, uncompiled_as
from fitline.kernels.products import Sums, slot_of_column
from fitline.kernels.scatter import add_at
from fitline.kernels.tile import Tile, codes_of, values_at
from fitline.kernels.vector import at


@inlined
def _first_column(tile: Tile, term: int) -> int:
    """Where a term's levels begin in the sums, which open with the combinations."""
    return tile.first_weight - tile.first_combination + tile.sparse[2 * term + 1]  # type: ignore[no-any-return]


def _sum_all_at_once(tile: Tile, sums: Sums, n_dense: int, rows: int) -> None:
    slots = [slot_of_column(tile, column) for column in range(n_dense)]
    columns = [np.full(rows, column) for column in range(n_dense)]
    for term in range(tile.n_sparse):
        slots.append(tile.sparse[2 * term])
        columns.append(_first_column(tile, term) + codes_of(tile, term)[:rows].astype(np.intp))
        high, low = np.stack([values_at(tile, slot, slice(rows)) for slot in slots], axis=1)
        products = double.loose_product((high[-1], low[-1]), (high, low))
        add_at(sums.high, sums.low, sums.size * columns[-1] + np.array(columns), products)


@uncompiled_as(_sum_all_at_once)
@helper
def sum_sparse(tile: Tile, sums: Sums, n_dense: int, rows: int) -> None:
    for row in range(rows):
        for term in range(tile.n_sparse):
            value = values_at(tile, tile.sparse[2 * term], row)
            if value[0] == 0.0:
                continue
            place = sums.size * (_first_column(tile, term) + int(codes_of(tile, term)[row]))
            high, low = at(sums.high, place), at(sums.low, place)
            for column in range(n_dense):
                other = values_at(tile, slot_of_column(tile, column), row)
                double.add_into(high, low, column, double.loose_product(value, other))
            for earlier in range(term + 1):
                other = values_at(tile, tile.sparse[2 * earlier], row)
                column = _first_column(tile, earlier) + int(codes_of(tile, earlier)[row])
                double.add_into(high, low, column, double.loose_product(value, other))
