"""The area under the ROC curve, from the weight of each outcome at each level of the log odds."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fitline.kernels.keyed import KeyedSums
from fitline.kernels.vector import Array
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.reading import rows_at_a_time
from fitline.moments.rows import Rows, as_floats

# Streamed log odds are grouped on a grid of this many steps to a unit of asinh, which bounds the memory.
GRID = 2.0**14


class Auc(NamedTuple):
    value: float
    error: float  # the most that grouping can have changed it


def area_under_curve(log_odds_of: Callable[[Rows], Array], fitted: FittedRows) -> Auc:
    exact = fitted.source.in_memory

    def tally(rows: Rows) -> KeyedSums:
        used, weights = rows.used(), rows.counted(rows.weighted(np.ones(rows.n_rows)))
        return ranks_of(
            log_odds_of(rows)[used], as_floats(rows.variables[-1])[used], weights[used], exact=exact
        )

    return auc_of(fitted.fold(tally, KeyedSums.merge, rows_at_a_time(4)), exact=exact)


def ranks_of(log_odds: Array, outcomes: Array, weights: Array, *, exact: bool) -> KeyedSums:
    keys = log_odds if exact else np.floor(np.arcsinh(log_odds) * GRID)
    return KeyedSums.of(keys, np.stack([1 - outcomes, outcomes]), weights)


@np.errstate(invalid="ignore")  # with one outcome there is no area
def auc_of(ranks: KeyedSums, *, exact: bool) -> Auc:
    totals = ranks.totals()
    others, events = (totals / totals.sum(axis=0)).T
    tied = float(events @ others) / 2
    return Auc(float(events @ np.cumsum(others)) - tied, 0.0 if exact else tied)
