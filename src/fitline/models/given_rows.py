"""The rows that a fit's method works on: the fit's own, or those given as `data=`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from fitline.errors import DataError
from fitline.estimators.result import Result
from fitline.models import new_rows
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.merging import merge
from fitline.moments.reading import require_rereadable
from fitline.moments.summary import same_rows
from fitline.sources import Source


def rows_of(result: Result, data: Any, *, weighted: bool = True) -> FittedRows:
    """`data` is a table or the pair (x, y). None stands for the fit's own rows."""
    if data is None:
        return result.rows()
    source = new_rows.rows_of(result.design, result.named, data)
    if weighted:
        new_rows.require_per_row_options(result.design, source)
    return replace(result.rows(source, weighted=weighted), counted=result.design.counts in source.names)


def own_rows(result: Result, data: Any) -> FittedRows | None:
    """The very rows that were fitted, if they are at hand."""
    if data is None:
        return None if result.source is None else result.rows()
    rows, fitted = rows_of(result, data), result.data
    require_rereadable(rows.source, "To check that data= is what was fitted, this")
    found = rows.fold(fitted.summarise_alike, merge)
    # Rows that the fit dropped need not be there.
    found = replace(found, tally=found.tally._replace(n_dropped=result.n_dropped))
    if not same_rows(fitted, found):
        raise DataError(
            f"data= must hold the very rows that were fitted, but the sums of its {found.tally.n:,} rows differ "
            f"from those of the fit's {result.n:,}."
        )
    return rows


def points(result: Result, at: Any) -> Source | None:
    return None if at is None else new_rows.predictors_of(result.design, result.named, at)
