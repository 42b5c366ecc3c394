"""The four scatters by which a fit's residuals are judged, in one pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitline.estimators.result import Result
from fitline.inference.diagnostics import (
    PinnedRows,
    require_residuals,
)
from fitline.kernels.vector import Array
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.rows import Rows
from fitline.show.plot_data.binned_scatter import BinnedScatter, Points, merged
from fitline.show.plot_data.observed import ROWS_AT_A_TIME, require_points, scatters_of

N_NAMED = 3
MOST_QUANTILES = 2000


class NamedRow(NamedTuple):
    cooks: float
    where: str
    places: list[tuple[float, float]]  # in each of the scatters


@dataclass(frozen=True)
class ResidualPlotData:
    """The scatters are residual by fitted, scale by fitted, residual by leverage, and the Q-Q plot's values as y."""

    scatters: list[BinnedScatter]
    named: list[NamedRow]  # those with the largest Cook's distance
    pinned: PinnedRows  # they have no standardized residual, so only the first scatter holds them

    def join(self, later: ResidualPlotData) -> ResidualPlotData:
        named = sorted(self.named + later.named, key=lambda row: -row.cooks)
        return ResidualPlotData(
            merged(self.scatters, later.scatters), named[:N_NAMED], self.pinned.join(later.pinned)
        )


def residual_plot_data(fit: Result, fitted: FittedRows) -> ResidualPlotData:
    fit.required_covariance("A diagnostic plot")
    require_residuals(fit, "plot")
    influence = fit.influence()

    def look(rows: Rows) -> ResidualPlotData:
        row = influence.plotted(rows)
        pairs = [
            (row.fitted, row.residual),
            (row.fitted, np.sqrt(np.abs(row.standardized))),
            (row.leverage, row.standardized),
            (np.zeros(rows.n_rows), row.ranked),
        ]
        cooks, named = np.fmax(row.cooks, 0.0), []
        for _ in range(min(N_NAMED, rows.n_rows)):
            if cooks[worst := int(cooks.argmax())]:
                places = [(float(x[worst]), float(y[worst])) for x, y in pairs]
                named.append(NamedRow(float(cooks[worst]), rows.batch.locate(worst), places))
                cooks[worst] = 0.0
        return ResidualPlotData(scatters_of(rows, pairs), named, PinnedRows.of(rows, row.leverage))

    data = fitted.fold(look, ResidualPlotData.join, ROWS_AT_A_TIME)
    require_points(data.scatters[2])
    return data


def normal_quantiles(scatter: BinnedScatter, *, half: bool = False) -> tuple[Array, Array]:
    """The Q-Q plot of a scatter's y: (normal quantile, value), with the first and last rank of each value."""
    from scipy import special

    points = scatter.points()
    values, places = np.unique(points.y, return_inverse=True)
    ends = np.cumsum(np.bincount(places, points.counts))
    n = ends[-1]
    ranks = np.arange(1.0, n + 1) if n <= MOST_QUANTILES else np.unique([ends, np.r_[1.0, ends[:-1] + 1]])
    offset = 3 / 8 if n <= 10 else 1 / 2  # R's ppoints
    shares = (ranks - offset) / (n + 1 - 2 * offset)
    return special.ndtri((1 + shares) / 2 if half else shares), values[np.searchsorted(ends, ranks)]


def trend(points: Points) -> tuple[Array, Array]:
    """A smooth of y on x: the mean under a Gaussian window, which widens where the points are sparse."""
    x, places = np.unique(points.x, return_inverse=True)
    counts, totals = np.bincount(places, points.counts), np.bincount(places, points.counts * points.y)
    if len(x) < 8:
        return x, totals / counts
    shares = (np.cumsum(counts) - counts / 2) / counts.sum()
    first, last = np.interp([0.002, 0.998], shares, x)
    grid = np.linspace(first, last, 60)
    at, reach = np.interp(grid, x, shares), max(0.45 * counts.sum() ** -0.2, 0.04)
    widths = (
        np.maximum(np.interp(at + reach, shares, x) - np.interp(at - reach, shares, x), np.ptp(grid) / 15) / 2
    )
    distances = ((x - grid[:, None]) / widths[:, None]) ** 2
    windows = np.exp((distances.min(axis=1, keepdims=True) - distances) / 2)
    return grid, (windows @ totals) / (windows @ counts)
