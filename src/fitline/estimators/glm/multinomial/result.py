"""The result of a multinomial fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fitline.errors import DataError
from fitline.estimators.exported import GradientTrees
from fitline.estimators.glm.families import LOGIT
from fitline.estimators.glm.multinomial.fitting import look_at_classes, maximise, null_deviance
from fitline.estimators.glm.multinomial.likelihood import losses_and_residuals, softmax, with_baseline
from fitline.estimators.notes import spoken
from fitline.estimators.result import Labels, Result, Statistic
from fitline.estimators.ridge import Penalty
from fitline.estimators.scores import Scores
from fitline.estimators.stacked import Part, StackedResult, StackedScores, read_estimates
from fitline.fields import Fields
from fitline.formula.export.tree import Tree, total
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.levels import listed
from fitline.moments.reading import require_rereadable
from fitline.moments.rows import Rows, as_floats
from fitline.sources import Level, Source

if TYPE_CHECKING:
    import polars as pl


def multinomial(source: Source, design: Design, ridge: Penalty) -> Result:
    """`design.classes` has three labels or more."""
    require_rereadable(source, "A logistic fit")
    look, totals = look_at_classes(source, design)
    if not totals.all():
        empty = [label for label, weight in zip(design.classes or (), totals, strict=True) if not weight]
        raise DataError(
            f"No row in which {design.response.text!r} is {listed(empty)} can be used, because each has a "
            "missing value or no weight. Leave those rows out first, as with where=."
        )
    return MultinomialResult(*maximise(source, look, totals, ridge), totals)


def _prefixes(classes: Sequence[Level]) -> list[str]:
    return [f"{label}:" for label in classes[1:]]


@dataclass(eq=False)
class MultinomialResult(StackedResult):
    MODEL = "multinomial"
    STATISTICS = ("classes", "r2", "deviance", "null_deviance", "log_loss", "ridge")
    PART = "class"

    deviance: float  # without any penalty
    n_steps: int  # not saved
    class_totals: Array  # of the weights

    @property
    def kind(self) -> str:
        return "multinomial ridge" if self.ridge else "multinomial"

    @property
    def classes(self) -> tuple[Level, ...]:
        """The first is the baseline."""
        return self.design.classes or ()

    @property
    def prefixes(self) -> list[str]:
        return _prefixes(self.classes)

    def refitted(self, source: Source, design: Design) -> Result:
        return multinomial(source, replace(design, classes=self.classes), self.asked_ridge)

    @property
    def df_resid(self) -> float:
        return max(self.n - self.estimates.parameters.size, 0)

    @property
    def n_parameters(self) -> float:
        return math.nan if self.ridge else self.estimates.parameters.size

    @property
    def classical_df(self) -> float:
        return math.inf

    @property
    def null_deviance(self) -> float:
        return null_deviance(self.class_totals, self.design.plan.intercept)

    @property
    def r2(self) -> float:
        """McFadden's: the share of the null deviance that is explained."""
        return 1 - self.deviance / self.null_deviance

    @property
    def loglik(self) -> float:
        return -self.deviance / 2

    @property
    def log_loss(self) -> float:
        return self.deviance / (2 * self.data.total_weight)

    def nested_statistic(self, smaller: Self) -> float:
        return max(smaller.deviance - self.deviance, 0.0)

    def odds_ratios(self, level: float = 0.95) -> pl.DataFrame:
        """A row for each class and term: `name`, `odds_ratio` against the baseline class, `lower` and `upper`."""
        import polars as pl

        with np.errstate(over="ignore"):
            ratio, (lower, upper) = np.exp(self.coef), np.exp(self.conf_int(level).T)
        return pl.DataFrame({"name": self.names, "odds_ratio": ratio, "lower": lower, "upper": upper})

    @cached_property
    def predicting(self) -> Array:
        return with_baseline(self.estimates.parameters)

    @property
    def inverse_link(self) -> Callable[[Array], Array]:
        return softmax

    def parts(self, scale: str = "response") -> dict[Level, Result]:
        name, baseline, parts = self.design.response.text, self.classes[0], dict[Level, Result]()
        for place, label in enumerate(self.classes):
            odds = f"log odds({name} = {label} against {baseline if scale == 'link' else 'the rest'})"
            labels = Labels(
                odds if scale == "link" else f"probability that {name} = {label}", odds, f"fitted {odds}"
            )
            parts[label] = (Part if scale == "link" else _OneClass)(self, place, labels)
        return parts

    def _losses_and_residuals(self, rows: Rows) -> tuple[Array, Array, Array]:
        y = as_floats(rows.variables[-1])
        return losses_and_residuals(np.where(np.isnan(y), np.nan, self.linear_predictor(rows)), y)

    def residuals(self, rows: Rows, out: Array | None = None) -> Array:
        """For each class, 1 or 0 less its probability."""
        return np.positive(self._losses_and_residuals(rows)[2], out=out)

    def class_losses(self, rows: Rows) -> tuple[Array, Array]:
        losses, probabilities, _ = self._losses_and_residuals(rows)
        return losses, probabilities.argmax(axis=0) == as_floats(rows.variables[-1])

    def scores(self) -> Scores:
        assert self.estimates.variance is not None
        return StackedScores(
            self.basis, self.estimates.variance, lambda rows: rows.weighted(self.residuals(rows)[1:])
        )

    @property
    def labels(self) -> Labels:
        name = self.design.response.text
        return Labels(
            f"probability of each {name}",
            f"log odds against {self.classes[0]}",
            "fitted log odds",
            "odds ratio",
        )

    def summary_statistics(self) -> list[list[Statistic]]:
        deviances = [
            Statistic("deviance", self.deviance, 6),
            Statistic("null deviance", self.null_deviance, 6),
        ]
        aic = [] if self.ridge else [Statistic("AIC", self.aic, 6)]
        return [[Statistic("n", self.n, "count"), *deviances], [*aic, Statistic("log loss", self.log_loss)]]

    def own_notes(self) -> Iterator[str]:
        yield (
            f"{self.design.response.text!r} has {len(self.classes)} classes, which are taken to have no order. "
            f"The coefficients are for the log odds of each against {self.classes[0]!r}."
        )
        yield from super().own_notes()
        if (weights := self.design.weights) is not None:
            yield f"The fit is weighted by {spoken(weights)}." + (
                ' Its standard errors treat the weights as counts. For survey weights, use cov="HC1" or cluster=.'
                if self.classical and not self.robust
                else ""
            )

    def document(self) -> dict[str, Any]:
        own = {"deviance": self.deviance, "class_totals": self.class_totals.tolist()}
        return {"multinomial": own, **super().document()}

    @classmethod
    def from_document(cls, fields: Fields, design: Design) -> Self:
        own, classes = fields.part("multinomial"), design.classes or ()
        fields.require(len(classes) > 2, "classes", "be three labels or more")
        totals = own.numbers("class_totals", (len(classes),))
        own.require(totals.min() > 0, "class_totals", "be above zero")
        return cls(
            *read_estimates(fields, design, _prefixes(classes)), own.number("deviance", 0.0), 0, totals
        )


class _OneClass(Part):
    """One class against all the others, so that an interval for its probability stays between 0 and 1."""

    IS_LINEAR_IN_TERMS = False

    def _against_the_rest(self, rows: Rows) -> tuple[Array, Array]:
        """Its own log odds less the others' greatest, and each other class's odds against that one."""
        log_odds = self.whole.linear_predictor(rows)
        own, log_odds[self.place] = log_odds[self.place].copy(), -np.inf
        greatest = log_odds.max(axis=0)
        return own - greatest, np.exp(log_odds - greatest)

    def values(self, rows: Rows) -> Array:
        own, odds = self._against_the_rest(rows)
        return own - np.log(odds.sum(axis=0))  # type: ignore[no-any-return]

    def slopes(self, rows: Rows) -> Array:
        odds = self._against_the_rest(rows)[1]
        return self.mixture[:, None] - odds[1:] / odds.sum(axis=0)  # type: ignore[no-any-return]

    @property
    def inverse_link(self) -> Callable[[Array], Array]:
        return LOGIT.inverse

    @property
    def link_of_means(self) -> Callable[[Array], Array]:
        return LOGIT.function

    def link_slope(self, predictor: Array) -> Array:
        return LOGIT.derivative(predictor)  # type: ignore[no-any-return]

    @property
    def is_binary(self) -> bool:
        return True

    def _odds_trees(self) -> dict[int, Tree]:
        """Of each other class against this one."""
        gaps = self.whole.predicting - self.whole.predicting[self.place]
        return {at: ("exp", self.whole.basis.tree(gap)) for at, gap in enumerate(gaps) if at != self.place}

    def prediction_tree(self) -> Tree:
        return ("/", 1.0, total([1.0, *self._odds_trees().values()]))

    def gradient_trees(self) -> GradientTrees:
        odds = self._odds_trees()
        rest = total(odds.values())
        slopes = [
            ("negative", ("/", odds[at], rest)) if at in odds else 1.0 for at in range(1, len(odds) + 1)
        ]
        return self.whole.basis.gradient_trees(("negative", ("log", rest)), slopes)._replace(link="logit")
