"""Numbers that stand for a missing value: those listed in `na=`, and customary ones that were not listed."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from fitline.errors import DataError
from fitline.sources.batch import Locate, Numbers
from fitline.sources.options import spelled
from fitline.sources.text.spelling import are_plain_numbers, quoted

_NINES = [float("9" * whole + "." + "9" * decimals) for whole in range(2, 10) for decimals in range(4)]
_CUSTOMARY = frozenset({*(-code for code in _NINES), *(code for code in _NINES if code >= 999), -999.25})
# How many times further from zero than any other value on its side a code must be. Few real values are
# negative, whereas 999 is also a price.
_FAR_BELOW, _FAR_ABOVE = 3, 10


@lru_cache(maxsize=32)
def codes_in(na: tuple[str, ...]) -> tuple[float, ...]:
    plain = (word for word in na if word != "nan" and are_plain_numbers([word]))
    return tuple(int(word) if word.lstrip("-").isdigit() else float(word) for word in plain)


def without_codes(numbers: Numbers, na: tuple[str, ...]) -> Numbers:
    values = numbers.values
    if numbers.ticks_per_day or values.dtype.kind == "b":
        return numbers
    is_code = np.zeros(len(values), bool)
    with np.errstate(over="ignore"):
        for code in codes_in(na):
            is_code |= values == code
    return numbers.with_missing(is_code)


class CodeWatch:
    """Follows a column's extremes through a pass, to refuse a code such as -999 that lies far outside them."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._least, self._most = math.inf, -math.inf
        self._found: dict[float, str] = {}

    def see(self, numbers: Numbers, locate: Locate) -> None:
        values = numbers.values if numbers.missing is None else numbers.values[~numbers.missing]
        while len(values):
            least, most = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
            code = least if least < 0 and least in _CUSTOMARY else most
            if code not in _CUSTOMARY:
                self._least, self._most = min(self._least, least), max(self._most, most)
                return
            self._found.setdefault(code, locate(int(np.argmax(numbers.values == code))))
            values = values[values != code]

    def finish(self) -> None:
        is_alone = self._least > self._most
        others = "" if is_alone else f", far outside its other values ({self._least:g} to {self._most:g})"
        highest = math.inf if is_alone else _FAR_ABOVE * max(self._most, -self._least)
        for code, place in self._found.items():
            if code < _FAR_BELOW * min(self._least, 0) or code > highest:
                shown = f"{code:.13g}"
                raise DataError(
                    f"Column {quoted(self._name)} has {shown} at {place}{others}. If it marks a missing value, "
                    f'pass na=[{shown}] (--na {shown}). If it is data, pass na=[] (--na ""), or list only the '
                    f"marks that the file does use, as in {spelled('na', 'NA')}."
                )
