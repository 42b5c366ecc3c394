"""What a logistic fit reports."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fitline.estimators.glm.logistic import SETTLED, Converged, probability
from fitline.estimators.ridge import RidgeSolution
from fitline.inference.auc import Auc
from fitline.inference.estimates import Estimates, spoken
from fitline.sources import Level

if TYPE_CHECKING:
    import polars as pl


class LogisticResults(Estimates):
    INTERVAL_KINDS = ("confidence",)
    INVERSE_LINK = staticmethod(probability)

    converged: Converged
    ranking: Auc

    @property
    def classes(self) -> tuple[Level, Level]:
        """The two outcomes. The fit models the probability of the second."""
        return self.design.classes or (
            (False, True) if self.design.kind_of.get(self.design.response.text) == "boolean" else (0, 1)
        )

    @property
    def ridge(self) -> float:
        return self.solution.penalty if isinstance(self.solution, RidgeSolution) else 0.0

    @property
    def digits(self) -> int:
        return min(self.solution.digits, round(-math.log10(SETTLED)) - 1)

    @property
    def deviance(self) -> float:
        return self.converged.deviance

    @property
    def null_deviance(self) -> float:
        """With the intercept alone; without one, at even odds."""
        return self.converged.null_deviance

    @property
    def r2(self) -> float:
        """McFadden's: the share of the null deviance that is explained."""
        return 1 - self.deviance / self.null_deviance

    @property
    def loglik(self) -> float:
        """Without any penalty."""
        return -self.deviance / 2

    @property
    def aic(self) -> float:
        return self.deviance + 2 * (self.n - self.df_resid)

    @property
    def bic(self) -> float:
        return self.deviance + math.log(self.n) * (self.n - self.df_resid)

    @property
    def log_loss(self) -> float:
        return self.deviance / (2 * self.converged.total_weight)

    @property
    def auc(self) -> float:
        """The chance that an event gets a higher probability than a non-event; ties count half."""
        return self.ranking.value

    @property
    def auc_error(self) -> float:
        """How far `auc` may be from the exact value: 0 for data in memory."""
        return self.ranking.error

    def odds_ratios(self, level: float = 0.95) -> pl.DataFrame:
        """A row for each term: `name`, `odds_ratio`, `lower` and `upper`."""
        import polars as pl

        with np.errstate(over="ignore"):
            ratio, (lower, upper) = np.exp(self.coef), np.exp(self.conf_int(level).T)
        return pl.DataFrame({"name": self.names, "odds_ratio": ratio, "lower": lower, "upper": upper})

    @property
    def notes(self) -> list[str]:
        return [*self._own_notes(), *super().notes]

    def _own_notes(self) -> Iterator[str]:
        yield f"The model is for the probability that {self.design.response.text!r} is {self.classes[1]!r}."
        if (weights := self.design.weights) is not None:
            yield f"The fit is weighted by {spoken(weights)}." + (
                " Its standard errors treat the weights as counts of observations, so with survey weights they are "
                'far too small. Use cov="HC1" or cluster= for those.'
                if self.covariance.label == "classical"
                else ""
            )
        if self.converged.firth:
            yield "Firth's penalty was applied. It keeps every coefficient finite, and reduces their bias."
