"""Which runner takes an input that is not in main memory."""

from typing import Any

import numpy as np
from scipy import sparse

from seedbed.core.memory import memory_allowed, memory_available
from seedbed.core.threads import Threads
from seedbed.engine.gathering import is_runner
from seedbed.engine.parts import Runner
from seedbed.engine.runners.disk import on_disk
from seedbed.engine.runners.slices import Slices, needed_whole


def runner_for(X: Any, threads: Threads, memory_limit: Any) -> Runner | None:
    """None for rows in memory."""
    if is_runner(X):
        return X
    if hasattr(X, "cut") and hasattr(X, "place"):
        return on_disk(X, threads, memory_allowed(memory_limit))
    if type(X).__module__.startswith(("dask.", "seedbed.engine.runners.dask.partitions")):
        from seedbed.engine.runners.dask.runner import on_dask

        return on_dask(X, threads, memory_allowed(memory_limit))
    if _is_too_large(X, memory_limit):
        return on_disk(Slices(X), threads, memory_allowed(memory_limit))
    return None


def _is_too_large(X: Any, memory_limit: Any) -> bool:
    """Without a limit, only a mapped array that all of memory could not hold is cut into parts."""
    if memory_limit is None and type(X) is not np.memmap:
        return False
    allowed = memory_available() if memory_limit is None else memory_allowed(memory_limit)
    is_matrix = type(X) in (np.ndarray, np.memmap) or (sparse.issparse(X) and X.format == "csr")
    return (
        is_matrix
        and X.ndim == 2
        and X.dtype.kind in "fiub"
        and X.size > 0
        and needed_whole(X) > allowed
    )


def shape_of(rows: Any) -> tuple[int, int]:
    """Of a runner, a matrix or a table."""
    return (int(rows.heights.sum()), rows.sample.shape[1]) if is_runner(rows) else rows.shape


def in_parts(X: Any) -> bool:
    """Whether `X` comes from `scan` or is on Dask."""
    package = type(X).__module__.startswith(("dask.", "seedbed.engine.runners.dask."))
    return package or is_runner(X) or (hasattr(type(X), "cut") and hasattr(X, "place"))


def is_lazy(result: Any) -> bool:
    """A result on Dask holds the training rows, or names them on a cluster, so it is not saved."""
    return hasattr(type(result), "__dask_graph__")
