"""Streams whose columns already have types: polars queries, Arrow streams and iterables of tables."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fitline.errors import DataError
from fitline.forking import require_polars
from fitline.sources.batch import Level
from fitline.sources.frames import Table, as_table, rows_from, unique_names
from fitline.sources.memory.categories import PandasNotes, as_categories, notes_of_file, order_in_file
from fitline.sources.options import ReadOptions
from fitline.sources.source import no_such_column
from fitline.sources.stream import LARGE_FILE, Piece, Readers, Stream

if TYPE_CHECKING:
    import polars as pl

_CELLS_PER_PIECE = 1_500_000
_HEAD_ROWS = 1000
# Rows of a stream that can be read only once that may be held, to find a cell that decides something.
_LOOK_AHEAD_ROWS = 1_000_000


@contextmanager
def refusing_polars_errors(what: str) -> Iterator[None]:
    import polars as pl

    require_polars()
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        what, cause = what or "the query", str(error).partition("\n")[0][:200]
        raise DataError(f"Cannot read {what}: {cause!r}. Check that it is whole and undamaged.") from error


class Query(Stream):
    """A polars query, streamed anew for each pass. With a `label` and a `path` it is the scan of a file."""

    def __init__(
        self,
        scan: Callable[[], pl.LazyFrame],
        options: ReadOptions,
        label: str = "",
        path: Path | None = None,
    ) -> None:
        self._scan, self._label, self._path = scan, label, path
        with refusing_polars_errors(label):
            self._schema = scan().collect_schema()
            self._pandas = notes_of_file(path) if path else PandasNotes()
        super().__init__(tuple(self._schema), options)
        self.row_labels |= self._pandas.row_labels
        self.size = path.stat().st_size if path else None
        self._orders: dict[str, Sequence[Level | None] | None] = {}

    def _dtype(self, name: str) -> pl.DataType:
        return self._schema[name]

    def _typed(self, name: str, values: pl.Series) -> Any:
        """The values, as categories in their order if they were stored so."""
        import polars as pl

        is_pandas, is_dictionary = name in self._pandas.categoricals, isinstance(values.dtype, pl.Categorical)
        if self._path is None or not (is_pandas or is_dictionary) or isinstance(values.dtype, pl.Enum):
            return values
        if name not in self._orders:
            self._orders[name] = order_in_file(self._path, name, is_pandas)
        return as_categories(values, name, self._orders[name])

    def _piece(self, frame: pl.DataFrame, start: int, done: int) -> Piece:
        columns = frame.to_dict()
        typed = {name: self._typed(name, values) for name, values in columns.items()}
        return Piece(typed, frame.height, rows_from(start, self._label), done, as_written=columns)

    def first_values(self, name: str) -> Any:
        import polars as pl

        dtype = self._dtype(name)
        if not isinstance(dtype, pl.String | pl.Binary | pl.Object):
            return self._typed(name, pl.Series(dtype=dtype))
        with refusing_polars_errors(self._label):
            return self._select([name]).head(_HEAD_ROWS).collect().to_series()

    def pieces(self, names: Sequence[str], numeric: Readers) -> Iterator[Piece]:
        import polars as pl

        # With no columns, polars would give no rows.
        names = names or self.names[:1]
        start = 0
        with refusing_polars_errors(self._label):
            chunk_size = max(_CELLS_PER_PIECE // max(len(names), 3), 1000)
            # Streaming costs more than a small file does. The limit stops one that unpacks to many rows.
            if self.size and self.size <= LARGE_FILE:
                frame = self._select(names).head(chunk_size).collect(engine="in-memory")
                if frame.height < chunk_size:
                    yield self._piece(frame, 0, self.size)
                    return
            n_rows = self._scan().select(pl.len()).collect().item() if self.size else 0
            for frame in self._select(names).collect_batches(chunk_size=chunk_size):
                stop = start + frame.height
                done = self.size * stop // max(n_rows, 1) if self.size else stop
                yield self._piece(frame, start, done)
                start = stop
            if start < n_rows:  # a panic in polars ends the batches without an error
                raise DataError(f"Cannot read {self._label} past row {start:,}. Check that it is undamaged.")
            if not start:
                yield self._piece(self._select(names).collect_schema().to_frame(), 0, self.size or 0)

    def _select(self, names: Sequence[str]) -> pl.LazyFrame:
        import polars as pl

        if len(names) == len(self.names):
            return self._scan()
        # By position, since polars reads the names "*" and "^a$" as patterns.
        positions = {name: position for position, name in enumerate(self.names)}
        return self._scan().select(pl.nth([positions[name] for name in names]))


class DuckDBQuery(Query):
    """DuckDB picks the columns, since polars refuses some of its types even in a column that is not wanted."""

    def __init__(self, relation: Any, options: ReadOptions) -> None:
        Stream.__init__(self, tuple(unique_names(relation.columns)), options)
        self._relation, self._label = relation, ""
        self._duckdb_types = dict(zip(self.names, relation.types, strict=True))

    def _dtype(self, name: str) -> pl.DataType:
        with refusing_polars_errors(f"the column {name!r} of the query"):
            return self._select([name]).collect_schema()[name]

    def _typed(self, name: str, values: pl.Series) -> Any:
        own = self._duckdb_types[name]
        return as_categories(values, name, dict(own.children)["values"]) if own.id == "enum" else values

    def _select(self, names: Sequence[str]) -> pl.LazyFrame:
        import polars as pl

        # By position, so that no name is read as SQL. An interval becomes days, as any duration does.
        places = {name: self.names.index(name) + 1 for name in names}
        columns = (
            f"epoch(#{place}) / 86400 AS c{place}"
            if self._duckdb_types[name].id == "interval"
            else f"#{place} AS c{place}"
            for name, place in places.items()
        )
        scan = pl.scan_arrow_c_stream(self._relation.project(", ".join(columns)))
        return scan.rename({f"c{place}": name for name, place in places.items()})


class Tables(Stream):
    """An iterable of tables in memory. An iterator gives one pass only."""

    _is_used = False

    def __init__(self, items: Iterable[Any], options: ReadOptions) -> None:
        iterator = iter(items)
        self._items, self._unread, self.rereadable = items, _tables(iterator), iterator is not items
        if (first := next(self._unread, None)) is None:
            raise DataError("The data holds no tables. If it is an iterator, it may have been used up.")
        super().__init__(first.names, options)
        self._first, self._held, self.row_labels = first, deque([first]), first.row_labels

    def first_values(self, name: str) -> Any:
        return self._first.columns[name]

    def pieces(self, names: Sequence[str], numeric: Readers) -> Iterator[Piece]:
        if self._is_used and not self.rereadable:
            raise DataError(
                "The data is a stream that can be read only once, and this needs to read it again. "
                "Pass a list of tables, a LazyFrame or a file instead."
            )
        tables = _tables(self._items) if self._is_used else self._first_pass()
        start, self._is_used = 0, True
        for number, table in enumerate(tables, 1):
            for name in set(names).difference(table.names):
                raise no_such_column(name, table.names, f"Table {number} of the data")
            yield Piece(table.columns, table.n_rows, rows_from(start), start + table.n_rows)
            start += table.n_rows

    def look_ahead(self, name: str) -> Iterator[Any]:
        tables = _tables(self._items) if self.rereadable else chain(list(self._held), self._hold())
        return (table.columns[name] for table in tables if name in table.names)

    def _first_pass(self) -> Iterator[Table]:
        while table := (self._held.popleft() if self._held else next(self._unread, None)):
            yield table

    def _hold(self) -> Iterator[Table]:
        n_held = sum(table.n_rows for table in self._held)
        while n_held < _LOOK_AHEAD_ROWS and (table := next(self._unread, None)):
            self._held.append(table)
            n_held += table.n_rows or 1
            yield table


def _tables(items: Iterable[Any]) -> Iterator[Table]:
    for number, item in enumerate(items, 1):
        if (table := as_table(item)) is None:
            raise DataError(
                f"Item {number} of the data is a {type(item).__name__}, not a table with named columns. "
                "Each must be a dict of columns or a pandas, polars or Arrow table."
            )
        yield table


def arrow_stream(data: Any, options: ReadOptions) -> Stream:
    # A DuckDB relation runs its query again for each stream. No other kind promises a second one.
    if type(data).__name__ == "DuckDBPyRelation":
        return DuckDBQuery(data, options)
    return Tables(_record_batches(data) if find_spec("pyarrow") else _frames(data), options)


def _record_batches(stream: Any) -> Iterator[Any]:
    """Unlike polars, pyarrow keeps the order of categories."""
    import pyarrow as pa

    try:
        reader = pa.RecordBatchReader.from_stream(stream)
        yield next(reader, None) or reader.schema.empty_table()
        yield from reader
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"Cannot read the Arrow stream: {str(error)[:200]!r}.") from error


def _frames(stream: Any) -> Iterator[pl.DataFrame]:
    import polars as pl

    with refusing_polars_errors("the Arrow stream"):
        scan = pl.scan_arrow_c_stream(stream)
        yield scan.collect_schema().to_frame()
        yield from scan.collect_batches()
