"""The table that the many-fit verbs give: the keys, and then each fit's results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import polars as pl

from fitline.errors import FitlineError
from fitline.kernels.vector import Array
from fitline.many.fits import STATUSES
from fitline.sources import Source
from fitline.sources.memory.columns import is_instance
from fitline.sources.memory.frames import as_frame

if TYPE_CHECKING:
    import pandas as pd

# A pandas frame if the data was pandas, and otherwise a polars frame.
Frame: TypeAlias = "pl.DataFrame | pd.DataFrame"


def refuse_clashes(keys: list[str], results: Sequence[str]) -> None:
    for name, count in Counter([*keys, *results]).items():
        if count > 1:
            raise FitlineError(
                f"The result would have two columns named {name!r}. Rename that key, or give it once."
            )


def result_table(
    source: Source, keys: list[tuple[str, Any]], columns: Mapping[str, Array], *, per_row: bool
) -> Frame:
    refuse_clashes([name for name, _ in keys], list(columns))
    status = columns["status"]
    if not is_instance(source.table({}, per_row=False), "pandas", "DataFrame"):
        frame = as_frame(dict(keys))
        labelled = pl.Series(status).cat.to(pl.Enum(STATUSES))
        return source.table({**frame.to_dict(), **columns, "status": labelled}, per_row=per_row)
    import pandas as pd

    labels = pd.Categorical.from_codes(status.view(np.int8), STATUSES, validate=False)
    return source.table({**dict(keys), **columns, "status": labels}, per_row=per_row)


def stacked(tables: list[Frame]) -> Frame:
    if isinstance(tables[0], pl.DataFrame):
        return pl.concat(tables)
    import pandas as pd

    return pd.concat(tables)
