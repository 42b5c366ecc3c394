"""A lasso fit, or a ridge fit with more columns than rows."""

from __future__ import annotations

from functools import wraps
from typing import Any

from fitline.estimators.wide.result import PenalisedResult
from fitline.kernels.vector import Array
from fitline.models.fit import Fit


class PenalisedFit(Fit):
    """It keeps its coefficients and no sums of products, so its size grows only in step with its columns."""

    result: PenalisedResult

    @wraps(Fit.predict)
    def predict(self, new: Any = None, **options: Any) -> Array:
        values = None if options else self.result.mean_of_matrix(new)
        return super().predict(new, **options) if values is None else values

    def update(self, *args: Any, **options: Any) -> Fit:
        """For least-squares ridge that still has its rows, and up to 4,000 columns."""
        summed = summed_form(self)
        return super().update(*args, **options) if summed is self else summed.update(*args, **options)


def summed_form(fit: Fit) -> Fit:
    from fitline.models.kinds import fit_of

    if isinstance(fit, PenalisedFit) and (summed := fit.result.with_sums()) is not fit.result:
        return fit_of(summed)
    return fit
