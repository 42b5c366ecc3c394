"""Finding the least sum of squares with no starting values.

Each round screens many guesses, with the linear parameters solved out, and refines the best. Later rounds also guess
a few parameters afresh beside the best values so far, which finds one peak or period at a time.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from fitline.estimators.curve.guesses import PERIODIC, guess
from fitline.estimators.curve.marquardt import Box, Problem, Trials, minimise
from fitline.estimators.curve.points import Points
from fitline.estimators.curve.symmetry import twin_terms
from fitline.kernels.vector import Array

SEED = 20
REFINED = 12  # guesses refined in a round
SCREENED = 24  # guesses screened for each of those, and for each nonlinear parameter up to three
# In later rounds, these runs guess everything afresh, and these blend fresh guesses with an earlier minimum.
FRESH, BLENDED = slice(0, 2), slice(2, 8)
PARENTS = np.array([0, 0, 0, 0, 0, 0, 1, 1, 0, 0, 1, 2])  # the rank of the minimum that each run starts from
MOST_ROUNDS = 16
ROUGH, ROUGH_STEPS = 1e-3, 20
FINE, FINE_STEPS = 1e-7, 200
SEARCH_ROWS = 256


@np.errstate(all="ignore")
def search(points: Points, box: Box, start: Mapping[str, float]) -> Trials:
    """The best minima found for each group. Half of the first round keeps the values in `start`."""
    few, most_cycles = _few_rows(points), _most_cycles(points)
    problem, random = few.projected_problem(box), np.random.default_rng(SEED)
    assert problem.linear is not None
    free = ~problem.linear & (box.lower < box.upper)
    n_free, is_periodic = int(free.sum()), any(step in PERIODIC for step in points.curve.mean.steps)
    screened = SCREENED * min(n_free, 3) * (3 if is_periodic else 1) or 1
    # How many rounds in a row must find nothing better.
    patience = (n_free if n_free > 3 else max(n_free - 1, 1)) + (2 if is_periodic else 0)

    active = np.arange(points.n_groups)
    kept = np.full((1, REFINED, len(free)), np.nan)  # NaN stands for a parameter that is to be guessed
    kept[:, ::2] = [start.get(name, np.nan) for name in points.curve.parameters]
    pool: Trials | None = None
    parents: Array | None = None
    twins: list[tuple[Array, Array]] = []
    idle = np.zeros(points.n_groups, int)
    for _ in range(MOST_ROUNDS):
        values = dict(zip(points.curve.parameters, np.moveaxis(kept.repeat(screened, 1), 2, 0), strict=True))
        guesses = guess(few.of_groups(active), random, REFINED * screened, values, most_cycles[active])
        if parents is not None:
            runs = guesses.reshape(len(active), REFINED, screened, -1)
            _blend(runs[:, BLENDED], parents[:, BLENDED], twins, random)
        starts = _screen(problem, _inside(guesses, box, random), active, screened)
        found, _ = minimise(problem, starts, active.repeat(REFINED), ROUGH, ROUGH_STEPS)
        if pool is None:
            twins = twin_terms(problem, starts[:REFINED], np.zeros(REFINED, int), free)
        else:
            before = pool.least(pool.sse)[active]
            is_idle = before.is_as_good_as(found.least(found.sse), ROUGH)
            idle[active] = np.where(is_idle, idle[active] + 1, 0)
        pool = found if pool is None else Trials.joined(pool, found)
        active = active[idle[active] < patience]
        if not len(active) or not n_free:
            break
        parents = _parents(_distinct(pool), active)
        kept = np.where(_changes(free, random), np.nan, parents)
    assert pool is not None
    # On a sample of the rows, the best may owe its place to luck.
    pool, margin = (pool, 0.02) if few is points else (_distinct(pool), 0.2)
    pool = pool.least(pool.sse, count=REFINED)
    pool = pool[pool.is_as_good_as(pool.least(pool.sse)[pool.groups], margin) | (pool.sse == np.inf)]
    return minimise(points.projected_problem(box), pool.theta, pool.groups, FINE, FINE_STEPS)[0]


def _distinct(pool: Trials) -> Trials:
    """One trial for each minimum, in order of group and then of merit."""
    pool = pool.least(pool.sse, count=len(pool.sse))
    is_new = (np.diff(pool.groups) > 0) | (pool.sse[1:] > pool.sse[:-1] * (1 + ROUGH))
    return pool[np.append(True, is_new)]


def _parents(minima: Trials, groups: Array) -> Array:
    first, last = (np.searchsorted(minima.groups, groups, side)[:, None] for side in ("left", "right"))
    return minima.theta[np.minimum(first + PARENTS, last - 1)]  # type: ignore[no-any-return]


def _screen(problem: Problem, guesses: Array, groups: Array, screened: int) -> Array:
    """The best of each run of guesses. The best overall would often all lead to one minimum."""
    assert problem.project is not None
    theta, sse = problem.project(guesses.reshape(-1, guesses.shape[2]), groups.repeat(guesses.shape[1]))
    return theta[sse.reshape(-1, screened).argmin(axis=1) + np.arange(0, len(sse), screened)]  # type: ignore[no-any-return]


def _changes(free: Array, random: np.random.Generator) -> Array:
    """Which parameters each run guesses afresh: all, a few that stand together in the formula, or all but those."""
    places = np.cumsum(free) - 1
    first = random.permutation(np.resize(random.permutation(places[-1] + 1), REFINED))[:, None]
    changes = (places >= first) & (places < first + random.integers(1, 4, (REFINED, 1)))
    changes ^= random.random((REFINED, 1)) < 0.3
    changes[FRESH] = changes[BLENDED] = True
    changes[~changes[:, free].any(axis=1)] = True
    return changes | ~free  # type: ignore[no-any-return]


def _blend(
    guesses: Array, parents: Array, twins: list[tuple[Array, Array]], random: np.random.Generator
) -> None:
    """Draw guesses towards a minimum. One term is first copied onto its twin, which splits a wide peak in two."""
    parents = parents.copy()
    for run in range(parents.shape[1] if twins else 0):
        source, target = twins[random.integers(len(twins))][:: (-1) ** run]
        parents[:, run, target] = parents[:, run, source]
    share = random.random(guesses.shape[1:]) ** 2
    guesses[:] = share * guesses + (1 - share) * parents[:, :, None]


def _inside(guesses: Array, box: Box, random: np.random.Generator) -> Array:
    """A guess beyond a bound is reflected in it, and if that overshoots the other bound, drawn between them."""
    guesses = np.where(guesses < box.lower, 2 * box.lower - guesses, guesses)
    guesses = np.where(guesses > box.upper, 2 * box.upper - guesses, guesses)
    between = box.lower + random.random(guesses.shape[1:]) * (box.upper - box.lower)
    return np.where(guesses < box.lower, between, guesses)


def _most_cycles(points: Points) -> Array:
    """Nyquist's limit, for the column with the most distinct values."""
    steps = [np.count_nonzero(np.diff(np.sort(values)), axis=1) for values in points.columns.values()]
    return np.maximum(np.max(steps, axis=0), 2)[:, None] / 2  # type: ignore[no-any-return]


def _few_rows(points: Points) -> Points:
    """A sample that favours unusual responses, so as to keep a narrow peak, and is weighted to make up for that."""
    if points.n_rows <= 2 * SEARCH_ROWS:
        return points
    unusual = np.abs(points.response - np.median(points.response, axis=1, keepdims=True))
    unusual = np.nan_to_num(unusual / unusual.max(axis=1, keepdims=True), nan=1.0) ** 2
    chances = 1 + unusual / unusual.mean(axis=1, keepdims=True)
    waits = np.random.default_rng(SEED).exponential(size=points.n_rows) / chances
    rows = np.argpartition(waits, SEARCH_ROWS, axis=1)[:, :SEARCH_ROWS]
    chances = np.minimum(chances * SEARCH_ROWS / (2 * points.n_rows), 1.0)
    weighted = Points(points.curve, points.columns, points.response, points.weighted(chances**-0.5))
    return weighted.changed(lambda values: np.take_along_axis(values, rows, axis=1))
