"""One curve for each of many groups of rows, all fitted at once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fitline.estimators.curve.marquardt import CONVERGED, Box, minimise
from fitline.estimators.curve.minimum import LAST_DAMPING, LAST_STEPS, from_search, from_start, is_regular
from fitline.estimators.curve.points import Points
from fitline.estimators.curve.symmetry import plainest
from fitline.estimators.curve.table import SAMPLE_ROWS
from fitline.estimators.curve.triangles import inverse, lengths, solve
from fitline.formula.curve import Curve
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.moments.rows import Rows

# One more step follows, which needs no evaluation.
TOLERANCE = 1e-10
# Rows in a piece of work, with a full start and with a search.
ROWS_FROM_START, ROWS_IN_SEARCH = 1 << 16, 1 << 12


class Curves(NamedTuple):
    """A row for each group. `sse` is NaN for one that needs the care of a fit of its own."""

    theta: Array
    reach: Array  # the standard errors, if an observation's were 1
    sse: Array
    total: Array  # the sum of squares about the mean
    n: Array


def fit_each(curve: Curve, rows: Rows, edges: Array, start: Mapping[str, float], box: Box) -> Curves:
    used = np.flatnonzero(rows.used())
    points, firsts = Points.of_rows(curve, rows, used), np.searchsorted(used, edges)
    sizes, width = np.diff(firsts), len(curve.parameters)
    out = Curves(*np.full((2, len(sizes), width), np.nan), *np.full((2, len(sizes)), np.nan), sizes)  # type: ignore[call-arg]

    def fit_alike(groups: Array, size: int) -> None:
        def fit_piece(first: int, last: int) -> None:
            own = groups[first:last]
            places = firsts[own, None] + np.arange(size)
            _fit_into(out, own, points.changed(lambda values: values[0, places]), start, box)

        most = max((ROWS_FROM_START if len(start) == width else ROWS_IN_SEARCH) // size, 1)
        fold_range(len(groups), fit_piece, lambda *_: None, fewest=most // 4 + 1, most=most)

    for size in np.unique(sizes[(sizes > width) & (sizes <= SAMPLE_ROWS)]).tolist():
        fit_alike(np.flatnonzero(sizes == size), size)
    return out


@np.errstate(all="ignore")
def _fit_into(out: Curves, groups: Array, points: Points, start: Mapping[str, float], box: Box) -> None:
    curve, problem = points.curve, points.problem(box)
    if len(start) < len(curve.parameters):
        found = from_search(points, box, start)
        unfinished = np.ones(len(found.sse), bool)
    else:
        found = from_start(points, box, start, TOLERANCE)
        signs = np.sign([0 if name in curve.linear else start[name] for name in curve.parameters])
        unfinished = (found.theta * signs < 0).any(axis=1) & found.within(CONVERGED)
        if unfinished.any():
            found[unfinished] = plainest(curve, points.projected_problem(box), found[unfinished], start)
    if unfinished.any():
        rough = found[unfinished]
        found[unfinished] = minimise(problem, rough.theta, rough.groups, TOLERANCE, LAST_STEPS, LAST_DAMPING)[
            0
        ]

    # Where hardly any residual is left, rounding could hide a parameter that runs off.
    is_clean = found.within(100 * TOLERANCE) & (found.sse > (found.rounding / CONVERGED) ** 2)
    found = found[is_clean & is_regular(found, box)]
    weights = points.weighted(np.ones_like(points.response)) ** 2
    mean = np.vecdot(weights, points.response) / weights.sum(axis=1)
    own = groups[found.groups]
    out.theta[own] = box.clip(found.theta + solve(found.triangle))
    out.reach[own] = np.where(box.lower < box.upper, lengths(inverse(found.triangle)), np.nan)
    out.sse[own] = found.triangle[:, -1, -1] ** 2
    out.total[groups] = np.vecdot(weights, (points.response - mean[:, None]) ** 2)
