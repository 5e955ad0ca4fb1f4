"""Starting values for Y. They are taken from a sample of the rows, with its gaps filled."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from seedbed.core.progress import Monitor
from seedbed.engine.runners.memory import in_memory
from seedbed.glrm.blocks import Blocks
from seedbed.glrm.columns import dense_sample, robust_moments
from seedbed.glrm.problem import Problem
from seedbed.glrm.spectrum import leading_directions
from seedbed.glrm.table import Table
from seedbed.kmeans.seeding import SEEDINGS, choose_centers
from seedbed.kmeans.seeding.request import Request

_SAMPLE_CELLS, _SPARSE_CELLS, _ROWS_PER_COMPONENT = 1 << 17, 1 << 21, 128
#: For a robust loss, the sample is clipped this many deviations from the median.
_CLIP = 3.0


class Starts:
    """Each method returns Y, transposed, in working units."""

    def __init__(
        self, table: Table, problem: Problem, rank: int, random: np.random.Generator
    ) -> None:
        self.table, self.problem, self.rank, self.random = table, problem, rank, random

    @cached_property
    def sample(self) -> Any:
        table, layout = self.table, self.problem.layout
        if table.is_sparse and (table.absent_are_gaps or not layout.shift.any()):
            return self._sparse_sample()
        rows = layout.expand(dense_sample(table, self._chosen(_SAMPLE_CELLS // layout.width)))
        robust = np.array([loss.robust for loss in layout.kinds])[layout.kind_of[layout.sources]]
        if robust.any():
            middle, reach = robust_moments(rows)
            reach = np.where(robust & (reach > 0), _CLIP * reach, np.inf)
            rows = rows.clip(middle - reach, middle + reach)
        gaps = np.isnan(rows)
        if gaps.any():
            means = np.nansum(rows, axis=0) / np.maximum(len(rows) - gaps.sum(axis=0), 1)
            rows = np.where(gaps, means, rows)
        return np.ascontiguousarray(rows)

    def _chosen(self, size: int) -> Any:
        size, height = max(size, _ROWS_PER_COMPONENT * self.rank), self.table.height
        if size >= height:
            return slice(None)
        return np.sort(self.random.choice(height, size, replace=False))

    def _sparse_sample(self) -> Any:
        """With 0 for whatever is absent."""
        table, layout = self.table, self.problem.layout
        rows = table.take(self._chosen(_SPARSE_CELLS * table.height // max(table.stored, 1)))
        values = (rows.data - layout.shift[rows.indices]) * layout.factor[rows.indices]
        for kind, loss in enumerate(layout.kinds):
            own = layout.kind_of[rows.indices] == kind
            values[own] = loss.encode(values[own])
        return sparse.csr_array((np.nan_to_num(values), rows.indices, rows.indptr), rows.shape)

    @cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """The sample's singular values, scaled up to the whole table, and right vectors."""
        values, directions = leading_directions(
            Blocks(self.sample, self.table.threads), self.rank, 1e-5
        )
        return values * np.sqrt(self.table.height / self.sample.shape[0]), directions

    def svd(self) -> np.ndarray:
        values, directions = self.spectrum
        # A component that starts at zero stays there, and the sample may have missed it.
        y = directions * np.sqrt(np.maximum(values, 1e-3 * values[0]))
        if self.problem.on_y.regularizer.non_negative:
            y = self._larger_signed_parts(y)
        return y

    def _larger_signed_parts(self, y: np.ndarray) -> np.ndarray:
        """Of each singular pair, the positive or negative part (Boutsidis and Gallopoulos)."""
        x = self.sample @ y
        up, down = (
            np.linalg.norm(np.maximum(sign * x, 0), axis=0)
            * np.linalg.norm(np.maximum(sign * y, 0), axis=0)
            for sign in (1, -1)
        )
        return np.maximum(y * np.where(up >= down, 1, -1), 0)

    def at_random(self) -> np.ndarray:
        y = self.random.standard_normal((self.problem.layout.width, self.rank))
        return (abs(y) if self.problem.on_y.regularizer.non_negative else y) * self._usual_size()

    def _usual_size(self) -> float:
        """1 where X is free to match the data's scale, and otherwise that scale."""
        return self.problem.layout.unit if self.problem.on_x.regularizer.degree is None else 1.0

    def _seeded(self, name: str) -> np.ndarray:
        engine = in_memory(self.sample, None, self.table.threads)
        count, held = min(self.rank, self.sample.shape[0]), np.empty((0, self.sample.shape[1]))
        request = Request(engine, count, self.random, None, Monitor(), held)
        y = self.at_random()
        y[:, :count] = choose_centers(SEEDINGS[name], request).T
        return y

    def furthest(self) -> np.ndarray:
        return self._seeded("furthest")

    def plus_plus(self) -> np.ndarray:
        return self._seeded("k-means++")

    def automatic(self, attempt: int) -> np.ndarray:
        """Rows of the table where X mixes them with weights that sum to 1; otherwise the SVD."""
        own = self.problem.on_x.regularizer
        if own.non_negative and (own.degree is None or self.problem.on_x.is_discrete):
            return self.plus_plus()
        return (self.at_random if attempt % 2 == 0 else self.plus_plus)() if attempt else self.svd()


STARTS: dict[str, Callable[[Starts], np.ndarray]] = {
    "random": Starts.at_random,
    "furthest": Starts.furthest,
    "k-means++": Starts.plus_plus,
    "svd": Starts.svd,
}
