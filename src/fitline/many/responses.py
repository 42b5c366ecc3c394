"""A least-squares fit of each of many responses on one design."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np

from fitline.errors import DataError
from fitline.kernels.groups import add_summaries
from fitline.kernels.packed import FAINT_ENTRY, summaries, writable
from fitline.kernels.responses import sum_responses
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.many.batched import Model
from fitline.many.fits import Fits, solved
from fitline.many.keys import Keyed
from fitline.many.refinement import Piece, SharedBasis, model_of, settle
from fitline.moments.design import Design
from fitline.moments.reading import CACHED_ROWS, LEAST_WORK, MOST_WORK, Reading, Recipe
from fitline.moments.rows import as_floats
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

    def of(self, batch: Batch, start: int) -> Block:
        if self.matrix is not None:
            return Block([], self.matrix[start : start + batch.n_rows])
        return Block([batch.columns[name] for name in self.columns], None)  # type: ignore[misc]


class Block(NamedTuple):
    """The responses in one batch."""

    columns: list[Numbers]
    matrix: Array | None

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


def _too_large(values: Array) -> Array | bool:
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return False
    return (values.max(axis=0, initial=0) > LARGEST_EXACT) | (values.min(axis=0, initial=0) < -LARGEST_EXACT)  # type: ignore[no-any-return]


class Summary(NamedTuple):
    table: Array
    roundoff: tuple[float, ...]
    rounded: Array

    def merge(self, later: Summary) -> Summary:
        table = self.table.copy()
        add_summaries(table, np.arange(len(table), dtype=np.int32), writable(later.table))
        return Summary(
            table, tuple(map(max, self.roundoff, later.roundoff)), np.union1d(self.rounded, later.rounded)
        )


def fit_each_response(source: Source, design: Design, responses: Responses) -> Fits:
    """The design's own response is a column of ones, which stands in for each of the real ones."""
    model = model_of(source, design)
    reading = Reading.of(source, design, model.levels, also=responses.columns)
    recipe, shared = reading.recipe, SharedBasis.of(model, source)

    def fold(summarise_batch: Callable[[Batch, Block], T], merge: Callable[[T, T], T]) -> T:
        if responses.matrix is None:
            return source.fold(
                reading.wanted, lambda batch: summarise_batch(batch, responses.of(batch, 0)), merge
            )
        return reduce(
            merge, (summarise_batch(*pair) for pair in _beside(source.batches(reading.wanted), responses))
        )

    summary = fold(
        lambda batch, block: _summarise(recipe, shared, len(responses), batch, block), Summary.merge
    )
    if not model.levels:
        model = Model.numeric(design, summary.roundoff)
    fits = solved(
        model,
        writable(summary.table),
        _leaving_response(shared),
        borrowed=source.rereadable,
    )
    fits.doubt(summary.rounded)

    def revisit(chosen: Array, summarise_pieces: Callable[[Iterable[Piece]], Keyed]) -> Keyed:
        return fold(
            lambda batch, block: summarise_pieces(_pieces(recipe, model, chosen, batch, block)), Keyed.merge
        )

    if source.rereadable:
        settle(fits, fits.in_doubt(), revisit)
    return fits


def _beside(batches: Iterable[Batch], responses: Responses) -> Iterator[tuple[Batch, Block]]:
    start = 0
    for batch in batches:
        yield batch, responses.of(batch, start)
        start += batch.n_rows


def _leaving_response(shared: SharedBasis) -> Array:
    basis, slot = shared.basis.copy(), shared.model.response + 1
    basis[slot], basis[shared.model.n_slots + slot] = 0.0, 1.0
    return basis


def _summarise(recipe: Recipe, shared: SharedBasis, count: int, batch: Batch, block: Block) -> Summary:
    model, rows = shared.model, recipe.rows(batch)
    summarise(rows)  # A bad value in the design would spoil every fit, so it is refused.
    inputs, packing = model.inputs(rows), model.plain
    shared.suggest(inputs)
    table, basis = summaries(count, packing.width), _leaving_response(shared)

    def sum_piece(start: int, stop: int) -> None:
        values, own = block.floats(start, stop), table[start:stop]
        sum_responses(packing, inputs.workspace(packing), basis, values, own)
        odd = np.flatnonzero(~np.isfinite(own).all(axis=1))
        own[odd[np.isinf(values[:, odd]).any(axis=0)], FAINT_ENTRY] = np.nan
        if model.design.missing == "raise" and (gaps := np.isnan(values)).any():
            row, place = np.argwhere(gaps)[0].tolist()
            raise DataError(
                f"Response {start + place} (counting from 0) is missing in {batch.locate(row)}. Fill it in, or "
                'leave such rows out with missing="drop".'
            )

    work = (batch.n_rows + 1) * packing.size / 4
    is_copied = block.matrix is None or block.matrix.dtype != np.float64
    most = COPIED_VALUES // (batch.n_rows + 1) if is_copied else int(MOST_WORK / work)
    fold_range(
        count,
        sum_piece,
        lambda *_: None,
        fewest=int(LEAST_WORK / work) + 8,
        most=max(most, 64),
        threaded=batch.threaded,
    )
    return Summary(table, rows.roundoff(), block.rounded())


def _pieces(recipe: Recipe, model: Model, chosen: Array, batch: Batch, block: Block) -> Iterator[Piece]:
    """The chosen responses as groups of rows, each with a copy of the design."""
    inputs, step = model.inputs(recipe.rows(batch)), 4 * CACHED_ROWS // (batch.n_rows + 1) + 1
    for start in range(0, len(chosen), step):
        for values, order in block.stacked(chosen[start : start + step]):
            piece = inputs.take(np.tile(np.arange(batch.n_rows), len(order))).with_variable(
                model.response, values
            )
            if values.missing is not None:
                piece = replace(piece, marks=[*piece.marks, -values.missing.view(np.int8)])
            yield piece, np.repeat(start + order, batch.n_rows)
