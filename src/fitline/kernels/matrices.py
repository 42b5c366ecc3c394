"""Adding, rebasing and multiplying double-double matrices, each held as a stack of its high and low parts."""

from __future__ import annotations

from functools import partial

import numpy as np

from fitline.kernels import double
from fitline.kernels.jit import Kernel, inlined
from fitline.kernels.threads import fold_range
from fitline.kernels.vector import Array, Pointer, at, pointer

# The columns of a table of steps. In order, each adds `sign * shift[variable]` times the source column to the
# target column; together they expand every power and product binomially about a new origin.
VARIABLE, TARGET, SOURCE, SIGN = range(4)
STEP_FIELDS = 4

SECONDS_PER_PRODUCT = 5e-6  # uncompiled
# The products that repay a thread, and the most in one call of a kernel, which Ctrl-C cannot stop.
FEWEST_PRODUCTS, MOST_PRODUCTS = 1_000_000, 200_000_000


def seconds_to_add(n_runs: float, length: float) -> float:
    """About how long that many calls of `double.add_multiple` take uncompiled."""
    return n_runs * SECONDS_PER_PRODUCT * min(length, 8 + length / 100)


@inlined
def step_at(steps: Pointer, n_steps: int, index: int, of_coefficients: bool) -> tuple[int, int, int, float]:
    """A step's variable, target, source and sign. Coefficients take the columns' steps in reverse, transposed."""
    step = at(steps, STEP_FIELDS * (n_steps - 1 - index if of_coefficients else index))
    if of_coefficients:
        return step[VARIABLE], step[SOURCE], step[TARGET], float(step[SIGN])
    return step[VARIABLE], step[TARGET], step[SOURCE], float(step[SIGN])


def add_into(result: Array, other: Array) -> None:
    count = result.size // 2
    high, other_high = pointer(result), pointer(other)
    double.add_multiple(high, at(high, count), (1.0, 0.0), other_high, at(other_high, count), count)


def rebase_in_place(sums: Array, error_bounds: Array, steps: Array, shifts: Array) -> None:
    size, bound = error_bounds.size, pointer(error_bounds)
    high = pointer(sums)
    low = at(high, size * size)
    for index in range(steps.shape[0]):
        variable, target, source, sign = step_at(pointer(steps), steps.shape[0], index, False)
        factor = sign * pointer(shifts)[variable], sign * pointer(shifts)[shifts.shape[1] + variable]
        if factor[0] == 0.0:
            continue
        to, of = target * size, source * size
        double.add_multiple(at(high, to), at(low, to), factor, at(high, of), at(low, of), size)
        for row in range(0, size * size, size):
            value = high[row + source], low[row + source]
            double.add_into(high, low, row + target, double.loose_product(factor, value))
        bound[target] += abs(factor[0]) * bound[source]


def multiply_into(result: Array, left: Array, right: Array, start: int, stop: int) -> None:
    n_rows, n_inner, n_columns = left.shape[1], left.shape[2], right.shape[2]
    for row in range(start, stop):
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
    """The merge of any sums that share a scaling: one summary's, or those of many groups."""
    result = np.array(a, order="C")
    _ADD_INTO.pick(seconds_to_add(1, a.size / 2))(result.reshape(-1), b.ravel())
    return result


def rebased(sums: Array, error_bounds: Array, steps: Array, shifts: Array) -> tuple[Array, Array]:
    """The sums and error bounds after adding the double-double `shifts` to the variables."""
    sums, error_bounds = np.array(sums, order="C"), np.array(error_bounds)
    _REBASE.pick(SECONDS_PER_PRODUCT * len(steps) * len(error_bounds))(sums, error_bounds, steps, shifts)
    return sums, error_bounds


def product(left: Array, right: Array) -> Array:
    result = np.zeros((2, left.shape[1], right.shape[2]))
    multiply = _MULTIPLY_INTO.compiled or _MULTIPLY_INTO.pick(seconds_to_add(left[0].size, right.shape[2]))
    fill = partial(multiply, result, np.ascontiguousarray(left), np.ascontiguousarray(right))
    per_row = 1 + right.size // 2
    fewest, most = 1 + FEWEST_PRODUCTS // per_row, 1 + MOST_PRODUCTS // per_row
    fold_range(left.shape[1], fill, lambda *_: None, fewest=fewest, most=most)
    return result


def congruent(rows: Array, sums: Array) -> Array:
    """The sums of products of the combinations in `rows`, from those of the columns that they combine."""
    return product(rows, product(rows, sums).transpose(0, 2, 1))
