"""Made-up rows: the data with some columns set to chosen values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.result import Result
from fitline.formula import Expression, Factor
from fitline.formula.inverse import inverse_of
from fitline.formula.names import NameIndex
from fitline.formula.operations import Piecewise
from fitline.kernels.vector import Array
from fitline.moments.cells import floats_in, is_missing
from fitline.moments.rows import Rows, prepare
from fitline.sources import Batch, Column, Labels, Level, Numbers, open_source

MOST_SETTINGS = 1000


class Setting(NamedTuple):
    """One combination of the values in `at=`."""

    shown: dict[str, Any]
    columns: dict[str, Column]  # of one row each


def settings(result: Result, at: Mapping[str, Any] | None) -> list[Setting]:
    """The values are read as the cells of new rows are."""
    if at is not None and not isinstance(at, Mapping):
        raise FitlineError('at= gives values by name, as in at={"age": [30, 50]}.')
    design, choices = result.design, []
    index = NameIndex(design.plan.input_columns, "predictor")
    for typed, given in (at or {}).items():
        name, values = index.match(str(typed)), [given] if np.ndim(given) == 0 else list(given)
        wanted = design.requests({name: design.predictor_roles[name]})
        column = next(open_source({name: values}).batches(wanted)).columns[name]
        if not values or is_missing(column).any():
            raise FitlineError(f"at= needs at least one value of {name!r}, and none may be missing.")
        choices.append([(name, value, column.take(slice(row, row + 1))) for row, value in enumerate(values)])
    if np.prod([len(own) for own in choices]) > MOST_SETTINGS:
        raise FitlineError(f"at= gives more than {MOST_SETTINGS:,} combinations.")
    return [
        Setting({name: value for name, value, _ in chosen}, {name: column for name, _, column in chosen})
        for chosen in product(*choices)
    ]


def column_range(result: Result, column: str) -> tuple[float, float]:
    """The least and greatest fitted value of a fit's only predictor, without reading the rows if it can be."""
    for variable, ends in zip(result.design.plan.variables, result.data.ranges().T, strict=False):
        *argument, last = variable.steps
        if isinstance(last, Piecewise) and result.source is None:  # a spline's boundary knots stand in
            variable, ends = Expression.of_steps("", argument), np.take(last.breaks, [0, -1])
        if (inverse := inverse_of(variable)) is not None and np.isfinite(found := inverse(ends)).all():
            return float(found.min()), float(found.max())
    if result.source is None:
        raise FitlineError(
            f"The range of {column!r} cannot be worked out from {result.formula!r}, and this fit does not have its "
            "rows. Fit it again."
        )

    def extremes(rows: Rows) -> Array:
        values = floats_in(rows.batch, column)[rows.used()]
        return np.array([-values.min(initial=np.inf), values.max(initial=-np.inf)])

    low, high = result.rows().fold(extremes, lambda a, b: np.maximum(a, b)).tolist()
    return -low, high


def level_column(result: Result, factor: Factor, levels: tuple[Level, ...], codes: Any) -> Column:
    """A column that gives a factor these levels. It holds numbers if the formula uses it as a number too."""
    codes = np.asarray(codes, np.int32)
    if result.design.predictor_roles.get(factor.key, "label") == "label":
        return Labels(codes, levels)
    return Numbers(np.array(levels, float)[codes])


def with_columns(result: Result, batch: Batch, columns: Mapping[str, Column]) -> Rows:
    """The batch's rows with these columns. One with a single row is repeated."""
    spread = {name: _repeated(column, batch.n_rows) for name, column in columns.items()}
    changed = replace(batch, columns=batch.columns | spread)
    return prepare(result.design, changed, result.data.levels, response=False, allowed=result.levels)


def _repeated(column: Column, n_rows: int) -> Column:
    has_one = len(column.codes if isinstance(column, Labels) else column.values) == 1
    return column.take(np.zeros(n_rows, np.intp)) if has_one else column
