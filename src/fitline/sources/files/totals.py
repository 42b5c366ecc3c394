"""Leaves the rows labelled Total, Mean and the like out of a text file or sheet, if that is what they are."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fitline.errors import DataError, warn
from fitline.sources.files.layout import Request
from fitline.sources.files.total_checks import Labelled, judge, power_sums
from fitline.sources.files.total_labels import COMPANION, LABEL, labels_in, statistic_of, word_of
from fitline.sources.options import spelled
from fitline.sources.reader import ColumnReader
from fitline.sources.stream import Part, Piece
from fitline.sources.text.evidence import as_series, column_kind, sample_of
from fitline.sources.text.spelling import quoted

MAX_LABELLED = 200_000
# So many rows, none of them a summary, show that their labels are categories.
_ENOUGH_TO_CLEAR = 1000
_COLUMNS_CHECKED = 8
_KEEP, _DROP = spelled("summary_rows", "keep"), spelled("summary_rows", "drop")


class WithoutTotals(Part):
    """The first such label costs one more pass. With `every_row` the totals stay, as rows with no values."""

    typed_by_hand = True

    def __init__(self, part: Part, request: Request) -> None:
        self.names, self.total = part.names, part.total
        self.separator, self.row_labels = part.separator, part.row_labels
        self._part, self._request = part, request
        self._drops_doubtful = request.options.get("summary_rows") == "drop"
        self._summaries: list[Labelled] | None = None
        self._categories: set[str] = set()

    def head(self, name: str) -> Any:
        return self._head.columns[name]

    @cached_property
    def _head(self) -> Piece:
        return next(self.pieces(self.names, {}))

    def pieces(self, names: Sequence[str], numeric: Mapping[str, ColumnReader]) -> Iterator[Piece]:
        start = 0
        for piece in self._part.pieces(names, numeric):
            if self._summaries is None and (self._drops_doubtful or piece.summary_words - self._categories):
                with np.errstate(all="ignore"):
                    self._summaries = self._survey(start, piece.summary_words)
            rows = [row.row - start for row in self._summaries or () if 0 <= row.row - start < piece.n_rows]
            yield self._without(piece, rows) if rows else piece
            start += piece.n_rows

    def _without(self, piece: Piece, rows: list[int]) -> Piece:
        columns = {name: as_series(cells) for name, cells in piece.columns.items()}
        if self._request.every_row:
            blanked = {name: cells.clone().scatter(rows, None) for name, cells in columns.items()}
            return replace(piece, columns=blanked, as_written=columns)
        kept, notes = np.delete(np.arange(piece.n_rows), rows), (*piece.notes, _note(self._summaries or []))
        columns = {name: cells.gather(kept) for name, cells in columns.items()}
        return Piece(columns, len(kept), lambda row: piece.locate(int(kept[row])), piece.done, notes=notes)

    def _survey(self, n_passed: int, words: frozenset[str]) -> list[Labelled] | None:
        """All summaries; or None, as soon as these words have proved to be categories."""
        kinds = {name: _kind_without_labels(self._part.head(name)) for name in self.names}
        numeric = [name for name, kind in kinds.items() if kind == "number"][:_COLUMNS_CHECKED]
        valued = {name for name, kind in kinds.items() if kind in ("number", "date")}
        whole, extremes = np.zeros((3, len(numeric))), np.full((2, len(numeric)), np.nan)
        found: list[Labelled] = []
        n_rows, may_stop = 0, not self._drops_doubtful
        for piece in self._part.pieces(self.names, {}):
            if may_stop and len(found) >= _ENOUGH_TO_CLEAR:
                may_stop = False
                if not judge(found, whole, extremes, n_rows, valued):
                    self._categories |= {word_of(row.label) for row in found}
                    return self._survey(n_passed, words) if words - self._categories else None
            labels = labels_in(piece.columns, self._categories)
            if len(found) + len(rows := sorted(labels)) > MAX_LABELLED:
                raise DataError(
                    f"Over {MAX_LABELLED:,} rows have labels like that at {piece.locate(rows[0])}, too many to "
                    f"check for totals. Remove any totals, and pass {_KEEP}."
                )
            table = np.empty((piece.n_rows, len(numeric)), order="F")
            for number, name in enumerate(numeric):
                table[:, number] = _numbers(piece.columns[name], self._request.options.get("decimal"))
            values, table[rows] = table[rows], np.nan
            *above, whole = whole + np.cumsum([power_sums(part) for part in np.split(table, rows)], axis=0)
            for row, own, sums in zip(rows, values, above, strict=True):
                found.append(Labelled(n_rows + row, *labels[row], piece.locate(row), own, sums))
            table, n_rows = np.vstack([table, extremes]), n_rows + piece.n_rows
            extremes = np.array([np.fmin.reduce(table), np.fmax.reduce(table)])
        found = judge(found, whole, extremes, n_rows, valued)
        if self._request.every_row:  # a prediction at the mean or the maximum is a fair thing to ask for
            found = [row for row in found if statistic_of(row.label) == "sum" or row.column in valued]
            found = [row for row in found if row.verdict == "summary" or self._drops_doubtful]
        # A summary that has already been passed on as data cannot be taken back.
        elif not self._drops_doubtful and (
            unsure := [r for r in found if r.verdict != "summary" or r.row < n_passed]
        ):
            raise DataError(
                f"The row {quoted(unsure[-1].label)} at {unsure[-1].place} may be data or a summary of other "
                f"rows. Remove it, or say which with {_KEEP} or {_DROP}."
            )
        if found:
            warn(f"{_note(found)} To use every row, pass {_KEEP}.")
        return found


def _note(rows: list[Labelled]) -> str:
    named = ", ".join(f"{quoted(row.label)} at {row.place}" for row in rows[:3])
    return (
        f"Left out as a summary of other rows: {named}{f' and {len(rows) - 3:,} more' if rows[3:] else ''}."
    )


def _numbers(cells: Any, decimal: str | None) -> Any:
    from fitline.sources.text.parsing import numbers_or_nan

    cells = as_series(cells)
    return cells.cast(float).to_numpy() if cells.dtype.is_numeric() else numbers_or_nan(cells, decimal)


def _kind_without_labels(cells: Any) -> str | None:
    if not isinstance(cells, list) and cells.dtype.is_numeric():
        return "number"
    sample = sample_of(cells)
    return column_kind([cell for cell in sample if not re.match(f"{LABEL}|{COMPANION}", cell)] or sample)
