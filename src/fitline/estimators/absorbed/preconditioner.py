"""A preconditioner for panels whose levels are poorly connected, as firms are when few workers move.

With the first factor solved out, each other factor's own block is the Laplacian of a graph: its levels,
linked by the groups that they share. A poorly connected graph tends to have a sparse Cholesky factor.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from fitline.kernels.vector import Array

Preconditioner: TypeAlias = Callable[[Array], Array]

# Conjugate gradients need no help with a factor this small.
FEW_LEVELS = 32
# The most arithmetic to spend on forming a graph, and on factorising it. Ctrl-C cannot stop either.
MOST_LINKS = 5e7
MOST_WORK = 4e9
# Added to the diagonal, as a share of it, for links too weak to outlast rounding.
RIDGE = 1e-14


def factorised(
    starts: Array, others: Array, weights: Array, totals: Array, sizes: Sequence[int]
) -> Preconditioner:
    """For rows grouped by the first factor, where `totals` has the weight of each level of every factor."""
    inverses, solvers = 1.0 / totals[sizes[0] :], []
    for codes, (start, stop) in zip(others, pairwise(np.cumsum([0, *sizes[1:]]).tolist()), strict=True):
        if stop - start > FEW_LEVELS:
            links = _links(starts, codes - start, weights, totals[: sizes[0]], stop - start)
            solvers += [] if links is None else [(start, stop, _solver(links))]

    def precondition(residuals: Array) -> Array:
        scaled: Array = residuals * inverses
        for start, stop, solve in solvers:
            scaled[:, start:stop] = solve(residuals[:, start:stop])
        return scaled

    return precondition


def _links(starts: Array, codes: Array, weights: Array, group_totals: Array, n_levels: int) -> Any:
    """How strongly each pair of levels is linked. None if there are so many links that it cannot matter."""
    from scipy import sparse

    values = weights.copy() if weights.size else np.ones(len(codes))
    index = np.int32 if len(codes) < 2**31 else np.int64
    shared: Any = sparse.csr_array((values, codes, starts.astype(index)), shape=(len(group_totals), n_levels))
    shared.sum_duplicates()
    reach = np.diff(shared.indptr).astype(np.float64)
    if reach @ reach > MOST_LINKS:
        return None
    moved = np.flatnonzero(reach > 1)
    shared = sparse.diags_array(group_totals[moved] ** -0.5) @ shared[moved]
    links = sparse.triu(shared.T @ shared, 1, format="csr")
    return links + links.T


def _solver(links: Any) -> Preconditioner:
    from scipy import sparse
    from scipy.sparse import csgraph, linalg

    degrees = links.sum(axis=1)
    # The first level of each connected set stays at zero, which leaves the others one solution.
    _, sets = csgraph.connected_components(links, directed=False)
    free = np.setdiff1d(np.arange(len(sets)), np.unique(sets, return_index=True)[1])
    if not len(free):
        return np.zeros_like
    if _work_to_factorise(links) > MOST_WORK:
        # Its strongest spanning tree has no fill, and still covers the long chains (Vaidya 1991).
        tree = csgraph.minimum_spanning_tree(-links)
        links = -(tree + tree.T)
    laplacian = (sparse.diags_array(degrees * (1 + RIDGE)) - links).tocsr()[free][:, free].tocsc()
    factors = linalg.splu(laplacian, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})

    def solve(residuals: Array) -> Array:
        solved = np.zeros_like(residuals)
        solved[:, free] = factors.solve(residuals[:, free].T).T
        return solved

    return solve


def _work_to_factorise(links: Any) -> float:
    """That within the envelope of Cuthill and McKee's (1969) order, which the order used seldom exceeds."""
    from scipy.sparse import csgraph

    places = np.argsort(csgraph.reverse_cuthill_mckee(links, symmetric_mode=True))
    linked = np.flatnonzero(np.diff(links.indptr))
    earliest = np.minimum.reduceat(places[links.indices], links.indptr[linked])
    widths = np.maximum(places[linked] - earliest, 0).astype(np.float64)
    return float(widths @ widths)
