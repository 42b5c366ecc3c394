"""A scatter of any size in bounded memory: the points themselves while they are few, and then counts on a grid.

A grid's cells are a power of two wide and start at a multiple of it. So any two grids merge exactly, and a
scatter takes one pass, with no need to know its range beforehand.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.kernels.vector import Array

MOST_POINTS = 5000
MOST_CELLS = 360  # along an axis; at least half as many span the data


class Points(NamedTuple):
    x: Array
    y: Array
    counts: Array
    groups: Array

    def where(self, chosen: Array | slice) -> Points:
        return Points(*(values[chosen] for values in self))


class Ruler(NamedTuple):
    """The cells along one axis: cell i starts at (first + i) * 2**exponent."""

    exponent: int
    first: int
    size: int

    @staticmethod
    def over(least: float, most: float) -> Ruler:
        # No finer than float64 itself, which keeps every cell's number exact.
        finest = max(math.frexp(max(-least, most))[1] - 52, -1000) if least or most else -1000
        half = most / 2 - least / 2
        exponent = max(math.frexp(half / (MOST_CELLS - 2))[1] + 1, finest) if half else finest
        first, last = (math.floor(math.ldexp(end, -exponent)) for end in (least, most))
        return Ruler(exponent, first, last - first + 1)

    def cells(self, values: Array) -> Array:
        scaled = values * 2.0**-self.exponent
        np.floor(scaled, out=scaled)
        scaled -= self.first
        return scaled

    def edges(self) -> Array:
        return np.ldexp(self.first + np.arange(self.size + 1.0), self.exponent)

    def centres(self) -> Array:
        return np.ldexp(self.first + (np.arange(self.size) + 0.5), self.exponent)


@dataclass(frozen=True)
class BinnedScatter:
    """`least` and `most` are the extremes of x and y. It holds either `kept` points or a `grid` of counts."""

    least: Array
    most: Array
    kept: Points | None
    grid: Array | None = None

    @staticmethod
    def of(x: Array, y: Array, counts: Array | None = None, groups: Array | None = None) -> BinnedScatter:
        """Points that are not finite are left out."""
        least = np.array([x.min(initial=np.inf), y.min(initial=np.inf)])
        most = np.array([x.max(initial=-np.inf), y.max(initial=-np.inf)])
        if len(x) and not np.isfinite([least, most]).all():
            finite = np.isfinite(x) & np.isfinite(y)
            return BinnedScatter.of(
                x[finite], y[finite], *(v if v is None else v[finite] for v in (counts, groups))
            )
        if len(x) > MOST_POINTS:
            return BinnedScatter(least, most, None, _binned(x, y, counts, _rulers(least, most)))
        counts, groups = (
            np.ones(len(x)) if counts is None else counts,
            np.zeros(len(x)) if groups is None else groups,
        )
        return BinnedScatter(least, most, Points(*np.array([x, y, counts, groups], float)))

    @property
    def is_empty(self) -> bool:
        return self.kept is not None and not len(self.kept.x)

    @property
    def rulers(self) -> tuple[Ruler, Ruler]:
        return _rulers(self.least, self.most)

    def merge(self, other: BinnedScatter) -> BinnedScatter:
        if self.kept is not None and other.kept is not None:
            return BinnedScatter.of(*np.hstack([self.kept, other.kept]))
        least, most = np.minimum(self.least, other.least), np.maximum(self.most, other.most)
        rulers = _rulers(least, most)
        return BinnedScatter(least, most, None, self._on(rulers) + other._on(rulers))

    def _on(self, rulers: tuple[Ruler, Ruler]) -> Array:
        if self.grid is None:
            assert self.kept is not None
            return _binned(*self.kept[:3], rulers)
        if rulers == self.rulers:
            return self.grid
        across, up = np.nonzero(self.grid)
        x, y = (own.edges()[cells] for own, cells in zip(self.rulers, (across, up), strict=True))
        return _binned(x, y, self.grid[across, up], rulers)

    def points(self) -> Points:
        """Each distinct point, or the centre of each cell that has any, with how many observations are there."""
        if self.kept is not None:
            x, y, counts, groups = self.kept
            distinct, places = np.unique(np.stack([x, y, groups]), axis=1, return_inverse=True)
            return Points(distinct[0], distinct[1], np.bincount(places.ravel(), counts), distinct[2])
        assert self.grid is not None
        cells = np.nonzero(self.grid)
        x, y = (
            np.clip(r.centres()[cells[i]], self.least[i], self.most[i]) for i, r in enumerate(self.rulers)
        )
        return Points(x, y, self.grid[cells], np.zeros(len(x)))

    def sample(self, most: int) -> Points:
        """All the points if they are few enough, or else a seeded draw in proportion to their counts."""
        points = self.points()
        if len(points.x) <= most:
            return points
        draws = np.random.default_rng(0).multinomial(most, points.counts / points.counts.sum())
        return points._replace(counts=draws.astype(float)).where(draws > 0)


def _rulers(least: Array, most: Array) -> tuple[Ruler, Ruler]:
    return Ruler.over(float(least[0]), float(most[0])), Ruler.over(float(least[1]), float(most[1]))


def _binned(x: Array, y: Array, counts: Array | None, rulers: tuple[Ruler, Ruler]) -> Array:
    across, up = rulers
    cells = across.cells(x)
    cells *= up.size
    cells += up.cells(y)
    totals = np.bincount(cells.astype(np.intp), counts, across.size * up.size)
    return totals.reshape(across.size, up.size).astype(float)


def merged(earlier: list[BinnedScatter], later: list[BinnedScatter]) -> list[BinnedScatter]:
    return list(map(BinnedScatter.merge, earlier, later))


@dataclass(frozen=True)
class BinnedMeans:
    """The mean of y along x in each group. Many points are pooled with their neighbours, which keeps the totals."""

    points: Points

    @staticmethod
    def of(x: Array, y: Array, counts: Array | None = None, groups: Array | None = None) -> BinnedMeans:
        ones = np.ones(len(x))
        points = Points(x, y, ones if counts is None else counts, 0 * ones if groups is None else groups)
        points = points.where(np.isfinite(x + y + points.groups))
        if len(points.x) > MOST_POINTS:
            cells = Ruler.over(float(points.x.min()), float(points.x.max())).cells(points.x)
            points = _pooled(points, (points.groups * MOST_CELLS + cells).astype(np.intp))
        return BinnedMeans(points)

    def merge(self, other: BinnedMeans) -> BinnedMeans:
        return BinnedMeans.of(*np.hstack([self.points, other.points]))

    def in_bins(self, group: int = 0, *, by_level: bool = False) -> Points:
        """A point for each x, or for each of a few bins that hold about equal numbers."""
        points = self.points.where(self.points.groups == group)
        points = _pooled(points, np.unique(points.x, return_inverse=True)[1])
        total = points.counts.sum()
        if by_level or not total:
            return points
        shares = (np.cumsum(points.counts) - points.counts / 2) / total
        return _pooled(points, (shares * int(np.clip(total**0.5 / 2, 3, 20))).astype(np.intp))


def _pooled(points: Points, bins: Array) -> Points:
    counts = np.bincount(bins, points.counts)
    x, y, groups = (
        np.bincount(bins, points.counts * values)[counts > 0] / counts[counts > 0]
        for values in (points.x, points.y, points.groups)
    )
    return Points(x, y, counts[counts > 0], np.round(groups))
