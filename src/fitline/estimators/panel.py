"""Least squares for a formula with parts after a bar: absorbed effects, instruments, or both."""

from __future__ import annotations

from typing import Generic, NamedTuple, TypeVar

from fitline.estimators.absorbed.result import AbsorbingResult
from fitline.estimators.least_squares import moments_of, refuse_unusable
from fitline.estimators.panel_results import PanelResult, Sums, TwoStageResult, joint_design
from fitline.moments.design import Design
from fitline.moments.summary import Moments
from fitline.sources import Source

R = TypeVar("R", bound=AbsorbingResult)


class Estimated(NamedTuple, Generic[R]):
    result: R
    table: Source  # has all the formula's columns, less any effects
    summed: Moments  # of that table


def estimate(source: Source, design: Design) -> Estimated[PanelResult]:
    model = TwoStageResult if design.plan.n_endogenous else PanelResult
    if design.plan.absorbed:
        # These import polars, which instruments alone do not need.
        from fitline.estimators.absorbed.effects import Absorbed, Effects
        from fitline.estimators.absorbed.within import FirstPass

        first = FirstPass.of(source, joint_design(design))
        found, given = first.demeaned(), first.pooled.moments
        absorbed = Absorbed.of(found, given.tally.n - found.summed.tally.n)
        sums = Sums(given, first.pooled_rows(found), first.within(found.summed))
        result = model.of(sums, design, absorbed)
        result.level_effects = Effects.of(
            found, first.columns.origins, first.pooled, result.solution, result.columns
        )
        source, summed = found.table, found.summed
    else:
        refuse_unusable(summed := moments_of(source, joint_design(design)))
        result = model.of(Sums(summed, summed, summed), design, None)
    return Estimated(result, source, summed)
