"""Poisson regression with absorbed effects: IRLS, with each step's weighted fit done on demeaned columns.

The predictors stay demeaned from one step to the next, so each solve starts close to its answer (Correia,
Guimarães and Zylkin 2020).
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fitline.errors import DataError
from fitline.estimators.absorbed.columns import Columns, Extra, Prepared
from fitline.estimators.absorbed.demeaning import TOLERANCE
from fitline.estimators.absorbed.effects import Absorbed, Effects
from fitline.estimators.absorbed.held import Grouped, Panel
from fitline.estimators.absorbed.result import less_effects
from fitline.estimators.absorbed.within import FirstPass
from fitline.estimators.glm.irls import Start, Trial, irls
from fitline.kernels.absorb import count_levels
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.moments.derived import with_response
from fitline.moments.design import Design
from fitline.moments.reading import CACHED_ROWS
from fitline.moments.rows import Rows, as_floats
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments
from fitline.sources import Source

# Newton's method squares the error, so a step this small leaves one below 1e-10.
LAST_STEP = 1e-5
# No step needs its effects more closely than this share of the last one's fourth power.
STEP_ERROR = 1e-2
LOOSEST = 1e-3
# The mean of a separated row falls by a factor of about e at each step, for ever.
FALLING = -0.5
# The other rows' steps then shrink as fast, until they are rounding error.
NO_STEP = 1e-10
# A zero that still falls at this share of the mean, when the other rows' steps are this small, is separated too.
GONE, SETTLING = 1e-12, 0.05
LEAST_PREDICTOR = -300.0


class Likelihood(NamedTuple):
    deviance: float
    null_deviance: float  # with an intercept and any offset alone
    loglik: float


class Converged(NamedTuple):
    solution: Solution  # of the last step
    given: Moments
    within: Moments
    absorbed: Absorbed
    effects: Effects
    likelihood: Likelihood
    table: Source  # the last step's demeaned columns and weights
    summed: Moments  # of that table


def poisson(source: Source, design: Design) -> Converged:
    first = FirstPass.of(source, design)
    given = first.pooled.moments
    if given.ranges()[0, -1] < 0:
        first.reading.fold(_refuse_negative, lambda *_: None)
    # The working response has neither the origin nor the scale of the counts.
    pooled = Solution(with_response(given, 0))
    first = first._replace(pooled=pooled, columns=Columns(pooled, reweighted=True))
    separated: list[Array] = []
    while True:
        panel = Panel(
            first.reading, first.columns, given.tally.n_rows, _offset if design.plan.offset else None
        )
        n_zeros = _drop_uninformative(panel, separated)
        try:
            return _Newton(first, panel).estimated(given, n_zeros)
        except _Separated as found:
            separated.append(found.args[0])


def _offset(rows: Rows) -> Array:
    assert rows.offset is not None
    return rows.offset


def _refuse_negative(rows: Rows) -> None:
    y = as_floats(rows.variables[-1])
    if (is_negative := (y < 0) & rows.used()).any():
        row = int(is_negative.argmax())
        raise DataError(
            f"{rows.design.response.text!r} is {y[row]:g} in {rows.batch.locate(row)}, but a Poisson fit needs "
            "values of 0 or more."
        )


def _drop_uninformative(panel: Panel, separated: list[Array]) -> int:
    """Drop singletons, levels that have only zeros, and each set of separated rows in turn. Counts the zeros."""
    n_zeros, waiting = 0, list(separated)
    while True:
        positive = np.flatnonzero(panel.values[panel.columns.count - 1] > 0)
        keep = np.ones(panel.n_rows, bool)
        for factor in panel.factors:
            if not (seen := count_levels(factor.codes.take(positive), len(factor.levels)) > 0).all():
                keep &= seen[factor.codes]
        if keep.all():
            n_rows = panel.n_rows
            panel.drop_singletons()
            if panel.n_rows < n_rows:
                continue
            if not waiting:
                return n_zeros
            keep = ~waiting.pop(0)
        counts = panel.extra.counts
        n_zeros += int(np.count_nonzero(~keep) if counts is None else counts[~keep].sum())
        panel.keep(keep)


class _Separated(Exception):
    """Some zeros can be fitted exactly without changing any other row, so no finite estimate exists."""


class _Newton:
    """An IRLS `Method`. In place of coefficients it has the linear predictor, and its fit is the means."""

    def __init__(self, first: FirstPass, panel: Panel) -> None:
        self._first, self._columns, self._grouped = first, first.columns, Grouped(panel)
        # The response's place is taken by the working response.
        self._values, self._extra = panel.values[: first.columns.count], panel.extra
        self._y = self._values[-1].copy()
        self._offset = panel.values[-1] if len(panel.values) > len(self._values) else 0.0
        self._prior = self._columns.multipliers(self._extra)
        self._total_count = self._total(self._y)
        self._effects = np.zeros(1)  # that have been taken from each predictor so far
        self._can_be_rough = False
        self._tolerance, self._sizes, self._target = LOOSEST, [math.inf], self._y

    def _total(self, values: Array, rows: slice = slice(None)) -> float:
        return float((values if self._prior is None else values * self._prior[rows]).sum())

    def _in_pieces(self, work: Callable[[slice], float | None]) -> float:
        def of_piece(start: int, stop: int) -> float:
            with np.errstate(all="ignore"):
                return work(slice(start, stop)) or 0.0

        return float(fold_range(len(self._y), of_piece, operator.add, fewest=CACHED_ROWS, most=CACHED_ROWS))

    def _means(self, predictor: Array) -> Array:
        means = np.empty_like(predictor)

        def form(rows: slice) -> None:
            np.exp(np.maximum(predictor[rows], LEAST_PREDICTOR), out=means[rows])

        self._in_pieces(form)
        return means

    def try_out(self, coef: Array, step: Array | None) -> Trial[Array] | None:
        means = self._means(coef)
        found = self._in_pieces(lambda rows: self._total(means[rows] - self._y[rows] * coef[rows], rows))
        # The constant keeps the objective larger than its terms, whose rounding it is judged by.
        found += 100 * self._total_count
        return Trial(found, 0.0, means) if math.isfinite(found) else None

    def _demean(self, means: Array, known: Array | float, tolerance: float) -> tuple[Extra, Array]:
        """The predictors, and the working residuals plus what is `known`. Gives the weights and all the effects."""
        known, extra = np.broadcast_to(known, len(means)), self._extra

        def form(rows: slice) -> None:
            np.add(self._y[rows] / means[rows] - 1.0, known[rows], out=self._values[-1][rows])

        self._in_pieces(form)
        extra = extra._replace(weights=means if extra.weights is None else means * extra.weights)
        demeaner = self._grouped.demeaner(self._columns.multipliers(extra))
        effects = demeaner.remove(self._values, tolerance)
        self._grouped.unweighted.tangled |= demeaner.tangled
        effects[:-1] += self._effects
        self._effects = effects[:-1]
        return extra, effects

    def _table(self, extra: Extra) -> Source:
        return Prepared(self._columns.design.roles, [self._columns.batch(self._values, extra)])

    def _plus_fitted(self, base: Array | float, extra: Extra, effects: Array) -> Array:
        summed = self._columns.summed(self._table(extra), rough=self._can_be_rough)
        solution = Solution(self._first.within(summed))
        self._can_be_rough = solution.can_be_rough and bool(solution.independent.all())
        slopes, fitted = -solution.combinations([len(self._values)])[0, 0, 1:-1], np.empty(len(self._y))
        base = np.broadcast_to(base, len(fitted))

        def add_up(rows: slice) -> None:
            fitted[rows] = base[rows]
            for slope, column in zip(slopes, self._values, strict=False):
                fitted[rows] += slope * column[rows]

        self._in_pieces(add_up)
        self._grouped.unweighted.add(effects[-1], fitted)
        return fitted

    def next_coef(self, coef: Array, fit: Array) -> Array:
        self._target = self._plus_fitted(coef, *self._demean(fit, 0.0, self._tolerance))
        return self._target

    def is_negligible(self, step: Array, coef: Array, fit: Array) -> bool:
        least, most, was_close = step.min(), step.max(), self._tolerance <= LAST_STEP**2
        size = max(most, -(least if least > FALLING else step.min(where=self._y > 0, initial=0.0)))
        is_last = bool(size < LAST_STEP and was_close)
        if least <= FALLING:
            # A zero at a wild value falls too, but then the other rows' steps stop shrinking.
            sizes = [*self._sizes[-2:], size]
            is_shrinking = sizes[0] < LAST_STEP and all(a > 1.5 * b for a, b in pairwise(sizes))
            if is_last and (size < NO_STEP or is_shrinking):
                raise _Separated(step < -100 * LAST_STEP)
            # Those that fall fastest would soon have weights too small to solve with.
            is_gone = (step < FALLING) & (fit < GONE * self._y.mean()) & (self._y == 0)
            if size < SETTLING and is_gone.any():
                raise _Separated(is_gone)
            is_last = False
        self._tolerance = min(max(STEP_ERROR * min(size, 1.0) ** 4, TOLERANCE), LOOSEST)
        self._sizes.append(size)
        return is_last

    def estimated(self, given: Moments, n_zeros: int) -> Converged:
        y, first = self._y, self._first
        null = np.exp(self._offset - np.max(self._offset))
        null = null * (self._total_count / self._total(np.broadcast_to(null, len(y))))
        means = (y + null) / 2
        irls(
            self,
            Start(
                self._plus_fitted(self._offset, *self._demean(means, np.log(means) - self._offset, LOOSEST))
            ),
        )

        means = self._means(self._target)
        extra, effects = self._demean(means, self._target - self._offset, TOLERANCE)
        summed = self._columns.summed(table := self._table(extra))
        found = self._grouped.demeaned(table, summed, None, effects)
        absorbed = Absorbed.of(found, given.tally.n - summed.tally.n - n_zeros, n_zeros)
        solution = Solution(less_effects(within := first.within(summed), absorbed))
        kept = Effects.of(
            found, first.columns.origins, first.pooled, solution, range(len(solution.exponents))
        )
        likelihood = self._likelihood(means, np.broadcast_to(null, len(y)), given.weight_exponent)
        return Converged(solution, given, within, absorbed, kept, likelihood, table, summed)

    def _likelihood(self, means: Array, null: Array, weight_exponent: int) -> Likelihood:
        from scipy import special

        def total(term: Callable[[slice, Array], Array]) -> float:
            scaled = self._in_pieces(lambda rows: self._total(term(rows, self._y[rows]), rows))
            return math.ldexp(scaled, 2 * weight_exponent)

        def half_deviance(mu: Array, y: Array) -> Array:
            gap = y - mu
            return y * np.log1p(np.where(y > 0, gap / mu, 0.0)) - gap  # type: ignore[no-any-return]

        deviance = 2 * total(lambda rows, y: half_deviance(means[rows], y))
        null_deviance = 2 * total(lambda rows, y: half_deviance(null[rows], y))
        saturated = total(lambda _, y: special.xlogy(y, y) - y - special.gammaln(y + 1))
        return Likelihood(deviance, null_deviance, saturated - deviance / 2)
