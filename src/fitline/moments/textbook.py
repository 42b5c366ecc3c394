"""A summary's sums as exact fractions, and back: the means, variances and covariance that a textbook works with.

Fractions neither cancel nor overflow, so a formula can be written here just as the textbook has it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from fitline.formula import bind, parse
from fitline.kernels import double
from fitline.kernels.program import EXPONENT, LEAST, MOST, ORIGIN, SCALING_ROWS, SHIFT
from fitline.kernels.scaling import exponent_for
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.origin import double_double, shifted_columns, unshifted_coefficients
from fitline.moments.origin import exactly as exactly
from fitline.moments.solution import Solution
from fitline.moments.summary import Moments, Tally

Sums: TypeAlias = list[list[Fraction]]

TWO = Fraction(2)


def as_float(value: Fraction) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def as_written(value: float) -> Fraction:
    """The decimal that a float stands for: 0.1 is a tenth."""
    return Fraction(repr(value))


def root(value: Fraction) -> Fraction:
    """The square root, to 60 digits."""
    return Fraction(math.isqrt(value.numerator * value.denominator << 400), value.denominator << 200)


def as_given(moments: Moments, values: Array) -> Array:
    """Fractions with a row for each selected column, with the centring and scaling undone."""
    values = shifted_columns(values, moments.selection.steps, -exactly(moments.shifts))
    return values * np.array([[TWO**exponent] for exponent in moments.exponents.tolist()])  # type: ignore[no-any-return]


def raw_coefficients(solution: Solution) -> list[Fraction]:
    """A full-rank solution's coefficients, with the digits that rounding them to float64 loses."""
    exponents = solution.exponents.tolist()
    residual = exactly(solution.combinations([len(exponents) - 1])).sum(axis=0)[0]
    residual = unshifted_coefficients(residual, solution.selection.steps, exactly(solution.moments.shifts))
    return [
        -value * TWO ** (exponents[-1] - own) for value, own in zip(residual[:-1], exponents, strict=False)
    ]


def raw_sums(moments: Moments) -> Sums:
    """The weighted sums of products of the model's columns and the response, in the user's units."""
    sums = exactly(moments.selected_sums()).sum(axis=0) * TWO ** (2 * moments.weight_exponent)
    return as_given(moments, as_given(moments, sums).T).tolist()  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Figures:
    """Of one predictor and the response. Variances divide by `total`: n, or the sum of the weights."""

    total: Fraction
    mean_x: Fraction
    mean_y: Fraction
    var_x: Fraction
    var_y: Fraction
    cov: Fraction

    @staticmethod
    def of(sums: Sums) -> Figures:
        """From the sums of products of 1, x and y."""
        total = sums[0][0]
        (_, x, y), (_, xx, xy), (_, _, yy) = ([value / total for value in row] for row in sums)
        return Figures(total, x, y, xx - x * x, max(yy - y * y, Fraction(0)), xy - x * y)

    def moments(self, design: Design) -> Moments:
        """The moments of any unweighted rows that have these figures."""
        scaling = np.zeros((SCALING_ROWS, 3))
        scaling[LEAST], scaling[MOST] = np.inf, -np.inf
        offsets, scales = [Fraction(1)], [Fraction(1)]
        for slot, (mean, variance) in enumerate([(self.mean_x, self.var_x), (self.mean_y, self.var_y)], 1):
            origin = float(mean)
            exponent = int(exponent_for(origin, float(root(variance)), 1))
            scaling[[ORIGIN, EXPONENT, SHIFT], slot] = origin, exponent, math.ldexp(-origin, -exponent)
            offsets.append(mean - Fraction(origin))
            scales.append(TWO**-exponent)
        centred = np.array([[0, 0, 0], [0, self.var_x, self.cov], [0, self.cov, self.var_y]], object)
        exact = self.total * (centred + np.outer(np.array(offsets), np.array(offsets)))
        exact *= np.outer(np.array(scales), np.array(scales))
        sums = double_double(exact)
        error_bounds, n = np.sqrt(double.ROUNDING * sums[0].diagonal()), int(self.total)
        return Moments(design, (), scaling, sums, error_bounds, Tally(n, n, 0, 0.0), (0.0,))


def with_formula(design: Design, formula: str) -> Design:
    """Another formula over a design's numeric columns."""
    kinds = {name: "date" if kind == "date" else "number" for name, kind in design.kind_of.items()}
    plan = bind(parse(formula), list(kinds), kinds.__getitem__, learned=design.plan.learned)
    return replace(design, plan=plan, kinds=tuple(kinds[name] for name in plan.columns))  # type: ignore[misc]


def swapped(moments: Moments, design: Design) -> Moments:
    """The moments of a line, for the `design` in which its predictor and response have changed places."""
    moments, order = moments.unrefined(), np.array([0, 2, 1])
    return replace(
        moments,
        design=design,
        scaling=np.ascontiguousarray(moments.scaling[:, order]),
        sums=np.ascontiguousarray(moments.sums[:, order[:, None], order]),
        error_bounds=moments.error_bounds[order],
        roundoff=(2.0**-53 if moments.has_ranges and not design.is_date(design.variables[0]) else 0.0,),
    )
