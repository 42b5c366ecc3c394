"""Absorbing one factor from rows that are never held: a pass for its means, and another to subtract them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fitline.estimators.absorbed import levels
from fitline.estimators.absorbed.columns import Columns, Converted, Demeaned, Extra
from fitline.estimators.absorbed.held import joined, nothing_to_compare
from fitline.kernels.keyed import KeyedSums, Parts
from fitline.kernels.vector import Array
from fitline.moments.reading import CACHED_ROWS, Reading, Recipe
from fitline.moments.rows import Rows
from fitline.sources import Batch, Source

# Means that leave less than this share of a column may have lost digits, so what they leave is averaged too.
CANCELLED = 1e-3
# The largest prime below 2**52. A cluster's key modulo this is exact as a float.
PRIME = np.uint64(2**52 - 47)


@dataclass(frozen=True)
class _Subtraction:
    """It holds no rows, so it can be sent to a cluster's workers."""

    recipe: Recipe
    columns: Columns
    known: pl.Series | None = None  # the levels to keep
    means: tuple[Array, ...] = ()  # subtracted in turn; each has a row for each column

    def of_rows(self, rows: Rows) -> tuple[Array, Extra, Array, pl.Series]:
        """The kept rows' columns, what else they have, and their places among some levels."""
        design, used = self.recipe.design, rows.used()
        codes, own = levels.levels_in(rows.batch, design.plan.absorbed[0])
        if self.known is not None:
            codes, own = levels.places(self.known, own)[codes], self.known
            used &= codes >= 0
        kept = slice(None) if used.all() else used
        values, codes = self.columns.project(rows)[:, kept], codes[kept]
        for means in self.means:
            values -= means.take(codes, axis=1)
        # A cluster that is the factor shares its codes, once those are the same in every batch.
        shared = codes.astype(np.uint64) * (self.known is not None)
        extra = Extra.of(rows).mapped(lambda own: own[kept])
        return values, extra.with_factors(design, [shared]), codes, own

    def of_batch(self, batch: Batch) -> Batch:
        parts = self.recipe.fold(batch, lambda rows, _: [self.of_rows(rows)[:2]], operator.add, CACHED_ROWS)
        values, extras = zip(*parts, strict=True)
        return replace(self.columns.batch(list(np.hstack(values)), joined(extras)), threaded=batch.threaded)

    def by_level(self, rows: Rows) -> KeyedSums:
        """Each level's observations, weight and weighted columns; then its least and greatest of each cluster."""
        values, extra, codes, own = self.of_rows(rows)
        codes, used = levels.in_use(codes)
        weights = self.columns.multipliers(extra)
        summed = [extra.counts, weights, *(values if weights is None else values * weights)]
        table = np.full((len(summed) + 2 * len(extra.clusters), len(used)), np.inf)
        table[: len(summed)] = [np.bincount(codes, column, len(used)) for column in summed]
        keys = (sign * (keys % PRIME).astype(np.float64) for keys in extra.clusters for sign in (1, -1))
        for least, column in zip(table[len(summed) :], keys, strict=True):
            np.minimum.at(least, codes, column)
        return KeyedSums(((own.gather(used), table.T),), self._combined, _united)

    def _combined(self, count: int, parts: Parts) -> Array:
        table, split = np.zeros((count, parts[0][1].shape[1])), 2 + self.columns.count
        table[:, split:] = np.inf
        for places, own in parts:
            table[places, :split] += own[:, :split]
            table[places, split:] = np.minimum(table[places, split:], own[:, split:])
        return table


def _united(parts: Sequence[pl.Series]) -> tuple[pl.Series, list[Array]]:
    known = levels.united(parts)
    return known, [levels.places(known, own)[:-1] for own in parts]


def demean(reading: Reading, columns: Columns) -> Demeaned:
    def totals(step: _Subtraction) -> tuple[pl.Series, Array]:
        known, table = reading.fold(step.by_level, KeyedSums.merge, CACHED_ROWS).gathered()
        return known.sort(), table[known.arg_sort().to_numpy()].T

    def table_of(step: _Subtraction) -> Source:
        return Converted(columns.design.roles, reading, step.of_batch)

    step, split = _Subtraction(reading.recipe, columns), 2 + columns.count
    known, table = totals(step)
    if not (is_kept := table[0] > 1).any():
        raise nothing_to_compare()
    step, table = replace(step, known=(known := known.filter(is_kept))), table[:, is_kept]
    pooled = None if is_kept.all() else columns.summed(table_of(step))
    means = np.ascontiguousarray(table[2:split] / table[1])
    summed = columns.summed(table_of(step := replace(step, means=(means,))))
    if (summed.selected_sums()[0].diagonal()[1:] < CANCELLED**2 * (means**2 @ table[1])).any():
        rest = np.ascontiguousarray(totals(step)[1][2:split] / table[1])
        summed = columns.summed(table_of(step := replace(step, means=(means, rest))))
    is_nested = bool((table[split::2] == -table[split + 1 :: 2]).all(axis=1).any())
    effects, free = np.sum(step.means, axis=0), np.zeros(len(known))
    return Demeaned(
        table_of(step), summed, pooled, [known], [effects], [free], [None], len(known), [is_nested]
    )
