"""Iteratively reweighted least squares (Nelder and Wedderburn 1972; Green 1984).

The loop knows nothing of families, penalties or how the rows are read. Those belong to its `Method`.
"""

from __future__ import annotations

import math
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from fitline.errors import FitlineError

# One wild value costs a step for each factor of e in its size. This allows for the largest float32.
MOST_STEPS = 110
# The last step moves the linear predictor by less than this.
TOLERANCE = 1e-10
# The objective may rise by this share through rounding alone.
ROUNDING = 1e-11

Fit = TypeVar("Fit")
Coef = Any  # anything that can be subtracted and halved


class Trial(NamedTuple, Generic[Fit]):
    """What one pass over the rows finds at some coefficients."""

    deviance: float
    penalty: float
    fit: Fit  # of the working response, with the working weights


class Method(Protocol[Fit]):
    def try_out(self, coef: Coef, step: Coef | None) -> Trial[Fit] | None:
        """Reweight the rows at `coef`, which `step` led to, and fit them. None if the model is undefined there."""

    def next_coef(self, coef: Coef, fit: Fit) -> Coef | None:
        """Where that fit leads. None if it leads nowhere."""

    def is_negligible(self, step: Coef, coef: Coef, fit: Fit) -> bool: ...


class Start(NamedTuple):
    """First coefficients. A bold guess also gives the step from a safe one, and that one's objective."""

    coef: Coef
    step: Coef | None = None
    objective: float = math.inf


class NotConverged(FitlineError):
    pass


def irls(
    method: Method[Fit], start: Start, most_steps: int | None = None, size: float = 1.0
) -> tuple[Trial[Fit], int]:
    """The last trial, and the number of steps. A step that raises the objective is halved (Marschner 2011).

    `size` is that of the terms which cancel in the objective, and so sets its rounding error.
    """
    coef, step, lowest = start
    for count in range(1, (most_steps or MOST_STEPS) + 1):
        trial = method.try_out(coef, step)
        if trial is None or not trial.deviance + trial.penalty <= lowest + ROUNDING * (size + abs(lowest)):
            if step is None:
                break
            step = step * 0.5
            coef = coef - step
            continue
        target = method.next_coef(coef, trial.fit)
        if target is None:
            break
        step, lowest = target - coef, trial.deviance + trial.penalty
        if method.is_negligible(step, coef, trial.fit):
            return trial, count
        coef = target
    raise NotConverged(
        f"The fit did not converge in {count} steps. Look for wild values or nearly collinear columns."
    )
