"""The primitives of `vector.py` as LLVM instructions. Importing this teaches them to Numba.

Vectors are explicit because the auto-vectoriser stops at 256 bits. LLVM splits them for narrower processors.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.core.types.containers import UniTuple
from numba.core.types.misc import CPointer, VarArg, unliteral
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, lower_cast, models, register_model

from fitline.kernels import vector

LANES = vector.COMPILED_LANES
DOUBLE, INT32, INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
DOUBLES, INT32S, INT64S = (ir.VectorType(element, LANES) for element in (DOUBLE, INT32, INT64))
BYTES = ir.IntType(8).as_pointer()


class VectorType(types.Type):
    pass


VECTOR, MASK = VectorType("fitline.Vector"), VectorType("fitline.Mask")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, DOUBLES if kind == VECTOR else ir.VectorType(ir.IntType(1), LANES))


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(
        ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined), value, INT32(0)
    )
    return builder.shuffle_vector(first, first, ir.Constant(INT32S, None))


@lower_cast(types.Float, VECTOR)  # type: ignore[untyped-decorator]
@lower_cast(types.Integer, VECTOR)  # type: ignore[untyped-decorator]
def _number_to_vector(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return _broadcast(builder, context.cast(builder, value, source, types.float64))


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _math(name: str, builder: Any, *args: Any) -> Any:
    suffix = f"v{LANES}f64" if args[0].type == DOUBLES else "f64"
    return _call(builder, f"llvm.{name}.{suffix}", args[0].type, *args)


def _define(function: Any, typer: Callable[..., Any], emit: Callable[..., Any], *matches: Any) -> None:
    """`typer` maps argument types to (result, *arguments), and `emit` builds the instructions."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, args: Any, keywords: Any) -> Any:
            found = typer(*map(unliteral, args))
            return signature(*found) if found else None

    def lower(context: Any, builder: Any, called: Any, args: Any) -> Any:
        result = emit(builder, *args)
        return context.get_dummy_value() if result is None else result

    infer_global(function)(Template)
    lower_builtin(function, *(matches or [VarArg(types.Any)]))(lower)


def _fixed(*kinds: Any) -> Callable[..., Any]:
    return lambda *_: kinds


def _widest(*args: Any) -> Any:
    return [VECTOR if VECTOR in args else types.float64] * (len(args) + 1)


def _operator(function: Any, emit: Callable[..., Any], result: Any, *operands: Any) -> None:
    _define(function, lambda *args: (result, *operands) if operands[0] in args else None, emit, *operands)


def _compare(sign: str, builder: Any, a: Any, b: Any) -> Any:
    return (builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered)(sign, a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _emit = getattr(ir.IRBuilder, _instruction)
        _operator(getattr(operator, _prefix + _name), _emit, VECTOR, VECTOR, VECTOR)
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _operator(getattr(operator, _name), partial(_compare, _sign), MASK, VECTOR, VECTOR)
_operator(operator.and_, ir.IRBuilder.and_, MASK, MASK, MASK)
_operator(operator.or_, ir.IRBuilder.or_, MASK, MASK, MASK)
_operator(operator.neg, ir.IRBuilder.fneg, VECTOR, VECTOR)
_operator(abs, partial(_math, "fabs"), VECTOR, VECTOR)


def _vector_at(builder: Any, start: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(start, [offset]), DOUBLES.as_pointer())


def _load(builder: Any, start: Any, offset: Any) -> Any:
    return builder.load(_vector_at(builder, start, offset), align=8)


def _store(builder: Any, start: Any, offset: Any, value: Any) -> None:
    builder.store(value, _vector_at(builder, start, offset), align=8)


def _store_first(builder: Any, start: Any, offset: Any, value: Any, count: Any) -> None:
    with builder.if_else(builder.icmp_signed(">=", count, INT64(LANES)), likely=True) as (whole, part):
        with whole:
            _store(builder, start, offset, value)
        with part, cgutils.for_range(builder, count) as loop:
            target = builder.gep(start, [builder.add(offset, loop.index)])
            builder.store(builder.extract_element(value, loop.index), target)


def _transpose(builder: Any, source: Any, source_stride: Any, target: Any, target_stride: Any) -> None:
    rows = [_load(builder, source, builder.mul(source_stride, INT64(row))) for row in range(LANES)]
    for bit in (1, 2, 4):
        # Swap this bit of the row's number with that of the lane's.
        lower = [LANES + lane - bit if lane & bit else lane for lane in range(LANES)]
        for row in (row for row in range(LANES) if not row & bit):
            rows[row], rows[row + bit] = [
                builder.shuffle_vector(rows[row], rows[row + bit], ir.Constant(INT32S, picks))
                for picks in (lower, [lane + bit for lane in lower])
            ]
    for row, value in enumerate(rows):
        _store(builder, target, builder.mul(target_stride, INT64(row)), value)


def _aligned(builder: Any, start: Any) -> Any:
    short = builder.and_(builder.neg(builder.ptrtoint(start, INT64)), INT64(63))
    return builder.gep(start, [builder.lshr(short, INT64(3))])


def _collect(builder: Any, pointers: list[Any]) -> Any:
    # Scalar loads beat the processor's gather instruction.
    values = [builder.load(place, align=1) for place in pointers]
    result = ir.Constant(ir.VectorType(values[0].type, LANES), ir.Undefined)
    for lane, value in enumerate(values):
        result = builder.insert_element(result, value, INT32(lane))
    return result


def _gather(builder: Any, start: Any, offsets: Any) -> Any:
    whole = builder.fptosi(offsets, INT32S)
    places = [builder.gep(start, [builder.extract_element(whole, INT32(lane))]) for lane in range(LANES)]
    return _collect(builder, places)


def _read_as(builder: Any, dtype: Any, address: Any, stride: Any, count: Any) -> tuple[Any, Any]:
    floats = {4: ir.FloatType(), 8: DOUBLE}
    element = floats[dtype.itemsize] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)
    packed = ir.VectorType(element, LANES)
    slot = cgutils.alloca_once(builder, packed)

    def spaced(rows: list[Any]) -> Any:
        places = [builder.add(address, builder.mul(stride, row)) for row in rows]
        return _collect(builder, [builder.inttoptr(place, element.as_pointer()) for place in places])

    with builder.if_else(builder.icmp_signed(">=", count, INT64(LANES)), likely=True) as (whole, part):
        with (
            whole,
            builder.if_else(builder.icmp_signed("==", stride, INT64(dtype.itemsize))) as (close, apart),
        ):
            with close:
                builder.store(builder.load(builder.inttoptr(address, packed.as_pointer()), align=1), slot)
            with apart:
                builder.store(spaced([INT64(lane) for lane in range(LANES)]), slot)
        with part:
            last = builder.sub(count, INT64(1))
            rows = [_call(builder, "llvm.smin.i64", INT64, last, INT64(lane)) for lane in range(LANES)]
            builder.store(spaced(rows), slot)

    values, zero = builder.load(slot), ir.Constant(DOUBLES, None)
    if dtype.kind == "f":
        return (values if element == DOUBLE else builder.fpext(values, DOUBLES)), zero
    convert = builder.sitofp if dtype.kind == "i" else builder.uitofp
    if dtype.itemsize < 8:
        return convert(values, DOUBLES), zero
    low = builder.and_(values, ir.Constant(INT64S, [0xFFFFFFFF] * LANES))
    return convert(builder.sub(values, low), DOUBLES), convert(low, DOUBLES)


def _read(builder: Any, address: Any, stride: Any, kind: Any, count: Any) -> Any:
    result = cgutils.alloca_once(builder, ir.ArrayType(DOUBLES, 2))
    done = builder.append_basic_block()
    switch = builder.switch(kind, done)
    for number, dtype in enumerate(vector.DTYPES):
        block = builder.append_basic_block()
        switch.add_case(INT64(number), block)
        builder.position_at_end(block)
        builder.store(cgutils.pack_array(builder, _read_as(builder, dtype, address, stride, count)), result)
        builder.branch(done)
    builder.position_at_end(done)
    return builder.load(result)


def _prefetch(builder: Any, address: Any) -> None:
    read, keep_close, data = INT32(0), INT32(3), INT32(1)
    _call(
        builder, "llvm.prefetch.p0", ir.VoidType(), builder.inttoptr(address, BYTES), read, keep_close, data
    )


def _any_lane(builder: Any, condition: Any) -> Any:
    if not isinstance(condition.type, ir.VectorType):
        return condition
    return builder.icmp_unsigned("!=", builder.bitcast(condition, ir.IntType(LANES)), ir.IntType(LANES)(0))


def _higher_bits(builder: Any, a: Any, b: Any) -> Any:
    # Non-negative floats sort as their bits do, with NaN on top, and an integer maximum is the quicker.
    a, b = builder.bitcast(a, INT64S), builder.bitcast(b, INT64S)
    return builder.bitcast(builder.select(builder.icmp_signed(">", a, b), a, b), DOUBLES)


def _across_lanes(combine: Callable[..., Any], builder: Any, value: Any) -> Any:
    for distance in (4, 2, 1):
        partners = ir.Constant(INT32S, [lane ^ distance for lane in range(LANES)])
        value = combine(builder, value, builder.shuffle_vector(value, value, partners))
    return builder.extract_element(value, INT32(0))


def _choose(sign: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(sign, a, b), a, b)


def _select_types(condition: Any, *_: Any) -> Any:
    kind = VECTOR if condition == MASK else types.float64
    return kind, condition, kind, kind


def _power_of_two(builder: Any, exponent: Any) -> Any:
    whole = INT64S if exponent.type == DOUBLES else INT64
    biased = builder.add(builder.fptosi(exponent, whole), ir.Constant(whole, 1023))
    return builder.bitcast(builder.shl(biased, ir.Constant(whole, 52)), exponent.type)


def _exponent_of(builder: Any, value: Any) -> Any:
    return builder.sub(builder.lshr(builder.bitcast(value, INT64), INT64(52)), INT64(1023))


def _exponents_of(builder: Any, values: Any) -> Any:
    biased = builder.lshr(builder.bitcast(values, INT64S), ir.Constant(INT64S, [52] * LANES))
    as_floats = builder.sitofp(builder.trunc(biased, INT32S), DOUBLES)
    return builder.fsub(as_floats, ir.Constant(DOUBLES, [1023.0] * LANES))


def _has_avx512(builder: Any) -> Any:
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return ir.IntType(1)(int("+avx512f" in features))


FLOAT, INT, NONE, FLOATS = types.float64, types.int64, types.none, CPointer(types.float64)
ARRAY_DATA = 4  # the place of `data` in Numba's array structure

_define(vector.lanes, _fixed(INT), lambda b: INT64(LANES))
_define(vector.has_many_registers, _fixed(types.boolean), _has_avx512)
_define(vector.pointer, lambda a: (CPointer(a.dtype), a), lambda b, a: b.extract_value(a, ARRAY_DATA))
_define(vector.at, lambda start, _: (start, start, INT), lambda b, start, offset: b.gep(start, [offset]))
_define(vector.aligned, _fixed(FLOATS, FLOATS), _aligned)
_define(vector.vectors, _fixed(CPointer(VECTOR), FLOATS), lambda b, p: b.bitcast(p, DOUBLES.as_pointer()))
_define(
    vector.zero_of,
    lambda start: (start.dtype, start),
    lambda b, start: ir.Constant(start.type.pointee, None),
)
_define(vector.splat, _fixed(VECTOR, FLOAT), _broadcast)
_define(vector.lane_numbers, _fixed(VECTOR), lambda b: ir.Constant(DOUBLES, list(map(float, range(LANES)))))
_define(vector.load, _fixed(VECTOR, FLOATS, INT), _load)
_define(vector.store, _fixed(NONE, FLOATS, INT, VECTOR), _store)
_define(vector.store_first, _fixed(NONE, FLOATS, INT, VECTOR, INT), _store_first)
_define(vector.load_chunk, _fixed(VECTOR, FLOATS, INT), _load)
_define(vector.store_chunk, _fixed(NONE, FLOATS, INT, VECTOR), _store)
_define(
    vector.lanes_to_chunks,
    _fixed(NONE, FLOATS, FLOATS, INT),
    lambda b, source, target, stride: _transpose(b, source, INT64(LANES), target, stride),
)
_define(
    vector.chunks_to_lanes,
    _fixed(NONE, FLOATS, INT, FLOATS),
    lambda b, source, stride, target: _transpose(b, source, stride, target, INT64(LANES)),
)
_define(vector.gather, _fixed(VECTOR, FLOATS, VECTOR), _gather)
_define(vector.read, _fixed(UniTuple(VECTOR, 2), INT, INT, INT, INT), _read)
_define(vector.prefetch, _fixed(NONE, INT), _prefetch)
_define(vector.address_of, lambda start: (INT, start), lambda b, start: b.ptrtoint(start, INT64))
_define(vector.fma, _widest, partial(_math, "fma"))
_define(vector.multiply_add, _widest, partial(_math, "fma"))
_define(vector.sqrt, _widest, partial(_math, "sqrt"))
_define(vector.select, _select_types, ir.IRBuilder.select)
_define(vector.any_lane, lambda condition: (types.boolean, condition), _any_lane)
_define(vector.larger, _widest, partial(_choose, ">"))
_define(vector.smaller, _widest, partial(_choose, "<"))
_define(
    vector.higher_peak,
    _fixed(VECTOR, VECTOR, VECTOR),
    lambda b, peak, value: _higher_bits(b, peak, _math("fabs", b, value)),
)
_define(vector.peak_of, _fixed(FLOAT, VECTOR), partial(_across_lanes, _higher_bits))
_define(vector.highest, _fixed(FLOAT, VECTOR), partial(_across_lanes, partial(_choose, ">")))
_define(vector.total, _fixed(FLOAT, VECTOR), partial(_across_lanes, ir.IRBuilder.fadd))
_define(vector.power_of_two, _fixed(FLOAT, FLOAT), _power_of_two)
_define(vector.powers_of_two, _fixed(VECTOR, VECTOR), _power_of_two)
_define(vector.exponent_of, _fixed(INT, FLOAT), _exponent_of)
_define(vector.exponents_of, _fixed(VECTOR, VECTOR), _exponents_of)
