"""Many small least-squares problems at once, each summed up as the triangle R of its columns' QR factorisation.

Arrays are indexed (problem, column, row), and a triangle is stored so too: `triangle[:, j]` is R's column j. So a
triangle can stand in for the rows that it sums, and two of them merge by being set end to end.
"""

from __future__ import annotations

import numpy as np

from fitline.kernels.vector import Array

# A column with less than this share of its length left by the earlier ones depends on them.
DEPENDENT = 1e-11


def dots(first: Array, second: Array) -> Array:
    """Not by BLAS, whose own threads would fight with those that share out the rows."""
    return np.einsum("...r,...r->...", first, second)  # type: ignore[no-any-return]


def lengths(columns: Array) -> Array:
    return np.sqrt(dots(columns, columns))


def triangle_of(columns: Array, dependent: float = DEPENDENT) -> Array:
    """Modified Gram-Schmidt, which is as stable as Householder's method (Björck 1967). It overwrites `columns`.

    The last column is the response. A dependent column gets a row of zeros.
    """
    count, width, _ = columns.shape
    triangle = np.zeros((count, width, width))
    for at in range(width):
        column, later = columns[:, at, None], columns[:, at + 1 :]
        length = lengths(column)
        if at < width - 1:
            length[length <= dependent * lengths(triangle[:, at, None])] = 0.0
            column *= np.where(length == 0, 0.0, 1 / length)[..., None]
            triangle[:, at + 1 :, at] = along = dots(later, column)
            later -= along[..., None] * column
        triangle[:, at, at] = length[:, 0]
    return triangle


@np.errstate(all="ignore")
def merged(earlier: Array, later: Array) -> Array:
    return triangle_of(np.concatenate([earlier, later], axis=2), dependent=0.0)


def solve(triangle: Array) -> Array:
    """The least-squares coefficients, with 0 for a dependent column."""
    coef = triangle[:, -1, :-1].copy()
    for at in reversed(range(coef.shape[1])):
        pivot = triangle[:, at, at]
        coef[:, at] = np.where(pivot == 0, 0.0, coef[:, at] / pivot)
        coef[:, :at] -= coef[:, at, None] * triangle[:, at, :at]
    return coef


def inverse(triangle: Array) -> Array:
    """R⁻¹ without the response, as an ordinary matrix, with zeros for the dependent columns."""
    upper = triangle[:, :-1, :-1].swapaxes(1, 2)
    lost = np.diagonal(upper, axis1=1, axis2=2) == 0
    kept = ~lost[:, None, :]
    return np.linalg.inv(upper * kept + lost[:, None, :] * np.eye(lost.shape[1])) * kept  # type: ignore[no-any-return]
