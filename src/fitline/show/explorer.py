"""The figures behind the report's movable line, which `templates/explorer.js` draws.

All are measured from the means in standard deviations, so the script neither cancels digits nor overflows.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fitline.estimators.linear import LinearResult
from fitline.line.straight import exact_sse, figures_of
from fitline.moments.textbook import as_float, root
from fitline.show.lettering import in_place
from fitline.show.plot_data.binned_scatter import BinnedScatter
from fitline.show.plot_data.curves import Curves
from fitline.show.plot_data.predictors import Predictor

MOST_POINTS = 400


def explorer_values(fit: LinearResult, scatter: BinnedScatter | None) -> dict[str, Any] | None:
    """None if y does not vary, or its squares are beyond float64."""
    line, design = figures_of(fit), fit.design
    mse_unit = as_float(line.var_y * line.total / fit.n)
    if not 1e-300 < mse_unit < 1e300:
        return None
    mean_x, mean_y, sd_x, sd_y = map(float, (line.mean_x, line.mean_y, root(line.var_x), root(line.var_y)))
    points: list[list[float]] = []
    if scatter is not None:
        x, y, counts, _ = scatter.sample(MOST_POINTS)
        points = np.round([(x - mean_x) / sd_x, (y - mean_y) / sd_y, counts], 3).T.tolist()
    span = (
        Curves(fit, Predictor(design.variables[0])).span()
        if scatter is None
        else (scatter.least[0], scatter.most[0])
    )
    return {
        "x": in_place(design.variables[0].text),
        "y": in_place(design.response.text),
        "isDate": [design.is_date(variable) for variable in design.variables],
        "mean": [mean_x, mean_y],
        "sd": [sd_x, sd_y],
        "r": fit.r,
        "floor": float(exact_sse(fit) / line.total / line.var_y),
        "mseUnit": mse_unit,
        "digits": fit.shown_digits,
        "span": list(map(float, span)),
        "points": points,
        "isSample": scatter is not None and (scatter.kept is None or len(scatter.points().x) > MOST_POINTS),
    }
