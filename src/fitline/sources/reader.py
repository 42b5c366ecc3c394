"""Applies a column's type to its cells, batch after batch, and refuses a cell that is against it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

import numpy as np

from fitline.errors import DataError
from fitline.sources.batch import Column, Labels, Level, Locate, Numbers, row_number
from fitline.sources.inference import infer_type, with_options
from fitline.sources.memory.columns import (
    Converted,
    Stored,
    as_labels,
    is_blank,
    numbers_of_series,
    store,
    without_zone,
)
from fitline.sources.memory.labels import TICKS_PER_DAY, labels_of_numbers, relabel
from fitline.sources.missing_codes import CodeWatch, codes_in, without_codes
from fitline.sources.schema import STRICT_UNITS, ColumnType, Kind, Role
from fitline.sources.text import spelling
from fitline.sources.text.evidence import Cells, as_series
from fitline.sources.text.numbers import NumberReader
from fitline.sources.text.origin import Origin
from fitline.sources.text.spelling import plain_value, quoted

if TYPE_CHECKING:
    import polars as pl

    from fitline.sources.text.dates import DateReader

_ROLE_OF_KIND: dict[Kind, Role] = {"number": "number", "boolean": "number", "date": "date", "text": "label"}
_USUAL_WORDS = frozenset(spelling.MISSING_LABELS)


def to_column(values: Any, name: str, role: Role = "auto") -> Column:
    """Coerces a list, array or series of any type. Numbers are not copied unless their type needs it."""
    stored, origin = store(values, name), Origin((), {})
    return ColumnReader(name, role, infer_type(name, [stored], origin), origin).read(stored, row_number)


class ColumnReader:
    """One pass over one column. `notes` are for the fit, and `findings` for its schema."""

    def __init__(self, name: str, role: Role, column_type: ColumnType, origin: Origin) -> None:
        self.name, self._origin = name, origin
        self._type = self._start = with_options(column_type, origin.options)
        is_date_key = role == "key" and (column_type.kind, column_type.labels) == ("date", "values")
        self.role = _ROLE_OF_KIND[column_type.kind] if role == "auto" or is_date_key else role
        if role == "local":
            self.role = "date"
        self.is_local = role == "local"
        self.notes: tuple[str, ...] = ()
        self._numbers = NumberReader(name, self._type, origin)
        self._dates: DateReader | None = None
        is_watched = origin.typed_by_hand and self._type.na is None and self.role == "number"
        self._codes = CodeWatch(name) if is_watched else None

    @property
    def findings(self) -> ColumnType | None:
        """The column's type, if these rows have settled more of it."""
        order = self._dates.order if self._dates else self._type.dates
        now = self._type._replace(decimal=self._numbers.decimal, unit=self._numbers.unit, dates=order)
        return None if now == self._start else now

    @property
    def needs_unit(self) -> bool:
        """Whether a bare number would be out of place, as it is among percentages or times."""
        return self._numbers.unit in STRICT_UNITS

    @property
    def reads_plain_floats(self) -> bool:
        """Whether 1.234 is known to mean what it does in Python."""
        return self._numbers.decimal == "." and not self.needs_unit

    @cached_property
    def missing_words(self) -> frozenset[str]:
        """Text that is missing in any role. Among numbers and dates, more is."""
        known = self._type
        if known.na is not None:
            return frozenset({"", *known.na})
        is_usual = known.from_file or self._origin.typed_by_hand or self.role in ("number", "date")
        return _USUAL_WORDS.difference(known.kept) if is_usual else frozenset({""})

    def preview(self) -> None:
        """Settles the decimal mark by a file's first cells, so that the rest can be parsed as it is split."""
        for cells in self._origin.head(self.name):
            self._numbers.settle_decimal(cells, None)

    def stored(self, values: Any) -> Stored:
        return store(without_zone(values) if self.is_local else values, self.name)

    def read(self, stored: Stored, locate: Locate) -> Column:
        if isinstance(stored, Numbers) and self._type.na:
            stored = without_codes(stored, self._type.na)
        if self.role in ("label", "key"):
            return self._labels(stored, locate)
        if isinstance(stored, Labels):
            return self.read(store(stored.to_list(), self.name), locate)
        if isinstance(stored, Numbers):
            numbers = self._in_role(stored)
        else:
            numbers = self._parsed(stored, locate)
            numbers = without_codes(numbers, self._type.na) if self._type.na else numbers
            if self._origin.has_types and not isinstance(stored, Converted) and self._type.kind != "boolean":
                self.notes = (f"{self.name!r} is stored as text, and was read as {self.role}s.",)
        if self.role == "number":
            self._numbers.see(numbers)
        if self._codes:
            self._codes.see(numbers, locate)
        return numbers

    def finish(self) -> None:
        """Refuses what only the whole column can show."""
        if self._codes:
            self._codes.finish()

    def _in_role(self, stored: Numbers) -> Numbers:
        if (self.role == "date") == bool(stored.ticks_per_day):
            return stored
        if is_blank(stored):
            n_rows = len(stored.values)
            return Numbers(np.zeros(n_rows, np.int64), np.ones(n_rows, bool), int(self.role == "date"))
        held = "dates" if stored.ticks_per_day else "numbers"
        raise DataError(
            f"Column {quoted(self.name)} holds {held}, but {self.role}s are needed here. Convert it first."
        )

    def _parsed(self, cells: Cells, locate: Locate) -> Numbers:
        kind: Kind = "date" if self.role == "date" else "number"
        if kind == "number":
            self._numbers.settle_decimal(cells, locate)
            if numbers := self._numbers.short_plain(cells, self.missing_words):
                return numbers
        values, unread = self._values(cells, kind, locate)
        if unread is not None:
            row = int(unread.arg_true()[0])
            raise DataError(self._bad_cell(str(cells[row]), kind, locate(row)))
        return _as_numbers(values, kind)

    def _values(self, text: Cells, kind: Kind, locate: Locate) -> tuple[pl.Series, pl.Series | None]:
        """The cells' values, and which of them could not be read, if any."""
        from fitline.sources.text import parsing
        from fitline.sources.text.dates import DateReader

        cells, na = as_series(text), self._type.na
        if self.is_local:
            cells = cells.str.replace(spelling.UTC_OFFSET, "${time}")
        plain = self._numbers.plain if kind == "number" else parsing.iso_dates
        if na or (values := plain(cells)) is None:
            cells = parsing.without_missing(cells, na)
            values = plain(cells)
        if values is not None:
            return values, None
        if kind == "date":
            self._dates = self._dates or DateReader(self.name, self._type, self._origin)
            values = self._dates.read(cells, locate)
        elif self._type.kind == "boolean" or str(cells.drop_nulls().first()).lower() in spelling.BOOLEANS:
            values = cells.str.to_lowercase().replace_strict(spelling.BOOLEANS, default=None)
        else:
            values = self._numbers.formatted(cells)
        unread = values.is_null() & cells.is_not_null()
        return values, unread if unread.any() else None

    def _bad_cell(self, cell: str, kind: Kind, where: str) -> str:
        found = f"Column {quoted(self.name)} has {quoted(cell)} at {where},"
        if conflict := (self._dates or self._numbers).conflict(cell):
            return f"{found} {conflict}"
        fault = "is not true or false" if self._type.kind == "boolean" else f"is not a {kind}"
        way_out = "Correct the cell, or to leave the row out, empty it or list it in na= (--na)."
        if form := spelling.unreadable(cell):
            fault, way_out = form.fault, form.way_out
        if self._type.kind != "text":
            way_out += " If the column holds categories, wrap its name in C() in the formula."
        return f"{found} which {fault}. {way_out}"

    def _labels(self, stored: Stored, locate: Locate) -> Column:
        rule = self._type.labels
        if not isinstance(stored, Numbers | Labels | list) and self._type.kind == "number" and rule != "text":
            from fitline.sources.text.parsing import exact_integers

            if self._type.na is None and (integers := exact_integers(stored)) is not None:
                stored = numbers_of_series(integers)
        if isinstance(stored, Numbers):
            is_key = self.role == "key" and not stored.ticks_per_day and stored.values.dtype.kind != "b"
            return stored if is_key else labels_of_numbers(stored)
        labels = as_labels(stored)
        levels = self._tidied(labels.levels)
        if words := _USUAL_WORDS.intersection(levels).difference(self._type.kept):
            self._type = self._type._replace(kept=tuple(sorted({*self._type.kept, *words})))
        if rule != "text" and not isinstance(stored, Labels):
            levels = self._level_values(levels, lambda code: locate(int(np.argmax(labels.codes == code))))
        return labels if tuple(levels) == labels.levels else relabel(labels, levels)

    def _tidied(self, levels: Sequence[Level]) -> list[Any]:
        """None for those that are missing. Outer blanks and the Unicode form make no difference."""
        tidy = [normalize("NFC", level.strip()) if isinstance(level, str) else level for level in levels]
        words, codes = self.missing_words, codes_in(self._type.na or ())
        return [None if v in words or (codes and plain_value(str(v)) in codes) else v for v in tidy]

    def _level_values(self, texts: list[Any], locate: Locate) -> list[Any]:
        known = self._type
        if known.kind == "boolean":
            return [text and spelling.BOOLEANS.get(text.lower(), text) for text in texts]
        plain = [text and plain_value(text) for text in texts]
        if known.labels is None:
            if any(isinstance(value, str) for value in plain):
                self._type = known._replace(labels="text")
            elif any(text and not text.lstrip("-").isdigit() for text in texts):
                self._type = known._replace(labels="plain" if self._holds_only_plain_numbers() else "text")
            return texts if self._type.labels == "text" else plain
        # A whole number too long for 64 bits keeps its digits, as text.
        others = [v for v in plain if isinstance(v, str) and not (len(v) > 18 and v.lstrip("-").isdigit())]
        if known.labels == "plain" or (known.kind == "number" and not others):
            return plain
        if known.kind == "number":
            self._numbers.settle_decimal(texts, locate)
        values, unread = self._values(texts, known.kind, locate)
        typed = labels_of_numbers(_as_numbers(values, known.kind))
        is_text = [known.from_file] * len(texts) if unread is None else (unread | known.from_file).to_list()
        return [
            typed.levels[code] if code >= 0 else text if stays else None
            for text, code, stays in zip(texts, typed.codes.tolist(), is_text, strict=True)
        ]

    def _holds_only_plain_numbers(self) -> bool:
        """Only then is 4.0 the level 4. One code such as 1.10, however far down, makes them all text."""
        texts = (
            text for cells in self._origin.column(self.name) for text in self._tidied(as_labels(cells).levels)
        )
        return not any(text and isinstance(plain_value(text), str) for text in texts)


def _as_numbers(values: pl.Series, kind: Kind) -> Numbers:
    return numbers_of_series(values, TICKS_PER_DAY["us"] if kind == "date" else 0)
