"""The line when both columns are measured with error (Deming 1943), with Linnet's (1990) jackknife intervals."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.distributions import critical_t
from fitline.estimators.linear import LinearResult
from fitline.estimators.summary_figures import finite
from fitline.kernels.vector import Array
from fitline.line.straight import figures_of
from fitline.moments import projection
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.projection import Projection
from fitline.moments.reading import rows_at_a_time
from fitline.moments.rows import Rows
from fitline.moments.textbook import Figures, as_float, root


@dataclass(frozen=True)
class DemingLine:
    """The standard errors and intervals are NaN where the rows are not at hand."""

    x: str
    y: str
    ratio: float
    level: float
    n: int
    intercept: float
    slope: float
    intercept_stderr: float
    slope_stderr: float
    intercept_lower: float
    intercept_upper: float
    slope_lower: float
    slope_upper: float


def deming(fit: LinearResult, ratio: float, level: float, rows: FittedRows | None) -> DemingLine:
    """`ratio` is the variance of y's error over that of x's."""
    if finite("ratio", ratio) <= 0:
        raise FitlineError(f"ratio is var(y error) / var(x error), so it must be above zero, not {ratio!r}.")
    reach, line = critical_t(level, fit.df_resid), figures_of(fit)
    x, y = (variable.text for variable in fit.design.variables)
    if not fit.slope and line.var_y >= Fraction(float(ratio)) * line.var_x:
        raise FitlineError(f"{x!r} and {y!r} are uncorrelated, so Deming's line is vertical or undetermined.")
    slope, errors = Fraction(0), (math.nan, math.nan)
    if fit.slope:
        # In standard units, both variances are 1 and the covariance is r.
        unit = root(line.var_y / line.var_x)
        standard_ratio = min(max(as_float(Fraction(float(ratio)) / unit**2), 1e-100), 1e100)
        one = np.float64(1.0)
        slope = Fraction(float(_slope(one, one, np.float64(fit.r), standard_ratio))) * unit
        if rows is not None and fit.n > 2:
            errors = _jackknife(fit, line, standard_ratio, rows)
    a, b = as_float(line.mean_y - slope * line.mean_x), as_float(slope)
    bounds = (
        value + sign * reach * error for value, error in zip((a, b), errors, strict=True) for sign in (-1, 1)
    )
    return DemingLine(x, y, float(ratio), float(level), fit.n, a, b, *errors, *bounds)


def _slope(xx: Array | np.float64, yy: Array | np.float64, xy: Array | np.float64, ratio: float) -> Array:
    """A root of xy b² - (yy - ratio xx) b - ratio xy = 0, by whichever form does not cancel."""
    excess = yy - ratio * xx
    larger = np.abs(excess) + np.sqrt(excess * excess + 4 * ratio * xy * xy)
    with np.errstate(all="ignore"):
        return np.where(excess > 0, larger / (2 * xy), 2 * ratio * xy / larger)  # type: ignore[no-any-return]


def _jackknife(fit: LinearResult, line: Figures, ratio: float, fitted: FittedRows) -> tuple[float, float]:
    """The standard errors of the intercept and slope, from the lines with one observation left out."""
    solution, r = fit.solution, fit.r
    project = Projection(solution, projection.directions(solution), projection.residual(solution))
    total, sd_x, sd_y = float(line.total), root(line.var_x), float(root(line.var_y))
    mean_x, whole = (
        float(line.mean_x / sd_x),
        float(_slope(np.float64(1), np.float64(1), np.float64(r), ratio)),
    )

    def sum_changes(rows: Rows) -> Array:
        used, ones = rows.used(), np.ones(rows.n_rows)
        _, direction, residual = project(rows)[:, used]
        x = direction * math.sqrt(total)
        y = r * x + residual / sd_y
        weights, counts = rows.weighted(ones)[used], rows.counted(ones)[used]
        with np.errstate(all="ignore"):
            share = weights / (total - weights)
            slope = _slope(1 - share * x * x, 1 - share * y * y, r - share * x * y, ratio)
            changes = np.stack([share * (slope * x - y) - (slope - whole) * mean_x, slope - whole])
            return np.stack([changes @ counts, (changes * changes) @ counts])

    sums, squares = fitted.fold(sum_changes, operator.add, rows_at_a_time(8))
    with np.errstate(all="ignore"):
        errors = np.sqrt(np.maximum(squares - sums * sums / fit.n, 0.0) * (fit.n - 1) / fit.n) * sd_y
    return float(errors[0]), float(errors[1]) / float(sd_x)
