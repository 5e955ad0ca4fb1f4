"""Sharing one kernel call among threads without going back to Python.

A pass over a small table lasts about as long as it takes to wake a thread or to hand over the
GIL. So helpers stay in compiled code for a moment after each job, watching a *board* on which
the next is posted. The caller always works too, and waits only for helpers that joined in.
"""

import atexit
import ctypes
import os
import threading
import time
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from seedbed.core.threads import LONGEST_CALL, MOST_THREADS, WORTH_SHARING, Threads, helpers
from seedbed.kernels.ir import I32, I64, call, emitted
from seedbed.kernels.jit import helper, inlined, kernel
from seedbed.kernels.vectors import address

# Places on the board. What threads write at the same time is a cache line apart.
_FUNCTION, _ARGUMENTS, _SCRATCH, _SCRATCH_SIZE, _BEGIN, _END, _PIECE, _WORKERS = range(8)
_SEATS, _FINISHED, _FAILED, _GONE, _CURSORS = 8, 16, 24, 32, 40
#: Times a helper offers its core to others before it goes to sleep: about half a millisecond.
_PATIENCE = 1500
_LEAST_PIECE, _PIECES_EACH = 20_000, 16

_give_way = (
    ctypes.windll.kernel32.SwitchToThread  # type: ignore[attr-defined]
    if os.name == "nt"
    else ctypes.CDLL(None).sched_yield
)
binding.add_symbol("seedbed_give_way", ctypes.cast(_give_way, ctypes.c_void_p).value)


class Piece(NamedTuple):
    """The last argument of a shared kernel."""

    begin: int
    end: int
    scratch: int  # the address of this thread's own bytes, on a cache line boundary


#: The threads at a kernel's call: board, scratch, its bytes for each, and how many they are.
Crew = tuple[np.ndarray, np.ndarray, int, int]
#: A range to share out: begin, end, the multiple at which it is cut, and the estimated cycles.
Job = tuple[int, int, int, int]

_PIECE_TYPE = types.NamedUniTuple(types.int64, 3, Piece)
_ENTRY_TYPES = types.boolean, (types.int64, _PIECE_TYPE)


@emitted(types.int64)
def atomic_add(b: IRBuilder, data: Value, at: Value, amount: Value) -> Value:
    """Add to a 64-bit integer that other threads add to, and return what it was."""
    return b.atomic_rmw("add", b.gep(data, [at]), amount, "seq_cst")


@emitted(types.int64)
def _peek(b: IRBuilder, data: Value, at: Value) -> Value:
    return b.load_atomic(b.gep(data, [at]), "seq_cst", 8)


@emitted(types.boolean)
def _swap_if(b: IRBuilder, data: Value, at: Value, old: Value, new: Value) -> Value:
    return b.extract_value(b.cmpxchg(b.gep(data, [at]), old, new, "seq_cst"), 1)


@emitted(types.void)
def _pause(b: IRBuilder) -> None:
    call(b, "seedbed_give_way", I32)


def _call_entry(_typing: Any, function: Any, arguments: Any, piece: Any) -> Any:
    """Call an entry that `_packer` made."""

    def generate(context: Any, b: IRBuilder, signature: Any, values: Any) -> Value:
        convention = context.call_conv
        entry = b.inttoptr(values[0], convention.get_function_type(*_ENTRY_TYPES).as_pointer())
        status, answer = convention.call_function(b, entry, *_ENTRY_TYPES, values[1:])
        return b.and_(status.is_ok, answer)

    return types.boolean(types.int64, types.int64, _PIECE_TYPE), generate


_enter: Any = intrinsic(_call_entry)


def _packer(body: Callable[..., Any]) -> Any:
    @intrinsic
    def pack(typing: Any, arguments: Any) -> Any:
        """The addresses of an entry to `body`, and of the arguments on the caller's stack."""
        kind = typing.resolve_value_type(body)
        inner = kind.get_call_type(typing, (*arguments, _PIECE_TYPE), {})

        def generate(context: Any, b: IRBuilder, signature: Any, values: Any) -> Value:
            convention, packed = context.call_conv, cgutils.alloca_once_value(b, values[0])
            entry = ir.Function(b.module, convention.get_function_type(*_ENTRY_TYPES), "entry")
            entry.linkage = "internal"
            within = IRBuilder(entry.append_basic_block())
            address, piece = convention.decode_arguments(within, _ENTRY_TYPES[1], entry)
            given = cgutils.unpack_tuple(within, within.load(within.inttoptr(address, packed.type)))
            answer = context.get_function(kind, inner)(within, [*given, piece])
            done = answer if inner.return_type == types.boolean else cgutils.true_bit
            convention.return_value(within, context.get_return_value(within, types.boolean, done))
            addresses = b.ptrtoint(entry, I64), b.ptrtoint(packed, I64)
            return context.make_tuple(b, signature.return_type, addresses)

        return types.UniTuple(types.int64, 2)(arguments), generate

    return pack


@helper
def _work(board: np.ndarray, worker: int) -> None:
    """Take pieces from this worker's share, which its cache may still hold, then from others'."""
    workers, size = board[_WORKERS], board[_PIECE]
    pieces = (board[_END] - board[_BEGIN] + size - 1) // size
    scratch = board[_SCRATCH] + worker * board[_SCRATCH_SIZE]
    for turn in range(workers):
        share = (worker + turn) % workers
        while True:
            piece = share * pieces // workers + atomic_add(board, _CURSORS + 8 * share, 1)
            if piece >= (share + 1) * pieces // workers:
                break
            begin = board[_BEGIN] + piece * size
            bounds = Piece(begin, min(begin + size, board[_END]), scratch)
            if not _enter(board[_FUNCTION], board[_ARGUMENTS], bounds):
                atomic_add(board, _FAILED, 1)


@inlined
def workers_for(crew: Crew, cycles: int) -> int:
    return min(crew[3], 1 + cycles // WORTH_SHARING)


@helper
def _lead(crew: Crew, job: Job, function: int, arguments: int) -> bool:
    board, room, scratch_size, _ = crew
    begin, end, grain, cycles = job
    scratch, grains = (address(room) + 63) & -64, (end - begin + grain - 1) // grain
    workers = min(workers_for(crew, cycles), grains)
    if workers <= 1:
        return _enter(function, arguments, Piece(begin, end, scratch))
    pieces = max(workers, min(cycles // _LEAST_PIECE, _PIECES_EACH * workers))
    size = max(1, grains // pieces) * grain
    board[_FUNCTION], board[_ARGUMENTS], board[_SCRATCH] = function, arguments, scratch
    board[_SCRATCH_SIZE], board[_BEGIN], board[_END] = scratch_size, begin, end
    board[_PIECE], board[_WORKERS], board[_FINISHED], board[_FAILED] = size, workers, 0, 0
    for worker in range(workers):
        board[_CURSORS + 8 * worker] = 0
    atomic_add(board, _SEATS, workers - 1)
    _work(board, np.int64(0))
    free = _peek(board, _SEATS)
    while not _swap_if(board, _SEATS, free, 0):
        free = _peek(board, _SEATS)
    while _peek(board, _FINISHED) < workers - 1 - free:
        _pause()
    return board[_FAILED] == 0


@kernel
def _attend(board: np.ndarray, patience: int) -> None:
    waited = 0
    while waited < patience:
        seat = _peek(board, _SEATS)
        if seat > 0 and _swap_if(board, _SEATS, seat, seat - 1):
            _work(board, seat)
            atomic_add(board, _FINISHED, 1)
            waited = 0
        else:
            _pause()
            waited += 1
    atomic_add(board, _GONE, 1)


class _Board:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.cells = np.zeros(_CURSORS + 8 * MOST_THREADS, np.int64)
        self.in_use, self._invited = threading.Lock(), 0

    def attending(self) -> int:
        return self._invited - self.cells.item(_GONE)

    def invite(self, count: int) -> None:
        missing, cells = count - self.attending(), self.cells
        if missing > 0:
            if not self._invited:  # compile or load on the caller's thread, where errors show
                _attend(np.zeros_like(cells), 0)
            helpers.offer(lambda: _attend(cells, _PATIENCE), missing, count)
            self._invited += missing

    def drain(self) -> None:
        """Let helpers leave compiled code before the interpreter frees it."""
        deadline = time.monotonic() + 1
        while self.attending() > 0 and time.monotonic() < deadline:
            time.sleep(0.0005)


_board = _Board()
atexit.register(_board.drain)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_board.reset)


def _start(crew: Crew, job: Job, arguments: tuple[Any, ...]) -> bool:
    function, packed = _pack(arguments)
    return _lead(crew, job, function, packed)


#: Each copy of `_start` is given its own.
_pack: Any = None


def _starter(function: Callable[..., Any]) -> Callable[..., Any]:
    start = FunctionType(_start.__code__, {**globals(), "_pack": _packer(helper(function))})
    start.__qualname__ = f"{function.__module__}.{function.__name__}"
    return start


def stage(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `shared`, but called as `(crew, job, arguments)`, from a kernel that is `leading`."""
    return helper(_starter(function))


class leading:
    """Compile `function(crew, job, arguments)`, which shares out stages and answers True or False.

    Between stages it runs alone, so a pass of several stages takes one call from Python.
    """

    def __init__(self, function: Callable[..., Any], like: Any = None) -> None:
        self._kernel, self.__doc__ = kernel(function, like), (like or function).__doc__

    def __call__(
        self,
        threads: Threads,
        arguments: tuple[Any, ...],
        height: int,
        grain: int,
        cycles: float,
        scratch_bytes: int = 0,
    ) -> bool:
        """Cover `range(height)` in pieces, cut at multiples of `grain`. False if one fails."""
        workers, board = threads.usable(cycles), _board
        room = cells = board.cells
        if workers > 1:
            workers = min(workers, -(-height // grain)) or 1
        if scratch_bytes:
            scratch_bytes = -(-scratch_bytes // 64) * 64
            room = np.empty(workers * scratch_bytes // 8 + 8, np.int64)
        if workers == 1 and cycles < LONGEST_CALL:
            return self._kernel((cells, room, 0, 1), (0, height, grain, 0), arguments)
        calls = 1 + int(cycles // (LONGEST_CALL * workers))
        span = max(workers, -(-height // (grain * calls))) * grain
        for begin in range(0, height, span):
            job = begin, min(begin + span, height), grain, int(cycles / calls)
            if workers > 1 and not board.in_use.locked():  # else another fit has the helpers
                with board.in_use:
                    board.invite(workers - 1)
                    succeeded = self._kernel((cells, room, scratch_bytes, workers), job, arguments)
            else:
                succeeded = self._kernel((cells, room, 0, 1), job, arguments)
            if not succeeded:
                return False
        return True


class shared(leading):
    """Compile `function(*arguments, piece)`, to be run on pieces of a range by many threads.

    Its results must not depend on how the range is cut. It returns nothing, or False for failure.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(_starter(function), like=function)
        self.function = function
