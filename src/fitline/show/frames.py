"""Tables of results, as polars frames that print whole."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import polars as pl

_WHOLE: dict[str, Any] = {"tbl_rows": -1, "tbl_cols": -1, "fmt_str_lengths": 1000, "tbl_width_chars": -1}


class WholeFrame(pl.DataFrame):
    """By default polars hides all but ten rows, which may be the very terms that a reader needs."""

    def __str__(self) -> str:
        with pl.Config(**_WHOLE):
            return super().__str__()

    def _repr_html_(self, **options: Any) -> str:
        with pl.Config(**_WHOLE):
            return super()._repr_html_(**options)


def whole_frame(columns: Mapping[str, Any]) -> pl.DataFrame:
    return WholeFrame(dict(columns), strict=False)


# Text that a spreadsheet would run starts so, unless it is only a signed amount or a dash.
_FORMULA_START = r"^\s*[=+\-@]|^[\t\r]"
_AMOUNT = r"^\s*([+-]\s?\p{Sc}?[\d.,'’ ]*\d[.,]?([eE][+-]?\d+)?\s?[%\p{Sc}]?\**|-+)\s*$"


def kept_as_text(text: pl.Expr) -> pl.Expr:
    """For a CSV file: a leading ' stops a spreadsheet from running the text as a formula."""
    would_run = text.str.contains(_FORMULA_START) & ~text.str.contains(_AMOUNT)
    return pl.when(would_run).then(text.str.replace("^", "'")).otherwise(text)
