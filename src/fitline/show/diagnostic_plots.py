"""The four panels of R's `plot.lm`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.estimators.glm.logistic import LogisticResults
from fitline.inference.estimates import Estimates
from fitline.inference.fitted_rows import FittedRows
from fitline.show.figures import BLUE, GREY, INK, VERMILION, axes_for, label, legend, short, show_dates
from fitline.show.plot_data.binned_scatter import Cloud, Points
from fitline.show.plot_data.residuals import NamedRow, normal_quantiles, residual_views, trend
from fitline.show.scatter import draw_cloud, draw_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import NDArray

TITLES = ("Residuals vs fitted", "Q-Q residuals", "Scale-location", "Residuals vs leverage")


def plot_diagnostics(fit: Estimates, rows: FittedRows, given: Any = None) -> NDArray[Any]:
    views = residual_views(fit, rows)
    axes = axes_for(given, 4, 2)
    is_logistic = isinstance(fit, LogisticResults)
    fitted = "fitted log odds" if is_logistic else f"fitted {short(fit.design.response.text, 30)}"
    residual = "Pearson residual" if is_logistic else "residual"
    names = [
        (fitted, residual),
        (fitted, f"√|standardized {residual}|"),
        ("leverage", f"standardized {residual}"),
    ]
    for view, panel in enumerate((0, 2, 3)):
        ax, cloud = axes[panel], views.clouds[view]
        draw_cloud(ax, cloud)
        if view != 1:
            ax.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
        if view != 2:
            ax.plot(*trend(cloud.points()), color=BLUE, linewidth=1.6, zorder=4)
            if fit.design.is_date(fit.design.response):
                show_dates(ax.xaxis)

        _name_rows(ax, views.named, view, cloud)
        label(ax, *names[view], TITLES[panel])
    axes[2].set_ylim(bottom=0)
    axes[3].locator_params(axis="x", nbins=5)
    _draw_cooks(axes[3], fit.solution.rank)
    _draw_quantiles(axes[1], views.clouds[3], is_logistic)
    return axes


def _draw_quantiles(ax: Axes, cloud: Cloud, is_logistic: bool) -> None:
    x, y = normal_quantiles(cloud, half=is_logistic)
    points = Points(x, y, np.ones(len(x)), np.zeros(len(x)))
    draw_points(ax, points, points)
    ax.plot(x[[0, -1]], x[[0, -1]], color=BLUE, linewidth=1.2, linestyle="--", zorder=4)
    if is_logistic:
        label(ax, "half-normal quantile", "|standardized deviance residual|", TITLES[1])
    else:
        label(ax, "normal quantile", "standardized residual", TITLES[1])


def _draw_cooks(ax: Axes, rank: int) -> None:
    """The contours of Cook's distance, where they come into view."""
    right, (bottom, top) = ax.dataLim.x1 * 1.08, ax.get_ylim()
    ax.set(xlim=(0, right), ylim=(bottom, top))
    leverage = np.linspace(right / 200, min(right, 0.999), 200)
    entries = []
    for distance, style in ((0.5, ":"), (1, "--")):
        residual = np.sqrt(distance * rank * (1 - leverage) / leverage)
        if residual[-1] < max(top, -bottom):
            contours = ax.plot(
                leverage, residual, leverage, -residual, linestyle=style, color=VERMILION, linewidth=1
            )
            entries.append((contours[0], f"Cook's distance {distance}"))
    if entries:
        legend(ax, entries)


def _name_rows(ax: Axes, named: list[NamedRow], view: int, cloud: Cloud) -> None:
    spans, taken = cloud.most - cloud.least, []  # type: ignore[var-annotated]
    for row in named:
        place = np.array(row.places[view])
        if any((np.abs(place - other) <= spans * [0.2, 0.06]).all() for other in taken):
            continue  # one name would hide the other
        taken.append(place)
        side = -1 if place[0] > cloud.least[0] + spans[0] / 2 else 1
        ax.annotate(
            short(re.sub(r" (\(counting from 0\)|of .*)", "", row.where), 20), row.places[view], (4 * side, 0),
            textcoords="offset points", ha="left" if side > 0 else "right", va="center", fontsize="x-small",
            color=INK, parse_math=False, bbox={"color": "white", "alpha": 0.7, "pad": 0.5}, zorder=5,
        )  # fmt: skip
