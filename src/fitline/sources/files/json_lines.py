"""JSON Lines: one object a line."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import polars as pl

from fitline.errors import DataError
from fitline.forking import require_polars
from fitline.sources.files.text_file import TextBlock, TextFile
from fitline.sources.options import FileRequest
from fitline.sources.stream import Piece, Readers, Stream
from fitline.sources.text.spelling import quoted


class JsonLines(Stream):
    """Values are taken as text, so that a key whose type changes down the file is read like a CSV column."""

    has_types = False

    def __init__(self, file: TextFile, request: FileRequest) -> None:
        require_polars()
        self._file, self._is_copied = file, request.every_row
        keys = (key for row in self._objects(file.first.data, 1) for key in row)
        super().__init__(tuple(dict.fromkeys(keys)), request.options)
        if not self.names:
            raise DataError(f"{file.label} is empty.")
        self._head = self._piece(file.first, 1, self.names)

    def first_values(self, name: str) -> Any:
        return self._head.columns[name]

    def pieces(self, names: Sequence[str], numeric: Readers) -> Iterator[Piece]:
        line = 1
        for block in self._file.blocks():
            if self._is_copied and (late := set().union(*self._objects(block.data, line)) - set(self.names)):
                raise DataError(
                    f"The key {quoted(min(late))} first appears far down {self._file.label}, so it cannot be copied "
                    "out. Add it to the first line, as null."
                )
            yield self._piece(block, line, names or self.names[:1])
            line += block.data.count(b"\n")

    def _piece(self, block: TextBlock, first_line: int, names: Sequence[str]) -> Piece:
        try:
            frame = pl.read_ndjson(block.data, schema=dict.fromkeys(names, pl.String))
            columns: Mapping[str, Any] = frame.to_dict()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            # Python names a bad line, and accepts the NaN that it writes itself.
            rows = list(self._objects(block.data, first_line))
            columns = {name: [_as_text(row.get(name)) for row in rows] for name in names}
        n_rows = len(next(iter(columns.values()), ()))
        return Piece(columns, n_rows, partial(self._locate, block.data, first_line), block.done)

    def _locate(self, data: bytes, first_line: int, row: int) -> str:
        lines = [number for number, line in enumerate(data.split(b"\n"), first_line) if line.strip()]
        return self._file.place(lines[row])

    def _objects(self, data: bytes, first_line: int) -> Iterator[dict[str, Any]]:
        for number, line in enumerate(self._file.decode(data, first_line).split("\n"), first_line):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                row = None
            if not isinstance(row, dict):
                raise DataError(
                    f"The text at {self._file.place(number)} is not a whole JSON object: {quoted(line)}. "
                    "JSON is read only with one object on each line."
                )
            yield row


def _as_text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)
