"""`Moments`: all that a least-squares fit needs to know about its rows."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.errors import DataError
from fitline.kernels import matrices, program
from fitline.kernels.products import EXACT, FINGERPRINT, ROUGH
from fitline.kernels.sums import NO_COMBINATIONS, sum_products
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.layout import Block, Layout, layout_of
from fitline.moments.levels import Levels
from fitline.moments.rows import Rows
from fitline.moments.selection import Selection, select


def scaled_up(value: float, exponent: int) -> float:
    try:
        return math.ldexp(value, exponent)
    except OverflowError:
        return math.copysign(math.inf, value)


def data_changed() -> DataError:
    return DataError("The data changed while it was being fitted. Fit it again.")


class Tally(NamedTuple):
    n_rows: int  # that were used
    n: int  # observations: the rows, or the total of their counts
    n_dropped: int
    log_weights: float

    def plus(self, other: Tally) -> Tally:
        return Tally(*(a + b for a, b in zip(self, other, strict=True)))  # type: ignore[arg-type]


class Refinement(NamedTuple):
    """Residualised columns: what a first solve left of the response, and of each nearly collinear column.

    Those are summed too, so their digits do not cancel (iterative refinement).
    """

    targets: tuple[int, ...]  # among the selected columns
    combinations: Array  # double-double, a row over the selected columns for each target


@dataclass(slots=True, eq=False)
class Moments:
    """Weighted sums of products of all pairs of design columns. Never changed once made."""

    design: Design
    levels: tuple[Levels, ...]
    scaling: Array  # each variable's origin, scale and range; see `kernels.program`
    sums: Array  # double-double; any refinement's columns come before the layout's
    error_bounds: Array  # the error of a sum is below the product of its two columns' bounds
    tally: Tally
    roundoff: tuple[float, ...]
    refinement: Refinement | None = None

    @property
    def layout(self) -> Layout:
        return layout_of(self.design.plan, tuple([len(known.values) for known in self.levels]))

    @property
    def n_refined(self) -> int:
        return 0 if self.refinement is None else len(self.refinement.targets)

    @property
    def selection(self) -> Selection:
        layout = self.layout
        in_use = []
        for factor in range(len(self.levels)):
            weights = self.sums[0, self.n_refined, self.n_refined :][layout.spans[Block((), (factor,))]]
            in_use.append(tuple(np.flatnonzero(weights).tolist()))
        return select(layout, self.levels, tuple(in_use), self.roundoff)

    @property
    def weight_exponent(self) -> int:
        """The power of two that the square roots of the weights were divided by."""
        return int(self.scaling[program.EXPONENT, 0])

    @property
    def exponents(self) -> Array:
        """The power of two that each selected column was divided by, with the response last."""
        return self.layout.exponents(self.scaling)[self.selection.columns[0]]  # type: ignore[no-any-return]

    @property
    def origins(self) -> Array:
        """What was subtracted from each variable before it was summed, with the response last."""
        return self.scaling[program.ORIGIN, 1:]

    @property
    def shifts(self) -> Array:
        """The origins, negated and scaled, as the steps in `origin.py` take them."""
        return self.scaling[program.SHIFT]  # type: ignore[no-any-return]

    @property
    def scaled_total_weight(self) -> float:
        return float(self.sums[0, self.n_refined, self.n_refined])

    @property
    def total_weight(self) -> float:
        """The sum of the rows' weights times their counts: n, if there are no weights."""
        return scaled_up(self.scaled_total_weight, 2 * self.weight_exponent)

    @property
    def root_total_weight(self) -> float:
        """Finite even where `total_weight` overflows."""
        return scaled_up(math.sqrt(self.scaled_total_weight), self.weight_exponent)

    @property
    def response_mean(self) -> float:
        """The weighted mean of the response."""
        total = self.sums[0, self.n_refined, self.n_refined + self.layout.response]
        shifted = scaled_up(total / self.scaled_total_weight, int(self.scaling[program.EXPONENT, -1]))
        return shifted + float(self.origins[-1])

    @property
    def fewest_rows_at_a_time(self) -> int:
        """With fewer rows than this in a piece, merging the pieces would cost more than summing them."""
        return self.layout.size**2 // 4

    def selected_sums(self) -> Array:
        """The double-double sums of products of the selected columns, shifted and scaled; response last."""
        columns = self.selection.columns[0] + self.n_refined
        return np.ascontiguousarray(self.sums[:, columns[:, None], columns])

    def unshifted_sums(self) -> Array:
        """The sums of products of the selected columns about zero, scaled; response last."""
        sums, shifts = self.selected_sums(), matrices.widened(-self.shifts)
        return matrices.rebased(sums, np.zeros(sums.shape[1]), self.selection.steps, shifts)[0][0]  # type: ignore[no-any-return]

    def has_same_rows(self, other: Moments) -> bool:
        """Whether as many rows and observations were used. `same_rows` also compares their values."""
        return (self.tally.n_rows, self.tally.n) == (other.tally.n_rows, other.tally.n)

    def summarise_alike(
        self, rows: Rows, refinement: Refinement | None = None, *, rough: bool = False
    ) -> Moments:
        """The moments of other rows, centred and scaled as these are. `rough` sums in plain float64.

        A refinement's columns are summed too. Set it on the result once all the pieces are merged.
        """
        extra = self.spread_over_layout(refinement.combinations) if refinement else NO_COMBINATIONS
        return summarise(rows, self.scaling, extra, effort=ROUGH if rough else EXACT)

    def fingerprint(self, rows: Rows) -> Moments:
        """Just enough of some rows' sums for `same_rows`."""
        return summarise(rows, self.scaling, effort=FINGERPRINT)

    @property
    def has_ranges(self) -> bool:
        """False for moments that were made from summary figures."""
        return bool((self.scaling[program.LEAST, 1:] <= self.scaling[program.MOST, 1:]).all())

    def ranges(self) -> Array:
        """The least and the greatest value of each variable, with the response last."""
        return self.origins + self.scaling[[program.LEAST, program.MOST], 1:]

    def fitted_range(self) -> Array:
        """The limits, a column for each predictor variable, past which a value is an extrapolation.

        Moments made from summary figures have no ranges, and give no columns.
        """
        if not self.has_ranges:
            return np.empty((2, 0))
        # The ranges are kept less the origin, so their ends are known only to a rounding error.
        ranges = self.ranges()[:, :-1]
        return ranges + [[-1], [1]] * (2.0**-50 * (np.abs(ranges) + np.abs(self.origins[:-1])))

    def unrefined(self) -> Moments:
        skip = self.n_refined
        if not skip:
            return self
        return replace(
            self,
            sums=self.sums[:, skip:, skip:].copy(),
            error_bounds=self.error_bounds[skip:],
            refinement=None,
        )

    def spread_over_layout(self, combinations: Array) -> Array:
        """Combinations of the selected columns, as combinations of all the columns."""
        spread = np.zeros((*combinations.shape[:2], self.layout.size))
        spread[:, :, self.selection.columns[0]] = combinations
        return spread


def same_rows(fitted: Moments, fingerprint: Moments) -> bool:
    """Whether some rows' fingerprint, in a fit's scaling, agrees with its sums to within their rounding."""
    fitted, ends = fitted.unrefined(), [0, fitted.layout.response]
    gap, error_bounds = (
        (fitted.sums[:, ends] - fingerprint.sums[:, ends]).sum(axis=0),
        fitted.error_bounds + fingerprint.error_bounds,
    )
    return fitted.tally[:3] == fingerprint.tally[:3] and bool(
        (np.abs(gap) <= 4 * np.outer(error_bounds[ends], error_bounds)).all()
    )


def summarise(
    rows: Rows, scaling: Array | None = None, combinations: Array = NO_COMBINATIONS, *, effort: int = EXACT
) -> Moments:
    """The moments of some rows, in a scaling of their own unless one is given."""
    sums, error_bounds, scaling, kept, missing = sum_products(
        rows.layout.program, rows.inputs(), len(rows.multipliers), rows.n_rows, scaling, combinations, effort
    )
    if kept < 0:
        raise rows.infinite_value()
    design = rows.design_with_gaps() if missing else rows.design
    if missing and design.missing == "raise":
        raise rows.missing_value()
    tally = Tally(kept, kept, missing, 0.0)
    if design.is_weighted:
        used = slice(None) if kept == rows.n_rows else rows.used()
        counts = None if rows.counts is None else rows.counts[used]
        logs = np.zeros(1) if rows.weights is None else np.log(rows.weights[used])
        n = kept if counts is None else int(counts.sum())
        tally = Tally(kept, n, missing, float((logs if counts is None else logs * counts).sum()))
    return Moments(design, rows.levels, scaling, sums, error_bounds, tally, rows.roundoff())
