"""The levels of an absorbed factor. There may be millions, so they are a series, of whole numbers or of text."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from fitline.forking import require_polars
from fitline.kernels.vector import Array
from fitline.moments.cells import labels_in
from fitline.sources import Batch, Level
from fitline.sources.memory.labels import distinct_and_codes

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
    column = labels_in(batch, name)
    if len(column.levels) <= len(column.codes):
        return column.codes, series_of(column.levels)
    codes, used = in_use(column.codes)
    return codes, series_of([column.levels[code] for code in used.tolist()])


def in_use(codes: Array) -> tuple[Array, Array]:
    used, codes = distinct_and_codes(codes)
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
        nearest = known.search_sorted(levels).clip(upper_bound=len(known) - 1)
        found[:-1] = np.where(known.gather(nearest).eq_missing(levels), nearest, -1)
    return found


def united(parts: Sequence[pl.Series]) -> pl.Series:
    """All their levels, sorted."""
    if len({part.dtype for part in parts}) > 1:
        parts = [part.cast(pl.String) for part in parts]
    return (parts[0] if len(parts) == 1 else pl.concat(parts).unique()).sort()


def shown(levels: pl.Series) -> pl.Series:
    return levels.cast(pl.String).str.replace_all(JOINT, ":", literal=True)
