"""A working copy of what was costly to parse. It has no name, so it goes when the process does."""

import mmap
import tempfile
import threading
import weakref
from typing import Any

import pyarrow as pa

from seedbed.core.errors import InputError

Span = tuple[int, int]  #: an offset and a size


class Spill:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._lock, self._end = threading.Lock(), 0
        weakref.finalize(self, self._file.close)

    def write(self, offset: int, data: Any, of: Any) -> None:
        """`of` names the file that is being copied."""
        left = memoryview(data).cast("B")
        try:
            with self._lock:
                self._file.seek(offset)
                while left:
                    left = left[self._file.write(left) :]
        except OSError as error:
            raise InputError(
                f"cannot keep a working copy of {of} in {tempfile.gettempdir()}: "
                f"{error.strerror}; name another folder in TMPDIR"
            ) from None

    def view(self, offset: int, size: int) -> memoryview:
        """Mapped until nothing refers to it."""
        skipped = offset % mmap.ALLOCATIONGRANULARITY
        size, offset = size + skipped, offset - skipped
        mapped = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ, offset=offset)
        return memoryview(mapped)[skipped:]

    def put(self, columns: dict[str, Any], of: Any) -> Span:
        table, sink = pa.table(columns), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        offset, data = self._end, sink.getvalue()
        self._end += -(-data.size // 64) * 64
        self.write(offset, data, of)
        return offset, data.size

    def get(self, span: Span) -> dict[str, Any]:
        table = pa.ipc.open_stream(pa.py_buffer(self.view(*span))).read_all()
        return dict(zip(table.column_names, table.columns, strict=True))
