"""Tables of the analysis of variance, or of deviance: a test of each term."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.covariance import Covariance
from fitline.estimators.glm.result import GlmResult
from fitline.estimators.linear import require_least_squares
from fitline.estimators.result import Result
from fitline.formula import Plan, Term
from fitline.formula.coding import shiftable
from fitline.inference.hypotheses import HypothesisTest
from fitline.kernels.vector import Array
from fitline.moments import aliasing
from fitline.moments.solution import Solution, scaled_up


def anova(result: Result, kind: Literal[1, 2]) -> dict[str, list[str] | list[float]]:
    """Each term tested after the earlier ones (1), or after all that do not contain it (2)."""
    if kind not in (1, 2):
        raise FitlineError(f"type must be 1 (sequential) or 2, not {kind!r}.")
    covariance = result.required_covariance("An ANOVA table")
    if isinstance(result, GlmResult):
        return _wald_table(result, kind) if result.robust else _deviance_table(result, kind)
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


def _deviance_table(result: GlmResult, kind: Literal[1, 2]) -> dict[str, list[Any]]:
    """R's `anova.glm` and `car::Anova`: each term's likelihood ratio, or its F where there is a dispersion."""
    result.require_likelihood("An analysis of deviance")
    if (source := result.source) is None:
        raise FitlineError(
            "An analysis of deviance fits the rows again, and this fit no longer has them. See test()."
        )
    result.rows().fold(lambda _: None, lambda *_: None)  # which refuses rows that have changed
    design, known = result.design, result.with_known_parameter()
    plan = design.plan

    @cache
    def without(labels: frozenset[str]) -> tuple[float, float]:
        """The deviance and its degrees of freedom. The variables are all still read, so the rows stay the same."""
        terms = tuple(term for term in plan.terms if term.label not in labels)
        if len(terms) == plan.intercept:
            return result.null_deviance, result.n - plan.intercept
        fit = known.refitted(source, replace(design, plan=_with_terms(plan, terms))) if labels else result
        return fit.deviance, fit.df_resid

    by_term = dict(columns_by_term(result))
    rows: list[tuple[Any, ...]] = []
    for place, (label, columns) in enumerate(by_term.items()):
        others = frozenset(list(by_term)[place + 1 :])
        if kind == 2:
            others = frozenset(result.terms[j].label for j in aliasing.containing(result.terms, columns)) - {
                label
            }
        (before, df_before), (after, df_after) = without(others | {label}), without(others)
        df = int(df_before - df_after)
        gain = max(before - after, 0.0) if df else 0.0
        tested = HypothesisTest.of(
            label, gain / result.scale if result.scale else math.nan, df, result.df_tests
        )
        rows.append((label, df, gain, int(df_after), after, tested.statistic, tested.p))
    df, deviance = int(result.df_resid), result.deviance
    rows.append(("Residuals", df, deviance, df, deviance, math.nan, math.nan))
    names = ("name", "df", "deviance", "df_resid", "resid_deviance", "f", "p")
    idle = {"df_resid", "resid_deviance"} if kind == 2 else set()
    if math.isinf(result.df_tests):
        idle.add("f")
    return {
        name: list(column)
        for name, column in zip(names, zip(*rows, strict=True), strict=True)
        if name not in idle
    }


def _with_terms(plan: Plan, terms: tuple[Term, ...]) -> Plan:
    """The plan with only these terms. A variable may then have lost a term that let it be centred."""
    return replace(plan, terms=terms, shiftable=shiftable(terms, len(plan.variables)), predictor_columns=())


def _wald_table(result: GlmResult, kind: Literal[1, 2]) -> dict[str, list[Any]]:
    """Robust errors leave the deviance as it was, so they call for Wald tests."""
    covariance = result.required_covariance("An ANOVA table")
    added_by = _after_the_earlier if kind == 1 else _after_the_others
    tests = []
    for label, columns in columns_by_term(result):
        df, (chi_squared,) = added_by(result.solution, columns, (covariance,))
        tests.append(HypothesisTest.of(label, chi_squared, df, covariance.df))
    return {"name": [test.hypothesis for test in tests]} | {
        name: [getattr(test, name) for test in tests] for name in ("df", "f", "p")
    }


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
