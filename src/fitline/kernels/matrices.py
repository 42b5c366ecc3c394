"""Adding, rebasing and multiplying double-double matrices, each held as a stack of its high and low parts."""

from __future__ import annotations

import numpy as np

from fitline.kernels import double
from fitline.kernels.jit import Kernel
from fitline.kernels.vector import Array, at, pointer

# The columns of a table of steps. In order, each adds `sign * shift[variable]` times the source column to the
# target column; together they expand every power and product binomially about a new origin.
VARIABLE, TARGET, SOURCE, SIGN = range(4)
STEP_FIELDS = 4

SECONDS_PER_PRODUCT = 5e-6  # uncompiled


def add_into(result: Array, other: Array) -> None:
    count = result.size // 2
    high, other_high = pointer(result), pointer(other)
    double.add_multiple(high, at(high, count), (1.0, 0.0), other_high, at(other_high, count), count)


def rebase_in_place(sums: Array, error_bounds: Array, steps: Array, shifts: Array) -> None:
    size, bound = error_bounds.size, pointer(error_bounds)
    high = pointer(sums)
    low = at(high, size * size)
    for index in range(steps.shape[0]):
        step = at(pointer(steps), index * STEP_FIELDS)
        shift = at(pointer(shifts), step[VARIABLE])
        factor = step[SIGN] * shift[0], step[SIGN] * shift[shifts.shape[1]]
        if factor[0] == 0.0:
            continue
        target, source = step[TARGET] * size, step[SOURCE] * size
        double.add_multiple(
            at(high, target), at(low, target), factor, at(high, source), at(low, source), size
        )
        for row in range(0, size * size, size):
            value = high[row + step[SOURCE]], low[row + step[SOURCE]]
            double.add_into(high, low, row + step[TARGET], double.loose_product(factor, value))
        bound[step[TARGET]] += abs(factor[0]) * bound[step[SOURCE]]


def multiply_into(result: Array, left: Array, right: Array) -> None:
    n_rows, n_inner, n_columns = left.shape[1], left.shape[2], right.shape[2]
    for row in range(n_rows):
        high = at(pointer(result), row * n_columns)
        low = at(high, n_rows * n_columns)
        for inner in range(n_inner):
            place = at(pointer(left), row * n_inner + inner)
            if place[0] != 0.0:
                other = at(pointer(right), inner * n_columns)
                factor = place[0], place[n_rows * n_inner]
                double.add_multiple(high, low, factor, other, at(other, n_inner * n_columns), n_columns)


_ADD_INTO, _REBASE, _MULTIPLY_INTO = Kernel(add_into), Kernel(rebase_in_place), Kernel(multiply_into)


def widened(values: Array) -> Array:
    both = np.zeros((2, *values.shape))
    both[0] = values
    return both


def added(a: Array, b: Array) -> Array:
    """The merge of any sums that share a basis: one summary's, or those of many groups."""
    result = np.array(a, order="C")
    _ADD_INTO.pick(SECONDS_PER_PRODUCT * a.size / 2)(result.reshape(-1), b.ravel())
    return result


def rebased(sums: Array, error_bounds: Array, steps: Array, shifts: Array) -> tuple[Array, Array]:
    """The sums and error bounds after adding the double-double `shifts` to the variables."""
    sums, error_bounds = np.array(sums, order="C"), np.array(error_bounds)
    _REBASE.pick(2 * SECONDS_PER_PRODUCT * len(steps) * len(error_bounds))(sums, error_bounds, steps, shifts)
    return sums, error_bounds


def product(left: Array, right: Array) -> Array:
    result = np.zeros((2, left.shape[1], right.shape[2]))
    multiply = _MULTIPLY_INTO.pick(SECONDS_PER_PRODUCT * left[0].size * right.shape[2])
    multiply(result, np.ascontiguousarray(left), np.ascontiguousarray(right))
    return result


def congruent(rows: Array, sums: Array) -> Array:
    """The sums of products of the combinations in `rows`, from those of the columns that they combine."""
    return product(rows, product(rows, sums).transpose(0, 2, 1))
