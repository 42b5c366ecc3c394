"""Linear hypotheses about coefficients, such as "a = b, 2*c + g[north] = 1"."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fitline.errors import FormulaError
from fitline.formula.limits import check_length
from fitline.formula.messages import Mistake
from fitline.formula.names import NUMBER, QUOTED_NAME, NameIndex, unquote

_BOUNDARY = re.compile(r"\s*(?:[-+/=,]|\*(?!\*)|\Z)")
_NUMBER = re.compile(NUMBER)
_QUOTED = re.compile(QUOTED_NAME)
_WORD = re.compile(r"(?:\[[^\][]*+\]|\([^()]*+\)|\*\*|[^-+*/=,])+")

_CONSTANT = -1
_Sum = dict[int, float]  # multipliers by coefficient, with the constant under _CONSTANT


def parse_hypothesis(text: str, names: Sequence[str]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """R and q of the hypothesis R @ coef = q. A side with no '=' is equated to 0.

    >>> parse_hypothesis("a = 2*b + 1", ["a", "b"])
    (array([[ 1., -2.]]), array([1.]))
    """
    check_length(text)
    try:
        rows = np.array(_Reader(text, names).equations())
    except Mistake as mistake:
        raise mistake.pointing_into(text) from None
    restrictions, values = rows[:, :_CONSTANT], 0.0 - rows[:, _CONSTANT]
    if np.linalg.matrix_rank(restrictions / np.abs(restrictions).max(axis=1, keepdims=True)) < len(rows):
        raise _redundant()
    return np.ascontiguousarray(restrictions), values


def _redundant() -> FormulaError:
    return FormulaError("One of the equations follows from the others or contradicts them. Leave it out.")


class _Reader:
    """Coefficient names hold signs, as in I(a + b) and age[18-25], so the known names guide the reading."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        self._text = text
        self._at = 0
        self._n_names = len(names)
        self._places = {name: place for place, name in enumerate(names)}
        self._lengths = sorted({len(name) for name in names if name}, reverse=True)
        self._index = NameIndex(names, "coefficient")

    def equations(self) -> list[NDArray[np.float64]]:
        rows = []
        while True:
            start, sides = self._skip_spaces(), [self._sum()]
            while self._take("="):
                self._take("=")
                sides.append(self._sum())
            if self._text[self._at : self._at + 1] not in ("", ","):
                raise Mistake("A sign such as '+', '*' or '=' is missing here.", self._at)
            for left, right in pairwise(sides if len(sides) > 1 else [*sides, {}]):
                rows.append(self._row(left, right, start))
                if len(rows) > self._n_names:
                    raise _redundant()
            if not self._take(","):
                return rows

    def _row(self, left: _Sum, right: _Sum, start: int) -> NDArray[np.float64]:
        row = np.zeros(self._n_names + 1)
        for place in {*left, *right}:
            row[place] = left.get(place, 0.0) - right.get(place, 0.0)
        if not np.isfinite(row).all():
            raise Mistake("A number in this equation is too large.", start)
        if not row[:_CONSTANT].any():
            raise Mistake("This equation says nothing about any coefficient.", start)
        return row

    def _sum(self) -> _Sum:
        total: _Sum = {}
        while True:
            place, multiplier = self._product()
            total[place] = total.get(place, 0.0) + multiplier
            if not self._text.startswith(("+", "-"), self._skip_spaces()):
                return total

    def _product(self) -> tuple[int, float]:
        place, multiplier = self._operand()
        while sign := self._take("*/"):
            start = self._skip_spaces()
            other, number = self._operand()
            if other != _CONSTANT and (place != _CONSTANT or sign == "/"):
                raise Mistake("A hypothesis must be linear: write a = 2*b, not a/b = 2.", start)
            if sign == "/" and number == 0:
                raise Mistake("This divides by zero.", start)
            place = max(place, other)
            multiplier = multiplier * number if sign == "*" else multiplier / number
        return place, multiplier

    def _operand(self) -> tuple[int, float]:
        multiplier = 1.0
        while not (known := self._known_name()) and (sign := self._take("+-")):
            multiplier *= -1.0 if sign == "-" else 1.0
        number = _NUMBER.match(self._text, self._at)
        if number and len(number.group()) >= len(known):
            self._at = number.end()
            return _CONSTANT, multiplier * float(number.group())
        self._at += len(known)
        return self._places[known or self._other_name()], multiplier

    def _known_name(self) -> str:
        """The longest coefficient name spelled exactly here, or ''."""
        start = self._skip_spaces()
        for length in self._lengths:
            name = self._text[start : start + length]
            if name in self._places and _BOUNDARY.match(self._text, start + len(name)):
                return name
        return ""

    def _other_name(self) -> str:
        start = self._at
        quoted = _QUOTED.match(self._text, start)
        found = quoted or _WORD.match(self._text, start)
        if not found:
            raise Mistake('A coefficient or a number was expected here, as in "a = b, c = 0".', start)
        self._at = found.end()
        try:
            return self._index.match(
                unquote(found.group()) if quoted else found.group().strip().replace("**", "^")
            )
        except FormulaError as error:
            raise Mistake(str(error), start) from None

    def _skip_spaces(self) -> int:
        while self._text[self._at : self._at + 1].isspace():
            self._at += 1
        return self._at

    def _take(self, signs: str) -> str:
        start = self._skip_spaces()
        sign = self._text[start : start + 1]
        if not sign or sign not in signs:
            return ""
        self._at += 1
        return sign
