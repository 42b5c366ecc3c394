"""A least-squares fit."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Literal, Unpack

from fitline.errors import FitlineError
from fitline.estimators import least_squares
from fitline.estimators.ridge import RidgeSolution
from fitline.inference import diagnostics, hypotheses
from fitline.inference.checks import Checks, check
from fitline.inference.estimates import Covariance
from fitline.inference.linear import DegreeTrial, LinearResults
from fitline.kernels.vector import Array
from fitline.models import new_rows
from fitline.models.display import Displays, own_rows
from fitline.models.line import LineVerbs
from fitline.moments import merging, projection
from fitline.moments.projection import Projection
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments
from fitline.sources import ReadOptions, Source, from_arrays, with_columns

if TYPE_CHECKING:
    import polars as pl


class LinearFit(LineVerbs, Displays, LinearResults):
    MODEL = "linear"

    def __init__(
        self,
        solution: Solution,
        source: Source | None = None,
        named: bool = True,
        covariance: Covariance | None = None,
        degree_trials: tuple[DegreeTrial, ...] = (),
    ) -> None:
        fields = self.__dict__
        fields["solution"], fields["named"], fields["degree_trials"] = solution, named, degree_trials
        fields["source"] = source if source is not None and source.rereadable else None
        fields["chosen_covariance"] = solution.covariance() if type(solution) is RidgeSolution else covariance

    @classmethod
    def of_arrays(cls, solution: Solution, x: Any, y: Any, weights: Any) -> LinearFit:
        """A plain fit whose source is opened only if its rows are ever asked for."""
        fit = object.__new__(cls)
        fit.__dict__.update(solution=solution, named=False, _arrays=(x, y, weights))
        return fit

    @cached_property
    def source(self) -> Source | None:  # type: ignore[override]
        x, y, weights = self.__dict__["_arrays"]
        return with_columns(from_arrays(x, y), dict.fromkeys(self.design.weight_columns, weights))

    def residuals(self, data: Any = None) -> Array:
        """The response less the fitted value, for each row given; NaN for one with a missing value."""
        project = Projection(self.solution, projection.residual(self.solution))
        return self.rows(data, weighted=False).per_row(1, project.fill)[0]  # type: ignore[no-any-return]

    def diagnostics(self, data: Any = None) -> Any:
        """For each row: `fitted`, `residual`, `leverage`, `standardized`, `studentized` and `cooks`."""
        rows = self.rows(data)
        return rows.source.table(diagnostics.diagnostics(self, rows), per_row=True)

    def check(self, data: Any = None) -> Checks:
        """Look for curvature, unequal variance, autocorrelation, non-normal errors and influential rows."""
        return check(self, own_rows(self, data) or self.rows())

    def anova(self, type: Literal[1, 2] = 1) -> pl.DataFrame:
        """An F test of each term: after the earlier ones (type 1), or after all that do not contain it (2)."""
        import polars as pl

        return pl.DataFrame(hypotheses.anova(self, type))

    def update(
        self,
        more: Any,
        y: Any = None,
        *,
        weights: Any = None,
        counts: Any = None,
        **options: Unpack[ReadOptions],
    ) -> LinearFit:
        """The fit of the rows so far and these too: a table, or predictors and `y`."""
        self._require_mergeable("updated")
        design = self.design
        source = new_rows.rows_of(design, self.named, more, y, **options)
        for option, name, values in (("weights", design.weights, weights), ("counts", design.counts, counts)):
            if name is None and values is not None:
                raise FitlineError(f"The fit has no {option}, so the new rows cannot have any.")
            if name is not None and values is not None:
                source = new_rows.with_column(source, name, values)
            elif name == f"({option})":
                raise FitlineError(f"The fit has {option}, so the new rows need {option}= too.")
        return self._continued(least_squares.extended(self.solution.moments, source, design))

    def _require_mergeable(self, verb: str) -> None:
        if self.degree_trials or (self.chosen_covariance and not self.ridge):
            reason = 'degree="auto"' if self.degree_trials else "robust errors"
            raise FitlineError(
                f"A fit with {reason} needs all its rows at once, so it cannot be {verb}. Fit again."
            )

    def _continued(self, moments: Moments) -> LinearFit:
        ridge = self.solution.asked if isinstance(self.solution, RidgeSolution) else 0.0
        return LinearFit(least_squares.solve(moments, ridge=ridge), named=self.named)


def merge(fits: Iterable[LinearFit]) -> LinearFit:
    """The fit of all the rows of several fits of one model."""
    if not isinstance(fits, Iterable):
        raise FitlineError("merge takes a list of fits, as in merge([m1, m2]).")
    fits = list(fits)
    if not fits:
        raise FitlineError("merge needs at least one fit.")
    for fit in fits:
        if not isinstance(fit, LinearFit):
            raise FitlineError(
                f"Only least-squares fits can be merged, not a {type(fit).__name__}. Fit all the rows."
            )
        fit._require_mergeable("merged")
        if _model_of(fit) != _model_of(fits[0]):
            raise FitlineError(
                f"Only fits of one model can be merged, not {_model_of(fits[0])} and {_model_of(fit)}."
            )
    first = fits[0]
    return first._continued(
        reduce(merging.merge, (replace(f.solution.moments, design=first.design) for f in fits))
    )


def _model_of(fit: LinearFit) -> str:
    design, solution = fit.design, fit.solution
    parts = [repr(fit.formula)]
    parts += [f"{factor.name!r} as categories" for factor in design.plan.factors]
    parts += [f"{name!r} as dates" for name, kind in design.kind_of.items() if kind == "date"]
    parts += [option for option in ("weights", "counts") if getattr(design, option) is not None]
    parts += [f"ridge={solution.asked!r}"] if isinstance(solution, RidgeSolution) else []
    return " with ".join(parts)
