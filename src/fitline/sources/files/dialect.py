"""Finds what separates the cells of a text file, and splits its lines in Python."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fitline.errors import DataError
from fitline.sources.files.layout import COMMENT_MARKS, Row
from fitline.sources.options import spelled

# Between blanks, the "#" of "# x y" is no cell of its own.
_MARK_AND_BLANKS = re.compile("^(#+|%+|//) +")
_SEPARATORS = [",", ";", "\t", "|", " "]
_SNIFFED_LINES = 40
_SNIFFED_CHARACTERS = 20_000
# A quoted cell with line breaks, whose lines would pass for rows of words.
_QUOTED_LINES = re.compile(r'(?<![^,;|\t\n])"(?:[^"\n]|"")*+\n(?:[^"]|"")*+"(?![^,;|\t\r\n])')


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


def find_dialect(text: str, sep: str | None, mentioned: Collection[str], label: str) -> Dialect:
    filled = [line for line in _QUOTED_LINES.sub('"text"', text).splitlines() if line.strip()]
    lines = ([line for line in filled if not line.lstrip().startswith(COMMENT_MARKS)] or filled)[
        :_SNIFFED_LINES
    ]
    if sep is None and lines and not _is_one_column(lines, mentioned):
        sep = _separator(lines, label)
    if sep != " ":
        return Dialect("\t" if sep in (None, "", "tab", "\\t") else str(sep))

    def rows_of_one_width(dialect: Dialect) -> int:
        rows, _ = dialect.split("\n".join(lines).replace('"', "") + "\n", 1, str, is_last=True)
        return max(Counter(len(row.cells) for row in rows if len(row.cells) > 1).values(), default=0)

    return max(Dialect(" "), Dialect(" ", wide_gaps=True), key=rows_of_one_width)


def _separator(lines: Sequence[str], label: str) -> str:
    sample = "\n".join(lines)[:_SNIFFED_CHARACTERS] + "\n"
    candidates = [mark for mark in _SEPARATORS if mark in sample] or [","]
    # With nothing to choose between, the detector is not loaded, which takes a third of a short command's time.
    if len(candidates) == 1 and all(candidates[0] in line for line in lines):
        return candidates[0]
    # Numbers that are lined up with blanks are cells, even where a tab sets off the last one.
    if candidates == ["\t", " "] and all(
        re.search("[0-9]  +[-.]?[0-9]", line) for line in lines[1:] or lines
    ):
        return " "
    from clevercsv import Detector

    found = Detector().detect(sample, delimiters=candidates)
    if found is None:
        raise DataError(
            f"Cannot tell what separates the cells of {label}. Say so, as in {spelled('sep', ',')}."
        )
    return str(found.delimiter)


def _is_one_column(lines: Sequence[str], mentioned: Collection[str]) -> bool:
    """Whether the one wanted column's name is a whole line, so that blanks and commas below are in its cells."""
    if len(mentioned) != 1:
        return False
    name = next(iter(mentioned)).strip().casefold()
    whole = [line.strip().strip('"').casefold() for line in lines]
    as_a_cell = re.compile(rf'(^|[,;|\t"]|  )\s*{re.escape(name)}\s*($|[,;|\t"]|  )')
    return name in whole and not any(as_a_cell.search(line) for line in whole if line != name)
