"""Commands that start from saved models."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from fitline.cli.flags import JSON, LEVEL, OUTPUT, READING, SCALE, refuse_if_given
from fitline.errors import warn

if TYPE_CHECKING:
    import polars as pl

    from fitline.moments.per_row import PerRow
    from fitline.moments.reading import Reading


@click.command(short_help="Add a saved model's predictions to a table.")
@click.argument("model_path", metavar="M.json")
@click.argument("files", metavar="FILE...", nargs=-1)
@click.option(
    "--ahead", type=int, metavar="N", help="In place of FILE, predict the N dates after the last one fitted."
)
@click.option(
    "--interval",
    type=click.Choice(["prediction", "confidence"]),
    help="Add bounds for a new observation, or for the mean.",
)
@LEVEL
@click.option(
    "--weights", metavar="COL", help="The new rows' weights, for a weighted model's prediction interval."
)
@SCALE
@click.option(
    "--unseen",
    type=click.Choice(["raise", "nan"]),
    default="raise",
    help="Refuse a level that was not fitted, or leave its row blank.",
)
@OUTPUT
@JSON
@READING
def predict(model_path: str, files: tuple[str, ...], interval: Any, ahead: int | None, **flags: Any) -> None:
    """Write the rows of FILE with a column `fit` added. Columns are matched by name.

    --interval also adds `lower`, `upper`, and `extrapolated`, which is true outside the range that was fitted.
    """
    from fitline.cli.inputs import opened
    from fitline.cli.tables import check_output, write_table
    from fitline.formula import match_name
    from fitline.inference.forecast import forecast
    from fitline.inference.prediction import NOT_ESTIMABLE, Intervals, Predictions
    from fitline.models.saving import load

    if not interval:
        refuse_if_given("level", "--interval")
    if interval != "prediction":
        refuse_if_given("weights", "--interval prediction")
    if bool(files) == (ahead is not None):
        raise click.UsageError("Give a FILE of rows to predict, or --ahead N, but not both.")
    check_output(flags["output"], flags["as_json"])
    model, ways = load(model_path), {name: flags[name] for name in ("scale", "unseen")}
    if ahead is not None:
        refuse_if_given("weights", "a FILE")
        job = Intervals(model, interval, flags["level"], **ways) if interval else Predictions(model, **ways)
        write_table(iter([forecast(model, job, ahead)]), flags["output"], flags["as_json"], [model_path])
    else:
        with opened(list(files), model.design.plan.input_columns, flags, every_row=True) as source:
            weights = flags["weights"] and match_name(flags["weights"], source.names)
            job = (
                Intervals(model, interval, flags["level"], weights, **ways)
                if interval
                else Predictions(model, **ways)
            )
            write_table(
                rows_with(job.reading(source), job),
                flags["output"],
                flags["as_json"],
                [*source.paths, model_path],
            )
    if job.has_blanks:
        warn(NOT_ESTIMABLE)
    if model.design.response.column is None and not model.is_binary and flags["scale"] != "original":
        click.echo(f"Predictions are on the scale of {model.design.response.text!r}.", err=True)


@click.command(short_help="Read x back from measurements of y, by a saved line or curve.")
@click.argument("model_path", metavar="M.json")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--weights", metavar="COL", help="The measurements' weights, for a weighted model.")
@click.option(
    "--replicates",
    type=int,
    default=1,
    show_default=True,
    help="How many readings each measurement is the mean of.",
)
@LEVEL
@OUTPUT
@JSON
@READING
def calibrate(model_path: str, files: tuple[str, ...], replicates: int, **flags: Any) -> None:
    """Write the rows of FILE with `x` added: the x at which the fit gives each y.

    The measurements are in the column named as the model's response. `lower` and `upper` bound x, and
    `extrapolated` is true outside the standards. A curve adds `status`, which says why an x is missing.
    """
    from fitline.cli.inputs import opened
    from fitline.cli.tables import check_output, write_table
    from fitline.formula import match_name
    from fitline.line.calibration import calibration
    from fitline.models.saving import load

    check_output(flags["output"], flags["as_json"])
    model = load(model_path)
    with opened(list(files), model.design.response.columns, flags, every_row=True) as source:
        weights = flags["weights"] and match_name(flags["weights"], source.names)
        job = calibration(model, flags["level"], replicates, weights)
        write_table(
            rows_with(job.reading(source), job),
            flags["output"],
            flags["as_json"],
            [*source.paths, model_path],
        )


@click.command(short_help="Score a saved model's predictions for other rows.")
@click.argument("model_path", metavar="M.json")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@SCALE
@JSON
@READING
def score(model_path: str, files: tuple[str, ...], scale: Any, as_json: bool, **flags: Any) -> None:
    """Print the RMSE, MAE and R² of the predictions for FILE; for classes, the log loss, AUC and accuracy."""
    from dataclasses import asdict

    import fitline
    from fitline.cli.console import strict_json
    from fitline.cli.inputs import opened

    model = fitline.load(model_path)
    with opened(list(files), model.result.design.plan.columns, flags) as source:
        found = model.score(source, scale=scale)
    click.echo(strict_json(asdict(found)) if as_json else str(found))


@click.command(short_help="Print a saved model's prediction as SQL or a spreadsheet formula.")
@click.argument("model_path", metavar="M.json")
@click.option("--to", "language", type=click.Choice(["sql", "excel"]), required=True)
def export(model_path: str, language: str) -> None:
    """Print the prediction as one expression. A spreadsheet has the predictors in A2, B2 and so on."""
    import fitline

    model = fitline.load(model_path)
    click.echo(model.to_sql() if language == "sql" else model.to_excel())


@click.command(short_help="Combine saved models into the fit of all their rows.")
@click.argument("model_paths", metavar="M.json...", nargs=-1, required=True)
@click.option("--save", metavar="M.json", help="Save the combined model.")
@LEVEL
@JSON
def merge(model_paths: tuple[str, ...], save: str | None, level: float, as_json: bool) -> None:
    """Print the fit of all the rows that the saved models were fitted to. One model is just printed."""
    from fitline.cli.results import rendered
    from fitline.models import kinds, linear, saving

    fits: list[Any] = [kinds.load(path) for path in model_paths]
    model = fits[0] if len(fits) == 1 else linear.merge(fits)
    if save:
        saving.save(model.result, save, model_paths)
    click.echo(rendered(model, {}, level, as_json))


def rows_with(reading: Reading, job: PerRow) -> Iterator[pl.DataFrame]:
    """The source's rows, a batch at a time, with the job's columns added."""
    for frame, batch in reading.source.frames(reading.wanted):
        yield _beside(
            frame, job.named(reading.fill_batch(batch, len(job.COLUMNS), job.fill, job.rows_at_a_time))
        )


def _beside(frame: pl.DataFrame, columns: dict[str, Any]) -> pl.DataFrame:
    """A new column never replaces one of the input's."""
    import polars as pl

    from fitline.sources.arrays import unused_name

    return frame.with_columns(
        pl.Series(unused_name(name, frame.columns), values) for name, values in columns.items()
    )
