"""All of a fit's rows in memory, along orthonormal columns, for estimators that rank their residuals."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.errors import DataError
from fitline.estimators.orthonormal import FirstLook, Orthonormal
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows, as_floats
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments, data_changed
from fitline.sources import Source
from fitline.sources.batch import Locate

MOST_CELLS = 250_000_000  # 2 GB
CELLS_AT_A_TIME = 1 << 18
# A response is held to this many typical deviations, so that its square is finite. No fit can tell the difference.
FARTHEST = 1e100


@dataclass(frozen=True)
class HeldRows:
    x: Array  # a row for each direction, and a column for each row of data
    y: Array  # less the centre, over the unit
    counts: Array

    @property
    def rank(self) -> int:
        return len(self.x)

    def take(self, rows: Array) -> HeldRows:
        return HeldRows(self.x.take(rows, axis=1), self.y[rows], self.counts[rows])

    def total(self, measure: Callable[[slice], Any]) -> Any:
        """The sum of `measure` over pieces of the rows, which are spread over the threads."""
        most = max(CELLS_AT_A_TIME // self.rank, 1024)
        return fold_range(
            len(self.y), lambda start, stop: measure(slice(start, stop)), operator.add, fewest=most, most=most
        )

    def each(self, measure: Callable[[slice], Array]) -> Array:
        """A value for each row, worked out in pieces."""
        out = np.empty(len(self.y))

        def fill(piece: slice) -> int:
            out[piece] = measure(piece)
            return 0

        self.total(fill)
        return out

    def fitted(self, parameters: Array) -> Array:
        return self.each(lambda piece: parameters @ self.x[:, piece])

    def residuals(self, parameters: Array) -> Array:
        return self.each(lambda piece: self.y[piece] - parameters @ self.x[:, piece])

    def sum_of(self, factors: Callable[[slice], Array]) -> Array:
        """Σ count · factor · x."""
        return self.total(lambda piece: self.x[:, piece] @ (factors(piece) * self.counts[piece]))  # type: ignore[no-any-return]

    def gram(self, factors: Callable[[slice], Array]) -> Array:
        """Σ count · factor · x xᵀ."""

        def add_up(piece: slice) -> Array:
            return (self.x[:, piece] * (factors(piece) * self.counts[piece])) @ self.x[:, piece].T  # type: ignore[no-any-return]

        return self.total(add_up)  # type: ignore[no-any-return]

    def squared_lengths(self) -> Array:
        """Each row's leverage, times the number of observations."""
        return self.each(lambda piece: np.einsum("ji,ji->i", self.x[:, piece], self.x[:, piece]))


@dataclass(frozen=True)
class Gathered:
    rows: HeldRows
    basis: Orthonormal
    weights: Array | None  # over their mean
    places: Array  # of the held rows among all that were read
    batches: list[tuple[int, Locate]]  # each one's first place

    def weighted_rows(self) -> HeldRows:
        """With the weights taken into the counts."""
        return (
            self.rows if self.weights is None else replace(self.rows, counts=self.rows.counts * self.weights)
        )

    def locate(self, place: int) -> str:
        first, locate = next(batch for batch in reversed(self.batches) if batch[0] <= place)
        return locate(place - first)


def gather(source: Source, look: FirstLook, solution: Solution, purpose: str) -> Gathered:
    data, rank = look.data, solution.rank
    if not rank:
        raise DataError(f"{purpose} needs a term that is not zero in every row.")
    if data.tally.n_rows * (rank + 3) > MOST_CELLS:
        raise DataError(
            f"{purpose} must hold all its rows in memory, and {data.tally.n_rows:,} rows of {rank:,} terms are past "
            f"its limit of {MOST_CELLS * 8 / 1e9:g} GB. Fit a sample of the rows, or choose some with where=."
        )
    centre, spread = look.typical(-1)
    if not data.design.plan.intercept:
        centre, spread = 0.0, max(spread, abs(centre))
    basis = Orthonormal(solution, centre, 2.0 ** (math.frexp(spread or abs(centre) or 1.0)[1] - 1))
    return hold(source, data, basis)


def hold(source: Source, data: Moments, basis: Orthonormal) -> Gathered:
    rank, centre, mean_weight = basis.solution.rank, basis.centre, data.total_weight / data.tally.n

    def fill(rows: Rows, out: Array, first: int) -> None:
        basis.columns(rows, out[:rank], first)
        y, counts, weights = out[rank:, first : first + rows.n_rows]
        with np.errstate(over="ignore"):
            np.clip((as_floats(rows.variables[-1]) - centre) / basis.unit, -FARTHEST, FARTHEST, out=y)
        counts[:] = 1.0 if rows.counts is None else rows.counts
        if rows.weights is not None:
            weights[:] = rows.weights / mean_weight
        if data.tally.n_dropped or rows.multipliers:
            counts[~rows.used()] = 0.0

    reading, n_read = Reading.of(source, data.design, data.levels), 0
    parts, places, batches = [], [], []
    for batch in source.batches(reading.wanted):
        part = reading.fill_batch(batch, rank + 3, fill, rows_at_a_time(1))
        used = np.flatnonzero(part[rank + 1])
        parts.append(part if len(used) == batch.n_rows else part.take(used, axis=1))
        places.append(used + n_read)
        batches.append((n_read, batch.locate))
        n_read += batch.n_rows
    table = parts[0] if len(parts) == 1 else np.hstack(parts)
    if table.shape[1] != data.tally.n_rows:
        raise data_changed()
    weights = None if data.design.weights is None else table[-1]
    return Gathered(
        HeldRows(table[:rank], table[rank], table[rank + 1]), basis, weights, np.hstack(places), batches
    )
