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
    Job,
    SolveSpace,
    open_solver,
    seconds_to_solve,
    solve_queue,
    solve_space,
)
from fitline.kernels.packed import (
    LINE_WIDTH,
    LOOSE_ADDITIONS,
    Packer,
    Workspace,
    add_loosely,
    chunk_of,
    copy_summary,
    form_rows,
    open_packer,
    pack_rows,
    seconds_to_pack,
    set_chunk,
    summaries,
    writable,
)
from fitline.kernels.vector import (
    CHUNK,
    Array,
    Pointer,
    at,
    lanes,
    pointer,
    power_of_two,
)

WINDOWS_AT_ONCE = 256


class Windows(NamedTuple):
    """Each holds the rows from its start up to, but without, its stop."""

    starts: Array
    stops: Array
    sizes: Array  # the rows that count, which include any forgotten before the start
    # Per row, or empty: a row's weight is halved for each epoch by which it trails the last row.
    epochs: Array

    def take(self, places: Array) -> Windows:
        return Windows(self.starts[places], self.stops[places], self.sizes[places], self.epochs)


class Blocks(NamedTuple):
    windows: Windows
    leaders: Array  # the first window of each block, followed by the number of windows


class Scan(NamedTuple):
    packer: Packer
    scaling: Pointer
    epochs: Pointer
    decays: bool
    split: int


@inlined
def decay_factor(epochs: Pointer, earlier: int, later: int) -> float:
    gap = epochs[earlier] - epochs[later]
    return power_of_two(gap) if gap >= -1022.0 else 0.0


@inlined
def _times(value: Double, factor: float) -> Double:
    return value[0] * factor, value[1] * factor


@inlined
def _run_through(
    scan: Scan, carry: Pointer, first: int, step: int, rows: int, width: int, decays: bool
) -> None:
    """Replace each packed row by the sum so far, which `carry` holds before and after."""
    for entry in range(0, width, CHUNK):
        running = chunk_of(carry, entry, width)
        for index in range(rows):
            summary, row = at(scan.packer.rows, 2 * width * index), first + step * index
            value = chunk_of(summary, entry, width)
            if decays and step > 0:
                running = _times(running, decay_factor(scan.epochs, row - 1, row))
            elif decays:
                value = _times(value, decay_factor(scan.epochs, row, scan.split - 1))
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
    decays: bool,
) -> None:
    packer = scan.packer
    index, last = (0, count - 1) if step > 0 else (count - 1, 0)
    while index != last + step and edges[index] == cursor:
        copy_summary(at(sums, 2 * width * index), carry, width)
        index += step
    while index != last + step:
        rows = min(packer.tile.rows, step * (edges[last] - cursor))
        form_rows(packer, scan.scaling, True, cursor if step > 0 else cursor - 1, step, rows)
        for row in range(0, rows, lanes()):
            taken = min(lanes(), rows - row)
            pack_rows(packer, row, packer.rows, width)
            _run_through(scan, carry, cursor if step > 0 else cursor - 1, step, taken, width, decays)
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
    if scan.packer.width == LINE_WIDTH and not scan.decays:
        _scan(scan, edges, count, step, cursor, carry, sums, LINE_WIDTH, False)
    else:
        _scan(scan, edges, count, step, cursor, carry, sums, scan.packer.width, scan.decays)


def fit_windows_into(
    job: Job, blocks: Blocks, block: int, begin: int, end: int, memory: tuple[Workspace, SolveSpace, Array]
) -> None:
    packing, scalings, (windows, leaders), (space, solving, scratch) = (
        job.packing,
        job.scalings,
        blocks,
        memory,
    )
    packer, solver = open_packer(packing, space, scalings.shape[1]), open_solver(job, solving)
    starts, stops, epochs = pointer(windows.starts), pointer(windows.stops), pointer(windows.epochs)
    width, length, most = packing.width, 2 * packing.width, WINDOWS_AT_ONCE
    empty = pointer(scratch)
    ahead, behind, prefixes = at(empty, length), at(empty, 2 * length), at(empty, 3 * length)
    suffixes, checkpoints = at(prefixes, most * length), at(prefixes, 2 * most * length)
    lane = 0
    while begin < end:
        stop = min(pointer(leaders)[block + 1], end)
        split = stops[pointer(leaders)[block]]
        scan = Scan(packer, at(pointer(scalings), block), epochs, windows.epochs.size > 0, split)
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
                decay = (
                    decay_factor(epochs, split - 1, stops[window] - 1)
                    if scan.decays and stops[window] > split
                    else 1.0
                )
                for entry in range(0, width, CHUNK):
                    suffix = _times(chunk_of(at(suffixes, index * length), entry, width), decay)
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


def find_starts_into(starts: Array, times: Array, edges: Array) -> None:
    start = 0
    for row in range(times.size):
        start = max(start, pointer(starts)[row])
        while start < row and pointer(times)[start] <= pointer(edges)[row]:
            start += 1
        pointer(starts)[row] = start


_FIT_WINDOWS_INTO, _FIND_LEADERS_INTO = Kernel(fit_windows_into), Kernel(find_leaders_into)
_FIND_STARTS_INTO = {"i": Kernel(find_starts_into), "f": Kernel(find_starts_into)}


def find_starts(earliest: Array, times: Array, edges: Array) -> Array:
    """For each row, the first from its `earliest` on whose time is past its edge. Both are int64 or float64."""
    starts = earliest.copy()
    _FIND_STARTS_INTO[times.dtype.kind].pick(2e-6 * len(times))(starts, writable(times), edges)
    return starts


def in_blocks(windows: Windows, most_epochs: float = math.inf) -> Blocks:
    leaders = np.empty(len(windows.starts) + 1, np.int64)
    count = _FIND_LEADERS_INTO.pick(1e-6 * len(leaders))(leaders, windows, most_epochs)
    return Blocks(windows, leaders[:count])


def fit_windows(job: Job, space: Workspace, blocks: Blocks, begin: int, end: int) -> None:
    """Fit some of the windows, each scaled as its block is. The rows must be complete and finite."""
    if begin == end:
        return
    (windows, leaders), packing, most = blocks, job.packing, WINDOWS_AT_ONCE
    count = len(windows.starts)
    n_rows = 3 * count + int(windows.stops[-1] - windows.starts[0])
    seconds = seconds_to_pack(packing, n_rows, 2 * len(leaders)) + seconds_to_solve(packing, count)
    scratch = summaries(4 + 2 * most + (end - begin) // most, packing.width)
    block = int(np.searchsorted(leaders, begin, "right")) - 1
    _FIT_WINDOWS_INTO.pick(seconds)(job, blocks, block, begin, end, (space, solve_space(packing), scratch))
