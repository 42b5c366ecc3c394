"""Adding each row to the packed summary of its group."""

from __future__ import annotations

import numpy as np

from fitline.kernels.jit import Kernel, inlined
from fitline.kernels.keyed import Parts
from fitline.kernels.packed import (
    LINE_WIDTH,
    OWNER,
    Packer,
    Packing,
    Workspace,
    add_summary,
    form_rows,
    open_packer,
    pack_rows,
    seconds_to_pack,
    spare_slot,
    summaries,
    writable,
)
from fitline.kernels.vector import CHUNK, Array, Pointer, address_of, at, lanes, pointer, prefetch

# How many rows ahead a group's summary is fetched.
AHEAD = 24
COPIES = 8


@inlined
def _scatter(
    table: Pointer, places: Pointer, source: Pointer, count: int, n_places: int, spacing: int, width: int
) -> None:
    for row in range(count):
        if not spacing and row + AHEAD < n_places:
            for line in range(0, 2 * width, CHUNK):
                prefetch(address_of(table) + 16 * width * int(places[row + AHEAD]) + 8 * line)
        place = int(places[row]) + (row & COPIES - 1) * spacing
        add_summary(at(table, 2 * width * place), at(source, 2 * width * row), width)


@inlined
def _add_tile(
    packer: Packer, table: Pointer, places: Pointer, rows: int, n_places: int, spacing: int, width: int
) -> None:
    for row in range(0, rows, lanes()):
        pack_rows(packer, row, packer.rows, width)
        _scatter(
            table, at(places, row), packer.rows, min(lanes(), rows - row), n_places - row, spacing, width
        )


def sum_groups_into(
    packing: Packing, space: Workspace, places: Array, bases: Array, table: Array, spacing: int
) -> tuple[int, int]:
    packer = open_packer(packing, space, bases.shape[1])
    shared, owners, n_missing = bases.shape[1] == 1, spare_slot(packer.tile, OWNER), 0
    for start in range(0, places.size, packer.tile.rows):
        rows, own = min(packer.tile.rows, places.size - start), at(pointer(places), start)
        for row in range(0 if shared else rows):
            owners[row] = own[row]
        kept, missing = form_rows(packer, pointer(bases), shared, start, 1, rows)
        if kept < 0:
            return start, n_missing
        n_missing += missing
        if packing.width == LINE_WIDTH:
            _add_tile(packer, pointer(table), own, rows, places.size - start, spacing, LINE_WIDTH)
        else:
            _add_tile(packer, pointer(table), own, rows, places.size - start, spacing, packing.width)
    return places.size, n_missing


def add_summaries_into(table: Array, places: Array, more: Array) -> None:
    _scatter(pointer(table), pointer(places), pointer(more), places.size, places.size, 0, table.shape[1] // 2)


_SUM_GROUPS_INTO, _ADD_SUMMARIES_INTO = Kernel(sum_groups_into), Kernel(add_summaries_into)


def sum_groups(
    packing: Packing, space: Workspace, places: Array, bases: Array, table: Array, spacing: int = 0
) -> tuple[int, int]:
    """Add each row to the summary at its int32 place, in that place's basis or in a shared one.

    With `spacing`, the rows take turns among `COPIES` of the table, that far apart. Where groups are few, each
    addition would otherwise wait for the last.

    Counts the rows done, which fall short if a value is infinite, and those of them with a missing value.
    """
    run = _SUM_GROUPS_INTO.pick(seconds_to_pack(packing, len(places)))
    return run(packing, space, places, bases, table, spacing)  # type: ignore[no-any-return]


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
