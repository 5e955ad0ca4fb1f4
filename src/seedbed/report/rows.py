"""The parts of a report that look at single rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from seedbed.core.records import Silhouette
from seedbed.engine.passes import Engine

_MAP_ROWS, _LEAST_EACH, _BLOCK_CELLS = 5000, 15, 2_000_000


class FlatMap(NamedTuple):
    points: np.ndarray
    labels: np.ndarray
    means: np.ndarray  #: of each cluster, on the map


class Examined(NamedTuple):
    typical: pd.DataFrame
    typical_labels: np.ndarray
    map: FlatMap
    silhouette: Silhouette


def _members(labels: np.ndarray, k: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(labels, minlength=k))
    return np.split(np.argsort(labels, kind="stable"), ends[:-1])


def typical_rows(labels: np.ndarray, squares: np.ndarray, k: int) -> np.ndarray:
    """The rows nearest to each centre, cluster by cluster."""
    each, chosen = min(3, max(1, 18 // k)), []
    for rows in _members(labels, k):
        if len(rows) > each:
            rows = rows[np.argpartition(squares[rows], each)[:each]]
        chosen.append(rows[np.lexsort((rows, squares[rows]))])
    return np.concatenate(chosen)


def flat_map(engine: Engine, labels: np.ndarray, masses: np.ndarray, means: np.ndarray) -> FlatMap:
    """A sample, on the plane along which the clusters' means spread most.

    One or two clusters span no plane, so a little of the rows' own spread completes it.
    """
    random, share = np.random.default_rng(0), _MAP_ROWS / len(labels)
    drawn = [
        random.choice(rows, min(len(rows), max(_LEAST_EACH, round(share * len(rows)))), False)
        for rows in _members(labels, len(means))
    ]
    rows, step = random.permutation(np.concatenate(drawn)), max(8, _BLOCK_CELLS // engine.width)
    middle = np.average(means, axis=0, weights=masses)
    # A small, far cluster stands out from any side, so its distance gets no extra say.
    lengths = np.linalg.norm(means - middle, axis=1)
    pulls = np.minimum(1, np.median(lengths) / np.where(lengths > 0, lengths, 1))
    between = (means - middle) * (pulls * np.sqrt(masses / masses.sum()))[:, None]
    own = engine.take(rows[: min(step, 500)]) - middle
    spread = np.vstack((between, own * 1e-3 / np.sqrt(len(own))))
    axes = np.zeros((engine.width, 2))
    found = randomized_svd(spread, min(2, engine.width), random_state=0)[2]
    axes[:, : len(found)] = found.T
    blocks = [engine.take(rows[first : first + step]) @ axes for first in range(0, len(rows), step)]
    return FlatMap(np.vstack(blocks) - middle @ axes, labels[rows], (means - middle) @ axes)
