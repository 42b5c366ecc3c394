"""The solution of a summary: runs the solve, and names and unscales what comes back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fitline.kernels import matrices
from fitline.kernels import solve as kernel
from fitline.kernels.program import EXPONENT
from fitline.kernels.vector import Array
from fitline.moments import aliasing
from fitline.moments.origin import shifted_columns
from fitline.moments.selection import Selection
from fitline.moments.summary import Moments, Refinement
from fitline.moments.summary import scaled_up as scaled_up

PROMISED_DIGITS = 13
# What rounding the results to float64 adds to the kernel's error bound.
FINAL_ROUNDING = 9e-16
PROMISED_ERROR = 0.99 * kernel.TOLERANCE - FINAL_ROUNDING
# A column is residualised when the parts that cancel in it are this many times the size of what is left.
CANCELLATION = 100.0
MANY_ROWS = 2000
# A column is no part of a dependency if it makes up less than this share of the collinear one.
SMALLEST_PART = 1e-6
# However coarse its data, a fit is not called exact if it leaves more than this share of the response's spread.
MOST_ROUNDING = 1e-6


class Solution:
    """Least squares on the selected columns.

    Elimination leaves one orthonormal combination of the columns per kept coefficient: the `directions`.
    Sums of squares and covariances are simplest along those. Values called scaled are in the moments' own
    units, where nothing overflows.
    """

    def __init__(
        self,
        moments: Moments,
        selection: Selection | None = None,
        *,
        penalised: bool = False,
        left_out: Sequence[int] | None = None,
    ) -> None:
        """`selection` is that of the moments, for a caller who has it at hand.

        `left_out` names the collinear columns that get no coefficient, where that has already been chosen.
        """
        self.moments, self.selection = moments, selection or moments.selection
        columns, combined, exact = self.selection.to_solve, None, False
        if moments.refinement is not None:
            targets, size = list(moments.refinement.targets), columns.places.shape[1]
            columns = columns._replace(places=np.repeat(columns.places + len(targets), 2, axis=0))
            columns.places[1, targets] = range(len(targets))
            combined = matrices.widened(np.eye(size))
            combined[:, targets] = moments.refinement.combinations
            # Products are rounded, and so are dates on their way to days.
            exact = moments.layout.program.degree == 1 and "date" not in moments.design.kinds
        self._work, (self.scaled_sse, self.scaled_explained, rank, self.error) = kernel.solve(
            moments.sums,
            moments.error_bounds,
            moments.scaling,
            columns,
            n_rows=math.inf if penalised else float(moments.tally.n_rows),
            n=float(moments.tally.n),
            combined=combined,
            exact_columns=exact,
        )
        self.rank, self._is_scaled = int(rank), any(moments.scaling[EXPONENT].tolist())
        if self.rank < len(self.selection.names) and (moments.levels or left_out):
            self._leave_out(left_out)
        self._work.setflags(write=False)

    def keeping(self, columns: Sequence[int]) -> Solution:
        """The same fit, with the same directions, but with coefficients for these columns if they can have any."""
        if self.kept[list(columns)].all():
            return self
        others = np.setdiff1d(range(len(self.kept)), columns)[::-1].tolist()
        solved, _ = aliasing.eliminate(self.dependencies, [*others, *reversed(columns)])
        return Solution(self.moments, left_out=list(solved))

    def _leave_out(self, columns: Sequence[int] | None) -> None:
        """Report the same fit without these columns, in place of the last column of each dependency."""
        last, dependencies = np.flatnonzero(~self.independent).tolist(), self.dependencies
        if columns is None:
            columns = aliasing.columns_to_leave_out(self.selection, dependencies)
        going, returning = sorted(set(columns) - set(last)), sorted(set(last) - set(columns))
        held = dependencies[np.isin(last, returning)]
        if not going or not len(going) == len(returning) == len(aliasing.eliminate(held, going)[0]):
            return
        raw, work = self._matrix(kernel.RAW), self._work
        moved, solved = aliasing.without_columns(raw, raw[:, returning], going)
        moved[np.broadcast_to(np.abs(moved[0]) <= kernel.NOTHING * np.abs(raw[0]), moved.shape)] = 0.0
        moved[:, returning] = solved
        raw[:] = moved
        self.kept = ~np.isin(range(len(self.kept)), columns)
        self._solved_for = [dict(zip(returning, going, strict=True)).get(row, row) for row in last]
        del self.dependencies
        unit_stderr = np.where(self.kept, np.linalg.norm(self.loadings, axis=0), np.nan)
        sigma = math.sqrt(self.scaled_sse / self.df_resid) if self.df_resid > 0 else math.nan
        work[kernel.COEF, :-1] = np.where(self.kept, 0.0 - raw[0, -1, :-1], np.nan)
        work[kernel.UNIT_STDERR, :-1], work[kernel.STDERR, :-1] = unit_stderr, sigma * unit_stderr

    @property
    def digits(self) -> int:
        """How many significant digits of each coefficient and standard error are sure to hold."""
        error = self.error + FINAL_ROUNDING
        return int(-math.log10(error)) if error < 1 else 0

    @property
    def coefficients_hold(self) -> bool:
        """Whether the coefficients keep the promise, whatever their standard errors do."""
        return self.error < math.inf and bool(self._work[kernel.COEF_ERROR, :-1].max() <= PROMISED_ERROR)

    @property
    def df_resid(self) -> float:
        return self.moments.tally.n - self.rank

    @property
    def scaled_coef(self) -> Array:
        return self._work[kernel.COEF, :-1]

    @property
    def coef(self) -> Array:
        coef = self._work[kernel.COEF, :-1]
        return self.unscaled(coef) if self._is_scaled else coef

    @property
    def stderr(self) -> Array:
        """The classical standard errors."""
        stderr = self._work[kernel.STDERR, :-1]
        return self.unscaled(stderr) if self._is_scaled else stderr

    @cached_property
    def independent(self) -> Array:
        """Which columns are not collinear with earlier ones. Each of those gives a direction."""
        return self._work[kernel.PIVOT, :-1] > 0

    @cached_property
    def kept(self) -> Array:
        """Which columns have a coefficient."""
        return self.independent

    @cached_property
    def _solved_for(self) -> list[int]:
        """For each dependency, its column that has no coefficient."""
        return np.flatnonzero(~self.independent).tolist()

    @cached_property
    def dependencies(self) -> Array:
        """Scaled: a row for each combination of the unshifted columns that is zero in all the data."""
        rows = self._matrix(kernel.RAW)[0, :-1, :-1][~self.independent]
        lengths, own = self.centred_lengths[:-1], self._solved_for
        least = np.maximum(SMALLEST_PART * lengths[own], 1e-20 * self.raw_lengths[own])
        is_part = np.abs(rows) * lengths > least[:, None]
        is_part[range(len(own)), own] = True
        return np.where(is_part, rows, 0.0)

    @cached_property
    def exponents(self) -> Array:
        """The power of two that each selected column was divided by, with the response last."""
        if not self._is_scaled:
            return np.zeros(self._work.shape[1], np.int64)
        return self.moments.exponents

    @property
    def weight_exponent(self) -> int:
        return self.moments.weight_exponent

    @property
    def residual_exponent(self) -> int:
        """The power of two that a weighted residual was divided by."""
        return int(self.exponents[-1]) + self.weight_exponent

    def unscaled(self, values: Array) -> Array:
        """Scaled values along the last axis, in units of the response per unit of each column; read-only."""
        if self._is_scaled:
            with np.errstate(over="ignore"):
                values = np.ldexp(values, self.exponents[-1] - self.exponents[:-1])
        values = values.view()
        values.flags.writeable = False
        return values

    def _matrix(self, matrix: int) -> Array:
        size = self._work.shape[1]
        return self._work[kernel.VECTOR_ROWS + matrix * size :][: 2 * size].reshape(2, size, size)

    def combinations(self, rows: Sequence[int]) -> Array:
        """What is left of some columns after the earlier ones, as double-double combinations of them all."""
        matrix = self._matrix(kernel.COMBINED if self.moments.refinement else kernel.SUMS)
        combinations = matrix.take(rows, axis=1)
        for place, column in enumerate(rows):
            combinations[:, place, column:] = 0.0
            combinations[0, place, column] = 1.0
        return combinations

    @cached_property
    def lengths(self) -> Array:
        """The scaled length of what is left of each independent column."""
        return np.sqrt(self._work[kernel.PIVOT, :-1][self.independent])

    @cached_property
    def directions(self) -> Array:
        """Divided by `lengths`, these combinations of the shifted columns are orthonormal."""
        return self.combinations(self.independent.nonzero()[0].tolist())

    @cached_property
    def loadings(self) -> Array:
        """Scaled: how each coefficient (across) moves with each direction's effect (down)."""
        return self._matrix(kernel.RAW)[0, :-1, :-1][self.independent] / self.lengths[:, None]

    @cached_property
    def selected_sums(self) -> Array:
        return self.moments.selected_sums()

    def scaled_sum_of_squares(self, combination: Array) -> float:
        """Of one double-double combination of the selected, shifted columns, under the rows' weights."""
        return max(float(matrices.congruent(combination, self.selected_sums)[0, 0, 0]), 0.0)

    def root_mean_square(self, combination: Array) -> float:
        return math.sqrt(self.scaled_sum_of_squares(combination) / self.moments.scaled_total_weight)

    @property
    def mean_squared_residual(self) -> float:
        """The weighted SSE over the total weight."""
        return scaled_up(self.scaled_sse / self.moments.scaled_total_weight, 2 * int(self.exponents[-1]))

    @cached_property
    def rounding_lengths(self) -> Array:
        """The scaled length of what storing the data as floats may have added to each shifted column."""
        norms, shifts = self._work[kernel.NORM], np.abs(self.moments.shifts)
        variables, targets, sources, _ = self.selection.steps.T
        # A value is rounded before its origin is subtracted, so the origin counts toward its size.
        sizes = norms + np.bincount(targets, shifts[variables] * norms[sources], len(norms))
        roundoff = self.selection.rounding.max(axis=0)
        roundoff[-1] = 2.0**-53
        return roundoff * sizes  # type: ignore[no-any-return]

    @cached_property
    def _rounding_of_residuals(self) -> float:
        return 2 * float(np.abs(self.combinations([len(self.selection.names)])[0, 0]) @ self.rounding_lengths)

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are zero, or no more than the rounding of the data to floats."""
        residual = math.sqrt(self.scaled_sse)
        return (
            bool(residual <= MOST_ROUNDING * self.centred_lengths[-1]) or not residual
        ) and residual <= self._rounding_of_residuals

    @property
    def zero_but_for_rounding(self) -> Array:
        """Which coefficients of an exact fit are only the rounding of its data, and are best shown as 0."""
        if not self.is_exact:
            return np.zeros(len(self.selection.names), bool)
        reach = min(self._rounding_of_residuals, MOST_ROUNDING * self.centred_lengths[-1])
        return np.abs(self.scaled_coef) <= reach * self._work[kernel.UNIT_STDERR, :-1]

    def columns_along_directions(self) -> Array:
        """Scaled: the length of each unshifted column (across) along each direction (down)."""
        shifted = matrices.product(self.directions, self.selected_sums)[0] / self.lengths[:, None]
        return shifted_columns(shifted.T, self.selection.steps, -self.moments.shifts).T[:, :-1]

    @cached_property
    def effects(self) -> Array:
        """The scaled, shifted response's length along each direction."""
        return matrices.product(self.directions, self.selected_sums[:, :, -1:])[0, :, 0] / self.lengths

    def along_directions(self, other: Moments) -> Array:
        """The sums of other moments in this scaling, as sums of products of the directions."""
        columns = self.selection.columns[0]
        sums = matrices.congruent(self.directions, other.sums[:, columns[:, None], columns])
        return sums[0] / np.outer(self.lengths, self.lengths)  # type: ignore[no-any-return]

    @property
    def centred_lengths(self) -> Array:
        """The scaled length of each shifted column about its mean, or about zero without an intercept."""
        return np.sqrt(self._work[kernel.CENTRED])  # type: ignore[no-any-return]

    @property
    def raw_lengths(self) -> Array:
        """About the scaled length of each column as it was given."""
        return self._work[kernel.RAW_NORM]  # type: ignore[no-any-return]

    def dependency(self, column: int) -> list[str]:
        """The names of the columns that one without a coefficient is made of; none if it does not vary."""
        if not self.centred_lengths[column]:
            return []
        parts, first = self.dependencies[self._solved_for.index(column)], self.moments.design.plan.intercept
        return [self.selection.names[j] for j in np.flatnonzero(parts).tolist() if j >= first and j != column]

    @cached_property
    def _cancelled(self) -> Array:
        """The columns that earlier ones so nearly explain that digits are lost in what is left."""
        weights = self._matrix(kernel.COMBINED if self.moments.refinement else kernel.SUMS)[0]
        norms = self._work[kernel.NORM]
        parts = np.abs(np.tril(weights, -1)) @ norms + norms
        return parts > CANCELLATION * np.sqrt(self._work[kernel.PIVOT])  # type: ignore[no-any-return]

    @property
    def can_be_rough(self) -> bool:
        """Whether working out the directions in float64 keeps 13 digits, and there are rows enough to gain by it."""
        return self.moments.tally.n_rows >= MANY_ROWS and not self._cancelled[:-1][self.independent].any()

    def refinement(self) -> Refinement:
        """Residualises the response, and the columns whose digits cancelled in this solve."""
        targets = [*np.flatnonzero(self._cancelled[:-1]).tolist(), len(self.selection.names)]
        # Rounded to float64, an exact relation's coefficients are often exact, and its residual then zero.
        return Refinement(tuple(targets), matrices.widened(self.combinations(targets)[0]))
