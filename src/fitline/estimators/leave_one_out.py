"""Ridge's leave-one-out errors at many penalties, in one pass (Rifkin and Lippert 2007)."""

from __future__ import annotations

import operator

import numpy as np

from fitline.estimators.blas import single_threaded_blas
from fitline.estimators.minimum_norm import centred_factor
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array
from fitline.moments.folds import sums_with_constant
from fitline.moments.solution import Solution

VALUES_AT_A_TIME = 1 << 16


def leave_one_out(plain: Solution, x: Array, y: Array, weights: Array | None, penalties: Array) -> Array:
    """For each penalty, the weighted sum of the squared errors. `plain` is these arrays' fit with no penalty."""
    moments, first = plain.moments.unrefined(), int(plain.moments.design.plan.intercept)
    axes, singular, components = np.linalg.svd(centred_factor(plain), full_matrices=False)
    effects = np.ldexp(plain.effects[first:], plain.residual_exponent) @ axes
    inverses = 1 / (singular**2 + penalties[:, None])
    slopes = inverses * singular * effects
    totals = sums_with_constant(moments)[0]
    means = first * (moments.origins + np.ldexp(totals[1 + first :] / totals[0], moments.exponents[first:]))

    def errors(start: int, stop: int) -> Array:
        scores = components @ (x[start:stop].T - means[:-1, None])
        own = 1.0 if weights is None else weights[start:stop]
        residuals = y[start:stop] - means[-1] - slopes @ scores
        residuals /= 1 - own * (inverses @ (scores * scores) + first / moments.total_weight)
        return np.einsum("ki,ki->k", residuals * own, residuals)  # type: ignore[no-any-return]

    most = max(VALUES_AT_A_TIME // (x.shape[1] + len(penalties)), 256)
    with single_threaded_blas():
        return fold_range(len(y), errors, operator.add, fewest=4 * most, most=most)
