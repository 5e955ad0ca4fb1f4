"""How kernels are compiled and cached."""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Kernels never allocate, so they go without reference counts. They are serial and release the
# GIL: numba's own threading layers survive neither a fork nor two Python threads.
OPTIONS: Any = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


@functools.cache
def _digest(folder: Path) -> str:
    """A digest of the kernels in a folder, and of the shared ones beside this file."""
    paths = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:10]


def kernel(
    function: Callable[..., Any], like: Callable[..., Any] | None = None
) -> Callable[..., Any]:
    """Compile a function that Python calls. If it is a wrapper, `like` is what it wraps."""
    # numba's cache watches only the function's own file, so the name covers the others.
    folder = Path((like or function).__code__.co_filename).parent
    function.__qualname__ += f"_{_digest(folder)}"
    compiled = numba.njit(nogil=True, **OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
        compiled.enable_caching()
    return compiled


class _LinkOnly(JITCodeLibrary):
    """Code that is only linked into kernels. Optimising it alone would be waste."""

    def _optimize_final_module(self) -> None:
        """The kernel's own pass does it."""

    def _finalize_final_module(self) -> None:
        """Give the JIT only what numba looks up. Kernels would call this unoptimised code."""
        self._finalized = True
        names = [each.name for each in self._get_module_for_linking().global_variables]
        lines = (f'@"{name}" = common global ptr null' for name in names if "NumbaEnv" in name)
        self._final_module = binding.parse_assembly("\n".join(lines))
        super()._finalize_final_module()


class _HelperCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _LinkOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


_HELPER_OPTIONS: Any = {**OPTIONS, "no_cpython_wrapper": True, "pipeline_class": _HelperCompiler}


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return numba.njit(forceinline=False, **_HELPER_OPTIONS)(function)


def as_helper(compiled: Any) -> Callable[..., Any]:
    """A kernel for other kernels to call, which spares compiling it on its own."""
    return helper(compiled.py_func)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper for inner loops, where a call would cost more than its work."""
    return numba.njit(forceinline=True, **_HELPER_OPTIONS)(function)


class _CompileNotice(event.Listener):
    """Says once why the first call is slow."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and started.data["dispatcher"].__module__.startswith("seedbed."):
            self.given = True
            print("seedbed: compiling for this processor; later runs skip this", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        """Only the start is of interest."""


compile_notice = _CompileNotice()
event.register("numba:compile", compile_notice)
