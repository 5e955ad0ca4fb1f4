"""Which runner takes an input that is not in main memory."""

from typing import Any

from seedbed.core.memory import memory_allowed
from seedbed.core.threads import Threads
from seedbed.engine.parts import Runner
from seedbed.engine.runners.disk import on_disk


def runner_for(X: Any, threads: Threads, memory_limit: Any) -> Runner | None:
    """None for rows in memory."""
    if hasattr(X, "cut") and hasattr(X, "place"):
        return on_disk(X, threads, memory_allowed(memory_limit))
    if type(X).__module__.startswith(("dask.", "seedbed.engine.runners.dask.partitions")):
        from seedbed.engine.runners.dask.runner import on_dask

        return on_dask(X, threads, memory_allowed(memory_limit))
    return None
