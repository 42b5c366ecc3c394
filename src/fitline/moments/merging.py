"""The merge of two summaries: bring them to the same levels, scaling and refinement, and add."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fitline.kernels import double, matrices
from fitline.kernels.program import EXPONENT, LEAST, MOST, ORIGIN, SHIFT
from fitline.kernels.scaling import exponent_for
from fitline.kernels.vector import Array
from fitline.moments.layout import layout_of
from fitline.moments.levels import Levels
from fitline.moments.origin import double_double, exactly, unshifted_coefficients
from fitline.moments.summary import Moments, Refinement


def merge(earlier: Moments, later: Moments) -> Moments:
    """The moments of both sets of rows, which must share a design."""
    design, tally = earlier.design.merged(later.design), earlier.tally.plus(later.tally)
    levels = tuple(a.joined(b) for a, b in zip(earlier.levels, later.levels, strict=True))
    # The side with more rows stays where it is, so the fewer rows take the rounding of the move.
    larger, smaller = (earlier, later) if earlier.tally.n_rows >= later.tally.n_rows else (later, earlier)
    if not smaller.tally.n_rows:
        return replace(_with_levels(larger, levels), tally=tally, design=design)
    if (larger.refinement or smaller.refinement) and not _same_columns(larger, smaller):
        larger, smaller = larger.unrefined(), smaller.unrefined()
    scaling = _shared_scaling(larger, smaller)
    larger, smaller = (in_scaling(_with_levels(side, levels), scaling) for side in (larger, smaller))
    if refinement := larger.refinement or smaller.refinement:
        larger, smaller = _refined_like(larger, refinement), _refined_like(smaller, refinement)
    sums, bounds = added(larger.sums, larger.error_bounds, smaller.sums, smaller.error_bounds)
    roundoff = tuple(map(max, larger.roundoff, smaller.roundoff))
    return Moments(design, levels, scaling, sums, bounds, tally, roundoff, refinement)


def added(sums: Array, bounds: Array, more_sums: Array, more_bounds: Array) -> tuple[Array, Array]:
    sums = matrices.added(sums, more_sums)
    return sums, np.sqrt(
        bounds * bounds + more_bounds * more_bounds + double.ROUNDING * np.abs(sums[0].diagonal())
    )


def penalised(moments: Moments, penalties: Array) -> Moments:
    """With `penalties` added to the scaled sums of squares of the selected columns, about zero."""
    columns, diagonal = moments.selection.columns[0], matrices.widened(np.diag(penalties))
    shifts = matrices.widened(moments.shifts)
    extra = np.zeros_like(moments.sums)
    moved, _ = matrices.rebased(diagonal, np.zeros(len(columns)), moments.selection.steps, shifts)
    extra[:, columns[:, None], columns] = moved
    sums, bounds = added(moments.sums, moments.error_bounds, extra, np.zeros_like(moments.error_bounds))
    return replace(moments, sums=sums, error_bounds=bounds)


def _same_columns(a: Moments, b: Moments) -> bool:
    return not a.levels or a.selection.names == b.selection.names


def _with_levels(moments: Moments, levels: tuple[Levels, ...]) -> Moments:
    if all(own.values == new.values for own, new in zip(moments.levels, levels, strict=True)):
        return replace(moments, levels=levels) if levels else moments
    wider, skip = layout_of(moments.design.plan, tuple(len(new.values) for new in levels)), moments.n_refined
    level_places = []
    for own, new in zip(moments.levels, levels, strict=True):
        place_of = new.places()
        level_places.append(np.array([place_of[str(value)] for value in own.values] or [0]))
    places = np.concatenate([np.arange(skip), skip + moments.layout.places_within(wider, level_places)])
    size = skip + wider.size
    sums, bounds = np.zeros((2, size, size)), np.zeros(size)
    sums[:, places[:, None], places], bounds[places] = moments.sums, moments.error_bounds
    return replace(moments, levels=levels, sums=sums, error_bounds=bounds)


def _shared_scaling(larger: Moments, smaller: Moments) -> Array:
    scaling, other = larger.scaling.copy(), smaller.scaling
    offset = other[ORIGIN] - scaling[ORIGIN]
    scaling[LEAST] = np.minimum(scaling[LEAST], other[LEAST] + offset)
    scaling[MOST] = np.maximum(scaling[MOST], other[MOST] + offset)
    if offset.any() or (scaling[EXPONENT] != other[EXPONENT]).any():
        peaks, degree = (
            np.maximum(np.maximum(scaling[MOST], -scaling[LEAST]), 0.0),
            larger.layout.program.degree,
        )
        for slot, (origin, peak) in enumerate(zip(scaling[ORIGIN].tolist(), peaks.tolist(), strict=True)):
            scaling[EXPONENT, slot] = exponent_for(origin, peak, degree if slot else 1)
        scaling[SHIFT] = np.ldexp(-scaling[ORIGIN], -scaling[EXPONENT].astype(int))
    return scaling


def in_scaling(moments: Moments, scaling: Array) -> Moments:
    """The same rows' moments, had they been summed with these origins and exponents."""
    if (moments.scaling[:SHIFT] == scaling[:SHIFT]).all():
        return moments
    layout, sums, bounds, refinement = moments.layout, moments.sums, moments.error_bounds, moments.refinement
    change = layout.exponents(moments.scaling) - layout.exponents(scaling)
    shifts = np.ldexp(
        double.exact_sum(moments.scaling[ORIGIN], -scaling[ORIGIN]), -scaling[EXPONENT].astype(int)
    )
    if refinement:
        selected = change[moments.selection.columns[0]]
        of_targets = selected[list(refinement.targets)]
        combinations = np.ldexp(refinement.combinations, of_targets[:, None] - selected)
        refinement = refinement._replace(
            combinations=_unshifted(combinations, moments.selection.steps, shifts)
        )
        change = np.concatenate([of_targets, change])
    change += int(moments.scaling[EXPONENT, 0] - scaling[EXPONENT, 0])
    if change.any():
        sums, bounds = np.ldexp(sums, change[:, None] + change), np.ldexp(bounds, change)
    steps = layout.steps.copy()
    steps[:, [matrices.TARGET, matrices.SOURCE]] += moments.n_refined
    sums, bounds = matrices.rebased(sums, bounds, steps, shifts)
    return replace(moments, scaling=scaling, sums=sums, error_bounds=bounds, refinement=refinement)


def _unshifted(combinations: Array, steps: Array, shifts: Array) -> Array:
    """The combinations that make of the shifted columns what these made of the unshifted ones."""
    coefficients = exactly(combinations).sum(axis=0).T
    return double_double(unshifted_coefficients(coefficients, steps, -exactly(shifts).sum(axis=0)).T)


def _refined_like(moments: Moments, wanted: Refinement) -> Moments:
    """Sum another refinement's columns from ours. Where the two nearly agree, little is lost."""
    own = moments.refinement
    if own is wanted:
        return moments
    skip, size, count = moments.n_refined, moments.layout.size, len(wanted.targets)
    rows, rest = np.zeros((2, count + size, skip + size)), wanted.combinations.copy()
    # Back substitution puts all it can on our residualised columns, and little on those that cancel.
    for place in reversed(range(skip)):
        assert own is not None
        share = rows[:, :count, place] = rest[:, :, own.targets[place]].copy()
        taken = double.multiply(tuple(-share[:, :, None]), tuple(own.combinations[:, place]))
        rest[:] = double.add(tuple(rest), taken)
    rows[:, :count, skip:], rows[0, count:, skip:] = moments.spread_over_layout(rest), np.eye(size)
    sums = matrices.congruent(rows, moments.sums)
    return replace(moments, sums=sums, error_bounds=np.abs(rows[0]) @ moments.error_bounds, refinement=wanted)
