"""Matching what a user passes to a fitted model to the columns that the model reads."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from fitline.errors import FitlineError, FormulaError
from fitline.formula import Plan, match_name
from fitline.moments.design import Design
from fitline.sources import ReadOptions, Source, from_arrays, open_source, with_columns
from fitline.sources.frames import as_table
from fitline.sources.memory.columns import is_instance
from fitline.sources.schema import require_agreement

EXPOSURE = "(exposure)"


def predictors_of(design: Design, named: bool, new: Any, **options: Unpack[ReadOptions]) -> Source:
    """A fit that was given its exposure as values predicts for an exposure of 1, unless `new` has that column."""
    wanted = design.plan.input_columns
    if EXPOSURE not in wanted:
        return _matched(design, wanted, named, new, **options)
    source = _matched(design, tuple(name for name in wanted if name != EXPOSURE), named, new, **options)
    if EXPOSURE in source.names or source.n_rows is None:
        return source
    return with_columns(source, {EXPOSURE: np.ones(source.n_rows)})


def _matched(
    design: Design, wanted: tuple[str, ...], named: bool, new: Any, **options: Unpack[ReadOptions]
) -> Source:
    """Tables are matched by name and arrays by position, as is a table whose names the fit never knew."""
    if is_instance(new, "pandas", "Series") and _is_labelled_row(new, wanted):
        new = new.to_dict()
    if not _is_table(new, design):
        _require_plain_order(design.plan)
        return from_arrays(new, names=wanted or ("x",), options=options)
    source = open_source(new, mentioned=wanted, **options)
    if named or not source.in_memory or _has_all(source.names, wanted):
        return source
    return from_arrays(new, names=wanted, options=options)


def rows_of(design: Design, named: bool, data: Any, y: Any = None, **options: Unpack[ReadOptions]) -> Source:
    """A table with the response too, or predictors and `y`, which may come as the pair `data`."""
    if y is None and isinstance(data, tuple) and len(data) == 2 and not _is_table(data[1], design):
        data, y = data
    if y is None:
        if not _is_table(data, design):
            raise FitlineError("The response is needed too: pass a table, or the pair (x, y).")
        return open_source(data, mentioned=design.plan.columns, **options)
    response = y[:, 0] if isinstance(y, np.ndarray) and y.shape[1:] == (1,) else y
    if EXPOSURE in design.plan.input_columns or design.trials == "(trials)":
        raise FitlineError(
            "Each response needs its exposure or trials, which this fit was given as values. Fit a table, and "
            "give that column's name."
        )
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


def require_per_row_options(design: Design, source: Source) -> None:
    """Weights, counts and clusters that were given as arrays have no column of the user's to be found in."""
    for name in (*design.weight_columns, *design.clusters):
        if name.startswith("(") and name not in source.names:
            raise FitlineError(
                f"The fit was given its {name.strip('()')} as values, which data= lacks. Add them to the table "
                f"as a column named {name!r}."
            )


def pooled_design(designs: Sequence[Design]) -> Design:
    """For the rows of several fits of one model, each of which was read by a schema of its own."""
    pooled = designs[0]
    for design in designs[1:]:
        require_agreement(pooled.schema, design.schema, ["unit"])
        pooled = pooled.merged(design)
    schema = []
    for name, known in pooled.schema:
        own = [found for design in designs for other, found in design.schema if other == name]
        # What the fits read in different ways is left to the cells of any new rows.
        open_again = {f: None for f in ("decimal", "dates") if len({getattr(t, f) for t in own} - {None}) > 1}
        as_text = {"labels": "text"} if any(found.labels == "text" for found in own) else {}
        schema.append((name, known._replace(**open_again, **as_text)))  # type: ignore[arg-type]
    return replace(pooled, schema=tuple(schema))


def _is_labelled_row(series: Any, wanted: tuple[str, ...]) -> bool:
    """As `frame.iloc[0]` is. Its labels are never passed over in favour of positions."""
    if not len(series) or not isinstance(series.index[0], str):
        return False
    return len(wanted) > 1 or (series.index.is_unique and _has_all(tuple(map(str, series.index)), wanted))


def _require_plain_order(plan: Plan) -> None:
    """Interactions are moved to the end of a formula, so a column that is only in one has no evident place."""
    if len(plan.predictor_columns) < 2:
        return
    alone = [term for term in plan.terms if len(term.powers) + len(term.factors) == 1]
    inputs = [
        plan.variables[t.powers[0][0]] if t.powers else plan.factors[t.factors[0][0]].expression
        for t in alone
    ]
    if inputs and {name for used in inputs for name in used.columns} != set(plan.predictor_columns):
        raise FitlineError(
            f"Positions cannot tell the columns of {plan.text!r} apart. Pass a table or a dict with their names."
        )


def _has_all(names: Sequence[str], wanted: tuple[str, ...]) -> bool:
    try:
        for name in wanted:
            match_name(name, names)
    except FormulaError:
        return False
    return True


def _is_table(data: Any, design: Design) -> bool:
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if isinstance(data, list | tuple):
        return bool(data) and all(_is_table(part, design) for part in (data[0], data[-1]))
    if isinstance(data, str):
        # For a fit on labels or dates, text is a value unless it looks like the name of a table's file.
        takes_text = any(design.kind_of[name] in ("text", "date") for name in design.plan.input_columns)
        return not takes_text or data == "-" or _names_a_file(data)
    if isinstance(data, Source | Mapping | os.PathLike) or as_table(data) is not None:
        return True
    is_array = hasattr(data, "__array__") and not hasattr(type(data), "columns")
    return not is_array and not isinstance(data, range) and (hasattr(data, "__iter__") or _is_query(data))


def _names_a_file(text: str) -> bool:
    has_suffix = os.path.splitext(text)[1][1:2].isalpha()
    if "*" in text:
        return has_suffix
    return (has_suffix or os.sep in text) and os.path.exists(os.path.expanduser(text))


def _is_query(data: Any) -> bool:
    return hasattr(type(data), "columns") or hasattr(data, "__arrow_c_stream__")
