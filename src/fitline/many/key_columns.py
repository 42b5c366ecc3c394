"""The columns that a user groups or orders by: how they are read, and how they come back in their own type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fitline.errors import FitlineError
from fitline.formula import match_name
from fitline.kernels.vector import Array
from fitline.moments.keys import numbered
from fitline.moments.levels import Levels
from fitline.sources import Batch, Labels, Numbers, Role, Source, with_columns
from fitline.sources.frames import Table, length_of
from fitline.sources.memory.columns import is_instance, store
from fitline.sources.memory.labels import encode_cells
from fitline.sources.partitioned import is_dask


@dataclass(frozen=True)
class Key:
    name: str  # in the result
    column: str  # in the source
    role: Role
    values: Any = None  # the user's own, if they are in memory
    restore: Callable[[pl.Series], Any] = lambda keys: keys


def listed_keys(by: Any) -> list[Any]:
    """`by` as a list, each item a column's name or a value for each row."""
    if isinstance(by, str):
        return [by]
    if is_instance(by, "pandas", "DataFrame") or is_instance(by, "polars", "DataFrame"):
        return [by[name] for name in by.columns]
    if isinstance(by, np.ndarray) and by.ndim == 2:
        return list(by.T)
    if by is None or length_of(by, "by") in (None, 0):
        raise FitlineError(f"by must be a column's name, a list of names, or a key for each row, not {by!r}.")
    is_list = isinstance(by, list | tuple) and all(
        isinstance(key, str) or hasattr(key, "__len__") for key in by
    )
    return list(by) if is_list else [by]


def own_values(given: Any, data: Source | None, fallback: str) -> tuple[str, Any]:
    """The name of a column that is given by name or by value, and its values if they are in memory."""
    if not isinstance(given, str):
        name = getattr(given, "name", None)
        return name if isinstance(name, str) and name else fallback, given
    if data is None:
        raise FitlineError(
            f"{given!r} can name a column only with a formula and its data. Give the values instead."
        )
    name = match_name(given, data.names)
    return name, data.columns[name] if isinstance(data, Table) else None


def with_keys(source: Source, data: Source | None, by: Sequence[Any]) -> tuple[Source, list[Key]]:
    """Keys that are in memory are numbered once, and set beside the other columns as whole numbers."""
    keys, attached = [], {}
    for place, given in enumerate(by, 1):
        name, values = own_values(given, data, "group" if len(by) == 1 else f"group{place}")
        if values is None or (isinstance(given, str) and source.options.get("na")):  # the reader applies na=
            # Only as labels do the codes 007 and 7 stay apart, and only a text file's dates are dates unasked.
            known = source.column_type(name)
            is_date = known.kind == "date" and (known.from_file or known.labels != "text")
            keys.append(Key(name, name, "date" if is_date else "label"))
            continue
        column = f"(by {place})"
        if is_dask(values):
            attached[column] = values
            keys.append(Key(name, column, "label"))
            continue
        with_columns(source, {name: values})  # refuses another length or index
        attached[column], restore = _as_whole_numbers(values, name)
        keys.append(Key(name, column, "number", values, restore))
    return with_columns(source, attached), keys


def _as_whole_numbers(values: Any, name: str) -> tuple[Array, Callable[[pl.Series], Any]]:
    """Numbers that sort as the keys do, and the way back."""
    stored = store(values, name)
    if isinstance(stored, Numbers):
        if stored.values.dtype.kind in "iub" and stored.missing is None and not stored.ticks_per_day:
            return stored.values, lambda keys: keys
        codes, distinct = numbered([stored])
    elif isinstance(stored, Labels) and stored.declared:
        codes, distinct = numbered([Numbers(stored.codes, stored.codes < 0)])
    else:
        codes, distinct = numbered(
            [stored if isinstance(stored, Labels | pl.Series) else encode_cells(stored)]
        )

    def restore(keys: pl.Series) -> Any:
        if is_instance(values, "polars", "Series") and values.dtype == distinct.dtypes[0]:
            return distinct.to_series().gather(keys)
        examples = np.empty(len(distinct), np.int64)
        examples[codes] = np.arange(len(codes))
        return taken(values, examples[keys.to_numpy()])

    return codes, restore


def declared_orders(batch: Batch, names: Sequence[str]) -> tuple[Levels, ...]:
    """For each key, the order that its stored type declares, if any."""
    columns = (batch.columns[name] for name in names)
    return tuple(Levels((), c.levels if isinstance(c, Labels) and c.declared else ()) for c in columns)


def joined_orders(earlier: tuple[Levels, ...], later: tuple[Levels, ...]) -> tuple[Levels, ...]:
    return tuple(map(Levels.joined, earlier, later))


def in_declared_order(table: Any, keys: pl.DataFrame, orders: Sequence[Levels]) -> Any:
    """A table with a row for each of the sorted `keys`, with each categorical key in its own order instead."""
    if not any(order.declared for order in orders):
        return table
    ranks = []
    for key, order in zip(keys, orders, strict=True):
        places = {str(level): place for place, level in enumerate(order.declared)}
        ranks.append(pl.Series(key.name, [places.get(str(v)) for v in key], pl.Int64) if places else key)
    rows = (
        pl.DataFrame(ranks).with_row_index().sort(keys.columns, nulls_last=True, maintain_order=True)["index"]
    )
    return (
        table[rows] if isinstance(table, pl.DataFrame) else table.iloc[rows.to_numpy()].reset_index(drop=True)
    )


def taken(values: Any, rows: Array | None) -> Any:
    """Some rows of the user's column, or all of them, in a form that a result table keeps the type of."""
    if is_instance(values, "pandas", "Series", "Index"):
        values = values.array
    elif is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        values = pl.from_arrow(values)
    elif isinstance(values, np.ndarray) and (values.dtype.kind == "O" or np.ma.is_masked(values)):
        return (values if rows is None else values[rows]).tolist()
    if isinstance(values, list | tuple | range):
        return list(values) if rows is None else [values[row] for row in rows.tolist()]
    if rows is not None:
        return values[rows]
    # A result must not share memory that the user can write to.
    return values.copy() if hasattr(values, "copy") else values
