"""Pictures of a fit's terms: coefficients with their intervals, an event study, and added-variable panels."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fitline.estimators.result import Result
from fitline.formula import Term
from fitline.formula.names import NameIndex
from fitline.show.curve_plot import draw_residuals
from fitline.show.figures import GREY, label, legend, name_ticks, short, show_levels
from fitline.show.plot_data.binned_scatter import BinnedScatter
from fitline.show.plot_data.predictors import in_order
from fitline.show.plot_options import PlotOptions
from fitline.show.scatter import draw_scatter
from fitline.show.text import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def chosen_columns(fit: Result, names: Sequence[str], most: int) -> tuple[list[int], int]:
    """The coefficients or whole terms that are named; or else those with the largest |t|, and out of how many."""
    labels = [term.label for term in fit.terms] if fit.IS_LINEAR_IN_TERMS or fit.parts() else fit.names
    known = [place for place in fit.shown_terms if not np.isnan(fit.coef[place])]
    if names:
        index = NameIndex(list(dict.fromkeys(own[j] for j in known for own in (labels, fit.names))), "term")
        matched = map(index.match, map(str, names))
        return [j for name in matched for j in known if name in (labels[j], fit.names[j])], 0
    kept = np.array([place for place in known if labels[place] != "Intercept"], int)
    return sorted(kept[np.argsort(-np.abs(fit.t[kept]), kind="stable")[:most]].tolist()), len(kept)


def draw_coefficients(ax: Axes, fit: Result, columns: list[int], options: PlotOptions) -> None:
    places, (lower, upper) = np.arange(len(columns)), fit.conf_int(options.level)[columns].T
    ax.plot(fit.coef[columns], places, "o", color=options.colour(), markersize=5)
    ax.hlines(places, lower, upper, options.colour(), linewidth=1.5)
    ax.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
    name_ticks(ax.yaxis, places, [short(fit.names[column], 30) for column in columns])
    ax.set_ylim(len(columns) - 0.5, -0.5)
    label(ax, _with_interval("coefficient", fit, options), "", short(fit.formula, 70))


def _with_interval(words: str, fit: Result, options: PlotOptions) -> str:
    return f"{words}, with its {100 * options.level:g}% interval" if fit.df_tests > 0 else words


def draw_levels(ax: Axes, fit: Result, term: Term, options: PlotOptions) -> None:
    """A term's coefficients along the levels of its longest factor, with the baseline at 0: an event study."""
    plan, place_of = fit.design.plan, {name: place for place, name in enumerate(fit.names)}
    factors = [factor for factor, _ in term.factors]
    along = max(factors, key=lambda factor: len(fit.levels[factor]))
    levels = in_order(fit.levels[along], fit.data.levels[along])
    limits, entries = np.column_stack([fit.coef, fit.conf_int(options.level)]), []
    # A series for each cell of the other factors, such as treated[True].
    cells = [[""] if factor == along else list(map(str, fit.levels[factor])) for factor in factors]
    series = []
    for cell in itertools.product(*cells):
        names = (
            term.column_name(
                [str(level) if factor == along else own for factor, own in zip(factors, cell, strict=True)]
            )
            for level in levels
        )
        values = np.array([limits[place_of[name]] if name in place_of else [np.nan] * 3 for name in names])
        if np.isfinite(values[:, 0]).any():
            series.append((" ".join(filter(None, cell)), values))
    baseline = levels.index(fit.levels[along][0])
    for count, (name, values) in enumerate(series):
        x, colour = np.arange(len(levels)) + 0.5 * (count + 0.5) / len(series) - 0.25, options.colour(count)
        (dots,) = ax.plot(x, values[:, 0], "o", color=colour, markersize=5, zorder=3)
        ax.vlines(x, values[:, 1], values[:, 2], colour, linewidth=1.5)
        entries.append((dots, name or f"with {100 * options.level:g}% interval"))
    if np.isnan([values[baseline, 0] for _, values in series]).all():
        (dot,) = ax.plot(baseline, 0, "o", color=options.colour(), markerfacecolor="white", zorder=4)
        ax.axvline(baseline, color=GREY, linewidth=0.8, linestyle=":")
        entries.append((dot, f"baseline: {levels[baseline]}"))
    ax.axhline(0, color=GREY, linewidth=0.8)
    label(ax, plan.factors[along].name, f"effect on {fit.labels.predictor}", short(term.label, 45))
    show_levels(ax, levels)
    legend(ax, entries)


def draw_added_variable(
    ax: Axes, fit: Result, column: int, scatter: BinnedScatter, options: PlotOptions
) -> None:
    slope, ends = fit.coef[column], np.array([scatter.least[0], scatter.most[0]])
    draw_scatter(ax, scatter)
    ax.plot(ends, slope * ends, color=options.colour(), linewidth=2, zorder=4)
    if options.residuals:
        draw_residuals(ax, scatter, lambda points: (points.x, slope * points.x), options.colour())
    error = f" (stderr {number(fit.stderr[column], 3)})" if fit.df_resid else ""
    x, y = (f"{short(name, 24)} | others" for name in (fit.names[column], fit.design.response.text))
    label(ax, x, y, f"slope {number(slope)}{error}")
