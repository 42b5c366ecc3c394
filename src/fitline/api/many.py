"""Many fits in one call: by group, over rolling windows, and of many responses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, Unpack, cast

import numpy as np
import polars as pl

from fitline.api.model_frame import open_model
from fitline.errors import DataError, FitlineError, FormulaError, checked_flag
from fitline.formula import match_name, parse
from fitline.many.fits import STATUSES
from fitline.many.groups import fit_each_group
from fitline.many.key_columns import Key, listed_keys, own_values, taken, with_keys
from fitline.many.keys import series_of_numbers
from fitline.many.responses import Responses, fit_each_response
from fitline.many.rolling import Clock, Rolling, roll
from fitline.many.window_bounds import span_of
from fitline.moments.design import Design, Missing
from fitline.sources import ReadOptions, Role, Source, from_arrays, open_source, with_columns
from fitline.sources.memory.columns import is_instance, is_ready
from fitline.sources.memory.frames import Table, as_frame, as_table, mismatched_lengths, shared_index
from fitline.sources.partitioned import is_dask

_STAND_IN = "(response)"
_RESULTS = ("n", "r2", "sigma", "status")


def fit_groups(
    x: Any,
    y: Any = None,
    *,
    data: Any = None,
    by: Any,
    degree: int = 1,
    intercept: bool = True,
    weights: Any = None,
    counts: Any = None,
    missing: Missing = "drop",
    **options: Unpack[ReadOptions],
) -> Any:
    """Fit each group of rows alone. Gives a table with a row per group, sorted by key.

    >>> data = {"store": list("aaabbb"), "x": [1, 2, 3, 1, 2, 3], "y": [2, 4, 6, 5, 4, 3]}
    >>> fit_groups("y ~ x", data, by="store")["coef_x"].to_list()
    [2.0, -1.0]

    The columns are the keys, `n`, `coef_<term>`, `se_<term>`, `r2`, `sigma` and `status`, which is "ok" or
    says what is wrong with that group's fit.

    Args:
        by: A column's name, a list of names, or a key for each row. The other arguments are those of `fit`.
    """
    asked = {
        "degree": degree,
        "intercept": intercept,
        "weights": weights,
        "counts": counts,
        "missing": missing,
    }
    source, design, _, keys = _open(x, y, data, listed_keys(by), None, asked, options)
    found, fits = fit_each_group(source, design, {key.column: key.role for key in keys})
    own = [(key.name, key.restore(values)) for key, values in zip(keys, found, strict=True)]
    return _table(source, own, {"n": fits.n} | fits.columns(), per_row=False)


def fit_rolling(
    x: Any,
    y: Any = None,
    *,
    data: Any = None,
    window: Any = None,
    on: Any = None,
    by: Any = None,
    min_rows: int | None = None,
    half_life: Any = None,
    residual: bool = False,
    forecast: bool = False,
    degree: int = 1,
    intercept: bool = True,
    weights: Any = None,
    missing: Missing = "drop",
    **options: Unpack[ReadOptions],
) -> Any:
    """Fit a window of the rows up to each row. Gives a table with a row per row, in the same order.

    >>> fit_rolling([1, 2, 3, 4], [1, 2, 3, 6], window=3)["coef_x"].to_list()
    [nan, nan, 1.0, 2.0]

    The columns are those of `fit_groups`, with `on` after the keys.

    Args:
        window: A number of rows, or with `on` a length of time such as "30d"; None takes all rows so far.
        on: The rows' times, which must be in order. If they are numbers, `window` and `half_life` are in
            their units.
        by: Keys, as for `fit_groups`. Each group has windows of its own.
        min_rows: The complete rows that a fit needs: by default a whole window of rows, or else terms + 1.
        half_life: The age, in rows or in time, at which a row has half its weight.
        residual: Add each row's residual from its own window's fit.
        forecast: Add each row's prediction from the window of the row before.
    """
    if min_rows is not None and (not isinstance(min_rows, Integral) or min_rows < 1):
        raise FitlineError(f"min_rows must be a whole number, 1 or more, not {min_rows!r}.")
    asked = {"degree": degree, "intercept": intercept, "weights": weights, "missing": missing}
    source, design, table, keys = _open(x, y, data, [] if by is None else listed_keys(by), on, asked, options)
    clock = times = kind = None
    if on is not None:
        name, times = own_values(on, table, "time")
        column = name if isinstance(on, str) else "(on)"
        source = source if isinstance(on, str) else with_columns(source, {column: on})
        if (kind := source.kind(column)) not in ("date", "number"):
            raise DataError(
                f"on= needs dates or numbers, but {name!r} holds {kind} values. Convert it first."
            )
        clock = Clock(name, column, "date" if kind == "date" else "number")
    span = span_of(window, "window", kind)
    if span and span.in_rows:
        if span.length.denominator > 1:
            raise FitlineError(f"A window of rows must be a whole number, not {window!r}.")
        if min_rows and min_rows > span.length:
            raise FitlineError(f"min_rows={min_rows} is more than a window of {window} rows can hold.")
    roles = {key.column: key.role for key in keys}
    fading = span_of(half_life, "half_life", kind)
    extras = checked_flag("residual", residual), checked_flag("forecast", forecast)
    rolled = roll(source, design, Rolling(span, fading, min_rows, roles, clock, *extras))

    own = []
    for place, key in enumerate(keys):
        assert rolled.groups is not None
        is_read = key.values is None
        own.append(
            (
                key.name,
                rolled.groups.keys[:, place][rolled.groups.codes] if is_read else taken(key.values, None),
            )
        )
    if clock and rolled.times:
        read = rolled.times
        own.append(
            (
                clock.name,
                series_of_numbers(read.values, read.ticks_per_day) if times is None else taken(times, None),
            )
        )
    return _table(source, own, rolled.columns, per_row=True)


def fit_many(
    x: Any,
    ys: Any = None,
    *,
    data: Any = None,
    responses: Sequence[str] | None = None,
    degree: int = 1,
    intercept: bool = True,
    weights: Any = None,
    counts: Any = None,
    missing: Missing = "drop",
    **options: Unpack[ReadOptions],
) -> Any:
    """Fit each of many responses on the same predictors. Gives a table with a row per response.

    >>> fit_many([1, 2, 3], [[2, 5], [4, 4], [6, 3]])["coef_x"].to_list()
    [2.0, -1.0]
    >>> fit_many("~ t", {"t": [1, 2, 3], "a": [2, 4, 6], "b": [5, 4, 3]})["response"].to_list()
    ['a', 'b']

    The columns are those of `fit_groups`, with `response` for the key. A row that is missing in one response
    still counts for the others.

    Args:
        x: The predictors, or a formula with nothing to the left of '~'.
        ys: A matrix or table with a column per response; or, with a formula, the data.
        responses: With a formula, the responses' names: by default all the numeric columns that it leaves.
    """
    asked = {
        "degree": degree,
        "intercept": intercept,
        "weights": weights,
        "counts": counts,
        "missing": missing,
    }
    if isinstance(x, str):
        opened = _open_columns(x, ys, data, responses, asked, options)
    elif ys is None or data is not None or responses is not None:
        raise FitlineError(
            'Give a column per response, as in fit_many(x, ys), or a formula, as in fit_many("~ x", data).'
        )
    else:
        opened = _open_arrays(x, ys, asked, options)
    if not len(opened.responses):
        raise DataError("There are no responses to fit. Give at least one numeric column.")
    fits = fit_each_response(opened.source, opened.design, opened.responses)
    return _table(opened.like, [("response", opened.names)], {"n": fits.n} | fits.columns(), per_row=False)


class _Many(NamedTuple):
    source: Source
    design: Design  # its response is a column of ones
    responses: Responses
    names: Any
    like: Source  # decides the type of the result


def _open_arrays(x: Any, ys: Any, asked: dict[str, Any], options: ReadOptions) -> _Many:
    if (n_rows := from_arrays(x).n_rows) is None or is_dask(ys):
        raise DataError('With Dask, give fit_many a formula and one frame, as in fit_many("~ x", data).')
    source, design = open_model(x, np.broadcast_to(1.0, n_rows), None, **asked, **options)
    named, matrix = as_table(ys), _matrix(ys)
    table = named or (None if matrix is not None else cast(Table, from_arrays(ys)))
    if (length := len(matrix) if table is None else table.n_rows) != n_rows:
        raise mismatched_lengths("x", n_rows, "ys", length)
    like = Table({}, 0, shared_index(source.index, ys, "ys"))
    if table is None or matrix is not None:
        responses = Responses({}, matrix)
    else:
        source = with_columns(source, {f"(ys) {name}": values for name, values in table.columns.items()})
        responses = Responses({f"(ys) {name}": _role(table, name) for name in table.names})
    return _Many(source, design, responses, _labels(ys, named) if named else np.arange(len(responses)), like)


def _labels(ys: Any, table: Table) -> Any:
    return ys.columns.to_flat_index().array if is_instance(ys, "pandas", "DataFrame") else list(table.names)


def _matrix(ys: Any) -> Any:
    """`ys` as one numeric matrix, if it is one, or a frame of float64 that gives one cheaply."""
    if is_instance(ys, "pandas", "DataFrame") and set(ys.dtypes) == {np.dtype(np.float64)}:
        return ys.to_numpy()
    if is_instance(ys, "polars", "DataFrame") and set(ys.dtypes) == {pl.Float64}:
        return ys.to_numpy()
    if type(ys) is np.ndarray and ys.ndim == 2 and is_ready(np.empty(0, ys.dtype)):
        return ys
    return None


def _role(source: Source, name: str) -> Role:
    return "date" if source.kind(name) == "date" else "number"


def _open_columns(
    formula: str, ys: Any, data: Any, responses: Any, asked: dict[str, Any], options: ReadOptions
) -> _Many:
    if (ys is None) == (data is None):
        raise FitlineError('A formula needs one table of data, as in fit_many("~ x", data).')
    parsed = parse(formula)
    if parsed.left is not None:
        raise FormulaError(
            "Leave the left of '~' empty, as in '~ x', and name the responses with responses=."
        )
    wanted = (
        [responses] if isinstance(responses, str) else [] if responses is None else list(map(str, responses))
    )
    others = [asked[option] for option in ("weights", "counts") if isinstance(asked[option], str)]
    table = open_source(
        data if ys is None else ys, mentioned=(*parsed.mentioned, *wanted, *others), **options
    )
    known = set(table.names)
    names = [name if name in known else match_name(name, table.names) for name in wanted]
    text = f"`{_STAND_IN}` {formula if '~' in formula else '~ ' + formula}"
    source, design = open_model(text, with_columns(table, {_STAND_IN: 1.0}), None, keys=names, **asked)
    if responses is None:
        names = [name for name in table.names if name not in design.roles and table.kind(name) == "number"]
    if len(set(names)) < len(names):
        raise FitlineError(f"responses= lists {Counter(names).most_common(1)[0][0]!r} twice.")
    return _Many(source, design, Responses({name: _role(table, name) for name in names}), names, source)


class _Opened(NamedTuple):
    source: Source
    design: Design
    table: Source | None  # the data of a formula, with nothing attached
    keys: list[Key]


def _open(
    x: Any, y: Any, data: Any, by: list[Any], on: Any, asked: dict[str, Any], options: ReadOptions
) -> _Opened:
    if len(by) > 1 and all(isinstance(key, str) for key in by):
        # Text for each row, not names, if there is no table to have them, or they repeat without being one name.
        by = by if isinstance(x, str) and len(set(by)) in (1, len(by)) else [by]
    named = [key for key in (*by, on) if isinstance(key, str)]
    table = None
    if isinstance(x, str) and (y is None) != (data is None):
        others = [value for value in (asked["weights"], asked.get("counts")) if isinstance(value, str)]
        table = open_source(
            data if y is None else y, mentioned=(*parse(x).mentioned, *named, *others), **options
        )
        y, data = table, None
    source, design = open_model(x, y, data, keys=named, **asked, **options)
    source, keys = with_keys(source, table, by)
    _refuse_clashes([key.name for key in keys], _RESULTS)
    return _Opened(source, replace(design, refuses_rows=False), table, keys)


def _refuse_clashes(keys: list[str], results: Sequence[str]) -> None:
    for name, count in Counter([*keys, *results]).items():
        if count > 1:
            raise FitlineError(
                f"The result would have two columns named {name!r}. Rename that key, or give it once."
            )


def _table(source: Source, keys: list[tuple[str, Any]], columns: Mapping[str, Any], *, per_row: bool) -> Any:
    _refuse_clashes([name for name, _ in keys], list(columns))
    status = columns["status"]
    if not is_instance(source.table({}, per_row=False), "pandas", "DataFrame"):
        frame = as_frame(dict(keys))
        labelled = pl.Series(status).cat.to(pl.Enum(STATUSES))
        return source.table({**frame.to_dict(), **columns, "status": labelled}, per_row=per_row)
    import pandas as pd

    labels = pd.Categorical.from_codes(status.view(np.int8), STATUSES, validate=False)
    return source.table({**dict(keys), **columns, "status": labels}, per_row=per_row)
