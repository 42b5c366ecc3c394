"""Finds the table among the rows of a sheet or text file: its header, its names, and the notes below it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from fitline.errors import DataError, warn
from fitline.sources.files.summary_words import LABEL
from fitline.sources.memory.frames import unique_names
from fitline.sources.options import spelled
from fitline.sources.text.spelling import are_plain_numbers, cell_kind, column_kind, decimal_marks, quoted

MAX_COLUMNS = 100_000
MAX_NOTE_ROWS = 30
_BODY_SAMPLE = 25


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return list(filter(None, map(str.strip, self.cells)))

    @property
    def is_comment(self) -> bool:
        first = self.cells[0].lstrip() if self.cells else ""
        return first.startswith(("#", "//")) and cell_kind(first) is not None


@dataclass
class Layout:
    """`body` is the position of the first row below the header. `valued` columns hold numbers or dates."""

    names: tuple[str, ...]
    body: int
    valued: frozenset[int]


def find_layout(rows: Sequence[Row], mentioned: Collection[str], header: int | None, label: str) -> Layout:
    """`rows` are the first that are not blank. `header` is the header's line, if the user gave it."""
    if not rows:
        raise DataError(f"{label} is empty.")
    if header is None and (plain := _plain_layout(rows, mentioned)):
        return plain
    uncommented = [row for row in rows if not row.is_comment] or rows
    # A tie goes to the row nearest the top that has more than a title in it.
    widths = Counter(len(row.cells) for row in uncommented if len(row.filled) > 1)
    width = widths.most_common(1)[0][0] if widths else len(uncommented[0].cells)
    if width > MAX_COLUMNS:
        raise DataError(f"{label} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    full = [row for row in uncommented if len(row.cells) == width]
    sample = full[len(full) // 2 :][:_BODY_SAMPLE]
    valued = frozenset(
        column
        for column in range(width)
        if column_kind(row.cells[column] for row in sample) in ("number", "date", "boolean")
    )
    if header is None:
        position, has_header = _find_header(rows, width, valued, mentioned)
    elif header == 0:
        position, has_header = rows.index(full[0]), False
    else:
        position, has_header = next((i for i, row in enumerate(rows) if row.line == header), -1), True
        if position < 0:
            raise DataError(
                f"{spelled('header', header)} names a line of {label} that is blank or too far down."
            )
    if not has_header:
        return Layout(_names([""] * width), position, valued)
    cells = rows[position].cells
    if rows[position].is_comment and not _matches(cells[:1], mentioned):
        cells = _uncommented(cells) if cells[0].strip() != "#" or len(cells) > width else cells
    n_used = max(_n_up_to_last_filled(row.cells) for row in rows[position:])
    while len(cells) > min(width, n_used) and not cells[-1].strip():
        cells = cells[:-1]
    return Layout(_names(cells), position + 1, valued)


def _plain_layout(rows: Sequence[Row], mentioned: Collection[str]) -> Layout | None:
    """The layout of a table as a program writes it: the expected names, then only numbers."""
    names, body = rows[0].cells, [row.cells for row in rows[1:]]
    if not mentioned or not set(mentioned) <= set(names) or rows[0].is_comment or not all(names):
        return None
    if set(map(len, body)) != {len(names)} or len(names) > MAX_COLUMNS:
        return None
    if not are_plain_numbers(list(chain.from_iterable(body[:_BODY_SAMPLE]))):
        return None
    return Layout(_names(names), 1, frozenset(range(len(names))))


def _find_header(
    rows: Sequence[Row], width: int, valued: Collection[int], mentioned: Collection[str]
) -> tuple[int, bool]:
    """The position of the header and True, or that of the first row of data and False."""
    header = first_data = None
    usual_fill = sorted(len(row.filled) for row in rows)[len(rows) // 2]
    for position, row in enumerate(rows):
        n_filled = len(row.filled)
        if row.is_comment and not (row.cells[0].strip() == "#" and len(row.cells) == width):
            continue
        kinds = [cell_kind(row.cells[column]) for column in valued if column < len(row.cells)]
        is_data = len(row.cells) == width and any(kinds) and "text" not in kinds
        if is_data and (header is not None or not _ends_with_years(row)):
            first_data = position
            break
        if n_filled < min(2, usual_fill) and not (len(row.cells) == width == 2 and not row.cells[0].strip()):
            continue
        only_text = set(kinds) <= {"text", None}
        if header is None or (
            only_text and _is_better_header(row, rows[header], rows[position - 1], width, valued)
        ):
            header = position
    if mentioned:
        # A header such as "2023,2024" looks like data, so the search goes a little beyond the first such row.
        searched = rows[: (len(rows) if first_data is None else first_data) + 3]
        scores = [
            _matches(_uncommented(row.cells), mentioned) * (len(row.filled) >= min(2, usual_fill))
            for row in searched
        ]
        best = scores.index(max(scores))
        if scores[best] > (0 if header is None or header >= len(scores) else scores[header]):
            return best, True
    if header is not None:
        return header, True
    if first_data is None:
        return 0, True
    above = rows[first_data - 1]
    if first_data and above.is_comment and len(_uncommented(above.cells)) == width:
        return first_data - 1, True
    # Rows above that hold values are damaged data, which must be refused rather than skipped as titles.
    return next(i for i, row in enumerate(rows) if i == first_data or _starts_with_value(row)), False


def _ends_with_years(row: Row) -> bool:
    """As in the header of a table with a column for each year."""
    years = [int(cell) for cell in row.filled[-3:] if re.fullmatch("(19|20)[0-9]{2}", cell)]
    return len(years) == 3 and years[2] - years[1] == years[1] - years[0] in (1, 5, 10)


def _is_better_header(row: Row, header: Row, above: Row, width: int, valued: Collection[int]) -> bool:
    if len(row.cells) == width != len(header.cells) or len(row.filled) >= 2 * len(header.filled):
        return bool(valued) or len(row.cells) != len(header.cells)
    after_gap = row.line > above.line + 1
    return (
        bool(valued)
        and after_gap
        and all(cell_kind(cell) == "text" for cell in row.filled)
        and len(row.cells) == width
    )


def _n_up_to_last_filled(cells: Sequence[str]) -> int:
    return next(count for count in range(len(cells), 0, -1) if cells[count - 1].strip())


def _starts_with_value(row: Row) -> bool:
    return cell_kind(row.filled[0]) in ("number", "date")


def _uncommented(cells: list[str]) -> list[str]:
    first = cells[0].lstrip("#/ ")
    return cells[1:] if cells[0].strip() in ("#", "//") else [first, *cells[1:]]


def _matches(cells: Sequence[str], mentioned: Collection[str]) -> int:
    return len({cell.strip().casefold() for cell in cells} & {name.strip().casefold() for name in mentioned})


def _names(cells: Sequence[str]) -> tuple[str, ...]:
    return tuple(unique_names([cell.strip() or f"column_{number}" for number, cell in enumerate(cells, 1)]))


def count_notes(rows: Sequence[Row], layout: Layout, label: str) -> int:
    """How many of the last rows are notes. `rows` are not blank; the first is never counted."""
    notes = 0
    for count, position in enumerate(range(len(rows) - 1, 0, -1), 1):
        row = rows[position]
        after_gap = row.line > rows[position - 1].line + 1
        if count > MAX_NOTE_ROWS or _starts_with_value(row):
            break
        if re.match(LABEL, row.filled[0]) and len(row.filled) > 1:
            if len(row.cells) >= len(layout.names):
                break
            warn(f"Left out as a summary of other rows: {quoted(row.filled[0])} below the table in {label}.")
            notes = count
        elif _is_note(row, layout, after_gap):
            notes = count
        elif len(row.filled) > 1 and len(row.cells) >= len(layout.names):
            break
    return notes


def _is_note(row: Row, layout: Layout, after_gap: bool) -> bool:
    """A row cut short, or one with a typo, must not pass for a note."""
    first, *others = row.filled
    if cell_kind(first) != "text":
        return False
    is_full = len(row.cells) >= len(layout.names)
    if re.match(r"(?i)(sources?|notes?|generated|exported|copyright)\b.*:|©|\(\d+ rows?\b", first):
        return 0 in layout.valued or not (others and is_full) or after_gap
    if row.is_comment and not (is_full and others):
        return True
    is_prose = bool(re.search(r"[^\W\d_]{3}", first))
    if others:
        has_values = any(cell_kind(cell) != "text" for cell in others)
        is_set_apart = after_gap or not is_full or any(re.search("[ :]", cell) for cell in row.filled)
        is_in_words = 0 in layout.valued and is_set_apart and not has_values
        return is_prose and ((after_gap and not is_full) or is_in_words)
    return is_prose and len(layout.names) > 1 and (after_gap or 0 in layout.valued or len(first.split()) > 3)


def usual_decimal(rows: Sequence[Row]) -> str | None:
    """The decimal mark that these rows' unambiguous numbers use; "?" if they use both."""
    cells = [cell for row in rows[:_BODY_SAMPLE] for cell in row.cells if "." in cell or "," in cell]
    text = " ".join(cells)
    # With only one of the marks about, a plain 1.5 needs no second opinion.
    if (
        "," not in text
        and text.count(".") == len(cells)
        and any(decimal_marks(cell) == (".",) for cell in cells)
    ):
        return "."
    marks = {marks[0] for cell in cells if len(marks := decimal_marks(cell)) == 1}
    return "?" if len(marks) > 1 else next(iter(marks), None)
