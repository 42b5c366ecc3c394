"""From a transformed response back to the mean in its own units (Duan 1983).

Undoing a log gives about the median. The mean is the average of what each residual, added first, would give.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fitline.formula import Expression
from fitline.formula.derivative import is_linear
from fitline.formula.inverse import inverse_of
from fitline.kernels.vector import Array
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.reading import rows_at_a_time
from fitline.moments.rows import Rows

LOGS = (np.log, np.log2, np.log10, np.log1p)


class Smearing(NamedTuple):
    """The mean is the inverse transform of `fit + shift`, or for a square root of √((fit + shift)² + variance)."""

    shift: float
    variance: float = 0.0

    def apply(self, fit: Array) -> tuple[Array, Array | float]:
        """The value to transform back, and its derivative."""
        if not self.variance:
            return fit + self.shift, 1.0
        root = np.hypot(fit + self.shift, np.sqrt(self.variance))
        return root, (fit + self.shift) / root


def is_log(response: Expression) -> bool:
    """Whether it is one log, with only changes of origin and unit around it."""
    return any(step in LOGS and _is_linear_without(response, at) for at, step in enumerate(response.steps))


def can_be_smeared(response: Expression) -> bool:
    is_root = response.steps[-1] is np.sqrt and _is_linear_without(response, len(response.steps) - 1)
    return inverse_of(response) is not None and (is_root or is_log(response))


def _is_linear_without(response: Expression, place: int) -> bool:
    steps = response.steps[:place] + response.steps[place + 1 :]
    return is_linear(Expression.of_steps(response.source, steps), response.columns)


def smearing_of(fitted: FittedRows, residuals: Callable[[Rows], Array], centre: float) -> Smearing:
    """`centre` is any typical value of the response."""
    response = fitted.moments.design.response
    inverse = inverse_of(response)
    assert inverse is not None

    def add_up(rows: Rows) -> Array:
        used = rows.used()
        errors, weights = residuals(rows)[used], rows.counted(rows.weighted(np.ones(rows.n_rows)))[used]
        return np.inner([np.ones_like(errors), errors, errors**2, inverse(centre + errors)], weights)  # type: ignore[no-any-return]

    total, *sums = fitted.fold(add_up, operator.add, rows_at_a_time(4))
    mean, square, back = np.divide(sums, total).tolist()
    if is_log(response):
        return Smearing(float(response.evaluate(lambda _: np.array(back))) - centre)
    return Smearing(mean, max(square - mean**2, 0.0))
