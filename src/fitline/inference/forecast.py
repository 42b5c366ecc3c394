"""Predictions for the dates that follow a fit's own."""

from __future__ import annotations

import polars as pl

from fitline.errors import FitlineError
from fitline.estimators.result import Result
from fitline.inference.prediction import Predictions
from fitline.moments.levels import listed
from fitline.moments.timeline import dates_ahead
from fitline.sources import open_source
from fitline.sources.memory.arrays import unused_name


def forecast(result: Result, job: Predictions, count: int) -> pl.DataFrame:
    """The next `count` dates, beside the job's columns for them."""
    design = result.design
    if (name := design.time_column) is None:
        raise FitlineError(
            "To predict ahead, a model's only predictor must be a column of dates, as in y ~ date + month(date). "
            f"This one needs {listed(design.plan.input_columns) or 'no columns'}: give a file of rows to predict."
        )
    dates = {name: dates_ahead(design.latest, name, count)}
    values = job.reading(open_source(dates)).per_row(len(job.COLUMNS), job.fill, job.rows_at_a_time)
    return pl.DataFrame(
        dates | {unused_name(own, [name]): column for own, column in job.named(values).items()}
    )
