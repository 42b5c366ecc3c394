"""Tables that are already in memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.errors import DataError
from fitline.sources.batch import Batch, Column, Numbers, row_number
from fitline.sources.memory.columns import Stored, in_role, is_instance, is_ready, kind_of, store
from fitline.sources.options import ReadOptions
from fitline.sources.source import Kind, Role, Source
from fitline.sources.text.cells import CellReader, Locate
from fitline.sources.text.spelling import quoted

if TYPE_CHECKING:
    import polars as pl

# Chunks shorter than this on average are cheaper to join than to fit one by one.
_WORTHWHILE_CHUNK = 50_000


class Table(Source):
    """Named columns of equal length, each coerced only when it is wanted."""

    in_memory = True
    n_rows: int

    def __init__(
        self, columns: Mapping[str, Any], n_rows: int, index: Any = None, options: ReadOptions | None = None
    ) -> None:
        self.columns = columns
        self.names = tuple(columns)
        self.n_rows = n_rows
        self.index = index
        self._options = options or {}
        self._readers: dict[str, CellReader] = {}
        # What `kind` had to convert waits here for the next pass; later passes see the user's data afresh.
        self._converted: dict[str, Stored] = {}

    def kind(self, name: str) -> Kind:
        values = self._column(name)
        if is_ready(values):
            return "boolean" if values.dtype.kind == "b" else "number"
        if name not in self._converted:
            if self.n_rows >= _WORTHWHILE_CHUNK and _has_uniform_type(values):
                return kind_of(store(values[:0], name), self._reader(name))
            self._converted[name] = store(values, name)
        return kind_of(self._converted[name], self._reader(name))

    def batches(self, wanted: Mapping[str, Role]) -> Iterator[Batch]:
        if self.n_rows < 2 * _WORTHWHILE_CHUNK or not (bounds := self._chunk_bounds(wanted)):
            yield Batch({name: self._read(name, role) for name, role in wanted.items()}, self.n_rows)
            return
        chunked = {name for name in wanted if _has_uniform_type(self.columns[name])}
        whole = {name: self._read(name, role) for name, role in wanted.items() if name not in chunked}
        for start, stop in pairwise(bounds):
            locate = rows_from(start)
            columns = {
                name: in_role(store(self.columns[name][start:stop], name), role, self._reader(name), locate)
                if name in chunked
                else whole[name].take(slice(start, stop))
                for name, role in wanted.items()
            }
            yield Batch(columns, stop - start, locate)

    def frames(self, wanted: Mapping[str, Role]) -> Iterator[tuple[pl.DataFrame, Batch]]:
        frame, start = as_frame(self.columns), 0
        for batch in self.batches(wanted):
            yield frame.slice(start, batch.n_rows), batch
            start += batch.n_rows

    def table(self, columns: Mapping[str, Any], *, per_row: bool) -> Any:
        if self.index is None:
            return super().table(columns, per_row=per_row)
        import pandas as pd

        plain = {
            name: v.to_numpy(writable=True) if is_instance(v, "polars", "Series") else v
            for name, v in columns.items()
        }
        return pd.DataFrame(plain, index=self.index if per_row else None, copy=False)

    def stored(self, name: str) -> Stored:
        converted = self._converted.pop(name, None)
        return store(self._column(name), name) if converted is None else converted

    def _column(self, name: str) -> Any:
        try:
            return self.columns[name]
        except KeyError:
            raise no_such_column(name, self.names, "The data") from None

    def _read(self, name: str, role: Role) -> Column:
        if role in ("auto", "number") and is_ready(values := self._column(name)):
            return Numbers(values)
        return in_role(self.stored(name), role, self._reader(name), row_number)

    def _reader(self, name: str) -> CellReader:
        if name not in self._readers:
            self._readers[name] = CellReader(name, self._options)
        return self._readers[name]

    def _chunk_bounds(self, names: Iterable[str]) -> list[int]:
        """Where to cut so that no polars or Arrow column is copied; empty if one batch will do."""
        bounds = {0, self.n_rows}
        for name in names:
            values = self._column(name)
            if _has_uniform_type(values):
                chunks = (
                    values.get_chunks() if hasattr(values, "get_chunks") else getattr(values, "chunks", ())
                )
                bounds.update(accumulate(map(len, chunks)))
        return sorted(bounds) if 2 < len(bounds) <= self.n_rows // _WORTHWHILE_CHUNK + 1 else []


def _has_uniform_type(values: Any) -> bool:
    """Whether this is a polars or Arrow column whose type alone says how every part of it is read."""
    if is_instance(values, "polars", "Series"):
        return bool(values.dtype.is_numeric() or values.dtype.is_temporal())
    if is_instance(values, "pyarrow", "ChunkedArray"):
        return str(values.type).startswith(("double", "float", "int", "uint", "timestamp", "date"))
    return False


class _FrameColumns(Mapping[str, Any]):
    """A frame's columns by name, fetched only on demand: pandas takes microseconds over each."""

    def __init__(self, frame: Any, labels: Sequence[object], getter: str) -> None:
        self._frame, self._getter = frame, getter
        self._positions = {name: position for position, name in enumerate(unique_names(labels))}

    def __getitem__(self, name: str) -> Any:
        return getattr(self._frame, self._getter)(self._positions[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)


def as_table(data: Any, options: ReadOptions | None = None) -> Table | None:
    """The table that `data` is, if it is one that is held in memory."""
    if isinstance(data, Mapping):
        return table_of_columns(dict(zip(unique_names(list(data)), data.values(), strict=True)), options)
    if is_instance(data, "pandas", "DataFrame"):
        # The shallow copy pins the columns' positions. `_get_column_array` skips building a Series.
        columns = _FrameColumns(data.copy(deep=False), data.columns.tolist(), "_get_column_array")
        return Table(columns, len(data), data.index, options)
    if is_instance(data, "polars", "DataFrame"):
        return Table(_FrameColumns(data.clone(), data.columns, "to_series"), data.height, None, options)
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return Table(_FrameColumns(data, data.schema.names, "column"), data.num_rows, None, options)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return table_of_columns({name: data[name] for name in data.dtype.names}, options)
    return None


def as_frame(columns: Mapping[str, Any]) -> pl.DataFrame:
    import polars as pl

    def series(values: Any) -> pl.Series:
        if is_instance(values, "pandas.api.extensions", "ExtensionArray"):
            values = values.to_numpy(object, na_value=None).tolist()
        made = pl.Series(values, strict=False)
        return made.cast(pl.String) if made.dtype == pl.Null else made

    return pl.DataFrame({name: series(values) for name, values in columns.items()})


def table_of_columns(columns: dict[str, Any], options: ReadOptions | None = None) -> Table:
    """Checks that the columns line up, and repeats each scalar down the rows."""
    lengths = {name: length_of(values, name) for name, values in columns.items()}
    first, n_rows = next(((name, n) for name, n in lengths.items() if n is not None), ("", 1))
    index = None
    for name, length in lengths.items():
        if length is None:
            columns[name] = repeated(columns[name], n_rows)
        elif length != n_rows:
            raise mismatched_lengths(first, n_rows, name, length)
        elif type(columns[name]) is not np.ndarray:
            index = shared_index(index, columns[name], name)
    return Table(columns, n_rows, index, options)


def length_of(values: Any, name: str) -> int | None:
    """The number of rows; None for a scalar."""
    if isinstance(values, str | bytes) or getattr(values, "ndim", 1) == 0:
        return None
    if hasattr(values, "__len__"):
        return len(values)
    if isinstance(values, Iterable):
        raise DataError(f"{quoted(name)} must be a list, array or series. Wrap it in list().")
    return None


def repeated(scalar: Any, n_rows: int) -> Any:
    if isinstance(scalar, float | int | np.generic | np.ndarray):
        return np.broadcast_to(scalar, n_rows)
    return [scalar] * n_rows


def shared_index(index: Any, values: Any, name: str) -> Any:
    """The pandas index that the rows have so far, which that of `values` must equal if it has one."""
    if not is_instance(values, "pandas", "Series", "DataFrame"):
        return index
    if index is not None and not index.equals(values.index):
        raise DataError(
            f"The pandas index of {quoted(name)} differs from that of the other columns, so their rows may "
            "not match. Align them first, or pass .to_numpy() to match rows by position."
        )
    return values.index


def unique_names(labels: Sequence[object]) -> list[str]:
    """Labels as text. All that share a name get a number, so that no formula picks one by accident."""
    names = list(map(str, labels))
    taken = set(names)
    if len(taken) == len(names):
        return names
    counts, numbered = Counter(names), Counter[str]()
    for position, name in enumerate(names):
        while counts[name] > 1 and names[position] in taken:
            numbered[name] += 1
            names[position] = f"{name}_{numbered[name]}"
        taken.add(names[position])
    return names


def rows_from(start: int, within: str = "") -> Locate:
    return lambda row: row_number(start + row) + (within and f" of {within}")


def mismatched_lengths(first: str, first_length: int, second: str, second_length: int) -> DataError:
    return DataError(
        f"{quoted(first)} has {first_length} rows but {quoted(second)} has {second_length}. "
        "They must have the same length."
    )


def no_such_column(name: str, names: Sequence[str], holder: str) -> DataError:
    listed = ", ".join(map(quoted, names[:20])) + (", ..." if len(names) > 20 else "")
    return DataError(f"{holder} has no column {quoted(name)}. Its columns are: {listed}.")
