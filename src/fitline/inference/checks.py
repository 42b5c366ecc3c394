"""Checks of a least-squares fit's assumptions, each answered in a sentence.

A finding counts only if it is both unlikely by chance and large enough to matter, because with enough rows
every assumption fails its test.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitline.errors import FitlineError
from fitline.inference.distributions import chi2_p, f_p, t_p
from fitline.inference.fitted_rows import FittedRows
from fitline.inference.hypotheses import require_covariance
from fitline.inference.linear import LinearResults
from fitline.inference.residual_sums import ResidualSums, sum_residuals

if TYPE_CHECKING:
    import polars as pl

UNLIKELY = 0.01
# The smallest effects that matter; docs/inference.md says what each measures.
CURVED_SHARE = 0.01
VARIANCE_SWING = 0.2
CORRELATION = 0.1
SKEWNESS, EXCESS_KURTOSIS = 0.5, 1.0
COOKS_DISTANCE = 1.0


class _Test(NamedTuple):
    statistic: float = math.nan
    p: float = math.nan
    effect: float = math.nan


@dataclass(frozen=True)
class Finding:
    name: str
    test: str
    statistic: float
    p: float
    effect: float
    flagged: bool
    message: str

    @property
    def mark(self) -> str:
        return "!!" if self.flagged else "--" if math.isnan(self.statistic) else "ok"


@dataclass(frozen=True)
class Checks:
    findings: tuple[Finding, ...]

    @property
    def flagged(self) -> list[str]:
        """The names of the checks that found a problem."""
        return [finding.name for finding in self.findings if finding.flagged]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __getitem__(self, name: str) -> Finding:
        return {finding.name: finding for finding in self.findings}[name]

    def table(self) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame(list(map(astuple, self.findings)), list(Finding.__annotations__), orient="row")

    def __repr__(self) -> str:
        return "\n".join(f"{f.mark} {f.name}: {f.message}" for f in self.findings)


def check(results: LinearResults, rows: FittedRows) -> Checks:
    require_covariance(results, "A check of the residuals")
    if not results.sigma > 0:
        raise FitlineError("The fit is exact, so there are no residuals to check.")
    sums = sum_residuals(results, rows)
    checks = (_curvature, _variance, _autocorrelation, _normality, _influence)
    return Checks(tuple(one(results, sums) for one in checks))


def _finding(
    name: str, test: str, result: _Test, matters: bool, fine: str, problem: str, advice: str
) -> Finding:
    evidence = f"{test}, " + ("p < 1e-300" if result.p < 1e-300 else f"p = {result.p:.2g}")
    flagged = result.p < UNLIKELY and matters
    if math.isnan(result.p):
        message = "This cannot be tested for this fit."
    elif flagged:
        message = f"{problem} ({evidence}). {advice}"
    elif result.p < UNLIKELY:
        message = f"{problem} ({evidence}), which is too slight to matter."
    else:
        message = f"{fine} ({evidence})."
    statistic, p, effect = map(float, result)
    return Finding(name, test, statistic, p, effect, bool(flagged), message)


def _curvature(results: LinearResults, sums: ResidualSums) -> Finding:
    """Ramsey (1969): do the square and the cube of the fitted value explain the residuals?"""
    whole = sums.powers_by_powers
    spreads, axes = np.linalg.eigh(whole - sums.directions_by_powers.T @ sums.directions_by_powers)
    new = spreads > 1e-10 * whole.trace()
    df, df_resid = int(new.sum()), results.df_resid - int(new.sum())
    result = _Test()
    if df and df_resid > 0:
        share = min(
            float(((axes.T @ sums.powers_by_residual)[new] ** 2 / spreads[new]).sum()) / sums.moments[2], 1.0
        )
        f = share / df / max((1 - share) / df_resid, 1e-300)
        result = _Test(f, f_p(f, df, df_resid), share)
    problem = (
        f"A curve would explain {result.effect:.{0 if result.effect >= 0.1 else 2}%} of what the fit leaves"
    )
    advice = "Add a squared term, or transform a column."
    return _finding(
        "curvature", "RESET", result, result.effect >= CURVED_SHARE, "No sign of a curve", problem, advice
    )


def _variance(results: LinearResults, sums: ResidualSums) -> Finding:
    """Koenker's (1981) form of Breusch and Pagan's test: do the predictors explain the squared residuals?"""
    n, _, squares, _, fourths = sums.moments
    design, with_squares = sums.design_by_design, sums.design_by_squares
    centred = design[1:, 1:] - np.outer(design[0, 1:], design[0, 1:]) / n
    spreads, axes = np.linalg.eigh(centred)
    varies = spreads > 1e-10 * design[1:, 1:].trace()
    total, result = fourths - squares * squares / n, _Test()
    if varies.any() and total > 1e-10 * fourths:
        along = axes.T @ (with_squares[1:] - design[0, 1:] * squares / n)
        explained = float((along[varies] ** 2 / spreads[varies]).sum())
        statistic = n * explained / total
        result = _Test(statistic, chi2_p(statistic, int(varies.sum())), math.sqrt(explained * n) / squares)
    problem = f"The errors' variance changes with the predictors, typically by {result.effect:.0%}"
    robust = results.chosen_covariance is not None
    advice = "The robust errors allow for it." if robust else 'Use cov="HC3" (--cov HC3), or weights.'
    matters = result.effect >= VARIANCE_SWING
    return _finding(
        "variance", "Breusch-Pagan", result, matters, "The errors' spread looks even", problem, advice
    )


def _autocorrelation(results: LinearResults, sums: ResidualSums) -> Finding:
    """Durbin and Watson's (1950) statistic, against its exact mean and its large-sample variance."""
    result = _Test()
    if results.design.counts is None and results.df_resid > 1:
        statistic = sums.residual_steps / sums.moments[2]
        expected = (2 * (sums.n - 1) - sums.direction_steps) / results.df_resid
        z = (statistic - expected) * math.sqrt(results.df_resid + 2) / 2
        result = _Test(statistic, float(t_p(z, math.inf)), 1 - statistic / 2)
    problem = f"Neighbouring rows' errors are correlated, at about {result.effect:.2g}"
    advice = (
        'If the rows are in time order, use cov="HAC" (--cov HAC); if sorted by a predictor, suspect a curve.'
    )
    fine, matters = "Neighbouring rows' errors look unrelated", abs(result.effect) >= CORRELATION
    return _finding("autocorrelation", "Durbin-Watson", result, matters, fine, problem, advice)


def _normality(results: LinearResults, sums: ResidualSums) -> Finding:
    """Jarque and Bera (1980)."""
    _, mean, m2, m3, m4 = sums.moments / sums.moments[0]
    variance = m2 - mean**2
    skewness = kurtosis = math.nan
    if variance > 1e-10 * m2:
        skewness = (m3 - 3 * mean * m2 + 2 * mean**3) / variance**1.5
        kurtosis = (m4 - 4 * mean * m3 + 6 * mean**2 * m2 - 3 * mean**4) / variance**2 - 3
    statistic = sums.n * (skewness**2 / 6 + kurtosis**2 / 24)
    effect = max(abs(skewness) / SKEWNESS, abs(kurtosis) / EXCESS_KURTOSIS)
    problem = f"The errors are not normal: skewness {skewness:.2g}, excess kurtosis {kurtosis:.2g}"
    advice = "Prediction intervals will be off; look for outliers, or transform the response."
    result = _Test(statistic, chi2_p(statistic, 2), effect)
    return _finding(
        "normality", "Jarque-Bera", result, effect >= 1, "The errors look normal", problem, advice
    )


def _influence(results: LinearResults, sums: ResidualSums) -> Finding:
    cooks, where = sums.most_influential
    if sums.n_pinned:
        others = f", as do {sums.n_pinned - 1:,} more" if sums.n_pinned > 1 else ""
        message = (
            f"The fit must pass through {sums.first_pinned}, which alone decides a coefficient (leverage 1){others}. "
            "Nothing can check such a row; gather more like it."
        )
        return Finding("influence", "leverage", 1.0, math.nan, math.inf, True, message)
    flagged = cooks >= COOKS_DISTANCE
    message = f"No single row sways the fit (the largest Cook's distance is {cooks:.2g})."
    if flagged:
        message = f"The fit is swayed by {where} (Cook's distance {cooks:.2g}). Check it, and compare a fit without it."
    return Finding("influence", "Cook's distance", cooks, math.nan, cooks, flagged, message)
