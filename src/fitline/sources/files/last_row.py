"""Catches a row of totals whose label says nothing: it is blank, in another language, or also a category."""

from __future__ import annotations

import math

import numpy as np

from fitline.errors import DataError
from fitline.sources.batch import Batch, Numbers
from fitline.sources.options import spelled

# With fewer, toy data such as 1, 2, 3, 6 matches by chance.
FEWEST_ROWS, FEWEST_COLUMNS = 6, 2


class LastRow:
    """Adds up the numeric columns of one file as they pass."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self._n_rows = 0
        self._last = Batch({}, 0)

    def see(self, batch: Batch) -> None:
        for name, column in batch.columns.items():
            if isinstance(column, Numbers) and not column.ticks_per_day and column.values.dtype != bool:
                with np.errstate(all="ignore"):
                    total = column.values.sum(dtype=np.float64)
                    total = np.nansum(column.values) if np.isnan(total) else total
                self._sums[name] = self._sums.get(name, 0.0) + float(total)
        if batch.n_rows:
            self._n_rows, self._last = self._n_rows + batch.n_rows, batch

    def refuse_a_total(self) -> None:
        if self._n_rows < FEWEST_ROWS or len(self._sums) < FEWEST_COLUMNS:
            return
        for name, total in self._sums.items():
            column = self._last.columns[name]
            value = float(column.values[-1]) if isinstance(column, Numbers) else 0.0
            if not (0 < abs(value) < math.inf and math.isclose(total, 2 * value, rel_tol=1e-9)):
                return
        raise DataError(
            f"The last row, at {self._last.locate(self._last.n_rows - 1)}, is the sum of the rows above it. "
            f"Remove it, or if it is data, pass {spelled('summary_rows', 'keep')}."
        )
