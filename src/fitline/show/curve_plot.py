"""The plot of a fit against one predictor: points, a curve for each level or part, and bands."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.result import IntervalKind, Result
from fitline.inference.prediction import Intervals, Predictions
from fitline.inference.scales import Scale
from fitline.kernels.vector import Array
from fitline.line.deming import deming
from fitline.line.straight import figures_of
from fitline.moments.rows import Rows
from fitline.moments.textbook import as_float
from fitline.show import figures
from fitline.show.digits import time_unit, with_interval
from fitline.show.figures import COLOURS, GREEN, GREY, INK, MARKERS, PURPLE, VERMILION, short
from fitline.show.plot_data.binned_scatter import BinnedScatter, Points
from fitline.show.plot_data.curves import Curves
from fitline.show.plot_data.observed import Observed
from fitline.show.plot_options import PlotOptions
from fitline.show.scatter import draw_points, draw_scatter, key
from fitline.show.summary import equation
from fitline.show.text import number, printable
from fitline.sources import Source

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

MOST_RESIDUALS = 1000
MOST_MARKS = 10
MOST_LINES = 100


def widest_predictions(fit: Result, options: PlotOptions) -> tuple[Predictions, IntervalKind | None]:
    """With the widest interval that needs nothing but the predictors."""
    if not fit.df_tests > 0 or fit.design.plan.absorbed:
        return Predictions(fit, options.scale), None
    kind = fit.interval_kinds[0] if fit.design.knows_noise_at_points else "confidence"
    return Intervals(fit, kind, options.level, scale=options.scale), kind


def _title(fit: Result, width: int) -> str:
    """The equation, broken only between terms."""
    text = printable(fit.formula if fit.parts() else equation(fit))
    terms = (term.replace(" ", "\0") if len(term) < width else term for term in re.split(r" (?=[+-] )", text))
    lines = textwrap.fill(" ".join(terms), width, max_lines=3, placeholder=" …", break_on_hyphens=False)
    return lines.replace("\0", " ")


class _Series(NamedTuple):
    part: Result
    group: int
    name: str
    colour: str
    marker: str


class CurvePlot:
    def __init__(self, curves: Curves, observed: Observed | None, options: PlotOptions) -> None:
        self._curves, self._fit, self._observed, self._options = curves, curves.fit, observed, options
        self._marks = np.empty((2, 0)) if options.at is None else self._predictions_at(options.at)
        self._entries: list[tuple[Artist, str]] = []
        fit, groups = self._fit, curves.groups
        found = [(part, 0, f"{fit.PART} = {label}") for label, part in fit.parts().items()] or [(fit, 0, "")]
        if groups is not None:
            names = (f"{short(groups.name, 16)} = {short(str(level), 20)}" for level in groups.levels)
            found = [(fit, group, name) for group, name in enumerate(names)][:MOST_LINES]
        self._is_coloured = 1 < len(found) <= max(len(COLOURS), len(options.palette))
        self._series = [
            _Series(*own, options.colour(place * self._is_coloured), MARKERS[place % len(MARKERS)])
            for place, own in enumerate(found)
        ]

    def _predictions_at(self, at: Source) -> Array:
        """The position; then for each part the fit and any bounds."""
        predictions, kind = widest_predictions(self._fit, self._options)

        def fill(rows: Rows, out: Array, first: int) -> None:
            out[:, first : first + rows.n_rows] = [
                self._curves.axis.positions(rows.batch),
                *predictions(rows),
            ]

        marks = predictions.reading(at).per_row(1 + len(predictions.COLUMNS), fill)
        if not 0 < marks.shape[1] <= MOST_MARKS or np.isnan(marks[1]).any():
            raise FitlineError(f"at= takes 1 to {MOST_MARKS} points, with no value missing.")
        return marks[:-1] if kind else marks

    def draw(self, ax: Axes) -> None:
        curves, options, observed = self._curves, self._options, self._observed
        if observed is not None:
            self._draw_rows(ax, observed)
        if curves.axis.levels:
            self._draw_means(ax)
        else:
            self._draw_curves(ax)
        if options.residuals and observed is not None:
            joins = draw_residuals(ax, observed.scatter, self._on_curve, options.colour(), curves.unstretched)
            self._entries.append(joins)
        if options.both:
            self._draw_reverse(ax, options.residuals)
        if options.deming is not None:
            self._draw_deming(ax, options.deming)
        self._draw_marks(ax)
        self._label(ax)

    def _label(self, ax: Axes) -> None:
        curves, fit = self._curves, self._fit
        design, axis = fit.design, curves.axis
        is_undone = Scale(curves.parts[0], curves.scale).undoes_transform
        if curves.is_partial:
            title = self._slope(self._series[0]) if len(self._series) == 1 else ""
        else:
            title = _title(fit, max(figures.letters_across(ax) * 9 // 10, 20))
        figures.label(ax, axis.name, design.response.columns[0] if is_undone else fit.labels.mean, title)
        if axis.levels:
            is_boolean = not axis.is_label and design.kind_of[axis.key] == "boolean"
            figures.show_levels(ax, (False, True) if is_boolean else axis.levels)
        elif curves.log_from is not None:
            figures.show_logarithms(ax, curves.log_from, self._span()[0] <= 0)
        elif design.is_date(axis.expression):
            figures.show_dates(ax.xaxis)
        else:
            ax.locator_params(axis="x", nbins=min(figures.letters_across(ax) // 8 + 1, 9))
        if design.is_date(design.response):
            figures.show_dates(ax.yaxis)
        if self._entries:
            figures.legend(ax, self._entries)

    def _explain(self, artist: Artist, words: str) -> None:
        """An entry in the legend, unless the panels' caption says it for them all."""
        if not self._curves.is_partial:
            self._entries.append((artist, words))

    def _on_curve(self, points: Points) -> tuple[Array, Array]:
        curves = self._curves
        assert self._observed is not None
        if curves.groups and self._observed.scatter.grid is not None:
            raise FitlineError(
                "There are too many rows to join each to its level's line. Pass a sample as data=."
            )
        x = np.round(points.x) if curves.axis.levels else points.x
        return points.x, curves.fitted(self._fit, x, points.groups)

    def _draw_rows(self, ax: Axes, observed: Observed) -> None:
        curves, scatter, across = self._curves, observed.scatter, self._curves.unstretched
        if observed.shares and (curves.is_partial or curves.axis.levels or len(curves.parts) > 1):
            pass  # such rows say nothing one by one
        elif self._is_coloured and curves.groups and scatter.kept is not None:
            points = scatter.points()
            points = points._replace(x=across(points.x))
            for own in self._series:
                draw_points(ax, points.where(points.groups == own.group), points, own.colour, own.marker)
        else:
            self._explain(*draw_scatter(ax, scatter, across))
        if observed.shares and (self._is_coloured or len(self._series) == 1):
            for own, shares in zip(self._series, observed.shares * curves.n_groups, strict=True):
                x, y, *_ = shares.in_bins(own.group, by_level=bool(curves.axis.levels))
                if curves.axis.levels and self._is_coloured:
                    x = x + self._shift(self._series.index(own)) - 0.2 / len(self._series)
                colour = own.colour if self._is_coloured else VERMILION
                ax.plot(across(x), y, "s", color=colour, markersize=4, zorder=5)
            self._explain(key(GREY if self._is_coloured else VERMILION, "s"), "observed share, in bins")
        if observed.error_bars is not None:
            x, lower, upper = observed.error_bars
            self._entries.append((ax.vlines(across(x), lower, upper, GREY, linewidth=1, zorder=2), "± sigma"))
        if observed.set_aside is not None and not observed.set_aside.is_empty:
            x, y, counts, _ = observed.set_aside.points()
            size = 7 if len(x) < 50 else 3
            (rings,) = ax.plot(
                across(x), y, "o", color=VERMILION, fillstyle="none", markersize=size, zorder=5
            )
            self._entries.append((rings, f"{counts.sum():,.0f} set aside as outliers"))

    def _bands(self) -> list[IntervalKind]:
        asked, known = self._options.bands, self._curves.band_kinds
        if asked == "auto":  # wide bands would hide each other
            is_alone = len(self._series) == 1
            return (
                known if is_alone and not self._curves.is_partial else known[: is_alone or self._is_coloured]
            )
        wanted: list[IntervalKind] = [
            kind for kind in ("confidence", "prediction") if asked in (kind, "both")
        ]
        if lacking := [kind for kind in wanted if kind not in known]:
            raise FitlineError(f"This {self._fit.kind} fit has no {lacking[0]} band to draw.")
        return wanted

    def _draw_curves(self, ax: Axes) -> None:
        from matplotlib.patheffects import withStroke

        curves, level, shades = self._curves, self._options.level, dict[str, "Artist"]()
        is_dense = self._observed is not None and self._observed.scatter.grid is not None
        is_few = self._is_coloured or len(self._series) == 1
        halo = [withStroke(linewidth=3.6, foreground="white")] if is_dense and is_few else []
        for place, own in enumerate(self._series):
            grid, colour = self._grid(own.group), own.colour
            y = curves.fitted(own.part, grid, own.group)
            (line,) = ax.plot(
                grid, y, color=colour, linewidth=2 if is_few else 0.8, zorder=4, path_effects=halo
            )
            if self._is_coloured:
                slope, marker = self._slope(own), own.marker if curves.groups and not is_dense else ""
                self._entries.append((key(colour, marker, "-"), own.name + f" ({slope})" * bool(slope)))
            elif not place:
                self._explain(line, self._line_name())
            for kind in self._bands():
                lower, upper = curves.band(own.part, kind, level, grid, own.group)
                if kind == "confidence":
                    shade = ax.fill_between(
                        grid, lower, upper, color=colour, alpha=0.22, linewidth=0, zorder=3
                    )
                    shades.setdefault(kind, shade)
                else:
                    edges = ax.plot(
                        grid, lower, grid, upper, color=colour, linewidth=1, linestyle="--", zorder=3
                    )
                    shades.setdefault(kind, edges[0])
            if (plain := self._least_squares) is not None:
                (line,) = ax.plot(grid, curves.fitted(plain, grid, own.group), "-.", color=INK, linewidth=1.2)
                self._entries += [(line, "least squares")] * (not place)
        for name, artist in shades.items():
            self._explain(artist, f"{level * 100:g}% {name} band")

    @cached_property
    def _least_squares(self) -> Result | None:
        return self._fit.least_squares()

    def _slope(self, series: _Series) -> str:
        curves = self._curves
        if not curves.is_straight:
            return ""
        x = np.array(self._span())
        with np.errstate(all="ignore"):
            y = curves.fitted(series.part, x, series.group)
            slope = float((y[1] - y[0]) / (x[1] - x[0]))
        if abs(y[1] - y[0]) < 1e-13 * abs(y[0]):
            slope = 0.0
        unit, days = time_unit(x[1] - x[0]) if self._fit.design.is_date(curves.axis.expression) else ("", 1)
        return f"slope {number(slope * days)} {unit}".strip() if np.isfinite(slope) else ""

    def _line_name(self) -> str:
        design, groups = self._fit.design, self._curves.groups
        if groups and (count := len(groups.levels)) > 1:
            which = f"the first {MOST_LINES} of {count:,}" if count > MOST_LINES else f"each of {count}"
            return f"{which} levels of {groups.name}"
        if self._options.both:
            return f"{short(design.response.text, 20)} on {short(design.variables[0].text, 20)}"
        return "fitted"

    def _span(self) -> tuple[float, float]:
        if self._observed is None:
            return self._curves.span()
        scatter = self._observed.scatter
        least, most = self._curves.unstretched(np.array([scatter.least[0], scatter.most[0]])).tolist()
        return least, most

    def _grid(self, group: int) -> Array:
        """A level's curve covers its own rows, and reaches any marked prediction."""
        curves, x = self._curves, np.array(self._span())
        if self._observed is not None and (kept := self._observed.scatter.kept) is not None:
            own = curves.unstretched(kept.x[kept.groups == group])
            x = own if len(own) and np.ptp(own) else x
        x = np.unique(np.concatenate([x, self._marks[0]]))
        # A season has values only on the rows' own dates.
        is_seasonal = (
            self._fit.design.time_column and self._fit.design.plan.factors and len(x) > 2 + MOST_MARKS
        )
        return x if is_seasonal else curves.grid(x[0], x[-1])

    def _shift(self, place: int) -> float:
        """Along an axis of levels: beside the rows, or beside the other series."""
        count = len(self._series)
        return 0.25 * (self._observed is not None) if count == 1 else 0.6 * (place + 0.5) / count - 0.3

    def _draw_means(self, ax: Axes) -> None:
        curves, level = self._curves, self._options.level
        places, count = np.arange(len(curves.axis.levels), dtype=float), len(self._series)
        for place, own in enumerate(self._series):
            x = places + self._shift(place)
            y, size = curves.fitted(own.part, places, own.group), 6 if len(places) < 25 else 3
            (means,) = ax.plot(x, y, "D", color=own.colour, markersize=size, zorder=6)
            if count > 1:
                self._entries.append((means, own.name))
            else:
                self._explain(means, "fitted")
            for kind in self._bands()[: 1 if self._options.bands == "auto" else 2]:
                lower, upper = curves.band(own.part, kind, level, places, own.group)
                bars = ax.vlines(
                    x, lower, upper, own.colour, linewidth=2 if kind == "confidence" else 0.8, zorder=6
                )
                if place == count - 1:
                    self._explain(bars, f"{level * 100:g}% {kind} interval")

    def _draw_reverse(self, ax: Axes, residuals: bool) -> None:
        scatter = None if self._observed is None else self._observed.scatter
        line, (x, y) = figures_of(self._fit), (short(v.text, 20) for v in self._fit.design.variables)
        if not line.var_y:
            raise FitlineError(f"{y!r} does not vary, so there is no line of {x!r} on it.")
        mean_x, mean_y, slope = float(line.mean_x), float(line.mean_y), as_float(line.cov / line.var_y)
        ends = np.array(ax.dataLim.intervaly if scatter is None else [scatter.least[1], scatter.most[1]])
        (drawn,) = ax.plot(
            mean_x + slope * (ends - mean_y), ends, "-.", color=VERMILION, linewidth=2, zorder=4
        )
        (means,) = ax.plot(
            mean_x, mean_y, "o", color=INK, markerfacecolor="white", markeredgewidth=1.8, zorder=6
        )
        self._entries += [(drawn, f"{x} on {y} (slope {number(slope)})"), (means, "point of means")]
        if residuals and scatter is not None:
            joins, _ = draw_residuals(
                ax, scatter, lambda p: (mean_x + slope * (p.y - mean_y), p.y), VERMILION
            )
            self._entries.append((joins, f"residuals of {x} on {y}"))

    def _draw_deming(self, ax: Axes, ratio: float) -> None:
        line, ends = deming(self._fit, ratio, self._options.level, None), np.array(self._span())  # type: ignore[arg-type]
        (drawn,) = ax.plot(
            ends, line.intercept + line.slope * ends, ":", color=PURPLE, linewidth=2.5, zorder=4
        )
        self._entries.append((drawn, f"Deming's line (slope {number(line.slope)})"))

    def _draw_marks(self, ax: Axes) -> None:
        if not self._marks.size:
            return
        x, parts = self._marks[0], np.split(self._marks[1:], len(self._curves.parts))
        for y, *bounds in parts:
            (marks,) = ax.plot(x, y, "D", color=GREEN, markeredgecolor="white", markersize=8, zorder=7)
            if bounds:
                ax.vlines(x, bounds[0], bounds[1], GREEN, linewidth=2.5, zorder=6)
        words = "predictions"
        if len(x) == len(parts) == 1 and not self._fit.design.is_date(self._fit.design.response):
            words = f"prediction: {number(y[0])}"
            if bounds:
                words = "prediction: {} ({} to {})".format(*with_interval(y[0], bounds[0][0], bounds[1][0]))
        self._entries.append((marks, words))


def draw_residuals(
    ax: Axes,
    scatter: BinnedScatter,
    on_line: Callable[[Points], tuple[Array, Array]],
    colour: str,
    across: Callable[[Array], Array] = np.asarray,
) -> tuple[Artist, str]:
    from matplotlib.collections import LineCollection

    is_whole = len(scatter.points().x) <= MOST_RESIDUALS
    points = scatter.sample(MOST_RESIDUALS if is_whole else MOST_RESIDUALS // 5)
    points = points._replace(x=across(points.x))
    segments = np.array([(points.x, points.y), on_line(points)]).transpose(2, 0, 1)
    joins = LineCollection(list(segments), colors=colour, linewidths=0.8, alpha=0.5, zorder=1.5)
    ax.add_collection(joins)
    return joins, "residuals" if is_whole else "a sample of the residuals"
