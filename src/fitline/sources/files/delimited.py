"""CSV and its relatives."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any

from fitline.errors import DataError
from fitline.forking import require_polars
from fitline.sources.files.blocks import MAX_LINE_BYTES, Block, TextFile
from fitline.sources.files.layout import MAX_NOTE_ROWS, Row, count_notes, find_layout, usual_decimal
from fitline.sources.files.records import RegularRows
from fitline.sources.files.separator import find_dialect
from fitline.sources.files.summary_words import has_only_numbers, words_in
from fitline.sources.options import ReadOptions
from fitline.sources.prefetch import WORTH_A_THREAD, one_ahead
from fitline.sources.stream import Part, Piece
from fitline.sources.text.cells import CellReader
from fitline.sources.text.spelling import MISSING_LABELS, are_plain_numbers, column_kind, quoted

if TYPE_CHECKING:
    import polars as pl

_LAYOUT_ROWS = 400
_PLAIN_HEAD_LINES = 40
# An irregular block is tried again in pieces of this size, so that Python splits only those at fault.
_IRREGULAR_BYTES = 256 << 10


class Delimited(Part):
    """The head is split by Python, which finds the header in it. polars parses the rest.

    With `every_row`, and in a table of one column, a blank line between rows is a row with no values.
    """

    typed_by_hand = True

    def __init__(
        self, file: TextFile, mentioned: Collection[str], options: ReadOptions, every_row: bool
    ) -> None:
        self._file, self.total = file, file.size
        head = _head_of(file.first)
        text = file.decode(head, 1)
        self._dialect = find_dialect(text, options.get("sep"), mentioned, file.label)
        rows, self._head_lines = self._dialect.split(text, 1, file.place, file.first.is_last)
        layout = find_layout(rows[:_LAYOUT_ROWS], mentioned, options.get("header"), file.label)
        body = rows[layout.body :]
        if _has_row_names(body[:_LAYOUT_ROWS], len(layout.names), self._dialect.sep):
            layout = replace(layout, names=("row name", *layout.names))
        self._layout, self.names = layout, layout.names
        # A separator at the end of each line makes one more column, with no name and nothing in it.
        ends_with_separator = all(len(row.cells) == len(self.names) + 1 for row in body[:_LAYOUT_ROWS])
        self._columns = (
            (*self.names, "") if body and ends_with_separator and not body[0].cells[-1] else self.names
        )
        self._positions = {name: position for position, name in enumerate(self.names)}
        if file.first.is_last:
            body = body[: len(body) - count_notes(body[-2 * MAX_NOTE_ROWS :], layout, file.label)]
        self._keeps_blanks = every_row or len(self.names) == 1
        above_body = _last_line(rows[layout.body - 1]) if layout.body else rows[0].line - 1
        lines = range(above_body + 1, 0 if file.first.is_last else self._head_lines + 1)
        self._head = self._piece_of_rows(
            body, self.names, lines, _after_lines(head, above_body), file.first.done
        )
        # Semicolons are what spreadsheets save where 1.234 is a thousand and more.
        self.usual_decimal = usual_decimal(body) or ("?" if self._dialect.sep == ";" else None)

    def head(self, name: str) -> Any:
        return self._head.columns[name]

    def pieces(self, names: Sequence[str], numeric: Mapping[str, CellReader]) -> Iterator[Piece]:
        yield self._head
        if self._file.first.is_last:
            return
        parser = _Parser(self._dialect.sep, self._columns, names, numeric)
        parser.learn_types(self._head.columns)
        line = 1 + self._head_lines
        unread = _after_lines(self._file.first.data, self._head_lines)
        blocks = islice(self._file.blocks(), 1, None)
        for block in one_ahead(blocks) if self._file.size > WORTH_A_THREAD else blocks:
            if block.is_last:
                block = block._replace(data=self._without_notes(block.data))
            waiting = deque([block])
            while waiting:
                if len(unread) > MAX_LINE_BYTES:
                    raise DataError(
                        f"The quote opened at {self._file.place(line)} is never closed. Close it."
                    )
                some = waiting.popleft()
                data = unread + some.data
                if parsed := self._parse(parser, data, some.is_last):
                    frame, regular = parsed
                    yield self._piece_of_frame(frame, regular, line, data, block.done)
                    line, unread = line + int(regular.last_lines[-1]) + 1, data[regular.n_bytes :]
                elif some is block and len(some.data) > _IRREGULAR_BYTES:
                    waiting.extend(_smaller_blocks(block))
                else:
                    text = self._file.decode(data, line)
                    rows, n_lines = self._dialect.split(text, line, self._file.place, some.is_last)
                    lines = range(line, 0 if some.is_last else line + n_lines)
                    yield self._piece_of_rows(rows, names, lines, data, block.done)
                    line, unread = line + n_lines, _after_lines(data, n_lines)

    def _parse(self, parser: _Parser, data: bytes, is_last: bool) -> tuple[pl.DataFrame, RegularRows] | None:
        """polars' reading of a block, if it can be trusted."""
        width, frame = len(self._columns), None
        if not data or self._dialect.is_padded(data) or self._fills_spare_column(data):
            return None
        if b'"' not in data:
            if (frame := parser.parse(data)) is None:
                return None
            # A number in every last cell rules out short and blank rows; the total then rules out long ones.
            last = frame.get_column(str(width - 1), default=None)
            is_filled = last is not None and last.dtype.is_numeric() and not last.has_nulls()
            if is_filled and self._dialect.count_separators(data) == frame.height * (width - 1):
                return frame, RegularRows(len(data), range(frame.height))
        regular = self._dialect.regular_rows(data, width)
        if regular is None or (is_last and regular.n_bytes < len(data)):
            return None
        if frame is None:
            frame = parser.parse(data[: regular.n_bytes])
        return (frame, regular) if frame is not None and frame.height == len(regular.last_lines) else None

    def _fills_spare_column(self, data: bytes) -> bool:
        if self._columns == self.names:
            return False
        sep = self._dialect.sep.encode()
        return data.count(b"\n") != data.count(sep + b"\n") + data.count(sep + b"\r\n")

    def _without_notes(self, data: bytes) -> bytes:
        last_line = data[data.rfind(b"\n", 0, -1) + 1 :]
        if last_line.lstrip(b"-")[:1].isdigit() and has_only_numbers(last_line):
            return data
        above, *lines = data.rsplit(b"\n", 3 * MAX_NOTE_ROWS)
        rows: list[Row] = []
        for number, line in enumerate(lines):
            try:
                rows += self._dialect.split(line.decode() + "\n", number, str, is_last=True)[0]
            except (DataError, UnicodeDecodeError):
                rows = []
            # Only lines below the last that may belong to a quoted cell are surely rows of their own.
            if line.count(b'"') % 2:
                rows = [Row(number, ["0"])]
        n_notes = count_notes(rows, self._layout, self._file.label)
        return b"\n".join([above, *lines[: rows[-n_notes].line], b""]) if n_notes else data

    def _piece_of_frame(
        self, frame: pl.DataFrame, rows: RegularRows, first_line: int, data: bytes, done: int
    ) -> Piece:
        def locate(row: int) -> str:
            return self._file.place(first_line + (int(rows.last_lines[row - 1]) + 1 if row else 0))

        columns = {
            self.names[int(series.name)]: series for series in frame if int(series.name) < len(self.names)
        }
        is_numeric = frame.width == len(self._columns) and all(dtype.is_numeric() for dtype in frame.dtypes)
        return Piece(
            columns,
            frame.height,
            locate,
            done,
            frozenset() if is_numeric else words_in(data, self._dialect.sep),
        )

    def _piece_of_rows(
        self, rows: list[Row], names: Sequence[str], lines: range, data: bytes, done: int
    ) -> Piece:
        """`data` is the rows' text, on `lines`; these stop at 0 where blank lines at the end count for nothing."""
        width, place = len(self.names), self._file.place
        if self._keeps_blanks:
            rows = _with_blank_rows(rows, lines, width)
        rows = [row for row in rows if len(row.cells) == width or self._is_data(row)]
        by_position = list(zip(*(row.cells for row in rows), strict=False)) or [()] * width
        columns = {name: list(by_position[self._positions[name]]) for name in names}
        numbers = [row.line for row in rows]
        return Piece(
            columns, len(rows), lambda row: place(numbers[row]), done, words_in(data, self._dialect.sep)
        )

    def _is_data(self, row: Row) -> bool:
        """A row with the wrong number of cells is a comment, has spare empty cells, or is refused."""
        width = len(self.names)
        if row.is_comment:
            return False
        if len(row.cells) > width and not any(map(str.strip, row.cells[width:])):
            return True
        sep = "tab" if self._dialect.sep == "\t" else self._dialect.sep
        raise DataError(
            f"The row at {self._file.place(row.line)} has {len(row.cells)} cell(s), but the table has "
            f"{width} column(s): {quoted(self._dialect.sep.join(row.cells))}. Correct or remove it; a cell "
            f"that holds the separator needs quotes. If the separator is not {sep!r}, or the header was "
            "mistaken, pass sep= (--sep) or header= (--header)."
        )


class _Parser:
    """Has polars parse numbers itself in the columns where the last block read as text showed that it can."""

    def __init__(
        self, sep: str, all_names: Sequence[str], names: Sequence[str], numeric: Mapping[str, CellReader]
    ) -> None:
        import polars as pl

        require_polars()
        # polars knows the columns by position, since it gives some names a meaning.
        keys = {name: str(position) for position, name in enumerate(all_names)}
        self._sep = sep
        self._wanted = sorted(int(keys[name]) for name in names) or [0]
        self._numeric = {name: (keys[name], reader) for name, reader in numeric.items()}
        self._as_text: dict[str, Any] = dict.fromkeys(keys.values(), pl.String)
        self._as_typed = dict(self._as_text)
        self._missing_words: set[str] = set()

    def parse(self, data: bytes) -> pl.DataFrame | None:
        frame = None
        if self._as_typed != self._as_text:
            frame = self._read(data, self._as_typed, sorted(self._missing_words))
        if frame is None and (frame := self._read(data, self._as_text, [])) is not None:
            self.learn_types({name: frame[key] for name, (key, _) in self._numeric.items()})
        return frame

    def learn_types(self, text: Mapping[str, Any]) -> None:
        import polars as pl

        from fitline.sources.text.parsing import plain_numbers

        for name, (key, reader) in self._numeric.items():
            if isinstance(text[name], list) and reader.reads_plain_floats and are_plain_numbers(text[name]):
                is_whole = "".join(text[name]).replace("-", "").isdigit()
                self._as_typed[key] = pl.Int64 if is_whole else pl.Float64
                continue
            cells = pl.Series(text[name], dtype=pl.String)
            values = plain_numbers(cells)
            words = cells.filter(values.is_null()).drop_nulls()
            is_plain = words.is_in(MISSING_LABELS).all() and (
                reader.reads_plain_floats or (values.dtype.is_integer() and not reader.needs_unit)
            )
            self._as_typed[key] = values.dtype if is_plain else pl.String
            if is_plain:
                self._missing_words |= set(words.unique()) - {""}

    def _read(self, data: bytes, schema: dict[str, Any], missing_words: list[str]) -> pl.DataFrame | None:
        import polars as pl

        try:
            return pl.read_csv(
                data,
                has_header=False,
                separator=self._sep,
                schema=schema,
                columns=self._wanted,
                null_values=missing_words or None,
            )
        except pl.exceptions.PolarsError:
            return None


def _head_of(first: Block) -> bytes:
    """The first block; or only its first lines, if nothing but more numbers follows them."""
    if first.is_last:
        return first.data
    rest = _after_lines(first.data, _PLAIN_HEAD_LINES)
    is_plain = has_only_numbers(_after_lines(first.data, 1)) and b"\n\n" not in first.data[: -len(rest)]
    return first.data[: len(first.data) - len(rest)] if is_plain else first.data


def _last_line(row: Row) -> int:
    return row.line + "".join(row.cells).count("\n")


def _with_blank_rows(rows: list[Row], lines: range, width: int) -> list[Row]:
    every_row = []
    for above, row in pairwise([Row(lines.start - 1, []), *rows, Row(lines.stop, [])]):
        every_row += [Row(line, [""] * width) for line in range(_last_line(above) + 1, row.line)]
        every_row.append(row)
    return every_row[:-1]


def _has_row_names(body: Sequence[Row], n_names: int, sep: str) -> bool:
    """R's `write.table` gives every row a name, and the header no cell for it."""
    if sep not in " \t" or len(body) < 2 or any(len(row.cells) != n_names + 1 for row in body):
        return False
    firsts = [row.cells[0] for row in body]
    are_words = (
        len(set(firsts)) == len(firsts)
        and column_kind(firsts) == "text"
        and all(row.cells[-1] for row in body)
    )
    return are_words or firsts == [str(number) for number in range(1, len(body) + 1)]


def _after_lines(data: bytes, n_lines: int) -> bytes:
    return data.split(b"\n", n_lines)[-1]


def _smaller_blocks(block: Block) -> Iterator[Block]:
    start = 0
    while start < len(block.data):
        stop = block.data.find(b"\n", start + _IRREGULAR_BYTES) + 1 or len(block.data)
        yield Block(block.data[start:stop], block.is_last and stop == len(block.data), block.done)
        start = stop
