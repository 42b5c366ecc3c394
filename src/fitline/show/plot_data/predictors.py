"""What a fit can be drawn against, and a survey of the values that each has in the rows."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.errors import DataError
from fitline.estimators.result import Result
from fitline.formula import Expression, Factor, Term
from fitline.formula.operations import DatePart
from fitline.kernels.vector import Array
from fitline.moments.cells import floats_in, labels_in, raw_values
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.levels import Levels
from fitline.moments.reading import rows_at_a_time
from fitline.moments.rows import Rows, factor_labels
from fitline.sources import Batch, Column, Labels, Level, Numbers

NOTHING_TO_PLOT = "There is nothing to plot: no row has all of its values."


@dataclass(frozen=True)
class Predictor:
    """A column, a transform of one, or a factor. A category's position on an axis is the place of its level."""

    expression: Expression
    factor: Factor | None = None
    levels: tuple[Level, ...] = ()  # a numeric column has them if it holds only 0 and 1
    is_label: bool = False

    @property
    def name(self) -> str:
        return self.factor.name if self.factor else self.expression.text

    @property
    def key(self) -> str:
        return self.factor.key if self.factor else self.expression.column or self.expression.source

    def labels(self, batch: Batch) -> Labels:
        """Missing in a row that cut() has no interval for, which the fit did not use."""
        if self.factor is None:
            return labels_in(batch, self.key)
        return factor_labels(self.factor, batch, lambda: np.ones(batch.n_rows, bool))

    def positions(self, batch: Batch) -> Array:
        if not self.is_label:
            return raw_values(self.expression, batch)
        labels, place_of = self.labels(batch), {str(level): place for place, level in enumerate(self.levels)}
        places: Array = np.array([*(place_of.get(str(level), np.nan) for level in labels.levels), np.nan])
        return places.take(labels.codes)

    def column(self, positions: Array) -> Column:
        if not self.is_label:
            return Numbers(positions)
        return Labels(np.nan_to_num(positions, nan=-1).astype(np.int32), self.levels)

    def is_in(self, term: Term, fit: Result) -> bool:
        plan = fit.design.plan
        factors = [plan.factors[place] for place, _ in term.factors]
        if self.factor:
            return self.factor in factors
        used = [plan.variables[place] for place, _ in term.powers] + [own.expression for own in factors]
        return any(self.key in expression.columns for expression in used)


def predictors_of(fit: Result) -> list[Predictor]:
    """In the formula's order, with the offset's columns last.

    A factor that is made from a numeric predictor, as `x > 3` is, moves with it. So does a part of a date, if
    the date is the only column.
    """
    design, plan = fit.design, fit.design.plan
    numbers = [*plan.variables, *filter(None, [plan.offset])]
    numeric = {name for variable in numbers for name in variable.numeric_columns}
    compared = {name for variable in numbers for name in variable.columns} - numeric
    found: dict[str, Predictor] = {}
    for name in plan.input_columns:
        if name in numeric or name in compared:
            found[name] = Predictor(Expression.of_column(name), is_label=name in compared)
        for factor, known, levels in zip(plan.factors, fit.data.levels, fit.levels, strict=True):
            expression = factor.expression
            is_season = isinstance(expression.steps[-1], DatePart) and not design.time_column
            if expression.columns[0] == name and (is_season or not numeric.issuperset(expression.columns)):
                found[factor.key] = Predictor(expression, factor, in_order(levels, known), is_label=True)
    return list(found.values())


def in_order(levels: tuple[Level, ...], known: Levels | None = None) -> tuple[Level, ...]:
    """With the baseline in its natural place."""
    ordering = Levels(levels, known.declared if known else ())
    return tuple(levels[place] for place in ordering.in_order(list(range(len(levels)))))


class Spread(NamedTuple):
    """Of a numeric column."""

    least: float
    most: float
    least_positive: float
    is_whole: bool
    totals: Array  # of 1 and the value; then of 1 and its log, where it is positive

    @staticmethod
    def of(values: Array, counts: Array) -> Spread:
        is_positive = values > 0
        logs = np.log(np.where(is_positive, values, 1.0))
        # A dot product would start BLAS's threads inside ours.
        totals = [np.einsum("i,i", counts, own) for own in (np.ones_like(values), values, is_positive, logs)]
        least_positive = np.where(is_positive, values, np.inf).min(initial=np.inf)
        ends = values.min(initial=np.inf), values.max(initial=-np.inf), least_positive
        return Spread(*map(float, ends), bool((values == np.floor(values)).all()), np.array(totals))  # type: ignore[arg-type,call-arg]

    def join(self, other: Spread) -> Spread:
        return Spread(
            min(self.least, other.least),
            max(self.most, other.most),
            min(self.least_positive, other.least_positive),
            self.is_whole and other.is_whole,
            self.totals + other.totals,
        )

    @property
    def mean(self) -> float:
        return float(np.clip(self.totals[1] / self.totals[0], self.least, self.most))

    @property
    def is_zero_or_one(self) -> bool:
        return self.is_whole and (self.least, self.most) == (0, 1)

    def is_geometric(self, ratio: float) -> bool:
        """Whether it spans this ratio, and a log axis would centre its values better than a linear one."""
        low = self.least_positive
        if self.least < 0 or not self.most >= ratio * low:
            return False
        on_log = (self.totals[3] / self.totals[2] - math.log(low)) / (math.log(self.most) - math.log(low))
        return bool(abs(on_log - 0.5) < abs((self.mean - self.least) / (self.most - self.least) - 0.5))


@dataclass(frozen=True)
class Survey:
    """What the used rows hold, by each predictor's key."""

    spreads: dict[str, Spread]
    tallies: dict[str, Counter[Level]]
    first: Batch  # one row
    mean_predictor: Spread  # only with absorbed effects

    @staticmethod
    def of(fit: Result, fitted: FittedRows) -> Survey:
        design, predictors = fit.design, predictors_of(fit)
        labelled = [predictor for predictor in predictors if predictor.is_label]
        # A factor may be made from a column of labels, by a condition.
        read = {name for name in design.plan.input_columns if design.predictor_roles[name] == "label"}
        names = read - {predictor.key for predictor in labelled}
        labelled += [Predictor(Expression.of_column(name), is_label=True) for name in sorted(names)]

        def look(rows: Rows) -> Survey:
            used, columns = rows.used(), rows.batch.columns
            linear = fit.linear_predictor(rows) if design.plan.absorbed else np.zeros(rows.n_rows)
            used &= ~np.isnan(linear)
            counts, first = rows.counted(np.ones(rows.n_rows))[used], np.flatnonzero(used)[:1]
            spreads = {
                name: Spread.of(floats_in(rows.batch, name)[used], counts)
                for name in (*design.plan.input_columns, *design.weight_columns)
                if isinstance(columns.get(name), Numbers)
            }
            tallies = {}
            for predictor in labelled:
                labels = predictor.labels(rows.batch)
                totals = np.bincount(labels.codes[used] + 1, counts)[1:].tolist()
                tallies[predictor.key] = Counter(dict(zip(labels.levels, totals, strict=False)))
            return Survey(spreads, tallies, rows.batch.take(first), Spread.of(linear[used], counts))

        survey = fitted.fold(look, Survey.join, rows_at_a_time(len(predictors) + 1))
        if not survey.mean_predictor.totals[0]:
            raise DataError(NOTHING_TO_PLOT)
        return survey

    def join(self, later: Survey) -> Survey:
        return Survey(
            {name: own.join(later.spreads[name]) for name, own in self.spreads.items()},
            {key: own + later.tallies[key] for key, own in self.tallies.items()},
            self.first if self.first.n_rows else later.first,
            self.mean_predictor.join(later.mean_predictor),
        )

    def with_levels(self, predictor: Predictor) -> Predictor:
        """With the levels that only the rows can tell."""
        if predictor.factor:
            return predictor
        if predictor.is_label:
            return replace(predictor, levels=in_order(tuple(+self.tallies[predictor.key])))
        return replace(predictor, levels=(0, 1)) if self.spreads[predictor.key].is_zero_or_one else predictor

    def typical(self, predictor: Predictor) -> float:
        """The position of a number's mean, or of a category's most common level."""
        if not predictor.is_label:
            return self.spreads[predictor.key].mean
        counts = {str(level): count for level, count in self.tallies[predictor.key].items()}
        return float(np.argmax([counts.get(str(level), 0) for level in predictor.levels]))


def survey_of(fit: Result, rows: FittedRows | None) -> Survey | None:
    return None if rows is None else Survey.of(fit, rows)
