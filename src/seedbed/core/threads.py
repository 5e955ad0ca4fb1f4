"""Running kernels, which release the GIL, on a shared set of helper threads."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from numbers import Integral
from queue import SimpleQueue
from typing import Any

from seedbed.core.errors import InputError

#: Work is estimated in processor cycles. A thread is not worth less than this.
WORTH_SHARING = 60_000
MOST_THREADS = 256
#: Python tasks must be this many times larger, since their helpers have to be woken.
_WAKING = 5
_CYCLES_PER_PIECE = 1_000_000
#: No call into a kernel runs much longer than this, so that Ctrl-C is noticed.
LONGEST_CALL = 200_000_000


class _Helpers:
    """Threads that last. An executor's futures would cost more than a small pass does."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.jobs: SimpleQueue[tuple[Any, Callable[[], None]]] = SimpleQueue()
        self.threads: list[threading.Thread] = []
        self.busy = threading.local()

    def offer(self, job: Callable[[], None], count: int, least_threads: int = 0) -> list[Any]:
        """Offer a job to `count` helpers. Taking a returned lock waits for one or withdraws it."""
        while len(self.threads) < max(count, least_threads):
            self.threads.append(thread := threading.Thread(target=self._serve, daemon=True))
            thread.start()
        claims = [threading.Lock() for _ in range(count)]
        for claim in claims:
            self.jobs.put((claim, job))
        return claims

    def _serve(self) -> None:
        self.busy.now = True
        while True:
            claim, job = self.jobs.get()
            if claim.acquire(blocking=False):
                job()
                claim.release()
            del job  # an idle helper must not keep the data alive


helpers = _Helpers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=helpers.reset)


@functools.cache
def available_cores() -> int:
    """Cores this process may use, within container quotas and OMP_NUM_THREADS."""
    from joblib import cpu_count

    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cpu_count(), int(limit)) or 1 if limit.isdigit() else cpu_count()


class Threads:
    """Shares out work. Answers come back in order, whoever computed them."""

    def __init__(self, n_jobs: int | None = None) -> None:
        if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs):
            raise InputError(f"n_jobs must be a whole number other than 0, or None; got {n_jobs!r}")
        if n_jobs is None or n_jobs < 0:
            n_jobs = max(1, available_cores() + 1 + (n_jobs or -1))
        self.count = min(n_jobs, MOST_THREADS)

    def usable(self, cycles: float) -> int:
        """How many threads a job of this size gets. Work that is already shared gets one."""
        if cycles < WORTH_SHARING or getattr(helpers.busy, "now", False):
            return 1
        return int(min(self.count, 1 + cycles / WORTH_SHARING))

    def over_rows[T](
        self, task: Callable[[int, int], T], height: int, grain: int, cycles: float
    ) -> list[T]:
        """Call `task(begin, end)` on runs of rows that start at multiples of `grain`."""
        threads = self.usable(cycles / _WAKING)
        if threads == 1 and cycles < LONGEST_CALL:
            return [task(0, height)]
        rounds = max(min(4, cycles // (threads * _CYCLES_PER_PIECE)), cycles // LONGEST_CALL, 1)
        size = -(-height // (grain * threads * int(rounds))) * grain
        runs = [(begin, min(begin + size, height)) for begin in range(0, height, size)]
        return self.map(task, runs, threads)

    def map[T](
        self, task: Callable[..., T], calls: Sequence[tuple[Any, ...]], threads: int
    ) -> list[T]:
        """Call `task(*arguments)` for each entry of `calls`, on up to `threads` threads."""
        if threads == 1 or len(calls) == 1:
            return [task(*arguments) for arguments in calls]
        waiting = deque(enumerate(calls))
        answers: list[Any] = [None] * len(calls)
        failures: list[BaseException] = []
        tasks = [task]

        def drain() -> None:
            try:
                while not failures:
                    try:
                        place, arguments = waiting.popleft()
                    except IndexError:
                        return
                    answers[place] = tasks[0](*arguments)
            except BaseException as failure:
                failures.append(failure)

        claims = helpers.offer(drain, min(threads, len(calls)) - 1)
        helpers.busy.now = True
        try:
            drain()
        finally:
            helpers.busy.now = False
            waiting.clear()
            for claim in claims:
                claim.acquire()
        if failures:
            raise failures[0]
        # A withdrawn offer stays queued while its helper is busy, and must keep no data alive.
        found = answers.copy()
        tasks.clear()
        answers.clear()
        return found
