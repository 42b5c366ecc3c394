"""Reading a fit's own rows again, with a check that they have not changed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from fitline.errors import DataError
from fitline.kernels.vector import Array
from fitline.moments.merging import merge
from fitline.moments.reading import Reading
from fitline.moments.rows import Rows
from fitline.moments.summary import Moments, same_rows
from fitline.sources import Role, Source

T = TypeVar("T")


@dataclass(frozen=True)
class FittedRows:
    """Rows to set against a fit. With `checked`, they must be the very rows that `moments` sums."""

    source: Source
    moments: Moments
    checked: bool
    weighted: bool = True  # whether to read the weights, counts and clusters
    counted: bool = False  # whether to read the counts, even without the others
    also: Mapping[str, Role] | None = None  # other columns to read

    def reading(self) -> Reading:
        design = self.moments.design if self.weighted or self.checked else self.moments.design.formula_only
        if self.counted:
            design = replace(design, counts=self.moments.design.counts)
        allowed = None if self.checked else self.moments.selection.levels
        return Reading.of(self.source, design, self.moments.levels, allowed=allowed, also=self.also)

    def fold(self, measure: Callable[[Rows], T], join: Callable[[T, T], T], most: int | None = None) -> T:
        """As `Reading.fold`."""
        if not self.checked:
            return self.reading().fold(measure, join, most)
        found, result = self.reading().fold(
            lambda rows: (self.moments.fingerprint(rows), measure(rows)),
            lambda a, b: (merge(a[0], b[0]), join(a[1], b[1])),
            most,
        )
        self._check(found)
        return result

    def per_row(
        self, n_outputs: int, fill: Callable[[Rows, Array, int], None], most: int | None = None
    ) -> Array:
        """As `Reading.per_row`."""
        found: list[Moments] = []
        lock = threading.Lock()

        def fill_and_summarise(rows: Rows, out: Array, first: int) -> None:
            moments = self.moments.fingerprint(rows)
            fill(rows, out, first)
            with lock:
                found[:] = [merge(found[0], moments) if found else moments]

        out = self.reading().per_row(n_outputs, fill_and_summarise if self.checked else fill, most)
        if self.checked:
            self._check(found[0])
        return out

    def _check(self, found: Moments) -> None:
        if not same_rows(self.moments, found):
            raise DataError(
                "The data has changed since it was fitted. Fit it again, or pass data= to set this fit against "
                "other rows."
            )
