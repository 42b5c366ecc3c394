"""Adding each row to the packed summary of its group."""

from __future__ import annotations

import numpy as np

from fitline.kernels import double
from fitline.kernels.double import Double
from fitline.kernels.jit import Kernel, helper, inlined, uncompiled_as
from fitline.kernels.keyed import Parts
from fitline.kernels.packed import (
    FAINT,
    LINE_WIDTH,
    OWNER,
    SLOT_LENGTH,
    USED,
    Packer,
    Packing,
    Workspace,
    add_summary,
    chunk_of,
    form_rows,
    next_rows,
    open_packer,
    pack_rows,
    seconds_to_pack,
    set_chunk,
    spare_slot,
    summaries,
    writable,
)
from fitline.kernels.products import OF_DOUBLES, OF_FLOATS, add_product, finished_sum, start_of_sum
from fitline.kernels.scatter import add_at
from fitline.kernels.tile import high_of, later_rows, room_for_low
from fitline.kernels.vector import (
    CHUNK,
    Array,
    Pointer,
    address_of,
    at,
    fma,
    higher_peak,
    lane_numbers,
    lanes,
    load,
    load_chunk,
    peak_of,
    pointer,
    prefetch,
    select,
    splat,
    store,
)

# How many rows ahead a group's summary is fetched.
AHEAD = 24
COPIES = 8


@inlined
def _summary_for(
    table: Pointer, places: Pointer, row: int, n_places: int, spacing: int, width: int
) -> Pointer:
    if not spacing and row + AHEAD < n_places:
        for line in range(0, 2 * width, CHUNK):
            prefetch(address_of(table) + 16 * width * int(places[row + AHEAD]) + 8 * line)
    return at(table, 2 * width * (int(places[row]) + (row & COPIES - 1) * spacing))


def _scatter_at_once(
    table: Pointer, places: Pointer, source: Pointer, count: int, n_places: int, spacing: int, width: int
) -> None:
    starts = 2 * width * places[:count, None].astype(np.intp)
    parts = source[: 2 * width * count].reshape(count, 2, width)
    add_at(table, at(table, width), starts + np.arange(width), (parts[:, 0], parts[:, 1]))


@uncompiled_as(_scatter_at_once)
@inlined
def _scatter(
    table: Pointer, places: Pointer, source: Pointer, count: int, n_places: int, spacing: int, width: int
) -> None:
    for row in range(count):
        add_summary(
            _summary_for(table, places, row, n_places, spacing, width), at(source, 2 * width * row), width
        )


@inlined
def _add_tile(
    packer: Packer, table: Pointer, places: Pointer, rows: int, n_places: int, spacing: int, width: int
) -> None:
    for row in range(0, rows, lanes()):
        pack_rows(packer, row, packer.rows, width)
        _scatter(
            table, at(places, row), packer.rows, min(lanes(), rows - row), n_places - row, spacing, width
        )


def _add_as_any_tile(
    packer: Packer, table: Pointer, places: Pointer, rows: int, n_places: int, spacing: int
) -> None:
    _add_tile(packer, table, places, rows, n_places, spacing, LINE_WIDTH)


@uncompiled_as(_add_as_any_tile)
@inlined
def _add_line_tile(
    packer: Packer, table: Pointer, places: Pointer, rows: int, n_places: int, spacing: int
) -> None:
    """For unweighted rows of plain floats. Each row's products are formed side by side, with no transposing."""
    tile = packer.tile
    store(packer.stage, 0, lane_numbers())
    entry, used, faint = load_chunk(packer.stage, 0), spare_slot(tile, USED), spare_slot(tile, FAINT)
    for row in range(rows):
        x, y = high_of(tile, 1)[row], high_of(tile, 2)[row]
        left = select(entry == 7.0, y, select((entry == 4.0) | (entry == 6.0), x, 1.0))  # 1 1 1 1 x 1 x y
        right = select(entry > 4.0, y, select(entry > 2.0, x, select(entry == 1.0, faint[row], used[row])))
        summary = _summary_for(table, places, row, n_places, spacing, LINE_WIDTH)
        # `double.add`, with the product's low part recovered by the same operation as the sum's.
        before, low = chunk_of(summary, 0, LINE_WIDTH)
        high = before + left * right
        part = high - before
        lost = (before - (high - part)) + fma(left, right, -part)
        set_chunk(summary, 0, LINE_WIDTH, double.normalised(high, low + lost))


@inlined
def _factors(packer: Packer, entry: int, row: int) -> tuple[Double, Double]:
    highs, lows = high_of(packer.tile, 0), room_for_low(packer.tile, 0)
    left, right = packer.pairs[2 * entry] + row, packer.pairs[2 * entry + 1] + row
    return (load(highs, left), load(lows, left)), (load(highs, right), load(lows, right))


@inlined
def _start(packer: Packer, entry: int, rows: int) -> float:
    left, right = packer.pairs[2 * entry] // SLOT_LENGTH, packer.pairs[2 * entry + 1] // SLOT_LENGTH
    return start_of_sum(packer.tile.peak[left], packer.tile.peak[right], rows)  # type: ignore[no-any-return]


@inlined
def _add_two_entries(packer: Packer, summary: Pointer, entry: int, start: int, rows: int, way: int) -> None:
    """One alone would wait for each of its additions."""
    starts = _start(packer, entry, rows), _start(packer, entry + 1, rows)
    first, second = (splat(starts[0]), splat(0.0)), (splat(starts[1]), splat(0.0))
    # Memory would idle meanwhile, so each turn fetches an input for a later tile.
    address, stride = later_rows(
        packer.tile, min(entry // 2, packer.tile.n_variables - 1), start + 2 * packer.tile.rows
    )
    for row in range(0, rows, lanes()):
        prefetch(address + row * stride)
        left, right = _factors(packer, entry, row)
        first = add_product(first, left, right, way)
        left, right = _factors(packer, entry + 1, row)
        second = add_product(second, left, right, way)
    double.add_into(summary, at(summary, packer.width), entry, finished_sum(first, starts[0]))
    double.add_into(summary, at(summary, packer.width), entry + 1, finished_sum(second, starts[1]))


@helper
def _add_run(packer: Packer, summary: Pointer, start: int, rows: int) -> None:
    """Add a whole tile to one summary, as a single fit would."""
    tile, is_exact = packer.tile, True
    for slot in range(tile.first_combination + OWNER):
        peak = splat(0.0)
        for row in range(0, rows, lanes()):
            peak = higher_peak(peak, load(high_of(tile, slot), row))
        tile.peak[slot] = peak_of(peak)
        is_exact = is_exact and (slot >= tile.first_combination or not tile.inexact[slot])
    for entry in range(0, packer.width, 2):
        if is_exact:
            _add_two_entries(packer, summary, entry, start, rows, OF_FLOATS)
        else:
            _add_two_entries(packer, summary, entry, start, rows, OF_DOUBLES)


def sum_groups_into(
    packing: Packing, space: Workspace, places: Array, scalings: Array, table: Array, spacing: int
) -> tuple[int, int]:
    packer = open_packer(packing, space, scalings.shape[1])
    tile, shared, owners = packer.tile, scalings.shape[1] == 1, spare_slot(packer.tile, OWNER)
    start = n_missing = 0
    while start < places.size:
        own, left = at(pointer(places), start), places.size - start
        rows, is_run = next_rows(packer, own, left)
        for row in range(0 if shared else rows):
            owners[row] = own[row]
        kept, missing = form_rows(packer, pointer(scalings), shared, start, 1, rows)
        if kept < 0:
            break
        if is_run and not packing.refined:
            _add_run(packer, at(pointer(table), 2 * packing.width * int(own[0])), start, rows)
        elif packing.is_line and not (tile.n_weights or tile.inexact[1] or tile.inexact[2]):
            _add_line_tile(packer, pointer(table), own, rows, left, spacing)
        elif packing.width == LINE_WIDTH:
            _add_tile(packer, pointer(table), own, rows, left, spacing, LINE_WIDTH)
        else:
            _add_tile(packer, pointer(table), own, rows, left, spacing, packing.width)
        start, n_missing = start + rows, n_missing + missing
    return start, n_missing


def add_summaries_into(table: Array, places: Array, more: Array) -> None:
    _scatter(pointer(table), pointer(places), pointer(more), places.size, places.size, 0, table.shape[1] // 2)


_SUM_GROUPS_INTO, _ADD_SUMMARIES_INTO = Kernel(sum_groups_into), Kernel(add_summaries_into)


def sum_groups(
    packing: Packing, space: Workspace, places: Array, scalings: Array, table: Array, spacing: int = 0
) -> tuple[int, int]:
    """Add each row to the summary at its int32 place, in that place's scaling or in a shared one.

    With `spacing`, the rows take turns among `COPIES` of the table, that far apart. Where groups are few, each
    addition would otherwise wait for the last.

    Counts the rows done, which fall short if a value is infinite, and those of them with a missing value.
    """
    run = _SUM_GROUPS_INTO.pick(seconds_to_pack(packing, len(places)))
    return run(packing, space, places, scalings, table, spacing)  # type: ignore[no-any-return]


def add_summaries(table: Array, more: Array, places: Array | None = None) -> Array:
    """Add each of `more` to the summary at its place, which by default is its own. Gives `table`."""
    places = np.arange(len(more), dtype=np.int32) if places is None else places.astype(np.int32, copy=False)
    _ADD_SUMMARIES_INTO.pick(1e-6 * more.size)(table, places, writable(more))
    return table


def added_up(count: int, parts: Parts) -> Array:
    """How `KeyedSums` combines summaries."""
    table = summaries(count, parts[0][1].shape[1] // 2)
    for places, more in parts:
        add_summaries(table, more, places)
    return table
