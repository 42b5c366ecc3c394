"""Finding a value that many rows share far from the rest, such as the -200 that a sensor logs for "no reading"."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fitline.kernels.vector import Array
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.reading import rows_at_a_time
from fitline.moments.rows import Rows, as_floats

FEWEST_TIES = 3


class Extreme(NamedTuple):
    """The greatest of some values, and how many observations have it. Least values are negated."""

    value: float = -math.inf
    n: float = 0

    @staticmethod
    def of(values: Array, counts: Array | None) -> Extreme:
        greatest = values.max(initial=-math.inf)
        ties = values == greatest
        return Extreme(float(greatest), float(np.count_nonzero(ties) if counts is None else counts @ ties))

    def join(self, other: Extreme) -> Extreme:
        return Extreme(self.value, self.n + other.n) if self.value == other.value else max(self, other)


class TiedExtreme(NamedTuple):
    """A variable's least or greatest value, set against the rest of its values."""

    variable: int
    value: float
    n: int
    nearest: float  # of the rest
    n_nearest: int
    farthest: float
    n_rest: int
    gap: float  # to the nearest, in standard deviations of the rest


def _used(rows: Rows) -> tuple[list[Array], Array | None]:
    mask = rows.used()
    used = slice(None) if mask.all() else mask
    counts = None if rows.counts is None else rows.counts[used]
    return [np.ascontiguousarray(as_floats(variable)[used]) for variable in rows.variables], counts


def extremes_of(rows: Rows) -> list[Extreme]:
    """Each variable's least value, and then its greatest."""
    variables, counts = _used(rows)
    return [Extreme.of(signed, counts) for values in variables for signed in (-values, values)]


def tied_extremes(extremes: list[Extreme], n: int, fitted: FittedRows) -> list[TiedExtreme]:
    """The extremes that several observations share, in variables with three values or more.

    It reads the rows again only if there are any.
    """
    tied = [
        (place, 1 if place % 2 else -1, own, other)
        for place, own in enumerate(extremes)
        if own.n >= FEWEST_TIES and own.n + (other := extremes[place ^ 1]).n < n
    ]
    if not tied:
        return []

    def sum_the_rest(rows: Rows) -> list[tuple[Extreme, Array]]:
        variables, counts = _used(rows)
        found = []
        for place, sign, own, other in tied:
            values = sign * variables[place // 2]
            rest = np.flatnonzero(values < own.value)
            values, own_counts = values.take(rest), None if counts is None else counts.take(rest)
            # As shares of the way from the other extreme, the squares cannot overflow.
            shares = (values + other.value) / (own.value + other.value)
            counted = shares if own_counts is None else shares * own_counts
            found.append((Extreme.of(values, own_counts), np.array([counted.sum(), counted @ shares])))
        return found

    def join(a: list[tuple[Extreme, Array]], b: list[tuple[Extreme, Array]]) -> list[tuple[Extreme, Array]]:
        return [(one[0].join(two[0]), one[1] + two[1]) for one, two in zip(a, b, strict=True)]

    found = []
    rests = fitted.fold(sum_the_rest, join, rows_at_a_time(len(extremes)))
    for (place, sign, own, other), (nearest, sums) in zip(tied, rests, strict=True):
        n_rest = int(n - own.n)
        mean, mean_square = (sums / n_rest).tolist()
        deviation = math.sqrt(max(mean_square - mean * mean, 0.0))
        gap = (own.value - nearest.value) / (own.value + other.value)
        found.append(
            TiedExtreme(
                variable=place // 2,
                value=sign * own.value,
                n=int(own.n),
                nearest=sign * nearest.value,
                n_nearest=int(nearest.n),
                farthest=-sign * other.value,
                n_rest=n_rest,
                gap=gap / deviation if deviation else math.inf,
            )
        )
    return found
