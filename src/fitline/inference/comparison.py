"""Testing what one fit adds to another that is nested in it, on the same rows."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.result import Result
from fitline.inference.hypotheses import HypothesisTest
from fitline.kernels.vector import Array
from fitline.moments.levels import listed
from fitline.moments.summary import Moments

# Sums of the same rows agree far better than this, relative to their columns' lengths.
SAME = 1e-13

# Each column's place, keyed so that a:b is b:a.
Places = dict[frozenset[str], int]


def compare(small: Result, large: Result) -> HypothesisTest:
    small.required_covariance("A comparison")
    covariance = large.required_covariance("A comparison")
    if small.kind != large.kind or small.design.response != large.design.response:
        raise FitlineError("Only fits of the same kind, to the same response, can be compared.")
    if set(map(frozenset, small.design.plan.absorbed)) != set(map(frozenset, large.design.plan.absorbed)):
        raise FitlineError("Only fits that absorb the same effects can be compared.")
    if small.n != large.n:
        raise FitlineError(
            f"The fits are on different rows ({small.n:,} and {large.n:,}). Drop the rows with missing values "
            "first, and fit both to the rest."
        )
    if (df := large.extra_df(small)) is not None:
        _require_same_rows(small, large)
        return HypothesisTest.of("The larger model", large.nested_statistic(small) or 0.0, df, covariance.df)
    large, extra = _extra_columns(small, large)
    _require_same_rows(small, large)
    statistic = None if large.robust else large.nested_statistic(small)
    if statistic is None:
        statistic = covariance.wald(large.loadings[:, extra], large.coef[extra])
    added = listed([large.names[column] for column in extra])
    return HypothesisTest.of(f"Adding {added}", statistic, len(extra), covariance.df)


def compare_each(fits: list[Result]) -> dict[str, list[Any]]:
    """A row for each fit, with the test of what it adds to the one before."""
    tests = [compare(small, large) for small, large in pairwise(fits)]
    return {
        "formula": [fit.formula for fit in fits],
        **{name: [getattr(fit, name) for fit in fits] for name in ("df_resid", "aic", "bic")},
        **{name: [None, *(getattr(test, name) for test in tests)] for name in ("df", "statistic", "p")},
    }


def _extra_columns(small: Result, large: Result) -> tuple[Result, list[int]]:
    """The large fit with the small one's columns kept, and its estimated columns that the small one lacks."""
    inner, outer = _places(small.names, small, large), _places(large.names, large, large)
    inner = {key: column for key, column in inner.items() if not np.isnan(small.coef[column])}
    large = large.keeping([outer[key] for key in inner if key in outer])
    outer = {key: column for key, column in outer.items() if not np.isnan(large.coef[column])}
    if lacking := [small.names[column] for key, column in inner.items() if key not in outer]:
        raise FitlineError(
            f"The fits are not nested: the second has no estimate for {listed(lacking)}. Give the smaller fit "
            "first, or compare their AIC."
        )
    if len(outer) == len(inner):
        raise FitlineError("The fits have the same terms, so there is nothing to test.")
    return large, [column for key, column in outer.items() if key not in inner]


def _places(names: list[str] | tuple[str, ...], fit: Result, large: Result) -> Places:
    own, outer = fit.design.plan.predictor_columns, large.design.plan.predictor_columns
    # An unnamed predictor is x alone, and x1 among others.
    if own == ("x",) and "x" not in outer and "x1" in outer:
        names = [name.replace("x", "x1", 1) for name in names]
    return {frozenset(name.split(":")): column for column, name in enumerate(names)}


def _require_same_rows(small: Result, large: Result) -> None:
    """The columns that the two summaries share, response included, must have the same sums."""
    inner, outer = (_places(fit.data.selection.names, fit, large) for fit in (small, large))
    shared = [key for key in inner if key in outer]
    a = _raw_cosines(small.data, [inner[key] for key in shared])
    b = _raw_cosines(large.data, [outer[key] for key in shared])
    if not (np.abs(a - b) <= SAME * (1 + np.abs(a))).all():
        raise FitlineError("The fits are on different rows or weights, so they cannot be compared.")


def _raw_cosines(moments: Moments, chosen: list[int]) -> Array:
    """The cosines between unshifted columns, with each one's log length on the diagonal."""
    chosen = [*chosen, -1]
    raw = moments.unshifted_sums()[np.ix_(chosen, chosen)]
    lengths = np.sqrt(np.maximum(raw.diagonal(), 1e-300))
    cosines = raw / np.outer(lengths, lengths)
    np.fill_diagonal(cosines, np.log2(lengths) + moments.exponents[chosen] + moments.weight_exponent)
    return cosines  # type: ignore[no-any-return]
