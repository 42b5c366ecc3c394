"""The MM-estimate (Yohai 1987) as robustbase's `lmrob` makes it, and Huber's M-estimate as MASS's `rlm` does."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fitline.errors import DataError
from fitline.estimators.blas import single_threaded_blas
from fitline.estimators.held_rows import FARTHEST, HeldRows, gather
from fitline.estimators.orthonormal import FirstLook
from fitline.estimators.robust.losses import BISQUARE, HALF_BREAKDOWN, HUBER, Loss, mad_scale
from fitline.estimators.robust.search import s_estimate
from fitline.estimators.robust.steps import Solved, solve
from fitline.estimators.stacked import Estimates, inverse_and_null, orthonormal_span
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.levels import LISTED
from fitline.moments.reading import require_rereadable
from fitline.moments.solution import Solution
from fitline.sources import Source

LOSSES: dict[str, Loss] = {"mm": BISQUARE, "huber": HUBER}
# The least scale, against the response's typical deviation and against its size. Below it is only rounding.
OF_SPREAD, OF_SIZE = 1e-12, 4e-16


class Outliers(NamedTuple):
    places: Array  # among the rows that were read
    named: tuple[str, ...]  # the first few, in the user's terms
    scale: float  # of a residual whose weight is 1
    is_degenerate: bool  # whether most rows are fitted exactly, so that the scale is only rounding


def is_far(u: Array) -> Array:
    """Which residuals, in scales, get no weight at all in an MM-estimate."""
    return np.abs(u) >= BISQUARE.c


def robust_fit(
    source: Source, design: Design, method: str, seed: int
) -> tuple[Solution, Estimates, Outliers]:
    require_rereadable(source, "A robust fit")
    look = FirstLook.of(source, design)
    solution = look.tame_solution(source) if method == "mm" else look.solution(source)
    if look.data.tally.n <= solution.rank:
        raise DataError(
            f"A robust fit needs more rows than terms, to tell which rows stand out, but there are "
            f"{look.data.tally.n:,} rows for {solution.rank:,} terms."
        )
    gathered = gather(source, look, solution, "A robust fit")
    rows, basis = gathered.rows, gathered.basis
    if not solution.moments.has_same_rows(look.data):  # some rows are wild
        np.clip(rows.x, -FARTHEST, FARTHEST, out=rows.x)
    if gathered.weights is not None:
        for values in (rows.x, rows.y):
            values *= np.sqrt(gathered.weights)
    least = OF_SPREAD + OF_SIZE * abs(basis.centre) / basis.unit
    with single_threaded_blas():
        if method == "mm":
            start = s_estimate(rows, least, seed)
            solved = solve(rows, BISQUARE, start.parameters, lambda *_: start.scale)
            variance, blind = _mm_variance(rows, solved, start)
        else:
            solved = _huber(rows, least, is_counted=design.counts is not None)
            variance, blind = _huber_variance(rows, solved), None
    if is_degenerate := solved.scale <= least * (1 + 1e-6):
        variance, blind = np.zeros_like(variance), np.eye(rows.rank)
    far = np.flatnonzero(is_far(solved.residuals / solved.scale))
    places = gathered.places[far[np.abs(solved.residuals[far]) > OF_SPREAD * np.abs(rows.y[far])]]
    scale = solved.scale * basis.unit * look.data.root_total_weight / math.sqrt(look.data.tally.n)
    return (
        solution,
        Estimates(look.data, basis.centre, basis.unit, solved.parameters[None], variance, blind),
        Outliers(places, tuple(map(gathered.locate, places[:LISTED].tolist())), scale, is_degenerate),
    )


def _huber(rows: HeldRows, least: float, *, is_counted: bool) -> Solved:
    def scale_of(residuals: Array, _: float) -> float:
        return max(mad_scale(residuals, rows.counts if is_counted else None), least)

    least_squares = rows.sum_of(lambda piece: rows.y[piece]) / rows.counts.sum()
    return solve(rows, HUBER, least_squares, scale_of)


def _huber_variance(rows: HeldRows, solved: Solved) -> Array:
    """Huber (1981), equation 7.6.5. Along these columns XᵀX is n times the identity."""
    n, u = rows.counts.sum(), solved.residuals / solved.scale
    share = rows.counts @ HUBER.curvature(u) / n
    correction = 1 + rows.rank * (1 - share) / ((n - 1) * share)
    mean_square = rows.counts @ HUBER.psi(u) ** 2 / (n - rows.rank)
    return np.eye(rows.rank) * (mean_square * (solved.scale * correction / share) ** 2 / n)  # type: ignore[no-any-return]


def _mm_variance(rows: HeldRows, solved: Solved, start: Solved) -> tuple[Array, Array | None]:
    """The sandwich of Croux, Dhaene and Hoorelbeke (2003), which allows for the error in the scale."""
    n, u, first = rows.counts.sum(), solved.residuals / solved.scale, start.residuals / solved.scale
    psi, rho = (
        rows.each(lambda piece: BISQUARE.psi(u[piece])),
        rows.each(lambda piece: HALF_BREAKDOWN.rho(first[piece])),
    )
    bread, flat = inverse_and_null(rows.gram(lambda piece: BISQUARE.curvature(u[piece])), n)
    meat = rows.gram(lambda piece: psi[piece] ** 2)
    slope = rows.counts @ (HALF_BREAKDOWN.psi(first) * first) * 6 / HALF_BREAKDOWN.c**2 / n
    through_scale = (
        bread @ rows.sum_of(lambda piece: BISQUARE.curvature(u[piece]) * u[piece]) / (slope or np.inf)
    )
    mixed = np.outer(through_scale, bread @ rows.sum_of(lambda piece: psi[piece] * rho[piece]))
    of_scale = (rows.counts @ rho**2 / n - 0.25) * np.outer(through_scale, through_scale)
    variance = (bread @ meat @ bread + (of_scale - mixed - mixed.T) / n) * solved.scale**2
    unseen = np.hstack([flat, inverse_and_null(meat, n)[1]])
    return variance, orthonormal_span(unseen) if unseen.size else None
