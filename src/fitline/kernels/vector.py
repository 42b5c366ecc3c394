"""The primitives that kernels are written in, as NumPy.

`intrinsics.py` gives each one a twin in machine code, so a kernel's one source runs either way. A vector has
`lanes()` float64 values, and the arithmetic here takes vectors and plain floats alike. A pointer is a flat
array when uncompiled, and is never checked when compiled.
"""

from __future__ import annotations

import ctypes
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Real: TypeAlias = Any  # a vector or a float
Pointer: TypeAlias = Any
Array: TypeAlias = NDArray[Any]

# A NumPy call costs the same for 8 values as for 256, so uncompiled vectors are wide.
MOST_LANES = 256
COMPILED_LANES = 8
# Values side by side in memory that are handled as one, whether compiled or not.
CHUNK = COMPILED_LANES

# What `read` can widen; a column's kind is its place here.
DTYPES = tuple(np.dtype(code) for code in ("f8", "f4", "i4", "i2", "i1", "u4", "u2", "u1", "i8", "u8"))
FLOAT64 = 0
FIRST_WIDE_INTEGER = 8


def lanes() -> int:
    return MOST_LANES


def has_many_registers() -> bool:
    """Whether the processor holds 32 vectors at once, as with AVX-512. Others hold 8 at most."""
    return False


def pointer(array: Array) -> Pointer:
    """The start of a C-contiguous array."""
    return array.reshape(-1)


def at(start: Pointer, offset: int) -> Pointer:
    return start[offset:]


def aligned(start: Pointer) -> Pointer:
    """The first cache-line boundary from `start`, at most seven values on."""
    return start


class _Vectors:
    """Memory indexed by whole vectors. Reading copies, as a load into a register does."""

    def __init__(self, rows: Array) -> None:
        self._rows = rows

    def __getitem__(self, index: int | slice) -> Any:
        return _Vectors(self._rows[index]) if isinstance(index, slice) else self._rows[index].copy()

    def __setitem__(self, index: int, value: Real) -> None:
        self._rows[index] = value


def vectors(start: Pointer) -> Pointer:
    """Aligned memory seen as vectors, so that code written for floats runs on a problem per lane."""
    return _Vectors(start[: len(start) - len(start) % MOST_LANES].reshape(-1, MOST_LANES))


def zero_of(start: Pointer) -> Real:
    """Zero, of the type that `start` points to."""
    return np.zeros(MOST_LANES) if isinstance(start, _Vectors) else np.float64(0.0)


def splat(value: float) -> Real:
    result = np.empty(MOST_LANES)
    result.fill(value)
    return result


def lane_numbers() -> Real:
    return np.arange(MOST_LANES, dtype=np.float64)


def load(start: Pointer, offset: int) -> Real:
    return start[offset : offset + MOST_LANES].copy()


def store(start: Pointer, offset: int, value: Real) -> None:
    start[offset : offset + MOST_LANES] = value


def store_first(start: Pointer, offset: int, value: Real, count: int) -> None:
    """Store no more than `count` lanes."""
    start[offset : offset + min(count, MOST_LANES)] = value[:count]


def load_chunk(start: Pointer, offset: int) -> Real:
    return start[offset : offset + CHUNK].copy()


def store_chunk(start: Pointer, offset: int, value: Real) -> None:
    start[offset : offset + CHUNK] = value


def lanes_to_chunks(source: Pointer, target: Pointer, stride: int) -> None:
    """Transpose `CHUNK` vectors into a chunk for each lane, `stride` apart."""
    target[_chunk_places(stride)] = source[: CHUNK * MOST_LANES]


def chunks_to_lanes(source: Pointer, stride: int, target: Pointer) -> None:
    """Transpose a chunk for each lane, `stride` apart, into `CHUNK` vectors."""
    target[: CHUNK * MOST_LANES] = source[_chunk_places(stride)]


def _chunk_places(stride: int) -> Array:
    return np.add.outer(np.arange(CHUNK), stride * np.arange(MOST_LANES)).ravel()


def gather(start: Pointer, offsets: Real) -> Real:
    return start[offsets.astype(np.intp)]


def read(address: int, stride: int, kind: int, count: int) -> tuple[Real, Real]:
    """Up to `count` values of the user's column, the last repeated to fill the vector.

    Each is the exact sum of the two parts, and the second part is zero except for 64-bit integers.
    """
    count, stride, dtype = min(int(count), MOST_LANES), int(stride), DTYPES[kind]
    reach = stride * (count - 1)
    memory = (ctypes.c_char * (abs(reach) + dtype.itemsize)).from_address(int(address) + min(reach, 0))
    values: Array = np.ndarray((count,), dtype, memory, -min(reach, 0), (stride,))  # type: ignore[arg-type]
    values = values.take(np.arange(MOST_LANES), mode="clip")
    if kind < FIRST_WIDE_INTEGER:
        return values.astype(np.float64), splat(0.0)
    low = values & dtype.type(0xFFFFFFFF)
    return (values - low).astype(np.float64), low.astype(np.float64)


def prefetch(address: int) -> None:
    """Hint that this address will soon be read. It need not be valid."""


def address_of(start: Pointer) -> int:
    return int(start.ctypes.data)


def fma(a: Real, b: Real, c: Real) -> Real:
    """`a * b + c` with the product exact (Dekker 1971)."""
    product = a * b
    a_high, b_high = _upper_half(a), _upper_half(b)
    a_low, b_low = a - a_high, b - b_high
    lost = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    result = product + c
    part = result - product
    return result + (((product - (result - part)) + (c - part)) + lost)


def multiply_add(a: Real, b: Real, c: Real) -> Real:
    """`a * b + c`, where the product need not be exact. Compiled it is `fma`; uncompiled, 15 times as fast."""
    return a * b + c


def _upper_half(value: Real) -> Real:
    # Scaled down first, so that the split cannot overflow.
    spread = value * (1.0 + 2.0**-27)
    return (spread - (spread - value * 2.0**-27)) * 2.0**27


def sqrt(value: Real) -> Real:
    return np.sqrt(value)


def select(condition: Any, if_true: Real, if_false: Real) -> Real:
    chosen: Real = np.where(condition, if_true, if_false)
    return chosen[()]


def any_lane(condition: Any) -> bool:
    return bool(condition.any())


def larger(a: Real, b: Real) -> Real:
    """`a` if it is the larger, and otherwise `b`, even if `b` is NaN."""
    return select(a > b, a, b)


def smaller(a: Real, b: Real) -> Real:
    return select(a < b, a, b)


def higher_peak(peak: Real, value: Real) -> Real:
    """The larger of `peak` and `abs(value)`, where NaN outranks infinity."""
    return np.maximum(peak, np.abs(value))


def peak_of(peaks: Real) -> float:
    """The highest lane of a result of `higher_peak`."""
    return highest(peaks)


def highest(value: Real) -> float:
    return value.max()  # type: ignore[no-any-return]


def total(value: Real) -> float:
    return value.sum()  # type: ignore[no-any-return]


def power_of_two(exponent: float) -> float:
    """For a whole exponent from -1022 to 1023."""
    return math.ldexp(1.0, int(exponent))


def powers_of_two(exponents: Real) -> Real:
    return np.ldexp(1.0, exponents.astype(np.int32))


def exponent_of(value: float) -> int:
    """The floor of a positive value's binary logarithm; -1023 for zero and subnormals."""
    return max(math.frexp(value)[1] - 1, -1023) if value else -1023


def exponents_of(values: Real) -> Real:
    """`exponent_of` in each lane."""
    return (values.view(np.int64) >> 52) - 1023.0
