"""Splits a block of delimited text into rows: cell by cell in Python, or only into their bounds, in bulk."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitline.errors import DataError
from fitline.sources.files.layout import COMMENT_MARKS, Row

_NEWLINE, _RETURN, _QUOTE = b'\n\r"'
# Between blanks, the "#" of "# x y" is no cell of its own.
_MARK_AND_BLANKS = re.compile("^(#+|%+|//) +")
# Comparisons are made on this many bytes at a time, which stay in the cache.
_SLICE = 1 << 18


class RowIndex(NamedTuple):
    """The whole rows of a block: the byte and the line (from 0) where each starts, and where the next would."""

    starts: NDArray[Any]
    lines: NDArray[Any]
    n_cells: NDArray[Any]
    is_blank: NDArray[Any]


@dataclass(frozen=True)
class Dialect:
    """A `sep` of " " stands for any run of blanks or, with `wide_gaps`, for a tab or two blanks or more."""

    sep: str
    wide_gaps: bool = False

    def split(
        self, text: str, first_line: int, place: Callable[[int], str], is_last: bool
    ) -> tuple[list[Row], int]:
        """The rows that are not blank, and the number of lines used: a last row with an open quote is not."""
        lines = text.split("\n")[:-1]
        if self.wide_gaps:
            lines = [re.sub(r"\s{2,}", "\t", line.strip()) for line in lines]
        elif self.sep == " ":
            lines = [_MARK_AND_BLANKS.sub(r"\1", line.strip().replace("\t", " ")) for line in lines]
        elif self._needs_no_parser(text):
            every_row = map(Row._make, enumerate((line.split(self.sep) for line in lines), first_line))
            return [row for row in every_row if row.cells[0].strip() or row.filled], len(lines)
        rows, used = [], 0

        def feed() -> Iterator[str]:
            for number, line in enumerate(lines):
                starts_a_comment = number == used and line.startswith(COMMENT_MARKS)
                yield (self._without_stray_quotes(line) if starts_a_comment else line) + "\n"

        reader = self._reader(feed())
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    rows.append(Row(first_line + used, cells))
                used = reader.line_num
        except csv.Error as error:
            if is_last or "unexpected end of data" not in str(error):
                raise DataError(
                    f"Cannot split the row at {place(first_line + used)} into cells: {str(error)!r}. "
                    'Check that its quotes are closed, and that a quote inside a quoted cell is doubled ("").'
                ) from None
        return rows, used

    def _reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(
            lines, delimiter="\t" if self.wide_gaps else self.sep, skipinitialspace=True, strict=True
        )

    def _without_stray_quotes(self, comment: str) -> str:
        try:
            next(self._reader([comment]))
        except csv.Error:
            return comment.replace('"', "")
        return comment

    def _needs_no_parser(self, text: str) -> bool:
        return len(text) <= csv.field_size_limit() and not ('"' in text or "\r" in text or " " in text)

    def is_padded(self, block: bytes) -> bool:
        """Whether the block has runs of blanks that stand for one separator."""
        if self.sep != " ":
            return False
        return (
            self.wide_gaps
            or block[:1] == b" "
            or any(pad in block for pad in (b"  ", b"\n ", b" \n", b" \r", b"\t"))
        )

    def count_separators(self, block: bytes) -> int:
        data = np.frombuffer(block, np.uint8)
        starts = range(0, len(data), _SLICE)
        return sum(int(np.count_nonzero(data[start : start + _SLICE] == ord(self.sep))) for start in starts)

    def index(self, block: bytes) -> RowIndex | None:
        """None if the block has no whole row, or a quote that is out of place."""
        data = np.frombuffer(block, np.uint8)
        separators = _bits_where(data, ord(self.sep))
        ends = _positions_of(data, _NEWLINE)
        last_lines = np.arange(len(ends))
        if b'"' in block:
            if not self._quotes_are_in_place(data):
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

    def _quotes_are_in_place(self, data: NDArray[Any]) -> bool:
        quotes = _positions_of(data, _QUOTE)
        is_boundary = np.zeros(256, bool)
        is_boundary[[ord(self.sep), _NEWLINE, _RETURN, _QUOTE]] = True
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
