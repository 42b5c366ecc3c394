"""Data that arrives piece by piece, read so that a column means the same in every piece."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

from fitline.sources.batch import Batch, Labels, Numbers
from fitline.sources.files.last_row import LastRow
from fitline.sources.memory.columns import in_role, is_blank, is_instance, kind_of, store
from fitline.sources.memory.frames import as_frame, no_such_column
from fitline.sources.options import Progress, ReadOptions
from fitline.sources.source import Kind, Role, Source
from fitline.sources.text.cells import CellReader, Cells, Locate

if TYPE_CHECKING:
    import polars as pl

# The role that keeps a column to its kind even in a piece where it looks like another.
ROLE_OF_KIND: dict[Kind, Role] = {"number": "number", "boolean": "number", "date": "date", "text": "label"}


@dataclass(slots=True)
class Piece:
    """Consecutive rows, with columns as their library holds them. `done` measures the progress so far.

    `summary_words` are words such as "total" that may be in any cell of these rows, read or not.
    `file` tells the files of a list apart. `as_written` holds the cells, where `columns` has had some of them blanked.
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
    """One file, query or iterable."""

    names: tuple[str, ...]
    rereadable = True
    total: int | None = None
    typed_by_hand = False
    usual_decimal: str | None = None
    separator: str | None = None
    has_types = True
    row_labels: frozenset[str] = frozenset()

    @abstractmethod
    def head(self, name: str) -> Any:
        """A column's first values, got cheaply. They may be none, if its type says all."""

    @abstractmethod
    def pieces(self, names: Sequence[str], numeric: Mapping[str, CellReader]) -> Iterator[Piece]:
        """At least one piece. Text in the `numeric` columns may come already parsed, where that is safe."""

    def look_ahead(self, name: str) -> Iterator[Any]:
        """As much of a column as can be seen without using up the data."""
        return (piece.columns[name] for piece in self.pieces([name], {}))


class Stream(Source):
    def __init__(self, part: Part, options: ReadOptions, progress: Progress | None = None) -> None:
        self.part, self.options, self.progress = part, options, progress
        self.names, self.rereadable, self.row_labels = part.names, part.rereadable, part.row_labels
        self._kinds: dict[str, Kind] = {}
        self._readers: dict[str, CellReader] = {}

    def kind(self, name: str) -> Kind:
        if name not in self._kinds:
            reader = self._reader(name)
            self._kinds[name] = "number"
            for values in self._from_head_on(name):
                stored = store(values, name)
                is_typed = is_instance(values, "polars", "Series") and str(values.dtype) != "Null"
                if is_typed or not is_blank(stored):
                    self._kinds[name] = kind_of(stored, reader)
                    break
        return self._kinds[name]

    def batches(self, wanted: Mapping[str, Role]) -> Iterator[Batch]:
        return self.batches_of(self.part, wanted)

    def batches_of(self, part: Part, wanted: Mapping[str, Role]) -> Iterator[Batch]:
        roles = self.roles(wanted)
        numeric = {name: self._reader(name) for name, role in roles.items() if role == "number"}
        may_end_in_total = part.typed_by_hand and self.options.get("summary_rows") != "keep"
        for _, pieces in groupby(part.pieces(list(roles), numeric), lambda piece: piece.file):
            last_row = LastRow()
            for piece in pieces:
                batch = self._batch(piece, roles)
                if may_end_in_total:
                    last_row.see(batch)
                yield batch
            last_row.refuse_a_total()

    def frames(self, wanted: Mapping[str, Role]) -> Iterator[tuple[pl.DataFrame, Batch]]:
        roles = self.roles(wanted)
        for piece in self.part.pieces(self.names, {}):
            cells = piece.as_written or piece.columns
            yield as_frame({name: cells[name] for name in self.names}), self._batch(piece, roles)

    def roles(self, wanted: Mapping[str, Role]) -> dict[str, Role]:
        kinds = {name: self.kind(name) for name in wanted}
        return {
            name: self._role(name, kinds[name]) if role == "auto" else role for name, role in wanted.items()
        }

    def _role(self, name: str, kind: Kind) -> Role:
        head = store(self.part.head(name), name)
        holds_keys = not isinstance(head, Numbers | Labels) and self._reader(name).holds_keys(head)
        return "label" if holds_keys else ROLE_OF_KIND[kind]

    def _batch(self, piece: Piece, roles: Mapping[str, Role]) -> Batch:
        columns = {
            name: in_role(store(piece.columns[name], name), role, self._reader(name), piece.locate)
            for name, role in roles.items()
        }
        if self.progress:
            self.progress(piece.done, self.part.total)
        return Batch(columns, piece.n_rows, piece.locate, notes=piece.notes)

    def _reader(self, name: str) -> CellReader:
        if name not in self._readers:
            if name not in self.names:
                raise no_such_column(name, self.names, "The data")
            part = self.part
            whole_column = partial(_text_ahead, part, name)
            self._readers[name] = CellReader(
                name, self.options, whole_column, part.typed_by_hand, part.usual_decimal
            )
        return self._readers[name]

    def _from_head_on(self, name: str) -> Iterator[Any]:
        yield self.part.head(name)
        yield from self.part.look_ahead(name)


def _text_ahead(part: Part, name: str) -> Iterator[Cells]:
    for values in part.look_ahead(name):
        stored = store(values, name)
        if not isinstance(stored, Numbers | Labels):
            yield stored
