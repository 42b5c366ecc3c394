"""Average marginal effects, as R's `marginaleffects::avg_slopes` gives them (Arel-Bundock and others 2024)."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.result import Result
from fitline.formula import Expression, Factor, Plan, match_name
from fitline.formula.derivative import value_and_gradient
from fitline.formula.operations import HasLevel
from fitline.inference.estimates import answers
from fitline.inference.scales import Scale
from fitline.inference.scenarios import Setting, level_column, settings, with_columns
from fitline.kernels.vector import Array
from fitline.moments.cells import floats_in, has_level_in
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.levels import Levels
from fitline.moments.reading import rows_at_a_time
from fitline.moments.rows import Rows, as_floats, factor_labels
from fitline.sources import Batch, Column, Labels, Level, Numbers

MOST_GROUPS = 1000
# The five-point rule for a derivative, which is exact up to the fourth power: each step, with its weight.
STENCIL = [(-2, 1 / 12), (-1, -8 / 12), (1, 8 / 12), (2, -1 / 12)]
STENCIL_OF_LINE = [(-1, -1 / 2), (1, 1 / 2)]
STEPS_IN_RANGE = 512
UNNAMED = "\0"  # a label that no formula names

# For each group: its count, and then for each effect the totals of its value and of its gradient.
Totals: TypeAlias = dict[Level, Array]


class _Effect(NamedTuple):
    """The slope in a column; or if `change` is given, the difference between two values of it."""

    term: str
    contrast: str
    key: str
    change: tuple[Column, Column] | None = None


def effects(
    result: Result,
    fitted: FittedRows,
    by: str | None,
    at: Mapping[str, Any] | None,
    scale: Scale,
    level: float,
) -> dict[str, Any]:
    asked, places = list(_effects_of(result, fitted)), settings(result, at)
    if not asked:
        raise FitlineError(f"{result.formula!r} has no predictor, so it has no effects.")
    grouping = None if by is None else _grouping(result, fitted, by)
    if grouping is not None and grouping.expression.column:
        fitted = replace(fitted, also={grouping.key: "label"})
    table: list[dict[str, Any]] = []
    found: list[Array] = []
    for setting in places:
        order, totals = _totals(_Averages(result, scale, asked, setting), fitted, grouping)
        for index, effect in enumerate(asked):
            for group in order:
                own = {grouping.name: group} if grouping else {}
                table.append(
                    {"term": effect.term, "contrast": effect.contrast} | _unclashing(own | setting.shown)
                )
                found.append(totals[group][1:].reshape(len(asked), -1)[index] / totals[group][0])
    values, loadings = np.array(found)[:, 0], np.array(found)[:, 1:].T
    return {name: [row[name] for row in table] for name in table[0]} | answers(
        result, values, loadings, level
    )


def _unclashing(keys: dict[str, Any]) -> dict[str, Any]:
    taken = ("term", "contrast", "estimate", "stderr", "lower", "upper", "p")
    return {name + "_" if name in taken else name: value for name, value in keys.items()}


def _effects_of(result: Result, fitted: FittedRows) -> Iterator[_Effect]:
    plan = result.design.plan
    categories = {factor.key for factor in plan.factors}
    numeric = {name for variable in plan.variables for name in variable.numeric_columns} - categories
    binary = _zero_or_one(fitted, sorted(numeric))
    for name in plan.predictor_columns:
        if name in binary:
            contrast = "True - False" if result.design.kind_of[name] == "boolean" else "1 - 0"
            yield _Effect(name, contrast, name, (Numbers(np.zeros(1)), Numbers(np.ones(1))))
        elif name in numeric:
            yield _Effect(name, "dY/dX", name)
        elif name not in categories:
            yield from _effects_of_labels(plan, name)
        for factor, levels in zip(plan.factors, result.levels, strict=True):
            if factor.expression.columns[0] == name:
                baseline, *others = (
                    level_column(result, factor, levels, [code]) for code in range(len(levels))
                )
                for level, column in zip(levels[1:], others, strict=True):
                    yield _Effect(factor.name, f"{level} - {levels[0]}", factor.key, (baseline, column))


def _effects_of_labels(plan: Plan, name: str) -> Iterator[_Effect]:
    """Arithmetic such as x * (state == "treated") tells each label that it names from all the others."""
    steps = (step for variable in plan.variables for step in variable.steps)
    labels = (step.level for step in steps if isinstance(step, HasLevel) and step.column == name)
    first = np.zeros(1, np.int32)
    for label in dict.fromkeys(labels):
        yield _Effect(name, f"{label} - other", name, (Labels(first, (UNNAMED,)), Labels(first, (label,))))


def _zero_or_one(fitted: FittedRows, names: list[str]) -> set[str]:
    """Such a column has no slope: its effect is that of going from 0 to 1."""

    def look(rows: Rows) -> set[str]:
        used = rows.used()
        columns = ((name, floats_in(rows.batch, name)) for name in names)
        return {name for name, values in columns if ((values == 0) | (values == 1) | ~used).all()}

    return fitted.fold(look, set.intersection, rows_at_a_time(1)) if names else set()


def _grouping(result: Result, fitted: FittedRows, by: str) -> Factor:
    if not isinstance(by, str):
        raise FitlineError('by= takes the name of one column, as in by="sex".')
    for factor in result.design.plan.factors:
        if by in (factor.name, factor.key):
            return factor
    name = match_name(by, fitted.source.names)
    return Factor(name, Expression.of_column(name), None)


def _totals(averages: _Averages, fitted: FittedRows, grouping: Factor | None) -> tuple[list[Level], Totals]:
    def add_up(rows: Rows) -> tuple[Levels, Totals]:
        used, levels, codes = rows.used(), Levels(("",)), np.zeros(rows.n_rows, np.int32)
        if grouping is not None:
            labels = factor_labels(grouping, rows.batch)
            levels, codes = Levels(labels.levels, labels.levels if labels.declared else ()), labels.codes
        totals, counts = {}, rows.counted(np.ones(rows.n_rows))
        for code in _few(np.unique(codes[used & (codes >= 0)]).tolist()):
            own = np.flatnonzero(used & (codes == code))
            batch = rows.batch if len(own) == rows.n_rows else rows.batch.take(own)
            totals[levels.values[code]] = averages.totals(batch, counts[own])
        return levels, totals

    def join(a: tuple[Levels, Totals], b: tuple[Levels, Totals]) -> tuple[Levels, Totals]:
        totals = a[1] | {key: own + a[1].get(key, 0) for key, own in b[1].items()}
        _few(list(totals))
        return a[0].joined(b[0]), totals

    levels, totals = fitted.fold(add_up, join, rows_at_a_time(averages.width))
    if not totals:
        raise FitlineError("There is no complete row to average the effects over.")
    places = [place for place, value in enumerate(levels.values) if value in totals]
    return [
        levels.values[place] for place in (levels.in_order(places, grouping) if grouping else places)
    ], totals


def _few(groups: list[Any]) -> list[Any]:
    if len(groups) > MOST_GROUPS:
        raise FitlineError(
            f"by= has more than {MOST_GROUPS:,} values. For chosen values of a predictor, use at=."
        )
    return groups


class _Averages:
    """Works on arrays with the linear predictor in the first row and its gradient below, and a column per row."""

    def __init__(self, result: Result, scale: Scale, asked: list[_Effect], setting: Setting) -> None:
        self._result, self._scale, self._asked, self._setting = result, scale, asked, setting
        self._has_errors = result.covariance is not None
        self.width = 1 + (len(result.loadings) if self._has_errors else 0)
        spans = np.diff(result.fitted_range(), axis=0)[0]
        # A power of two is added without rounding.
        self._steps = [2.0 ** math.frexp(span)[1] if span > 0 else 1.0 for span in spans.tolist()]

    def totals(self, batch: Batch, counts: Array) -> Array:
        rows = with_columns(self._result, batch, self._setting.columns)
        base, scale = self._evaluated(rows), self._scale
        slope, curvature = (
            (1.0, 0.0) if scale.is_identity else (scale.slope(base[0]), scale.curvature(base[0]))
        )
        partials: dict[int, Array] = {}
        baselines: dict[str, Array] = {}
        totals = [counts.sum(keepdims=True)]
        for effect in self._asked:
            if effect.change is not None:
                before, after = effect.change
                if effect.key not in baselines:
                    baselines[effect.key] = self._total_at(rows, effect.key, before, counts)
                totals.append(self._total_at(rows, effect.key, after, counts) - baselines[effect.key])
                continue
            total, rate = np.zeros(self.width), np.zeros(rows.n_rows)
            for place, variable in enumerate(self._result.design.plan.variables):
                if effect.key in variable.numeric_columns:
                    if place not in partials:
                        partials[place] = self._partial(rows, place)
                    inner = _derivative(variable, rows, effect.key)
                    total += _weighted_sum(partials[place], counts * slope * inner)
                    rate += partials[place][0] * inner
            if (offset := self._result.design.plan.offset) is not None:
                inner = _derivative(offset, rows, effect.key)
                total[0], rate = total[0] + np.sum(counts * slope * inner), rate + inner
            if not scale.is_identity:
                total[1:] += base[1:] @ (counts * curvature * rate)
            totals.append(total)
        return np.concatenate(totals)

    def _evaluated(self, rows: Rows) -> Array:
        result = self._result
        predictor = result.linear_predictor(rows)
        if (unknown := result.not_estimable(rows)) is not None:
            predictor[unknown] = np.nan
        return np.vstack([predictor, result.gradient(rows)]) if self._has_errors else predictor[None]

    def _total_at(self, rows: Rows, key: str, value: Column, counts: Array) -> Array:
        """With one column set to a value. Only a difference between two such totals has a meaning."""
        batch = rows.batch
        if self._scale.is_identity and self._acts_alone(key):
            batch, counts = batch.slice(0, 1), counts.sum(keepdims=True)
        values = self._evaluated(with_columns(self._result, batch, {key: value}))
        gradient = values[1:] @ (counts * self._scale.slope(values[0]))
        return np.r_[self._scale.value(values[0]) @ counts, gradient]  # type: ignore[no-any-return]

    def _acts_alone(self, key: str) -> bool:
        """Whether the column is in no product with another, so that a change in it moves every row alike."""
        plan = self._result.design.plan
        for term in plan.terms:
            columns = {name for place, _ in term.powers for name in plan.variables[place].columns}
            columns |= {plan.factors[place].key for place, _ in term.factors}
            if key in columns and len(columns) > 1:
                return False
        return self._result.IS_LINEAR_IN_TERMS and plan.offset is None

    def _partial(self, rows: Rows, place: int) -> Array:
        """The derivative in one variable. It has a single column if that is the same for every row."""
        if (own := self._result.partial(rows, place)) is not None:
            return own
        terms = [term for term in self._result.design.plan.terms if place in dict(term.powers)]
        step = self._steps[place] if self._steps else 1.0
        stencil = STENCIL
        if not (self._result.IS_LINEAR_IN_TERMS and all(dict(term.powers)[place] == 1 for term in terms)):
            step /= STEPS_IN_RANGE
        elif all(len(term.powers) == 1 and not term.factors for term in terms):
            rows = with_columns(self._result, rows.batch.slice(0, 1), {})
        else:
            stencil = STENCIL_OF_LINE
        values, variables, total = as_floats(rows.variables[place]), list(rows.variables), np.zeros(1)
        for count, weight in stencil:
            variables[place] = Numbers(values + count * step)
            total = total + self._evaluated(replace(rows, variables=variables)) * (weight / step)
        return total


def _derivative(expression: Expression, rows: Rows, column: str) -> Array:
    lookup = partial(floats_in, rows.batch)
    return value_and_gradient(expression, lookup, [column], has_level_in(rows.batch))[1][0]


def _weighted_sum(values: Array, weights: Array) -> Array:
    return values[:, 0] * weights.sum() if values.shape[1] == 1 else values @ weights
