"""Moving design columns to another origin. Powers and products follow by the binomial theorem.

`layout.binomial_steps` writes the move as steps, each of which adds a multiple of one column to another. The
values here may be floats or fractions; `kernels.matrices.rebased` takes the same steps on double-double sums.
"""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from fitline.kernels.vector import Array


def shifted_columns(values: Array, steps: Array, shifts: Array) -> Array:
    """`values` has a row for each column. Gives those rows once `shifts` is added to the variables."""
    values = values.copy()
    for variable, target, source, sign in steps.tolist():
        values[target] += sign * shifts[variable] * values[source]
    return values


def unshifted_coefficients(values: Array, steps: Array, shifts: Array) -> Array:
    """From coefficients of the columns with `shifts` added, a row each, to those of the columns without."""
    return shifted_columns(values, steps[::-1, [0, 2, 1, 3]], shifts)


def exactly(values: Array) -> Array:
    """Floats as fractions."""
    return np.vectorize(Fraction, [object])(values)  # type: ignore[no-any-return]


def double_double(fractions: Array) -> Array:
    high = fractions.astype(float)
    return np.array([high, (fractions - exactly(high)).astype(float)], order="C")
