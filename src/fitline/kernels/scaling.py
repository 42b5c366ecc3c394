"""Choosing each variable's origin and scale, so that sums neither cancel nor overflow."""

from __future__ import annotations

import math

from fitline.kernels import program as layout
from fitline.kernels.jit import helper, inlined
from fitline.kernels.tile import Tile, read_rows, scaling_row
from fitline.kernels.vector import exponent_of, power_of_two

SAMPLE_ROWS = 16

# Limits on a design column's binary exponent: up to which it is left unscaled, and past which it is unsafe.
UNSCALED_RANGE = 60
SAFE_RANGE = 120


@inlined
def exponent_for(origin: float, peak: float, degree: int) -> float:
    size = peak if peak > 0.0 else abs(origin)
    exponent = exponent_of(size)
    if size == 0.0 or abs(exponent) * degree <= UNSCALED_RANGE:
        return 0.0
    return float(min(max(exponent, -1022), 1022))


@inlined
def origin_for(least: float, most: float, rule: int) -> float:
    middle, spread = 0.5 * least + 0.5 * most, most - least
    if rule == layout.NEVER_SHIFT or (rule == layout.SHIFT_IF_FAR and spread > 0.25 * abs(middle)):
        return 0.0
    if spread == 0.0:
        return least
    # A round origin is often shared between batches, and leaves whole numbers whole.
    grid = power_of_two(float(max(exponent_of(spread) - 3, -1022)))
    return math.floor(middle / grid + 0.5) * grid


@inlined
def _peak(tile: Tile, slot: int) -> float:
    return max(scaling_row(tile, layout.MOST)[slot], -scaling_row(tile, layout.LEAST)[slot], 0.0)


@helper
def set_exponents(tile: Tile, degree: int) -> None:
    """Scale by the extremes noted so far, and forget them."""
    origins = scaling_row(tile, layout.ORIGIN)
    for slot in range(tile.n_variables + 1):
        exponent = exponent_for(origins[slot], _peak(tile, slot), degree if slot else 1)
        scaling_row(tile, layout.EXPONENT)[slot] = exponent
        scaling_row(tile, layout.SHIFT)[slot] = -origins[slot] * power_of_two(-exponent)
        scaling_row(tile, layout.LEAST)[slot], scaling_row(tile, layout.MOST)[slot] = math.inf, -math.inf


@inlined
def scales_held(tile: Tile, degree: int) -> bool:
    """Whether the exponents, guessed from a sample, suited all the rows."""
    for slot in range(tile.n_variables + 1):
        peak, exponent = _peak(tile, slot), scaling_row(tile, layout.EXPONENT)[slot]
        if peak > 0.0 and abs(exponent_of(peak) - exponent) * (degree if slot else 1) > SAFE_RANGE:
            return False
    return True


@helper
def choose_scaling(tile: Tile, n_rows: int, degree: int) -> None:
    """Choose from a sample of the rows that will be used."""
    for place in range(layout.SCALING_ROWS * (tile.n_variables + 1)):
        tile.scaling[place] = 0.0
    rows, start = min(n_rows, SAMPLE_ROWS), 0
    kept, _ = read_rows(tile, 0, (n_rows - 1) // max(rows - 1, 1), rows)
    while kept == 0 and start < n_rows:
        kept, _ = read_rows(tile, start, 1, min(tile.rows, n_rows - start))
        start += tile.rows
    for slot in range(1, tile.n_variables + 1 if kept > 0 else 0):
        least, most = tile.least[slot], tile.most[slot]
        origin = origin_for(least, most, tile.shifts[slot - 1])
        scaling_row(tile, layout.ORIGIN)[slot] = origin
        scaling_row(tile, layout.LEAST)[slot], scaling_row(tile, layout.MOST)[slot] = (
            least - origin,
            most - origin,
        )
    set_exponents(tile, degree)
