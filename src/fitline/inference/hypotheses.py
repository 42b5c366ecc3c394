"""Wald tests of linear hypotheses, and the ANOVA tables that are made of them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fitline.errors import FitlineError
from fitline.formula import Term, parse_hypothesis
from fitline.inference.distributions import f_p
from fitline.inference.estimates import Covariance, Estimates
from fitline.inference.zero_variance import least_variance
from fitline.kernels.vector import Array
from fitline.moments import aliasing
from fitline.moments.levels import listed
from fitline.moments.solution import Solution, scaled_up

# A covariance whose eigenvalues span more than this cannot test that many things at once.
SINGULAR = 1e-12


@dataclass(frozen=True)
class HypothesisTest:
    """An F test, or a chi-squared test where `df_resid` is infinite."""

    hypothesis: str
    statistic: float
    df: int
    df_resid: float
    p: float

    @staticmethod
    def of(hypothesis: str, chi_squared: float, df: int, df_resid: float) -> HypothesisTest:
        f = chi_squared / df if df else math.nan
        return HypothesisTest(
            hypothesis, chi_squared if math.isinf(df_resid) else f, df, df_resid, f_p(f, df, df_resid)
        )

    @property
    def f(self) -> float:
        return self.statistic / self.df if math.isinf(self.df_resid) else self.statistic

    def __str__(self) -> str:
        name = f"χ²({self.df})" if math.isinf(self.df_resid) else f"F({self.df}, {self.df_resid:g})"
        p = "p < 1e-300" if self.p < 1e-300 else f"p = {self.p:.4g}"
        return f"{self.hypothesis}: {name} = {self.statistic:.5g}, {p}"


def require_covariance(estimates: Estimates, what: str) -> None:
    if estimates.covariance.label == "ridge":
        raise FitlineError(
            f"{what} does not hold for a ridge fit, whose coefficients are biased. Fit without ridge=."
        )


def test(estimates: Estimates, hypothesis: str) -> HypothesisTest:
    if not isinstance(hypothesis, str):
        raise FitlineError(
            f'A hypothesis is one text, such as "a = b, c = 0", not a {type(hypothesis).__name__}.'
        )
    require_covariance(estimates, "A test")
    solution = estimates.solution
    contrasts, targets = parse_hypothesis(hypothesis, estimates.names)
    if (unknown := contrasts.any(axis=0) & ~solution.kept).any():
        names = [estimates.names[column] for column in np.flatnonzero(unknown)]
        raise FitlineError(f"{listed(names)} has no coefficient to test, because it is collinear.")
    gaps = contrasts @ np.nan_to_num(estimates.coef) - targets
    loadings = solution.unscaled(solution.loadings) @ contrasts.T
    statistic = contrast_statistic(solution, estimates.covariance, loadings, gaps)
    return HypothesisTest.of(hypothesis, statistic, len(gaps), estimates.covariance.df)


def contrast_statistic(solution: Solution, covariance: Covariance, loadings: Array, gaps: Array) -> float:
    """The chi-squared statistic of some contrasts; NaN if any mix of them has a variance of zero."""
    return wald(covariance, loadings, gaps, least_variance(solution, covariance.spread))


def wald(covariance: Covariance, loadings: Array, gaps: Array, least: float = 0.0) -> float:
    """gaps' (L' M L)⁻¹ gaps. With L = QR it needs only Q' M Q, which keeps L's condition from being squared."""
    if not len(gaps):
        return 0.0
    sizes = np.abs(loadings).max(axis=0)
    axes, triangle = np.linalg.qr(loadings / sizes)
    values = np.linalg.solve(triangle.T, gaps / sizes)
    return _quadratic_form(axes.T @ covariance.times(axes), values, least)


def _quadratic_form(covariance: Array, values: Array, least: float) -> float:
    """NaN if some combination of the values has no variance: `least` or less."""
    if not len(values) or not np.isfinite(covariance).all():
        return math.nan
    if not (covariance.any() or least):  # an exact fit
        return math.inf if values.any() else math.nan
    variances, axes = np.linalg.eigh(covariance)
    if variances[0] <= max(SINGULAR * variances[-1], least):
        return math.nan
    return float(((axes.T @ values) ** 2 / variances).sum())


def effects_statistic(
    estimates: Estimates, directions: Sequence[int], covariance: Covariance | None = None
) -> float:
    """The chi-squared statistic for the effects along some directions being zero."""
    solution, covariance = estimates.solution, covariance or estimates.covariance
    spread = covariance.times(np.eye(solution.rank)[:, directions])[directions]
    return _quadratic_form(spread, solution.effects[directions], least_variance(solution, covariance.spread))


def anova(estimates: Estimates, kind: Literal[1, 2]) -> dict[str, list[str] | list[float]]:
    """Each term tested after the earlier ones (1), or after all that do not contain it (2)."""
    if kind not in (1, 2):
        raise FitlineError(f"type must be 1 (sequential) or 2, not {kind!r}.")
    require_covariance(estimates, "An ANOVA table")
    solution, covariance = estimates.solution, estimates.covariance
    unit = Covariance("unit", 1.0, covariance.df)
    added_by = _after_the_earlier if kind == 1 else _after_the_others
    rows = []
    for label, columns in _columns_by_label(estimates):
        df, (squares, chi_squared) = added_by(estimates, columns, (unit, covariance))
        tested = HypothesisTest.of(label, chi_squared, df, covariance.df)
        rows.append((label, df, squares if df else 0.0, tested.f, tested.p))
    rows.append(("Residuals", int(solution.df_resid), solution.scaled_sse, math.nan, math.nan))
    names, dfs, scaled, fs, ps = map(list, zip(*rows, strict=True))
    sums = [scaled_up(value, 2 * solution.residual_exponent) for value in scaled]
    means = [value / df if df else math.nan for value, df in zip(sums, dfs, strict=True)]
    return {"name": names, "df": dfs, "sum_sq": sums, "mean_sq": means, "f": fs, "p": ps}


def kept_terms(estimates: Estimates) -> list[Term]:
    """The term of each column that has a coefficient."""
    solution = estimates.solution
    return [term for term, kept in zip(solution.selection.terms, solution.kept, strict=True) if kept]


def _columns_by_label(estimates: Estimates) -> Iterator[tuple[str, list[int]]]:
    plan = estimates.design.plan
    columns: dict[str, list[int]] = {term.label: [] for term in plan.terms}
    for column, term in enumerate(estimates.solution.selection.terms):
        columns[term.label].append(column)
    yield from list(columns.items())[plan.intercept :]


def _after_the_earlier(
    estimates: Estimates, own: Sequence[int], covariances: Sequence[Covariance]
) -> tuple[int, list[float]]:
    """The degrees of freedom that some columns add, and their chi-squared statistic under each covariance."""
    columns = np.flatnonzero(estimates.solution.independent)
    directions = np.flatnonzero(np.isin(columns, own)).tolist()
    return len(directions), [effects_statistic(estimates, directions, each) for each in covariances]


def _after_the_others(
    estimates: Estimates, own: Sequence[int], covariances: Sequence[Covariance]
) -> tuple[int, list[float]]:
    """What a term adds to the statistic of the interactions that contain it (Fox and Weisberg 2019).

    Only what can be estimated is tested, so a term that the others span has no degrees of freedom.
    """
    solution = estimates.solution
    containing, coef = aliasing.containing(solution.selection.terms, own), np.nan_to_num(solution.scaled_coef)

    def tested(columns: list[int]) -> tuple[int, Array]:
        contrasts = aliasing.estimable_contrasts(solution.dependencies, columns)[columns]
        loadings, gaps = solution.loadings[:, columns] @ contrasts, coef[columns] @ contrasts
        return len(gaps), np.array(
            [contrast_statistic(solution, each, loadings, gaps) for each in covariances]
        )

    (df, both), (df_containing, alone) = tested(sorted({*containing, *own})), tested(containing)
    with np.errstate(invalid="ignore"):  # an exact fit's statistics are infinite
        return df - df_containing, np.maximum(both - alone, 0.0).tolist()
