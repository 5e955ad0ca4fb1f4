"""A working copy of what was costly to parse. It has no name, so no killed job leaves one."""

import mmap
import os
import shutil
import tempfile
import threading
import weakref
from typing import Any

import numpy as np
import pyarrow as pa

from seedbed.core.errors import InputError
from seedbed.core.scratch import naming_the_folder, scratch_file, scratch_folder, write_all

Span = tuple[int, int]  #: an offset and a size


def _mapped(file: Any, offset: int, size: int) -> memoryview:
    skipped = offset % mmap.ALLOCATIONGRANULARITY
    size, offset = size + skipped, offset - skipped
    mapped = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ, offset=offset)
    return memoryview(mapped)[skipped:]


class SharedSpill:
    """A working copy as another process sees it."""

    def __init__(self, path: str) -> None:
        self._path = path

    def view(self, offset: int, size: int) -> memoryview:
        """Mapped until nothing refers to it."""
        try:
            with open(self._path, "rb") as file:
                return _mapped(file, offset, size)
        except FileNotFoundError, PermissionError:
            raise InputError(
                f"a worker cannot see the scan's working copy, {self._path}; keep the scan while "
                "it is in use, name in TMPDIR a folder that all the machines share, and run the "
                "workers as this user"
            ) from None

    def read_into(self, out: np.ndarray, offset: int, dtype: Any = None) -> None:
        """`dtype` is what the rows were kept in, if not that of `out`."""
        dtype = out.dtype if dtype is None else dtype
        row_bytes = out.shape[1] * dtype.itemsize
        step = max(1, (1 << 23) // row_bytes)  # a mapped page counts as memory too
        for at in range(0, len(out), step):
            rows = out[at : at + step]
            stored = self.view(offset + at * row_bytes, len(rows) * row_bytes)
            rows[:] = np.frombuffer(stored, dtype).reshape(rows.shape)

    def get(self, span: Span) -> dict[str, Any]:
        table = pa.ipc.open_stream(pa.py_buffer(self.view(*span))).read_all()
        return dict(zip(table.column_names, table.columns, strict=True))


class Spill(SharedSpill):
    def __init__(self) -> None:
        self._file = scratch_file()
        self._lock, self._path = threading.Lock(), ""
        weakref.finalize(self, self._file.close)

    def __reduce__(self) -> tuple[Any, ...]:
        """Other processes need a name, so the first to ask gets a copy with one."""
        with self._lock, naming_the_folder("a copy for the workers"):
            if not self._path:
                handle, path = tempfile.mkstemp(prefix="seedbed-", dir=scratch_folder())
                weakref.finalize(self, _remove, path, os.getpid())
                with open(handle, "wb") as named:
                    self._file.seek(0)
                    shutil.copyfileobj(self._file, named, 1 << 22)
                self._path = path
        return SharedSpill, (self._path,)

    def view(self, offset: int, size: int) -> memoryview:
        return _mapped(self._file, offset, size)

    def write(self, offset: int, data: Any, of: Any) -> None:
        """`of` names the file that is being copied."""
        with self._lock:
            self._file.seek(offset)
            write_all(self._file, data, f"a working copy of {of}")

    def append(self, data: Any, of: Any) -> int:
        """It gives the offset."""
        self.write(offset := os.fstat(self._file.fileno()).st_size, data, of)
        return offset

    def put(self, columns: dict[str, Any], of: Any) -> Span:
        table, what = pa.table(columns), f"a working copy of {of}"
        with (
            self._lock,
            naming_the_folder(what),
            open(self._file.fileno(), "wb", closefd=False) as file,
        ):
            offset = file.seek(0, os.SEEK_END)
            with pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
            return offset, file.tell() - offset


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:
        os.remove(path)
