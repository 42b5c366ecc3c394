"""How a design and its input columns are described to the kernels: as small tables of integers.

A tile has one slot (a short column) for the constant 1, then for each variable, each product of two earlier
slots, each linear combination of design columns, and each other input. The design columns are the dense
slots, followed by one column per level of each sparse term.
"""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import c_size_t
from dataclasses import dataclass
from itertools import chain

import numpy as np

from fitline.kernels.vector import DTYPES, MOST_LANES, Array

# How a variable's origin is chosen. A shift that is not exact slows the sums, so it is made only where it pays.
NEVER_SHIFT, SHIFT_IF_FAR, ALWAYS_SHIFT = range(3)

# A scaling holds the centring too. Its columns are the root of the weight, then the variables. A variable enters
# the sums as (value - origin) / 2**exponent. Its shift is -origin / 2**exponent, and LEAST and MOST are the
# extremes of value - origin over the rows used.
ORIGIN, EXPONENT, SHIFT, LEAST, MOST = range(5)
SCALING_ROWS = 5

# The columns of an input table, whose rows are the variables, the weights, and then the codes: one for each
# sparse term, and any more that only mark missing rows. A negative code is a missing row.
ADDRESS, STRIDE, KIND, TICKS_PER_DAY = range(4)
INPUT_FIELDS = 4

N_VARIABLES, N_PRODUCTS, N_DENSE, N_SPARSE, N_COLUMNS, DEGREE = range(6)
HEADER = 6

# Fewer rows spend too long adding up lanes; with more, fetching the next tile stalls the work on this one.
TILE_ROWS = 2 * MOST_LANES

# Slots are spaced a cache line more than a power of two apart, so that they do not evict each other.
SLOT_GAP = 8
NOTES_PER_SLOT = 4

_OBJECT_HEADER = object.__basicsize__
_KINDS = {dtype: kind for kind, dtype in enumerate(DTYPES)} | {np.dtype(bool): DTYPES.index(np.dtype("u1"))}


@dataclass(frozen=True, slots=True)
class Program:
    code: Array
    n_variables: int
    n_slots: int
    n_dense: int
    n_sparse: int
    n_columns: int
    degree: int

    def scratch(self, n_inputs: int, n_combinations: int) -> Array:
        """Room for a tile: two parts to each slot, a column of zeros, and notes on each slot."""
        slots = self.n_slots + n_combinations + n_inputs - self.n_variables
        return np.empty((2 * slots + 1) * (TILE_ROWS + SLOT_GAP) + NOTES_PER_SLOT * slots + SLOT_GAP)


def write_program(
    shifts: Sequence[int],
    products: Sequence[tuple[int, int]],
    dense: Sequence[int],
    sparse: Sequence[tuple[int, int]],
    n_columns: int,
    degree: int,
) -> Program:
    """`dense` lists slots, and `sparse` each term's slot and first column. Column 0 is the constant."""
    header = [len(shifts), len(products), len(dense), len(sparse), n_columns, degree]
    code = np.array([*header, *shifts, *chain(*products), *dense, *chain(*sparse)], dtype=np.int64)
    n_slots = 1 + len(shifts) + len(products)
    return Program(code, len(shifts), n_slots, len(dense), len(sparse), n_columns, degree)


def address_of(array: Array) -> int:
    """Reads the field that NumPy's own PyArray_DATA does. Its Python attributes take five times as long."""
    return c_size_t.from_address(id(array) + _OBJECT_HEADER).value


def input_table(columns: Sequence[Array | None], ticks_per_day: Sequence[int] = ()) -> Array:
    """Where the kernels find each 1-D column; None has address 0. The caller keeps the columns alive while they run."""
    fields: list[int] = []
    for column in columns:
        fields += (
            (0, 0, 0, 0)
            if column is None
            else (address_of(column), column.strides[0], _KINDS[column.dtype], 0)
        )
    fields[TICKS_PER_DAY : INPUT_FIELDS * len(ticks_per_day) : INPUT_FIELDS] = ticks_per_day
    return np.array(fields, dtype=np.int64)


def matrix_table(x: Array, *others: Array) -> Array:
    """`input_table` for the columns of a vector or matrix `x`, and then others, without making views of them."""
    start, strides, kind = address_of(x), x.strides, _KINDS[x.dtype]
    fields = [start, strides[0], kind, 0]
    for column in range(1, x.shape[1]) if len(strides) > 1 else ():
        fields += (start + column * strides[1], strides[0], kind, 0)
    for other in others:
        fields += (address_of(other), other.strides[0], _KINDS[other.dtype], 0)
    return np.array(fields, np.int64)
