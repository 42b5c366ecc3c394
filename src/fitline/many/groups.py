"""A least-squares fit for each group of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from fitline.forking import require_polars
from fitline.kernels.groups import COPIES, add_summaries, added_up, sum_groups
from fitline.kernels.keyed import KeyedSums
from fitline.kernels.lane_solve import INFINITE
from fitline.kernels.packed import FAINT_ENTRY, summaries, writable
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.many.batched import Model, without_infinities
from fitline.many.fits import Detail, Fits, solved
from fitline.many.key_columns import declared_orders, joined_orders
from fitline.many.passes import Piece, Rereading, SharedBasis, model_of
from fitline.many.refinement import refine
from fitline.many.tables import Statuses
from fitline.moments.design import Design
from fitline.moments.keys import numbered, places_among, united
from fitline.moments.levels import Levels
from fitline.moments.reading import CACHED_ROWS, LEAST_WORK, Reading, Recipe
from fitline.moments.rows import Rows
from fitline.moments.summary import data_changed
from fitline.sources import Batch, Role, Source

T = TypeVar("T")

PIECE_ROWS = 4 * CACHED_ROWS
FEW_GROUPS = 32


class Summary(NamedTuple):
    sums: KeyedSums
    roundoff: tuple[float, ...]
    orders: tuple[Levels, ...]

    def merge(self, later: Summary) -> Summary:
        roundoff = tuple(map(max, self.roundoff, later.roundoff))
        return Summary(self.sums.merge(later.sums), roundoff, joined_orders(self.orders, later.orders))


@dataclass
class Groups(Rereading):
    model: Model
    reading: Reading
    by: list[str]
    keys: pl.DataFrame  # sorted, with a row for each fit
    orders: tuple[Levels, ...]  # those that the keys declare

    def fold_batches(
        self, chosen: Array, summarise: Callable[[Iterable[Piece]], T], merge: Callable[[T, T], T]
    ) -> T:
        require_polars()
        recipe, by, model, known = self.reading.recipe, self.by, self.model, self.keys[chosen]
        return self.reading.source.fold(
            self.reading.wanted, lambda batch: summarise(_pieces(recipe, by, model, known, batch)), merge
        )

    def residuals(self, fits: Fits) -> dict[str, Any]:
        """The columns `residual` and `status`, with a row for each row of the data."""
        statuses, has_infinities = fits.statuses(), (fits.outcomes == INFINITE).any()
        parts = []
        for batch in self.reading.source.batches(self.reading.wanted):
            owners = _owners(batch, self.by, self.keys)
            if owners.min(initial=0) < 0:
                raise data_changed()
            rows = self.reading.recipe.rows(batch)
            inputs = self.model.inputs(without_infinities(rows)[0] if has_infinities else rows)
            residuals = fits.residuals(inputs, owners)
            if inputs.multipliers:  # a row of weight 0 is in no fit
                residuals[~inputs.used()] = np.nan
            parts.append(
                (residuals, statuses.take(owners) if statuses.any() else np.zeros(len(owners), np.uint8))
            )
        residuals, own = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        return {"residual": residuals, "status": Statuses(own)}


def fit_each_group(
    source: Source, design: Design, by: Mapping[str, Role], detail: Detail
) -> tuple[Fits, Groups]:
    model = model_of(source, design)
    reading, shared = Reading.of(source, design, model.levels, also=by), SharedBasis.of(model, source)
    recipe, names = reading.recipe, list(by)
    summary = source.fold(
        reading.wanted, lambda batch: _summarise(recipe, names, shared, batch), Summary.merge
    )
    keys, table = summary.sums.gathered()
    if not model.levels:
        model = Model.numeric(design, summary.roundoff)
    fits = solved(model, writable(table), shared.scaling, detail, borrowed=source.rereadable)
    groups = Groups(model, reading, names, keys, summary.orders)
    if source.rereadable:
        refine(fits, groups)
    return fits, groups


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
                model,
                recipe.rows(batch.slice(start, stop)),
                codes[start:stop],
                shared.scaling,
                table,
                spacing,
            )
        return reduce(add_summaries, np.split(table, COPIES)) if spacing else table

    # Each thread has a table of its own, which its rows must repay.
    fewest = max(int(LEAST_WORK / model.plain.width), 2 * len(keys))
    table = fold_range(
        batch.n_rows,
        sum_share,
        add_summaries,
        fewest=fewest,
        most=max(batch.n_rows, 1),
        threaded=batch.threaded,
    )
    roundoff = recipe.rows(batch.slice(0, 0)).roundoff()
    return Summary(KeyedSums(((keys, table),), added_up, united), roundoff, declared_orders(batch, names))


def _add_rows(model: Model, rows: Rows, codes: Array, scaling: Array, table: Array, spacing: int) -> None:
    inputs = model.inputs(rows)
    done, n_missing = sum_groups(model.plain, inputs.workspace(model.plain), codes, scaling, table, spacing)
    if done < rows.n_rows:
        finite, spoiled = without_infinities(rows)
        inputs = model.inputs(finite).take(slice(done, None))
        n_missing += sum_groups(model.plain, inputs.workspace(model.plain), codes[done:], scaling, table)[1]
        # A tally that is not a number stays so through every merge.
        table[codes[spoiled], FAINT_ENTRY] = np.nan
    if n_missing and model.design.missing == "raise":
        raise rows.missing_value()


def _owners(batch: Batch, by: list[str], known: pl.DataFrame) -> Array:
    """The place of each row's key among the `known` ones, or -1."""
    if not batch.n_rows:
        return np.empty(0, np.int32)
    codes, keys = numbered([batch.columns[name] for name in by], batch.threaded)
    return codes if keys.equals(known) else places_among(known, keys).take(codes)


def _pieces(
    recipe: Recipe, by: list[str], model: Model, known: pl.DataFrame, batch: Batch
) -> Iterator[Piece]:
    owners, step = _owners(batch, by, known), max(CACHED_ROWS, 4 * len(known))
    for start in range(0, batch.n_rows, step):
        own = owners[start : start + step]
        if (wanted := own >= 0).any():
            chosen = slice(None) if wanted.all() else np.flatnonzero(wanted)
            yield Piece.of(model, recipe.rows(batch.slice(start, start + len(own))), chosen, own[chosen])
