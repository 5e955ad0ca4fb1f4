"""The runner for rows that are read from disk, a part at a time.

Of the memory limit, a half keeps rows and per-row state between passes, a third is the algorithm's,
and the rest is for the part in hand and the one being read.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
from scipy import sparse

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.engine.parts import Call, Each, Source
from seedbed.engine.runners.room import Room, size_of

_KEPT, _SPARE, _PART = 1 / 2, 1 / 3, 1 / 16
_LARGEST_PART, _MOST_PARTS = 256 << 20, 100_000
#: For each row: what a call may use while it lasts, and the bounds that a keeper is given room for.
_PASSING_BYTES, _BOUND_BYTES = 128, 256


def added(answers: Iterable[Sequence[Any]]) -> list[Any]:
    sums: list[Any] = []
    for count, answer in enumerate(answers):
        sums = sums if count else list(answer)
        for place, term in enumerate(answer if count else ()):
            if count == 1 or isinstance(term, np.ndarray):  # it is not ours, or its dtype may widen
                sums[place] = sums[place] + term
            else:
                sums[place] += term
    return sums


class DiskPart:
    def __init__(
        self,
        read: Callable[[], Any],
        check: Callable[[], None],
        first: int,
        height: int,
        threads: Threads,
        room: Room,
        share: float,
    ) -> None:
        self._read, self.check, self._room, self._share = read, check, room, share
        self.first, self.height, self.threads, self.zeros = first, height, threads, room.zeros
        self._coming: Future[Any] | None = None
        self._size, self._kept = 0, False
        #: Set for each visit: what to do when the rows are first asked for.
        self.on_reading: Callable[[], None] | None = None

    @property
    def spare_bytes(self) -> int:
        """More than the least only if that much would stay in memory beside all the rows."""
        left = self._room.allowance * self._share - self._size - 64 * self.height
        return int(max(_BOUND_BYTES * self.height, min(left, 1 << 40)))

    def start_reading(self) -> None:
        self._coming = self._coming or self._room.reader.submit(self._read)

    def rows(self) -> Any:
        coming, then, self.on_reading = self._coming, self.on_reading, None
        if coming is None:
            coming = Future()
            coming.set_result(self._read())
            self._coming = coming
        rows = coming.result()
        self._size = self._size or size_of(rows)
        if then:
            then()
        return rows

    def rest(self, keep: bool) -> None:
        """After a visit: keep the rows if they will be wanted again and there is room."""
        self.on_reading, coming = None, self._coming
        if not self._kept and coming is not None:
            arrived = self._size and coming.done() and not coming.exception()
            self._kept = bool(keep and arrived and self._room.claim(self._size, "rows"))
            self._coming = coming if self._kept else None

    def drop(self) -> None:
        self._room.release(self._size * self._kept, "rows")
        self._coming, self._kept = None, False


class DiskVisits:
    """`keep` is False for rows that are already in the room, and so cost nothing to read."""

    def __init__(self, subjects: list[Any], parts: list[DiskPart], room: Room, keep: bool) -> None:
        self._subjects, self._parts, self._room, self._keep = subjects, parts, room, keep
        #: Calls that did without a part's rows last time, and so are not read ahead for.
        self._unread: set[tuple[Any, int]] = set()

    def _visit(self, call: Call, arguments: Any, each: Each | None, keep: bool) -> Iterator[Any]:
        """A part's rows stay until the next answer is asked for, as a generator needs them."""
        numbers = list(range(len(self._parts))) if each is None else sorted(each)
        name, parts = getattr(call, "__qualname__", None), self._parts
        for place, number in enumerate(numbers):
            part, later = parts[number], numbers[place + 1 : place + 2]
            ahead = [parts[n] for n in later if self._keep and (name, n) not in self._unread]

            def on_reading(number: int = number, ahead: list[DiskPart] = ahead) -> None:
                self._unread.discard((name, number))
                for following in ahead:
                    following.start_reading()

            self._unread.add((name, number))
            part.on_reading = on_reading
            try:
                part.check()
                yield call(self._subjects[number], *arguments, *(each[number] if each else ()))
            except BaseException:
                for following in ahead:
                    following.rest(False)
                raise
            finally:
                part.rest(keep)
                self._room.rest()

    def ask(self, call: Call, *arguments: Any, each: Each | None = None) -> Iterator[Any]:
        return self._visit(call, arguments, each, self._keep)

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
        answers = self._visit(call, arguments, each, keep=False)
        runs = (run for a in answers for run in ([a] if isinstance(a, np.ndarray) else a))
        height = self._parts[-1].first + self._parts[-1].height
        return self._room.joined(runs, (height,) if width is None else (height, width), dtype)

    change, change_and_add_up = ask, add_up

    def remake_by(self, make: Call, *arguments: Any, each: Each | None = None) -> None:
        """Keepers in this process are never lost."""


class DiskRunner(DiskVisits):
    """`pieces` are each part's height, and ways to read and to check it."""

    def __init__(
        self,
        pieces: Sequence[tuple[int, Callable[[], Any], Callable[[], None]]],
        sample: Any,
        place: Callable[[int], str],
        threads: Threads,
        room: Room,
        keep: bool,
    ) -> None:
        self.heights = np.array([piece[0] for piece in pieces], np.int64)
        *firsts, whole = np.append(0, self.heights.cumsum()).tolist()
        parts = [
            DiskPart(read, check, first, height, threads, room, height / whole)
            for (height, read, check), first in zip(pieces, firsts, strict=True)
        ]
        super().__init__(parts, parts, room, keep)
        self.sample, self.place, self.threads = sample, place, threads
        self.spare_bytes = int(min(room.allowance * _SPARE / _KEPT, 1 << 60))

    def keep(self, make: Call, *arguments: Any, each: Each | None = None) -> DiskVisits:
        keepers = list(self.ask(make, *arguments, each=each))
        return DiskVisits(keepers, self._parts, self._room, self._keep)

    def mapped(self, call: Call, *arguments: Any) -> DiskRunner:
        pieces, sample = [], None
        for rows, part in zip(self._visit(call, arguments, None, False), self._parts, strict=True):
            part.drop()  # the new rows have more use for its room
            sample = rows[:0].copy() if sample is None else sample
            pieces.append((part.height, self._room.store(rows), part.check))
        return DiskRunner(pieces, sample, self.place, self.threads, self._room, keep=False)


def on_disk(source: Source, threads: Threads, memory_limit: float) -> DiskRunner:
    sample = source.sample
    height = sum(piece.height for piece in source.cut(1 << 60))
    cell_bytes = sample.itemsize if isinstance(sample, np.ndarray) else 8
    row_bytes = 64 if sparse.issparse(sample) else max(1, sample.shape[1]) * cell_bytes
    most_bytes = min(memory_limit * _PART, _LARGEST_PART)
    if height * (row_bytes + _PASSING_BYTES) > _MOST_PARTS * memory_limit * _PART:
        least = height * (row_bytes + _PASSING_BYTES) / (_MOST_PARTS * _PART)
        raise InputError(
            f"memory_limit is {memory_limit:,.0f} bytes, and these rows need {least + 1:,.0f}"
        )
    pieces = source.cut(1 + int(most_bytes * row_bytes / (row_bytes + _PASSING_BYTES)))
    allowance = min(memory_limit, 2.0**62) * _KEPT
    room = Room(allowance, allowance - min(allowance / 2, height * (64 + _BOUND_BYTES)))
    reads = [(piece.height, piece.read, piece.check) for piece in pieces]
    return DiskRunner(reads, sample, source.place, threads, room, keep=True)
