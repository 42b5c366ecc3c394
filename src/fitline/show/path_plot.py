"""The lasso's plot: each coefficient along the path of penalties, and the cross-validated error."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.result import Result
from fitline.show.figures import BLUE, COLOURS, GREY, INK, VERMILION, axes_for, label, legend, new_axes
from fitline.show.plot_options import PlotOptions
from fitline.show.text import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import NDArray

    from fitline.estimators.lasso.search import Search

SIZE = (5.4, 4.8)  # inches, for each panel


def plot_path(fit: Result, search: Search, ax: Any, options: PlotOptions) -> Axes | NDArray[Any]:
    if options.residuals or options.both or options.deming is not None or options.at is not None:
        raise FitlineError(
            "The lasso's plot shows its path of penalties, so it takes no marks on rows or lines."
        )
    count = 1 if search.errors is None else 2
    axes = new_axes(count, count, SIZE) if ax is None else axes_for(ax, count)
    for panel in axes:
        # A penalty of zero has no place on a logarithmic axis.
        panel.set_xscale("log", nonpositive="mask")
        panel.invert_xaxis()
        panel.xaxis.set_major_formatter("{x:g}")
        panel.tick_params(axis="x", which="minor", labelbottom=False)  # they overlap on a short path
    _draw_coefficients(axes[0], fit, search)
    if count == 1:
        return axes[0]  # type: ignore[no-any-return]
    _draw_errors(axes[1], fit, search)
    return axes


def _draw_coefficients(ax: Axes, fit: Result, search: Search) -> None:
    names, used = fit.names[fit.design.plan.intercept :], search.path.used
    values = search.path.slopes * search.deviations
    # Those that matter most in the chosen fit get a colour and a name; then those that enter first.
    order = np.lexsort(((values != 0).argmax(axis=0), -np.abs(values[search.chosen]))).tolist()
    ax.plot(search.penalties, values[:, order[len(COLOURS) :]], color="#BBBBBB", linewidth=0.6)
    entries: list[tuple[Any, str]] = [
        (ax.plot(search.penalties, values[:, place], color=colour, linewidth=1.6)[0], names[used[place]])
        for place, colour in zip(order, COLOURS, strict=False)
    ]
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.axvline(search.penalties[search.chosen], color=INK, linestyle="--", linewidth=1)
    kept = f"{np.count_nonzero(values[search.chosen]):,} of {len(names):,}"
    label(ax, "penalty", "coefficient × its column's SD", f"Terms kept at the dashed line: {kept}")
    if entries:
        legend(ax, entries, 2 if max(len(name) for _, name in entries) > 10 else 4)


def _draw_errors(ax: Axes, fit: Result, search: Search) -> None:
    from fitline.estimators.lasso.search import chosen_by

    penalties, errors, stderrs = search.penalties, search.errors, search.stderrs
    assert errors is not None and stderrs is not None
    band = ax.fill_between(penalties, errors - stderrs, errors + stderrs, color=BLUE, alpha=0.2, linewidth=0)
    ax.plot(penalties, errors, color=BLUE)
    entries: list[tuple[Any, str]] = [(band, "± one standard error")]
    for rule, marker, colour in (("auto", "o", VERMILION), ("1se", "s", INK)):
        place = chosen_by(rule, errors, stderrs)
        point = ax.plot(penalties[place], errors[place], marker, color=colour)[0]
        entries.append((point, f'"{rule}": {number(float(penalties[place]))}'))
    ax.axvline(penalties[search.chosen], color=INK, linestyle="--", linewidth=1)
    measure = "mean squared error" if fit.inverse_link is None else "mean deviance"
    label(ax, "penalty", measure, "Error in cross-validation")
    legend(ax, entries, 3)
