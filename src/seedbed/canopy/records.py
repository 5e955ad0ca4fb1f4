"""Records with one or more fields of text: their distance, and where to cut between entities."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from seedbed.canopy.custom import edit_rows
from seedbed.canopy.rows import Measure, Rows
from seedbed.canopy.sparse import sparse_rows
from seedbed.canopy.text import Vocabulary, tidy
from seedbed.core.threads import Threads
from seedbed.kernels.canopy.hits import COSINE, Hits

#: One slip spoils three trigrams, which is much of a short value, so those are also compared by
#: edit distance, times this.
_EDIT_SCALE, _SHORT = 1.5, 64
#: Merges are followed up to this height, to see where they thin out.
HIGHEST_CUT = 0.6
_LOWEST_CUT, _USUAL_CUT, _SMOOTHING = 0.15, 0.42, 0.04
#: Merges of strangers grow with a higher power of the height than this, and those of copies don't.
_TILT = 1.5
#: The cut backs off a deep valley's floor until it is this far up the side of the copies.
_CAUTION = 0.1
#: It takes more merges than this above the valley to stop early.
FEWEST_STRANGERS = 1000


class _Field(NamedTuple):
    codes: np.ndarray  # each record's value, or -1
    weight: float
    short: np.ndarray  # by value, as are the next two
    trigrams: Rows
    edits: Rows

    def between(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        distances, short = self.trigrams.between(one, other), self.short[one] & self.short[other]
        by_edits = _EDIT_SCALE * self.edits.between(one[short], other[short])
        distances[short] = np.minimum(distances[short], by_edits)
        return distances


def _field(cells: np.ndarray, threads: Threads) -> _Field | None:
    """None if the records all agree. A field weighs the information in two records' agreeing."""
    places, spellings = pd.factorize(cells)
    codes, values = pd.factorize(np.array([tidy(each) or None for each in spellings], object))
    if len(values) < 2:
        return None
    codes = codes[places]
    counts = np.bincount(codes[codes >= 0])
    return _Field(
        codes,
        -np.log(np.square(counts / counts.sum()).sum()),
        np.array([len(value) <= _SHORT for value in values]),
        sparse_rows(Vocabulary.learn_tidied(values, counts)[1], COSINE, threads),
        edit_rows(values, "normalized_osa", threads, None),
    )


class RecordMeasure(Measure):
    """Half the distance of the joined text, and half the mean over the fields that both have."""

    def __init__(self, joined: Rows, fields: Sequence[np.ndarray]) -> None:
        super().__init__(joined.height, joined.threads, joined.blank)
        self.joined = joined
        self._fields = [field for cells in fields if (field := _field(cells, self.threads))]

    def take(self, rows: np.ndarray) -> RecordMeasure:
        some = RecordMeasure(self.joined.take(rows), ())
        some._fields = [field._replace(codes=field.codes[rows]) for field in self._fields]
        return some

    def _blend(self, left: np.ndarray, right: np.ndarray, whole: np.ndarray) -> np.ndarray:
        sums, weights = np.zeros((2, len(left)))
        for field in self._fields:
            one, other = field.codes[left], field.codes[right]
            both = (one >= 0) & (other >= 0)
            differ = both & (one != other)
            sums[differ] += field.weight * field.between(one[differ], other[differ])
            weights += field.weight * both
        return (whole + np.divide(sums, weights, out=whole.copy(), where=weights > 0)) / 2

    def _between(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self._blend(left, right, self.joined.between(left, right))

    def candidates(self, radius: float) -> Iterator[Hits]:
        """The pairs whose joined text is nearer than `radius`, with their distance as records."""
        for left, right, whole in self.joined.close_pairs(radius):
            self.measured += len(left)
            yield Hits(left, right, self._blend(left, right, whole))


def choose_cut(heights: np.ndarray, count: int, highest: float, cautious: bool) -> float:
    """The height at which the smallest share of the clusters is merging.

    Copies of one entity merge low and strangers merge high, with a valley between. `heights` are
    the sorted merges of `count` records, complete up to `highest`. A pull towards the usual cut,
    worth a merge or so, decides for files too small to show a valley.
    """
    edges = np.linspace(0, highest, 121)
    levels = (edges[1:] + edges[:-1]) / 2
    window = np.exp(-0.5 * np.square((levels[:, None] - levels) / _SMOOTHING))
    merging = np.histogram(heights[heights > 1e-9], edges)[0] @ (window / window.sum(axis=0))
    merging *= 2.5 * _SMOOTHING / edges[1]  # in the width of the window
    merging += np.square((levels - _USUAL_CUT) / 0.15)
    rates = merging / (count - np.searchsorted(heights, levels))
    first = int(np.searchsorted(levels, min(_LOWEST_CUT, highest / 2)))
    cut = first + int((rates / levels**_TILT)[first:].argmin())
    floor, peak = rates[cut], rates[: cut + 1].max()
    if cautious and peak > 2 * floor:
        while cut > first and rates[cut - 1] <= floor + _CAUTION * (peak - floor):
            cut -= 1
    return float(levels[cut])


def is_past_valley(heights: np.ndarray, count: int, reached: float) -> bool:
    """Whether strangers are plainly merging. Going higher would measure ever larger clusters."""
    if len(heights) <= FEWEST_STRANGERS:
        return False
    cut = choose_cut(heights, count, reached, cautious=False)
    below, above = np.searchsorted(heights, (cut, reached))
    return bool(reached > cut + 0.1 and above - below > max(FEWEST_STRANGERS, (count - below) / 8))


def pair_scores(labels: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Precision, recall and F1 over pairs of records. Those whose truth is -1 are left out."""
    labels, truth = labels[truth >= 0].astype(np.int64), truth[truth >= 0]

    def pairs(groups: np.ndarray) -> int:
        sizes = np.unique(groups, return_counts=True)[1]
        return int((sizes * (sizes - 1) // 2).sum())

    found, true, right = pairs(labels), pairs(truth), pairs(labels << 32 | truth)
    return {
        "precision": right / found if found else 1.0,
        "recall": right / true if true else 1.0,
        "f1": 2 * right / (found + true) if found + true else 1.0,
    }
