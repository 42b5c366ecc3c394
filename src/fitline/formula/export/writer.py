"""What the languages share: infix arithmetic, with no more brackets than it needs."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, ClassVar, TypeAlias

from fitline.errors import FitlineError
from fitline.formula.export.tree import Tree

# SQLite refuses a chain of 1,000 operands.
_LONGEST_CHAIN = 100


class Rank(IntEnum):
    """How tightly a piece of text holds together."""

    CONDITION = 0
    SUM = 1
    PRODUCT = 2
    OPERAND = 3


Written: TypeAlias = tuple[str, Rank]


class Writer(ABC):
    LANGUAGE: ClassVar[str]
    LONGEST: ClassVar[int]
    SPACE: ClassVar[str]  # around a sign
    MISSING: ClassVar[str]
    TEMPLATES: ClassVar[dict[str, str]]  # for the functions

    def __init__(self) -> None:
        # In a comparison, a cell that is not a number would give an answer, where in arithmetic it gives none.
        self.is_compared = False

    @abstractmethod
    def number(self, value: float) -> str: ...

    @abstractmethod
    def as_number(self, condition: str) -> str: ...

    @abstractmethod
    def other(self, name: str, operands: Sequence[Any]) -> Written:
        """Any node but arithmetic and functions."""

    def write(self, tree: Tree, at_least: int = Rank.SUM) -> str:
        """As a number."""
        text, rank = self.ranked(tree)
        if rank == Rank.CONDITION:
            return self.as_number(text)
        return text if rank >= at_least else f"({text})"

    def compared(self, tree: Tree) -> str:
        before, self.is_compared = self.is_compared, True
        text = self.write(tree)
        self.is_compared = before
        return text

    def ranked(self, tree: Tree) -> Written:
        written = self._ranked(tree)
        self.require_short(written[0])
        return written

    def require_short(self, text: str) -> None:
        if len(text) > self.LONGEST:
            raise FitlineError(
                f"In {self.LANGUAGE} this model is longer than the limit of {self.LONGEST:,} characters. "
                "Use fewer terms or levels, or write its predictions to a file with `fitline predict`."
            )

    def _ranked(self, tree: Tree) -> Written:
        match tree:
            case None:
                return self.MISSING, Rank.OPERAND
            case float() | int():
                if not math.isfinite(tree):
                    raise FitlineError("The model holds a number too large to export. Fit in other units.")
                return self.number(tree), Rank.SUM if tree < 0 else Rank.OPERAND
            case ["+" | "*" as sign, *parts] if len(parts) > _LONGEST_CHAIN:
                groups = (
                    parts[start : start + _LONGEST_CHAIN] for start in range(0, len(parts), _LONGEST_CHAIN)
                )
                return self._ranked((sign, *((sign, *group) for group in groups)))
            case ["+", first, *rest]:
                return self.write(first) + "".join(map(self._added, rest)), Rank.SUM
            case ["-", left, right]:
                return self._joined(self.write(left), "-", self.subtracted(right)), Rank.SUM
            case ["*" | "/" as sign, first, *rest]:
                text = (
                    self.number(first)
                    if isinstance(first, float) and math.isfinite(first)
                    else self.write(first, Rank.PRODUCT)
                )
                others = (self._joined("", sign, self.write(part, Rank.OPERAND)) for part in rest)
                return text + "".join(others), Rank.SUM if text.startswith("-") else Rank.PRODUCT
            case ["negative", operand]:
                return "-" + self.write(operand, Rank.OPERAND), Rank.SUM
            case [name, *operands] if name in self.TEMPLATES:
                return self.TEMPLATES[name].format(*map(self.write, operands)), Rank.OPERAND
        return self.other(tree[0], tree[1:])

    def subtracted(self, tree: Tree) -> str:
        return self.write(tree, Rank.PRODUCT)

    def _added(self, part: Tree) -> str:
        match part:
            case float() if part < 0:
                return self._joined("", "-", self.subtracted(-part))
            case ["*", float(first), *rest] if first < 0:
                return self._joined("", "-", self.write(("*", -first, *rest), Rank.PRODUCT))
        return self._joined("", "+", self.write(part, Rank.PRODUCT))

    def _joined(self, left: str, sign: str, right: str) -> str:
        return self.SPACE.join([left, sign, right])
