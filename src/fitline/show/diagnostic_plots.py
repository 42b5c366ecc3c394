"""The four panels of R's `plot.lm`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.estimators.result import Result
from fitline.inference.diagnostics import PinnedRows
from fitline.moments.fitted_rows import FittedRows
from fitline.show.figures import BLUE, GREY, INK, VERMILION, axes_for, label, legend, short, show_dates
from fitline.show.plot_data.binned_scatter import BinnedScatter, Points
from fitline.show.plot_data.residuals import NamedRow, normal_quantiles, residual_plot_data, trend
from fitline.show.scatter import draw_points, draw_scatter

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from numpy.typing import NDArray

TITLES = ("Residuals vs fitted", "Q-Q residuals", "Scale-location", "Residuals vs leverage")


def plot_diagnostics(fit: Result, rows: FittedRows, given: Any = None) -> NDArray[Any]:
    data = residual_plot_data(fit, rows)
    axes = axes_for(given, 4, 2)
    influence = fit.influence()
    fitted, residual = short(fit.labels.fitted, 37), influence.RESIDUAL
    is_weighted = fit.design.weights is not None and residual == "residual"
    names = [
        (fitted, "weighted residual" if is_weighted else residual),
        (fitted, f"√|standardized {residual}|"),
        ("leverage", f"standardized {residual}"),
    ]
    for index, panel in enumerate((0, 2, 3)):
        ax, scatter = axes[panel], data.scatters[index]
        draw_scatter(ax, scatter)
        if index != 1:
            ax.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
        if index != 2:
            ax.plot(*trend(scatter.points()), color=BLUE, linewidth=1.6, zorder=4)
            if fit.design.is_date(fit.design.response):
                show_dates(ax.xaxis)

        _name_rows(ax, data.named, index, scatter)
        label(ax, *names[index], TITLES[panel])
    axes[2].set_ylim(bottom=0)
    axes[3].locator_params(axis="x", nbins=5)
    entries = _draw_pinned(axes[3], data.pinned) if data.pinned.n else []
    if entries := _draw_cooks(axes[3], round(fit.n - fit.df_resid)) + entries:
        legend(axes[3], entries)
    _draw_quantiles(axes[1], data.scatters[3], influence.IS_HALF_NORMAL)
    return axes


def _draw_quantiles(ax: Axes, scatter: BinnedScatter, is_half: bool) -> None:
    x, y = normal_quantiles(scatter, half=is_half)
    points = Points(x, y, np.ones(len(x)), np.zeros(len(x)))
    draw_points(ax, points, points)
    ax.plot(x[[0, -1]], x[[0, -1]], color=BLUE, linewidth=1.2, linestyle="--", zorder=4)
    if is_half:
        label(ax, "half-normal quantile", "|standardized deviance residual|", TITLES[1])
    else:
        label(ax, "normal quantile", "standardized residual", TITLES[1])


def _draw_pinned(ax: Axes, pinned: PinnedRows) -> list[tuple[Artist, str]]:
    """A row with leverage 1 has a residual of 0 whatever its response, so it gets a mark of its own."""
    (mark,) = ax.plot(1, 0, linestyle="", marker="X", markersize=8, color=VERMILION, zorder=4)
    others = f" and {pinned.n - 1:,} more" if pinned.n > 1 else ""
    return [(mark, f"leverage 1: {_row_name(pinned.first)}{others}")]


def _row_name(where: str) -> str:
    return short(re.sub(r" (\(counting from 0\)|of .*)", "", where), 20)


def _draw_cooks(ax: Axes, rank: int) -> list[tuple[Artist, str]]:
    """The contours of Cook's distance, where they are within the axes."""
    right, (bottom, top) = ax.dataLim.x1 * 1.08, ax.get_ylim()
    ax.set(xlim=(0, right), ylim=(bottom, top))
    leverage = np.linspace(right / 200, min(right, 0.999), 200)
    entries: list[tuple[Artist, str]] = []
    for distance, style in ((0.5, ":"), (1, "--")):
        residual = np.sqrt(distance * rank * (1 - leverage) / leverage)
        if residual[-1] < max(top, -bottom):
            contours = ax.plot(
                leverage, residual, leverage, -residual, linestyle=style, color=VERMILION, linewidth=1
            )
            entries.append((contours[0], f"Cook's distance {distance}"))
    return entries


def _name_rows(ax: Axes, named: list[NamedRow], index: int, scatter: BinnedScatter) -> None:
    spans, taken = scatter.most - scatter.least, []  # type: ignore[var-annotated]
    for row in named:
        place = np.array(row.places[index])
        if any((np.abs(place - other) <= spans * [0.2, 0.06]).all() for other in taken):
            continue  # one name would hide the other
        taken.append(place)
        side = -1 if place[0] > scatter.least[0] + spans[0] / 2 else 1
        ax.annotate(
            _row_name(row.where), row.places[index], (4 * side, 0),
            textcoords="offset points", ha="left" if side > 0 else "right", va="center", fontsize="x-small",
            color=INK, parse_math=False, bbox={"color": "white", "alpha": 0.7, "pad": 0.5}, zorder=5,
        )  # fmt: skip
