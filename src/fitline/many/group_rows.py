"""A table's rows in order of group, so that each group can be handed to a verb as data of its own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import cast

import numpy as np

from fitline.errors import FitlineError
from fitline.kernels.vector import Array
from fitline.many.held_rows import joined_numbers, locate_among, numbered_rows
from fitline.many.key_columns import declared_orders, joined_orders
from fitline.many.responses import missing_value
from fitline.moments.levels import Levels
from fitline.moments.rows import as_floats, recoded
from fitline.moments.summary import data_changed
from fitline.sources import Batch, Column, ColumnType, Labels, Numbers, Request, Role, Source, Wanted
from fitline.sources.memory.columns import Stored


class SortedColumns:
    """Only a verb knows which columns it needs, so each is read when it is first wanted, and then held."""

    def __init__(self, whole: Source, by: Mapping[str, Role], refuses_missing: bool) -> None:
        self.whole, self._refuses_missing = whole, refuses_missing
        self._batches = list(whole.batches(by))
        codes, self.keys = numbered_rows(self._batches, list(by))
        self.declared = reduce(joined_orders, (declared_orders(batch, list(by)) for batch in self._batches))
        self.order = np.argsort(codes, kind="stable")
        # Group g is the rows from edges[g] up to edges[g + 1].
        self.edges: Array = np.append(0, np.cumsum(np.bincount(codes, minlength=len(self.keys))))
        # A table that cannot be read is not the fault of the group that asked for it.
        self.reading_error: FitlineError | None = None
        self._held: dict[tuple[str, Request], Column] = {}

    def locate(self, row: int) -> str:
        return locate_among(self._batches, int(self.order[row]))

    def columns(self, wanted: Wanted) -> dict[str, Column]:
        requests = {name: self.whole.request(name, how) for name, how in wanted.items()}
        if new := {name: request for name, request in requests.items() if (name, request) not in self._held}:
            try:
                self._read(new)
            except FitlineError as error:
                self.reading_error = error
                raise
        return {name: self._held[name, request] for name, request in requests.items()}

    def _read(self, requests: Mapping[str, Request]) -> None:
        # A key may be numbers in one batch and labels in the next, which could not be joined.
        wanted = {
            name: Request("label" if role == "key" else role, kind) for name, (role, kind) in requests.items()
        }
        batches = list(self.whole.batches(wanted))
        if sum(batch.n_rows for batch in batches) != len(self.order):
            raise data_changed()
        for name, request in requests.items():
            column = _joined([batch.columns[name] for batch in batches])
            if self._refuses_missing:
                gaps = column.codes < 0 if isinstance(column, Labels) else np.isnan(as_floats(column))
                if gaps.any():
                    raise missing_value(repr(name), locate_among(batches, int(gaps.argmax())))
            self._held[name, request] = column.take(self.order)


def _joined(parts: Sequence[Column]) -> Column:
    if not isinstance(parts[0], Labels):
        return joined_numbers(cast(Sequence[Numbers], parts))
    labels = cast(Sequence[Labels], parts)
    levels = reduce(
        Levels.joined, (Levels(part.levels, part.levels if part.declared else ()) for part in labels)
    )
    values = Levels(levels.declared or levels.values)  # type: ignore[arg-type]
    codes = np.concatenate([recoded(part, values) for part in labels])
    return Labels(codes, values.values, bool(levels.declared))


class SortedRows(Source):
    """Some consecutive rows of the sorted table. `hidden` are the columns that `.` leaves out."""

    in_memory = True
    n_rows: int

    def __init__(self, table: SortedColumns, start: int, stop: int, hidden: frozenset[str]) -> None:
        super().__init__(table.whole.names, {})
        self._table, self._start, self.n_rows, self.row_labels = table, start, stop - start, hidden

    def parts(self, name: str) -> Iterator[Stored]:
        return self._table.whole.parts(name)

    def column_type(self, name: str) -> ColumnType:
        return self._table.whole.column_type(name)

    def code_like_cell(self, name: str) -> str | None:
        return self._table.whole.code_like_cell(name)

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        table, rows = self._table, slice(self._start, self._start + self.n_rows)
        columns = {name: column.take(rows) for name, column in table.columns(wanted).items()}
        yield Batch(columns, self.n_rows, lambda row: table.locate(rows.start + row))
