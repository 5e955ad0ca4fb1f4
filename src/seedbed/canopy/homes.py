"""A wanted number of canopies over an engine's rows, for the methods that move centres."""

import numpy as np
from scipy.sparse import csr_array

from seedbed.canopy.dense import dense_rows
from seedbed.canopy.rows import Rows, starts_of
from seedbed.canopy.sparse import sparse_rows
from seedbed.canopy.sweep import make_canopies
from seedbed.canopy.thresholds import Spread, Thresholds
from seedbed.engine.passes import Engine
from seedbed.engine.runners.memory import in_memory
from seedbed.engine.shards.sparse import SparseShard
from seedbed.kernels.canopy.centers import Homes
from seedbed.kernels.canopy.dense import Groups
from seedbed.kernels.canopy.hits import EUCLIDEAN

_ROWS_PER_CANOPY, _LEAST_SAMPLE = 8, 1000
_CENTER_CELLS = 1 << 23


def rows_of(engine: Engine, chosen: np.ndarray) -> Rows:
    """Some of an engine's rows, under the Euclidean distance of its working space."""
    if isinstance(engine, SparseShard):
        starts, columns, values, height, width = engine.subset(chosen).rows  # type: ignore[attr-defined]
        matrix = csr_array((values, columns.astype(np.int64), starts), (height, width))
        return sparse_rows(matrix, EUCLIDEAN, engine.threads)
    return dense_rows(in_memory(engine.take(chosen), None, engine.threads), EUCLIDEAN)


def most_centers(engine: Engine) -> int:
    """How many canopies' centres fit in a modest dense array."""
    return max(1, _CENTER_CELLS // engine.width)


def sample_centers(
    engine: Engine, count: int, random: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The centres of up to `count` canopies over a sample drawn by weight, and their threshold.

    The threshold shrinks until there are at least half that many, and the largest are kept.
    """
    size = max(_ROWS_PER_CANOPY * count, _LEAST_SAMPLE)
    sample = random.permutation(np.unique(engine.draw(random.random(size))))
    rows = rows_of(engine, sample)
    spread, share = Spread(rows, 1 / count), 2 / count
    while True:
        tight = spread.at(min(share, 0.5))
        canopies = make_canopies(
            rows, np.arange(rows.height), Thresholds(tight, tight), True, np.inf
        )
        if 2 * len(canopies.centers) >= count or share * len(spread.distances) < 1:
            break
        share /= 3
    largest = np.argsort(-np.bincount(canopies.labels), kind="stable")[:count]
    return sample[canopies.centers[np.sort(largest)]], tight


def make_homes(engine: Engine, anchors: np.ndarray, labels: np.ndarray) -> Homes:
    """Group the rows by label, and measure each to its anchor, a few anchors at a time."""
    members = np.argsort(labels.astype(np.min_scalar_type(len(anchors))), kind="stable")
    starts = starts_of(np.bincount(labels, minlength=len(anchors)))
    gaps, step = np.empty(len(labels)), most_centers(engine)
    for first in range(0, len(anchors), step):
        run = slice(starts[first], starts[min(first + step, len(anchors))])
        points, own = engine.take(anchors[first : first + step]), labels[members[run]] - first
        if len(anchors) <= step:
            gaps = engine.squares_to(points, labels.astype(np.int32))[members]
        else:
            gaps[run] = engine.subset(members[run]).squares_to(points, own.astype(np.int32))
    return Homes(Groups(starts, members.astype(np.int32)), anchors.astype(np.int64), np.sqrt(gaps))


def automatic_homes(engine: Engine, count: int) -> Homes:
    """About `count` canopies, with each row in that of its nearest centre."""
    count = max(1, min(count, most_centers(engine)))
    anchors, _ = sample_centers(engine, count, np.random.default_rng(0))
    return make_homes(engine, anchors, engine.nearest(engine.take(anchors)))
