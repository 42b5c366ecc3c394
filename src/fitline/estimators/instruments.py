"""Two-stage least squares (Theil 1953), and the tests of its instruments, from the moments of all the columns.

Those are, in order: the exogenous columns, the endogenous ones, the excluded instruments and the response.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from fitline.errors import DataError
from fitline.estimators.covariance import Covariance
from fitline.estimators.distributions import HypothesisTest
from fitline.formula import Expression, Term
from fitline.formula.parts import first_stage_text
from fitline.kernels import matrices
from fitline.kernels.vector import Array
from fitline.moments.derived import narrowed, selected_error_bounds, unshifting, with_response, with_sums
from fitline.moments.design import Design
from fitline.moments.levels import listed
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments
from fitline.sources import Kind

# A first stage's residuals that are below this share of their column, or of each other, are rounding error.
NO_RESIDUAL = 1e-10


class Stages:
    """Combinations of the columns are double-double, with a row for each."""

    def __init__(self, joint: Moments, design: Design) -> None:
        self.joint, self._sums = joint, joint.selected_sums()
        self._second = narrowed(joint, design)
        selection, size = self._second.selection, len(joint.exponents)
        n_own, is_endogenous = (
            len(selection.names),
            design.plan.terms[-design.plan.n_endogenous :].__contains__,
        )
        self.names = joint.selection.names
        self.ordinary = Solution(self._second)
        self._n_exogenous = n_own - sum(map(is_endogenous, selection.terms))
        self.second_columns = [*range(n_own), size - 1]
        self._first_columns = [*range(self._n_exogenous), *range(n_own, size)]
        # One that is collinear with earlier terms has no coefficient, and needs no instrument.
        self.endogenous = [j for j in range(self._n_exogenous, n_own) if self.ordinary.independent[j]]

        self.first = first = self.first_stage(n_own - 1)
        self.first_directions = self._spread(first.directions, self._first_columns)
        self.n_included = int(np.count_nonzero(first.independent[: self._n_exogenous]))
        self.n_excluded = first.rank - self.n_included
        offered = list(zip(self.names[n_own:], first.independent[self._n_exogenous :], strict=True))
        self.instruments = [name for name, adds in offered if adds]
        self.idle = [name for name, adds in offered if not adds]
        # What the instruments leave of each column.
        targets, self._unexplained = [*range(self._n_exogenous, n_own), size - 1], np.zeros((2, size, size))
        self._unexplained[:, targets] = self._less_first_stage(matrices.widened(np.eye(size)[targets]))
        self.solution = self._second_stage()
        self._require_identified()

    def _spread(self, combinations: Array, columns: Sequence[int]) -> Array:
        spread = np.zeros((*combinations.shape[:2], len(self._sums[0])))
        spread[:, :, columns] = combinations
        return spread

    def _along(self, rows: Array, directions: Array, lengths: Array) -> Array:
        """The length of each combination (down) along each direction (across)."""
        products = matrices.product(matrices.product(rows, self._sums), directions.transpose(0, 2, 1))
        return products[0] / lengths  # type: ignore[no-any-return]

    def _less(self, rows: Array, directions: Array, lengths: Array) -> Array:
        for _ in range(2):  # because the multipliers are only floats
            multipliers = matrices.widened(-self._along(rows, directions, lengths) / lengths)
            rows = matrices.added(rows, matrices.product(multipliers, directions))
        return rows

    def _less_first_stage(self, rows: Array) -> Array:
        return self._less(rows, self.first_directions, self.first.lengths)

    def first_stage(self, column: int) -> Solution:
        """The fit of an endogenous column to the exogenous ones and the instruments."""
        return Solution(self.of_first_stage(self.joint, column))

    def of_first_stage(self, joint: Moments, column: int) -> Moments:
        terms = joint.selection.terms
        own = tuple(dict.fromkeys(terms[j] for j in self._first_columns[:-1]))
        design = _first_stage_design(joint.design, own, terms[column], self.names[column])
        return narrowed(with_response(joint, column), design)

    def _second_stage(self) -> Solution:
        """Least squares on the first stage's fitted columns, but with the residuals of the columns themselves."""
        own, unexplained = self.second_columns, self._unexplained[:, self.second_columns]
        lost, error_bounds = matrices.congruent(unexplained, self._sums), selected_error_bounds(self.joint)
        sums, error_bounds = (
            matrices.added(self._second.selected_sums(), -lost),
            error_bounds[own] + np.abs(unexplained[0]) @ error_bounds,
        )
        # The response keeps its own sum of squares here, so that no solve takes this for an exact fit.
        sums[:, -1, -1] = self._sums[:, -1, -1]
        residual = Solution(with_sums(self._second, sums, error_bounds)).combinations([len(own) - 1])
        change = matrices.added(matrices.congruent(residual, lost), -lost[:, -1:, -1:])
        sums[:, -1:, -1:] = matrices.added(sums[:, -1:, -1:], change)
        return Solution(with_sums(self._second, sums, error_bounds))

    def _require_identified(self) -> None:
        if (self.solution.independent == self.ordinary.independent).all():
            return
        names = listed([self.names[j] for j in self.endogenous])
        if self.n_excluded >= len(self.endogenous):
            raise DataError(
                f"The instruments explain too little of {names} to give each its own coefficient. Each needs an "
                "instrument that moves it apart from the other terms."
            )
        others = (
            "the other terms and the fixed effects" if self.joint.design.plan.absorbed else "the other terms"
        )
        raise DataError(
            f"There are too few instruments: {self.n_excluded} for {len(self.endogenous)} endogenous column(s), "
            f"{names}."
            + (f" {listed(self.idle)} cannot count, being collinear with {others}." if self.idle else "")
        )

    @cached_property
    def residual(self) -> Array:
        return self._spread(self.solution.combinations([len(self.second_columns) - 1]), self.second_columns)

    @cached_property
    def second_directions(self) -> Array:
        """The solution's directions, as combinations of the instruments."""
        directions = self._spread(self.solution.directions, self.second_columns)
        return matrices.added(directions, -matrices.product(directions, self._unexplained))

    def first_residual(self, column: int) -> Array:
        """Of the column as it was given, which is what its first stage is fitted to."""
        return self._less_first_stage(matrices.widened(unshifting(self.joint)[[column]]))

    def _excluded_effects(self, rows: Array) -> Array:
        return self._along(rows, self.first_directions, self.first.lengths)[:, self.n_included :]

    @cached_property
    def _endogenous_rows(self) -> Array:
        return matrices.widened(np.eye(len(self._sums[0]))[self.endogenous])

    @cached_property
    def second_stage_sse(self) -> float:
        """Of the response on the fitted columns: what the instruments leave, plus their part of the residuals."""
        left = matrices.congruent(self._unexplained[:, -1:], self._sums)[0, 0, 0]
        return max(float(left), 0.0) + float((self._excluded_effects(self.residual) ** 2).sum())

    def sargan(self, n: int) -> HypothesisTest:
        """Sargan (1958): n times the share of the residuals that the instruments explain."""
        df, sse = self.n_excluded - len(self.endogenous), self.solution.scaled_sse
        statistic = (
            n * float((self._excluded_effects(self.residual) ** 2).sum()) / sse if df and sse else math.nan
        )
        return HypothesisTest.of("The instruments agree (Sargan)", statistic, df, math.inf)

    def wu_hausman(self) -> HypothesisTest:
        """Wu (1973) and Hausman (1978): what the first stage's residuals add to ordinary least squares."""
        ordinary, own = self.ordinary, self.second_columns
        added = self._less(
            self._unexplained[:, self.endogenous], self._spread(ordinary.directions, own), ordinary.lengths
        )
        rows = np.concatenate([added, self._spread(ordinary.combinations([len(own) - 1]), own)], axis=1)
        sums = matrices.congruent(rows, self._sums)[0]
        lengths = np.sqrt(np.abs(sums.diagonal()[:-1]))
        lengths[lengths <= NO_RESIDUAL * ordinary.centred_lengths[self.endogenous]] = np.inf
        variances, axes = np.linalg.eigh(sums[:-1, :-1] / np.outer(lengths, lengths))
        kept = variances > NO_RESIDUAL
        explained = float(((sums[-1, :-1] / lengths @ axes[:, kept]) ** 2 / variances[kept]).sum())
        df = int(np.count_nonzero(kept))
        left, df_resid = ordinary.scaled_sse - explained, ordinary.df_resid - df
        statistic = explained * df_resid / left if left > 0 < df_resid else math.nan
        return HypothesisTest.of("The terms are exogenous (Wu-Hausman)", statistic, df, df_resid)

    def cragg_donald(self) -> float:
        """Cragg and Donald (1993): the classical F of the worst-explained mix of the endogenous columns."""
        effects = self._excluded_effects(self._endogenous_rows)
        unexplained = matrices.congruent(self._unexplained[:, self.endogenous], self._sums)[0]
        inverse = np.linalg.inv(np.linalg.qr(effects.T, "r"))
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(
                self.first.df_resid
                / self.n_excluded
                / np.linalg.eigvalsh(inverse.T @ unexplained @ inverse)[-1]
            )

    def reduced_form(self) -> tuple[Array, Array, Covariance]:
        """Of the residual and of the one endogenous column: what the instruments leave, and their effects.

        Those are along the excluded directions, and their classical covariance comes last.
        """
        rows = np.concatenate([self.residual, self._endogenous_rows], axis=1)
        left = self._less_first_stage(rows)
        sums, df = matrices.congruent(left, self._sums)[0], self.first.df_resid
        classical = Covariance(
            "classical", np.kron(sums / df if df else sums * np.nan, np.eye(self.n_excluded)), df
        )
        return left, self._excluded_effects(rows), classical


def anderson_rubin(effects: Array, covariance: Covariance, level: float) -> list[tuple[float, float]]:
    """The changes to the coefficient that leave residuals which the instruments do not explain.

    Anderson and Rubin (1949). `effects` are those of the residual and of the endogenous column. The set's ends
    are where a quadratic in matrices is singular, so they are eigenvalues.
    """
    from scipy import linalg, special

    count = effects.shape[1]
    blocks = (
        np.broadcast_to(covariance.matrix, (2 * count, 2 * count)).reshape(2, count, 2, count).swapaxes(1, 2)
    )
    critical = count * special.fdtri(count, covariance.df, level)
    sizes = np.sqrt(np.einsum("iijj->i", blocks) + (effects**2).sum(axis=1))
    if not (np.isfinite(critical) and (sizes > 0).all()):
        return [(math.nan, math.nan)]
    blocks, effects = blocks / np.outer(sizes, sizes)[:, :, None, None], effects / sizes[:, None]
    forms = critical * blocks - np.einsum("ai,bj->abij", effects, effects)
    constant, linear, square = forms[0, 0], -forms[0, 1] - forms[1, 0], forms[1, 1]
    zero, one = np.zeros((count, count)), np.eye(count)
    roots = linalg.eigvals(
        np.block([[zero, one], [-constant, -linear]]), np.block([[one, zero], [zero, square]])
    )
    ends = [-math.inf, *np.sort(roots[np.isfinite(roots) & (roots.imag == 0)].real).tolist(), math.inf]
    found: list[tuple[float, float]] = []
    for lower, upper in pairwise(ends):
        inside = math.tan((math.atan(lower) + math.atan(upper)) / 2)
        if np.linalg.eigvalsh(constant + inside * linear + inside**2 * square)[0] > 0:
            found.append((found.pop()[0] if found and found[-1][1] == lower else lower, upper))
    return [(lower * sizes[0] / sizes[1], upper * sizes[0] / sizes[1]) for lower, upper in found]


def _first_stage_design(joint: Design, terms: Sequence[Term], term: Term, name: str) -> Design:
    """The exogenous terms and the instruments, with only the inputs that they use."""
    plan, is_plain = joint.plan, not term.factors and [power for _, power in term.powers] == [1]
    response = plan.variables[term.powers[0][0]] if is_plain else Expression.of_column(name)
    variables = sorted({variable for own in terms for variable, _ in own.powers})
    factors = sorted({factor for own in terms for factor, _ in own.factors})
    renumbered = (
        replace(
            own,
            powers=tuple((variables.index(variable), power) for variable, power in own.powers),
            factors=tuple((factors.index(factor), contrast) for factor, contrast in own.factors),
        )
        for own in terms
    )
    plan = replace(
        plan,
        text=first_stage_text(plan, response.source),
        response=response,
        variables=tuple(plan.variables[variable] for variable in variables),
        factors=tuple(plan.factors[factor] for factor in factors),
        terms=tuple(renumbered),
        shiftable=tuple(plan.shiftable[variable] for variable in variables),
        n_endogenous=0,
    )
    predictors = (*(column for used in plan.inputs for column in used.columns), *joint.absorbed_columns)
    columns: dict[str, Kind] = {**dict.fromkeys(response.columns, "number"), **joint.kind_of}
    plan = replace(plan, columns=tuple(columns), predictor_columns=tuple(dict.fromkeys(predictors)))
    return replace(joint, plan=plan, kinds=tuple(columns.values()))
