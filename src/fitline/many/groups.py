"""A least-squares fit for each group of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from fitline.forking import require_polars
from fitline.kernels.groups import COPIES, add_summaries, sum_groups
from fitline.kernels.packed import FAINT_ENTRY, summaries, writable
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.many.batched import Model, without_infinities
from fitline.many.fits import Fits, solved
from fitline.many.keys import Keyed, numbered, places_among
from fitline.many.refinement import Piece, SharedBasis, added_up, model_of, settle
from fitline.moments.design import Design
from fitline.moments.reading import CACHED_ROWS, LEAST_WORK, Reading, Recipe
from fitline.moments.rows import Rows
from fitline.sources import Batch, Role, Source

PIECE_ROWS = 4 * CACHED_ROWS
FEW_GROUPS = 32


class Summary(NamedTuple):
    sums: Keyed
    roundoff: tuple[float, ...]

    def merge(self, later: Summary) -> Summary:
        return Summary(self.sums.merge(later.sums), tuple(map(max, self.roundoff, later.roundoff)))


def fit_each_group(source: Source, design: Design, by: Mapping[str, Role]) -> tuple[pl.DataFrame, Fits]:
    """The sorted keys, and their fits."""
    model = model_of(source, design)
    reading, shared = Reading.of(source, design, model.levels, also=by), SharedBasis.of(model, source)
    recipe, names = reading.recipe, list(by)
    summary = source.fold(
        reading.wanted, lambda batch: _summarise(recipe, names, shared, batch), Summary.merge
    )
    keys, table = summary.sums.gathered()
    if not model.levels:
        model = Model.numeric(design, summary.roundoff)
    fits = solved(model, writable(table), shared.basis, borrowed=source.rereadable)

    def revisit(chosen: Array, summarise: Callable[[Iterable[Piece]], Keyed]) -> Keyed:
        require_polars()
        known = keys[chosen]
        return source.fold(
            reading.wanted, lambda batch: summarise(_pieces(recipe, names, model, known, batch)), Keyed.merge
        )

    if source.rereadable:
        settle(fits, fits.in_doubt(), revisit)
    return keys, fits


def _summarise(recipe: Recipe, names: list[str], shared: SharedBasis, batch: Batch) -> Summary:
    model = shared.model
    codes, keys = numbered([batch.columns[name] for name in names], batch.threaded)
    if shared.open:
        shared.suggest(model.inputs(recipe.rows(batch)))

    def sum_share(begin: int, end: int) -> Array:
        spacing = len(keys) if len(keys) <= FEW_GROUPS and end - begin >= CACHED_ROWS else 0
        table = summaries(COPIES * spacing or len(keys), model.plain.width)
        for start in range(begin, end, PIECE_ROWS):
            stop = min(start + PIECE_ROWS, end)
            _add_rows(
                model, recipe.rows(batch.slice(start, stop)), codes[start:stop], shared.basis, table, spacing
            )
        return reduce(add, np.split(table, COPIES)) if spacing else table

    def add(table: Array, more: Array) -> Array:
        add_summaries(table, np.arange(len(table), dtype=np.int32), more)
        return table

    # Each thread has a table of its own, which its rows must repay.
    fewest = max(int(LEAST_WORK / model.plain.width), 2 * len(keys))
    table = fold_range(
        batch.n_rows, sum_share, add, fewest=fewest, most=max(batch.n_rows, 1), threaded=batch.threaded
    )
    return Summary(Keyed(((keys, table),), added_up), recipe.rows(batch.slice(0, 0)).roundoff())


def _add_rows(model: Model, rows: Rows, codes: Array, basis: Array, table: Array, spacing: int) -> None:
    inputs = model.inputs(rows)
    done, n_missing = sum_groups(model.plain, inputs.workspace(model.plain), codes, basis, table, spacing)
    if done < rows.n_rows:
        finite, spoiled = without_infinities(rows)
        inputs = model.inputs(finite).take(slice(done, None))
        n_missing += sum_groups(model.plain, inputs.workspace(model.plain), codes[done:], basis, table)[1]
        # A tally that is not a number stays so through every merge.
        table[codes[spoiled], FAINT_ENTRY] = np.nan
    if n_missing and model.design.missing == "raise":
        raise rows.missing_value()


def _pieces(
    recipe: Recipe, names: list[str], model: Model, known: pl.DataFrame, batch: Batch
) -> Iterator[Piece]:
    if not batch.n_rows:
        return
    codes, keys = numbered([batch.columns[name] for name in names], batch.threaded)
    places = places_among(known, keys)
    step = max(PIECE_ROWS, 4 * len(known))
    for start in range(0, batch.n_rows, step):
        owners = places[codes[start : start + step]]
        if len(chosen := np.flatnonzero(owners >= 0)):
            rows = recipe.rows(batch.slice(start, start + len(owners)))
            yield model.inputs(without_infinities(rows)[0]).take(chosen), owners[chosen]
