"""An expression's values in a batch, and the roles in which its columns must be read for that."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from fitline.errors import DataError
from fitline.formula import Expression
from fitline.formula.operations import Bins
from fitline.kernels.vector import Array
from fitline.sources import Batch, Column, Kind, Labels, Numbers, Role, to_column


def roles_of(expressions: Iterable[Expression], kind: Callable[[str], Kind]) -> dict[str, Role]:
    roles: dict[str, Role] = {}
    for expression in expressions:
        for name in expression.columns:
            roles.setdefault(name, "label")
        for name in expression.numeric_columns:
            roles[name] = "date" if kind(name) == "date" else "number"
    return roles


def as_floats(column: Numbers) -> Array:
    values = column.values.astype(np.float64, copy=False)
    if column.ticks_per_day > 1:
        values = values / column.ticks_per_day
    return values if column.missing is None else np.where(column.missing, np.nan, values)


def is_missing(column: Column) -> Array:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(as_floats(column))


def labels_in(batch: Batch, name: str) -> Labels:
    column = batch.columns[name]
    if isinstance(column, Numbers):  # it is used as a number too
        is_plain = column.missing is None and not column.ticks_per_day
        column = to_column(column.values if is_plain else as_floats(column), name, "label")
    assert isinstance(column, Labels)
    return column


def floats_in(batch: Batch, name: str) -> Array:
    column = batch.columns[name]
    if isinstance(column, Numbers):
        return as_floats(column)
    # A condition compares a column that the fit reads as categories.
    levels = to_column(list(column.levels) or [np.nan], name)
    if isinstance(levels, Labels):
        levels = to_column(list(column.levels), name, "number")
    assert isinstance(levels, Numbers)
    return np.append(as_floats(levels), np.nan).take(column.codes)


def has_level_in(batch: Batch) -> Callable[[str, str], Array]:
    def has_level(name: str, level: str) -> Array:
        column = labels_in(batch, name)
        return np.array([*(str(own) == level for own in column.levels), np.nan]).take(column.codes)

    return has_level


def raw_values(expression: Expression, batch: Batch) -> Array:
    """With NaN or infinity wherever the arithmetic gives them."""
    values = expression.evaluate(lambda name: floats_in(batch, name), has_level_in(batch))
    return values if expression.columns else np.full(batch.n_rows, values)


def values_of(
    expression: Expression, batch: Batch, refuses_rows: bool = True, unused: Callable[[], Array] | None = None
) -> Array:
    """NaN only where a cell is missing. A row where it is undefined is refused, or else made infinite.

    `unused` gives the rows that are left out anyway, in which it may be undefined.
    """
    values = raw_values(expression, batch)
    inputs = {name: floats_in(batch, name) for name in expression.numeric_columns}
    undefined = np.isnan(values)
    for name, given in inputs.items():
        if (is_infinite := np.isinf(given)).any():
            if refuses_rows:
                raise infinite(name, batch, int(is_infinite.argmax()))
            undefined |= is_infinite
    if undefined.any():
        for name in expression.columns:
            undefined &= ~is_missing(batch.columns[name])
        if unused is not None:
            undefined &= ~unused()
    if not undefined.any():
        return values
    if not refuses_rows:
        return np.where(undefined, np.inf, values)
    row = int(undefined.argmax())
    where = " and ".join(f"{name!r} is {given[row]:g}" for name, given in inputs.items())
    advice = "Correct or remove that row, or use another transform."
    if isinstance(bins := expression.steps[-1], Bins):
        advice = (
            f"Its intervals run from {bins.labels[0]} to {bins.labels[-1]}. Give wider breaks, such as -Inf and "
            "Inf, or leave the row out."
        )
    raise DataError(f"{expression.text!r} is undefined in {batch.locate(row)}, where {where}. {advice}")


def infinite(name: str, batch: Batch, row: int) -> DataError:
    return DataError(
        f"{name!r} is infinite in {batch.locate(row)}. Correct the value, or mark it as missing to leave the "
        "row out."
    )
