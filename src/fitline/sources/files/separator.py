"""Finds what separates the cells of a text file."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence

from fitline.errors import DataError
from fitline.sources.files.dialect import Dialect
from fitline.sources.files.layout import COMMENT_MARKS
from fitline.sources.options import spelled

_SEPARATORS = [",", ";", "\t", "|", " "]
_SNIFFED_LINES = 40
_SNIFFED_CHARACTERS = 20_000
# A quoted cell with line breaks, whose lines would pass for rows of words.
_QUOTED_LINES = re.compile(r'(?<![^,;|\t\n])"(?:[^"\n]|"")*+\n(?:[^"]|"")*+"(?![^,;|\t\r\n])')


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
