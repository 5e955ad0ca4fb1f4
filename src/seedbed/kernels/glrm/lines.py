"""Lines, which hold one float64 for each row of a tile, and small matrix products."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import register_jitable

from seedbed.kernels.ir import F64, broadcast, emitted, read
from seedbed.kernels.jit import OPTIONS, helper, inlined
from seedbed.kernels.target import TILE
from seedbed.kernels.vectors import (
    OCTET,
    Vector,
    aligned,
    as_doubles,
    as_floats,
    fused,
    offset,
    store,
)

#: Rows in a tile. A mask over them fits one integer.
ROWS = 64
#: Stands in for zero under a fraction bar.
TINY = 1e-150
#: Terms of a product that are summed while their strip stays in the first cache.
_DEPTH = 112


def sizing(function: Callable[..., int]) -> Callable[..., Any]:
    """For a size that kernels and Python both work out. Python cannot call a helper."""
    return register_jitable(forceinline=True, **OPTIONS)(function)


def _vectors_of(lanes: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    kind = ir.VectorType(F64, lanes)

    @emitted(Vector(types.float64, lanes))
    def load(b: ir.IRBuilder, data: ir.Value, at: ir.Value) -> ir.Value:
        return read(b, b.gep(data, [at]), kind)

    @emitted(Vector(types.float64, lanes))
    def fill(b: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return broadcast(b, value, kind)

    return load, fill


_load_line, line_of = _vectors_of(ROWS)


@inlined
def first_line(scratch: Any) -> Any:
    """The first cache line boundary in an array that has an octet to spare."""
    return as_doubles(aligned(as_floats(scratch)))


@inlined
def get(lines: Any, index: int) -> Any:
    return _load_line(lines, index * ROWS)


@inlined
def put(lines: Any, index: int, line: Any) -> None:
    store(lines, index * ROWS, line)


@inlined
def after(lines: Any, count: int) -> Any:
    return offset(lines, count * ROWS)


@sizing
def padded(count: int) -> int:
    return -(-count // OCTET) * OCTET


@sizing
def pair(larger: int, smaller: int) -> int:
    """Where a symmetric matrix, packed by rows of its lower triangle, keeps an entry."""
    return (larger * (larger + 1) >> 1) + smaller


@helper
def clear(data: Any, count: int) -> None:
    for at in range(count):
        data[at] = 0.0


@helper
def to_lines(lines: Any, rows: Any, stride: int, height: int, width: int) -> None:
    """Turn `height` rows into `width` lines."""
    for row in range(height):
        for column in range(width):
            lines[column * ROWS + row] = rows[row * stride + column]


@helper
def to_rows(rows: Any, stride: int, lines: Any, height: int, width: int) -> None:
    for row in range(height):
        for column in range(width):
            rows[row * stride + column] = lines[column * ROWS + row]


def _strip_product(lanes: int) -> Callable[..., None]:
    load, _ = _vectors_of(lanes)

    def add_strip(
        out: Any,
        out_stride: int,
        left: Any,
        down: int,
        across: int,
        right: Any,
        right_stride: int,
        height: int,
        depth: int,
    ) -> None:
        for row in range(0, height - 3, 4):
            at, factors = row * out_stride, offset(left, row * down)
            first, second = load(out, at), load(out, at + out_stride)
            third, fourth = load(out, at + 2 * out_stride), load(out, at + 3 * out_stride)
            for step in range(depth):
                strip, here = load(right, step * right_stride), offset(factors, step * across)
                first, second = fused(here[0], strip, first), fused(here[down], strip, second)
                third = fused(here[2 * down], strip, third)
                fourth = fused(here[3 * down], strip, fourth)
            store(out, at, first)
            store(out, at + out_stride, second)
            store(out, at + 2 * out_stride, third)
            store(out, at + 3 * out_stride, fourth)
        for row in range(height - height % 4, height):
            first = load(out, row * out_stride)
            for step in range(depth):
                strip = load(right, step * right_stride)
                first = fused(left[row * down + step * across], strip, first)
            store(out, row * out_stride, first)

    # Cached kernels share symbols by name, so one width must never be taken for another.
    add_strip.__qualname__ += f"_{lanes}"
    return helper(add_strip)


_add_wide, _add_double, _add_narrow = map(_strip_product, (TILE, 2 * OCTET, OCTET))


@helper
def add_product(out: Any, left: Any, right: Any, shape: tuple[int, int, int]) -> None:
    """out += left @ right, for `shape` (height, depth, width) with a width of whole octets.

    `out` and `right` are (pointer, row stride); `left` is (pointer, row stride, column stride).
    Each sum runs in order of depth, so an entry does not depend on its neighbours.
    """
    (height, depth, width), (factors, down, across) = shape, left
    for first in range(0, depth, _DEPTH):
        part, count, at = offset(factors, first * across), min(_DEPTH, depth - first), 0
        while at < width:
            to, source = offset(out[0], at), offset(right[0], first * right[1] + at)
            if width - at >= TILE:
                _add_wide(to, out[1], part, down, across, source, right[1], height, count)
                at += TILE
            elif width - at >= 2 * OCTET:
                _add_double(to, out[1], part, down, across, source, right[1], height, count)
                at += 2 * OCTET
            else:
                _add_narrow(to, out[1], part, down, across, source, right[1], height, count)
                at += OCTET
