"""Anything a user passes as data, coerced in one place to batches of named columns."""

from fitline.sources.arrays import from_arrays
from fitline.sources.attached import with_columns
from fitline.sources.batch import Batch, Column, Labels, Level, Numbers
from fitline.sources.dispatch import open_source
from fitline.sources.options import Progress, ReadOptions
from fitline.sources.reader import to_column
from fitline.sources.schema import ColumnType, Kind, Request, Role, Schema
from fitline.sources.source import Source, Wanted

__all__ = [
    "Batch",
    "Column",
    "ColumnType",
    "Kind",
    "Labels",
    "Level",
    "Numbers",
    "Progress",
    "ReadOptions",
    "Request",
    "Role",
    "Schema",
    "Source",
    "Wanted",
    "from_arrays",
    "open_source",
    "to_column",
    "with_columns",
]
