"""Absorbing any number of factors, with the model's columns and the rows' levels held in memory."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import polars as pl

from fitline.errors import DataError
from fitline.estimators.absorbed import levels, structure
from fitline.estimators.absorbed.columns import Columns, Demeaned, Extra, Prepared
from fitline.estimators.absorbed.demeaning import Demeaner, Groups
from fitline.kernels.absorb import count_levels
from fitline.kernels.vector import Array
from fitline.moments.reading import CACHED_ROWS, Reading
from fitline.moments.rows import Rows
from fitline.moments.summary import Moments, data_changed
from fitline.sources import Source


@dataclass
class Factor:
    levels: pl.Series
    codes: Array

    @cached_property
    def counts(self) -> Array:
        return count_levels(self.codes, len(self.levels))

    def without_empty_levels(self) -> Factor:
        if (is_used := self.counts > 0).all():
            return self
        places = np.cumsum(is_used, dtype=np.int32) - 1
        return Factor(self.levels.filter(is_used), places[self.codes])


class Panel:
    """The rows that can be used."""

    def __init__(
        self, reading: Reading, columns: Columns, n_rows: int, offset: Callable[[Rows], Array] | None = None
    ) -> None:
        """`offset` gives one more column, which follows the response."""
        self._design = reading.recipe.design
        absorbed = self._design.plan.absorbed
        matrix, done = np.empty((columns.count + (offset is not None), n_rows)), 0
        extras: list[Extra] = []
        coded: list[list[tuple[Array, pl.Series]]] = [[] for _ in absorbed]

        def find_used(rows: Rows, _: int) -> list[Array]:
            return [rows.used()]

        for batch in reading.source.batches(reading.wanted):
            is_whole = reading.source.n_rows == n_rows
            used = (
                None
                if is_whole
                else np.concatenate(reading.recipe.fold(batch, find_used, operator.add, CACHED_ROWS))
            )
            if used is not None and not used.all():
                batch = batch.take(np.flatnonzero(used))
            if done + batch.n_rows > n_rows:
                raise data_changed()

            def fill(rows: Rows, start: int, done: int = done) -> list[Extra]:
                columns.project.fill(rows, matrix, done + start)
                if offset is not None:
                    matrix[-1, done + start :][: rows.n_rows] = offset(rows)
                return [Extra.of(rows)]

            extras += reading.recipe.fold(batch, fill, operator.add, CACHED_ROWS)
            done += batch.n_rows
            for parts, names in zip(coded, absorbed, strict=True):
                parts.append(levels.levels_in(batch, names))
        if done < n_rows:
            raise data_changed()
        self.columns, self.values, self._extra = columns, list(matrix), joined(extras)
        self.factors = [_factor(coded.pop(0)) for _ in absorbed]

    @property
    def n_rows(self) -> int:
        return len(self.values[0])

    @property
    def extra(self) -> Extra:
        return self._extra.with_factors(self._design, [factor.codes for factor in self.factors])

    def table(self) -> Source:
        values = self.values[: self.columns.count]
        return Prepared(self.columns.design.roles, [self.columns.batch(values, self.extra)])

    def drop_singletons(self) -> None:
        if any((factor.counts == 1).any() for factor in self.factors):
            repeated = None if self._extra.counts is None else self._extra.counts > 1
            self.keep(structure.not_singletons([(f.codes, f.counts) for f in self.factors], repeated))

    def keep(self, rows: Array) -> None:
        if not (count := np.count_nonzero(rows)):
            raise nothing_to_compare()
        for place, values in enumerate(self.values):
            values[:count] = values[rows]
            self.values[place] = values[:count]
        self._extra = self._extra.mapped(lambda own: own[rows])
        self.factors = [Factor(f.levels, f.codes[rows]).without_empty_levels() for f in self.factors]


class Grouped:
    """A panel's factors, ready to solve for: the largest first, and without any that a finer one is nested in."""

    def __init__(self, panel: Panel) -> None:
        factors, clusters = panel.factors, panel.extra.clusters
        self._levels = [factor.levels for factor in factors]
        self._nested = [
            any(
                own is f.codes or structure.parents(f.codes, len(f.levels), own) is not None
                for own in clusters
            )
            for f in factors
        ]
        self._solved: list[int] = []
        self._redundant: dict[int, tuple[int, Array]] = {}
        for place in sorted(range(len(factors)), key=lambda place: -len(factors[place].levels)):
            for finer in self._solved:
                parents = structure.parents(
                    factors[finer].codes, len(self._levels[finer]), factors[place].codes
                )
                if parents is not None:
                    self._redundant[place] = finer, parents
                    break
            else:
                self._solved.append(place)
        counts = [factors[place].counts for place in self._solved]
        self._starts = dict(zip(self._solved, accumulate(map(len, counts), initial=0), strict=False))
        codes = np.empty((len(counts), panel.n_rows), np.int32)
        for row, (place, start) in zip(codes, self._starts.items(), strict=True):
            factors[place].codes = np.add(
                factors[place].codes, start, out=row
            )  # still keys, if they are clusters
        self.unweighted = Demeaner(Groups(codes, counts))

    def demeaner(self, weights: Array | None) -> Demeaner:
        unweighted = self.unweighted
        return (
            unweighted
            if weights is None
            else Demeaner(unweighted.groups, weights, tangled=unweighted.tangled)
        )

    def demeaned(self, table: Source, summed: Moments, pooled: Moments | None, effects: Array) -> Demeaned:
        random = np.random.default_rng(0)
        rank, sets, free = structure.identified(self.unweighted, random)
        by_factor = self._by_factor(free)
        for place, (finer, parents) in self._redundant.items():
            by_factor[place] = random.standard_normal(len(self._levels[place]))
            by_factor[finer] -= by_factor[place][parents]
        pair = self._solved[:2] if len(self._solved) > 1 else []
        own_sets = [own if place in pair else None for place, own in enumerate(self._by_factor(sets))]
        return Demeaned(
            table,
            summed,
            pooled,
            self._levels,
            self._by_factor(effects),
            by_factor,
            own_sets,
            rank,
            self._nested,
        )

    def _by_factor(self, values: Array) -> list[Array]:
        return [
            values[..., self._starts[place] :][..., : len(own)]
            if place in self._starts
            else np.zeros((*values.shape[:-1], len(own)))
            for place, own in enumerate(self._levels)
        ]


def demean(panel: Panel) -> Demeaned:
    n_rows, columns = panel.n_rows, panel.columns
    panel.drop_singletons()
    grouped, table = Grouped(panel), panel.table()
    pooled = columns.summed(table) if panel.n_rows < n_rows else None
    effects = grouped.demeaner(columns.multipliers(panel.extra)).remove(panel.values)
    return grouped.demeaned(table, columns.summed(table), pooled, effects)


def nothing_to_compare() -> DataError:
    return DataError(
        "The absorbed effects fit every row exactly, so nothing is left to compare. Absorb factors whose levels "
        "have several rows each."
    )


def joined(parts: Sequence[Extra]) -> Extra:
    weights, counts, clusters = zip(*parts, strict=True)
    return Extra(
        None if weights[0] is None else np.concatenate(weights),
        None if counts[0] is None else np.concatenate(counts),
        list(map(np.concatenate, zip(*clusters, strict=True))),
    )


def _factor(parts: list[tuple[Array, pl.Series]]) -> Factor:
    """From each batch's own codes and levels."""
    known = levels.united([own for _, own in parts])
    codes = [found if own.equals(known) else levels.places(known, own)[found] for found, own in parts]
    return Factor(known, codes[0] if len(codes) == 1 else np.concatenate(codes)).without_empty_levels()
