"""Reading the user's rows in float64, and the distance that decides every label.

Rows stay in the dtype they came in, which is a run-time value here, so that one compilation
serves them all. Row and column factors (unit length, standardising) are applied as they are read.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from seedbed.kernels.ir import F32, F64, I8, I16, I32, I64, broadcast, emitted, read
from seedbed.kernels.jit import helper, inlined, kernel
from seedbed.kernels.sharing import Piece, shared
from seedbed.kernels.target import CONVERTS_HALVES
from seedbed.kernels.vectors import (
    OCTET,
    Vector,
    as_bytes,
    fused,
    lane,
    load_first,
    load_octet,
    multiply_add,
    octet,
    offset,
    prefetch,
    root,
    store,
    store_first,
    total,
)

#: The dtypes read in place. Each has its own item size, which is how kernels tell them apart.
NATIVE_DTYPES = tuple(map(np.dtype, (np.uint8, np.float16, np.float32, np.float64)))


class DenseRows(NamedTuple):
    """C-ordered rows by address. Whoever makes this keeps the arrays alive."""

    address: int
    item_size: int
    height: int
    width: int
    row_factors: int  # the address of float64 values, or 0 for none
    column_factors: int


def address_of(array: np.ndarray | None) -> int:
    return 0 if array is None else array.ctypes.data


def dense_rows(
    array: np.ndarray, by_row: np.ndarray | None = None, by_column: np.ndarray | None = None
) -> DenseRows:
    height, width = array.shape
    factors = address_of(by_row), address_of(by_column)
    return DenseRows(address_of(array), array.itemsize, height, width, *factors)


class SparseRows(NamedTuple):
    """CSR rows without repeated entries, their factors already applied."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    height: int
    width: int


Rows = DenseRows | SparseRows


class Points(NamedTuple):
    """float64 centres. Sparse rows also need each squared length, as a sum of two floats."""

    coordinates: np.ndarray
    lengths: np.ndarray


def _widen_halves(b: ir.IRBuilder, raw: ir.Value) -> ir.Value:
    floats, ints = ir.VectorType(F32, OCTET), ir.VectorType(I32, OCTET)
    if CONVERTS_HALVES:
        return b.fpext(b.bitcast(raw, ir.VectorType(ir.HalfType(), OCTET)), floats)
    raw = b.zext(raw, ints)
    unsigned = b.and_(raw, ints(0x7FFF))
    value = b.fmul(b.bitcast(b.shl(unsigned, ints(13)), floats), floats(2.0**112))
    value = b.select(b.icmp_signed("<", unsigned, ints(0x7C00)), value, floats(float("inf")))
    return b.select(b.icmp_signed("==", raw, unsigned), value, b.fneg(value))


def _emit_columns(b: ir.IRBuilder, rows: Any, row: Any, column: Any, count: Any) -> ir.Value:
    address, item_size, _, width, row_factors, column_factors = cgutils.unpack_tuple(b, rows)
    doubles = ir.VectorType(F64, OCTET)
    cell = b.add(b.mul(row, width), column)
    result = cgutils.alloca_once(b, doubles)

    def at(base: ir.Value, element: ir.Type, index: ir.Value) -> ir.Value:
        return b.gep(b.inttoptr(base, element.as_pointer()), [index])

    def read_as(element: ir.Type) -> ir.Value:
        return read(b, at(address, element, cell), ir.VectorType(element, OCTET), count)

    readers: dict[int, Callable[[], ir.Value]] = {
        4: lambda: b.fpext(read_as(F32), doubles),
        8: lambda: read_as(F64),
        1: lambda: b.uitofp(read_as(I8), doubles),
        2: lambda: b.fpext(_widen_halves(b, read_as(I16)), doubles),
    }
    done = b.append_basic_block()
    for size, reader in readers.items():
        with b.if_then(b.icmp_signed("==", item_size, I64(size))):
            b.store(reader(), result)
            b.branch(done)
    b.unreachable()
    b.position_at_end(done)
    with b.if_then(b.icmp_signed("!=", column_factors, I64(0))):
        factors = read(b, at(column_factors, F64, column), doubles, count)
        b.store(b.fmul(b.load(result), factors), result)
    with b.if_then(b.icmp_signed("!=", row_factors, I64(0))):
        factor = broadcast(b, b.load(at(row_factors, F64, row)), doubles)
        b.store(b.fmul(b.load(result), factor), result)
    return b.load(result)


@emitted(Vector(types.float64, OCTET))
def full_octet(b: ir.IRBuilder, rows: Any, row: Any, column: Any) -> ir.Value:
    """Eight columns of a dense row."""
    return _emit_columns(b, rows, row, column, None)


@emitted(Vector(types.float64, OCTET))
def any_octet(b: ir.IRBuilder, rows: Any, row: Any, column: Any) -> ir.Value:
    """Eight columns of a dense row, with zeros past its end."""
    return _emit_columns(b, rows, row, column, b.sub(b.extract_value(rows, 3), column))


@inlined
def add_exactly(high: Any, low: Any, value: Any) -> tuple[Any, Any]:
    """Add to a sum kept as two floats, so that later subtracting the value leaves no trace."""
    new_high = high + value
    taken = new_high - high
    return new_high, low + ((high - (new_high - taken)) + (value - taken))


@inlined
def weight_of(weights: np.ndarray, row: int) -> float:
    return weights[row] if len(weights) else 1.0


def by_layout(dense: Callable[..., Any], sparse: Callable[..., Any]) -> Any:
    """One name in kernels for two functions, chosen by the type of the first argument."""
    compiled = {DenseRows: inlined(dense), SparseRows: inlined(sparse)}

    def define(typing: Any, *given: Any) -> Any:
        kind = typing.resolve_value_type(compiled[given[0].instance_class])
        signature = kind.get_call_type(typing, tuple(map(types.unliteral, given)), {})
        return signature, lambda context, b, _, values: context.get_function(kind, signature)(
            b, values
        )

    first = inspect.Parameter("typing", inspect.Parameter.POSITIONAL_ONLY)
    parameters = first, *inspect.signature(dense).parameters.values()
    define.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return intrinsic(define)


@inlined
def is_plain(rows: DenseRows) -> bool:
    return (rows.item_size == 4) & ((rows.row_factors | rows.column_factors) == 0)


@inlined
def _as_plain(rows: DenseRows) -> DenseRows:
    """With constants in place, so that a copy of a loop is compiled without branches."""
    return DenseRows(rows.address, 4, rows.height, rows.width, 0, 0)


def _dense_distance(rows: DenseRows, row: int, points: Points, point: int) -> float:
    if is_plain(rows):
        return _squared_gaps(_as_plain(rows), row, points, point)
    return _squared_gaps(rows, row, points, point)


@inlined
def _squared_gaps(rows: DenseRows, row: int, points: Points, point: int) -> float:
    # Up to 128 columns this adds in NumPy's order, so that even rounding ties fall the same way.
    width, coordinates = rows.width, points.coordinates
    start, whole = point * width, width & -OCTET
    result = 0.0
    if whole:
        sums = octet(0.0)
        for column in range(0, whole, OCTET):
            gap = full_octet(rows, row, column) - load_octet(coordinates, start + column)
            sums = sums + gap * gap
        result = total(sums)
    if whole < width:
        gap = any_octet(rows, row, whole) - load_first(coordinates, start + whole, width - whole)
        gap = gap * gap
        result = result + lane(gap, 0) + lane(gap, 1) + lane(gap, 2)
        if width - whole > 3:
            result = result + lane(gap, 3) + lane(gap, 4) + lane(gap, 5) + lane(gap, 6)
    return result


def _sparse_distance(rows: SparseRows, row: int, points: Points, point: int) -> float:
    # The centre's part in the row's empty columns is its whole length less the rest, taken exactly.
    high, low = points.lengths[point, 0], points.lengths[point, 1]
    if not high < np.inf:
        return np.inf
    stored = 0.0
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        coordinate = points.coordinates[point, rows.columns[entry]]
        gap = rows.values[entry] - coordinate
        stored += gap * gap
        high, low = add_exactly(high, low, -(coordinate * coordinate))
    rest = high + low
    return stored + rest if rest > points.lengths[point, 0] * 2.0**-90 else stored


#: The squared distance from a row to a point, by float64 differences.
distance = by_layout(_dense_distance, _sparse_distance)


@inlined
def _add_octet(
    values: Any, weight: float, rounds: bool, highs: Any, lows: Any, column: int
) -> None:
    term = values * weight
    high, low = add_exactly(load_octet(highs, column), load_octet(lows, column), term)
    if rounds:
        low = low + fused(values, weight, 0.0 - term)
    store(highs, column, high)
    store(lows, column, low)


def _dense_accumulate(
    rows: DenseRows, row: int, weight: float, sums: Any, points: Points, point: int, later: int
) -> float:
    if is_plain(rows) & (abs(weight) == 1.0):
        return _add_row(_as_plain(rows), row, weight, False, sums, points, point, later)
    return _add_row(rows, row, weight, True, sums, points, point, later)


@inlined
def _add_row(
    rows: DenseRows,
    row: int,
    weight: float,
    rounds: bool,
    sums: Any,
    points: Points,
    point: int,
    later: int,
) -> float:
    center, whole = offset(points.coordinates, point * rows.width), rows.width & -OCTET
    highs, lows = sums
    squares, coming = octet(0.0), as_bytes(rows.address + later * rows.width * rows.item_size)
    for column in range(0, whole, OCTET):
        prefetch(coming, column * rows.item_size)
        values = full_octet(rows, row, column)
        _add_octet(values, weight, rounds, highs, lows, column)
        gap = values - load_octet(center, column)
        squares = multiply_add(gap, gap, squares)
    prefetch(coming, rows.width * rows.item_size - 1)
    if whole < rows.width:
        values = any_octet(rows, row, whole)
        prefetch(coming, whole * rows.item_size)
        _add_octet(values, weight, rounds, highs, lows, whole)
        gap = values - load_first(center, whole, rows.width - whole)
        squares = multiply_add(gap, gap, squares)
    return total(squares)


def _sparse_accumulate(
    rows: SparseRows, row: int, weight: float, sums: Any, points: Points, point: int, later: int
) -> float:
    highs, lows = sums
    prefetch(rows.values, rows.starts[later])
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        column, term = rows.columns[entry], rows.values[entry] * weight
        highs[column], low = add_exactly(highs[column], lows[column], term)
        lows[column] = low + fused(rows.values[entry], weight, -term)
    return distance(rows, row, points, point)


#: Add weight times a row to sums kept as two floats, each padded to whole octets. While the row
#: is at hand, also return its squared distance to a point, and start fetching a `later` one.
accumulate = by_layout(_dense_accumulate, _sparse_accumulate)


def _dense_copy(rows: DenseRows, row: int, out: Any) -> None:
    for column in range(0, rows.width, OCTET):
        store_first(out, column, any_octet(rows, row, column), rows.width - column)


def _sparse_copy(rows: SparseRows, row: int, out: Any) -> None:
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        out[rows.columns[entry]] = rows.values[entry]


copy_row = by_layout(_dense_copy, _sparse_copy)


def _dense_expect(rows: DenseRows, row: int) -> None:
    size = rows.width * rows.item_size
    for line in range(0, size, 64):
        prefetch(as_bytes(rows.address), row * size + line)
    prefetch(as_bytes(rows.address), row * size + size - 1)


def _sparse_expect(rows: SparseRows, row: int) -> None:
    prefetch(rows.values, rows.starts[row])


#: Start fetching a row that will soon be read out of order.
expect = by_layout(_dense_expect, _sparse_expect)


@inlined
def look_ahead(rows: Rows) -> int:
    """How many rows before its use to `expect` one, so as to keep memory busy."""
    return 3 + 256 // (12 + rows.width)


@kernel
def take_rows(rows: Rows, chosen: np.ndarray, out: np.ndarray) -> None:
    """Write the chosen rows into `out`, which holds zeros."""
    for place in range(len(chosen)):
        copy_row(rows, chosen[place], out[place])


@helper
def measure_length(coordinates: np.ndarray, lengths: np.ndarray) -> None:
    highs = lows = octet(0.0)
    for column in range(0, len(coordinates), OCTET):
        values = load_first(coordinates, column, len(coordinates) - column)
        highs, lows = add_exactly(highs, lows, values * values)
    high, low = 0.0, total(lows)
    for index in range(OCTET):
        high, low = add_exactly(high, low, lane(highs, index))
    lengths[0], lengths[1] = high, low


@kernel
def measure_lengths(points: Points, chosen: np.ndarray) -> None:
    for point in chosen:
        measure_length(points.coordinates[point], points.lengths[point])


@shared
def own_distances(
    rows: Rows, points: Points, labels: np.ndarray, out: np.ndarray, piece: Piece
) -> bool:
    """Each row's squared distance to the point that its label names. True if all are finite."""
    finite = True
    for row in range(piece.begin, piece.end):
        out[row] = square = distance(rows, row, points, labels[row])
        finite &= square < np.inf
    return finite


@shared
def all_distances(rows: Rows, points: Points, out: np.ndarray, piece: Piece) -> bool:
    """The distance from each row to each point. True if all are finite."""
    finite = True
    for row in range(piece.begin, piece.end):
        for point in range(out.shape[1]):
            out[row, point] = length = root(distance(rows, row, points, point))
            finite &= length < np.inf
    return finite


@kernel
def find_nearest_directly(
    rows: Rows, points: Points, labels: np.ndarray, two_least: np.ndarray
) -> bool:
    """Label the rows by trying every centre. False if some row has no finite distance."""
    for row in range(rows.height):
        first = second = np.inf
        for center in range(len(points.coordinates)):
            square = distance(rows, row, points, center)
            if square < first:
                first, second, labels[row] = square, first, center
            elif square < second:
                second = square
        if not first < np.inf:
            return False
        two_least[0, row], two_least[1, row] = first, second
    return True
