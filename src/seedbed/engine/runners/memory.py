"""The runner for rows in main memory. They make one shard, so there are no answers to merge."""

from typing import Any

import numpy as np

from seedbed.core.threads import Threads
from seedbed.engine.devices import ForGpu
from seedbed.engine.passes import Engine
from seedbed.engine.shards.dense import DenseShard
from seedbed.engine.shards.sparse import SparseShard
from seedbed.kernels.rows import NATIVE_DTYPES

#: What the memory promise leaves, besides the input's size, after labels, distances and scratch.
_SPARE_PER_ROW, _SPARE = 8, 64 << 20


def _readable_dtype(array: np.ndarray) -> np.dtype:
    """The smallest dtype that kernels read and that holds every value as float64 would."""
    dtype = array.dtype.newbyteorder("=")
    if dtype in NATIVE_DTYPES:
        return dtype
    if dtype.kind == "b":
        return np.dtype(np.uint8)
    fits = dtype.kind in "iu" and array.min() >= -(2**24) and array.max() <= 2**24
    return np.dtype(np.float32 if fits else np.float64)


def in_memory(
    rows: Any,
    weights: np.ndarray | None = None,
    threads: Threads | None = None,
    column_factors: np.ndarray | None = None,
    unit_rows: bool = False,
) -> Engine:
    """An engine over a 2-D array or CSR matrix, with columns and then rows scaled as asked."""
    threads = threads or Threads()
    spare = rows.shape[0] * _SPARE_PER_ROW + _SPARE
    shard: DenseShard | SparseShard
    if isinstance(rows, ForGpu):
        shard = rows.open(weights, threads, column_factors)
    elif isinstance(rows, np.ndarray):
        spare += rows.size * (8 if rows.itemsize == 8 and rows.dtype.kind == "f" else 4)
        if not (rows.flags.c_contiguous and rows.dtype in NATIVE_DTYPES):
            rows = np.ascontiguousarray(rows, _readable_dtype(rows))
            spare = max(0, spare - rows.nbytes)
        shard = DenseShard(rows, weights, threads, spare, None, column_factors)
    else:
        rows = rows.astype(np.float64, copy=True)
        rows.sum_duplicates()
        if column_factors is not None:
            rows.data *= column_factors[rows.indices]
        shard = SparseShard(rows, weights, threads, spare)
    return shard.with_unit_rows() if unit_rows else shard
