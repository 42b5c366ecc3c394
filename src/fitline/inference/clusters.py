"""Telling clusters apart across batches, whatever type their labels have."""

from __future__ import annotations

import numpy as np

from fitline.kernels.vector import Array
from fitline.sources import Column, Labels

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def cluster_keys(columns: list[Column]) -> list[Array]:
    """A 64-bit key for each row's cluster, the same in any batch; for two columns, also one for their pairs."""
    keys = list(map(_keys, columns))
    return keys if len(keys) == 1 else [*keys, _scrambled(_scrambled(keys[0]) + keys[1])]


def _keys(column: Column) -> Array:
    if isinstance(column, Labels):
        import polars as pl

        codes, places = np.unique(column.codes, return_inverse=True)
        return (
            pl.Series([str(column.levels[code]) for code in codes.tolist()], dtype=pl.String)
            .hash()
            .to_numpy()[places]
        )
    if column.values.dtype.kind != "f":
        return column.values.astype(np.uint64)
    # A file's batches may hold the same whole number as an integer or as a float.
    values = column.values.astype(np.float64)
    whole = (np.floor(values) == values) & (np.abs(values) < 2.0**63)
    return np.where(whole, np.where(whole, values, 0).astype(np.int64), values.view(np.int64)).view(np.uint64)


def _scrambled(keys: Array) -> Array:
    keys = (keys ^ (keys >> np.uint64(32))) * _GOLDEN
    return keys ^ (keys >> np.uint64(29))  # type: ignore[no-any-return]
