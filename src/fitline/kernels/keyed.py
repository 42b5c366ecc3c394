"""Adding up the rows that share a key, in memory that grows with the keys and not with the rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from fitline.kernels.jit import Kernel
from fitline.kernels.vector import Array, at, pointer

# Tables, each after the places of its rows in a larger one.
Parts: TypeAlias = Sequence[tuple[Array, Array]]


def add_rows_into(
    sums: Array, places: Array, values: Array, row_step: int, column_step: int, factors: Array
) -> None:
    width = sums.shape[1]
    for row in range(places.size):
        target, source = at(pointer(sums), pointer(places)[row] * width), at(pointer(values), row * row_step)
        factor = pointer(factors)[row]
        for column in range(width):
            target[column] += factor * source[column * column_step]


_ADD_ROWS_INTO = Kernel(add_rows_into)


def _distinct(keys: Array) -> tuple[Array, Array]:
    """`np.unique` with its inverse. Whole numbers that lie close together need no sort."""
    if (
        keys.dtype.kind not in "iu"
        or keys.itemsize < 8
        or not len(keys)
        or (span := int(keys.max()) - int(least := keys.min())) >= 8 * len(keys)
    ):
        return np.unique(keys, return_inverse=True)
    places, seen = (keys - least).view(np.int64), np.zeros(span + 1, bool)
    seen[places] = True
    distinct = np.flatnonzero(seen).view(keys.dtype) + least
    return distinct, places if len(distinct) > span else (np.cumsum(seen) - 1).take(places)


def _united(keys: Sequence[Array]) -> tuple[Array, list[Array]]:
    distinct, places = _distinct(np.concatenate(keys))
    return distinct, np.split(places, np.cumsum([len(own) for own in keys])[:-1])


def _add_rows(sums: Array, places: Array, values: Array, factors: Array | None = None) -> None:
    steps = (1, len(values)) if values.flags.f_contiguous else (values.shape[1], 1)
    flat = np.require(values.ravel("F" if values.flags.f_contiguous else "C"), requirements="W")
    factors = np.ones(len(places)) if factors is None else np.require(factors, requirements=["C", "W"])
    _ADD_ROWS_INTO.pick(3e-7 * values.size)(sums, places, flat, *steps, factors)


def _added(count: int, parts: Parts) -> Array:
    sums = np.zeros((count, parts[0][1].shape[1]))
    for places, values in parts:
        _add_rows(sums, places, values)
    return sums


@dataclass(frozen=True)
class KeyedSums:
    """Tables with a row for each of their keys. A key may stand in several until they are gathered.

    By default the keys are arrays and the rows are plain sums. For other keys, `unite` gives all the distinct ones
    in order, and where each table's are among them. For other rows, `combine` makes one table of so many rows.
    """

    parts: tuple[tuple[Any, Array], ...]
    combine: Callable[[int, Parts], Array] = _added
    unite: Callable[[Sequence[Any]], tuple[Any, list[Array]]] = _united

    @staticmethod
    def of(keys: Array, columns: Array, factors: Array | None = None) -> KeyedSums:
        """For each distinct key, the sum of its rows' `columns`, each row times its factor."""
        distinct, places = _distinct(keys)
        sums = np.zeros((len(distinct), len(columns)))
        _add_rows(sums, places, columns.T, factors)
        return KeyedSums(((distinct, sums),))

    def merge(self, later: KeyedSums) -> KeyedSums:
        merged = replace(self, parts=self.parts + later.parts)
        # Gathering only when the later tables outgrow the first keeps the total work linear.
        sizes = [len(table) + 64 for _, table in merged.parts]
        return replace(self, parts=(merged.gathered(),)) if sum(sizes) > 3 * sizes[0] else merged

    def gathered(self) -> tuple[Any, Array]:
        """The keys in order, and a row for each."""
        parts = [part for part in self.parts if len(part[1])] or self.parts[:1]
        if len(parts) == 1:
            return parts[0]
        keys, places = self.unite([keys for keys, _ in parts])
        return keys, self.combine(len(keys), list(zip(places, (table for _, table in parts), strict=True)))

    def totals(self) -> Array:
        return self.gathered()[1]
