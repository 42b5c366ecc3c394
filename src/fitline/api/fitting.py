"""Fitting one model, and comparing two."""

from __future__ import annotations

from typing import Any, Literal, Unpack

from fitline.api.model_frame import open_model
from fitline.api.short import short_fit
from fitline.errors import FitlineError, checked_flag, warn
from fitline.estimators.degree import choose_degree
from fitline.estimators.glm.logistic import logistic
from fitline.estimators.least_squares import least_squares
from fitline.estimators.ridge import Penalty, check_penalty
from fitline.inference import comparison
from fitline.inference.hypotheses import HypothesisTest
from fitline.inference.linear import DegreeTrial
from fitline.inference.notes import warnings_of
from fitline.inference.robust import CovKind, Sandwich
from fitline.models.fit import Fit
from fitline.models.linear import LinearFit
from fitline.models.logistic import LogisticFit
from fitline.moments.design import Design, Missing
from fitline.moments.solution import Solution
from fitline.sources import ReadOptions, Source

_PLAIN: tuple[Any, ...] = (1, True, "drop", 0.0, {})


def fit(
    x: Any,
    y: Any = None,
    *,
    data: Any = None,
    degree: int | Literal["auto"] = 1,
    intercept: bool = True,
    weights: Any = None,
    counts: Any = None,
    missing: Missing = "drop",
    ridge: Penalty = 0.0,
    cov: CovKind | None = None,
    lags: int | None = None,
    cluster: Any = None,
    **options: Unpack[ReadOptions],
) -> LinearFit:
    """Fit by least squares: `fit(x, y)` with arrays, or `fit(formula, data)` with a table or a file.

    >>> fit([1, 2, 3, 4], [3, 5, 7, 10]).slope
    2.3
    >>> fit("y ~ 0 + x", {"x": [1, 2], "y": [2, 4]}).names
    ['x']

    Args:
        degree: Fit each numeric predictor's powers up to this; "auto" chooses by leave-one-out error.
        intercept: False fits through the origin.
        weights: Each row's 1/variance, as values or a column's name. A row with weight 0 counts for nothing.
        counts: How many observations each row stands for, likewise.
        missing: Whether a row with a missing value is dropped and counted, or refused.
        ridge: A penalty on the squared coefficients; "auto" chooses by generalised cross-validation.
        cov: Robust standard errors: "HC0" to "HC3" for unequal variance, or "HAC" (Newey-West) with `lags`.
        cluster: One or two columns by which to cluster the standard errors.
        options: How to read the data: `sheet`, `sep`, `decimal`, `dates`, `first_year`, `summary_rows`,
            `encoding`, `header`, `scheduler`.
    """
    if data is counts is cluster is None:
        is_plain = (
            type(degree) is int
            and type(ridge) is float
            and (degree, intercept, missing, ridge, options) == _PLAIN
        )
        if is_plain and (short := short_fit(x, y, weights)) is not None:
            return short if cov is None and lags is None else _with_robust_errors(short, cov, lags)
    automatic = isinstance(degree, str) and degree == "auto"
    source, design = open_model(
        x, y, data, degree=1 if automatic else degree, intercept=intercept,  # type: ignore[arg-type]
        weights=weights, counts=counts, cluster=cluster, missing=missing, **options,
    )  # fmt: skip
    sandwich = _sandwich(cov, lags, ridge, design, source)
    trials: tuple[DegreeTrial, ...] = ()
    if not automatic:
        solution = least_squares(source, design, ridge)
    elif ridge:
        raise FitlineError('Choose degree="auto" or ridge=, not both.')
    else:
        solution, trials = choose_degree(source, design)
    _warn_of_lost_terms(solution)
    covariance = sandwich.covariance(solution, source) if sandwich else None
    return LinearFit(solution, source, source.named, covariance, trials)


def fit_logistic(
    x: Any,
    y: Any = None,
    *,
    data: Any = None,
    degree: int = 1,
    intercept: bool = True,
    weights: Any = None,
    counts: Any = None,
    missing: Missing = "drop",
    ridge: float = 0.0,
    firth: bool = False,
    cov: CovKind | None = None,
    lags: int | None = None,
    cluster: Any = None,
    **options: Unpack[ReadOptions],
) -> LogisticFit:
    """Fit the probability that the response is True, 1, or the later of its two labels.

    >>> fit_logistic([0, 0, 0, 1, 1, 1], [0, 0, 1, 0, 1, 1]).predict(1).round(4)
    array([0.6667])

    The arguments are those of `fit`. There is no penalty unless `ridge` (scikit-learn's 1/C) or `firth` asks
    for one, and without one separated outcomes are refused.
    """
    check_penalty(ridge, auto=False)
    source, design = open_model(
        x, y, data, degree=degree, intercept=intercept,
        weights=weights, counts=counts, cluster=cluster, missing=missing, **options,
    )  # fmt: skip
    sandwich = _sandwich(cov, lags, ridge, design, source)
    if checked_flag("firth", firth) and (ridge or sandwich):
        raise FitlineError("firth=True cannot be combined with ridge= or with robust errors.")
    converged = logistic(source, design, float(ridge), bool(firth))
    _warn_of_lost_terms(converged.solution)
    covariance = (
        sandwich.covariance(converged.solution, source, converged.working_rows()) if sandwich else None
    )
    return LogisticFit(converged, source, source.named, covariance)


def compare(small: Fit, large: Fit) -> HypothesisTest:
    """Test what `large` adds to `small`: by F, by likelihood ratio if logistic, or by Wald if robust."""
    if not (isinstance(small, Fit) and isinstance(large, Fit)):
        raise FitlineError("compare takes two fits, the smaller first.")
    extra = comparison.extra_columns(small, large)
    comparison.require_same_rows(small, large, small.data_moments, large.data_moments)
    if large.covariance.label == "classical":
        if isinstance(small, LinearFit) and isinstance(large, LinearFit):
            return comparison.f_comparison(small, large, extra)
        if isinstance(small, LogisticFit) and isinstance(large, LogisticFit):
            return comparison.likelihood_ratio(small, large, extra)
    return comparison.wald_comparison(large, extra)


def _sandwich(
    cov: CovKind | None, lags: int | None, ridge: Penalty, design: Design, source: Source
) -> Sandwich | None:
    if type(ridge) is not float or ridge:
        check_penalty(ridge)
    if cov is None and lags is None and not design.clusters:
        return None
    if ridge:
        raise FitlineError("A ridge fit has no standard errors, so it takes neither cov= nor cluster=.")
    return Sandwich.asked(cov, lags, design, source)


def _with_robust_errors(plain: LinearFit, cov: CovKind | None, lags: int | None) -> LinearFit:
    assert plain.source is not None
    sandwich = Sandwich.asked(cov, lags, plain.design, plain.source)
    covariance = sandwich.covariance(plain.solution, plain.source) if sandwich else None
    return LinearFit(plain.solution, plain.source, plain.named, covariance)


def _warn_of_lost_terms(solution: Solution) -> None:
    may_have_lost = solution.moments.levels or solution.rank < len(solution.selection.names)
    if may_have_lost and (lost := " ".join(warnings_of(solution))):
        warn(lost)
