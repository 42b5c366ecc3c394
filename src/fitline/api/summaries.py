"""A line from a textbook's summary figures, with no rows."""

from __future__ import annotations

import sys
from dataclasses import replace
from fractions import Fraction

from fitline.errors import DataError, FitlineError
from fitline.estimators import least_squares
from fitline.estimators.linear import LinearResult
from fitline.formula import plan_of_columns
from fitline.line.straight import finite
from fitline.models.linear import LinearFit
from fitline.moments.design import shared_design
from fitline.moments.textbook import Figures, as_float, as_written, root

# Sums that were added up in float64 may be off by this share, and so seem just impossible.
ROUNDING = Fraction(1, 10**14)


def from_summary(
    *, n: int, mean_x: float, mean_y: float, sd_x: float, sd_y: float, r: float, ddof: int = 1
) -> LinearFit:
    """The fit of any rows with these figures. The standard deviations divide by `n - ddof`.

    >>> from_summary(n=20, mean_x=10, mean_y=50, sd_x=2, sd_y=8, r=0.5).coef
    array([30.,  2.])
    """
    count = _count(n)
    x, y, sx, sy, correlation = _written(mean_x=mean_x, mean_y=mean_y, sd_x=sd_x, sd_y=sd_y, r=r)
    if ddof not in (0, 1):
        raise FitlineError(f"ddof must be 1 (the sds divide by n - 1) or 0 (by n), not {ddof!r}.")
    for name, sd in (("sd_x", sd_x), ("sd_y", sd_y)):
        if sd < 0:
            raise DataError(f"{name} is {sd}, but a standard deviation cannot be negative.")
    if abs(correlation) > 1 + ROUNDING:
        raise DataError(f"r is {r}, but a correlation lies between -1 and 1.")
    share = (count - int(ddof)) / count
    return _fit(
        Figures(count, x, y, share * sx * sx, share * sy * sy, share * correlation * sx * sy), ROUNDING
    )


def from_sums(
    *, n: int, sum_x: float, sum_y: float, sum_xx: float, sum_xy: float, sum_yy: float
) -> LinearFit:
    """The fit of any rows with these plain sums: `sum_xx` is that of x², not of squares about the mean.

    >>> from_sums(n=4, sum_x=10, sum_y=25, sum_xx=30, sum_xy=74, sum_yy=183).slope
    2.3
    """
    count = _count(n)
    x, y, xx, xy, yy = _written(sum_x=sum_x, sum_y=sum_y, sum_xx=sum_xx, sum_xy=sum_xy, sum_yy=sum_yy)
    for name, total, squares in (("x", x, xx), ("y", y, yy)):
        if squares < total * total / count * (1 - ROUNDING):
            raise DataError(
                f"sum_{name}{name} is less than sum_{name}² / n = {as_float(total * total / count):.15g}, which would "
                f"make the variance negative. It must be the sum of {name}² itself, not of squares about the mean."
            )
    line = Figures.of([[count, x, y], [x, xx, xy], [y, xy, yy]])
    if line.var_x <= 0:
        return _fit(replace(line, var_x=Fraction(0), cov=Fraction(0)), ROUNDING)
    blur = ROUNDING * (yy + (line.cov / line.var_x) ** 2 * xx) / count
    if line.cov**2 / line.var_x > line.var_y + blur:
        raise DataError("No rows have these sums: they put the correlation r outside -1 to 1. Check sum_xy.")
    return _fit(line, blur / line.var_y if line.var_y else Fraction(1))


def _count(n: int) -> Fraction:
    if finite("n", n) % 1 or not 2 <= n <= 2**53:
        raise DataError(f"n must be a whole number of rows, at least 2, not {n!r}.")
    return Fraction(int(n))


def _written(**figures: float) -> list[Fraction]:
    values = [as_written(finite(name, value)) for name, value in figures.items()]
    for name, value in zip(figures, values, strict=True):
        if abs(value) > sys.float_info.max:
            raise DataError(f"{name} is too large for float64. Use larger units.")
    return values


def _fit(line: Figures, blur: Fraction) -> LinearFit:
    """`blur` is how far rounding may have moved r²."""
    perfect = line.var_x * line.var_y
    if line.total == 2 and line.cov**2 < perfect * (1 - 4 * blur):
        raise DataError("Two rows always lie on a line, so with n = 2 the correlation r must be 1 or -1.")
    if line.cov**2 > perfect:
        line = replace(line, cov=root(perfect) * (1 if line.cov > 0 else -1))
    design = shared_design(plan_of_columns(("x",), ("number",), "y", 1, True), ("number", "number"))
    return LinearFit(LinearResult(least_squares.solve(line.moments(design)), named=False))
