"""A Dask collection as a series of parts, and answers for its rows as a Dask array."""

import uuid
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate, pairwise
from operator import getitem
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.optimization import cull
from dask.task_spec import DataNode, Task, TaskRef
from scipy import sparse

from seedbed.core.errors import InputError
from seedbed.engine.parts import Piece, Source

#: Small partitions are joined into parts of an eighth of the rows, within these sizes in bytes.
JOINED_BYTES = (1 << 20, 32 << 20)
_PIECE_BYTES = 128 << 20
#: A guess for sparse rows, whose size is not known before they are computed.
_SPARSE_ROW_BYTES = 512


def new_name(what: str) -> str:
    return f"seedbed-{what}-{uuid.uuid4().hex}"


class Partitions(NamedTuple):
    """Tasks that give runs of rows. Nothing here depends on the cluster."""

    graph: dict[Any, Any]
    keys: list[Any]  #: one for each part
    chunks: list[list[int]]  #: the heights of the user's partitions, part by part
    sample: Any
    place: Callable[[int], str] = "row {}".format

    @property
    def heights(self) -> list[int]:
        return [sum(chunks) for chunks in self.chunks]

    def each_part(self, what: str, calls: Sequence[Callable[[Any], Any]]) -> Partitions:
        """The tasks that take each part's rows to its own call. The sample stays as it was."""
        name = new_name(what)
        tasks = {
            (name, number): Task((name, number), call, TaskRef(key))
            for number, (key, call) in enumerate(zip(self.keys, calls, strict=True))
        }
        return self._replace(graph=self.graph | tasks, keys=list(tasks))

    def holding(self, values: Iterable[Any]) -> Partitions:
        """Tasks that give these values, one for each part."""
        name = new_name("held")
        graph = {(name, n): DataNode((name, n), value) for n, value in enumerate(values)}
        return self._replace(graph=graph, keys=list(graph))

    def as_array(self, dtype: Any, width: int | None) -> da.Array:
        """Tasks that give arrays, as one array that is cut like the user's collection."""
        name, graph, number = new_name("rows"), dict(self.graph), 0
        across = () if width is None else ((width,),)
        for key, chunks in zip(self.keys, self.chunks, strict=True):
            for begin, end in pairwise(accumulate(chunks, initial=0)):
                block = (name, number, *(0 for _ in across))
                graph[block] = Task(block, getitem, TaskRef(key), slice(begin, end))
                number += 1
        down = tuple(height for chunks in self.chunks for height in chunks)
        return da.Array(graph, name, (down, *across), dtype=dtype)


def row_bytes(sample: Any) -> int:
    if sparse.issparse(sample):
        return _SPARSE_ROW_BYTES
    return sample.shape[1] * (sample.itemsize if isinstance(sample, np.ndarray) else 8)


def _plain(block: Any) -> Any:
    """A block of an array, as an array or CSR matrix."""
    if np.ma.is_masked(block):
        raise InputError("the input has masked values")
    return block.tocsr() if hasattr(block, "tocsr") else np.asarray(block)


def _joined(*blocks: Any) -> Any:
    if hasattr(blocks[0], "columns"):
        from dask.dataframe.dispatch import concat

        return concat(list(blocks))
    plain = [_plain(block) for block in blocks]
    if len(plain) == 1:
        return plain[0]
    return sparse.vstack(plain, "csr") if sparse.issparse(plain[0]) else np.concatenate(plain)


def _height(block: Any) -> int:
    return block.shape[0]


def no_rows(block: Any) -> Any:
    return block[:0].copy()


def _checked_array(X: Any) -> Any:
    if not isinstance(X, da.Array) or X.ndim != 2:
        got = f"shape {X.shape}" if isinstance(X, da.Array) else f"a {type(X).__name__}"
        raise InputError(f"a Dask input must be a 2-D array or a data frame, got {got}")
    if X.dtype.kind not in "fiubO":
        raise InputError(f"the input must hold real numbers, got {X.dtype}")
    if np.isnan(X.shape[1]):
        X = X.copy().compute_chunk_sizes()
    if not X.shape[1]:
        raise InputError("the input has no columns")
    X = X.astype(np.float64) if X.dtype == object else X
    return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X


def of_collection(X: Any) -> Partitions:
    """Rows are computed here only to count them, if Dask does not know how many there are."""
    if is_frame := type(X).__name__ == "DataFrame":
        sample = X._meta.copy()
        for name in sample.select_dtypes("category"):
            if not X[name].cat.known:  # Dask marks these with a level of its own
                sample[name] = sample[name].cat.set_categories([])
    else:
        X = _checked_array(X)
        blank = np.empty((0, X.shape[1]), X.dtype)
        sample = sparse.csr_array(blank) if hasattr(X._meta, "tocsr") else blank
    blocks = X.to_delayed() if is_frame else X.to_delayed().ravel()
    # Optimising drops the futures, which alone keep persisted or scattered rows on the workers.
    futures = {key: task for key, task in X.dask.items() if isinstance(task, TaskRef)}
    graph, keys = futures | dict(blocks[0].dask), [block.key for block in blocks]
    if is_frame or np.isnan(X.shape[0]):
        counts = Partitions(graph, keys, [], sample).each_part("count", [_height] * len(keys))
        heights = list(scheduler()(counts.graph, counts.keys))
    else:
        heights = list(X.chunks[0])
    if not sum(heights):
        raise InputError("the input has no rows")

    groups, name, parts = _groups(heights, row_bytes(sample)), new_name("part"), []
    for number, group in enumerate(groups):
        filled = [keys[i] for i in group if heights[i]]
        if len(filled) == 1 and (is_frame or type(X._meta) is np.ndarray):
            parts.append(filled[0])
        else:
            parts.append(key := (name, number))
            graph[key] = Task(key, _joined, *map(TaskRef, filled))
    return Partitions(graph, parts, [[heights[i] for i in group] for group in groups], sample)


def _groups(heights: list[int], bytes_each: int) -> list[list[int]]:
    """Neighbouring partitions to join. Empty ones go with any neighbour."""
    most = np.clip(sum(heights) * bytes_each // 8, *JOINED_BYTES) // max(bytes_each, 1)
    groups: list[list[int]] = [[]]
    so_far = 0
    for number, height in enumerate(heights):
        if so_far and height and so_far + height > most:
            groups.append([])
            so_far = 0
        groups[-1].append(number)
        so_far += height
    return groups


def of_source(source: Source) -> Partitions:
    """Rows on disk that the workers will read, so they must see the files at the same paths."""
    pieces: list[Piece] = source.cut(_PIECE_BYTES)
    name = new_name("read")
    graph = {(name, n): Task((name, n), piece.read) for n, piece in enumerate(pieces)}
    heights = [[piece.height] for piece in pieces]
    return Partitions(graph, list(graph), heights, source.sample, source.place)


def scheduler() -> Callable[..., Any]:
    """The `get` that the user's own `compute` would call."""
    return dask.base.get_scheduler() or dask.threaded.get


def computed(get: Callable[..., Any], graph: dict[Any, Any], key: Hashable) -> Any:
    return get(cull(graph, [key])[0], [key])[0]
