"""The `Result` of any model that ends in a weighted least-squares solve of the formula's own columns."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fitline.estimators.covariance import Covariance
from fitline.estimators.exported import GradientTrees
from fitline.estimators.notes import collinear_warnings
from fitline.estimators.result import Result
from fitline.estimators.ridge import Penalty, RidgeSolution
from fitline.estimators.scores import LeastSquaresScores, Scores
from fitline.fields import Fields
from fitline.formula.export.tree import Tree
from fitline.kernels import matrices
from fitline.kernels.vector import Array
from fitline.moments import projection
from fitline.moments.design import Design
from fitline.moments.projection import Combination, Projection
from fitline.moments.rows import Rows
from fitline.moments.saved import moments_document, read_moments
from fitline.moments.solution import PROMISED_DIGITS, Solution, scaled_up
from fitline.moments.summary import Moments
from fitline.moments.trees import column_trees, fitted_tree


@dataclass(eq=False)
class SolvedResult(Result):
    """The covariance's parameters are the scaled effects along the solution's orthonormal directions."""

    IS_LINEAR_IN_TERMS = True

    solution: Solution

    @property
    def data(self) -> Moments:
        return self.solution.moments

    @property
    def names(self) -> list[str]:
        return list(self.solution.selection.names)

    @property
    def coef(self) -> Array:
        return self.solution.coef

    @property
    def df_resid(self) -> float:
        return self.solution.df_resid

    @property
    def digits(self) -> int:
        return self.solution.digits

    @property
    def ridge(self) -> float:
        """The ridge penalty, or 0."""
        return self.solution.penalty if isinstance(self.solution, RidgeSolution) else 0.0

    @property
    def asked_ridge(self) -> Penalty:
        return self.solution.asked if isinstance(self.solution, RidgeSolution) else 0.0

    @property
    def has_full_rank(self) -> bool:
        return self.solution.rank == len(self.solution.selection.names)

    @cached_property
    def loadings(self) -> Array:
        return self.solution.unscaled(self.solution.loadings)

    def keeping(self, columns: Sequence[int]) -> Self:
        return replace(self, solution=self.solution.keeping(columns))

    def scores(self) -> Scores:
        return LeastSquaresScores(self.solution)

    def with_robust(self, robust: Covariance) -> Self:
        return super().with_robust(replace(robust, blind=self.own_cluster_directions()))

    def own_cluster_directions(self) -> Array | None:
        """A factor that is also the clusters has one cluster to each level, which shows no variance."""
        plan, clusters = self.solution.moments.design.plan, self.design.clusters
        own = [
            column
            for column, term in enumerate(self.solution.selection.terms if len(clusters) == 1 else ())
            if len(term.factors) == 1
            and not term.powers
            and plan.factors[term.factors[0][0]].expression.column in clusters
        ]
        columns = [j for j in [0] * plan.intercept + own if self.solution.kept[j]]
        return np.linalg.qr(self.solution.columns_along_directions()[:, columns]).Q if own else None

    @cached_property
    def _fitted(self) -> Projection:
        return Projection(self.solution, projection.fitted(self.solution))

    def linear_predictor(self, rows: Rows, out: Array | None = None) -> Array:
        return filled(self._fitted, rows, out)

    def prediction_tree(self) -> Tree:
        return fitted_tree(self.solution)

    def predictor_of_matrix(self, x: Array) -> Array | None:
        out = self._fitted.of_matrix(x) if self.has_full_rank else None
        return None if out is None else out[0]

    @cached_property
    def _gradient(self) -> Projection:
        solution = self.solution
        return Projection(solution, Combination(solution.directions, self._unit / solution.lengths))

    @property
    def _unit(self) -> float:
        return scaled_up(1.0, int(self.solution.exponents[-1]))

    def gradient(self, rows: Rows) -> Array:
        return self._gradient(rows)

    def gradient_trees(self) -> GradientTrees:
        solution = self.solution
        matrix = solution.directions[0, :, :-1] * (self._unit / solution.lengths)[:, None]
        return GradientTrees(fitted_tree(solution), column_trees(solution.moments), matrix)

    @cached_property
    def _fitted_and_variance(self) -> Projection | None:
        """Gives both in one pass. None if some rows' variances may be unknown, which takes the gradient to see."""
        solution, covariance = self.solution, self.required_covariance("An interval")
        if not isinstance(covariance.matrix, np.ndarray):
            parts = Combination(solution.directions, np.sqrt(covariance.matrix) / solution.lengths)
        else:
            variances, axes = np.linalg.eigh(covariance.matrix)
            if variances[0] < covariance.floor or covariance.blind is not None:
                return None
            turned = matrices.product(matrices.widened(axes.T / solution.lengths), solution.directions)
            parts = Combination(turned, np.sqrt(variances))
        return Projection(solution, projection.fitted(solution), squared=parts)

    def predictor_and_stderr(self, rows: Rows) -> tuple[Array, Array]:
        if self._fitted_and_variance is None:
            return super().predictor_and_stderr(rows)
        predictor, variance = self._fitted_and_variance(rows)
        return predictor, np.sqrt(variance, out=variance) * self._unit

    @cached_property
    def _departures(self) -> Projection:
        return Projection(self.solution, squared=projection.departures(self.solution))

    def not_estimable(self, rows: Rows) -> Array | None:
        """The rows whose prediction would depend on which collinear column was left out."""
        return None if self.has_full_rank else self._departures(rows)[0] > 1

    @property
    def shown_digits(self) -> int:
        """Four, and more where terms far larger than the response's spread cancel, as with years or timestamps."""
        solution = self.solution
        with np.errstate(all="ignore"):
            parts = np.nansum(np.abs(solution.scaled_coef) * solution.raw_lengths[:-1])
            cancelling = parts / solution.centred_lengths[-1]
        if not 100 < cancelling < math.inf:
            return 4
        return min(3 + int(math.log10(cancelling)), PROMISED_DIGITS + 2)

    def warnings(self) -> Iterator[str]:
        if self.design.plan.factors:
            yield from super().warnings()
        if not self.has_full_rank:
            yield from collinear_warnings(self.solution)

    def own_notes(self) -> Iterator[str]:
        if not self.has_full_rank:
            yield "A new row is predicted as NaN if its prediction would depend on which column was left out."
        if isinstance(self.solution, RidgeSolution):
            yield self.solution.note()

    def document(self) -> dict[str, Any]:
        solution, ridge = self.solution, None
        if isinstance(solution, RidgeSolution):
            ridge = solution.document()
        return {"ridge": ridge, "moments": moments_document(solution.moments)}


def read_solution(fields: Fields, design: Design, prefix: str = "") -> Solution:
    """From what `SolvedResult.document` wrote. It leaves out the collinear columns that the saved fit did."""
    moments = read_moments(fields.part("moments"), design)
    if fields.has("ridge"):
        return RidgeSolution.from_document(fields.part("ridge"), moments)
    stored = fields.part("coefficients")
    return Solution(
        moments,
        left_out=[j for j, name in enumerate(moments.selection.names) if not stored.has(prefix + name)],
    )


def filled(project: Projection, rows: Rows, out: Array | None) -> Array:
    """A projection's one value for each row."""
    out = np.empty(rows.n_rows) if out is None else out
    project.fill(rows, out[None], 0)
    return out
