"""The steps of an expression that NumPy has no ufunc for. In each, NaN is a missing value."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fitline.errors import FormulaError

if TYPE_CHECKING:
    from fitline.formula.expression import Expression

Floats: TypeAlias = NDArray[np.float64]
Label: TypeAlias = str | int | bool

MICROSECONDS_PER_DAY = 86_400_000_000
COMPARISONS: dict[str, np.ufunc] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
CALENDAR: dict[str, dict[int, Label]] = {
    "year": {},
    "quarter": {quarter: f"Q{quarter}" for quarter in range(1, 5)},
    "month": dict(enumerate("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(), 1)),  # noqa: SIM905
    "weekday": dict(enumerate(("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"), 1)),
    "hour": {hour: hour for hour in range(24)},
}


class Operation:
    """Called with `nin` operands, as a ufunc is."""

    nin: ClassVar[int] = 1

    def __call__(self, *operands: Floats) -> Floats:
        raise NotImplementedError

    def slope(self, *operands: Floats) -> Floats:
        """The derivative in the first operand, which is 0 for a step function."""
        return 0.0 * self(*operands)

    @property
    def levels(self) -> dict[int, Label]:
        """The name of each value, if the values are categories."""
        return {}


class Condition(Operation):
    """Gives 1 for true and 0 for false."""

    @property
    def levels(self) -> dict[int, Label]:
        return {0: False, 1: True}


@dataclass(frozen=True)
class Compare(Condition):
    sign: str
    nin = 2

    def __call__(self, *operands: Floats) -> Floats:
        left, right = operands
        return np.where(np.isnan(left) | np.isnan(right), np.nan, COMPARISONS[self.sign](left, right))


@dataclass(frozen=True)
class HasLevel(Condition):
    """`column == "level"`. It reads the column's labels, so `Expression.evaluate` asks its caller."""

    column: str
    level: str
    nin = 0


@dataclass(frozen=True)
class Connective(Condition):
    """Kleene's logic, as in R and SQL: a missing operand matters only if the other leaves the answer open."""

    word: str  # "and" or "or"
    nin = 2

    def __call__(self, *operands: Floats) -> Floats:
        decisive = self.word == "or"
        left, right = (np.abs(np.sign(operand)) for operand in operands)
        return np.where((left == decisive) | (right == decisive), float(decisive), left * right)


@dataclass(frozen=True)
class Not(Condition):
    def __call__(self, *operands: Floats) -> Floats:
        return 1.0 - np.abs(np.sign(operands[0]))


@dataclass(frozen=True)
class DatePart(Operation):
    """Of a date in days since 1970-01-01."""

    part: str

    def __call__(self, *operands: Floats) -> Floats:
        days: Floats = np.floor(operands[0])
        if self.part == "hour":  # a fraction of a day is inexact, and may fall just short of the hour
            microseconds: Floats = np.rint((operands[0] - days) * MICROSECONDS_PER_DAY)
            return microseconds // 3.6e9
        if self.part == "weekday":
            return (days + 3) % 7 + 1
        known = np.abs(days) < 1e15
        dates = np.where(known, days, 0).astype(np.int64).astype("M8[D]")
        years, months = np.divmod(dates.astype("M8[M]").astype(np.int64), 12)
        parts = {"year": years + 1970, "quarter": months // 3 + 1, "month": months + 1}
        return np.where(known, parts[self.part], np.nan)

    @property
    def levels(self) -> dict[int, Label]:
        return CALENDAR[self.part]


@dataclass(frozen=True)
class Bins(Operation):
    """The number of the interval that holds a value, from 1. NaN for a value outside them all."""

    breaks: tuple[float, ...]
    labels: tuple[str, ...]
    right: bool  # whether an interval holds its upper end, rather than its lower
    closed: bool  # whether the one end left over is held too

    def __call__(self, *operands: Floats) -> Floats:
        values, n_bins = operands[0], len(self.labels)
        bins = np.searchsorted(self.breaks, values, "left" if self.right else "right")
        if self.closed:
            bins = np.where(values == self.breaks[0 if self.right else -1], 1 if self.right else n_bins, bins)
        return np.where((bins >= 1) & (bins <= n_bins), bins, np.nan)

    @property
    def levels(self) -> dict[int, Label]:
        return dict(enumerate(self.labels, 1))


@dataclass(frozen=True)
class Piecewise(Operation):
    """A polynomial below the first break, and one from each break on, in the distance from that break."""

    breaks: tuple[float, ...]
    pieces: tuple[tuple[float, ...], ...]  # coefficients, with the constant first

    @property
    def origins(self) -> tuple[float, ...]:
        return (self.breaks[0], *self.breaks)

    def __call__(self, *operands: Floats) -> Floats:
        return self._horner(operands[0], np.array(self.pieces).T)

    def slope(self, *operands: Floats) -> Floats:
        return self._horner(operands[0], np.polynomial.polynomial.polyder(np.array(self.pieces).T))

    def _horner(self, x: Floats, coefficients: Floats) -> Floats:
        piece = np.searchsorted(self.breaks, x, "right")
        distance = x - np.take(self.origins, piece)
        values: Floats = coefficients[-1].take(piece)
        for of_power in coefficients[-2::-1]:
            values = values * distance + of_power.take(piece)
        return values


@dataclass(frozen=True)
class Unlearned(Operation):
    """Holds the place of a transform, such as scale(x), until the rows have given it their statistics."""

    source: str
    argument: Expression = field(compare=False)  # comparing nested ones would take exponential time
    statistics: tuple[str, ...] = ()  # "mean", "sd"
    probabilities: tuple[float, ...] = ()  # of quantiles, which are wanted instead
    within: tuple[float, float] = (-np.inf, np.inf)  # the values that the quantiles are taken of

    def __call__(self, *operands: Floats) -> Floats:
        raise FormulaError(
            f"{self.source} learns from the rows, which it cannot do here. Write its numbers out."
        )
