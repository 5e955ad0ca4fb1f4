"""What the training rows say about a row before its cells are seen.

The best fit to a row's observed cells can be wild in directions that those cells barely pin down,
and its gaps lie in just those directions. So filling gaps also uses a normal prior with the mean
and covariance of the training X, weighted by the training loss per cell. An exact fit gives it no
weight.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from seedbed.glrm.blocks import Blocks
from seedbed.glrm.columns import dense_sample
from seedbed.glrm.fit import Fit
from seedbed.glrm.problem import Layout, Problem, Term
from seedbed.glrm.table import Table

_SAMPLE_CELLS = 1 << 16
#: The prior is taken from evenly spaced rows of X, with about this many entries.
_PRIOR_CELLS = 1 << 20
_TRIMMINGS = 20


class Prior(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray
    noise: float  #: the loss for each degree of freedom left

    def pull(self, ridge: float) -> np.ndarray:
        """P such that the prior costs |P(x - mean)|^2, less what a ridge on X already costs."""
        sizes = np.sqrt(self.covariance.diagonal() + self.mean**2)
        sizes = np.where(sizes > 0, sizes.max() if ridge else sizes, sizes.max() or 1.0)
        values, vectors = np.linalg.eigh(self.covariance / sizes / sizes[:, None])
        weights = np.maximum(self.noise / np.maximum(values, 1e-6) - ridge * sizes**2, 0.0)
        return np.sqrt(weights)[:, None] * vectors.T / sizes


class Cloud(NamedTuple):
    """All that a model keeps of the training X."""

    height: int
    gram: np.ndarray
    prior: Prior


def _trimmed_moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance without the rows that were themselves fitted wildly."""
    for _ in range(_TRIMMINGS):
        mean = x.mean(axis=0)
        covariance = (x - mean).T @ (x - mean) / len(x)
        sizes = np.sqrt(covariance.diagonal())
        scores = (x - mean) / np.where(sizes > 0, sizes, 1.0)
        inverse = np.linalg.pinv(scores.T @ scores / len(x), hermitian=True)
        usual = (scores @ inverse * scores).sum(axis=1) <= 2 * x.shape[1] + 12
        if usual.all():
            break
        x = x[usual]
    return mean, covariance


def _every(step: int, first: int) -> slice:
    """Of rows that start at number `first`, those whose number is a multiple of `step`."""
    return slice(-first % step, None, step)


def _spaced_x(blocks: Blocks, step: int) -> np.ndarray:
    return blocks.found[_every(step, blocks.first)].copy()


def _sums(x: np.ndarray, on_x: Term) -> tuple[np.ndarray, float]:
    return x.T @ x, on_x.move(x)[1].sum() if on_x.gamma else 0.0


def _sums_of(blocks: Blocks, on_x: Term) -> tuple[np.ndarray, float]:
    return _sums(blocks.found, on_x)


def _share_without_outliers(table: Table, layout: Layout, fit: Fit) -> float:
    """How much of a robust loss would be left if gross errors were cut down to size."""
    robust = np.array([loss.robust for loss in layout.kinds])[layout.kind_of[layout.sources]]
    if not robust.any():
        return 1.0
    step = -(-table.height // max(_SAMPLE_CELLS // layout.width, 16))
    cells = layout.expand(dense_sample(table, _every(step, 0)))
    misses = abs(cells - np.concatenate(list(table.ask(_spaced_x, step))) @ fit.y.T)[:, robust]
    misses = misses[~np.isnan(misses)]
    if not misses.any():
        return 1.0
    return float(np.minimum(misses, 4 * np.quantile(misses, 0.75)).sum() / misses.sum())


class Training:
    """Makes the cloud when it is first needed, since many fits never need it."""

    def __init__(self, table: Table, problem: Problem, fit: Fit, cells: float) -> None:
        self._problem, self._fit, self._cells, rank = problem, fit, cells, fit.y.shape[1]
        self._has_gaps = cells < table.height * table.width
        self._share = _share_without_outliers(table, problem.layout, fit)
        self._step = -(-table.height // max(_PRIOR_CELLS // rank, 16 * rank))
        if table.is_parted:  # X is at hand only now
            sample = np.concatenate(list(table.ask(_spaced_x, self._step)))
            self.cloud = self._made(sample, *table.add_up(_sums_of, problem.on_x))

    @cached_property
    def cloud(self) -> Cloud:
        return self._made(self._fit.x[:: self._step], *_sums(self._fit.x, self._problem.on_x))

    def _made(self, sample: np.ndarray, gram: np.ndarray, penalty: float) -> Cloud:
        problem, fit, cells, (height, rank) = (
            self._problem,
            self._fit,
            self._cells,
            self._fit.x.shape,
        )
        loss = fit.history[-1] - penalty - _sums(fit.y, problem.on_y)[1]
        free = height if problem.on_x.is_discrete else height * rank
        noise = self._share * loss / max(cells - free, 0.1 * cells)
        # The floor still picks the likeliest of several exact fits.
        noise = float(max(noise, 1e-10 * problem.layout.unit**2))
        if self._has_gaps or not problem.layout.is_quadratic:
            mean, covariance = _trimmed_moments(sample)
        else:
            mean, covariance = sample.mean(axis=0), np.atleast_2d(np.cov(sample.T, bias=True))
        return Cloud(height, gram, Prior(mean, covariance, noise))
