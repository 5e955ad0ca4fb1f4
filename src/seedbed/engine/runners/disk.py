"""The runner for rows that are read from disk, a part at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from seedbed.core.threads import Threads
from seedbed.engine.parts import Call, Each, Piece, Source


def added(answers: Iterable[Sequence[Any]]) -> list[Any]:
    sums: list[Any] = []
    for answer in answers:
        sums = [a + b for a, b in zip(sums, answer, strict=True)] if sums else list(answer)
    return sums


class DiskPart:
    def __init__(self, read: Callable[[], Any], first: int, height: int, threads: Threads) -> None:
        self.rows, self.first, self.height, self.threads = read, first, height, threads
        self.spare_bytes = 256 * height

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
        return np.zeros(shape, dtype)


class DiskVisits:
    def __init__(self, subjects: list[Any]) -> None:
        self._subjects = subjects

    def ask(self, call: Call, *arguments: Any, each: Each | None = None) -> Iterator[Any]:
        for number in range(len(self._subjects)) if each is None else sorted(each):
            yield call(self._subjects[number], *arguments, *(() if each is None else each[number]))

    def add_up(self, call: Call, *arguments: Any) -> list[Any]:
        return added(self.ask(call, *arguments))

    def collect(
        self,
        call: Call,
        *arguments: Any,
        dtype: Any,
        width: int | None = None,
        each: Each | None = None,
    ) -> Any:
        answers = self.ask(call, *arguments, each=each)
        runs = [run for a in answers for run in ([a] if isinstance(a, np.ndarray) else a)]
        return np.concatenate(runs, dtype=dtype)

    change, change_and_add_up = ask, add_up

    def remake_by(self, make: Call, *arguments: Any, each: Each | None = None) -> None:
        """Keepers in this process are never lost."""


class DiskRunner(DiskVisits):
    def __init__(self, parts: list[DiskPart], sample: Any, place: Callable[[int], str]) -> None:
        super().__init__(parts)
        self.heights = np.array([part.height for part in parts], np.int64)
        self.sample, self.threads, self.place = sample, parts[0].threads, place

    spare_bytes = 1 << 30

    def keep(self, make: Call, *arguments: Any, each: Each | None = None) -> DiskVisits:
        return DiskVisits(list(self.ask(make, *arguments, each=each)))

    def mapped(self, call: Call, *arguments: Any) -> "DiskRunner":
        stored = list(self.ask(call, *arguments))
        parts = [
            DiskPart(lambda rows=rows: rows, part.first, part.height, self.threads)  # type: ignore[misc]
            for part, rows in zip(self._subjects, stored, strict=True)
        ]
        return DiskRunner(parts, stored[0][:0], self.place)


def on_disk(source: Source, threads: Threads, memory_limit: float) -> DiskRunner:
    pieces: list[Piece] = source.cut(int(memory_limit / 8))
    firsts = np.cumsum([0] + [piece.height for piece in pieces]).tolist()
    parts = [
        DiskPart(p.read, first, p.height, threads) for p, first in zip(pieces, firsts, strict=False)
    ]
    return DiskRunner(parts, source.sample, source.place)
