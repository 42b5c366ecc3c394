"""Picks the source for whatever a user passes as data."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Unpack

from fitline.errors import DataError
from fitline.sources.memory import as_table
from fitline.sources.options import Progress, ReadOptions, check_options
from fitline.sources.source import Source


def open_source(
    data: Any,
    *,
    mentioned: Collection[str] = (),
    progress: Progress | None = None,
    **options: Unpack[ReadOptions],
) -> Source:
    """Opens data for reading. `mentioned` holds names that the caller expects, which tell a file's header."""
    if options:
        check_options(options)
    if isinstance(data, Source):
        return data
    if (table := as_table(data, options)) is not None:
        return table
    raise DataError(f"Cannot read data of type {type(data).__name__}.")
