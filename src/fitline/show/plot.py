"""Which picture suits a fit, and its panels."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.result import Result
from fitline.formula import Term
from fitline.line.straight import require_line
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.levels import listed
from fitline.show import figures, path_plot, term_plots
from fitline.show.curve_plot import CurvePlot, draw_residuals
from fitline.show.plot_data.curves import (
    CURVE_POINTS,
    MOST_PANELS,
    Curves,
    chosen_predictors,
    effect_curves,
    whole_curves,
)
from fitline.show.plot_data.observed import (
    Observed,
    added_variables,
    against_fitted,
    has_added_variables,
    observed,
)
from fitline.show.plot_data.predictors import Predictor, Survey, survey_of
from fitline.show.plot_options import PlotOptions
from fitline.show.scatter import draw_scatter

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import NDArray

MOST_COEFFICIENTS = 30


class Picture(NamedTuple):
    """Each panel draws itself on the axes that it is given."""

    panels: Sequence[Callable[[Axes], None]]
    caption: str = ""


def plot(fit: Result, rows: FittedRows | None, ax: Any, options: PlotOptions) -> Axes | NDArray[Any]:
    if shows_path(fit, options):
        assert fit.penalty_search is not None
        return path_plot.plot_path(fit, fit.penalty_search, ax, options)
    panels, caption = picture_of(fit, rows, options)
    axes = figures.axes_for(ax, len(panels), 2 if len(panels) == 4 else min(len(panels), 3))
    for draw, own in zip(panels, axes, strict=True):
        draw(own)
    if ax is None and caption:
        figure = axes[0].figure
        lines = textwrap.fill(caption, int(figure.get_figwidth() * figures.LETTERS_PER_INCH))
        figures.write(figure.suptitle("", fontsize="small"), lines)
    return axes if len(axes) > 1 else axes[0]


def shows_path(fit: Result, options: PlotOptions) -> bool:
    if fit.penalty_search is None or options.kind != "auto" or options.terms is not None:
        return False
    options.refuse('the path of penalties; ask for kind="effects"', "bands", "colors", "log_x")
    return True


def picture_of(fit: Result, rows: FittedRows | None, options: PlotOptions) -> Picture:
    if not fit.design.plan.predictor_columns:
        raise FitlineError(f"{fit.formula!r} has no predictor to plot against.")
    if options.both or options.deming is not None:
        require_line(fit, "A plot of a second line")
        if options.scale == "original" or options.log_x or options.kind not in ("auto", "effects"):
            options.refuse("a plot with a second line", "scale", "log_x", "kind")
    if fit.parts():
        options.refuse(f"a plot with a curve for each {fit.PART}", "residuals")
    if options.kind == "coefficients":
        return _coefficients(fit, options)
    if options.kind == "added-variable":
        return _added_variables(fit, _required(rows), options)
    if options.kind == "fitted":
        _refuse_curves(fit, options, 'kind="fitted"', "terms")
        if fit.parts():
            raise fit.unsupported("A plot against one fitted value")
        return Picture([partial(_draw_against_fitted, fit, against_fitted(fit, _required(rows)), options)])
    survey = cache(partial(survey_of, fit, rows))
    if (curves := whole_curves(fit, survey, options.scale, options.log_x)) is None or (
        options.names and curves.groups and curves.groups.name in options.names
    ):
        return _effects(fit, rows, survey, options)
    chosen_predictors(fit, options.names)  # refuses a name that the fit does not have
    if options.residuals:
        _required(rows)
    return Picture([CurvePlot(curves, None if rows is None else observed([curves], rows)[0], options).draw])


def _required(rows: FittedRows | None) -> FittedRows:
    if rows is None:
        raise FitlineError("This plot needs the rows, which this fit does not have. Pass them as data=.")
    return rows


def _refuse_curves(fit: Result, options: PlotOptions, picture: str, *others: str) -> None:
    """Refuses the options that only a curve along a predictor can follow."""
    options.refuse(
        picture, "at", "bands", "log_x", *others, *["scale"] * (fit.design.response.column is None)
    )


def _which(shown: int, count: int, what: str, fit: Result) -> str:
    if count <= shown:
        return ""
    if fit.covariance is None or not fit.IS_LINEAR_IN_TERMS:
        return f" These are the first {shown} of {count:,} {what}."
    return f" These are the {shown} of {count:,} {what} with the largest |t|."


def _effects(
    fit: Result, rows: FittedRows | None, survey: Callable[[], Survey | None], options: PlotOptions
) -> Picture:
    if options.at is not None:
        raise FitlineError(
            "at= marks a prediction on the plot of a single predictor. For several, use predict."
        )
    predictors, count = chosen_predictors(fit, options.names)
    caption = _which(MOST_PANELS, count, "predictors", fit)
    by_level, predictors = _beside_absorbed(fit, predictors)
    panels: list[Callable[[Axes], None]] = [
        partial(term_plots.draw_levels, fit=fit, term=term, options=options) for term in by_level
    ]
    if not predictors:
        _refuse_curves(fit, options, "a plot of coefficients", "residuals")
        return Picture(panels) if panels else _coefficients(fit, options)
    rows, found = _required(rows), survey()
    assert found is not None
    curves = [effect_curves(fit, predictor, found, options.scale, options.log_x) for predictor in predictors]
    drawn = [own for own in zip(curves, observed(curves, rows), strict=True) if _is_estimable(*own)]
    panels += [CurvePlot(*own, options).draw for own in drawn]
    if lost := [own.axis.name for own in curves if not any(own is kept for kept, _ in drawn)]:
        caption += f" The data cannot give a separate effect for {listed(lost)}."
    if not drawn:
        return Picture(panels or _coefficients(fit, replace(options, terms=None)).panels, caption.strip())
    kinds = curves[0].band_kinds[:1] if options.bands == "auto" else [options.bands]
    names = " and ".join(kinds).replace("both", "confidence and prediction")
    band = f", and its {100 * options.level:g}% {names} band" if names not in ("", "none") else ""
    if fit.design.plan.absorbed:
        held = "the others and the absorbed effects at their averages"
        band += " for the change from the mean" * bool(band)
    elif any(own.is_at_first_row for own, _ in drawn):
        held = "the others as in the first row"
    else:
        held = "the others at their means or most common levels"
    points = "observed shares in bins" if curves[0].parts[0].is_binary and not fit.design.trials else "rows"
    return Picture(
        panels,
        f"Each predictor's effect with {held}{band}. The points are the {points}, adjusted for the others.{caption}",
    )


def _is_estimable(curves: Curves, found: Observed) -> bool:
    """A predictor that is collinear with others cannot move while they are held."""
    if not np.isnan(curves.fit.coef).any():
        return not found.scatter.is_empty
    x = np.arange(len(curves.axis.levels), dtype=float)
    if not len(x) and not found.scatter.is_empty:
        x = curves.unstretched(np.array([found.scatter.least[0], found.scatter.most[0]]))
    known = [
        np.isfinite(curves.fitted(curves.parts[0], np.unique(x), group)).sum()
        for group in range(curves.n_groups)
    ]
    return max(known) > 1 and not found.scatter.is_empty


def _beside_absorbed(fit: Result, predictors: list[Predictor]) -> tuple[list[Term], list[Predictor]]:
    """The terms to show level by level, and the predictors that are left for curves.

    Absorbed effects take the place of some terms, so only a predictor whose coefficients are all known has a curve.
    """
    if not fit.design.plan.absorbed:
        return [], predictors
    pairs = list(zip(fit.terms, np.isnan(fit.coef).tolist(), strict=True))
    known = dict.fromkeys(term for term, is_lost in pairs if term.factors and not is_lost)
    by_level = [term for term in known if any(own.is_in(term, fit) for own in predictors)]
    hidden = {term for term, is_lost in pairs if is_lost or term.factors}
    return by_level[:MOST_PANELS], [
        own for own in predictors if not any(own.is_in(term, fit) for term in hidden)
    ]


def _coefficients(fit: Result, options: PlotOptions) -> Picture:
    _refuse_curves(fit, options, "a plot of coefficients", "residuals")
    columns, count = term_plots.chosen_columns(fit, options.names, MOST_COEFFICIENTS)
    if not columns:
        raise FitlineError(f"{fit.formula!r} has no coefficient to plot.")
    draw = partial(term_plots.draw_coefficients, fit=fit, columns=columns, options=options)
    return Picture([draw], _which(len(columns), count, "coefficients", fit).strip())


def _added_variables(fit: Result, rows: FittedRows, options: PlotOptions) -> Picture:
    _refuse_curves(fit, options, "added-variable panels")
    if not has_added_variables(fit):
        raise fit.unsupported("An added-variable plot")
    columns, count = term_plots.chosen_columns(fit, options.names, MOST_PANELS)
    panels = [
        partial(term_plots.draw_added_variable, fit=fit, column=column, scatter=scatter, options=options)
        for column, scatter in zip(columns, added_variables(fit, rows, columns), strict=True)
    ]
    caption = (
        "Each term, with the other terms taken out of both axes. A panel's slope is the term's coefficient."
    )
    return Picture(panels, caption + _which(len(columns), count, "terms", fit))


def _draw_against_fitted(fit: Result, found: Observed, options: PlotOptions, ax: Axes) -> None:
    scatter, expected, colour = found.scatter, fit.inverse_link or np.array, options.colour()
    grid = np.linspace(scatter.least[0], scatter.most[0], CURVE_POINTS)
    entries = [draw_scatter(ax, scatter)]
    entries.append((ax.plot(grid, expected(grid), color=colour, linewidth=2, zorder=4)[0], "fitted"))
    for shares in found.shares:
        (squares,) = ax.plot(*shares.in_bins()[:2], "s", color=figures.VERMILION, markersize=4, zorder=5)
        entries.append((squares, "observed share, in bins"))
    if options.residuals:
        entries.append(draw_residuals(ax, scatter, lambda points: (points.x, expected(points.x)), colour))
    figures.label(ax, fit.labels.fitted, fit.labels.mean, figures.short(fit.formula, 80))
    figures.legend(ax, entries)
