"""Least squares with absorbed effects. Two-stage least squares builds on it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from fitline.estimators.absorbed.result import AbsorbingResult, Estimated, less_effects
from fitline.estimators.least_squares import moments_of, refuse_unusable
from fitline.estimators.linear import SquaresResult
from fitline.estimators.result import Result, Statistic
from fitline.fields import Fields
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.rows import Rows
from fitline.moments.saved import moments_document, read_moments
from fitline.moments.solution import PROMISED_DIGITS, Solution
from fitline.moments.summary import Moments
from fitline.sources import Source

if TYPE_CHECKING:
    from fitline.estimators.absorbed.effects import Absorbed


class Sums(NamedTuple):
    """The moments of all the formula's columns, instruments too. Without absorbed effects these are the same."""

    given: Moments
    pooled: Moments  # without the singletons
    within: Moments  # and without the effects


def joint_design(design: Design) -> Design:
    return replace(design, plan=design.plan.instrumented or design.plan)


@dataclass(eq=False, kw_only=True)
class PanelResult(AbsorbingResult, SquaresResult):
    MODEL = "panel"
    STATISTICS: ClassVar[tuple[str, ...]] = (
        "r2",
        "r2_adj",
        "r2_within",
        "sigma",
        "sse",
        "mse",
        "f",
        "f_p",
        "n_singletons",
    )

    sums: Sums

    @classmethod
    def of(cls, sums: Sums, design: Design, absorbed: Absorbed | None) -> Self:
        return cls(
            Solution(less_effects(sums.within, absorbed)), given=sums.given, sums=sums, absorbed=absorbed
        )

    @classmethod
    def estimated(cls, source: Source, design: Design) -> Estimated[Self]:
        if design.plan.absorbed:
            # These import polars, which instruments alone do not need.
            from fitline.estimators.absorbed.effects import Absorbed, Effects
            from fitline.estimators.absorbed.within import FirstPass

            first = FirstPass.of(source, joint_design(design))
            found, given = first.demeaned(), first.pooled.moments
            absorbed = Absorbed.of(found, given.tally.n - found.summed.tally.n)
            sums = Sums(given, first.pooled_rows(found), first.within(found.summed))
            result = cls.of(sums, design, absorbed)
            result.level_effects = Effects.of(
                found, first.columns.origins, first.pooled, result.solution, result.columns
            )
            source, summed = found.table, found.summed
        else:
            refuse_unusable(summed := moments_of(source, joint_design(design)))
            result = cls.of(Sums(summed, summed, summed), design, None)
        return Estimated(result, source, summed)

    @property
    def kind(self) -> str:
        return "fixed-effects"

    @property
    def columns(self) -> Sequence[int]:
        """The solution's, among those of `sums`."""
        return [*range(len(self.solution.selection.names)), len(self.sums.given.exponents) - 1]

    def refitted(self, source: Source, design: Design) -> Result:
        return self.estimated(source, self.given_design(design)).result

    @cached_property
    def _scaled_total(self) -> float:
        return float(Solution(self.sums.pooled).centred_lengths[-1] ** 2)

    @property
    def _scaled_unexplained(self) -> float:
        return float(self.solution.scaled_sse)

    @property
    def r2(self) -> float:
        """With any absorbed effects. With instruments it is the second stage's, as in fixest."""
        return 1 - self._scaled_unexplained / self._scaled_total if self._scaled_total else math.nan

    @property
    def r2_adj(self) -> float:
        df_total = self.n - self.given.design.plan.intercept
        return 1 - (1 - self.r2) * df_total / self.df_resid if self.df_resid else math.nan

    @property
    def r2_within(self) -> float:
        """The share explained of what the absorbed effects leave; NaN if there are none."""
        total = self.sums.within.selected_sums()[0, -1, -1]
        return float(1 - self._scaled_unexplained / total) if total and self.absorbed else math.nan

    @property
    def n_parameters(self) -> float:
        return self.n - self.df_resid + 1

    def residuals(self, rows: Rows, out: Array | None = None) -> Array:
        residuals = super().residuals(rows, out)
        residuals -= self.effect_of(rows)
        return residuals

    def summary_statistics(self) -> list[list[Statistic]]:
        label = "R²" if self.given.design.plan.intercept else "uncentred R²"
        first = [Statistic("n", self.n, "count"), Statistic(label, self.r2, "share")]
        first.append(Statistic("adjusted", self.r2_adj, "share"))
        if self.absorbed:
            first.append(Statistic("within R²", self.r2_within, "share"))
        first.append(Statistic("sigma", self.sigma))
        if math.isnan(f := self.f) or self.is_exact:
            return [first]
        return [
            first,
            [Statistic(f"F({self.df_model:,}, {self.df_tests:,})", f), Statistic("p", self.f_p, "p")],
        ]

    def own_notes(self) -> Iterator[str]:
        yield from super().own_notes()
        if not self.df_resid:
            yield "There are as many coefficients and effects as rows, so the errors cannot be estimated."
        elif self.is_exact:
            yield "The fit is exact: every residual is zero, but for rounding."
        elif not self.absorbed and self.digits < PROMISED_DIGITS:
            yield f"Only {self.digits} digits are sure to hold, because the columns are nearly collinear."

    def document(self) -> dict[str, Any]:
        sums = self.sums._asdict() if self.absorbed else {"given": self.sums.given}
        return {
            "moments": {name: moments_document(own) for name, own in sums.items()},
            **self.effects_document(),
        }

    @classmethod
    def from_document(cls, fields: Fields, design: Design) -> Self:
        fields.require(design.plan.has_parts, "formula", "have absorbed effects or instruments")
        fields.require(bool(design.plan.n_endogenous) == (cls.MODEL != "panel"), "formula", "suit the model")
        names = Sums._fields if design.plan.absorbed else ("given",) * 3
        sums = Sums(
            *(read_moments(fields.part("moments").part(name), joint_design(design)) for name in names)
        )
        fields.require(len({own.selection.names for own in sums}) == 1, "moments", "have the same columns")
        return cls.of(sums, design, cls.read_absorbed(fields, design, sums.within)).with_saved_effects(fields)
