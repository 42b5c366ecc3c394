"""Huber's and Tukey's losses, as functions of the residual over the scale, and the scales that go with them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitline.kernels.vector import Array

MAD_OF_NORMAL = 0.6745  # as MASS::rlm rounds it
MOST_SCALE_STEPS = 500


@dataclass(frozen=True)
class Loss:
    """ψ, the loss's derivative, is the residual times `weight`. `curvature` is the derivative of ψ."""

    c: float

    def weight(self, u: Array) -> Array:
        raise NotImplementedError

    def curvature(self, u: Array) -> Array:
        raise NotImplementedError

    def psi(self, u: Array) -> Array:
        return u * self.weight(u)


class Huber(Loss):
    """Huber (1964)."""

    def weight(self, u: Array) -> Array:
        return self.c / np.maximum(np.abs(u), self.c)

    def psi(self, u: Array) -> Array:
        return np.clip(u, -self.c, self.c)

    def curvature(self, u: Array) -> Array:
        return (np.abs(u) <= self.c).astype(float)


class Bisquare(Loss):
    """Beaton and Tukey (1974)."""

    def inside(self, u: Array) -> Array:
        return 1 - np.clip(u / self.c, -1.0, 1.0) ** 2

    def rho(self, u: Array) -> Array:
        """The loss, scaled to rise from 0 to 1."""
        inside = self.inside(u)
        return 1 - inside * inside * inside  # type: ignore[no-any-return]

    def weight(self, u: Array) -> Array:
        return self.inside(u) ** 2

    def curvature(self, u: Array) -> Array:
        inside = self.inside(u)
        return inside * (5 * inside - 4)  # type: ignore[no-any-return]


# Each is 95% as efficient as least squares when the errors are normal.
HUBER, BISQUARE = Huber(1.345), Bisquare(4.685061)
# Under normal errors its mean is a half, so its scale survives while under half of the rows are outliers.
HALF_BREAKDOWN = Bisquare(1.54764)


def mad_scale(residuals: Array, counts: Array | None) -> float:
    sizes = np.abs(residuals)
    if counts is None:
        sizes.partition(middle := len(sizes) // 2)
        lower = sizes[middle] if len(sizes) % 2 else sizes[:middle].max()
        return float(lower + sizes[middle]) / 2 / MAD_OF_NORMAL
    order = np.argsort(sizes)
    totals = counts[order].cumsum()
    middles = totals.searchsorted(totals[-1] / 2, "left"), totals.searchsorted(totals[-1] / 2, "right")
    return float(sizes[order[list(middles)]].mean()) / MAD_OF_NORMAL


def m_scales(
    residuals: Array,
    counts: Array,
    rank: int,
    least: float,
    near: Array | None = None,
    tolerance: float = 1e-7,
) -> Array:
    """For each row of residuals, the scale at which Σ rho = (n - rank) / 2, or `least` if that is more.

    The sum is concave in 1 / scale², so Newton's method cannot cycle. The error is about `tolerance` squared.
    """
    target = (counts.sum() - rank) / 2
    if near is None:
        middle = min((len(counts) + rank) // 2, len(counts) - 1)
        near = np.partition(np.abs(residuals), middle, axis=1)[:, middle] / MAD_OF_NORMAL
    scales = np.maximum(near, least)
    going = np.arange(len(scales))
    for _ in range(MOST_SCALE_STEPS):
        old = scales[going]
        inside = HALF_BREAKDOWN.inside(
            (residuals if len(going) == len(scales) else residuals[going]) / old[:, None]
        )
        squares = inside * inside
        cubes = np.multiply(inside, squares, out=inside) @ counts
        excess, slope = counts.sum() - cubes - target, 3 * (squares @ counts - cubes)
        factors = np.clip(1 - excess / np.maximum(slope, 1e-100), 0.1, 1e6)
        scales[going] = np.maximum(old / np.sqrt(factors), least)
        if not len(going := going[np.abs(scales[going] / old - 1) > tolerance]):
            break
    return scales
