"""Settles what a column of dates leaves unsaid: the order of day, month and year, and the century."""

from __future__ import annotations

from itertools import chain

import polars as pl

from fitline.errors import DataError
from fitline.sources.batch import Locate
from fitline.sources.options import spelled
from fitline.sources.schema import ColumnType
from fitline.sources.text import parsing, spelling
from fitline.sources.text.evidence import as_series
from fitline.sources.text.origin import Origin
from fitline.sources.text.spelling import quoted

_FIRST_PART = {"dmy": "day", "mdy": "month", "ymd": "year"}
_POSIX_FIRST_YEAR = 1969
# Two-digit years that spread further than this may as well lie on both sides of 1969.
_LONGEST_PLAIN_SPAN = 60 * 366 * parsing.MICROSECONDS_PER_DAY


class DateReader:
    def __init__(self, name: str, column_type: ColumnType, origin: Origin) -> None:
        self._name, self._origin = name, origin
        self.order, self._first_year = column_type.dates, column_type.first_year
        self._deciding_cell: str | None = None
        self._extremes: list[tuple[int, str]] = []

    def read(self, cells: pl.Series, locate: Locate) -> pl.Series:
        """Microseconds since 1970."""
        ticks = self._ticks(cells, self.order or self._find_order(cells, locate))
        if self._first_year is None:
            self._check_century(cells, ticks, locate)
        return ticks

    def conflict(self, cell: str) -> str | None:
        """Why a cell is not read, if it is a date in another order than the column's."""
        alone = pl.Series([cell.strip()])
        fitting = [order for order in _FIRST_PART if not self._ticks(alone, order).has_nulls()]
        if not fitting or self.order not in _FIRST_PART:
            return None
        reason = self._deciding_cell or f"the column's order, {spelled('dates', self.order)},"
        return (
            f"which has the {_FIRST_PART[fitting[0]]} first, but {reason} puts the {_FIRST_PART[self.order]} "
            "first. Write all the column's dates in one order, best as in 2024-01-31."
        )

    def _ticks(self, cells: pl.Series, order: str) -> pl.Series:
        return parsing.spelled_dates(cells, order, self._first_year or _POSIX_FIRST_YEAR)

    def _find_order(self, cells: pl.Series, locate: Locate) -> str:
        orders = list(_FIRST_PART)
        if not cells.str.contains(spelling.DATE_IN_ANY_ORDER).any():
            return orders[0]
        later = (as_series(part).str.strip_chars() for part in self._origin.column(self._name))
        for part in chain([cells], later):
            while (row := self._deciding_row(part, orders)) is not None:
                orders = [order for order in orders if not self._ticks(part[[row]], order).has_nulls()]
                self._deciding_cell = quoted(part[row]) + (f" at {locate(row)}" if part is cells else "")
                if len(orders) == 1:
                    self.order = orders[0]
                    return self.order
        first, *others = (self._ticks(cells, order) for order in orders)
        differing = [row for other in others for row in (first != other).arg_true().head(1)]
        if not differing:
            return orders[0]
        row = min(differing)
        raise DataError(
            f"Column {quoted(self._name)} is ambiguous: {quoted(cells[row])} at {locate(row)} could have the "
            f"{' or the '.join(_FIRST_PART[order] for order in orders)} first, and no other cell decides. "
            f"Say which with {' or '.join(spelled('dates', order) for order in orders)}."
        )

    def _deciding_row(self, cells: pl.Series, orders: list[str]) -> int | None:
        """The first that is a date in some of these orders, but not in all."""
        n_fitting = sum(self._ticks(cells, order).is_not_null().cast(pl.Int8) for order in orders)
        decides = cells.str.contains(spelling.DATE_IN_ANY_ORDER) & (n_fitting % len(orders) > 0)
        return next(iter(decides.arg_true()), None)

    def _check_century(self, cells: pl.Series, ticks: pl.Series, locate: Locate) -> None:
        rows = (ticks.is_not_null() & ~cells.str.contains("^[^:]*[0-9]{4}")).arg_true()
        if rows.is_empty():
            return
        short = ticks.gather(rows)
        ends = (rows[short.arg_min() or 0], rows[short.arg_max() or 0])
        seen = self._extremes + [(ticks[row], f"{quoted(cells[row])} at {locate(row)}") for row in ends]
        earliest, latest = self._extremes = [min(seen), max(seen)]
        if latest[0] - earliest[0] > _LONGEST_PLAIN_SPAN:
            raise DataError(
                f"Column {quoted(self._name)} has two-digit years of unclear century: {earliest[1]} would come "
                f"over 60 years before {latest[1]}. Say where their hundred years begin, as in "
                f"{spelled('first_year', 1930)}, or write the years in full."
            )
