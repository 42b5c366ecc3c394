"""The within transformation: a model's moments once its effects are absorbed (Frisch-Waugh-Lovell)."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitline.estimators.absorbed import held, streamed
from fitline.estimators.absorbed.columns import Columns, Demeaned, Prepared
from fitline.estimators.absorbed.demeaning import TOLERANCE
from fitline.estimators.least_squares import moments_of, refuse_unusable
from fitline.kernels.vector import Array
from fitline.moments.derived import selected_error_bounds, with_sums
from fitline.moments.design import Design
from fitline.moments.reading import Reading
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments
from fitline.sources import Source

ROUNDOFF = 2.0**-53


class FirstPass(NamedTuple):
    reading: Reading
    pooled: Solution  # of the rows as they were given, with no effects
    columns: Columns

    @staticmethod
    def of(source: Source, design: Design) -> FirstPass:
        if source.in_memory or not source.rereadable:
            # Its labels are then coded only once.
            source = Prepared(source.names, list(source.batches(design.wanted)))
        refuse_unusable(moments := moments_of(source, design))
        pooled = Solution(moments)
        return FirstPass(Reading.of(source, moments.design, moments.levels), pooled, Columns(pooled))

    def demeaned(self) -> Demeaned:
        moments = self.pooled.moments
        if len(moments.design.plan.absorbed) == 1 and not isinstance(self.reading.source, Prepared):
            return streamed.demean(self.reading, self.columns)
        return held.demean(held.Panel(self.reading, self.columns, moments.tally.n_rows))

    def pooled_rows(self, found: Demeaned) -> Moments:
        """The moments of the rows that were kept, good for their spread about their means."""
        given, kept = self.pooled.moments, found.pooled
        return given if kept is None else with_sums(given, kept.selected_sums(), selected_error_bounds(kept))

    def within(self, summed: Moments) -> Moments:
        """The model's moments, from those of its demeaned columns. The constant stays, apart from the others."""
        pooled, sums = self.pooled, summed.selected_sums()
        moments = pooled.moments
        # What is left of a column may be no more than the rounding of its data, or of the solve.
        before = np.sqrt(moments.selected_sums()[0].diagonal())
        before += np.abs(self.columns.origins) * before[0]
        noise: Array = 4 * (pooled.rounding_lengths + ROUNDOFF * before)
        noise *= np.sqrt(summed.scaled_total_weight / moments.scaled_total_weight)
        lengths, weight = np.sqrt(sums[0].diagonal()), sums[:, 0, 0].copy()
        is_absorbed = lengths <= noise
        is_absorbed[0] = True
        sums[:, is_absorbed] = sums[:, :, is_absorbed] = 0.0
        sums[:, 0, 0] = weight
        error_bounds = np.where(is_absorbed, 0.0, noise + 4 * TOLERANCE * lengths)
        return replace(
            with_sums(moments, sums, error_bounds),
            tally=summed.tally._replace(n_dropped=moments.tally.n_dropped),
        )
