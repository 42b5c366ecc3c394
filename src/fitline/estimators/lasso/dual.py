"""The elastic net where far more columns are active than there are rows: Newton's method on the residuals.

The dual objective is smooth and piecewise quadratic, with one unknown for each row (Li, Sun and Toh 2018).
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import solve

from fitline.estimators.glm.irls import NotConverged
from fitline.kernels.vector import Array

MOST_STEPS = 500
MOST_HALVINGS = 50


def dual_path(columns: Array, target: Array, strengths: Array, start: Array) -> Array:
    """Minimise `|target - b @ columns|² / 2 + l1 * sum|b| + l2 * sum(b²) / 2` for each pair (l1, l2) of `strengths`."""
    residual = target - start @ columns
    gradient = columns @ residual
    products, summed = np.zeros((len(target), len(target))), np.zeros(len(columns), bool)
    path = np.empty((strengths.shape[1], len(columns)))
    for place, (l1, l2) in enumerate(strengths.T):
        for _ in range(MOST_STEPS):
            shrunk = _shrunk(gradient, l1)
            entering, leaving = columns[(shrunk != 0) & ~summed], columns[(shrunk == 0) & summed]
            products += entering.T @ entering - leaving.T @ leaving
            summed = shrunk != 0
            # Solving for the step keeps the digits that a small l2 would take from the coefficients.
            gap = l2 * (target - residual) - shrunk @ columns
            step = solve(products + l2 * np.eye(len(target)), gap, assume_a="sym", check_finite=False)
            change = columns @ step
            # A whole step that changes no sign meets the optimality conditions exactly.
            is_solved = (np.sign(_shrunk(gradient + change, l1)) == np.sign(shrunk)).all() or not l1
            share = 1.0
            for _ in range(0 if is_solved else MOST_HALVINGS):
                slope = l2 * (residual + share * step - target) @ step
                if slope + _shrunk(gradient + share * change, l1) @ change <= 0:
                    break
                share *= 0.7
            residual, gradient = residual + share * step, gradient + share * change
            if is_solved and (l1 or summed.sum() == np.count_nonzero(gradient)):
                break
        else:
            raise NotConverged("The elastic net did not converge. Use a larger penalty.")
        path[place] = _shrunk(gradient, l1) / l2
    return path


def _shrunk(values: Array, by: float) -> Array:
    return values - np.clip(values, -by, by)  # type: ignore[no-any-return]
