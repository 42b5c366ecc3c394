"""The table that the many-fit verbs give: the keys, and then each fit's results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from fitline.errors import FitlineError
from fitline.kernels.vector import Array
from fitline.moments.reading import CACHED_ROWS
from fitline.sources import Source
from fitline.sources.frames import as_frame
from fitline.sources.memory.columns import is_instance

if TYPE_CHECKING:
    import pandas as pd

# A pandas frame if the data was pandas, and otherwise a polars frame.
Frame: TypeAlias = "pl.DataFrame | pd.DataFrame"

# The kernel's outcomes in their order, and then those that are decided later.
STATUSES = (
    "ok", "collinear", "missing level", "no baseline", "no variation", "too few rows", "invalid value",
    "imprecise", "no robust error",
)  # fmt: skip
FIXED_COLUMNS = ("n", "r2", "sigma", "status")


class Statuses(NamedTuple):
    codes: Array
    labels: tuple[str, ...] = STATUSES


class Estimates(NamedTuple):
    """Each array has a fit along its last axis."""

    names: Sequence[str]
    coef: Array
    stderr: Array
    n: Array
    df: Array | None
    r2: Array
    sigma: Array
    status: Statuses

    def columns(self, p_values: bool) -> dict[str, Any]:
        parts = {"coef": self.coef, "se": self.stderr}
        if p_values and self.df is not None:
            from scipy import special

            with np.errstate(all="ignore"):
                parts["t"] = self.coef / self.stderr
            parts["p"] = 2 * special.stdtr(self.df, -np.abs(parts["t"]))
        terms = {
            f"{kind}_{name}": values
            for kind, rows in parts.items()
            for name, values in zip(self.names, rows, strict=True)
        }
        return {"n": self.n, **terms, "r2": self.r2, "sigma": self.sigma, "status": self.status}


def refuse_clashes(keys: list[str], results: Sequence[str]) -> None:
    for name, count in Counter([*keys, *results]).items():
        if count > 1:
            raise FitlineError(
                f"The result would have two columns named {name!r}. Rename that key, or give it once."
            )


def result_table(
    source: Source, keys: list[tuple[str, Any]], columns: Mapping[str, Any], *, per_row: bool
) -> Frame:
    refuse_clashes([name for name, _ in keys], list(columns))
    codes, labels = columns["status"]
    if is_instance(source.table({}, per_row=False), "pandas", "DataFrame"):
        import pandas as pd

        status = pd.Categorical.from_codes(codes, labels, validate=False)
        return source.table({**dict(keys), **columns, "status": status}, per_row=per_row)
    return source.table(
        {**as_frame(dict(keys)).to_dict(), **columns, "status": _enum(codes, labels)}, per_row=per_row
    )


def _enum(codes: Array, labels: Sequence[str]) -> pl.Series:
    kind, codes = pl.Enum(labels), codes.astype(np.min_scalar_type(len(labels)), copy=False)
    if len(codes) < CACHED_ROWS:
        return pl.Series(codes).cat.to(kind)
    # polars checks each code that it is given, which is slow, so it is not given a closing run of "ok".
    head = pl.Series(codes[: np.flatnonzero(codes != 0).max(initial=-1) + 1]).cat.to(kind)
    return head.extend_constant(labels[0], len(codes) - len(head)).rechunk()


def stacked(tables: list[Frame]) -> Frame:
    if isinstance(tables[0], pl.DataFrame):
        return pl.concat(tables)
    import pandas as pd

    return pd.concat(tables)
