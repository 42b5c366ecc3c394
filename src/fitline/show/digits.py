"""Digits and units that suit an estimate: enough to show its interval's width, and rates as people give them."""

from __future__ import annotations

import math

from fitline.show.text import number

MOST_DIGITS = 12
DAYS_IN = {"a year": 365.25, "a month": 365.25 / 12, "a day": 1.0, "an hour": 1 / 24, "a minute": 1 / 1440}


def digits_for(value: float, lower: float, upper: float, *, least: int = 4, of_width: int = 2) -> int:
    """At least `least`, and enough to give the interval's half-width `of_width`. `box.js` has the same rule."""
    size, reach = abs(value), abs(upper / 2 - lower / 2)
    if not (0 < size < math.inf and size * 10.0**-MOST_DIGITS < reach < math.inf):
        return least
    return max(
        least, min(math.floor(math.log10(size)) - math.floor(math.log10(reach)) + of_width, MOST_DIGITS)
    )


def with_interval(
    value: float, lower: float, upper: float, *, least: int = 4, of_width: int = 2
) -> list[str]:
    """
    >>> with_interval(2500.01234, 2499.97, 2500.0547)
    ['2500.012', '2499.97', '2500.055']
    """
    digits = digits_for(value, lower, upper, least=least, of_width=of_width)
    return [number(own, digits) for own in (value, lower, upper)]


def time_unit(span: float) -> tuple[str, float]:
    """The longest unit that data over this many days nearly covers twice, with its length in days."""
    return next(
        ((name, days) for name, days in DAYS_IN.items() if span >= 1.9 * days), ("a second", 1 / 86400)
    )
