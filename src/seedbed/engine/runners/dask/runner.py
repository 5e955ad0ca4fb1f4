"""Visits to parts that live where Dask put them."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, islice
from typing import Any

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.scratch import naming_the_folder, scratch_folder
from seedbed.core.threads import Threads
from seedbed.engine.parts import Call, Each
from seedbed.engine.runners.dask.crews import ClusterCrew, Crew, LocalCrew
from seedbed.engine.runners.dask.host import Errand, Order, Reply, Seat, as_array, from_scratch
from seedbed.engine.runners.dask.partitions import (
    Partitions,
    computed,
    new_name,
    no_rows,
    of_collection,
    row_bytes,
    scheduler,
)
from seedbed.engine.runners.dask.totals import Total

#: Answers to `ask` that may wait to be read, and changes that are logged before a file is used.
MOST_BYTES = 64 << 20
_MOST_LOSSES = 4
#: A lazy result repeats at most this many orders each time that it is computed.
_MOST_REPEATED = 3


def _first_failure(replies: list[Reply]) -> tuple[float, Exception | None]:
    failures = {number: error for reply in replies for number, error in reply.failures.items()}
    return (min(failures), failures[min(failures)]) if failures else (np.inf, None)


def _unless_failed(replies: list[Reply]) -> list[Reply]:
    if error := _first_failure(replies)[1]:
        raise error
    return replies


def _added(replies: list[Reply]) -> list[Any]:
    totals = [Total() for _ in replies[0].totals]
    for reply in replies:
        for total, more in zip(totals, reply.totals, strict=True):
            total.merge(more)
    return [total.value() for total in totals]


class _Visits:
    _name: str | None = None

    @property
    def _runner(self) -> DaskRunner:
        raise NotImplementedError

    def _ready(self, homes: list[str], numbers: list[int]) -> bool:
        """See that these parts have their subjects. False if a host was lost meanwhile."""
        return True

    def _lasting(self, order: Order, size: int) -> Partitions:
        """Tasks that give the answers, `size` bytes in all, whatever becomes of the subjects."""
        return self._runner.tasks(self._runner.partitions, [order])

    def _visit(self, errand: Errand | None, numbers: list[int]) -> list[Reply]:
        """Visit each part once, wherever it has to be taken for that."""
        runner, replies, losses = self._runner, list[Reply](), 0
        with runner.lock:
            while losses < _MOST_LOSSES:
                homes, left = runner.crew.homes(), numbers
                if self._ready(homes, numbers):
                    more, left = runner.send(errand, homes, numbers) if errand else ([], [])
                    replies += more
                if not left:
                    return replies
                numbers, losses = left, losses + (left == numbers)
        raise InputError(
            f"{_MOST_LOSSES} workers in turn died on the same rows; they may have too little memory"
        )

    def _all(self, order: Order) -> list[int]:
        return sorted(order.each) if order.each is not None else [*range(len(self._runner.heights))]

    def ask(self, call: Call, *arguments: Any, each: Each | None = None) -> Iterator[Any]:
        return self._answers(Order.of(call, arguments, each))

    def _answers(self, order: Order) -> Iterator[Any]:
        numbers, answers = self._all(order), dict[int, bytes]()
        for place, number in enumerate(numbers):
            if number not in answers:
                # A host whose answers are still waiting here is not asked for more.
                homes = self._runner.crew.homes()
                ahead = {homes[n] for n in answers} - {homes[number]}
                wanted = [n for n in numbers[place:] if n not in answers and homes[n] not in ahead]
                errand = Errand(
                    order, "return", self._name, most_bytes=MOST_BYTES / len(set(homes))
                )
                replies = self._visit(errand, wanted)
                for reply in replies:
                    answers |= reply.answers
                if number not in answers:
                    _unless_failed(replies)
            yield pickle.loads(answers.pop(number))

    def add_up(self, call: Call, *arguments: Any) -> list[Any]:
        errand = Errand(Order.of(call, arguments), "add", self._name)
        return _added(_unless_failed(self._visit(errand, self._all(errand.order))))

    def collect(
        self,
        call: Call,
        *arguments: Any,
        dtype: Any,
        width: int | None = None,
        each: Each | None = None,
    ) -> Any:
        size = int(self._runner.heights.sum()) * (width or 1) * np.dtype(dtype).itemsize
        order = Order.of(as_array, (call, dtype, *arguments), each)
        return self._lasting(order, size).as_array(dtype, width)


class DaskKeepers(_Visits):
    _name: str

    def __init__(self, runner: DaskRunner, make: Order) -> None:
        self._parts, self._name = runner, new_name("keepers")
        self._make = make
        self._each: Each | None = None
        #: The changes since `_make`.
        self._log = tempfile.SpooledTemporaryFile(MOST_BYTES, dir=scratch_folder())  # noqa: SIM115
        #: The host that has each part's keeper, as the log describes it.
        self._made_at = [""] * len(runner.heights)
        weakref.finalize(self, self._log.close)
        weakref.finalize(self, runner.crew.drop, self._name).atexit = False
        self._visit(None, [*range(len(runner.heights))])

    @property
    def _runner(self) -> DaskRunner:
        return self._parts

    def _orders(self) -> Iterator[Order]:
        yield self._make
        end = self._log.seek(0, 2)
        self._log.seek(0)
        while self._log.tell() < end:
            yield pickle.load(self._log)

    def _lasting(self, order: Order, size: int) -> Partitions:
        runner, numbers = self._parts, self._all(order)
        if len(orders := list(islice(self._orders(), _MOST_REPEATED + 1))) <= _MOST_REPEATED:
            return runner.tasks(runner.partitions, [*orders, order])
        # The changes may amount to a whole fit, so the answers are taken while they are at hand.
        if not isinstance(runner.crew, ClusterCrew) or size <= self._log.seek(0, 2):
            return runner.partitions.holding(self._answers(order))
        name = new_name("answer")
        try:
            _unless_failed(self._visit(Errand(order, "keep", self._name, name), numbers))
            return runner.crew.hand_over(name, [*self._orders(), order])
        finally:
            runner.crew.drop(name)

    def _ready(self, homes: list[str], numbers: list[int]) -> bool:
        if not (missing := [n for n in numbers if homes[n] != self._made_at[n]]):
            return True
        for step, order in enumerate(self._orders()):
            errand = (
                Errand(order, "forget", self._name)
                if step
                else Errand(order, "keep", None, self._name)
            )
            replies, lost = self._parts.send(errand, homes, order.among(missing))
            _unless_failed(replies)
            if lost:
                return False
        for number in missing:
            self._made_at[number] = homes[number]
        return True

    def _change(self, order: Order, outcome: str) -> list[Reply]:
        try:
            replies = _unless_failed(
                self._visit(Errand(order, outcome, self._name), self._all(order))
            )
            self._log.seek(0, 2)
            with naming_the_folder():
                pickle.dump(order, self._log)
                self._log.flush()
        except BaseException:
            self._made_at = [""] * len(self._made_at)  # only some may have made the change
            raise
        return replies

    def change(self, call: Call, *arguments: Any, each: Each | None = None) -> Iterator[Any]:
        replies = self._change(Order.of(call, arguments, each), "return")
        answers = sorted(answer for reply in replies for answer in reply.answers.items())
        return (pickle.loads(answer) for _, answer in answers)

    def change_and_add_up(self, call: Call, *arguments: Any) -> list[Any]:
        return _added(self._change(Order.of(call, arguments), "add"))

    def remake_by(self, make: Call, *arguments: Any, each: Each | None = None) -> None:
        # The same weights come with every iteration, and are as long as the rows.
        if each is not None and each is self._each:
            self._make = Order.of(make, arguments)._replace(each=self._make.each)
        else:
            self._make, self._each = Order.of(make, arguments, each), each
        self._log.seek(0)
        self._log.truncate()


class DaskRunner(_Visits):
    """Nothing is computed before the first visit, so `collect` alone stays lazy."""

    def __init__(self, partitions: Partitions, threads: Threads, memory_limit: float) -> None:
        self.partitions, self._memory_limit, self._get = partitions, memory_limit, scheduler()
        self.heights = np.array(partitions.heights, np.int64)
        self.sample, self.threads, self.place = partitions.sample, threads, partitions.place
        self.spare_bytes = int(min(memory_limit, 2**62) / 3)
        owner = getattr(self._get, "__self__", None)
        self._client = owner if hasattr(owner, "who_has") else None
        self.lock = threading.RLock()
        self._crew: Crew | None = None

    @property
    def _runner(self) -> DaskRunner:
        return self

    def _seats(self, partitions: Partitions) -> list[Seat]:
        heights, spare = partitions.heights, row_bytes(self.sample) // 2 + 64
        if not self._client:
            spare = int(min(spare, self._memory_limit / 4 / sum(heights)))
        firsts, width = accumulate(heights, initial=0), self.sample.shape[1]
        return [
            Seat(key, first, height, width, spare * height)
            for key, first, height in zip(partitions.keys, firsts, heights, strict=False)
        ]

    def _hire(self, partitions: Partitions) -> Crew:
        if self._client:
            return ClusterCrew(partitions, self._seats(partitions), self._client)
        fit = int(self.heights.sum()) * row_bytes(self.sample) <= self._memory_limit / 2
        return LocalCrew(partitions, self._seats(partitions), self._get, self.threads, fit)

    @property
    def crew(self) -> Crew:
        with self.lock:
            self._crew = self._crew or self._hire(self.partitions)
            return self._crew

    def send(
        self, errand: Errand, homes: list[str], numbers: list[int]
    ) -> tuple[list[Reply], list[int]]:
        """The replies, and the parts whose hosts were lost."""
        shares: dict[str, list[int]] = {}
        for number in numbers:
            shares.setdefault(homes[number], []).append(number)
        replies = self.crew.send(errand, shares)
        lost = [
            n for share, r in zip(shares.values(), replies, strict=True) if not r for n in share
        ]
        return [reply for reply in replies if reply], sorted(lost)

    def tasks(self, partitions: Partitions, orders: list[Order]) -> Partitions:
        seats = enumerate(self._seats(partitions))
        calls = [
            partial(from_scratch, seat, number, [o.only(o.among([number])) for o in orders])
            for number, seat in seats
        ]
        return partitions.each_part("answer", calls)

    def keep(self, make: Call, *arguments: Any, each: Each | None = None) -> DaskKeepers:
        return DaskKeepers(self, Order.of(make, arguments, each))

    def mapped(self, call: Call, *arguments: Any) -> DaskRunner:
        orders = [Order.of(call, arguments)]
        lazy = self.tasks(self.partitions, orders)
        quick = self.tasks(self._crew.held(), orders) if self._crew else lazy
        heads = quick.each_part("sample", [no_rows] * len(self.heights))
        sample = computed(self._get, heads.graph, heads.keys[0])
        runner = DaskRunner(lazy._replace(sample=sample), self.threads, self._memory_limit)
        if self._crew:
            runner._crew = runner._hire(quick)
        return runner


def on_dask(X: Any, threads: Threads, memory_limit: float) -> DaskRunner:
    """`X` is a Dask array or data frame, or what `of_source` gave."""
    return DaskRunner(X if isinstance(X, Partitions) else of_collection(X), threads, memory_limit)
