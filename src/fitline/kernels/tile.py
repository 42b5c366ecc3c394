"""A few hundred rows of the design, in double-double, laid out for the vector unit."""

from __future__ import annotations

import math
from typing import NamedTuple

from fitline.kernels import double
from fitline.kernels import program as layout
from fitline.kernels.double import Double
from fitline.kernels.jit import helper, inlined
from fitline.kernels.vector import (
    FIRST_WIDE_INTEGER,
    FLOAT64,
    Array,
    Pointer,
    Real,
    aligned,
    any_lane,
    at,
    higher_peak,
    highest,
    lane_numbers,
    lanes,
    larger,
    load,
    peak_of,
    pointer,
    power_of_two,
    prefetch,
    read,
    select,
    smaller,
    splat,
    store,
    total,
)


class Tile(NamedTuple):
    """The parts of a program and of its scratch memory; `program.py` describes both."""

    inputs: Pointer  # the input table
    shifts: Pointer  # per variable, how its origin is chosen
    products: Pointer  # per product, its two slots
    dense: Pointer  # per dense column, its slot
    sparse: Pointer  # per sparse term, its slot and first column
    scaling: Pointer  # each variable's centring and scaling
    values: Pointer  # a column of zeros, then each slot's high parts, then each slot's low parts
    peak: Pointer  # per slot, the largest magnitude
    inexact: Pointer  # per slot, whether the low parts are in use
    least: Pointer  # per input slot
    most: Pointer
    n_variables: int
    n_products: int
    n_dense: int
    n_sparse: int
    n_weights: int
    first_combination: int
    first_weight: int
    n_slots: int
    rows: int


class _Column(NamedTuple):
    """One of the user's columns, from the first row to be copied."""

    address: int
    stride: int
    kind: int
    ticks: int  # in a day, if it holds times
    origin: float


@inlined
def open_tile(
    program: Array, inputs: Array, n_weights: int, n_combinations: int, scaling: Array, scratch: Array
) -> Tile:
    code = pointer(program)
    n_variables, n_products, rows = code[layout.N_VARIABLES], code[layout.N_PRODUCTS], layout.TILE_ROWS
    shifts = at(code, layout.HEADER)
    products = at(shifts, n_variables)
    dense = at(products, 2 * n_products)
    first_combination = 1 + n_variables + n_products
    first_weight = first_combination + n_combinations
    n_slots = first_weight + inputs.size // layout.INPUT_FIELDS - n_variables
    peak = pointer(scratch)
    values = aligned(at(peak, layout.NOTES_PER_SLOT * n_slots))
    for row in range(0, rows, lanes()):
        store(values, row, splat(0.0))
    return Tile(
        inputs=pointer(inputs),
        shifts=shifts,
        products=products,
        dense=dense,
        sparse=at(dense, code[layout.N_DENSE]),
        scaling=pointer(scaling),
        values=values,
        peak=peak,
        inexact=at(peak, n_slots),
        least=at(peak, 2 * n_slots),
        most=at(peak, 3 * n_slots),
        n_variables=n_variables,
        n_products=n_products,
        n_dense=code[layout.N_DENSE],
        n_sparse=code[layout.N_SPARSE],
        n_weights=n_weights,
        first_combination=first_combination,
        first_weight=first_weight,
        n_slots=n_slots,
        rows=rows,
    )


@inlined
def scaling_row(tile: Tile, row: int) -> Pointer:
    return at(tile.scaling, row * (tile.n_variables + 1))


@inlined
def high_of(tile: Tile, slot: int) -> Pointer:
    return at(tile.values, (1 + slot) * (layout.TILE_ROWS + layout.SLOT_GAP))


@inlined
def room_for_low(tile: Tile, slot: int) -> Pointer:
    return high_of(tile, tile.n_slots + slot)


@inlined
def low_of(tile: Tile, slot: int) -> Pointer:
    """A slot's low parts, or the shared column of zeros."""
    return room_for_low(tile, slot) if tile.inexact[slot] else tile.values


@inlined
def values_at(tile: Tile, slot: int, rows: int | slice) -> Double:
    return high_of(tile, slot)[rows], low_of(tile, slot)[rows]


@inlined
def codes_of(tile: Tile, term: int) -> Pointer:
    return high_of(tile, tile.first_weight + tile.n_weights + term)


@inlined
def later_rows(tile: Tile, index: int, start: int) -> tuple[int, int]:
    """The address and stride to prefetch an input by. Each starts on another row, which covers row-major input."""
    fields = at(tile.inputs, index * layout.INPUT_FIELDS)
    return fields[layout.ADDRESS] + (start + (index + 1 & 7)) * fields[layout.STRIDE], fields[layout.STRIDE]


@inlined
def _note(tile: Tile, slot: int, peak: Real, low_peak: Real, least: Real, most: Real) -> None:
    tile.peak[slot], tile.least[slot], tile.most[slot] = peak_of(peak), -highest(-least), highest(most)
    tile.inexact[slot] = 1.0 if any_lane(low_peak != 0.0) else 0.0


@inlined
def _copy_column(tile: Tile, slot: int, column: _Column, rows: int, split: bool, whole: bool) -> None:
    """`split` says that low parts are needed, and `whole` that the rows fill whole vectors."""
    address, stride, kind, ticks, origin = column
    high, low = high_of(tile, slot), room_for_low(tile, slot)
    peak = low_peak = splat(0.0)
    least, most = splat(math.inf), splat(-math.inf)
    # Each slot fetches another of the next tile's rows, which covers row-major input as well as columns.
    ahead = (tile.rows + (slot & 7)) * stride
    days_per_tick = double.reciprocal((float(ticks), 0.0)) if ticks else (1.0, 0.0)
    for row in range(0, rows, lanes()):
        prefetch(address + row * stride + ahead)
        value, rest = read(address + row * stride, stride, kind, lanes() if whole else rows - row)
        if split:
            if kind == FLOAT64:
                value, rest = double.exact_sum(value, splat(-origin))
            else:
                value, rest = double.exact_sum(value, rest)
                if ticks:
                    value, rest = double.multiply((value, rest), days_per_tick)
                # Adding would turn infinity, which is refused, into NaN, which is dropped.
                infinite = abs(value) == math.inf
                value, rest = double.add((value, rest), (-origin, 0.0))
                value = select(infinite, math.inf, value)
            store(low, row, rest)
            low_peak = higher_peak(low_peak, rest)
        store(high, row, value)
        peak, least, most = higher_peak(peak, value), smaller(least, value), larger(most, value)
    _note(tile, slot, peak, low_peak, least, most)


@helper
def _read_input(tile: Tile, index: int, slot: int, origin: float, start: int, step: int, rows: int) -> None:
    fields = at(tile.inputs, index * layout.INPUT_FIELDS)
    address, stride = fields[layout.ADDRESS] + start * fields[layout.STRIDE], step * fields[layout.STRIDE]
    kind, ticks = fields[layout.KIND], fields[layout.TICKS_PER_DAY]
    split = origin != 0.0 or kind >= FIRST_WIDE_INTEGER or ticks != 0
    column = _Column(address, stride, kind, ticks, origin)
    # The constants give the commonest columns loops of their own.
    if rows % lanes():
        _copy_column(tile, slot, column, rows, split, False)
    elif kind == FLOAT64 and not split and stride == 8:
        _copy_column(tile, slot, _Column(address, 8, FLOAT64, 0, 0.0), rows, False, True)
    elif kind == FLOAT64 and not split:
        _copy_column(tile, slot, _Column(address, stride, FLOAT64, 0, 0.0), rows, False, True)
    elif kind == FLOAT64:
        _copy_column(tile, slot, _Column(address, stride, FLOAT64, 0, origin), rows, True, True)
    else:
        _copy_column(tile, slot, column, rows, split, True)


@helper
def _clear_unused_rows(tile: Tile, slot: int, rows: int) -> None:
    used, high, low = high_of(tile, 0), high_of(tile, slot), room_for_low(tile, slot)
    inexact = tile.inexact[slot]
    peak = low_peak = splat(0.0)
    least, most = splat(math.inf), splat(-math.inf)
    for row in range(0, rows, lanes()):
        keep = load(used, row) > 0.0
        value = select(keep, load(high, row), 0.0)
        store(high, row, value)
        peak = higher_peak(peak, value)
        least, most = select(keep, smaller(least, value), least), select(keep, larger(most, value), most)
        if inexact:
            rest = select(keep, load(low, row), 0.0)
            store(low, row, rest)
            low_peak = higher_peak(low_peak, rest)
    _note(tile, slot, peak, low_peak, least, most)


@helper
def _drop_rows_below(tile: Tile, slot: int, least: float, rows: int) -> int:
    """Stop using the rows where a slot is NaN or below `least`. Counts the rest, or gives -1 for infinity."""
    used, high = high_of(tile, 0), high_of(tile, slot)
    count = infinite = splat(0.0)
    for row in range(0, rows, lanes()):
        value = load(high, row)
        keep = select(value >= least, load(used, row), 0.0)
        store(used, row, keep)
        count = count + keep
        infinite = select(abs(value) == math.inf, 1.0, infinite)
    return -1 if any_lane(infinite > 0.0) else int(total(count))


@helper
def read_rows(tile: Tile, start: int, step: int, rows: int) -> tuple[int, int]:
    """Copy in every `step`th row, less the origins. Slot 0 is 1 in the rows to use, and all else 0 in the rest.

    Counts the rows to use and the rows with a missing value; the first count is -1 if a value is infinite.
    """
    used = high_of(tile, 0)
    for row in range(0, rows, lanes()):
        store(used, row, splat(1.0))
    last = rows - rows % lanes()
    if last < rows:
        store(used, last, select(lane_numbers() < float(rows - last), 1.0, 0.0))
    tile.peak[0], tile.inexact[0] = 1.0, 0.0
    origins = scaling_row(tile, layout.ORIGIN)
    n_inputs = tile.n_variables + tile.n_slots - tile.first_weight
    first_code = tile.first_weight + tile.n_weights
    complete = rows
    for index in range(n_inputs):
        slot = _slot_of_input(tile, index)
        _read_input(tile, index, slot, origins[slot] if index < tile.n_variables else 0.0, start, step, rows)
        if slot >= first_code or not tile.peak[slot] < math.inf:
            complete = _drop_rows_below(tile, slot, 0.0 if slot >= first_code else -math.inf, rows)
            if complete < 0:
                return -1, 0
    kept = complete
    for slot in range(tile.first_weight, first_code):
        kept = _drop_rows_below(tile, slot, 5e-324, rows)
    if kept < rows or rows % lanes():
        for index in range(n_inputs):
            _clear_unused_rows(tile, _slot_of_input(tile, index), rows)
    return kept, rows - complete


@inlined
def _slot_of_input(tile: Tile, index: int) -> int:
    return 1 + index if index < tile.n_variables else tile.first_weight + index - tile.n_variables


@helper
def multiply_slots(tile: Tile, target: int, left: int, right: int, rows: int) -> None:
    left_high, left_low = high_of(tile, left), low_of(tile, left)
    right_high, right_low = high_of(tile, right), low_of(tile, right)
    high, low = high_of(tile, target), room_for_low(tile, target)
    peak = splat(0.0)
    for row in range(0, rows, lanes()):
        value, rest = double.multiply(
            (load(left_high, row), load(left_low, row)), (load(right_high, row), load(right_low, row))
        )
        store(high, row, value)
        store(low, row, rest)
        peak = higher_peak(peak, value)
    tile.peak[target], tile.inexact[target] = peak_of(peak), 1.0


@helper
def scale_slot(tile: Tile, slot: int, rows: int) -> None:
    """Note the extremes of a column of the scaling, and bring it to its power of two."""
    least, most = scaling_row(tile, layout.LEAST), scaling_row(tile, layout.MOST)
    least[slot], most[slot] = min(least[slot], tile.least[slot]), max(most[slot], tile.most[slot])
    exponent = scaling_row(tile, layout.EXPONENT)[slot]
    if exponent != 0.0:
        scale = power_of_two(-exponent)
        high, low = high_of(tile, slot), low_of(tile, slot)
        for row in range(0, rows, lanes()):
            store(high, row, load(high, row) * scale)
            store(low, row, load(low, row) * scale)
        tile.peak[slot] *= scale


@inlined
def form_columns(tile: Tile, rows: int) -> None:
    """Scale the variables and multiply out their powers and interactions."""
    for slot in range(1, tile.n_variables + 1):
        scale_slot(tile, slot, rows)
    for product in range(tile.n_products):
        left, right = tile.products[2 * product], tile.products[2 * product + 1]
        multiply_slots(tile, 1 + tile.n_variables + product, left, right, rows)


@helper
def take_root_of_weights(tile: Tile, rows: int) -> None:
    """Put the square root of each row's weight in slot 0."""
    for slot in range(tile.first_weight, tile.first_weight + tile.n_weights):
        high, low = high_of(tile, slot), room_for_low(tile, slot)
        for row in range(0, rows, lanes()):
            root, rest = double.square_root(load(high, row))
            store(high, row, root)
            store(low, row, rest)
        tile.inexact[slot] = 1.0
        multiply_slots(tile, 0, 0, slot, rows)
    tile.least[0], tile.most[0] = 0.0, tile.peak[0]
    scale_slot(tile, 0, rows)


@helper
def weight_roughly(tile: Tile, slot: int, rows: int) -> None:
    """Multiply a slot by the root of the weights in plain float64."""
    high, roots = high_of(tile, slot), high_of(tile, 0)
    peak = splat(0.0)
    for row in range(0, rows, lanes()):
        value = load(high, row) * load(roots, row)
        store(high, row, value)
        peak = higher_peak(peak, value)
    tile.peak[slot], tile.inexact[slot] = peak_of(peak), 0.0
