"""Leaves the rows labelled Total, Mean and the like out of a text file or sheet, if that is what they are."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fitline.errors import DataError, warn
from fitline.sources.files.layout import Layout
from fitline.sources.files.total_checks import Labelled, judge, power_sums
from fitline.sources.files.total_labels import COMPANION, LABEL, labels_in, statistic_of, word_of
from fitline.sources.options import FileRequest, spelled
from fitline.sources.stream import Piece, Readers, Stream
from fitline.sources.text.evidence import as_series, column_kind, sample_of
from fitline.sources.text.spelling import quoted

MAX_LABELLED = 200_000
# So many rows, none of them a summary, show that their labels are categories.
_ENOUGH_TO_CLEAR = 1000
_COLUMNS_CHECKED = 8
_KEEP, _DROP = spelled("summary_rows", "keep"), spelled("summary_rows", "drop")


class TypedByHand(Stream):
    """The first such label costs one more pass. With `every_row` the totals stay, as rows with no values."""

    typed_by_hand, has_types = True, False

    def __init__(self, layout: Layout, request: FileRequest) -> None:
        super().__init__(layout.names, request.options)
        self.row_labels |= layout.row_labels
        self._every_row, choice = request.every_row, request.options.get("summary_rows")
        self._drops_doubtful = choice == "drop"
        self._summaries: list[Labelled] | None = [] if choice == "keep" else None
        self._categories: set[str] = set()

    @abstractmethod
    def with_totals(self, names: Sequence[str], numeric: Readers) -> Iterator[Piece]:
        """As `pieces`, with every row."""

    @cached_property
    def first_piece(self) -> Piece:
        return next(TypedByHand.pieces(self, self.names, {}))

    def first_values(self, name: str) -> Any:
        return self.first_piece.columns[name]

    def pieces(self, names: Sequence[str], numeric: Readers) -> Iterator[Piece]:
        start = 0
        for piece in self.with_totals(names, numeric):
            while self._summaries is None and (
                self._drops_doubtful or piece.summary_words - self._categories
            ):
                with np.errstate(all="ignore"):
                    self._summaries = self._survey(start)
            rows = [row.row - start for row in self._summaries or () if 0 <= row.row - start < piece.n_rows]
            yield self._without(piece, rows) if rows else piece
            start += piece.n_rows

    def _without(self, piece: Piece, rows: list[int]) -> Piece:
        columns = {name: as_series(cells) for name, cells in piece.columns.items()}
        if self._every_row:
            blanked = {name: cells.clone().scatter(rows, None) for name, cells in columns.items()}
            return piece._replace(columns=blanked, as_written=columns)
        kept, notes = np.delete(np.arange(piece.n_rows), rows), (*piece.notes, _note(self._summaries or []))
        columns = {name: cells.gather(kept) for name, cells in columns.items()}
        return Piece(columns, len(kept), lambda row: piece.locate(int(kept[row])), piece.done, notes=notes)

    def _survey(self, n_passed: int) -> list[Labelled] | None:
        """All summaries; or None, as soon as some labels have proved to be categories."""
        from fitline.sources.text.parsing import numbers_or_nan

        head = next(self.with_totals(self.names, {}))
        kinds = {name: _kind_without_labels(cells) for name, cells in head.columns.items()}
        numeric = [name for name, kind in kinds.items() if kind == "number"][:_COLUMNS_CHECKED]
        valued = {name for name, kind in kinds.items() if kind in ("number", "date")}
        whole, extremes = np.zeros((3, len(numeric))), np.full((2, len(numeric)), np.nan)
        found: list[Labelled] = []
        n_rows = 0
        for piece in self.with_totals(self.names, {}):
            rows = sorted(labels := labels_in(piece.columns, self._categories))
            table = np.full((piece.n_rows + 2, len(numeric)), np.nan, order="F")
            for number, name in enumerate(numeric):
                table[:-2, number] = numbers_or_nan(piece.columns[name], self.options.get("decimal"))
            values, table[rows] = table[rows], np.nan
            *above, whole = whole + np.cumsum(power_sums(table, [0, *rows]), axis=0)
            table[-2:] = extremes
            extremes = np.array([np.fmin.reduce(table), np.fmax.reduce(table)])
            for row, own, sums in zip(rows, values, above, strict=True):
                may_clear = len(found) == _ENOUGH_TO_CLEAR and not self._drops_doubtful
                if may_clear and not judge(found, sums, extremes, n_rows + row, valued):
                    self._categories |= {word_of(r.label) for r in found if statistic_of(r.label)}
                    return None
                if len(found) == MAX_LABELLED:
                    raise DataError(
                        f"Over {MAX_LABELLED:,} rows have labels like that at {found[0].place}, too many to "
                        f"check for totals. Remove any totals, and pass {_KEEP}."
                    )
                found.append(Labelled(n_rows + row, *labels[row], piece.locate(row), own, sums))
            n_rows += piece.n_rows
        found = judge(found, whole, extremes, n_rows, valued)
        if self._every_row:  # a prediction at the mean or the maximum is a fair thing to ask for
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
    more = f" and {len(rows) - 3:,} more" if rows[3:] else ""
    return f"Left out as a summary of other rows: {named}{more}."


def _kind_without_labels(cells: Any) -> str | None:
    if not isinstance(cells, list) and cells.dtype.is_numeric():
        return "number"
    sample = sample_of(cells)
    return column_kind([cell for cell in sample if not re.match(f"{LABEL}|{COMPANION}", cell)] or sample)
