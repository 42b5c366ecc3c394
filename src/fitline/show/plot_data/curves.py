"""A fit along one predictor, with any others held still: the curves and bands of a plot, with no drawing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.distributions import critical_t
from fitline.estimators.result import IntervalKind, Result
from fitline.formula import Expression
from fitline.formula.inverse import inverse_of
from fitline.formula.names import NameIndex
from fitline.inference.scales import Scale
from fitline.kernels.vector import Array
from fitline.line.straight import figures_of
from fitline.moments.cells import raw_values
from fitline.moments.rows import Rows, prepare
from fitline.moments.textbook import root
from fitline.show.figures import COLOURS
from fitline.show.plot_data.predictors import Predictor, Survey, predictors_of
from fitline.sources import Batch, Numbers

CURVE_POINTS = 601
MOST_PANELS = 12
# The ratio of largest to smallest from which an axis may be logarithmic: a curve's, and that of log(x).
DOSES, LOGGED = 100, 20


@dataclass(frozen=True)
class Curves:
    """A curve along `axis` for each level of `groups`, or for each of the fit's parts."""

    fit: Result
    axis: Predictor
    groups: Predictor | None = None
    held: Mapping[Predictor, float] = field(default_factory=dict)  # the other predictors' positions
    survey: Survey | None = None
    scale: str = "response"
    log_from: float | None = None  # the least positive value on a logarithmic axis
    is_at_first_row: bool = False  # among collinear predictors, the typical values may have no prediction

    @cached_property
    def parts(self) -> list[Result]:
        return list(self.fit.parts().values()) or [self.fit]

    @property
    def is_partial(self) -> bool:
        """Whether the rows must be adjusted for something that the plot does not show."""
        return bool(self.held or self.fit.design.plan.absorbed)

    @property
    def n_groups(self) -> int:
        return len(self.groups.levels) if self.groups else 1

    @property
    def is_straight(self) -> bool:
        """Whether each curve is a straight line in the axis's own units."""
        fit, axis = self.fit, self.axis
        plan, columns = fit.design.plan, set(axis.expression.columns)
        if axis.levels or not (fit.IS_LINEAR_IN_TERMS and Scale(self.parts[0], self.scale).is_identity):
            return False
        moved = [own for own in plan.inputs if columns.intersection(own.columns)]
        powers = [power for term in plan.terms for at, power in term.powers if plan.variables[at] in moved]
        return moved == [axis.expression] and set(powers) == {1}

    @property
    def has_typical_row(self) -> bool:
        return bool(np.isfinite(self.predictor(self.parts[0], *self._typical)).all())

    @property
    def _typical(self) -> tuple[Array, int]:
        assert self.survey is not None
        return np.array([self.survey.typical(self.axis)]), int(
            self.survey.typical(self.groups)
        ) if self.groups else 0

    def span(self) -> tuple[float, float]:
        """The stretch of the axis that was fitted, for a plot with no rows."""
        if not self.fit.data.has_ranges:
            line = figures_of(self.fit)
            return float(line.mean_x - 2 * root(line.var_x)), float(line.mean_x + 2 * root(line.var_x))
        if (ends := fitted_ends(self.fit, self.axis.expression)) is None:
            raise FitlineError("To draw this curve, the fit needs its rows. Pass them as data=.")
        return ends

    def stretched(self, x: Array) -> Array:
        """Positions that are evenly spaced if these look so on the axis. Like a log, but defined at 0."""
        return x if self.log_from is None else np.arcsinh(4 * x / self.log_from)

    def unstretched(self, x: Array) -> Array:
        return x if self.log_from is None else np.sinh(x) * self.log_from / 4

    def grid(self, least: float, most: float, count: int = CURVE_POINTS) -> Array:
        ends = self.stretched(np.array([least, most]))
        return np.clip(self.unstretched(np.linspace(ends[0], ends[1], count)), least, most)

    def fitted(self, part: Result, x: Array, groups: Array | int = 0) -> Array:
        return Scale(part, self.scale).value(self.predictor(part, x, groups))

    def predictor(self, part: Result, x: Array, groups: Array | int = 0) -> Array:
        """The linear predictor. Absorbed effects are at their average."""

        def work_out(rows: Rows) -> Array:
            values = part.linear_predictor(rows)
            if self._centre is not None and self.survey is not None:
                return np.add(values, self.survey.mean_predictor.mean - part.linear_predictor(self._centre))
            unknown = part.not_estimable(rows)
            return values if unknown is None else np.where(unknown, np.nan, values)

        return self._where_defined(work_out, x, groups)

    @property
    def band_kinds(self) -> list[IntervalKind]:
        """The intervals that need nothing but these predictors, the narrowest first."""
        design, part = self.fit.design, self.parts[0]
        if not part.df_tests > 0:
            return []
        known = {predictor.key for predictor in (self.axis, self.groups, *self.held) if predictor}
        has_weights = design.weight_rule is not None and known.issuperset(design.weight_rule.columns)
        is_known = (design.weights is None or has_weights) and not design.plan.absorbed
        return ["confidence", "prediction"][: 1 + (is_known and "prediction" in part.interval_kinds)]  # type: ignore[return-value]

    def band(
        self, part: Result, kind: IntervalKind, level: float, x: Array, groups: Array | int = 0
    ) -> tuple[Array, Array]:
        """Absorbed effects have no errors, so their fit's band is for the change from the typical row."""
        covariance, rule = part.required_covariance("A band"), self.fit.design.weight_rule

        def errors(rows: Rows) -> Array:
            if self._centre is None:
                return part.predictor_and_stderr(rows)[1]
            return covariance.stderr(part.gradient(rows) - part.gradient(self._centre))

        predictor, stderr = self.predictor(part, x, groups), self._where_defined(errors, x, groups)
        scale, weights = Scale(part, self.scale), 1.0
        if kind == "confidence":
            return scale.bounds(predictor, critical_t(level, covariance.df) * stderr)
        if rule is not None:
            given = self._where_defined(
                lambda rows: raw_values(rule, rows.batch) + np.zeros(rows.n_rows), x, groups
            )
            weights = np.where(given > 0, given, np.nan) ** (-2.0 if self.fit.design.has_sigma else 1.0)  # type: ignore[assignment]
        return scale.observed(predictor, *part.prediction_bounds(predictor, stderr, weights, level))

    @cached_property
    def _centre(self) -> Rows | None:
        if not self.fit.design.plan.absorbed or self.survey is None:
            return None
        return self._rows(self._batch(*self._typical), self._typical[0])

    def _batch(self, x: Array, groups: Array | int) -> Batch:
        """Made-up rows."""
        first, design = np.zeros(len(x), np.intp), self.fit.design
        absorbed = design.absorbed_columns
        columns = {name: self.survey.first.columns[name].take(first) for name in absorbed if self.survey}
        positions = {**self.held, **({self.groups: groups} if self.groups else {}), self.axis: x}
        for predictor, position in positions.items():
            columns[predictor.key] = predictor.column(np.broadcast_to(np.asarray(position, float), len(x)))
        blank = Numbers(np.broadcast_to(np.nan, len(x)))
        return Batch(dict.fromkeys(design.plan.input_columns, blank) | columns, len(x))

    @property
    def _is_transform(self) -> bool:
        return self.axis.expression.column is None and not self.axis.is_label

    def _rows(self, batch: Batch, x: Array) -> Rows:
        rows = prepare(self.fit.design, batch, self.fit.fitted_levels_only(), response=False)
        return replace(rows, variables=[Numbers(x), rows.variables[-1]]) if self._is_transform else rows

    def _where_defined(self, work_out: Callable[[Rows], Array], x: Array, groups: Array | int) -> Array:
        """NaN where a transform such as 1 / x has no value."""
        batch, plan, defined = self._batch(x, groups), self.fit.design.plan, np.isfinite(x)
        following = [factor.expression for factor in plan.factors if factor.key not in batch.columns]
        for used in (*plan.variables, *following, plan.offset):
            if used is not None and used.column is None and not self._is_transform:
                defined &= np.isfinite(raw_values(used, batch))
        if defined.all():
            return work_out(self._rows(batch, x))
        values = np.full(len(x), np.nan)
        if defined.any():
            values[defined] = work_out(self._rows(batch.take(np.flatnonzero(defined)), x[defined]))
        return values


def fitted_ends(fit: Result, wanted: Expression) -> tuple[float, float] | None:
    """The range of a variable, or of the column that one is made from, as the fit's summary has it."""
    for variable, ends in zip(fit.design.plan.variables, fit.data.ranges().T, strict=False):
        if variable == wanted:
            return float(ends[0]), float(ends[1])
        if variable.columns == (wanted.column,) and (inverse := inverse_of(variable)):
            return float(inverse(ends).min()), float(inverse(ends).max())
    return None


def whole_curves(
    fit: Result, survey: Callable[[], Survey | None], scale: str = "response", log_x: bool | None = None
) -> Curves | None:
    """If one plot can show the whole fit: one number and at most one category, or a category alone.

    The axis is the formula's one variable, so that `y ~ log(x)` is a straight line, unless the column's own
    units are asked for.
    """
    plan, predictors = fit.design.plan, predictors_of(fit)
    numbers, labels = ([own for own in predictors if own.is_label == wanted] for wanted in (False, True))
    if plan.absorbed or len(labels) > 1 - bool(numbers and fit.parts()) or not predictors:
        return None
    if labels and not labels[0].factor:
        if (found := survey()) is None:
            return None
        labels = [found.with_levels(labels[0])]
    if not numbers:
        return Curves(fit, labels[0], scale=scale)
    is_lone = len(plan.inputs) == 1 + len(labels) and len(plan.variables) == 1 and fit.IS_LINEAR_IN_TERMS
    if is_lone and (len(numbers) > 1 or not (log_x or scale == "original")):
        numbers = [Predictor(plan.variables[0])]
    if len(numbers) > 1:
        return None
    return _with_log_axis(Curves(fit, numbers[0], next(iter(labels), None), scale=scale), survey, log_x)


def _with_log_axis(curves: Curves, survey: Callable[[], Survey | None], log_x: bool | None) -> Curves:
    fit, axis = curves.fit, curves.axis
    uses = [own for own in fit.design.plan.inputs if axis.key in own.columns]
    is_logged = curves.is_partial and all(own.steps[-1] in (np.log, np.log2, np.log10) for own in uses)
    is_dose = not (fit.IS_LINEAR_IN_TERMS or fit.parts())
    is_wanted = log_x or (log_x is None and (is_dose or (is_logged and curves.scale != "original")))
    if not is_wanted or axis.levels or fit.design.is_date(axis.expression) or not axis.expression.column:
        return curves
    if (found := survey()) is None:
        least, most = curves.span()
        low, suits = least if least > 0 else most / DOSES, False
    else:
        spread = found.spreads[axis.key]
        least, most, low = spread[:3]
        suits = spread.is_geometric(DOSES if is_dose else LOGGED)
    if log_x and not (least >= 0 and most > 0):
        raise FitlineError(f"A log axis cannot show {axis.name!r}, which goes down to {least:g}.")
    return replace(curves, log_from=low) if log_x or suits else curves


def chosen_predictors(fit: Result, names: Sequence[str]) -> tuple[list[Predictor], int]:
    """Those that are named; or else those with the largest |t|, and how many there were to choose from."""
    plan, predictors = fit.design.plan, predictors_of(fit)
    if names:
        known: dict[str, Predictor] = {}
        for own in predictors:
            made_from = (used.text for used in plan.variables if used.columns == (own.key,))
            known = dict.fromkeys((*made_from, *own.expression.columns), own) | known | {own.name: own}
        index = NameIndex(list(known), "predictor")
        return list(dict.fromkeys(known[index.match(str(name))] for name in names)), 0
    predictors = [own for own in predictors if own.expression.columns[0] in plan.predictor_columns]
    count = len(predictors)
    if count > MOST_PANELS and fit.IS_LINEAR_IN_TERMS and fit.covariance is not None:
        sizes = list(zip(fit.terms, np.nan_to_num(np.abs(fit.t)).tolist(), strict=True))
        best = [max((t for term, t in sizes if own.is_in(term, fit)), default=0.0) for own in predictors]
        predictors = [
            predictors[place] for place in sorted(np.argsort(-np.array(best), kind="stable")[:MOST_PANELS])
        ]
    return predictors[:MOST_PANELS], count


def effect_curves(fit: Result, axis: Predictor, survey: Survey, scale: str, log_x: bool | None) -> Curves:
    """One predictor's effect, with a curve for each level of the first category that it interacts with."""
    axis, predictors = survey.with_levels(axis), list(map(survey.with_levels, predictors_of(fit)))
    own_terms = [term for term in fit.design.plan.terms if axis.is_in(term, fit)]
    partners = (
        other
        for other in predictors
        if other != axis and 1 < len(other.levels) <= len(COLOURS) and not fit.parts()
        if any(other.is_in(term, fit) for term in own_terms)
    )
    groups = next(partners, None)
    held = {other: survey.typical(other) for other in predictors if other not in (axis, groups)}
    curves = Curves(fit, axis, groups, held, survey, scale)
    if np.isnan(fit.coef).any() and not curves.has_typical_row:
        held = {other: float(other.positions(survey.first)[0]) for other in held}
        curves = replace(curves, held=held, is_at_first_row=True)
    return _with_log_axis(curves, lambda: survey, log_x)
