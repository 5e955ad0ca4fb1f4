"""The side of the runner that is with the rows."""

import pickle
import traceback
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.engine.parts import Call
from seedbed.engine.runners.dask.totals import Total


class Lost(Exception):
    """A worker has gone, or no longer has rows that it had."""


class Seat(NamedTuple):
    """What is known of a part without its rows."""

    key: Hashable
    first: int
    height: int
    width: int
    spare_bytes: int


class DaskPart:
    def __init__(self, seat: Seat, fetch: Callable[[Hashable], Any], threads: Threads) -> None:
        self._seat, self._fetch, self.threads = seat, fetch, threads
        self.first, self.height, self.spare_bytes = seat.first, seat.height, seat.spare_bytes

    def rows(self) -> Any:
        rows, expected = self._fetch(self._seat.key), (self.height, self._seat.width)
        if rows.shape != expected:
            raise InputError(
                f"the partition that starts at row {self.first} has shape {rows.shape}, "
                f"where {expected} was expected"
            )
        return rows

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
        return np.zeros(shape, dtype)


class Order(NamedTuple):
    """A call, pickled as it is given because the algorithm goes on to overwrite its arrays."""

    common: bytes
    each: dict[int, bytes] | None = None

    @classmethod
    def of(cls, call: Call, arguments: tuple[Any, ...], each: Any = None) -> Order:
        own = None if each is None else {int(n): cloudpickle.dumps(each[n]) for n in each}
        return cls(cloudpickle.dumps((call, arguments)), own)

    def among(self, numbers: Iterable[int]) -> list[int]:
        return [number for number in numbers if self.each is None or number in self.each]

    def only(self, numbers: list[int]) -> Order:
        return self if self.each is None else Order(self.common, {n: self.each[n] for n in numbers})

    def opened(self) -> Callable[[Any, int], Any]:
        """A function of a subject and its number."""
        call, arguments = pickle.loads(self.common)
        return lambda subject, number: call(
            subject, *arguments, *(() if self.each is None else pickle.loads(self.each[number]))
        )


class Errand(NamedTuple):
    """An order, and what to do with its answers."""

    order: Order
    outcome: str  #: "keep", "return", "add" or "forget"
    keepers: str | None = None  #: the name of those to call, if not the parts themselves
    kept_as: str = ""
    most_bytes: float = np.inf  #: parts are left for later once the answers pass this


class Reply(NamedTuple):
    answers: dict[int, bytes]
    totals: list[Total]
    failures: dict[int, Exception]


def _failure(error: Exception) -> Exception:
    """The error in a form that can travel, with the worker's traceback if it is unexpected."""
    note = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(repr(error))
    if not isinstance(error, InputError):
        error.add_note(note)
    return error


class Host:
    """One worker's parts and keepers. Keepers never leave it, so they may hold addresses."""

    def __init__(self, fetch: Callable[[Hashable], Any], threads: Threads) -> None:
        self._fetch, self._threads = fetch, threads
        self._parts: dict[int, DaskPart] = {}
        self._keepers: dict[str, dict[int, Any]] = {}

    def kept(self, name: str) -> dict[int, Any]:
        return self._keepers.get(name, {})

    def drop(self, keepers: str) -> None:
        self._keepers.pop(keepers, None)

    def run(self, errand: Errand, numbers: list[int], new_seats: dict[int, Seat]) -> Reply:
        for number, seat in new_seats.items():
            self._parts[number] = DaskPart(seat, self._fetch, self._threads)
        subjects = self._keepers.get(errand.keepers, {}) if errand.keepers else self._parts
        call, reply, size = errand.order.opened(), Reply({}, [], {}), 0

        def visit(number: int) -> Any:
            try:
                return call(subjects[number], number)
            except Lost:
                raise
            except Exception as error:
                reply.failures[number] = _failure(error)

        # A part to each thread while there are enough; the last few each get all the threads.
        count, waiting = self._threads.count, numbers
        while waiting and not reply.failures and size <= errand.most_bytes:
            at_once = min(len(waiting) // count, 4) * count or 1
            batch, waiting = waiting[:at_once], waiting[at_once:]
            answers = self._threads.map(visit, [(number,) for number in batch], count)
            for number, answer in zip(batch, answers, strict=True):
                if number in reply.failures:
                    break
                if errand.outcome == "keep":
                    self._keepers.setdefault(errand.kept_as, {})[number] = answer
                elif errand.outcome == "add":
                    reply.totals.extend(Total() for _ in answer[len(reply.totals) :])
                    for total, term in zip(reply.totals, answer, strict=True):
                        total.add(term, number)
                elif errand.outcome == "return":
                    reply.answers[number] = cloudpickle.dumps(answer)
                    size += len(reply.answers[number])
        return reply


def _same(rows: Any, key: Hashable) -> Any:
    return rows


def from_scratch(seat: Seat, number: int, orders: list[Order], rows: Any) -> Any:
    """An ordinary task: the last order's answer, after the others have made a keeper for it."""
    subject = DaskPart(seat, partial(_same, rows), Threads(1))
    if len(orders) > 1:
        subject = orders[0].opened()(subject, number)
    for order in orders[1:-1]:
        if order.among([number]):
            order.opened()(subject, number)
    return orders[-1].opened()(subject, number)


def as_array(subject: Any, call: Call, dtype: Any, *arguments: Any) -> np.ndarray:
    answer = call(subject, *arguments)
    runs = list(answer) if isinstance(answer, Iterator) else [answer]
    return np.concatenate(runs, dtype=dtype, casting="unsafe")
