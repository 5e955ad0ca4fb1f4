"""Vectors as values inside kernels, with arithmetic operators and a few named operations.

A scalar beside a vector is broadcast. Comparisons give masks and are false for NaN. Nothing is
reordered or fused unless asked for, so results do not depend on the optimiser.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from seedbed.kernels.ir import (
    I8,
    I16,
    I32,
    I64,
    broadcast,
    call_alike,
    convert,
    emitted,
    fetch_early,
    is_float,
    read,
    shuffle,
    split,
    write,
)
from seedbed.kernels.target import LANES, TILE

#: Columns of one row that float64 code takes at a time, on every processor.
OCTET = 8


class Vector(types.Type):
    def __init__(self, dtype: types.Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


def _vector_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _alike(b: IRBuilder, *values: Value) -> list[Value]:
    kinds = [value.type for value in values if isinstance(value.type, ir.VectorType)]
    return [broadcast(b, value, kinds[0]) if kinds else value for value in values]


def _define_operator(symbol: Callable[..., Any], on_floats: str, on_integers: str) -> None:
    compares = not on_floats.isalpha()

    def result(left: Any, right: Any) -> Any:
        vector = _vector_among(left, right)
        return Vector(types.boolean, vector.lanes) if vector and compares else vector

    def generate(context: Any, b: IRBuilder, signature: Any, values: Any) -> Value:
        left, right = _alike(b, *values)
        if compares:
            return (b.fcmp_ordered if is_float(left.type) else b.icmp_signed)(
                on_floats, left, right
            )
        return getattr(b, on_floats if is_float(left.type) else on_integers)(left, right)

    type_callable(symbol)(lambda context: result)
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(symbol, *operands)(generate)


for _definition in (
    (operator.add, "fadd", "add"),
    (operator.sub, "fsub", "sub"),
    (operator.mul, "fmul", "mul"),
    (operator.truediv, "fdiv", "sdiv"),
    (operator.rshift, "ashr", "ashr"),
    (operator.lt, "<", "<"),
    (operator.gt, ">", ">"),
    (operator.eq, "==", "=="),
):
    _define_operator(*_definition)


# Memory. `data` is an array or a pointer, and `at` counts elements from its start.


@emitted(lambda data, at: types.CPointer(data.dtype))
def offset(b: IRBuilder, data: Value, at: Value) -> Value:
    return b.gep(data, [at])


@emitted(lambda data: types.CPointer(data.dtype))
def aligned(b: IRBuilder, data: Value) -> Value:
    """The first cache line boundary in `data`, of 4-byte values with 64 bytes to spare."""
    return b.gep(data, [b.udiv(b.and_(b.neg(b.ptrtoint(data, I64)), I64(63)), I64(4))])


@emitted(types.int64)
def address(b: IRBuilder, data: Value) -> Value:
    return b.ptrtoint(data, I64)


def _pointer_maker(dtype: Any, element: ir.Type) -> Callable[..., Any]:
    @emitted(types.CPointer(dtype))
    def point(b: IRBuilder, place: Value) -> Value:
        """An address, array or pointer seen as a pointer to another type."""
        cast = b.inttoptr if place.type == I64 else b.bitcast
        return cast(place, element.as_pointer())

    return point


as_bytes = _pointer_maker(types.uint8, I8)
as_shorts = _pointer_maker(types.int16, I16)
as_ints = _pointer_maker(types.int32, I32)
as_longs = _pointer_maker(types.int64, I64)
as_floats = _pointer_maker(types.float32, ir.FloatType())
as_doubles = _pointer_maker(types.float64, ir.DoubleType())


@emitted(types.CPointer(types.uint8))
def on_stack(b: IRBuilder, size: Value) -> Value:
    """`size` bytes that last until the calling function returns. Not for use in a loop."""
    space = b.alloca(I8, size)
    space.align = 64
    return space


@emitted(types.void)
def prefetch(b: IRBuilder, data: Value, at: Value) -> None:
    fetch_early(b, b.gep(data, [at]))


def _loader(lanes: int) -> Callable[..., Any]:
    @emitted(lambda data, at: Vector(data.dtype, lanes))
    def load(b: IRBuilder, data: Value, at: Value) -> Value:
        return read(b, b.gep(data, [at]), ir.VectorType(data.type.pointee, lanes))

    return load


load_tile, load_octet = _loader(TILE), _loader(OCTET)


@emitted(Vector(types.float64, OCTET))
def load_first(b: IRBuilder, data: Value, at: Value, count: Value) -> Value:
    """Up to an octet of float64 values, filled up with zeros."""
    return read(b, b.gep(data, [at]), ir.VectorType(ir.DoubleType(), OCTET), count)


def _for_storing(b: IRBuilder, data: Value, vector: Value) -> Value:
    kind = ir.VectorType(data.type.pointee, vector.type.count)
    if kind.element in (I8, I16):
        vector = convert(b, vector, ir.VectorType(I32, kind.count))
    return convert(b, vector, kind)


@emitted(types.void)
def store(b: IRBuilder, data: Value, at: Value, vector: Value) -> None:
    """Store a vector, converted to the type of `data`."""
    write(b, b.gep(data, [at]), _for_storing(b, data, vector))


@emitted(types.void)
def store_first(b: IRBuilder, data: Value, at: Value, vector: Value, count: Value) -> None:
    write(b, b.gep(data, [at]), _for_storing(b, data, vector), count)


@emitted(lambda data, places: Vector(data.dtype, TILE))
def gather(b: IRBuilder, data: Value, places: Value) -> Value:
    """`data` at each of a tile of places, which are read from memory."""
    found = ir.Constant(ir.VectorType(data.type.pointee, TILE), None)
    for lane in range(TILE):
        place = b.sext(b.load(b.gep(places, [I64(lane)])), I64)
        found = b.insert_element(found, b.load(b.gep(data, [place])), I32(lane))
    return found


@emitted(types.int64)
def append(b: IRBuilder, data: Value, at: Value, vector: Value, chosen: Value) -> Value:
    """Store the lanes whose bit is set in `chosen` side by side, and return the new end.

    Up to a register's worth of memory past that end is overwritten.
    """
    for index, part in enumerate(split(b, vector, LANES)):
        chosen_here = b.trunc(b.lshr(chosen, I64(index * LANES)), ir.IntType(LANES))
        mask = b.bitcast(chosen_here, ir.VectorType(ir.IntType(1), LANES))
        unset = ir.Constant(part.type, ir.Undefined)
        write(
            b, b.gep(data, [at]), call_alike(b, "experimental.vector.compress", part, mask, unset)
        )
        at = b.add(at, call_alike(b, "ctpop", b.zext(chosen_here, I64)))
    return at


# Making and converting vectors.


def _filler(dtype: Any, element: ir.Type, lanes: int) -> Callable[..., Any]:
    @emitted(Vector(dtype, lanes))
    def fill(b: IRBuilder, value: Value) -> Value:
        """A scalar in every lane, or a vector converted."""
        kind = ir.VectorType(element, lanes)
        return convert(b, broadcast(b, value, kind), kind)

    return fill


float_tile = _filler(types.float32, ir.FloatType(), TILE)
double_tile = _filler(types.float64, ir.DoubleType(), TILE)
int_tile = _filler(types.int32, I32, TILE)
octet = _filler(types.float64, ir.DoubleType(), OCTET)


@emitted(Vector(types.int32, TILE))
def count_from(b: IRBuilder, start: Value) -> Value:
    kind = ir.VectorType(I32, TILE)
    return b.add(broadcast(b, start, kind), ir.Constant(kind, list(range(TILE))))


@emitted(lambda vector, index: vector.dtype)
def lane(b: IRBuilder, vector: Value, index: Value) -> Value:
    return b.extract_element(vector, index)


# Masks travel as integers with one bit a lane.


@emitted(types.int64)
def bits(b: IRBuilder, mask: Value) -> Value:
    return b.zext(b.bitcast(mask, ir.IntType(mask.type.count)), I64)


@emitted(types.int64)
def count_bits(b: IRBuilder, value: Value) -> Value:
    return call_alike(b, "ctpop", value)


@emitted(types.int64)
def lowest_bit(b: IRBuilder, value: Value) -> Value:
    return call_alike(b, "cttz", value, cgutils.true_bit)


@emitted(lambda mask, yes, no: _vector_among(yes, no))
def where(b: IRBuilder, mask: Value, yes: Value, no: Value) -> Value:
    yes, no = _alike(b, yes, no)
    if mask.type == I64:
        lanes = yes.type.count
        mask = b.bitcast(b.trunc(mask, ir.IntType(lanes)), ir.VectorType(ir.IntType(1), lanes))
    return b.select(mask, yes, no)


# Arithmetic.


def _first_or_vector(*kinds: Any) -> Any:
    return _vector_among(*kinds) or kinds[0]


def pick(b: IRBuilder, comparison: str, left: Value, right: Value) -> Value:
    left, right = _alike(b, left, right)
    compare = b.fcmp_ordered if is_float(left.type) else b.icmp_signed
    return b.select(compare(comparison, left, right), left, right)


@emitted(_first_or_vector)
def least(b: IRBuilder, left: Value, right: Value) -> Value:
    """The smaller of two values of one type; `right` if either is NaN."""
    return pick(b, "<", left, right)


@emitted(_first_or_vector)
def greatest(b: IRBuilder, left: Value, right: Value) -> Value:
    """The larger of two values of one type; `right` if either is NaN."""
    return pick(b, ">", left, right)


@emitted(_first_or_vector)
def fused(b: IRBuilder, left: Value, right: Value, addend: Value) -> Value:
    """left * right + addend, rounded once."""
    return call_alike(b, "fma", *_alike(b, left, right, addend))


@emitted(_first_or_vector)
def multiply_add(b: IRBuilder, left: Value, right: Value, addend: Value) -> Value:
    """left * right + addend, fused where that is quicker."""
    return call_alike(b, "fmuladd", *_alike(b, left, right, addend))


def _elementwise(name: str) -> Callable[..., Any]:
    @emitted(lambda value: value)
    def apply(b: IRBuilder, value: Value) -> Value:
        return call_alike(b, name, value)

    return apply


root, magnitude = _elementwise("sqrt"), _elementwise("fabs")


def _fold(b: IRBuilder, vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    while vector.type.count > OCTET:
        vector = combine(*split(b, vector, vector.type.count // 2))
    while (lanes := vector.type.count) > 1:
        vector = combine(*(shuffle(b, vector, vector, range(odd, lanes, 2)) for odd in (0, 1)))
    return b.extract_element(vector, I32(0))


@emitted(lambda vector: vector.dtype)
def total(b: IRBuilder, vector: Value) -> Value:
    """The sum of the lanes; in an octet, neighbours first."""
    return _fold(b, vector, b.fadd)


@emitted(lambda vector: vector.dtype)
def peak(b: IRBuilder, vector: Value) -> Value:
    return _fold(b, vector, lambda left, right: pick(b, ">", left, right))
