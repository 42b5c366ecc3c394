"""The levels that a factor has been seen to take, and their order."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fitline.formula import Factor
from fitline.sources import Level

LISTED = 10
_NUMERAL = re.compile(r"[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")


@dataclass(frozen=True, slots=True)
class Levels:
    """`values` is in the order of the sums. A level is known by its text, so 4 and "4" are the same one."""

    values: tuple[Level, ...]
    # The order that the user chose, which may list more. None holds the place of a level whose name was not saved.
    declared: tuple[Level | None, ...] = ()

    def places(self) -> dict[str, int]:
        return {str(value): place for place, value in enumerate(self.values)}

    def joined(self, later: Levels) -> Levels:
        """These levels in their places, followed by the new ones."""
        if later == self:
            return self
        return Levels(_union(self.values, later.values), _joined_order(self.declared, later.declared))

    def in_order(self, places: list[int], factor: Factor | None = None) -> list[int]:
        """Sort places: the factor's own baseline first, then declared order, then numeric or code-point order."""
        declared = {str(value): rank for rank, value in enumerate(self.declared) if value is not None}
        numbers = {place: _as_number(self.values[place]) for place in places}
        is_numeric = None not in numbers.values()

        def rank(place: int) -> tuple[bool, int, float | None, str]:
            value = self.values[place]
            text = str(value)
            return (
                factor is None or text != factor.base,
                declared.get(text, len(self.declared)),
                numbers[place] if is_numeric else None,
                text.lower() if isinstance(value, bool) else text,
            )

        return sorted(places, key=rank)

    def only(self, places: Sequence[int]) -> Levels:
        """These levels, with no trace of the others' names."""
        values = tuple(self.values[place] for place in places)
        known = set(map(str, values))
        return Levels(values, tuple(value if str(value) in known else None for value in self.declared))


def listed(values: Sequence[Level]) -> str:
    more = f" and {len(values) - LISTED} more" if len(values) > LISTED else ""
    return ", ".join(map(repr, values[:LISTED])) + more


def _as_number(level: Level) -> float | None:
    """Numerals sort by value, whether a table stores them as numbers or as text."""
    if not isinstance(level, str):
        return level
    return float(level.replace(",", ".")) if _NUMERAL.fullmatch(level) else None


def _joined_order(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(first) == len(second):
        filled = tuple(b if a is None else a for a, b in zip(first, second, strict=True))
        if all(b in (a, None) for a, b in zip(filled, second, strict=True)) and not _repeats(filled):
            return filled
    if not first or not second:
        return first or second
    first, second = (tuple(level for level in order if level is not None) for order in (first, second))
    if set(first) < set(second):
        return second
    both = _union(first, second)
    # Partitions that each list their own levels, sorted, have chosen no order but that.
    is_sorted = len({type(level) is str for level in both}) == 1 and all(
        list(o) == sorted(o) for o in (first, second)
    )
    return tuple(sorted(both)) if is_sorted else both


def _repeats(order: tuple[Any, ...]) -> bool:
    named = [str(level) for level in order if level is not None]
    return len(set(named)) < len(named)


def _union(first: tuple[Level, ...], second: tuple[Level, ...]) -> tuple[Level, ...]:
    known = set(map(str, first))
    return first + tuple(value for value in second if str(value) not in known)
