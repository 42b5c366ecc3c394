"""Reads one column's text as numbers, with the same decimal mark and unit in every batch."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from fitline.errors import DataError
from fitline.sources.batch import Locate, Numbers
from fitline.sources.options import spelled
from fitline.sources.schema import CLOCK_UNIT, STRICT_UNITS, ColumnType
from fitline.sources.text import spelling
from fitline.sources.text.evidence import Cells, as_list, deciding_mark, looks_grouped, matching
from fitline.sources.text.origin import Origin
from fitline.sources.text.spelling import quoted

if TYPE_CHECKING:
    import polars as pl

_SHORT_COLUMN = 20_000
_POINT_CURRENCY = r"^[^A-Z]*(?:US)?[$£¥₹]"


class NumberReader:
    def __init__(self, name: str, column_type: ColumnType, origin: Origin) -> None:
        self._name, self._origin = name, origin
        self.decimal, self.unit = column_type.decimal, column_type.unit

    def settle_decimal(self, cells: Cells, locate: Locate | None) -> None:
        """Settles the mark if any of these cells has one. Without `locate`, a doubt is left for later."""
        self.decimal = self.decimal or deciding_mark(cells)
        if self.decimal or (doubtful := next(matching(cells, spelling.EITHER_MARK), None)) is None:
            return
        origin = self._origin
        usual = self._usual_mark(cells, doubtful) if origin.is_whole else None
        # Points are too common to read a large file twice for; a later comma is then refused.
        if not (origin.is_large and usual and "," not in doubtful):
            self.decimal = next(filter(None, map(deciding_mark, origin.column(self._name))), None)
        self.decimal = self.decimal or usual
        if self.decimal is None and locate:
            raise DataError(
                f"Column {quoted(self._name)} is ambiguous: the mark in {quoted(doubtful)} at "
                f"{locate(as_list(cells).index(doubtful))} could separate thousands or decimals, and no other cell "
                f"decides. Say which is the decimal mark with {spelled('decimal', '.')} or {spelled('decimal', ',')}."
            )

    def _usual_mark(self, cells: Cells, doubtful: str) -> str | None:
        """The mark that goes without saying here, unless something casts doubt on it."""
        separator, has_comma = self._origin.separator, any(matching(cells, "[0-9],[0-9]"))
        if separator == ";":  # as spreadsheets save where the mark is a comma
            mark, is_usual = ",", has_comma and not any(matching(cells, "[0-9][.][0-9]"))
        elif separator == ",":
            mark, is_usual = ".", True
        else:
            first = [
                cell
                for part in (cells, *self._origin.head(self._name))
                for cell in as_list(part[:_SHORT_COLUMN])
            ]
            mark, is_usual = ".", not has_comma and not looks_grouped(first)
        if spelling.compiled(_POINT_CURRENCY).search(doubtful):
            if separator == ";":
                return None
            is_usual = True
        # In a comma-separated file, a bare 1.250 is too plain for columns outside the fit to count against it.
        neighbours = self._origin.neighbours(separator != "," or has_comma)
        rival = "." if mark == "," else ","
        rivals = (list(islice(matching(other, f"[{rival}]"), _SHORT_COLUMN)) for other in neighbours)
        return mark if is_usual and rival not in map(deciding_mark, rivals) else None

    def see(self, numbers: Numbers) -> None:
        """Any number but zero, met without a unit, rules out percentages and times."""
        if self.unit is None and (np.abs(numbers.values) > 0).any():
            self.unit = ""

    def short_plain(self, cells: Cells, missing: frozenset[str]) -> Numbers | None:
        """The numbers of a column so short and plain that importing polars would take most of the time."""
        if not isinstance(cells, list) or len(cells) > _SHORT_COLUMN or self.unit in STRICT_UNITS:
            return None
        if not all(cells) or not spelling.are_plain_numbers(cells):
            cells = ["nan" if not cell or cell in missing else cell for cell in cells]
            if cells and not spelling.are_plain_numbers(cells):
                return None
        text = "".join(cells)
        if "." in text and self.decimal != ".":
            return None
        if "." in text or "e" in text.lower():
            return Numbers(np.fromiter(map(float, cells), np.float64, len(cells)))
        gaps = np.array([cell == "nan" for cell in cells]) if "nan" in text else None
        return Numbers(np.array([0 if cell == "nan" else int(cell) for cell in cells], np.int64), gaps)

    def plain(self, cells: pl.Series) -> pl.Series | None:
        """The numbers, if every cell is spelled as a program would write it."""
        from fitline.sources.text import parsing

        if self.unit in STRICT_UNITS:
            return None
        if self.decimal == ",":
            if cells.str.contains(".", literal=True).any():
                return None
            cells = cells.str.replace(",", ".", literal=True)
        values = parsing.plain_numbers(cells)
        return values if values.null_count() == cells.null_count() else None

    def formatted(self, cells: pl.Series) -> pl.Series:
        """The numbers, with null for a cell that is not one in the column's mark and unit."""
        from fitline.sources.text import parsing

        is_open = self.unit is None and 2 * cells.str.contains(spelling.CLOCK).sum() > cells.count()
        if is_open or self.unit == CLOCK_UNIT:
            self.unit = CLOCK_UNIT
            return parsing.clock_days(cells)
        values, units = parsing.formatted_numbers(cells, self.decimal or ".")
        first = next(iter(units.drop_nulls().head(1)), None)
        if self.unit is None or (not self.unit and first not in (None, "%")):
            self.unit = first
        if self.unit is None:
            return values
        is_bare = units.is_null() & (values != 0) & (self.unit in STRICT_UNITS)
        return values.set(((units != self.unit) | is_bare).fill_null(False), None)

    def conflict(self, cell: str) -> str | None:
        """Why a cell is not read, if it is a number in another mark or unit than the column's."""
        marks = spelling.decimal_marks(cell)
        if marks and self.decimal and self.decimal not in marks:
            return (
                f'which is not a number with the decimal mark "{self.decimal}". Correct the cell, or pass '
                f"{spelled('decimal', marks[0])}."
            )
        if spelling.cell_kind(cell) != "number" or self.unit is None:
            return None
        if self.unit and self.unit not in cell:
            return (
                f"which is not a number in {self.unit}, as others in the column are. Convert the column to one "
                "currency or unit."
            )
        if not self.unit and ("%" in cell or ":" in cell):
            return "but the column's other values, or those fitted, are bare numbers. Write them all alike."
        return None
