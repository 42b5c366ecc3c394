"""Several outliers can pull least squares so near that none of them stands out. A robust fit shows them."""

from __future__ import annotations

import math
import operator

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.linear import LinearResult
from fitline.estimators.result import Result
from fitline.estimators.robust.result import robust
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.rows import Rows

# Past these a robust fit would keep the check waiting; short of the last, it sets rows aside by chance.
MOST_TERMS, MOST_CELLS, FEWEST_ROWS_PER_TERM = 30, 1_000_000, 10
# What matters: the fitted values' typical move, in robust scales; and Cook's distance between the two fits.
MOVE, COOKS_DISTANCE = 1.0, 1.0


def swayed_by_several(result: Result, rows: FittedRows) -> tuple[float, str] | None:
    """Cook's distance and a sentence, if the MM-estimate sets some rows aside and lies far from least squares."""
    size = len(result.names)
    if type(result) is not LinearResult or size > MOST_TERMS or result.data.tally.n_rows * size > MOST_CELLS:
        return None
    if result.n < FEWEST_ROWS_PER_TERM * size:
        return None
    try:
        other = robust(rows.source, result.design, "mm", 0)
    except FitlineError:
        return None
    if not (other.scale and other.n_set_aside):
        return None

    def squared_moves(piece: Rows) -> float:
        moves = (other.linear_predictor(piece) - result.linear_predictor(piece)) / result.sigma
        return float(piece.counted(piece.weighted(moves**2))[piece.used()].sum())

    total = rows.fold(squared_moves, operator.add)
    cooks, move = total / result.solution.rank, math.sqrt(total / result.n) * result.sigma / other.scale
    if cooks < COOKS_DISTANCE or move < MOVE:
        return None
    changes = np.nan_to_num(np.abs(other.coef - result.coef) / result.stderr)
    first = int(result.design.plan.intercept and size > 1)
    j = first + int(changes[first:].argmax())
    message = (
        f"No single row sways the fit, but several together do. A robust fit sets aside {other.named_outliers}, and "
        f"changes {result.names[j]!r} from {result.coef[j]:.3g} to {other.coef[j]:.3g}. Look at those rows, and "
        "compare fit_robust (--robust)."
    )
    return cooks, message
