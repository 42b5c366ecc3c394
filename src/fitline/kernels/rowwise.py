"""A formula for one row, written in NumPy, run over many rows: as it is, or compiled into a single loop.

To compile it, the formula and the functions that it calls are copied, with `np` standing for `vector_math`.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from types import CellType, FunctionType
from typing import Any, TypeAlias

import numpy as np

from fitline.kernels import program as layout
from fitline.kernels import vector_math
from fitline.kernels.jit import Kernel, inlined
from fitline.kernels.vector import (
    MOST_LANES,
    Array,
    Pointer,
    Real,
    aligned,
    at,
    lane_numbers,
    lanes,
    load,
    multiply_add,
    pointer,
    prefetch,
    read,
    select,
    splat,
    store,
    store_first,
    total,
)

# Five values of a row and a parameter give two new values, and a term to add up.
Formula: TypeAlias = Callable[[Real, Real, Real, Real, Real, Real], tuple[Real, Real, Real]]

_formula: Formula  # each copy of a kernel has its own

ROWS_AHEAD = 128


@inlined
def _column(fields: Pointer, row: int, count: int) -> Real:
    stride = fields[layout.STRIDE]
    value, rest = read(fields[layout.ADDRESS] + row * stride, stride, fields[layout.KIND], count)
    return value + rest


@inlined
def _input(inputs: Pointer, constants: Pointer, index: int, row: int, count: int) -> Real:
    fields = at(inputs, index * layout.INPUT_FIELDS)
    if not fields[layout.ADDRESS]:
        return splat(constants[index])
    return _column(fields, row, count)


def _map_rows_into(inputs: Array, constants: Array, out: Array) -> float:
    table, fixed, n_rows, summed = pointer(inputs), pointer(constants), out.shape[1], splat(0.0)
    for row in range(0, n_rows, lanes()):
        count = n_rows - row
        first, second, term = _formula(  # noqa: F821
            _input(table, fixed, 0, row, count),
            _input(table, fixed, 1, row, count),
            _input(table, fixed, 2, row, count),
            _input(table, fixed, 3, row, count),
            _input(table, fixed, 4, row, count),
            splat(fixed[5]),
        )
        store_first(pointer(out), row, first, count)
        store_first(pointer(out), n_rows + row, second, count)
        summed = summed + select(lane_numbers() < float(count), term, 0.0)
    return total(summed)


def _score_into(
    inputs: Array, constants: Array, n_rows: int, coef: Array, scratch: Array, sums: Array
) -> None:
    """`inputs` has the formula's last four and then the columns, and `coef` has a row of origins too."""
    table, fixed, slopes, width = pointer(inputs), pointer(constants), pointer(coef), coef.shape[1]
    values = aligned(pointer(scratch))
    summed, weights = at(values, width * lanes()), splat(0.0)
    for row in range(0, n_rows, lanes()):
        count, fitted = n_rows - row, splat(slopes[0])
        for column in range(1, width):
            fields = at(table, (3 + column) * layout.INPUT_FIELDS)
            prefetch(fields[layout.ADDRESS] + (row + ROWS_AHEAD + (column & 7)) * fields[layout.STRIDE])
            value = _column(fields, row, count) - slopes[width + column]
            fitted = multiply_add(value, splat(slopes[column]), fitted)
            store(values, column * lanes(), select(value == value, value, 0.0))
        counts = _input(table, fixed, 3, row, count)
        weight, response, _ = _formula(  # noqa: F821
            fitted,
            _input(table, fixed, 0, row, count),
            _input(table, fixed, 1, row, count),
            _input(table, fixed, 2, row, count),
            counts,
            splat(fixed[4]),
        )
        is_used = (lane_numbers() < float(count)) & (weight != 0.0)
        weights = weights + select(is_used, weight * counts, 0.0)
        score = select(is_used, weight * counts * (response - fitted), 0.0)
        store(summed, 0, load(summed, 0) + score)
        for place in range(lanes(), width * lanes(), lanes()):
            store(summed, place, multiply_add(load(values, place), score, load(summed, place)))
    pointer(sums)[0] = total(weights)
    for column in range(width):
        pointer(sums)[1 + column] = total(load(summed, column * lanes()))


class RowFormula:
    """To be compiled, a formula keeps to arithmetic, comparisons, `abs` and the functions of `vector_math`."""

    def __init__(self, formula: Formula, *, compiles: bool = True, fewest_rows: int = 0) -> None:
        """It is not compiled for the sake of fewer rows than `fewest_rows`."""
        self._formula, self._fewest_rows = formula, fewest_rows
        self._map = _kernel_of(_map_rows_into, formula) if compiles else None

    @cached_property
    def _score(self) -> Kernel | None:
        return self._map and _kernel_of(_score_into, self._formula)

    def __call__(self, values: Sequence[Array | float], parameter: float) -> tuple[Array, Array, float]:
        """The first value is a column; each other is a column, or one number for all the rows."""
        if self._map and (self._map.compiled or np.size(values[0]) >= self._fewest_rows):
            out = np.empty((2, np.size(values[0])))
            args = *_tables(values, parameter), out
            # NumPy is nearly quick enough, so this alone never makes a process start compiling.
            if compiled := self._map.compiled_for(0.0, args):
                return out[0], out[1], float(compiled(*args))
        with np.errstate(all="ignore"):
            first, second, terms = self._formula(*[np.asarray(v, float) for v in (*values, parameter)])
            return first, second, float(terms.sum())

    def score(
        self,
        columns: Sequence[Array],
        origins: Array,
        coef: Array,
        values: Sequence[Array | float],
        parameter: float,
    ) -> Array:
        """For a formula from a fitted value, three others and a count, to a weight and a response.

        The fitted value is `coef` times a constant and the columns less their origins. This gives the total weight,
        and then the weighted residual's sum of products with each of those. All are NaN if it is not compiled.
        """
        sums, scratch = np.full(len(coef) + 1, np.nan), np.zeros((2 * len(coef) + 1) * MOST_LANES)
        both = np.array([coef, [0.0, *origins]])
        args = *_tables(values, parameter, columns), max(map(np.size, values)), both, scratch, sums
        if self._score and (compiled := self._score.compiled_for(0.0, args)):
            compiled(*args)
        return sums


def _tables(
    values: Sequence[Array | float], parameter: float, more: Sequence[Array] = ()
) -> tuple[Array, Array]:
    columns = [value if isinstance(value, np.ndarray) else None for value in values]
    constants = [0.0 if isinstance(value, np.ndarray) else value for value in values]
    return layout.input_table([*columns, *more]), np.array([*constants, parameter], float)


def _kernel_of(loop: Callable[..., Any], formula: Formula) -> Kernel:
    parts: list[object] = []
    names = globals() | {"_formula": _for_vectors(formula, parts)}
    # The cache on disk knows a kernel by its name, which must change whenever the formula does.
    digest = hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
    source = FunctionType(loop.__code__, names, f"{loop.__name__}_{digest}")
    return Kernel(source, remake=partial(_kernel_of, loop, formula))


def _for_vectors(value: Any, parts: list[object]) -> Any:
    """A function's copy, or any other value that it names. `parts` collects all that its result depends on."""
    if value is np:
        return vector_math
    if not isinstance(value, FunctionType):
        parts.append(value)
        return value
    code, known = value.__code__, value.__globals__
    parts.append((code.co_code, code.co_consts, code.co_names))
    names = {name: _for_vectors(known[name], parts) for name in code.co_names if name in known}
    cells = tuple(CellType(_for_vectors(cell.cell_contents, parts)) for cell in value.__closure__ or ())
    return inlined(FunctionType(code, known | names, closure=cells))
