"""Collinear columns in many fits at once, by the rules of `moments/aliasing.py`.

Arrays have a fit along their last axis, and hold scaled values.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fitline.kernels import double
from fitline.kernels.solve import NOTHING
from fitline.kernels.vector import Array
from fitline.moments import aliasing
from fitline.moments.projection import OFF_THE_PLANE
from fitline.moments.selection import Selection
from fitline.moments.solution import SMALLEST_PART


class Measures(NamedTuple):
    """Each has a row for each column, with the response last."""

    pivots: Array  # the sum of squares that the earlier columns leave; 0 if that makes it collinear
    centred_squares: Array
    raw_lengths: Array
    rounding_lengths: Array
    raw: Array  # double-double: how the raw columns combine into what is left of each


def leave_out(selection: Selection, measures: Measures, coef: Array, stderr: Array, sigma: Array) -> None:
    """Report each fit without the columns that a single fit would leave out, not the last of each dependency."""
    raw, is_last, lengths = measures.raw, measures.pivots[:-1] == 0, np.sqrt(measures.centred_squares[:-1])
    least = np.maximum(SMALLEST_PART * lengths, 1e-20 * measures.raw_lengths[:-1])
    is_part = (np.abs(raw[0, :-1, :-1]) * lengths > least[:, None]) | np.eye(len(coef), dtype=bool)[
        :, :, None
    ]
    is_part &= is_last[:, None]
    # The choice is made once for all the fits whose dependencies hold the same columns.
    patterns = np.ascontiguousarray(np.packbits(is_part.reshape(-1, len(sigma)), axis=0).T)
    kinds = np.unique(patterns.view(f"V{patterns.shape[1]}").ravel(), return_inverse=True)[1]
    for alike in np.split(np.argsort(kinds, kind="stable"), np.cumsum(np.bincount(kinds))[:-1]):
        last = np.flatnonzero(is_last[:, alike[0]]).tolist()
        dependencies = np.where(is_part[..., alike[0]], raw[0, :-1, :-1, alike[0]], 0.0)[last]
        columns = aliasing.columns_to_leave_out(selection, dependencies)
        going, returning = sorted(set(columns) - set(last)), sorted(set(last) - set(columns))
        held = dependencies[np.isin(last, returning)]
        if not going or not len(going) == len(returning) == len(aliasing.eliminate(held, going)[0]):
            continue
        moved = raw[..., alike] = _without_columns(raw[..., alike], returning, going, lengths[:, alike])
        pivots = measures.pivots[:-1, None, alike]
        variances = (moved[0, :-1, :-1] ** 2 / np.where(pivots > 0, pivots, np.inf)).sum(axis=0)
        coef[:, alike], stderr[:, alike] = 0.0 - moved[0, -1, :-1], sigma[alike] * np.sqrt(variances)
        for column in columns:
            coef[column, alike] = stderr[column, alike] = np.nan


def _without_columns(raw: Array, dependencies: list[int], columns: list[int], lengths: Array) -> Array:
    """Gauss-Jordan elimination: subtract those rows that are dependencies until the others are zero in `columns`."""
    before, fits = np.abs(raw[0]), np.arange(raw.shape[-1])
    sizes = np.zeros(raw.shape[2:])
    sizes[dependencies] = 1 / np.maximum(lengths[dependencies], np.finfo(float).tiny ** 0.5)
    for column in columns:
        row = (np.abs(raw[0, :, column]) * sizes).argmax(axis=0)
        high, low = raw[0, row, :, fits].T, raw[1, row, :, fits].T
        solved = double.multiply((high, low), double.reciprocal((high[column], low[column])))
        raw = np.array(double.add(tuple(raw), double.loose_product(tuple(-raw[:, :, column, None]), solved)))
        sizes[row, fits] = raw[:, :, column] = 0.0
    return np.where(np.abs(raw[0]) <= NOTHING * before, 0.0, raw)


def off_the_plane(left: Array, multipliers: list[Array], measures: Measures, n_rows: Array) -> Array:
    """Which rows, one for each fit, break a dependency, given what is `left` of their weighted columns."""
    rounding = 4 * np.minimum(np.sqrt(n_rows), 100) * measures.rounding_lengths + 1e-20 * measures.raw_lengths
    leeway = (OFF_THE_PLANE * np.sqrt(measures.centred_squares) + rounding) / np.sqrt(n_rows)
    allowed = [leeway[j] + (np.abs(own) * leeway[:j]).sum(axis=0) for j, own in enumerate(multipliers)]
    return ((measures.pivots[:-1] == 0) & (np.abs(left[:-1]) > allowed)).any(axis=0)  # type: ignore[no-any-return]
