"""A penalised fit's result: its coefficients and a few figures, with no matrix of all pairs of columns."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar, cast

import numpy as np

from fitline.errors import DataError, Unsupported
from fitline.estimators.glm.auc import Auc, area_under_curve
from fitline.estimators.glm.families import BERNOULLI, LOG, LOGIT, POISSON
from fitline.estimators.glm.model import Model
from fitline.estimators.notes import spoken
from fitline.estimators.result import Labels, Result, Statistic, finite_or_null
from fitline.estimators.wide.outline import Outline, refuse_infinite, weights_of
from fitline.fields import Fields
from fitline.formula.export.tree import Tree, inverse_link
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.merging import merge
from fitline.moments.reading import Reading
from fitline.moments.rows import Rows, as_floats, used_rows
from fitline.moments.summary import Moments, summarise
from fitline.moments.trees import sum_tree
from fitline.sources import Level, Source

T = TypeVar("T")

# Least squares needs no reweighting.
FAMILIES = {"gaussian": None, "binomial": Model(BERNOULLI, LOGIT), "poisson": Model(POISSON, LOG)}
# The most terms whose sums of products are worked out when something asks for them.
MOST_SUMMED = 500
COLUMNS_AT_A_TIME = 64


class _SumsOnDemand:
    """Stands for a fit's moments. The outline answers what it can, and the rows are summed for anything else."""

    def __init__(self, result: PenalisedResult) -> None:
        self._result = result

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        outline = self._result.outline
        return getattr(outline if hasattr(outline, name) else self._result._sums, name)


class _CheckedRows(FittedRows):
    """Rows that were compared with the fit beforehand."""

    def fold(self, measure: Callable[[Rows], T], join: Callable[[T, T], T], most: int | None = None) -> T:
        return self.reading().fold(measure, join, most)

    def per_row(
        self, n_outputs: int, fill: Callable[[Rows, Array, int], None], most: int | None = None
    ) -> Array:
        return self.reading().per_row(n_outputs, fill, most)


@dataclass(eq=False)
class PenalisedResult(Result):
    IS_LINEAR_IN_TERMS = True

    outline: Outline
    family: str
    coefficients: Array  # read-only, with any intercept first
    mean_loss: float  # the weighted mean of the squared residuals, or of the deviances
    null_loss: float  # the same, with no slopes
    standardize: bool
    saved_auc: Auc | None  # for a fit that no longer has its rows

    @property
    def data(self) -> Moments:
        return cast(Moments, _SumsOnDemand(self))

    @cached_property
    def _sums(self) -> Moments:
        if len(self.coef) > MOST_SUMMED or self.source is None:
            raise Unsupported(f"That needs the columns' sums of products, which this {self.kind} fit lacks.")
        return self.rows().fold(summarise, merge)

    @property
    def names(self) -> list[str]:
        return list(self.outline.selection.names)

    @property
    def coef(self) -> Array:
        return self.coefficients

    @property
    def intercept(self) -> float:
        return float(self.coef[0]) if self.outline.intercept else 0.0

    @property
    def _slopes(self) -> Array:
        return self.coef[int(self.outline.intercept) :]

    @property
    def digits(self) -> int:
        """No error bound is carried, so none are promised."""
        return 0

    @property
    def classical(self) -> None:
        return None

    def rows(self, other: Source | None = None, *, weighted: bool = True) -> FittedRows:
        if other is not None or self.source is None:
            return super().rows(other, weighted=weighted)
        self._require_same_rows(self.source)
        return _CheckedRows(self.source, self.data, checked=True)

    def _require_same_rows(self, source: Source) -> None:
        def measure(rows: Rows) -> Array:
            used = rows.used()
            fitted, y = self.linear_predictor(rows)[used], as_floats(rows.variables[-1])[used]
            return np.array([len(y), loss(self.family, fitted, y, weights_of(rows)[used])])

        n_rows, total = Reading.of(source, self.design, self.outline.levels).fold(measure, operator.add)
        gap = abs(total / self.outline.total_weight - self.mean_loss)
        if n_rows != self.outline.tally.n_rows or gap > 1e-6 * self.null_loss > 0:
            raise DataError("The data has changed since it was fitted. Fit it again, or pass data=.")

    def linear_predictor(self, rows: Rows, out: Array | None = None) -> Array:
        refuse_infinite(rows.without_response())
        fitted, slopes = np.empty(rows.n_rows) if out is None else out, self._slopes
        fitted[:] = np.where(
            used_rows(rows.without_response().variables, [], rows.codes), self.intercept, np.nan
        )
        kept = np.flatnonzero(slopes)
        for start in range(0, len(kept), COLUMNS_AT_A_TIME):
            some = kept[start : start + COLUMNS_AT_A_TIME]
            fitted += (slopes[some, None] * self.outline.columns(rows, some.tolist())).sum(axis=0)
        return fitted

    def mean_of_matrix(self, x: Any) -> Array | None:
        """Predictions for a fit to a plain wide array, from another. None leaves them to the usual way."""
        is_plain = callable(self.outline.described) and type(x) is np.ndarray and x.dtype.kind in "fiub"
        if not is_plain or x.shape[1:] != self._slopes.shape or not np.isfinite(x).all():
            return None
        fitted: Array = self.intercept + x @ self._slopes
        return fitted if self.inverse_link is None else self.inverse_link(fitted)

    @property
    def inverse_link(self) -> Callable[[Array], Array] | None:
        model = FAMILIES[self.family]
        return None if model is None else model.link.inverse

    def prediction_tree(self) -> Tree:
        model = FAMILIES[self.family]
        tree = sum_tree(self.data, self.coef)
        return tree if model is None else inverse_link(model.link.name, tree)

    def link_slope(self, predictor: Array) -> Array | float:
        model = FAMILIES[self.family]
        return 1.0 if model is None else model.link.derivative(predictor)

    @property
    def is_binary(self) -> bool:
        return self.family == "binomial"

    def class_losses(self, rows: Rows) -> tuple[Array, Array] | None:
        if not self.is_binary:
            return None
        eta, y = self.linear_predictor(rows), as_floats(rows.variables[-1])
        with np.errstate(invalid="ignore"):  # a row with a missing value is NaN
            return np.logaddexp(0, (1 - 2 * y) * eta), np.where(eta > 0, y, 1 - y)

    @property
    def loglik(self) -> float:
        """For two outcomes, without the penalty."""
        return -self.deviance / 2 if self.is_binary else math.nan

    @property
    def r2(self) -> float:
        """The share of the null deviance that is explained, in the rows that were fitted."""
        return 1 - self.mean_loss / self.null_loss if self.null_loss else math.nan

    @property
    def deviance(self) -> float:
        """Without the penalty."""
        return self.mean_loss * self.outline.total_weight

    @property
    def null_deviance(self) -> float:
        return self.null_loss * self.outline.total_weight

    @property
    def sse(self) -> float:
        self._require_family("gaussian", "sse")
        return self.deviance

    @property
    def mse(self) -> float:
        return self.sse / self.n

    @property
    def log_loss(self) -> float:
        self._require_family("binomial", "log_loss")
        return self.mean_loss / 2

    @property
    def classes(self) -> tuple[Level, ...]:
        """The two outcomes. The fit models the probability of the second."""
        self._require_family("binomial", "classes")
        is_boolean = self.design.kind_of.get(self.design.response.text) == "boolean"
        return self.design.classes or ((False, True) if is_boolean else (0, 1))

    @property
    def auc(self) -> float:
        self._require_family("binomial", "auc")
        return self._auc.value

    @cached_property
    def _auc(self) -> Auc:
        if self.is_binary and self.saved_auc is None and self.source is not None:
            with contextlib.suppress(DataError):
                return area_under_curve(self.linear_predictor, self.rows())
        return self.saved_auc or Auc(math.nan, math.nan)

    def detached(self) -> Self:
        outline = replace(self.outline, described=self.design)
        return replace(super().detached(), outline=outline, saved_auc=self._auc)

    def with_sums(self) -> Result:
        """A least-squares result that can be updated and merged, where this one can be made into that."""
        return self

    def _require_family(self, family: str, what: str) -> None:
        if self.family != family:
            raise self.unsupported(what)

    @property
    def labels(self) -> Labels:
        name = self.design.response.text
        if self.family == "poisson":
            return Labels(name, f"log({name})", "fitted log mean", "rate ratio", f"The mean of {name} is")
        if self.family == "gaussian":
            return super().labels
        event = f"{name} = {self.classes[1]}"
        odds = f"The odds that {name} is {self.classes[1]} are"
        return Labels(
            f"probability that {event}", f"log odds({event})", "fitted log odds", "odds ratio", odds
        )

    def statistics(self) -> dict[str, Any]:
        own = {"gaussian": ("sse", "mse"), "binomial": ("log_loss", "auc")}.get(self.family, ())
        names = ("family", "r2", "deviance", "null_deviance", *own)
        return super().statistics() | {name: getattr(self, name) for name in names}

    def summary_statistics(self) -> list[list[Statistic]]:
        explained = "R²" if self.outline.intercept else "uncentred R²"
        share = Statistic(explained if self.family == "gaussian" else "deviance explained", self.r2, "share")
        return [[Statistic("n", self.n, "count"), share]]

    def own_notes(self) -> Iterator[str]:
        if self.is_binary:
            yield f"The model is for the probability that {self.design.response.text!r} is {self.classes[1]!r}."
        if (weights := self.design.weights) is not None:
            yield f"The fit is weighted by {spoken(weights)}."

    def document(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("family", "mean_loss", "null_loss", "standardize")}
        auc = {"auc": finite_or_null(self._auc.value), "auc_error": finite_or_null(self._auc.error)}
        return {"penalised": own | auc | self.outline.document()}

    @staticmethod
    def shared_fields(fields: Fields, design: Design) -> tuple[Outline, str, Array, float, float, bool, Auc]:
        own, stored = fields.part("penalised"), fields.part("coefficients")
        outline = Outline.from_document(own, design)
        coef = np.array([stored.number(name) for name in outline.selection.names])
        coef.flags.writeable = False
        losses = own.number("mean_loss", 0.0), own.number("null_loss", 0.0)
        auc = Auc(own.number_or("auc", math.nan), own.number_or("auc_error", math.nan))
        return outline, own.choice("family", *FAMILIES), coef, *losses, own.get("standardize", bool), auc


def loss(family: str, fitted: Array, y: Array, weights: Array) -> float:
    """The weighted sum of the squared residuals, or of the deviances."""
    model = FAMILIES[family]
    if model is None:
        return float((weights * (y - fitted) ** 2).sum())
    return max(model.working(fitted, y, weights)[2], 0.0)


def null_fit(family: str, y: Array, weights: Array, intercept: bool) -> float:
    """The linear predictor of the fit with no slopes."""
    model, mean = FAMILIES[family], (weights * y).sum() / weights.sum()
    return float(mean if model is None else model.link.function(mean)) if intercept else 0.0
