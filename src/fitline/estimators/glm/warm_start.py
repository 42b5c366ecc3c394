"""A close start for IRLS on a long table in memory, from passes that sum only the score.

Such a pass takes a third of the time of one that sums the information too. The steps are those of BFGS (Nocedal and
Wright 2006, chapter 6), along the least-squares fit's orthonormal directions, where the information is near a
multiple of the identity. They stop as soon as they gain less than IRLS would in the time, and IRLS checks the result.
"""

from __future__ import annotations

import math
import operator

import numpy as np

from fitline.estimators.glm.irls import TOLERANCE
from fitline.estimators.glm.links import LOG
from fitline.estimators.glm.model import Model
from fitline.estimators.glm.steps import Coefficients
from fitline.kernels import matrices
from fitline.kernels.vector import Array
from fitline.moments.reading import Reading, rows_at_a_time
from fitline.moments.rows import Rows
from fitline.moments.solution import Solution

FEWEST_ROWS = 50_000
MOST_PASSES = 14
# After the first few, each step must be less than this share of the last.
SLOWEST = 0.5
FIRST_FEW = 3


def warm_start(
    reading: Reading, linear: Solution, model: Model, guess: Coefficients | None
) -> Coefficients | None:
    """None unless the columns are an intercept and the variables themselves, and are well conditioned."""
    data, plan = linear.moments, linear.moments.design.plan
    if data.tally.n_rows < FEWEST_ROWS or not (reading.source.in_memory and linear.can_be_rough):
        return None
    own_columns = [((variable, 1),) for variable in range(len(plan.variables))]
    is_plain = plan.intercept and not plan.factors and [term.powers for term in plan.terms[1:]] == own_columns
    if not is_plain or "date" in data.design.kinds or linear.rank < len(plan.terms) or linear.exponents.any():
        return None
    if model.link.has_units or model.has_edges or not (guess := guess or _from_least_squares(linear, model)):
        return None
    directions, origins = linear.directions[0, :, :-1] / linear.lengths[:, None], data.origins[:-1]
    parameter, formula = model.family.parameter, model.formula

    def score_at(coef: Array) -> Array:
        def add_up(rows: Rows) -> Array:
            columns = [variable.values for variable in rows.variables[:-1]]
            if rows.codes:  # they mark rows that are missing
                rows = rows.reweighted(rows.weighted(rows.used().astype(float)))
            return formula.score(columns, origins, coef, model.inputs(rows), parameter)

        return reading.fold(add_up, operator.add, rows_at_a_time(1))

    coef = guess.centred[0, 0, :-1]
    weight, *score = score_at(coef)
    centring = np.eye(len(coef))
    if model.is_canonical and model.link == LOG:
        # The weights are then the means, under which each column averages what it does under the responses.
        centring[0, 1:] = -linear.effects[1:] / (data.response_mean * math.sqrt(data.scaled_total_weight))
    gradient, inverse = directions @ score, centring @ centring.T * (data.scaled_total_weight / weight)
    best, sizes = None, [math.inf]
    for count in range(MOST_PASSES):
        step = inverse @ gradient
        size = float(np.linalg.norm(step)) / math.sqrt(data.scaled_total_weight)
        if not size < min(sizes[-1] * (SLOWEST if count >= FIRST_FEW else 1.0), 3.0):
            break
        coef = coef + step @ directions
        best = coef if count else None
        if count and size * size / sizes[-1] < TOLERANCE / 4:  # about what the next step would be
            break
        sizes.append(size)
        later = directions @ score_at(coef)[1:]
        change, gradient = gradient - later, later
        if not (curvature := step @ change) > 0:
            break
        keep = np.eye(len(coef)) - np.outer(step, change) / curvature
        inverse = keep @ inverse @ keep.T + np.outer(step, step) / curvature
    if best is None:
        return None
    raw = np.append(best[0] - best[1:] @ origins, best[1:])
    return Coefficients(matrices.widened(np.append(best, 0.0)[None]), raw)


def _from_least_squares(linear: Solution, model: Model) -> Coefficients | None:
    """For normal predictors, the slopes of a log mean are those of least squares over the mean (Brillinger 1982)."""
    data, coef = linear.moments.unrefined(), Coefficients.of(linear)
    if model.link != LOG or not (mean := data.response_mean) > 0 or data.design.plan.offset is not None:
        return None
    slopes = (coef - coef.constant(mean)) * (1 / mean)
    return slopes - coef.constant(linear.root_mean_square(slopes.centred) ** 2 / 2 - math.log(mean))
