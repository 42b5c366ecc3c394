"""The exact quantile fit to any number of rows.

Only the rows near the fit need the simplex method. Each of the others pulls with a force that depends on its side
alone, so they are added up once, and their sides are checked at the end (Portnoy and Koenker 1997).
"""

from __future__ import annotations

import math
from copy import copy

import numpy as np

from fitline.estimators.glm.irls import NotConverged
from fitline.estimators.held_rows import HeldRows
from fitline.estimators.quantile.simplex import Vertex, simplex, spanning_rows, without_rounding
from fitline.kernels.vector import Array

# The simplex method is given so many rows, and so many more for each term.
BAND, BAND_PER_TERM = 2000, 100
SAMPLED = 20_000
MOST_NEWTON_STEPS = 12
# Where several fits are equally good, the one chosen is the best at a quantile lower by this share.
TILT = 1e-9


class Solver:
    """The rows' `counts` multiply their losses."""

    def __init__(self, rows: HeldRows) -> None:
        self.rows, self._total = rows, float(rows.counts.sum())
        self._lengths = np.maximum(np.sqrt(rows.squared_lengths()), 1e-100)
        self._band = BAND + BAND_PER_TERM * rows.rank
        self._sampled = np.random.default_rng(0).integers(len(rows.y), size=min(SAMPLED, len(rows.y)))
        self._sum = rows.sum_of(lambda _: np.ones(1))
        # Any other direction settles the ties that the first leaves.
        self._tilt = TILT * (self._sum + 0.01 * self._total * np.sin(np.arange(1.0, rows.rank + 1)))

    def solve(self, q: float, start: Array | None = None) -> Vertex:
        rows, band = self.rows, self._band
        if len(rows.y) <= band:
            return self._of_all(q, rows.residuals(self._start(q) if start is None else start))
        parameters, residuals = self._approach(q, self._start(q) if start is None else start)
        distances = self._distances(residuals, parameters)
        is_near = distances <= self._reach(distances, band)
        while not is_near.all():
            own = rows.take(near := np.flatnonzero(is_near))
            pull = self._pull(q, residuals) - own.x @ (own.counts * (q - (residuals[near] < 0)))
            if (vertex := self._of_some(own, q, pull, distances[near])) is not None:
                found = rows.residuals(vertex.parameters)
                crossed = np.flatnonzero(((found < 0) != (residuals < 0)) & ~is_near)
                if not len(crossed):
                    return vertex._replace(through=near[vertex.through])
                if len(crossed) < band:
                    is_near[crossed] = True
                    continue
            band *= 3
            is_near |= distances <= self._reach(distances, band)
        return self._of_all(q, residuals)

    def is_unique(self, q: float, vertex: Vertex) -> bool:
        """Among ties a flat edge may have no length, so the best fit under the opposite tilt is compared."""
        if not vertex.has_flat_edge:
            return True
        opposite = copy(self)
        opposite._tilt = -self._tilt
        gap = opposite.solve(q, vertex.parameters).parameters - vertex.parameters
        return bool(np.linalg.norm(gap) < 1e-10 * (1 + np.linalg.norm(vertex.parameters)))

    def _of_all(self, q: float, residuals: Array) -> Vertex:
        vertex = self._of_some(self.rows, q, np.zeros(self.rows.rank), np.abs(residuals) / self._lengths)
        if vertex is None:
            raise NotConverged("The quantile fit failed. Look for wild values or nearly collinear columns.")
        return vertex

    def _of_some(self, rows: HeldRows, q: float, pull: Array, distances: Array) -> Vertex | None:
        if (through := spanning_rows(rows.x, -distances)) is None:
            return None
        tilted = simplex(rows, q, pull - min(q, 1 - q) * self._tilt, through, self._total)
        return tilted and simplex(rows, q, pull, tilted.through, self._total)

    def _pull(self, q: float, residuals: Array) -> Array:
        """The direction in which the loss falls."""
        return self.rows.sum_of(lambda piece: q - (residuals[piece] < 0))

    def _distances(self, residuals: Array, parameters: Array) -> Array:
        """How far the parameters must move for each row to change sides."""
        y, lengths, size = self.rows.y, self._lengths, float(np.linalg.norm(parameters))
        return self.rows.each(
            lambda at: np.abs(without_rounding(residuals[at], y[at], lengths[at] * size)) / lengths[at]
        )

    def _reach(self, distances: Array, count: float) -> float:
        """The distance within which there are about so many rows."""
        share = count / len(distances)
        return float(np.quantile(distances[self._sampled], share)) if share < 1 else math.inf

    def _start(self, q: float) -> Array:
        """Least squares on a response with its far tails drawn in, moved up or down to the quantile."""
        rows, sampled = self.rows, self._sampled
        least, most = np.quantile(rows.y[sampled], [0.01, 0.99])
        parameters = rows.sum_of(lambda piece: np.clip(rows.y[piece], least, most)) / self._total
        shift = np.quantile(rows.y[sampled] - parameters @ rows.x[:, sampled], q)
        return parameters + shift * self._sum / self._total

    def _approach(self, q: float, parameters: Array) -> tuple[Array, Array]:
        """Newton's steps, with the density taken from the rows near the fit. They only save the simplex work."""
        rows, lengths = self.rows, self._lengths
        residuals, bread, last = rows.residuals(parameters), None, math.inf
        for _ in range(MOST_NEWTON_STEPS):
            sampled = np.abs(residuals[self._sampled])
            width = float(np.quantile(sampled, min(q, 1 - q, 10 * self._band / len(residuals))))
            if not width > 0:
                break
            if bread is None:
                near = rows.take(np.flatnonzero(np.abs(residuals) <= width))
                density = near.gram(lambda _: np.ones(1)) / (2 * width)
                bread = np.linalg.inv(
                    density + np.eye(rows.rank) * (0.01 * density.trace() / rows.rank + 1e-100)
                )
            gradient = self._pull(q, residuals)
            step = bread @ gradient
            rates = rows.fitted(step)
            length = self._line_search(q, residuals, rates, float(gradient @ step))
            parameters = parameters + length * step
            residuals -= np.multiply(rates, length, out=rates)
            size = length * float(np.linalg.norm(step))
            if size < 3 * np.quantile(sampled / lengths[self._sampled], self._band / len(residuals)):
                break
            bread, last = None if size > min(last, width) / 3 else bread, size
        return parameters, rows.residuals(parameters)

    def _line_search(self, q: float, residuals: Array, rates: Array, fall: float) -> float:
        """A length near the best along a step, at whose start the loss falls at this rate."""
        rows, length = self.rows, 1.0

        def fall_at(length: float) -> float:
            return float(
                rows.total(
                    lambda at: (rows.counts[at] * rates[at]) @ (q - (residuals[at] < length * rates[at]))
                )
            )

        for _ in range(20):
            left = fall_at(length)
            if not fall > 0 or left > fall / 2:
                return length if length < 1 else 2.0
            length *= max(fall / (fall - left), 0.1)
            if left > -fall / 2:
                return length
        return 0.0
