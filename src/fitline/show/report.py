"""One self-contained HTML page about a fit, to hand to a colleague."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from fitline.errors import DataError, FitlineError
from fitline.inference.checks import check
from fitline.inference.estimates import Estimates
from fitline.inference.fitted_rows import FittedRows
from fitline.inference.linear import LinearResults
from fitline.line.straight import is_plain_line
from fitline.output import whole_file
from fitline.show import figures
from fitline.show.curve_plot import CurvePlot
from fitline.show.diagnostic_plots import TITLES, plot_diagnostics
from fitline.show.explorer import explorer_values
from fitline.show.html import render, summary_values
from fitline.show.plot import panel_columns, panels_caption, plot
from fitline.show.plot_data.binned_scatter import Cloud
from fitline.show.plot_data.curves import Curves
from fitline.show.sentence import in_words
from fitline.show.steps import explain
from fitline.show.steps.document import Name
from fitline.show.steps.maths import as_html, split_outside_brackets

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


def write_report(fit: Estimates, rows: FittedRows | None, path: str | os.PathLike[str]) -> None:
    own_source = getattr(fit, "source", None)
    inputs = [file for source in (own_source, rows and rows.source) if source for file in source.paths]
    with whole_file(path, inputs=inputs) as target, figures.headless():
        target.write_text(_page(fit, rows), encoding="utf-8", errors="replace")


def _page(fit: Estimates, rows: FittedRows | None) -> str:
    curves, omitted = Curves.of(fit), []
    cloud = curves.cloud(rows) if curves and rows else None

    def part(name: str, make: Callable[[], T]) -> T | None:
        """A part that this fit cannot have is left out, and the page says why."""
        try:
            return make()
        except DataError:
            raise
        except FitlineError as reason:
            omitted.append(f"{name}: {reason}")
            return None

    page: dict[str, Any] = dict.fromkeys(("diagnostics", "checks", "steps", "explorer"))
    page["pictures"] = part("The plot", lambda: _pictures(fit, rows, curves, cloud))
    if rows is None:
        omitted.append("The points, checks and diagnostic plots need the rows, which were not at hand.")
    else:
        page["diagnostics"] = part("The diagnostic plots", lambda: _diagnostics(fit, rows))
    if isinstance(fit, LinearResults):
        page["checks"] = rows and part("The checks", lambda: check(fit, rows))
        page["steps"] = part("The worked steps", lambda: explain(fit, rows).steps)
        page["explorer"] = explorer_values(fit, cloud) if is_plain_line(fit) else None
    return render(
        "report.html",
        **page,
        formula=fit.formula,
        summary=summary_values(fit),
        sentence=in_words(fit),
        caption=panels_caption(fit) if panel_columns(fit) else "",
        has_rows=rows is not None,
        omitted=omitted,
        is_name=lambda text: isinstance(text, Name),
        sides=lambda formula: [as_html(side) for side in split_outside_brackets(formula, "=≈")],
    )


def _pictures(
    fit: Estimates, rows: FittedRows | None, curves: Curves | None, cloud: Cloud | None
) -> list[Picture]:
    if columns := panel_columns(fit):
        axes = _panels(len(columns))
        plot(fit, rows, axes)
        return [
            _picture(ax, f"Added-variable plot of {fit.names[j]}")
            for ax, j in zip(axes, columns, strict=True)
        ]
    ax = figures.new_axes(1)[0]
    if curves is None:
        plot(fit, rows, ax)
    else:
        CurvePlot(curves, cloud, 0.95, None).draw(ax, residuals=False, both=False)
    return [_picture(ax, f"{ax.get_ylabel()} against {ax.get_xlabel()}, with the fit")]


def _diagnostics(fit: Estimates, rows: FittedRows) -> list[Picture]:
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
