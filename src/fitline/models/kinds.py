"""The class of `Fit` that holds each model's result. Most need none of their own."""

from __future__ import annotations

import os

from fitline.estimators.result import Result
from fitline.models import saving
from fitline.models.fit import Fit
from fitline.models.linear import LinearFit


class LogisticFit(Fit):
    """A fit of the probability of one of two outcomes."""

    deviance: float
    null_deviance: float
    log_loss: float
    auc: float


class BareLineFit(Fit):
    """A line from summary figures that are too few to give its errors."""

    explain = LinearFit.explain


class TwoStageFit(Fit):
    """A fit with instruments."""

    def first_stage(self, term: str | None = None) -> Fit:
        """The fit of an endogenous term to the instruments and the exogenous terms. Name it if there are several."""
        return Fit(self.first_stage_of(term))


def fit_of(result: Result) -> Fit:
    if result.MODEL in ("lasso", "wide_ridge"):
        from fitline.models.lasso import PenalisedFit

        return PenalisedFit(result)
    kinds = {"linear": LinearFit, "figures": BareLineFit, "logistic": LogisticFit, "two-stage": TwoStageFit}
    return kinds.get(result.MODEL, Fit)(result)


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a saved fit. The file is only ever read as data."""
    return fit_of(saving.load(path))
