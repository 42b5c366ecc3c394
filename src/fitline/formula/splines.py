"""Natural cubic splines, in the basis of R's splines::ns (Chambers and Hastie, Statistical Models in S)."""

from collections.abc import Sequence
from math import factorial

import numpy as np

from fitline.formula.operations import Piecewise


def moved_inside(knots: Sequence[float], low: float, high: float) -> list[float]:
    """As R does with quantiles that tie with a boundary: move them an eighth of the way to the next knot."""
    if above := [knot for knot in knots if knot > low]:
        knots = [knot if knot > low else low + (min(above) - low) / 8 for knot in knots]
    if below := [knot for knot in knots if knot < high]:
        knots = [knot if knot < high else high - (high - max(below)) / 8 for knot in knots]
    return list(knots)


@np.errstate(all="ignore")
def natural_basis(knots: Sequence[float], low: float, high: float) -> list[Piecewise]:
    """One function more than there are `knots`. Each is 0 at `low`, and a straight line outside the boundaries."""
    from scipy.interpolate import BSpline

    # All B-splines but the first, whose place the intercept takes.
    splines = BSpline([low] * 4 + sorted(knots) + [high] * 4, np.eye(len(knots) + 4)[:, 1:], 3)
    curvature = splines([low, high], 2).T + 0.0  # -0.0 would turn a reflection of the QR round
    straight_ended = np.linalg.qr(curvature, mode="complete")[0][:, 2:]
    breaks = sorted({low, *knots, high})
    taylor = np.stack([splines([low, *breaks], k) @ straight_ended / factorial(k) for k in range(4)], axis=1)
    taylor[[0, -1], 2:] = 0.0
    return [Piecewise(tuple(breaks), tuple(map(tuple, own))) for own in np.moveaxis(taylor, 2, 0).tolist()]
