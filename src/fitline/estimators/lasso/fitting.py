"""Fitting the lasso: to a source, from each fold's sums where that is less work, or to plain arrays."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np

from fitline.errors import DataError, FitlineError
from fitline.estimators.lasso.problem import Path
from fitline.estimators.lasso.search import Choice, Search, search
from fitline.estimators.lasso.training import FromLikelihood, FromRows, FromSums, Training
from fitline.estimators.least_squares import refuse_unusable
from fitline.estimators.result import read_only
from fitline.estimators.wide.gathering import Gathered, gathered, gathered_if_short
from fitline.estimators.wide.outline import Outline
from fitline.estimators.wide.result import FAMILIES
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.folds import Folds, aligned_sums, moments_by_fold
from fitline.moments.merging import merge
from fitline.moments.reading import Reading
from fitline.sources import Source

# Sums with fewer values than this cost too little to be worth a look at how long a file is.
FEW_SUMS = 1_000_000
MOST_SUMS = 200_000_000
LARGEST_RESPONSE = 1e140


class Settings(NamedTuple):
    penalty: Choice = "auto"
    l1_ratio: float = 1.0
    standardize: bool = True
    folds: int = 10
    seed: int = 0
    family: str = "gaussian"

    @property
    def row_folds(self) -> Folds:
        """A penalty that is given needs no cross-validation."""
        return Folds(self.folds if isinstance(self.penalty, str) else 1, self.seed)


class Solved(NamedTuple):
    outline: Outline
    coef: Array
    mean_loss: float
    null_loss: float
    settings: Settings
    search: Search


def lasso(source: Source, design: Design, settings: Settings) -> Solved:
    if len(design.plan.terms) == design.plan.intercept:
        raise FitlineError("The lasso chooses among predictors, and this formula has none.")
    if settings.family != "gaussian":
        return lasso_of_rows(gathered(source, design, settings.family), settings)
    width, folds = len(design.plan.terms) + 1, settings.row_folds
    if source.n_rows is not None or folds.count * width**2 > FEW_SUMS:
        rows = gathered_if_short(source, design, 2 * folds.count * width, "gaussian")
        if rows is not None:
            return lasso_of_rows(rows, settings)
    if folds.count * width**2 > MOST_SUMS:
        raise DataError(
            f"The sums of {folds.count:,} folds of {width:,} columns are too large. Use fewer folds."
        )
    parts = moments_by_fold(Reading.of(source, design), folds, rough=True)
    total = reduce(merge, parts)
    refuse_unusable(total)
    _require_enough_rows(outline := Outline.of(total), settings)
    data = FromSums(
        total,
        aligned_sums(parts, total),
        intercept=design.plan.intercept,
        standardize=settings.standardize,
        l1_ratio=settings.l1_ratio,
    )
    return _solved(data, outline, settings)


def lasso_of_rows(rows: Gathered, settings: Settings) -> Solved:
    _require_enough_rows(rows.outline, settings)
    data = from_arrays(
        rows.x,
        rows.y,
        rows.weights,
        settings.row_folds.of_rows(0, len(rows.used))[rows.used],
        family=settings.family,
        l1_ratio=settings.l1_ratio,
        intercept=rows.outline.intercept,
        standardize=settings.standardize,
    )
    return _solved(data, rows.outline, settings)


def from_arrays(
    x: Array,
    y: Array,
    weights: Array | None = None,
    folds: Array | None = None,
    *,
    family: str = "gaussian",
    l1_ratio: float = 1.0,
    intercept: bool = True,
    standardize: bool = True,
) -> FromRows:
    """Data for `search`, or for its own `path`. The arrays are finite; `folds` numbers each row's fold, from 0."""
    columns, y = np.ascontiguousarray(x.T, np.float64), np.array(y, np.float64)
    weights = np.ones(len(y)) if weights is None else np.array(weights, np.float64) / np.max(weights)
    if (model := FAMILIES[family]) is None:
        return FromRows(
            columns, y, weights, folds, intercept=intercept, standardize=standardize, l1_ratio=l1_ratio
        )
    return FromLikelihood(
        columns,
        y,
        weights,
        folds,
        intercept=intercept,
        standardize=standardize,
        l1_ratio=l1_ratio,
        model=model,
    )


def _require_enough_rows(outline: Outline, settings: Settings) -> None:
    if isinstance(settings.penalty, str) and settings.folds > outline.tally.n_rows:
        raise DataError(
            f"Cross-validation in {settings.folds:,} folds needs as many rows, and there are "
            f"{outline.tally.n_rows:,}. Use fewer folds=, or give penalty= a number."
        )


def _solved(data: Training, outline: Outline, settings: Settings) -> Solved:
    spread = data.whole.spread
    if not spread.lengths[:-1].any():
        raise DataError("No predictor varies in the rows used, so the lasso has nothing to choose from.")
    if spread.lengths[-1] and not 1 / LARGEST_RESPONSE < spread.lengths[-1] < LARGEST_RESPONSE:
        raise DataError("The response is too large or too small to square in float64. Use other units.")
    found = search(data, settings.penalty)
    path, chosen, model = found.path, found.chosen, FAMILIES[settings.family]
    null = (
        spread.centres[-1]
        if model is None or not outline.intercept
        else model.link.function(spread.centres[-1])
    )
    both = Path(np.array([path.intercepts[chosen], null]), path.used, np.outer([1, 0], path.slopes[chosen]))
    mean_loss, null_loss = np.maximum(data.errors(both, None), 0.0).tolist()
    coef = np.append(
        [path.intercepts[chosen]] * outline.intercept, path.dense(len(spread.lengths) - 1, chosen)
    )
    return Solved(outline, read_only(coef + 0.0), mean_loss, null_loss, settings, found)
