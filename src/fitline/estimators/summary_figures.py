"""A line from a textbook's summary figures, with no rows."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, Self

from fitline.errors import DataError, FitlineError, Unsupported
from fitline.estimators import least_squares
from fitline.estimators.covariance import Covariance
from fitline.estimators.linear import LinearResult
from fitline.estimators.result import Result, Statistic
from fitline.estimators.solved import SolvedResult
from fitline.fields import Fields
from fitline.formula import plan_of_columns
from fitline.moments.design import Design, shared_design
from fitline.moments.solution import Solution
from fitline.moments.textbook import Figures, as_float, as_written, root
from fitline.sources import Source

SUMMARY = ("mean_x", "mean_y", "sd_x", "sd_y", "r")
SUMS = ("n", "sum_x", "sum_y", "sum_xx", "sum_xy")
# Sums that were added up in float64 may be off by this share, and so seem just impossible.
ROUNDING = Fraction(1, 10**14)

Given = Mapping[str, Fraction]


@dataclass(eq=False)
class SummaryResult(LinearResult):
    """A whole fit, which remembers the means and standard deviations that it came from."""

    given: Given = field(default_factory=dict)


@dataclass(eq=False)
class BareLine(SolvedResult):
    """A line from figures that lack n or the sum of y², and so say nothing of its errors."""

    MODEL = "figures"
    STATISTICS = ("r", "r2")

    given: Given = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return "summary-figure"

    @property
    def lacking(self) -> str:
        return "sum_yy" if "n" in self.given else "n"

    @property
    def n(self) -> Any:
        return int(self.given["n"]) if "n" in self.given else math.nan

    @property
    def df_resid(self) -> float:
        return float(self.n) - 2

    @property
    def r(self) -> float:
        return float(self.given.get("r", math.nan))

    @property
    def r2(self) -> float:
        return self.r**2

    @property
    def classical(self) -> None:
        return None

    def required_covariance(self, what: str) -> Covariance:
        raise FitlineError(f"{what} needs {self.lacking}, which was not among the figures.")

    def refitted(self, source: Source, design: Design) -> Result:
        raise Unsupported("A line from summary figures has no rows to fit again.")

    def summary_statistics(self) -> list[list[Statistic]]:
        if "n" in self.given:
            return [[Statistic("n", self.n, "count")]]
        return [[Statistic("r", self.r, "share"), Statistic("R²", self.r2, "share")]]

    def own_notes(self) -> Iterator[str]:
        yield f"Standard errors and intervals need {self.lacking} too."

    def document(self) -> dict[str, Any]:
        return {"figures": {name: float(value) for name, value in self.given.items()}}

    @classmethod
    def from_document(cls, fields: Fields, design: Design) -> Self:
        part = fields.part("figures")
        line = line_from({name: part.number(name) for name in (SUMS if "n" in part else SUMMARY)})
        assert isinstance(line, cls)
        return line


def finite(name: str, value: object) -> int | float:
    """A number that the user gave."""
    if isinstance(value, Integral):
        return int(value)
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise FitlineError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def line_from(figures: Mapping[str, float]) -> LinearResult | BareLine:
    """The figures are those of `SUMMARY` and perhaps n and ddof, or those of `SUMS` and perhaps sum_yy."""
    if "n" in figures and (finite("n", n := figures["n"]) % 1 or not 2 <= n <= 2**53):
        raise DataError(f"n must be a whole number of rows, at least 2, not {n!r}.")
    given = {name: as_written(finite(name, value)) for name, value in figures.items()}
    for name, value in given.items():
        if abs(value) > sys.float_info.max:
            raise DataError(f"{name} is too large for float64. Use larger units.")
    solution = _of_summary(given) if "r" in given else _of_sums(given)
    if "n" not in given or not ("r" in given or "sum_yy" in given):
        return BareLine(solution, given, named=False)
    return (
        SummaryResult(solution, given=given, named=False)
        if "r" in given
        else LinearResult(solution, named=False)
    )


def _of_summary(given: Given) -> Solution:
    x, y, sx, sy, r = (given[name] for name in SUMMARY)
    for name in ("sd_x", "sd_y"):
        if given[name] < 0:
            raise DataError(f"{name} is {float(given[name]):g}, but a standard deviation cannot be negative.")
    if abs(r) > 1 + ROUNDING:
        raise DataError(f"r is {float(r)}, but a correlation lies between -1 and 1.")
    count = given.get("n", Fraction(3))  # the line is the same for any n
    share = (count - given.get("ddof", 1)) / count
    return _solved(Figures(count, x, y, share * sx * sx, share * sy * sy, share * r * sx * sy), ROUNDING)


def _of_sums(given: Given) -> Solution:
    count, x, y, xx, xy = (given[name] for name in SUMS)
    # Without the sum of y², that of rows exactly on the line gives the same line.
    on_line = y * y / count + ((xy - x * y / count) ** 2 / sxx if (sxx := xx - x * x / count) > 0 else 0)
    yy = given.get("sum_yy", on_line)
    for name, total, squares in (("x", x, xx), ("y", y, yy)):
        if squares < total * total / count * (1 - ROUNDING):
            raise DataError(
                f"sum_{name}{name} is less than sum_{name}² / n = {as_float(total * total / count):.15g}, which would "
                f"make the variance negative. It must be the sum of {name}² itself, not of squares about the mean."
            )
    line = Figures.of([[count, x, y], [x, xx, xy], [y, xy, yy]])
    if line.var_x <= 0:
        return _solved(replace(line, var_x=Fraction(0), cov=Fraction(0)), ROUNDING)
    blur = ROUNDING * (yy + (line.cov / line.var_x) ** 2 * xx) / count
    if line.cov**2 / line.var_x > line.var_y + blur:
        raise DataError("No rows have these sums: they put the correlation r outside -1 to 1. Check sum_xy.")
    return _solved(line, blur / line.var_y if line.var_y else Fraction(1))


def _solved(line: Figures, blur: Fraction) -> Solution:
    """`blur` is how far rounding may have moved r²."""
    perfect = line.var_x * line.var_y
    if line.total == 2 and line.cov**2 < perfect * (1 - 4 * blur):
        raise DataError("Two rows always lie on a line, so with n = 2 the correlation r must be 1 or -1.")
    if line.cov**2 > perfect:
        line = replace(line, cov=root(perfect) * (1 if line.cov > 0 else -1))
    design = shared_design(plan_of_columns(("x",), ("number",), "y", 1, True), ("number", "number"))
    return least_squares.solve(line.moments(design))
