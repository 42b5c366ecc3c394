"""The columns' means and standard deviations, by which a penalised fit centres and scales them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fitline.errors import DataError
from fitline.kernels.vector import Array

# A column that varies by less than this share of its size is constant but for rounding.
LEAST_VARIATION = 1e-15


class Spread(NamedTuple):
    """Weighted, with divisor n. The response comes after the columns."""

    centres: Array  # the means, or zeros where there is no intercept
    lengths: Array  # the root mean squares about the centres
    deviations: Array  # the standard deviations

    @staticmethod
    def of(means: Array, deviations: Array, *, intercept: bool) -> Spread:
        if not np.isfinite(deviations).all():
            raise DataError("The values are too large to square in float64. Use larger units.")
        deviations = np.where(deviations > LEAST_VARIATION * np.abs(means), deviations, 0.0)
        if intercept:
            return Spread(means, deviations, deviations)
        return Spread(np.zeros_like(means), np.hypot(means, deviations), deviations)

    def scales(self, standardize: bool) -> Array:
        """What each slope is multiplied by in the penalty. A constant column is measured by its size."""
        if not standardize:
            return np.ones(len(self.lengths) - 1)
        return np.where(self.deviations > 0, self.deviations, self.lengths)[:-1]

    @property
    def inverse_lengths(self) -> Array:
        return np.divide(1.0, self.lengths, out=np.zeros_like(self.lengths), where=self.lengths > 0)
