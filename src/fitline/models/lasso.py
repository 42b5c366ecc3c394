"""A lasso fit, or a ridge fit with more columns than rows."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from fitline.errors import DataError
from fitline.estimators.linear import LinearResult
from fitline.estimators.wide.result import MOST_SUMMED, PenalisedResult
from fitline.kernels.vector import Array
from fitline.models.fit import Fit
from fitline.models.linear import LinearFit

if TYPE_CHECKING:
    from fitline.models.fit import Frame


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

    def diagnostics(self, data: Any = None) -> Frame:
        """For least-squares ridge that still has its rows, and up to 4,000 columns."""
        return Fit(self.result.with_sums()).diagnostics(data)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Least-squares ridge of up to 500 terms is saved with its sums, so that it can be updated once loaded."""
        saved: Any = self.result
        with suppress(DataError):  # rows that have changed cannot be summed
            saved = saved.with_sums() if len(self.coef) <= MOST_SUMMED else saved
        Fit(saved).save(path)
