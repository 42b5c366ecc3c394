"""Reads one column's text the same way in every batch, and refuses what is wrong or ambiguous."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from fitline.errors import DataError
from fitline.forking import require_polars
from fitline.sources.batch import Column, Labels, Level, Numbers
from fitline.sources.memory.labels import encode_cells, labels_of_numbers, relabel, tidied
from fitline.sources.options import ReadOptions, spelled
from fitline.sources.source import Kind, Role
from fitline.sources.text import spelling
from fitline.sources.text.spelling import quoted

if TYPE_CHECKING:
    import polars as pl

    from fitline.sources.text.dates import DateReader

# Short columns stay lists, which spares small jobs the import of polars and its cost per call.
Cells: TypeAlias = "list[str | None] | pl.Series"
Locate: TypeAlias = Callable[[int], str]

_SAMPLE_SIZE = 500
_SHORT_COLUMN = 20_000
_CLOCK_UNIT = "h:mm:ss"
_MISSING_LABELS = frozenset(spelling.MISSING_LABELS)
# As numbers, the codes 007 and 7 would be one level, as would the sections 1.10 and 1.1, the lots 1E5 and
# 10E4, and neighbouring ids that are too long for 64 bits.
_PADDED_CODE = re.compile(r"[-+]?0[0-9][0-9.]*|-?[0-9]*[.,][0-9]+0|[0-9]+[eE][0-9]+|[0-9]{20,}")
# 1.000 may be a thousand, and 1.2340 is how a workbook's 1.234 is told from one.
_PADDED_NUMBER = re.compile(r"-?[1-9][0-9]{0,2}(?:[.,][0-9]{3}|[.][0-9]{3}0)")


@dataclass
class CellReader:
    """What has been settled about one text column.

    `whole_column` reads the column from its start, for when the batch at hand does not settle something.
    `typed_by_hand` is for files, where "NA" is missing even among labels.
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

    @cached_property
    def _dates(self) -> DateReader:
        from fitline.sources.text.dates import DateReader

        return DateReader(self.name, self.options)

    @property
    def needs_unit(self) -> bool:
        """Whether a bare number would be out of place, as it is among percentages or times."""
        return self._unit in ("%", _CLOCK_UNIT)

    @property
    def reads_plain_floats(self) -> bool:
        """Whether 1.234 is known to mean what it does in Python."""
        return not self.needs_unit and (self._decimal or self.usual_decimal or ".") == "."

    def assume(self, kind: Kind) -> None:
        """Fixes the kind, and the labels' types, for a reader that sees only a part of its column."""
        self._kind, self._labels_are_values = kind, kind != "text"

    def kind(self, cells: Cells) -> Kind:
        if self._kind is None:
            order = self.options.get("dates")
            kinds = (spelling.column_kind(sample_of(part), order) for part in self._from_here_on(cells))
            self._kind = next(filter(None, kinds), None)
        return self._kind or "number"

    def holds_keys(self, cells: Cells) -> bool:
        """Whether cells that count as numbers can be told apart only as labels, as 1.1 and 1.10 can."""
        if self.kind(cells) != "number":
            return False
        sample = {cell.strip() for cell in sample_of(cells) if cell}
        codes = set(map(_unpadded, filter(_is_padded_code, sample)))
        n_unreadable = sum(spelling.unreadable(cell) is not None for cell in sample)
        return 2 * n_unreadable > len(sample) or not codes.isdisjoint(sample)

    def numbers_or_nan(self, cells: Cells, locate: Locate) -> NDArray[np.float64]:
        """The numbers among these cells, with NaN for any other cell."""
        column = self._short_plain_numbers(cells) or numbers_of_series(
            self._values(_as_series(cells), "number", locate)[0]
        )
        values = column.values.astype(np.float64)
        return values if column.missing is None else np.where(column.missing, np.nan, values)

    def read(self, cells: Cells, role: Role, locate: Locate) -> Column:
        if role == "label" or (role == "auto" and self.holds_keys(cells)):
            return self._labels(cells, locate)
        kind = "date" if role == "date" else self.kind(cells)
        if role == "auto" and kind == "text":
            return self._text_labels(cells)
        if role == "number" and kind != "boolean":
            kind = "number"
        if kind == "number" and (numbers := self._short_plain_numbers(cells)):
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
        return tidied(encode_cells(cells), _MISSING_LABELS if self.typed_by_hand else ("",))

    def _labels(self, cells: Cells, locate: Locate) -> Labels:
        """Text labels, which become numbers, booleans or ISO dates if the first batch holds nothing else."""
        labels = self._text_labels(cells)
        if not labels.levels or (kind := self.kind(cells)) == "text":
            return labels
        texts = [str(level) for level in labels.levels]
        values, _ = self._values(
            _as_series(list(texts)), kind, lambda code: locate(int(np.argmax(labels.codes == code)))
        )
        typed = labels_of_numbers(_as_numbers(values, kind))
        may_round = values.dtype.is_float()
        levels: list[Level | None] = []
        for text, code in zip(texts, typed.codes.tolist(), strict=True):
            if code < 0:
                levels.append(text if spelling.cell_kind(text) else None)
            else:
                is_long = may_round and len(text) > 15 and text.isdigit()
                levels.append(
                    text
                    if is_long or (":" in text and kind == "number") or _is_padded_code(text)
                    else typed.levels[code]
                )
        if self._labels_are_values is None:
            self._labels_are_values = kind == "date" or not any(isinstance(level, str) for level in levels)
        if not self._labels_are_values:
            levels = [level if level is None else str(level) for level in levels]
        return relabel(labels, levels)

    def _values(self, cells: pl.Series, kind: Kind, locate: Locate) -> tuple[pl.Series, pl.Series | None]:
        """The cells' values, and which of them could not be read, if any."""
        from fitline.sources.text import parsing

        values = self._quick_values(cells, kind)
        if values is None:
            cells = parsing.without_missing(cells)
            values = self._quick_values(cells, kind)
        if values is not None:
            return values, None
        if kind == "boolean":
            values = cells.str.to_lowercase().replace_strict(spelling.BOOLEANS, default=None)
        elif kind == "date":
            values = self._dates.read(cells, map(_trimmed, self._from_here_on(cells)), locate)
        elif self._unit == _CLOCK_UNIT or 2 * cells.str.contains(spelling.CLOCK).sum() > cells.count():
            self._unit, values = _CLOCK_UNIT, parsing.clock_days(cells)
        else:
            values = self._dressed_numbers(cells, locate)
        unread = values.is_null() & cells.is_not_null()
        return values, unread if unread.any() else None

    def _quick_values(self, cells: pl.Series, kind: Kind) -> pl.Series | None:
        """The values if every cell is spelled as a program would write it."""
        from fitline.sources.text import parsing

        if kind != "number":
            return parsing.iso_dates(cells) if kind == "date" else None
        if self.needs_unit:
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

    def _short_plain_numbers(self, cells: Cells) -> Numbers | None:
        """As `_quick_values`, for a file so small that importing polars would take most of the time."""
        if not (isinstance(cells, list) and len(cells) <= _SHORT_COLUMN and self.reads_plain_floats):
            return None
        present = cast("list[str]", cells)
        if not all(cells) or not spelling.are_plain_numbers(present):
            present = ["nan" if cell is None or cell in _MISSING_LABELS else cell for cell in cells]
            if present and not spelling.are_plain_numbers(present):
                return None
        text = "".join(present)
        if "." in text:
            self._decimal = "."
        if "." in text or "e" in text.lower():
            return Numbers(np.fromiter(map(float, present), np.float64, len(present)))
        missing = np.array([cell == "nan" for cell in present]) if "nan" in text else None
        return Numbers(np.array([0 if cell == "nan" else int(cell) for cell in present], np.int64), missing)

    def _dressed_numbers(self, cells: pl.Series, locate: Locate) -> pl.Series:
        from fitline.sources.text import parsing

        parts = parsing.undress(cells)
        self._unit = self._unit or next(iter(parts["unit"].drop_nulls().head(1)), None)
        values = parsing.dressed_numbers(parts, self._decimal_mark(cells, parts, locate))
        if (infinite := cells.str.contains("(?i)^[-+]?inf(?:inity)?$")).any():
            values = cells.cast(float, strict=False).zip_with(infinite.fill_null(False), values.cast(float))
        if self._unit:
            # A bare number among prices is a price, but a bare 0.05 among percentages may mean 5%.
            bare = parts["unit"].is_null() & (values != 0) & self.needs_unit
            values = values.set(((parts["unit"] != self._unit) | bare).fill_null(False), None)
        return values

    def _decimal_mark(self, cells: pl.Series, parts: pl.DataFrame, locate: Locate) -> str:
        from fitline.sources.text import parsing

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

    def _bad_cell(self, cell: str, kind: Kind, role: Role, where: str) -> str:
        found = f"Column {quoted(self.name)} has {quoted(cell)} at {where},"
        if kind == "date" and (conflict := self._dates.conflict(cell)):
            return f"{found} {conflict}"
        fault = "is not " + {"number": "a number", "date": "a date", "boolean": "true or false"}[kind]
        marks = spelling.decimal_marks(cell) if kind == "number" else ()
        if marks and self._decimal and self._decimal not in marks:
            fault += f' with the decimal mark "{self._decimal}"'
            way_out = f"Correct the cell, or pass {spelled('decimal', marks[0])}."
        elif marks and self._unit and self._unit not in cell:
            fault += f" in {self._unit}, as others in the column are"
            way_out = "Convert the column to one currency or unit."
        else:
            way_out = "Correct the cell, or empty it to leave the row out."
            if form := spelling.unreadable(cell):
                fault, way_out = form.fault, form.way_out
            if role == "auto" or self._kind == kind:
                way_out += " If the column holds categories, wrap its name in C() in the formula."
        return f"{found} which {fault}. {way_out}"


def _is_padded_code(cell: str) -> bool:
    return bool(_PADDED_CODE.fullmatch(cell)) and not _PADDED_NUMBER.fullmatch(cell)


def _unpadded(code: str) -> str:
    return re.sub(r"^([-+]?)0+(?=[0-9])|([.,][0-9]+?)0+$", r"\1\2", code)


def sample_of(cells: Cells) -> list[str | None]:
    """Cells from all over the batch, since a sorted column can start with its oddities."""
    sample: list[str | None]
    if isinstance(cells, list):
        present = cells if len(cells) <= _SAMPLE_SIZE else list[str | None](filter(None, cells))
        sample = present[:: len(present) // _SAMPLE_SIZE + 1]
    else:
        sample = cells.gather_every(len(cells) // _SAMPLE_SIZE + 1).to_list()
    if len(sample) < len(cells) and not any(cell and spelling.cell_kind(cell) for cell in sample):
        from fitline.sources.text import parsing

        return parsing.without_missing(_as_series(cells)).drop_nulls().head(_SAMPLE_SIZE).to_list()
    return sample


def _as_series(cells: Cells) -> pl.Series:
    import polars as pl

    require_polars()
    if not isinstance(cells, list):
        return cells
    try:
        return pl.Series(cells, dtype=pl.String)
    except UnicodeError as error:
        raise DataError(f"A cell is not valid Unicode text: {quoted(str(error))}.") from None


def _trimmed(cells: Cells) -> pl.Series:
    return _as_series(cells).str.strip_chars()


def _as_numbers(values: pl.Series, kind: Kind) -> Numbers:
    from fitline.sources.text.parsing import MICROSECONDS_PER_DAY

    return numbers_of_series(values, MICROSECONDS_PER_DAY if kind == "date" else 0)


def numbers_of_series(series: pl.Series, ticks_per_day: int = 0) -> Numbers:
    """A polars column of floats, integers or booleans; a view if it is one chunk with no nulls."""
    if series.dtype.is_float() or not series.has_nulls():
        return Numbers(series.to_numpy(), None, ticks_per_day)
    return Numbers(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy(), ticks_per_day)
