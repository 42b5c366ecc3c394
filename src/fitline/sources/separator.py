"""Finds what separates the cells of a text file."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice

from fitline.errors import DataError
from fitline.sources.options import spelled
from fitline.sources.records import Dialect

_SEPARATORS = [",", ";", "\t", "|", " "]
_SNIFFED_LINES = 40
_SNIFFED_CHARACTERS = 20_000
# A quoted cell with line breaks, whose lines would pass for rows of words.
_QUOTED_LINES = re.compile(r'(?<![^,;|\t\n])"(?:[^"\n]|"")*+\n(?:[^"]|"")*+"(?![^,;|\t\r\n])')
_LETTERS_AND_DIGITS = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.+-"


def find_dialect(text: str, sep: str | None, mentioned: Collection[str], label: str) -> Dialect:
    uncommented = (
        line
        for line in _QUOTED_LINES.sub('"text"', text).splitlines()
        if line.strip() and not line.startswith("#")
    )
    lines = list(islice(uncommented, _SNIFFED_LINES))
    if sep is None and lines and not _is_one_column(lines, mentioned):
        from clevercsv import Detector

        sample = _sample(lines)
        found = Detector().detect(
            sample, delimiters=[mark for mark in _SEPARATORS if mark in sample] or [","]
        )
        if found is None:
            raise DataError(
                f"Cannot tell what separates the cells of {label}. Say so, as in {spelled('sep', ',')}."
            )
        sep = found.delimiter
    if sep != " ":
        return Dialect("\t" if sep in (None, "", "tab", "\\t") else str(sep))

    def rows_of_one_width(dialect: Dialect) -> int:
        rows, _ = dialect.split("\n".join(lines).replace('"', "") + "\n", 1, str, is_last=True)
        return max(Counter(len(row.cells) for row in rows if len(row.cells) > 1).values(), default=0)

    return max(Dialect(" "), Dialect(" ", wide_gaps=True), key=rows_of_one_width)


def _sample(lines: Sequence[str]) -> str:
    """The detector is slow for each cell, and lines that all have the same one mark tell it no more than two."""
    sample = "\n".join(lines)
    punctuation = set(sample.encode().translate(None, _LETTERS_AND_DIGITS).split(b"\n"))
    is_uniform = len(punctuation) == 1 and len(set(*punctuation)) <= 1
    return ("\n".join(lines[:2]) if is_uniform else sample)[:_SNIFFED_CHARACTERS] + "\n"


def _is_one_column(lines: Sequence[str], mentioned: Collection[str]) -> bool:
    """Whether the one wanted column's name is a whole line, so that blanks and commas below are in its cells."""
    if len(mentioned) != 1:
        return False
    name = next(iter(mentioned)).strip().casefold()
    whole = [line.strip().strip('"').casefold() for line in lines]
    as_a_cell = re.compile(rf'(^|[,;|\t"]|  )\s*{re.escape(name)}\s*($|[,;|\t"]|  )')
    return name in whole and not any(as_a_cell.search(line) for line in whole if line != name)
