"""Leaves the rows of totals, means and the like out of a text file or sheet."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline.errors import DataError, warn
from fitline.sources.files.summary_checks import Evidence, Floats, Mask, Suspect, Verdict, power_sums
from fitline.sources.files.summary_words import COMPANION, LABEL, word_of
from fitline.sources.options import ReadOptions, spelled
from fitline.sources.stream import Part, Piece
from fitline.sources.text.cells import CellReader, Cells, sample_of
from fitline.sources.text.spelling import column_kind, quoted

MAX_SUSPECTS = 200_000
# So many rows, none of them a summary, show that their labels are categories.
_ENOUGH_TO_CLEAR = 1000
_COLUMNS_CHECKED = 8
_ROWS_NAMED = 3


class WithoutSummaries(Part):
    """The first label such as Total costs one more pass, which checks each such row against the others.

    With `every_row` the summaries keep their place, as rows with no values.
    """

    typed_by_hand = True

    def __init__(self, part: Part, options: ReadOptions, every_row: bool) -> None:
        self._part, self._options, self._every_row = part, options, every_row
        self.names, self.total, self.usual_decimal = part.names, part.total, part.usual_decimal
        self._summaries: NDArray[np.intp] | None = None
        self._categories: set[str] = set()

    def head(self, name: str) -> Any:
        return self._head.columns[name]

    @cached_property
    def _head(self) -> Piece:
        return next(self.pieces(self.names, {}))

    def pieces(self, names: Sequence[str], numeric: Mapping[str, CellReader]) -> Iterator[Piece]:
        start = 0
        for piece in self._part.pieces(names, numeric):
            while self._summaries is None and piece.summary_words - self._categories:
                self._survey()
            yield piece if self._summaries is None else self._without(piece, self._summaries - start)
            start += piece.n_rows

    def _without(self, piece: Piece, rows: NDArray[np.intp]) -> Piece:
        rows = rows[(rows >= 0) & (rows < piece.n_rows)]
        if not len(rows):
            return piece
        if self._every_row:
            blanked = {name: _blanked(cells, rows) for name, cells in piece.columns.items()}
            return replace(piece, columns=blanked, as_written=piece.columns)
        kept = np.delete(np.arange(piece.n_rows), rows)
        columns = {name: _taken(cells, kept) for name, cells in piece.columns.items()}
        return Piece(columns, len(kept), lambda row: piece.locate(int(kept[row])), piece.done)

    def _survey(self) -> None:
        """Finds all summaries, or else stops as soon as it has shown some more words to be categories."""
        survey, may_stop = _Survey(self._part, self._options, self._categories), True
        with np.errstate(all="ignore"):
            for piece in self._part.pieces(self.names, {}):
                if may_stop and len(survey.suspects) >= _ENOUGH_TO_CLEAR:
                    if set(survey.verdicts()) == {"data"}:
                        self._categories |= {word_of(suspect.label) for suspect in survey.suspects}
                        return
                    may_stop = False
                survey.add(piece)
            self._settle(survey.suspects, survey.verdicts())

    def _settle(self, suspects: list[Suspect], verdicts: list[Verdict]) -> None:
        drops_doubtful = self._options.get("summary_rows") == "drop"
        if "doubtful" in verdicts and not (drops_doubtful or self._every_row):
            position = len(verdicts) - 1 - verdicts[::-1].index("doubtful")
            raise DataError(
                f"The row {_named(suspects[position])} may be data or a summary of other rows, and its numbers do "
                f"not decide. Remove it, or say which with {spelled('summary_rows', 'keep')} or "
                f"{spelled('summary_rows', 'drop')}."
            )
        dropped = ("summary", "doubtful") if drops_doubtful else ("summary",)
        found = [suspect for suspect, verdict in zip(suspects, verdicts, strict=True) if verdict in dropped]
        if self._every_row:  # a prediction at the mean or the maximum is a fair thing to ask for
            found = [suspect for suspect in found if suspect.among_values or suspect.statistic == "sum"]
        self._summaries = np.array([suspect.row for suspect in found], np.intp)
        if found:
            more = f" and {len(found) - _ROWS_NAMED:,} more" if len(found) > _ROWS_NAMED else ""
            warn(
                f"Left out as a summary of other rows: {', '.join(map(_named, found[:_ROWS_NAMED]))}{more}. "
                f"To use every row, pass {spelled('summary_rows', 'keep')}."
            )


class _Survey:
    """Gathers the evidence, piece by piece."""

    def __init__(self, part: Part, options: ReadOptions, categories: set[str]) -> None:
        self._categories = categories
        kinds = {name: _kind_without_labels(part.head(name)) for name in part.names}
        self._valued = {name for name, kind in kinds.items() if kind in ("number", "date")}
        numeric = [name for name, kind in kinds.items() if kind == "number"][:_COLUMNS_CHECKED]
        self._readers = [CellReader(name, options, tuple, True, part.usual_decimal) for name in numeric]
        self.suspects: list[Suspect] = []
        self._values: list[Floats] = []
        self._above: list[Floats] = []
        self._whole = np.zeros((3, len(numeric)))
        self._lowest = self._highest = np.full(len(numeric), np.nan)
        self._n_rows = 0

    def add(self, piece: Piece) -> None:
        labels = self._labels_in(piece)
        rows = np.array(sorted(labels), np.intp)
        if len(self.suspects) + len(rows) > MAX_SUSPECTS:
            raise DataError(
                f"Over {MAX_SUSPECTS:,} rows have labels like that at {piece.locate(int(rows[0]))}, too many to check "
                f"for totals. Remove any totals, and pass {spelled('summary_rows', 'keep')}."
            )
        values = np.empty((len(self._readers), piece.n_rows))
        for column, reader in zip(values, self._readers, strict=True):
            own = np.array([row for row, (name, _) in labels.items() if name == reader.name], np.intp)
            column[:] = _numbers(reader, _blanked(piece.columns[reader.name], own), piece)
        self._values.append(values.T[rows])
        values[:, rows] = np.nan
        self._add_sums(values, rows)
        for row, is_hollow in zip(rows.tolist(), _are_hollow(piece, rows).tolist(), strict=True):
            name, label = labels[row]
            facts = name in self._valued, is_hollow, not re.match(LABEL, label)
            self.suspects.append(Suspect(self._n_rows + row, name, label, piece.locate(row), *facts))
        self._n_rows += piece.n_rows

    def verdicts(self) -> list[Verdict]:
        if not self.suspects:
            return []
        values, above = np.concatenate(self._values), np.concatenate(self._above)
        return Evidence(
            self.suspects, values, above, self._whole, self._lowest, self._highest, self._n_rows
        ).verdicts()

    def _add_sums(self, values: Floats, rows: NDArray[np.intp]) -> None:
        above = np.empty((len(rows), *self._whole.shape))
        for number, column in enumerate(values if values.size else ()):
            running = power_sums(column[:, None])[..., 0].cumsum(axis=0) + self._whole[:, number]
            above[..., number], self._whole[:, number] = running[rows], running[-1]
        self._above.append(above)
        self._lowest = np.fmin(self._lowest, np.fmin.reduce(values, axis=1, initial=np.nan))
        self._highest = np.fmax(self._highest, np.fmax.reduce(values, axis=1, initial=np.nan))

    def _labels_in(self, piece: Piece) -> dict[int, tuple[str, str]]:
        """The column and the label in each row that has one."""
        labels: dict[int, tuple[str, str]] = {}
        for name, cells in piece.columns.items() if piece.summary_words - self._categories else ():
            rows = np.flatnonzero(_matching(cells, LABEL))
            for row, label in zip(rows.tolist(), _taken(cells, rows), strict=True):
                word = word_of(str(label))
                if word not in self._categories and (row not in labels or word == "total"):
                    labels[row] = name, str(label).strip()
            for row in np.flatnonzero(_matching(cells, COMPANION)).tolist() if len(rows) else ():
                if row not in labels and row - 1 in labels and labels[row - 1][0] == name:
                    labels[row] = name, str(cells[row]).strip()
        return labels


def _named(suspect: Suspect) -> str:
    return f"{quoted(suspect.label)} at {suspect.place}"


def _kind_without_labels(cells: Cells) -> str | None:
    sample = sample_of(cells)
    others = [cell for cell in sample if cell and not re.match(LABEL, cell) and not re.match(COMPANION, cell)]
    return column_kind(others or sample)


def _numbers(reader: CellReader, cells: Cells, piece: Piece) -> Floats | float:
    try:
        return reader.numbers_or_nan(cells, piece.locate)
    except DataError:
        # An ambiguous column is refused only if the fit uses it.
        return np.nan


def _are_hollow(piece: Piece, rows: NDArray[np.intp]) -> Mask:
    hollow = np.zeros(len(rows), bool)
    for cells in piece.columns.values() if len(rows) else ():
        is_empty = _matching(cells, r"^\s*$")
        if is_empty.sum() == is_empty[rows].sum():
            hollow |= is_empty[rows]
    return hollow


def _matching(cells: Cells, pattern: str) -> Mask:
    if not isinstance(cells, list):
        return cells.fill_null("").str.contains(pattern).to_numpy()
    matching = {cell for cell in set(cells) if re.match(pattern, cell or "")}
    return np.array([cell in matching for cell in cells], bool)


def _taken(cells: Cells, rows: NDArray[np.intp]) -> Cells:
    return [cells[row] for row in rows.tolist()] if isinstance(cells, list) else cells.gather(rows)


def _blanked(cells: Cells, rows: NDArray[np.intp]) -> Cells:
    if not isinstance(cells, list):
        return cells.clone().scatter(np.sort(rows), None) if len(rows) else cells
    blank = set(rows.tolist())
    return [None if row in blank else cell for row, cell in enumerate(cells)]
