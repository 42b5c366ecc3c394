"""Iterative refinement: the fits whose digits are in doubt are made again, each in a scaling of its own."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from fitline.estimators.least_squares import MOST_REFINEMENTS
from fitline.kernels.groups import added_up, sum_groups
from fitline.kernels.keyed import KeyedSums, Parts
from fitline.kernels.packed import choose_scalings, summaries, writable
from fitline.kernels.vector import Array
from fitline.many.batched import Model
from fitline.many.fits import Detail, Fits, solved
from fitline.many.passes import Piece, Rereading
from fitline.moments.keys import distinct_values
from fitline.moments.summary import data_changed


def refined(attempt: Callable[[Array, Array], Fits], scalings: Array) -> Fits:
    """Fit in each scaling, and then refit the residualised columns of those that leave doubt.

    `attempt` is given the places of some of the fits, and their scalings. It must keep all the details.
    """
    fits = attempt(np.arange(scalings.shape[1]), scalings)
    for _ in range(MOST_REFINEMENTS):
        if not len(places := fits.in_doubt()):
            break
        fits.replace(places, attempt(places, np.ascontiguousarray(fits.refined_scalings()[:, places])))
    return fits


def refine(fits: Fits, rows: Rereading) -> None:
    """Replace the fits in doubt by ones with their own origins, scales and, where needed, multipliers."""
    model, chosen = fits.model, fits.in_doubt()
    if not len(chosen):
        return

    def table_of(places: Array, summarise: Callable[[Piece], KeyedSums]) -> Array:
        table = rows.fold(chosen[places], summarise, KeyedSums.merge).totals()
        if len(table) != len(places):
            raise data_changed()
        return writable(table)

    def attempt(places: Array, scalings: Array) -> Fits:
        return solved(model, table_of(places, partial(_sums, model, scalings)), scalings, Detail.ALL)

    most, negated_least = np.split(table_of(np.arange(len(chosen)), _extremes).T, 2)
    better = refined(attempt, choose_scalings(model.plain, -negated_least, most))
    if (better.n != fits.n[chosen]).any():
        raise data_changed()
    fits.replace(chosen, better)


def _sums(model: Model, scalings: Array, piece: Piece) -> KeyedSums:
    packing, (owners, codes) = model.packing(scalings), distinct_values(piece.owners, threaded=False)
    table, own = summaries(len(owners), packing.width), np.ascontiguousarray(scalings[:, owners])
    sum_groups(packing, piece.inputs.workspace(packing), codes, own, table)
    return KeyedSums(((owners, table),), added_up)


def _extremes(piece: Piece) -> KeyedSums:
    """For each fit, the greatest of each slot's values, and then of their negatives."""
    values, (owners, codes) = piece.inputs.slot_values(), distinct_values(piece.owners, threaded=False)
    return KeyedSums(((owners, _highest(len(owners), [(codes, np.vstack([values, -values]).T)])),), _highest)


def _highest(count: int, parts: Parts) -> Array:
    highest = np.full((parts[0][1].shape[1], count), -np.inf)
    for places, table in parts:
        for target, values in zip(highest, table.T, strict=True):
            np.maximum.at(target, places, np.where(values == values, values, -np.inf))
    return highest.T
