"""Rows under a distance that only Python can compute: a user's function, or an edit distance."""

from collections.abc import Callable
from typing import Any

import numpy as np

from seedbed.canopy.dense import dense_rows
from seedbed.canopy.rows import Rows, joined
from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.engine.runners.memory import in_memory
from seedbed.kernels.canopy.hits import MANHATTAN, Hits

#: The module of `rapidfuzz.distance` behind each name, and its function.
EDIT_DISTANCES = {
    "levenshtein": ("Levenshtein", "distance"),
    "damerau_levenshtein": ("DamerauLevenshtein", "distance"),
    "osa": ("OSA", "distance"),
    "indel": ("Indel", "distance"),
    "normalized_levenshtein": ("Levenshtein", "normalized_distance"),
    "normalized_damerau_levenshtein": ("DamerauLevenshtein", "normalized_distance"),
    "normalized_indel": ("Indel", "normalized_distance"),
    "normalized_osa": ("OSA", "normalized_distance"),
    "jaro": ("Jaro", "distance"),
    "jaro_winkler": ("JaroWinkler", "distance"),
}
#: Those that count edits, and how far one edit can move a text's `letter_counts`.
LETTERS_PER_EDIT = {"levenshtein": 2, "damerau_levenshtein": 2, "osa": 2, "indel": 1}
_LETTER_BINS = 32


def letter_counts(texts: np.ndarray, threads: Threads, blank: np.ndarray) -> Rows:
    """Rows under Manhattan distance. Letters may share a column, which only shortens it."""
    letters = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32) % _LETTER_BINS
    counts = np.zeros((len(texts), _LETTER_BINS), np.float32)
    np.add.at(counts, (np.repeat(np.arange(len(texts)), list(map(len, texts))), letters), 1)
    return dense_rows(in_memory(counts, None, threads), MANHATTAN, blank)


class CustomRows(Rows):
    """`items` has one entry, or one line, for each row."""

    batch_limit = 1  # a larger batch would measure pairs that the sequential algorithm does not
    slow = True

    def __init__(
        self, items: Any, metric: Callable[..., Any], threads: Threads, blank: np.ndarray | None
    ) -> None:
        super().__init__(items.shape[0], threads, blank)
        self.items, self.metric = items, metric

    def take(self, rows: np.ndarray) -> CustomRows:
        return type(self)(self.items[rows], self.metric, self.threads, self.blank[rows])

    def _measure(self, ones: Any, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        pairs = zip(left.tolist(), right.tolist(), strict=True)
        answers = [self.metric(ones[one], self.items[other]) for one, other in pairs]
        try:
            distances = np.array(answers, float).reshape(len(answers))
        except TypeError, ValueError:
            raise InputError(f"the metric must return a number, got {answers[0]!r}") from None
        # Formulas such as one minus a cosine round to just under zero.
        if not (valid := distances > -1e-6).all():
            value, row = distances[valid.argmin()], right[valid.argmin()]
            raise InputError(f"the metric gave {value} for row {row}; a distance must be 0 or more")
        return np.maximum(distances, 0.0)

    def _between(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self._measure(self.items, left, right)

    def within(self, queries: Any, radius: float, wanted: np.ndarray) -> Hits:
        rows, parts = np.flatnonzero(wanted).astype(np.int32), []
        for query in range(queries.height):
            asked = np.full(len(rows), query, np.int32)
            distances = self._measure(queries.items, asked, rows)
            near = distances < radius
            parts.append(Hits(asked[near], rows[near], distances[near]))
        self.measured += queries.height * len(rows)
        return joined(parts)


class EditRows(CustomRows):
    slow = False

    def _measure(self, ones: Any, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        from rapidfuzz.process import cpdist

        workers = self.threads.usable(500 * len(left))
        pairs = ones[left], self.items[right]
        return cpdist(*pairs, scorer=self.metric, dtype=np.float64, workers=workers)


def edit_rows(texts: np.ndarray, name: str, threads: Threads, blank: np.ndarray | None) -> EditRows:
    from rapidfuzz import distance

    module, function = EDIT_DISTANCES[name]
    return EditRows(texts, getattr(getattr(distance, module), function), threads, blank)
