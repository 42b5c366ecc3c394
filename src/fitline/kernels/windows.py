"""Fitting windows whose edges never move back, without ever subtracting a row.

Consecutive windows that share a row form a block, which is split just after that row. Each window is then a
running sum backward from the split, plus one forward from it, so every row is added about twice.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fitline.kernels import double
from fitline.kernels.double import Double
from fitline.kernels.jit import Kernel, helper, inlined
from fitline.kernels.lane_solve import (
    Answers,
    Bench,
    Rules,
    bench,
    open_solver,
    seconds_to_solve,
    solve_queue,
)
from fitline.kernels.packed import (
    FIRST_REFINED,
    LINE_WIDTH,
    LOOSE_ADDITIONS,
    OWNER,
    USED,
    Packer,
    Packing,
    Workspace,
    add_loosely,
    chunk_of,
    combine_own_columns,
    copy_summary,
    form_own_columns,
    form_rows,
    open_packer,
    pack_rows,
    seconds_to_pack,
    set_chunk,
    spare_slot,
    summaries,
    writable,
)
from fitline.kernels.tile import read_rows
from fitline.kernels.vector import (
    CHUNK,
    Array,
    Pointer,
    at,
    lane_numbers,
    lanes,
    load,
    pointer,
    power_of_two,
    select,
    smaller,
    store,
    store_first,
)

WINDOWS_AT_ONCE = 256


class Windows(NamedTuple):
    """Each holds the rows from its start up to, but without, its stop."""

    starts: Array
    stops: Array
    sizes: Array  # the rows that count, which include any forgotten before the start
    epochs: (
        Array  # per row, or empty: a row's weight is halved for each epoch by which it trails the last row
    )


class Scan(NamedTuple):
    packer: Packer
    basis: Pointer
    epochs: Pointer
    forgets: bool
    split: int


@inlined
def fading(epochs: Pointer, earlier: int, later: int) -> float:
    gap = epochs[earlier] - epochs[later]
    return power_of_two(gap) if gap >= -1022.0 else 0.0


@inlined
def _times(value: Double, factor: float) -> Double:
    return value[0] * factor, value[1] * factor


@inlined
def _run_through(
    scan: Scan, carry: Pointer, first: int, step: int, rows: int, width: int, forgets: bool
) -> None:
    """Replace each packed row by the sum so far, which `carry` holds before and after."""
    for entry in range(0, width, CHUNK):
        running = chunk_of(carry, entry, width)
        for index in range(rows):
            summary, row = at(scan.packer.rows, 2 * width * index), first + step * index
            value = chunk_of(summary, entry, width)
            if forgets and step > 0:
                running = _times(running, fading(scan.epochs, row - 1, row))
            elif forgets:
                value = _times(value, fading(scan.epochs, row, scan.split - 1))
            running = add_loosely(running, value)
            set_chunk(summary, entry, width, running)
            if (index + 1) % LOOSE_ADDITIONS == 0 or index + 1 == rows:
                running = double.exact_sum(running[0], running[1])
        set_chunk(carry, entry, width, running)


@inlined
def _scan(
    scan: Scan,
    edges: Pointer,
    count: int,
    step: int,
    cursor: int,
    carry: Pointer,
    sums: Pointer,
    width: int,
    forgets: bool,
) -> None:
    packer = scan.packer
    index, last = (0, count - 1) if step > 0 else (count - 1, 0)
    while index != last + step and edges[index] == cursor:
        copy_summary(at(sums, 2 * width * index), carry, width)
        index += step
    while index != last + step:
        rows = min(packer.tile.rows, step * (edges[last] - cursor))
        form_rows(packer, scan.basis, True, cursor if step > 0 else cursor - 1, step, rows)
        for row in range(0, rows, lanes()):
            taken = min(lanes(), rows - row)
            pack_rows(packer, row, packer.rows, width)
            _run_through(scan, carry, cursor if step > 0 else cursor - 1, step, taken, width, forgets)
            while index != last + step and step * (edges[index] - cursor) <= taken:
                distance = step * (edges[index] - cursor)
                copy_summary(at(sums, 2 * width * index), at(packer.rows, 2 * width * (distance - 1)), width)
                index += step
            cursor += step * taken


@helper
def _sum_to_edges(
    scan: Scan, edges: Pointer, count: int, step: int, cursor: int, carry: Pointer, sums: Pointer
) -> None:
    """Carry a sum on from `cursor`, forward or backward, and note it at each of the ascending edges."""
    if scan.packer.width == LINE_WIDTH and not scan.forgets:
        _scan(scan, edges, count, step, cursor, carry, sums, LINE_WIDTH, False)
    else:
        _scan(scan, edges, count, step, cursor, carry, sums, scan.packer.width, scan.forgets)


def fit_windows_into(
    packing: Packing,
    rules: Rules,
    space: Workspace,
    windows: Windows,
    leaders: Array,
    bases: Array,
    answers: Answers,
    block: int,
    begin: int,
    end: int,
    solving: Bench,
    scratch: Array,
) -> None:
    packer, solver = (
        open_packer(packing, space, bases.shape[1]),
        open_solver(packing, rules, bases, answers, solving),
    )
    starts, stops, epochs = pointer(windows.starts), pointer(windows.stops), pointer(windows.epochs)
    width, length, most = packing.width, 2 * packing.width, WINDOWS_AT_ONCE
    empty = pointer(scratch)
    ahead, behind, prefixes = at(empty, length), at(empty, 2 * length), at(empty, 3 * length)
    suffixes, checkpoints = at(prefixes, most * length), at(prefixes, 2 * most * length)
    lane = 0
    while begin < end:
        stop = min(pointer(leaders)[block + 1], end)
        split = stops[pointer(leaders)[block]]
        scan = Scan(packer, at(pointer(bases), block), epochs, windows.epochs.size > 0, split)
        copy_summary(ahead, empty, width)
        copy_summary(behind, empty, width)
        # The windows are taken a run at a time. Going back through the runs leaves a checkpoint for each, from
        # which it is summed again in its turn, so that a long window needs little memory.
        n_runs = (stop - begin + most - 1) // most
        for turn in range(1 - n_runs, n_runs):
            first, checkpoint = begin + abs(turn) * most, at(checkpoints, abs(turn) * length)
            count = min(most, stop - first)
            if turn > 0:
                copy_summary(behind, checkpoint, width)
            else:
                copy_summary(checkpoint, behind, width)
            cursor = starts[first + count] if first + count < stop else split
            _sum_to_edges(scan, at(starts, first), count, (-1), cursor, behind, suffixes)
            if turn < 0:
                continue
            _sum_to_edges(
                scan, at(stops, first), count, 1, stops[first - 1] if turn else split, ahead, prefixes
            )
            for index in range(count):
                window = first + index
                faded = (
                    fading(epochs, split - 1, stops[window] - 1)
                    if scan.forgets and stops[window] > split
                    else 1.0
                )
                for entry in range(0, width, CHUNK):
                    suffix = _times(chunk_of(at(suffixes, index * length), entry, width), faded)
                    whole = double.add(suffix, chunk_of(at(prefixes, index * length), entry, width))
                    set_chunk(at(solver.queue, lane * length), entry, width, whole)
                solver.owners[lane], solver.n_rows[lane] = block, pointer(windows.sizes)[window]
                solver.n_added[lane] = stops[window] - starts[window]
                lane += 1
                if lane == lanes() or window + 1 == end:
                    solve_queue(solver, window + 1 - lane, lane)
                    lane = 0
        begin, block = stop, block + 1


def find_leaders_into(leaders: Array, windows: Windows, most_epochs: float) -> int:
    starts, stops, epochs = pointer(windows.starts), pointer(windows.stops), pointer(windows.epochs)
    count = split = 0
    for window in range(windows.starts.size):
        if starts[window] >= split or (
            windows.epochs.size > 0 and epochs[stops[window] - 1] - epochs[split - 1] > most_epochs
        ):
            pointer(leaders)[count], split = window, stops[window]
            count += 1
    pointer(leaders)[count] = windows.starts.size
    return count + 1


def find_starts_into(starts: Array, times: Array, span: float) -> None:
    start = 0
    for row in range(times.size):
        start = max(start, pointer(starts)[row])
        while start < row and pointer(times)[start] <= pointer(times)[row] - span:
            start += 1
        pointer(starts)[row] = start


def residuals_into(packing: Packing, space: Workspace, lines: Array, first: int, out: Array) -> None:
    packer = open_packer(packing, space, lines.shape[1])
    tile, last, n_slots = packer.tile, packing.size - 1, packer.tile.n_variables + 1
    for start in range(0, out.size, tile.rows):
        rows, own = min(tile.rows, out.size - start), at(pointer(lines), first + start)
        read_rows(tile, start, 1, rows)
        for row in range(0, rows, lanes()):
            store(spare_slot(tile, OWNER), row, smaller(lane_numbers() + float(row), float(rows - 1)))
        form_own_columns(packer, own, False, rows)
        combine_own_columns(packer, last, at(own, 2 * n_slots * packer.n_owners), 2, rows)
        for row in range(0, rows, lanes()):
            value = load(spare_slot(tile, FIRST_REFINED + last), row)
            value = select(load(spare_slot(tile, USED), row) > 0.0, value, math.nan)
            store_first(pointer(out), start + row, value, rows - row)


_FIT_WINDOWS_INTO, _FIND_LEADERS_INTO = Kernel(fit_windows_into), Kernel(find_leaders_into)
_RESIDUALS_INTO = Kernel(residuals_into)
_FIND_STARTS_INTO = {int: Kernel(find_starts_into), float: Kernel(find_starts_into)}


def find_starts(earliest: Array, times: Array, span: float) -> Array:
    """For each row, the first from its `earliest` on that is less than `span` before it."""
    starts = earliest.copy()
    _FIND_STARTS_INTO[type(span)].pick(2e-6 * len(times))(starts, writable(times), span)
    return starts


def find_leaders(windows: Windows, most_epochs: float = math.inf) -> Array:
    """The first window of each block, followed by the number of windows."""
    leaders = np.empty(len(windows.starts) + 1, np.int64)
    return leaders[: _FIND_LEADERS_INTO.pick(1e-6 * len(leaders))(leaders, windows, most_epochs)]


def fit_windows(
    packing: Packing,
    rules: Rules,
    space: Workspace,
    windows: Windows,
    leaders: Array,
    bases: Array,
    answers: Answers,
    begin: int,
    end: int,
) -> None:
    """Fit some of the windows, each in its block's basis. The rows must be complete and finite."""
    if begin == end:
        return
    most, count = WINDOWS_AT_ONCE, len(windows.starts)
    n_rows = 3 * count + int(windows.stops[-1] - windows.starts[0])
    seconds = seconds_to_pack(packing, n_rows, 2 * len(leaders)) + seconds_to_solve(packing, count)
    scratch = summaries(4 + 2 * most + (end - begin) // most, packing.width)
    block = int(np.searchsorted(leaders, begin, "right")) - 1
    _FIT_WINDOWS_INTO.pick(seconds)(
        packing, rules, space, windows, leaders, bases, answers, block, begin, end, bench(packing), scratch
    )


def residuals(packing: Packing, space: Workspace, lines: Array, first: int, out: Array) -> None:
    """Each row's scaled residual from its own column of `lines`, counting from `first`.

    A line is the origins and scales of a basis, and then both parts of the last row of W.
    """
    _RESIDUALS_INTO.pick(2e-6 * packing.size * len(out))(packing, space, lines, first, out)
