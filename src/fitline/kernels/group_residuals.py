"""The residuals of groups whose rows are together. A group is summed, solved and residualised while in the cache.

The solve is in float64. One step of iterative refinement on exact residuals then takes out its error (Björck 1967),
and a bound on what is left decides whether the group is done (Higham 2002, theorem 10.4).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fitline.kernels import double
from fitline.kernels import program as layout
from fitline.kernels.jit import Kernel, helper, inlined
from fitline.kernels.products import OF_DOUBLES, OF_FLOATS, add_product, finished_sum
from fitline.kernels.vector import (
    CHUNK,
    MOST_LANES,
    Array,
    Pointer,
    aligned,
    any_lane,
    at,
    lane_numbers,
    lanes,
    load,
    multiply_add,
    pointer,
    prefetch,
    read,
    select,
    splat,
    sqrt,
    store,
    store_first,
    total,
)

UNIT_ROUNDOFF = 2.0**-53
# The error allowed in a residual before it is rounded, as a share of the residuals' root mean square.
NEGLIGIBLE = 1e-17
# Below this, the sum of the uncentred variance inflation factors rules out a collinear column.
MOST_INFLATION = 1e6
# Between these lengths, a column's products are far from underflow, and its whole numbers are exact as floats.
SHORTEST, LONGEST = 2.0**-200, 2.0**52
# These many rows stay in the first-level cache while their products are summed.
BLOCK_ROWS = MOST_LANES


class Group(NamedTuple):
    """A group's rows. Column 0 is 1 in the complete rows, and every column is 0 in the others."""

    columns: Pointer  # the response is the last of `size`; the next two are the residuals' high and low parts
    spacing: int
    n_rows: int
    size: int
    first: int  # the model's first column, which is 1 if it has no intercept
    sums: Pointer  # of products, in rows of `size + 1`; then their Cholesky factor
    lengths: Pointer  # of the columns
    coef: Pointer


@inlined
def _column(group: Group, column: int) -> Pointer:
    return at(group.columns, column * group.spacing)


@inlined
def _row(group: Group, row: int) -> Pointer:
    return at(group.sums, row * (group.size + 1))


@inlined
def _input(inputs: Pointer, column: int, start: int) -> tuple[int, int, int]:
    fields = at(inputs, (column - 1) * layout.INPUT_FIELDS)
    return fields[layout.ADDRESS] + start * fields[layout.STRIDE], fields[layout.STRIDE], fields[layout.KIND]


@helper
def _read_group(group: Group, inputs: Pointer, start: int) -> None:
    used = group.columns
    for row in range(0, group.n_rows, lanes()):
        store(used, row, select(lane_numbers() < float(group.n_rows - row), 1.0, 0.0))
    for column in range(1, group.size):
        (address, stride, kind), target = _input(inputs, column, start), _column(group, column)
        for row in range(0, group.n_rows, lanes()):
            high, low = read(address + row * stride, stride, kind, group.n_rows - row)
            store(target, row, high + low)
            if any_lane(high != high):
                store(used, row, select(high == high, load(used, row), 0.0))
    for row in range(0, group.n_rows, lanes()):
        if any_lane(load(used, row) == 0.0):
            for column in range(1, group.size):
                # An infinite value stays, as NaN, since it spoils the group even in an incomplete row.
                value = load(_column(group, column), row)
                store(_column(group, column), row, select(value == value, value * load(used, row), 0.0))


@helper
def _sum_products(group: Group, inputs: Pointer, later: int) -> None:
    """The lower triangle, two columns by two. Meanwhile the rows from `later` are fetched."""
    for place in range((group.size + 1) ** 2):
        group.sums[place] = 0.0
    for start in range(0, group.n_rows, BLOCK_ROWS):
        turn = 1
        for i in range(0, group.size, 2):
            for j in range(0, i + 1, 2):
                address, stride, _ = _input(inputs, min(turn, group.size - 1), later)
                turn += 1
                a = b = c = d = splat(0.0)
                for row in range(start, min(start + BLOCK_ROWS, group.n_rows), lanes()):
                    prefetch(address + row * stride)
                    upper, lower = load(_column(group, i), row), load(_column(group, i + 1), row)
                    left, right = load(_column(group, j), row), load(_column(group, j + 1), row)
                    a, b = multiply_add(upper, left, a), multiply_add(upper, right, b)
                    c, d = multiply_add(lower, left, c), multiply_add(lower, right, d)
                _row(group, i)[j] += total(a)
                _row(group, i)[j + 1] += total(b)
                _row(group, i + 1)[j] += total(c)
                _row(group, i + 1)[j + 1] += total(d)


@helper
def _forward(group: Group, values: Pointer, start: int, stop: int) -> float:
    """Forward substitution, in place, for values that are zero before `start`. Gives the result's sum of squares."""
    squares = 0.0
    for i in range(start, stop):
        value = values[i]
        for j in range(start, i):
            value -= _row(group, i)[j] * values[j]
        values[i] = value / _row(group, i)[i]
        squares += values[i] * values[i]
    return squares


@helper
def _factorise(group: Group) -> float:
    """Gives the sum of the uncentred variance inflation factors, or infinity if the sums will not do."""
    last, inflation = group.size - 1, 0.0
    for i in range(group.first, group.size):
        group.lengths[i] = sqrt(_row(group, i)[i])
        if not SHORTEST < group.lengths[i] < LONGEST:
            return math.inf
    for i in range(group.first, last):
        pivot = _row(group, i)[i] - _forward(group, _row(group, i), group.first, i)
        if not pivot > 0.0:
            return math.inf
        _row(group, i)[i] = sqrt(pivot)
    for i in range(group.first, last):
        for j in range(i, last):
            group.coef[j] = group.lengths[i] if j == i else 0.0
        inflation += _forward(group, group.coef, i, last)
    return inflation


@helper
def _solve(group: Group) -> float:
    """Turn `coef` from a target's products with the columns into its coefficients. Gives the fit's length."""
    last = group.size - 1
    squares = _forward(group, group.coef, group.first, last)
    for i in range(last - 1, group.first - 1, -1):
        for j in range(i + 1, last):
            group.coef[i] -= _row(group, j)[i] * group.coef[j]
        group.coef[i] /= _row(group, i)[i]
    return sqrt(squares)  # type: ignore[no-any-return]


@helper
def _exact_residuals(group: Group, large: float) -> float:
    """`large` outweighs every partial sum. Gives the residuals' length."""
    last, zero, squares = group.size - 1, splat(0.0), splat(0.0)
    for row in range(0, group.n_rows, lanes()):
        running = double.normalised(splat(large), load(_column(group, last), row))
        for j in range(group.first, last):
            value = load(_column(group, j), row)
            running = add_product(running, (splat(-group.coef[j]), zero), (value, zero), OF_FLOATS)
        high, low = double.exact_sum(running[0] - large, running[1])
        store(_column(group, group.size), row, high)
        store(_column(group, group.size + 1), row, low)
        squares = multiply_add(high, high, squares)
    return sqrt(total(squares))  # type: ignore[no-any-return]


@helper
def _multiply_residuals(group: Group, length: float) -> None:
    """Put in `coef` the residuals' exact products with the columns, two at a time."""
    zero = splat(0.0)
    for j in range(group.first, group.size - 1, 2):
        # By the Cauchy-Schwarz inequality, these outweigh every partial sum.
        starts = 4.0 * length * group.lengths[j], 4.0 * length * group.lengths[j + 1]
        one, other = (splat(starts[0]), zero), (splat(starts[1]), zero)
        for row in range(0, group.n_rows, lanes()):
            residual = load(_column(group, group.size), row), load(_column(group, group.size + 1), row)
            one = add_product(one, (load(_column(group, j), row), zero), residual, OF_DOUBLES)
            other = add_product(other, (load(_column(group, j + 1), row), zero), residual, OF_DOUBLES)
        one, other = finished_sum(one, starts[0]), finished_sum(other, starts[1])
        group.coef[j], group.coef[j + 1] = one[0] + one[1], other[0] + other[1]


@helper
def _write_corrected(group: Group, out: Pointer) -> None:
    for row in range(0, group.n_rows, lanes()):
        low = load(_column(group, group.size + 1), row)
        for j in range(group.first, group.size - 1):
            low = multiply_add(splat(-group.coef[j]), load(_column(group, j), row), low)
        residual = load(_column(group, group.size), row) + low
        store_first(out, row, select(load(group.columns, row) > 0.0, residual, math.nan), group.n_rows - row)


@inlined
def _residualise(group: Group, out: Pointer) -> bool:
    """Whether the residuals that were written are proved."""
    inflation, last, n, p = _factorise(group), group.size - 1, float(group.n_rows), float(group.size)
    if not inflation < MOST_INFLATION:
        return False
    for j in range(last):
        group.coef[j] = _row(group, last)[j]
    _solve(group)
    large = 4.0 * group.lengths[last]
    for j in range(group.first, last):
        large += 4.0 * abs(group.coef[j]) * group.lengths[j]
    length = _exact_residuals(group, large)
    _multiply_residuals(group, length)
    correction = _solve(group)
    _write_corrected(group, out)
    # The error's length is at most the share of the correction that the sums' and the solve's roundings can spoil,
    # plus what the two exact steps lose.
    roundings = BLOCK_ROWS / CHUNK + n / BLOCK_ROWS + 5.0 * p + 10.0
    spoiled = 2.0 * roundings * UNIT_ROUNDOFF * p * inflation * correction
    lost = UNIT_ROUNDOFF**2 * (p * p * large * sqrt(n) + (n + 64.0) ** 2 * length * sqrt(p * inflation))
    return (spoiled + lost) * sqrt(n) < NEGLIGIBLE * length  # type: ignore[no-any-return]


def residualise_groups_into(
    inputs: Array, first: int, edges: Array, spacing: int, work: Array, out: Array, proved: Array
) -> None:
    size, columns = inputs.size // layout.INPUT_FIELDS + 1, aligned(pointer(work))
    sums = at(columns, (size + 2) * spacing)
    lengths = at(sums, (size + 1) ** 2)
    for place in range(proved.size):
        start, stop = pointer(edges)[place], pointer(edges)[place + 1]
        group = Group(columns, spacing, stop - start, size, first, sums, lengths, at(lengths, size))
        _read_group(group, pointer(inputs), start)
        _sum_products(group, pointer(inputs), stop)
        pointer(proved)[place] = int(_residualise(group, at(pointer(out), start)))


def sorted_places_into(codes: Array, next_places: Array, places: Array) -> None:
    for row in range(codes.size):
        pointer(places)[row] = pointer(next_places)[pointer(codes)[row]]
        pointer(next_places)[pointer(codes)[row]] += 1


_RESIDUALISE_GROUPS_INTO, _SORTED_PLACES_INTO = Kernel(residualise_groups_into), Kernel(sorted_places_into)


def residualise_groups(columns: list[Array], intercept: bool, edges: Array, out: Array) -> Array:
    """Write the residuals of the last column on the others, where group g is the rows from edges[g] to edges[g + 1].

    Gives which groups are proved. What is written for the others means nothing.
    """
    size, proved = len(columns) + 1, np.empty(len(edges) - 1, np.uint8)
    spacing = -(-int(np.diff(edges).max()) // MOST_LANES) * MOST_LANES + layout.SLOT_GAP
    work = np.zeros((size + 2) * (spacing + size + 2) + CHUNK)
    run = _RESIDUALISE_GROUPS_INTO.pick(1e-7 * size * (size + 12) * (len(out) + 4 * MOST_LANES * len(proved)))
    run(layout.input_table(columns), int(not intercept), edges, spacing, work, out, proved)
    return proved.view(bool)


def sorted_places(codes: Array, edges: Array) -> Array:
    """Where each row goes in a stable sort by its int32 code, given where each code's rows start there."""
    places = np.empty(len(codes), np.intp)
    _SORTED_PLACES_INTO.pick(1e-6 * len(codes))(codes, edges.copy(), places)
    return places
