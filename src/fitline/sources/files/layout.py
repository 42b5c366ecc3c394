"""Finds the table among the rows of a sheet or text file: its header, and what is above and below its data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fitline.errors import DataError, warn
from fitline.sources.files.total_labels import LABEL
from fitline.sources.frames import unique_names
from fitline.sources.options import FileRequest, na_values, spelled
from fitline.sources.schema import Kind
from fitline.sources.text.evidence import column_kind
from fitline.sources.text.spelling import cell_kind, quoted

COMMENT_MARKS = ("#", "%", "//")
MAX_COLUMNS = 100_000
MAX_HEAD_ROWS = 400
MAX_FOOTNOTES = 30
_SAMPLED_ROWS, _SAMPLED_COLUMNS = 25, 200
_WORD = r"[^\W\d_]{3}"
_FOOTNOTE = r"(?i)(sources?|notes?|generated|exported|copyright)\b.*:|©|\(\d+ rows?\b"


class Row(NamedTuple):
    """A row that is not blank."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return list(filter(None, map(str.strip, self.cells)))

    @property
    def shown(self) -> str:
        return quoted(", ".join(self.filled))

    @property
    def is_marked(self) -> bool:
        return self.cells[0].lstrip().startswith(COMMENT_MARKS)


@dataclass
class Layout:
    """`body` is the position of the first row of data.

    `valued` has the positions and kinds of the columns that hold numbers, dates or booleans.
    """

    place: Callable[[int], str]
    na: Collection[str]
    names: tuple[str, ...] = ()
    body: int = 0
    valued: Mapping[int, Kind] = field(default_factory=dict)
    row_labels: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()

    def kind(self, cell: str) -> Kind | None:
        return None if cell.strip() in self.na else cell_kind(cell)

    def kinds(self, row: Row) -> set[Kind | None]:
        """What a row holds in the valued columns."""
        return {self.kind(row.cells[column]) for column in self.valued if column < len(row.cells)} - {None}

    def sample(self, rows: Sequence[Row], width: int, columns: Iterable[int] = ()) -> None:
        """Finds the valued columns, from the middle on, where there are neither titles nor units."""
        full = [row for row in rows if _fits(row, width)]
        unmarked = [row for row in full if not row.is_marked]
        full = unmarked if len(unmarked) > 1 else full
        sample = [row.cells for row in full[len(full) // 2 :][:_SAMPLED_ROWS]]
        kinds = {
            column: column_kind([cells[column] for cells in sample if cells[column].strip() not in self.na])
            for column in {*range(min(width, _SAMPLED_COLUMNS)), *columns}
        }
        self.valued = {column: kind for column, kind in kinds.items() if kind and kind != "text"}

    def is_comment(self, row: Row) -> bool:
        """In a full row, a mark may also start a label, such as "#1", or a missing value, such as "#N/A"."""
        if not row.is_marked:
            return False
        if not _fits(row, len(self.names)):
            return True
        first = row.cells[0].strip()
        is_missing = len(first) > 1 and (self.kind(first) is None or re.fullmatch(r"#\S+[!?]", first))
        if 0 in self.valued or is_missing:
            return not is_missing
        return "text" in self.kinds(row) or bool(re.match("# (?!of )", first))

    def refuse_a_heading(self, row: Row) -> None:
        """For a row that stands where a second table could start."""
        is_words = all(self.kind(cell) == "text" for cell in row.filled)
        is_odd = len(row.cells) != len(self.names) or (self.kinds(row) and not re.match(LABEL, row.filled[0]))
        is_header = self.valued and (tuple(row.filled) == self.names or _ends_with_years(row))
        if ((is_words and is_odd) or is_header) and not self.is_comment(row):
            raise self.second_table(row)

    def second_table(self, row: Row) -> DataError:
        return DataError(
            f"A second table starts at {self.place(row.line)}: {row.shown}. "
            "Give each table a file or sheet of its own, or remove that row if the table goes on below it."
        )

    def footnotes(self, rows: Sequence[Row]) -> tuple[int, tuple[str, ...]]:
        """How many of the last rows are footnotes, and a note on any total among them. The first is none."""
        n_footnotes, notes = 0, []
        for count in range(1, min(len(rows), MAX_FOOTNOTES + 1)):
            row, is_full = rows[-count], len(rows[-count].cells) >= len(self.names)
            first, *others = row.filled
            if self.is_comment(row):
                n_footnotes = count
            elif self.kind(first) in ("number", "date") or (is_full and self._has_a_value(row)):
                break
            elif others and not is_full and re.match(LABEL, first):
                notes.append(
                    f"Left out as a summary of other rows: {quoted(first)} at {self.place(row.line)}."
                )
                warn(notes[-1])
                n_footnotes = count
            elif self._is_prose(row, after_gap=row.line > rows[-count - 1].line + 1):
                n_footnotes = count
            elif others and is_full:
                break
        return n_footnotes, tuple(notes)

    def _has_a_value(self, row: Row) -> bool:
        return any(self.kind(row.cells[column]) == kind for column, kind in self.valued.items())

    def _is_prose(self, row: Row, after_gap: bool) -> bool:
        """A row cut short, or one with a typo, must not pass for a footnote."""
        first, *others = row.filled
        is_note = bool(re.match(_FOOTNOTE, first))
        if not is_note and (
            len(self.names) == 1 or self.kind(first) != "text" or not re.search(_WORD, first)
        ):
            return False
        if not others or len(row.cells) < len(self.names):
            is_long = not others and len(first.split()) > 3
            return is_note or after_gap or is_long or (0 in self.valued and self.kinds(row) <= {"text"})
        # A full row is prose only if it has words where the table has values.
        is_sentence = is_note or (
            0 in self.valued and (after_gap or bool(re.search("[ :]", "".join(row.filled))))
        )
        return is_sentence and bool(self.kinds(row)) and all(self.kind(cell) == "text" for cell in others)


def find_layout(
    rows: Sequence[Row], request: FileRequest, place: Callable[[int], str], sep: str = ""
) -> Layout:
    """`rows` are the first of a file or sheet, and there is at least one."""
    layout = Layout(place, frozenset(na_values(request.options) or ()))
    unmarked = [row for row in rows if not row.is_marked] or rows
    # A tie goes to the row nearest the top that has more than a title in it.
    widths = Counter(len(row.cells) for row in unmarked if any(row.cells[1:]))
    width = widths.most_common(1)[0][0] if widths else len(unmarked[0].cells)
    if width > MAX_COLUMNS:
        raise DataError(
            f"The table at {place(rows[0].line)} has {width:,} columns; the limit is {MAX_COLUMNS:,}."
        )
    layout.sample(rows, width)
    expected = request.expected
    position, has_header = _find_header(rows, width, layout, expected, request.options.get("header"))
    layout.body = position + has_header
    if not has_header:
        layout.names = tuple(f"column_{number}" for number in range(1, width + 1))
        return layout
    header, body = rows[position], [row for row in rows[layout.body :] if not row.is_marked]
    cells = _header_cells(header, width, expected)
    while not (cells[-1].strip() or any("".join(row.cells[len(cells) - 1 :]).strip() for row in body)):
        cells = cells[:-1]
    if header.is_marked and body and not _fits(body[0], len(cells)):
        raise DataError(
            f"The header at {place(header.line)} has {len(cells)} name(s), but the row below it has "
            f"{len(body[0].cells)} cell(s). Correct it, or make it a plain comment and use the names column_1, ..."
        )
    has_row_names = sep in (" ", "\t") and _have_row_names(body, len(cells))
    cells = ["row name", *cells] if has_row_names else cells
    layout.names = tuple(unique_names([cell.strip() or f"column_{n}" for n, cell in enumerate(cells, 1)]))
    layout.row_labels = frozenset(
        layout.names[:1] if has_row_names or cells[0].strip() in ("", "Unnamed: 0") else ()
    )
    fitted = [column for column, name in enumerate(layout.names) if name.casefold() in expected]
    if len(cells) != width or max(fitted, default=0) >= _SAMPLED_COLUMNS:
        layout.sample(body, len(cells), fitted)
    _skip_units(rows, layout, fitted)
    return layout


def _fits(row: Row, n_names: int) -> bool:
    return len(row.cells) == n_names or (
        len(row.cells) > n_names and not "".join(row.cells[n_names:]).strip()
    )


def _find_header(
    rows: Sequence[Row], width: int, layout: Layout, expected: set[str], line: int | None
) -> tuple[int, bool]:
    """The position of the header and True, or that of the first row of data and False."""
    if line is not None:
        for position, row in enumerate(rows):
            if row.line == line or (
                line == 0 and len(row.cells) == width and not (row.is_marked and 0 in layout.valued)
            ):
                return position, line > 0
        raise DataError(
            f"{spelled('header', line)} names {layout.place(line)}, which is blank or too far down."
        )
    header, first_data = _header_by_shape(rows, width, layout)

    def rank(position: int) -> tuple[int, bool, bool, bool]:
        row, cells = rows[position], _header_cells(rows[position], width, expected)
        named = expected.intersection(map(str.casefold, map(str.strip, cells)))
        is_title = width > 1 and len(row.filled) == 1 and position != header
        return 0 if is_title else len(named), position == header, not row.is_marked, len(cells) == width

    # A header such as "2023,2024" looks like data, so the search goes a little beyond the first such row.
    if expected and rank(best := max(range(min(first_data + 3, len(rows))), key=rank))[0]:
        # The first of two tables with these columns must not pass for the titles of the second.
        for above in range(best - 1):
            if (
                rank(above)[0] == rank(best)[0] > 1
                and rank(above)[2]
                and column_kind(rows[above + 1].cells) == "number"
            ):
                raise layout.second_table(rows[best])
        return best, True
    if header is not None or first_data == len(rows):
        return header or 0, True
    # With no formula to go by, the comment that NumPy writes above the rows gives their names.
    if first_data and not expected and rows[first_data - 1].is_marked and rank(first_data - 1)[-1]:
        return first_data - 1, True
    # Rows above that start with a value are damaged data, which must be refused rather than skipped as titles.
    starts = [None if row.is_marked else cell_kind(row.filled[0]) for row in rows[:first_data]]
    return next((i for i, kind in enumerate(starts) if kind in ("number", "date")), first_data), False


def _header_by_shape(rows: Sequence[Row], width: int, layout: Layout) -> tuple[int | None, int]:
    """The positions of the row that looks like the header, if any, and of the first row of values."""
    header = None
    fewest_names = min(2, max(len(row.filled) for row in rows[len(rows) // 2 :][:_SAMPLED_ROWS]))
    for position, row in enumerate(rows):
        kinds, is_full = layout.kinds(row), len(row.cells) == width
        if row.is_marked:
            continue
        if is_full and kinds and "text" not in kinds and (header is not None or not _ends_with_years(row)):
            return header, position
        if len(row.filled) < fewest_names and (width != 2 or row.cells[0].strip()):
            continue
        if header is None:
            header = position
        elif kinds <= {"text"}:
            # What was taken for the header is a title if this row is set apart from it, or is much fuller.
            is_apart, title = is_full and row.line > rows[position - 1].line + 1, rows[header]
            is_fuller = len(row.filled) >= 2 * len(title.filled)
            if (is_full and len(title.cells) != width) or (kinds and (is_apart or is_fuller)):
                header = position
    return header, len(rows)


def _ends_with_years(row: Row) -> bool:
    """As in the header of a table with a column for each year."""
    years = [int(cell) for cell in row.filled[-3:] if re.fullmatch("(19|20)[0-9]{2}", cell)]
    return len(years) == 3 and years[2] - years[1] == years[1] - years[0] in (1, 5, 10)


def _header_cells(row: Row, width: int, expected: set[str]) -> list[str]:
    """A row's cells without its comment mark, unless that belongs to a name, as in "#" or "% change"."""
    if not row.is_marked or row.cells[0].strip().casefold() in expected:
        return row.cells
    first, *others = row.cells
    if not (bare := first.lstrip("#%/ ").strip()):
        return others if len(row.cells) > width else row.cells
    return row.cells if first.startswith("% ") and bare.casefold() not in expected else [bare, *others]


def _have_row_names(body: Sequence[Row], n_names: int) -> bool:
    """R's `write.table` gives every row a name, and the header no cell for it."""
    if len(body) < 2 or any(len(row.cells) != n_names + 1 for row in body):
        return False
    firsts = [row.cells[0] for row in body]
    are_words = (
        len(set(firsts)) == len(firsts)
        and column_kind(firsts) == "text"
        and all(row.cells[-1] for row in body)
    )
    return are_words or firsts == [str(number) for number in range(1, len(body) + 1)]


def _skip_units(rows: Sequence[Row], layout: Layout, fitted: Collection[int]) -> None:
    """Moves the body below the rows that have words, and no number, in the fitted numeric columns."""
    numeric = [column for column, kind in layout.valued.items() if kind == "number"]
    judged = [column for column in numeric if column in fitted]
    # One word alone may as well be a category among doses.
    judged = judged if len(judged) > 1 else numeric
    for position in range(layout.body, len(rows) - 1 if judged and max(len(judged), len(fitted)) > 1 else 0):
        row = rows[position]
        if layout.is_comment(row):
            continue
        # Unlike cell_kind, column_kind takes "<0.5" and "5 mg" for numbers, which are then refused.
        has_number = any(column_kind(row.cells[column : column + 1]) == "number" for column in judged)
        if has_number or "text" not in layout.kinds(row):
            break
        layout.body = position + 1
        layout.notes += (
            f"Skipped {row.shown} at {layout.place(row.line)} as part of the header, since it has no numbers.",
        )
