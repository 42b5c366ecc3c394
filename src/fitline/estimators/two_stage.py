"""The results of two-stage least squares, and of its first stages."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fitline.errors import FitlineError, Unsupported
from fitline.estimators.absorbed.result import less_effects
from fitline.estimators.covariance import Covariance
from fitline.estimators.distributions import HypothesisTest, critical_t
from fitline.estimators.instruments import Stages, anderson_rubin
from fitline.estimators.panel_results import PanelResult, Sums
from fitline.estimators.result import Statistic
from fitline.fields import Fields
from fitline.moments.derived import narrowed
from fitline.moments.design import Design
from fitline.moments.levels import listed

if TYPE_CHECKING:
    from fitline.estimators.absorbed.effects import Absorbed

# Staiger and Stock's (1997) rule of thumb for the first stage's F.
WEAK = 10.0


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
    def _scaled_unexplained(self) -> float:
        return self.stages.second_stage_sse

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
