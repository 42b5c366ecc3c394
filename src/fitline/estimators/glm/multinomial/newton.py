"""Newton's method for the multinomial likelihood: one pass over the rows for each step."""

from __future__ import annotations

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from fitline.estimators.glm.irls import TOLERANCE, Trial
from fitline.estimators.glm.multinomial.likelihood import information, losses_and_residuals, with_baseline
from fitline.estimators.glm.steps import TOLERANCE_FOR_ALL_ROWS
from fitline.estimators.orthonormal import Orthonormal
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.moments.reading import Reading
from fitline.moments.rows import Rows
from fitline.moments.summary import data_changed

T = TypeVar("T")

MOST_ROWS, CELLS_AT_A_TIME = 1 << 14, 1 << 19


class Piece(NamedTuple):
    """Rows that are used."""

    x: Array
    y: Array  # the class's place
    weights: Array | None  # times the counts

    def take(self, rows: slice | Array) -> Piece:
        return Piece(self.x[:, rows], self.y[rows], None if self.weights is None else self.weights[rows])


class Sums(NamedTuple):
    n_rows: int
    deviance: float
    gradient: Array
    information: Array

    @staticmethod
    @np.errstate(all="ignore")  # a step to sums that overflow is halved
    def of(piece: Piece, parameters: Array) -> Sums:
        losses, probabilities, residuals = losses_and_residuals(with_baseline(parameters) @ piece.x, piece.y)
        matrix = information(piece.x, probabilities, piece.weights)
        if piece.weights is not None:
            losses, residuals = losses * piece.weights, residuals * piece.weights
        return Sums(len(losses), 2 * float(losses.sum()), residuals[1:] @ piece.x.T, matrix)

    def join(self, later: Sums) -> Sums:
        return Sums(*map(operator.add, self, later))


class Passes(ABC):
    """A way to go over the rows."""

    n_rows: int

    @abstractmethod
    def fold(self, measure: Callable[[Piece], T], join: Callable[[T, T], T], most: int = MOST_ROWS) -> T: ...

    def sums_at(self, parameters: Array) -> Sums:
        width = parameters.shape[1] + len(parameters) ** 2
        most = min(max(CELLS_AT_A_TIME // width, 2 * parameters.shape[1]), MOST_ROWS)
        sums = self.fold(lambda piece: Sums.of(piece, parameters), Sums.join, most)
        if sums.n_rows != self.n_rows:
            raise data_changed()
        return sums


class StreamedPasses(Passes):
    def __init__(self, reading: Reading, basis: Orthonormal, n_rows: int) -> None:
        self._reading, self._basis, self.n_rows = reading, basis, n_rows

    def fold(self, measure: Callable[[Piece], T], join: Callable[[T, T], T], most: int = MOST_ROWS) -> T:
        basis = self._basis

        def of_rows(rows: Rows) -> T:
            weights = rows.counted(rows.weighted(np.ones(rows.n_rows))) if rows.multipliers else None
            piece, used = Piece(basis.columns(rows), rows.variables[-1].values, weights), rows.used()
            return measure(piece if used.all() else piece.take(used))

        return self._reading.fold(of_rows, join, most)


class HeldPasses(Passes):
    def __init__(self, rows: Piece) -> None:
        self.rows, self.n_rows = rows, len(rows.y)

    def fold(self, measure: Callable[[Piece], T], join: Callable[[T, T], T], most: int = MOST_ROWS) -> T:
        return fold_range(
            self.n_rows,
            lambda start, stop: measure(self.rows.take(slice(start, stop))),
            join,
            fewest=2048,
            most=most,
        )


class Step(NamedTuple):
    parameters: Array
    gradient: Array
    matrix: Array  # the information, with any penalty


class Newton:
    """A `Method` for `irls`. The deviance is charged `parameters · penalty · parameters`."""

    def __init__(self, passes: Passes, penalty: Array, total_weight: float) -> None:
        self.passes, self.penalty, self._total_weight = passes, penalty, total_weight

    def try_out(self, coef: Array, step: Array | None) -> Trial[Step] | None:
        sums, pull = self.passes.sums_at(coef), self.penalty @ coef.ravel()
        if not (math.isfinite(sums.deviance) and np.isfinite(sums.information).all()):
            return None
        fit = Step(coef, sums.gradient.ravel() - pull, sums.information + self.penalty)
        return Trial(sums.deviance, float(coef.ravel() @ pull), fit)

    def next_coef(self, coef: Array, fit: Step) -> Array | None:
        try:
            return coef + np.linalg.solve(fit.matrix, fit.gradient).reshape(coef.shape)
        except np.linalg.LinAlgError:
            return None

    def is_negligible(self, step: Array, coef: Array, fit: Step) -> bool:
        is_small = abs(step.ravel() @ fit.gradient) < TOLERANCE**2 * self._total_weight
        return bool(is_small and np.abs(step).max() < TOLERANCE_FOR_ALL_ROWS * (1 + np.abs(coef).max()))
