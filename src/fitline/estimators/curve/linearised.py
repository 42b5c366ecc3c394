"""What a fitted curve gives for each row. To first order it is a linear model in the curve's derivatives."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fitline.estimators.curve.minimum import Minimum
from fitline.estimators.curve.points import CACHED, Points
from fitline.estimators.influence import NormalInfluence
from fitline.estimators.scores import Scores
from fitline.formula.curve import Curve
from fitline.kernels.vector import Array
from fitline.moments.cells import as_floats
from fitline.moments.rows import Rows, used_rows

NEAR_ZERO = 1e-100


@dataclass(frozen=True)
class Linearised:
    curve: Curve
    minimum: Minimum
    size: int  # of the covariance, which is blind along its last parameters

    def mean(self, rows: Rows) -> Array:
        points = Points.of_rows(self.curve, rows)
        return _where_complete(points, points.curve_at(self.minimum.theta[None])[0])[0]  # type: ignore[no-any-return]

    def residuals(self, rows: Rows) -> Array:
        return as_floats(rows.variables[-1]) - self.mean(rows)

    @np.errstate(all="ignore")
    def gradient(self, rows: Rows) -> Array:
        points, minimum = Points.of_rows(self.curve, rows), self.minimum
        slopes = np.empty((len(minimum.theta), 1, rows.n_rows))
        for place, slope in enumerate(points.curve_at(minimum.theta[None], self.curve.parameters)[1]):
            slopes[place] = slope
        return _where_complete(points, self.along_directions(slopes[:, 0]))

    def along_directions(self, slopes: Array) -> Array:
        directions = np.vstack([self.minimum.directions, self.minimum.idle_directions])
        gradient = np.zeros((self.size, slopes.shape[1]))
        gradient[: len(directions)] = directions @ slopes
        return gradient

    @np.errstate(all="ignore")
    def partial(self, rows: Rows, name: str) -> Array:
        """The exact slope in one input, and below it that slope's gradient, by central differences."""
        points, theta = Points.of_rows(self.curve, rows), self.minimum.theta
        values = points.columns[name]

        def slopes(thetas: Array, near_zero: float = NEAR_ZERO) -> Array:
            columns = points.columns | {name: np.where(values == 0, near_zero, values)}
            slope = replace(points, columns=columns).curve_at(thetas, [name])[1][0]
            return np.broadcast_to(slope, (len(thetas), rows.n_rows))

        # At a dose of 0 the slope is a limit, and it may be infinite.
        slope = slopes(theta[None])
        slope = np.where(
            np.abs(slope) > 2 * np.abs(slopes(theta[None], NEAR_ZERO**0.5)) + NEAR_ZERO**0.25, np.nan, slope
        )
        above, below = self.nudged()
        changes = (slopes(above) - slopes(below)) / np.diagonal(above - below)[:, None]
        return _where_complete(points, np.vstack([slope, self.along_directions(changes + 0 * slope)]))

    def nudged(self) -> tuple[Array, Array]:
        """The parameters, with each in turn a small step up; and down."""
        theta = self.minimum.theta
        reach = np.linalg.norm(self.minimum.directions, axis=0) * np.sqrt(self.minimum.sse)
        steps = np.maximum(1e-5 * reach, np.where(theta == 0, NEAR_ZERO, 1e-9 * np.abs(theta)))
        return theta + np.diag(steps), theta - np.diag(steps)

    def directions(self, rows: Rows) -> Array:
        """Orthonormal over the fitted rows, under their weights."""
        return self.gradient(rows)[: len(self.minimum.directions)]


def _where_complete(points: Points, values: Array) -> Array:
    return np.where(np.isnan(sum(points.columns.values())), np.nan, values)


class CurveScores(Scores):
    rows_at_a_time = CACHED

    def __init__(self, linearised: Linearised) -> None:
        self._linearised = linearised

    def of(self, rows: Rows) -> tuple[Array, Array]:
        return self._linearised.gradient(rows), rows.weighted(self._linearised.residuals(rows))

    def leverage(self, rows: Rows) -> Array:
        return rows.weighted((self._linearised.directions(rows) ** 2).sum(axis=0))


class CurveInfluence(NormalInfluence):
    def __init__(self, linearised: Linearised, sigma: float, df_resid: float) -> None:
        super().__init__(sigma, df_resid, len(linearised.minimum.directions))
        self._linearised = linearised

    def directions(self, rows: Rows) -> Array:
        return self._linearised.directions(rows)

    def fill_fit(self, rows: Rows, out: Array, first: int) -> None:
        fitted = self._linearised.mean(rows)
        values = np.stack(
            [fitted, as_floats(rows.variables[-1]) - fitted, (self.directions(rows) ** 2).sum(axis=0)]
        )
        is_dropped = ~used_rows(rows.variables, [], rows.codes)
        out[:3, first : first + rows.n_rows] = np.where(is_dropped, np.nan, values)
