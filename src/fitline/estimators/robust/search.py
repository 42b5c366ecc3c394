"""The S-estimate: the fit whose residuals have the least robust scale (Rousseeuw and Yohai 1984).

It is searched for from exact fits to random rows, as in Salibian-Barrera and Yohai's (2006) fast-S.
"""

from __future__ import annotations

import contextlib
import math
from dataclasses import replace

import numpy as np

from fitline.estimators.glm.irls import NotConverged
from fitline.estimators.held_rows import HeldRows
from fitline.estimators.robust.losses import HALF_BREAKDOWN, m_scales
from fitline.estimators.robust.steps import Solved, ridged, solve
from fitline.kernels.vector import Array

STARTS = 500
# How many of the best starts go on to each further round, and the steps that they take in it.
ROUNDS = ((STARTS, 1), (50, 4), (10, 20))
# The rows that the search sees: so many, and so many more for each term.
SAMPLE, SAMPLE_PER_TERM = 2000, 20
CELLS_AT_A_TIME = 1 << 19
# The best is always refined on all the rows, and others too if rows times terms squared leaves room under this.
REFINING_WORK = 1e8
# Two fits that differ by less than this many scales are on their way to the same minimum.
ALIKE = 0.05


def s_estimate(rows: HeldRows, least_scale: float, seed: int) -> Solved:
    rng = np.random.default_rng(seed)
    sample = _sample(rows, rng)
    fits, scales = _exact_fits(sample, rng), np.zeros(STARTS)
    for count, n_steps in ROUNDS:
        best = fits[np.argsort(scales, kind="stable")[:count]]
        batches = np.array_split(best, min(1 + count * sample.x.size // CELLS_AT_A_TIME, count))
        fits, scales = map(
            np.concatenate,
            zip(*(_improved(sample, own, least_scale, n_steps) for own in batches), strict=True),
        )

    def scale_of(residuals: Array, last: float) -> float:
        return float(m_scales(residuals[None], rows.counts, rows.rank, least_scale, np.array([last]))[0])

    chosen: list[int] = []
    for place in np.argsort(scales, kind="stable").tolist():
        if all(np.linalg.norm(fits[place] - fits[other]) > ALIKE * scales[place] for other in chosen):
            chosen.append(place)
    first, *others = chosen[: math.ceil(REFINING_WORK / (rows.x.size * rows.rank))]
    near = 0.01 if sample is rows else 0.1
    found = [solve(rows, HALF_BREAKDOWN, fits[first], scale_of, scales[first], near)]
    for place in others if found[0].scale > least_scale else ():
        with contextlib.suppress(NotConverged):
            found.append(solve(rows, HALF_BREAKDOWN, fits[place], scale_of, scales[place], near))
    return min(found, key=lambda solved: solved.scale)


def _sample(rows: HeldRows, rng: np.random.Generator) -> HeldRows:
    """Rows of high leverage are likelier to be drawn and count for less, so that no rare level is missed."""
    if len(rows.y) <= SAMPLE + SAMPLE_PER_TERM * rows.rank:
        return rows
    shares = rows.counts / rows.counts.sum()
    leverages = rows.squared_lengths() * shares
    leverages[leverages > 2] = 0.0  # a wild row, which had no part in the directions
    leverages *= min(2 * rows.rank / leverages.sum(), 1.0)
    chances = np.minimum(SAMPLE * shares + SAMPLE_PER_TERM * leverages, 1.0)
    drawn = np.flatnonzero(rng.random(len(chances)) < chances)
    return replace(rows.take(drawn), counts=rows.counts[drawn] / chances[drawn])


def _exact_fits(rows: HeldRows, rng: np.random.Generator) -> Array:
    """Each passes through as many random rows as there are terms.

    A row that adds nothing to those before it is passed over, so that factors do no harm (Koller and Stahel 2017).
    """
    x, rank = rows.x.T, rows.rank
    least = 1e-8 * np.linalg.norm(x, axis=1)
    turned, found = np.linalg.qr(rng.standard_normal((rank, rank))).Q, []
    for count in map(
        len, np.array_split(range(STARTS), min(1 + STARTS * rank**2 // CELLS_AT_A_TIME, STARTS))
    ):
        # The rows of `free` span the moves that keep a fit on the rows chosen so far.
        fits, free = np.zeros((count, rank)), np.tile(turned, (count, 1, 1))
        for chosen in rng.choice(len(x), (rank, count), p=rows.counts / rows.counts.sum()):
            move, free = free[:, 0] / np.linalg.norm(free[:, 0], axis=1, keepdims=True), free[:, 1:]
            again = np.flatnonzero(np.abs(np.einsum("ij,ij->i", move, x[chosen])) <= least[chosen])
            is_new = np.abs(move[again] @ rows.x) > least
            chosen[again] = np.where(is_new, rng.random(is_new.shape) ** (1 / rows.counts), -1).argmax(axis=1)
            rate = np.einsum("ij,ij->i", move, x[chosen])
            move /= np.where(np.abs(rate) > least[chosen], rate, np.inf)[:, None]
            fits += move * (rows.y[chosen] - np.einsum("ij,ij->i", fits, x[chosen]))[:, None]
            free = free - (free @ x[chosen, :, None]) * move[:, None]
        found.append(fits)
    return np.concatenate(found)


def _improved(rows: HeldRows, fits: Array, least_scale: float, n_steps: int) -> tuple[Array, Array]:
    """Several fits after some steps of reweighted least squares, and their scales."""
    residuals = rows.y - fits @ rows.x
    scales = m_scales(residuals, rows.counts, rows.rank, least_scale, tolerance=0.1)
    for _ in range(n_steps):
        weights = HALF_BREAKDOWN.weight(residuals / scales[:, None]) * rows.counts
        matrices = ridged((weights[:, None] * rows.x) @ rows.x.T)
        fits = fits + np.linalg.solve(matrices, ((weights * residuals) @ rows.x.T)[:, :, None])[:, :, 0]
        residuals = rows.y - fits @ rows.x
        scales = m_scales(residuals, rows.counts, rows.rank, least_scale, scales, 0.01)
    return fits, scales
