"""The shape of a method that gives values for each row."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from fitline.kernels.vector import Array
from fitline.moments.rows import Rows


class PerRow(ABC):
    COLUMNS: tuple[str, ...]
    rows_at_a_time: int | None

    @abstractmethod
    def fill(self, rows: Rows, out: Array, first: int) -> None:
        """Write each of `COLUMNS` to a row of `out`, from column `first`."""

    def __call__(self, rows: Rows) -> Array:
        out = np.empty((len(self.COLUMNS), rows.n_rows))
        self.fill(rows, out, 0)
        return out

    def named(self, out: Array) -> dict[str, Array]:
        return dict(zip(self.COLUMNS, out, strict=True))
