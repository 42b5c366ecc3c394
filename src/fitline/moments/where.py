"""`where=`: a source with only the rows that meet a condition."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fitline.errors import DataError, FormulaError
from fitline.formula import Expression, match_name
from fitline.formula.binding import bind_phrase
from fitline.kernels.vector import Array
from fitline.moments.cells import raw_values
from fitline.moments.design import Design
from fitline.sources import Batch, ColumnType, Request, Role, Source, Wanted, with_columns
from fitline.sources.frames import Table
from fitline.sources.memory.columns import Stored

T = TypeVar("T")

GIVEN = "(where)"  # the column of a condition that came as true or false for each row


def selected(source: Source, design: Design) -> Source:
    """The rows of `source` that the design's condition lets in."""
    return source if design.where is None else Selected(source, design)


def selected_again(source: Source, design: Design, where: Any) -> Source:
    """More rows for a fit: those that meet `where`, or else the fit's own condition."""
    if where is None:
        if design.where is not None and design.where.column == GIVEN:
            raise DataError(
                "The fit's rows were selected by a condition that it does not hold. Give where= for the new rows, "
                "or where=True to take them all."
            )
        return selected(source, design)
    if isinstance(where, str):
        condition = require_condition(bind_phrase(where, source.names, source.kind))
    else:
        source, condition = with_columns(source, {GIVEN: where}), Expression.of_column(GIVEN)
    types = {name: source.column_type(name) for name in condition.columns} | dict(design.schema)
    return Selected(source, replace(design, where=condition, schema=tuple(types.items())))


def require_condition(expression: Expression) -> Expression:
    if expression.column is None and not expression.is_condition:
        raise FormulaError(
            'where= takes a condition, as in where="year >= 2000", or true or false for each row.'
        )
    return expression


def whole_of(source: Source) -> Source:
    return source.whole if isinstance(source, Selected) else source


def places_of(source: Source) -> Array | None:
    """The selected rows of a column that is held beside a source. None stands for all."""
    return source.places if isinstance(source, Selected) else None


@dataclass(frozen=True)
class _Sieve:
    """Holds no data, so it can be sent to a cluster's workers."""

    condition: Expression
    names: Mapping[str, str]  # the source's name for each of the condition's columns
    refuses_missing: bool

    def places(self, batch: Batch) -> Array:
        own = replace(batch, columns={name: batch.columns[theirs] for name, theirs in self.names.items()})
        values = raw_values(self.condition, own)
        is_true = values == 1
        if np.count_nonzero(is_true) != np.count_nonzero(values):
            wrong = ~is_true & (values != 0) & (self.refuses_missing | ~np.isnan(values))
            if wrong.any():
                row = int(wrong.argmax())
                found = "missing" if np.isnan(values[row]) else f"{values[row]:g}"
                raise DataError(f"where= must be true or false, but it is {found} in {batch.locate(row)}.")
        return np.flatnonzero(is_true)

    def __call__(self, batch: Batch, wanted: Wanted) -> Batch:
        places, locate = self.places(batch), batch.locate
        columns = {name: batch.columns[name].take(places) for name in wanted}
        return replace(
            batch, columns=columns, n_rows=len(places), locate=lambda row: locate(int(places[row]))
        )


class Selected(Source):
    def __init__(self, whole: Source, design: Design) -> None:
        assert design.where is not None
        super().__init__(whole.names, whole.options)
        self.whole, self._design = whole, design
        names = {name: match_name(name, whole.names) for name in design.where.columns}
        self._sieve = _Sieve(design.where, names, design.missing == "raise")
        self._own = {names[name]: how for name, how in design.requests(design.where_roles).items()}
        self._local = [name for name, how in self._own.items() if _role(how) == "local"]
        self.rereadable, self.in_memory, self.named = whole.rereadable, whole.in_memory, whole.named
        self.paths, self.row_labels = whole.paths, whole.row_labels
        if whole.in_memory:
            self.n_rows = len(self.places)
            self.index = None if whole.index is None else whole.index[self.places]

    @cached_property
    def places(self) -> Array:
        """Where these rows are among all the rows."""
        found, start = [], 0
        for batch in self.whole.batches(self._own):
            found.append(start + self._sieve.places(batch))
            start += batch.n_rows
        return np.concatenate(found)

    def with_columns(self, columns: Mapping[str, Any]) -> Source:
        """The columns have a value for every row, selected or not."""
        return Selected(with_columns(self.whole, columns), self._design)

    def parts(self, name: str) -> Iterator[Stored]:
        return self.whole.parts(name)

    def column_type(self, name: str) -> ColumnType:
        return self.whole.column_type(name)

    def code_like_cell(self, name: str) -> str | None:
        return self.whole.code_like_cell(name)

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        return (self._sieve(batch, wanted) for batch in self.whole.batches(self._with_own(wanted)))

    def fold(self, wanted: Wanted, summarise: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        sieve = self._sieve
        return self.whole.fold(self._with_own(wanted), lambda batch: summarise(sieve(batch, wanted)), merge)

    def _with_own(self, wanted: Wanted) -> Wanted:
        """A column is read in one way. The condition can make do with labels, but not with times in UTC."""
        return {
            **self._own,
            **wanted,
            **{name: self._own[name] for name in self._local if _role(wanted.get(name)) == "date"},
        }

    def table(self, columns: Mapping[str, Any], *, per_row: bool) -> Any:
        like = self.whole if self.index is None else Table({}, 0, self.index)
        return like.table(columns, per_row=per_row)


def _role(how: Role | Request | None) -> Role | None:
    return how.role if isinstance(how, Request) else how
