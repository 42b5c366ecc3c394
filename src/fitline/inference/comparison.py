"""Whether one fit is nested in another, on the same rows."""

from __future__ import annotations

import math

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.glm.logistic import LogisticResults
from fitline.inference.estimates import Estimates
from fitline.inference.hypotheses import HypothesisTest, contrast_statistic, require_covariance
from fitline.inference.linear import LinearResults
from fitline.kernels import matrices
from fitline.kernels.program import SHIFT
from fitline.kernels.vector import Array
from fitline.moments.levels import listed
from fitline.moments.solution import Solution, scaled_up
from fitline.moments.summary import Moments

# Sums of the same rows agree far better than this, relative to their columns' lengths.
SAME = 1e-13

# Each estimated column's name and place, keyed so that a:b is b:a.
Estimated = dict[frozenset[str], tuple[str, int]]


def extra_columns(small: Estimates, large: Estimates) -> list[int]:
    """The large fit's estimated columns that the small one lacks. Refuses fits that cannot be compared."""
    for fit in (small, large):
        require_covariance(fit, "A comparison")
    if type(small) is not type(large) or small.design.response != large.design.response:
        raise FitlineError("Only fits of the same kind, to the same response, can be compared.")
    if small.n != large.n:
        raise FitlineError(
            f"The fits are on different rows ({small.n:,} and {large.n:,}). Drop the rows with missing values "
            "first, and fit both to the rest."
        )
    inner, outer = _estimated_by_both(small, large)
    if lacking := [name for key, (name, _) in inner.items() if key not in outer]:
        raise FitlineError(
            f"The fits are not nested: the second has no estimate for {listed(lacking)}. Give the smaller fit "
            "first, or compare their AIC."
        )
    if len(outer) == len(inner):
        raise FitlineError("The fits have the same terms, so there is nothing to test.")
    return [column for key, (_, column) in outer.items() if key not in inner]


def _estimated_by_both(small: Estimates, large: Estimates) -> tuple[Estimated, Estimated]:
    inner, outer = small.design.plan.predictor_columns, large.design.plan.predictor_columns
    names = small.names
    if (
        inner == ("x",) and "x" not in outer and "x1" in outer
    ):  # an unnamed predictor is x alone, and x1 among others
        names = [name.replace("x", "x1", 1) for name in names]
    return _estimated(small.solution, names), _estimated(large.solution, large.names)


def _estimated(solution: Solution, names: list[str]) -> Estimated:
    return {frozenset(names[j].split(":")): (names[j], j) for j in np.flatnonzero(solution.kept).tolist()}


def require_same_rows(small: Estimates, large: Estimates, inner_rows: Moments, outer_rows: Moments) -> None:
    """The columns that two summaries share, response included, must have the same sums."""
    inner, outer = _estimated_by_both(small, large)
    a = _raw_cosines(inner_rows, [column for _, column in inner.values()])
    b = _raw_cosines(outer_rows, [outer[key][1] for key in inner])
    if not (np.abs(a - b) <= SAME * (1 + np.abs(a))).all():
        raise FitlineError("The fits are on different rows or weights, so they cannot be compared.")


def _raw_cosines(moments: Moments, chosen: list[int]) -> Array:
    """The cosines between unshifted columns, with each one's log length on the diagonal."""
    moments = moments.unrefined()
    places, chosen = moments.selection.columns[0], [*chosen, -1]
    sums, shifts = moments.sums[:, places[:, None], places], matrices.widened(-moments.basis[SHIFT])
    raw = matrices.rebased(sums, moments.slack[places], moments.selection.steps, shifts)[0][0][
        np.ix_(chosen, chosen)
    ]
    lengths = np.sqrt(np.maximum(raw.diagonal(), 1e-300))
    cosines = raw / np.outer(lengths, lengths)
    exponents = moments.layout.exponents(moments.basis)[places][chosen] + moments.weight_exponent
    np.fill_diagonal(cosines, np.log2(lengths) + exponents)
    return cosines  # type: ignore[no-any-return]


def wald_comparison(large: Estimates, extra: list[int]) -> HypothesisTest:
    solution = large.solution
    statistic = contrast_statistic(
        solution, large.covariance, solution.loadings[:, extra], solution.scaled_coef[extra]
    )
    return HypothesisTest.of(described(large, extra), statistic, len(extra), large.covariance.df)


def f_comparison(small: LinearResults, large: LinearResults, extra: list[int]) -> HypothesisTest:
    change = 2 * (small.solution.residual_exponent - large.solution.residual_exponent)
    gain = max(scaled_up(small.solution.scaled_sse, change) - large.solution.scaled_sse, 0.0)
    with np.errstate(all="ignore"):
        statistic = float(np.float64(gain) / large.covariance.spread)
    return HypothesisTest.of(described(large, extra), statistic, len(extra), large.df_resid)


def likelihood_ratio(small: LogisticResults, large: LogisticResults, extra: list[int]) -> HypothesisTest:
    if small.converged.firth or large.converged.firth:
        raise FitlineError("Fits with firth=True have different penalties, so use the larger one's test().")
    gain = max(small.deviance - large.deviance, 0.0)
    return HypothesisTest.of(described(large, extra), gain, len(extra), math.inf)


def described(large: Estimates, extra: list[int]) -> str:
    return f"Adding {listed([large.names[column] for column in extra])}"
