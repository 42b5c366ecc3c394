"""From the many-fit verbs' arguments to a source, a design, the keys and the responses."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import polars as pl

from fitline.api.model_frame import columns_named, model_frame
from fitline.api.verbs import checked
from fitline.errors import DataError, FitlineError, FormulaError
from fitline.formula import match_name, parse
from fitline.kernels.vector import Array
from fitline.many.each_group import EachGroup, Verb
from fitline.many.group_rows import SortedColumns
from fitline.many.held_rows import Clock, Panel
from fitline.many.key_columns import Key, own_values, taken, with_keys
from fitline.many.responses import Responses
from fitline.many.tables import FIXED_COLUMNS, refuse_clashes
from fitline.moments.design import Design
from fitline.moments.keys import series_of_numbers
from fitline.moments.reading import require_rereadable
from fitline.moments.rows import as_floats
from fitline.moments.where import Selected
from fitline.options import OPTIONS, FitOptions
from fitline.sources import Role, Source, from_arrays, open_source, with_columns
from fitline.sources.frames import Table, as_table, mismatched_lengths, shared_index
from fitline.sources.memory.columns import is_instance, is_ready
from fitline.sources.partitioned import is_dask

_PLACEHOLDER = "(response)"


@dataclass(frozen=True)
class ManyFrame:
    source: Source
    design: Design  # with `responses`, its own response is a column of ones
    table: Source | None  # the data of a formula, with nothing attached
    like: Source  # decides the type of the result
    responses: Responses = field(default_factory=lambda: Responses({}))
    response_names: Any = None
    keys: Sequence[Key] = ()
    clock: Clock | None = None

    @property
    def key_roles(self) -> dict[str, Role]:
        return {key.column: key.role for key in self.keys}

    def keys_by_row(self, panel: Panel, on: Any) -> list[tuple[str, Any]]:
        """Each row's keys and time: the user's own if they are in memory, and otherwise those that were read."""
        columns, rows = [], _selected_rows(self.source)
        for place, key in enumerate(self.keys):
            assert panel.groups is not None
            codes, found = panel.groups
            columns.append(
                (key.name, found[:, place][codes] if key.values is None else taken(key.values, rows))
            )
        if read := panel.times:
            name, own = own_values(on, self.table, "time")
            times = series_of_numbers(read.values, read.ticks_per_day) if own is None else taken(own, rows)
            columns.append((name, times))
        return columns


def _selected_rows(source: Source) -> Array | None:
    """The rows that `where=` lets in, if it was given."""
    return source.places if isinstance(source, Selected) else None


def open_keyed(
    x: Any, y: Any, data: Any, asked: FitOptions, by: list[Any], *, many: bool = False
) -> ManyFrame:
    """For groups and windows, of one response or `many`. A bad row spoils only the fits that it is in."""
    by = _keys_given(x, by)
    named = [key for key in (*by, asked.on) if isinstance(key, str)]
    frame = (open_responses if many else _open_one)(x, y, data, asked, named)
    source, keys = with_keys(frame.source, frame.table, by)
    if asked.keys and not asked.residual:  # early, to save a long wait for the same refusal
        refuse_clashes([key.name for key in keys], FIXED_COLUMNS)
    clock = None
    if asked.on is not None:
        name = own_values(asked.on, frame.table, "time")[0]
        column = name if isinstance(asked.on, str) else "(on)"
        source = source if isinstance(asked.on, str) else with_columns(source, {column: asked.on})
        if (kind := source.kind(column)) not in ("date", "number"):
            raise DataError(
                f"on= needs dates or numbers, but {name!r} holds {kind} values. Convert it first."
            )
        clock = Clock(name, column, _role(source, column))
    design, like = replace(frame.design, refuses_rows=False), frame.like if many else source
    return replace(frame, source=source, design=design, like=like, keys=keys, clock=clock)


def _keys_given(x: Any, by: list[Any]) -> list[Any]:
    """A list of text has a key for each row if there is no table to have such names, or if some of it repeats."""
    is_text = len(by) > 1 and all(isinstance(key, str) for key in by)
    return [by] if is_text and not (isinstance(x, str) and len(set(by)) in (1, len(by))) else by


def open_groups(
    verb: Verb, x: Any, y: Any, data: Any, asked: FitOptions, by: list[Any]
) -> tuple[EachGroup, list[Key]]:
    """For a verb that is given each group's rows, with all that has a value per row among their columns."""
    by, table = _keys_given(x, by), None
    if isinstance(x, str) and (y is None) != (data is None):
        table = _table(x, data if y is None else y, asked, [key for key in by if isinstance(key, str)])
        whole, formula = table, x
    else:
        whole, design = model_frame(x, y, data, checked("fit", asked.reading))
        formula = design.plan.text
    require_rereadable(whole, "Fitting each group with using=")
    options = {name: value for name, value in asked.given.items() if name not in ("where", "cluster")}
    arrays = [name for name in options if OPTIONS[name].columns and np.ndim(options[name])]
    source, keys = with_keys(
        with_columns(whole, {f"({name} given)": options[name] for name in arrays}), table, by
    )
    options |= {name: f"({name} given)" for name in arrays}
    # A model of nothing selects the rows, and attaches the clusters.
    shared = checked("fit", {"where": asked.where, "cluster": asked.cluster, "missing": asked.missing})
    source, design = model_frame(
        f"`{_PLACEHOLDER}` ~ 1", with_columns(source, {_PLACEHOLDER: 1.0}), None, shared
    )
    options |= {"cluster": list(design.clusters)} if design.clusters else {}
    hidden = (
        whole.row_labels
        | {match_name(key, whole.names) for key in by if isinstance(key, str)}
        | set(source.names).difference(whole.names)
    )
    columns = SortedColumns(source, {key.column: key.role for key in keys}, asked.missing == "raise")
    return EachGroup(verb, formula, options, columns, hidden), keys


def has_many_responses(x: Any, y: Any, asked: FitOptions) -> bool:
    if isinstance(x, str):
        return asked.responses is not None or ("~" in x and parse(x).left is None)
    return asked.responses is not None or math.prod(getattr(y, "shape", ())[1:]) > 1


def open_responses(x: Any, ys: Any, data: Any, asked: FitOptions, keys: Sequence[str] = ()) -> ManyFrame:
    if isinstance(x, str):
        frame = _open_columns(x, ys, data, asked, keys)
    elif ys is None or data is not None or asked.responses is not None:
        raise FitlineError(
            'Give a column per response, as in fit_many(x, ys), or a formula, as in fit_many("~ x", data).'
        )
    else:
        frame = _open_arrays(x, ys, asked)
    if not len(frame.responses):
        raise DataError("There are no responses to fit. Give at least one numeric column.")
    return frame


def _table(formula: str, data: Any, asked: FitOptions, named: Sequence[str]) -> Source:
    mentioned = (*parse(formula).mentioned, *named, *columns_named(asked))
    return open_source(data, mentioned=mentioned, **asked.reading)


def _open_one(x: Any, y: Any, data: Any, asked: FitOptions, keys: Sequence[str]) -> ManyFrame:
    table = None
    if isinstance(x, str) and (y is None) != (data is None):
        table = _table(x, data if y is None else y, asked, keys)
        y, data = table, None
    source, design = model_frame(x, y, data, asked, keys)
    return ManyFrame(source, design, table, source)


def _open_arrays(x: Any, ys: Any, asked: FitOptions) -> ManyFrame:
    if (n_rows := (predictors := from_arrays(x)).n_rows) is None or is_dask(ys):
        raise DataError('With Dask, give fit_many a formula and one frame, as in fit_many("~ x", data).')
    source, design = model_frame(x, np.broadcast_to(1.0, n_rows), None, asked)
    named, matrix = as_table(ys), _read_matrix(ys, asked) if asked.reading else _matrix(ys)
    table = named or (None if matrix is not None else cast(Table, from_arrays(ys)))
    if (length := len(matrix) if table is None else table.n_rows) != n_rows:
        raise mismatched_lengths("x", n_rows, "ys", length)
    index, rows = shared_index(predictors.index, ys, "ys"), _selected_rows(source)
    like = Table({}, 0, index if index is None or rows is None else index[rows])
    if table is None or matrix is not None:
        responses = Responses({}, matrix if rows is None else matrix[rows])
    else:
        source = with_columns(source, {f"(ys) {name}": values for name, values in table.columns.items()})
        responses = Responses({f"(ys) {name}": _role(table, name) for name in table.names})
    return ManyFrame(
        source, design, None, like, responses, _labels(ys, named) if named else np.arange(len(responses))
    )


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


def _read_matrix(ys: Any, asked: FitOptions) -> Array:
    table = from_arrays(ys, options=asked.reading)
    batches: Iterable[Any] = table.batches(dict.fromkeys(table.names, "number"))
    return np.vstack([np.column_stack(list(map(as_floats, batch.columns.values()))) for batch in batches])


def _role(source: Source, name: str) -> Role:
    return "date" if source.kind(name) == "date" else "number"


def _open_columns(formula: str, ys: Any, data: Any, asked: FitOptions, keys: Sequence[str]) -> ManyFrame:
    if (ys is None) == (data is None):
        raise FitlineError('A formula needs one table of data, as in fit_many("~ x", data).')
    if parse(formula).left is not None:
        raise FormulaError(
            "Leave the left of '~' empty, as in '~ x', and name the responses with responses=."
        )
    given = asked.responses
    wanted = [given] if isinstance(given, str) else [] if given is None else list(map(str, given))
    table = _table(formula, data if ys is None else ys, asked, [*wanted, *keys])
    known = set(table.names)
    names = [name if name in known else match_name(name, table.names) for name in wanted]
    text = f"`{_PLACEHOLDER}` {formula if '~' in formula else '~ ' + formula}"
    source, design = model_frame(text, with_columns(table, {_PLACEHOLDER: 1.0}), None, asked, [*names, *keys])
    if given is None:
        others = {*design.roles, *table.row_labels, *(match_name(key, table.names) for key in keys)}
        names = [name for name in table.names if name not in others and table.kind(name) == "number"]
    if len(set(names)) < len(names):
        raise FitlineError(f"responses= lists {Counter(names).most_common(1)[0][0]!r} twice.")
    return ManyFrame(
        source, design, table, source, Responses({name: _role(table, name) for name in names}), names
    )
