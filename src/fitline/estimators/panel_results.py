"""The results of least squares with absorbed effects or instruments."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from fitline.errors import FitlineError, Unsupported
from fitline.estimators.absorbed.result import AbsorbingResult, less_effects
from fitline.estimators.covariance import Covariance
from fitline.estimators.distributions import HypothesisTest, critical_t
from fitline.estimators.instruments import Stages, anderson_rubin
from fitline.estimators.linear import SquaresResult
from fitline.estimators.result import Result, Statistic
from fitline.fields import Fields
from fitline.kernels.vector import Array
from fitline.moments.derived import narrowed
from fitline.moments.design import Design
from fitline.moments.levels import listed
from fitline.moments.rows import Rows
from fitline.moments.saved import moments_document, read_moments
from fitline.moments.solution import PROMISED_DIGITS, Solution
from fitline.moments.summary import Moments
from fitline.sources import Source

if TYPE_CHECKING:
    from fitline.estimators.absorbed.effects import Absorbed

# Staiger and Stock's (1997) rule of thumb for the first stage's F.
WEAK = 10.0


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

    @property
    def kind(self) -> str:
        return "fixed-effects"

    @property
    def columns(self) -> Sequence[int]:
        """The solution's, among those of `sums`."""
        return [*range(len(self.solution.selection.names)), len(self.sums.given.exponents) - 1]

    def refitted(self, source: Source, design: Design) -> Result:
        from fitline.estimators.panel import estimate

        return estimate(source, self.given_design(design)).result

    @cached_property
    def _scaled_total(self) -> float:
        return float(Solution(self.sums.pooled).centred_lengths[-1] ** 2)

    @property
    def r2(self) -> float:
        """With any absorbed effects. Instruments do not make it as large as it can be, and it may be negative."""
        return 1 - self.solution.scaled_sse / self._scaled_total if self._scaled_total else math.nan

    @property
    def r2_within(self) -> float:
        """The share explained of what the absorbed effects leave; NaN if there are none."""
        total = self.sums.within.selected_sums()[0, -1, -1]
        return float(1 - self.solution.scaled_sse / total) if total and self.absorbed else math.nan

    @property
    def n_parameters(self) -> float:
        return self.n - self.df_resid + 1

    def residuals(self, rows: Rows, out: Array | None = None) -> Array:
        residuals = super().residuals(rows, out)
        residuals -= self.effect_of(rows)
        return residuals

    def summary_statistics(self) -> list[list[Statistic]]:
        first = [Statistic("n", self.n, "count"), Statistic("R²", self.r2, "share")]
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


@dataclass(eq=False, kw_only=True)
class FirstStageResult(PanelResult):
    """Its F test is that of the excluded instruments."""

    n_included: int

    @property
    def kind(self) -> str:
        return "first-stage"

    @property
    def df_model(self) -> int:
        return self.solution.rank - self.n_included

    @property
    def f(self) -> float:
        axes, effects = (
            np.eye(self.solution.rank)[:, self.n_included :],
            self.solution.effects[self.n_included :],
        )
        return self.required_covariance("A test").wald(axes, effects) / self.df_model

    def own_notes(self) -> Iterator[str]:
        yield "This is a first stage, so its F tests only the excluded instruments."
        yield from super().own_notes()

    def document(self) -> dict[str, Any]:
        raise Unsupported("A first stage is saved with its whole fit. Save that.")


@dataclass(eq=False, kw_only=True)
class TwoStageResult(PanelResult):
    MODEL = "two-stage"
    STATISTICS = (*PanelResult.STATISTICS, "first_stage_f")

    stages: Stages
    # The robust covariance of each first stage; then, if there is only one, that of the reduced form.
    stages_robust: tuple[Covariance, ...] = ()

    @classmethod
    def of(cls, sums: Sums, design: Design, absorbed: Absorbed | None) -> Self:
        design = replace(sums.given.design, plan=design.plan)
        stages = Stages(less_effects(sums.within, absorbed), design)
        return cls(
            stages.solution, given=narrowed(sums.given, design), sums=sums, absorbed=absorbed, stages=stages
        )

    @property
    def kind(self) -> str:
        return "two-stage least-squares"

    @property
    def loglik(self) -> float:
        """NaN, as no likelihood is maximised."""
        return math.nan

    def nested_statistic(self, smaller: Self) -> None:  # type: ignore[override]
        return None

    def keeping(self, columns: Sequence[int]) -> Self:
        return self

    @cached_property
    def first_stages(self) -> list[FirstStageResult]:
        """One for each endogenous column."""
        stages, found = self.stages, []
        for place, column in enumerate(stages.endogenous):
            sums = Sums(*(stages.of_first_stage(own, column) for own in self.sums))
            first = FirstStageResult(
                stages.first_stage(column),
                given=sums.given,
                sums=sums,
                absorbed=self.absorbed,
                n_included=stages.n_included,
            )
            found.append(first.with_robust(self.stages_robust[place]) if self.stages_robust else first)
        return found

    @property
    def endogenous(self) -> list[str]:
        return [self.stages.names[column] for column in self.stages.endogenous]

    def first_stage_of(self, name: str | None) -> FirstStageResult:
        if name is None and len(self.endogenous) == 1:
            return self.first_stages[0]
        if name not in self.endogenous:
            raise FitlineError(
                f"Name the first stage to give. The endogenous terms are: {listed(self.endogenous)}."
            )
        return self.first_stages[self.endogenous.index(name)]

    @property
    def first_stage_f(self) -> dict[str, float]:
        """For each endogenous term, the F of the excluded instruments, by the fit's own covariance."""
        return {name: first.f for name, first in zip(self.endogenous, self.first_stages, strict=True)}

    @property
    def wu_hausman(self) -> HypothesisTest:
        """A small p says that ordinary least squares would be biased. It assumes classical errors."""
        return self.stages.wu_hausman()

    @property
    def sargan(self) -> HypothesisTest:
        """A small p says that the instruments disagree. It assumes classical errors, and needs one to spare."""
        return self.stages.sargan(self.n)

    def anderson_rubin(self, level: float = 0.95) -> list[tuple[float, float]]:
        """The endogenous coefficient's confidence set, which holds however weak the instruments are.

        It is a list of intervals (lower, upper). They may be unbounded, and there may be none.
        """
        if len(self.endogenous) != 1:
            raise Unsupported("The Anderson-Rubin interval is for a fit with one endogenous term.")
        critical_t(level, 1)  # which checks the level
        _, effects, classical = self.stages.reduced_form()
        changes = anderson_rubin(effects, self.stages_robust[-1] if self.stages_robust else classical, level)
        solution, (column,) = self.solution, self.stages.endogenous
        ends = solution.coef[column] + np.ldexp(changes, solution.exponents[-1] - solution.exponents[column])
        return [(lower, upper) for lower, upper in ends.tolist()]

    def summary_statistics(self) -> list[list[Statistic]]:
        lines = super().summary_statistics()
        for name, first in zip(self.endogenous, self.first_stages, strict=True):
            label = f"first-stage F({first.df_model}, {first.df_tests:,}) for {name}"
            lines.append([Statistic(label, first.f), Statistic("p", first.f_p, "p")])
        hausman, sargan = self.wu_hausman, self.sargan
        tests = {
            f"Wu-Hausman F({hausman.df}, {hausman.df_resid:,})": hausman,
            f"Sargan χ²({sargan.df})": sargan,
        }
        return lines + [
            [Statistic(label, test.statistic), Statistic("p", test.p, "p")]
            for label, test in tests.items()
            if not math.isnan(test.statistic)
        ]

    def warnings(self) -> Iterator[str]:
        yield from super().warnings()
        if idle := self.stages.idle:
            yield f"As an instrument, {listed(idle)} adds nothing to the other columns, and was left out."

    def own_notes(self) -> Iterator[str]:
        if self.endogenous:
            verb = "is" if len(self.endogenous) == 1 else "are"
            yield f"{listed(self.endogenous)} {verb} instrumented by {listed(self.stages.instruments)}."
            yield from self._weakness()
        if self.robust:
            yield "The Wu-Hausman and Sargan tests assume classical errors."
        yield from super().own_notes()

    def _weakness(self) -> Iterator[str]:
        if weak := [name for name, f in self.first_stage_f.items() if f < WEAK]:
            reason = f"the first-stage F is below {WEAK:g} for {listed(weak)}"
        elif len(self.endogenous) > 1 and (joint := self.stages.cragg_donald()) < WEAK:
            reason = f"they hardly tell the endogenous terms apart (Cragg-Donald F = {joint:.3g})"
        else:
            return
        yield f"The instruments are weak: {reason}. The estimates may be biased, and their intervals too narrow."
        if len(self.endogenous) == 1:
            ranges = " and ".join(f"{lower:.4g} to {upper:.4g}" for lower, upper in self.anderson_rubin())
            yield (
                f"The Anderson-Rubin 95% interval for {self.endogenous[0]!r}, which allows for that, is "
                f"{ranges or 'empty: no value agrees with all the instruments'}."
            )

    def document(self) -> dict[str, Any]:
        return super().document() | {"stages": [robust.document() for robust in self.stages_robust]}

    @classmethod
    def from_document(cls, fields: Fields, design: Design) -> Self:
        result, parts = super().from_document(fields, design), fields.parts("stages")
        stages = result.stages
        sizes = [stages.first.rank] * len(stages.endogenous) + [2 * stages.n_excluded] * (
            len(stages.endogenous) == 1
        )
        fields.require(
            len(parts) == len(sizes) * fields.has("covariance"), "stages", "have each stage's covariance"
        )
        return replace(result, stages_robust=tuple(map(Covariance.read, parts, sizes)))
