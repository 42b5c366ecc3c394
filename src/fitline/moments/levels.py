"""The levels that a factor has been seen to take, and their order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fitline.formula import Factor
from fitline.sources import Level

LISTED = 10


@dataclass(frozen=True, slots=True)
class Levels:
    """`values` is in the order of the sums. A level is known by its text, so 4 and "4" are the same one."""

    values: tuple[Level, ...]
    declared: tuple[Level, ...] = ()  # the order that the user chose, which may list more

    def places(self) -> dict[str, int]:
        return {str(value): place for place, value in enumerate(self.values)}

    def joined(self, later: Levels) -> Levels:
        """These levels in their places, followed by the new ones."""
        if later == self:
            return self
        declared = later.declared if set(self.declared) < set(later.declared) else self.declared
        return Levels(_union(self.values, later.values), _union(declared, later.declared))

    def in_order(self, places: list[int], factor: Factor) -> list[int]:
        """Sort places: the factor's own baseline first, then declared order, then numeric or code-point order."""
        declared = {str(value): rank for rank, value in enumerate(self.declared)}

        def rank(place: int) -> tuple[bool, int, bool, Level]:
            value = self.values[place]
            is_text = isinstance(value, str)
            return str(value) != factor.base, declared.get(str(value), len(declared)), is_text, value

        return sorted(places, key=rank)


def listed(values: Sequence[Level]) -> str:
    more = f" and {len(values) - LISTED} more" if len(values) > LISTED else ""
    return ", ".join(map(repr, values[:LISTED])) + more


def _union(first: tuple[Level, ...], second: tuple[Level, ...]) -> tuple[Level, ...]:
    known = set(map(str, first))
    return first + tuple(value for value in second if str(value) not in known)
