"""Predictions for new rows, and their intervals."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import numpy as np

from fitline.errors import FitlineError, warn
from fitline.inference.distributions import critical_t
from fitline.inference.estimates import Estimates
from fitline.inference.hypotheses import require_covariance
from fitline.inference.per_row import PerRow
from fitline.inference.zero_variance import least_variance
from fitline.kernels import matrices
from fitline.kernels.vector import Array
from fitline.moments import projection
from fitline.moments.projection import Combination, Projection
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows, as_floats
from fitline.moments.solution import Solution
from fitline.sources import Role, Source
from fitline.sources.memory.arrays import few_numbers

IntervalKind: TypeAlias = Literal["prediction", "confidence"]

NOT_ESTIMABLE = (
    "Some rows' predictions are NaN, because the data cannot give them: those rows have a combination of levels "
    "that no fitted row had, or break a relation that held among the collinear columns."
)


class Estimability:
    """Finds the rows whose prediction would depend on which collinear column was left out."""

    def __init__(self, solution: Solution) -> None:
        self._project = Projection(solution, squared=projection.departures(solution))

    @staticmethod
    def of(solution: Solution) -> Estimability | None:
        """None if the fit has full rank, so that every row can be predicted."""
        return Estimability(solution) if solution.rank < len(solution.selection.names) else None

    def blank(self, rows: Rows, values: Array) -> bool:
        """Set those rows' `values` to NaN, along the last axis, and say if there were any."""
        unknown = self._project(rows)[0] > 1
        values[..., unknown] = np.nan
        return bool(unknown.any())


class Predictions(PerRow):
    """Works out `COLUMNS` for new rows."""

    COLUMNS: tuple[str, ...] = ("fit",)

    def __init__(self, estimates: Estimates, *, link_scale: bool = False, everywhere: bool = False) -> None:
        """`everywhere` also predicts the rows that cannot be estimated, taking a missing coefficient as 0."""
        solution = estimates.solution
        self._moments, self._allowed = solution.moments, solution.selection.levels
        self._project = Projection(solution, projection.fitted(solution))
        self._estimability = None if everywhere else Estimability.of(solution)
        self._to_response = None if link_scale else estimates.INVERSE_LINK
        self._weights: str | None = None
        self.rows_at_a_time = None if self._to_response is None else rows_at_a_time(1)

    def reading(self, source: Source) -> Reading:
        """Reads only the predictors and any column of weights, and refuses a level that was not fitted."""
        also: dict[str, Role] = {} if self._weights is None else {self._weights: "number"}
        moments = self._moments
        return Reading.of(
            source, moments.design, moments.levels, response=False, allowed=self._allowed, also=also
        )

    def fill(self, rows: Rows, out: Array, first: int) -> None:
        self._fill(rows, out, first)

    def _fill(self, rows: Rows, out: Array, first: int) -> bool:
        """Says whether any row could not be estimated."""
        fit = out[:1, first : first + rows.n_rows]
        self._project.fill(rows, out, first)
        self._leave_link_scale(fit)
        return self._estimability is not None and self._estimability.blank(rows, fit)

    def _leave_link_scale(self, values: Array) -> None:
        if self._to_response is not None:
            values[:] = self._to_response(values)

    def of(self, source: Source) -> Array:
        """Warns if any row cannot be estimated."""
        blanked: set[bool] = set()

        def fill(rows: Rows, out: Array, first: int) -> None:
            blanked.add(self._fill(rows, out, first))

        out = self.reading(source).per_row(len(self.COLUMNS), fill, self.rows_at_a_time)
        if True in blanked:
            warn(NOT_ESTIMABLE)
        return out

    def of_few(self, new: Any) -> Array | None:
        """The first column, for a few plain numbers by position. All else, errors too, is left to `of`."""
        width = self._moments.design.positional_width
        if not width or self._estimability is not None:
            return None
        if (x := few_numbers([new] if type(new) in (float, int) else new)) is None:
            return None
        if x.ndim == 1 and width > 1:
            x = x[None]
        if x.shape[1:] != (width,) and x.ndim > 1:
            return None
        if (out := self._project.of_matrix(x)) is None:
            return None
        return out[0] if self._to_response is None else self._to_response(out[0])


def uncertainty(estimates: Estimates) -> Combination:
    """Combinations whose sum of squares is the scaled variance of a row's fitted value."""
    solution, spread = estimates.solution, estimates.covariance.spread
    if not isinstance(spread, np.ndarray):
        return Combination(solution.directions, np.sqrt(spread) / solution.lengths)
    variances, axes = np.linalg.eigh(spread)
    turned = matrices.product(matrices.widened(axes.T / solution.lengths), solution.directions)
    return Combination(turned, np.sqrt(np.maximum(variances, 0.0)))


def _least_uncertainty(estimates: Estimates) -> Projection | None:
    """Gives the variance below which a row's is zero by construction. None if no row's can be."""
    solution, spread = estimates.solution, estimates.covariance.spread
    if not (least := least_variance(solution, spread)) or np.linalg.eigvalsh(spread)[0] >= least:
        return None
    return Projection(solution, squared=Combination(solution.directions, np.sqrt(least) / solution.lengths))


class Intervals(Predictions):
    """Works out `COLUMNS` for each row: the fit, its bounds, and whether the row lies outside the data."""

    COLUMNS = ("fit", "lower", "upper", "extrapolated")

    def __init__(self, estimates: Estimates, kind: str, level: float, weights: str | None = None) -> None:
        super().__init__(estimates)
        if kind not in estimates.INTERVAL_KINDS:
            kinds = " or ".join(f'"{known}"' for known in estimates.INTERVAL_KINDS)
            raise FitlineError(f"The kind of interval must be {kinds} for this fit, not {kind!r}.")
        require_covariance(estimates, "An interval")
        solution = estimates.solution
        if kind == "prediction" and weights is None and estimates.design.weights is not None:
            raise FitlineError(
                "The fit is weighted, so a prediction interval needs the new rows' weights (1/variance): pass "
                'weights= (--weights), or ask for kind="confidence" (--interval confidence).'
            )
        self._project = Projection(solution, projection.fitted(solution), squared=uncertainty(estimates))
        self._least = _least_uncertainty(estimates)
        self._reach = np.ldexp(critical_t(level, estimates.covariance.df), solution.exponents[-1])
        variance = solution.scaled_sse / solution.df_resid if solution.df_resid else np.nan
        self._noise = np.ldexp(variance, 2 * solution.weight_exponent) if kind == "prediction" else None
        self._weights, self.rows_at_a_time = weights, rows_at_a_time(len(self.COLUMNS))
        self._limits = solution.moments.fitted_range()

    def _fill(self, rows: Rows, out: Array, first: int) -> bool:
        fit, lower, upper, outside = out[:, first : first + rows.n_rows]
        self._project.fill(rows, out, first)
        if self._least is not None:
            lower[lower < self._least(rows)[0]] = np.nan
        variance = lower if self._noise is None else lower + self._noise / rows.new_weights(self._weights)
        reach = self._reach * np.sqrt(variance)
        np.subtract(fit, reach, out=lower)
        np.add(fit, reach, out=upper)
        self._leave_link_scale(out[:3, first : first + rows.n_rows])
        beyond = np.zeros(rows.n_rows, bool)
        for variable, (least, most) in zip(rows.variables, self._limits.T, strict=False):
            values = as_floats(variable)
            beyond |= (values < least) | (values > most)
        outside[:] = beyond
        bounded = out[:3, first : first + rows.n_rows]
        return self._estimability is not None and self._estimability.blank(rows, bounded)

    def named(self, out: Array) -> dict[str, Array]:
        return super().named(out) | {"extrapolated": out[-1] > 0}
