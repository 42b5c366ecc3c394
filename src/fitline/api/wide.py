"""Sending a penalised fit with many columns to the estimators that work from the rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fitline.api.model_frame import model_frame
from fitline.api.verbs import checked
from fitline.estimators.result import Result
from fitline.estimators.ridge import asked_penalty
from fitline.estimators.wide.gathering import Gathered, gathered_if_short, plain_matrix
from fitline.estimators.wide.outline import Outline
from fitline.formula.limits import MAX_WIDE_COLUMNS
from fitline.moments.design import Design
from fitline.moments.summary import Tally
from fitline.options import FitOptions
from fitline.sources import Source, from_arrays

R = TypeVar("R", bound=Result)
Estimator = Callable[[Source, Design, FitOptions], Result]

# Up to here the sums are quick, and a ridge fit that has them can be updated and merged.
FEW_COLUMNS = 200
# Arrays skip the usual reading only if no other option is given, so that none can be ignored.
PLAIN_OPTIONS = frozenset(
    {"ridge", "standardize", "intercept", "penalty", "l1_ratio", "folds", "seed", "family"}
)
# And these are the others that the fits from the rows act on.
ROW_OPTIONS = PLAIN_OPTIONS | {"weights", "counts", "missing", "where", "degree"}


def plain_rows(
    x: Any, y: Any, data: Any, options: FitOptions, family: str, rows_per_column: int
) -> Gathered | None:
    """The rows of a wide array that needs no reading, unless it has more than so many for each column."""
    if data is not None or options.reading or not PLAIN_OPTIONS.issuperset(options.given):
        return None
    is_wide = type(x) is np.ndarray and x.ndim == 2 and FEW_COLUMNS < x.shape[1] <= MAX_WIDE_COLUMNS
    if not is_wide or len(x) > rows_per_column * x.shape[1] or not (arrays := plain_matrix(x, y, family)):
        return None
    n, described = len(x), partial(_design, x, y, options.intercept)
    return Gathered(
        Outline(described, options.intercept, Tally(n, n, 0, 0.0), n, float(arrays[1].mean())),
        *arrays,
        np.ones(n),
        np.ones(n, bool),
    )


def _design(x: Any, y: Any, intercept: bool) -> Design:
    return model_frame(x, y, None, checked("fit", {"intercept": intercept}), takes=["wide"]).design


def held(result: R, x: Any, y: Any) -> R:
    result.held, result.named = partial(from_arrays, x, y), False
    return result


def ridge_of_plain_arrays(x: Any, y: Any, data: Any, options: FitOptions, family: str) -> Result | None:
    rows = plain_rows(x, y, data, options, family, 1)
    return None if rows is None else held(_wide_ridge(rows, options, family), x, y)


def ridge_estimator(usual: Estimator, family: str) -> Estimator:
    """From the rows if the columns are many and outnumber them, and otherwise by the `usual` estimator."""

    def estimator(source: Source, design: Design, options: FitOptions) -> Result:
        width = len(design.plan.terms) - design.plan.intercept
        rows = gathered_if_short(source, design, width, family) if width > FEW_COLUMNS else None
        return usual(source, design, options) if rows is None else _wide_ridge(rows, options, family)

    return estimator


def _wide_ridge(rows: Gathered, options: FitOptions, family: str) -> Result:
    from fitline.estimators.wide.ridge import wide_ridge  # it loads SciPy

    return wide_ridge(rows, asked_penalty(options), family)
