"""Any one-dimensional thing as numbers, labels or text, by its stored type alone."""

from __future__ import annotations

import datetime as dt
import numbers
import struct
import sys
from collections.abc import Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fitline.errors import DataError
from fitline.forking import require_polars
from fitline.sources.batch import Column, Labels, Numbers
from fitline.sources.memory.labels import (
    TICKS_PER_DAY,
    codes_of_series,
    distinct_and_codes,
    encode_cells,
    labels_of_dictionary,
    labels_of_numbers,
    relabel,
)
from fitline.sources.text.evidence import Cells
from fitline.sources.text.spelling import quoted

if TYPE_CHECKING:
    import polars as pl

# A column in our own types, with any text still unread.
Stored: TypeAlias = Column | Cells

READY = frozenset(map(np.dtype, "?bBhHiIlLqQfd"))
_MISSING_TYPES = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})
_SHORT_TEXT = 500
# What to try for a list, by the type of its first value.
_PACKINGS = {float: "d", np.float64: "d", int: "qQd", np.int64: "qd"}


class Converted(list[str | None]):
    """Text that we made of other objects, such as integers too long for 64 bits, or numbers among words."""


def is_instance(value: object, module: str, *classes: str) -> bool:
    """`isinstance` that imports nothing: there can be no such value unless its module is loaded."""
    loaded = sys.modules.get(module)
    for name in () if loaded is None else classes:  # noqa: SIM110 - a generator would take thrice as long
        if isinstance(value, getattr(loaded, name, ())):
            return True
    return False


def is_ready(values: object) -> bool:
    """Whether this is an array that the kernels can take as it is."""
    return type(values) is np.ndarray and values.dtype in READY and values.ndim == 1


def is_blank(stored: Stored) -> bool:
    """Whether these are numbers that are all missing, and so say nothing about the column's kind."""
    if not isinstance(stored, Numbers):
        return False
    if stored.missing is not None:
        return bool(stored.missing.all())
    values = stored.values
    return not len(values) or bool(values[0] != values[0] and np.isnan(values).all())


def store(values: Any, name: str) -> Stored:
    if is_ready(values):
        return Numbers(values)
    if isinstance(values, np.ndarray):
        return _from_numpy(values, name)
    if isinstance(values, Numbers | Labels):
        return values
    if isinstance(values, range):
        return _from_numpy(np.arange(values.start, values.stop, values.step), name)
    if isinstance(values, list | tuple):
        array = packed_numbers(values)
        return _from_objects(values, name) if array is None else Numbers(array)
    if is_instance(values, "polars", "Series"):
        return _from_polars(values, name)
    if is_instance(values, "pandas", "Series", "Index"):
        values = values.array
    if is_instance(values, "pandas.api.extensions", "ExtensionArray"):
        return _from_pandas(values, name)
    if is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(values, name)
    if hasattr(values, "__array__"):
        return _from_numpy(np.asarray(values), name)
    if hasattr(values, "__len__") and not isinstance(values, str | bytes | Mapping):
        if isinstance(values, Set) and not hasattr(values, "mapping"):
            raise DataError(f"{quoted(name)} is a set, which has no row order. Pass a list.")
        return store(list(values), name)
    raise DataError(f"{quoted(name)} must be a list, array or series, not a {type(values).__name__}.")


def without_zone(values: Any) -> Any:
    """Times as the clock of their own zone showed them."""
    if is_instance(values, "polars", "Series"):
        return values.dt.replace_time_zone(None) if getattr(values.dtype, "time_zone", None) else values
    if is_instance(values, "pandas", "Series", "Index"):
        values = values.array
    if is_instance(values, "pandas.arrays", "ArrowExtensionArray"):
        values = values.__arrow_array__()
    if is_instance(values, "pyarrow", "Array", "ChunkedArray") and getattr(values.type, "tz", None):
        import pyarrow.compute as pc

        return pc.local_timestamp(values)
    if isinstance(values, list | tuple) or str(getattr(values, "dtype", "")) == "object":
        return [time.replace(tzinfo=None) if getattr(time, "tzinfo", None) else time for time in values]
    return values.tz_localize(None) if getattr(values, "tz", None) else values


def _unusable(name: str, held: object) -> DataError:
    return DataError(
        f"Column {quoted(name)} holds values of type {quoted(str(held))}. "
        "Convert it to real numbers, booleans, dates or text."
    )


def packed_numbers(values: Sequence[Any]) -> NDArray[Any] | None:
    """Real numbers as 64-bit integers or floats; None if there is anything else. `np.array` would parse text."""
    if not values or type(first := values[0]) not in _PACKINGS:
        return None
    may_be_whole = not isinstance(first, float) or first != first
    for code in _PACKINGS[type(first)]:
        try:
            array = np.frombuffer(struct.Struct(f"{len(values)}{code}").pack(*values), code)
        except (struct.error, TypeError, OverflowError):
            continue
        return None if may_be_whole and _may_be_ids(array) else array
    return None


def _may_be_ids(rounded: NDArray[Any]) -> bool:
    """Whether these floats have lost the last digits of whole numbers. As text, those serve as numbers or labels."""
    return rounded.dtype.kind == "f" and bool((np.abs(rounded) >= 2.0**53).any())


def _from_numpy(array: NDArray[Any], name: str) -> Stored:
    if array.ndim != 1:
        if array.ndim != 2 or array.shape[1] != 1:
            raise DataError(f"{quoted(name)} must have one value per row, but its shape is {array.shape}.")
        array = (np.asarray(array) if isinstance(array, np.matrix) else array)[:, 0]
    kind = array.dtype.kind
    if kind in "OUST":
        return _from_objects(array.tolist(), name)
    if kind not in "biufMm":
        raise _unusable(name, array.dtype)
    values = np.asarray(array).astype(array.dtype.newbyteorder("="), copy=False)
    if kind in "Mm":
        column = _from_times(values)
    elif values.dtype in READY:
        column = Numbers(values)
    else:
        with np.errstate(over="ignore"):
            column = Numbers(values.astype(np.float32 if values.itemsize < 4 else np.float64))
    return column.with_missing(array.mask) if hasattr(array, "mask") else column


def _from_times(times: NDArray[Any]) -> Numbers:
    unit, multiple = np.datetime_data(times.dtype)
    if unit not in TICKS_PER_DAY or multiple != 1:
        unit = (
            "s" if unit in ("Y", "M", "W", "h", "m", "generic") else unit if unit in TICKS_PER_DAY else "ns"
        )
        times = times.astype(f"{times.dtype.kind}8[{unit}]")
    ticks, missing = times.view(np.int64), np.isnat(times)
    if times.dtype.kind == "m":
        return Numbers(np.where(missing, np.nan, ticks / TICKS_PER_DAY[unit]))
    if not missing.any():
        return Numbers(ticks, None, TICKS_PER_DAY[unit])
    return Numbers(np.where(missing, 0, ticks), missing, TICKS_PER_DAY[unit])


def _from_objects(values: Sequence[Any], name: str) -> Stored:
    types = set(map(type, values))
    if types and types <= {str, type(None)} and types != {type(None)}:
        return values if isinstance(values, list) else list(values)
    for held in types:
        if held.__name__ not in _MISSING_TYPES and not _is_cell_type(held):
            raise _unusable(name, held.__name__)
    cells = [None if _is_missing(value) else value for value in values]
    types = set(map(type, cells)) - {type(None)}

    def all_are(*classes: type) -> bool:
        return bool(types) and all(issubclass(held, classes) for held in types)

    if all_are(dt.date, np.datetime64):
        return _from_times(np.array([_as_datetime64(cell) for cell in cells]))
    if all_are(dt.timedelta, np.timedelta64):
        return _from_times(np.array(cells, "m8[us]"))
    if types and not all_are(numbers.Number, np.bool_):
        text = (cell if cell is None else _as_text(cell) for cell in cells)
        return list(text) if all_are(str, bytes) else Converted(text)
    if any(issubclass(held, np.timedelta64) for held in types):
        raise _unusable(name, "timedelta64 among numbers")
    if all_are(numbers.Integral, np.bool_):
        whole = packed_numbers([int(cell or 0) for cell in cells])
        if whole is not None:
            whole = whole.astype(bool) if all_are(bool, np.bool_) else whole
            return Numbers(whole).with_missing(np.array([cell is None for cell in cells]))
    try:
        floats = np.array([np.nan if cell is None else float(cell) for cell in cells], np.float64)
    except OverflowError:
        raise DataError(f"Column {quoted(name)} holds a number above 1.8e308. Rescale it.") from None
    if _may_be_ids(floats) and all(cell is None or str(cell).removeprefix("-").isdigit() for cell in cells):
        return Converted(cell if cell is None else str(cell) for cell in cells)
    return Numbers(floats)


def _is_cell_type(held: type) -> bool:
    if issubclass(held, numbers.Complex):
        return issubclass(held, numbers.Real)
    is_collection = hasattr(held, "__len__") and not issubclass(held, str | bytes)
    return not is_collection


def _is_missing(value: Any) -> bool:
    if type(value).__name__ in _MISSING_TYPES:
        return True
    return bool(value.is_nan() if hasattr(value, "is_snan") else value != value)


def _as_datetime64(time: Any) -> Any:
    if hasattr(time, "to_datetime64"):
        return time.to_datetime64()
    if isinstance(time, dt.datetime) and time.tzinfo is not None:
        time = time.astimezone(dt.UTC).replace(tzinfo=None)
    return np.datetime64("NaT", "D") if time is None else np.datetime64(time)


def _as_text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_labels(stored: Stored) -> Labels:
    """Categories keep their type: text that looks like a number stays text."""
    if isinstance(stored, Numbers):
        return labels_of_numbers(stored)
    return stored if isinstance(stored, Labels) else encode_cells(stored)


def _categorical(codes: NDArray[Any], categories: Any, name: str, declared: bool) -> Labels:
    levels = as_labels(store(categories, name)).to_list()
    return relabel(Labels(codes.astype(np.int32, copy=False), (), declared), levels)


def _from_pandas(array: Any, name: str) -> Stored:
    dtype = array.dtype
    if dtype.name == "category":
        return _categorical(array.codes, array.categories, name, declared=True)
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(array.__arrow_array__(), name)
    if dtype.name.startswith("period"):
        return _from_numpy(np.asarray(array.to_timestamp()), name)
    if getattr(dtype, "tz", None) is not None:
        return _from_numpy(np.asarray(array.tz_convert(None)), name)
    if is_instance(array, "pandas.arrays", "IntegerArray", "FloatingArray", "BooleanArray"):
        return Numbers(array.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0))).with_missing(array.isna())
    return _from_numpy(np.asarray(array), name)


def _from_arrow(array: Any, name: str) -> Stored:
    import pyarrow as pa

    if pa.types.is_dictionary(array.type):
        whole = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        return _categorical(labels_of_dictionary(whole).codes, whole.dictionary, name, array.type.ordered)
    if array.type in (pa.string(), pa.large_string()):
        return array.to_pylist() if len(array) < _SHORT_TEXT else array
    if not array.null_count and (pa.types.is_floating(array.type) or pa.types.is_integer(array.type)):
        return _from_numpy(array.to_numpy(), name)
    import polars as pl

    try:
        series = pl.from_arrow(array, rechunk=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise _unusable(name, array.type) from None
    assert isinstance(series, pl.Series)
    return _from_polars(series, name)


def _from_polars(series: pl.Series, name: str) -> Stored:
    import polars as pl

    dtype = series.dtype
    if isinstance(dtype, pl.String):
        return series
    if isinstance(dtype, pl.Enum):
        return Labels(codes_of_series(series), tuple(dtype.categories.to_list()), declared=True)
    if isinstance(dtype, pl.Categorical):
        # Its categories may be shared with every other column in the process, so keep only those in use.
        used, codes = distinct_and_codes(codes_of_series(series))
        levels = pl.Series(used).replace(-1, None).cast(series.to_physical().dtype).cat.to(dtype)
        return relabel(Labels(codes, ()), levels.to_list())
    if isinstance(dtype, pl.Date | pl.Datetime):
        unit = dtype.time_unit if isinstance(dtype, pl.Datetime) else "D"
        return numbers_of_series(series.to_physical(), TICKS_PER_DAY[unit])
    if isinstance(dtype, pl.Duration):
        return _from_times(series.to_numpy())
    if isinstance(dtype, pl.Decimal | pl.Int128 | pl.UInt128):
        from fitline.sources.text.parsing import plain_numbers

        # By way of text, which rounds once.
        require_polars()
        column = numbers_of_series(plain_numbers(text := series.cast(pl.String)))
        is_rounded = _may_be_ids(column.values) and not getattr(dtype, "scale", 0)
        return Converted(text.to_list()) if is_rounded else column
    if isinstance(dtype, pl.Null | pl.Float16):
        return numbers_of_series(series.cast(pl.Float32))
    if dtype.is_numeric() or isinstance(dtype, pl.Boolean):
        return numbers_of_series(series)
    if isinstance(dtype, pl.Object | pl.Binary | pl.Time):
        return _from_objects(series.to_list(), name)
    raise _unusable(name, dtype)


def numbers_of_series(series: pl.Series, ticks_per_day: int = 0) -> Numbers:
    """A polars column of floats, integers or booleans; a view if it is one chunk with no nulls."""
    if series.dtype.is_float() or not series.has_nulls():
        return Numbers(series.to_numpy(), None, ticks_per_day)
    return Numbers(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy(), ticks_per_day)
