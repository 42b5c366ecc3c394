"""Robust variances that are zero by construction, and so say nothing of the uncertainty.

Residuals sum to zero within each level of a factor, so a comparison of levels gets no variance from clusters
that are those levels. What is computed in its place is rounding error.
"""

from __future__ import annotations

import numpy as np

from fitline.kernels.vector import Array
from fitline.moments.solution import Solution

# The rounding error of a robust variance: against the largest one, and against the classical one.
OF_LARGEST = 1e-12
OF_CLASSICAL = 1e-18


def least_variance(solution: Solution, spread: float | Array) -> float:
    """Below this, the variance of a unit combination of the solution's directions is only rounding error."""
    if not isinstance(spread, np.ndarray) or not solution.scaled_sse:
        return 0.0
    classical = solution.scaled_sse / solution.df_resid
    return float(OF_LARGEST * np.abs(spread).max() + OF_CLASSICAL * classical)


def variances_of(solution: Solution, spread: float | Array, loadings: Array) -> Array:
    """The scaled variance of each column of `loadings`, or NaN where it is zero by construction."""
    squares = (loadings * loadings).sum(axis=0)
    if not isinstance(spread, np.ndarray):
        return spread * squares  # type: ignore[no-any-return]
    variances = np.maximum((loadings * (spread @ loadings)).sum(axis=0), 0.0)
    return np.where(variances < least_variance(solution, spread) * squares, np.nan, variances)
