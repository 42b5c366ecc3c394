"""Leaves the rows labelled Total, Mean and the like out of a text file or sheet, if that is what they are."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline.errors import DataError, warn
from fitline.sources.files.layout import Request
from fitline.sources.files.total_checks import Floats, Labelled, judge, power_sums
from fitline.sources.files.total_labels import COMPANION, LABEL, STATISTIC_OF, word_of
from fitline.sources.options import spelled
from fitline.sources.reader import ColumnReader
from fitline.sources.stream import Part, Piece
from fitline.sources.text.evidence import column_kind, sample_of
from fitline.sources.text.spelling import quoted

MAX_LABELLED = 200_000
# So many rows, none of them a summary, show that their labels are categories.
_ENOUGH_TO_CLEAR = 1000
_COLUMNS_CHECKED = 8
_ROWS_NAMED = 3


class WithoutTotals(Part):
    """The first such label costs one more pass. With `every_row` the totals stay, as rows with no values."""

    typed_by_hand = True

    def __init__(self, part: Part, request: Request) -> None:
        self.names, self.total = part.names, part.total
        self.separator, self.row_labels = part.separator, part.row_labels
        self._part, self._options, self._every_row = part, request.options, request.every_row
        self._rows: NDArray[np.intp] | None = None
        self._notes: tuple[str, ...] = ()
        self._categories: set[str] = set()
        self._drops_doubtful = self._options.get("summary_rows") == "drop"

    def head(self, name: str) -> Any:
        return self._head.columns[name]

    @cached_property
    def _head(self) -> Piece:
        return next(self.pieces(self.names, {}))

    def pieces(self, names: Sequence[str], numeric: Mapping[str, ColumnReader]) -> Iterator[Piece]:
        start = 0
        for piece in self._part.pieces(names, numeric):
            while self._rows is None and (self._drops_doubtful or piece.summary_words - self._categories):
                with np.errstate(all="ignore"):
                    self._survey(start)
            yield piece if self._rows is None else self._without(piece, self._rows - start)
            start += piece.n_rows

    def _without(self, piece: Piece, rows: NDArray[np.intp]) -> Piece:
        if not len(rows := rows[(rows >= 0) & (rows < piece.n_rows)]):
            return piece
        if self._every_row:
            blanked = {name: _blanked(cells, rows) for name, cells in piece.columns.items()}
            return replace(piece, columns=blanked, as_written=piece.columns)
        kept, locate = np.delete(np.arange(piece.n_rows), rows), piece.locate
        columns = {name: _taken(cells, kept) for name, cells in piece.columns.items()}
        notes = piece.notes + self._notes
        return replace(
            piece, columns=columns, n_rows=len(kept), locate=lambda row: locate(int(kept[row])), notes=notes
        )

    def _survey(self, n_passed: int) -> None:
        """Finds all summaries, or else stops as soon as it has shown some more words to be categories."""
        kinds = {name: _kind_without_labels(self._part.head(name)) for name in self.names}
        numeric = [name for name, kind in kinds.items() if kind == "number"][:_COLUMNS_CHECKED]
        valued = {name for name, kind in kinds.items() if kind in ("number", "date")}
        whole, extremes = np.zeros((3, len(numeric))), np.full((2, len(numeric)), np.nan)
        found: list[Labelled] = []
        n_rows, may_stop = 0, True

        def judged() -> list[Labelled]:
            if found:
                judge(found, whole, extremes, n_rows)
            for row in found:
                row.verdict = "summary" if row.column in valued else row.verdict
            return found

        for piece in self._part.pieces(self.names, {}):
            if may_stop and len(found) >= _ENOUGH_TO_CLEAR:
                if all(row.verdict == "data" for row in judged()):
                    self._categories |= {word_of(row.label) for row in found}
                    return
                may_stop = False
            labels = self._labels_in(piece)
            rows = sorted(labels)
            if len(found) + len(rows) > MAX_LABELLED:
                raise DataError(
                    f"Over {MAX_LABELLED:,} rows have labels like that at {piece.locate(rows[0])}, too many to check "
                    f"for totals. Remove any totals, and pass {spelled('summary_rows', 'keep')}."
                )
            values, above = np.empty((len(rows), len(numeric))), np.empty((len(rows), *whole.shape))
            for number, name in enumerate(numeric if piece.n_rows else ()):
                column = self._numbers(piece, name)
                values[:, number], column[rows] = column[rows], np.nan
                running = power_sums(column[:, None])[..., 0].cumsum(axis=0) + whole[:, number]
                above[..., number], whole[:, number] = running[rows], running[-1]
                column = np.append(column, extremes[:, number])
                extremes[:, number] = np.fmin.reduce(column), np.fmax.reduce(column)
            for row, own, sums in zip(rows, values, above, strict=True):
                name, label = labels[row]
                statistic = STATISTIC_OF[word_of(label)] if re.match(LABEL, label) else ""
                found.append(Labelled(n_rows + row, name, label, statistic, piece.locate(row), own, sums))
            n_rows += piece.n_rows
        self._settle(judged(), valued, n_passed)

    def _numbers(self, piece: Piece, name: str) -> Floats:
        cells = piece.columns[name]
        if not isinstance(cells, list) and cells.dtype.is_numeric():
            return np.array(cells.cast(float).to_numpy())
        from fitline.sources.text.parsing import numbers_or_nan

        return numbers_or_nan(cells, self._options.get("decimal"))

    def _labels_in(self, piece: Piece) -> dict[int, tuple[str, str]]:
        """The column and the label in each row that has one; of two, that from the column with fewer."""
        by_column = []
        for name, cells in piece.columns.items():
            own = {
                row: text for row, text in _matching(cells, LABEL) if word_of(text) not in self._categories
            }
            for row, text in _matching(cells, COMPANION) if own else ():
                if row - 1 in own:
                    own[row] = text
            by_column.append({row: (name, text) for row, text in own.items()})
        return dict(ChainMap(*sorted(by_column, key=len)))

    def _settle(self, rows: list[Labelled], valued: set[str], n_passed: int) -> None:
        # A summary that has already been passed on as data cannot be taken back.
        doubtful = [
            row for row in rows if row.verdict == "doubtful" or (row.verdict != "data" and row.row < n_passed)
        ]
        if doubtful and not (self._drops_doubtful or self._every_row):
            raise DataError(
                f"The row {_named(doubtful[-1])} may be data or a summary of other rows. Remove it, or say which "
                f"with {spelled('summary_rows', 'keep')} or {spelled('summary_rows', 'drop')}."
            )
        found = [
            row
            for row in rows
            if row.verdict == "summary" or (self._drops_doubtful and row.verdict != "data")
        ]
        if self._every_row:  # a prediction at the mean or the maximum is a fair thing to ask for
            found = [row for row in found if row.statistic == "sum" or row.column in valued]
        self._rows = np.array([row.row for row in found], np.intp)
        if found:
            more = f" and {len(found) - _ROWS_NAMED:,} more" if len(found) > _ROWS_NAMED else ""
            self._notes = (
                f"Left out as a summary of other rows: {', '.join(map(_named, found[:_ROWS_NAMED]))}{more}.",
            )
            warn(f"{self._notes[0]} To use every row, pass {spelled('summary_rows', 'keep')}.")


def _named(row: Labelled) -> str:
    return f"{quoted(row.label)} at {row.place}"


def _kind_without_labels(cells: Any) -> str | None:
    if not isinstance(cells, list) and cells.dtype.is_numeric():
        return "number"
    sample = sample_of(cells)
    others = [cell for cell in sample if cell and not re.match(LABEL, cell) and not re.match(COMPANION, cell)]
    return column_kind(others or sample)


def _matching(cells: Any, pattern: str) -> list[tuple[int, str]]:
    if isinstance(cells, list):
        matching = {cell for cell in set(cells) if re.match(pattern, cell or "")}
        return [(row, cell.strip()) for row, cell in enumerate(cells) if cell in matching]
    rows = [] if cells.dtype.is_numeric() else cells.str.contains(pattern).arg_true().to_list()
    return [(row, cell.strip()) for row, cell in zip(rows, cells.gather(rows), strict=True)]


def _taken(cells: Any, rows: NDArray[np.intp]) -> Any:
    return [cells[row] for row in rows.tolist()] if isinstance(cells, list) else cells.gather(rows)


def _blanked(cells: Any, rows: NDArray[np.intp]) -> Any:
    if not isinstance(cells, list):
        return cells.clone().scatter(rows, None)
    blank = set(rows.tolist())
    return [None if row in blank else cell for row, cell in enumerate(cells)]
