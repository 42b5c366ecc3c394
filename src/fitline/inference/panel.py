"""Robust errors beside absorbed effects or instruments, whose scores need more than the rows as they were given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.absorbed.result import AbsorbingResult, Estimated, R
from fitline.estimators.panel_results import PanelResult
from fitline.estimators.scores import Scores
from fitline.estimators.two_stage import TwoStageResult
from fitline.inference.robust import Sandwich
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.projection import Combination, Projection
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows
from fitline.moments.solution import Solution
from fitline.options import FitOptions
from fitline.sources import Source


def panel(source: Source, design: Design, options: FitOptions) -> PanelResult:
    if options.degree == "auto":
        raise FitlineError('degree="auto" cannot be used with absorbed effects or instruments.')
    model: type[PanelResult] = TwoStageResult if design.plan.n_endogenous else PanelResult
    return _with_errors(model.estimated, source, design, options)


def absorbed_poisson(source: Source, design: Design, options: FitOptions) -> AbsorbingResult:
    from fitline.estimators.absorbed.poisson_result import PoissonResult

    return _with_errors(PoissonResult.estimated, source, design, options)


def _with_errors(
    estimator: Callable[[Source, Design], Estimated[R]], source: Source, design: Design, options: FitOptions
) -> R:
    if design.plan.absorbed and options.cov in ("HC2", "HC3"):
        raise FitlineError(
            f'cov="{options.cov}" needs each row\'s leverage, which absorbed effects do not give. Use "HC1" or '
            "cluster=, or give the factors as C(...) terms."
        )
    sandwich, estimated = Sandwich.asked(options, design, source), estimator(source, design)
    return estimated.result if sandwich is None else _with_robust(estimated, sandwich)


def _with_robust(estimated: Estimated[R], sandwich: Sandwich) -> R:
    result, table, summed = estimated
    reading, read = Reading.of(table, summed.design, summed.levels), Solution(summed)

    def scores(residuals: Array, directions: Array, lengths: Array, skip: int = 0) -> CombinedScores:
        # Beside absorbed effects, the constant is no parameter.
        scales = np.where(np.arange(len(lengths)) < (result.absorbed is not None), 0.0, 1 / lengths)
        return CombinedScores(read, residuals, directions, scales, skip)

    solution = result.solution
    if not isinstance(result, TwoStageResult):
        residual = solution.combinations([len(solution.selection.names)])
        return sandwich.applied_by(result, scores(residual, solution.directions, solution.lengths), reading)
    stages, firsts = result.stages, result.first_stages
    along = stages.first_directions, stages.first.lengths
    robust = [
        sandwich.covariance(first, scores(stages.first_residual(column), *along), reading)
        for first, column in zip(firsts, stages.endogenous, strict=True)
    ]
    if len(firsts) == 1:
        robust.append(
            sandwich.covariance(
                firsts[0], scores(stages.reduced_form()[0], *along, stages.n_included), reading
            )
        )
    second = scores(stages.residual, stages.second_directions, solution.lengths)
    return sandwich.applied_by(replace(result, stages_robust=tuple(robust)), second, reading)


class CombinedScores(Scores):
    """Weight × residual × direction, each a combination of the columns that are read.

    Several residuals give the scores of several fits, one after the other, each without its first `skip`.
    """

    def __init__(self, read: Solution, residuals: Array, directions: Array, scales: Array, skip: int) -> None:
        self._unit, self._count, self._skip = 4.0**-read.weight_exponent, residuals.shape[1], skip
        along = Combination(directions, scales, read.can_be_rough)
        self._project = Projection(read, Combination(residuals, np.full(self._count, self._unit)), along)
        self._leverage = Projection(read, squared=along)
        self.rows_at_a_time = rows_at_a_time(self._project.n_outputs)

    def of(self, rows: Rows) -> tuple[Array, Array]:
        values = self._project(rows)
        residuals, directions = values[: self._count], values[self._count + self._skip :]
        if self._count == 1:
            return directions, rows.weighted(residuals[0])
        return (residuals[:, None] * directions).reshape(self._count * len(directions), -1), rows.weighted(
            np.ones(rows.n_rows)
        )

    def leverage(self, rows: Rows) -> Array:
        return rows.weighted(self._leverage(rows)[0] * self._unit)
