"""Adding answers where they arise, with a result that does not depend on where that was."""

import functools
import operator
from typing import Any

import numpy as np

from seedbed.kernels.sums.bins import KEPT, add_bins, slice_up

Binned = tuple[np.ndarray, np.ndarray]


def _binned(term: np.ndarray) -> Binned:
    tops, bins = np.empty(term.size, np.int8), np.empty((term.size, KEPT))
    slice_up(term.astype(np.float64, copy=False).reshape(-1).view(np.int64), tops, bins)
    return tops, bins


class _Floats:
    """Terms of one shape and dtype. A few are kept as they are, which takes fewer bytes."""

    def __init__(self) -> None:
        self.terms: list[np.ndarray] = []
        self.binned: Binned | None = None

    def take(self, terms: list[np.ndarray], binned: Binned | None = None) -> None:
        self.terms += terms
        if binned:
            self._deposit(binned)
        if self.binned or len(self.terms) > KEPT:
            self._fold()

    def _deposit(self, binned: Binned) -> None:
        if self.binned:
            add_bins(*self.binned, *binned)
        else:
            self.binned = binned

    def _fold(self) -> None:
        while self.terms:
            self._deposit(_binned(self.terms.pop()))

    def value(self) -> np.ndarray:
        self._fold()
        assert self.binned
        bins = self.binned[1]
        return bins[:, 0] + bins[:, 1] + bins[:, 2]


class Total:
    """The sum of one term from each part.

    Floats are binned. Whole numbers, and objects that say `adds_in_any_order`, are simply added.
    Anything else goes along a fixed binary tree over the parts' numbers, as far as those at hand
    allow.
    """

    def __init__(self) -> None:
        self._whole: list[Any] = []
        self._floats: dict[tuple[tuple[int, ...], str], _Floats] = {}
        self._subtrees: dict[tuple[int, int], Any] = {}  #: by first part and number of parts

    def add(self, term: Any, number: int) -> None:
        if getattr(term, "adds_in_any_order", False):
            self._add_whole(term)
        elif not isinstance(term, int | float | np.ndarray | np.generic):
            self._add_subtree(number, 1, term)
        elif (array := np.array(term, order="C")).dtype.kind == "f":
            self._floats.setdefault((array.shape, array.dtype.str), _Floats()).take([array])
        else:
            self._add_whole(array if isinstance(term, np.ndarray) else term)

    def _add_whole(self, term: Any) -> None:
        self._whole = [self._whole[0] + term if self._whole else term]

    def _add_subtree(self, first: int, count: int, term: Any) -> None:
        while (first ^ count, count) in self._subtrees:
            other = self._subtrees.pop((first ^ count, count))
            term = other + term if first & count else term + other
            first, count = first & ~count, 2 * count
        self._subtrees[first, count] = term

    def merge(self, other: Total) -> None:
        for term in other._whole:
            self._add_whole(term)
        for form, floats in other._floats.items():
            self._floats.setdefault(form, _Floats()).take(floats.terms, floats.binned)
        for (first, count), term in other._subtrees.items():
            self._add_subtree(first, count, term)

    def value(self) -> Any:
        floats = [
            self._floats[shape, dtype].value().reshape(shape).astype(dtype, copy=False)[()]
            for shape, dtype in sorted(self._floats)
        ]
        subtrees = [self._subtrees[key] for key in sorted(self._subtrees)]
        return functools.reduce(operator.add, subtrees + floats + self._whole)
