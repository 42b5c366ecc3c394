"""Adding up the rows that share a key, in memory that grows with the keys and not with the rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fitline.kernels.jit import Kernel
from fitline.kernels.vector import Array, at, pointer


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


def _sum_by_key(keys: Array, values: Array, factors: Array) -> tuple[Array, Array]:
    """The distinct keys, and for each the sum of its rows of `values`, each times its factor."""
    distinct, places = np.unique(keys, return_inverse=True)
    sums = np.zeros((len(distinct), values.shape[1]))
    steps = (1, len(values)) if values.flags.f_contiguous else (values.shape[1], 1)
    flat = values.ravel("F" if values.flags.f_contiguous else "C")
    _ADD_ROWS_INTO.pick(3e-7 * values.size)(sums, places, flat, *steps, np.ascontiguousarray(factors))
    return distinct, sums


@dataclass(frozen=True)
class KeyedSums:
    """Lists of (keys, a row of sums for each). A key may stand in several lists until they are gathered."""

    parts: tuple[tuple[Array, Array], ...]

    @staticmethod
    def of(keys: Array, columns: Array, factors: Array) -> KeyedSums:
        return KeyedSums((_sum_by_key(keys, columns.T, factors),))

    def merge(self, other: KeyedSums) -> KeyedSums:
        merged = KeyedSums(self.parts + other.parts)
        # Gathering only when the later lists outgrow the first keeps the total work linear.
        sizes = [len(keys) for keys, _ in merged.parts]
        return merged._gathered() if sum(sizes) > 4 * sizes[0] else merged

    def totals(self) -> Array:
        """A row for each key, in the keys' order."""
        return self._gathered().parts[0][1]

    def _gathered(self) -> KeyedSums:
        keys, sums = map(np.concatenate, zip(*self.parts, strict=True))
        return KeyedSums((_sum_by_key(keys, sums, np.ones(len(keys))),))
