"""Runs of rows from a .npy file. They are read and not mapped: a map dies with a shortened file."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.wording import counted
from seedbed.tables.formats import array_cells
from seedbed.tables.reading import Picks, Source
from seedbed.tables.scanned import series
from seedbed.tables.scanned.paths import Watched
from seedbed.tables.scanned.series import Piece, Run, Scan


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

    def runs(self) -> Iterator[np.ndarray]:
        step = max(1, series.BLOCK_BYTES // max(1, self.width * self.dtype.itemsize))
        for first in range(0, self.height, step):
            rows = np.empty((min(step, self.height - first), self.width), self.dtype)
            self.read_into(rows, first)
            yield rows


def _read(runs: list[Run], sample: np.ndarray) -> np.ndarray:
    rows, at = np.empty((sum(run[2] for run in runs), sample.shape[1]), sample.dtype), 0
    for file, first, height in runs:
        file.read_into(rows[at : at + height], first)
        at += height
    return rows


class ArrayScan(Scan):
    """The stores are files with a height, a width, a dtype and `read_into`."""

    def __init__(self, files: list[Any]) -> None:
        super().__init__(files, files)
        first = self._stores[0]
        for file in self._stores:
            if file.width != first.width or not file.width:
                raise InputError(
                    f"{file.name} has {counted(file.width, 'column')}"
                    + (f", but {first.name} has {first.width}" if file is not first else "")
                )
        dtype = functools.reduce(np.promote_types, {file.dtype for file in self._stores})
        self.sample, self.notes = np.empty((0, first.width), dtype.newbyteorder("=")), []
        self._row_bytes = first.width * dtype.itemsize

    def _piece(self, runs: list[Run]) -> Piece:
        read = functools.partial(_read, runs, self.sample)
        return Piece(sum(run[2] for run in runs), read, [run[0] for run in runs])

    def place(self, row: int) -> str:
        ((file, first, _),) = self._runs(row, row + 1)
        return f"row {first} of {file.name}"

    def blocks(self) -> Iterator[Source]:
        picks = Picks([""] * self.shape[1], "")
        for piece in self.cut(series.BLOCK_BYTES):
            yield picks.source({}, piece.height, [], array_cells(piece.read()).columns, None, None)
