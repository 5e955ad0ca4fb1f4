"""Runs of rows from a .npy file. They are read and not mapped: a map dies with a shortened file."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from seedbed.core.errors import InputError
from seedbed.tables.scanned.paths import Watched


def _fill(file: BinaryIO, offset: int, out: np.ndarray) -> None:
    file.seek(offset)
    if file.readinto(out.reshape(-1).view(np.uint8)) != out.nbytes:  # type: ignore[attr-defined]
        raise InputError("it ends early")


class ArrayFile(Watched):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        npy: Any = np.lib.format
        with self.opened() as file:
            first = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
            shape, self._by_column, self.dtype = read_header(file)
            self._start = file.tell()
            if self.dtype.kind not in "fiub" or len(shape) not in (1, 2) or min(shape) < 0:
                raise InputError(f"it must hold rows of numbers, not {self.dtype} of shape {shape}")
            self.height, self.width = (*shape, 1)[:2]
            size = self._start + self.height * self.width * self.dtype.itemsize
            if self.stamp[0] != size:
                fault = "is cut short" if self.stamp[0] < size else "goes on past its array"
                raise InputError(f"it {fault}: {self.stamp[0]:,} bytes where {size:,} are due")

    def read_into(self, out: np.ndarray, first: int) -> None:
        size = self.dtype.itemsize
        with self.opened() as file:
            if self._by_column:
                columns = np.empty(out.shape[::-1], self.dtype)
                for place, column in enumerate(columns):
                    _fill(file, self._start + (place * self.height + first) * size, column)
                out[:] = columns.T
            else:
                rows = out if out.dtype == self.dtype else np.empty(out.shape, self.dtype)
                _fill(file, self._start + first * self.width * size, rows)
                if rows is not out:
                    out[:] = rows
