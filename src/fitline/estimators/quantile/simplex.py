"""The simplex method for the check loss, with the long steps of Barrodale and Roberts (1973).

A vertex is a fit through as many rows as there are terms. Each step lets go of one of them, and moves along that
edge until the loss stops falling, which is at another row.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fitline.estimators.glm.irls import NotConverged
from fitline.estimators.held_rows import HeldRows
from fitline.kernels.vector import Array

# What is only rounding: of a residual, against its parts; and of an edge's slope, against the edge's length.
TIE, FLAT = 1e-12, 1e-13
STEPS_BETWEEN_INVERSIONS = 25
FIRST_CROSSINGS = 64


class Vertex(NamedTuple):
    parameters: Array
    through: Array  # the rows that it passes through
    has_flat_edge: bool


def spanning_rows(x: Array, preference: Array) -> Array | None:
    """As many independent rows as there are terms, the preferred ones if they will do. None if there are not."""
    order = np.argsort(-preference)
    for count in (4 * len(x), len(order)):
        tried = order[:count]
        left, chosen = x[:, tried] / np.maximum(np.linalg.norm(x[:, tried], axis=0), 1e-300), []
        for _ in range(len(x)):
            lengths = np.linalg.norm(left, axis=0)
            if lengths.max() < 1e-9:
                break
            chosen.append(best := int((lengths > 0.1 * lengths.max()).argmax()))
            axis = left[:, best] / lengths[best]
            left -= np.outer(axis, axis @ left)
        else:
            return tried[chosen]
    return None


def without_rounding(residuals: Array, y: Array, sizes: Array | float) -> Array:
    """`sizes` are those of the fitted values' parts."""
    return np.where(np.abs(residuals) <= TIE * (np.abs(y) + sizes), 0.0, residuals)


def simplex(rows: HeldRows, q: float, pull: Array, through: Array, total: float) -> Vertex | None:
    """Minimise Σ count · check(residual) - pull · parameters, from a vertex. None if there is no minimum.

    `total` is the count of all the rows, with those that `pull` stands for. Ties are broken by a vanishing, random
    change to the response, so that the method cannot cycle (Charnes 1952).
    """
    x, counts, through = rows.x, rows.counts, through.copy()
    lengths, inverse = np.sqrt(rows.squared_lengths()), np.linalg.inv(x[:, through])
    parameters = rows.y[through] @ inverse
    sizes = lengths * np.linalg.norm(parameters)
    residuals = without_rounding(rows.y - parameters @ x, rows.y, sizes)
    nudges = np.random.default_rng(0).random(len(counts))
    residuals[through] = nudges[through] = 0.0
    for count in range(1000 + 200 * rows.rank):
        if count % STEPS_BETWEEN_INVERSIONS == 0:
            inverse = np.linalg.inv(x[:, through])
        signs = np.sign(np.where(residuals == 0, nudges, residuals))
        # The loss's slope as the fit rises at each of its rows, and then as it falls.
        middle = inverse @ (x @ (counts * (q - 0.5 + signs / 2)) + pull)
        slopes = np.array([counts[through] / 2 - middle, counts[through] / 2 + middle])
        steepness = slopes / np.linalg.norm(inverse, axis=1) / total
        falls, leaving = np.unravel_index(steepness.argmin(), slopes.shape)
        if steepness[falls, leaving] > -FLAT:
            parameters = np.linalg.solve(x[:, through].T, rows.y[through])
            return Vertex(parameters, through, bool(steepness[falls, leaving] < FLAT))
        edge = -inverse[leaving] if falls else inverse[leaving]
        rates = edge @ x
        rates[np.abs(rates) < 1e-11 * np.linalg.norm(edge) * lengths] = 0.0
        crossed = np.flatnonzero(signs * rates > 0)
        rise = -slopes[falls, leaving] - FLAT * total * np.linalg.norm(edge) / 2
        found = _turning_point(residuals[crossed], nudges[crossed], rates[crossed], counts[crossed], rise)
        if found is None:
            return None
        entering = through[leaving] = crossed[found]
        residuals = without_rounding(residuals - residuals[entering] / rates[entering] * rates, rows.y, sizes)
        nudges -= nudges[entering] / rates[entering] * rates
        residuals[through] = nudges[through] = 0.0
        along = inverse @ x[:, entering]
        pivot = inverse[leaving] / along[leaving]
        inverse -= np.outer(along, pivot)
        inverse[leaving] = pivot
    raise NotConverged("The quantile fit did not converge. Look for wild values or nearly collinear columns.")


def _turning_point(residuals: Array, nudges: Array, rates: Array, counts: Array, rise: float) -> int | None:
    """Which of the rows ahead brings the slope's total rise to `rise`. It is usually among the nearest few."""
    distances = residuals / rates
    nearest = min(FIRST_CROSSINGS, len(distances) - 1)
    for reach in (np.partition(distances, nearest)[nearest], np.inf) if len(distances) else ():
        order = np.flatnonzero(distances <= reach)
        order = order[np.lexsort((nudges[order] / rates[order], distances[order]))]
        if (place := (counts[order] * np.abs(rates[order])).cumsum().searchsorted(rise)) < len(order):
            return int(order[place])
    return None
