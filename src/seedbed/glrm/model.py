"""A fitted model on plain cells: embedding rows, rebuilding them and measuring the error."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from seedbed.core.threads import Threads
from seedbed.glrm.blocks import Block, Blocks, widened
from seedbed.glrm.fit import embed
from seedbed.glrm.losses import LOSSES
from seedbed.glrm.prior import Cloud, Training
from seedbed.glrm.problem import Problem
from seedbed.glrm.spectrum import signed
from seedbed.glrm.steps import projector
from seedbed.kernels.glrm import rebuilding

_CHUNK_CELLS = 1 << 16
#: Larger embeddings may come from cells that are refused.
_PLAIN_SIZE = 1e40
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

    @cached_property
    def _projector(self) -> np.ndarray:
        return projector(self.y, self.problem.on_x.gamma)

    def embed_if_plain(self, blocks: Blocks) -> np.ndarray | None:
        """In one pass, if a product gives X and shows that no cell is a gap or out of range."""
        if (
            not (self.problem.layout.is_quadratic and self.problem.on_x.is_ridge)
            or blocks.absent_are_gaps
        ):
            return None
        blocks.pose(self.problem)
        return blocks.found if blocks.settle_on_product(self._projector) < _PLAIN_SIZE else None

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

    @cached_property
    def _products(self) -> dict[bool, tuple[np.ndarray, np.ndarray]]:
        """Y and a row to add to XY, for working units and for the original ones."""
        layout, wide = self.problem.layout, self.y.T
        if not layout.is_linear:
            return dict.fromkeys((False, True), (widened(wide), widened(0 * wide[:1])))
        unknown = 0 * self.usual[None]
        return {
            False: (widened(wide), widened(unknown)),
            True: (widened(wide / layout.factor), widened(layout.shift + unknown)),
        }

    def _write(
        self, x: np.ndarray, out: np.ndarray, original_units: bool, for_filling: bool
    ) -> None:
        layout, (wide, offsets) = self.problem.layout, self._products[bool(original_units)]
        fitted = out if layout.is_linear else np.empty((len(x), len(self.y)))
        room = np.empty((rebuilding.RUN + 1) * wide.shape[1])
        rebuilding.write_product(np.require(x, np.float64, ["C", "W"]), wide, offsets, fitted, room)
        if not layout.is_linear:
            cells = layout.decode(fitted, original_units) + 0 * self.usual
            out[:] = self._believable(cells, slice(None)) if for_filling else cells

    def rebuild(
        self,
        x: np.ndarray,
        threads: Threads,
        original_units: bool = True,
        for_filling: bool = False,
    ) -> np.ndarray:
        cells, step = np.empty((len(x), len(self.usual))), max(4 * _CHUNK_CELLS // len(self.y), 16)

        def run(begin: int, end: int) -> None:
            for first in range(begin, end, step):
                part = slice(first, min(first + step, end))
                self._write(x[part], cells[part], original_units, for_filling)

        threads.over_rows(run, len(x), 1, len(x) * len(self.y) * (2 + x.shape[1] / 8))
        return cells

    def errors(self, x: np.ndarray, truth: Blocks, for_filling: bool) -> ColumnErrors:
        """Over the cells that `truth` has. Levels are whole numbers, so a wrong one counts 1."""
        most, width = np.where(self.problem.layout.levels > 0, 1.0, np.inf), truth.width
        if truth.absent_are_gaps:
            sums = np.zeros((3, width))
            for places, wanted, found in self._stored_pairs(x, truth):
                found = self._believable(found, places) if for_filling else found
                seen = ~np.isnan(wanted + found)
                places, wanted = places[seen], wanted[seen]
                sums[0] += np.bincount(places, minlength=width)
                for total, guess in ((sums[1], found[seen]), (sums[2], self.usual[places])):
                    total += np.bincount(
                        places, np.minimum((guess - wanted) ** 2, most[places]), width
                    )
            return ColumnErrors(*sums)
        columns, step = widened(np.array([self.usual, most])), max(_CHUNK_CELLS // len(self.y), 16)

        def run(block: Block) -> np.ndarray:
            sums, own, cells = np.zeros((3, columns.shape[1])), x[block.rows], truth.unscaled(block)
            room = (
                np.empty((min(step, len(own)), width)),
                np.empty((rebuilding.RUN + 1) * sums.shape[1]),
            )
            for first in range(0, len(own), step):
                found = room[0][: len(own) - first]
                self._write(own[first : first + step], found, True, for_filling)
                rebuilding.add_errors(cells, first, found, columns, sums, room[1])
            return sums[:, :width]

        return ColumnErrors(*truth.add_blocks(run))

    def _stored_pairs(self, x: np.ndarray, truth: Blocks) -> Iterator[tuple[np.ndarray, ...]]:
        """Runs of a sparse table's cells: their columns, true values and rebuilt values."""
        layout = self.problem.layout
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
        return singular, signed(right.T).T
