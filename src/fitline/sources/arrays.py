"""Predictors and a response given as arrays, without a formula."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline.errors import DataError
from fitline.sources.frames import (
    Table,
    as_table,
    length_of,
    mismatched_lengths,
    shared_index,
    unique_names,
)
from fitline.sources.memory.columns import READY, is_instance, is_ready, packed_numbers
from fitline.sources.options import ReadOptions, check_options
from fitline.sources.partitioned import Partitioned, first_rows, is_dask
from fitline.sources.source import Source

# Past this many values, threads repay the opening of a source.
MOST_WITHOUT_SOURCE = 100_000


def few_numbers(values: Any) -> NDArray[Any] | None:
    """A small array or list as an array that the kernels can read, if it holds only numbers, and some."""
    if type(values) is np.ndarray:
        is_usable = 0 < values.size <= MOST_WITHOUT_SOURCE and values.ndim and values.dtype in READY
        return values if is_usable else None
    return packed_numbers(values) if type(values) is list and len(values) <= MOST_WITHOUT_SOURCE else None


def from_arrays(
    x: Any, y: Any = None, *, names: Sequence[str] | None = None, options: ReadOptions | None = None
) -> Source:
    """The columns of `x`, then `y`. With `names`, the columns of `x` take those names by position."""
    if options:
        check_options(options, is_dask=is_dask(x) or is_dask(y))
    if names is None and is_ready(x) and is_ready(y) and len(x) == len(y):
        line = Table({"x": x, "y": y}, len(x), None, options)
        line.named = False
        return line
    if is_dask(x) or is_dask(y):
        return _partitioned(x, y, names, options or {})
    predictors, own_names, n_rows, index = _split(x, "x", None if names is None else len(names))
    if not predictors:
        raise DataError("x has no columns. Give it at least one predictor.")
    if names is not None and len(names) != len(predictors):
        raise DataError(
            f"x has {len(predictors)} column(s), but the fit has {len(names)} predictor(s). "
            "Give one row per case and one column per predictor."
        )
    columns = dict(zip(names or own_names or _default_names(len(predictors)), predictors, strict=True))
    if y is not None:
        responses, response_names, n_responses, _ = _split(y, "y", None)
        if len(responses) != 1:
            raise DataError(f"y has {len(responses)} columns. Give one, or use fit_many for many responses.")
        if n_responses != n_rows:
            raise mismatched_lengths("x", n_rows, "y", n_responses)
        index = shared_index(index, y, "y")
        columns[unused_name(response_names[0] if response_names else "y", list(columns))] = responses[0]
    table = Table(columns, n_rows, index, options)
    table.named = own_names is not None
    return table


def _partitioned(x: Any, y: Any, names: Sequence[str] | None, options: ReadOptions) -> Source:
    """Names the columns as they would be in memory, by way of a table with no rows."""
    empty = from_arrays(first_rows(x), None if y is None else first_rows(y), names=names)
    groups = [(empty.names, x)] if y is None else [(empty.names[:-1], x), (empty.names[-1:], y)]
    source = Partitioned(groups, options)
    source.named = empty.named
    return source


def _default_names(n_predictors: int) -> list[str]:
    return ["x"] if n_predictors == 1 else [f"x{number}" for number in range(1, n_predictors + 1)]


def unused_name(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _split(values: Any, name: str, width: int | None) -> tuple[list[Any], list[str] | None, int, Any]:
    """The columns, their own names if they have any, the number of rows, and the pandas index."""
    is_plain = type(values) is np.ndarray and not values.dtype.names
    if not is_plain and (table := as_table(values)) is not None:
        names = [name for name in table.names if name not in table.row_labels]
        numbered = names == list(map(str, range(len(names))))
        return [table.columns[name] for name in names], None if numbered else names, table.n_rows, table.index
    if is_instance(values, "scipy.sparse", "sparray", "spmatrix"):
        raise DataError(
            f"{name} is a sparse matrix. Pass {name}.toarray(), or use a formula with categories."
        )
    n_rows = length_of(values, name)
    if n_rows is None:
        return [values.reshape(1) if isinstance(values, np.ndarray) else [values]], None, 1, None
    if isinstance(values, list | tuple) and n_rows and length_of(values[0], name) is not None:
        try:
            return list(zip(*values, strict=True)), None, n_rows, None
        except (TypeError, ValueError):
            raise DataError(f"The rows of {name} differ in length. Give each one value per column.") from None
    if getattr(values, "ndim", 1) > 1:
        matrix = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
        if matrix.ndim > 2:
            raise DataError(f"{name} must have one or two dimensions, but its shape is {matrix.shape}.")
        return list(matrix.T), None, n_rows, None
    # A series is always a column, but a plain run of values may be one row.
    if width is not None and n_rows == width > 1 and isinstance(values, list | tuple | np.ndarray):
        return [[value] for value in values], None, 1, None
    own_name = getattr(values, "name", None)
    own_names = unique_names([own_name]) if isinstance(own_name, str) and own_name else None
    return [values], own_names, n_rows, shared_index(None, values, name)
