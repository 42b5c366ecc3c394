"""Choosing a polynomial's degree by its exact leave-one-out error."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitline.errors import DataError
from fitline.estimators.least_squares import least_squares
from fitline.estimators.scores import FULL_LEVERAGE
from fitline.formula.degree import with_degree
from fitline.moments import projection
from fitline.moments.design import Design
from fitline.moments.projection import Projection
from fitline.moments.reading import Reading, require_rereadable, rows_at_a_time
from fitline.moments.rows import Rows
from fitline.moments.solution import Solution, scaled_up
from fitline.sources import Source

HIGHEST_DEGREE = 10


class DegreeTrial(NamedTuple):
    degree: int
    loo_rmse: float  # the root mean square of the leave-one-out errors


def choose_degree(source: Source, linear: Design) -> tuple[Solution, tuple[DegreeTrial, ...]]:
    """Try each degree until one cannot be cross-validated, and keep the best; the lowest, in a tie."""
    require_rereadable(source, 'degree="auto"')
    tried: list[tuple[DegreeTrial, Solution]] = []
    for degree in range(1, HIGHEST_DEGREE + 1):
        plan = with_degree(linear.plan, degree, linear.kind_of.__getitem__)
        design = replace(linear, plan=plan, kinds=tuple(linear.kind_of[name] for name in plan.columns))
        solution = least_squares(source, design)
        error = _leave_one_out_error(solution, source)
        if not math.isfinite(error) or (tried and solution.rank <= tried[-1][1].rank):
            break
        tried.append((DegreeTrial(degree, error), solution))
        if not error:
            break
    if not tried:
        raise DataError('degree="auto" cannot leave each row out, because a line rests on one of them alone.')
    return min(tried, key=lambda pair: pair[0].loo_rmse)[1], tuple(trial for trial, _ in tried)


def _leave_one_out_error(solution: Solution, source: Source) -> float:
    """Left out, a row's residual grows by 1 / (1 - leverage) (Allen 1974)."""
    residual, moments = projection.residual(solution, scaled=True), solution.moments
    project = Projection(solution, residual, squared=projection.directions(solution))

    def sum_squares(rows: Rows) -> float:
        residuals, leverage = project(rows)
        room = 1 - rows.weighted(leverage)
        errors = residuals / np.where(room < FULL_LEVERAGE, np.nan, room)
        return float(rows.counted(rows.weighted(errors * errors))[rows.used()].sum())

    press = float(
        Reading.of(source, moments.design, moments.levels).fold(sum_squares, float.__add__, rows_at_a_time(4))
    )
    if not solution.scaled_sse:
        press *= 0.0
    return scaled_up(math.sqrt(press / moments.tally.n), int(solution.exponents[-1]))
