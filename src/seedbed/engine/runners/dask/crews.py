"""Who holds the parts: the workers of a cluster, or this process."""

import asyncio
import contextlib
import pickle
import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Protocol

import cloudpickle

from seedbed.core.threads import Threads
from seedbed.engine.runners.dask.host import Errand, Host, Lost, Order, Reply, Seat, from_scratch
from seedbed.engine.runners.dask.partitions import Partitions, computed, new_name

#: A worker with this many times its share of the rows hands some over.
_OVERLOADED = 1.2
#: Work stealing can take a move back to the idle worker that it came from.
_MOST_MOVES = 8
SECONDS_BETWEEN_ROLL_CALLS = 5


class Crew(Protocol):
    def homes(self) -> list[str]:
        """The name of each part's host, once all have one. A lost name is never used again."""

    def send(self, errand: Errand, shares: dict[str, list[int]]) -> list[Reply | None]:
        """Have each host visit its share of the parts. None stands for a host that was lost."""

    def drop(self, keepers: str) -> None: ...

    def held(self) -> Partitions:
        """Tasks that give the rows without computing them again."""


class LocalCrew:
    """For Dask's own threads. Rows that do not fit are computed again for each visit."""

    def __init__(
        self, partitions: Partitions, seats: list[Seat], get: Any, threads: Threads, fit: bool
    ) -> None:
        graph, keys = partitions.graph, partitions.keys
        fetch: Callable[[Hashable], Any] = partial(computed, get, graph)
        self._held = partitions
        if fit:
            stored = dict(zip(keys, get(graph, keys), strict=True))
            fetch, self._held = stored.__getitem__, partitions.holding(stored[key] for key in keys)
        self._host, self._seats = Host(fetch, threads), seats

    def drop(self, keepers: str) -> None:
        self._host.drop(keepers)

    def held(self) -> Partitions:
        return self._held

    def homes(self) -> list[str]:
        return ["here"] * len(self._seats)

    def send(self, errand: Errand, shares: dict[str, list[int]]) -> list[Reply | None]:
        return [
            self._host.run(errand, numbers, {number: self._seats[number] for number in numbers})
            for numbers in shares.values()
        ]


async def _stored(worker: Any, key: Hashable) -> Any:
    if key not in worker.data:
        raise Lost
    return worker.data[key]


def _fetch(worker: Any, key: Hashable) -> Any:
    # Rows stay in the worker's own store, which may spill them and belongs to its event loop.
    return asyncio.run_coroutine_threadsafe(_stored(worker, key), worker.loop.asyncio_loop).result()


class WorkerHost(Host):
    """A Dask actor: it is never moved or spilled, and ends with its future or its client."""

    def __init__(self) -> None:
        from distributed import get_worker

        worker = get_worker()
        super().__init__(partial(_fetch, worker), Threads(worker.state.nthreads))

    def receive(self, message: bytes) -> bytes:
        return cloudpickle.dumps(self.run(*pickle.loads(message)))


def _itself(rows: Any) -> Any:
    return rows


async def _holding(future: Any, call: Any) -> None:
    """Keep an actor until a call that nobody waits for has reached it."""
    with contextlib.suppress(Exception):
        await call


async def _answered(future: Any, call: Any) -> bool:
    """False if the actor is lost first. A caught timeout would keep the rows, by a cycle."""
    waiting = asyncio.ensure_future(_holding(future, call))
    while not waiting.done() and future.status == "finished":
        await asyncio.wait([waiting], timeout=0.25)
    waiting.cancel()
    return call.done()


def _wait_for(futures: list[Any]) -> None:
    for future in futures:
        if future.exception() or future.cancelled():
            future.result()


def _kept_or_remade(name: str, host: str, seat: Seat, number: int, orders: bytes, rows: Any) -> Any:
    from distributed import get_worker

    actor: Any = get_worker().state.actors.get(host)
    answer = actor and actor.kept(name).get(number)
    return from_scratch(seat, number, pickle.loads(orders), rows) if answer is None else answer


class ClusterCrew:
    def __init__(self, partitions: Partitions, seats: list[Seat], client: Any) -> None:
        self._client, self._seats = client, list(seats)
        self._rows = client.get(partitions.graph, partitions.keys, sync=False)
        self._layout = partitions._replace(graph={})
        self._homes = [""] * len(seats)
        self._hosts: dict[str, tuple[str, Any, Any]] = {}  #: address, future and actor, by name
        self._unannounced: set[int] = set()
        self._known, self._called_at = set[str](), time.monotonic()
        self.traffic = 0  #: bytes of arguments and answers so far

    def homes(self) -> list[str]:
        if time.monotonic() - self._called_at > SECONDS_BETWEEN_ROLL_CALLS:
            # The scheduler does not see calls to actors, and may shut down what looks idle.
            self._called_at, self._awake = time.monotonic(), self._client.submit(int, pure=False)
            if (present := set(self._client.nthreads())) - self._known:
                self._known, self._homes = present, [""] * len(self._homes)
        tries = 0
        while homeless := [n for n, home in enumerate(self._homes) if home not in self._hosts]:
            self._settle(homeless, insist=(tries := tries + 1) < _MOST_MOVES)
        return list(self._homes)

    def _holders(self, numbers: list[int]) -> dict[int, list[str]]:
        """Wait for these parts, which Dask computes again if they were lost."""
        _wait_for(futures := [self._rows[number] for number in numbers])
        holders = self._client.who_has(futures)
        return {number: sorted(holders[self._rows[number].key]) for number in numbers}

    def _settle(self, numbers: list[int], insist: bool) -> None:
        """Give parts to the workers that have them, except for those that have too many."""
        holders, threads = self._holders(numbers), self._client.nthreads()
        loads, self._known = dict.fromkeys(threads, 0.0), self._known or set(threads)
        for seat, home in zip(self._seats, self._homes, strict=True):
            if home in self._hosts and (address := self._hosts[home][0]) in loads:
                loads[address] += seat.height / threads[address]
        fair = sum(seat.height for seat in self._seats) / max(1, sum(threads.values()))
        chosen, moved = {}, []
        for number in numbers:
            if not (near := [address for address in holders[number] if address in loads]):
                continue
            after = {a: loads[a] + self._seats[number].height / threads[a] for a in loads}
            address, idlest = min(near, key=after.__getitem__), min(after, key=after.__getitem__)
            if after[address] > max(_OVERLOADED * fair, after[idlest]):
                address, key = idlest, new_name("moved")
                self._rows[number] = self._client.submit(
                    _itself,
                    self._rows[number],
                    key=key,
                    workers=[address],
                    allow_other_workers=True,
                )
                self._seats[number] = self._seats[number]._replace(key=key)
                moved.append(number)
            chosen[number], loads[address] = address, after[address]
        for number, addresses in self._holders(moved).items() if moved else ():
            if chosen[number] not in addresses:
                chosen[number] = addresses[0] if addresses and not insist else ""
        self._hire(set(chosen.values()) - {""})
        names = {address: name for name, (address, _, _) in self._hosts.items()}
        for number, address in chosen.items():
            self._homes[number] = names.get(address, "")
        self._unannounced.update(chosen)

    def _hire(self, addresses: set[str]) -> None:
        """Start a host on each of these workers that has none and is still there."""
        from distributed import Actor

        starting = {
            address: self._client.submit(
                WorkerHost, key=new_name("host"), workers=[address], actor=True
            )
            for address in addresses - {address for address, _, _ in self._hosts.values()}
        }
        for address, future in starting.items():
            while not future.done() and address in self._client.nthreads():
                time.sleep(0.003)
            if future.status == "finished":
                with self._client.as_current():
                    actor = Actor(WorkerHost, address, future.key)
                # The handle ends up in a cycle, and a worker cannot retire while it has an actor.
                actor._future.release()
                self._hosts[future.key] = address, future, actor
            elif address in self._client.nthreads():
                future.result()

    def send(self, errand: Errand, shares: dict[str, list[int]]) -> list[Reply | None]:
        calls = {}
        for name, numbers in shares.items():
            seats = {n: self._seats[n] for n in self._unannounced.intersection(numbers)}
            share = errand._replace(order=errand.order.only(numbers))
            self.traffic += len(message := pickle.dumps((share, numbers, seats)))
            with contextlib.suppress(RuntimeError):  # an actor that is known to be lost
                calls[name] = self._hosts[name][2].receive(message)
            self._unannounced.difference_update(seats)
        return [self._reply(name, calls.get(name)) for name in shares]

    def _reply(self, name: str, call: Any) -> Reply | None:
        if call is not None and self._client.sync(_answered, self._hosts[name][1], call):
            with contextlib.suppress(Lost, OSError):
                self.traffic += len(message := call.result())
                return pickle.loads(message)
        # It may have made the change or not, so nothing that it keeps is used again.
        del self._hosts[name]
        return None

    def drop(self, keepers: str) -> None:
        for _, future, actor in list(self._hosts.values()):
            with contextlib.suppress(RuntimeError):  # the actor is lost, or the client closed
                if future.status == "finished":
                    self._client.loop.add_callback(_holding, future, actor.drop(keepers))

    def held(self) -> Partitions:
        return self._as_partitions(self._rows)

    def _as_partitions(self, futures: list[Any]) -> Partitions:
        keys = [future.key for future in futures]
        return self._layout._replace(graph=dict(zip(keys, futures, strict=True)), keys=keys)

    def hand_over(self, name: str, orders: list[Order]) -> Partitions:
        """Give Dask the answers kept under this name, and the orders that would make them again."""
        submit, homes = self._client.submit, self.homes()
        recipe = submit(_itself, pickle.dumps(orders), key=new_name("recipe"))
        futures = [
            submit(
                partial(_kept_or_remade, name, home, self._seats[number], number),
                recipe,
                self._rows[number],
                key=(name, number),
                workers=[self._hosts[home][0]],
                allow_other_workers=True,
            )
            for number, home in enumerate(homes)
        ]
        _wait_for(futures)
        return self._as_partitions(futures)
