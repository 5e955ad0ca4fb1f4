"""Average and complete linkage over a sparse graph of clusters.

Under both, merging two clusters never brings them nearer to a third than the nearer was. So
clusters that are each other's nearest can all merge at once, in rounds, and give the same tree as
merging one pair at a time. An edge whose row pairs are not all measured holds a lower bound; the
missing *pieces* are measured when it comes to be a cluster's best. No pair is measured twice.

A cluster goes by its lowest row, from which its rows are chained. Chains are only ever joined end
to end, so the head and length of a former cluster still name its rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from seedbed.canopy.rows import Measure, starts_of
from seedbed.kernels.canopy import graph
from seedbed.kernels.canopy.dense import Groups

#: With the copies that a round makes.
BYTES_PER_EDGE = 240
_ROWS_AT_ONCE = 1 << 22
_ROUND_CYCLES, _EDGE_CYCLES = 500_000, 100


class Merges(NamedTuple):
    """A row of each of the two clusters, and the height."""

    left: np.ndarray
    right: np.ndarray
    heights: np.ndarray


class _Edges(NamedTuple):
    left: np.ndarray  # the lower cluster
    right: np.ndarray
    known: np.ndarray  # the weighted sum, or the greatest, of the distances measured
    bound: np.ndarray  # the same of lower bounds on the others
    missing: np.ndarray  # the weight of those others


class _Pieces(NamedTuple):
    """Blocks of row pairs that are not measured yet, and the clusters that they now lie in."""

    left: np.ndarray
    right: np.ndarray
    left_head: np.ndarray
    left_length: np.ndarray
    right_head: np.ndarray
    right_length: np.ndarray


def select[Table: (_Edges, _Pieces, Merges)](table: Table, chosen: np.ndarray) -> Table:
    places = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
    return type(table)(*(column.take(places) for column in table))


def stack[Table: (_Edges, _Pieces, Merges)](*tables: Table) -> Table:
    return type(tables[0])(*map(np.concatenate, zip(*tables, strict=True)))


def no_merges() -> Merges:
    return Merges(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))


class Merger:
    def __init__(
        self, rows: Measure, average: bool, weights: np.ndarray, sources: np.ndarray | None
    ) -> None:
        self.rows, self.count, self.merges = rows, rows.height, [no_merges()]
        #: A distance that clusters without an edge are at least apart, if one is known.
        self.floor: float | None = None
        #: Estimated cycles spent on rounds. Counted, not timed, so it is the same in every run.
        self.work = 0.0
        self._average, self._weights, self._sources = average, weights, sources
        self._combine = np.add if average else np.maximum
        self._parents = np.arange(rows.height, dtype=np.int32)
        self._tails, self._successors = self._parents.copy(), self._parents.copy()
        self._lengths, self._masses = np.ones(rows.height, np.int32), weights.copy()
        self._heights = np.zeros(rows.height)
        none = self._parents[:0]
        self._edges = _Edges(none, none, *np.empty((3, 0)))
        self._pieces = self._whole(none, none)

    @property
    def n_edges(self) -> int:
        return len(self._edges.left)

    def clusters(self) -> np.ndarray:
        """Each row's cluster."""
        graph.flatten(self._parents)
        return self._parents

    def _whole(self, left: np.ndarray, right: np.ndarray) -> _Pieces:
        return _Pieces(left, right, left, self._lengths[left], right, self._lengths[right])

    def _keys(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.minimum(left, right).astype(np.int64) << 32 | np.maximum(left, right)

    def connect(self, left: np.ndarray, right: np.ndarray, values: np.ndarray) -> None:
        """Add the edges that are new, of distinct pairs of clusters.

        A value is the distance if both clusters are single rows, and otherwise a lower bound.
        """
        if self.n_edges:
            old = np.sort(self._keys(self._edges.left, self._edges.right))
            keys = self._keys(left, right)
            new = old.take(np.searchsorted(old, keys), mode="clip") != keys
            left, right, values = left[new], right[new], values[new]
        left, right = np.minimum(left, right), np.maximum(left, right)
        weights = self._masses[left] * self._masses[right]
        open_ = (self._lengths[left] > 1) | (self._lengths[right] > 1)
        values = np.where(open_, np.maximum(values * (1 - 1e-9), self.floor or 0.0), values)
        values = values * weights if self._average else values
        known, bound = np.where(open_, 0.0, values), np.where(open_, values, 0.0)
        added = _Edges(left, right, known, bound, weights * open_)
        self._edges = stack(self._edges, self._allowed(added))
        self._pieces = stack(self._pieces, self._whole(left[open_], right[open_]))

    def _allowed(self, edges: _Edges) -> _Edges:
        """Without the edges that would put two rows of one source together."""
        if self._sources is None or not len(edges.left):
            return edges
        named = np.flatnonzero(self._sources >= 0)
        places = self.clusters()[named], self._sources[named]
        held = csr_array((np.ones(len(named), bool), places), (self.rows.height,) * 2)
        return select(edges, np.diff(held[edges.left].multiply(held[edges.right]).indptr) == 0)

    def _values(self) -> np.ndarray:
        edges = self._edges
        if not self._average:
            return np.maximum(edges.known, edges.bound)
        weights = self._masses.take(edges.left) * self._masses.take(edges.right)
        if self.floor is None:  # pairs that share no canopy are taken to be the further ones
            return edges.known / (weights - edges.missing)
        return (edges.known + edges.bound) / weights

    def merge_below(
        self,
        height: float,
        n_clusters: int,
        last: bool,
        budget: float = np.inf,
        spared: float = 0.0,
    ) -> bool:
        """Merge until `n_clusters` remain. False if `work` passed the budget first.

        Unless this is the `last` call, a `spared` share of the clusters can wait for the next.
        """
        while self.count > n_clusters:
            self.work += _ROUND_CYCLES + _EDGE_CYCLES * self.n_edges
            if self.work > budget:
                return False
            edges, values = self._edges, self._values()
            best = np.full(self.rows.height, -1, np.int32)
            graph.find_best(edges.left, edges.right, values, height, best)
            active = np.flatnonzero(best >= 0)
            if len(active) <= (0 if last else self.count * spared):
                break
            chosen = self._surely_needed(best[active], values, self.count - n_clusters)
            exact = edges.missing[chosen] == 0
            mutual = (best[edges.left[chosen]] == chosen) & (best[edges.right[chosen]] == chosen)
            if not exact.all():
                self._measure(chosen[~exact], best)
            ready = chosen[exact & mutual]
            merges = Merges(edges.left[ready], edges.right[ready], values[ready])
            if last:  # a cluster with no edge under the height will never have one
                self._keep_among(best >= 0)
            if len(ready):
                self._merge(merges)
        return True

    def _surely_needed(self, best: np.ndarray, values: np.ndarray, needed: int) -> np.ndarray:
        """Those of the best edges that cannot be higher than the last of the merges needed.

        That many merges involve one cluster more, each at no less than its best value.
        """
        edges, ends = np.unique(best, return_counts=True)
        if len(best) <= needed + 1:
            return edges
        order = np.lexsort((-ends, values[edges]))
        return edges[order[: max(1, np.searchsorted(np.cumsum(ends[order]), needed + 1, "right"))]]

    def _keep_among(self, active: np.ndarray) -> None:
        edges, pieces = self._edges, self._pieces
        self._edges = select(edges, active.take(edges.left) & active.take(edges.right))
        self._pieces = select(pieces, active.take(pieces.left) & active.take(pieces.right))

    def _groups(self, heads: np.ndarray, lengths: np.ndarray) -> Groups:
        starts = starts_of(lengths)
        groups = Groups(starts, np.empty(starts[-1], np.int32))
        graph.follow_chains(self._successors, heads, groups)
        return groups

    def _measure(self, chosen: np.ndarray, best: np.ndarray) -> None:
        """Measure what these edges lack. Each is the `best` of one of its clusters, or both."""
        edges, pieces = self._edges, self._pieces
        left, right, partners = edges.left[chosen], edges.right[chosen], np.full_like(best, -1)
        for one, other in ((left, right), (right, left)):
            partners[one[best[one] == chosen]] = other[best[one] == chosen]
        by_left = partners.take(pieces.left) == pieces.right
        found = by_left | (partners.take(pieces.right) == pieces.left)
        due = np.flatnonzero(found)
        owners = best[np.where(by_left[due], pieces.left[due], pieces.right[due])]
        sizes = np.cumsum(pieces.left_length[due] + pieces.right_length[due], dtype=np.int64)
        cuts = np.flatnonzero(np.diff(sizes // _ROWS_AT_ONCE)) + 1
        for run, run_owners in zip(np.split(due, cuts), np.split(owners, cuts), strict=True):
            left = self._groups(pieces.left_head[run], pieces.left_length[run])
            right = self._groups(pieces.right_head[run], pieces.right_length[run])
            sums, greatest = self.rows.across(left, right, self._weights)
            self._combine.at(edges.known, run_owners, sums if self._average else greatest)
        edges.bound[chosen] = edges.missing[chosen] = 0.0
        self._pieces = select(pieces, ~found)

    def _merge(self, merges: Merges) -> None:
        kept, gone = merges.left, merges.right
        self._parents[gone] = kept
        self._contract(kept, gone)
        self._successors[self._tails[kept]] = gone
        self._tails[kept] = self._tails[gone]
        self._lengths[kept] += self._lengths[gone]
        self._masses[kept] += self._masses[gone]
        # Rounding, or a near pair that shared no canopy, must not put a merge below its parts.
        self._heights[kept] = np.max((merges.heights, *self._heights[[kept, gone]]), axis=0)
        self.merges.append(Merges(kept, gone, self._heights[kept]))
        self.count -= len(kept)

    def _contract(self, kept: np.ndarray, gone: np.ndarray) -> None:
        """Make one edge of the up to four between the halves of two clusters."""
        parents, partners = self._parents, np.full(self.rows.height, -1, np.int32)
        partners[kept], partners[gone] = gone, kept
        edges = self._edges
        touched = (partners.take(edges.left) >= 0) | (partners.take(edges.right) >= 0)
        old = select(edges, touched & (partners.take(edges.left) != edges.right))
        keys = self._keys(parents[old.left], parents[old.right])
        order = np.argsort(keys, kind="stable")
        old, keys = select(old, order), keys[order]
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        left, right = (keys[firsts] >> 32).astype(np.int32), keys[firsts].astype(np.int32)
        known, bound = (self._combine.reduceat(part, firsts) for part in (old.known, old.bound))
        missing = np.add.reduceat(old.missing, firsts)

        in_order = parents[old.left] < parents[old.right]
        lower, upper = np.where(in_order, (old.left, old.right), (old.right, old.left))
        corners = 2 * (parents[lower] != lower) + (parents[upper] != upper)
        present, pieces = np.bitwise_or.reduceat(1 << corners, firsts), [self._pieces]
        for corner in range(4):
            one = partners[left] if corner & 2 else left
            other = partners[right] if corner & 1 else right
            absent = np.flatnonzero((one >= 0) & (other >= 0) & (present >> corner & 1 == 0))
            weights = self._masses[one[absent]] * self._masses[other[absent]]
            missing[absent] += weights
            if self._average:
                bound[absent] += weights * (self.floor or 0.0)
            else:
                bound[absent] = np.maximum(bound[absent], self.floor or np.inf)
            pieces.append(self._whole(one[absent], other[absent]))
        every = stack(*pieces)
        self._pieces = every._replace(
            left=parents.take(every.left), right=parents.take(every.right)
        )
        new = self._allowed(_Edges(left, right, known, bound, missing))
        self._edges = stack(select(edges, ~touched), new)
