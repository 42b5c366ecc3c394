"""Reads one column's text the same way in every batch, and refuses what is wrong or ambiguous."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from fitline.errors import DataError
from fitline.sources import spelling
from fitline.sources.batch import Column, Labels, Numbers
from fitline.sources.labels import encode_cells, labels_of_numbers, relabel
from fitline.sources.options import ReadOptions, spelled
from fitline.sources.source import Kind, Role
from fitline.sources.spelling import quoted

if TYPE_CHECKING:
    import polars as pl

# Short columns stay lists, which spares small jobs the import of polars and its cost per call.
Cells: TypeAlias = "list[str | None] | pl.Series"
Locate: TypeAlias = Callable[[int], str]

_SAMPLE_SIZE = 500
_SHORT_COLUMN = 20_000


@dataclass
class CellReader:
    """What has been settled about one text column.

    `whole_column` reads the column from its start, for when the batch at hand does not settle something.
    `typed_by_hand` is for files, where labels are trimmed and "NA" is missing.
    `usual_decimal` is the decimal mark that the rest of the file suggests: "?" makes even 1.234 doubtful.
    """

    name: str
    options: ReadOptions = field(default_factory=ReadOptions)
    whole_column: Callable[[], Iterable[Cells]] = tuple
    typed_by_hand: bool = False
    usual_decimal: str | None = None
    _kind: Kind | None = None
    _labels_are_values: bool | None = None
    _unit: str | None = None

    def __post_init__(self) -> None:
        self._decimal: str | None = self.options.get("decimal")
        self._order: str | None = self.options.get("dates")

    @property
    def reads_percent(self) -> bool:
        return self._unit == "%"

    @property
    def reads_plain_floats(self) -> bool:
        """Whether 1.234 is known to mean what it does in Python."""
        return not self.reads_percent and (self._decimal or self.usual_decimal or ".") == "."

    def assume(self, kind: Kind) -> None:
        """Fixes the kind, and the labels' types, for a reader that sees only a part of its column."""
        self._kind, self._labels_are_values = kind, kind != "text"

    def kind(self, cells: Cells) -> Kind:
        if self._kind is None:
            kinds = (spelling.column_kind(sample_of(part)) for part in self._from_here_on(cells))
            self._kind = next(filter(None, kinds), None)
        return self._kind or "number"

    def read(self, cells: Cells, role: Role, locate: Locate) -> Column:
        if role == "label":
            return self._labels(cells, locate)
        kind = "date" if role == "date" else self.kind(cells)
        if role == "auto" and kind == "text":
            return self._text_labels(cells)
        if role == "number" and kind != "boolean":
            kind = "number"
        is_short = isinstance(cells, list) and len(cells) <= _SHORT_COLUMN
        if is_short and kind == "number" and self.reads_plain_floats:
            numbers = self._short_plain_numbers(list(cells))
            if numbers is not None:
                return numbers
        series = _as_series(cells)
        values, unread = self._values(series, kind, locate)
        if unread is not None:
            row = int(unread.arg_true()[0])
            raise DataError(self._bad_cell(series[row], kind, role, locate(row)))
        return _as_numbers(values, kind)

    def _from_here_on(self, cells: Cells) -> Iterable[Cells]:
        yield cells
        yield from self.whole_column()

    def _text_labels(self, cells: Cells) -> Labels:
        labels = encode_cells(cells)
        if not self.typed_by_hand:
            return labels
        trimmed = (str(level).strip() for level in labels.levels)
        return relabel(labels, [None if level in spelling.MISSING_LABELS else level for level in trimmed])

    def _labels(self, cells: Cells, locate: Locate) -> Labels:
        """Text labels, which become numbers, booleans or ISO dates if the first batch holds nothing else."""
        labels = self._text_labels(cells)
        if self._labels_are_values is False or not labels.levels:
            return labels
        kind = self.kind(cells)
        if kind == "text":
            return labels
        levels = _as_series([str(level) for level in labels.levels])
        values, unread = self._values(levels, kind, lambda code: locate(int(np.argmax(labels.codes == code))))
        # As numbers, the codes 007 and 7 would be one level, and so would long identifiers that round alike.
        keep_text = levels.str.contains("^(?:0[0-9]+|[0-9]{19,})$") & (
            values.dtype.is_float() | (levels < "1")
        )
        if unread is not None:
            keep_text |= unread
        if self._labels_are_values is None:
            self._labels_are_values = not keep_text.any()
            if not self._labels_are_values:
                return labels
        typed = labels_of_numbers(_as_numbers(values, kind))
        typed_levels = (*typed.levels, None)
        choices = zip(labels.levels, keep_text.to_list(), typed.codes.tolist(), strict=True)
        return relabel(labels, [text if keep else typed_levels[code] for text, keep, code in choices])

    def _values(self, cells: pl.Series, kind: Kind, locate: Locate) -> tuple[pl.Series, pl.Series | None]:
        """The cells' values, and which of them could not be read, if any."""
        from fitline.sources import parsing

        values = self._quick_values(cells, kind)
        if values is None:
            cells = parsing.without_missing(cells)
            values = self._quick_values(cells, kind)
        if values is not None:
            return values, None
        if kind == "boolean":
            values = cells.str.to_lowercase().replace_strict(spelling.BOOLEANS, default=None)
        elif kind == "date":
            values = parsing.spelled_dates(cells, self._date_order(cells, locate))
        else:
            values = self._dressed_numbers(cells, locate)
        unread = values.is_null() & cells.is_not_null()
        return values, unread if unread.any() else None

    def _quick_values(self, cells: pl.Series, kind: Kind) -> pl.Series | None:
        """The values if every cell is spelled as a program would write it."""
        from fitline.sources import parsing

        if kind != "number":
            return parsing.iso_dates(cells) if kind == "date" else None
        if self.reads_percent:
            return None
        if self._decimal == "," and not cells.str.contains(".", literal=True).any():
            cells = cells.str.replace(",", ".", literal=True)
        elif not self.reads_plain_floats and cells.str.contains(".", literal=True).any():
            return None
        values = parsing.plain_numbers(cells)
        if values.null_count() > cells.null_count():
            return None
        if self._decimal is None and cells.str.contains(".", literal=True).any():
            self._decimal = "."
        return values

    def _short_plain_numbers(self, cells: list[str | None]) -> Numbers | None:
        """As `_quick_values`, for a file so small that importing polars would take most of the time."""
        present = ["nan" if cell is None or cell in spelling.MISSING_LABELS else cell for cell in cells]
        if not all(map(spelling.plain_number().fullmatch, present)):
            return None
        text = "".join(present)
        if "." in text:
            self._decimal = "."
        if "." in text or "e" in text.lower():
            return Numbers(np.array(list(map(float, present)), np.float64))
        missing = np.array([cell == "nan" for cell in present]) if "nan" in text else None
        return Numbers(np.array([0 if cell == "nan" else int(cell) for cell in present], np.int64), missing)

    def _dressed_numbers(self, cells: pl.Series, locate: Locate) -> pl.Series:
        from fitline.sources import parsing

        parts = parsing.undress(cells)
        self._unit = self._unit or next(iter(parts["unit"].drop_nulls().head(1)), None)
        values = parsing.dressed_numbers(parts, self._decimal_mark(cells, parts, locate))
        if (infinite := cells.str.contains("(?i)^[-+]?inf(?:inity)?$")).any():
            values = cells.cast(float, strict=False).zip_with(infinite.fill_null(False), values.cast(float))
        if self._unit:
            # A bare number among prices is a price, but a bare 0.05 among percentages may mean 5%.
            bare = parts["unit"].is_null() & (values != 0) & self.reads_percent
            values = values.set(((parts["unit"] != self._unit) | bare).fill_null(False), None)
        return values

    def _decimal_mark(self, cells: pl.Series, parts: pl.DataFrame, locate: Locate) -> str:
        from fitline.sources import parsing

        if self._decimal:
            return self._decimal
        marked = parts["numeral"].str.contains("[.,]")
        if not marked.any():
            return "."
        for some in chain([parts], (parsing.undress(_trimmed(part)) for part in self.whole_column())):
            point, comma = (some["numeral"].str.contains(spelling.NUMERAL[mark]) for mark in ".,")
            if self._settle_decimal(int((point & ~comma).sum()), int((comma & ~point).sum())):
                return self._decimal_mark(cells, parts, locate)
        if self.usual_decimal in (".", ","):
            self._decimal = self.usual_decimal
        elif self.usual_decimal is None and (
            self._unit in ("$", "US$", "£", "¥", "₹") or not parts["numeral"].str.contains(",").any()
        ):
            self._decimal = "."
        else:
            doubtful = parts["numeral"].str.contains("^[1-9][0-9]{0,2}[.,][0-9]{3}$").arg_true()
            if doubtful.is_empty():
                return "."
            row = int(doubtful[0])
            raise DataError(
                f"Column {quoted(self.name)} is ambiguous: the mark in {quoted(cells[row])} at {locate(row)} "
                "could separate thousands or decimals, and no other cell decides. Say which is the decimal "
                f"mark with {spelled('decimal', '.')} or {spelled('decimal', ',')}."
            )
        return self._decimal

    def _settle_decimal(self, need_point: int, need_comma: int) -> bool:
        if need_point or need_comma:
            self._decimal = "." if need_point >= need_comma else ","
        return self._decimal is not None

    def _date_order(self, cells: pl.Series, locate: Locate) -> str:
        from fitline.sources import parsing

        if self._order:
            return self._order
        if not cells.str.contains(spelling.EITHER_ORDER_DATE).any():
            return "dmy"
        for part in map(_trimmed, self._from_here_on(cells)):
            unread = {order: parsing.spelled_dates(part, order).null_count() for order in ("dmy", "mdy")}
            if unread["dmy"] != unread["mdy"]:
                self._order = min(unread, key=unread.__getitem__)
                return self._order
        differing = (parsing.spelled_dates(cells, "dmy") != parsing.spelled_dates(cells, "mdy")).arg_true()
        if differing.is_empty():
            return "dmy"
        row = int(differing[0])
        raise DataError(
            f"Column {quoted(self.name)} is ambiguous: {quoted(cells[row])} at {locate(row)} could have "
            "the day or the month first, and no other cell decides. Say which with "
            f"{spelled('dates', 'dmy')} or {spelled('dates', 'mdy')}."
        )

    def _bad_cell(self, cell: str, kind: Kind, role: Role, where: str) -> str:
        expected = {"number": "a number", "date": "a date", "boolean": "true or false"}[kind]
        marks = spelling.decimal_marks(cell) if kind == "number" else ()
        if marks and self._decimal and self._decimal not in marks:
            expected += f' with the decimal mark "{self._decimal}"'
            way_out = f"Correct the cell, or pass {spelled('decimal', marks[0])}."
        elif marks and self._unit and self._unit not in cell:
            expected += f" in {self._unit}, as others in the column are"
            way_out = "Convert the column to one currency or unit."
        else:
            if kind == "date" and self._order and spelling.cell_kind(cell) == "date":
                expected += f" with the {'day' if self._order == 'dmy' else 'month'} first"
            way_out = "Correct the cell, or empty it to leave the row out."
            if role == "auto" or self._kind == kind:
                way_out += " If the column holds categories, wrap its name in C() in the formula."
        return f"Column {quoted(self.name)} has {quoted(cell)} at {where}, which is not {expected}. {way_out}"


def sample_of(cells: Cells) -> list[str | None]:
    """Cells from all over the batch, since a sorted column can start with its oddities."""
    sample: list[str | None]
    if isinstance(cells, list):
        present = cells if len(cells) <= _SAMPLE_SIZE else list[str | None](filter(None, cells))
        sample = present[:: len(present) // _SAMPLE_SIZE + 1]
    else:
        sample = cells.gather_every(len(cells) // _SAMPLE_SIZE + 1).to_list()
    if len(sample) < len(cells) and not any(cell and spelling.cell_kind(cell) for cell in sample):
        from fitline.sources import parsing

        return parsing.without_missing(_as_series(cells)).drop_nulls().head(_SAMPLE_SIZE).to_list()
    return sample


def _as_series(cells: Cells) -> pl.Series:
    import polars as pl

    if not isinstance(cells, list):
        return cells
    try:
        return pl.Series(cells, dtype=pl.String)
    except UnicodeError as error:
        raise DataError(f"A cell is not valid Unicode text: {quoted(str(error))}.") from None


def _trimmed(cells: Cells) -> pl.Series:
    return _as_series(cells).str.strip_chars()


def _as_numbers(values: pl.Series, kind: Kind) -> Numbers:
    from fitline.sources.parsing import MICROSECONDS_PER_DAY

    return numbers_of_series(values, MICROSECONDS_PER_DAY if kind == "date" else 0)


def numbers_of_series(series: pl.Series, ticks_per_day: int = 0) -> Numbers:
    """A polars column of floats, integers or booleans; a view if it is one chunk with no nulls."""
    if series.dtype.is_float() or not series.has_nulls():
        return Numbers(series.to_numpy(), None, ticks_per_day)
    return Numbers(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy(), ticks_per_day)
