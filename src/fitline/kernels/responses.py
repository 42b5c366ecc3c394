"""The packed summaries of many responses on one design, with a response in each lane.

The rows are packed once, with 1 for the response. Each entry of a summary is then a sum of those products
times a power of the real response, where the zeroth power is 0 if the response is missing.
"""

from __future__ import annotations

from fitline.kernels import double
from fitline.kernels.double import Double
from fitline.kernels.jit import Kernel, inlined
from fitline.kernels.packed import (
    FAINT_ENTRY,
    FIRST_PRODUCT,
    LOOSE_ADDITIONS,
    Packing,
    Workspace,
    add_loosely,
    add_summary,
    copy_summary,
    form_rows,
    open_packer,
    pack_rows,
    summaries,
    triangle,
    unstage,
)
from fitline.kernels.vector import (
    FLOAT64,
    MOST_LANES,
    Array,
    Pointer,
    any_lane,
    at,
    fma,
    higher_peak,
    lanes,
    load,
    pointer,
    prefetch,
    read,
    select,
    splat,
    store,
)

ROWS_AT_ONCE = 64  # no more than MOST_LANES
# How many responses ahead each row is fetched.
AHEAD = 32


@inlined
def _sum_entry(packed: Pointer, width: int, entry: int, responses: Pointer, rows: int, power: int) -> Double:
    running = splat(0.0), splat(0.0)
    for first in range(0, rows, LOOSE_ADDITIONS):
        for row in range(first, min(first + LOOSE_ADDITIONS, rows)):
            high, low = packed[2 * width * row + entry], packed[2 * width * row + width + entry]
            y = load(responses, row * lanes())
            present = y == y
            y = select(present, y, 0.0)
            if power == 0:
                value = select(present, high, 0.0), select(present, low, 0.0)
            else:
                value = splat(high), splat(low)
                for _ in range(power):
                    product = value[0] * y
                    value = product, fma(value[1], y, fma(value[0], y, -product))
            running = add_loosely(running, value)
        running = double.exact_sum(running[0], running[1])
    return running


def sum_responses_into(
    packing: Packing,
    space: Workspace,
    scalings: Array,
    n_rows: int,
    address: int,
    strides: tuple[int, int],
    table: Array,
    scratch: Array,
) -> None:
    packer, width, length = open_packer(packing, space, 1), packing.width, 2 * packing.width
    empty = pointer(scratch)
    whole, packed, sums = at(empty, length), at(empty, 2 * length), packer.rows
    responses = at(packed, MOST_LANES * length)
    first_own, square = FIRST_PRODUCT + triangle(packing.size - 1), FIRST_PRODUCT + triangle(packing.size) - 1
    by_row = abs(strides[1]) <= abs(strides[0])
    for start in range(0, n_rows, ROWS_AT_ONCE):
        rows = min(ROWS_AT_ONCE, n_rows - start)
        form_rows(packer, pointer(scalings), True, start, 1, rows)
        for row in range(0, rows, lanes()):
            pack_rows(packer, row, at(packed, row * length), width)
        copy_summary(whole, empty, width)
        for row in range(rows):
            add_summary(whole, at(packed, row * length), width)
        for first in range(0, table.shape[0], lanes()):
            count, peak = min(lanes(), table.shape[0] - first), splat(0.0)
            corner = address + start * strides[0] + first * strides[1]
            for row in range(rows):
                place = corner + row * strides[0]
                prefetch(place + (AHEAD if by_row else lanes() + (row & 7)) * strides[1])
                y = read(place, strides[1], FLOAT64, count)[0]
                store(responses, row * lanes(), y)
                peak = higher_peak(peak, y)
            gaps = any_lane(peak != peak)
            for entry in range(width):
                if entry == square:
                    total = _sum_entry(packed, width, entry, responses, rows, 2)
                elif first_own <= entry < square:
                    total = _sum_entry(packed, width, entry, responses, rows, 1)
                elif gaps and entry != FAINT_ENTRY:
                    total = _sum_entry(packed, width, entry, responses, rows, 0)
                else:
                    total = splat(whole[entry]), splat(whole[width + entry])
                if entry == FAINT_ENTRY:
                    # With gaps the peak is unknown, so a response of zeros will be looked at again.
                    total = total[0] + select((peak == 0.0) | (peak >= packer.faint), 0.0, 1.0), total[1]
                store(packer.stage, entry * lanes(), total[0])
                store(packer.stage, (width + entry) * lanes(), total[1])
            unstage(packer, sums, width)
            for lane in range(count):
                add_summary(at(pointer(table), (first + lane) * length), at(sums, lane * length), width)


_SUM_RESPONSES_INTO = Kernel(sum_responses_into)


def sum_responses(packing: Packing, space: Workspace, scaling: Array, responses: Array, table: Array) -> None:
    """Add each column of the float64 `responses` to its row of `table`. The scaling must leave them alone."""
    n_rows, count = responses.shape
    scratch = summaries(2 + MOST_LANES + ROWS_AT_ONCE * MOST_LANES // (2 * packing.width) + 1, packing.width)
    seconds = 6e-5 * packing.size * n_rows * (1 + count / MOST_LANES)
    _SUM_RESPONSES_INTO.pick(seconds)(
        packing, space, scaling, n_rows, responses.ctypes.data, responses.strides, table, scratch
    )
