"""Tables that are already in memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.errors import DataError
from fitline.sources.batch import Batch, Locate, Numbers, row_number
from fitline.sources.memory.categories import pandas_notes
from fitline.sources.memory.columns import Stored, is_instance, is_ready, store
from fitline.sources.options import ReadOptions
from fitline.sources.schema import STORED, ColumnType
from fitline.sources.source import Source, Wanted, batch_of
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
        super().__init__(tuple(columns), options or {})
        self.columns, self.n_rows, self.index = columns, n_rows, index
        # What had to be converted to find a type waits here for the next pass; later ones see the data afresh.
        self._converted: dict[str, Stored] = {}

    def column_type(self, name: str) -> ColumnType:
        if not self.options and is_ready(values := self.columns.get(name)):
            return STORED["boolean" if values.dtype.kind == "b" else "number"]  # type: ignore[union-attr]
        return super().column_type(name)

    def parts(self, name: str) -> Iterator[Stored]:
        values = self.columns[name]
        if _has_uniform_type(values):
            yield store(values[:0], name)
            return
        if name not in self._converted:
            self._converted[name] = store(values, name)
        yield self._converted[name]

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        if self.n_rows < 2 * _WORTHWHILE_CHUNK or not (bounds := self._chunk_bounds(wanted)):
            yield self.batch(wanted, row_number)
            return
        chunked = {name: how for name, how in wanted.items() if _has_uniform_type(self.columns.get(name))}
        whole = self.batch({name: how for name, how in wanted.items() if name not in chunked}, row_number)
        readers = self.readers(chunked)
        for start, stop in pairwise(bounds):
            batch = whole.slice(start, stop)
            for name, reader in readers.items():
                batch.columns[name] = reader.read(reader.stored(self.columns[name][start:stop]), batch.locate)
            yield batch

    def batch(self, wanted: Wanted, locate: Locate) -> Batch:
        """All the rows. Plain numbers need no reader."""
        ready, others = {}, {}
        for name, how in wanted.items():
            role, na = (how, None) if isinstance(how, str) else (how.role, how.type.na)
            values = self.columns.get(name)
            is_plain = is_ready(values) and not (na or self.options)
            if is_plain and (role == "number" or (role == "key" and values.dtype.kind != "b")):  # type: ignore[union-attr]
                ready[name] = Numbers(values)  # type: ignore[arg-type]
            else:
                others[name] = how
        if not others:
            return Batch(ready, self.n_rows, locate)  # type: ignore[arg-type]
        readers, converted = self.readers(others), self._converted
        stored = {
            name: converted[name]
            if name in converted and not reader.is_local
            else reader.stored(self.columns[name])
            for name, reader in readers.items()
        }
        batch = batch_of(readers, stored, self.n_rows, locate)
        batch.columns.update(ready)
        self._converted = {}
        return batch

    def table(self, columns: Mapping[str, Any], *, per_row: bool) -> Any:
        if self.index is None:
            return super().table(columns, per_row=per_row)
        import pandas as pd

        plain = {
            name: v.to_numpy(writable=True) if is_instance(v, "polars", "Series") else v
            for name, v in columns.items()
        }
        return pd.DataFrame(plain, index=self.index if per_row else None, copy=False)

    def _chunk_bounds(self, names: Iterable[str]) -> list[int]:
        """Where to cut so that no polars or Arrow column is copied; empty if one batch will do."""
        bounds = {0, self.n_rows}
        for name in names:
            values: Any = self.columns.get(name)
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

    def __init__(self, names: Sequence[str], fetch: Callable[[int], Any]) -> None:
        self._positions, self._fetch = {name: position for position, name in enumerate(names)}, fetch
        self._fetched: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._fetched:
            self._fetched[name] = self._fetch(self._positions[name])
        return self._fetched[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)


def as_table(data: Any, options: ReadOptions | None = None) -> Table | None:
    """The table that `data` is, if it is one that is held in memory."""
    if isinstance(data, Mapping):
        return table_of_columns(dict(zip(unique_names(list(data)), data.values(), strict=True)), options)
    if is_instance(data, "pandas", "DataFrame"):
        return _pandas_table(data, options)
    if is_instance(data, "polars", "DataFrame"):
        return Table(_FrameColumns(data.columns, data.clone().to_series), data.height, None, options)
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return _arrow_table(data, options)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return table_of_columns({name: data[name] for name in data.dtype.names}, options)
    return None


def _pandas_table(data: Any, options: ReadOptions | None) -> Table:
    """The named levels of its index are columns too."""
    labels = data.columns.tolist()
    names = unique_names(labels)
    levels = [name for name in dict.fromkeys(data.index.names) if isinstance(name, str) and name not in names]
    # The shallow copy pins the columns' positions.
    fetch = partial(_pandas_column, data.copy(deep=False), labels, levels)
    table = Table(_FrameColumns(names + levels, fetch), len(data), data.index, options)
    table.row_labels |= set(levels)
    return table


def _pandas_column(frame: Any, labels: list[Any], levels: list[str], position: int) -> Any:
    if position >= len(labels):
        column = frame.index.get_level_values(frame.index.names.index(levels[position - len(labels)]))
    elif isinstance(labels[position], str) and frame.columns.is_unique:  # thrice as quick as by position
        column = frame[labels[position]]
    else:
        column = frame.iloc[:, position]
    return (
        column.values
        if isinstance(column.dtype, np.dtype) and column.dtype.kind not in "Mm"
        else column.array
    )


def _arrow_table(data: Any, options: ReadOptions | None) -> Table:
    notes = pandas_notes((data.schema.metadata or {}).get(b"pandas"))
    fetch = partial(_arrow_column, data, notes.categoricals)
    table = Table(_FrameColumns(unique_names(data.schema.names), fetch), data.num_rows, None, options)
    table.row_labels |= notes.row_labels
    return table


def _arrow_column(data: Any, categoricals: frozenset[str], position: int) -> Any:
    """Arrow calls a pandas categorical unordered unless it is ordinal, but its levels have an order all the same."""
    column = data.column(position)
    if not categoricals or data.schema.names[position] not in categoricals:
        return column
    import pyarrow as pa

    whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if not pa.types.is_dictionary(whole.type):  # Parquet keeps no dictionary of numbers
        levels = whole.unique().drop_null().sort()
        return pa.DictionaryArray.from_arrays(pa.compute.index_in(whole, levels), levels, ordered=True)
    return pa.DictionaryArray.from_arrays(whole.indices, whole.dictionary, ordered=True)


def as_frame(columns: Mapping[str, Any]) -> pl.DataFrame:
    import polars as pl

    def series(values: Any) -> pl.Series:
        if is_instance(values, "pandas.api.extensions", "ExtensionArray"):
            values = values.to_numpy(object, na_value=None).tolist()
        elif isinstance(values, np.ndarray) and values.dtype.kind in "Mm":
            is_known = (
                np.datetime_data(values.dtype) in (("ms", 1), ("us", 1), ("ns", 1)) or values.dtype == "M8[D]"
            )
            values = values if is_known else values.astype(f"{values.dtype.kind}8[us]")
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
            is_number = isinstance(scalar := columns[name], float | int | np.generic | np.ndarray)
            columns[name] = np.broadcast_to(scalar, n_rows) if is_number else [scalar] * n_rows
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
