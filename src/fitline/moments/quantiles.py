"""Exact quantiles of rows that come in batches, in bounded memory.

A pass counts each distinct value. If the batches hold too many between them, values that share their leading bits
are counted together, and another pass looks only inside the cells that hold the wanted ranks (radix selection).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.kernels.vector import Array

MOST_CELLS = 1 << 17  # far more than the quantiles wanted, so that each pass narrows the search
_MAGNITUDE = np.int64(2**63 - 1)


def _flipped(bits: Array) -> Array:
    """Between a float's bits and integers that sort as the floats do."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)  # type: ignore[no-any-return]


class Histogram(NamedTuple):
    cells: Array  # sorted keys, less their last `shift` bits
    counts: Array
    shift: int

    @staticmethod
    def of(cells: Array, counts: Array | None, shift: int) -> Histogram:
        if counts is None:
            return Histogram(*np.unique(cells, return_counts=True), shift)
        order = np.argsort(cells, kind="stable")  # quick on runs that are sorted already
        cells = cells[order]
        starts = np.flatnonzero(np.diff(cells, prepend=~cells[:1]))
        return Histogram(cells[starts], np.add.reduceat(counts[order], starts), shift)

    def merged(self, later: Histogram) -> Histogram:
        shift = max(self.shift, later.shift)
        cells = np.concatenate([part.cells >> (shift - part.shift) for part in (self, later)])
        both = Histogram.of(cells, np.concatenate([self.counts, later.counts]), shift)
        steps, more = both.cells[1:] ^ both.cells[:-1], 0
        while np.count_nonzero(steps >> more) >= MOST_CELLS:
            more += 4
        return Histogram.of(both.cells >> more, both.counts, shift + more) if more else both


@dataclass(frozen=True)
class QuantileSearch:
    """For R's default quantiles, type 7 of Hyndman and Fan (1996)."""

    probabilities: tuple[float, ...]
    within: Histogram | None = None  # the cells that hold the wanted values
    ranks: tuple[int, ...] = ()  # among the values in those cells, of the two that flank each quantile
    shares: tuple[float, ...] = ()  # how far each quantile is from the one to the other

    def summarise(self, values: Array, counts: Array | None) -> Histogram:
        keys = _flipped((values + 0.0).view(np.int64))
        if self.within is not None:
            inside = np.isin(keys >> self.within.shift, self.within.cells)
            keys, counts = keys[inside], None if counts is None else counts[inside]
        return Histogram.of(keys, counts, 0)

    def narrowed(self, seen: Histogram) -> QuantileSearch | tuple[float, ...]:
        """The quantiles, or the search that the next pass should make."""
        ends, ranks, shares = np.cumsum(seen.counts), self.ranks, self.shares
        if self.within is None:
            places = [1 + (int(ends[-1]) - 1) * probability for probability in self.probabilities]
            ranks = tuple(rounded(place) - 1 for place in places for rounded in (math.floor, math.ceil))
            shares = tuple(place % 1 for place in places)
        holders = np.minimum(np.searchsorted(ends, ranks, "right"), len(ends) - 1)
        if not seen.shift:
            pairs = _flipped(seen.cells[holders]).view(np.float64).reshape(-1, 2).tolist()
            return tuple(
                a if a == b else (1 - h) * a + h * b for (a, b), h in zip(pairs, shares, strict=True)
            )
        kept, place = np.unique(holders, return_inverse=True)
        left_out = ends[holders] - np.cumsum(seen.counts[kept])[place]
        within = Histogram(seen.cells[kept], seen.counts[kept], seen.shift)
        return QuantileSearch(self.probabilities, within, tuple((ranks - left_out).tolist()), shares)
