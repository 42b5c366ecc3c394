"""Which picture suits a fit, and the pictures for several predictors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.result import Result
from fitline.line.straight import require_line
from fitline.moments.fitted_rows import FittedRows
from fitline.show.curve_plot import CurvePlot, draw_residuals, draw_shares
from fitline.show.figures import BLUE, axes_for, label, legend, short
from fitline.show.path_plot import plot_path
from fitline.show.plot_data.binned_scatter import Cloud
from fitline.show.plot_data.curves import (
    CURVE_POINTS,
    Curves,
    added_variables,
    against_fitted,
    has_added_variables,
)
from fitline.show.plot_options import PlotOptions
from fitline.show.scatter import draw_cloud
from fitline.show.text import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import NDArray

MOST_PANELS = 12


def plot(fit: Result, rows: FittedRows | None, ax: Any, options: PlotOptions) -> Axes | NDArray[Any]:
    if fit.penalty_search is not None:
        return plot_path(fit, fit.penalty_search, ax, options)
    curves, residuals = Curves.of(fit), options.residuals
    if not fit.design.plan.predictor_columns:
        raise FitlineError(f"{fit.formula!r} has no predictor to plot against.")
    if options.both or options.deming is not None:
        require_line(fit, "A plot of a second line")
    if rows is None and (residuals or curves is None):
        what = "Residuals" if residuals else "Plots of several predictors"
        raise FitlineError(f"{what} need the rows, which this fit does not have. Pass them as data=.")
    if curves is not None:
        scatter = None if rows is None else curves.cloud(rows)
        return CurvePlot(curves, scatter, options).draw(ax)
    if options.at is not None:
        raise FitlineError(
            "at= marks a prediction on the plot of a single predictor. For several, use predict."
        )
    assert rows is not None
    columns = panel_columns(fit)
    if not columns:
        return _plot_against_fitted(fit, against_fitted(fit, rows), ax, residuals)
    clouds = added_variables(fit, rows, columns)
    axes = axes_for(ax, len(columns), 2 if len(columns) == 4 else min(len(columns), 3))
    for panel, column, cloud in zip(axes, columns, clouds, strict=True):
        _draw_added_variable(panel, fit, column, cloud, residuals)
    if ax is None:
        axes[0].figure.suptitle(panels_caption(fit), fontsize="medium")
    return axes


def panel_columns(fit: Result) -> list[int]:
    """The columns that get added-variable panels, which hold only for plain least squares."""
    if not has_added_variables(fit) or Curves.of(fit):
        return []
    kept = np.flatnonzero(~np.isnan(fit.coef))[int(fit.design.plan.intercept) :]
    return sorted(kept[np.argsort(-np.abs(fit.t[kept]), kind="stable")[:MOST_PANELS]].tolist())


def panels_caption(fit: Result) -> str:
    count = np.count_nonzero(~np.isnan(fit.coef)) - fit.design.plan.intercept
    which = (
        f"The {MOST_PANELS} terms of {count:,} with the largest |t|" if count > MOST_PANELS else "Each term"
    )
    return f"{which}, with the other terms taken out of both axes"


def _draw_added_variable(ax: Axes, fit: Result, column: int, cloud: Cloud, residuals: bool) -> None:
    slope, ends = fit.coef[column], np.array([cloud.least[0], cloud.most[0]])
    draw_cloud(ax, cloud)
    ax.plot(ends, slope * ends, color=BLUE, linewidth=2, zorder=4)
    if residuals:
        draw_residuals(ax, cloud, lambda points: (points.x, slope * points.x), BLUE)
    error = f" (stderr {number(fit.stderr[column], 3)})" if fit.df_resid else ""
    x, y = (f"{short(name, 24)} | others" for name in (fit.names[column], fit.design.response.text))
    label(ax, x, y, f"slope {number(slope)}{error}")


def _plot_against_fitted(fit: Result, cloud: Cloud, given: Any, residuals: bool) -> Axes:
    ax: Axes = axes_for(given, 1)[0]
    expected = fit.inverse_link or np.array
    grid = np.linspace(cloud.least[0], cloud.most[0], CURVE_POINTS)
    entries = [
        draw_cloud(ax, cloud),
        (*ax.plot(grid, expected(grid), color=BLUE, linewidth=2, zorder=4), "fitted"),
    ]
    if fit.is_binary and fit.design.trials is None:
        entries.append(draw_shares(ax, cloud.points()))
    if residuals:
        entries.append(draw_residuals(ax, cloud, lambda points: (points.x, expected(points.x)), BLUE))
    label(ax, fit.labels.fitted, fit.labels.mean, short(fit.formula, 80))
    legend(ax, entries)  # type: ignore[arg-type]
    return ax
