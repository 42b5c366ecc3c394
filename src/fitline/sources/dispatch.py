"""Picks the source for whatever a user passes as data."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Unpack

from fitline.errors import DataError
from fitline.sources.frames import as_table, length_of, unique_names
from fitline.sources.memory.columns import is_instance
from fitline.sources.options import FileRequest, Progress, ReadOptions, check_options
from fitline.sources.partitioned import Partitioned, is_dask
from fitline.sources.source import Source
from fitline.sources.stream import Stream
from fitline.sources.tables import Query, Tables, arrow_stream


def open_source(
    data: Any,
    *,
    mentioned: Collection[str] = (),
    progress: Progress | None = None,
    every_row: bool = False,
    **options: Unpack[ReadOptions],
) -> Source:
    """Opens data for reading. `mentioned` holds names that the caller expects, which tell a file's header.

    With `every_row`, a file's blank rows and totals stay, with no values, so that results line up with it.
    """
    if isinstance(data, Source):
        check_options(options, are_files=True)
        return data
    if _is_path(data) or (isinstance(data, list | tuple) and data and all(map(_is_path, data))):
        from fitline.sources.files.paths import Files

        check_options(options, are_files=True)
        return Files(
            [data] if _is_path(data) else data, FileRequest(tuple(mentioned), options, every_row), progress
        )
    if options:
        check_options(options, is_dask=is_dask(data))
    if (table := as_table(data, options)) is not None:
        return table
    if is_dask(data) and hasattr(data, "columns") and data.ndim == 2:
        return Partitioned([(unique_names(data.columns), data)], options)
    if isinstance(data, list | tuple) and data and all(map(_is_record, data)):
        keys = dict.fromkeys(key for record in data for key in record)
        return open_source({key: [record.get(key) for record in data] for key in keys}, **options)
    stream = _stream(data, options)
    stream.progress = progress
    return stream


def _is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _is_record(row: object) -> bool:
    return isinstance(row, Mapping) and all(length_of(value, key) is None for key, value in row.items())


def _stream(data: Any, options: ReadOptions) -> Stream:
    if is_instance(data, "narwhals", "DataFrame", "LazyFrame"):
        data = data.to_native()
    if as_table(data) is not None:
        return Tables([data], options)
    if is_instance(data, "polars", "LazyFrame"):
        return Query(lambda: data, options)
    is_array = hasattr(data, "__array__") and not hasattr(data, "columns")
    if hasattr(data, "__arrow_c_stream__") and not is_array:
        return arrow_stream(data, options)
    if hasattr(data, "read"):
        raise DataError("data is an open file. Pass its path instead.")
    if isinstance(data, Iterable) and not is_array and not isinstance(data, bytes):
        return Tables(data, options)
    raise DataError(
        f"Cannot read data of type {type(data).__name__}, which has no named columns. Pass a path, a dict of "
        "columns, a data frame or an iterable of them; or give arrays without a formula, as in fit(x, y)."
    )
