"""The result of a Poisson fit with absorbed effects."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from fitline.errors import FitlineError
from fitline.estimators.absorbed.poisson import Likelihood, poisson
from fitline.estimators.absorbed.result import AbsorbingResult, Estimated, less_effects
from fitline.estimators.covariance import Covariance
from fitline.estimators.notes import spoken
from fitline.estimators.result import Labels, Result, Statistic
from fitline.fields import Fields
from fitline.formula.export.tree import Tree, inverse_link
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.rows import Rows
from fitline.moments.saved import moments_document, read_moments
from fitline.moments.solution import Solution, scaled_up
from fitline.moments.summary import Moments
from fitline.sources import Source


@dataclass(eq=False, kw_only=True)
class PoissonResult(AbsorbingResult):
    """`solution` is that of the last step of IRLS."""

    MODEL = "absorbed-poisson"
    STATISTICS = ("deviance", "null_deviance", "r2", "n_singletons")

    within: Moments
    likelihood: Likelihood

    @classmethod
    def estimated(cls, source: Source, design: Design) -> Estimated[Self]:
        found = poisson(source, design)
        result = cls(
            found.solution,
            given=found.given,
            within=found.within,
            absorbed=found.absorbed,
            level_effects=found.effects,
            likelihood=found.likelihood,
        )
        return Estimated(result, found.table, found.summed)

    @property
    def kind(self) -> str:
        return "fixed-effects Poisson"

    def refitted(self, source: Source, design: Design) -> Result:
        return self.estimated(source, self.given_design(design)).result

    @property
    def deviance(self) -> float:
        return self.likelihood.deviance

    @property
    def null_deviance(self) -> float:
        return self.likelihood.null_deviance

    @property
    def loglik(self) -> float:
        return self.likelihood.loglik

    @property
    def r2(self) -> float:
        """The share of the null deviance that the terms and the effects explain."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance else math.nan

    def rate_ratios(self, level: float = 0.95) -> pl.DataFrame:
        """A row for each term: `name`, `rate_ratio`, `lower` and `upper`."""
        with np.errstate(over="ignore"):
            ratio, (lower, upper) = np.exp(self.coef), np.exp(self.conf_int(level).T)
        return pl.DataFrame({"name": self.names, "rate_ratio": ratio, "lower": lower, "upper": upper})

    @cached_property
    def classical(self) -> Covariance:
        return Covariance("classical", scaled_up(1.0, -2 * self.solution.residual_exponent), math.inf)

    @cached_property
    def covariance(self) -> Covariance | None:
        """Its tests are z tests with robust errors too, as in fixest."""
        own = super().covariance
        return own and replace(own, df=math.inf)

    def nested_statistic(self, smaller: Self) -> float:
        if smaller.design.plan.offset != self.design.plan.offset:
            raise FitlineError("Only fits with the same offset or exposure can be compared.")
        return max(smaller.deviance - self.deviance, 0.0)

    def linear_predictor(self, rows: Rows, out: Array | None = None) -> Array:
        predictor = super().linear_predictor(rows, out)
        if rows.offset is not None:
            predictor += rows.offset
        return predictor

    @property
    def inverse_link(self) -> Callable[[Array], Array]:
        return np.exp

    def link_slope(self, predictor: Array) -> Array:
        return np.exp(predictor)

    def prediction_tree(self) -> Tree:
        return inverse_link("log", super().prediction_tree())

    @property
    def labels(self) -> Labels:
        name = self.design.response.text
        return Labels(
            f"mean {name}", f"log(mean {name})", "fitted log mean", "rate ratio", f"The mean of {name} is"
        )

    def summary_statistics(self) -> list[list[Statistic]]:
        deviances = [
            Statistic("deviance", self.deviance, 6),
            Statistic("null deviance", self.null_deviance, 6),
        ]
        return [[Statistic("n", self.n, "count"), *deviances, Statistic("AIC", self.aic, 6)]]

    def own_notes(self) -> Iterator[str]:
        yield from super().own_notes()
        if (weights := self.design.weights) is not None:
            yield f"The fit is weighted by {spoken(weights)}."
        if not self.robust:
            yield "The errors assume that the variance equals the mean, which few panels bear out. See cluster=."

    def document(self) -> dict[str, Any]:
        moments = {"given": moments_document(self.given), "within": moments_document(self.within)}
        return {"poisson": self.likelihood._asdict(), "moments": moments, **self.effects_document()}

    @classmethod
    def from_document(cls, fields: Fields, design: Design) -> Self:
        fields.require(
            design.plan.absorbed and not design.plan.n_endogenous, "formula", "have absorbed effects"
        )
        given, within = (
            read_moments(fields.part("moments").part(name), design) for name in ("given", "within")
        )
        fields.require(given.selection.names == within.selection.names, "moments", "have the same columns")
        absorbed = cls.read_absorbed(fields, design, within)
        likelihood = Likelihood(*map(fields.part("poisson").number, Likelihood._fields))
        result = cls(
            Solution(less_effects(within, absorbed)),
            given=given,
            absorbed=absorbed,
            within=within,
            likelihood=likelihood,
        )
        return result.with_saved_effects(fields)
