"""Drawing a scatter: as points while they can be told apart, and then as a density."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import numpy as np

from fitline.kernels.vector import Array
from fitline.show.figures import GREY
from fitline.show.plot_data.binned_scatter import BinnedScatter, Points

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

# A cell is drawn as a dot too if no more than this many of the 25 around it have points.
LONELY = 5
FEW_CELLS = 150  # as with whole numbers, which are clearer as dots
LARGEST_DOT = 170.0


def draw_scatter(
    ax: Axes, scatter: BinnedScatter, across: Callable[[Array], Array] = np.asarray
) -> tuple[Artist, str]:
    """Gives the entry for a legend. `across` turns the scatter's x into the axis's."""
    points = scatter.points()
    words = f"{points.counts.sum():,.0f} observations"
    points = points._replace(x=across(points.x))
    if scatter.grid is not None and len(points.x) > FEW_CELLS:
        left_to_right, bottom_to_top = (ruler.edges() for ruler in scatter.rulers)
        _draw_density(ax, across(left_to_right), bottom_to_top, scatter.grid, points)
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


def _draw_density(ax: Axes, x: Array, y: Array, grid: Array, points: Points) -> None:
    """`x` and `y` are the cells' edges. A stray dot has the shade of any cell with as many rows."""
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    shades = LinearSegmentedColormap.from_list("density", ["#b0b0b0", "#2a2a2a"])
    scale = LogNorm(1, max(np.quantile(points.counts, 0.99), 4))
    around = np.lib.stride_tricks.sliding_window_view(np.pad(grid > 0, 2), (5, 5)).sum(axis=(2, 3))
    lonely, cells = points.where(around[grid > 0] <= LONELY), np.ma.masked_equal(grid.T, 0)
    ax.scatter(lonely.x, lonely.y, 6, shades(scale(lonely.counts)), linewidths=0, zorder=1)
    image: Artist
    if np.ptp(np.diff(x)) > 0:
        image = ax.pcolormesh(x, y, cells, cmap=shades, norm=scale, rasterized=True, zorder=1)
    else:
        image = ax.imshow(
            cells, shades, scale, aspect="auto", origin="lower", extent=(x[0], x[-1], y[0], y[-1]),
            interpolation="nearest", zorder=1,
        )  # fmt: skip
    image.sticky_edges.x[:] = image.sticky_edges.y[:] = []
    ax.autoscale()
