"""Compiles a loss or regulariser, written for one cell or vector, into a function of a tile.

Kernels call these by address. So the solver is compiled once, whatever the formulas, and a
user's own runs as fast as a built-in one.
"""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import carray, types
from numba.core.ccallback import CFunc
from numba.extending import register_jitable

from seedbed.kernels.glrm.lines import ROWS, TINY
from seedbed.kernels.ir import emitted
from seedbed.kernels.vectors import offset

#: The lines that a loss reads (the first three) and writes. EXACT is the value unrounded.
FITTED, DATUM, CAUTION, VALUE, EXACT, SLOPE, WEIGHT = range(7)
LOSS_LINES = 7

_LINES = types.CPointer(types.float64)


@emitted(types.void)
def call_at(
    b: ir.IRBuilder, address: ir.Value, first: ir.Value, second: ir.Value, third: ir.Value
) -> None:
    signature = ir.FunctionType(ir.VoidType(), [first.type, second.type, third.type])
    b.call(b.inttoptr(address, signature.as_pointer()), [first, second, third])


@functools.cache
def _make_callable(formula: Callable[..., Any]) -> None:
    register_jitable(forceinline=True, error_model="numpy")(formula)


def _compile(wrapper: Any, formula: Callable[..., Any], *arguments: Any) -> Any:
    options: Any = {"error_model": "numpy"}
    _make_callable(formula)
    built_in = formula.__module__.startswith("seedbed.")
    if built_in:  # numba's cache watches only the wrapper's file, so the name covers the formula's
        digest = hashlib.sha256(Path(inspect.getfile(formula)).read_bytes()).hexdigest()[:10]
        wrapper.__qualname__ = f"{wrapper.__name__}_{formula.__name__}_{digest}"
    compiled = CFunc(wrapper, (arguments, types.void), {}, options)
    if built_in:
        with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
            compiled.enable_caching()
    compiled.compile()
    return compiled


@functools.cache
def compile_loss(formula: Callable[..., Any]) -> Any:
    def loss(lines: Any, rounding: float, parameter: float) -> None:
        for row in range(ROWS):
            fitted, datum = lines[FITTED * ROWS + row], lines[DATUM * ROWS + row]
            value, slope, curvature, bound = formula(fitted, datum, rounding, parameter)
            exact = formula(fitted, datum, TINY, parameter)[0]
            weight, seen = max(curvature, bound * lines[CAUTION * ROWS + row]), datum == datum
            lines[VALUE * ROWS + row] = value if seen else 0.0
            lines[EXACT * ROWS + row] = exact if seen else 0.0
            lines[SLOPE * ROWS + row] = slope if seen else 0.0
            lines[WEIGHT * ROWS + row] = weight if seen else 0.0

    return _compile(loss, formula, _LINES, types.float64, types.float64)


@functools.cache
def compile_penalty(formula: Callable[..., Any], entrywise: bool) -> Any:
    def of_entries(lines: Any, out: Any, rank: int) -> None:
        for row in range(ROWS):
            out[row] = 0.0
        for line in range(rank):
            for row in range(ROWS):
                out[row] += formula(carray(offset(lines, line * ROWS + row), 1))

    def of_vectors(lines: Any, out: Any, rank: int) -> None:
        for row in range(ROWS):
            out[row] = formula(carray(lines, (rank, ROWS))[:, row])

    return _compile(of_entries if entrywise else of_vectors, formula, _LINES, _LINES, types.int64)


@functools.cache
def compile_prox(formula: Callable[..., Any], entrywise: bool) -> Any:
    def on_entries(lines: Any, amounts: Any, rank: int) -> None:
        for line in range(rank):
            for row in range(ROWS):
                formula(carray(offset(lines, line * ROWS + row), 1), amounts[row])

    def on_vectors(lines: Any, amounts: Any, rank: int) -> None:
        for row in range(ROWS):
            formula(carray(lines, (rank, ROWS))[:, row], amounts[row])

    return _compile(on_entries if entrywise else on_vectors, formula, _LINES, _LINES, types.int64)
