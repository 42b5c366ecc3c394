"""What the plots of a fit show, worked out with no drawing: scatters of its rows, and its curve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline.errors import DataError, FitlineError
from fitline.estimators.linear import LinearResult, require_least_squares
from fitline.estimators.result import Result
from fitline.formula import Expression
from fitline.kernels import matrices
from fitline.kernels.vector import Array
from fitline.line.straight import figures_of
from fitline.moments import projection
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.layout import Block
from fitline.moments.projection import Combination, Projection
from fitline.moments.rows import Rows, as_floats, prepare
from fitline.moments.textbook import root
from fitline.show.plot_data.binned_scatter import Cloud, merged
from fitline.sources import Batch, Column, Labels, Level, Numbers

ROWS_AT_A_TIME = 1 << 17
CURVE_POINTS = 241

Pairs = Sequence[tuple[Array, Array]]


def clouds_of(rows: Rows, pairs: Pairs, groups: Array | None = None) -> list[Cloud]:
    """A cloud for each pair of values, of the rows that a fit would use."""
    mask = rows.used()
    used = slice(None) if mask.all() else mask
    counts, groups = (None if values is None else values[used] for values in (rows.counts, groups))
    return [Cloud.of(x[used], y[used], counts, groups) for x, y in pairs]


def gather(fitted: FittedRows, look: Callable[[Rows], list[Cloud]]) -> list[Cloud]:
    clouds = fitted.fold(look, merged, ROWS_AT_A_TIME)
    require_points(clouds[0])
    return clouds


def require_points(cloud: Cloud) -> None:
    if cloud.is_empty:
        raise DataError("There is nothing to plot: no row has all of its values.")


@dataclass(frozen=True)
class Curves:
    """A fit that can be drawn against one axis: a curve for each level of at most one factor.

    The axis is the one variable, so that `y ~ log(x)` is a straight line, or else the one column that all the
    variables are made from. With a factor alone, it is the level's place.
    """

    fit: Result
    axis: Expression | None

    @staticmethod
    def of(fit: Result) -> Curves | None:
        plan = fit.design.plan
        columns = {column for variable in plan.variables for column in variable.columns}
        if len(plan.factors) > 1 or any(columns.intersection(f.expression.columns) for f in plan.factors):
            return None
        if plan.offset is not None:  # each row would have a curve of its own
            return None
        if len(plan.variables) == 1:
            return Curves(fit, plan.variables[0])
        if len(columns) == 1:
            return Curves(fit, Expression.of_column(*columns))
        return Curves(fit, None) if plan.factors and not columns else None

    @property
    def levels(self) -> tuple[Level, ...]:
        """The baseline first; none without a factor."""
        return next(iter(self.fit.levels), ())

    def groups(self, rows: Rows) -> Array | None:
        """The place of each row's level."""
        if not self.levels:
            return None
        place_of = {str(level): place for place, level in enumerate(self.levels)}
        places = np.array([*(place_of.get(str(value), np.nan) for value in rows.levels[0].values), np.nan])
        return places[rows.codes[rows.layout.sparse.index(Block((), (0,)))]]

    def positions(self, rows: Rows) -> Array:
        if self.axis is None:
            return self.groups(rows)  # type: ignore[return-value]
        if len(rows.variables) == 2:
            return as_floats(rows.variables[0])
        column = rows.batch.columns[self.axis.columns[0]]
        assert isinstance(column, Numbers)
        return as_floats(column)

    def cloud(self, fitted: FittedRows) -> Cloud:
        def look(rows: Rows) -> list[Cloud]:
            return clouds_of(rows, [(self.positions(rows), as_floats(rows.variables[-1]))], self.groups(rows))

        return gather(fitted, look)[0]

    def span(self, cloud: Cloud | None) -> tuple[float, float]:
        """The stretch of the axis that the rows cover."""
        moments, variables = self.fit.data, self.fit.design.plan.variables
        if cloud is not None:
            return float(cloud.least[0]), float(cloud.most[0])
        if self.axis not in variables:
            raise FitlineError("To draw this curve, the fit needs its rows. Pass them as data=.")
        if moments.has_ranges:
            least, most = moments.ranges()[:, variables.index(self.axis)].tolist()
            return least, most
        line = figures_of(self.fit)
        return float(line.mean_x - 2 * root(line.var_x)), float(line.mean_x + 2 * root(line.var_x))

    def rows_at(self, positions: Array, groups: Array | int = 0) -> Rows:
        """Made-up rows, to predict for."""
        design, n_rows = self.fit.design, len(positions)
        is_variable = len(design.plan.variables) == 1
        given = Numbers(np.full(n_rows, np.nan) if is_variable else positions)
        columns: dict[str, Column] = dict.fromkeys(design.plan.predictor_columns, given)
        for factor in design.plan.factors:
            codes = np.broadcast_to(groups, n_rows).astype(np.int32)
            columns[factor.key] = Labels(codes, self.levels)
        rows = prepare(design, Batch(columns, n_rows), self.fit.data.levels, response=False)
        return replace(rows, variables=[Numbers(positions), rows.variables[-1]]) if is_variable else rows

    def grid(self, least: float, most: float, count: int = CURVE_POINTS) -> Array:
        """Positions to draw the curve through, less any where a transform such as 1 / x has no value."""
        grid = np.linspace(least, most, count)
        variables = self.fit.design.plan.variables
        if len(variables) == 1:
            return grid
        return grid[np.isfinite([variable.evaluate(lambda _: grid) for variable in variables]).all(axis=0)]


def has_added_variables(fit: Result) -> bool:
    """The theorem behind them holds only for plain least squares."""
    return isinstance(fit, LinearResult) and not fit.ridge


def added_variables(fit: Result, fitted: FittedRows, columns: Sequence[int]) -> list[Cloud]:
    """For each column, it and the response, less what the other columns explain of them.

    The slope of that scatter is the column's coefficient (Frisch and Waugh 1933).
    """
    solution, chosen = require_least_squares(fit, "An added-variable plot").solution, list(columns)
    loadings = solution.loadings[:, chosen]
    shares = matrices.widened((loadings / (loadings**2).sum(axis=0)).T / solution.lengths)
    own_parts = Combination(
        matrices.product(shares, solution.directions), np.ldexp(1.0, solution.exponents[chosen])
    )
    project, slopes = Projection(solution, projection.residual(solution), own_parts), fit.coef[chosen]

    def look(rows: Rows) -> list[Cloud]:
        residuals, *parts = project(rows)
        return clouds_of(
            rows, [(part, residuals + slope * part) for part, slope in zip(parts, slopes, strict=True)]
        )

    return gather(fitted, look)


def against_fitted(fit: Result, fitted: FittedRows) -> Cloud:
    """The response against the fitted value, which for a logistic fit is the log odds."""

    def look(rows: Rows) -> list[Cloud]:
        return clouds_of(rows, [(fit.linear_predictor(rows), as_floats(rows.variables[-1]))])

    return gather(fitted, look)[0]
