"""The elastic net along a path of penalties, by an active-set method (Osborne, Presnell and Turlach 2000).

With the signs of the nonzero coefficients fixed, the problem is a linear system, whose Cholesky factor is updated
as columns enter and leave. So correlated columns cost no more steps than any others, unlike in coordinate descent.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fitline.kernels.jit import Kernel, helper, inlined, uncompiled_as
from fitline.kernels.vector import (
    Array,
    Pointer,
    at,
    lanes,
    load,
    multiply_add,
    pointer,
    splat,
    sqrt,
    store,
    total,
)

# How closely the optimality conditions hold, where the columns and the response have length 1.
TOLERANCE = 1e-13
# A column that the active ones explain gets this pivot. The step is then long, and ends where one of them leaves.
LEAST_PIVOT = 1e-14
MOST_ROUNDS = 2000
# What is known of a column: its gradient is looked at last, or after every step, or it has a coefficient.
SCREENED, WATCHED, ACTIVE = range(3)
NOT_CONVERGED = -1


class _State(NamedTuple):
    # Column j is `(columns[j] - means[j]) * roots * inverse_lengths[j]`, and `factors[j]` scales its penalty.
    columns: Pointer
    means: Pointer
    inverse_lengths: Pointer
    factors: Pointer
    roots: Pointer
    target: Pointer
    n_rows: int
    n_columns: int
    room: int  # for this many active columns
    coef: Pointer
    gradient: Pointer  # each column's product with the residual
    status: Pointer
    watched: Pointer  # a list of columns
    residual: Pointer  # times the roots
    # By place among the active columns:
    active: Pointer
    slots: Pointer
    signs: Pointer
    excess: Pointer  # of the gradient over the penalty's
    step: Pointer
    spare: Pointer
    upper: Pointer  # the Cholesky factor
    # By slot, so that nothing moves when a column leaves:
    copies: Pointer
    gram: Pointer


def _dot_at_once(a: Pointer, origin: float, b: Pointer, count: int) -> float:
    return (a[:count] - origin) @ b[:count]  # type: ignore[no-any-return]


@uncompiled_as(_dot_at_once)
@helper
def _dot(a: Pointer, origin: float, b: Pointer, count: int) -> float:
    """The sum of `(a - origin) * b`."""
    done, width, result = 0, lanes(), 0.0
    if count >= width:
        first, second = splat(0.0), splat(0.0)
        while done + 2 * width <= count:
            first = multiply_add(load(a, done) - origin, load(b, done), first)
            second = multiply_add(load(a, done + width) - origin, load(b, done + width), second)
            done += 2 * width
        if done + width <= count:
            first = multiply_add(load(a, done) - origin, load(b, done), first)
            done += width
        result = total(first + second)
    for place in range(done, count):
        result += (a[place] - origin) * b[place]
    return result


def _standardise_at_once(
    out: Pointer, a: Pointer, origin: float, scale: float, b: Pointer, count: int
) -> None:
    out[:count] = (a[:count] - origin) * scale * b[:count]


@uncompiled_as(_standardise_at_once)
@inlined
def _standardise(out: Pointer, a: Pointer, origin: float, scale: float, b: Pointer, count: int) -> None:
    for place in range(count):
        out[place] = (a[place] - origin) * scale * b[place]


def _subtract_at_once(target: Pointer, factor: float, source: Pointer, count: int) -> None:
    target[:count] -= factor * source[:count]


@uncompiled_as(_subtract_at_once)
@inlined
def _subtract(target: Pointer, factor: float, source: Pointer, count: int) -> None:
    done = 0
    while done + lanes() <= count:
        store(target, done, multiply_add(splat(-factor), load(source, done), load(target, done)))
        done += lanes()
    for place in range(done, count):
        target[place] -= factor * source[place]


@helper
def _solve_lower(state: _State, values: Pointer, size: int) -> None:
    for i in range(size):
        row = at(state.upper, i * state.room + i)
        values[i] /= row[0]
        _subtract(at(values, i + 1), values[i], at(row, 1), size - i - 1)


@helper
def _factor_column(state: _State, place: int, l2: float) -> None:
    """Extend the factor by the column at this place. `spare` is left holding its part above the diagonal."""
    products, above = at(state.gram, state.slots[place] * state.room), state.spare
    for i in range(place):
        above[i] = products[state.slots[i]]
    _solve_lower(state, above, place)
    for i in range(place):
        state.upper[i * state.room + place] = above[i]
    factor = state.factors[state.active[place]]
    pivot = products[state.slots[place]] + l2 * factor * factor - _dot(above, 0.0, above, place)
    state.upper[place * state.room + place] = sqrt(max(pivot, LEAST_PIVOT))


@helper
def _append(state: _State, place: int, column: int, sign: float, l2: float) -> None:
    n_rows, room, slot = state.n_rows, state.room, state.slots[place]
    values, copy = at(state.columns, column * n_rows), at(state.copies, slot * n_rows)
    _standardise(copy, values, state.means[column], state.inverse_lengths[column], state.roots, n_rows)
    for i in range(place + 1):
        other = state.slots[i]
        product = _dot(at(state.copies, other * n_rows), 0.0, copy, n_rows)
        state.gram[slot * room + other] = state.gram[other * room + slot] = product
    state.active[place], state.signs[place] = column, sign
    _factor_column(state, place, l2)


@helper
def _remove(state: _State, place: int, size: int) -> None:
    """Close the gap in the factor, and make it triangular again with Givens rotations."""
    column, slot, last = state.active[place], state.slots[place], size - 1
    state.coef[column], state.status[column] = 0.0, WATCHED
    for i in range(place, last):
        state.active[i], state.slots[i] = state.active[i + 1], state.slots[i + 1]
        state.signs[i], state.excess[i] = state.signs[i + 1], state.excess[i + 1]
    state.slots[last] = slot
    for i in range(size):
        row, first = at(state.upper, i * state.room), max(place, i - 1)
        while first + lanes() <= last:
            store(row, first, load(row, first + 1))
            first += lanes()
        for j in range(first, last):
            row[j] = row[j + 1]
    for i in range(place, last):
        top, bottom = at(state.upper, i * state.room), at(state.upper, (i + 1) * state.room)
        length, first = sqrt(top[i] * top[i] + bottom[i] * bottom[i]), i
        cosine, sine = top[i] / length, bottom[i] / length
        while first + lanes() <= last:
            a, b = load(top, first), load(bottom, first)
            store(top, first, a * cosine + b * sine)
            store(bottom, first, b * cosine - a * sine)
            first += lanes()
        for j in range(first, last):
            top[j], bottom[j] = cosine * top[j] + sine * bottom[j], cosine * bottom[j] - sine * top[j]


@helper
def _descend(state: _State, size: int) -> int:
    """Newton's step, cut short wherever a coefficient reaches zero and leaves. Gives how many remain."""
    step = state.step
    while True:
        for i in range(size):
            step[i] = state.excess[i]
        _solve_lower(state, step, size)
        for i in range(size - 1, -1, -1):
            row = at(state.upper, i * state.room + i)
            step[i] = (step[i] - _dot(at(row, 1), 0.0, at(step, i + 1), size - i - 1)) / row[0]
        share, leaving = 1.0, -1
        for i in range(size):
            left, rate = max(state.signs[i] * state.coef[state.active[i]], 0.0), -state.signs[i] * step[i]
            if rate > 0.0 and left <= share * rate:
                share, leaving = left / rate, i
        for i in range(size):
            state.coef[state.active[i]] += share * step[i]
            state.excess[i] *= 1.0 - share
        if leaving < 0:
            return size
        _remove(state, leaving, size)
        size -= 1


@helper
def _update_residual(state: _State, size: int) -> None:
    n_rows, residual = state.n_rows, state.residual
    for row in range(n_rows):
        residual[row] = state.target[row]
    for i in range(size):
        _subtract(residual, state.coef[state.active[i]], at(state.copies, state.slots[i] * n_rows), n_rows)
    _standardise(residual, residual, 0.0, 1.0, state.roots, n_rows)


@inlined
def _update_gradient(state: _State, column: int) -> None:
    product = _dot(
        at(state.columns, column * state.n_rows), state.means[column], state.residual, state.n_rows
    )
    state.gradient[column] = product * state.inverse_lengths[column]


@helper
def _admit(state: _State, size: int, n_watched: int, l1: float, l2: float, least: float) -> int:
    """Add the columns that break their conditions most. Gives how many are then active, or -1 if none fits."""
    first, pending = size, state.step  # the forward half of the next Newton step
    for _ in range(8 + size // 4):
        worst, column = least, -1
        for i in range(n_watched):
            other = state.watched[i]
            excess = abs(state.gradient[other]) - l1 * state.factors[other]
            if excess > worst and state.status[other] != ACTIVE:
                worst, column = excess, other
        if column < 0:
            break
        if size == state.room:
            return size if size > first else -1
        sign = 1.0 if state.gradient[column] > 0.0 else -1.0
        state.gradient[column] = 0.0
        _append(state, size, column, sign, l2)
        # Those just added may already do this column's work, as its duplicate would.
        left = sign * worst - _dot(at(state.spare, first), 0.0, at(pending, first), size - first)
        if sign * left > least:
            state.status[column], state.excess[size] = ACTIVE, sign * worst
            pending[size] = left / state.upper[size * state.room + size]
            size += 1
    return size


@helper
def _solve(state: _State, size: int, l1: float, l2: float, threshold: float) -> int:
    """From gradients that are up to date to the solution. Gives its size, -1 if that is too large, or -2."""
    n_watched = 0
    for column in range(state.n_columns):
        if state.status[column] != ACTIVE:
            is_near = abs(state.gradient[column]) > threshold * state.factors[column]
            state.status[column] = WATCHED if is_near else SCREENED
        if state.status[column] != SCREENED:
            state.watched[n_watched] = column
            n_watched += 1
    has_seen_all = True
    for _ in range(MOST_ROUNDS):
        worst, tolerance = 0.0, TOLERANCE
        for i in range(size):
            column = state.active[i]
            coef, factor = state.coef[column], state.factors[column]
            state.excess[i] = state.gradient[column] - factor * (l1 * state.signs[i] + l2 * factor * coef)
            worst, tolerance = max(worst, abs(state.excess[i])), tolerance + TOLERANCE * abs(coef)
        before = size
        if worst <= tolerance:
            size = _admit(state, size, n_watched, l1, l2, 10.0 * tolerance)
        if size < 0:
            return -1
        if worst > tolerance or size > before:
            size, has_seen_all = _descend(state, size), False
            _update_residual(state, size)
            for i in range(n_watched):
                _update_gradient(state, state.watched[i])
        elif has_seen_all:
            return size
        else:
            has_seen_all = True
            for column in range(state.n_columns):
                if state.status[column] == SCREENED:
                    _update_gradient(state, column)
                    if abs(state.gradient[column]) > l1 * state.factors[column]:
                        state.status[column], state.watched[n_watched] = WATCHED, column
                        n_watched += 1
    return -2


def follow_path(
    columns: Array,
    by_column: Array,
    by_row: Array,
    penalties: Array,
    path: Array,
    by_place: Array,
    lists: Array,
    squares: Array,
    copies: Array,
) -> int:
    n_columns, n_rows, room = columns.shape[0], columns.shape[1], copies.shape[0]
    of_column, of_row, of_place, listed = (
        pointer(by_column),
        pointer(by_row),
        pointer(by_place),
        pointer(lists),
    )
    state = _State(
        pointer(columns),
        of_column,
        at(of_column, n_columns),
        at(of_column, 2 * n_columns),
        of_row,
        at(of_row, n_rows),
        n_rows,
        n_columns,
        room,
        at(of_column, 3 * n_columns),
        at(of_column, 4 * n_columns),
        listed,
        at(listed, n_columns),
        at(of_row, 2 * n_rows),
        at(listed, 2 * n_columns),
        at(listed, 3 * n_columns),
        of_place,
        at(of_place, room),
        at(of_place, 2 * room),
        at(of_place, 3 * room),
        pointer(squares),
        pointer(copies),
        at(pointer(squares), room * room),
    )
    l1s, l2s = pointer(penalties), at(pointer(penalties), path.shape[0])
    size = room - room  # a literal 0 would have the helpers compiled twice
    for place in range(room):
        state.slots[place] = place
    for column in range(n_columns):
        if state.coef[column] != 0.0:
            if size == room:
                return 0
            _append(state, size, column, 1.0 if state.coef[column] > 0.0 else -1.0, l2s[0])
            state.status[column] = ACTIVE
            size += 1
    _update_residual(state, size)
    for column in range(n_columns):
        _update_gradient(state, column)
    for k in range(path.shape[0]):
        before = max(k - 1, 0)
        for place in range(size if l2s[k] != l2s[before] else 0):
            _factor_column(state, place, l2s[k])
        # The sequential strong rule (Tibshirani et al. 2012) says which columns to watch.
        size = _solve(state, size, l1s[k], l2s[k], 2.0 * l1s[k] - l1s[before])
        if size < 0:
            return k if size == -1 else NOT_CONVERGED
        for place in range(size):
            pointer(path)[k * n_columns + state.active[place]] = state.coef[state.active[place]]
    return path.shape[0]  # type: ignore[no-any-return]


def measure_columns(columns: Array, weights: Array, heaviest: int, measures: Array, spare: Array) -> None:
    n_columns, n_rows = columns.shape[0], columns.shape[1]
    shares, weighted = pointer(weights), pointer(spare)
    for column in range(n_columns):
        values = at(pointer(columns), column * n_rows)
        # Measured from one of its own values, a constant column has exactly no spread.
        mean = values[heaviest] + _dot(values, values[heaviest], shares, n_rows)
        # One factor of each square is scaled to about 1, so that none overflows or underflows.
        scale = max(abs(values[heaviest]), abs(mean), abs(values[0] - values[n_rows - 1]))
        scale = scale if scale > 0.0 else 1.0
        _standardise(weighted, values, mean, 1.0 / scale, shares, n_rows)
        pointer(measures)[column] = mean
        pointer(measures)[n_columns + column] = sqrt(_dot(values, mean, weighted, n_rows)) * sqrt(scale)


_FOLLOW_PATH, _MEASURE_COLUMNS = Kernel(follow_path), Kernel(measure_columns)


def means_and_deviations(columns: Array, weights: Array) -> Array:
    """Of each row of `columns`, under weights that add up to 1."""
    measures = np.empty((2, len(columns)))
    run = _MEASURE_COLUMNS.pick(1e-5 * len(columns) + 1e-8 * columns.size)
    run(columns, weights, int(weights.argmax()), measures, np.empty(len(weights)))
    return measures


def solve_path(
    columns: Array,
    standardising: tuple[Array, Array],
    roots: Array,
    target: Array,
    factors: Array,
    penalties: Array,
    start: Array,
) -> tuple[Array, int]:
    """Minimise `|target - Z b|² / 2 + l1 * sum(factors * |b|) + l2 * sum((factors * b)²) / 2`.

    `columns` has a row for each column of Z, which is standardised by a mean and an inverse length and weighted by
    `roots`. `penalties` has a row of falling l1 and a row of l2. Gives a row of b for each, and how many were
    solved before the active columns far outnumbered the rows, as only l2 allows; or `NOT_CONVERGED`.
    """
    (n_columns, n_rows), count = columns.shape, penalties.shape[1]
    room = min(n_columns, n_rows + n_rows // 4 + 16)
    path = np.zeros((count, n_columns))
    done = _FOLLOW_PATH.pick(2e-6 * count * (columns.size + 100))(
        columns,
        np.array([*standardising, factors, start, start]),
        np.array([roots, target, target]),
        penalties,
        path,
        np.zeros((4, room)),
        np.zeros((4, n_columns), np.int64),
        np.empty((2, room, room)),
        np.empty((room, n_rows)),
    )
    return path, int(done)
