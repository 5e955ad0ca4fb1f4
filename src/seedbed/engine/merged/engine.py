"""The engine over any runner's parts."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from seedbed.core.errors import InputError
from seedbed.engine.merged.assignment import MergedAssignment
from seedbed.engine.merged.cover import MergedCover
from seedbed.engine.merged.opening import Layout, Scaling, opened, plain
from seedbed.engine.parts import Call, Each, Part, Runner
from seedbed.engine.passes import Assignment, Cover, Engine, SizeLimits
from seedbed.engine.runners.memory import in_memory
from seedbed.engine.runners.room import size_of
from seedbed.engine.shards.weighed import NO_WEIGHTS, Weighed

#: What a fit in memory keeps for a row, besides the row and its screen.
_STATE_BYTES = 320
_RUN_CELLS = 1 << 21


class MergedEngine(Weighed):
    """Weights, if there are any, stay here. Per-row answers are whatever the runner collects."""

    def __init__(
        self,
        runner: Runner,
        weights: np.ndarray | None = None,
        column_factors: np.ndarray | None = None,
        unit_rows: bool = False,
    ) -> None:
        self.runner, self.threads, self.layout = runner, runner.threads, Layout(runner)
        self.height, self.width = int(self.layout.starts[-1]), runner.sample.shape[1]
        self.scaling, self._given = Scaling(column_factors, unit_rows), weights
        self.by_part = self.layout.slices(weights)
        #: The rows last brought across, and their points.
        self.last_taken = np.empty(0, np.int64), np.empty((0, self.width))
        self._halved: tuple[np.ndarray, Engine] | None = None

    def _ask(self, call: Call, *arguments: Any, each: Each | None = None) -> Iterator[Any]:
        with self.layout.naming_files():
            yield from self.runner.ask(call, self.scaling, *arguments, each=each)

    def _call(self, method: str, *arguments: Any) -> Iterator[Any]:
        """Each part's answer to a method of its shard."""
        return self._ask(_answer, method, arguments, each=self.by_part)

    def _collect(self, call: Call, centers: np.ndarray, *arguments: Any, **form: Any) -> Any:
        with self.layout.naming_files():
            return self.runner.collect(call, self.scaling, centers.copy(), *arguments, **form)

    @cached_property
    def weights(self) -> np.ndarray:  # type: ignore[override]
        weights = self._given
        if self.scaling.unit_rows and len(blank := np.concatenate([*self._ask(_blank_rows)])):
            weights = np.ones(self.height) if weights is None else weights.copy()
            weights[blank] = 0.0
        return NO_WEIGHTS if weights is None else weights

    @cached_property
    def _entries_per_row(self) -> float:
        if not sparse.issparse(self.runner.sample):
            return self.width
        return self.runner.add_up(_entries)[0] / self.height

    @cached_property
    def _typical(self) -> Any:
        """A shard of one row, to ask about costs."""
        row = np.ones((1, self.width))
        row[0, 1 + int(self._entries_per_row) :] = 0.0
        return in_memory(sparse.csr_array(row) if sparse.issparse(self.runner.sample) else row)

    @property
    def distance_cycles(self) -> float:
        return self._typical.distance_cycles

    def pass_cycles(self, n_clusters: int) -> float:
        return self.height * self._typical.pass_cycles(n_clusters)

    def sample_room(self) -> int:
        """How many rows a fit in memory may have."""
        sample = self.runner.sample
        cell = 40 if sparse.issparse(sample) else sample.dtype.itemsize + 1
        return 1 + int(self.runner.spare_bytes / (cell * self._entries_per_row + _STATE_BYTES))

    def start_assignment(self, n_clusters: int, limits: SizeLimits | None = None) -> Assignment:
        assert limits is None, "size limits need `whole`"
        return MergedAssignment(self, n_clusters)

    def start_cover(self, n_clusters: int) -> Cover:
        return MergedCover(self, n_clusters)

    def raw_rows(self, rows: np.ndarray) -> Any:
        """Some rows as the parts have them, unscaled."""
        if not len(rows):
            return self.runner.sample
        each, back = self.layout.split(rows)
        answers = self._ask(_raw_rows, each=each)
        if sparse.issparse(self.runner.sample):
            return sparse.csr_array(sparse.vstack(list(answers), format="csr"))[back]
        places, found, filled = np.argsort(back), None, 0
        for run in answers:
            if found is None:
                found = np.empty((len(rows), self.width), run.dtype)
            found = found.astype(np.result_type(found, run), copy=False)
            found[places[filled : filled + len(run)]] = run
            filled += len(run)
        return found

    def some_rows(self, random: np.random.Generator) -> Any:
        """Unscaled rows in their order: all of them, or as many as there is room for."""
        count = min(self.height, self.sample_room())
        return self.raw_rows(np.sort(random.choice(self.height, count, replace=False)))

    def subset(self, rows: np.ndarray, weights: np.ndarray | None = None) -> Engine:
        raw = self.raw_rows(rows)
        shard: Any = in_memory(raw, weights, self.threads, *self.scaling)
        least = len(rows) * (self.width + _STATE_BYTES)
        room = max(least, self.runner.spare_bytes - size_of(raw))
        shard.spare_bytes = min(shard.spare_bytes, room)
        return shard

    def whole(self, reason: str) -> Engine:
        """All the rows in memory, or a refusal."""
        if self.height > (room := self.sample_room()):
            raise InputError(
                f"{reason}, but memory_limit has room for {room:,} of the {self.height:,}; "
                "raise it, or fit a sample"
            )
        return self.subset(np.arange(self.height), self._given)

    def take(self, rows_wanted: np.ndarray) -> np.ndarray:
        if not len(rows_wanted):
            return np.empty((0, self.width))
        points = self.subset(rows_wanted).take(np.arange(len(rows_wanted)))
        self.last_taken = rows_wanted.copy(), points.copy()
        return points

    def halve(
        self, rows: np.ndarray, weights: np.ndarray, spans: np.ndarray, shares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ordered = np.sort(rows)
        if self._halved is None or not np.array_equal(self._halved[0], ordered):
            self._halved = ordered, self.subset(ordered)
        places = np.searchsorted(ordered, rows)
        answer = self._halved[1].halve(places, weights, spans, shares)
        rows[:] = ordered[places]
        return answer

    def spread(self, point: np.ndarray) -> float:
        return sum(self._call("spread", point.copy()))

    def moments(self, center: np.ndarray) -> tuple[float, np.ndarray]:
        whole, sums = 0.0, np.zeros((3, len(center)))
        for weight, more in self._call("moments", center.copy()):
            whole, sums = whole + weight, sums + more
        if not np.isfinite(sums).all():
            self.refuse()
        return whole, sums

    def distinct_values(self) -> tuple[np.ndarray, np.ndarray]:
        values = weights = np.asarray(NO_WEIGHTS)
        for more, masses in self._call("distinct_values"):
            values, places = np.unique(np.append(values, more), return_inverse=True)
            weights = np.bincount(places, np.append(weights, masses)).astype(float)
            if len(values) > self.sample_room():
                raise InputError(
                    "refining one column needs all its distinct values, which memory_limit has "
                    'no room for; raise it, or use init="auto" or refine="off"'
                )
        return values, weights

    def nearest(self, centers: np.ndarray) -> Any:
        return self._collect(_nearest, centers, dtype=np.int32)

    def squares_to(self, centers: np.ndarray, labels: np.ndarray) -> Any:
        return self._collect(_squares, centers, dtype=float, each=self.layout.slices(labels))

    def lengths_to(self, centers: np.ndarray, labels: np.ndarray | None) -> Any:
        """Every row's distance to the centre that its label names, or else to the nearest."""
        return self._collect(_lengths, centers, dtype=float, each=self.layout.slices(labels))

    def cost(self, centers: np.ndarray) -> float:
        """The weighted sum of squared distances to the nearest centres."""
        return sum(self._ask(_cost, centers.copy(), each=self.by_part))

    def distances(self, centers: np.ndarray, dtype: np.dtype) -> Any:
        return self._collect(_distances, centers, dtype, dtype=dtype, width=len(centers))


def _answer(part: Part, scaling: Scaling, method: str, arguments: Any, weights: Any) -> Any:
    with opened(part, scaling, weights) as shard:
        return getattr(shard, method)(*map(plain, arguments))


def _entries(part: Part) -> tuple[int]:
    return (part.rows().nnz,)


def _blank_rows(part: Part, scaling: Scaling) -> np.ndarray:
    with opened(part, scaling) as shard:
        return part.first + shard.blank_rows


def _raw_rows(part: Part, scaling: Scaling, rows: np.ndarray) -> Any:
    """They are checked here, where a fault can be traced to its row."""
    picked = part.rows()[rows]
    try:
        in_memory(picked, None, part.threads, plain(scaling.column_factors)).check()
    except InputError:
        with opened(part, scaling) as shard:
            shard.refuse()
    return picked


def _nearest(part: Part, scaling: Scaling, centers: np.ndarray) -> np.ndarray:
    with opened(part, scaling) as shard:
        return shard.nearest(plain(centers))


def _own_squares(shard: Any, centers: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    centers = plain(centers)
    return shard.squares_to(centers, shard.nearest(centers) if labels is None else plain(labels))


def _squares(part: Part, scaling: Scaling, centers: np.ndarray, labels: Any) -> np.ndarray:
    with opened(part, scaling) as shard:
        return _own_squares(shard, centers, labels)


def _lengths(part: Part, scaling: Scaling, centers: np.ndarray, labels: Any) -> np.ndarray:
    return np.sqrt(_squares(part, scaling, centers, labels))


def _cost(part: Part, scaling: Scaling, centers: np.ndarray, weights: Any) -> float:
    with opened(part, scaling, weights) as shard:
        return float(
            (_own_squares(shard, centers, None) * shard.weights_of(np.arange(shard.height))).sum()
        )


def _distances(part: Part, scaling: Scaling, centers: np.ndarray, dtype: Any) -> Iterator[Any]:
    step, centers = max(256, _RUN_CELLS // len(centers)), plain(centers)
    with opened(part, scaling) as shard:
        shard.check()
        for first in range(0, part.height, step):
            run = shard.subset(np.arange(first, min(first + step, part.height)))
            yield run.distances(centers, dtype)
