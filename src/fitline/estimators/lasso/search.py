"""The path of penalties, and the choice among them by cross-validation, as glmnet makes it."""

from __future__ import annotations

import operator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from fitline.errors import DataError
from fitline.estimators.blas import single_threaded_blas
from fitline.estimators.lasso.problem import Path
from fitline.estimators.lasso.training import Training
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array

Choice: TypeAlias = float | Literal["auto", "1se"]

N_PENALTIES = 100
# The last penalty over the first: with more rows than columns, and otherwise.
DEPTH, DEPTH_IF_WIDE = 1e-4, 1e-2
# With no part of the lasso, no penalty makes a slope zero. The path then starts where this is the ridge's.
HEAVY_RIDGE = 1e3
MOST_HALVINGS = 40


class Search(NamedTuple):
    penalties: Array  # falling
    path: Path
    chosen: int
    deviations: Array  # of the columns that the path uses
    fold_errors: Array | None = None  # a row for each fold that has rows
    errors: Array | None = None  # their weighted mean
    stderrs: Array | None = None


def penalties_for(data: Training, count: int = N_PENALTIES, depth: float | None = None) -> Array:
    """Evenly spaced in their logarithm, from the least that makes every slope zero."""
    spread = data.whole.spread
    scales, varies = spread.scales(data.standardize)[spread.lengths[:-1] > 0], spread.lengths[:-1] > 0
    entry = float(np.max(np.abs(data.null_gradient()[varies]) / scales, initial=0.0)) or 1.0
    depth = depth or (DEPTH if data.n_rows > len(varies) else DEPTH_IF_WIDE)
    if data.l1_ratio == 1 or not varies.any():
        return np.geomspace(entry, depth * entry, count)
    # The ridge part does not grow with the response's units, so the path must go on until it too is slight.
    halving = float(np.median((spread.lengths[:-1][varies] / scales) ** 2)) / (1 - data.l1_ratio)
    first = entry / data.l1_ratio if data.l1_ratio else HEAVY_RIDGE * halving
    return np.geomspace(first, depth * min(first, 10 * halving), count)


def search(data: Training, choice: Choice, penalties: Array | None = None) -> Search:
    """The path down to a given penalty; or the whole path, with each solution's cross-validated error."""
    with single_threaded_blas():
        return _search(data, choice, penalties_for(data) if penalties is None else penalties)


def _search(data: Training, choice: Choice, penalties: Array) -> Search:
    deviations = data.whole.spread.deviations
    if not isinstance(choice, str):
        # Each solution starts from the last, so a penalty past the path's end is reached by halving.
        penalties = np.append(penalties, penalties[-1] * 0.5 ** np.arange(1, MOST_HALVINGS * bool(choice)))
        penalties = np.append(penalties[penalties > choice], choice)
        whole = data.path(penalties)
        return Search(penalties, whole, len(penalties) - 1, deviations[whole.used])
    folds = np.flatnonzero(data.fold_weights).tolist()
    if len(folds) < 2:
        raise DataError("Cross-validation needs rows in two folds or more. Give penalty= a number.")
    jobs = [None, *folds]

    def solve(start: int, stop: int) -> list[Path]:
        return [data.path(penalties, fold) for fold in jobs[start:stop]]

    whole, *trained = fold_range(len(jobs), solve, operator.add, fewest=1, most=1)
    fold_errors = np.array(list(map(data.errors, trained, folds)))
    weights = data.fold_weights[folds]
    errors = np.average(fold_errors, axis=0, weights=weights)
    stderrs = np.sqrt(np.average((fold_errors - errors) ** 2, axis=0, weights=weights) / (len(folds) - 1))
    return Search(
        penalties,
        whole,
        chosen_by(choice, errors, stderrs),
        deviations[whole.used],
        fold_errors,
        errors,
        stderrs,
    )


def chosen_by(rule: str, errors: Array, stderrs: Array) -> int:
    """The place of the least error; or of the largest penalty within a standard error of it."""
    best = int(errors.argmin())
    return best if rule == "auto" else int((errors <= errors[best] + stderrs[best]).argmax())
