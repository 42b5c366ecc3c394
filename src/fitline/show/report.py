"""One self-contained HTML page about a fit, to hand to a colleague."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fitline.errors import DataError, FitlineError, Unsupported
from fitline.estimators.result import Result
from fitline.inference.checks import check
from fitline.line.deming import deming
from fitline.line.straight import figures_of, plain_line, require_line
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.rows import as_floats
from fitline.moments.textbook import as_float
from fitline.output import whole_file
from fitline.show import figures
from fitline.show.box import box_values, date_text
from fitline.show.curve_plot import widest_predictions
from fitline.show.diagnostic_plots import TITLES, plot_diagnostics
from fitline.show.digits import with_interval
from fitline.show.explorer import explorer_values
from fitline.show.html import render, summary_values
from fitline.show.images import Image, image_of
from fitline.show.lines import line_equation
from fitline.show.plot import picture_of, plot, shows_path
from fitline.show.plot_data.curves import Curves, whole_curves
from fitline.show.plot_data.observed import observed
from fitline.show.plot_data.predictors import Predictor, survey_of
from fitline.show.plot_options import PlotOptions
from fitline.show.sentence import in_words
from fitline.show.steps import explain
from fitline.show.steps.document import Name
from fitline.show.steps.maths import as_html, split_outside_brackets
from fitline.show.text import cell_text
from fitline.sources import Column, Labels, Source

if TYPE_CHECKING:
    from matplotlib.axes import Axes

T = TypeVar("T")


def write_report(
    fit: Result, rows: FittedRows | None, path: str | os.PathLike[str], options: PlotOptions
) -> None:
    inputs = [file for source in (fit.source, rows and rows.source) if source for file in source.paths]
    with whole_file(path, inputs=inputs) as target, figures.headless(), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "(Glyph .* missing|Matplotlib currently does not support)"
        )  # see images.py
        target.write_text(_page(fit, rows, options), encoding="utf-8", errors="replace")


def _page(fit: Result, rows: FittedRows | None, options: PlotOptions) -> str:
    omitted = []

    def part(name: str, make: Callable[[], T]) -> T | None:
        """A part that this fit cannot have is left out. The page says why, unless no fit of its kind has it."""
        try:
            return make()
        except DataError:
            raise
        except Unsupported:
            return None
        except FitlineError as reason:
            omitted.append(f"{name}: {reason}")
            return None

    page: dict[str, Any] = dict.fromkeys(("diagnostics", "explorer", "box"))
    page["other_lines"] = list(_other_lines(fit, options))
    page["predictions"] = options.at and _predictions(fit, options.at, options)
    # Options that the plot cannot follow are refused, rather than left out.
    is_plain = options == PlotOptions(at=options.at, level=options.level) or rows is None
    draw = partial(_plot, fit, rows, options)
    page["pictures"], page["caption"] = (part("The plot", draw) if is_plain else draw()) or ([], "")
    if fit.design.plan.input_columns:
        page["box"] = part("The prediction box", lambda: box_values(fit, survey_of(fit, rows), options.level))
    if rows is None:
        omitted.append("The points, checks and diagnostic plots need the rows, which were not at hand.")
    else:
        page["diagnostics"] = part("The diagnostic plots", lambda: _diagnostics(fit, rows))
    page["checks"] = rows and part("The checks", lambda: check(fit, rows))
    page["steps"] = part("The worked steps", lambda: explain(fit, rows, level=options.level).steps)
    if line := plain_line(fit):
        curves = Curves(line, Predictor(line.design.variables[0]))
        page["explorer"] = explorer_values(
            line, None if rows is None else observed([curves], rows)[0].scatter
        )
    return render(
        "report.html",
        **page,
        formula=fit.formula,
        summary=summary_values(fit, options.level),
        sentence=in_words(fit, options.level),
        has_effects=bool(fit.design.plan.absorbed),
        has_rows=rows is not None,
        omitted=omitted,
        is_name=lambda text: isinstance(text, Name),
        sides=lambda formula: [as_html(side) for side in split_outside_brackets(formula, "=≈")],
    )


def _other_lines(fit: Any, options: PlotOptions) -> Iterator[str]:
    if options.both:
        require_line(fit, "The line of x on y")
        line, (x, y) = figures_of(fit), (variable.text for variable in fit.design.variables)
        if line.var_y:
            slope = line.cov / line.var_y
            equation = line_equation(x, as_float(line.mean_x - slope * line.mean_y), as_float(slope), y)
            yield f"The line of {x} on {y} is {equation}."
    if options.deming is not None:
        require_line(fit, "Deming regression")
        own = deming(fit, options.deming, options.level, None)
        equation = line_equation(own.y, own.intercept, own.slope, own.x)
        yield f"Deming's line, for var({own.y} error) / var({own.x} error) = {own.ratio:g}, is {equation}."


def _predictions(fit: Result, at: Source, options: PlotOptions) -> list[list[str]]:
    """The header, and a row for each point."""
    predictions, kind = widest_predictions(fit, options)
    reading, names = predictions.reading(at), [f"fit[{label}]" for label in fit.parts()] or ["fit"]
    ends = [f"{100 * options.level:g}% {kind} interval from", "to"] if kind else []
    header = [*reading.wanted, *(cell for name in names for cell in (name, *ends))]
    points = [
        row
        for batch in at.batches(reading.wanted)
        for row in zip(*map(_cells, batch.columns.values()), strict=True)
    ]
    answers = predictions.of(at)[: len(names) * (1 + len(ends))].T.reshape(len(points), len(names), -1)

    def written(own: list[float]) -> list[str]:
        if fit.design.is_date(fit.design.response):
            return ["" if np.isnan(days) else date_text(days, "m") for days in own]
        return (
            with_interval(own[0], own[1], own[2], least=6)
            if kind and np.isfinite(own).all()
            else list(map(cell_text, own))
        )

    cells = ([cell for own in row for cell in written(own)] for row in answers.tolist())
    return [header, *([*point, *own] for point, own in zip(points, cells, strict=True))]


def _cells(column: Column) -> list[str]:
    if isinstance(column, Labels):
        return [str(column.levels[code]) if code >= 0 else "" for code in column.codes.tolist()]
    values = as_floats(column)
    if column.ticks_per_day:
        return np.datetime_as_string(np.round(values * 86400).astype("datetime64[s]"), "auto").tolist()  # type: ignore[no-any-return]
    return [f"{value:.15g}" for value in values.tolist()]


def _plot(fit: Result, rows: FittedRows | None, options: PlotOptions) -> tuple[list[Image], str]:
    """The pictures and their caption. Where they cannot mark the predictions, the table still has them."""
    unmarked, caption = replace(options, at=None), ""
    if shows_path(fit, options):
        axes = _panels(1 if fit.penalty_search and fit.penalty_search.errors is None else 2)
        plot(fit, rows, axes, unmarked)
    else:
        can_mark = (
            options.at
            and options.kind in ("auto", "effects")
            and whole_curves(fit, partial(survey_of, fit, rows))
        )
        panels, caption = picture_of(fit, rows, options if can_mark else unmarked)
        axes = _panels(len(panels))
        for draw, ax in zip(panels, axes, strict=True):
            draw(ax)
    names = (" against ".join(filter(None, (ax.get_ylabel(), ax.get_xlabel()))) for ax in axes)
    return list(map(image_of, axes, names)), caption


def _diagnostics(fit: Result, rows: FittedRows) -> list[Image]:
    return list(map(image_of, plot_diagnostics(fit, rows, _panels(len(TITLES))), TITLES))


def _panels(count: int) -> list[Axes]:
    """Each is a figure of its own, so that a narrow screen can stack them."""
    return [figures.new_axes(1, size=figures.PANEL if count > 1 else None)[0] for _ in range(count)]
