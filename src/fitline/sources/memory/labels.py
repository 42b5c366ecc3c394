"""Anything to codes and levels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fitline.forking import require_polars
from fitline.sources.batch import Labels, Level, Numbers

if TYPE_CHECKING:
    import polars as pl

NANOSECONDS_PER_DAY = 86_400 * 10**9
TICKS_PER_DAY = {"D": 1, "s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": NANOSECONDS_PER_DAY}
_UNITS = {ticks: unit for unit, ticks in TICKS_PER_DAY.items()}
# Below this many rows, it is quickest to sort them.
_SHORT = 20_000


def encode_cells(cells: Any) -> Labels:
    """The labels of a list, or of a polars or Arrow column of text."""
    if hasattr(cells, "dictionary_encode"):
        return labels_of_dictionary(cells.dictionary_encode())
    if not isinstance(cells, Sequence) and len(cells) >= 500:
        import polars as pl

        require_polars()
        # Categories of our own: the default ones are shared by the whole process and never shrink.
        categories = pl.Categories.random()
        coded = cells.cast(pl.Categorical(categories))
        return Labels(codes_of_series(coded), tuple(categories.to_series().drop_nulls().to_list()))
    levels = tuple(level for level in dict.fromkeys(cells) if level is not None)
    code_of: dict[Level | None, int] = {level: code for code, level in enumerate(levels)}
    code_of[None] = -1
    return Labels(np.fromiter(map(code_of.__getitem__, cells), np.int32, len(cells)), levels)


def labels_of_dictionary(array: Any) -> Labels:
    """An Arrow dictionary's codes, with its values as they are."""
    whole = array.combine_chunks() if hasattr(array, "chunks") else array
    return Labels(whole.indices.cast("int32").fill_null(-1).to_numpy(), tuple(whole.dictionary.to_pylist()))


def codes_of_series(categorical: pl.Series) -> NDArray[Any]:
    import polars as pl

    physical = categorical.to_physical()
    if physical.dtype == pl.UInt32 and not physical.has_nulls():
        return physical.to_numpy().view(np.int32)
    return physical.cast(pl.Int32).fill_null(-1).to_numpy()


def relabel(labels: Labels, levels: Sequence[Level | None]) -> Labels:
    """Renames each level. Those given one name merge, and those given None become missing."""
    renamed = encode_cells(levels)
    if len(renamed.levels) == len(levels):
        return Labels(labels.codes, renamed.levels, labels.declared)
    return Labels(np.append(renamed.codes, np.int32(-1))[labels.codes], renamed.levels, labels.declared)


def labels_of_numbers(numbers: Numbers) -> Labels:
    values, missing = numbers.values, numbers.missing
    if values.dtype.kind == "f" and (not_numbers := np.isnan(values)).any():
        missing = not_numbers
    distinct, codes = distinct_and_codes(values if missing is None else values[~missing])
    if missing is not None:
        present_codes, codes = codes, np.full(len(values), -1, np.int32)
        codes[~missing] = present_codes
    return Labels(codes, _levels(distinct, numbers.ticks_per_day))


def distinct_and_codes(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """`np.unique` with its inverse as int32, but without sorting the rows where they are many."""
    if len(values) < _SHORT:
        distinct, codes = np.unique(values, return_inverse=True)
        return distinct, codes.astype(np.int32)
    if values.dtype.kind == "b":
        return np.array([False, True]), values.astype(np.int32)
    if values.dtype.kind in "iu":
        low, high = values.min(), values.max()
        if int(high) - int(low) < min(4 * len(values), np.iinfo(values.dtype).max):
            return _by_lookup_table(values, low, int(high) - int(low) + 1)
    distinct = np.unique(values)
    return distinct, np.searchsorted(distinct, values).astype(np.int32)


def _by_lookup_table(values: NDArray[Any], low: Any, span: int) -> tuple[NDArray[Any], NDArray[Any]]:
    offsets = values - low if low else values
    used = np.zeros(span, bool)
    used[offsets] = True
    distinct = np.flatnonzero(used).astype(values.dtype) + low
    if len(distinct) == span:
        return distinct, offsets.astype(np.int32, copy=False)
    return distinct, (np.cumsum(used, dtype=np.int32) - 1)[offsets]


def _levels(distinct: NDArray[Any], ticks_per_day: int) -> tuple[Level, ...]:
    if ticks_per_day:
        times = distinct.astype(np.int64).view(f"M8[{_UNITS[ticks_per_day]}]")
        return tuple(np.datetime_as_string(times, unit="auto").tolist())
    if distinct.dtype.kind != "f":
        return tuple(distinct.tolist())
    if distinct.dtype == np.float32:
        # By way of its shortest spelling, a float32 0.1 is the same level as a float64 0.1.
        distinct = distinct.astype(str).astype(np.float64)
    return tuple(int(level) if level.is_integer() else level for level in distinct.tolist())
