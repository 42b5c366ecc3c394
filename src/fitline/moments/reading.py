"""Passes over a source's rows, in pieces that are spread over the threads."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from fitline.errors import DataError
from fitline.formula import match_name
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.levels import Levels
from fitline.moments.rows import Allowed, Rows, prepare
from fitline.moments.timeline import latest_in
from fitline.sources import Batch, Labels, Role, Schema, Source, Wanted
from fitline.sources.schema import merged_schema, require_agreement

T = TypeVar("T")

# Nanoseconds of work: the least that repays waking a thread, and the most between looks at Ctrl-C.
LEAST_WORK = 2e5
MOST_WORK = 4e7
# Rows at a time where a piece needs arrays of its own, which should stay in the cache.
CACHED_ROWS = 1 << 16


@dataclass(slots=True)
class Recipe:
    """How a batch becomes `Rows`. It holds no data, so it can be sent to a cluster's workers."""

    design: Design
    levels: tuple[Levels, ...] | None = None
    response: bool = True
    allowed: Allowed | None = None
    adjust: Callable[[Rows], Rows] | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)  # the source's name for a column, if it differs

    def fold(
        self, batch: Batch, summarise: Callable[[Rows, int], T], merge: Callable[[T, T], T], most: int | None
    ) -> T:
        """`summarise` is given a piece's rows, and where in the batch they start."""
        if self.renamed:
            columns = batch.columns | {name: batch.columns[own] for name, own in self.renamed.items()}
            ours = {own: name for name, own in self.renamed.items()}
            findings = tuple((ours.get(own, own), found) for own, found in batch.findings)
            batch = replace(batch, columns=columns, findings=findings)
        recipe = self
        if batch.findings or batch.notes:
            recipe = replace(self, design=self.design.having_found(batch.findings, batch.notes))
        if self.levels is None and self.response and (name := self.design.time_column):  # the first pass
            latest = latest_in(batch, name, self.design.response.columns)
            recipe = replace(recipe, design=recipe.design.having_reached(latest))

        def summarise_piece(start: int, stop: int) -> T:
            piece = batch if stop - start == batch.n_rows else batch.slice(start, stop)
            return summarise(recipe.rows(piece), start)

        plan = self.design.plan
        width = len(plan.terms) + 1
        per_row = width * (0.2 + 0.02 * width + 2.0 * len(plan.factors))
        if most is None:
            most = int(MOST_WORK / per_row)
            if self.adjust is not None or not self.design.reads_in_place:
                # Each piece of a model with many levels also clears and merges a large matrix.
                n_levels = sum(
                    len(column.levels) for column in batch.columns.values() if type(column) is Labels
                )
                most = min(most, max(CACHED_ROWS, min(n_levels**2 // 2, 16 * CACHED_ROWS)))
        fewest = max(int(LEAST_WORK / per_row), 4 * width)
        return fold_range(
            batch.n_rows, summarise_piece, merge, fewest=fewest, most=max(most, 256), threaded=batch.threaded
        )

    def rows(self, batch: Batch) -> Rows:
        rows = prepare(self.design, batch, self.levels, response=self.response, allowed=self.allowed)
        return rows if self.adjust is None else self.adjust(rows)


@dataclass(slots=True)
class Reading:
    source: Source
    recipe: Recipe
    wanted: Wanted

    @staticmethod
    def of(
        source: Source,
        design: Design,
        levels: tuple[Levels, ...] | None = None,
        *,
        response: bool = True,
        allowed: Allowed | None = None,
        adjust: Callable[[Rows], Rows] | None = None,
        also: Mapping[str, Role] | None = None,
    ) -> Reading:
        """Read the design's columns, and `also` others, under the names that `source` has for them."""
        wanted = design.wanted if response else design.wanted_predictors
        if also:
            wanted = {**design.requests(also), **wanted}
        if wanted.keys() <= set(source.names):
            return Reading(source, Recipe(design, levels, response, allowed, adjust), wanted)
        renamed = {name: match_name(name, source.names) for name in wanted}
        recipe = Recipe(design, levels, response, allowed, adjust, renamed)
        return Reading(source, recipe, {renamed[name]: how for name, how in wanted.items()})

    def fold(self, summarise: Callable[[Rows], T], merge: Callable[[T, T], T], most: int | None = None) -> T:
        """One pass, in pieces of at most `most` rows. `merge` is given the earlier rows first."""
        recipe = self.recipe

        def summarise_batch(batch: Batch) -> T:
            return recipe.fold(batch, lambda rows, _: summarise(rows), merge, most)

        if not self.source.options.get("scheduler"):
            return self.source.fold(self.wanted, summarise_batch, merge)

        def merge_alike(earlier: tuple[T, Schema], later: tuple[T, Schema]) -> tuple[T, Schema]:
            require_agreement(earlier[1], later[1])
            return merge(earlier[0], later[0]), merged_schema(earlier[1], later[1])

        return self.source.fold(
            self.wanted, lambda batch: (summarise_batch(batch), batch.findings), merge_alike
        )[0]

    def per_row(
        self, n_outputs: int, fill: Callable[[Rows, Array, int], None], most: int | None = None
    ) -> Array:
        """An array with a column per row read. `fill` writes a piece's columns, from the one it is told."""
        parts = [self.fill_batch(batch, n_outputs, fill, most) for batch in self.source.batches(self.wanted)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def fill_batch(
        self, batch: Batch, n_outputs: int, fill: Callable[[Rows, Array, int], None], most: int | None = None
    ) -> Array:
        out = np.empty((n_outputs, batch.n_rows))
        self.recipe.fold(batch, lambda rows, start: fill(rows, out, start), _nothing, most)
        return out


def rows_at_a_time(n_outputs: int) -> int:
    """The size of a piece that works out this many values for each row."""
    return min(CACHED_ROWS, 4 * CACHED_ROWS // n_outputs)


def require_rereadable(source: Source, purpose: str) -> None:
    if not source.rereadable:
        raise DataError(
            f"{purpose} must read the rows more than once, but this data is a stream. "
            "Save it to a file or collect it into a table first."
        )


def _nothing(earlier: Any, later: Any) -> None:
    return None
