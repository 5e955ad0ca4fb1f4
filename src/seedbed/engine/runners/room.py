"""Where the disk runner keeps things: in memory while its allowance lasts, and then in files."""

import math
import mmap
import pickle
import threading
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO, Any

import numpy as np
from scipy import sparse

from seedbed.core.scratch import naming_the_folder, scratch_file, write_all

#: Arrays share files of this size, since each map holds a file descriptor.
_FILE_BYTES = 256 << 20
_ZEROS = memoryview(bytes(1 << 20))


def size_of(rows: Any) -> int:
    if sparse.issparse(rows):
        return rows.data.nbytes + rows.indices.nbytes + rows.indptr.nbytes
    if isinstance(rows, np.ndarray):
        return rows.nbytes
    others = rows.select_dtypes(exclude="number")  # pandas measures a column at a time
    numbers = len(rows) * (rows.shape[1] - others.shape[1])
    return 8 * numbers + int(others.memory_usage(deep=True).sum())


def give_back_pages(mapped: mmap.mmap) -> None:
    """Take a shared map's pages out of this process. The file keeps what they hold."""
    if hasattr(mapped, "madvise"):  # Windows trims them by itself
        mapped.madvise(mmap.MADV_DONTNEED)


class _Shelf:
    """A mapped file. Space is written before it is handed out, or a full disk would kill us."""

    def __init__(self, size: int) -> None:
        self._file: IO[bytes] = scratch_file()
        weakref.finalize(self, self._file.close)
        with naming_the_folder():
            self._file.truncate(size)
            self.mapped = mmap.mmap(self._file.fileno(), size)
        self.used = 0

    def put(self, size: int, runs: Iterable[memoryview]) -> np.ndarray:
        start = self.used
        self._file.seek(start)
        for run in runs:
            write_all(self._file, run)
        self.used += -(-size // 64) * 64
        return np.frombuffer(self.mapped, np.uint8, size, start)


def _release(used: dict[str, int], lock: Any, size: int, kind: str) -> None:
    with lock:
        used[kind] -= size


class Room:
    """`for_rows` of the `allowance` may hold rows, and the rest is saved for state."""

    def __init__(self, allowance: float, for_rows: float) -> None:
        self.allowance, self.for_rows = allowance, for_rows
        self.reader = ThreadPoolExecutor(1)  # its thread ends when this is dropped
        self._used = {"rows": 0, "state": 0}
        self._lock = threading.RLock()  # finalizers can run inside it
        # Not a method, or a result would keep this room's thread and files for as long as it lasts.
        self.release = partial(_release, self._used, self._lock)
        self._shelf: _Shelf | None = None
        self._maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()

    def claim(self, size: int, kind: str) -> bool:
        with self._lock:
            fits = self._used["rows"] + self._used["state"] + size <= self.allowance
            fits &= kind != "rows" or self._used["rows"] + size <= self.for_rows
            self._used[kind] += size * fits
            return fits

    def _shelve(self, size: int, runs: Iterable[memoryview]) -> np.ndarray:
        with self._lock:
            if self._shelf is None or self._shelf.used + size > len(self._shelf.mapped):
                self._shelf = _Shelf(max(size, _FILE_BYTES))
                self._maps.add(self._shelf.mapped)
            return self._shelf.put(size, runs)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if not size or self.claim(size, "state"):
            array = np.zeros(shape, dtype)
            weakref.finalize(array, self.release, size, "state")
            return array
        runs = (_ZEROS[: size - done] for done in range(0, size, len(_ZEROS)))
        return self._shelve(size, runs).view(dtype).reshape(shape)

    def store(self, rows: Any) -> Callable[[], Any]:
        """A way to get these rows again."""
        if self.claim(size := size_of(rows), "rows"):
            weakref.finalize(fetch := lambda: rows, self.release, size, "rows")
            return fetch
        buffers: list[pickle.PickleBuffer] = []
        frame = memoryview(pickle.dumps(rows, 5, buffer_callback=buffers.append))
        kept = [self._shelve(len(run), [run]) for run in (frame, *(b.raw() for b in buffers))]
        return lambda: pickle.loads(kept[0].data, buffers=kept[1:])

    def joined(self, runs: Iterable[Any], shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """The runs as one array. In a file, its pages take memory only as they are read."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size and not self.claim(size, "state"):
            written = (np.ascontiguousarray(run, dtype).reshape(-1).view("u1").data for run in runs)
            return _Shelf(size).put(size, written).view(dtype).reshape(shape)
        whole, filled = np.empty(shape, dtype), 0
        weakref.finalize(whole, self.release, size, "state")
        for run in runs:
            whole[filled : filled + len(run)] = run
            filled += len(run)
        return whole

    def rest(self) -> None:
        with self._lock:
            for mapped in list(self._maps):
                give_back_pages(mapped)
