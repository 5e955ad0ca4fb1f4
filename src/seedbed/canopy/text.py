"""From strings to TF-IDF vectors of their character trigrams."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from seedbed.canopy.rows import starts_of

_LATIN_ACCENTS, _NOT_WORD = re.compile("[\u0300-\u036f]"), re.compile(r"[\W_]")
FIELD_BREAK = "\t"
_BITS = 21  # of a code point


def _gap_unless_mark(found: re.Match[str]) -> str:
    """In many scripts vowels are marks, which `re` does not count as part of a word."""
    return found[0] if unicodedata.category(found[0])[0] == "M" else " "


_ASCII = _NOT_WORD.sub(" ", bytes(range(128)).decode().lower()).encode().ljust(256)


def tidy(text: str) -> str:
    """Lower case without accents, with one space for any run of spaces and punctuation."""
    if text.isascii():
        return b" ".join(text.encode().translate(_ASCII).split()).decode()
    text = _LATIN_ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return " ".join(_NOT_WORD.sub(_gap_unless_mark, text).split())


def _tidied(texts: Iterable[str]) -> list[str]:
    """With two spaces between fields. No trigram spans those, so their order is no matter."""
    return [
        "  ".join(map(tidy, text.split(FIELD_BREAK))) if FIELD_BREAK in text else tidy(text)
        for text in texts
    ]


def _count_trigrams(tidied: list[str]) -> tuple[csr_array, np.ndarray]:
    """Damped counts with a column for each trigram that occurs, and those trigrams, sorted."""
    padded = f" {'  '.join(tidied)}   "
    letters = np.frombuffer(padded.encode("utf-32-le"), np.uint32).astype(np.int64)
    codes = letters[:-2] << 2 * _BITS | letters[1:-1] << _BITS | letters[2:]
    joined = (letters[:-1] != ord(" ")) | (letters[1:] != ord(" "))
    places = np.flatnonzero(joined[:-1] & joined[1:])
    columns, trigrams = pd.factorize(codes[places], sort=True)
    starts = np.searchsorted(places, starts_of(np.fromiter(map(len, tidied), np.int64) + 2))
    counts = csr_array((np.ones(len(columns)), columns, starts), (len(tidied), len(trigrams)))
    counts.sum_duplicates()
    counts.data **= 0.25  # a word said twice should hardly count for more
    return counts, trigrams


def count_holders(texts: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
    """The trigrams, and how many texts have each."""
    counts, trigrams = _count_trigrams(_tidied(texts))
    return trigrams, np.bincount(counts.indices, minlength=len(trigrams))


def _rarity(holders: np.ndarray, total: float) -> np.ndarray:
    return 1 + np.log((1 + total) / (1 + holders))


class Vocabulary(NamedTuple):
    trigrams: np.ndarray
    #: Inverse document frequencies, smoothed as in scikit-learn. The last is for unseen trigrams.
    weights: np.ndarray

    @classmethod
    def learn(cls, texts: Iterable[str]) -> tuple[Vocabulary, csr_array]:
        """The vocabulary and the vectors of the texts."""
        return cls.learn_tidied(_tidied(texts))

    @classmethod
    def learn_tidied(
        cls, texts: Iterable[str], repeats: np.ndarray | None = None
    ) -> tuple[Vocabulary, csr_array]:
        """For texts that have been through `tidy`, and each occur once or `repeats` times."""
        counts, trigrams = _count_trigrams(list(texts))
        repeats = np.ones(counts.shape[0]) if repeats is None else repeats
        by_entry = np.repeat(repeats, np.diff(counts.indptr))
        holders = np.bincount(counts.indices, by_entry, len(trigrams) + 1)
        weights = _rarity(holders, repeats.sum())
        counts.data *= weights[counts.indices]
        return cls(trigrams, weights), counts

    @classmethod
    def merged(cls, counted: Iterable[tuple[np.ndarray, np.ndarray]], total: int) -> Vocabulary:
        """From `count_holders` of each run of the texts."""
        trigrams = np.empty(0, np.int64)
        holders: np.ndarray = np.empty(0)
        for more, counts in counted:
            trigrams, places = np.unique(np.concatenate((trigrams, more)), return_inverse=True)
            holders = np.bincount(places, np.concatenate((holders, counts)))
        return cls(trigrams, _rarity(np.append(holders, 0), total))

    def vectors(self, texts: Iterable[str]) -> csr_array:
        """Unseen trigrams get columns after the known ones: they match nothing, but they count."""
        counts, trigrams = _count_trigrams(_tidied(texts))
        known = len(self.trigrams)
        places = pd.Index(self.trigrams).get_indexer(pd.Index(trigrams))
        unseen = np.flatnonzero(places < 0)
        places[unseen] = known + np.arange(len(unseen))
        columns = places[counts.indices]
        values = counts.data * self.weights[np.minimum(columns, known)]
        return csr_array((values, columns, counts.indptr), (counts.shape[0], known + len(unseen)))
