"""Fitting a generalised linear model of any family, and the record of a fit."""

from __future__ import annotations

import operator
from dataclasses import dataclass

import numpy as np

from fitline.estimators import least_squares
from fitline.estimators.glm.irls import TOLERANCE, Start, Trial, irls
from fitline.estimators.glm.model import Model
from fitline.estimators.glm.steps import Coefficients, WeightedLeastSquares
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.merging import merge
from fitline.moments.reading import Reading, require_rereadable, rows_at_a_time
from fitline.moments.rows import Rows
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments, summarise
from fitline.sources import Source


@dataclass(frozen=True)
class Converged:
    solution: Solution  # of the last step
    data: Moments  # of the response as it was read, with no working weights
    deviance: float  # without any penalty
    null_deviance: float  # with only the intercept, if there is one, and the offset
    model: Model
    n_steps: int = 0  # not saved


def glm(source: Source, design: Design, model: Model) -> Converged:
    """The maximum-likelihood fit, started from the responses themselves."""
    require_rereadable(source, "A generalised linear model")
    data, guessed = model.reading(source, design).fold(
        lambda rows: (summarise(rows), summarise(model.first_guess(rows))),
        lambda a, b: (merge(a[0], b[0]), merge(a[1], b[1])),
        rows_at_a_time(8),
    )
    least_squares.refuse_unusable(data)
    first = least_squares.solve(guessed)
    coef, reading = Coefficients.of(first), model.reading(source, design, data.levels)
    unit = first.root_mean_square(coef.centred) if model.link.has_units else 1.0
    null = _InterceptAlone(reading, model, unit)
    if design.plan.intercept:
        # With no offset, the null model's mean is the response's.
        guess = guessed.response_mean if model.offset else float(model.link.function(data.response_mean))
        null_trial, _ = irls(null, Start(guess))
        start = Start(coef, coef - coef.constant(null_trial.fit))
        null_deviance = null_trial.deviance
    else:
        start, null_deviance = Start(coef), float(null.sums(0.0)[0])
    last, n_steps = irls(
        WeightedLeastSquares(reading, model.reweight, first, first.refinement(), unit), start
    )
    return Converged(last.fit, data, last.deviance, null_deviance, model, n_steps=n_steps)


@dataclass(frozen=True)
class _InterceptAlone:
    """A `Method` for the null model, whose least-squares fit is a weighted mean."""

    reading: Reading
    model: Model
    unit: float

    def sums(self, intercept: float) -> Array:
        """The deviance, the working weight, and the weighted working response."""
        model = self.model

        def add_up(rows: Rows) -> Array:
            used = rows.used()
            working, deviance = model.reweight(rows, np.where(used, intercept, np.nan))
            weights = working.counted(working.weighted(np.ones(rows.n_rows)))[used]
            return np.array([deviance, weights.sum(), (weights * working.variables[-1].values[used]).sum()])

        return self.reading.fold(add_up, operator.add, rows_at_a_time(8))

    def try_out(self, coef: float, step: float | None) -> Trial[float] | None:
        deviance, weight, response = sums = self.sums(coef)
        return Trial(float(deviance), 0.0, float(response / weight)) if np.isfinite(sums).all() else None

    def next_coef(self, coef: float, fit: float) -> float:
        return fit

    def is_negligible(self, step: float, coef: float, fit: float) -> bool:
        return abs(step) < TOLERANCE * self.unit
