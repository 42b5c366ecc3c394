"""Anything a user passes as data, coerced in one place to batches of named columns."""

from fitline.sources.attached import with_columns
from fitline.sources.batch import Batch, Column, Labels, Level, Numbers
from fitline.sources.memory.arrays import from_arrays
from fitline.sources.memory.columns import to_column
from fitline.sources.opening import open_source
from fitline.sources.options import Progress, ReadOptions
from fitline.sources.source import Kind, Role, Source

__all__ = [
    "Batch",
    "Column",
    "Kind",
    "Labels",
    "Level",
    "Numbers",
    "Progress",
    "ReadOptions",
    "Role",
    "Source",
    "from_arrays",
    "open_source",
    "to_column",
    "with_columns",
]
