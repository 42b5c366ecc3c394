"""`Moments`: all that a least-squares fit needs to know about its rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.kernels import program
from fitline.kernels.products import EXACT
from fitline.kernels.sums import NO_COMBINATIONS, sum_products
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.layout import Block, Layout, layout_of
from fitline.moments.levels import Levels
from fitline.moments.rows import Rows
from fitline.moments.selection import Selection, select


class Tally(NamedTuple):
    n_rows: int  # that were used
    n: int  # observations: the rows, or the total of their counts
    n_dropped: int
    log_weights: float

    def plus(self, other: Tally) -> Tally:
        return Tally(*(a + b for a, b in zip(self, other, strict=True)))  # type: ignore[arg-type]


class Refinement(NamedTuple):
    """Stand-ins for the columns that earlier ones nearly explain: each is what a first solve left of it.

    Those are summed too, so their digits do not cancel. The response's stand-in is the residual.
    """

    targets: tuple[int, ...]  # among the selected columns
    combinations: Array  # double-double, a row over the selected columns for each target


@dataclass(slots=True, eq=False)
class Moments:
    """Weighted sums of products of all pairs of design columns. Never changed once made."""

    design: Design
    levels: tuple[Levels, ...]
    basis: Array  # each variable's origin, scale and range; see `kernels.program`
    sums: Array  # double-double; any refinement's columns come before the layout's
    slack: Array  # the error of a sum is below the product of its two columns' slack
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
        return int(self.basis[program.EXPONENT, 0])

    @property
    def has_ranges(self) -> bool:
        """False for moments that were made from summary figures."""
        return bool((self.basis[program.LEAST, 1:] <= self.basis[program.MOST, 1:]).all())

    def ranges(self) -> Array:
        """The least and the greatest value of each variable, with the response last."""
        return self.basis[program.ORIGIN, 1:] + self.basis[[program.LEAST, program.MOST], 1:]

    def unrefined(self) -> Moments:
        skip = self.n_refined
        if not skip:
            return self
        return replace(self, sums=self.sums[:, skip:, skip:].copy(), slack=self.slack[skip:], refinement=None)

    def spread_over_layout(self, combinations: Array) -> Array:
        """Combinations of the selected columns, as combinations of all the columns."""
        spread = np.zeros((*combinations.shape[:2], self.layout.size))
        spread[:, :, self.selection.columns[0]] = combinations
        return spread


def same_rows(fitted: Moments, fingerprint: Moments) -> bool:
    """Whether some rows' fingerprint, in a fit's basis, agrees with its sums to within their rounding."""
    fitted, ends = fitted.unrefined(), [0, fitted.layout.response]
    gap, slack = (
        (fitted.sums[:, ends] - fingerprint.sums[:, ends]).sum(axis=0),
        fitted.slack + fingerprint.slack,
    )
    return fitted.tally[:3] == fingerprint.tally[:3] and bool(
        (np.abs(gap) <= 4 * np.outer(slack[ends], slack)).all()
    )


def summarise(
    rows: Rows, basis: Array | None = None, combinations: Array = NO_COMBINATIONS, *, effort: int = EXACT
) -> Moments:
    """The moments of some rows, in a basis of their own unless one is given."""
    sums, slack, basis, kept, missing = sum_products(
        rows.layout.program, rows.inputs(), len(rows.multipliers), rows.n_rows, basis, combinations, effort
    )
    if kept < 0:
        raise rows.infinite_value()
    design = rows.design
    if missing and design.missing == "raise":
        raise rows.missing_value()
    tally = Tally(kept, kept, missing, 0.0)
    if design.weight_columns:
        used = slice(None) if kept == rows.n_rows else rows.used()
        counts = None if rows.counts is None else rows.counts[used]
        logs = np.zeros(1) if rows.weights is None else np.log(rows.weights[used])
        n = kept if counts is None else int(counts.sum())
        tally = Tally(kept, n, missing, float((logs if counts is None else logs * counts).sum()))
    return Moments(design, rows.levels, basis, sums, slack, tally, rows.roundoff())
