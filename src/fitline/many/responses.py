"""A least-squares fit of each of many responses on one design."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from fitline.errors import DataError
from fitline.kernels.groups import add_summaries
from fitline.kernels.packed import FAINT_ENTRY, summaries, writable
from fitline.kernels.responses import sum_responses
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.many.batched import Model
from fitline.many.fits import Detail, Fits, solved
from fitline.many.passes import Piece, Rereading, SharedBasis, model_of
from fitline.many.refinement import refine
from fitline.moments.design import Design
from fitline.moments.reading import CACHED_ROWS, LEAST_WORK, MOST_WORK, Reading, Recipe
from fitline.moments.rows import Rows, as_floats
from fitline.moments.summary import summarise
from fitline.sources import Batch, Numbers, Role, Source

T = TypeVar("T")

# Values at a time, where responses must be copied side by side.
COPIED_VALUES = 1 << 19
LARGEST_EXACT = 2.0**53


@dataclass(frozen=True)
class Responses:
    """Columns of the source, or else of a matrix that has a row for each row of a source in memory."""

    columns: Mapping[str, Role]
    matrix: Array | None = None

    def __len__(self) -> int:
        return len(self.columns) if self.matrix is None else self.matrix.shape[1]

    def of(self, batch: Batch, start: int) -> ResponseValues:
        if self.matrix is not None:
            return ResponseValues([], self.matrix[start : start + batch.n_rows])
        return ResponseValues([batch.columns[name] for name in self.columns], None)  # type: ignore[misc]

    def beside(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, ResponseValues]]:
        start = 0
        for batch in batches:
            yield batch, self.of(batch, start)
            start += batch.n_rows


class ResponseValues(NamedTuple):
    """The responses in one batch."""

    columns: list[Numbers]
    matrix: Array | None

    def column(self, place: int) -> Numbers:
        return self.columns[place] if self.matrix is None else Numbers(self.matrix[:, place])

    def floats(self, start: int, stop: int) -> Array:
        if self.matrix is not None:
            return self.matrix[:, start:stop].astype(np.float64, copy=False)
        return np.array([as_floats(column) for column in self.columns[start:stop]]).T

    def rounded(self) -> Array:
        """The responses that `floats` cannot give exactly."""
        if self.matrix is not None:
            return np.flatnonzero(_too_large(self.matrix))
        return np.flatnonzero(
            [column.ticks_per_day > 1 or bool(_too_large(column.values)) for column in self.columns]
        )

    def stacked(self, places: Array) -> Iterator[tuple[Numbers, Array]]:
        """Some responses end to end, with their order among `places`; a stack for each type."""
        if self.matrix is not None:
            yield Numbers(self.matrix.T[places].ravel()), np.arange(len(places))
            return
        columns = [self.columns[place] for place in places.tolist()]
        types = [(column.values.dtype, column.ticks_per_day, column.missing is None) for column in columns]
        for kind in dict.fromkeys(types):
            alike = [order for order, own in enumerate(types) if own == kind]
            missing = None if kind[2] else np.concatenate([columns[order].missing for order in alike])
            yield (
                Numbers(np.concatenate([columns[order].values for order in alike]), missing, kind[1]),
                np.array(alike),
            )


def missing_value(what: str, where: str) -> DataError:
    return DataError(f'{what} is missing in {where}. Fill it in, or leave such rows out with missing="drop".')


def missing_response(place: int, where: str) -> DataError:
    return missing_value(f"Response {place} (counting from 0)", where)


def _too_large(values: Array) -> Array | bool:
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return False
    return (values.max(axis=0, initial=0) > LARGEST_EXACT) | (values.min(axis=0, initial=0) < -LARGEST_EXACT)  # type: ignore[no-any-return]


class Summary(NamedTuple):
    table: Array
    roundoff: tuple[float, ...]
    rounded: Array

    def merge(self, later: Summary) -> Summary:
        table, roundoff = (
            add_summaries(self.table.copy(), later.table),
            map(max, self.roundoff, later.roundoff),
        )
        return Summary(table, tuple(roundoff), np.union1d(self.rounded, later.rounded))


@dataclass
class _ResponseRows(Rereading):
    model: Model
    reading: Reading
    responses: Responses

    def __post_init__(self) -> None:
        source = self.reading.source
        if source.in_memory and source.n_rows:
            self.at_a_time = 2 * COPIED_VALUES // source.n_rows + 1

    def fold_values(self, summarise: Callable[[Batch, ResponseValues], T], merge: Callable[[T, T], T]) -> T:
        source, wanted, responses = self.reading.source, self.reading.wanted, self.responses
        if responses.matrix is None:
            return source.fold(wanted, lambda batch: summarise(batch, responses.of(batch, 0)), merge)
        return reduce(merge, (summarise(*pair) for pair in responses.beside(source.batches(wanted))))

    def fold_batches(
        self, chosen: Array, summarise: Callable[[Iterable[Piece]], T], merge: Callable[[T, T], T]
    ) -> T:
        recipe, model = self.reading.recipe, self.model
        return self.fold_values(
            lambda batch, values: summarise(_pieces(model, recipe.rows(batch), values, chosen)), merge
        )


def fit_each_response(
    source: Source, design: Design, responses: Responses, detail: Detail
) -> tuple[Fits, Rereading]:
    """The design's own response is a column of ones, which holds the place of each real one."""
    model = model_of(source, design)
    reading = Reading.of(source, design, model.levels, also=responses.columns)
    rows, shared = _ResponseRows(model, reading, responses), SharedBasis.of(model, source)
    summary = rows.fold_values(partial(_summarise, reading.recipe, shared, len(responses)), Summary.merge)
    if not model.levels:
        model = Model.numeric(design, summary.roundoff)
    fits = solved(
        model, writable(summary.table), _leaving_response(shared), detail, borrowed=source.rereadable
    )
    fits.doubt(summary.rounded)
    if source.rereadable:
        refine(fits, rows)
    return fits, rows


def _leaving_response(shared: SharedBasis) -> Array:
    scaling, slot = shared.scaling.copy(), shared.model.response + 1
    scaling[slot], scaling[shared.model.n_slots + slot] = 0.0, 1.0
    return scaling


def _summarise(
    recipe: Recipe, shared: SharedBasis, count: int, batch: Batch, responses: ResponseValues
) -> Summary:
    model, rows = shared.model, recipe.rows(batch)
    summarise(rows)  # A bad value in the design would spoil every fit, so it is refused.
    inputs, packing = model.inputs(rows), model.plain
    shared.suggest(inputs)
    table, scaling = summaries(count, packing.width), _leaving_response(shared)

    def sum_piece(start: int, stop: int) -> None:
        values, own = responses.floats(start, stop), table[start:stop]
        sum_responses(packing, inputs.workspace(packing), scaling, values, own)
        odd = np.flatnonzero(~np.isfinite(own).all(axis=1))
        own[odd[np.isinf(values[:, odd]).any(axis=0)], FAINT_ENTRY] = np.nan
        if model.design.missing == "raise" and (gaps := np.isnan(values)).any():
            row, place = np.argwhere(gaps)[0].tolist()
            raise missing_response(start + place, batch.locate(row))

    work = (batch.n_rows + 1) * packing.size / 4
    is_copied = responses.matrix is None or responses.matrix.dtype != np.float64
    most = COPIED_VALUES // (batch.n_rows + 1) if is_copied else int(MOST_WORK / work)
    fold_range(
        count,
        sum_piece,
        lambda *_: None,
        fewest=int(LEAST_WORK / work) + 8,
        most=max(most, 64),
        threaded=batch.threaded,
    )
    return Summary(table, rows.roundoff(), responses.rounded())


def _pieces(model: Model, rows: Rows, values: ResponseValues, chosen: Array) -> Iterator[Piece]:
    """The chosen responses as groups of rows, each with a copy of the design."""
    step = CACHED_ROWS // (rows.n_rows + 1) + 1
    for start in range(0, len(chosen), step):
        for stack, order in values.stacked(chosen[start : start + step]):
            copies, owners = (
                np.tile(np.arange(rows.n_rows), len(order)),
                np.repeat(start + order, rows.n_rows),
            )
            piece = Piece.of(model, rows, copies, owners)
            yield piece._replace(inputs=piece.inputs.with_response(model.response, stack))
