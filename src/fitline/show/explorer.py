"""The figures behind the report's movable line, which `templates/explorer.js` draws.

All are measured from the means in standard deviations, so the script neither cancels digits nor overflows.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fitline.estimators.distributions import critical_t
from fitline.estimators.linear import LinearResult
from fitline.line.straight import exact_sse, figures_of
from fitline.moments.textbook import TWO, as_float, root
from fitline.show.plot_data.binned_scatter import Cloud
from fitline.show.plot_data.curves import Curves

MOST_POINTS = 400


def explorer_values(fit: LinearResult, cloud: Cloud | None, level: float) -> dict[str, Any] | None:
    """None if y does not vary, or its squares are beyond float64."""
    line, design = figures_of(fit), fit.design
    mse_unit = as_float(line.var_y * line.total / fit.n)
    if not 1e-300 < mse_unit < 1e300:
        return None
    mean_x, mean_y, sd_x, sd_y = map(float, (line.mean_x, line.mean_y, root(line.var_x), root(line.var_y)))
    points: list[list[float]] = []
    if cloud is not None:
        x, y, counts, _ = cloud.sample(MOST_POINTS)
        points = np.round([(x - mean_x) / sd_x, (y - mean_y) / sd_y, counts], 3).T.tolist()
    span = Curves(fit, design.variables[0]).span(cloud)
    return {
        "x": design.variables[0].text,
        "y": design.response.text,
        "isDate": [design.is_date(variable) for variable in design.variables],
        "mean": [mean_x, mean_y],
        "sd": [sd_x, sd_y],
        "r": fit.r,
        "floor": float(exact_sse(fit) / line.total / line.var_y),
        "mseUnit": mse_unit,
        "digits": fit.shown_digits,
        "span": list(span),
        "spanIsKnown": fit.solution.moments.has_ranges,
        "points": points,
        "isSample": cloud is not None and (cloud.kept is None or len(cloud.points().x) > MOST_POINTS),
        "band": _band(fit, level, float(line.var_y / TWO ** (2 * int(fit.solution.exponents[-1])))),
    }


def _band(fit: LinearResult, level: float, scaled_variance: float) -> dict[str, Any] | None:
    """The square of the interval's half-width, as a quadratic in x."""
    if fit.covariance is None or not fit.df_tests > 0 or fit.covariance.blind is not None:
        return None
    solution, is_weighted = fit.solution, fit.design.weights is not None
    unit = critical_t(level, fit.covariance.df) ** 2 / scaled_variance
    (height, both), (_, slope) = fit.covariance.times(np.eye(2)) * unit / solution.lengths[0] ** 2
    noise = 0.0 if is_weighted else np.ldexp(solution.scaled_sse / fit.df_resid, 2 * solution.weight_exponent)
    return {
        "level": f"{100 * level:g}%",
        "of": "the mean" if is_weighted else "a new observation",
        "quadratic": [float(height + unit * noise), float(2 * both), float(slope)],
    }
