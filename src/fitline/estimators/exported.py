"""What a model exports beside its `prediction_tree`, so that a page can work out intervals without Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from fitline.formula.export.tree import Tree
    from fitline.kernels.vector import Array


class GradientTrees(NamedTuple):
    """`Result.gradient` is `matrix @ kron(multipliers, columns)`."""

    predictor: Tree
    columns: Sequence[Tree]
    matrix: Array
    link: str = "identity"
    multipliers: Sequence[Tree] = (1.0,)


class Noise(NamedTuple):
    """A new response of weight 1 has the variance `scale * (mean ** power + mean ** 2 / theta)`."""

    distribution: str  # a function in glm/quantiles.py
    scale: float
    power: float
    theta: float = 0.0  # 0 leaves its term out
