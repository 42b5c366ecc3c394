"""Checks of a least-squares fit's assumptions, each answered in a sentence.

A finding is a problem only if it is both unlikely by chance and large enough to matter, because with enough rows
every assumption fails its test. And with few rows every assumption passes, so then none is called "ok".
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fitline.errors import Unsupported
from fitline.estimators.distributions import chi2_p, f_p, t_p
from fitline.estimators.influence import NormalInfluence
from fitline.estimators.result import Result
from fitline.estimators.solved import SolvedResult
from fitline.formula.inverse import inverse_of
from fitline.inference import advice
from fitline.inference.diagnostics import require_residuals
from fitline.inference.extremes import TiedExtreme, tied_extremes
from fitline.inference.findings import Checks, Finding, Verdict
from fitline.inference.residual_sums import ResidualSums, sum_residuals
from fitline.moments.fitted_rows import FittedRows

UNLIKELY, SUSPICIOUS = 0.01, 0.05
# The smallest effects that matter; docs/inference.md says what each measures.
CURVED_SHARE = 0.01
VARIANCE_SWING = 0.2
CORRELATION = 0.1
SKEWNESS, EXCESS_KURTOSIS = 0.5, 1.0
COOKS_DISTANCE = 1.0
FAR_GAP, CLEAR_GAP = 3.0, 0.75
# The residual degrees of freedom that it takes to fail a test, to pass one of the fitted values, and to pass one
# of the errors' distribution.
DF_TO_FAIL, DF_FOR_FIT, DF_FOR_ERRORS = 2, 8, 18

TOO_FEW = "There are too few rows to tell"


class _Test(NamedTuple):
    name: str
    statistic: float = math.nan
    p: float = math.nan
    effect: float = math.nan


class _Wording(NamedTuple):
    fine: str
    seen: str
    advice: str


def check(results: Result, rows: FittedRows) -> Checks:
    results.required_covariance("A check of the residuals")
    if not isinstance(influence := results.influence(), NormalInfluence):
        raise Unsupported(
            f"A check of the residuals is for least-squares fits, and this is a {results.kind} fit."
        )
    require_residuals(results, "check")
    sums = sum_residuals(results, influence, rows)
    outliers = _outliers(results, sums)
    placeholders = _placeholders(results, tied_extremes(sums.extremes, sums.n, rows))
    curvature, influential = _curvature(results, sums), _influence(results, sums, outliers.flagged)
    normality = _normality(results, sums, outliers.flagged or placeholders.flagged)
    # Outliers that mask each other still bend the residuals, and only then is a robust fit worth its time.
    if influential.verdict == "ok" and (curvature.flagged or normality.flagged or outliers.flagged):
        from fitline.estimators.robust.masking import swayed_by_several

        if found := swayed_by_several(results, rows):
            cooks, message = found
            influential = Finding("influence", "robust fit", cooks, math.nan, cooks, message, "problem")
    variance, autocorrelation = _variance(results, sums), _autocorrelation(results, sums)
    return Checks((curvature, variance, autocorrelation, normality, influential, outliers, placeholders))


def _judged(name: str, test: _Test, words: _Wording, *, matters: bool, df: float, df_to_pass: int) -> Finding:
    evidence = f"{test.name}, " + ("p < 1e-300" if test.p < 1e-300 else f"p = {test.p:.2g}")
    verdict: Verdict
    if df < DF_TO_FAIL or (math.isnan(test.p) and df < DF_FOR_FIT):
        verdict, message = "untested", f"{TOO_FEW}."
    elif math.isnan(test.p):
        verdict, message = "untested", "This cannot be tested for this fit."
    elif matters and test.p < UNLIKELY:
        verdict, message = "problem", f"{words.seen} ({evidence}). {words.advice}"
    elif matters and test.p < SUSPICIOUS:
        verdict, message = "unclear", f"{words.seen} ({evidence}), but that could be chance."
    elif df < df_to_pass:
        verdict, message = "untested", f"{TOO_FEW} ({evidence})."
    elif test.p < SUSPICIOUS:
        verdict, message = "ok", f"{words.seen} ({evidence}), which is too slight to matter."
    else:
        verdict, message = "ok", f"{words.fine} ({evidence})."
    return Finding(
        name, test.name, float(test.statistic), float(test.p), float(test.effect), message, verdict
    )


def _curvature(results: Result, sums: ResidualSums) -> Finding:
    """Ramsey (1969): do the square and the cube of the fitted value explain the residuals?"""
    whole = sums.powers_by_powers
    spreads, axes = np.linalg.eigh(whole - sums.directions_by_powers.T @ sums.directions_by_powers)
    new = spreads > 1e-10 * whole.trace()
    df, df_resid = int(new.sum()), results.df_resid - int(new.sum())
    test = _Test("RESET")
    if df and df_resid > 0:
        share = min(
            float(((axes.T @ sums.powers_by_residual)[new] ** 2 / spreads[new]).sum()) / sums.moments[2], 1.0
        )
        f = share / df / max((1 - share) / df_resid, 1e-300)
        test = _Test("RESET", f, f_p(f, df, df_resid), share)
    words = _Wording(
        "No sign of a curve",
        f"A curve would explain {test.effect:.{0 if test.effect >= 0.1 else 2}%} of what the fit leaves",
        advice.for_curvature(results.design)
        if isinstance(results, SolvedResult)
        else advice.FOR_ANOTHER_SHAPE,
    )
    matters = test.effect >= CURVED_SHARE
    return _judged("curvature", test, words, matters=matters, df=results.df_resid, df_to_pass=DF_FOR_FIT)


def _variance(results: Result, sums: ResidualSums) -> Finding:
    """Koenker's (1981) form of Breusch and Pagan's test: do the predictors explain the squared residuals?"""
    n, _, squares, _, fourths = sums.moments
    design, with_squares = sums.design_by_design, sums.design_by_squares
    centred = design[1:, 1:] - np.outer(design[0, 1:], design[0, 1:]) / n
    spreads, axes = np.linalg.eigh(centred)
    varies = spreads > 1e-10 * design[1:, 1:].trace()
    total, test = fourths - squares * squares / n, _Test("Breusch-Pagan")
    if varies.any() and total > 1e-10 * fourths:
        along = axes.T @ (with_squares[1:] - design[0, 1:] * squares / n)
        explained = float((along[varies] ** 2 / spreads[varies]).sum())
        statistic = n * explained / total
        test = _Test(
            test.name, statistic, chi2_p(statistic, int(varies.sum())), math.sqrt(explained * n) / squares
        )
    is_robust = results.robust is not None
    words = _Wording(
        "The errors' spread looks even",
        f"The errors' variance changes with the predictors, typically by {test.effect:.0%}",
        "The robust errors allow for it, but prediction intervals do not."
        if is_robust
        else advice.for_variance(results.design),
    )
    matters = test.effect >= VARIANCE_SWING
    found = _judged("variance", test, words, matters=matters, df=results.df_resid, df_to_pass=DF_FOR_ERRORS)
    return replace(found, verdict="ok") if is_robust and found.verdict in ("problem", "unclear") else found


def _autocorrelation(results: Result, sums: ResidualSums) -> Finding:
    """Durbin and Watson's (1950) statistic, against its exact mean and its large-sample variance."""
    test = _Test("Durbin-Watson")
    if results.design.counts is None and results.df_resid > 1:
        statistic = sums.residual_steps / sums.moments[2]
        expected = (2 * (sums.n - 1) - sums.direction_steps) / results.df_resid
        z = (statistic - expected) * math.sqrt(results.df_resid + 2) / 2
        test = _Test(test.name, statistic, float(t_p(z, math.inf)), 1 - statistic / 2)
    allowed_for: Verdict | None = None
    remedy = advice.FOR_AUTOCORRELATION
    if results.robust and results.robust.lags:
        allowed_for, remedy = (
            "ok",
            f"The Newey-West errors allow for it, up to lag {results.robust.lags}.",
        )
    elif results.design.clusters:
        allowed_for, remedy = "unclear", "The clustered errors allow for it if neighbours share a cluster."
    words = _Wording(
        "Neighbouring rows' errors look unrelated",
        f"Neighbouring rows' errors are correlated, at about {test.effect:.2g}",
        remedy,
    )
    matters, df = abs(test.effect) >= CORRELATION, results.df_resid
    found = _judged("autocorrelation", test, words, matters=matters, df=df, df_to_pass=DF_FOR_ERRORS)
    return (
        replace(found, verdict=allowed_for)
        if allowed_for and found.verdict in ("problem", "unclear")
        else found
    )


def _normality(results: Result, sums: ResidualSums, has_outlier: bool) -> Finding:
    """Jarque and Bera (1980)."""
    _, mean, m2, m3, m4 = sums.moments / sums.moments[0]
    variance = m2 - mean**2
    skewness = kurtosis = math.nan
    if variance > 1e-10 * m2:
        skewness = (m3 - 3 * mean * m2 + 2 * mean**3) / variance**1.5
        kurtosis = (m4 - 4 * mean * m3 + 6 * mean**2 * m2 - 3 * mean**4) / variance**2 - 3
    statistic = sums.n * (skewness**2 / 6 + kurtosis**2 / 24)
    effect = max(abs(skewness) / SKEWNESS, abs(kurtosis) / EXCESS_KURTOSIS)
    least, greatest = sums.extremes[-2:]
    words = _Wording(
        "The errors look normal",
        f"The errors depart from normal, with skewness {skewness:.2g} and excess kurtosis {kurtosis:.2g}",
        advice.for_normality(
            results.design, is_binary=least.n + greatest.n == sums.n, has_outlier=has_outlier
        ),
    )
    test = _Test("Jarque-Bera", statistic, chi2_p(statistic, 2), effect)
    return _judged(
        "normality", test, words, matters=effect >= 1, df=results.df_resid, df_to_pass=DF_FOR_ERRORS
    )


def _outliers(results: Result, sums: ResidualSums) -> Finding:
    """The largest studentized residual, with Bonferroni's correction (Cook and Weisberg 1982, section 2.2)."""
    t, where = sums.most_outlying
    test = _Test("Bonferroni")
    # A residual that is nearly the whole of the SSE has lost its digits when studentized.
    is_vast = abs(t) > 1e6
    # With two degrees of freedom, round numbers often put all the other rows exactly on a line.
    if where and results.df_resid > (2 if is_vast else 1):
        p = float(t_p(t, results.df_resid - 1)) * (sums.n - sums.pinned.n)
        test = _Test(test.name, t, min(p, 1.0), abs(t))
    size = "over a million in size" if is_vast else f"{t:.3g}"
    others = f" It is the worst of {sums.n_outlying:,} outliers." if sums.n_outlying > 1 else ""
    words = _Wording(
        f"No row stands out: the largest studentized residual is {t:.2g}",
        f"The studentized residual of {where} is {size}",
        f"{others} Check its values, and compare a fit without it, or fit_robust (--robust).".lstrip(),
    )
    return _judged("outliers", test, words, matters=True, df=results.df_resid, df_to_pass=DF_FOR_FIT)


def _influence(results: Result, sums: ResidualSums, has_outlier: bool) -> Finding:
    """Cook (1977)."""
    if sums.pinned.n:
        others = f", as do {sums.pinned.n - 1:,} more" if sums.pinned.n > 1 else ""
        message = (
            f"The fit must pass through {sums.pinned.first}, which alone decides a coefficient (leverage 1){others}. "
            "Nothing can check such a row; gather more like it."
        )
        return Finding("influence", "leverage", 1.0, math.nan, math.inf, message, "problem")
    cooks, where = sums.most_influential
    swayed = f"The fit is swayed by {where}, whose Cook's distance is {cooks:.3g}"
    verdict: Verdict
    if results.df_resid < DF_TO_FAIL:
        verdict, message = "untested", f"{TOO_FEW}."
    elif cooks < COOKS_DISTANCE:
        verdict, message = "ok", f"No single row sways the fit (the largest Cook's distance is {cooks:.2g})."
    elif results.df_resid < DF_FOR_ERRORS and not (has_outlier and where == sums.most_outlying.where):
        verdict, message = "unclear", f"{swayed}. With so few rows, that could be chance."
    else:
        verdict, message = (
            "problem",
            f"{swayed}. Check it, and compare a fit without it, or fit_robust (--robust).",
        )
    return Finding("influence", "Cook's distance", cooks, math.nan, cooks, message, verdict)


def _placeholders(results: Result, ties: list[TiedExtreme]) -> Finding:
    """Do many rows share one far-off value? Together they pull the fit so near that none of them is an outlier."""
    variables, name, test = results.design.variables, "placeholders", "tied extremes"
    judged = [
        (tie, _placeholder_verdict(tie, is_response=tie.variable == len(variables) - 1)) for tie in ties
    ]
    found = [(tie, verdict) for tie, verdict in judged if verdict != "ok"]
    if not found:
        return Finding(name, test, 0.0, math.nan, 0.0, "No far-off value is shared by several rows.", "ok")
    found.sort(key=lambda pair: (pair[1] != "problem", -pair[0].gap))
    tie, verdict = found[0]
    variable, values = variables[tie.variable], np.array([tie.value, tie.nearest, tie.farthest])
    label = variable.text
    if (inverse := inverse_of(variable)) is not None:
        label, values = variable.columns[0], inverse(values)
    others = list(
        dict.fromkeys(
            repr(variables[other.variable].text) for other, _ in found if other.variable != tie.variable
        )
    )
    is_date = results.design.is_date(variable)
    value, least, most = (
        str(np.datetime64(math.floor(value), "D")) if is_date else f"{value:g}"
        for value in (values[0], *sorted(values[1:]))
    )
    message = (
        f"{label!r} is {value} in {tie.n:,} rows, and otherwise from {least} to {most}. "
        'If that stands for "no value", mark it as missing.'
    )
    if others:
        message += f" Look also at {', '.join(others[:5])}{' and others' if others[5:] else ''}."
    return Finding(name, test, float(tie.n), math.nan, tie.gap, message, verdict)


def _placeholder_verdict(tie: TiedExtreme, *, is_response: bool) -> Verdict:
    # A predictor may be set at a few levels, such as doses of 1, 10 and 100, where a wide gap is by design.
    is_measured = tie.n_nearest <= max(1, tie.n_rest / 20)
    is_remote = abs(tie.value - tie.nearest) > 12 * abs(tie.nearest - tie.farthest)
    if tie.gap >= FAR_GAP and (is_response or is_measured or is_remote):
        return "problem"
    if tie.gap >= CLEAR_GAP and is_measured and tie.n >= 5 * tie.n_nearest:
        return "problem" if tie.value < 0 <= tie.nearest else "unclear"
    return "ok"
