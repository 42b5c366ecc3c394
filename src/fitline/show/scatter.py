"""Drawing a cloud: as points while they can be told apart, and then as a density."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from fitline.kernels.vector import Array
from fitline.show.figures import GREY
from fitline.show.plot_data.binned_scatter import Cloud, Points

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

# A cell is drawn as a dot too if no more than this many of the 25 around it have points.
LONELY = 5
FEW_CELLS = 150  # as with whole numbers, which are clearer as dots
LARGEST_DOT = 170.0


def draw_cloud(ax: Axes, cloud: Cloud) -> tuple[Artist, str]:
    """Gives the entry for a legend."""
    points = cloud.points()
    words = f"{points.counts.sum():,.0f} observations"
    if cloud.grid is not None and len(points.x) > FEW_CELLS:
        _draw_density(ax, cloud, cloud.grid, points)
        return key(GREY, "s"), f"{words} (darker: more)"
    draw_points(ax, points, points)
    return key(GREY), words + " (larger: more)" * bool(points.counts.max() > 1)


def draw_points(ax: Axes, points: Points, among: Points, colour: str = GREY, marker: str = "o") -> None:
    """A dot's area is in proportion to its count, on a scale set by all the points that these are `among`."""
    size = float(np.clip(1500 / len(among.x) ** 0.8, 6, 30))
    areas = np.maximum(points.counts * min(size, LARGEST_DOT / among.counts.max()), 6)
    alpha = 0.7 if len(among.x) < 300 else 0.45
    ax.scatter(points.x, points.y, areas, colour, marker=marker, alpha=alpha, linewidths=0, zorder=2)


def key(colour: str, marker: str = "o", line: Literal["", "-"] = "") -> Artist:
    from matplotlib.lines import Line2D

    return Line2D([], [], color=colour, marker=marker, linestyle=line, markersize=5)


def _draw_density(ax: Axes, cloud: Cloud, grid: Array, points: Points) -> None:
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    shades = LinearSegmentedColormap.from_list("density", ["#cccccc", "#5c5c5c"])
    scale = LogNorm(1, max(grid.max(), 8))
    around = np.lib.stride_tricks.sliding_window_view(np.pad(grid > 0, 2), (5, 5)).sum(axis=(2, 3))
    lonely = points.where(around[grid > 0] <= LONELY)
    if len(lonely.x) < len(points.x):
        (left, right), (bottom, top) = (ruler.edges()[[0, -1]] for ruler in cloud.rulers)
        image = ax.imshow(
            np.ma.masked_equal(grid.T, 0), shades, scale, aspect="auto", origin="lower",
            extent=(left, right, bottom, top), interpolation="nearest", zorder=1,
        )  # fmt: skip
        image.sticky_edges.x[:] = image.sticky_edges.y[:] = []
    # The darker half of the scale, so that a single stray row is not missed.
    ax.scatter(lonely.x, lonely.y, 8, shades(0.5 + 0.5 * scale(lonely.counts)), linewidths=0, zorder=1)
    ax.autoscale()
