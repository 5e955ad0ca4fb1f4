"""What is counted of a column in one run of rows. The tallies of two runs can be joined."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from seedbed.tables.columns import GAP, as_numbers, kind_of
from seedbed.tables.roles import Wholes

#: Whether a column is prose is judged by this many of its first distinct values.
FIRST_VALUES = 200


class Moments(NamedTuple):
    dtype: str
    rows: int
    gaps: int
    weight: float = 0.0
    mean: float = 0.0
    squares: float = 0.0  #: about the mean

    def joined(self, later: Moments) -> Moments:
        weight, shift = self.weight + later.weight, later.mean - self.mean
        share = later.weight / weight if later.weight else 0.0
        squares = self.squares + later.squares + shift * shift * self.weight * share
        dtype = later.dtype if self.dtype == "int64" else self.dtype
        counts = self.rows + later.rows, self.gaps + later.gaps
        return Moments(dtype, *counts, weight, self.mean + shift * share, squares)


def moments_of(block: np.ndarray, dtypes: list[Any], weights: np.ndarray | None) -> list[Moments]:
    """Of each column, in which NaN is a gap."""
    gaps, (height, width) = np.isnan(block), block.shape
    shares, wholes, firsts = None, np.full(width, height), block[0]
    counts = np.count_nonzero(gaps, axis=0) if gaps.any() else np.zeros(width, int)
    if weights is not None or counts.any():
        shares = ~gaps if weights is None else ~gaps * weights[:, None]
        wholes = shares.sum(axis=0)
        firsts = np.where(wholes, block[(shares > 0).argmax(axis=0), np.arange(width)], 0)
    # Starting from a value makes a constant column come out as exactly zero.
    offsets = block - firsts
    if shares is not None:
        offsets[gaps] = 0

    def totals(values: np.ndarray) -> np.ndarray:
        return (values if shares is None else values * shares).sum(axis=0)

    shifts = totals(offsets) / np.where(wholes, wholes, 1)
    offsets -= shifts
    sums = counts, wholes, firsts + shifts, totals(np.square(offsets, out=offsets))
    name_of = {dtype: str(dtype) for dtype in set(dtypes)}
    columns = zip(dtypes, *(each.tolist() for each in sums), strict=True)
    return [Moments(name_of[dtype], height, *rest) for dtype, *rest in columns]


class Levels(NamedTuple):
    dtype: str
    rows: int
    gaps: int
    least: int  #: distinct values, at least and at most
    most: int
    #: The cells and the weight of each value, in the order first seen.
    counts: dict[Any, tuple[int, float]]
    complete: bool  #: otherwise `counts` has only the first values
    order: tuple[Any, ...] | None  #: of an ordered category

    def joined(self, later: Levels) -> Levels:
        """This takes over the dict, so that joining many parts is not quadratic."""
        counts, complete = self.counts, self.complete and later.complete
        if complete or len(counts) < FIRST_VALUES:
            for value, (cells, mass) in later.counts.items():
                known = counts.get(value, (0, 0.0))
                counts[value] = known[0] + cells, known[1] + mass
        least = max(self.least, later.least, len(counts))
        most = least if complete else self.most + later.most
        order = self.order and tuple(dict.fromkeys(self.order + (later.order or ())))
        sizes = self.rows + later.rows, self.gaps + later.gaps, least, most
        return Levels(self.dtype, *sizes, counts, complete, order or later.order)


class Hashes(NamedTuple):
    found: list[np.ndarray]

    def joined(self, later: Hashes) -> Hashes:
        found = self.found + later.found
        if sum(map(len, found[1:])) > len(found[0]):
            found = [pd.unique(np.concatenate(found))]
        return Hashes(found)

    def distinct(self) -> int:
        return len(pd.unique(np.concatenate(self.found)))


class Stretch:
    """A typed column's cells in one run of rows."""

    def __init__(self, name: Any, series: pd.Series, weights: np.ndarray | None = None) -> None:
        self.name, self.series, self.weights = name, series, weights

    @functools.cached_property
    def _numbers(self) -> np.ndarray:
        return as_numbers(self.name, self.series, kind_of(self.series))

    @functools.cached_property
    def _factors(self) -> tuple[np.ndarray, Any]:
        return pd.factorize(self.series)

    def wholes(self) -> Wholes:
        return Wholes.of(self.name, self.series.dropna().to_numpy())

    def moments(self) -> Moments:
        return moments_of(self._numbers[:, None], [self.series.dtype], self.weights)[0]

    def levels(self, in_full: bool) -> Levels:
        """Unless `in_full`, what looks like an identifier gives only its first values."""
        (places, distinct), series = self._factors, self.series
        count = len(distinct)
        cells = np.bincount(places + 1, minlength=count + 1)
        masses = cells if self.weights is None else np.bincount(places + 1, self.weights, count + 1)
        shown = count if in_full or 2 * count <= len(places) - cells[0] else FIRST_VALUES
        pairs = zip(cells[1 : shown + 1].tolist(), masses[1 : shown + 1].tolist(), strict=True)
        counts = dict(zip(distinct[:shown].tolist(), pairs, strict=True))
        ordered = kind_of(series) == "category" and series.cat.ordered
        order = tuple(series.cat.categories) if ordered else None
        sizes = len(places), int(cells[0]), count, count
        return Levels(str(series.dtype), *sizes, counts, shown >= count, order)

    def hashes(self, share: float) -> Hashes:
        """Of that share of the distinct values. Every part picks the same ones."""
        distinct = pd.Series(self._factors[1])
        found = pd.util.hash_pandas_object(distinct, index=False, categorize=False).to_numpy()
        return Hashes([found[found <= share * 2.0**64]])

    def values(self, code_of: Mapping[Any, int] | None) -> np.ndarray:
        """The cells as numbers, or as the codes of their values."""
        if code_of is None:
            return self._numbers
        places, distinct = self._factors
        return np.array([*map(code_of.__getitem__, distinct.tolist()), GAP], np.int32)[places]
