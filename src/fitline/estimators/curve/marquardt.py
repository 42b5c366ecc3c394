"""Levenberg-Marquardt (Moré 1978; Nielsen 1999) within bounds, from many starts at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from fitline.estimators.curve.triangles import DEPENDENT, lengths, solve, triangle_of
from fitline.kernels.vector import Array

EPSILON = float(np.finfo(float).eps)
# Tolerances are for the relative offset (Bates and Watts 1981): the share of the residuals' length that a
# Gauss-Newton step could still remove.
EXACT = 1e-13
CONVERGED = 1e-6
FIRST_DAMPING, MOST_DAMPING = 1e-3, 1e12

# From rows of parameters, and the group of each, to the triangles of their derivatives and residuals.
Linearise: TypeAlias = Callable[[Array, Array], Array]


class Box(NamedTuple):
    lower: Array
    upper: Array

    @staticmethod
    def open(width: int) -> Box:
        return Box(np.full(width, -np.inf), np.full(width, np.inf))

    def clip(self, theta: Array) -> Array:
        return np.minimum(np.maximum(theta, self.lower), self.upper)

    def holding(self, held: Array, theta: Array) -> Box:
        return Box(np.where(held, theta, self.lower), np.where(held, theta, self.upper))


@dataclass
class Trials:
    """Values of the parameters, a row each, and the linearised problem there."""

    theta: Array
    groups: Array
    triangle: Array  # in which a parameter that a bound stops has a column of zeros
    descent: Array  # J'r, which is half the downhill gradient of the sum of squares
    sse: Array  # infinite where the curve or its derivatives are undefined
    offset: Array  # the length of the part of the residuals that a full step would remove
    rounding: Array  # the length of the residuals' rounding errors

    @staticmethod
    def at(linearise: Linearise, theta: Array, groups: Array, box: Box, response_length: Array) -> Trials:
        triangle = linearise(theta, groups)
        sizes = lengths(triangle)
        sse = np.where(np.isfinite(sizes.sum(axis=1)), sizes[:, -1] ** 2, np.inf)
        rounding = EPSILON * (response_length[groups] + np.vecdot(np.abs(theta), sizes[:, :-1]))
        descent = np.vecdot(triangle[:, :-1], triangle[:, -1:])
        stopped = ((theta <= box.lower) & (descent <= 0)) | ((theta >= box.upper) & (descent >= 0))
        triangle[:, :-1][stopped] = 0.0
        pivots = np.diagonal(triangle, axis1=1, axis2=2)
        if (redo := (pivots <= DEPENDENT * sizes)[:, :-1].any(axis=1) | stopped.any(axis=1)).any():
            triangle[redo] = triangle_of(triangle[redo])
        return Trials(theta, groups, triangle, descent, sse, lengths(triangle[:, -1, :-1]), rounding)

    def __getitem__(self, rows: Array | list[int]) -> Trials:
        return Trials(*(values[rows] for values in vars(self).values()))

    def __setitem__(self, rows: Array, other: Trials) -> None:
        for values, new in zip(vars(self).values(), vars(other).values(), strict=True):
            values[rows] = new

    def is_as_good_as(self, other: Trials, tolerance: float = 1e-7) -> Array:
        reach = np.sqrt(other.sse) * (1 + tolerance) + 16 * np.minimum(self.rounding, other.rounding)
        return (np.sqrt(self.sse) <= reach) & (self.sse < np.inf)  # type: ignore[no-any-return]

    @staticmethod
    def joined(*parts: Trials) -> Trials:
        return Trials(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def least(self, *keys: Array, count: int = 1) -> Trials:
        """For each group in order, the trials that come first by these keys."""
        order = np.lexsort((*reversed(keys), self.groups))
        groups = self.groups[order]
        return self[order[np.arange(len(order)) - np.searchsorted(groups, groups) < count]]

    def within(self, tolerance: float) -> Array:
        reach = tolerance * np.sqrt(self.sse) + self.rounding * (1 if tolerance < CONVERGED else 16)
        return (self.offset <= reach) & (self.sse < np.inf)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Problem:
    linearise: Linearise
    box: Box
    response_length: Array  # for each group
    # For variable projection (Kaufman 1975): which parameters are linear, and a function that fits them and
    # gives the sum of squares.
    linear: Array | None = None
    project: Callable[[Array, Array], tuple[Array, Array]] | None = None

    @np.errstate(all="ignore")
    def trials(self, theta: Array, groups: Array) -> Trials:
        theta = self.box.clip(theta)
        if self.project is not None and self.linear is not None and self.linear.any():
            theta = self.project(theta, groups)[0]
        return Trials.at(self.linearise, theta, groups, self.box, self.response_length)


@np.errstate(all="ignore")
def minimise(
    problem: Problem,
    theta: Array,
    groups: Array,
    tolerance: float,
    steps: int,
    damping: float = FIRST_DAMPING,
) -> tuple[Trials, Array]:
    """Where each start got to, and whether it was still moving when the steps ran out."""
    found = problem.trials(theta, groups)
    moving: Array = np.flatnonzero((found.sse < np.inf) & ~found.within(tolerance))
    now = found[moving]
    dampings, growth = np.full(len(moving), damping), np.full(len(moving), 2.0)
    scales = np.zeros_like(now.theta)
    for _ in range(steps):
        if not len(moving):
            break
        # A parameter whose effect has just vanished stays damped for a while, or it would fly off.
        scales = np.maximum(lengths(now.triangle[:, :-1]), scales / 2)
        if problem.linear is not None:
            scales[:, problem.linear] = 0.0
        step = _damped_step(now.triangle, scales * np.sqrt(dampings)[:, None])
        step = problem.box.clip(now.theta + step) - now.theta
        trial = problem.trials(now.theta + step, now.groups)
        gain = _gain(now, trial, step)
        better = gain > 1e-4
        now[better] = trial[better]
        dampings *= np.where(better, np.maximum(0.1, 1 - (2 * gain - 1) ** 3), growth)
        growth = np.where(better, 2.0, 2 * growth)
        done = (
            now.within(tolerance)
            | (dampings > MOST_DAMPING)
            | (~better & now.within(CONVERGED) & (growth > 16))
        )
        if done.any():
            found[moving[done]], now = now[done], now[~done]
            moving, scales, dampings, growth = (
                values[~done] for values in (moving, scales, dampings, growth)
            )
    found[moving] = now
    return found, np.isin(np.arange(len(theta)), moving)


def _damped_step(triangle: Array, penalties: Array) -> Array:
    count, width, _ = triangle.shape
    stacked = np.zeros((count, width, 2 * width - 1))
    stacked[:, :, :width] = triangle
    stacked[:, np.arange(width - 1), np.arange(width, 2 * width - 1)] = penalties
    return solve(triangle_of(stacked))


def _gain(now: Trials, trial: Trials, step: Array) -> Array:
    """The fall in the sum of squares, over that which the linearised problem promised."""
    change = np.einsum("pc,pcr->pr", step, now.triangle[:, :-1])
    promised = np.vecdot(change, 2 * now.triangle[:, -1] - change)
    fall, noise = now.sse - trial.sse, 8 * now.rounding * np.sqrt(now.sse)
    # Where rounding hides the fall, the slopes at both ends of the step still show it.
    by_slopes = np.vecdot(now.descent + trial.descent, step)
    fall = np.where((np.abs(fall) < noise) & (promised < noise), by_slopes, fall)
    return np.where((promised > 0) & np.isfinite(fall), fall / promised, -1.0)
