"""Reading x back from a measured y, with Fieller's (1954) interval."""

from __future__ import annotations

import math
from fractions import Fraction
from numbers import Integral

import numpy as np

from fitline.errors import FitlineError, warn
from fitline.estimators.distributions import critical_t
from fitline.estimators.linear import LinearResult
from fitline.formula.inverse import inverse_of
from fitline.kernels.vector import Array
from fitline.line.straight import require_line
from fitline.moments.design import Design
from fitline.moments.per_row import PerRow
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows, as_floats
from fitline.moments.summary import Moments
from fitline.moments.textbook import Figures, raw_sums, root, with_formula
from fitline.sources import Role, Source


class Calibration(PerRow):
    """The x at which the line reaches each reading, and the x at which its prediction band does.

    A reading is a value of the response's column, to which any transform in the formula is applied. It is the
    mean of `replicates` measurements, whose weight (1/variance) is in the column `weights`. Any transform
    of x is undone, so the answers are in the units of its column.
    """

    COLUMNS = ("x", "lower", "upper", "extrapolated")

    def __init__(
        self, results: LinearResult, level: float = 0.95, replicates: float = 1, weights: str | None = None
    ) -> None:
        require_line(results, "Calibration", intercept=False)
        _check(results, replicates, weights)
        solution, design = results.solution, results.design
        predictor = design.variables[0]
        if (inverse := inverse_of(predictor)) is None:
            raise FitlineError(
                f"Calibration gives x in its own units, but {predictor.text!r} cannot be solved for one value of one "
                "column. Add it to the data as a column, and fit that."
            )
        self._inverse, (self._least, self._most) = inverse, _range_of_standards(solution.moments)
        response = with_formula(design, f"{design.response.source} ~ 1")
        self.rows_at_a_time = rows_at_a_time(8)
        self._design, self._weights = Design(response.plan, response.kinds), weights

        # From the means, in units of x's standard deviation and of the scaled response, nothing cancels or overflows.
        sums = raw_sums(solution.moments)
        if design.plan.intercept:
            line = Figures.of(sums)
            mean_x, mean_y, unit = line.mean_x, line.mean_y, root(line.var_x)
        else:
            mean_x, mean_y, unit = Fraction(0), Fraction(0), root(sums[0][0])
        self._mean_x, self._unit_x = float(mean_x), float(unit)
        self._mean_y = float(mean_y), float(mean_y - Fraction(float(mean_y)))
        self._exponent = int(solution.exponents[-1])
        self._slope = float(Fraction(results.slope) * unit / Fraction(2) ** self._exponent)

        t_squared = critical_t(level, results.df_tests) ** 2
        total = solution.lengths[0] ** 2 if design.plan.intercept else 4.0**-solution.weight_exponent
        # The covariance of the line's height at the mean and its slope, times t².
        self._band = np.zeros((2, 2))
        self._band[-solution.rank :, -solution.rank :] = results.required_covariance("Calibration").times(
            np.eye(solution.rank)
        )
        self._band *= t_squared / total
        variance = solution.scaled_sse / solution.df_resid if solution.df_resid else math.nan
        self._noise = t_squared * np.ldexp(variance, 2 * solution.weight_exponent) / replicates
        self._strength = self._slope**2 - self._band[1, 1]
        if self._strength <= 0:
            warn(
                f"The slope cannot be told from zero at the {level * 100:g}% level (p = {results.p[-1]:.2g}), so "
                "no finite interval holds x: lower and upper set no limit. Gather more data, over a wider range."
            )

    def of(self, source: Source) -> dict[str, Array]:
        return self.named(self.reading(source).per_row(len(self.COLUMNS), self.fill, self.rows_at_a_time))

    def reading(self, source: Source) -> Reading:
        also: dict[str, Role] = {} if self._weights is None else {self._weights: "number"}
        return Reading.of(source, self._design, also=also)

    @np.errstate(over="ignore", invalid="ignore")
    def fill(self, rows: Rows, out: Array, first: int) -> None:
        readings = as_floats(rows.variables[-1])
        if np.isinf(readings).any():
            raise rows.infinite_value()
        x = np.ldexp(readings - self._mean_y[0] - self._mean_y[1], -self._exponent) / self._slope
        # The limits are x + d, where (slope d)² = variance + 2 lean d + of_slope d².
        (of_height, of_both), (_, of_slope) = self._band
        lean = of_both + x * of_slope
        variance = self._noise / rows.new_weights(self._weights) + of_height + x * (of_both + lean)
        if self._strength <= 0:
            lower, upper = x - np.inf, x + np.inf
        else:
            reach = np.sqrt(lean * lean + self._strength * np.maximum(variance, 0.0))
            lower, upper = x + (lean - reach) / self._strength, x + (lean + reach) / self._strength
        x, lower, upper = self._mean_x + self._unit_x * np.stack([x, lower, upper])
        out[:3, first : first + rows.n_rows] = self._inverse.with_interval(x, lower, upper)
        out[3, first : first + rows.n_rows] = (x < self._least) | (x > self._most)

    def named(self, out: Array) -> dict[str, Array]:
        return super().named(out) | {"extrapolated": out[-1] > 0}


def _range_of_standards(moments: Moments) -> tuple[float, float]:
    """With room for rounding, so that an end standard's own fitted value is inside. Summary figures set no limit."""
    if not moments.has_ranges:
        return -math.inf, math.inf
    least, most = moments.fitted_range()[:, 0].tolist()
    rounding = 1e-12 * (most - least)
    return least - rounding, most + rounding


def _check(results: LinearResult, replicates: float, weights: str | None) -> None:
    is_mean = isinstance(replicates, float) and replicates == math.inf
    if not (is_mean or (isinstance(replicates, Integral) and replicates >= 1)):
        raise FitlineError(f"replicates must be a whole number, 1 or more, not {replicates!r}.")
    if results.design.weights is not None and weights is None and not is_mean:
        raise FitlineError(
            "The fit is weighted, so calibration needs the new readings' weights (1/variance): pass weights= "
            "(--weights)."
        )
    if not results.slope:
        raise FitlineError(
            f"The line is flat, so {results.design.response.text!r} says nothing about "
            f"{results.design.variables[0].text!r}."
        )
