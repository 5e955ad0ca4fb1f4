"""Agglomerative clustering: one merge process over the pairs that canopies cover.

Without given canopies, every row or cluster is the centre of one, and their radius grows in
stages. All merges under a stage's radius are then exactly those of unrestricted linkage.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from seedbed.canopy.merging import BYTES_PER_EDGE, Merger, Merges, no_merges, select, stack
from seedbed.canopy.rows import Measure, Rows, joined, only
from seedbed.canopy.table import has_screen, merge_all, nearest_between, table_cycles
from seedbed.canopy.thresholds import Spread
from seedbed.core.errors import InputError
from seedbed.kernels.canopy import graph
from seedbed.kernels.canopy.hits import Hits

#: Neighbours that a stage aims to give the average cluster.
_NEIGHBOURS = 6
#: Cycles that rounds can always take before a full table is thought of.
_PATIENCE = 2e8
#: Cycles that rounds take however few the rows are. A table that costs less is used at once.
_LEAST_CYCLES = 6e7


class Plan(NamedTuple):
    """Merging stops at `height`, or at `n_clusters`, whichever comes first."""

    linkage: str
    height: float
    n_clusters: int
    weights: np.ndarray  #: how many identical rows each row stands for
    sources: np.ndarray | None  #: rows with the same number, unless it is -1, stay apart
    memory_limit: float

    def afford(self, edges: int) -> None:
        if edges * BYTES_PER_EDGE > self.memory_limit:
            raise InputError(
                f"merging needs at least {edges:,} pairs in memory, over the limit of "
                f"{self.memory_limit / 1e9:.3g} GB; give smaller canopies or cut the tree lower"
            )


def _sorted(merges: Merges) -> Merges:
    return select(merges, np.argsort(merges.heights, kind="stable"))


def _roots(height: int, merges: Merges) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's cluster after the merges, and the two clusters that each merge joined."""
    parents, kept, gone = np.arange(height, dtype=np.int32), merges.left.copy(), merges.right.copy()
    graph.unite(parents, kept, gone)
    graph.flatten(parents)
    return parents, kept, gone


def _spanning_forest(height: int, close: Iterable[Hits]) -> Merges:
    """Kruskal's algorithm, on the forest so far and a few more edges at a time."""

    def thinned(parts: list[Merges]) -> Merges:
        edges = _sorted(stack(*parts))
        _, kept, gone = _roots(height, edges)
        return select(edges, kept != gone)

    parts, count = [no_merges()], 0
    for hits in close:
        parts.append(Merges(*hits))
        if (count := count + len(hits.rows)) > 4 * height + (1 << 20):
            parts, count = [thinned(parts)], 0
    return thinned(parts)


def within_canopies(rows: Measure, covered: Iterable[Hits], plan: Plan) -> Merges:
    """`covered` has each pair that shares a canopy, with its distance."""
    if plan.linkage == "single":
        close = (only(hits, hits.distances < plan.height) for hits in covered)
        return _spanning_forest(rows.height, close)
    merger = Merger(rows, plan.linkage == "average", plan.weights, plan.sources)
    merger.connect(*_gather(covered, plan))
    merger.merge_below(plan.height, plan.n_clusters, last=True)
    return _sorted(stack(*merger.merges))


def until_enough(
    rows: Measure, covered: Iterable[Hits], plan: Plan, enough: Callable[[np.ndarray, float], bool]
) -> tuple[Merges, float]:
    """As `within_canopies`, but asks on the way up whether the heights so far are enough.

    Also returns the height reached.
    """
    if plan.linkage == "single":
        return within_canopies(rows, covered, plan), plan.height
    merger = Merger(rows, plan.linkage == "average", plan.weights, plan.sources)
    merger.connect(*_gather(covered, plan))
    for height in np.linspace(plan.height / 2, plan.height, 7):
        merger.merge_below(height, plan.n_clusters, last=height == plan.height)
        merges = _sorted(stack(*merger.merges))
        if enough(merges.heights, height):
            break
    return merges, float(height)


def _next_radius(rows: Rows, neighbours: float, reached: float, plan: Plan) -> float:
    """A radius past the one `reached` that gives the average row about that many neighbours."""
    if neighbours >= rows.height:
        return plan.height
    spread = Spread(rows, 4 * neighbours / rows.height)
    if spread.share(plan.height) * rows.height < 3 * neighbours:
        return plan.height
    return min(plan.height, max(reached, spread.at(neighbours / rows.height)))


def _single_in_stages(rows: Rows, plan: Plan) -> Merges:
    forest, radius, neighbours = no_merges(), 0.0, float(_NEIGHBOURS)
    while radius < plan.height and rows.height - len(forest.heights) > plan.n_clusters:
        clusters, count = _roots(rows.height, forest)[0], rows.height - len(forest.heights)
        # Screening a pair costs about a 300th of listing it.
        if neighbours > max(rows.height / 300 + count, 1e6 / rows.height) and has_screen(rows):
            last = (only(h, h.distances < plan.height) for h in nearest_between(rows, clusters))
            return stack(forest, _spanning_forest(rows.height, last))
        radius, neighbours = _next_radius(rows, neighbours, radius, plan), 4 * neighbours
        # Every edge still needed has an end outside the largest cluster.
        leading = clusters != np.bincount(clusters).argmax() if len(forest.heights) else None
        close = (
            Hits(clusters[left[apart]], clusters[right[apart]], distances[apart])
            for left, right, distances in rows.close_pairs(radius, leading)
            for apart in [clusters[left] != clusters[right]]
        )
        forest = stack(forest, _spanning_forest(rows.height, close))
    return forest


def _gather(close: Iterable[Hits], plan: Plan) -> Hits:
    parts, count = [], 0
    for hits in close:
        parts.append(hits)
        plan.afford(count := count + len(hits.rows))
    return joined(parts)


def _by_cluster(hits: Hits, clusters: np.ndarray) -> Hits:
    """The nearest of the pairs of rows between each two clusters."""
    left, right = np.sort((clusters[hits.queries], clusters[hits.rows]), axis=0)
    hits = only(Hits(left, right, hits.distances), left != right)
    hits = only(hits, np.argsort(hits.distances, kind="stable"))
    return only(hits, np.unique(hits.queries.astype(np.int64) << 32 | hits.rows, True)[1])


def _by_table(rows: Rows, clusters: np.ndarray, plan: Plan) -> Merges:
    merges = merge_all(rows, clusters, plan.weights, plan.linkage)
    return select(merges, merges.heights < plan.height)


def in_stages(rows: Rows, plan: Plan) -> Merges:
    # Stages of single linkage need no rounds.
    enough = _LEAST_CYCLES / (4 if plan.linkage == "single" else 1)
    if plan.sources is None and table_cycles(rows, rows.height, plan.memory_limit) < enough:
        return _sorted(_by_table(rows, np.arange(rows.height), plan))
    if plan.linkage == "single":
        return _single_in_stages(rows, plan)
    merger = Merger(rows, plan.linkage == "average", plan.weights, plan.sources)
    radius, neighbours = 0.0, float(_NEIGHBOURS)
    while radius < plan.height and (before := merger.count) > plan.n_clusters:
        clusters = merger.clusters()
        is_root = clusters == np.arange(rows.height)
        means = rows
        if before < rows.height:
            means = rows.means((np.cumsum(is_root) - 1)[clusters], plan.weights) or rows
        radius = _next_radius(means, neighbours, radius, plan)
        hits = _gather(means.close_pairs(radius * (1 + 1e-9)), plan)
        if means is not rows:
            roots = np.flatnonzero(is_root).astype(np.int32)
            hits = Hits(roots[hits.queries], roots[hits.rows], hits.distances)
            rows.measured += means.measured
        elif before < rows.height:
            hits = _by_cluster(hits, clusters)
        plan.afford(merger.n_edges + len(hits.rows))
        merger.connect(*hits)
        merger.floor = radius
        by_table = table_cycles(rows, before, plan.memory_limit) if plan.sources is None else np.inf
        budget = max(_PATIENCE, by_table / 3)
        if not merger.merge_below(radius, plan.n_clusters, radius >= plan.height, budget, 1 / 16):
            return _sorted(stack(*merger.merges, _by_table(rows, merger.clusters(), plan)))
        if merger.count > 0.7 * before or (means is rows and before < rows.height):
            neighbours *= 3
    return _sorted(stack(*merger.merges))


def labels_after(height: int, merges: Merges) -> np.ndarray:
    """Clusters are numbered in the order of their first rows."""
    clusters = _roots(height, merges)[0]
    return (np.cumsum(clusters == np.arange(height)) - 1)[clusters]


def linkage_matrix(height: int, merges: Merges) -> np.ndarray:
    """SciPy's form. The clusters that are left are joined at infinity, to complete the tree."""
    clusters, kept, gone = _roots(height, merges)
    others = np.flatnonzero(clusters == np.arange(height))[1:].astype(np.int32)
    out = np.full((height - 1, 4), np.inf)
    out[: len(kept), 2] = merges.heights
    kept, gone = np.concatenate((kept, others * 0)), np.concatenate((gone, others))
    graph.number_nodes(kept, gone, np.arange(height), out)
    return out
