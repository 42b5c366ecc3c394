"""What absorbed effects change in a model's result."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from fitline.errors import Unsupported
from fitline.estimators.covariance import Covariance
from fitline.estimators.notes import level_warnings
from fitline.estimators.scores import Scores
from fitline.estimators.solved import SolvedResult
from fitline.fields import Fields
from fitline.formula import Term
from fitline.formula.export.tree import Tree
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.levels import LISTED, listed
from fitline.moments.rows import Rows
from fitline.moments.summary import Moments
from fitline.sources import Source

if TYPE_CHECKING:
    import polars as pl

    from fitline.estimators.absorbed.effects import Absorbed, Effects

T = TypeVar("T")

ABSORBED_DIGITS = 10
# Of a demeaned column, as a share of its length.
COLUMN_ERROR = 1e-15


@dataclass(eq=False, kw_only=True)
class AbsorbingResult(SolvedResult):
    """With `absorbed`, the solution's constant stands for the effects, and is hidden."""

    given: Moments  # of the rows as they were given
    absorbed: Absorbed | None = None
    level_effects: Effects | None = None

    @property
    def data(self) -> Moments:
        return self.given

    @property
    def _hidden(self) -> int:
        return int(self.absorbed is not None)

    @cached_property
    def design(self) -> Design:
        design = self.given.design
        plan = replace(design.plan, terms=design.plan.terms[1:], intercept=False)
        return design if self.absorbed is None else replace(design, plan=plan)

    @property
    def names(self) -> list[str]:
        return super().names[self._hidden :]

    @property
    def terms(self) -> Sequence[Term]:
        return super().terms[self._hidden :]

    @property
    def coef(self) -> Array:
        return super().coef[self._hidden :]

    @cached_property
    def loadings(self) -> Array:
        return self.solution.unscaled(self.solution.loadings)[:, self._hidden :]

    @property
    def intercept(self) -> float:
        if self.absorbed is not None:
            raise Unsupported("The absorbed effects take the place of the intercept. See fixed_effects().")
        return super().intercept

    @property
    def n(self) -> int:
        return self.solution.moments.tally.n + (0 if self.absorbed is None else self.absorbed.rank - 1)

    @property
    def n_singletons(self) -> int:
        """The rows left out for being alone in a level."""
        return 0 if self.absorbed is None else self.absorbed.n_singletons

    @property
    def cluster_correction(self) -> float:
        nested = 0 if self.absorbed is None else self.absorbed.rank - self.absorbed.cluster_rank
        return (self.n - 1) / (self.df_resid + nested)

    @cached_property
    def digits(self) -> int:
        """With absorbed effects, what the columns' cancelling leaves of their own digits."""
        solution = self.solution
        if self.absorbed is None:
            return solution.digits
        parts = np.abs(solution.directions[0]) @ solution.centred_lengths / solution.lengths
        return min(ABSORBED_DIGITS, max(int(-math.log10(COLUMN_ERROR * parts.max())), 0))

    def scores(self) -> Scores:
        raise self.unsupported("A row's score")

    def keeping(self, columns: Sequence[int]) -> Self:
        return super().keeping([column + self._hidden for column in columns])

    def fixed_effects(self) -> pl.DataFrame:
        """A row for each absorbed level: `factor`, `level` and `effect`.

        The first factor's effects hold the intercept, and each other factor's are measured from its first level.
        """
        return self._effects.table(self.design)

    @property
    def _effects(self) -> Effects:
        if self.absorbed is None:
            raise Unsupported("This fit absorbs no effects. Name them after a bar, as in 'y ~ x | firm'.")
        if self.level_effects is None:
            raise Unsupported(
                "A first stage does not keep its absorbed effects. Fit it as a model of its own."
            )
        return self.level_effects

    def effect_of(self, rows: Rows) -> Array | float:
        return 0.0 if self.absorbed is None else self._effects.of_rows(rows)

    def linear_predictor(self, rows: Rows, out: Array | None = None) -> Array:
        predictor = super().linear_predictor(rows, out)
        predictor += self.effect_of(rows)
        return predictor

    def not_estimable(self, rows: Rows) -> Array | None:
        if self.absorbed is None:
            return super().not_estimable(rows)
        return self._effects.not_estimable(rows, self.solution)

    def rows(self, other: Source | None = None, *, weighted: bool = True) -> FittedRows:
        rows = super().rows(other, weighted=weighted)
        if (
            self.absorbed is None
            or other is not None
            or not (self.absorbed.n_singletons or self.absorbed.n_separated)
        ):
            return rows
        return _KeptRows(rows.source, rows.moments, checked=True, is_dropped=self.not_estimable)

    def prediction_tree(self) -> Tree:
        if self.absorbed is None:
            return super().prediction_tree()
        sizes = self.absorbed.sizes
        is_connected = self.absorbed.rank == sum(sizes) - len(sizes) + 1
        return self._effects.tree(self.solution, checked=not (is_connected and self.has_full_rank))

    @cached_property
    def covariance(self) -> Covariance | None:
        """It cannot see the variance of the effects, so whatever moves with the constant has none to give."""
        own = super().covariance
        if own is None or self.absorbed is None or own.blind is not None:
            return own
        return replace(own, blind=np.eye(self.solution.rank, 1))

    def predictor_and_stderr(self, rows: Rows) -> tuple[Array, Array]:
        if self.absorbed is not None:
            raise Unsupported(
                "Absorbed effects have no standard errors, so predictions have no intervals. For those, give "
                "the factors as C(...) terms."
            )
        return super().predictor_and_stderr(rows)

    @property
    def unlisted_terms(self) -> list[str]:
        return [f"effect({':'.join(columns)})" for columns in self.design.plan.absorbed]

    @property
    def baselines(self) -> list[str]:
        """The columns with no coefficient that their interactions' others are measured from."""
        solution = self.solution
        selection, lost = solution.selection, np.flatnonzero(~solution.kept).tolist()
        return [
            selection.names[j]
            for j in lost
            if self.absorbed
            and selection.n_baselines[j]
            and solution.centred_lengths[j]
            and len(selection.terms[j].name_parts) > 1
        ]

    def warnings(self) -> Iterator[str]:
        if self.absorbed is None:
            yield from super().warnings()
            return
        yield from level_warnings(self.design, self.levels)
        solution, names, baselines = self.solution, self.solution.selection.names, self.baselines
        lost = [j for j in np.flatnonzero(~solution.kept).tolist() if names[j] not in baselines]
        if taken := [names[j] for j in lost if not solution.centred_lengths[j]]:
            its = "its coefficient is" if len(taken) == 1 else "their coefficients are"
            yield f"The fixed effects absorb {listed(taken)}, so {its} NaN."
        collinear = [j for j in lost if solution.centred_lengths[j]]
        for j in collinear[:LISTED]:
            causes = listed(solution.dependency(j))
            yield f"{names[j]!r} is collinear with {causes} and the fixed effects, so its coefficient is NaN."
        if rest := collinear[LISTED:]:
            yield f"So are those of {listed([names[j] for j in rest])}."

    def own_notes(self) -> Iterator[str]:
        if self.absorbed is not None:
            yield from self.absorbed.notes(self.design)
            if baselines := self.baselines:
                yield f"The other levels are measured from {listed(baselines)}, which has no coefficient."
            if self.digits < ABSORBED_DIGITS:
                yield f"Only {self.digits} digits are sure to hold, because the columns are nearly collinear."
        yield from super().own_notes()

    def given_design(self, design: Design) -> Design:
        """A design to fit again: this one has lost its constant, which the estimator needs."""
        return replace(design, plan=self.given.design.plan) if design.plan is self.design.plan else design

    def effects_document(self) -> dict[str, Any]:
        return {"absorbed": self.absorbed.document() | self._effects.document()} if self.absorbed else {}

    @staticmethod
    def read_absorbed(fields: Fields, design: Design, within: Moments) -> Absorbed | None:
        if not design.plan.absorbed:
            return None
        from fitline.estimators.absorbed.effects import Absorbed

        absorbed = Absorbed.read(fields.part("absorbed"), design)
        fields.require(
            absorbed.cluster_rank <= absorbed.rank <= within.tally.n_rows, "absorbed", "suit the rows"
        )
        return absorbed

    def with_saved_effects(self, fields: Fields) -> Self:
        if self.absorbed is None:
            return self
        from fitline.estimators.absorbed.effects import Effects

        return replace(
            self, level_effects=Effects.read(fields.part("absorbed"), self.absorbed.sizes, self.solution)
        )


@dataclass(frozen=True, kw_only=True)
class _KeptRows(FittedRows):
    """Its measures pass over the rows that the fit dropped."""

    is_dropped: Callable[[Rows], Any]

    def fold(self, measure: Callable[[Rows], T], join: Callable[[T, T], T], most: int | None = None) -> T:
        is_dropped = self.is_dropped
        return super().fold(
            lambda rows: measure(replace(rows, codes=[*rows.codes, -is_dropped(rows).view(np.int8)])),
            join,
            most,
        )


def less_effects(within: Moments, absorbed: Absorbed | None) -> Moments:
    """Without the degrees of freedom that the effects take. The constant stands for one of them."""
    tally, taken = within.tally, 0 if absorbed is None else absorbed.rank - 1
    return replace(within, tally=tally._replace(n_rows=tally.n_rows - taken, n=tally.n - taken))


R = TypeVar("R", bound=AbsorbingResult)


class Estimated(NamedTuple, Generic[R]):
    result: R
    table: Source  # has all the formula's columns, less any effects
    summed: Moments  # of that table
