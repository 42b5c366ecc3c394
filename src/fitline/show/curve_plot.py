"""The plot of a fit against one predictor: points, a curve for each level, and bands."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.result import IntervalKind, Result
from fitline.inference.prediction import Intervals, Predictions
from fitline.kernels.vector import Array
from fitline.line.deming import deming
from fitline.line.straight import figures_of
from fitline.moments.rows import Rows
from fitline.moments.textbook import as_float
from fitline.show import figures
from fitline.show.figures import BLUE, COLOURS, GREEN, INK, MARKERS, PURPLE, VERMILION, short
from fitline.show.plot_data.binned_scatter import Cloud, Points
from fitline.show.plot_data.curves import Curves
from fitline.show.plot_data.residuals import shares_of_events
from fitline.show.plot_options import PlotOptions
from fitline.show.scatter import draw_cloud, draw_points, key
from fitline.show.summary import equation
from fitline.show.text import number, printable
from fitline.sources import Source

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

MOST_RESIDUALS = 1000
MOST_MARKS = 10
MOST_LINES = 100
MOST_TICKS = 40


def interval_kinds(fit: Result) -> list[IntervalKind]:
    """The intervals that need nothing but the predictors, the narrowest first."""
    if not fit.df_tests > 0:
        return []
    is_known = "prediction" in fit.interval_kinds and fit.design.weights is None
    return ["confidence", "prediction"] if is_known else ["confidence"]


def widest_predictions(fit: Result, level: float) -> Predictions:
    kinds = interval_kinds(fit)
    return Intervals(fit, kinds[-1], level) if kinds else Predictions(fit)


def _title(fit: Result) -> str:
    """The equation, broken only between terms."""
    terms = (term.replace(" ", "\0") for term in re.split(r" (?=[+-] )", printable(equation(fit))))
    return textwrap.fill(" ".join(terms), 76, max_lines=3, placeholder=" …", break_on_hyphens=False).replace(
        "\0", " "
    )


class CurvePlot:
    def __init__(self, curves: Curves, cloud: Cloud | None, options: PlotOptions) -> None:
        self._curves, self._fit, self._cloud = curves, curves.fit, cloud
        self._options, self._level = options, options.level
        self._predict = Predictions(curves.fit)
        self._marks = np.empty((2, 0)) if options.at is None else self._predictions_at(options.at)
        self._entries: list[tuple[Artist, str]] = []
        self._is_coloured = curves.axis is not None and 1 < len(curves.levels) <= len(COLOURS)
        self._span = curves.span(cloud) if curves.axis else (0.0, 0.0)

    def _predictions_at(self, at: Source) -> Array:
        """The position, the fit, and any bounds."""
        predictions = widest_predictions(self._fit, self._level)

        def fill(rows: Rows, out: Array, first: int) -> None:
            out[:, first : first + rows.n_rows] = [self._curves.positions(rows), *predictions(rows)]

        marks = predictions.reading(at).per_row(1 + len(predictions.COLUMNS), fill)[:4]
        if not 0 < marks.shape[1] <= MOST_MARKS or np.isnan(marks[1]).any():
            raise FitlineError(f"at= takes 1 to {MOST_MARKS} points, with no value missing.")
        return marks

    def draw(self, given: Any) -> Axes:
        residuals, both = self._options.residuals, self._options.both
        ax: Axes = figures.axes_for(given, 1)[0]
        design, axis = self._fit.design, self._curves.axis
        if self._cloud is not None:
            self._draw_rows(ax, self._cloud)
        if axis is None:
            self._draw_means(ax)
        else:
            self._draw_curves(ax, both)
        if residuals and self._cloud is not None:
            self._entries.append(draw_residuals(ax, self._cloud, self._on_curve, BLUE))
        if both:
            self._draw_reverse(ax, residuals)
        if self._options.deming is not None:
            self._draw_deming(ax, self._options.deming)
        self._draw_marks(ax)
        name = axis.text if axis else design.plan.factors[0].name
        figures.label(ax, name, self._fit.labels.mean, _title(self._fit))
        for side, variable in ((ax.xaxis, axis), (ax.yaxis, design.response)):
            if variable is not None and design.is_date(variable):
                figures.show_dates(side)
        figures.legend(ax, self._entries, 3 if self._is_coloured else 2)
        return ax

    def _on_curve(self, points: Points) -> tuple[Array, Array]:
        assert self._cloud is not None
        if self._curves.levels and self._cloud.grid is not None:
            raise FitlineError(
                "There are too many rows to join each to its level's line. Pass a sample as data=."
            )
        return points.x, self._predict(self._curves.rows_at(points.x, points.groups))[0]

    def _draw_rows(self, ax: Axes, cloud: Cloud) -> None:
        points = cloud.points()
        has_levels = self._is_coloured and cloud.kept is not None
        if not has_levels:
            self._entries.append(draw_cloud(ax, cloud))
        for group in range(len(self._curves.levels) * has_levels):
            draw_points(ax, points.where(points.groups == group), points, COLOURS[group], MARKERS[group])
        if self._fit.is_binary and not (self._curves.levels or self._fit.design.trials):
            self._entries.append(draw_shares(ax, points))

    def _draw_curves(self, ax: Axes, both: bool) -> None:
        levels, fit = self._curves.levels, self._fit
        bands = [(kind, Intervals(fit, kind, self._level)) for kind in interval_kinds(fit)]
        if len(levels) > 1:  # wide bands would hide each other
            bands = bands[: self._is_coloured]
        shades: dict[str, Artist] = {}
        for group in range(min(len(levels), MOST_LINES) or 1):
            colour, grid = COLOURS[group * self._is_coloured], self._curves.grid(*self._stretch(group))
            rows = self._curves.rows_at(grid, group)
            width = 0.8 if len(levels) > len(COLOURS) else 2
            (line,) = ax.plot(grid, self._predict(rows)[0], color=colour, linewidth=width, zorder=4)
            if self._is_coloured:
                name = f"{short(fit.design.plan.factors[0].name, 16)} = {short(str(levels[group]), 20)}"
                self._entries.append((key(colour, MARKERS[group], "-"), name))
            elif not group:
                self._entries.append((line, self._line_name(both)))
            for kind, intervals in bands:
                _, lower, upper, _ = intervals(rows)
                if kind == "confidence":
                    shade = ax.fill_between(
                        grid, lower, upper, color=colour, alpha=0.2, linewidth=0, zorder=3
                    )
                    shades.setdefault(kind, shade)
                else:
                    edges = ax.plot(
                        grid, lower, grid, upper, color=colour, linewidth=1, linestyle="--", zorder=3
                    )
                    shades[kind] = edges[0]
        self._entries += [(shade, f"{self._level * 100:g}% {kind} band") for kind, shade in shades.items()]

    def _line_name(self, both: bool) -> str:
        design, count = self._fit.design, len(self._curves.levels)
        if count > 1:
            which = f"the first {MOST_LINES} of {count:,}" if count > MOST_LINES else f"each of {count}"
            return f"{which} levels of {design.plan.factors[0].name}"
        return (
            f"{short(design.response.text, 20)} on {short(design.variables[0].text, 20)}"
            if both
            else "fitted"
        )

    def _stretch(self, group: int) -> tuple[float, float]:
        """A level's curve covers its own rows, and reaches any marked prediction."""
        ends = np.array(self._span)
        if self._cloud is not None and self._cloud.kept is not None:
            own = self._cloud.kept.x[self._cloud.kept.groups == group]
            ends = own if len(own) and np.ptp(own) else ends
        ends = np.concatenate([ends, self._marks[0]])
        return ends.min(), ends.max()

    def _draw_means(self, ax: Axes) -> None:
        levels = self._curves.levels
        places = np.arange(len(levels), dtype=float)
        rows = self._curves.rows_at(places, places)
        beside = places + 0.12 * (self._cloud is not None)
        (means,) = ax.plot(beside, self._predict(rows)[0], "D", color=BLUE, markersize=6, zorder=4)
        self._entries.append((means, "fitted"))
        if interval_kinds(self._fit):
            _, lower, upper, _ = Intervals(self._fit, "confidence", self._level)(rows)
            bars = ax.vlines(beside, lower, upper, BLUE, linewidth=2, zorder=4)
            self._entries.append((bars, f"{self._level * 100:g}% confidence interval"))
        step = -(-len(levels) // MOST_TICKS)
        names = [short(str(level), 20) for level in levels[::step]]
        ax.set_xticks(
            places[::step], names, parse_math=False, rotation=90 * (len(names) * max(map(len, names)) > 80)
        )
        ax.set_xlim(-0.5, len(levels) - 0.5)

    def _draw_reverse(self, ax: Axes, residuals: bool) -> None:
        line, (x, y) = figures_of(self._fit), (short(v.text, 20) for v in self._fit.design.variables)
        if not line.var_y:
            raise FitlineError(f"{y!r} does not vary, so there is no line of {x!r} on it.")
        mean_x, mean_y, slope = float(line.mean_x), float(line.mean_y), as_float(line.cov / line.var_y)
        ends = np.array(
            ax.dataLim.intervaly if self._cloud is None else [self._cloud.least[1], self._cloud.most[1]]
        )
        (drawn,) = ax.plot(
            mean_x + slope * (ends - mean_y), ends, "-.", color=VERMILION, linewidth=2, zorder=4
        )
        (means,) = ax.plot(
            mean_x, mean_y, "o", color=INK, markerfacecolor="white", markeredgewidth=1.8, zorder=6
        )
        self._entries += [(drawn, f"{x} on {y} (slope {number(slope)})"), (means, "point of means")]
        if residuals and self._cloud is not None:
            joins, _ = draw_residuals(
                ax, self._cloud, lambda p: (mean_x + slope * (p.y - mean_y), p.y), VERMILION
            )
            self._entries.append((joins, f"residuals of {x} on {y}"))

    def _draw_deming(self, ax: Axes, ratio: float) -> None:
        line, ends = deming(self._fit, ratio, self._level, None), np.array(self._span)  # type: ignore[arg-type]
        (drawn,) = ax.plot(
            ends, line.intercept + line.slope * ends, ":", color=PURPLE, linewidth=2.5, zorder=4
        )
        self._entries.append((drawn, f"Deming's line (slope {number(line.slope)})"))

    def _draw_marks(self, ax: Axes) -> None:
        if not self._marks.size:
            return
        x, y, *bounds = self._marks
        (marks,) = ax.plot(x, y, "D", color=GREEN, markeredgecolor="white", markersize=8, zorder=7)
        if bounds:
            ax.vlines(x, bounds[0], bounds[1], GREEN, linewidth=2.5, zorder=6)
        words = "predictions"
        if len(x) == 1 and not self._fit.design.is_date(self._fit.design.response):
            limits = f" ({number(bounds[0][0])} to {number(bounds[1][0])})" if bounds else ""
            words = f"prediction: {number(y[0])}{limits}"
        self._entries.append((marks, words))


def draw_residuals(
    ax: Axes, cloud: Cloud, on_line: Callable[[Points], tuple[Array, Array]], colour: str
) -> tuple[Artist, str]:
    from matplotlib.collections import LineCollection

    is_whole = len(cloud.points().x) <= MOST_RESIDUALS
    points = cloud.sample(MOST_RESIDUALS if is_whole else MOST_RESIDUALS // 5)
    segments = np.array([(points.x, points.y), on_line(points)]).transpose(2, 0, 1)
    joins = LineCollection(list(segments), colors=colour, linewidths=0.8, alpha=0.5, zorder=1.5)
    ax.add_collection(joins)
    return joins, "residuals" if is_whole else "a sample of the residuals"


def draw_shares(ax: Axes, points: Points) -> tuple[Artist, str]:
    """Where the share of events lies, which a row of 0s and a row of 1s do not show."""
    x, shares = shares_of_events(points, int(np.clip(points.counts.sum() ** 0.5 / 2, 3, 20)))
    (drawn,) = ax.plot(x, shares, "s", color=VERMILION, markersize=5, zorder=5)
    return drawn, "observed share, in bins"
