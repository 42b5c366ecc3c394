"""From a verb's first two arguments and its per-row options to a source and a design."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any, NamedTuple

from fitline.api.verbs import checked
from fitline.errors import DataError, FitlineError, FormulaError
from fitline.formula import Plan, bind, match_name, parse, plan_of_columns, quote
from fitline.formula.binding import bare_columns
from fitline.formula.degree import with_degree
from fitline.moments.design import Design, shared_design
from fitline.options import FitOptions
from fitline.sources import Kind, Source, from_arrays, open_source, with_columns
from fitline.sources.options import check_options


class Opened(NamedTuple):
    source: Source
    design: Design


def open_model(x: Any, y: Any, data: Any, *, keys: Collection[str] = (), **options: Any) -> Opened:
    return model_frame(x, y, data, checked("fit", options), keys)


def model_frame(x: Any, y: Any, data: Any, options: FitOptions, keys: Collection[str] = ()) -> Opened:
    """A formula and its data, or predictors and a response. `keys` are columns that `.` must leave out."""
    degree = 1 if options.degree == "auto" else options.degree
    intercept, missing, reading = options.intercept, options.missing, options.reading
    per_row = _per_row_options(options.weights, options.counts, options.cluster)
    if isinstance(x, str):
        formula = parse(x)
        named = [*keys, *(values for values in per_row.values() if isinstance(values, str))]
        source = open_source(_data_of(y, data), mentioned=(*formula.mentioned, *named), **reading)
        exclude = [*source.row_labels, *(match_name(name, source.names) for name in named)]
        plan = bind(formula, source.names, source.kind, exclude=exclude)
        plan, bare = (
            _with_options(plan, source, degree, intercept),
            bare_columns(formula, source.names, source.kind, exclude=exclude),
        )
    else:
        if y is None or data is not None or isinstance(y, str | os.PathLike):
            raise _needs_formula(x, y, data)
        if reading:
            check_options(reading)
        source = from_arrays(x, y, options=reading)
        bare = source.names[:-1]
        plan = plan_of_columns(bare, tuple(map(source.kind, bare)), source.names[-1], degree, intercept)
    names = {
        key: match_name(values, source.names) if isinstance(values, str) else key
        for key, values in per_row.items()
    }
    if per_row:
        source = with_columns(source, {key: v for key, v in per_row.items() if not isinstance(v, str)})
    types = {name: source.column_type(name) for name in (*plan.columns, *names.values())}
    for name in bare:
        if name in types and types[name].labels == "text" and (cell := source.code_like_cell(name)):
            raise _two_meanings(name, cell, types[name].kind, isinstance(x, str))
    design = shared_design(
        plan,
        tuple([types[name].kind for name in plan.columns]),
        names.get("(weights)"),
        names.get("(counts)"),
        tuple([name for key, name in names.items() if key.startswith("(cluster")]),
        missing,
        schema=tuple(types.items()),
        # Arrays' columns have no names to give, and a matrix's are slow to search.
        incomplete=() if source.named else None,
    )
    return Opened(source, design)


def _two_meanings(name: str, cell: str, kind: Kind, has_formula: bool) -> DataError:
    written, where = quote(name), "" if has_formula else " in a formula, or convert the column first"
    return DataError(
        f"Column {name!r} is stored as text, with values such as {cell!r}, which may be categories or {kind}s. "
        f"Write C({written}) for an effect of each, or I({written}) for one slope{where}."
    )


def _per_row_options(weights: Any, counts: Any, cluster: Any) -> dict[str, Any]:
    """Each is a column's name or an array, under the name that an array goes by."""
    if weights is None and counts is None and cluster is None:
        return {}
    if getattr(cluster, "ndim", 1) == 2:
        cluster = list(from_arrays(cluster).columns.values())  # type: ignore[attr-defined]
    ways = cluster if _lists_columns(cluster) else [cluster]
    given = {"(weights)": weights, "(counts)": counts}
    given |= {"(cluster)" if way == 1 else f"(cluster {way})": values for way, values in enumerate(ways, 1)}
    return {name: values for name, values in given.items() if values is not None}


def _lists_columns(cluster: Any) -> bool:
    """Whether this is a list of names or arrays, not one column's labels: no fit has so few rows to cluster."""
    if not isinstance(cluster, list | tuple) or not 0 < len(cluster) <= 3:
        return False
    return all(isinstance(way, str) or hasattr(way, "__len__") for way in cluster)


def _data_of(y: Any, data: Any) -> Any:
    if (y is None) == (data is None):
        raise FitlineError('A formula needs one table of data, as in fit("y ~ x", data).')
    return data if y is None else y


def _needs_formula(x: Any, y: Any, data: Any) -> FitlineError:
    if data is not None or y is not None or isinstance(x, os.PathLike):
        return FitlineError(
            'With a table or a file, the first argument is a formula in quotes, as in fit("y ~ x", data).'
        )
    return FitlineError('Give the response too, as in fit(x, y), or use a formula, as in fit("y ~ x", data).')


def _with_options(plan: Plan, source: Source, degree: int, intercept: bool) -> Plan:
    """Apply `degree` and `intercept` by rewriting the formula, which is what a saved model keeps."""
    if plan.response is None:
        raise FormulaError("The formula needs a response to the left of '~', as in 'y ~ x'.")
    if degree == 1 and intercept:
        return plan
    if not intercept:
        plan = bind(parse(plan.text + " - 1"), source.names, source.kind)
    return with_degree(plan, degree, source.kind)
