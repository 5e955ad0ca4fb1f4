"""A fitted model on plain cells: embedding rows, rebuilding them and measuring the error."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from seedbed.glrm.blocks import Blocks
from seedbed.glrm.columns import dense_sample
from seedbed.glrm.fit import embed
from seedbed.glrm.losses import LOSSES
from seedbed.glrm.prior import Cloud, Training
from seedbed.glrm.problem import Problem

_CHUNK_CELLS = 1 << 17
#: A count is not believed beyond this many times its column's largest.
_MOST_GROWTH = 10
#: Log rates that deviate by more than this come from a column of Y that has run away.
_RUNAWAY_SPREAD = 7


class ColumnErrors(NamedTuple):
    """For each column: the cells compared, and their squared errors or wrong levels."""

    seen: np.ndarray
    error: np.ndarray  #: in the original units
    baseline: np.ndarray  #: of filling with the training mean or commonest level


@dataclass(frozen=True, eq=False)
class Model:
    problem: Problem
    y: np.ndarray  #: transposed
    usual: np.ndarray  #: each training column's mean or commonest level; NaN if it had no cells
    deviation: np.ndarray
    highest: np.ndarray
    training: Training | Cloud

    @property
    def cloud(self) -> Cloud:
        return self.training if isinstance(self.training, Cloud) else self.training.cloud

    @cached_property
    def ceilings(self) -> np.ndarray:
        """For each column, the largest value that a gap may be filled with.

        Poisson loss fits a zero best at a log rate of minus infinity, so Y can grow without limit.
        A small error in x then makes an astronomical count.
        """
        layout = self.problem.layout
        counts = np.array([loss == LOSSES["poisson"] for loss in layout.kinds])[layout.kind_of]
        y = self.y[layout.edges[:-1]]
        is_wild = (y @ self.cloud.prior.covariance * y).sum(axis=1) > _RUNAWAY_SPREAD**2
        return np.where(counts, self.highest * np.where(is_wild, 1, _MOST_GROWTH), np.inf)

    def _believable(self, found: np.ndarray, places: np.ndarray | slice) -> np.ndarray:
        return np.where(found > self.ceilings[places], self.usual[places], found)

    def embed_for_filling(self, blocks: Blocks) -> np.ndarray:
        """Under the prior. A row without gaps has nothing to fill, and is left at zero."""
        if blocks.absent_are_gaps:
            return self._embed_with_prior(blocks)
        x = np.zeros((blocks.height, self.y.shape[1]))
        if len(chosen := np.flatnonzero(blocks.rows_with_gaps())):
            x[chosen] = self._embed_with_prior(Blocks(blocks.take(chosen), blocks.threads))
        return x

    def _embed_with_prior(self, blocks: Blocks) -> np.ndarray:
        """The prior enters as extra columns, which every row has, under quadratic loss."""
        problem, prior, rank = self.problem, self.cloud.prior, self.y.shape[1]
        if problem.on_x.is_discrete:  # a normal is no picture of a choice among components
            return self.embed(blocks, any_gaps=True)
        pull = prior.pull(problem.on_x.gamma if problem.on_x.is_ridge else 0.0)
        ones = np.ones((blocks.height, rank), blocks.rows.dtype)
        if blocks.is_sparse:
            rows = sparse.hstack((blocks.rows, sparse.csr_array(ones)), "csr")
        else:
            rows = np.hstack((blocks.rows, ones))
        longer = Problem(problem.layout.with_targets(pull @ prior.mean), problem.on_x, problem.on_y)
        extended = Blocks(rows, blocks.threads, blocks.absent_are_gaps)
        return embed(extended, longer, np.vstack((self.y, pull)), has_gaps=True)

    def embed(self, blocks: Blocks, any_gaps: bool) -> np.ndarray:
        """A row's method depends on that row alone, so its answer does too."""
        if not any_gaps or blocks.absent_are_gaps or not self.problem.layout.is_quadratic:
            return embed(blocks, self.problem, self.y, any_gaps or blocks.absent_are_gaps)
        gappy, x = blocks.rows_with_gaps(), np.empty((blocks.height, self.y.shape[1]))
        for has_gaps in (False, True):
            if len(chosen := np.flatnonzero(gappy == has_gaps)):
                part = Blocks(blocks.take(chosen), blocks.threads)
                x[chosen] = embed(part, self.problem, self.y, has_gaps)
        return x

    def _chunks(self, x: np.ndarray, original_units: bool) -> Iterator[tuple[slice, np.ndarray]]:
        step, unknown = max(_CHUNK_CELLS // len(self.y), 8), np.isnan(self.usual)
        wide = np.ascontiguousarray(self.y.T)
        for first in range(0, len(x), step):
            part = slice(first, first + step)
            # Unlike BLAS, einsum gives a row the same bits whatever rows are beside it.
            cells = self.problem.layout.decode(
                np.einsum("ik,kj->ij", x[part], wide), original_units
            )
            cells[:, unknown] = np.nan
            yield part, cells

    def rebuild(
        self, x: np.ndarray, original_units: bool = True, for_filling: bool = False
    ) -> np.ndarray:
        cells = np.empty((len(x), len(self.usual)))
        for part, chunk in self._chunks(x, original_units):
            cells[part] = self._believable(chunk, slice(None)) if for_filling else chunk
        return cells

    def errors(self, x: np.ndarray, truth: Blocks, for_filling: bool) -> ColumnErrors:
        """Over the cells that `truth` has."""
        has_levels, width = self.problem.layout.levels > 0, len(self.usual)
        sums = np.zeros((3, width))
        for places, wanted, found in self._pairs(x, truth):
            found = self._believable(found, places) if for_filling else found
            seen = ~np.isnan(wanted + found)
            places, wanted = places[seen], wanted[seen]
            sums[0] += np.bincount(places, minlength=width)
            for total, guess in ((sums[1], found[seen]), (sums[2], self.usual[places])):
                misses = np.where(has_levels[places], guess != wanted, (guess - wanted) ** 2)
                total += np.bincount(places, misses, width)
        return ColumnErrors(*sums)

    def _pairs(self, x: np.ndarray, truth: Blocks) -> Iterator[tuple[np.ndarray, ...]]:
        """Runs of cells: their columns, true values and rebuilt values."""
        layout = self.problem.layout
        if not truth.absent_are_gaps:
            for part, found in self._chunks(x, True):
                places = np.broadcast_to(np.arange(truth.width), found.shape)
                yield places, dense_sample(truth, part), found
            return
        stored, step = truth.rows.tocoo(), max(_CHUNK_CELLS, truth.width)
        for first in range(0, stored.nnz, step):
            rows, places = stored.row[first : first + step], stored.col[first : first + step]
            found = np.einsum("ik,ik->i", x[rows], self.y[places])
            for kind, loss in enumerate(layout.kinds):
                own = layout.kind_of[places] == kind
                found[own] = loss.decode(found[own])
            found = found / layout.factor[places] + layout.shift[places] + 0 * self.usual[places]
            yield places, stored.data[first : first + step], found

    def svd(self) -> tuple[np.ndarray, np.ndarray]:
        """The singular values of XY and its right singular vectors, as rows, from X'X."""
        x_gram = self.cloud.gram
        sizes = np.sqrt(x_gram.diagonal())
        sizes = np.where(sizes > 0, sizes, 1.0)
        values, vectors = np.linalg.eigh(x_gram / sizes / sizes[:, None])
        root = vectors.T * sizes * np.sqrt(np.maximum(values, 0))[:, None]
        _, singular, right = np.linalg.svd(root @ self.y.T, full_matrices=False)
        largest = right[np.arange(len(right)), abs(right).argmax(axis=1)]
        return singular, right * np.sign(largest)[:, None]
