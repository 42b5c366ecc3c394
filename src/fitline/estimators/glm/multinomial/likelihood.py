"""The multinomial likelihood and its derivatives, along orthonormal columns."""

from __future__ import annotations

import numpy as np

from fitline.kernels.grams import grams
from fitline.kernels.vector import Array


def with_baseline(parameters: Array) -> Array:
    return np.vstack([np.zeros(parameters.shape[1]), parameters])


def softmax(log_odds: Array) -> Array:
    """Each class's probability (down), from its log odds against any one class."""
    odds = np.exp(log_odds - log_odds.max(axis=0))
    return odds / odds.sum(axis=0)  # type: ignore[no-any-return]


def losses_and_residuals(log_odds: Array, y: Array) -> tuple[Array, Array, Array]:
    """Each row's log loss; and for each class, its probability, and its indicator less that probability."""
    is_own = y == np.arange(len(log_odds))[:, None]
    shifted = log_odds - log_odds.max(axis=0)
    probabilities = np.exp(shifted)
    total = probabilities.sum(axis=0)
    probabilities /= total
    others = probabilities * ~is_own
    # The sum of the other classes' keeps the digits that 1 - p would lose.
    return np.log(total) - (shifted * is_own).sum(axis=0), probabilities, is_own * others.sum(axis=0) - others


def information(x: Array, probabilities: Array, weights: Array | None) -> Array:
    """Σ weight · (diag(p) - p pᵀ) ⊗ x xᵀ without the baseline's rows and columns.

    The blocks of a row of the whole matrix sum to zero, which gives the diagonal ones with no cancellation.
    """
    count, rank = len(probabilities), len(x)
    first, second = np.triu_indices(count, 1)
    products = probabilities[first] * probabilities[second]
    blocks = np.zeros((count, rank, count, rank))
    blocks[first, :, second] = blocks[second, :, first] = -grams(
        x, products if weights is None else products * weights
    )
    blocks[range(count), :, range(count)] = -blocks.sum(axis=2)
    return blocks.reshape(count * rank, -1)[rank:, rank:]
