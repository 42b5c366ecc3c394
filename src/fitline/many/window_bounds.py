"""Which rows each rolling window holds, and how much each one's weight has decayed."""

from __future__ import annotations

import datetime as dt
import math
import re
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fitline.errors import DataError, FitlineError
from fitline.kernels.vector import Array
from fitline.kernels.windows import find_starts
from fitline.sources import Numbers, Role

_PER_DAY: dict[str, Fraction | int] = {
    "w": Fraction(1, 7), "d": 1, "D": 1, "h": 24, "m": 1440, "min": 1440, "s": 86_400,
    "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9,
}  # fmt: skip
_PART = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([A-Za-z]+)\s*")
_LONGEST = 2**62

# After this many half-lives a row's weight is at the end of float64's range.
REMEMBERED_EPOCHS = 1000.0
# A time this close to a window's edge, as a share of its length, is on the edge: 0.1 + 0.2 is not quite 0.3.
ON_EDGE = 1e-9
# Whole numbers that spell a date: an example, and the range of each field after the four digits of the year.
_MONTH, _DAY, _HOUR, _SIXTY = (1, 12), (1, 31), (0, 24), (0, 60)
_DATE_CODES = {
    "20024": [(1, 4)],
    "200212": [(1, 53)],  # a month or a week
    "2002365": [(1, 366)],
    "20021231": [_MONTH, _DAY],
    "2002123123": [_MONTH, _DAY, _HOUR],
    "200212312359": [_MONTH, _DAY, _HOUR, _SIXTY],
    "20021231235959": [_MONTH, _DAY, _HOUR, _SIXTY, _SIXTY],
}


class Length(NamedTuple):
    """A number of rows, or a stretch of the time column: in its own units, or in days if it holds dates."""

    size: Fraction
    in_rows: bool
    text: str  # the option, as it was given


def read_length(value: Any, option: str, clock: Role | None) -> Length | None:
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
    return Length(length, not is_duration and clock != "number", f"{option}={value!r}")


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


class Bounds(NamedTuple):
    """For each row, its window's first row, and the row after its own."""

    starts: Array
    stops: Array

    def longest(self) -> int:
        return int((self.stops - self.starts).max(initial=0))


class Decay(NamedTuple):
    """Each row's time in half-lives, as a whole number of epochs and the fraction that is left."""

    epochs: Array
    fractions: Array


@dataclass(frozen=True)
class Timeline:
    """Rows in order of group, and within a group in order of time."""

    n_rows: int
    firsts: Array | None  # per row, the first row of its group
    times: Numbers | None  # int64 or float64
    roundoff: float  # of the times as they were stored

    def bounds(self, window: Length | None) -> Bounds:
        if window is None or not window.in_rows:
            return Bounds(self._starts(window), np.arange(1, self.n_rows + 1))
        count = min(int(window.size), self.n_rows)
        edges = np.arange(1 - count, self.n_rows + 1)
        edges[:count] = 0
        starts = edges[: self.n_rows]
        return Bounds(starts if self.firsts is None else np.maximum(starts, self.firsts), edges[count:])

    def _starts(self, window: Length | None) -> Array:
        earliest = np.zeros(self.n_rows, np.int64) if self.firsts is None else self.firsts
        if window is None:
            return earliest
        times, size = self._measured(window)
        if times.dtype.kind != "f":
            return find_starts(earliest, times, times - math.ceil(size))
        is_exact = (times == np.floor(times)) & (size.denominator == 1)
        rounding = np.where(is_exact, 0.0, 4 * self.roundoff * np.abs(times))
        margin = np.minimum(np.maximum(rounding, ON_EDGE * float(size)), float(size) / 2)
        return find_starts(earliest, times, times - (float(size) - margin))

    def decay(self, half_life: Length) -> Decay:
        times, size = self._measured(half_life)
        is_whole = times.dtype.kind != "f"
        divisor = int(size) if is_whole and size.denominator == 1 else float(size)
        # The remainder is exact, so a weight is as accurate in the last row as in the first.
        epochs, rest = np.divmod(times - times[:1] if is_whole else times, divisor)
        return Decay(epochs.astype(np.float64), rest / divisor)

    def refuse_slips(self, length: Length | None, name: str) -> None:
        """Refuse a length that would not measure what its user meant. `name` is that of the times."""
        if length is None or length.in_rows or self.times is None or not self.n_rows:
            return
        times, ticks = self.times.values, self.times.ticks_per_day
        if not ticks and (example := _date_code(times)):
            raise DataError(
                f"{name!r} holds codes for dates, like {example}, which jump at the end of a period, so "
                f"{length.text} cannot be measured on them. Leave out on= to count rows, or make them dates, as in "
                'pd.to_datetime(codes, format="%Y%m"), and give a length such as "365d". If they are plain numbers, '
                "subtract the first from them."
            )
        if ticks and length.size < 1 and re.search(r"\d\s*m\s*'$", length.text):
            steps = np.diff(times)
            if 0 < (steps > 0).sum() == (steps >= 0.9 * ticks).sum():
                raise FitlineError(
                    f"{length.text} is in minutes, but the times in {name!r} are days apart. Months vary in "
                    'length, so give them in days, as in "365d".'
                )

    def _measured(self, length: Length) -> tuple[Array, Fraction]:
        if length.in_rows:
            return np.arange(self.n_rows), min(length.size, Fraction(_LONGEST))
        assert self.times is not None
        times, size = self.times.values, length.size * (self.times.ticks_per_day or 1)
        return times, size if times.dtype.kind == "f" else min(size, Fraction(_LONGEST))


def _date_code(times: Array) -> str | None:
    """An example of the code that all these numbers spell, if they do, and they pass the end of a period."""
    least, most = times.min(), times.max()
    for example, fields in _DATE_CODES.items():
        year = 10 ** (len(example) - 4)
        if 1800 * year <= least and most < 2200 * year and (times == np.floor(times)).all():
            rest, is_valid, scalings = (
                times.astype(np.int64),
                True,
                [10 ** len(str(high)) for _, high in fields],
            )
            for (low, high), base in zip(fields[::-1], scalings[::-1], strict=True):
                rest, field = np.divmod(rest, base)
                is_valid &= low <= field.min() and field.max() <= high
            if is_valid and least // scalings[-1] != most // scalings[-1]:
                return example
    return None
