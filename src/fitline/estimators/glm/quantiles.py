"""Quantiles of a new response, from the member of its family that has a given mean and variance.

SciPy is imported only when one is asked for.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from fitline.kernels.vector import Array

# From a probability, the mean, the variance and the family's parameter.
Quantile: TypeAlias = Callable[[float, Array, Array, float], Array]

# A sum of more gamma variables than this, on average, is very nearly a shifted gamma variable.
MANY_EVENTS = 30
HALVINGS = 40
ROWS_AT_A_TIME = 4096


def normal(p: float, mean: Array, variance: Array, _: float = 0.0) -> Array:
    from scipy import special

    return mean + special.ndtri(p) * np.sqrt(variance)


def gamma(p: float, mean: Array, variance: Array, _: float = 0.0) -> Array:
    from scipy import special

    scale = variance / mean
    return np.where(variance == 0, mean, special.gammaincinv(mean / scale, p) * scale)


def count(p: float, mean: Array, variance: Array, _: float = 0.0) -> Array:
    """Negative binomial if the variance is above the mean, and otherwise a multiple of a Poisson count."""
    from scipy import stats

    ratio, found = variance / mean, np.where(variance == 0, mean, np.nan)
    wide = ratio > 1 + 1e-8
    found[wide] = stats.nbinom.ppf(p, mean[wide] / (ratio[wide] - 1), 1 / ratio[wide])
    narrow = ~wide & (ratio > 0)
    step = np.where(ratio[narrow] < 1 - 1e-8, ratio[narrow], 1.0)
    found[narrow] = stats.poisson.ppf(p, mean[narrow] / step) * step
    return found


def compound_poisson(p: float, mean: Array, variance: Array, power: float) -> Array:
    """For a power between 1 and 2, a Tweedie variable is a Poisson number of gamma ones (Jørgensen 1997)."""
    events = mean**2 / (variance * (2 - power))
    shift = mean * (1 - 2 / power)  # which matches the skewness too
    found = shift + gamma(p, mean - shift, variance)
    found[np.exp(-events) >= p] = 0.0
    few = np.flatnonzero((events < MANY_EVENTS) & (np.exp(-events) < p))
    for start in range(0, len(few), ROWS_AT_A_TIME):
        rows = few[start : start + ROWS_AT_A_TIME]
        scale = (power - 1) * variance[rows] / mean[rows]
        highest = mean[rows] + np.sqrt(variance[rows] * p / (1 - p))  # Cantelli's inequality
        found[rows] = scale * _bisected(p, events[rows], (2 - power) / (power - 1), highest / scale)
    return found


def _bisected(p: float, events: Array, shape: float, highest: Array) -> Array:
    from scipy import special, stats

    numbers = np.arange(1, stats.poisson.isf(1e-12, events.max()) + 2)[:, None]
    chances, low, high = stats.poisson.pmf(numbers, events), np.zeros_like(highest), highest
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        is_below = np.exp(-events) + (chances * special.gammainc(numbers * shape, middle)).sum(axis=0) < p
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return high
