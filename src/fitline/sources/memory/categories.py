"""What pandas notes beside an Arrow table, and polars does not read: its index, and its categoricals' order."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from fitline.errors import DataError
from fitline.sources.batch import Labels, Level
from fitline.sources.memory.columns import as_labels, store
from fitline.sources.memory.labels import encode_cells


class PandasNotes(NamedTuple):
    row_labels: frozenset[str] = frozenset()
    categoricals: frozenset[str] = frozenset()


def pandas_notes(text: str | bytes | None) -> PandasNotes:
    try:
        notes, _ = json.JSONDecoder().raw_decode(
            text.decode("latin-1") if isinstance(text, bytes) else text or ""
        )
        return PandasNotes(
            frozenset(name for name in notes["index_columns"] if isinstance(name, str)),
            frozenset(c["field_name"] for c in notes["columns"] if c["pandas_type"] == "categorical"),
        )
    except (ValueError, TypeError, KeyError, RecursionError):
        return PandasNotes()


def notes_of_file(path: Path) -> PandasNotes:
    with path.open("rb") as file:
        start = file.read(16)
        if not start.startswith(b"PAR1"):
            # An IPC file opens with its schema, after the schema's length.
            length = start[12:] if start.startswith(b"ARROW1") else start[4:8]
            schema = file.read(min(int.from_bytes(length, "little"), 1 << 26))
            found = re.search(rb'\{"index_columns"', schema)
            return pandas_notes(schema[found.start() :] if found else None)
    import polars as pl

    return pandas_notes(pl.read_parquet_metadata(path).get("pandas"))


def order_in_file(path: Path, name: str, is_pandas: bool) -> Sequence[Level | None] | None:
    """A dictionary column's values, if their order was chosen. Only pyarrow can tell."""
    if find_spec("pyarrow") is None:
        if is_pandas:
            raise DataError(f"Reading the order of the categories in {name!r} needs: pip install pyarrow")
        return None
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pa.memory_map(str(path)) as file:
            start = file.read_at(6, 0)
            if start.startswith(b"PAR1"):
                column = next(pq.ParquetFile(file).iter_batches(1, columns=[name])).column(0)
            elif start == b"ARROW1":
                column = pa.ipc.open_file(file).get_batch(0).column(name)
            else:
                column = pa.ipc.open_stream(file).read_next_batch().column(name)
            is_chosen = pa.types.is_dictionary(column.type) and (is_pandas or column.type.ordered)
            return as_labels(store(column.dictionary, name)).to_list() if is_chosen else None
    except (pa.ArrowException, StopIteration, ValueError):  # it has no rows, or polars will name the damage
        return None


def as_categories(values: Any, name: str, order: Sequence[Level | None] | None) -> Labels:
    labels = as_labels(store(values, name))
    if order is None:
        return labels
    ordered = encode_cells([*order, *labels.levels, None])
    return Labels(ordered.codes[len(order) :][labels.codes], ordered.levels, declared=True)
