"""A formula for one row, written in NumPy, run over many rows: as it is, or compiled into a single loop.

To compile it, the formula and the functions that it calls are copied, with `np` standing for `vector_math`.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from types import CellType, FunctionType
from typing import Any, TypeAlias

import numpy as np

from fitline.kernels import program as layout
from fitline.kernels import vector_math
from fitline.kernels.jit import Kernel, inlined
from fitline.kernels.vector import (
    Array,
    Pointer,
    Real,
    at,
    lane_numbers,
    lanes,
    pointer,
    read,
    select,
    splat,
    store_first,
    total,
)

# Five values of a row and a parameter give two new values, and a term to add up.
Formula: TypeAlias = Callable[[Real, Real, Real, Real, Real, Real], tuple[Real, Real, Real]]

_formula: Formula  # each copy of `_map_rows_into` has its own


@inlined
def _input(inputs: Pointer, constants: Pointer, index: int, row: int, count: int) -> Real:
    fields = at(inputs, index * layout.INPUT_FIELDS)
    if not fields[layout.ADDRESS]:
        return splat(constants[index])
    stride = fields[layout.STRIDE]
    value, rest = read(fields[layout.ADDRESS] + row * stride, stride, fields[layout.KIND], count)
    return value + rest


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


class RowFormula:
    """To be compiled, a formula keeps to arithmetic, comparisons, `abs` and the functions of `vector_math`."""

    def __init__(self, formula: Formula, *, compiles: bool = True) -> None:
        self._formula, self._kernel = formula, _kernel_of(formula) if compiles else None

    def __call__(self, values: Sequence[Array | float], parameter: float) -> tuple[Array, Array, float]:
        """The first value is a column; each other is a column, or one number for all the rows."""
        columns = [value if isinstance(value, np.ndarray) else None for value in values]
        constants = [0.0 if isinstance(value, np.ndarray) else value for value in values]
        out = np.empty((2, np.size(values[0])))
        args = layout.input_table(columns), np.array([*constants, parameter], float), out
        # NumPy is nearly quick enough, so this alone never makes a process start compiling.
        if self._kernel and (compiled := self._kernel.compiled_for(0.0, args)):
            return out[0], out[1], float(compiled(*args))
        with np.errstate(all="ignore"):
            first, second, terms = self._formula(*[np.asarray(v, float) for v in (*values, parameter)])
            return first, second, float(terms.sum())


def _kernel_of(formula: Formula) -> Kernel:
    parts: list[object] = []
    names = globals() | {"_formula": _for_vectors(formula, parts)}
    # The cache on disk knows a kernel by its name, which must change whenever the formula does.
    digest = hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
    source = FunctionType(_map_rows_into.__code__, names, f"map_rows_{digest}")
    return Kernel(source, remake=partial(_kernel_of, formula))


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
