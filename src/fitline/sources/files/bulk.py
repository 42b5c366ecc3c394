"""Has polars parse a block of delimited text.

polars pads a short row and, when it skips columns, trims a long one, both without a word. So it is given only
rows that are shown to have the right number of cells.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitline.forking import require_polars
from fitline.sources.files.dialect import Dialect
from fitline.sources.files.layout import COMMENT_MARKS
from fitline.sources.reader import ColumnReader
from fitline.sources.text.spelling import are_plain_numbers

if TYPE_CHECKING:
    import polars as pl

_NEWLINE, _RETURN, _QUOTE = b'\n\r"'
# Comparisons are made on this many bytes at a time, which stay in the cache.
_SLICE = 1 << 18
# Between blanks, these show that a run of them stands for one separator.
_PADDING = (b"  ", b"\n ", b" \n", b" \r", b"\t")
_MARKS = tuple(mark.encode() for mark in COMMENT_MARKS)
# Given a row's text, its line and whether a blank line is just above it, says whether it is data, or refuses it.
IsData = Callable[[bytes, int, bool], bool]


class RowIndex(NamedTuple):
    """The whole rows of a block: the byte and the line (from 0) where each starts, and where the next would."""

    starts: NDArray[Any]
    lines: NDArray[Any]
    n_cells: NDArray[Any]
    is_blank: NDArray[Any]


class Parsed(NamedTuple):
    """The rows in the first `n_bytes` and `n_lines` of a block, and their `lines`, counted from 0.

    The frame's columns are named by position, since polars gives some names a meaning.
    """

    frame: pl.DataFrame
    lines: NDArray[Any] | range
    n_lines: int
    n_bytes: int


class BulkParser:
    """polars parses numbers itself in the columns where the last block read as text showed that it can."""

    def __init__(
        self,
        dialect: Dialect,
        all_names: Sequence[str],
        width: int,
        names: Sequence[str],
        numeric: Mapping[str, ColumnReader],
        keeps_blanks: bool,
    ) -> None:
        import polars as pl

        require_polars()
        positions = {name: position for position, name in enumerate(all_names)}
        self._dialect, self._width, self._keeps_blanks = dialect, width, keeps_blanks
        self._has_spare_column = width > len(all_names)
        self._wanted = sorted(positions[name] for name in names) or [0]
        self._numeric = {name: (str(positions[name]), reader) for name, reader in numeric.items()}
        self._as_text: dict[str, Any] = dict.fromkeys(map(str, range(width)), pl.String)
        self._as_typed = dict(self._as_text)
        self._missing_words: set[str] = set()
        self._needs_index = self._wanted[-1] != width - 1

    def parse(self, data: bytes, first_line: int, is_last: bool, is_data: IsData) -> Parsed | None:
        """None if the block must be split in Python."""
        sep = self._dialect.sep
        is_padded = sep == " " and (data[:1] == b" " or any(pad in data for pad in _PADDING))
        if not data or is_padded or self._dialect.wide_gaps:
            return None
        has_marks = any(
            mark[:1] in data and (data.startswith(mark) or b"\n" + mark in data) for mark in _MARKS
        )
        frame = None
        if not (self._needs_index or has_marks or b'"' in data) and (frame := self._read(data)) is not None:
            # A number in every last cell rules out short and blank rows; the total then rules out long ones.
            last = frame.to_series(-1)
            is_filled = last.dtype.is_numeric() and not last.has_nulls()
            if is_filled and _count(data, ord(sep)) == frame.height * (self._width - 1):
                return Parsed(frame, range(frame.height), frame.height, len(data))
        index = _index(data, ord(sep))
        if index is None or (is_last and index.starts[-1] < len(data)):
            return None
        is_row = self._rows_of_data(data, index, first_line, is_data)
        if (index.n_cells[is_row] != self._width).any() or self._fills_spare_column(data, index, is_row):
            return None
        is_kept = is_row | (index.is_blank & self._keeps_blanks)
        if not is_row.all():
            self._needs_index = True
            frame = self._read(self._only_rows(data, index, is_row, is_kept))
        elif frame is None:
            frame = self._read(data[: index.starts[-1]])
        lines = index.lines[:-1][is_kept]
        if frame is None or frame.height != len(lines):
            return None
        return Parsed(frame, lines, int(index.lines[-1]), int(index.starts[-1]))

    def _rows_of_data(self, data: bytes, index: RowIndex, first_line: int, is_data: IsData) -> NDArray[Any]:
        """Asks about each row that may be a comment, a heading or damaged."""
        first_bytes = np.frombuffer(data, np.uint8)[index.starts[:-1]]
        follows_a_gap = np.append(False, index.is_blank[:-1])
        follows_a_gap[1:] |= follows_a_gap[:-1]
        is_odd = (index.n_cells != self._width) | (follows_a_gap & (first_bytes > ord("9")))
        for mark in _MARKS:
            is_odd |= first_bytes == mark[0]
        is_row = ~index.is_blank
        for row in np.flatnonzero(is_odd & is_row).tolist():
            text = data[index.starts[row] : index.starts[row + 1]]
            is_row[row] = is_data(text, first_line + int(index.lines[row]), follows_a_gap[row])
        return is_row

    def _fills_spare_column(self, data: bytes, index: RowIndex, is_row: NDArray[Any]) -> bool:
        if not self._has_spare_column:
            return False
        text, last = np.frombuffer(data, np.uint8), index.starts[1:][is_row] - 2
        return bool((text[last - (text[last] == ord("\r"))] != ord(self._dialect.sep)).any())

    def _only_rows(self, data: bytes, index: RowIndex, is_row: NDArray[Any], is_kept: NDArray[Any]) -> bytes:
        """The text of the rows of data, with empty cells for the other rows that are kept."""
        empty_row = self._dialect.sep.encode() * (self._width - 1) + b"\n"
        others, view = np.flatnonzero(~is_row), memoryview(data)
        starts, stops = (
            index.starts[np.append(0, others + 1)].tolist(),
            index.starts[np.append(others, -1)].tolist(),
        )
        parts: list[Any] = []
        for start, stop, keeps in zip(starts, stops, [*is_kept[others].tolist(), False], strict=True):
            parts += view[start:stop], empty_row if keeps else b""
        return b"".join(parts)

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
            is_plain = words.is_in(list(reader.missing_words)).all() and (
                reader.reads_plain_floats or (values.dtype.is_integer() and not reader.needs_unit)
            )
            self._as_typed[key] = values.dtype if is_plain else pl.String
            if is_plain:
                self._missing_words |= set(words.unique()) - {""}

    def _read(self, data: bytes) -> pl.DataFrame | None:
        frame = None
        if self._as_typed != self._as_text:
            frame = self._read_as(data, self._as_typed, sorted(self._missing_words))
        if frame is None and (frame := self._read_as(data, self._as_text, [])) is not None:
            self.learn_types({name: frame[key] for name, (key, _) in self._numeric.items()})
        return frame

    def _read_as(self, data: bytes, schema: dict[str, Any], missing_words: list[str]) -> pl.DataFrame | None:
        import polars as pl

        try:
            return pl.read_csv(
                data,
                has_header=False,
                separator=self._dialect.sep,
                schema=schema,
                columns=self._wanted,
                null_values=missing_words or None,
            )
        except pl.exceptions.PolarsError:
            return None


def _count(block: bytes, byte: int) -> int:
    data = np.frombuffer(block, np.uint8)
    starts = range(0, len(data), _SLICE)
    return sum(int(np.count_nonzero(data[start : start + _SLICE] == byte)) for start in starts)


def _index(block: bytes, sep: int) -> RowIndex | None:
    """None if the block has no whole row, or a quote that is out of place."""
    data = np.frombuffer(block, np.uint8)
    separators = _bits_where(data, sep)
    ends = _positions_of(data, _NEWLINE)
    last_lines = np.arange(len(ends))
    if b'"' in block:
        if not _quotes_are_in_place(data, sep):
            return None
        inside = _running_parity(_bits_where(data, _QUOTE))
        separators &= ~inside
        last_lines = np.flatnonzero((inside[ends >> 6] >> (ends & 63).astype(np.uint64)) & 1 == 0)
        ends = ends[last_lines]
    if not len(ends):
        return None
    starts = np.append(0, ends + 1)
    n_separators, lengths = np.diff(_count_before(separators, starts)), np.diff(starts) - 1
    n_fillers = n_separators
    # An empty cell is at most two quotes and its separator.
    if (lengths <= 3 * (n_separators + 1)).any() and (fillers := [b for b in b' \r"' if b in block]):
        for filler in fillers:
            separators |= _bits_where(data, filler)
        n_fillers = np.diff(_count_before(separators, starts))
    return RowIndex(starts, np.append(0, last_lines + 1), n_separators + 1, lengths == n_fillers)


def _quotes_are_in_place(data: NDArray[Any], sep: int) -> bool:
    quotes = _positions_of(data, _QUOTE)
    is_boundary = np.zeros(256, bool)
    is_boundary[[sep, _NEWLINE, _RETURN, _QUOTE]] = True
    # A quote at position 0 is checked against the block's last byte, which is a newline.
    return bool(is_boundary[data[quotes[0::2] - 1]].all() and is_boundary[data[quotes[1::2] + 1]].all())


def _positions_of(data: NDArray[Any], byte: int) -> NDArray[Any]:
    starts = range(0, len(data), _SLICE)
    return np.concatenate([np.flatnonzero(data[start : start + _SLICE] == byte) + start for start in starts])


def _bits_where(data: NDArray[Any], byte: int) -> NDArray[Any]:
    """One bit for each byte of `data`, in 64-bit words."""
    words = np.zeros(len(data) // 64 + 1, "<u8")
    for start in range(0, len(data), _SLICE):
        packed = np.packbits(data[start : start + _SLICE] == byte, bitorder="little")
        words.view(np.uint8)[start // 8 :][: len(packed)] = packed
    return words


def _running_parity(words: NDArray[Any]) -> NDArray[Any]:
    """Sets each bit that has an odd number of set bits up to it (Langdale and Lemire's simdjson, 2019)."""
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << shift
    words[1:] ^= -np.bitwise_xor.accumulate(words[:-1] >> 63)
    return words


def _count_before(words: NDArray[Any], positions: NDArray[Any]) -> NDArray[Any]:
    word = positions >> 6
    from_there_on = np.bitwise_count(words[word] >> (positions & 63).view(np.uint64))
    counts: NDArray[Any] = np.cumsum(np.bitwise_count(words), dtype=np.int64)[word] - from_there_on
    return counts
