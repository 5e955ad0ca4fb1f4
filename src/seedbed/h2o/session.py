"""What stands in for H2O's cluster: a number of threads, and objects that are found by name."""

import itertools
import weakref
from typing import Any

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.h2o.options import refuse


class Cluster:
    """An object that the user named stays until it is removed; any other, while it is in use."""

    def __init__(self) -> None:
        self.n_jobs: int | None = None
        self.known: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self.named: dict[str, Any] = {}
        self._numbers = itertools.count(1)

    def add(self, item: Any, name: str | None, prefix: str, keep: bool = True) -> str:
        if name and keep:
            self.named[name] = item
        while not name:
            name = f"{prefix}_{next(self._numbers)}"
            name = None if name in self.known else name
        self.known[name] = item
        return name

    def shutdown(self, prompt: bool = False) -> None:
        remove_all()

    def show_status(self) -> None:
        print(f"Seedbed, in this process, on {Threads(self.n_jobs).count} threads")


_CLUSTER = Cluster()


def cluster() -> Cluster:
    return _CLUSTER


def init(*, nthreads: int = -1, **lacking: Any) -> None:
    """Set the number of threads. No server is started or contacted."""
    refuse("h2o.init, which starts no server,", lacking)
    _CLUSTER.n_jobs = Threads(nthreads).count


def no_progress() -> None:
    """Seedbed shows no progress bars here, so this is already so."""


def _find(name: str, kind: str) -> Any:
    item = _CLUSTER.known.get(name)
    if getattr(item, "_kind", None) != kind:
        raise InputError(f"there is no {kind} named {name!r}")
    return item


def get_frame(frame_id: str) -> Any:
    return _find(frame_id, "frame")


def get_model(model_id: str) -> Any:
    return _find(model_id, "model")


def get_grid(grid_id: str) -> Any:
    return _find(grid_id, "grid")


def remove(x: Any) -> None:
    """Forget frames, models or grids, given as themselves or by name."""
    for item in x if isinstance(x, list) else [x]:
        name = item if isinstance(item, str) else getattr(item, f"{item._kind}_id")
        _CLUSTER.named.pop(name, None)
        _CLUSTER.known.pop(name, None)


def remove_all() -> None:
    _CLUSTER.named.clear()
    _CLUSTER.known.clear()
