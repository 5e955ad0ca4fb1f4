"""Records with several fields of text: their distance, and where to cut between entities."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from seedbed.canopy.rows import Measure, Rows
from seedbed.canopy.sparse import sparse_rows
from seedbed.canopy.text import Vocabulary, tidy
from seedbed.kernels.canopy.hits import COSINE, Hits

#: Merges are followed up to this height, to see where they thin out.
HIGHEST_CUT = 0.6
_LOWEST_CUT, _USUAL_CUT, _SMOOTHING = 0.15, 0.42, 0.04
#: The cut backs off the valley's floor until it is this far up the side of the duplicates.
_CAUTION = 0.03


class RecordMeasure(Measure):
    """Half the distance of the joined text, and half the mean over the fields that both have.

    A field weighs the information in two records' agreeing on it. Equal values take no work.
    """

    def __init__(self, joined: Rows, fields: Sequence[np.ndarray]) -> None:
        super().__init__(joined.height, joined.threads, joined.blank)
        self.joined = joined
        self._fields: list[tuple] = []
        for cells in fields if len(fields) > 1 else ():
            places, spellings = pd.factorize(cells)
            codes, values = pd.factorize(np.array([tidy(each) or None for each in spellings]))
            codes = codes[places]
            if len(values) > 1:
                present = np.bincount(codes[codes >= 0])
                weight = -np.log(np.square(present / present.sum()).sum())
                rows = sparse_rows(Vocabulary.learn(values, present)[1], COSINE, self.threads)
                self._fields.append((codes, weight, rows))

    def take(self, rows: np.ndarray) -> "RecordMeasure":
        some = RecordMeasure(self.joined.take(rows), ())
        some._fields = [(codes[rows], *rest) for codes, *rest in self._fields]
        return some

    def _blend(self, left: np.ndarray, right: np.ndarray, whole: np.ndarray) -> np.ndarray:
        sums, weights = np.zeros((2, len(left)))
        for codes, weight, rows in self._fields:
            one, other = codes[left], codes[right]
            both = (one >= 0) & (other >= 0)
            differ = both & (one != other)
            sums[differ] += weight * rows.between(one[differ], other[differ])
            weights += weight * both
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
    the sorted merges of `count` distinct records, complete up to `highest`. A pull towards the
    usual cut, worth a merge or so, decides for files too small to show a valley.
    """
    edges = np.linspace(0, highest, 241)
    levels = (edges[1:] + edges[:-1]) / 2
    window = np.exp(-0.5 * np.square((levels[:, None] - levels) / _SMOOTHING))
    merging = np.histogram(heights[heights > 1e-9], edges)[0] @ (window / window.sum(axis=0))
    merging *= 2.5 * _SMOOTHING / edges[1]  # in the width of the window
    merging += np.square((levels - _USUAL_CUT) / 0.15)
    rates = merging / (count - np.searchsorted(heights, levels))
    first = int(np.searchsorted(levels, min(_LOWEST_CUT, highest / 2)))
    cut = first + int(rates[first:].argmin())
    allowed = rates[cut] + _CAUTION * (rates[: cut + 1].max() - rates[cut])
    while cautious and cut > first and rates[cut - 1] <= allowed:
        cut -= 1
    return float(levels[cut])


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
