"""The columns that Hive, Spark and Arrow keep in the names of folders, as in sales/year=2024/part-0.parquet."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING
from urllib.parse import unquote

if TYPE_CHECKING:
    import polars as pl

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_columns(paths: Sequence[str], mentioned: Collection[str]) -> dict[str, pl.Series]:
    """A value for each path, of each key that all paths have, if it tells them apart or is mentioned."""
    if "=" not in paths[0]:
        return {}
    import polars as pl

    folders = [
        dict(unquote(part).split("=", 1) for part in PurePath(path).parts[:-1] if "=" in part)
        for path in paths
    ]
    expected = {name.casefold() for name in mentioned}
    columns = {}
    for key in folders[0]:
        values = [folder[key] for folder in folders if key in folder]
        if len(values) == len(paths) and (len(set(values)) > 1 or key.casefold() in expected):
            text = pl.Series(key, [None if value == _NULL else value for value in values], pl.String)
            is_whole = all(re.fullmatch(f"-?[0-9]{{1,18}}|{_NULL}", value) for value in values)
            columns[key] = (
                text.cast(pl.Int64)
                if is_whole and text.cast(pl.Int64).n_unique() == text.n_unique()
                else text
            )
    return columns
