"""A start so near the estimates that Newton's method has only to confirm them. It is for many rows in memory.

The information costs several times what the gradient does. So it is taken from a sample, and corrected as the steps
go on (Nocedal and Wright 2006, equation 6.17).
"""

from __future__ import annotations

import math
import operator

import numpy as np

from fitline.estimators.glm.irls import TOLERANCE
from fitline.estimators.glm.multinomial.newton import HeldPasses, Piece
from fitline.kernels.vector import Array

# Each sample has one row in so many, and takes up to so many of Newton's steps.
SAMPLES = ((64, 8), (8, 1))
FEWEST_ROWS_PER_PARAMETER = 500
MOST_STEPS = 30


def warm_start(passes: HeldPasses, start: Array, penalty: Array, total_weight: float) -> Array:
    """It may be worse than `start`, where a level is rare or the classes are separated."""
    n_rows, parameters = len(passes.rows.y), start
    if n_rows < FEWEST_ROWS_PER_PARAMETER * start.size:
        return start
    for share, most_steps in SAMPLES:
        sample = HeldPasses(
            passes.rows.take(np.sort(np.random.default_rng(0).integers(n_rows, size=n_rows // share)))
        )
        # A slight ridge keeps the step finite for a level that the sample has missed.
        damping = penalty + np.eye(start.size) * (share * total_weight / n_rows / 100)
        for _ in range(most_steps):
            sums = sample.sums_at(parameters)
            inverse = np.linalg.inv(share * sums.information + damping)
            step = inverse @ (share * sums.gradient.ravel() - penalty @ parameters.ravel())
            parameters = parameters + step.reshape(start.shape)
            if np.abs(step).max() < 0.1:
                break
    return _quasi_newton(passes, parameters, inverse, penalty, total_weight)


def _quasi_newton(
    passes: HeldPasses, parameters: Array, inverse: Array, penalty: Array, total_weight: float
) -> Array:
    classes = np.arange(1, len(parameters) + 1)[:, None]

    def gradient_at(parameters: Array) -> Array:
        @np.errstate(all="ignore")
        def of_piece(piece: Piece) -> Array:
            odds = parameters @ piece.x
            np.exp(np.minimum(odds, 500.0, out=odds), out=odds)
            odds *= 1 / (1 + odds.sum(axis=0))
            residuals = np.subtract(piece.y == classes, odds, out=odds)
            return (residuals if piece.weights is None else residuals * piece.weights) @ piece.x.T  # type: ignore[no-any-return]

        return passes.fold(of_piece, operator.add).ravel() - penalty @ parameters.ravel()  # type: ignore[no-any-return]

    gradient, last = gradient_at(parameters), math.inf
    for _ in range(MOST_STEPS):
        step = inverse @ gradient
        size = math.sqrt(abs(step @ gradient) / total_weight)
        if not size < last:
            break
        parameters = parameters + step.reshape(parameters.shape)
        if last < math.inf and size * size / last < TOLERANCE / 2:  # the next step's likely size
            break
        before, gradient, last = gradient, gradient_at(parameters), size
        if not (curvature := step @ (change := before - gradient)) > 0:
            break
        turn = np.eye(len(step)) - np.outer(step, change) / curvature
        inverse = turn @ inverse @ turn.T + np.outer(step, step) / curvature
    return parameters
