"""Folds for cross-validation, and one pass that summarises each of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fitline.errors import DataError
from fitline.kernels.products import EXACT, ROUGH
from fitline.kernels.program import address_of
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.moments.merging import in_scaling, merge
from fitline.moments.reading import Reading
from fitline.moments.rows import Rows
from fitline.moments.summary import Moments, Tally, summarise
from fitline.sources import Batch, Numbers

T = TypeVar("T")

# A piece is sorted into folds while it is in the cache. With fewer values, the calls would cost more than the work.
VALUES_AT_A_TIME = 1 << 22
# A variance below this share of the mean square that it was taken from is rounding error.
ROUNDING = 1e-13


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
        return rotations[draws].ravel()[skipped : skipped + stop - start]


def _mixed(counters: Array) -> Array:
    """SplitMix64 (Steele, Lea and Flood 2014), which gives any place in its sequence at once."""
    bits = (counters + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))  # type: ignore[no-any-return]


def by_fold(
    reading: Reading, folds: Folds, summarise: Callable[[Rows, int], T], merge: Callable[[T, T], T]
) -> list[T]:
    """One pass, with a result for each fold. `summarise` is given some rows, perhaps none, and their fold."""
    recipe, width = reading.recipe, len(reading.wanted)

    def merge_each(earlier: list[T], later: list[T]) -> list[T]:
        return list(map(merge, earlier, later))

    def summarise_batch(batch: Batch, first_row: int) -> list[T]:
        def summarise_fold(fold: int, places: Array) -> T:
            return recipe.fold(take(places), lambda rows, _: summarise(rows, fold), merge, len(places))

        def summarise_piece(start: int, stop: int) -> list[T]:
            numbers = folds.of_rows(first_row + start, first_row + stop)
            ends = np.bincount(numbers, minlength=folds.count).cumsum()
            places = np.split(start + np.argsort(numbers, kind="stable"), ends[:-1])
            return list(map(summarise_fold, range(folds.count), places))

        if folds.count == 1:
            return [recipe.fold(batch, lambda rows, _: summarise(rows, 0), merge, None)]
        take = _taker(batch)
        most = max(VALUES_AT_A_TIME // width, 16 * folds.count * width)
        return fold_range(
            batch.n_rows, summarise_piece, merge_each, fewest=most // 8, most=most, threaded=batch.threaded
        )

    return reading.source.fold_numbered(reading.wanted, summarise_batch, merge_each)


def _taker(batch: Batch) -> Callable[[Array], Batch]:
    """`batch.take`, which copies whole rows of a matrix at once, since its columns share each line of the cache."""
    views: dict[tuple[int, int, Any], list[tuple[int, str, Numbers]]] = {}
    for name, column in batch.columns.items():
        if (
            isinstance(column, Numbers)
            and column.missing is None
            and (values := column.values).base is not None
        ):
            key = id(values.base), values.strides[0], values.dtype
            views.setdefault(key, []).append((address_of(values), name, column))
    matrices = []
    for (_, stride, dtype), own in views.items():
        start, _, first = min(own)
        places = {name: divmod(address - start, dtype.itemsize) for address, name, _ in own}
        width = max(places.values())[0] + 1
        is_matrix = width * dtype.itemsize <= stride and not any(rest for _, rest in places.values())
        if is_matrix and 1 < width <= 2 * len(own):
            matrix = as_strided(
                first.values, (batch.n_rows, width), (stride, dtype.itemsize), writeable=False
            )
            matrices.append(
                (matrix, [(name, places[name][0], column.ticks_per_day) for _, name, column in own])
            )
    together = {name for _, columns in matrices for name, _, _ in columns}
    others = replace(batch, columns={name: c for name, c in batch.columns.items() if name not in together})

    def take(rows: Array) -> Batch:
        taken = others.take(rows)
        for matrix, columns in matrices:
            block = matrix.take(rows, axis=0) if matrix.flags.c_contiguous else matrix[rows]
            taken.columns.update(
                (name, Numbers(block[:, place], None, ticks)) for name, place, ticks in columns
            )
        return taken

    return take


def moments_by_fold(reading: Reading, folds: Folds, *, rough: bool = False) -> list[Moments]:
    """Each has its own levels and centring, which `merge` reconciles. `rough` sums in plain float64."""
    effort = ROUGH if rough else EXACT
    return by_fold(reading, folds, lambda rows, _: summarise(rows, effort=effort), merge)


def aligned_sums(parts: list[Moments], total: Moments) -> Array:
    """Each part's `sums_with_constant`, with the levels, centring and scaling of their total."""
    # A merge with no rows brings only levels.
    nothing, size = replace(total, tally=Tally(0, 0, 0, 0.0)), len(total.selection.names) + 2
    sums = np.zeros((len(parts), size, size))
    for own, part in zip(sums, parts, strict=True):
        if part.tally.n_rows:
            own[:] = sums_with_constant(in_scaling(merge(nothing, part), total.scaling), total)
    return sums


def sums_with_constant(moments: Moments, like: Moments | None = None) -> Array:
    """In float64, the scaled sums of products of the constant, the shifted columns of the model, and the response."""
    columns = np.append(0, (like or moments).selection.columns[0])
    return moments.sums[0][np.ix_(columns, columns)]  # type: ignore[no-any-return]


def means_and_covariances(sums: Array) -> tuple[Array, Array]:
    """From `sums_with_constant`, with divisor n. A column that varies only by rounding gets zeros."""
    means, products = sums[0, 1:] / sums[0, 0], sums[1:, 1:] / sums[0, 0]
    covariances = products - np.outer(means, means)
    varies = covariances.diagonal() > ROUNDING * products.diagonal()
    return means, covariances * np.outer(varies, varies)
