"""Wald tests of linear hypotheses."""

from __future__ import annotations

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.distributions import HypothesisTest as HypothesisTest
from fitline.estimators.result import Result
from fitline.formula import parse_hypothesis
from fitline.kernels.vector import Array
from fitline.moments.levels import listed


def test(result: Result, hypothesis: str) -> HypothesisTest:
    if not isinstance(hypothesis, str):
        raise FitlineError(
            f'A hypothesis is one text, such as "a = b, c = 0", not a {type(hypothesis).__name__}.'
        )
    covariance = result.required_covariance("A test")
    contrasts, targets = _whole_terms(result, hypothesis) or parse_hypothesis(hypothesis, result.names)
    used = contrasts.any(axis=0)
    if (unknown := used & np.isnan(result.coef)).any():
        names = [result.names[column] for column in np.flatnonzero(unknown)]
        raise FitlineError(f"{listed(names)} has no coefficient to test, because it is collinear.")
    gaps = contrasts[:, used] @ result.shown_coef[used] - targets
    statistic = covariance.wald(result.loadings[:, used] @ contrasts[:, used].T, gaps)
    return HypothesisTest.of(hypothesis, statistic, len(gaps), covariance.df)


def _whole_terms(result: Result, text: str) -> tuple[Array, Array] | None:
    """That every coefficient of some terms is zero, if the text names one or lists several."""
    columns: dict[str, list[int]] = {}
    for column, term in enumerate(result.terms if result.IS_LINEAR_IN_TERMS else ()):
        columns.setdefault(term.label, []).append(column)
    for factor in result.design.plan.factors:
        columns.setdefault(factor.expression.text, columns.get(factor.name, []))
    asked = [text.strip()] if text.strip() in columns else [part.strip() for part in text.split(",")]
    if not all(columns.get(label) for label in asked):
        return None
    chosen = sorted({column for label in asked for column in columns[label]})
    return np.eye(len(result.names))[chosen], np.zeros(len(chosen))
