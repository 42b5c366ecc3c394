"""Predictions for new rows, and their intervals."""

from __future__ import annotations

import numpy as np

from fitline.errors import FitlineError, warn
from fitline.estimators.distributions import critical_t
from fitline.estimators.result import Result
from fitline.kernels.vector import Array
from fitline.moments.per_row import PerRow
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows, as_floats
from fitline.sources import Source
from fitline.sources.memory.arrays import few_numbers

NOT_ESTIMABLE = (
    "Some rows' predictions are NaN, because the data cannot give them: those rows have a combination of levels "
    "that no fitted row had, or break a relation that held among the collinear columns."
)


class Predictions(PerRow):
    """Works out `COLUMNS` for new rows."""

    COLUMNS: tuple[str, ...] = ("fit",)

    def __init__(self, result: Result, *, link_scale: bool = False, everywhere: bool = False) -> None:
        """`everywhere` also predicts the rows that cannot be estimated, taking a missing coefficient as 0."""
        self._result, self._everywhere = result, everywhere
        self._inverse_link = None if link_scale else result.inverse_link
        self._weights: str | None = None
        self.rows_at_a_time = None if self._inverse_link is None else rows_at_a_time(1)
        self.has_blanks = False  # whether any row so far could not be estimated

    def reading(self, source: Source) -> Reading:
        return self._result.new_rows(source, self._weights)

    def fill(self, rows: Rows, out: Array, first: int) -> None:
        fit = self._result.linear_predictor(rows, out[0, first : first + rows.n_rows])
        if self._inverse_link is not None:
            fit[:] = self._inverse_link(fit)
        self._blank(rows, fit)

    def _blank(self, rows: Rows, values: Array) -> None:
        if (
            not self._everywhere
            and (unknown := self._result.not_estimable(rows)) is not None
            and unknown.any()
        ):
            values[..., unknown] = np.nan
            self.has_blanks = True

    def of(self, source: Source) -> Array:
        """Warns if any row cannot be estimated."""
        out = self.reading(source).per_row(len(self.COLUMNS), self.fill, self.rows_at_a_time)
        if self.has_blanks:
            warn(NOT_ESTIMABLE)
        return out


def predict_few(result: Result, new: object) -> Array | None:
    """For a few plain numbers by position. All else, errors too, is left to `Predictions`."""
    width = result.design.positional_width
    if not width or (x := few_numbers([new] if type(new) in (float, int) else new)) is None:
        return None
    if x.ndim == 1 and width > 1:
        x = x[None]
    if (x.shape[1:] != (width,) and x.ndim > 1) or (predictor := result.predictor_of_matrix(x)) is None:
        return None
    return predictor if result.inverse_link is None else result.inverse_link(predictor)


class Intervals(Predictions):
    """Works out `COLUMNS` for each row: the fit, its bounds, and whether the row lies outside the data."""

    COLUMNS = ("fit", "lower", "upper", "extrapolated")

    def __init__(self, result: Result, kind: str, level: float, weights: str | None = None) -> None:
        super().__init__(result)
        if kind not in result.interval_kinds:
            kinds = " or ".join(f'"{known}"' for known in result.interval_kinds)
            raise FitlineError(f"The kind of interval must be {kinds} for this fit, not {kind!r}.")
        self._reach = critical_t(level, result.required_covariance("An interval").df)
        if kind == "prediction" and weights is None and result.design.weights is not None:
            raise FitlineError(
                "The fit is weighted, so a prediction interval needs the new rows' weights (1/variance): pass "
                'weights= (--weights), or ask for kind="confidence" (--interval confidence).'
            )
        self._kind, self._level, self._limits = kind, level, result.fitted_range()
        self._weights, self.rows_at_a_time = weights, rows_at_a_time(len(self.COLUMNS))

    def fill(self, rows: Rows, out: Array, first: int) -> None:
        own, inverse = out[:, first : first + rows.n_rows], self._inverse_link
        predictor, stderr = self._result.predictor_and_stderr(rows)
        own[0] = predictor if inverse is None else inverse(predictor)
        if self._kind == "prediction":
            weights = rows.new_weights(self._weights)
            own[1], own[2] = self._result.prediction_bounds(predictor, stderr, weights, self._level)
        elif inverse is None:
            own[1], own[2] = predictor - self._reach * stderr, predictor + self._reach * stderr
        else:
            ends = inverse(predictor - self._reach * stderr), inverse(predictor + self._reach * stderr)
            own[1], own[2] = np.minimum(*ends), np.maximum(*ends)
        beyond = np.zeros(rows.n_rows, bool)
        for variable, (least, most) in zip(rows.variables, self._limits.T, strict=False):
            values = as_floats(variable)
            beyond |= (values < least) | (values > most)
        own[3] = beyond
        self._blank(rows, own[:3])

    def named(self, out: Array) -> dict[str, Array]:
        return super().named(out) | {"extrapolated": out[-1] > 0}
