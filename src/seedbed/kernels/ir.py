"""Shorthand for LLVM's IR builder, and a decorator that makes an emitter callable in kernels."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()


def emitted(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn `emit(builder, *values)` into a function that kernels can call.

    `result` is its numba type, or a function from the arguments' types to that. An array
    arrives as a pointer to its data, and every integer as 64 bits.
    """

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            arguments = map(_plain(context, builder), signature.args, values, strict=True)
            answer = emit(builder, *arguments)
            if isinstance(answer, list):
                return context.make_tuple(builder, signature.return_type, answer)
            return context.get_dummy_value() if answer is None else answer

        def define(_typing_context: Any, *given: Any) -> Any:
            kinds = [types.int64 if isinstance(kind, types.Integer) else kind for kind in given]
            returned = result if isinstance(result, types.Type) else result(*kinds)
            return returned(*kinds), generate

        define.__signature__ = inspect.signature(emit)  # type: ignore[attr-defined]
        define.__name__ = define.__qualname__ = emit.__name__
        define.__doc__ = emit.__doc__
        return intrinsic(define)

    return decorate


def _plain(context: Any, builder: ir.IRBuilder) -> Callable[[Any, ir.Value], ir.Value]:
    def convert(kind: Any, value: ir.Value) -> ir.Value:
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, builder, value).data
        return value

    return convert


def suffix(kind: ir.Type) -> str:
    """A type as LLVM spells it in an intrinsic's name."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{suffix(kind.element)}"
    return kind.intrinsic_name


def call(b: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return b.call(cgutils.get_or_insert_function(b.module, signature, name), arguments)


def call_alike(b: ir.IRBuilder, name: str, *arguments: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic whose result has the type of its first argument."""
    kind = arguments[0].type
    return call(b, f"llvm.{name}.{suffix(kind)}", kind, *arguments)


def is_float(kind: ir.Type) -> bool:
    return not isinstance(getattr(kind, "element", kind), ir.IntType)


def convert(b: ir.IRBuilder, value: ir.Value, kind: ir.Type) -> ir.Value:
    """Convert a scalar or vector by value. Integers are signed."""
    if value.type == kind:
        return value
    source, target = (getattr(each, "element", each) for each in (value.type, kind))
    if is_float(source) and is_float(target):
        return b.fpext(value, kind) if target == F64 else b.fptrunc(value, kind)
    if is_float(source) != is_float(target):
        return b.fptosi(value, kind) if is_float(source) else b.sitofp(value, kind)
    return b.sext(value, kind) if target.width > source.width else b.trunc(value, kind)


def shuffle(b: ir.IRBuilder, left: ir.Value, right: ir.Value, lanes: Iterable[int]) -> ir.Value:
    order = list(lanes)
    return b.shuffle_vector(left, right, ir.Constant(ir.VectorType(I32, len(order)), order))


def broadcast(b: ir.IRBuilder, value: ir.Value, kind: ir.VectorType) -> ir.Value:
    """A scalar in every lane; a vector is returned as it is."""
    if isinstance(value.type, ir.VectorType):
        return value
    first = b.insert_element(ir.Constant(kind, None), convert(b, value, kind.element), I32(0))
    return shuffle(b, first, first, [0] * kind.count)


def split(b: ir.IRBuilder, vector: ir.Value, lanes: int) -> list[ir.Value]:
    starts = range(0, vector.type.count, lanes)
    return [shuffle(b, vector, vector, range(start, start + lanes)) for start in starts]


def join(b: ir.IRBuilder, parts: Sequence[ir.Value]) -> ir.Value:
    if len(parts) == 1:
        return parts[0]
    left, right = join(b, parts[: len(parts) // 2]), join(b, parts[len(parts) // 2 :])
    return shuffle(b, left, right, range(2 * left.type.count))


def first_lanes(b: ir.IRBuilder, count: ir.Value, lanes: int) -> ir.Value:
    kind = ir.VectorType(I32, lanes)
    return b.icmp_signed("<", ir.Constant(kind, list(range(lanes))), broadcast(b, count, kind))


def read(b: ir.IRBuilder, at: ir.Value, kind: ir.VectorType, count: Any = None) -> ir.Value:
    """Load a vector. Given `count`, later lanes are zero and their memory is not touched."""
    at = b.bitcast(at, kind.as_pointer())
    if count is None:
        return b.load(at, align=1)
    mask, zeros = first_lanes(b, count, kind.count), ir.Constant(kind, None)
    return call(b, f"llvm.masked.load.{suffix(kind)}.p0", kind, at, I32(1), mask, zeros)


def write(b: ir.IRBuilder, at: ir.Value, vector: ir.Value, count: Any = None) -> None:
    at = b.bitcast(at, vector.type.as_pointer())
    if count is None:
        b.store(vector, at, align=1)
    else:
        mask = first_lanes(b, count, vector.type.count)
        call(
            b,
            f"llvm.masked.store.{suffix(vector.type)}.p0",
            ir.VoidType(),
            vector,
            at,
            I32(1),
            mask,
        )


def fetch_early(b: ir.IRBuilder, at: ir.Value) -> None:
    for_reading, keep_near, data_cache = I32(0), I32(3), I32(1)
    at = b.bitcast(at, I8.as_pointer())
    call(b, "llvm.prefetch.p0", ir.VoidType(), at, for_reading, keep_near, data_cache)
