"""Profile intervals (Bates and Watts 1988, chapter 6), which follow the sum of squares where it is not a parabola."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from fitline.estimators.curve.marquardt import Box, minimise
from fitline.estimators.curve.minimum import LAST_STEPS, ONE_GROUP, Minimum
from fitline.estimators.curve.table import Table
from fitline.kernels.vector import Array

MOST_STRIDES = 60
GROWTH = 1.5
TOLERANCE = 1e-6


def profile_limit(table: Table, box: Box, minimum: Minimum, place: int, reach: float, rise: float) -> float:
    """The value of one parameter at which the sum of squares, with the others refitted, has risen by `rise`.

    `reach` is a first guess at the distance, with its sign. Where no value raises it so far the limit is infinite,
    or the bound; where the curve ceases to be defined first, it is that edge.
    """
    from scipy.optimize import brentq

    held, problem = np.arange(len(minimum.theta)) == place, table.problem(box)
    together = minimum.directions.T @ minimum.directions[:, place]
    inside, slope = minimum.theta, together / together[place]

    def excess(value: float) -> tuple[float, Array]:
        """Refits from along the path so far, and from its last point."""
        holding = box.holding(held, np.full(len(held), value))
        starts = np.stack([inside + slope * (value - inside[place]), inside])
        if table.is_held:
            fixed, groups = table.points.projected_problem(holding), np.zeros(2, int)
        else:
            fixed, groups, starts = replace(problem, box=holding), ONE_GROUP, starts[:1]
        found = minimise(fixed, starts, groups, TOLERANCE, LAST_STEPS)[0]
        best = found.least(found.sse)
        return math.sqrt(max(best.sse[0] - minimum.sse, 0.0) / rise) - 1, best.theta[0]

    end = box.upper[place] if reach > 0 else box.lower[place]
    stride, is_near_edge = reach / 4, False
    for _ in range(MOST_STRIDES):
        value = float(np.clip(inside[place] + stride, box.lower[place], box.upper[place]))
        if value == inside[place]:
            return value
        beyond, theta = excess(value)
        if beyond == math.inf:
            stride, is_near_edge = stride / 2, True
        elif beyond >= 0:
            slope = (theta - inside) / (value - inside[place])
            return float(
                brentq(lambda at: min(excess(at)[0], 1e3), inside[place], value, xtol=1e-9 * abs(stride))
            )
        else:
            inside, slope = theta, (theta - inside) / (value - inside[place])
            stride *= 1.0 if is_near_edge else GROWTH
    return float(inside[place] if is_near_edge else end)
