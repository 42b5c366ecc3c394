"""A lasso fit, or a ridge fit with more columns than rows."""

from __future__ import annotations

from typing import Any

from fitline.estimators.linear import LinearResult
from fitline.estimators.wide.result import PenalisedResult
from fitline.kernels.vector import Array
from fitline.models.fit import Fit
from fitline.models.linear import LinearFit


class PenalisedFit(Fit):
    """It keeps its coefficients and no sums of products, so its size grows only in step with its columns."""

    result: PenalisedResult

    def predict(self, new: Any = None, **options: Any) -> Array:
        """One value for each row of `new`. The options are those of `Fit.predict`."""
        values = None if options else self.result.mean_of_matrix(new)
        return super().predict(new, **options) if values is None else values

    def update(self, *args: Any, **options: Any) -> Fit:
        """For least-squares ridge that still has its rows, and up to 4,000 columns."""
        if isinstance(summed := self.result.with_sums(), LinearResult):
            return LinearFit(summed).update(*args, **options)
        return super().update(*args, **options)
