"""A curve set against rows that are held in memory, for many values of its parameters at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline.estimators.curve import triangles
from fitline.estimators.curve.marquardt import Box, Problem
from fitline.formula.curve import Curve
from fitline.formula.derivative import rounding_scale, value_and_gradient
from fitline.kernels.vector import Array
from fitline.moments.cells import as_floats
from fitline.moments.rows import Rows

# Values in an array of a piece of work, which should stay in the cache.
CACHED = 1 << 15


@dataclass(frozen=True)
class Points:
    """One table for each of several groups, with the same number of rows. Arrays are indexed (group, row)."""

    curve: Curve
    columns: dict[str, Array]
    response: Array
    root_weights: Array | None = None

    @staticmethod
    def of_rows(curve: Curve, rows: Rows, chosen: Array | slice = slice(None)) -> Points:
        """As one group. The rows were read by the curve's `reading_formula`."""
        *inputs, response = (as_floats(variable)[chosen][None] for variable in rows.variables)
        weights = np.sqrt(math.prod(rows.multipliers)[chosen])[None] if rows.multipliers else None  # type: ignore[index]
        return Points(curve, dict(zip(curve.inputs, inputs, strict=True)), response, weights)

    def followed_by(self, later: Points) -> Points:
        columns = {name: np.hstack([values, later.columns[name]]) for name, values in self.columns.items()}
        weights = None if self.root_weights is None else np.hstack([self.root_weights, later.root_weights])  # type: ignore[list-item]
        return Points(self.curve, columns, np.hstack([self.response, later.response]), weights)

    @property
    def n_groups(self) -> int:
        return len(self.response)

    @property
    def n_rows(self) -> int:
        return int(self.response.shape[1])

    def changed(self, change: Callable[[Array], Array]) -> Points:
        columns = {name: change(values) for name, values in self.columns.items()}
        weights = None if self.root_weights is None else change(self.root_weights)
        return Points(self.curve, columns, change(self.response), weights)

    def weighted(self, values: Array) -> Array:
        return values if self.root_weights is None else values * self.root_weights

    def curve_at(self, theta: Array, names: Sequence[str] = ()) -> tuple[Array, list[Array]]:
        """The curve and its derivatives in `names`, at a row of `theta` for each group."""
        return value_and_gradient(self.curve.mean, self._lookup(theta), names)

    def cancellation(self, theta: Array) -> Array:
        """How many times larger the curve's rounding errors are than the response's, for each group."""
        scale = rounding_scale(self.curve.mean, self._lookup(theta), self.curve.parameters)
        scale, response = (triangles.lengths(self.weighted(values)) for values in (scale, self.response))
        return np.where(scale > response, scale / response, 1.0)

    def _lookup(self, theta: Array) -> Callable[[str], Array]:
        return (self.columns | dict(zip(self.curve.parameters, theta.T[..., None], strict=True))).__getitem__

    def linearised(self, theta: Array, names: Sequence[str]) -> Array:
        """The weighted derivatives in `names`, and then the residuals."""
        mean, gradient = self.curve_at(theta, names)
        columns = np.empty((len(names) + 1, len(theta), self.n_rows))
        for at, slope in enumerate(gradient):
            columns[at] = slope
        np.subtract(self.response, mean, out=columns[-1])
        if self.root_weights is not None:
            columns *= self.root_weights
        return columns.swapaxes(0, 1)

    @np.errstate(all="ignore")
    def triangles(self, theta: Array, groups: Array, names: Sequence[str] | None = None) -> Array:
        """The triangle of `linearised` for each row of `theta`, on the rows of its group."""
        names = self.curve.parameters if names is None else names
        out = np.empty((len(theta), len(names) + 1, len(names) + 1))
        size = max(CACHED // max(self.n_rows, 1), 1)
        for start in range(0, len(theta), size):
            piece = slice(start, start + size)
            points = self if self.n_groups == 1 else self.of_groups(groups[piece])
            dependent = 0.0 if names is self.curve.parameters else triangles.DEPENDENT
            out[piece] = triangles.triangle_of(points.linearised(theta[piece], names), dependent)
        return out

    def of_groups(self, groups: Array) -> Points:
        return self.changed(lambda values: values[groups])

    def problem(self, box: Box) -> Problem:
        return Problem(self.triangles, box, triangles.lengths(self.weighted(self.response)).astype(float))

    def projected_problem(self, box: Box) -> Problem:
        """The problem in which the linear parameters are fitted afresh for each value of the others."""
        linear = np.isin(self.curve.parameters, self.curve.linear) & (box.lower < box.upper)
        names = [name for name, is_linear in zip(self.curve.parameters, linear, strict=True) if is_linear]

        def project(theta: Array, groups: Array) -> tuple[Array, Array]:
            theta = np.where(linear, 0.0, theta)
            triangle = self.triangles(theta, groups, names)
            theta[:, linear] = triangles.solve(triangle)
            inside = box.clip(theta)
            misfit = np.einsum("pc,pcr->pr", (inside - theta)[:, linear], triangle[:, :-1])
            sse = triangle[:, -1, -1] ** 2 + np.vecdot(misfit, misfit)
            return inside, np.where(np.isnan(sse), np.inf, sse)

        return replace(self.problem(box), linear=linear, project=project)

    def of_chosen_rows(self, rows: Array | slice) -> Points:
        return self.changed(lambda values: values[:, rows])
