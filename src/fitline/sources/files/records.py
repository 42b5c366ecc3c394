"""Splits a block of delimited text into rows.

polars pads a short row and, when it skips columns, trims a long one, both without a word. So its reading
stands only for a block that is shown to be regular. Any other goes row by row through the `csv` module.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitline.errors import DataError
from fitline.sources.files.layout import Row

_NEWLINE, _RETURN, _QUOTE = b'\n\r"'
# Comparisons are made on this many bytes at a time, which stay in the cache.
_SLICE = 1 << 18


class RegularRows(NamedTuple):
    """The first `n_bytes` of a block are whole rows, which end on `last_lines`, counted from 0."""

    n_bytes: int
    last_lines: NDArray[Any] | range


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
            lines = [line.strip().replace("\t", " ") for line in lines]
        elif self._needs_no_parser(text):
            every_row = map(Row._make, enumerate((line.split(self.sep) for line in lines), first_line))
            return [row for row in every_row if row.cells[0].strip() or row.filled], len(lines)
        # A quote in a comment must not open a cell.
        reader = csv.reader(
            ("#\n" if line.startswith("# ") and line.count('"') % 2 else line + "\n" for line in lines),
            delimiter="\t" if self.wide_gaps else self.sep,
            skipinitialspace=True,
            strict=True,
        )
        rows, used = [], 0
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

    def regular_rows(self, block: bytes, width: int) -> RegularRows | None:
        """The block's rows, if each has `width` cells, none is blank, and all quotes are in their place."""
        if self.is_padded(block):
            return None
        data = np.frombuffer(block, np.uint8)
        separators = _bits_where(data, ord(self.sep))
        ends = _positions_of(data, _NEWLINE)
        last_lines: NDArray[Any] | range = range(len(ends))
        if b'"' in block:
            if not self._quotes_are_in_place(data):
                return None
            inside = _running_parity(_bits_where(data, _QUOTE))
            separators &= ~inside
            last_lines = np.flatnonzero((inside[ends >> 6] >> (ends & 63).astype(np.uint64)) & 1 == 0)
            ends = ends[last_lines]
        if not len(ends):
            return None
        expected = np.arange(1, len(ends) + 1) * (width - 1)
        if not np.array_equal(_count_before(separators, ends), expected):
            return None
        if np.diff(ends, prepend=-1).min() <= 3 * width + 1 and self._has_blank_row(block):
            return None
        return RegularRows(int(ends[-1]) + 1, last_lines)

    def _has_blank_row(self, block: bytes) -> bool:
        blank = b'[ \r"' + re.escape(self.sep.encode()) + b"]*\n"
        return bool(re.match(blank, block) or re.search(b"\n" + blank, block))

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
