"""Deming's line and the split of a line's error, as answers that print themselves."""

from __future__ import annotations

import math
from dataclasses import dataclass

from fitline.line.deming import DemingLine
from fitline.line.straight import ErrorSplit
from fitline.show.text import aligned, number, printable, wrapped


def line_equation(y: str, intercept: float, slope: float, x: str, digits: int = 6) -> str:
    sign = "-" if slope < 0 else "+"
    return printable(f"{y} = {number(intercept, digits)} {sign} {number(abs(slope), digits)} {x}")


@dataclass(frozen=True, repr=False)
class Deming(DemingLine):
    def __repr__(self) -> str:
        table = [
            ["term", "coef", "stderr", f"{self.level * 100:g}% from", "to"],
            _row(
                "Intercept", self.intercept, self.intercept_stderr, self.intercept_lower, self.intercept_upper
            ),
            _row(self.x, self.slope, self.slope_stderr, self.slope_lower, self.slope_upper),
        ]
        note = f"Deming's line for n = {self.n:,}, with var({self.y} error) / var({self.x} error) = {self.ratio:g}. "
        if math.isnan(self.slope_stderr):
            table = [row[:2] for row in table]
            note += "Its jackknife errors need the rows (data=), and a line with any one of them left out."
        else:
            note += "Errors are by the jackknife."
        equation = line_equation(self.y, self.intercept, self.slope, self.x, self._digits())
        return "\n".join([equation, "", *aligned(table), "", *wrapped(note)])

    def _digits(self) -> int:
        """More where a far origin makes the two terms cancel."""
        cancelling = abs(self.intercept / self.slope) if self.slope else 0.0
        return min(3 + int(math.log10(cancelling)), 15) if 1e4 < cancelling < math.inf else 6


def _row(name: str, *values: float) -> list[str]:
    return [name, *(number(value, 6) for value in values)]


@dataclass(frozen=True, repr=False)
class LineError(ErrorSplit):
    def __repr__(self) -> str:
        parts = {
            "the floor, which no line beats": self.floor,
            "from the wrong slope": self.from_slope,
            "from missing the means": self.from_intercept,
            "mean squared error": self.total,
        }
        table = [
            [name, number(value, 6), f"{value / self.total:.1%}" if 0 < self.total < math.inf else ""]
            for name, value in parts.items()
        ]
        return "\n".join([line_equation("y", self.intercept, self.slope, "x", 15), "", *aligned(table)])
