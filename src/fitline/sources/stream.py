"""Data that arrives piece by piece: files, queries and iterables of tables."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from fitline.sources.batch import Batch, Locate
from fitline.sources.frames import as_frame
from fitline.sources.memory.columns import Stored, is_instance, store
from fitline.sources.options import Progress
from fitline.sources.reader import ColumnReader
from fitline.sources.source import Source, T, Wanted, batch_of

if TYPE_CHECKING:
    import polars as pl

# Bytes. A smaller file is read faster than a thread is started.
LARGE_FILE = 1 << 20
# Any other polars type says all there is to know about a column.
_OPEN_TYPES = ("Null", "String", "Binary", "Object")

Readers: TypeAlias = Mapping[str, ColumnReader]


class Piece(NamedTuple):
    """Consecutive rows, with columns as their library holds them."""

    columns: Mapping[str, Any]
    n_rows: int
    locate: Locate
    done: int  # the progress so far
    summary_words: frozenset[str] = frozenset()  # such as "total", if any cell, read or not, may have one
    as_written: Mapping[str, Any] | None = None  # the cells, where `columns` has had some changed
    file: int = 0  # tells the files of a list apart
    notes: tuple[str, ...] = ()  # sentences for the fit, on what was left out


class Stream(Source):
    """A subclass delivers cells, and leaves their meaning to the readers."""

    size: int | None = None  # bytes, for files
    progress: Progress | None = None

    @abstractmethod
    def first_values(self, name: str) -> Any:
        """The start of a column, got cheaply. It may be empty, if its type says all."""

    @abstractmethod
    def pieces(self, names: Sequence[str], numeric: Readers) -> Iterator[Piece]:
        """At least one piece. Text in the `numeric` columns may come already parsed, where that is safe."""

    def look_ahead(self, name: str) -> Iterator[Any]:
        """As much of a column as can be seen without using up the data."""
        return (piece.columns[name] for piece in self.pieces([name], {}))

    def parts(self, name: str) -> Iterator[Stored]:
        head = self.first_values(name)
        yield store(head, name)
        if not is_instance(head, "polars", "Series") or str(head.dtype) in _OPEN_TYPES:
            yield from (store(values, name) for values in self.look_ahead(name))

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        return (batch for _, batch in self.read(wanted, self.pieces))

    def frames(self, wanted: Wanted) -> Iterator[tuple[pl.DataFrame, Batch]]:
        for piece, batch in self.read(wanted, lambda *_: self.pieces(self.names, {})):
            cells = piece.as_written or piece.columns
            yield as_frame({name: cells[name] for name in self.names}), batch

    def read(
        self, wanted: Wanted, pieces: Callable[[Sequence[str], Readers], Iterator[Piece]]
    ) -> Iterator[tuple[Piece, Batch]]:
        readers = self.readers(wanted)
        numeric = {name: reader for name, reader in readers.items() if reader.role == "number"}
        for reader in numeric.values() if self.typed_by_hand else ():
            reader.preview()
        for piece in pieces(list(readers), numeric):
            stored = {name: reader.stored(piece.columns[name]) for name, reader in readers.items()}
            batch = batch_of(readers, stored, piece.n_rows, piece.locate, piece.notes)
            if self.progress:
                self.progress(piece.done, self.size)
            yield piece, batch
        for reader in readers.values():
            reader.finish()


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """Makes the next item on another thread while the caller works on this one. No item may be None."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1, "fitline-read") as pool:
        item = next(items, None)
        while item is not None:
            coming = pool.submit(lambda: next(items, None))
            yield item
            item = coming.result()
