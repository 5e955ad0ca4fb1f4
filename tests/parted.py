"""Rows in chunks of the test's choosing, which estimators take as they take `scan`."""

from types import SimpleNamespace


class Chunks:
    def __init__(self, chunks):
        self.chunks, self.sample = [chunk for chunk in chunks if chunk.shape[0]], chunks[0][:0]
        self.reads = 0

    @classmethod
    def of(cls, rows, height):
        return cls([rows[first : first + height] for first in range(0, rows.shape[0], height)])

    def cut(self, most_bytes):
        return [self._piece(chunk) for chunk in self.chunks]

    def _piece(self, chunk):
        def read():
            self.reads += 1
            return chunk.copy()

        return SimpleNamespace(height=chunk.shape[0], read=read, check=lambda: None)

    def place(self, row):
        return f"row {row}"
