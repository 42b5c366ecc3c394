"""From sums of products to coefficients, standard errors, and a bound on the error of both.

Gaussian elimination in term order turns the columns, response last, into orthogonal ones. Row j of the unit
lower triangle W combines columns 0 to j into the part of column j that the earlier ones leave unexplained, and
pivot j is that part's sum of squares. So W's last row holds the negated coefficients, the last pivot is the
SSE, and the inverse of X'X is the sum of W[j]' W[j] / pivot[j].

Everything here is written for a `Real`: on floats it solves one problem, and on vectors one in each lane.
"""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from fitline.kernels import double
from fitline.kernels import program as layout
from fitline.kernels.double import Double
from fitline.kernels.jit import Kernel, helper, inlined
from fitline.kernels.matrices import MOST_PRODUCTS, seconds_to_add, step_at
from fitline.kernels.vector import (
    Array,
    Pointer,
    Real,
    any_lane,
    at,
    larger,
    pointer,
    select,
    smaller,
    sqrt,
    zero_of,
)

# The promise: errors stay below TOLERANCE, with a floor of FLOOR * |y| / |column| for exact zeros.
TOLERANCE = 1e-13
FLOOR = 1e-24
# A column is collinear when this fraction of its centred norm, or less, is left unexplained.
COLLINEAR = 1e-13
# Relative to the columns that it combines: the error of a combination, and the size below which it is zero.
COMBINING = 4.0 * double.ROUNDING
NOTHING = 1e-26
# The error of a residualised column formed in triple-double from exact columns, with plain floats as weights.
EXACT_COMBINING = 2.0**-145
# Rows at the end of the workspace, for the six numbers that one call leaves to the next.
CARRIED_ROWS = 6

# The first rows of the workspace, each with a value per column. The square matrices follow.
COEF, STDERR, UNIT_STDERR, PIVOT, NORM, CENTRED, RAW_NORM, NOISE, ERROR_BOUND, INVERSE, INVERSE_LOW = range(
    11
)
COEF_ERROR, VECTOR_ROWS = 11, 12
# Each matrix is a high part and then a low part. SUMS is overwritten below its diagonal by W, and RAW receives W
# for the unshifted columns. For sums of columns that were already combined, COMBINED holds those combinations
# and is overwritten by W for the original columns.
SUMS, RAW, COMBINED = 0, 2, 4


class Columns(NamedTuple):
    """The columns to solve for, in term order, with the response last."""

    places: Array  # in the sums: one row, and a second for the `combined` columns if there are any
    steps: Array  # that move them to another origin; see `kernels.matrices`
    rounding: Array  # the unit roundoff of their raw values, then of their shifted values
    intercept: bool  # whether the first is the constant


class Problem(NamedTuple):
    work: Pointer
    size: int
    intercept: bool
    refined: bool  # whether SUMS holds the sums of the COMBINED columns
    steps: Pointer
    n_steps: int
    shifts: Pointer  # per variable, of the same type as `work`
    rounding: Pointer  # per column, floats: the unit roundoff of its raw values, then of its shifted values
    forming: float  # the error of the response's residual, relative to the columns that it combines


class Totals(NamedTuple):
    """What the elimination adds up over the columns."""

    rank: Real
    unclear: Real  # infinite if the sums cannot tell whether a column is collinear
    summing: Real  # the relative error that the sums' rounding gives the pivots
    combining: Real  # the square of the factor by which the columns cancel


# The SSE, the explained sum of squares, the rank, and a bound on the relative error, which may be infinite.
Outcome: TypeAlias = tuple[Real, Real, Real, Real]


@inlined
def work_rows(size: int, refined: bool) -> int:
    return VECTOR_ROWS + (COMBINED + 2 if refined else COMBINED) * size


@inlined
def row_of(problem: Problem, row: int) -> Pointer:
    return at(problem.work, row * problem.size)


@inlined
def matrix_row(problem: Problem, matrix: int, row: int) -> Pointer:
    return row_of(problem, VECTOR_ROWS + matrix * problem.size + row)


@inlined
def _entry(problem: Problem, matrix: int, row: int, column: int) -> Double:
    return matrix_row(problem, matrix, row)[column], matrix_row(problem, matrix + 1, row)[column]


@inlined
def _add_row(
    problem: Problem, matrix: int, row: int, factor: Double, other: int, start: int, stop: int
) -> None:
    high, low = at(matrix_row(problem, matrix, row), start), at(matrix_row(problem, matrix + 1, row), start)
    other_high = at(matrix_row(problem, matrix, other), start)
    other_low = at(matrix_row(problem, matrix + 1, other), start)
    double.add_multiple(high, low, factor, other_high, other_low, stop - start)


@inlined
def _carry_sizes(problem: Problem, sizes: Pointer, of_coefficients: bool) -> None:
    """From bounds on the shifted columns, or on their coefficients, to bounds for the raw ones."""
    for index in range(problem.n_steps):
        variable, target, source, _ = step_at(problem.steps, problem.n_steps, index, of_coefficients)
        sizes[target] += abs(problem.shifts[variable]) * sizes[source]


@inlined
def measure(problem: Problem) -> Double:
    """Take the columns' sizes from their plain sums, and give the total sum of squares."""
    size, zero = problem.size, zero_of(problem.work)
    norm, raw_norm = row_of(problem, NORM), row_of(problem, RAW_NORM)
    per_weight = double.reciprocal(_entry(problem, SUMS, 0, 0))
    squares = zero, zero
    for j in range(size):
        squares = _entry(problem, SUMS, j, j)
        norm[j] = raw_norm[j] = sqrt(larger(squares[0], zero))
        if problem.intercept and j > 0:
            column_sum = _entry(problem, SUMS, 0, j)
            mean = double.multiply(column_sum, per_weight)
            squares = double.add(squares, double.loose_product(double.negated(mean), column_sum))
        bound = row_of(problem, ERROR_BOUND)[j]
        varies = squares[0] > 4.0 * bound * bound
        squares = select(varies, squares[0], zero), select(varies, squares[1], zero)
        row_of(problem, CENTRED)[j] = squares[0]
    _carry_sizes(problem, raw_norm, False)
    for j in range(size):
        row_of(problem, NOISE)[j] = problem.rounding[j] * raw_norm[j] + problem.rounding[size + j] * norm[j]
    return squares


@inlined
def _orthogonalise(problem: Problem, j: int) -> None:
    """Take the earlier columns out of column j."""
    size, zero = problem.size, zero_of(problem.work)
    high, low = matrix_row(problem, SUMS, j), matrix_row(problem, SUMS + 1, j)
    for k in range(j):
        inverse = row_of(problem, INVERSE)[k], row_of(problem, INVERSE_LOW)[k]
        factor = double.negated(double.multiply(_entry(problem, SUMS, k, j), inverse))
        high[k], low[k] = factor
        if any_lane(factor[0] != zero):
            _add_row(problem, SUMS, j, factor, k, j, size)
            _add_row(problem, SUMS, j, factor, k, 0, k)
            if problem.refined:
                _add_row(problem, COMBINED, j, factor, k, 0, k + 1)


@inlined
def _weighted_size(problem: Problem, matrix: int, j: int, sizes: int) -> Real:
    weights, size_of = matrix_row(problem, matrix, j), row_of(problem, sizes)
    result = size_of[j]
    for k in range(j):
        result = result + abs(weights[k]) * size_of[k]
    return result


@inlined
def _unshift(problem: Problem, source: int, j: int) -> None:
    """Express row j of W in the raw columns, leaving out the collinear ones."""
    zero = zero_of(problem.work)
    high, low = matrix_row(problem, RAW, j), matrix_row(problem, RAW + 1, j)
    for k in range(problem.size):
        high[k], low[k] = _entry(problem, source, j, k) if k < j else (zero, zero)
    high[j] = zero + 1.0
    for index in range(problem.n_steps):
        variable, to, of, sign = step_at(problem.steps, problem.n_steps, index, True)
        if of <= j and any_lane(problem.shifts[variable] != zero):
            shift = problem.shifts[variable] * sign, zero
            double.add_into(high, low, to, double.loose_product(shift, (high[of], low[of])))
    for k in range(j):
        stray = (row_of(problem, PIVOT)[k] == zero) & (high[k] != zero)
        if any_lane(stray):
            _add_row(
                problem, RAW, j, (select(stray, -high[k], zero), select(stray, -low[k], zero)), k, 0, k + 1
            )


@inlined
def _eliminate(problem: Problem, totals: Totals, n_rows: Real, start: int, stop: int) -> Totals:
    """Orthogonalise the columns from `start` to `stop`, and decide which of them are collinear."""
    size, zero = problem.size, zero_of(problem.work)
    source = COMBINED if problem.refined else SUMS
    pivots, bounds, unit = row_of(problem, PIVOT), row_of(problem, ERROR_BOUND), row_of(problem, UNIT_STDERR)
    rank, unclear, summing, combining = totals
    for j in range(start, stop):
        bounds[j] = sqrt(bounds[j] * bounds[j] + size * double.ROUNDING * matrix_row(problem, SUMS, j)[j])
        unit[j] = zero
        _orthogonalise(problem, j)
        _unshift(problem, source, j)
        if j == size - 1:
            break
        pivot = _entry(problem, SUMS, j, j)
        sum_error, reach = (
            _weighted_size(problem, SUMS, j, ERROR_BOUND),
            _weighted_size(problem, source, j, NORM),
        )
        least = larger(4.0 * _weighted_size(problem, source, j, NOISE), NOTHING * reach)
        least = larger(least * least, COLLINEAR * COLLINEAR * row_of(problem, CENTRED)[j])
        doubt = sum_error * sum_error
        keep = (pivot[0] > larger(least, doubt)) & (rank < n_rows)
        unclear = select((abs(pivot[0] - least) < doubt) & (rank < n_rows), math.inf, unclear)
        rank = rank + select(keep, 1.0, zero)
        pivots[j] = select(keep, pivot[0], zero)
        inverse = double.reciprocal(pivot)
        inverse = select(keep, inverse[0], zero), select(keep, inverse[1], zero)
        row_of(problem, INVERSE)[j], row_of(problem, INVERSE_LOW)[j] = inverse
        summing = summing + doubt * inverse[0]
        combining = combining + reach * reach * inverse[0]
        raw = matrix_row(problem, RAW, j)
        for k in range(j + 1):
            unit[k] = unit[k] + raw[k] * inverse[0] * raw[k]
    return Totals(rank, unclear, summing, combining)


@inlined
def _conclude(problem: Problem, totals: Totals, squares: Double, n_rows: Real, n: Real) -> Outcome:
    last, zero, pivots = problem.size - 1, zero_of(problem.work), row_of(problem, PIVOT)
    rank, unclear, summing, combining = totals
    sum_error = _weighted_size(problem, SUMS, last, ERROR_BOUND)
    reach = _weighted_size(problem, COMBINED if problem.refined else SUMS, last, NORM)
    sse = _entry(problem, SUMS, last, last)
    residual = sqrt(larger(sse[0], zero))
    blur = problem.forming * reach
    residual_error = smaller(sum_error * sum_error / residual, 2.0 * sum_error) + blur
    exact = (residual <= sum_error + blur) | (rank >= n_rows) | (row_of(problem, NORM)[last] == zero)
    residual_error = select(rank >= n_rows, zero, select(exact, residual + sum_error + blur, residual_error))
    sse = select(exact, zero, sse[0]), select(exact, zero, sse[1])
    pivots[last] = sse[0]
    combining = COMBINING * sqrt(combining)
    coef_error = sqrt(summing) * sum_error + blur + combining * residual
    error = _report(problem, n - rank, coef_error, residual_error) + summing + 2.0 * combining + unclear
    return sse[0], larger(double.add(squares, double.negated(sse))[0], zero), rank, error


@inlined
def solve_in_place(problem: Problem, squares: Double, n_rows: Real, n: Real) -> Outcome:
    """Fill COEF, STDERR and PIVOT, which is 0 for a collinear column, given the result of `measure`.

    `n_rows` caps the rank, and `n` counts the observations.
    """
    zero = zero_of(problem.work)
    totals = _eliminate(problem, Totals(zero, zero, zero, zero), n_rows, 0, problem.size)
    return _conclude(problem, totals, squares, n_rows, n)


@inlined
def _bound_unshifting(problem: Problem) -> None:
    """Start each coefficient's error from that of holding it, and moving it to the raw columns."""
    last, errors = problem.size - 1, row_of(problem, COEF_ERROR)
    for j in range(last):
        errors[j] = COMBINING * abs(matrix_row(problem, COMBINED, last)[j])
    errors[last] = zero_of(problem.work) + COMBINING
    _carry_sizes(problem, errors, True)


@inlined
def _report(problem: Problem, df: Real, coef_error: Real, residual_error: Real) -> Real:
    """Write the results, and give their worst relative error. `coef_error` is per unit of standard error."""
    last, zero = problem.size - 1, zero_of(problem.work)
    pivots, unit, raw_norm = row_of(problem, PIVOT), row_of(problem, UNIT_STDERR), row_of(problem, RAW_NORM)
    per_df = select(df > zero, 1.0 / sqrt(df), zero)
    sigma, error = sqrt(pivots[last]) * per_df, zero
    # Otherwise `coef_error` covers this too.
    is_exact = problem.refined and problem.forming < COMBINING
    if is_exact:
        _bound_unshifting(problem)
    for j in range(last):
        kept = pivots[j] > zero
        unit_stderr, coef = sqrt(unit[j]), zero - matrix_row(problem, RAW, last)[j]
        scale = larger(sigma * unit_stderr, FLOOR / TOLERANCE * raw_norm[last] / raw_norm[j])
        off_by = unit_stderr * coef_error + (row_of(problem, COEF_ERROR)[j] if is_exact else zero)
        counts = kept & (scale > zero)
        of_coef = row_of(problem, COEF_ERROR)[j] = select(counts, off_by / larger(abs(coef), scale), zero)
        worst = larger(of_coef, unit_stderr * residual_error * per_df / scale)
        error = select(counts, larger(worst, error), error)
        # Rounding dust is not reported as a coefficient.
        coef = select(abs(coef) <= smaller(off_by, 0.1 * TOLERANCE * scale), zero, coef)
        row_of(problem, COEF)[j] = select(kept, coef, math.nan)
        row_of(problem, STDERR)[j] = select(kept & (df > zero), sigma * unit_stderr, math.nan)
        unit[j] = select(kept, unit_stderr, math.nan)
    return error


@helper
def _select_columns(problem: Problem, sums: Pointer, bounds: Pointer, width: int, columns: Pointer) -> None:
    for i in range(problem.size):
        row_of(problem, ERROR_BOUND)[i] = bounds[columns[i]]
        for part in range(2):
            row, source = matrix_row(problem, SUMS + part, i), at(sums, (part * width + columns[i]) * width)
            for j in range(i, problem.size):
                row[j] = source[columns[j]]


# The arguments are many because Numba takes longer over a named tuple than a small fit takes to solve.
def solve_into(
    work: Array,
    sums: Array,
    error_bounds: Array,
    scaling: Array,
    places: Array,
    steps: Array,
    rounding: Array,
    intercept: bool,
    n_rows: float,
    n: float,
    forming: float,
    start: int,
    count: int,
) -> Outcome:
    """Go on with `count` columns from `start`. Only the call that reaches the last has an outcome."""
    size, chosen, width = places.shape[1], pointer(places), error_bounds.size
    problem = Problem(
        work=pointer(work),
        size=size,
        intercept=intercept,
        refined=places.shape[0] > 1,
        steps=pointer(steps),
        n_steps=steps.shape[0],
        shifts=at(pointer(scaling), layout.SHIFT * scaling.shape[1]),
        rounding=pointer(rounding),
        forming=forming,
    )
    carried, stop = row_of(problem, work_rows(size, problem.refined)), min(start + count, size)
    if start == 0:
        _select_columns(problem, pointer(sums), pointer(error_bounds), width, chosen)
        carried[4], carried[5] = measure(problem)
        if problem.refined:
            _select_columns(problem, pointer(sums), pointer(error_bounds), width, at(chosen, size))
    totals = _eliminate(problem, Totals(carried[0], carried[1], carried[2], carried[3]), n_rows, start, stop)
    if stop == size:
        return _conclude(problem, totals, (carried[4], carried[5]), n_rows, n)
    carried[0], carried[1], carried[2], carried[3] = totals
    return math.nan, math.nan, math.nan, math.nan


_SOLVE_INTO = Kernel(solve_into)


def solve(
    sums: Array,
    error_bounds: Array,
    scaling: Array,
    columns: Columns,
    *,
    n_rows: float,
    n: float,
    combined: Array | None = None,
    exact_columns: bool = False,
) -> tuple[Array, Outcome]:
    """Gives the workspace, filled as by `solve_in_place`, and the outcome.

    `combined` is a double-double unit lower triangle: combinations of the columns that were summed too.
    `exact_columns` says that the columns held no rounding when those were formed.
    """
    places, steps, rounding, intercept = columns
    size = places.shape[1]
    work = np.zeros((work_rows(size, combined is not None) + CARRIED_ROWS, size))
    forming = COMBINING
    if combined is not None:
        forming = EXACT_COMBINING if exact_columns and not combined[1].any() else COMBINING
        work[VECTOR_ROWS + COMBINED * size :][: 2 * size] = combined.reshape(2 * size, size)
    run = _SOLVE_INTO.compiled or _SOLVE_INTO.pick(seconds_to_add(size * (size + 4), size / 2))
    start, count = 0, 1 + MOST_PRODUCTS // (size * size)
    while start < size:
        outcome = run(
            work, sums, error_bounds, scaling, places, steps, rounding, intercept, n_rows, n, forming, start, count
        )  # fmt: skip
        start += count
    return work, outcome
