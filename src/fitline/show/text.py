"""Numbers, names and tables as plain text."""

from __future__ import annotations

import math
import textwrap
import unicodedata
from collections.abc import Sequence

WIDTH = 100


def number(value: float, digits: int = 4) -> str:
    """At least `digits` significant digits, in plain notation over the range where that is easy to read."""
    if math.isnan(value):
        return "NaN"
    if 10.0**digits <= abs(value) < 1e9:
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"


def cell_text(value: object) -> str:
    """A table's cell; blank if it is undefined."""
    if isinstance(value, float):
        return "" if math.isnan(value) else number(value, 6)
    return "" if value is None else str(value)


def p_value(p: float) -> str:
    """Never 0: the smallest are beyond float64, not impossible."""
    return "<1e-300" if p < 1e-300 else number(p, 3)


def printable(text: str) -> str:
    """Users' text, with anything that a terminal would obey spelled out."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def aligned(rows: Sequence[Sequence[str]], n_left: int = 1) -> list[str]:
    """A table's lines: the first `n_left` columns to the left, and the rest to the right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]

    def padded(place: int, cell: str) -> str:
        padding = " " * (widths[place] - width_of(cell))
        return cell + padding if place < n_left else padding + cell

    return ["  ".join(padded(*item) for item in enumerate(row)).rstrip() for row in cells]


def wrapped(text: str, first: str = "", rest: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text), WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )
