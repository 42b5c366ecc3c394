"""Folds for cross-validation, and one pass that summarises each of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fitline.errors import DataError
from fitline.kernels.products import EXACT, ROUGH
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.moments.merging import merge
from fitline.moments.reading import Reading
from fitline.moments.rows import Rows
from fitline.moments.summary import Moments, summarise
from fitline.sources import Batch

T = TypeVar("T")

# A piece is sorted into folds while it is in the cache. With fewer values, the calls would cost more than the work.
VALUES_AT_A_TIME = 1 << 22


@dataclass(frozen=True)
class Folds:
    """Each run of `count` rows gives one row to each fold, starting from a fold drawn at random.

    A row's fold depends only on the seed and its place in the data, so not on batches, threads or partitions.
    `given` has each row's fold instead, from 0.
    """

    count: int
    seed: int = 0
    given: Array | None = None

    def of_rows(self, start: int, stop: int) -> Array:
        """The fold of each of these rows."""
        if self.given is not None:
            if stop > len(self.given):
                raise DataError(f"There are folds for {len(self.given):,} rows, but the data has more.")
            return self.given[start:stop]
        first, skipped = divmod(start, self.count)
        runs = np.arange(first, -(-stop // self.count), dtype=np.uint64)
        draws = _mixed(runs + _mixed(np.array([self.seed % 2**64], np.uint64))) % np.uint64(self.count)
        folds = np.arange(2 * self.count, dtype=np.min_scalar_type(2 * self.count)) % self.count
        rotations = np.lib.stride_tricks.sliding_window_view(folds, self.count)
        return rotations[draws].ravel()[skipped : skipped + stop - start]  # type: ignore[no-any-return]


def _mixed(counters: Array) -> Array:
    """SplitMix64 (Steele, Lea and Flood 2014), which gives any place in its sequence at once."""
    bits = (counters + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def by_fold(
    reading: Reading, folds: Folds, summarise: Callable[[Rows, int], T], merge: Callable[[T, T], T]
) -> list[T]:
    """One pass, with a result for each fold. `summarise` is given some rows, perhaps none, and their fold."""
    recipe, width = reading.recipe, len(reading.wanted)

    def merge_each(earlier: list[T], later: list[T]) -> list[T]:
        return list(map(merge, earlier, later))

    def summarise_batch(batch: Batch, first_row: int) -> list[T]:
        def summarise_piece(start: int, stop: int) -> list[T]:
            numbers = folds.of_rows(first_row + start, first_row + stop)
            ends = np.bincount(numbers, minlength=folds.count).cumsum()
            places = np.split(start + np.argsort(numbers, kind="stable"), ends[:-1])
            return [summarise(recipe.rows(_take(batch, own)), fold) for fold, own in enumerate(places)]

        most = max(VALUES_AT_A_TIME // width, 16 * folds.count * width)
        return fold_range(
            batch.n_rows, summarise_piece, merge_each, fewest=most // 8, most=most, threaded=batch.threaded
        )

    first_row, total = 0, None
    for batch in reading.source.batches(reading.wanted):
        found = summarise_batch(batch, first_row)
        total = found if total is None else merge_each(total, found)
        first_row += batch.n_rows
    assert total is not None
    return total


def _take(batch: Batch, rows: Array) -> Batch:
    columns = {name: column.take(rows) for name, column in batch.columns.items()}
    return Batch(columns, len(rows), lambda row: batch.locate(int(rows[row])), False, batch.notes)


def moments_by_fold(reading: Reading, folds: Folds, *, rough: bool = False) -> list[Moments]:
    """Each has its own levels and centring, which `merge` reconciles. `rough` sums in plain float64."""
    effort = ROUGH if rough else EXACT
    return by_fold(reading, folds, lambda rows, _: summarise(rows, effort=effort), merge)
