"""Fitting one model, and comparing two."""

from __future__ import annotations

from typing import Any

from fitline.api.model_frame import model_frame
from fitline.api.short import short_fit
from fitline.api.verbs import checked, with_options
from fitline.errors import FitlineError, warn
from fitline.estimators.degree import choose_degree
from fitline.estimators.glm.logistic import logistic
from fitline.estimators.least_squares import least_squares
from fitline.inference import comparison
from fitline.inference.hypotheses import HypothesisTest
from fitline.inference.linear import DegreeTrial
from fitline.inference.notes import warnings_of
from fitline.inference.robust import Sandwich
from fitline.models.fit import Fit
from fitline.models.linear import LinearFit
from fitline.models.logistic import LogisticFit
from fitline.moments.solution import Solution
from fitline.options import FitOptions

# The short path is taken only if no other option is given, so it cannot ignore a new one.
SHORT_PATH_OPTIONS = frozenset({"weights", "cov", "lags"})
_NO_OPTIONS = checked("fit", {})


@with_options
def fit(x: Any, y: Any = None, *, data: Any = None, **options: Any) -> LinearFit:
    """Fit by least squares: `fit(x, y)` with arrays, or `fit(formula, data)` with a table or a file.

    >>> fit([1, 2, 3, 4], [3, 5, 7, 10]).slope
    2.3
    >>> fit("y ~ 0 + x", {"x": [1, 2], "y": [2, 4]}).names
    ['x']
    """
    asked = checked("fit", options) if options else _NO_OPTIONS
    is_short = data is None and not asked.reading and SHORT_PATH_OPTIONS.issuperset(asked.given)
    if is_short and (short := short_fit(x, y, asked.weights)) is not None:
        return short if asked.cov is None else _with_robust_errors(short, asked)
    source, design = model_frame(x, y, data, asked)
    sandwich = Sandwich.asked(asked.cov, asked.lags, design, source)
    trials: tuple[DegreeTrial, ...] = ()
    if asked.degree == "auto":
        solution, trials = choose_degree(source, design)
    else:
        solution = least_squares(source, design, asked.ridge)
    _warn_of_lost_terms(solution)
    covariance = sandwich.covariance(solution, source) if sandwich else None
    return LinearFit(solution, source, source.named, covariance, trials)


@with_options
def fit_logistic(x: Any, y: Any = None, *, data: Any = None, **options: Any) -> LogisticFit:
    """Fit the probability that the response is True, 1, or the later of its two labels.

    >>> fit_logistic([0, 0, 0, 1, 1, 1], [0, 0, 1, 0, 1, 1]).predict(1).round(4)
    array([0.6667])

    There is no penalty unless `ridge` (scikit-learn's 1/C) or `firth` asks for one, and without one separated
    outcomes are refused.
    """
    asked = checked("fit_logistic", options)
    source, design = model_frame(x, y, data, asked)
    sandwich = Sandwich.asked(asked.cov, asked.lags, design, source)
    converged = logistic(source, design, float(asked.ridge), asked.firth)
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


def _with_robust_errors(plain: LinearFit, options: FitOptions) -> LinearFit:
    assert plain.source is not None
    sandwich = Sandwich.asked(options.cov, options.lags, plain.design, plain.source)
    covariance = sandwich.covariance(plain.solution, plain.source) if sandwich else None
    return LinearFit(plain.solution, plain.source, plain.named, covariance)


def _warn_of_lost_terms(solution: Solution) -> None:
    may_have_lost = solution.moments.levels or solution.rank < len(solution.selection.names)
    if may_have_lost and (lost := " ".join(warnings_of(solution))):
        warn(lost)
