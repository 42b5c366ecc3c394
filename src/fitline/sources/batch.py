"""The one shape that all data takes on its way in: batches of named columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fitline.sources.schema import Schema

Level: TypeAlias = str | int | float | bool
# Says where a row is in the user's terms, such as "line 12 of sales.csv".
Locate: TypeAlias = Callable[[int], str]


@dataclass(slots=True)
class Numbers:
    """A numeric, boolean or date column.

    `values` is 1-D, native-endian, of any stride, and a view of the user's memory where possible. Its dtype
    is float64, float32, bool or any integer. A missing float is NaN; other dtypes mark theirs in `missing`.
    A date column holds integer ticks since 1970-01-01 UTC, and `ticks_per_day` is 0 for all others.
    """

    values: NDArray[Any]
    missing: NDArray[Any] | None = None
    ticks_per_day: int = 0

    def take(self, rows: slice | NDArray[Any]) -> Numbers:
        missing = None if self.missing is None else self.missing[rows]
        return Numbers(self.values[rows], missing, self.ticks_per_day)

    def with_missing(self, missing: NDArray[Any]) -> Numbers:
        if not missing.any():
            return self
        if self.values.dtype.kind == "f":
            return Numbers(np.where(missing, np.nan, self.values))
        return Numbers(
            self.values, missing if self.missing is None else missing | self.missing, self.ticks_per_day
        )


@dataclass(slots=True)
class Labels:
    """A column of categories: int32 `codes` into `levels`, and -1 where missing.

    Each batch has its own `levels`, all distinct, and some may be unused. They are in no particular order
    unless `declared` says that the user chose it.
    """

    codes: NDArray[Any]
    levels: tuple[Level, ...]
    declared: bool = False

    def take(self, rows: slice | NDArray[Any]) -> Labels:
        return Labels(self.codes[rows], self.levels, self.declared)

    def to_list(self) -> list[Level | None]:
        with_missing = (*self.levels, None)
        return [with_missing[code] for code in self.codes.tolist()]


Column: TypeAlias = Numbers | Labels


def row_number(row: int) -> str:
    return f"row {row} (counting from 0)"


@dataclass(slots=True)
class Batch:
    """Consecutive rows of a source.

    `threaded` is false where the source already keeps the cores busy with other batches.
    `notes` are sentences for the fit, and `findings` is what the rows so far have settled of the schema.
    """

    columns: dict[str, Column]
    n_rows: int
    locate: Locate = row_number
    threaded: bool = True
    notes: tuple[str, ...] = ()
    findings: Schema = ()

    def take(self, rows: NDArray[Any]) -> Batch:
        columns, locate = {name: column.take(rows) for name, column in self.columns.items()}, self.locate
        return Batch(columns, len(rows), lambda row: locate(int(rows[row])), False, self.notes, self.findings)

    def slice(self, start: int, stop: int) -> Batch:
        rows = slice(start, stop)
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        locate = self.locate
        return Batch(
            columns, stop - start, lambda row: locate(start + row), self.threaded, self.notes, self.findings
        )
