"""What all scans share: rows numbered through a series of stores, and cut into even pieces."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.wording import counted
from seedbed.tables.reading import Source
from seedbed.tables.scanned.paths import Watched

#: Files are parsed, and copies written, in blocks of about this size.
BLOCK_BYTES = 1 << 22
Run = tuple[Any, int, int]  #: a store, a first row in it, and a number of rows


@dataclass
class Piece:
    height: int
    read: Callable[[], Any]
    files: list[Watched]

    def check(self) -> None:
        for file in self.files:
            file.check()


class Scan(ABC):
    """Rows on disk. See `scan`."""

    sample: Any
    notes: list[str]  #: what was assumed
    _row_bytes: int

    def __init__(self, files: list[Watched], stores: list[Any]) -> None:
        self.files, self._stores = files, [store for store in stores if store.height]
        if not self._stores:
            others = f" or the {counted(len(files) - 1, 'file')} after it" if files[1:] else ""
            raise InputError(f"there are no rows in {files[0].name}{others}")
        self._firsts = np.cumsum([0] + [store.height for store in self._stores])

    @property
    def shape(self) -> tuple[int, int]:
        return int(self._firsts[-1]), self.sample.shape[1]

    def __repr__(self) -> str:
        height, width = self.shape
        return f"<scan of {height:,} x {width} in {counted(len(self.files), 'file')}>"

    def cut(self, most_bytes: float) -> list[Any]:
        """Even runs, wherever the files end, so that many small files cost no more than one."""
        height = self.shape[0]
        count = -(-height // int(max(1, min(height, most_bytes / self._row_bytes))))
        step = -(-height // count)
        return [self._piece(self._runs(a, min(height, a + step))) for a in range(0, height, step)]

    def whole(self) -> Any:
        """All the rows, in memory."""
        return self.cut(np.inf)[0].read()

    def _runs(self, start: int, stop: int) -> list[Run]:
        first, last = np.searchsorted(self._firsts, [start, stop - 1], "right") - 1
        runs = []
        for number in range(first, last + 1):
            top, bottom = self._firsts[number : number + 2].tolist()
            begin = max(start, top)
            runs.append((self._stores[number], begin - top, min(stop, bottom) - begin))
        return runs

    @abstractmethod
    def _piece(self, runs: list[Run]) -> Piece: ...

    @abstractmethod
    def place(self, row: int) -> str: ...

    @abstractmethod
    def blocks(self) -> Iterator[Source]:
        """Every row and column as it was written, for a copy with columns added."""


class Selection:
    """Some of a scan's rows."""

    def __init__(self, scan: Scan, rows: np.ndarray) -> None:
        """`rows` rise."""
        self._scan, self._chosen = scan, np.zeros(scan.shape[0], bool)
        self._chosen[rows] = True
        self.sample, self.files = scan.sample, scan.files

    def cut(self, most_bytes: float) -> list[Any]:
        pieces = self._scan.cut(most_bytes)
        masks = np.split(self._chosen, np.cumsum([piece.height for piece in pieces]))
        return [
            Piece(int(mask.sum()), functools.partial(_some, piece.read, mask), piece.files)
            for piece, mask in zip(pieces, masks, strict=False)
            if mask.any()
        ]

    def place(self, row: int) -> str:
        return self._scan.place(int(np.flatnonzero(self._chosen)[row]))


def _some(read: Callable[[], Any], mask: np.ndarray) -> Any:
    return read()[mask]
