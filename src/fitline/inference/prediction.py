"""Predictions for new rows, and their intervals."""

from __future__ import annotations

import numpy as np

from fitline.errors import FitlineError, warn
from fitline.estimators.distributions import critical_t
from fitline.estimators.result import Result
from fitline.formula.names import NameIndex
from fitline.inference.scales import Scale
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.per_row import PerRow
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows
from fitline.sources import Source
from fitline.sources.arrays import few_numbers

NOT_ESTIMABLE = (
    "Some rows' predictions are NaN, because the data cannot give them: those rows have a combination of levels "
    "that no fitted row had, or break a relation that held among the collinear columns."
)


class Predictions(PerRow):
    """Works out `COLUMNS` for new rows."""

    COLUMNS: tuple[str, ...] = ("fit",)

    def __init__(
        self, result: Result, scale: str = "response", unseen: str = "raise", *, everywhere: bool = False
    ) -> None:
        """`everywhere` also predicts the rows that cannot be estimated, taking a missing coefficient as 0."""
        if unseen not in ("raise", "nan"):
            raise FitlineError(f'unseen must be "raise" or "nan", not {unseen!r}.')
        self._result, self._scale = result, Scale(result, scale)
        self._refuses_unseen, self._everywhere = unseen == "raise", everywhere
        self._weights: str | None = None
        self.rows_at_a_time = None if self._scale.is_identity else rows_at_a_time(1)
        self.has_blanks = False  # whether any row so far could not be estimated
        self._parts = result.parts(scale)
        if self._parts:
            self.COLUMNS = tuple(f"{name}[{label}]" for label in self._parts for name in self.COLUMNS[:3])

    def reading(self, source: Source) -> Reading:
        return self._result.new_rows(source, self._weights, refuses_unseen=self._refuses_unseen)

    def fill(self, rows: Rows, out: Array, first: int) -> None:
        fit = self._result.linear_predictor(rows, self.own(out[:, first : first + rows.n_rows]))
        if not self._scale.is_identity:
            fit[:] = self._scale.value(fit)
        self._blank(rows, fit)

    def own(self, out: Array) -> Array:
        """The fitted values among the columns: one row, or a row for each part."""
        return out if self._parts else out[0]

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


def require_weight_columns(design: Design, source: Source, what: str) -> None:
    """New rows must have the columns from which the fit works out its weights."""
    for name in design.weight_rule_roles:
        if name not in design.plan.input_columns and not NameIndex(source.names).alike(name):
            option = "standard deviations" if design.has_sigma else "weights"
            raise FitlineError(
                f"{what} needs the new rows' {option}, which the fit takes from the column {name!r}. Add that "
                "column, or pass their 1/variance as weights= (--weights)."
            )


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

    COLUMNS: tuple[str, ...] = ("fit", "lower", "upper", "extrapolated")

    def __init__(
        self,
        result: Result,
        kind: str,
        level: float,
        weights: str | None = None,
        scale: str = "response",
        unseen: str = "raise",
    ) -> None:
        super().__init__(result, scale, unseen)
        if self._parts:
            self.COLUMNS = (*self.COLUMNS, "extrapolated")
        self._each = [(part, Scale(part, scale)) for part in self._parts.values()] or [(result, self._scale)]
        if kind == "prediction" and scale == "link" and result.inverse_link is not None:
            raise FitlineError('A new observation has no link scale. Ask for kind="confidence".')
        if kind not in result.interval_kinds:
            kinds = " or ".join(f'"{known}"' for known in result.interval_kinds)
            raise FitlineError(f"The kind of interval must be {kinds} for this fit, not {kind!r}.")
        self._reach = critical_t(level, result.required_covariance("An interval").df)
        if kind == "prediction" and weights is None and result.design.needs_new_weights:
            raise FitlineError(
                "The fit is weighted, so a prediction interval needs the new rows' weights (1/variance): pass "
                'weights= (--weights), or ask for kind="confidence" (--interval confidence).'
            )
        self._kind, self._level, self._limits = kind, level, result.fitted_range()
        self._weights, self.rows_at_a_time = weights, rows_at_a_time(len(self.COLUMNS))

    def reading(self, source: Source) -> Reading:
        if self._kind == "prediction" and self._weights is None:
            require_weight_columns(self._result.design, source, "A prediction interval")
        return self._result.new_rows(
            source, self._weights, weighted=self._kind == "prediction", refuses_unseen=self._refuses_unseen
        )

    def fill(self, rows: Rows, out: Array, first: int) -> None:
        own = out[:, first : first + rows.n_rows]
        for place, (part, scale) in zip(range(0, len(own), 3), self._each, strict=False):
            predictor, stderr = part.predictor_and_stderr(rows)
            if self._kind == "prediction":
                ends = part.prediction_bounds(predictor, stderr, rows.new_weights(self._weights), self._level)
                ends = scale.observed(predictor, *ends)
            else:
                ends = scale.bounds(predictor, self._reach * stderr)
            own[place], (own[place + 1], own[place + 2]) = scale.value(predictor), ends
        own[-1] = rows.beyond(self._limits)
        self._blank(rows, own[:-1])

    def named(self, out: Array) -> dict[str, Array]:
        return super().named(out) | {"extrapolated": out[-1] > 0}
