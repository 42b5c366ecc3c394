"""A batch's rows as the kernels take them: transforms evaluated, levels coded, and bad values refused."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from fitline.errors import DataError
from fitline.formula import Expression, Factor
from fitline.formula.operations import Piecewise
from fitline.kernels.program import input_table
from fitline.kernels.vector import Array
from fitline.moments.cells import as_floats as as_floats
from fitline.moments.cells import floats_in, infinite, is_missing, labels_in, raw_values, values_of
from fitline.moments.design import Design
from fitline.moments.layout import Block, Layout, layout_of
from fitline.moments.levels import Levels, listed
from fitline.sources import Batch, Column, Labels, Level, Numbers

# Per factor, the only levels that a row may have.
Allowed: TypeAlias = tuple[tuple[Level, ...], ...]

ROUNDOFF = {np.dtype(np.float64): 2.0**-53, np.dtype(np.float32): 2.0**-24}

# With no more levels than this, an unused one costs less than looking for it.
FEW_LEVELS = 32

_ZERO = bytes(8)


@dataclass(slots=True)
class Rows:
    design: Design
    batch: Batch
    variables: list[Numbers]  # the response last
    weights: Array | None
    counts: Array | None
    codes: list[Array]  # per sparse term, and then per column that marks its own missing rows
    levels: tuple[Levels, ...]
    layout: Layout
    offset: Array | None = None  # 0 in a row where it is missing, which `codes` marks
    trials: Array | None = None

    @property
    def n_rows(self) -> int:
        return self.batch.n_rows

    @property
    def multipliers(self) -> list[Array]:
        return [values for values in (self.weights, self.counts) if values is not None]

    def inputs(self, *, weighted: bool = True) -> Array:
        """The kernels' table of inputs, which is valid while these rows live."""
        return table_of(self.variables, (self.multipliers if weighted else []) + self.codes)

    def reweighted(self, weights: Array, response: Array | None = None) -> Rows:
        variables = self.variables if response is None else [*self.variables[:-1], Numbers(response)]
        return replace(self, variables=variables, weights=weights)

    def without_response(self) -> Rows:
        return replace(self, variables=[*self.variables[:-1], no_response(self.n_rows)])

    def weighted(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def counted(self, values: Array) -> Array:
        return values if self.counts is None else values * self.counts

    def new_weights(self, column: str | None) -> Array | float:
        """The weights of rows that were not fitted, whose variance is their reciprocal.

        They are those of `column`, or else those that the fit's own expression gives.
        """
        rule = self.design.weight_rule if column is None else Expression.of_column(column)
        if rule is None:
            return 1.0
        weights = raw_values(rule, self.batch)
        if (weights <= 0).any():
            row = int((weights <= 0).argmax())
            raise DataError(
                f"The weight is {weights[row]:g} in {self.batch.locate(row)}; it must be above zero."
            )
        return weights**-2.0 if column is None and self.design.has_sigma else weights

    def beyond(self, limits: Array) -> Array:
        """Which rows have a variable outside its limits, or a spline's argument outside its boundary knots."""
        beyond = np.zeros(self.n_rows, bool)
        for variable, numbers, (least, most) in zip(
            self.design.plan.variables, self.variables, limits.T, strict=False
        ):
            *argument, last = variable.steps
            if isinstance(last, Piecewise):
                values = raw_values(Expression.of_steps("", argument), self.batch)
                least, most = last.breaks[0], last.breaks[-1]
            else:
                values = as_floats(numbers)
            beyond |= (values < least) | (values > most)
        return beyond

    def used(self) -> Array:
        """Which rows count toward a fit."""
        return used_rows(self.variables, self.multipliers, self.codes)

    def roundoff(self) -> tuple[float, ...]:
        """Per predictor variable, the relative rounding error that its stored values may carry."""
        return tuple(
            ROUNDOFF.get(numbers.values.dtype, 0.0)
            if variable.column is not None
            else self._roundoff(variable)
            for variable, numbers in zip(self.design.plan.variables, self.variables, strict=False)
        )

    def _roundoff(self, variable: Expression) -> float:
        dtypes = (_numbers(self.batch, column).values.dtype for column in variable.numeric_columns)
        return max((ROUNDOFF.get(dtype, 2.0**-53) for dtype in dtypes), default=2.0**-53)

    def infinite_value(self) -> DataError:
        design = self.design
        names = [
            *(variable.text for variable in design.variables),
            *filter(None, (design.weights, design.counts)),
        ]
        columns = [variable.values for variable in self.variables] + self.multipliers
        found = [
            (int(np.isinf(v).argmax()), name)
            for name, v in zip(names, columns, strict=False)
            if np.isinf(v).any()
        ]
        if not found:
            return DataError("The values are too large to subtract in float64. Use larger units.")
        row, name = min(found)
        if name == design.response.text and (error := _log_of_zero(design.response, self.batch, row)):
            return error
        return infinite(name, self.batch, row)

    def design_with_gaps(self) -> Design:
        """The design, naming the columns in which these rows have missing values."""
        design = self.design
        if design.incomplete is None:
            return design
        found = tuple(name for name in design.roles if _has_missing(self.batch.columns[name]))
        return design.having_found(incomplete=found)

    def missing_value(self) -> DataError:
        found = []
        for name in self.design.roles:
            missing = is_missing(self.batch.columns[name])
            if missing.any():
                found.append((int(missing.argmax()), name))
        row, name = min(found)
        return DataError(
            f"{name!r} is missing in {self.batch.locate(row)}. Fill it in, or leave such rows out with "
            'missing="drop" (--missing drop).'
        )


def prepare(
    design: Design,
    batch: Batch,
    levels: tuple[Levels, ...] | None = None,
    *,
    response: bool = True,
    allowed: Allowed | None = None,
) -> Rows:
    """Code the factors by `levels`, or by the batch's own. A level not among those counts as missing.

    Without `response`, only the predictors are read.
    """
    plan = design.plan
    variables = [_evaluate(design, variable, batch) for variable in plan.variables]
    if not response:
        variables.append(no_response(batch.n_rows))
    elif design.classes is None:
        variables.append(_evaluate(design, design.response, batch))
    else:
        variables.append(_outcomes(design, batch))
    gaps = [variable.missing for variable in variables if variable.missing is not None]
    weights = counts = offset = trials = None
    if not design.reads_in_place:
        gaps += [is_missing(batch.columns[name]) for name in design.absorbed_columns if name in batch.columns]
        if response:
            weights, counts = _weights(design, batch), _whole_numbers(design, batch, design.counts)
            trials = _whole_numbers(design, batch, design.trials)
            if trials is not None:
                weights = trials if weights is None else weights * trials
                variables[-1] = _proportions(design, batch, variables[-1], trials)
            gaps += [
                is_missing(batch.columns[name]) for name in filter(None, (*design.clusters, design.trials))
            ]
            # A row that the first stage cannot use is lost to the second too.
            instruments = plan.instrumented.inputs if plan.instrumented else ()
            gaps += [_lacks(used, batch) for used in instruments if used not in plan.inputs]
        if plan.offset is not None:
            offset = values_of(plan.offset, batch)
            gaps.append(np.isnan(offset))
            offset = np.where(gaps[-1], 0.0, offset)
    marks = [-gap.view(np.int8) for gap in gaps]
    if not plan.factors:
        rows = Rows(design, batch, variables, weights, counts, marks, (), layout_of(plan, ()), offset, trials)
        return _with_finite_offset(rows) if response and offset is not None else rows

    def unused() -> Array:
        """cut() learned its range from the other rows, so these may lie outside it."""
        absent = [is_missing(batch.columns[name]) for name in design.plain_columns]
        multipliers = [values for values in (weights, counts) if values is not None]
        return np.any([~used_rows(variables, multipliers, marks), *absent], axis=0)  # type: ignore[no-any-return]

    labels = [
        factor_labels(factor, batch, unused if response and design.missing == "drop" else None)
        for factor in plan.factors
    ]
    for factor, column, permitted in zip(plan.factors, labels, allowed or (), strict=False):
        _refuse_other_levels(factor.name, column, permitted, batch)
    levels = levels or tuple(map(_own_levels, labels))
    layout = layout_of(plan, tuple(len(known.values) for known in levels))
    codes = [recoded(column, known) for column, known in zip(labels, levels, strict=True)]
    columns = [_block_codes(layout, block, codes) for block in layout.sparse]
    rows = Rows(design, batch, variables, weights, counts, columns + marks, levels, layout, offset, trials)
    return _with_finite_offset(rows) if response and offset is not None else rows


def table_of(variables: list[Numbers], others: list[Array]) -> Array:
    columns = [variable.values for variable in variables] + others
    return input_table(columns, [variable.ticks_per_day for variable in variables])


def used_rows(variables: list[Numbers], multipliers: list[Array], codes: list[Array]) -> Array:
    used = np.ones(len(variables[0].values), bool)
    for variable in variables:
        used &= variable.values == variable.values
    for weights in multipliers:
        used &= weights > 0
    for column in codes:
        used &= column >= 0
    return used


def no_response(n_rows: int) -> Numbers:
    return Numbers(np.ndarray(n_rows, np.float64, _ZERO, strides=(0,)))


def recoded(column: Labels, levels: Levels) -> Array:
    if column.levels == levels.values:
        return column.codes
    places = levels.places()
    return np.array([*(places.get(str(level), -1) for level in column.levels), -1], np.int32).take(
        column.codes
    )


def _log_of_zero(response: Expression, batch: Batch, row: int) -> DataError | None:
    name = response.columns[0]
    if not response.text.startswith("log") or (values := floats_in(batch, name))[row] != 0:
        return None
    family = "quasipoisson" if (np.floor(values) < values).any() else "poisson"
    return DataError(
        f"{response.text!r} is infinite in {batch.locate(row)}, where {name!r} is 0. Leaving out the zeros would "
        f'bias the fit. A Poisson model keeps them: fit {name!r} itself by fit_glm, with family="{family}" '
        f"(--family {family})."
    )


def _lacks(expression: Expression, batch: Batch) -> Array:
    if expression.column is not None:
        return is_missing(batch.columns[expression.column])
    return np.isnan(values_of(expression, batch))


def _has_missing(column: Column) -> bool:
    if isinstance(column, Labels):
        return bool(column.codes.min() < 0)
    if column.missing is not None:
        return bool(column.missing.any())
    return column.values.dtype.kind == "f" and bool(np.isnan(column.values.min()))


def _numbers(batch: Batch, name: str) -> Numbers:
    return batch.columns[name]  # type: ignore[return-value]


def _evaluate(design: Design, variable: Expression, batch: Batch) -> Numbers:
    if variable.column is not None:
        return batch.columns[variable.column]  # type: ignore[return-value]
    return Numbers(values_of(variable, batch, design.refuses_rows))


def _with_finite_offset(rows: Rows) -> Rows:
    """A new row may have no exposure, and so a mean of 0, but a fitted one may not."""
    assert rows.offset is not None and rows.design.plan.offset is not None
    if not (is_infinite := np.isinf(rows.offset)).any():
        return rows
    if (wrong := is_infinite & rows.used()).any():
        raise DataError(
            f"The offset {rows.design.plan.offset.text!r} is infinite in {rows.batch.locate(int(wrong.argmax()))}. "
            "An exposure must be above zero: correct that row, or leave it out with where=."
        )
    return replace(rows, offset=np.where(is_infinite, 0.0, rows.offset))


def _weights(design: Design, batch: Batch) -> Array | None:
    if design.weights is None:
        return None
    rule = design.weight_rule
    values = floats_in(batch, design.weights) if rule is None else values_of(rule, batch, design.refuses_rows)
    if design.has_sigma:
        with np.errstate(all="ignore"):
            weights = 1 / (values * values)
        wrong = (values <= 0) | (weights == 0) | (weights == np.inf)
        if design.refuses_rows:
            _unless(
                wrong,
                values,
                design.weights,
                "A standard deviation must be finite and above zero.",
                design,
                batch,
            )
        return np.where(wrong, np.inf, weights)
    return _unless(values < 0, values, design.weights, "Weights cannot be negative.", design, batch)


def _whole_numbers(design: Design, batch: Batch, name: str | None) -> Array | None:
    if name is None:
        return None
    values = floats_in(batch, name)
    wrong = (values < 0) | (np.floor(values) < values) | (values > 2.0**53)
    rule = "Trials are whole numbers, from 0 to 2^53."
    if name == design.counts:
        wrong &= values < np.inf  # which is refused as any infinite value is
        rule = "Counts are whole numbers, from 0 to 2^53; for 1/variance, use weights=."
    return _unless(wrong, values, name, rule, design, batch)


def _proportions(design: Design, batch: Batch, response: Numbers, trials: Array) -> Numbers:
    if design.has_successes is None:
        return response
    values, most = as_floats(response), trials if design.has_successes else 1.0
    rule = "With trials=, the response is either whole successes, from 0 to the trials, or proportions, from 0 to 1."
    values = _unless((values < 0) | (values > most), values, design.response.text, rule, design, batch)
    return Numbers(values / np.maximum(most, 1.0))


def _unless(wrong: Array, values: Array, name: str, rule: str, design: Design, batch: Batch) -> Array:
    if not wrong.any():
        return values
    if not design.refuses_rows:
        return np.where(wrong, np.inf, values)
    row = int(wrong.argmax())
    raise DataError(f"{name!r} is {values[row]:g} in {batch.locate(row)}. {rule}")


def _outcomes(design: Design, batch: Batch) -> Numbers:
    assert design.classes is not None
    column = batch.columns[design.response.columns[0]]
    assert isinstance(column, Labels)
    _refuse_other_levels(design.response.text, column, design.classes, batch)
    return Numbers(np.array([*range(len(design.classes)), np.nan])[recoded(column, Levels(design.classes))])


def factor_labels(factor: Factor, batch: Batch, unused: Callable[[], Array] | None = None) -> Labels:
    if factor.key in batch.columns:
        return labels_in(batch, factor.key)
    values, levels = values_of(factor.expression, batch, unused=unused), factor.expression.levels
    if not levels:
        return labels_in(Batch({factor.key: Numbers(values)}, batch.n_rows), factor.key)
    codes = np.where(np.isnan(values), -1, values - min(levels)).astype(np.int32)
    return Labels(codes, tuple(levels.values()), declared=True)


def _own_levels(column: Labels) -> Levels:
    values = column.levels
    if len(values) > FEW_LEVELS:
        in_use = np.flatnonzero(np.bincount(column.codes + 1)[1:])
        values = tuple(values[place] for place in in_use.tolist())
    return Levels(values, column.levels if column.declared else ())


def _refuse_other_levels(name: str, column: Labels, permitted: tuple[Level, ...], batch: Batch) -> None:
    known = set(map(str, permitted))
    if others := [code for code, level in enumerate(column.levels) if str(level) not in known]:
        unseen = np.isin(column.codes, others)
        if unseen.any():
            row = int(unseen.argmax())
            raise DataError(
                f"{name!r} is {column.levels[column.codes[row]]!r} in {batch.locate(row)}, a level that the fit "
                f"has not seen. It knows {listed(list(permitted))}."
            )


def _block_codes(layout: Layout, block: Block, codes: list[Array]) -> Array:
    # Every factor also has a block of its own, which marks its missing rows.
    return np.asarray(layout.offset(block, [codes[factor] for factor in block.factors]))
