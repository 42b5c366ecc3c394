"""The usual step of IRLS: one pass that reweights the rows and sums them, and a least-squares solve."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import numpy as np

from fitline.estimators.glm.irls import TOLERANCE, Trial
from fitline.kernels import matrices
from fitline.kernels.vector import Array
from fitline.moments import projection
from fitline.moments.merging import merge
from fitline.moments.projection import Combination, Projection
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments, Refinement, data_changed

# `TOLERANCE` is for a root mean square under the working weights. Rows of little weight are held to this.
TOLERANCE_FOR_ALL_ROWS = 1e-6
# Most fits are done within this many.
USUAL_STEPS = 6

# From rows and their fitted values, to the working rows and their loss: a deviance, or a robust fit's sum of rho.
Reweight: TypeAlias = Callable[[Rows, Array], tuple[Rows, float]]

T = TypeVar("T")


@dataclass(slots=True)
class Coefficients:
    centred: Array  # of the centred and scaled columns, as a double-double row
    raw: Array  # as they are reported

    @staticmethod
    def of(solution: Solution) -> Coefficients:
        fitted = projection.fitted(solution)
        return Coefficients(fitted.coefficients * fitted.scales, np.where(solution.kept, solution.coef, 0.0))

    def constant(self, intercept: float) -> Coefficients:
        """Coefficients like these, with this intercept and no slopes."""
        centred, raw = np.zeros_like(self.centred), np.zeros_like(self.raw)
        centred[0, 0, 0] = raw[0] = intercept
        return Coefficients(centred, raw)

    def __sub__(self, other: Coefficients) -> Coefficients:
        return Coefficients(matrices.added(self.centred, -other.centred), self.raw - other.raw)

    def __mul__(self, factor: float) -> Coefficients:
        return Coefficients(self.centred * factor, self.raw * factor)

    def combination(self, *, rough: bool = False) -> Combination:
        return Combination(self.centred, np.ones(1), rough)


class WeightedLeastSquares:
    """A `Method` for `irls`. For another solver or a penalty, override `solve` and `penalty`.

    `first` is an earlier fit of the same rows, whose centring and scaling every step keeps, and `refinement` has
    the columns that it had to residualise. `unit` is the size against which a step in the fitted values is judged.
    """

    PASSES_PER_STEP = 1

    def __init__(
        self,
        reading: Reading,
        reweight: Reweight,
        first: Solution,
        refinement: Refinement | None = None,
        unit: float = 1.0,
    ) -> None:
        self.reading, self.reweight, self.first, self.unit = reading, reweight, first, unit
        self.rank, self._n_passes = first.rank, 0
        # Rounding in the sums would make a collinear column look independent.
        self._can_be_rough = first.can_be_rough and first.rank == len(first.selection.names)
        self._refinement, self.frame = None, first.moments  # whose centring and scaling the sums take
        if refinement and len(refinement.targets) > 1:  # the last is the response, which each step replaces
            self._refinement = Refinement(refinement.targets[:-1], refinement.combinations[:, :-1])

    @property
    def is_slow(self) -> bool:
        return self._n_passes >= USUAL_STEPS * self.PASSES_PER_STEP

    @property
    def rough(self) -> bool:
        """Whether to sum in float64. A slow fit has extreme weights, which such sums may not survive."""
        return self._can_be_rough and not self.is_slow

    def solve(self, moments: Moments) -> Solution:
        return Solution(moments)

    def penalty(self, coef: Coefficients, fit: Solution) -> float:
        return 0.0

    def try_out(self, coef: Coefficients, step: Coefficients | None) -> Trial[Solution] | None:
        project, reweight = Projection(self.first, coef.combination(rough=self.rough)), self.reweight

        def work(rows: Rows) -> tuple[Rows, float, None]:
            return *reweight(rows, project(rows.without_response())[0]), None

        return self.one_pass(coef, work)[0]

    def next_coef(self, coef: Coefficients, fit: Solution) -> Coefficients | None:
        # Rank is lost when weights vanish. It is gained when a wild row, which hid a column, loses its weight.
        self.rank = max(self.rank, fit.rank)
        return Coefficients.of(fit) if fit.rank == self.rank else None

    def is_negligible(self, step: Coefficients, coef: Coefficients, fit: Solution) -> bool:
        if not fit.root_mean_square(step.centred) < TOLERANCE * self.unit:
            return False
        size = self.unit + self.first.root_mean_square(coef.centred)
        return self.first.root_mean_square(step.centred) < TOLERANCE_FOR_ALL_ROWS * size

    def one_pass(
        self,
        coef: Coefficients,
        work: Callable[[Rows], tuple[Rows, float, T]],
        join: Callable[[T, T], T] = lambda earlier, _: earlier,
    ) -> tuple[Trial[Solution] | None, T]:
        """`work` gives the working rows, their loss, and anything else that it saw, which `join` merges."""
        first, refinement, rough = self.frame, self._refinement, self.rough

        def summarise_working(rows: Rows) -> tuple[Moments | None, float, T]:
            working, loss, seen = work(rows)
            if not math.isfinite(loss):
                return None, loss, seen
            return first.summarise_alike(working, refinement, rough=rough), loss, seen

        summed, loss, seen = self.reading.fold(
            summarise_working,
            lambda a, b: (a[0] and b[0] and merge(a[0], b[0]), a[1] + b[1], join(a[2], b[2])),
            max(rows_at_a_time(8), first.fewest_rows_at_a_time),
        )
        self._n_passes += 1
        if summed is None:
            return None, seen
        if not summed.has_same_rows(first):
            raise data_changed()
        fit = self.solve(
            replace(
                summed, design=first.design, scaling=first.scaling, tally=first.tally, refinement=refinement
            )
        )
        return Trial(loss, self.penalty(coef, fit), fit), seen
