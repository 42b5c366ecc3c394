"""Parts whose columns already have types: polars queries, Arrow streams and iterables of tables."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any

from fitline.errors import DataError
from fitline.forking import require_polars
from fitline.sources.memory.frames import Table, as_table, no_such_column, rows_from
from fitline.sources.prefetch import WORTH_A_THREAD
from fitline.sources.stream import Part, Piece
from fitline.sources.text.cells import CellReader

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
    """A polars query, streamed anew for each pass. With a `label` and `size` it is the scan of a file."""

    def __init__(self, scan: Callable[[], pl.LazyFrame], label: str = "", size: int | None = None) -> None:
        self._scan, self._label, self.total = scan, label, size
        self._what = label or "the query"
        with refusing_polars_errors(self._what):
            self._schema = scan().collect_schema()
        self.names = tuple(self._schema)

    def head(self, name: str) -> pl.Series:
        import polars as pl

        dtype = self._schema[name]
        if not isinstance(dtype, pl.String | pl.Binary | pl.Object):
            return _no_values(dtype) if dtype.is_numeric() else pl.Series(dtype=dtype)
        with refusing_polars_errors(self._what):
            return self._select([name]).head(_HEAD_ROWS).collect().to_series()

    def pieces(self, names: Sequence[str], numeric: Mapping[str, CellReader]) -> Iterator[Piece]:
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
                    yield Piece(frame.to_dict(), frame.height, rows_from(0, self._label), self.total)
                    return
            n_rows = self._scan().select(pl.len()).collect().item() if self.total else 0
            for frame in self._select(names).collect_batches(chunk_size=chunk_size):
                stop = start + frame.height
                done = self.total * stop // max(n_rows, 1) if self.total else stop
                yield Piece(frame.to_dict(), frame.height, rows_from(start, self._label), done)
                start = stop
        if not start:
            yield Piece(self._schema.to_frame().to_dict(), 0, rows_from(0, self._label), self.total or 0)

    def _select(self, names: Sequence[str]) -> pl.LazyFrame:
        import polars as pl

        if len(names) == len(self.names):
            return self._scan()
        # By position, since polars reads the names "*" and "^a$" as patterns.
        positions = {name: position for position, name in enumerate(self.names)}
        return self._scan().select(pl.nth([positions[name] for name in names]))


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
        self.names = first[1].names
        self._held = deque([first])
        self._head = first[1]
        self._used = False

    def head(self, name: str) -> Any:
        return self._head.columns[name]

    def pieces(self, names: Sequence[str], numeric: Mapping[str, CellReader]) -> Iterator[Piece]:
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
    import polars as pl

    # A DuckDB relation runs its query again for each stream. No other kind promises a second one.
    if type(data).__name__ == "DuckDBPyRelation":
        return Query(lambda: pl.scan_arrow_c_stream(data))

    def frames() -> Iterator[pl.DataFrame]:
        with refusing_polars_errors("the Arrow stream"):
            scan = pl.scan_arrow_c_stream(data)
            yield scan.collect_schema().to_frame()
            yield from scan.collect_batches()

    return Tables(frames())
