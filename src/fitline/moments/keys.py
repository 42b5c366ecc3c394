"""Numbering rows by their keys, in the keys' order with a missing key last."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from fitline.forking import require_polars
from fitline.kernels.numbering import hash_keys, number_keys
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.sources import Column, Labels, Level, Numbers
from fitline.sources.memory.labels import TICKS_PER_DAY

# Keys at a time, which stay in the cache between two looks at them.
PIECE = 1 << 17
# Fewer are quicker to sort.
FEW_ROWS = 1 << 14


class Numbered(NamedTuple):
    codes: Array  # int32, a row of `keys` for each row of the data
    keys: pl.DataFrame  # distinct and sorted


def numbered(columns: Sequence[Column | pl.Series], threaded: bool = True) -> Numbered:
    return _combined([_of_column(column, threaded) for column in columns], threaded)


def _combined(parts: Sequence[tuple[Array, pl.Series]], threaded: bool) -> Numbered:
    codes, keys = parts[0][0], [parts[0][1]]
    for more_codes, more in parts[1:]:
        count = max(len(more), 1)
        pairs, codes = distinct_values(codes.astype(np.int64) * count + more_codes, threaded)
        keys = [*(key.gather(pairs // count) for key in keys), more.gather(pairs % count)]
    return Numbered(codes, pl.DataFrame({str(place): key for place, key in enumerate(keys)}))


def distinct_values(values: Array, threaded: bool) -> tuple[Array, Array]:
    """The sorted distinct values and each row's place among them, by direct addressing where that is cheap."""
    count = len(values)
    if count < FEW_ROWS:
        distinct, codes = np.unique(values, return_inverse=True)
        return distinct, codes.astype(np.int32)
    if np.can_cast(values.dtype, np.int64):
        least, most = fold_range(
            count,
            lambda start, stop: (int(values[start:stop].min()), int(values[start:stop].max())),
            lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
            fewest=PIECE, most=PIECE, threaded=threaded,
        )  # fmt: skip
        if most - least < min(4 * count, 2**31):
            codes, seen = np.empty(count, np.int32), np.zeros(most - least + 1, np.uint8)

            def number(start: int, stop: int) -> None:
                number_keys(values[start:stop], least, codes[start:stop], seen)

            fold_range(count, number, lambda *_: None, fewest=PIECE, most=PIECE, threaded=threaded)
            distinct = (np.flatnonzero(seen) + least).astype(values.dtype)
            if len(distinct) < len(seen):
                codes = _looked_up(np.cumsum(seen, dtype=np.int32) - 1, codes, threaded)
            return distinct, codes
    # Adding 0 turns -0.0 into 0.0.
    codes, firsts = hash_keys((values + np.float64(0)).view(np.int64) if values.dtype.kind == "f" else values)
    distinct, ranks = np.unique(values[firsts], return_inverse=True)
    return distinct, _looked_up(ranks.astype(np.int32), codes, threaded)


def _looked_up(table: Array, codes: Array, threaded: bool) -> Array:
    """`table[codes]`, where -1 is the last place."""
    found = np.empty(len(codes), np.int32)

    def look_up(start: int, stop: int) -> None:
        table.take(codes[start:stop], out=found[start:stop], mode="wrap")

    fold_range(len(codes), look_up, lambda *_: None, fewest=PIECE, most=PIECE, threaded=threaded)
    return found


def _of_column(column: Column | pl.Series, threaded: bool) -> tuple[Array, pl.Series]:
    if isinstance(column, pl.Series):
        return _of_series(column, threaded)
    if isinstance(column, Labels):
        used, codes = distinct_values(column.codes, threaded)
        levels = (*column.levels, None)
        ranks, keys = _of_series(_series_of_levels([levels[code] for code in used.tolist()]), threaded)
        return _looked_up(ranks, codes, threaded), keys
    values, missing = column.values, column.missing
    if values.dtype.kind == "f":
        missing = np.isnan(values)
    if missing is None or not missing.any():
        distinct, codes = distinct_values(values, threaded)
        return codes, series_of_numbers(distinct, column.ticks_per_day)
    require_polars()
    codes = np.empty(len(values), np.int32)
    distinct, codes[~missing] = distinct_values(values[~missing], threaded)
    codes[missing] = len(distinct)
    return codes, series_of_numbers(distinct, column.ticks_per_day).extend_constant(None, 1)


def _series_of_levels(levels: list[Level | None]) -> pl.Series:
    types = set(map(type, levels)) - {type(None)}
    if str in types and len(types) > 1:
        levels = [None if level is None else str(level) for level in levels]
    return pl.Series(levels, strict=False)


def series_of_numbers(values: Array, ticks_per_day: int) -> pl.Series:
    if not ticks_per_day:
        return pl.Series(values)
    unit = next(unit for unit, ticks in TICKS_PER_DAY.items() if ticks == ticks_per_day)
    times = values.astype(np.int64).view(f"M8[{unit}]")
    return pl.Series(times.astype("M8[ms]") if unit == "s" else times)


def _of_series(series: pl.Series, threaded: bool) -> tuple[Array, pl.Series]:
    if series.null_count() == len(series):
        return np.zeros(len(series), np.int32), series.head(1)
    if series.dtype == pl.Int64 and not series.has_nulls():
        return _of_column(Numbers(series.to_numpy()), threaded)
    require_polars()
    if len(series) >= FEW_ROWS:
        # Hashing and then checking for a collision is several times quicker than polars' own ways.
        hashes = np.empty(len(series), np.uint64)

        def hash_piece(start: int, stop: int) -> None:
            hashes[start:stop] = series[start:stop].hash().to_numpy()

        fold_range(len(series), hash_piece, lambda *_: None, fewest=PIECE, most=PIECE, threaded=threaded)
        codes, firsts = hash_keys(hashes.view(np.int64))
        keys = series.gather(firsts)

        def agree(start: int, stop: int) -> bool:
            return keys.gather(pl.Series(codes[start:stop].view(np.uint32))).equals(series[start:stop])

        if fold_range(len(codes), agree, operator.and_, fewest=PIECE, most=PIECE, threaded=threaded):
            order = keys.arg_sort(nulls_last=True)
            return _looked_up(order.arg_sort().cast(pl.Int32).to_numpy(), codes, threaded), keys.gather(order)
    keys = series.unique().sort(nulls_last=True)
    return places_among(keys.to_frame("0"), series.to_frame("0")), keys


def united(parts: Sequence[pl.DataFrame]) -> tuple[pl.DataFrame, list[Array]]:
    """All the distinct keys, and where each part's are among them."""
    require_polars()
    codes, keys = numbered(pl.concat(parts, how="vertical_relaxed").get_columns(), threaded=False)
    return keys, np.split(codes, np.cumsum([len(part) for part in parts])[:-1])


def places_among(known: pl.DataFrame, keys: pl.DataFrame) -> Array:
    """Where each of `keys` is among the `known` ones, or -1."""
    require_polars()
    found = keys.cast(known.schema).join(
        known.with_row_index("place"), known.columns, "left", nulls_equal=True, maintain_order="left"
    )
    return found["place"].cast(pl.Int32).fill_null(-1).to_numpy(writable=True)
