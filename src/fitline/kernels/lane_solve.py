"""Solving packed summaries, one in each lane, and judging each answer."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fitline.kernels import double, solve
from fitline.kernels import program as layout
from fitline.kernels.double import Double
from fitline.kernels.fit_details import MEASURES, first_measure, first_multiplier
from fitline.kernels.jit import Kernel, helper, inlined
from fitline.kernels.lane_line import N_RESULTS, Sums, solve_lines
from fitline.kernels.matrices import SECONDS_PER_PRODUCT
from fitline.kernels.packed import (
    FAINT_ENTRY,
    FIRST_PRODUCT,
    LARGEST_SUM,
    LINE_WIDTH,
    ROWS_ENTRY,
    SHORTEST_RUN,
    Packing,
    copy_summary,
    summaries,
    triangle,
)
from fitline.kernels.solve import COMBINED, SUMS, Problem, matrix_row, row_of
from fitline.kernels.vector import (
    CHUNK,
    MOST_LANES,
    Array,
    Pointer,
    Real,
    aligned,
    any_lane,
    at,
    chunks_to_lanes,
    gather,
    lane_numbers,
    lanes,
    larger,
    load,
    pointer,
    select,
    splat,
    sqrt,
    store,
    store_first,
    vectors,
)

# What became of a problem, from best to worst. From NO_VARIATION on there is no fit.
OK, COLLINEAR, MISSING_LEVEL, NO_BASELINE, NO_VARIATION, TOO_FEW_ROWS, INFINITE = range(7)
# Added to the outcome where another scaling might give another answer.
IN_DOUBT = 8

# After a row per coefficient and a row per standard error, the results have these. N may be left out.
R2, SIGMA, N = range(3)


class Rules(NamedTuple):
    """How an answer is judged."""

    most_error: float
    min_rows: float
    least_rank: float  # below which no predictor varies
    n_levels: int
    n_baselines: int  # the first of the levels, which other levels are measured from
    doubt_collinear: bool  # since powers are judged after the shift, and this origin may be far from the rows


class Answers(NamedTuple):
    """Each has a column per problem. `details` has the rows that `fit_details.py` lists, or the first of them."""

    values: Array
    outcomes: Array
    details: Array


class Job(NamedTuple):
    """What to solve, and where the answers go. The problems have a scaling each, or share some."""

    packing: Packing
    rules: Rules
    scalings: Array
    answers: Answers


class SolveSpace(NamedTuple):
    """The memory that one thread needs to solve."""

    queue: Array  # a summary for each lane
    work: Array


class Outputs(NamedTuple):
    values: Pointer
    outcomes: Pointer
    details: Pointer
    n_problems: int
    n_values: int
    n_details: int


class Solver(NamedTuple):
    problem: Problem
    width: int
    counted: bool
    of_lines: bool  # whether the problems are plain straight lines, whose details are not wanted
    rules: Rules
    outputs: Outputs
    scalings: Pointer
    n_owners: int
    n_slots: int
    queue: Pointer
    owners: Pointer  # per lane, its column of the scalings
    n_rows: Pointer  # per lane
    n_added: Pointer  # per lane, how many additions' rounding its sums may hold
    entries: Pointer


def solve_space(packing: Packing) -> SolveSpace:
    n_slots = packing.program[layout.N_VARIABLES] + 1
    n_vectors = (
        3 + 2 * packing.width + n_slots + packing.size * solve.work_rows(packing.size, packing.refined)
    )
    return SolveSpace(summaries(MOST_LANES, packing.width), np.zeros(n_vectors * MOST_LANES + CHUNK))


@inlined
def open_solver(job: Job, space: SolveSpace) -> Solver:
    packing, (values, outcomes, details) = job.packing, job.answers
    n_slots = pointer(packing.program)[layout.N_VARIABLES] + 1
    owners = aligned(pointer(space.work))
    entries = at(owners, 3 * lanes())
    shifts = vectors(at(entries, 2 * packing.width * lanes()))
    problem = Problem(
        at(shifts, n_slots), packing.size, packing.intercept, packing.refined, pointer(packing.steps),
        packing.steps.shape[0], shifts, pointer(packing.rounding), solve.COMBINING,
    )  # fmt: skip
    outputs = Outputs(
        pointer(values), pointer(outcomes), pointer(details), outcomes.size, values.shape[0], details.shape[0]
    )
    of_lines = packing.is_line and not outputs.n_details
    return Solver(
        problem=problem, width=packing.width, counted=packing.counted, of_lines=of_lines, rules=job.rules,
        outputs=outputs, scalings=pointer(job.scalings), n_owners=job.scalings.shape[1], n_slots=n_slots,
        queue=pointer(space.queue), owners=owners, n_rows=at(owners, lanes()), n_added=at(owners, 2 * lanes()),
        entries=entries,
    )  # fmt: skip


@inlined
def _high(solver: Solver, entry: int) -> Real:
    return load(solver.entries, entry * lanes())


@inlined
def _of_scaling(solver: Solver, field: int) -> Real:
    return gather(at(solver.scalings, field * solver.n_owners), load(solver.owners, 0))


@inlined
def _set_sum(solver: Solver, i: int, j: int, entry: int) -> None:
    matrix_row(solver.problem, SUMS, i)[j] = _high(solver, entry)
    matrix_row(solver.problem, SUMS + 1, i)[j] = _high(solver, solver.width + entry)


@inlined
def _unpack(solver: Solver, plain: bool) -> None:
    """Take the triangle, or as much of the `plain` columns' sums as `measure` needs."""
    problem, size = solver.problem, solver.problem.size
    rounding = double.ROUNDING * (4.0 + 2.0 * load(solver.n_added, 0))
    for j in range(size):
        if plain:
            _set_sum(solver, 0, j, FIRST_PRODUCT + triangle(size) + 2 * j)
            _set_sum(solver, j, j, FIRST_PRODUCT + triangle(size) + 2 * j + 1)
        else:
            for i in range(j + 1):
                _set_sum(solver, i, j, FIRST_PRODUCT + triangle(j) + i)
        row_of(problem, solve.ERROR_BOUND)[j] = sqrt(rounding * matrix_row(problem, SUMS, j)[j])


@inlined
def _out_of_range(solver: Solver) -> Real:
    """1 where the sums may have overflowed or underflowed."""
    doubt, faint, last = splat(0.0), _high(solver, FAINT_ENTRY) > 0.0, solver.problem.size - 1
    for j in range(last + 1):
        squares = matrix_row(solver.problem, SUMS, j)[j]
        # The promise has a floor that goes by the size of the response before its shift.
        shift = solver.problem.shifts[solver.n_slots - solver.rules.n_levels - 1] if j == last else splat(0.0)
        unshifted = squares + shift * shift * matrix_row(solver.problem, SUMS, 0)[0]
        doubt = select((unshifted < 1.0 / LARGEST_SUM) & ((squares != 0.0) | faint), 1.0, doubt)
        doubt = select(squares < LARGEST_SUM, doubt, 1.0)
    return doubt


@inlined
def _take_combinations(solver: Solver) -> None:
    problem = solver.problem
    for j in range(problem.size):
        for k in range(j + 1):
            weight = _of_scaling(solver, 2 * solver.n_slots + triangle(j - 1) + k) if k < j else splat(1.0)
            matrix_row(problem, COMBINED, j)[k], matrix_row(problem, COMBINED + 1, j)[k] = weight, splat(0.0)


@inlined
def _doubt_columns(solver: Solver, doubt: Real, rank: Real) -> Real:
    problem = solver.problem
    for k in range(problem.size - 1):
        kept = row_of(problem, solve.PIVOT)[k] > 0.0
        finite = abs(row_of(problem, solve.COEF)[k]) + row_of(problem, solve.UNIT_STDERR)[k] < math.inf
        doubt = select(kept, select(finite, doubt, 1.0), doubt)
        lost = (row_of(problem, solve.PIVOT)[k] == 0.0) & (row_of(problem, solve.NORM)[k] > 0.0)
        if solver.rules.doubt_collinear:
            doubt = select(lost & (rank < load(solver.n_rows, 0)), 1.0, doubt)
        # A collinear column must have no part in the later ones.
        for j in range(k + 1, problem.size if problem.refined else 0):
            doubt = select(
                lost & (_of_scaling(solver, 2 * solver.n_slots + triangle(j - 1) + k) != 0.0), 1.0, doubt
            )
    return doubt


@inlined
def _outcome(solver: Solver, rank: Real, first_level: int) -> Real:
    rules, n_rows = solver.rules, load(solver.n_rows, 0)
    outcome = select(rank < float(solver.problem.size - 1), float(COLLINEAR), float(OK))
    for level in range(rules.n_levels):
        absent = float(NO_BASELINE if level < rules.n_baselines else MISSING_LEVEL)
        outcome = select(_high(solver, first_level + level) > 0.0, outcome, larger(outcome, absent))
    no_slope = select(n_rows < 2.0, float(TOO_FEW_ROWS), float(NO_VARIATION))
    outcome = select(rank < rules.least_rank, no_slope, outcome)
    outcome = select(n_rows < rules.min_rows, float(TOO_FEW_ROWS), outcome)
    return select(_high(solver, FAINT_ENTRY) < math.inf, outcome, float(INFINITE))


@helper
def _write_details(solver: Solver, first: int, count: int) -> None:
    problem, n_slots, stride = solver.problem, solver.n_slots, solver.outputs.n_problems
    size, details = problem.size, at(solver.outputs.details, first)
    source, pivots = COMBINED if problem.refined else SUMS, row_of(problem, solve.PIVOT)
    for field in range(2 * n_slots):
        store_first(details, field * stride, _of_scaling(solver, field), count)
    is_full = solver.outputs.n_details > first_measure(n_slots, size)
    for j in range(0 if is_full else size - 1, size):
        for place in range(2 * j):
            weight = select(
                pivots[place % j] > 0.0, matrix_row(problem, source + place // j, j)[place % j], 0.0
            )
            store_first(details, (first_multiplier(n_slots, size, j) + place) * stride, weight, count)
    if is_full:
        details = at(details, first_measure(n_slots, size) * stride)
        for row in range(len(MEASURES) + 2 * size):
            own = (
                row_of(problem, MEASURES[row])
                if row < len(MEASURES)
                else matrix_row(problem, solve.RAW, row - len(MEASURES))
            )
            for k in range(size):
                store_first(details, (row * size + k) * stride, own[k], count)


@helper
def _solve(solver: Solver, first: int, count: int) -> None:
    problem, outputs = solver.problem, solver.outputs
    size, n_terms = problem.size, problem.size - 1
    _unpack(solver, problem.refined)
    doubt = _out_of_range(solver)
    unsafe = doubt > 0.0
    squares = solve.measure(problem)
    if problem.refined:
        _unpack(solver, False)
        _take_combinations(solver)
    tallies = FIRST_PRODUCT + triangle(size) + (2 * size if problem.refined else 0)
    n_rows = load(solver.n_rows, 0)
    n = _high(solver, tallies) if solver.counted else n_rows
    sse, explained, rank, error = solve.solve_in_place(problem, squares, n_rows, n)

    outcome = _outcome(solver, rank, tallies + (1 if solver.counted else 0))
    doubt = _doubt_columns(solver, select(error <= solver.rules.most_error, doubt, 1.0), rank)
    # A lone row whose squares underflow can still give a line through the origin.
    hopeless = select(
        unsafe & (n_rows >= larger(solver.rules.min_rows, solver.rules.least_rank)),
        float(INFINITE),
        float(TOO_FEW_ROWS),
    )
    doubt = select(outcome < hopeless, doubt, 0.0)
    blank = select(outcome < float(NO_VARIATION), 1.0, math.nan)
    values, stride = at(outputs.values, first), outputs.n_problems
    for j in range(n_terms):
        store_first(values, j * stride, blank * row_of(problem, solve.COEF)[j], count)
        store_first(values, (n_terms + j) * stride, blank * row_of(problem, solve.STDERR)[j], count)
    r2 = select(rank > (1.0 if problem.intercept else 0.0), explained, 0.0) / (explained + sse)
    store_first(values, (2 * n_terms + R2) * stride, blank * r2, count)
    sigma = select(n > rank, sqrt(sse / (n - rank)), math.nan)
    store_first(values, (2 * n_terms + SIGMA) * stride, blank * sigma, count)
    if outputs.n_values > 2 * n_terms + N:
        store_first(values, (2 * n_terms + N) * stride, n, count)
    if outputs.n_details:
        _write_details(solver, first, count)
    store(solver.entries, 0, outcome + doubt * float(IN_DOUBT))
    for lane in range(count):
        outputs.outcomes[first + lane] = int(solver.entries[lane])


@inlined
def _line_sum(solver: Solver, product: int) -> Double:
    return _high(solver, FIRST_PRODUCT + product), _high(solver, LINE_WIDTH + FIRST_PRODUCT + product)


@inlined
def _solve_lines(solver: Solver, lines: Pointer) -> Real:
    """Write a vector to `lines` for each result. Gives 1 where they are proved."""
    problem, n_rows = solver.problem, load(solver.n_rows, 0)
    x, xx, y = _line_sum(solver, 1), _line_sum(solver, 2), _line_sum(solver, 3)
    sums, origin = (
        Sums(x, xx, y, _line_sum(solver, 4), _line_sum(solver, 5)),
        (-problem.shifts[1], -problem.shifts[2]),
    )
    roundoff = problem.rounding[1] + problem.rounding[problem.size + 1]
    is_proved, results = solve_lines(
        _line_sum(solver, 0), sums, origin, n_rows, load(solver.n_added, 0), roundoff
    )
    for row in range(N_RESULTS):
        store(lines, row * lanes(), results[row])
    store(lines, N_RESULTS * lanes(), n_rows)
    return select(
        is_proved & (n_rows >= solver.rules.min_rows) & (_high(solver, FAINT_ENTRY) < math.inf), 1.0, 0.0
    )


@inlined
def solve_queue(solver: Solver, first: int, count: int) -> None:
    """Solve the queued summaries, and write the first `count` answers from column `first`."""
    problem, outputs = solver.problem, solver.outputs
    for entry in range(0, 2 * solver.width, CHUNK):
        chunks_to_lanes(at(solver.queue, entry), 2 * solver.width, at(solver.entries, entry * lanes()))
    for slot in range(1, solver.n_slots):
        problem.shifts[slot] = -_of_scaling(solver, slot) * _of_scaling(solver, solver.n_slots + slot)
    # The queue is free now, and holds which lanes are lines that are proved, and then their results.
    lines = at(solver.queue, lanes())
    proved = _solve_lines(solver, lines) if solver.of_lines else splat(0.0)
    store(solver.queue, 0, proved)
    if any_lane((proved == 0.0) & (lane_numbers() < float(count))):
        _solve(solver, first, count)
        # A proved line keeps its own answer, which so never depends on its neighbours.
        for lane in range(count):
            if solver.queue[lane]:
                outputs.outcomes[first + lane] = OK
                for row in range(outputs.n_values):
                    outputs.values[row * outputs.n_problems + first + lane] = lines[row * lanes() + lane]
    else:
        for row in range(outputs.n_values):
            store_first(outputs.values, row * outputs.n_problems + first, load(lines, row * lanes()), count)
        for lane in range(count):
            outputs.outcomes[first + lane] = OK


def solve_table_into(job: Job, table: Array, start: int, stop: int, space: SolveSpace) -> None:
    solver = open_solver(job, space)
    length = 2 * solver.width
    for first in range(start, stop, lanes()):
        count = min(lanes(), stop - first)
        for lane in range(count):
            summary = at(pointer(table), (first + lane) * length)
            copy_summary(at(solver.queue, lane * length), summary, solver.width)
            n_rows = solver.n_rows[lane] = summary[ROWS_ENTRY]
            # A run of rows is summed with up to the error that `products.error_of_sums` gives.
            run = min(n_rows, layout.TILE_ROWS) if n_rows >= SHORTEST_RUN and not job.packing.refined else 0.0
            solver.n_added[lane] = n_rows + 0.5 * run * run
            solver.owners[lane] = min(first + lane, solver.n_owners - 1)
        solve_queue(solver, first, count)


_SOLVE_TABLE_INTO = Kernel(solve_table_into)


def seconds_to_solve(packing: Packing, count: int) -> float:
    return 10 * SECONDS_PER_PRODUCT * packing.size**2 * (packing.size / 3 + 4) * (1 + count / MOST_LANES)


def solve_table(job: Job, table: Array, start: int, stop: int) -> None:
    """Solve some of a table's summaries."""
    run = _SOLVE_TABLE_INTO.pick(seconds_to_solve(job.packing, len(table)) + 5e-6 * len(table))
    run(job, table, start, stop, solve_space(job.packing))
