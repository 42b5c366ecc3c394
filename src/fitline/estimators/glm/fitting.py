"""Fitting a generalised linear model of any family, and the record of a fit."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.errors import DataError
from fitline.estimators.glm import support
from fitline.estimators.glm.irls import TOLERANCE, NotConverged, Start, Trial, irls
from fitline.estimators.glm.model import Model, offsets
from fitline.estimators.glm.separation import WatchedForSeparation
from fitline.estimators.glm.steps import Coefficients
from fitline.estimators.glm.warm_start import warm_start
from fitline.kernels.vector import Array
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows, as_floats
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments

# The first guess at a row's mean is its response, moved by this share toward the mean of them all.
SHRINKAGE = 0.1
# Sums in float64 lose too much of a residual that is less than this share of the working response.
SMALL_RESIDUAL = 0.01


@dataclass(frozen=True)
class Converged:
    solution: Solution  # of the last step
    data: Moments  # of the response as it was read, with no working weights
    deviance: float  # without any penalty
    null_deviance: float  # with only the intercept, if there is one, and the offset
    model: Model
    n_steps: int = 0  # not saved


class Null(NamedTuple):
    """The model with no slopes."""

    intercept: float
    deviance: float


def maximum_likelihood(
    reading: Reading, linear: Solution, model: Model, null: Null, guess: Coefficients | None = None
) -> Converged:
    """`linear` is the least-squares fit of the response, whose centring and scaling the steps keep."""
    data, method = linear.moments.unrefined(), _Scoring(reading, model, linear)
    safe = Coefficients.of(linear).constant(null.intercept)
    guess = warm_start(reading, linear, model, guess) or guess or method.first_guess() or safe
    start, size = Start(guess), 1.0
    if math.isfinite(null.deviance):
        start = Start(guess, guess - safe, null.deviance)
        size = 100 * null.deviance if data.design.plan.intercept else 1.0
    try:
        last, n_steps = irls(method, start, size=size)
    except NotConverged as error:
        method.refuse_on_slighter_evidence()
        raise support.not_converged(error, reading, model, method.still_moving()) from None
    last = method.finished(last)
    support.refuse_edges(reading, model, last.fit, data)
    return Converged(last.fit, data, max(last.deviance, 0.0), null.deviance, model, n_steps)


class _Scoring(WatchedForSeparation):
    """Fisher scoring. Where that is slow, as it can be with a link that is not canonical, Newton's method."""

    def __init__(self, reading: Reading, model: Model, linear: Solution) -> None:
        super().__init__(reading, model, linear)
        self._step: Coefficients | None = None
        self._is_rough = False

    def first_guess(self) -> Coefficients | None:
        """The step from where each mean is about its own response."""
        model, (least, _) = self.model, self.model.link.means
        centre = _typical_mean(model, self.first.moments)

        def work(rows: Rows) -> tuple[Rows, float, None]:
            y = np.maximum(as_floats(rows.variables[-1]), least)
            with np.errstate(all="ignore"):
                eta = model.link.function(y + SHRINKAGE * (centre - y))
            return *model.reweight(rows, np.where(rows.used(), eta - offsets(rows), np.nan)), None

        trial, _ = self.one_pass(Coefficients.of(self.first), work)
        return trial and Coefficients.of(trial.fit)

    def try_out(self, coef: Coefficients, step: Coefficients | None) -> Trial[Solution] | None:
        if self.is_slow and not self.model.is_canonical:
            self.reweight = replace(self.model, observed=True).reweight
        self._step, self._is_rough = step, self.rough
        return super().try_out(coef, step)

    def next_coef(self, coef: Coefficients, fit: Solution) -> Coefficients | None:
        """Steps that shrink along one line are a geometric series, so this goes to its sum (Aitken 1926)."""
        target = super().next_coef(coef, fit)
        if target is None or self._step is None or not (self.is_slow and self.model.link.has_units):
            return target
        step, size = target - coef, fit.root_mean_square
        ratio = size(step.centred) / (size(self._step.centred) or math.inf)
        is_series = 0.5 < ratio < 0.999 and size((step - self._step * ratio).centred) < 0.05 * size(
            step.centred
        )
        return coef - step * (1 / (ratio - 1)) if is_series else target

    def is_negligible(self, step: Coefficients, coef: Coefficients, fit: Solution) -> bool:
        if self.model.link.has_units:  # the weights turn on the rows whose predictors are smallest
            size = self.first.root_mean_square(coef.centred)
            self.unit = max(fit.root_mean_square(coef.centred), 1e-4 * size) or 1.0
        return super().is_negligible(step, coef, fit)

    def finished(self, last: Trial[Solution]) -> Trial[Solution]:
        """The standard errors need the expected information, and the dispersion needs the residuals' digits."""
        is_blurred = math.sqrt(last.fit.scaled_sse) < SMALL_RESIDUAL * last.fit.raw_lengths[-1]
        if self.reweight == self.model.reweight and not (self._is_rough and is_blurred):
            return last
        self.reweight, self._can_be_rough = self.model.reweight, False
        return super().try_out(Coefficients.of(last.fit), None) or last

    def still_moving(self) -> list[str]:
        return [] if self._step is None else self.blamed(self._step.raw, None, 0.1)


def _typical_mean(model: Model, data: Moments) -> float:
    """The response's mean, or if the link cannot give that, something that it can."""
    for mean in (data.response_mean, data.ranges()[1, -1]):
        with np.errstate(all="ignore"):
            if np.isfinite(model.link.function(np.float64(mean))):
                return float(mean)
    raise DataError(f"{data.design.response.text!r} is never above 0, as the {model.link.name} link needs.")


def null_model(reading: Reading, data: Moments, model: Model) -> Null:
    """Its deviance is NaN if it has no fit, as when there is no intercept and a predictor of 0 gives no mean."""
    method, plan = _InterceptAlone(reading, model, data.tally.n_dropped > 0), data.design.plan
    if not plan.intercept:
        return Null(0.0, float(method.sums(0.0)[0]))
    mean = _typical_mean(model, data)
    guess = float(model.link.function(mean))
    if plan.offset is None:  # the fit is then the response's mean, if the link can give that
        return Null(guess, max(method.deviance(guess), 0.0) if mean == data.response_mean else math.nan)
    least, most = method.offset_range()
    # The first keeps every mean above 0, and the second keeps the largest offset's from being far too large.
    guess -= least if model.link.has_units else most
    method = replace(method, model=replace(model, observed=not (model.is_canonical or model.has_edges)))
    method = replace(method, unit=abs(guess) + abs(most) + abs(least) if model.link.has_units else 1.0)
    try:
        trial, _ = irls(method, Start(guess))
    except NotConverged:
        return Null(guess, math.nan)
    return Null(trial.fit, trial.deviance)


@dataclass(frozen=True)
class _InterceptAlone:
    """A `Method` for the null model, whose least-squares fit is a weighted mean."""

    reading: Reading
    model: Model
    has_gaps: bool
    unit: float = 1.0

    def _add_up(self, intercept: float, measure: Callable[[Rows, float], Array | float]) -> Array:
        model, has_gaps = self.model, self.has_gaps

        def add_up(rows: Rows) -> Array:
            fitted = np.where(rows.used(), intercept, np.nan) if has_gaps else np.full(rows.n_rows, intercept)
            return np.asarray(measure(*model.reweight(rows, fitted)))

        return self.reading.fold(add_up, operator.add, rows_at_a_time(8))

    def deviance(self, intercept: float) -> float:
        return float(self._add_up(intercept, lambda _, deviance: deviance))

    def sums(self, intercept: float) -> Array:
        """The deviance, the working weight, and the weighted working response."""

        def measure(working: Rows, deviance: float) -> Array:
            weights = working.counted(working.weighted(np.ones(working.n_rows)))
            used = weights > 0
            return np.array(
                [deviance, weights[used].sum(), (weights * working.variables[-1].values)[used].sum()]
            )

        with np.errstate(all="ignore"):
            return self._add_up(intercept, measure)

    def offset_range(self) -> tuple[float, float]:
        def ends(rows: Rows) -> Array:
            assert rows.offset is not None
            used = rows.offset[rows.used()]
            return np.array([-used.min(initial=np.inf), used.max(initial=-np.inf)])

        negated, most = self.reading.fold(ends, lambda a, b: np.maximum(a, b), rows_at_a_time(8)).tolist()
        return -negated, most

    def try_out(self, coef: float, step: float | None) -> Trial[float] | None:
        deviance, weight, response = sums = self.sums(coef)
        return Trial(float(deviance), 0.0, float(response / weight)) if np.isfinite(sums).all() else None

    def next_coef(self, coef: float, fit: float) -> float:
        return fit if self.model.link.has_units else min(max(fit, coef - 5), coef + 5)

    def is_negligible(self, step: float, coef: float, fit: float) -> bool:
        return abs(step) < TOLERANCE * self.unit
