"""Choosing among parameters that give the same curve, as a width of -2 does for 2, or two peaks in either order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from fitline.estimators.curve.guesses import PERIODIC
from fitline.estimators.curve.marquardt import Problem, Trials
from fitline.estimators.curve.triangles import lengths
from fitline.formula.curve import Curve
from fitline.formula.derivative import nodes_of
from fitline.kernels.vector import Array

LONGEST_TERM = 3  # in nonlinear parameters
MOST_MOVES = 8


@np.errstate(all="ignore")
def plainest(curve: Curve, problem: Problem, found: Trials, start: Mapping[str, float]) -> Trials:
    """For each group, the best fit: in the form nearest to `start`, or else with positive and rising values."""
    assert problem.linear is not None and problem.project is not None
    best = found.least(found.sse)
    phases = np.isin(curve.parameters, _phases(curve))
    nonlinear = np.flatnonzero(~problem.linear)

    def choose(trials: Trials, tolerance: float) -> Trials:
        trials = trials[trials.is_as_good_as(best[np.searchsorted(best.groups, trials.groups)], tolerance)]
        return trials.least(*_oddities(curve, trials, nonlinear, phases, start))

    chosen = choose(found, 1e-7)
    for _ in range(MOST_MOVES if len(nonlinear) and len(chosen.sse) else 0):
        variants = problem.box.clip(np.stack(list(_variants(chosen.theta, nonlinear, phases))))
        groups = np.tile(chosen.groups, len(variants))
        theta, sse = problem.project(variants.reshape(len(groups), -1), groups)
        alike = np.sqrt(sse) <= np.tile(1.001 * np.sqrt(chosen.sse) + 16 * chosen.rounding, len(variants))
        if not alike.any():
            break
        before, chosen = (
            chosen,
            choose(Trials.joined(chosen, problem.trials(theta[alike], groups[alike])), 1e-5),
        )
        if np.array_equal(before.theta[:, nonlinear], chosen.theta[:, nonlinear]):
            break
    return chosen


def _variants(theta: Array, nonlinear: Array, phases: Array) -> Iterator[Array]:
    """Signs changed, phases turned, and runs of parameters exchanged."""
    places = np.arange(theta.shape[1])
    for flipped in (*combinations(nonlinear, 1), *combinations(nonlinear, 2)):
        yield np.where(np.isin(places, flipped), -theta, theta)
    for place in np.flatnonzero(phases):
        for turn in (0, np.pi):
            yield np.where(places == place, (theta + turn + np.pi) % (2 * np.pi) - np.pi, theta)
    for first, second in _pairs_of_runs(nonlinear):
        yield _exchanged(theta, first, second)


def _pairs_of_runs(places: Array) -> Iterator[tuple[Array, Array]]:
    """A term's parameters stand together, since they are numbered in order of first use."""
    for length in range(1, LONGEST_TERM + 1):
        for first, second in combinations(range(len(places) - length + 1), 2):
            if second >= first + length:
                yield places[first : first + length], places[second : second + length]


def _exchanged(theta: Array, first: Array, second: Array) -> Array:
    order = np.arange(theta.shape[1])
    order[first], order[second] = second, first
    return theta[:, order]


def twin_terms(problem: Problem, theta: Array, groups: Array, free: Array) -> list[tuple[Array, Array]]:
    """The pairs of runs of parameters that can trade places, at each of these values, and leave the fit as it is."""
    assert problem.project is not None
    project, sse = problem.project, problem.project(theta, groups)[1]
    return [
        pair
        for pair in _pairs_of_runs(np.flatnonzero(free))
        if np.isclose(project(_exchanged(theta, *pair), groups)[1], sse, rtol=1e-4, atol=0).all()
    ]


def _oddities(
    curve: Curve, trials: Trials, nonlinear: Array, phases: Array, start: Mapping[str, float]
) -> list[Array]:
    """Keys to sort by, the weightiest first."""
    theta, place = trials.theta, curve.parameters.index
    distance = np.zeros(len(theta))
    for name, value in start.items():
        if phases[place(name)]:
            distance += (theta[:, place(name)] - value) ** 2
        elif value:
            ratio = theta[:, place(name)] / value
            distance += np.minimum(np.log(np.abs(ratio)) ** 2, 1e3) + 1e3 * (ratio < 0)
    misordered = sum(
        (theta[:, place(low)] > theta[:, place(high)] for low, high in curve.ordered), 0 * distance
    )
    negative = (theta < 0) & ~phases
    # Of frequencies that agree at every row, this is least for the lowest.
    sensitivity = (np.abs(theta) * lengths(trials.triangle[:, :-1]))[:, ~phases].sum(axis=1)
    return [
        np.round(distance, 2),
        misordered,
        negative[:, nonlinear].sum(axis=1),
        negative.sum(axis=1),
        (np.abs(theta[:, phases]) > np.pi).sum(axis=1),
        np.round(np.log(sensitivity), 1),
        *np.round(np.log(np.abs(theta[:, nonlinear])), 3).T,
        trials.sse,
    ]


def _phases(curve: Curve) -> list[str]:
    """The names that are added to the argument of sin, cos or tan."""
    nodes = nodes_of(curve.mean)
    pending = [operands[0] for step, operands, _ in nodes if step in PERIODIC]
    names = []
    while pending:
        step, operands, _ = nodes[pending.pop()]
        if isinstance(step, str):
            names.append(step)
        elif step in (np.add, np.subtract, np.negative):
            pending += operands
    return names
