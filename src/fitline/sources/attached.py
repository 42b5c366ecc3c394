"""Per-row arrays, such as weights, set beside the columns of any source."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.errors import DataError
from fitline.sources.batch import Batch, row_number
from fitline.sources.frames import Table, length_of, shared_index
from fitline.sources.memory.columns import Stored
from fitline.sources.schema import ColumnType
from fitline.sources.source import Source, Wanted
from fitline.sources.text.spelling import quoted


def with_columns(source: Source, columns: Mapping[str, Any]) -> Source:
    """`source` with more columns, each of one value per row, or a scalar for all rows."""
    if hasattr(source, "with_columns"):  # its rows are partitioned or selected, and the columns must be too
        return source.with_columns(columns)  # type: ignore[no-any-return]
    return _Attached(source, columns) if columns else source


class _Attached(Source):
    def __init__(self, source: Source, columns: Mapping[str, Any]) -> None:
        self._source = source
        self._lengths = {name: length_of(values, name) for name, values in columns.items()}
        own = {name: np.atleast_1d(v) if self._lengths[name] is None else v for name, v in columns.items()}
        self._own = Table(own, 0)
        super().__init__((*(name for name in source.names if name not in columns), *columns), source.options)
        self.rereadable, self.in_memory = source.rereadable, source.in_memory
        self.named, self.paths, self.n_rows = source.named, source.paths, source.n_rows
        self.index, self.row_labels = source.index, source.row_labels
        if source.n_rows is not None:
            self._check_lengths(source.n_rows, complete=True)
        for name, values in columns.items():
            self.index = shared_index(self.index, values, name)

    def _holder(self, name: str) -> Source:
        return self._own if name in self._lengths else self._source

    def parts(self, name: str) -> Iterator[Stored]:
        return self._holder(name).parts(name)

    def column_type(self, name: str) -> ColumnType:
        return self._holder(name).column_type(name)

    def code_like_cell(self, name: str) -> str | None:
        return self._holder(name).code_like_cell(name)

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        own = self._own.batch({name: wanted[name] for name in self._lengths if name in wanted}, row_number)
        start = 0
        for batch in self._source.batches({name: wanted[name] for name in wanted if name not in own.columns}):
            stop = start + batch.n_rows
            self._check_lengths(stop, complete=False)
            columns = dict(batch.columns)
            for name, column in own.columns.items():
                is_scalar = self._lengths[name] is None
                columns[name] = column.take(np.zeros(batch.n_rows, int) if is_scalar else slice(start, stop))
            notes, findings = batch.notes + own.notes, batch.findings + own.findings
            yield replace(batch, columns=columns, notes=notes, findings=findings)
            start = stop
        self._check_lengths(start, complete=True)

    def table(self, columns: Mapping[str, Any], *, per_row: bool) -> Any:
        return self._source.table(columns, per_row=per_row)

    def _check_lengths(self, n_rows: int, *, complete: bool) -> None:
        for name, length in self._lengths.items():
            if length is not None and (length < n_rows or (complete and length > n_rows)):
                raise DataError(
                    f"{quoted(name)} has {length} values but the data has {'' if complete else 'at least '}"
                    f"{n_rows} rows. They must have the same length."
                )
