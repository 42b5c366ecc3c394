"""What the levels alone decide: which rows say nothing, and how many effects the others can tell apart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitline.estimators.absorbed.demeaning import Demeaner, Groups
from fitline.kernels import absorb
from fitline.kernels.vector import CHUNK, Array

# The search for combinations of three or more factors' effects that fit nothing: how many it can count, how
# closely it solves, and the least that such a combination keeps of a random one.
MOST_PROBES = 512
PROBE_TOLERANCE = 1e-11
LEAST_FREE = 1e-6
PAIRS_PER_LEVEL = 1000
FIRST_ROWS = 1 << 12
ROWS_AT_A_TIME = 1 << 16


def _pieces(n_rows: int) -> list[slice]:
    """NumPy widens codes to 64 bits, so it is given few at a time."""
    return [slice(start, min(start + ROWS_AT_A_TIME, n_rows)) for start in range(0, n_rows, ROWS_AT_A_TIME)]


def not_singletons(factors: Sequence[tuple[Array, Array]], repeated: Array | None) -> Array:
    """Which rows are not alone in a level, even once those that are have gone (Correia 2015).

    Each factor is its codes and its count of rows by level. A `repeated` row stands for several.
    """
    codes, counts = [own for own, _ in factors], [own.copy() for _, own in factors]
    keep = np.ones(len(codes[0]), bool)
    # The sum of a level's row numbers names its last row, so no round has to look at them all.
    row_sums = [np.zeros(len(own), np.int64) for own in counts]
    for own, sums in zip(codes, row_sums, strict=True):
        for piece in _pieces(len(own)):
            np.add.at(sums, own[piece], np.arange(piece.start, piece.stop))
    alone = [sums[own == 1] for own, sums in zip(counts, row_sums, strict=True)]
    while True:
        rows = np.unique(np.concatenate(alone))
        if not len(rows := rows if repeated is None else rows[~repeated[rows]]):
            return keep
        keep[rows], alone = False, []
        for own, count, sums in zip(codes, counts, row_sums, strict=True):
            levels = own[rows]
            np.subtract.at(count, levels, 1)
            np.subtract.at(sums, levels, rows)
            alone.append(sums[levels[count[levels] == 1]])


def parents(codes: Array, n_levels: int, groups: Array) -> Array | None:
    """The one of `groups` that each level's rows all lie in. None unless the levels are nested in them."""
    parent = np.zeros(n_levels, groups.dtype)
    for stop in (min(FIRST_ROWS, len(codes)), len(codes)):  # the first rows usually settle it
        pieces = _pieces(stop)
        for piece in pieces:
            parent[codes[piece]] = groups[piece]
        if not all((parent.take(codes[piece]) == groups[piece]).all() for piece in pieces):
            return None
    return parent


class Identified(NamedTuple):
    rank: int  # of all the dummy columns
    sets: Array  # for each level of the two largest factors, the first of the second's in its connected set
    free: Array  # a random one of the combinations of effects that add up to zero in every row


def identified(demeaner: Demeaner, random: np.random.Generator) -> Identified:
    """With two factors, each connected set costs one effect (Abowd, Creecy and Kramarz 2002)."""
    groups = demeaner.groups
    sizes, free = groups.sizes, np.zeros(len(groups.counts))
    if len(sizes) == 1:
        return Identified(sizes[0], np.zeros(sizes[0], np.int32), free)
    sets = np.concatenate([groups.roots[groups.others[0][groups.starts[:-1]]], groups.roots])
    n_free = np.count_nonzero(groups.roots == np.arange(sizes[1]))
    if len(sizes) == 3 and _ties_third(groups):
        n_free += 1
        free[: sizes[0]], free[len(sets) :] = -1.0, 1.0
    elif len(sizes) > 2:
        n_more, free = _probed(demeaner, random)
        n_free += n_more
    free[: len(sets)] += random.standard_normal(sizes[1])[sets] * np.repeat([-1, 1], sizes[:2])
    return Identified(sum(sizes) - int(n_free), sets, free)


def _ties_third(groups: Groups) -> bool:
    """Whether neighbouring rows that differ only in the third factor compare all its levels, as years usually are."""
    second, third = groups.others
    is_pair = second[1:] == second[:-1]
    is_pair[groups.starts[1:-1] - 1] = False
    rows = np.flatnonzero(is_pair)[: PAIRS_PER_LEVEL * groups.sizes[2]]
    pairs = np.column_stack([third[rows], third[rows + 1]]).ravel() - groups.sizes[1]
    return not absorb.connect(np.arange(0, len(pairs) + 1, 2), pairs, groups.sizes[2]).any()


def _probed(demeaner: Demeaner, random: np.random.Generator) -> tuple[int, Array]:
    """How many more effects the later factors cost, and a random combination that fits nothing.

    No rule of graphs gives this. But solving for random effects from what they fit recovers all but their
    free part, so the rank of what is missed counts those.
    """
    sizes, found = demeaner.groups.sizes, []
    while True:
        effects = np.zeros((CHUNK, sum(sizes[1:])))
        effects[:, sizes[1] :] = random.standard_normal((CHUNK, sum(sizes[2:])))
        enough = PROBE_TOLERANCE * np.sqrt(effects**2 @ demeaner.groups.counts[sizes[0] :])
        effects -= demeaner.solve_others(demeaner.product(effects), enough, enough)
        found += list(effects[:, sizes[1] :].copy())
        count = int(np.linalg.matrix_rank(np.array(found), LEAST_FREE))
        if count < len(found) - 1 or len(found) >= MOST_PROBES:
            return count, demeaner.with_first(effects[:1], np.zeros((1, sizes[0])))[0]
