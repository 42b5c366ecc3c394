"""The levels of an absorbed factor. There may be millions, so they are a series, of whole numbers or of text."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from fitline.forking import require_polars
from fitline.kernels.vector import Array
from fitline.moments.keys import distinct_values
from fitline.sources import Batch, Level, Numbers
from fitline.sources.memory.labels import labels_of_numbers

# Between the labels of an interaction. It is shown as a colon, which a label may hold too.
JOINT = "\x1f"


def levels_in(batch: Batch, columns: Sequence[str]) -> tuple[Array, pl.Series]:
    """Each row's place among some levels, or -1 if it has none. Those levels are distinct, but in any order."""
    require_polars()
    codes, levels = _of_column(batch, columns[0])
    for name in columns[1:]:
        more_codes, more = _of_column(batch, name)
        count = max(len(more), 1)
        pairs = np.where((codes < 0) | (more_codes < 0), -1, codes.astype(np.int64) * count + more_codes)
        codes, pairs = in_use(pairs)
        levels = (
            levels.gather(pairs // count).cast(pl.String) + JOINT + more.gather(pairs % count).cast(pl.String)
        )
    return codes, levels


def _of_column(batch: Batch, name: str) -> tuple[Array, pl.Series]:
    column = batch.columns[name]
    if isinstance(column, Numbers):
        if not column.ticks_per_day and column.values.dtype.kind != "b":
            return _of_numbers(column, batch.threaded)
        column = labels_of_numbers(column)
    if len(column.levels) <= len(column.codes):
        return column.codes, series_of(column.levels)
    codes, used = in_use(column.codes)
    return codes, series_of([column.levels[code] for code in used.tolist()])


def _of_numbers(column: Numbers, threaded: bool) -> tuple[Array, pl.Series]:
    """Identifiers are mostly whole numbers, which need never become Python's objects."""
    values = column.values
    missing = np.isnan(values) if values.dtype.kind == "f" else column.missing
    if missing is None or not missing.any():
        distinct, codes = distinct_values(values, threaded)
    else:
        codes = np.full(len(values), -1, np.int32)
        distinct, codes[~missing] = distinct_values(values[~missing], threaded)
    with np.errstate(invalid="ignore"):
        whole = distinct.astype(np.int64)
    if (whole == distinct).all() and not (len(whole) and distinct[-1] >= 2**63):
        return codes, pl.Series(whole)
    return codes, series_of(labels_of_numbers(Numbers(distinct)).levels)


def in_use(codes: Array) -> tuple[Array, Array]:
    used, codes = distinct_values(codes, threaded=False)
    return (codes - 1, used[1:]) if len(used) and used[0] < 0 else (codes, used)


def series_of(levels: Sequence[Level]) -> pl.Series:
    """A level is known by its text, so 4 and "4" are the same one."""
    if (
        set(map(type, levels)) <= {int}
        and not (numbers := pl.Series(levels, dtype=pl.Int64, strict=False)).has_nulls()
    ):
        return numbers
    texts = pl.Series(list(map(str, levels)), dtype=pl.String)
    return texts if (numbers := _whole_numbers(texts)).has_nulls() else numbers


def _whole_numbers(texts: pl.Series) -> pl.Series:
    """Null for text that is not a whole number's usual spelling."""
    numbers = texts.cast(pl.Int64, strict=False)
    return numbers.set(numbers.cast(pl.String).ne_missing(texts), None)


def places(known: pl.Series, levels: pl.Series) -> Array:
    """Where each of `levels` is among the sorted `known` ones, or -1. One more -1 follows, for a code of -1."""
    found = np.full(len(levels) + 1, -1, np.int32)
    if levels.dtype != known.dtype:
        levels = levels.cast(pl.String) if known.dtype == pl.String else _whole_numbers(levels)
    if levels.equals(known):
        found[:-1] = np.arange(len(known))
    elif len(known) and len(levels):
        nearest = known.search_sorted(levels).clip(upper_bound=len(known) - 1).cast(pl.Int32)
        found[:-1] = np.where(known.gather(nearest).eq_missing(levels), nearest, -1)
    return found


def united(parts: Sequence[pl.Series]) -> pl.Series:
    """All their levels, sorted."""
    if len({part.dtype for part in parts}) > 1:
        parts = [part.cast(pl.String) for part in parts]
    return (parts[0] if len(parts) == 1 else pl.concat(parts).unique()).sort()


def shown(levels: pl.Series) -> pl.Series:
    return levels.cast(pl.String).str.replace_all(JOINT, ":", literal=True)
