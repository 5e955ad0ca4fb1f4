"""`scan`: many files as one series of rows."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.wording import counted
from seedbed.tables.scanned.arrays import ArrayFile
from seedbed.tables.scanned.paths import files_named


@dataclass
class ArrayPiece:
    runs: list[tuple[Any, int, int]]  #: a file, a first row in it, and a number of rows
    height: int
    sample: np.ndarray

    def read(self) -> np.ndarray:
        rows, at = np.empty((self.height, self.sample.shape[1]), self.sample.dtype), 0
        for file, first, height in self.runs:
            file.read_into(rows[at : at + height], first)
            at += height
        return rows

    def check(self) -> None:
        for file, _, _ in self.runs:
            file.check()


class Scan:
    """Rows on disk. See `scan`."""

    def __init__(self, files: list[Any]) -> None:
        self.files = [file for file in files if file.height]
        if not self.files:
            others = f" or the {counted(len(files) - 1, 'file')} after it" if files[1:] else ""
            raise InputError(f"there are no rows in {files[0].name}{others}")
        first = self.files[0]
        for file in self.files:
            if file.width != first.width or not file.width:
                raise InputError(
                    f"{file.name} has {counted(file.width, 'column')}"
                    + (f", but {first.name} has {first.width}" if file is not first else "")
                )
        dtype = functools.reduce(np.promote_types, {file.dtype for file in self.files})
        self.sample = np.empty((0, first.width), dtype.newbyteorder("="))
        self._firsts = np.cumsum([0] + [file.height for file in self.files])
        self.shape = (int(self._firsts[-1]), first.width)

    def __repr__(self) -> str:
        return (
            f"<scan of {self.shape[0]:,} x {self.shape[1]} in {counted(len(self.files), 'file')}>"
        )

    def _file_of(self, row: int) -> int:
        return int(np.searchsorted(self._firsts, row, "right")) - 1

    def _runs(self, start: int, stop: int) -> list[tuple[Any, int, int]]:
        runs = []
        for number in range(self._file_of(start), self._file_of(stop - 1) + 1):
            top, bottom = self._firsts[number : number + 2].tolist()
            first = max(start, top)
            runs.append((self.files[number], first - top, min(stop, bottom) - first))
        return runs

    def cut(self, most_bytes: int) -> list[Any]:
        """Even runs, wherever the files end, so that many small files cost no more than one."""
        height, width = self.shape
        count = -(-height // max(1, most_bytes // (width * self.sample.itemsize)))
        step = -(-height // count)
        spans = [(start, min(height, start + step)) for start in range(0, height, step)]
        return [ArrayPiece(self._runs(a, b), b - a, self.sample) for a, b in spans]

    def place(self, row: int) -> str:
        number = self._file_of(row)
        return f"row {row - self._firsts[number]} of {self.files[number].name}"


def scan(path_or_glob: Any) -> Scan:
    """Rows on disk, which `fit` and `predict` read a run at a time.

    Give a file, a folder, a pattern such as "shards/*.npy", or a list of them. A folder's or a
    pattern's files are taken in natural order: part-2 comes before part-10.
    """
    return Scan([ArrayFile(path) for path in files_named(path_or_glob)])
