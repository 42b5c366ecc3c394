"""Going over the fits whose digits are in doubt again, each in a basis of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import TypeAlias

import numpy as np
import polars as pl

from fitline.errors import DataError
from fitline.estimators.least_squares import MOST_REFINEMENTS
from fitline.kernels.groups import add_summaries, sum_groups
from fitline.kernels.packed import choose_bases, summaries, writable
from fitline.kernels.vector import Array
from fitline.many.batched import Inputs, Model, without_infinities
from fitline.many.fits import Fits, solved
from fitline.many.keys import Keyed, numbered
from fitline.moments.design import Design
from fitline.moments.merging import merge
from fitline.moments.reading import Reading, require_rereadable
from fitline.moments.rows import Rows
from fitline.moments.summary import Moments, summarise
from fitline.sources import Numbers, Source

# Some rows, and for each the place of its fit among the chosen ones.
Piece: TypeAlias = tuple[Inputs, Array]
# One pass over the rows of the chosen fits, which merges what is made of each batch's pieces.
Revisit: TypeAlias = Callable[[Array, Callable[[Iterable[Piece]], Keyed]], Keyed]

SAMPLE_ROWS = 1024


def model_of(source: Source, design: Design) -> Model:
    """With factors, this takes a pass to find their levels."""
    if not design.plan.factors:
        return Model.numeric(design)
    require_rereadable(source, "Fitting many models with a category among the predictors")
    return Model.of(Reading.of(source, design).fold(finite_moments, merge))


def finite_moments(rows: Rows) -> Moments:
    return summarise(without_infinities(rows)[0])


@dataclass
class SharedBasis:
    """The basis of a first pass: that of the first usable rows, if the batches will be read here, in turn."""

    model: Model
    basis: Array
    open: bool

    @staticmethod
    def of(model: Model, source: Source) -> SharedBasis:
        return SharedBasis(model, model.plain_bases(1), source.in_memory or not source.rereadable)

    def suggest(self, inputs: Inputs) -> None:
        if self.open:
            values = inputs.take(slice(None, None, inputs.n_rows // SAMPLE_ROWS + 1)).slot_values()
            values = values[:, np.isfinite(values).all(axis=0)]
            if values.size:
                least, most = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
                self.basis = choose_bases(self.model.plain, least, most)
            self.open = not values.size and not inputs.used().any()


def added_up(count: int, parts: Sequence[tuple[Array, Array]]) -> Array:
    table = summaries(count, parts[0][1].shape[1] // 2)
    for places, more in parts:
        add_summaries(table, places, writable(more))
    return table


def refined(attempt: Callable[[Array, Array], Fits], bases: Array) -> tuple[Fits, Array]:
    """Fit in each basis, refining those that leave doubt. Gives the fits, and the refined bases that they suggest.

    `attempt` is given the places of some of the fits, and their bases.
    """
    fits = attempt(np.arange(bases.shape[1]), bases)
    bases = fits.refining(bases)
    for _ in range(MOST_REFINEMENTS):
        if not len(places := fits.in_doubt()):
            break
        own = np.ascontiguousarray(bases[:, places])
        again = attempt(places, own)
        fits.replace(places, again)
        bases[:, places] = again.refining(own)
    return fits, bases


def settle(fits: Fits, chosen: Array, revisit: Revisit) -> None:
    """Replace the chosen fits by ones with their own origins, scales and, where needed, combinations."""
    if not len(chosen):
        return
    model = fits.model

    def table_of(
        places: Array, summarise_piece: Callable[[Inputs, Array, Array], Array], combine: Combine
    ) -> Array:
        table = revisit(chosen[places], partial(_by_fit, summarise_piece, combine)).gathered()[1]
        if len(table) != len(places):
            raise _changed()
        return writable(table)

    def attempt(places: Array, bases: Array) -> Fits:
        return solved(model, table_of(places, partial(_sums, model, bases), added_up), bases, teach=True)

    most, negated_least = np.split(table_of(np.arange(len(chosen)), _extremes, _highest).T, 2)
    settled = refined(attempt, choose_bases(model.plain, -negated_least, most))[0]
    if (settled.n != fits.n[chosen]).any():
        raise _changed()
    fits.replace(chosen, settled)


Combine: TypeAlias = Callable[[int, Sequence[tuple[Array, Array]]], Array]


def _by_fit(
    summarise_piece: Callable[[Inputs, Array, Array], Array], combine: Combine, pieces: Iterable[Piece]
) -> Keyed:
    def keyed(inputs: Inputs, owners: Array) -> Keyed:
        codes, keys = numbered([Numbers(owners.astype(np.int64))], threaded=False)
        return Keyed(((keys, summarise_piece(inputs, codes, keys.to_series().to_numpy())),), combine)

    nothing = Keyed(((pl.DataFrame(), np.empty((0, 0))),), combine)
    return reduce(Keyed.merge, (keyed(*piece) for piece in pieces if len(piece[1])), nothing)


def _sums(model: Model, bases: Array, inputs: Inputs, codes: Array, owners: Array) -> Array:
    packing = model.packing(bases)
    table = summaries(len(owners), packing.width)
    sum_groups(packing, inputs.workspace(packing), codes, np.ascontiguousarray(bases[:, owners]), table)
    return table


def _extremes(inputs: Inputs, codes: Array, owners: Array) -> Array:
    """For each fit, the greatest of each slot's values, and then of their negatives."""
    values = inputs.slot_values()
    return _highest(len(owners), [(codes, np.vstack([values, -values]).T)])


def _highest(count: int, parts: Sequence[tuple[Array, Array]]) -> Array:
    highest = np.full((parts[0][1].shape[1], count), -np.inf)
    for places, table in parts:
        for target, values in zip(highest, table.T, strict=True):
            np.maximum.at(target, places, np.where(values == values, values, -np.inf))
    return highest.T


def _changed() -> DataError:
    return DataError("The data changed while it was being fitted. Fit it again.")
