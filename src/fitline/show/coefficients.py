"""The coefficients of many fits, with their intervals: a panel for each term, by group or over time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.errors import DataError
from fitline.estimators.distributions import critical_t
from fitline.kernels.vector import Array
from fitline.show.figures import BLUE, COLOURS, GREY, label, legend, name_ticks, new_axes, short, show_dates
from fitline.show.scatter import key

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from numpy.typing import NDArray

MOST_TERMS = 12
MOST_NAMED_GROUPS = 40
MOST_STEPS = 1000  # along a curve: about one for each pixel


def plot_coefficients(
    table: pl.DataFrame, keys: Sequence[str], level: float = 0.95, *, over_time: bool
) -> NDArray[Any]:
    """`table` is that of `fit_groups` or `fit_rolling`. Over time, the last key is the time if it can be."""
    terms = [name[5:] for name in table.columns if name.startswith("coef_") and name not in keys]
    fitted = sum(_floats(table[f"coef_{term}"].is_finite().fill_null(False)) for term in terms)
    if not np.any(fitted):
        raise DataError("There is nothing to plot: no group or window could be fitted.")
    reach = _critical_values(_floats(table["n"]) - fitted, level)
    estimates = {
        term: (_floats(table[f"coef_{term}"]), reach * _floats(table[f"se_{term}"]))
        for term in terms[:MOST_TERMS]
    }
    if over_time:
        axes = _over_time(table, list(keys), estimates)
    elif table.height <= MOST_NAMED_GROUPS:
        axes = _by_name(table, list(keys), estimates)
    else:
        axes = _by_rank(estimates)
    which = (
        f"The first {MOST_TERMS} of {len(terms):,} coefficients"
        if len(terms) > MOST_TERMS
        else "Coefficients"
    )
    axes[0].figure.suptitle(f"{which}, with {100 * level:g}% intervals", fontsize="medium")
    return axes


def _floats(column: pl.Series) -> Array:
    return column.cast(float).to_numpy()


def _critical_values(df: Array, level: float) -> Array:
    """Exact up to 100 df. Beyond, t is so nearly linear in 1 / df that interpolating is right to 5 digits."""
    known = np.r_[np.inf, np.geomspace(1e4, 110, 20), np.arange(100.0, 0.0, -1.0)]
    values = [critical_t(level, one) for one in known.tolist()]
    return np.interp(1 / np.where(df > 0, df, np.nan), 1 / known, values)


def _names(groups: pl.DataFrame) -> list[str]:
    return [short(", ".join(map(str, row)), 30) for row in groups.rows()]


def _by_name(table: pl.DataFrame, keys: list[str], estimates: dict[str, tuple[Array, Array]]) -> NDArray[Any]:
    places, columns = np.arange(table.height), min(len(estimates), 3)
    names = _names(table.select(*(table[name] for name in keys))) if keys else list(map(str, places))
    axes = new_axes(len(estimates), columns, (3.8, 1.5 + 0.24 * table.height))
    for panel, (ax, (term, (coef, reach))) in enumerate(zip(axes, estimates.items(), strict=True)):
        ax.hlines(places, coef - reach, coef + reach, BLUE, linewidth=1.5)
        ax.plot(coef, places, "o", color=BLUE, markersize=5)
        if ax.dataLim.x0 < 0 < ax.dataLim.x1:
            ax.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
        is_first = panel % columns == 0
        name_ticks(ax.yaxis, places, names if is_first else [""] * len(names))
        ax.set_ylim(table.height - 0.5, -0.5)
        ax.grid(axis="y", color="#eeeeee")
        ax.set_axisbelow(True)
        label(ax, term, (", ".join(keys) or "row") * is_first)
    return axes


def _by_rank(estimates: dict[str, tuple[Array, Array]]) -> NDArray[Any]:
    axes = new_axes(len(estimates), min(len(estimates), 3))
    for ax, (term, (coef, reach)) in zip(axes, estimates.items(), strict=True):
        order = np.argsort(coef)[: np.count_nonzero(~np.isnan(coef))]
        _draw_series(ax, np.arange(1.0, len(order) + 1), coef[order], reach[order], BLUE)
        ax.locator_params(axis="x", nbins=4)
        label(ax, f"{len(order):,} groups, in order of this coefficient", term)
    return axes


def _over_time(
    table: pl.DataFrame, keys: list[str], estimates: dict[str, tuple[Array, Array]]
) -> NDArray[Any]:
    clock = table[keys.pop()] if keys and _is_time(table[keys[-1]], len(keys)) else None
    is_date = clock is not None and not clock.dtype.is_numeric()
    times = np.arange(float(table.height))
    if clock is not None:
        times = _floats(clock.dt.epoch("us")) / 86400e6 if is_date else _floats(clock)
    series, n_groups = _largest_groups(table, keys)
    axes = new_axes(len(estimates), 1 + (len(estimates) > 4), (7.2, 2.5))
    for (_, rows), colour in zip(series, COLOURS, strict=False):
        rows = rows[np.isfinite(times[rows])]
        rows = rows[np.argsort(times[rows], kind="stable")]
        for ax, (coef, reach) in zip(axes, estimates.values(), strict=True):
            _draw_series(ax, times[rows], coef[rows], reach[rows], colour)
    for ax, term in zip(axes, estimates, strict=True):
        label(ax, "row" if clock is None else clock.name, short(term, 28))
        if is_date:
            show_dates(ax.xaxis)
    if keys:
        entries = [(key(colour, "", "-"), name) for (name, _), colour in zip(series, COLOURS, strict=False)]
        if n_groups > len(series):
            entries.append((key(GREY, ""), f"(the largest of {n_groups:,} groups)"))
        legend(axes[-1], entries, 4)
    return axes


def _is_time(column: pl.Series, n_keys: int) -> bool:
    """A lone numeric key with many rows to each value names groups."""
    import polars as pl

    if column.dtype in (pl.Date, pl.Datetime):
        return True
    return column.dtype.is_numeric() and (n_keys > 1 or column.n_unique() ** 2 > len(column))


def _largest_groups(table: pl.DataFrame, keys: list[str]) -> tuple[list[tuple[str, Array]], int]:
    """The name and rows of as many groups as there are colours, and the number of groups."""
    import polars as pl

    if not keys:
        return [("", np.arange(table.height))], 1
    numbered = pl.DataFrame({str(place): table[name] for place, name in enumerate(keys)})
    groups = numbered.with_row_index("rows").group_by(numbered.columns, maintain_order=True).agg("rows")
    largest = groups.sort(pl.col("rows").list.len(), descending=True, maintain_order=True).head(len(COLOURS))
    rows = (own.to_numpy() for own in largest["rows"])
    return list(zip(_names(largest.drop("rows")), rows, strict=True)), groups.height


def _draw_series(ax: Axes, x: Array, coef: Array, reach: Array, colour: str) -> None:
    """A long series is drawn by its extremes in each short stretch, so that no spike is lost."""
    if not np.isfinite(coef).any():
        return
    lower, upper = coef - reach, coef + reach
    if len(x) > 2 * MOST_STEPS:
        starts = np.unique(np.searchsorted(x, np.linspace(x[0], x[-1], MOST_STEPS, endpoint=False)))
        x = x[np.stack([starts, np.r_[starts[1:], len(x)] - 1], axis=1).ravel()]
        coef = np.stack([np.fmin.reduceat(coef, starts), np.fmax.reduceat(coef, starts)], axis=1).ravel()
        lower, upper = np.fmin.reduceat(lower, starts).repeat(2), np.fmax.reduceat(upper, starts).repeat(2)
    ax.plot(x, coef, color=colour, linewidth=1.2, marker="." if len(x) < 60 else "")
    seen = ax.dataLim.frozen()
    ax.fill_between(x, lower, upper, color=colour, alpha=0.22, linewidth=0)
    # The first few windows have intervals so wide that they would flatten everything else.
    if np.isfinite(lower).sum() >= 60:
        room = 3 * np.nanmedian(upper - lower)
        ax.dataLim.intervaly = max(ax.dataLim.y0, seen.y0 - room), min(ax.dataLim.y1, seen.y1 + room)
        ax.autoscale_view()
