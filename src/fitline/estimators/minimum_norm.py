"""Of all the coefficients that fit collinear columns equally well, the shortest (Penrose 1956)."""

from __future__ import annotations

import numpy as np

from fitline.kernels.vector import Array
from fitline.moments.solution import Solution

# Earlier arithmetic can leave this share of a column's spread where there should be nothing.
LEFT_BY_ROUNDING = 1e-11
# A column is only rounding error if it is this small beside the largest, and this small in itself.
NOISE_SHARE, NOISE_SIZE = 1e-14, 1e-8


def minimum_norm(solution: Solution, coef: Array, start: float | None = None) -> Array:
    """`coef` has NaN for the collinear columns, and may have several rows.

    The intercept counts in the norm only if it has a `start` to be measured from. That gives the solution at which a
    gradient method arrives from there.
    """
    if solution.rank == coef.shape[-1]:
        return coef
    has_intercept = solution.moments.design.plan.intercept
    coef, first = np.nan_to_num(coef), int(has_intercept and start is None)
    dependencies = np.ldexp(solution.dependencies, -solution.exponents[:-1])
    dependencies /= np.abs(dependencies[:, first:]).max(axis=1, keepdims=True)
    moves = coef.copy()
    moves[..., 0] -= has_intercept * (start or 0.0)
    shares = np.linalg.lstsq(dependencies[:, first:].T, moves[..., first:].T, rcond=0.0)[0]
    return coef - shares.T @ dependencies


def centred_factor(solution: Solution) -> Array:
    """A row for each direction, with the same products as the centred, weighted columns."""
    first = int(solution.moments.design.plan.intercept)
    exponents = solution.exponents[first:-1] + solution.weight_exponent
    return np.ldexp(solution.columns_along_directions()[first:, first:], exponents)  # type: ignore[no-any-return]


def rests_on_rounding(solution: Solution) -> bool:
    """Whether a coefficient belongs to what looks like rounding error, such as a principal component past the rank."""
    first, kept = int(solution.moments.design.plan.intercept), solution.independent
    lengths = solution.centred_lengths[:-1][kept][first:]
    if not len(lengths):
        return False
    sizes = (
        np.ldexp(lengths, solution.exponents[:-1][kept][first:]) / solution.moments.scaled_total_weight**0.5
    )
    is_noise = sizes.min() < min(NOISE_SHARE * sizes.max(), NOISE_SIZE)
    return bool(is_noise or (solution.lengths[first:] < LEFT_BY_ROUNDING * lengths).any())
