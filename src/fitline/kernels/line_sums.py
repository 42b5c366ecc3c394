"""The sums of a plain line, straight from the user's two columns.

With so few products, copying the rows to a tile would take as long as summing them. The copy is only there to
find each column's peak first; here the peaks are guessed from the rows before, and checked afterwards.
"""

from __future__ import annotations

from fitline.kernels import double
from fitline.kernels import program as layout
from fitline.kernels.jit import helper, inlined
from fitline.kernels.products import OF_FLOATS, add_product, error_of_sums, finished_sum, start_of_sum
from fitline.kernels.tile import Tile, scaling_row
from fitline.kernels.vector import (
    FLOAT64,
    Pointer,
    Real,
    at,
    highest,
    lanes,
    larger,
    multiply_add,
    prefetch,
    read,
    smaller,
    splat,
)

X, Y, SIZE = 1, 2, 3
HEADROOM = 1.5
BYTES_AHEAD = 2048


@inlined
def is_plain_line(tile: Tile) -> bool:
    """Whether the slots are just the constant, x and y, both unscaled contiguous floats."""
    if tile.n_slots != SIZE or tile.n_dense != SIZE:
        return False
    for slot in (X, Y):
        fields = at(tile.inputs, (slot - 1) * layout.INPUT_FIELDS)
        if (
            fields[layout.KIND] != FLOAT64
            or fields[layout.STRIDE] != 8
            or scaling_row(tile, layout.EXPONENT)[slot]
        ):
            return False
    return True


@inlined
def _shifted(address: int, row: int, one: Real, origin: float) -> Real:
    prefetch(address + 8 * row + BYTES_AHEAD)
    return multiply_add(read(address + 8 * row, 8, FLOAT64, lanes())[0], one, -origin)


@inlined
def _guess_held(least: float, most: float, guess: float, origin: float) -> bool:
    # Within half of the origin, the subtraction was exact (Sterbenz).
    peak = max(most, -least)
    return peak <= guess and (origin == 0.0 or peak < 0.5 * abs(origin))


@inlined
def _note(tile: Tile, error_bounds: Pointer, slot: int, least: float, most: float, guess: float) -> float:
    """Record a tile's extremes and error, and guess the next one's peak."""
    so_far_least, so_far_most = scaling_row(tile, layout.LEAST), scaling_row(tile, layout.MOST)
    so_far_least[slot], so_far_most[slot] = min(so_far_least[slot], least), max(so_far_most[slot], most)
    error_bounds[slot] += error_of_sums(guess, tile.rows)
    return max(HEADROOM * max(most, -least), 0.9 * guess)


@helper
def sum_line(tile: Tile, start: int, n_rows: int, sums: Pointer, error_bounds: Pointer) -> int:
    """Add whole tiles from `start`, following one that was read as usual. Gives the row where it stopped."""
    rows, low, zero = tile.rows, at(sums, SIZE * SIZE), splat(0.0)
    x_address, y_address = tile.inputs[layout.ADDRESS], tile.inputs[layout.INPUT_FIELDS + layout.ADDRESS]
    x_origin, y_origin = scaling_row(tile, layout.ORIGIN)[X], scaling_row(tile, layout.ORIGIN)[Y]
    x_guess, y_guess = HEADROOM * tile.peak[X], HEADROOM * tile.peak[Y]
    # A 1 that the compiler cannot see through keeps additions on the multipliers, which have less to do.
    one = splat(tile.peak[0])
    while start + rows <= n_rows:
        starts = (
            start_of_sum(x_guess, 1.0, rows), start_of_sum(x_guess, x_guess, rows), start_of_sum(y_guess, 1.0, rows),
            start_of_sum(y_guess, x_guess, rows), start_of_sum(y_guess, y_guess, rows),
        )  # fmt: skip
        of_x, of_xx, of_y = (splat(starts[0]), zero), (splat(starts[1]), zero), (splat(starts[2]), zero)
        of_xy, of_yy = (splat(starts[3]), zero), (splat(starts[4]), zero)
        x_least = x_most = _shifted(x_address, start, one, x_origin)
        y_least = y_most = _shifted(y_address, start, one, y_origin)
        for row in range(start, start + rows, lanes()):
            x, y = (
                (_shifted(x_address, row, one, x_origin), zero),
                (_shifted(y_address, row, one, y_origin), zero),
            )
            x_least, x_most = smaller(x_least, x[0]), larger(x_most, x[0])
            y_least, y_most = smaller(y_least, y[0]), larger(y_most, y[0])
            of_x, of_y = (
                add_product(of_x, x, (one, zero), OF_FLOATS),
                add_product(of_y, y, (one, zero), OF_FLOATS),
            )
            of_xx, of_yy = add_product(of_xx, x, x, OF_FLOATS), add_product(of_yy, y, y, OF_FLOATS)
            of_xy = add_product(of_xy, x, y, OF_FLOATS)
        x_range, y_range = (-highest(-x_least), highest(x_most)), (-highest(-y_least), highest(y_most))
        xy = finished_sum(of_xy, starts[3])
        held = _guess_held(*x_range, x_guess, x_origin) and _guess_held(*y_range, y_guess, y_origin)
        if not held or xy[0] != xy[0]:  # a missing value makes the sum NaN
            break
        double.add_into(sums, low, 0, (float(rows), 0.0))
        double.add_into(sums, low, X * SIZE, finished_sum(of_x, starts[0]))
        double.add_into(sums, low, X * SIZE + X, finished_sum(of_xx, starts[1]))
        double.add_into(sums, low, Y * SIZE, finished_sum(of_y, starts[2]))
        double.add_into(sums, low, Y * SIZE + X, xy)
        double.add_into(sums, low, Y * SIZE + Y, finished_sum(of_yy, starts[4]))
        error_bounds[0] += error_of_sums(1.0, rows)
        x_guess = _note(tile, error_bounds, X, x_range[0], x_range[1], x_guess)
        y_guess = _note(tile, error_bounds, Y, y_range[0], y_range[1], y_guess)
        start += rows
    return start
