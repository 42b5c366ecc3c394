"""Least squares in exact fractions, and the accuracy promise as an assertion."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np


def fractions(values):
    return [Fraction(value) for value in np.asarray(values).tolist()]


def root(value):
    """Of a fraction that may be far outside float64's range."""
    half = (value.numerator.bit_length() - value.denominator.bit_length()) // 2
    return math.ldexp(math.sqrt(value / Fraction(4) ** half), half)


def dot(a, b):
    # One common denominator makes the sums whole numbers, which is far quicker than adding fractions.
    return Fraction(sum(map(int.__mul__, a[0], b[0])), a[1] * b[1])


def _whole(column):
    denominator = math.lcm(*(value.denominator for value in column))
    return [value.numerator * (denominator // value.denominator) for value in column], denominator


@dataclass
class Exact:
    coef: list
    inverse: list
    sse: Fraction
    df: int
    floors: list

    @property
    def stderr(self):
        return [root(self.sse / self.df * self.inverse[j][j]) for j in range(len(self.coef))]

    def predict(self, row):
        return sum(c * value for c, value in zip(self.coef, row, strict=True))

    def variance_of_mean(self, row):
        size = range(len(row))
        return self.sse / self.df * sum(row[i] * self.inverse[i][j] * row[j] for i in size for j in size)


def exact_fit(columns, y, weights=None, ridge=None):
    """`columns` are lists of fractions, the intercept's included; `ridge` has a penalty for each."""
    size, plain = len(columns), [*columns, fractions(y)]
    weighted = (
        plain if weights is None else [list(map(Fraction.__mul__, c, fractions(weights))) for c in plain]
    )
    plain, weighted = list(map(_whole, plain)), list(map(_whole, weighted))
    sums = [[dot(a, b) for b in weighted] for a in plain]
    rows = [[*sums[i], *(Fraction(i == j) for j in range(size))] for i in range(size)]
    for i in range(size):
        rows[i][i] += Fraction(ridge[i]) if ridge else 0
    for i in range(size):
        rows[i] = [value / rows[i][i] for value in rows[i]]
        for k in set(range(size)) - {i}:
            rows[k] = [a - rows[k][i] * b for a, b in zip(rows[k], rows[i], strict=True)]
    coef = [row[size] for row in rows]
    sse = sums[size][size] - sum(c * sums[j][size] for j, c in enumerate(coef))
    floors = [1e-24 * root(sums[size][size] / sums[j][j]) for j in range(size)]
    return Exact(coef, [row[size + 1 :] for row in rows], sse, len(y) - size, floors)


def design(x, degree=1, intercept=True):
    x = np.asarray(x)
    predictors = map(fractions, x.reshape(len(x), -1).T)
    powers = [[value**power for value in column] for column in predictors for power in range(1, degree + 1)]
    return [[Fraction(1)] * len(x)] * intercept + powers


def assert_promise(m, exact, digits=13):
    tolerance = 10.0**-digits
    for j, (coef, stderr, floor) in enumerate(zip(exact.coef, exact.stderr, exact.floors, strict=True)):
        floor *= 1e13 * tolerance
        miss = abs(float(Fraction(m.coef[j]) - coef))
        assert miss <= max(tolerance * max(abs(float(coef)), stderr), floor), (
            m.names[j],
            m.coef[j],
            float(coef),
        )
        assert abs(m.stderr[j] - stderr) <= max(tolerance * stderr, floor), (m.names[j], m.stderr[j], stderr)
