"""The register-blocked inner loops: a tile of rows, one to a lane, against a step of centres.

With rows across the lanes nothing is ever reduced across them, and any k fills the registers.
Rows are stored as records of 32-bit words and turned into a *panel*, word by word, on the way in.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils

from seedbed.kernels.ir import (
    F32,
    I16,
    I32,
    I64,
    broadcast,
    call,
    call_alike,
    emitted,
    fetch_early,
    join,
    read,
    shuffle,
    split,
    write,
)
from seedbed.kernels.target import HAS_VNNI, LANES, MULTIPLIES_BYTES, STEP, TILE
from seedbed.kernels.vectors import Vector, pick

FLOATS, INTS = ir.VectorType(F32, TILE), ir.VectorType(I32, TILE)
_Floats, _Ints = Vector(types.float32, TILE), Vector(types.int32, TILE)
_Scores = types.UniTuple(_Floats, STEP)
#: Words that the layout for narrow rows takes from each row at a time.
NARROW = 4
#: The least stride at which scoring a tile lasts long enough to fetch the next.
FETCHED_WHILE_SCORING = 13
#: Rows of a bank's `terms`. The last holds an integer.
SQUARE, UNIT, LENGTH, RESIDUAL, BIAS = range(5)
TERMS = 5
_BYTE_PAIRS = {8: "llvm.x86.avx2.pmadd.ub.sw", 16: "llvm.x86.avx512.pmaddubs.w.512"}
_PAIR_SUMS = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}


def _transpose(b: IRBuilder, pieces: list[Value]) -> list[Value]:
    """Turn a few words from each of LANES rows into one register for each word."""
    words = pieces[0].type.count
    registers = [join(b, pieces[first::words]) for first in range(words)]
    for level in range(words.bit_length() - 1):
        bit = 1 << level
        lower = [LANES + at - bit if at & bit else at for at in range(LANES)]
        upper = [LANES + at if at & bit else at + bit for at in range(LANES)]
        for index in (index for index in range(words) if not index & bit):
            pair = registers[index], registers[index + bit]
            registers[index] = shuffle(b, *pair, lower)
            registers[index + bit] = shuffle(b, *pair, upper)
    return registers


@emitted(types.void)
def fill_panel(b: IRBuilder, records: Value, stride: Value, ids: Value, panel: Value) -> None:
    """Transpose the records of the next TILE `ids`.

    Wide rows go a register at a time. Narrow rows, and the ends of wide ones, share a register.
    """
    whole = b.and_(stride, I64(-LANES))
    with cgutils.for_range_slice(b, I64(0), I64(TILE), I64(LANES)) as (half, _):

        def record(lane: int) -> Value:
            row = b.sext(b.load(b.gep(ids, [b.add(half, I64(lane))])), I64)
            return b.gep(records, [b.mul(row, stride)])

        def move(word: Value, words: int, count: Any) -> None:
            kind = ir.VectorType(F32, words)
            pieces = [read(b, b.gep(record(at), [word]), kind, count) for at in range(LANES)]
            corner = b.gep(panel, [b.add(b.mul(word, I64(TILE)), half)])
            for index, register in enumerate(_transpose(b, pieces)):
                write(b, b.gep(corner, [I64(index * TILE)]), register)

        with cgutils.for_range_slice(b, I64(0), whole, I64(LANES)) as (word, _):
            move(word, LANES, None)
        with cgutils.for_range_slice(b, whole, stride, I64(NARROW)) as (word, _):
            move(word, NARROW, b.sub(stride, word))


def _multiply_add(b: IRBuilder, left: Value, right: Value, addend: Value) -> Value:
    return call_alike(b, "fmuladd", left, right, addend)


def _accumulate(
    b: IRBuilder,
    panel: Value,
    words: Value,
    centers: Value,
    ahead: Value,
    starts: list[Value],
    step: Any,
) -> list[Value]:
    """Run `step(sum, rows, center)` over every word, keeping STEP sums in registers.

    `ahead` is the next tile: its records, their stride, its ids, and how many of its cache lines
    have been asked for. Asking for one more with each word lets memory work while we multiply.
    """
    kind = starts[0].type
    sums = [cgutils.alloca_once_value(b, start) for start in starts]
    centers = b.bitcast(centers, kind.element.as_pointer())
    records, stride, ids, asked = cgutils.unpack_tuple(b, ahead)
    lines = b.mul(b.lshr(b.add(stride, I64(15)), I64(4)), I64(TILE))
    fetching = b.and_(
        b.icmp_signed("<", asked, lines), b.icmp_signed(">=", stride, I64(FETCHED_WHILE_SCORING))
    )
    with b.if_else(fetching) as branches:
        for fetch, branch in zip((True, False), branches, strict=True):
            with branch, cgutils.for_range(b, words) as loop:
                if fetch:
                    line = b.add(asked, loop.index)
                    row = b.sext(b.load(b.gep(ids, [b.urem(line, I64(TILE))])), I64)
                    word = b.shl(b.udiv(line, I64(TILE)), I64(4))
                    fetch_early(b, b.gep(records, [b.add(b.mul(row, stride), word)]))
                rows = read(b, b.gep(panel, [b.mul(loop.index, I64(TILE))]), kind)
                line = b.gep(centers, [b.mul(loop.index, I64(STEP))])
                for index, running in enumerate(sums):
                    center = broadcast(b, b.load(b.gep(line, [I64(index)])), kind)
                    b.store(step(b.load(running), rows, center), running)
    return [b.load(running) for running in sums]


@emitted(_Scores)
def float_scores(
    b: IRBuilder, panel: Value, words: Value, centers: Value, ahead: Value
) -> list[Value]:
    """Squared distances by float32 differences, which lose nothing to cancellation."""

    def step(running: Value, rows: Value, center: Value) -> Value:
        gap = b.fsub(rows, center)
        return _multiply_add(b, gap, gap, running)

    return _accumulate(b, panel, words, centers, ahead, [FLOATS(0.0)] * STEP, step)


def _add_byte_products(b: IRBuilder, running: Value, unsigned: Value, signed: Value) -> Value:
    """Add four products of bytes to each lane of one register."""
    kind, size = running.type, 32 * LANES
    raw = ir.VectorType(ir.IntType(8), 4 * LANES)
    operands = b.bitcast(unsigned, raw), b.bitcast(signed, raw)
    if HAS_VNNI:
        return call(b, f"llvm.x86.avx512.vpdpbusd.{size}", kind, running, *operands)
    shorts = ir.VectorType(I16, 2 * LANES)
    pairs = call(b, _BYTE_PAIRS[LANES], shorts, *operands)
    return b.add(running, call(b, _PAIR_SUMS[LANES], kind, pairs, shorts(1)))


def _add_short_products(b: IRBuilder, running: Value, left: Value, right: Value) -> Value:
    """Add two products of 16-bit integers to each lane of one register."""
    kind, shorts = running.type, ir.VectorType(I16, 2 * LANES)
    operands = b.bitcast(left, shorts), b.bitcast(right, shorts)
    if HAS_VNNI:
        return call(b, f"llvm.x86.avx512.vpdpwssd.{32 * LANES}", kind, running, *operands)
    if MULTIPLIES_BYTES:
        return b.add(running, call(b, _PAIR_SUMS[LANES], kind, *operands))
    products = b.mul(*(b.sext(operand, ir.VectorType(I32, 2 * LANES)) for operand in operands))
    pairs = (shuffle(b, products, products, range(odd, 2 * LANES, 2)) for odd in (0, 1))
    return b.add(running, b.add(*pairs))


def _integer_scorer(add_products: Callable[..., Value]) -> Callable[..., Any]:
    @emitted(_Scores)
    def integer_scores(
        b: IRBuilder,
        panel: Value,
        words: Value,
        centers: Value,
        ahead: Value,
        terms: Value,
        length: Value,
    ) -> list[Value]:
        """Lower bounds on |c|^2 - 2 x.c from products of rounded values. `length` is |x|."""

        def term(name: int, index: int) -> Value:
            return broadcast(b, b.load(b.gep(terms, [I64(index * TERMS + name)])), FLOATS)

        def step(*vectors: Value) -> Value:
            halves = zip(*(split(b, vector, LANES) for vector in vectors), strict=True)
            return join(b, [add_products(b, *half) for half in halves])

        biases = [b.bitcast(term(BIAS, index), INTS) for index in range(STEP)]
        products = _accumulate(b, panel, words, centers, ahead, biases, step)
        tail = b.gep(panel, [b.mul(words, I64(TILE))])
        unit, residual = read(b, tail, FLOATS), read(b, b.gep(tail, [I64(TILE)]), FLOATS)
        scores = []
        for index, product in enumerate(products):
            scaled = b.fmul(b.sitofp(product, FLOATS), unit)
            score = _multiply_add(b, scaled, term(UNIT, index), term(SQUARE, index))
            score = _multiply_add(b, residual, term(LENGTH, index), score)
            scores.append(_multiply_add(b, length, term(RESIDUAL, index), score))
        return scores

    return integer_scores


short_scores = _integer_scorer(_add_short_products)
# Without instructions for bytes that form is never chosen, but the branch must still compile.
byte_scores = _integer_scorer(_add_byte_products) if MULTIPLIES_BYTES else short_scores


@emitted(types.Tuple((_Floats, _Floats, _Ints)))
def keep_two_least(
    b: IRBuilder, scores: Value, slot: Value, first: Value, second: Value, winner: Value
) -> list[Value]:
    """Merge a step's scores, from `slot` on, into the least two and the slot of the least."""
    for index, score in enumerate(cgutils.unpack_tuple(b, scores)):
        here = broadcast(b, b.add(slot, I64(index)), INTS)
        winner = b.select(b.fcmp_ordered("<", score, first), here, winner)
        second = pick(b, "<", pick(b, ">", first, score), second)
        first = pick(b, "<", score, first)
    return [first, second, winner]


@emitted(types.void)
def store_scores(b: IRBuilder, scores: Value, out: Value) -> None:
    for index, score in enumerate(cgutils.unpack_tuple(b, scores)):
        write(b, b.gep(out, [I64(index * TILE)]), score)
