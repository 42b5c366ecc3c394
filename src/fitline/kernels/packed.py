"""Packed summaries, for fitting many problems at once, and what each row adds to one.

A summary is `width` high parts and then `width` low parts. Its entries are the tallies of rows and of faint
rows; the upper triangle of the sums of products; if those are of refined columns, each plain column's sum and
sum of squares; the total of any counts; and a tally for each level.

A table of scalings has a column per problem. Its rows are an origin for slot 0 and each variable, a scale for
each, and for a refined scaling the unit lower triangle that combines the columns, without its diagonal.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fitline.kernels import double
from fitline.kernels import program as layout
from fitline.kernels.combinations import add_exactly, rounded_to_double
from fitline.kernels.double import Double
from fitline.kernels.jit import Kernel, helper, inlined
from fitline.kernels.scaling import exponent_for, origin_for
from fitline.kernels.tile import (
    Tile,
    high_of,
    low_of,
    multiply_slots,
    open_tile,
    read_rows,
    room_for_low,
    take_root_of_weights,
)
from fitline.kernels.vector import (
    CHUNK,
    MOST_LANES,
    Array,
    Pointer,
    aligned,
    any_lane,
    at,
    gather,
    lanes,
    lanes_to_chunks,
    larger,
    load,
    load_chunk,
    pointer,
    power_of_two,
    select,
    splat,
    store,
    store_chunk,
)

ROWS_ENTRY, FAINT_ENTRY, FIRST_PRODUCT = range(3)
# A tile's spare slots. A row is faint if its products may underflow; its owner is its column of the scalings.
USED, FAINT, COUNTS, OWNER, FIRST_REFINED = range(5)
FAINT_EXPONENT = -250
# How many times `add_loosely` may be used before the sum must be normalised.
LOOSE_ADDITIONS = 8
# Fewer rows of one owner do not repay a tile of their own.
SHORTEST_RUN = 64
SLOT_LENGTH = layout.TILE_ROWS + layout.SLOT_GAP
# The width of a straight line's summary. As a constant it gives that commonest case loops of its own.
LINE_WIDTH = CHUNK
# Beyond this, or its reciprocal, a sum of squares leaves the solve too little room.
LARGEST_SUM = 2.0**400


class Packing(NamedTuple):
    """What the kernels know of a model. The program's dense slots are its columns, with the response last."""

    program: Array
    pairs: Array  # per entry, the two slots that it multiplies, as offsets from slot 0
    steps: Array
    rounding: Array
    size: int
    width: int
    refined: bool
    counted: bool
    intercept: bool
    is_line: bool  # the columns are 1 and x, and are neither counted nor refined


class Workspace(NamedTuple):
    """The memory that one thread needs to pack rows."""

    inputs: Array
    n_weights: int
    scaling: Array
    tile: Array
    stage: Array
    rows: Array


class Packer(NamedTuple):
    tile: Tile
    pairs: Pointer
    width: int
    refined: bool
    counted: bool
    faint: float
    n_owners: int
    stage: Pointer  # a vector for each part of each entry
    rows: Pointer  # a summary for each lane


def summaries(count: int, width: int) -> Array:
    """Empty summaries, each starting on a cache line."""
    memory = np.zeros(count * 2 * width + CHUNK)
    skip = -memory.ctypes.data // memory.itemsize % CHUNK
    return memory[skip : skip + count * 2 * width].reshape(count, 2 * width)


def writable(values: Array) -> Array:
    """As kernels take it: an array that has crossed a network may be read-only, and would be compiled for anew."""
    return np.require(values, requirements=["C", "W"])


def workspace(packing: Packing, inputs: Array, n_weights: int) -> Workspace:
    code = packing.program
    n_inputs = len(inputs) // layout.INPUT_FIELDS
    slots = 1 + n_inputs + code[layout.N_PRODUCTS] + FIRST_REFINED + packing.size
    # Zeros, because the low parts of the constant and of the tallies are never written.
    tile = np.zeros((2 * slots + 1) * SLOT_LENGTH + layout.NOTES_PER_SLOT * slots + CHUNK)
    scaling = np.zeros((layout.SCALING_ROWS, code[layout.N_VARIABLES] + 1))
    stage, packed = summaries(MOST_LANES, packing.width), summaries(MOST_LANES, packing.width)
    return Workspace(inputs, n_weights, scaling, tile, stage, packed)


@inlined
def open_packer(packing: Packing, space: Workspace, n_owners: int) -> Packer:
    spare = FIRST_REFINED + packing.size
    tile = open_tile(packing.program, space.inputs, space.n_weights, spare, space.scaling, space.tile)
    faint = power_of_two(float(FAINT_EXPONENT // pointer(packing.program)[layout.DEGREE]))
    return Packer(
        tile=tile, pairs=pointer(packing.pairs), width=packing.width, refined=packing.refined,
        counted=packing.counted, faint=faint, n_owners=n_owners, stage=aligned(pointer(space.stage)),
        rows=pointer(space.rows),
    )  # fmt: skip


@inlined
def spare_slot(tile: Tile, which: int) -> Pointer:
    return high_of(tile, tile.first_combination + which)


@inlined
def triangle(size: int) -> int:
    return size * (size + 1) // 2


@inlined
def add_loosely(running: Double, value: Double) -> Double:
    """Add without normalising, so that each addition need not wait for the last to finish."""
    high, low = double.exact_sum(running[0], value[0])
    return high, running[1] + (low + value[1])


@inlined
def chunk_of(summary: Pointer, entry: int, width: int) -> Double:
    return load_chunk(summary, entry), load_chunk(summary, width + entry)


@inlined
def set_chunk(summary: Pointer, entry: int, width: int, value: Double) -> None:
    store_chunk(summary, entry, value[0])
    store_chunk(summary, width + entry, value[1])


@inlined
def add_summary(target: Pointer, source: Pointer, width: int) -> None:
    for entry in range(0, width, CHUNK):
        set_chunk(
            target, entry, width, double.add(chunk_of(target, entry, width), chunk_of(source, entry, width))
        )


@inlined
def copy_summary(target: Pointer, source: Pointer, width: int) -> None:
    for entry in range(0, width, CHUNK):
        set_chunk(target, entry, width, chunk_of(source, entry, width))


@inlined
def unstage(packer: Packer, target: Pointer, width: int) -> None:
    """Write the staged entries as a summary for each lane."""
    for entry in range(0, 2 * width, CHUNK):
        lanes_to_chunks(at(packer.stage, entry * lanes()), at(target, entry), 2 * width)


@inlined
def _rebase_slot(packer: Packer, slot: int, scalings: Pointer, rows: int, shared: bool) -> None:
    tile = packer.tile
    origins, scales = (
        at(scalings, slot * packer.n_owners),
        at(scalings, (tile.n_variables + 1 + slot) * packer.n_owners),
    )
    high, low, new_low = high_of(tile, slot), low_of(tile, slot), room_for_low(tile, slot)
    owners, used, faint = spare_slot(tile, OWNER), spare_slot(tile, USED), spare_slot(tile, FAINT)
    origin, scale, low_peak = splat(origins[0]), splat(scales[0]), splat(0.0)
    is_plain = shared and origins[0] == 0.0 and scales[0] == 1.0
    for row in range(0, rows, lanes()):
        value, rest = load(high, row), load(low, row)
        is_faint = (value != 0.0) & (abs(value) < packer.faint)
        if not is_plain:
            if not shared:
                origin, scale = gather(origins, load(owners, row)), gather(scales, load(owners, row))
            value, rest = double.add((value, rest), (-origin, splat(0.0)))
            is_faint = (value != 0.0) & (abs(value) * scale < packer.faint)
            factor = scale * load(used, row)
            store(high, row, value * factor)
            rest = rest * factor
        store(new_low, row, rest)
        low_peak = larger(low_peak, abs(rest))
        if any_lane(is_faint):
            store(faint, row, select(is_faint, load(used, row), load(faint, row)))
    tile.inexact[slot] = 1.0 if any_lane(low_peak != 0.0) else 0.0


@helper
def form_own_columns(packer: Packer, scalings: Pointer, shared: bool, rows: int) -> None:
    """Turn the rows read into weighted columns, each in its owner's scaling or, if `shared`, in the first."""
    tile = packer.tile
    for row in range(0, rows, lanes()):
        store(spare_slot(tile, USED), row, load(high_of(tile, 0), row))
        store(spare_slot(tile, FAINT), row, splat(0.0))
        if packer.counted:
            store(
                spare_slot(tile, COUNTS),
                row,
                load(high_of(tile, tile.first_weight + tile.n_weights - 1), row),
            )
    if tile.n_weights:
        take_root_of_weights(tile, rows)
    for slot in range(0 if tile.n_weights else 1, tile.n_variables + 1):
        _rebase_slot(packer, slot, scalings, rows, shared)
    for product in range(tile.n_products):
        left, right = tile.products[2 * product], tile.products[2 * product + 1]
        multiply_slots(tile, 1 + tile.n_variables + product, left, right, rows)
    for slot in range(1, tile.first_combination if tile.n_weights else 0):
        multiply_slots(tile, slot, slot, 0, rows)


@helper
def _combine_own_columns(packer: Packer, column: int, weights: Pointer, rows: int) -> None:
    """Fill a column's refined slot: itself plus the earlier ones, each times its weight."""
    tile = packer.tile
    target, own = tile.first_combination + FIRST_REFINED + column, tile.dense[column]
    for row in range(0, rows, lanes()):
        owners = load(spare_slot(tile, OWNER), row)
        running = load(high_of(tile, own), row), load(room_for_low(tile, own), row), splat(0.0)
        for place in range(column):
            slot = tile.dense[place]
            earlier = load(high_of(tile, slot), row), load(room_for_low(tile, slot), row)
            weight = gather(at(weights, place * packer.n_owners), owners), splat(0.0)
            running = add_exactly(running, weight, earlier)
        value = rounded_to_double(running)
        store(high_of(tile, target), row, value[0])
        store(room_for_low(tile, target), row, value[1])


@inlined
def next_rows(packer: Packer, owners: Pointer, most: int) -> tuple[int, bool]:
    """How many rows to take next, and whether they have one owner, as they mostly do in sorted data."""
    most, rows = min(most, packer.tile.rows), 1
    while rows < most and owners[rows] == owners[0]:
        rows += 1
    return (rows, True) if rows >= SHORTEST_RUN else (most, False)


@helper
def form_rows(
    packer: Packer, scalings: Pointer, shared: bool, start: int, step: int, rows: int
) -> tuple[int, int]:
    """Fill the tile with all that `pack_rows` multiplies. Gives the counts that `read_rows` does."""
    tile = packer.tile
    kept, missing = read_rows(tile, start, step, rows)
    if kept < 0:
        return kept, missing
    form_own_columns(packer, scalings, shared, rows)
    for column in range(tile.n_dense if packer.refined else 0):
        first = 2 * (tile.n_variables + 1) + triangle(column - 1)
        _combine_own_columns(packer, column, at(scalings, first * packer.n_owners), rows)
    return kept, missing


@inlined
def pack_rows(packer: Packer, row: int, target: Pointer, width: int) -> None:
    """Write a summary of each row alone, for a vector of the tile's rows."""
    highs, lows = at(high_of(packer.tile, 0), row), at(room_for_low(packer.tile, 0), row)
    for entry in range(width):
        left, right = packer.pairs[2 * entry], packer.pairs[2 * entry + 1]
        high, low = double.loose_product(
            (load(highs, left), load(lows, left)), (load(highs, right), load(lows, right))
        )
        store(packer.stage, entry * lanes(), high)
        store(packer.stage, (width + entry) * lanes(), low)
    unstage(packer, target, width)


def choose_scalings_into(scalings: Array, least: Array, most: Array, rules: Array, degree: int) -> None:
    n_slots, n_owners = least.shape
    for slot in range(n_slots):
        for place in range(slot * n_owners, (slot + 1) * n_owners):
            low, high = pointer(least)[place], pointer(most)[place]
            origin = exponent = 0.0
            if low <= high:
                origin = origin_for(low, high, pointer(rules)[slot])
                exponent = exponent_for(origin, max(high - origin, origin - low), degree if slot else 1)
            pointer(scalings)[place], pointer(scalings)[n_slots * n_owners + place] = (
                origin,
                power_of_two(-exponent),
            )


_CHOOSE_BASES_INTO = Kernel(choose_scalings_into)


def choose_scalings(packing: Packing, least: Array, most: Array) -> Array:
    """The scaling that a single fit would choose, for each column of these extremes of the slots."""
    code, scalings = packing.program, np.empty((2 * len(least), least.shape[1]))
    rules = np.append(layout.NEVER_SHIFT, code[layout.HEADER :][: code[layout.N_VARIABLES]])
    _CHOOSE_BASES_INTO.pick(5e-6 * least.size)(
        scalings, np.ascontiguousarray(least), np.ascontiguousarray(most), rules, int(code[layout.DEGREE])
    )
    return scalings


def seconds_to_pack(packing: Packing, n_rows: int, n_tiles: int = 1) -> float:
    """About how long it takes uncompiled to pack rows and add them up."""
    return 2e-6 * packing.width * (n_rows + 50 * n_tiles * (1 + packing.refined))
