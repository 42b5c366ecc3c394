"""A model's design columns, written out so that effects can be taken from them, and then read as a table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from fitline.formula import plan_of_columns
from fitline.kernels import matrices
from fitline.kernels.vector import Array
from fitline.moments.clusters import cluster_keys
from fitline.moments.derived import unscaled_moments
from fitline.moments.design import Design
from fitline.moments.merging import merge
from fitline.moments.projection import Combination, Projection
from fitline.moments.reading import Reading
from fitline.moments.rows import Rows
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments
from fitline.sources import Batch, Column, Kind, Numbers, Source, Wanted

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")


class Demeaned(NamedTuple):
    """What absorbing leaves. Each list has an item for each factor."""

    table: Source  # of the columns less their effects
    summed: Moments  # of that table
    pooled: Moments | None  # of the columns as they were, if any rows were dropped
    levels: list[pl.Series]
    effects: list[Array]  # a row for each column
    free: list[Array]  # a combination of effects that adds up to zero in every row
    sets: list[Array | None]  # each level's connected set, for the two largest factors
    rank: int  # of the dummy columns
    nested: list[bool]  # whether in one of the clusters


class Columns:
    """The selected columns but the constant, scaled as in their moments, with the response last."""

    def __init__(self, pooled: Solution, *, reweighted: bool = False) -> None:
        """`reweighted` says that the rows will have weights, even if they were given none."""
        moments, design = pooled.moments, pooled.moments.design
        self.count, self._weight_exponent = len(moments.exponents) - 1, moments.weight_exponent
        # Subtracting its origin might round a column of floats, and its effects take any origin out.
        self.origins = np.zeros(self.count + 1)
        self.origins[-1] = -moments.shifts[-1]
        for column, term in enumerate(moments.selection.terms):
            if not term.factors and [power for _, power in term.powers] == [1]:
                variable = term.powers[0][0]
                self.origins[column] = -moments.shifts[1 + variable] * bool(moments.roundoff[variable])
        rows = np.eye(self.count + 1)[1:]
        rows[:, 0] = self.origins[1:]
        self.project = Projection(
            pooled, Combination(matrices.widened(rows), np.ones(self.count), rough=not self.origins.any())
        )

        self._names = tuple(f"(column {place})" for place in range(self.count))
        kinds: tuple[Kind, ...] = tuple("number" for _ in self._names)
        self.design = Design(
            plan_of_columns(self._names[:-1], kinds[:-1], self._names[-1], 1, True),
            kinds,
            weights="(weights)" if design.weights or reweighted else None,
            counts=design.counts and "(counts)",
            clusters=design.clusters,
        )

    def batch(self, values: Sequence[Array], extra: Extra) -> Batch:
        """As `design` reads it."""
        named = {
            **dict(zip(self._names, values, strict=True)),
            "(weights)": extra.weights,
            "(counts)": extra.counts,
        }
        named |= dict(zip(self.design.clusters, extra.clusters, strict=True))
        columns: dict[str, Column] = {name: Numbers(own) for name, own in named.items() if own is not None}
        return Batch(columns, len(values[0]))

    def summed(self, table: Source, *, rough: bool = False) -> Moments:
        """`rough` sums in plain float64."""
        return Reading.of(table, self.design).fold(
            partial(unscaled_moments, weight_exponent=self._weight_exponent, rough=rough), merge
        )

    def multipliers(self, extra: Extra) -> Array | None:
        """Each row's weight times its count, scaled as in the moments."""
        given = [own for own in (extra.weights, extra.counts) if own is not None]
        if not given:
            return None
        scaled: Array = np.ldexp(given[0], -2 * exponent) if (exponent := self._weight_exponent) else given[0]
        return scaled if len(given) == 1 else scaled * given[1]


class Extra(NamedTuple):
    """What rows have besides their columns and levels."""

    weights: Array | None
    counts: Array | None
    clusters: list[Array]

    @staticmethod
    def of(rows: Rows) -> Extra:
        """Without the clusters that are absorbed factors, which share those factors' codes."""
        names = [name for name in rows.design.clusters if (name,) not in rows.design.plan.absorbed]
        return Extra(
            rows.weights, rows.counts, [cluster_keys([rows.batch.columns[name]])[0] for name in names]
        )

    def with_factors(self, design: Design, codes: Sequence[Array]) -> Extra:
        others, shared = iter(self.clusters), dict(zip(design.plan.absorbed, codes, strict=True))
        return self._replace(
            clusters=[shared[name,] if (name,) in shared else next(others) for name in design.clusters]
        )

    def mapped(self, change: Callable[[Array], Array]) -> Extra:
        weights, counts = (None if own is None else change(own) for own in (self.weights, self.counts))
        return Extra(weights, counts, list(map(change, self.clusters)))


class Prepared(Source):
    """Batches that have been read already, whatever is asked of them."""

    def __init__(self, names: Iterable[str], batches: list[Batch]) -> None:
        super().__init__(tuple(names), {})
        self.held, self.n_rows = batches, sum(batch.n_rows for batch in batches)

    def parts(self, name: str) -> Iterator[Any]:
        return (batch.columns[name] for batch in self.held)

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        return iter(self.held)


class Converted(Prepared):
    """Batches that are made from another source's on each pass, wherever that one is read."""

    def __init__(self, names: Iterable[str], reading: Reading, convert: Callable[[Batch], Batch]) -> None:
        super().__init__(names, [])
        self._reading, self._convert, self.n_rows = reading, convert, None

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        return map(self._convert, self._reading.source.batches(self._reading.wanted))

    def fold(self, wanted: Wanted, summarise: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        convert = self._convert
        return self._reading.source.fold(self._reading.wanted, lambda batch: summarise(convert(batch)), merge)
