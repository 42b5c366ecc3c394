"""CSV and its relatives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from fitline.errors import DataError
from fitline.sources.files.bulk import BulkParser, Parsed
from fitline.sources.files.dialect import find_dialect
from fitline.sources.files.layout import MAX_FOOTNOTES, MAX_HEAD_ROWS, Row, find_layout
from fitline.sources.files.text_file import MAX_LINE_BYTES, TextBlock, TextFile
from fitline.sources.files.total_labels import words_in
from fitline.sources.files.totals import TypedByHand
from fitline.sources.options import FileRequest
from fitline.sources.stream import LARGE_FILE, Piece, Readers, one_ahead
from fitline.sources.text.spelling import quoted

_PLAIN_HEAD_LINES = 40
# A block that polars cannot read is halved down to this size, so that Python splits only the part at fault.
_IRREGULAR_BYTES = 256 << 10


class Delimited(TypedByHand):
    """The head is split by Python, which finds the header in it. polars parses the rest.

    With `every_row`, and in a table of one column, a blank line between rows is a row with no values.
    """

    def __init__(self, file: TextFile, request: FileRequest) -> None:
        self._file, first = file, file.first
        head = _head_of(first)
        text = file.decode(head, 1)
        self._dialect = find_dialect(text, request.options.get("sep"), request.mentioned, file.label)
        rows, self._head_lines = self._dialect.split(text, 1, file.place, first.is_last)
        if not rows:
            raise DataError(f"{file.label} is empty.")
        self._layout = layout = find_layout(rows[:MAX_HEAD_ROWS], request, file.place, self._dialect.sep)
        super().__init__(layout, request)
        self.separator = self._dialect.sep if len(self.names) > 1 else None
        self._keeps_blanks = request.every_row or len(self.names) == 1
        body = rows[layout.body :]
        # A separator at the end of each line makes one more column, with no name and nothing in it.
        self._width = len(self.names) + all(
            len(row.cells) == len(self.names) + 1 for row in body[:MAX_HEAD_ROWS] or rows[:1]
        )
        above_body = _last_line(rows[layout.body - 1]) if layout.body else rows[0].line - 1
        lines = range(above_body + 1, self._head_lines + 1)
        piece = self._piece_of_rows(body, self.names, lines, _after_lines(head, above_body), first.is_last)
        self._head = piece._replace(done=first.done, notes=layout.notes + piece.notes)

    def with_totals(self, names: Sequence[str], numeric: Readers) -> Iterator[Piece]:
        yield self._head
        if self._file.first.is_last:
            return
        parser = BulkParser(self._dialect, self.names, self._width, names, numeric, self._keeps_blanks)
        parser.learn_types(self._head.columns)
        line = 1 + self._head_lines
        unread = _after_lines(self._file.first.data, self._head_lines)
        blocks = islice(self._file.blocks(), 1, None)
        for block in one_ahead(blocks) if self._file.size > LARGE_FILE else blocks:
            # Python splits the last lines if they may be footnotes.
            body, tail = self._body_and_tail(block.data) if block.is_last else (block.data, b"")
            waiting = [part for part in (tail, body) if part]
            while waiting:
                if len(unread) > MAX_LINE_BYTES:
                    raise DataError(
                        f"The quote opened at {self._file.place(line)} is never closed. Close it."
                    )
                some = waiting.pop()
                data, is_last = unread + some, block.is_last and not waiting
                if some is not tail and (parsed := parser.parse(data, line, is_last, self._is_data_line)):
                    piece = self._piece_of_frame(parsed, line, data)
                    line, unread = line + parsed.n_lines, data[parsed.n_bytes :]
                elif some is not tail and (middle := _middle_of(some)):
                    waiting += some[middle:], some[:middle]
                    continue
                else:
                    text = self._file.decode(data, line)
                    rows, n_lines = self._dialect.split(text, line, self._file.place, is_last)
                    piece = self._piece_of_rows(rows, names, range(line, line + n_lines), data, is_last)
                    line, unread = line + n_lines, _after_lines(data, n_lines)
                yield piece._replace(done=block.done)

    def _body_and_tail(self, data: bytes) -> tuple[bytes, bytes]:
        last_line = data[data.rfind(b"\n", 0, -1) + 1 :]
        if last_line.lstrip(b"-")[:1].isdigit() and _has_only_numbers(last_line):
            return data, b""
        cut = len(data.rstrip(b" \t\r\n" + self._dialect.sep.encode()))
        for _ in range(3 * MAX_FOOTNOTES):
            cut = max(data.rfind(b"\n", 0, cut), 0)
        return (data[: cut + 1], data[cut + 1 :]) if cut else (b"", data)

    def _piece_of_frame(self, parsed: Parsed, first_line: int, data: bytes) -> Piece:
        frame, lines, place = parsed.frame, parsed.lines, self._file.place
        columns = {self.names[int(series.name)]: series for series in frame}
        is_numeric = frame.width == len(self.names) and all(dtype.is_numeric() for dtype in frame.dtypes)
        words = frozenset() if is_numeric else words_in(data, self._dialect.sep)
        return Piece(columns, frame.height, lambda row: place(first_line + int(lines[row])), 0, words)

    def _piece_of_rows(
        self, rows: list[Row], names: Sequence[str], lines: range, data: bytes, is_last: bool
    ) -> Piece:
        """`data` is the rows' text, on `lines`."""
        width, place = len(self.names), self._file.place
        n_footnotes, notes = self._layout.footnotes(rows) if is_last else (0, ())
        rows = rows[: len(rows) - n_footnotes]
        for position, row in enumerate(rows[1:], 1):
            follows_a_gap = row.line - rows[max(position - 2, 0)].line > min(position, 2)
            if follows_a_gap or row.cells[0] == self.names[0]:
                self._layout.refuse_a_heading(row)
        if self._keeps_blanks:
            rows = _with_blank_rows(rows, range(lines.start, 0) if is_last else lines, width)
        may_have_comments = b"#" in data or b"%" in data or b"/" in data
        rows = [
            row for row in rows if (len(row.cells) == width and not may_have_comments) or self._is_data(row)
        ]
        by_position = list(zip(*(row.cells for row in rows), strict=False)) or [()] * width
        by_name = dict(zip(self.names, by_position, strict=False))
        numbers = [row.line for row in rows]
        columns = {name: list(by_name[name]) for name in names}
        words = words_in(data, self._dialect.sep)
        return Piece(columns, len(rows), lambda row: place(numbers[row]), 0, words, notes=notes)

    def _is_data_line(self, text: bytes, line: int, follows_a_gap: bool) -> bool:
        rows, _ = self._dialect.split(self._file.decode(text, line), line, self._file.place, is_last=True)
        if rows and follows_a_gap:
            self._layout.refuse_a_heading(rows[0])
        return bool(rows) and self._is_data(rows[0])

    def _is_data(self, row: Row) -> bool:
        """False for a comment. A row with too few cells, or too many that are not empty, is refused."""
        width = len(self.names)
        if self._layout.is_comment(row):
            return False
        if len(row.cells) >= width and not any(map(str.strip, row.cells[width:])):
            return True
        sep = "tab" if self._dialect.sep == "\t" else self._dialect.sep
        raise DataError(
            f"The row at {self._file.place(row.line)} has {len(row.cells)} cell(s), but the table has "
            f"{width} column(s): {quoted(self._dialect.sep.join(row.cells))}. Correct or remove it; a cell "
            f"that holds the separator needs quotes. If the separator is not {sep!r}, or the header was "
            "mistaken, pass sep= (--sep) or header= (--header)."
        )


def _has_only_numbers(text: bytes) -> bool:
    return not text.translate(None, b"0123456789.+-eE/:,;|\t\r\n ")


def _head_of(first: TextBlock) -> bytes:
    """The first block; or only its first lines, if nothing but more numbers follows them."""
    if first.is_last:
        return first.data
    rest = _after_lines(first.data, _PLAIN_HEAD_LINES)
    is_plain = _has_only_numbers(_after_lines(first.data, 1)) and b"\n\n" not in first.data[: -len(rest)]
    return first.data[: len(first.data) - len(rest)] if is_plain else first.data


def _last_line(row: Row) -> int:
    return row.line + "".join(row.cells).count("\n")


def _with_blank_rows(rows: list[Row], lines: range, width: int) -> list[Row]:
    every_row = []
    for above, row in pairwise([Row(lines.start - 1, []), *rows, Row(lines.stop, [])]):
        every_row += [Row(line, [""] * width) for line in range(_last_line(above) + 1, row.line)]
        every_row.append(row)
    return every_row[:-1]


def _after_lines(data: bytes, n_lines: int) -> bytes:
    return data.split(b"\n", n_lines)[-1]


def _middle_of(data: bytes) -> int:
    """The start of a line near the middle, or 0 if the block is too small to halve."""
    return data.find(b"\n", len(data) // 2, -1) + 1 if len(data) > _IRREGULAR_BYTES else 0
