"""The multinomial logit, as nnet's `multinom` fits it: each class's log odds against the first."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fitline.errors import DataError
from fitline.estimators import least_squares
from fitline.estimators.blas import single_threaded_blas
from fitline.estimators.glm.irls import NotConverged, Start, irls
from fitline.estimators.glm.multinomial.newton import HeldPasses, Newton, Passes, Piece, StreamedPasses
from fitline.estimators.glm.multinomial.separation import WatchedNewton
from fitline.estimators.glm.multinomial.warm_start import warm_start
from fitline.estimators.held_rows import hold
from fitline.estimators.orthonormal import FirstLook, Orthonormal
from fitline.estimators.ridge import Penalty, RidgeSolution
from fitline.estimators.stacked import Estimates
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.reading import Reading
from fitline.moments.rows import Rows
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments
from fitline.sources import Source

MOST_PARAMETERS = 4000
MOST_HELD_CELLS = 50_000_000


def look_at_classes(source: Source, design: Design) -> tuple[FirstLook, Array]:
    """With each class's total weight."""
    count = len(design.classes or ())

    def look(rows: Rows) -> tuple[FirstLook, Array]:
        found = FirstLook.of_rows(rows)
        used = slice(None) if found.data.tally.n_rows == rows.n_rows else rows.used()
        weights = rows.counted(rows.weighted(np.ones(rows.n_rows)))[used]
        return found, np.bincount(rows.variables[-1].values[used].astype(int), weights, count)

    found, totals = Reading.of(source, design).fold(look, lambda a, b: (a[0].join(b[0]), a[1] + b[1]))
    least_squares.refuse_unusable(found.data)
    return found, totals


def maximise(
    source: Source, look: FirstLook, totals: Array, ridge: Penalty
) -> tuple[Solution, Estimates, float, int]:
    """With the deviance, and the number of steps."""
    data, count = look.data, len(totals)
    if (size := (count - 1) * len(data.selection.names)) > MOST_PARAMETERS:
        raise DataError(
            f"{count} classes and {len(data.selection.names):,} terms make {size:,} coefficients, and the limit for "
            f"a multinomial fit is {MOST_PARAMETERS:,}. Use fewer terms, or merge some classes."
        )
    basis = Orthonormal(RidgeSolution(data, ridge) if ridge else look.tame_solution(source))
    passes, total = _passes(source, data, basis), data.total_weight
    null = np.zeros((count - 1, basis.solution.rank))
    if data.design.plan.intercept:
        null[:, 0] = np.log(totals[1:] / totals[0]) / basis.loadings[0, 0]
    if isinstance(basis.solution, RidgeSolution):
        method = Newton(passes, _penalty(basis, basis.solution, count), total)
    else:
        method = WatchedNewton(passes, total, basis, data.design.classes or ())
    try:
        with single_threaded_blas():
            guess = (
                warm_start(passes, null, method.penalty, total) if isinstance(passes, HeldPasses) else null
            )
            start = Start(guess, guess - null, null_deviance(totals, data.design.plan.intercept))
            last, n_steps = irls(method, start)
    except NotConverged as error:
        raise NotConverged(f"{error} A{' larger' * bool(ridge)} penalty may help: ridge=.") from None
    found = Estimates(data, 0.0, 1.0, last.fit.parameters, None)
    if not ridge:
        found = replace(found, variance=np.linalg.inv(last.fit.matrix))
    return basis.solution, found, last.deviance, n_steps


def null_deviance(totals: Array, intercept: bool) -> float:
    """With the intercepts alone; without them, with every class as likely as another."""
    shares = totals / totals.sum() if intercept else np.full(len(totals), 1 / len(totals))
    return -2 * float(totals @ np.log(shares))


def _passes(source: Source, data: Moments, basis: Orthonormal) -> Passes:
    """Rows that are in memory anyway have their columns worked out once, if there is room."""
    if not source.in_memory or data.tally.n_rows * basis.solution.rank > MOST_HELD_CELLS:
        return StreamedPasses(Reading.of(source, data.design, data.levels), basis, data.tally.n_rows)
    held = hold(source, data, basis)
    rows, is_weighted = held.weighted_rows(), bool(data.design.weight_columns)
    return HeldPasses(
        Piece(rows.x, rows.y, rows.counts * (data.total_weight / data.tally.n) if is_weighted else None)
    )


def _penalty(basis: Orthonormal, solution: RidgeSolution, count: int) -> Array:
    """On each class's slopes about their mean over all the classes, so that the choice of baseline is no matter.

    That is the penalty of scikit-learn and glmnet (Friedman, Hastie and Tibshirani 2010).
    """
    slopes = basis.loadings if solution.scales is None else basis.loadings * solution.scales
    slopes = slopes[:, solution.moments.design.plan.intercept :] * solution.penalty**0.5
    return np.kron(np.eye(count - 1) - 1 / count, slopes @ slopes.T)
