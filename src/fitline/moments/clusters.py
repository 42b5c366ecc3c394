"""Telling clusters apart across batches and workers, whatever type their labels have in each."""

from __future__ import annotations

import numpy as np

from fitline.kernels.vector import Array
from fitline.sources import Column, Labels, Numbers
from fitline.sources.text.spelling import plain_value

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_TENS = 10 ** np.arange(19, dtype=np.uint64)


def cluster_keys(columns: list[Column]) -> list[Array]:
    """A 64-bit key for each row's cluster, the same in any batch; for two columns, also one for their pairs."""
    keys = [_of_labels(column) if isinstance(column, Labels) else _of_numbers(column) for column in columns]
    # The constant keeps the pair (a, b) from the key of (b, a) where the second key is itself scrambled.
    return keys if len(keys) == 1 else [*keys, _scrambled(_scrambled(keys[0] + _GOLDEN) + keys[1])]


def _of_labels(column: Labels) -> Array:
    codes, places = np.unique(column.codes, return_inverse=True)
    texts = [str(column.levels[code]) if code >= 0 else "?" for code in codes.tolist()]  # "?" is in no fit
    return _of_texts(texts)[places]


def _of_texts(texts: list[str]) -> Array:
    """The sum of a scrambled word for each character and its place; polars' hash differs between its versions.

    But "7" has the key of the number 7, since another batch may hold it as one.
    """
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    ends = np.cumsum(lengths)
    starts = ends - lengths
    characters = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4").astype(np.uint64)
    places = np.repeat(ends - 1, lengths) - np.arange(len(characters))  # from the right
    keys = np.add.reduceat(
        _scrambled(_scrambled(places.view(np.uint64) << np.uint64(21) | characters)), starts
    )

    digits = characters - np.uint64(ord("0"))
    is_whole = (np.maximum.reduceat(digits, starts) <= 9) & (lengths <= len(_TENS))
    is_whole &= (digits[starts] > 0) | (lengths == 1)
    keys[is_whole] = np.add.reduceat(digits * _TENS.take(places, mode="clip"), starts)[is_whole]
    has_mark = np.logical_or.reduceat((characters == ord(".")) | (characters == ord("-")), starts)
    for place in np.flatnonzero(has_mark & (characters[starts] <= ord("9"))).tolist():
        if not isinstance(value := plain_value(texts[place]), str) and str(value) == texts[place]:
            keys[place] = value % 2**64 if isinstance(value, int) else np.float64(value).view(np.uint64)
    return keys


def _of_numbers(column: Numbers) -> Array:
    values = column.values
    if column.ticks_per_day:  # whatever the unit: the day, and the nanosecond within it
        days, ticks = np.divmod(values.astype(np.int64), column.ticks_per_day)
        nanoseconds = ticks * (86_400 * 10**9 // column.ticks_per_day)
        return _scrambled(days.view(np.uint64)) + nanoseconds.view(np.uint64)
    if values.dtype.kind != "f":
        return values.astype(np.uint64)
    if values.dtype == np.float32:  # by way of its shortest spelling, 0.1 is the same at either width
        distinct, places = np.unique(values, return_inverse=True)
        values = np.where(distinct % 1 == 0, distinct, distinct.astype(str).astype(np.float64))[places]
    whole = (np.floor(values) == values) & (np.abs(values) < 2.0**63)
    return np.where(whole, np.where(whole, values, 0).astype(np.int64), values.view(np.int64)).view(np.uint64)


def _scrambled(keys: Array) -> Array:
    keys = (keys ^ (keys >> np.uint64(32))) * _GOLDEN
    return keys ^ (keys >> np.uint64(29))  # type: ignore[no-any-return]
