"""The loops over rows that absorb fixed effects.

`codes` has a row for each factor, and numbers all the factors' levels in one run, the first factor's first.
An empty array of weights stands for weights of 1.
"""

from __future__ import annotations

import numpy as np

from fitline.kernels.jit import Kernel, inlined
from fitline.kernels.vector import CHUNK, Array, Pointer, Real, at, load_chunk, pointer, store_chunk

NO_VALUES = np.empty(0)
SECONDS_PER_CELL = 2e-5  # uncompiled, with the several sweeps that follow the first


def sweep_column(
    values: Array, codes: Array, weights: Array, effects: Array, splitter: float, totals: Array
) -> float:
    # A loop over the factors is twice as fast where the compiler knows how many there are.
    if len(codes) == 2:
        return _sweep(values, codes, 2, weights, effects, splitter, totals)
    if len(codes) == 3:
        return _sweep(values, codes, 3, weights, effects, splitter, totals)
    return _sweep(values, codes, len(codes), weights, effects, splitter, totals)


@inlined
def _sweep(
    values: Array,
    codes: Array,
    n_factors: int,
    weights: Array,
    effects: Array,
    splitter: float,
    totals: Array,
) -> float:
    code, effect, n_rows, squares = pointer(codes), pointer(effects), codes.shape[1], 0.0
    for row in range(n_rows):
        value = pointer(values)[row]
        if effects.size:
            fitted = effect[code[row]]
            for factor in range(1, n_factors):
                fitted += effect[code[factor * n_rows + row]]
            value -= fitted
            pointer(values)[row] = value
        weighted = value * pointer(weights)[row] if weights.size else value
        squares += weighted * value
        high = (weighted + splitter) - splitter
        for factor in range(n_factors):
            total = at(pointer(totals), 2 * code[factor * n_rows + row])
            total[0], total[1] = total[0] + high, total[1] + (weighted - high)
    return squares


def count_into(codes: Array, counts: Array) -> None:
    for row in range(codes.size):
        pointer(counts)[pointer(codes)[row]] += 1


def order_rows_into(codes: Array, next_places: Array, order: Array) -> None:
    for row in range(codes.size):
        place = at(pointer(next_places), pointer(codes)[row])
        pointer(order)[place[0]] = row
        place[0] += 1


@inlined
def _row_effect(effects: Pointer, code: Pointer, n_factors: int, n_rows: int) -> Real:
    total = load_chunk(effects, CHUNK * code[0])
    for factor in range(1, n_factors):
        total = total + load_chunk(effects, CHUNK * code[factor * n_rows])
    return total


def add_schur_product(
    starts: Array, others: Array, weights: Array, inverses: Array, effects: Array, first: Array, out: Array
) -> None:
    if len(others) == 1:
        _add_product(starts, others, 1, weights, inverses, effects, first, out)
    elif len(others) == 2:
        _add_product(starts, others, 2, weights, inverses, effects, first, out)
    else:
        _add_product(starts, others, len(others), weights, inverses, effects, first, out)


@inlined
def _add_product(
    starts: Array,
    others: Array,
    n_factors: int,
    weights: Array,
    inverses: Array,
    effects: Array,
    first: Array,
    out: Array,
) -> None:
    n_rows = others.shape[1]
    effect, result, start = pointer(effects), pointer(out), pointer(starts)
    zero = load_chunk(result, 0) * 0.0
    for group in range(inverses.size):
        own = load_chunk(pointer(first), CHUNK * group) if first.size else zero
        for row in range(start[group], start[group + 1]):
            weight = pointer(weights)[row] if weights.size else 1.0
            own = own - _row_effect(effect, at(pointer(others), row), n_factors, n_rows) * weight
        own = own * pointer(inverses)[group]
        if first.size:
            store_chunk(pointer(first), CHUNK * group, own)
        for row in range(start[group], start[group + 1]):
            weight = pointer(weights)[row] if weights.size else 1.0
            code = at(pointer(others), row)
            fitted = (_row_effect(effect, code, n_factors, n_rows) + own) * weight
            for factor in range(n_factors):
                place = CHUNK * code[factor * n_rows]
                store_chunk(result, place, load_chunk(result, place) + fitted)


@inlined
def _root(parent: Pointer, level: int) -> int:
    while parent[level] != level:
        parent[level] = parent[parent[level]]
        level = parent[level]
    return level


def connect_into(starts: Array, second: Array, roots: Array) -> None:
    parent, start, code = pointer(roots), pointer(starts), pointer(second)
    for group in range(starts.size - 1):
        root = _root(parent, code[start[group]])
        for row in range(start[group] + 1, start[group + 1]):
            other = _root(parent, code[row])
            if other != root:
                parent[max(root, other)] = min(root, other)
                root = min(root, other)
    for level in range(roots.size):
        parent[level] = parent[parent[level]]


_SWEEP, _COUNT, _ORDER = Kernel(sweep_column), Kernel(count_into), Kernel(order_rows_into)
_SCHUR, _CONNECT = Kernel(add_schur_product), Kernel(connect_into)


def sweep(
    values: Array, codes: Array, weights: Array, n_levels: int, effects: Array = NO_VALUES, bound: float = 0.0
) -> tuple[Array, float]:
    """Subtract any `effects` in place. Gives what is left's weighted total by level, and its sum of squares.

    Given a `bound` on the totals, their leading parts are added exactly (Rump, Ogita and Oishi 2008).
    """
    totals = np.zeros((n_levels, 2))
    run = _SWEEP.pick(SECONDS_PER_CELL * codes.size)
    squares = run(values, codes, weights, effects, 4.0 * bound, totals)
    return totals[:, 0] + totals[:, 1], squares


def count_levels(codes: Array, n_levels: int) -> Array:
    counts, codes = np.zeros(n_levels, np.int64), np.ascontiguousarray(codes, np.int32).view()
    codes.flags.writeable = False  # or the kernel would be compiled for both kinds of array
    _COUNT.pick(3e-7 * len(codes))(codes, counts)
    return counts


def order_rows(codes: Array, starts: Array) -> Array:
    """The rows in the order of their codes, given where each code's are to start (a counting sort)."""
    order = np.empty(len(codes), np.int32 if len(codes) < 2**31 else np.int64)
    _ORDER.pick(1e-6 * len(codes))(codes, starts.copy(), order)
    return order


def in_chunks(rows: Array) -> Array:
    """Up to `CHUNK` rows, transposed and padded with zeros so that each level has a cache line."""
    memory = np.zeros(CHUNK * (rows.shape[1] + 1))
    chunks = memory[-memory.ctypes.data // 8 % CHUNK :][: CHUNK * rows.shape[1]].reshape(-1, CHUNK)
    chunks[:, : len(rows)] = rows.T
    return chunks


def schur_product(
    starts: Array, others: Array, weights: Array, inverses: Array, effects: Array, first: Array
) -> Array:
    """For `CHUNK` columns of the other factors' `effects`, the weighted totals by level of what they fit.

    The rows are grouped by the first factor, and `inverses` has 1 over each group's weight. That factor's
    effects are solved for on the way, to make its totals those in `first`, which they overwrite, or else 0.
    """
    out = in_chunks(np.empty((0, len(effects))))
    _SCHUR.pick(SECONDS_PER_CELL * others.size)(
        starts, others, weights, inverses, effects, first.ravel(), out
    )
    return out


def connect(starts: Array, second: Array, n_levels: int) -> Array:
    """For each of the second factor's levels, the first one of its connected set (by union-find)."""
    roots = np.arange(n_levels, dtype=np.int32)
    _CONNECT.pick(2e-6 * len(second))(starts, second, roots)
    return roots
