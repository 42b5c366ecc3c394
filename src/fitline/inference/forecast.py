"""Predictions for the dates or years that follow a fit's own."""

from __future__ import annotations

import numpy as np
import polars as pl

from fitline.errors import DataError, FitlineError
from fitline.estimators.result import Result
from fitline.inference.prediction import Predictions
from fitline.inference.scenarios import column_range
from fitline.kernels.vector import Array
from fitline.moments.levels import listed
from fitline.moments.timeline import dates_ahead
from fitline.sources import open_source
from fitline.sources.arrays import unused_name

MOST_AHEAD = 100_000
LARGEST_TIME = 1e9  # beyond this, a transform's rounding could hide which whole number was last


def forecast(result: Result, job: Predictions, count: int) -> pl.DataFrame:
    """The next `count` times, beside the job's columns for them."""
    name, following = _times_ahead(result, count)
    times = {name: following}
    values = job.reading(open_source(times)).per_row(len(job.COLUMNS), job.fill, job.rows_at_a_time)
    return pl.DataFrame(
        times | {unused_name(own, [name]): column for own, column in job.named(values).items()}
    )


def _times_ahead(result: Result, count: int) -> tuple[str, Array]:
    design, names = result.design, result.design.plan.input_columns
    if not 1 <= count <= MOST_AHEAD:
        raise DataError(f"The number of steps ahead must be from 1 to {MOST_AHEAD:,}, not {count:,}.")
    if design.time_column is not None:
        return names[0], dates_ahead(design.latest, names[0], count)
    if (
        list(design.predictor_roles.values()) != ["number"]
        or design.plan.factors
        or not result.data.has_ranges
    ):
        raise FitlineError(
            "To predict ahead, a model's only predictor must be a column of dates, as in y ~ date + month(date), or "
            f"of whole numbers, such as years. This one needs {listed(names) or 'no columns'}: give a file of rows "
            "to predict."
        )
    ends = np.array(column_range(result, names[0]))
    if not (np.abs(ends) < LARGEST_TIME).all() or not np.allclose(ends, ends.round(), rtol=0, atol=1e-5):
        raise DataError(
            f"{names[0]!r} runs from {ends[0]:g} to {ends[1]:g}, which is no count of years or periods. Give a file "
            "of the values to predict."
        )
    return names[0], round(ends[1]) + np.arange(1, count + 1)
