"""Matching what a user passes to a fitted model to the columns that the model reads."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from fitline.errors import FitlineError, FormulaError
from fitline.formula import match_name
from fitline.moments.design import Design
from fitline.sources import ReadOptions, Source, from_arrays, open_source, with_columns
from fitline.sources.memory import as_table


def predictors_of(design: Design, named: bool, new: Any, **options: Unpack[ReadOptions]) -> Source:
    """Tables are matched by name and arrays by position, as is a table whose names the fit never knew."""
    wanted = design.plan.predictor_columns
    if not _is_table(new, design):
        return from_arrays(new, names=wanted or ("x",))
    source = open_source(new, mentioned=wanted, **options)
    if named or not source.in_memory or _has_all(source, wanted):
        return source
    return from_arrays(new, names=wanted)


def rows_of(design: Design, named: bool, data: Any, y: Any = None, **options: Unpack[ReadOptions]) -> Source:
    """A table with the response too, or predictors and `y`, which may come as the pair `data`."""
    if y is None and isinstance(data, tuple) and len(data) == 2 and not _is_table(data[1], design):
        data, y = data
    if y is None:
        if not _is_table(data, design):
            raise FitlineError("The response is needed too: pass a table, or the pair (x, y).")
        return open_source(data, mentioned=design.plan.columns, **options)
    response = y[:, 0] if isinstance(y, np.ndarray) and y.shape[1:] == (1,) else y
    return with_columns(predictors_of(design, named, data, **options), {design.response.columns[0]: response})


def with_column(source: Source, name: str, values: Any) -> Source:
    """`source` with a column of this name, from an array or from the name of another column."""
    if isinstance(values, str):
        if match_name(values, source.names) != match_name(name, source.names):
            raise FitlineError(
                f"The fit reads {name!r} here, not {values!r}. Rename the column, or pass an array."
            )
        return source
    return with_columns(source, {name: values})


def _has_all(source: Source, wanted: tuple[str, ...]) -> bool:
    try:
        for name in wanted:
            match_name(name, source.names)
    except FormulaError:
        return False
    return True


def _is_table(data: Any, design: Design) -> bool:
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if isinstance(data, list | tuple):
        return bool(data) and all(_is_table(part, design) for part in (data[0], data[-1]))
    if isinstance(data, str):
        # For a fit on one column of labels or dates, text is a value unless it names a file.
        takes_text = len(design.plan.predictor_columns) == 1 and design.kinds[0] in ("text", "date")
        return not takes_text or data == "-" or "*" in data or os.path.exists(os.path.expanduser(data))
    if isinstance(data, Source | Mapping | os.PathLike) or as_table(data) is not None:
        return True
    is_array = hasattr(data, "__array__") and not hasattr(type(data), "columns")
    return not is_array and not isinstance(data, range) and (hasattr(data, "__iter__") or _is_query(data))


def _is_query(data: Any) -> bool:
    return hasattr(type(data), "columns") or hasattr(data, "__arrow_c_stream__")
