"""Solving Σ ψ(residual / scale) x = 0, where the scale may follow the residuals."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fitline.estimators.glm.irls import TOLERANCE, NotConverged
from fitline.estimators.held_rows import HeldRows
from fitline.estimators.robust.losses import Loss
from fitline.kernels.vector import Array

MOST_STEPS = 5000
# After this many, a scale that swings to and fro is damped.
USUAL_STEPS = 200
# Newton's matrix is kept for as long as each step is this much shorter than the last.
QUICK = 0.05


class Solved(NamedTuple):
    parameters: Array
    residuals: Array
    scale: float


def solve(
    rows: HeldRows,
    loss: Loss,
    parameters: Array,
    scale_of: Callable[[Array, float], float],
    scale: float = math.nan,
    near: float = 0.01,
) -> Solved:
    """Reweighted least squares, which is sure but slow, with Newton's steps once a step is under `near` scales.

    Those are undone unless each halves the last, so the solution is the one that reweighting alone would reach.
    `scale_of` is given the residuals and the scale before.
    """
    size, newton = math.inf, None
    before_newton: Array | None = None
    for count in range(MOST_STEPS):
        residuals = rows.residuals(parameters)
        found = scale_of(residuals, scale)
        scale = found if count < USUAL_STEPS else (scale + found) / 2
        at = _At(rows, loss, residuals, scale)
        if newton is None and size < near * scale:
            newton = at.newton_matrix()
        step = np.linalg.solve(at.reweighted_matrix() if newton is None else newton, at.gradient())
        last, size = size, float(np.linalg.norm(step))
        rounding = 1e-14 * (1 + np.linalg.norm(parameters))
        if size + abs(found - scale) < TOLERANCE * scale + rounding:
            return Solved(parameters, residuals, scale)
        if newton is None:
            before_newton = None
        elif before_newton is None and size < 10 * near * scale:
            before_newton = parameters
        elif before_newton is None or size > last / 2:
            parameters = parameters if before_newton is None else before_newton
            size, newton, near = math.inf, None, near / 10
            continue
        elif size > QUICK * last:
            newton = None
        parameters = parameters + step
    raise NotConverged(
        f"The robust fit did not converge in {MOST_STEPS:,} steps. Look for a level with very few rows, or a "
        "response with few distinct values."
    )


class _At(NamedTuple):
    rows: HeldRows
    loss: Loss
    residuals: Array
    scale: float

    def gradient(self) -> Array:
        return self.scale * self.rows.sum_of(lambda piece: self.loss.psi(self.residuals[piece] / self.scale))

    def reweighted_matrix(self) -> Array:
        return ridged(self.rows.gram(lambda piece: self.loss.weight(self.residuals[piece] / self.scale)))

    def newton_matrix(self) -> Array | None:
        """None unless the loss curves upward in every direction."""
        matrix = ridged(self.rows.gram(lambda piece: self.loss.curvature(self.residuals[piece] / self.scale)))
        return matrix if np.linalg.eigvalsh(matrix)[0] > 0 else None


def ridged(matrices: Array) -> Array:
    """Made regular, in case all the rows of a level have no weight. That shortens a step, and moves no solution."""
    diagonals = np.abs(np.einsum("...jj->...j", matrices))
    return matrices + np.eye(matrices.shape[-1]) * (1e-13 * diagonals + 1e-100)[..., None]  # type: ignore[no-any-return]
