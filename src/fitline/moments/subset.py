"""Some of a source's rows, for fitting a model again: without a fold, or where another model is complete."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from fitline.kernels.vector import Array
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.folds import Folds
from fitline.sources import Batch, ColumnType, Source, Wanted
from fitline.sources.memory.columns import Stored

T = TypeVar("T")


class Subset(Source):
    def __init__(self, whole: Source, keeps: Callable[[Batch, int], Array], needs: Wanted) -> None:
        """`keeps` is given a batch with the columns that it `needs`, and the number of rows before it."""
        super().__init__(whole.names, whole.options)
        self._whole, self._keeps, self._needs = whole, keeps, needs
        self.in_memory, self.named, self.paths = whole.in_memory, whole.named, whole.paths

    def parts(self, name: str) -> Iterator[Stored]:
        return self._whole.parts(name)

    def column_type(self, name: str) -> ColumnType:
        return self._whole.column_type(name)

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        first = 0
        for batch in self._whole.batches({**self._needs, **wanted}):
            yield batch.take(np.flatnonzero(self._keeps(batch, first)))
            first += batch.n_rows

    def fold(self, wanted: Wanted, summarise: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        keeps = self._keeps
        return self._whole.fold_numbered(
            {**self._needs, **wanted},
            lambda batch, first: summarise(batch.take(np.flatnonzero(keeps(batch, first)))),
            merge,
        )


def without_fold(source: Source, folds: Folds, fold: int) -> Source:
    return Subset(source, lambda batch, first: folds.of_rows(first, first + batch.n_rows) != fold, {})


def used_by(fitted: FittedRows) -> Source:
    reading = fitted.reading()
    recipe = reading.recipe
    return Subset(fitted.source, lambda batch, _: recipe.rows(batch).used(), reading.wanted)
