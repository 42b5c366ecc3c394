"""From rough values to the minimum, and which of the parameters the data determine there."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from fitline.errors import DataError
from fitline.estimators.curve.guesses import guess
from fitline.estimators.curve.marquardt import CONVERGED, EXACT, Box, Problem, Trials, minimise
from fitline.estimators.curve.points import Points
from fitline.estimators.curve.search import FINE, FINE_STEPS, SEED, search
from fitline.estimators.curve.symmetry import plainest
from fitline.estimators.curve.triangles import inverse, lengths, solve, triangle_of
from fitline.formula.curve import Curve
from fitline.formula.derivative import nodes_of
from fitline.formula.operations import Operation
from fitline.kernels.vector import Array

LAST_STEPS = 150
LAST_DAMPING = 1e-9
# A sum of squares that falls by less than this share in `LAST_STEPS` steps has levelled off.
LEVEL = 1e-6
# A parameter does not matter if changing it by its own size moves the curve by this share of the residuals.
NO_EFFECT = 1e-6
ONE_GROUP = np.zeros(1, int)


class ConvergenceError(DataError):
    """No minimum was found."""


Status: TypeAlias = Literal["estimated", "on a bound", "confounded", "ran off"]


@dataclass(frozen=True)
class Minimum:
    theta: Array
    status: tuple[Status, ...]
    sse: float
    rounding: float  # the length of the residuals' errors, from rounding and from stopping
    # A row for each change of the parameters that moves the weighted fitted values by 1, at right angles to the others.
    directions: Array
    # A row for each change of the confounded parameters that leaves the curve as it is.
    idle_directions: Array


@np.errstate(all="ignore")
def is_regular(found: Trials, box: Box) -> Array:
    """Which trials are minima, inside the bounds, at which every parameter that is free plainly matters."""
    reach = lengths(inverse(np.nan_to_num(found.triangle)))
    matters = (reach > 0) & (np.abs(found.theta) > reach * _least_effect(found)[:, None])
    inside = (found.theta > box.lower) & (found.theta < box.upper)
    return found.within(CONVERGED) & ((matters & inside) | (box.lower == box.upper)).all(axis=1)  # type: ignore[no-any-return]


def _is_settled(found: Trials, box: Box) -> Array:
    """As `is_regular`, but a parameter may sit on a bound."""
    on_bound = (found.theta <= box.lower) | (found.theta >= box.upper)
    return is_regular(found, box.holding(on_bound, found.theta))


def _least_effect(found: Trials) -> Array:
    return NO_EFFECT * np.sqrt(found.sse) + 64 * found.rounding  # type: ignore[no-any-return]


def from_start(points: Points, box: Box, start: Mapping[str, float], tolerance: float = FINE) -> Trials:
    """The minimum that a full start leads to, for each group where the curve is defined there."""
    groups = np.arange(points.n_groups)
    theta = np.tile([start[name] for name in points.curve.parameters], (len(groups), 1))
    return minimise(points.problem(box), theta, groups, tolerance, FINE_STEPS)[0]


def from_search(points: Points, box: Box, start: Mapping[str, float]) -> Trials:
    """The best minimum found, for each group where the curve is defined anywhere."""
    return plainest(points.curve, points.projected_problem(box), search(points, box, start), start)


def locate(points: Points, box: Box, start: Mapping[str, float]) -> tuple[Trials, Trials | None]:
    """One table's minimum, roughly; and a lower one, if a full start leads away from it."""
    best = from_search(points, box, start)
    if len(start) < len(points.curve.parameters):
        if not len(best.sse):
            raise _undefined()
        return best, None
    projected, near = points.projected_problem(box), from_start(points, box, start)
    if not (len(best.sse) and _is_settled(near, box)[0] and near.is_as_good_as(best)[0]):
        theta = np.array([[start[name] for name in points.curve.parameters]])
        near = Trials.joined(near, minimise(projected, theta, ONE_GROUP, FINE, FINE_STEPS)[0])
    if not len(best.sse):
        return near.least(near.sse), None
    near = near[_is_settled(near, box) | near.is_as_good_as(best)]
    if not len(near.sse):
        return best, None
    near = plainest(points.curve, projected, near, start)
    return near, None if near.is_as_good_as(best, 1e-4)[0] else best


def is_special_case(small: Curve, theta: Array, large: Curve, box: Box, ranges: Mapping[str, Array]) -> bool:
    """Whether the large curve can follow the small one, over these ranges of its inputs."""
    if not set(small.inputs) <= set(large.inputs):
        return False
    shares = np.random.default_rng(SEED).random((len(ranges), 1, 20 + 5 * len(large.parameters))) ** 3
    columns = {
        name: low + share * (high - low)
        for (name, (low, high)), share in zip(ranges.items(), shares, strict=True)
    }
    values = Points(small, columns, shares[0]).curve_at(theta[None])[0]
    points = Points(large, columns, values).of_chosen_rows(np.isfinite(values[0]))
    shared = {
        name: value for name, value in zip(small.parameters, theta, strict=True) if name in large.parameters
    }
    least = min(search(points, box, start).sse.min() for start in ({}, shared))
    return bool(np.sqrt(least / points.n_rows) <= 1e-4 * np.ptp(points.response))


class Finisher:
    """Takes one table's fit the rest of the way. `points` are its rows, or a sample of them."""

    def __init__(self, points: Points, box: Box) -> None:
        self._points, self._box = points, box
        guesses = guess(points, np.random.default_rng(SEED), 32, {}, np.ones((1, 1)))[0]
        self._guesses, self._typical = guesses, np.median(np.abs(guesses), axis=0)
        self._nonlinear = ~np.isin(points.curve.parameters, points.curve.linear)
        corners = [
            names
            for step, _, names in nodes_of(points.curve.mean)
            if step is np.absolute or isinstance(step, Operation)
        ]
        # A minimum in one of these may be a corner of the sum of squares, where its slope is not zero.
        self._at_corners = np.isin(points.curve.parameters, list(frozenset().union(*corners)))

    @np.errstate(all="ignore")
    def __call__(self, problem: Problem, theta: Array, tolerance: float = EXACT) -> Minimum:
        """Where the sum of squares levels off short of a minimum, a parameter is running off, and is held."""
        held, cornered = np.zeros((2, len(theta)), bool)
        sse, n_runs = np.inf, 0
        cancellation = float(np.nan_to_num(self._points.cancellation(theta[None])[0], posinf=1.0))
        is_cancelling = cancellation > 1 / NO_EFFECT
        if is_cancelling:
            problem = replace(problem, response_length=problem.response_length * cancellation)
        while True:
            holding = replace(problem, box=self._box.holding(held, theta))
            found, moving = minimise(holding, theta[None], ONE_GROUP, tolerance, LAST_STEPS, LAST_DAMPING)
            if found.sse[0] == np.inf:
                raise _undefined()
            theta, step = found.theta[0], solve(found.triangle)[0]
            # A value near 0 is nothing special, unless vast terms cancel to make up for it.
            sizes = np.abs(theta) if is_cancelling else np.maximum(np.abs(theta), self._typical)
            idle = self._nonlinear & self._has_no_effect(found, sizes)
            if idle.any():
                held[np.flatnonzero(idle)[-1]] = True
            elif found.within(CONVERGED)[0]:
                break
            elif not moving[0] or found.sse[0] > sse * (1 - LEVEL):
                free = np.diagonal(found.triangle[0])[:-1] > 0
                stuck = np.lexsort(
                    (np.abs(step / sizes), free & self._at_corners, free & self._nonlinear, free)
                )[-1]
                held[stuck], cornered[stuck] = True, self._at_corners[stuck]
            elif (n_runs := n_runs + 1) == 3:
                raise self._still_moving(theta, step)
            sse = found.sse[0]
        # A Gauss-Newton step this short is safe, and costs no pass.
        if found.within(max(tolerance, 1e-11))[0]:
            theta = self._box.clip(theta + step)
        return self._judged(problem, found, theta, cornered, sizes)

    def _has_no_effect(self, found: Trials, sizes: Array) -> Array:
        """With the other parameters free to make up for it."""
        reach = lengths(inverse(found.triangle)[0])
        return (reach > 0) & (sizes < reach * _least_effect(found))

    def _judged(
        self, problem: Problem, found: Trials, theta: Array, cornered: Array, sizes: Array
    ) -> Minimum:
        triangle, sse = found.triangle, float(found.triangle[0, -1, -1] ** 2)
        on_bound = (theta <= self._box.lower) | (theta >= self._box.upper)
        kept = ((np.diagonal(triangle[0])[:-1] > 0) | cornered) & ~on_bound
        status: list[Status] = ["on a bound" if is_on else "estimated" for is_on in on_bound]
        idle = []
        if not kept.all() or cornered.any():
            whole = problem.linearise(found.theta, ONE_GROUP)[0]
            triangle = triangle_of((whole * np.append(kept, True)[:, None])[None])
            kept = np.diagonal(triangle[0])[:-1] > 0
            always_lost, effects = self._always_lost(on_bound, theta), lengths(whole[:-1])
            for place in np.flatnonzero(~kept & ~on_bound):
                # The change of the other parameters that makes up for a unit of this one.
                change = -solve(triangle_of(np.vstack([whole[:-1] * kept[:, None], whole[place]])[None]))[0]
                involved = np.abs(change) * effects > NO_EFFECT * effects[place]
                if not always_lost[place]:
                    involved &= np.abs(change) * effects * sizes[place] > 1e4 * _least_effect(found)
                involved[place], change[place] = True, 1.0
                if always_lost[place]:
                    idle.append(change * involved / (effects[place] or 1.0))
                for other in np.flatnonzero(involved):
                    status[other] = "confounded" if always_lost[place] else "ran off"
        directions = inverse(triangle)[0].T[kept]
        idle_directions = np.reshape(idle, (len(idle), len(theta)))
        return Minimum(
            theta, tuple(status), sse, float(found.rounding[0] + found.offset[0]), directions, idle_directions
        )

    def _always_lost(self, on_bound: Array, theta: Array) -> Array:
        """The parameters that depend on the earlier ones wherever the curve is tried."""
        problem = self._points.problem(Box.open(len(theta)).holding(on_bound, theta))
        found = problem.trials(self._guesses, np.zeros(len(self._guesses), int))
        pivots = np.diagonal(found.triangle, axis1=1, axis2=2)[found.sse < np.inf, :-1]
        return (pivots == 0).all(axis=0)  # type: ignore[no-any-return]

    def _still_moving(self, theta: Array, step: Array) -> ConvergenceError:
        shares = np.abs(step / theta)
        moving = ", ".join(
            f"{name} (at {value:.3g})"
            for name, value, share in zip(self._points.curve.parameters, theta, shares, strict=True)
            if not share < 0.01 * np.nanmax(shares)
        )
        return ConvergenceError(
            f"The fit did not converge: {moving} kept moving, and may be running off to infinity. The data may not "
            "have this shape. Try a curve with fewer parameters, or set bounds=."
        )


def _undefined() -> ConvergenceError:
    return ConvergenceError(
        "The curve is undefined or overflows at some rows, for all the values of the parameters that were tried. "
        "Look for a logarithm or a power of a negative number, or a division by 0. Or give start=."
    )
