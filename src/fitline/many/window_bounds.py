"""Which rows each rolling window holds, and how much each has faded."""

from __future__ import annotations

import datetime as dt
import math
import re
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fitline.errors import FitlineError
from fitline.kernels.vector import Array
from fitline.kernels.windows import find_starts
from fitline.sources import Kind, Numbers

_PER_DAY: dict[str, Fraction | int] = {
    "w": Fraction(1, 7), "d": 1, "D": 1, "h": 24, "m": 1440, "min": 1440, "s": 86_400,
    "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9,
}  # fmt: skip
_PART = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([A-Za-z]+)\s*")
_LONGEST = 2**62

# After this many half-lives a row's weight is at the end of float64's range.
REMEMBERED_EPOCHS = 1000.0


class Span(NamedTuple):
    """A number of rows, or a stretch of the time column: in its own units, or in days if it holds dates."""

    length: Fraction
    in_rows: bool


def span_of(value: Any, option: str, clock: Kind | None) -> Span | None:
    """`clock` is the kind of the time column, if there is one."""
    if value is None:
        return None
    is_duration = isinstance(value, str | dt.timedelta | np.timedelta64)
    if is_duration:
        length = _days(value, option)
        if clock != "date":
            raise FitlineError(f"{option}={value!r} is a length of time, so on= must name a column of dates.")
    elif isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        length = Fraction(int(value)) if value == int(value) else Fraction(float(value))  # type: ignore[call-overload]
    else:
        raise FitlineError(f'{option} must be a number or a length of time such as "30d", not {value!r}.')
    if length <= 0:
        raise FitlineError(f"{option} must be above zero, not {value!r}.")
    return Span(length, not is_duration and clock != "number")


def _days(value: str | dt.timedelta | np.timedelta64, option: str) -> Fraction:
    if isinstance(value, dt.timedelta):
        nanoseconds = 1000 * (value // dt.timedelta(microseconds=1)) + getattr(value, "nanoseconds", 0)
        return Fraction(nanoseconds) / _PER_DAY["ns"]
    if isinstance(value, np.timedelta64):
        unit, multiple = np.datetime_data(value.dtype)
        parts = [(str(int(value.astype(np.int64)) * multiple), unit.replace("W", "w"))]
    else:
        parts = [] if _PART.sub("", value) else _PART.findall(value)
    if not parts or any(unit not in _PER_DAY for _, unit in parts):
        raise FitlineError(
            f'Cannot read {option}={value!r}. Give a number, or a length of time such as "30d" or "1h30m", in '
            "w, d, h, m, s, ms, us or ns. Months and years vary in length, so give those in days."
        )
    return sum((Fraction(number) / _PER_DAY[unit] for number, unit in parts), Fraction(0))


class Fading(NamedTuple):
    """Each row's time in half-lives, as a whole number of epochs and the fraction that is left."""

    epochs: Array
    fractions: Array


@dataclass(frozen=True)
class Timeline:
    """Rows in order of group, and within a group in order of time."""

    n_rows: int
    firsts: Array | None  # per row, the first row of its group
    times: Numbers | None  # int64 or float64

    def starts(self, window: Span | None) -> Array:
        if window is not None and window.in_rows:
            count = min(int(window.length), self.n_rows)
            starts = np.arange(1 - count, 1 - count + self.n_rows)
            if self.firsts is not None:
                return np.maximum(starts, self.firsts, out=starts)
            starts[:count] = 0
            return starts
        earliest = np.zeros(self.n_rows, np.int64) if self.firsts is None else self.firsts
        if window is None:
            return earliest
        times, length = self._measured(window)
        return find_starts(earliest, times, float(length) if times.dtype.kind == "f" else math.ceil(length))

    def fading(self, half_life: Span) -> Fading:
        times, length = self._measured(half_life)
        is_whole = times.dtype.kind != "f"
        divisor = int(length) if is_whole and length.denominator == 1 else float(length)
        # The remainder is exact, so a weight is as accurate in the last row as in the first.
        epochs, rest = np.divmod(times - times[:1] if is_whole else times, divisor)
        return Fading(epochs.astype(np.float64), rest / divisor)

    def _measured(self, span: Span) -> tuple[Array, Fraction]:
        if span.in_rows:
            return np.arange(self.n_rows), min(span.length, Fraction(_LONGEST))
        assert self.times is not None
        times, length = self.times.values, span.length * (self.times.ticks_per_day or 1)
        return times, length if times.dtype.kind == "f" else min(length, Fraction(_LONGEST))
