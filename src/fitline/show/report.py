"""One self-contained HTML page about a fit, to hand to a colleague."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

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
from fitline.show.curve_plot import CurvePlot, interval_kinds, widest_predictions
from fitline.show.diagnostic_plots import TITLES, plot_diagnostics
from fitline.show.explorer import explorer_values
from fitline.show.html import render, summary_values
from fitline.show.lines import line_equation
from fitline.show.plot import panel_columns, panels_caption, plot
from fitline.show.plot_data.binned_scatter import Cloud
from fitline.show.plot_data.curves import Curves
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

# With a palette, a picture takes a third of the bytes.
PALETTE = 255
# A crowded picture is drawn coarser until it is this small. Sixteen panels then take 1.6 MB in base 64.
BYTES_PER_SQUARE_INCH = 5400
RESOLUTIONS = (170, 130, 100, 72)


class Picture(NamedTuple):
    png: str  # in base 64
    description: str


def write_report(
    fit: Result, rows: FittedRows | None, path: str | os.PathLike[str], options: PlotOptions
) -> None:
    inputs = [file for source in (fit.source, rows and rows.source) if source for file in source.paths]
    with whole_file(path, inputs=inputs) as target, figures.headless():
        target.write_text(_page(fit, rows, options), encoding="utf-8", errors="replace")


def _page(fit: Result, rows: FittedRows | None, options: PlotOptions) -> str:
    curves, omitted = None if fit.penalty_search else Curves.of(fit), []
    cloud = curves.cloud(rows) if curves and rows else None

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

    page: dict[str, Any] = dict.fromkeys(("diagnostics", "checks", "steps", "explorer"))
    page["other_lines"] = list(_other_lines(fit, options))
    page["predictions"] = options.at and _predictions(fit, options.at, options.level)
    page["pictures"] = part("The plot", lambda: _pictures(fit, rows, curves, cloud, options))
    if rows is None:
        omitted.append("The points, checks and diagnostic plots need the rows, which were not at hand.")
    else:
        page["diagnostics"] = part("The diagnostic plots", lambda: _diagnostics(fit, rows))
    page["checks"] = rows and part("The checks", lambda: check(fit, rows))
    page["steps"] = part("The worked steps", lambda: explain(fit, rows).steps)
    page["explorer"] = (line := plain_line(fit)) and explorer_values(line, cloud, options.level)
    return render(
        "report.html",
        **page,
        formula=fit.formula,
        summary=summary_values(fit, options.level),
        sentence=in_words(fit, options.level),
        caption=panels_caption(fit) if panel_columns(fit) else "",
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


def _predictions(fit: Result, at: Source, level: float) -> list[list[str]]:
    """The header, and a row for each point."""
    predictions = widest_predictions(fit, level)
    reading, kinds = predictions.reading(at), interval_kinds(fit)
    header = [*reading.wanted, "fit"] + (
        [f"{100 * level:g}% {kinds[-1]} interval from", "to"] if kinds else []
    )
    points = [
        row
        for batch in at.batches(reading.wanted)
        for row in zip(*map(_cells, batch.columns.values()), strict=True)
    ]
    answers = predictions.of(at)[:3].T.tolist()
    return [header, *([*point, *map(cell_text, own)] for point, own in zip(points, answers, strict=True))]


def _cells(column: Column) -> list[str]:
    if isinstance(column, Labels):
        return [str(column.levels[code]) if code >= 0 else "" for code in column.codes.tolist()]
    values = as_floats(column)
    if column.ticks_per_day:
        return np.datetime_as_string(np.round(values * 86400).astype("datetime64[s]"), "auto").tolist()  # type: ignore[no-any-return]
    return [f"{value:.15g}" for value in values.tolist()]


def _pictures(
    fit: Result, rows: FittedRows | None, curves: Curves | None, cloud: Cloud | None, options: PlotOptions
) -> list[Picture]:
    if fit.penalty_search is not None:
        axes = _panels(1 if fit.penalty_search.errors is None else 2)
        plot(fit, rows, axes, replace(options, at=None))
        return [_picture(ax, f"{ax.get_ylabel()} against the penalty") for ax in axes]
    if columns := panel_columns(fit):
        axes = _panels(len(columns))
        plot(fit, rows, axes, replace(options, at=None))
        return [
            _picture(ax, f"Added-variable plot of {fit.names[j]}")
            for ax, j in zip(axes, columns, strict=True)
        ]
    ax = figures.new_axes(1)[0]
    if curves is None:
        plot(fit, rows, ax, replace(options, at=None))
    else:
        CurvePlot(curves, cloud, options).draw(ax)
    return [_picture(ax, f"{ax.get_ylabel()} against {ax.get_xlabel()}, with the fit")]


def _diagnostics(fit: Result, rows: FittedRows) -> list[Picture]:
    return list(map(_picture, plot_diagnostics(fit, rows, _panels(len(TITLES))), TITLES))


def _panels(count: int) -> list[Axes]:
    """Each is a figure of its own, so that a narrow screen can stack them."""
    return [figures.new_axes(1, size=figures.PANEL)[0] for _ in range(count)]


def _picture(ax: Axes, description: str) -> Picture:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    figure = ax.get_figure(root=True)
    assert figure is not None
    for dpi in RESOLUTIONS:
        figure.set_dpi(dpi)
        pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
        png = io.BytesIO()
        Image.frombytes("RGBA", size, pixels).convert("RGB").quantize(PALETTE).save(png, "png")
        if png.tell() <= BYTES_PER_SQUARE_INCH * figure.get_size_inches().prod():
            break
    return Picture(base64.b64encode(png.getvalue()).decode(), description)
