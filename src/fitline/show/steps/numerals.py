"""Fractions written as decimals with a chosen number of digits, or as they are."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Context
from fractions import Fraction

FEWEST_DIGITS = 6


def decimal(value: Fraction, digits: int) -> str:
    """A number below 1e15 keeps all of its whole part."""
    whole = len(str(abs(int(value)))) if abs(value) < 10**15 else 0
    context = Context(max(digits, whole))
    rounded = context.normalize(context.divide(value.numerator, value.denominator))
    return f"{rounded:f}" if -5 <= rounded.adjusted() < max(digits, 15) else f"{rounded:e}"


def digits_lost(parts: Fraction, result: Fraction) -> float:
    """To cancellation, when a result is the difference of parts of this size."""
    if not (parts and result):
        return 0.0
    ratio = abs(parts / result)
    return max(math.log10(ratio.numerator) - math.log10(ratio.denominator), 0.0)


@dataclass(frozen=True)
class Numerals:
    digits: int
    exact: bool = False

    def __call__(self, value: Fraction) -> str:
        """In a formula."""
        if not self.exact or value.denominator == 1:
            return self.cell(value)
        return f"{'-' * (value < 0)}frac{{{abs(value.numerator)}}}{{{value.denominator}}}"

    def cell(self, value: Fraction) -> str:
        return str(value) if self.exact else decimal(value, self.digits)

    def factor(self, value: Fraction) -> str:
        """In brackets, unless it can stand beside any sign or under a power as it is."""
        text = self(value)
        return text if text.replace(".", "").isdecimal() else f"({text})"

    def result(self, value: Fraction) -> str:
        """A fraction is followed by its decimal."""
        if not self.exact or value.denominator == 1:
            return self(value)
        short = decimal(value, FEWEST_DIGITS)
        return f"{self(value)} {'=' if Fraction(short) == value else '≈'} {short}"

    def sum(self, terms: Iterable[tuple[Fraction, str]]) -> str:
        """Each number with its sign, and what follows it."""
        text = ""
        for value, follower in terms:
            sign = (" - " if value < 0 else " + ") if text else "-" * (value < 0)
            text += f"{sign}{self.factor(abs(value))} {follower}" if follower else sign + self(abs(value))
        return text
