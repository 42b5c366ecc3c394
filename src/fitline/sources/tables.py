"""Parts whose columns already have types: polars queries, Arrow streams and iterables of tables."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fitline.errors import DataError
from fitline.forking import require_polars
from fitline.sources.batch import Level
from fitline.sources.categories import PandasNotes, as_categories, notes_of_file, order_in_file, unnamed_index
from fitline.sources.memory.frames import Table, as_table, rows_from, unique_names
from fitline.sources.prefetch import WORTH_A_THREAD
from fitline.sources.reader import ColumnReader
from fitline.sources.source import no_such_column
from fitline.sources.stream import Part, Piece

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
        cause = str(error).partition("\n")[0][:200]
        raise DataError(f"Cannot read {what}: {cause!r}. Check that it is whole and undamaged.") from error


class Query(Part):
    """A polars query, streamed anew for each pass. With a `label`, `size` and `path` it is the scan of a file."""

    def __init__(
        self,
        scan: Callable[[], pl.LazyFrame],
        label: str = "",
        size: int | None = None,
        path: Path | None = None,
    ) -> None:
        self._scan, self._label, self.total, self._path = scan, label, size, path
        self._what = label or "the query"
        with refusing_polars_errors(self._what):
            self._schema = scan().collect_schema()
            self._pandas = notes_of_file(path) if path else PandasNotes()
        self.names = tuple(self._schema)
        self.row_labels = self._pandas.row_labels | unnamed_index(self.names)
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

    def head(self, name: str) -> Any:
        import polars as pl

        dtype = self._dtype(name)
        if not isinstance(dtype, pl.String | pl.Binary | pl.Object):
            return self._typed(name, _no_values(dtype) if dtype.is_numeric() else pl.Series(dtype=dtype))
        with refusing_polars_errors(self._what):
            return self._select([name]).head(_HEAD_ROWS).collect().to_series()

    def pieces(self, names: Sequence[str], numeric: Mapping[str, ColumnReader]) -> Iterator[Piece]:
        import polars as pl

        # With no columns, polars would give no rows.
        names = names or self.names[:1]
        start = 0
        with refusing_polars_errors(self._what):
            chunk_size = max(_CELLS_PER_PIECE // max(len(names), 3), 1000)
            # Streaming costs more than a small file does. The limit stops one that unpacks to many rows.
            if self.total and self.total <= WORTH_A_THREAD:
                frame = self._select(names).head(chunk_size).collect(engine="in-memory")
                if frame.height < chunk_size:
                    yield self._piece(frame, 0, self.total)
                    return
            n_rows = self._scan().select(pl.len()).collect().item() if self.total else 0
            for frame in self._select(names).collect_batches(chunk_size=chunk_size):
                stop = start + frame.height
                done = self.total * stop // max(n_rows, 1) if self.total else stop
                yield self._piece(frame, start, done)
                start = stop
            if start < n_rows:  # a panic in polars ends the batches without an error
                raise DataError(f"Cannot read {self._what} past row {start:,}. Check that it is undamaged.")
            if not start:
                yield self._piece(self._select(names).collect_schema().to_frame(), 0, self.total or 0)

    def _select(self, names: Sequence[str]) -> pl.LazyFrame:
        import polars as pl

        if len(names) == len(self.names):
            return self._scan()
        # By position, since polars reads the names "*" and "^a$" as patterns.
        positions = {name: position for position, name in enumerate(self.names)}
        return self._scan().select(pl.nth([positions[name] for name in names]))


class DuckDBQuery(Query):
    """DuckDB picks the columns, since polars refuses some of its types even in a column that is not wanted."""

    def __init__(self, relation: Any) -> None:
        self._relation, self._label, self._what = relation, "", "the query"
        self.names = tuple(unique_names(relation.columns))
        self.row_labels = unnamed_index(self.names)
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


@lru_cache(maxsize=32)
def _no_values(dtype: pl.DataType) -> pl.Series:
    import polars as pl

    return pl.Series(dtype=dtype)


class Tables(Part):
    """An iterable of tables in memory. An iterator gives one pass only."""

    def __init__(self, tables: Iterable[Any]) -> None:
        self._tables = tables
        iterator = iter(tables)
        self.rereadable = iterator is not tables
        self._unread = self._numbered(iterator)
        first = next(self._unread, None)
        if first is None:
            raise DataError("The data holds no tables. If it is an iterator, it may have been used up.")
        self.names, self.row_labels = first[1].names, first[1].row_labels
        self._held = deque([first])
        self._head = first[1]
        self._used = False

    def head(self, name: str) -> Any:
        return self._head.columns[name]

    def pieces(self, names: Sequence[str], numeric: Mapping[str, ColumnReader]) -> Iterator[Piece]:
        if self._used and not self.rereadable:
            raise DataError(
                "The data is a stream that can be read only once, and this needs to read it again. "
                "Pass a list of tables, a LazyFrame or a file instead."
            )
        tables = self._numbered(iter(self._tables)) if self._used else self._first_pass()
        self._used = True
        start = 0
        for number, table in tables:
            for name in names:
                if name not in table.names:
                    raise no_such_column(name, table.names, f"Table {number} of the data")
            yield Piece(table.columns, table.n_rows, rows_from(start), start + table.n_rows)
            start += table.n_rows

    def look_ahead(self, name: str) -> Iterator[Any]:
        tables = (
            self._numbered(iter(self._tables)) if self.rereadable else chain(list(self._held), self._hold())
        )
        return (table.columns[name] for _, table in tables if name in table.names)

    def _first_pass(self) -> Iterator[tuple[int, Table]]:
        while numbered := (self._held.popleft() if self._held else next(self._unread, None)):
            yield numbered

    def _hold(self) -> Iterator[tuple[int, Table]]:
        n_held = sum(table.n_rows for _, table in self._held)
        while n_held < _LOOK_AHEAD_ROWS and (numbered := next(self._unread, None)):
            self._held.append(numbered)
            n_held += numbered[1].n_rows or 1
            yield numbered

    @staticmethod
    def _numbered(items: Iterator[Any]) -> Iterator[tuple[int, Table]]:
        for number, item in enumerate(items, 1):
            table = as_table(item)
            if table is None:
                raise DataError(
                    f"Item {number} of the data is a {type(item).__name__}, not a table with named columns. "
                    "Each must be a dict of columns or a pandas, polars or Arrow table."
                )
            yield number, table


def arrow_stream(data: Any) -> Part:
    # A DuckDB relation runs its query again for each stream. No other kind promises a second one.
    if type(data).__name__ == "DuckDBPyRelation":
        return DuckDBQuery(data)
    return Tables(_record_batches(data) if find_spec("pyarrow") else _frames(data))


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
