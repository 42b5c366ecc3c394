"""ANOVA tables: a test of each term."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.covariance import Covariance
from fitline.estimators.linear import require_least_squares
from fitline.estimators.result import Result
from fitline.inference.hypotheses import HypothesisTest
from fitline.kernels.vector import Array
from fitline.moments import aliasing
from fitline.moments.solution import Solution, scaled_up


def anova(result: Result, kind: Literal[1, 2]) -> dict[str, list[str] | list[float]]:
    """Each term tested after the earlier ones (1), or after all that do not contain it (2)."""
    if kind not in (1, 2):
        raise FitlineError(f"type must be 1 (sequential) or 2, not {kind!r}.")
    covariance = result.required_covariance("An ANOVA table")
    solution = require_least_squares(result, "An ANOVA table").solution
    unit = Covariance("unit", 1.0, covariance.df)
    added_by = _after_the_earlier if kind == 1 else _after_the_others
    rows = []
    for label, columns in columns_by_term(result):
        df, (squares, chi_squared) = added_by(solution, columns, (unit, covariance))
        tested = HypothesisTest.of(label, chi_squared, df, covariance.df)
        rows.append((label, df, squares if df else 0.0, tested.f, tested.p))
    rows.append(("Residuals", int(solution.df_resid), solution.scaled_sse, math.nan, math.nan))
    names, dfs, scaled, fs, ps = map(list, zip(*rows, strict=True))
    sums = [scaled_up(value, 2 * solution.residual_exponent) for value in scaled]
    means = [value / df if df else math.nan for value, df in zip(sums, dfs, strict=True)]
    return {"name": names, "df": dfs, "sum_sq": sums, "mean_sq": means, "f": fs, "p": ps}


def columns_by_term(result: Result) -> Iterator[tuple[str, list[int]]]:
    """Each term but the intercept, with its coefficients' places."""
    plan = result.design.plan
    columns: dict[str, list[int]] = {term.label: [] for term in plan.terms}
    for column, term in enumerate(result.terms):
        columns[term.label].append(column)
    yield from list(columns.items())[plan.intercept :]


def _after_the_earlier(
    solution: Solution, own: Sequence[int], covariances: Sequence[Covariance]
) -> tuple[int, list[float]]:
    """The degrees of freedom that some columns add, and their chi-squared statistic under each covariance."""
    directions = np.flatnonzero(np.isin(np.flatnonzero(solution.independent), own))
    loadings, effects = np.eye(solution.rank)[:, directions], solution.effects[directions]
    return len(directions), [each.wald(loadings, effects) for each in covariances]


def _after_the_others(
    solution: Solution, own: Sequence[int], covariances: Sequence[Covariance]
) -> tuple[int, list[float]]:
    """What a term adds to the statistic of the interactions that contain it (Fox and Weisberg 2019).

    Only what can be estimated is tested, so a term that the others span has no degrees of freedom.
    """
    containing, coef = aliasing.containing(solution.selection.terms, own), np.nan_to_num(solution.scaled_coef)

    def tested(columns: list[int]) -> tuple[int, Array]:
        contrasts = aliasing.estimable_contrasts(solution.dependencies, columns)[columns]
        loadings, gaps = solution.loadings[:, columns] @ contrasts, coef[columns] @ contrasts
        return len(gaps), np.array([each.wald(loadings, gaps) for each in covariances])

    (df, both), (df_containing, alone) = tested(sorted({*containing, *own})), tested(containing)
    with np.errstate(invalid="ignore"):  # an exact fit's statistics are infinite
        return df - df_containing, np.maximum(both - alone, 0.0).tolist()
