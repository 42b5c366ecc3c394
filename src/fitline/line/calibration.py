"""Reading x back from a measured y. The interval is every x whose prediction band holds the reading."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from numbers import Integral

import numpy as np

from fitline.errors import FitlineError, warn
from fitline.estimators.distributions import critical_t
from fitline.estimators.linear import LinearResult
from fitline.estimators.result import Result
from fitline.formula import Expression, quote
from fitline.formula.inverse import Inverse, inverse_of
from fitline.inference.prediction import require_weight_columns
from fitline.kernels.vector import Array
from fitline.line.inverse_curve import InverseCurve, only_column, roots_between
from fitline.line.straight import is_line, require_line
from fitline.moments.cells import floats_in
from fitline.moments.design import Design
from fitline.moments.per_row import PerRow
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows, as_floats
from fitline.moments.summary import Moments
from fitline.moments.textbook import Figures, raw_sums, root, with_formula
from fitline.sources import Role, Source

STATUSES = np.array(["ok", "extrapolated", "below the curve", "above the curve", "missing"])


def calibration(
    result: Result, level: float = 0.95, replicates: float = 1, weights: str | None = None
) -> Calibration:
    """A reading is the mean of `replicates` measurements, whose weight (1/variance) is in the column `weights`."""
    design = result.design
    if isinstance(result, LinearResult) and result.ridge:
        require_line(result, "Calibration")
    result.required_covariance("Calibration")
    if result.parts():
        raise result.unsupported("Calibration")
    is_mean = isinstance(replicates, float) and replicates == math.inf
    if not (is_mean or (isinstance(replicates, Integral) and replicates >= 1)):
        raise FitlineError(f"replicates must be a whole number, 1 or more, not {replicates!r}.")
    if result.is_binary:  # a reading is a probability
        replicates, is_mean = math.inf, True
    elif not is_mean and (result.inverse_link is not None or "prediction" not in result.interval_kinds):
        raise FitlineError(
            f"A {result.kind} fit can be calibrated only for an exact mean. Pass replicates=math.inf to say that "
            "the readings have no noise."
        )
    rule = None if is_mean or weights is not None else design.weight_rule
    if design.weights is not None and not (is_mean or weights or rule):
        raise FitlineError(
            "The fit is weighted, so calibration needs the new readings' weights (1/variance): pass weights= "
            '(--weights). A fit remembers weights that are a formula, such as "1 / x^2".'
        )
    if isinstance(result, LinearResult) and is_line(design):
        predictor = design.variables[0]
        if (inverse := inverse_of(predictor)) is None:
            raise FitlineError(
                f"Calibration gives x in its own units, but {predictor.text!r} cannot be solved for one value of one "
                "column. Add it to the data as a column, and fit that."
            )
        if rule is None:
            return _Fieller(
                require_line(result, "Calibration", intercept=False), inverse, level, replicates, weights
            )
    return _AlongCurve(result, only_column(result, "Calibration"), level, replicates, weights, rule)


def readings_design(result: Result) -> Design:
    """A design whose one predictor is the fit's response, by which readings are matched to it."""
    design = result.design
    return with_formula(design, f"{quote(design.plan.predictor_columns[0])} ~ {design.response.source}")


class Calibration(PerRow):
    """The x at which the fit reaches each reading, and the x at which its prediction band does.

    A reading is a value of the response's column, to which any transform in the formula is applied. Any transform
    of x is undone, so the answers are in the units of its column.
    """

    COLUMNS: tuple[str, ...] = ("x", "lower", "upper", "extrapolated")

    def __init__(self, result: Result, also: Iterable[str]) -> None:
        response = with_formula(result.design, f"{result.design.response.source} ~ 1")
        schema = () if result.is_binary else result.design.schema
        self._design = Design(response.plan, response.kinds, schema=schema)
        self._also: dict[str, Role] = dict.fromkeys(also, "number")
        self.rows_at_a_time = rows_at_a_time(8)

    def of(self, source: Source) -> dict[str, Array]:
        return self.named(self.reading(source).per_row(len(self.COLUMNS), self.fill, self.rows_at_a_time))

    def reading(self, source: Source) -> Reading:
        return Reading.of(source, self._design, also=self._also)

    def named(self, out: Array) -> dict[str, Array]:
        return super().named(out) | {"extrapolated": out[3] > 0}


def _readings(rows: Rows) -> Array:
    readings = as_floats(rows.variables[-1])
    if np.isinf(readings).any():
        raise rows.infinite_value()
    return readings


class _Fieller(Calibration):
    """For a straight line the interval has a closed form (Fieller 1954)."""

    def __init__(
        self, results: LinearResult, inverse: Inverse, level: float, replicates: float, weights: str | None
    ) -> None:
        super().__init__(results, filter(None, [weights]))
        solution, design = results.solution, results.design
        if not results.slope:
            raise FitlineError(
                f"The line is flat, so {design.response.text!r} says nothing about {design.variables[0].text!r}."
            )
        self._inverse, self._weights = inverse, weights
        self._least, self._most = _range_of_standards(solution.moments)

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
        self._noise = t_squared * np.ldexp(results.scaled_variance, 2 * solution.weight_exponent) / replicates
        self._strength = self._slope**2 - self._band[1, 1]
        if self._strength <= 0:
            warn(
                f"The slope cannot be told from zero at the {level * 100:g}% level (p = {results.p[-1]:.2g}), so "
                "no finite interval holds x: lower and upper set no limit. Gather more data, over a wider range."
            )

    @np.errstate(over="ignore", invalid="ignore")
    def fill(self, rows: Rows, out: Array, first: int) -> None:
        x = np.ldexp(_readings(rows) - self._mean_y[0] - self._mean_y[1], -self._exponent) / self._slope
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


class _AlongCurve(Calibration):
    """Follows the curve to x, and on to each limit, where the band first loses the reading."""

    def __init__(
        self,
        result: Result,
        column: str,
        level: float,
        replicates: float,
        weights: str | None,
        rule: Expression | None,
    ) -> None:
        self._weights, self._rule = weights, rule
        # The weight is worked out afresh at each x that is tried, so that column is not read.
        super().__init__(
            result, [name for name in (rule.columns if rule else [weights]) if name and name != column]
        )
        self._result, self._curve = result, InverseCurve(result, "Calibration")
        self._level, self._replicates, self._t = level, replicates, critical_t(level, result.df_tests)
        if not (isinstance(result, LinearResult) and is_line(result.design)):
            self.COLUMNS = (*self.COLUMNS, "status")

    def reading(self, source: Source) -> Reading:
        if self._rule is not None:
            require_weight_columns(self._result.design, source, "Calibration")
        return super().reading(source)

    @np.errstate(all="ignore")
    def fill(self, rows: Rows, out: Array, first: int) -> None:
        readings, curve = _readings(rows), self._curve
        given = rows.new_weights(self._weights) * np.ones(rows.n_rows)
        cells = {name: floats_in(rows.batch, name) for name in self._also}

        def excess(x: Array, own: Array) -> Array:
            """How far these readings lie outside the band at x."""
            predictor, stderr = self._result.predictor_and_stderr(curve.rows(x))
            if self._replicates == math.inf:
                ends = predictor + self._t * np.outer([-1, 1], stderr)
                ends = np.sort((self._result.inverse_link or np.asarray)(ends), axis=0)
            else:
                weights = given[own]
                if self._rule is not None:
                    weights = self._rule.evaluate(lambda name: cells[name][own] if name in cells else x)
                    weights = weights**-2.0 if self._result.design.has_sigma else weights
                weights = np.maximum(weights * self._replicates, 0.0)
                ends = np.array(self._result.prediction_bounds(predictor, stderr, weights, self._level))
            return np.maximum(ends[0] - readings[own], readings[own] - ends[1])  # type: ignore[no-any-return]

        x = curve.x_at(readings)
        rounding = 1e-12 * (curve.most - curve.least)
        is_beyond = (x < curve.least - rounding) | (x > curve.most + rounding)
        is_high = readings > curve.mean(np.array([curve.least]))
        status = np.select([np.isnan(readings), np.isnan(x)], [4, 2 + is_high], is_beyond)
        values = [
            x,
            self._limit(x, excess, -1),
            self._limit(x, excess, 1),
            (status > 0) & (status < 4),
            status,
        ]
        out[:, first : first + rows.n_rows] = values[: len(out)]

    def _limit(self, x: Array, excess: Callable[[Array, Array], Array], step: int) -> Array:
        grid, limit = self._curve.grid, np.full(len(x), np.nan)
        own = np.flatnonzero(~np.isnan(x))
        own = own[~np.isnan(excess(x[own], own))] if len(own) else own
        limit[own] = self._curve.limits[int(step > 0)]
        inside, outside = x.copy(), np.full(len(x), np.nan)
        places = np.searchsorted(grid, x[own], "right") if step > 0 else np.searchsorted(grid, x[own]) - 1
        while (is_on_grid := (places >= 0) & (places < len(grid))).any():
            own, places = own[is_on_grid], places[is_on_grid]
            is_out = excess(grid[places], own) > 0
            outside[own[is_out]] = grid[places[is_out]]
            own, places = own[~is_out], places[~is_out]
            inside[own], places = grid[places], places + step
        own = np.flatnonzero(~np.isnan(outside))
        limit[own] = roots_between(excess, np.stack([inside[own], outside[own]]), own)
        return limit

    def named(self, out: Array) -> dict[str, Array]:
        return super().named(out) | ({"status": STATUSES[out[4].astype(int)]} if len(out) > 4 else {})


def _range_of_standards(moments: Moments) -> tuple[float, float]:
    """With room for rounding, so that an end standard's own fitted value is inside. Summary figures set no limit."""
    if not moments.has_ranges:
        return -math.inf, math.inf
    least, most = moments.fitted_range()[:, 0].tolist()
    rounding = 1e-12 * (most - least)
    return least - rounding, most + rounding
