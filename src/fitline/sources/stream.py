"""Data that arrives piece by piece: files, queries and iterables of tables."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fitline.sources.batch import Batch, Locate
from fitline.sources.memory.columns import Stored, is_instance, store, text_among
from fitline.sources.memory.frames import as_frame
from fitline.sources.options import Progress, ReadOptions
from fitline.sources.reader import ColumnReader
from fitline.sources.source import Source, Wanted, batch_of
from fitline.sources.text.evidence import Cells

if TYPE_CHECKING:
    import polars as pl

_LARGE_BYTES = 1 << 20
# Any other polars type says all there is to know about a column.
_OPEN_TYPES = ("Null", "String", "Binary", "Object")


@dataclass(slots=True)
class Piece:
    """Consecutive rows, with columns as their library holds them. `done` measures the progress so far.

    `summary_words` are words such as "total" that may be in any cell of these rows, read or not.
    `file` tells the files of a list apart. `as_written` holds the cells, where `columns` has had some of them changed.
    `notes` are sentences for the fit, on what was left out.
    """

    columns: Mapping[str, Any]
    n_rows: int
    locate: Locate
    done: int
    summary_words: frozenset[str] = frozenset()
    as_written: Mapping[str, Any] | None = None
    file: int = 0
    notes: tuple[str, ...] = ()


class Part(ABC):
    """One file, query or iterable. It delivers cells, and leaves their meaning to the `Stream`."""

    names: tuple[str, ...]
    rereadable = True
    total: int | None = None  # bytes, for files
    # As in `Source`.
    typed_by_hand = False
    has_types = True
    separator: str | None = None
    row_labels: frozenset[str] = frozenset()

    @abstractmethod
    def head(self, name: str) -> Any:
        """A column's first values, got cheaply. They may be none, if its type says all."""

    @abstractmethod
    def pieces(self, names: Sequence[str], numeric: Mapping[str, ColumnReader]) -> Iterator[Piece]:
        """At least one piece. Text in the `numeric` columns may come already parsed, where that is safe."""

    def look_ahead(self, name: str) -> Iterator[Any]:
        """As much of a column as can be seen without using up the data."""
        return (piece.columns[name] for piece in self.pieces([name], {}))


class Stream(Source):
    def __init__(self, part: Part, options: ReadOptions, progress: Progress | None = None) -> None:
        super().__init__(part.names, options)
        self.part, self.progress = part, progress
        self.rereadable, self.row_labels = part.rereadable, part.row_labels
        self.typed_by_hand, self.separator = part.typed_by_hand, part.separator
        self.has_types = part.has_types and not part.typed_by_hand
        self.is_large = part.typed_by_hand and (part.total or 0) > _LARGE_BYTES

    def parts(self, name: str) -> Iterator[Stored]:
        head = self.part.head(name)
        yield store(head, name)
        if not is_instance(head, "polars", "Series") or str(head.dtype) in _OPEN_TYPES:
            yield from (store(values, name) for values in self.part.look_ahead(name))

    def head(self, name: str) -> Iterator[Cells]:
        return text_among([store(self.part.head(name), name)])

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        return self.batches_of(self.part, wanted)

    def batches_of(self, part: Part, wanted: Wanted) -> Iterator[Batch]:
        return (batch for _, batch in self.read(part, wanted))

    def frames(self, wanted: Wanted) -> Iterator[tuple[pl.DataFrame, Batch]]:
        for piece, batch in self.read(self.part, wanted, every_column=True):
            cells = piece.as_written or piece.columns
            yield as_frame({name: cells[name] for name in self.names}), batch

    def read(self, part: Part, wanted: Wanted, every_column: bool = False) -> Iterator[tuple[Piece, Batch]]:
        readers = self.readers(wanted)
        numeric = {name: reader for name, reader in readers.items() if reader.role == "number"}
        for name, reader in numeric.items() if self.typed_by_hand else ():
            for cells in self.head(name):
                reader.preview(cells)
        for piece in part.pieces(self.names, {}) if every_column else part.pieces(list(readers), numeric):
            stored = {name: reader.stored(piece.columns[name]) for name, reader in readers.items()}
            batch = batch_of(readers, stored, piece.n_rows, piece.locate, piece.notes)
            if self.progress:
                self.progress(piece.done, self.part.total)
            yield piece, batch
        for reader in readers.values():
            reader.finish()
