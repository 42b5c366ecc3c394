"""A logistic fit."""

from __future__ import annotations

import contextlib
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np

from fitline.errors import DataError, FitlineError
from fitline.estimators.glm.logistic import Converged, LogisticResults
from fitline.inference.auc import Auc, area_under_curve
from fitline.inference.estimates import Covariance
from fitline.kernels.vector import Array
from fitline.models.display import Displays
from fitline.moments.rows import Rows, as_floats
from fitline.moments.summary import Moments
from fitline.sources import Source


class LeastSquaresOnly(FitlineError, AttributeError):
    """Also an AttributeError, so that `hasattr` is false."""


class LogisticFit(Displays, LogisticResults):
    MODEL = "logistic"

    def __init__(
        self,
        converged: Converged,
        source: Source | None = None,
        named: bool = True,
        covariance: Covariance | None = None,
        auc: Auc | None = None,
    ) -> None:
        self.__dict__.update(converged=converged, solution=converged.solution, source=source, named=named)
        self.__dict__["chosen_covariance"] = covariance or converged.covariance()
        if auc is not None:
            self.__dict__["ranking"] = auc

    @property
    def data_moments(self) -> Moments:
        return self.converged.data

    @cached_property
    def ranking(self) -> Auc:  # type: ignore[override]
        """The AUC and its error. It takes a pass of its own, so it waits until it is asked for."""
        # A fit whose rows have gone can still be printed and saved.
        with contextlib.suppress(DataError):
            return area_under_curve(self.solution, self.rows())
        return Auc(np.nan, np.nan)

    def residuals(self, data: Any = None) -> Array:
        """The outcome, 0 or 1, less its probability, for each row given; NaN for one with a missing value."""

        def fill(rows: Rows, out: Array, first: int) -> None:
            out[0, first : first + rows.n_rows] = as_floats(rows.variables[-1]) - self._predictions(rows)[0]

        return self.rows(data, weighted=False).per_row(1, fill)[0]  # type: ignore[no-any-return]

    def detach(self) -> Self:
        return type(self)(self.converged, None, self.named, self.chosen_covariance, self.ranking)

    def __getattr__(self, name: str) -> NoReturn:
        if name in ("anova", "check", "diagnostics", "explain", "reverse", "calibrate", "deming", "mse_of"):
            raise LeastSquaresOnly(
                f"{name}() is for least-squares fits. For this one, see test() and compare()."
            )
        raise AttributeError(f"A logistic fit has no attribute {name!r}.", name=name, obj=self)

    def update(self, *args: Any, **options: Any) -> NoReturn:
        raise FitlineError("A logistic fit needs all its rows at once, so it cannot be updated. Fit again.")
