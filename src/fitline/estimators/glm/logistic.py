"""Logistic regression by Newton's method: each step is a weighted least-squares fit of a working response."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.glm.outcomes import summarise_outcomes
from fitline.estimators.glm.separation import Margins, SeparationWatch
from fitline.estimators.ridge import RidgeSolution
from fitline.inference.estimates import Covariance
from fitline.kernels import matrices
from fitline.kernels.logit import working_rows
from fitline.kernels.products import EXACT, ROUGH
from fitline.kernels.program import ORIGIN
from fitline.kernels.sums import NO_COMBINATIONS
from fitline.kernels.vector import Array
from fitline.moments import projection
from fitline.moments.design import Design
from fitline.moments.merging import merge
from fitline.moments.projection import Combination, Projection
from fitline.moments.reading import Reading, require_rereadable, rows_at_a_time
from fitline.moments.rows import Rows
from fitline.moments.solution import Solution, scaled_up
from fitline.moments.summary import Moments, Refinement, summarise
from fitline.sources import Source

MOST_STEPS = 100
MOST_FIRTH_STEPS = 1000  # they converge only linearly
# The last step moves the log odds by less than this: as a root mean square under the weights, and under none.
SETTLED = 1e-10
SETTLED_EVERYWHERE = 1e-6
# Where least squares leaves less than this share unexplained, its guess at the log odds is too bold.
LEAST_UNEXPLAINED = 0.2


def probability(log_odds: Array) -> Array:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-log_odds))  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Converged:
    solution: Solution  # of the last step
    data: Moments  # of the 0/1 response, with no working weights
    deviance: float
    firth: bool
    n_steps: int = 0  # not saved

    @property
    def null_deviance(self) -> float:
        return _null_deviance(self.data)

    @property
    def total_weight(self) -> float:
        return _total_weight(self.data)

    def covariance(self) -> Covariance:
        if isinstance(self.solution, RidgeSolution):
            return self.solution.covariance()
        return Covariance("classical", scaled_up(1.0, -2 * self.solution.residual_exponent), math.inf)

    def working_rows(self) -> Callable[[Rows], Rows]:
        """Turns rows as read into those of the weighted fit that the estimates solve."""
        project = Projection(self.solution, projection.fitted(self.solution))
        return lambda rows: _working(rows, project(rows)[0])[0]


def _working(rows: Rows, log_odds: Array, spread: Array | None = None) -> tuple[Rows, float]:
    """The rows with weights p(1 - p) and response log odds + (y - p) / weight, and their deviance."""
    outcomes = rows.variables[-1].values
    weights, response, deviance = working_rows(log_odds, outcomes, rows.weights, rows.counts, spread)
    return rows.reweighted(weights, response), deviance


class _Point(NamedTuple):
    """Coefficients: in the shifted columns, as a double-double row, and as they are reported."""

    shifted: Array
    coef: Array

    @staticmethod
    def of(solution: Solution) -> _Point:
        return _Point(projection.fitted(solution).coefficients, np.where(solution.kept, solution.coef, 0.0))

    def minus(self, other: _Point) -> _Point:
        return _Point(matrices.added(self.shifted, -other.shifted), self.coef - other.coef)

    def times(self, factor: float) -> _Point:
        return _Point(self.shifted * factor, self.coef * factor)

    def root_mean_square(self, solution: Solution) -> float:
        """Of the log odds, under the weights of a solution's rows."""
        squares = matrices.congruent(self.shifted, solution.selected_sums)[0, 0, 0]
        return math.sqrt(max(squares, 0.0) / solution.moments.unrefined().sums[0, 0, 0])


class _Newton:
    def __init__(self, source: Source, linear: Solution, ridge: float, firth: bool) -> None:
        self._linear, self._ridge, self._firth = linear, ridge, firth
        moments = linear.moments
        self._reading = Reading.of(source, moments.design, moments.levels)
        self.rough = linear.can_be_rough
        self._refinement = None
        if (refinement := moments.refinement) and len(refinement.targets) > 1:
            self._refinement = Refinement(refinement.targets[:-1], refinement.combinations[:, :-1])

    def step(self, point: _Point, last_step: _Point | None) -> tuple[Solution, float, Margins | None]:
        """The weighted fit at a point, the deviance there, and how the rows lie along `last_step`."""
        listed = [
            Combination(at.shifted, np.ones(1), self.rough) for at in (point, last_step) if at is not None
        ]
        project = Projection(self._linear, *listed)

        def work(rows: Rows) -> tuple[Rows, float, Margins | None]:
            values = project(rows.without_response())
            return *_working(rows, values[0]), Margins.of(values, rows) if len(values) > 1 else None

        return self._fit(work)

    def firth_step(self, point: _Point, plain: Solution) -> Solution:
        project = Projection(
            plain, Combination(point.shifted, np.ones(1)), squared=projection.directions(plain)
        )

        def work(rows: Rows) -> tuple[Rows, float, None]:
            log_odds, spread = project(rows)
            return *_working(rows, log_odds, spread), None

        return self._fit(work)[0]

    def _fit(
        self, work: Callable[[Rows], tuple[Rows, float, Margins | None]]
    ) -> tuple[Solution, float, Margins | None]:
        moments, refinement = self._linear.moments, self._refinement
        basis, effort = moments.basis, ROUGH if self.rough else EXACT
        stand_ins = moments.spread_over_layout(refinement.combinations) if refinement else NO_COMBINATIONS

        def summarise_working(rows: Rows) -> tuple[Moments, float, Margins | None]:
            working, deviance, margins = work(rows)
            return summarise(working, basis, stand_ins, effort=effort), deviance, margins

        summed, deviance, margins = self._reading.fold(
            summarise_working,
            lambda a, b: (merge(a[0], b[0]), a[1] + b[1], a[2] and b[2] and a[2].join(b[2])),
            max(rows_at_a_time(8), moments.layout.size**2 // 4),
        )
        if summed.tally[:2] != moments.tally[:2]:
            raise FitlineError("The data changed while it was being fitted. Fit it again.")
        summed = replace(summed, basis=basis, tally=moments.tally, refinement=refinement)
        return (RidgeSolution(summed, self._ridge) if self._ridge else Solution(summed)), deviance, margins

    def penalty(self, point: _Point, solution: Solution) -> float:
        if self._firth:
            return -2 * float(np.log(solution.lengths).sum())
        return (
            self._ridge * float((point.coef[solution.moments.design.plan.intercept :] ** 2).sum())
            if self._ridge
            else 0.0
        )


def logistic(source: Source, design: Design, ridge: float, firth: bool) -> Converged:
    require_rereadable(source, "A logistic fit")
    linear = summarise_outcomes(source, design, penalised=bool(ridge))
    newton, watch = _Newton(source, linear, ridge, firth), SeparationWatch(source, linear)
    point, step, lowest = _start(linear, cautious=firth)
    most = MOST_FIRTH_STEPS if firth else MOST_STEPS
    for count in range(most):
        # A fit that is slow to settle has extreme weights, which float64 sums may not survive.
        newton.rough &= not watch.is_due(count)
        watching = not (ridge or firth) and watch.is_due(count)
        solution, deviance, margins = newton.step(point, step if watching else None)
        if margins is not None and step is not None:
            watch.see(margins, point.coef, step.coef)
        objective = deviance + newton.penalty(point, solution)
        if step is not None and not objective <= lowest + 1e-11 * (1 + abs(lowest)):
            step = step.times(0.5)
            point = point.minus(step)
            continue
        if not ridge and solution.rank != linear.rank:
            break
        if firth:
            solution = newton.firth_step(point, solution)
        target = _Point.of(solution)
        step, lowest = target.minus(point), objective
        if step.root_mean_square(solution) < SETTLED and (
            step.root_mean_square(linear) < SETTLED_EVERYWHERE * (1 + point.root_mean_square(linear))
        ):
            return Converged(solution, linear.moments.unrefined(), deviance, firth, count + 1)
        point = target
    watch.give_up()
    raise FitlineError(
        f"The logistic fit did not converge in {count + 1} steps. Look for wild values or nearly collinear "
        "columns, or add a penalty with ridge= or firth=True."
    )


def _start(linear: Solution, *, cautious: bool) -> tuple[_Point, _Point | None, float]:
    """A first point, the step to it from the null model, and the deviance that it has to beat.

    For normal predictors the log odds are about the least-squares fit over its mean squared error (Haggstrom
    1983). That fit is already at hand, and starting from it saves two steps.
    """
    data = linear.moments.unrefined()
    step = _Point.of(linear)
    null = step.times(0.0)
    if not data.design.plan.intercept:
        return null, None, math.inf
    rate = _event_rate(data)
    null.shifted[0, 0, 0] = null.coef[0] = math.log(rate / (1 - rate))
    variance = linear.scaled_sse / data.sums[0, 0, 0]
    if cautious or variance < LEAST_UNEXPLAINED * rate * (1 - rate):
        return null, None, math.inf
    midway = rate + (0.5 - rate) * (1 - variance / (rate * (1 - rate)))
    step.shifted[0, 0, 0] -= midway
    step.coef[0] -= midway
    step = step.times(1 / variance)
    return null.minus(step.times(-1.0)), step, _null_deviance(data)


def _event_rate(data: Moments) -> float:
    return float(data.sums[0, 0, data.layout.response] / data.sums[0, 0, 0] + data.basis[ORIGIN, -1])


def _total_weight(data: Moments) -> float:
    return scaled_up(data.sums[0, 0, 0], 2 * data.weight_exponent)


def _null_deviance(data: Moments) -> float:
    rate = _event_rate(data) if data.design.plan.intercept else 0.5
    return -2 * _total_weight(data) * (rate * math.log(rate) + (1 - rate) * math.log1p(-rate))


def __getattr__(name: str) -> Any:
    if name != "LogisticResults":
        raise AttributeError(name)
    from fitline.inference.logistic import LogisticResults

    return LogisticResults
