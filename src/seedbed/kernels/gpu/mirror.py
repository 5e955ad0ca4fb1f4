"""Copying between the card and pinned host memory, which kernels can read and write in place."""

import triton
import triton.language as tl

_CELLS = tl.constexpr(1024)


@triton.jit(do_not_specialize=["changes", "change_step", "width"])
def copy_changed(source, target, changes, change_step, width):
    """Copy each row whose entry in `changes` is not zero."""
    row = tl.program_id(0).to(tl.int64)
    if tl.load(changes + row * change_step) != 0:
        for first in range(0, width, _CELLS):
            columns = first + tl.arange(0, _CELLS)
            places = row * width + columns
            tl.store(target + places, tl.load(source + places, columns < width), columns < width)
