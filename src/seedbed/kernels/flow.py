"""The cheapest assignment within size limits: a minimum-cost flow on a graph of the clusters.

Each cluster has a price, and each row starts in the cluster where its cost plus the price is
least. Shortest paths then carry rows from clusters with too many to clusters with
too few, and the prices rise so that every row stays where it is cheapest. An edge from cluster a
to cluster b is the row of a that costs least to move to b. A last node, the sink, stands for the
slack between the limits.
"""

from typing import Any, NamedTuple

import numpy as np

from seedbed.kernels.jit import helper, inlined, kernel
from seedbed.kernels.nearest import valid_lanes
from seedbed.kernels.rows import Points, Rows, distance, weight_of
from seedbed.kernels.sharing import Piece, shared
from seedbed.kernels.target import TILE
from seedbed.kernels.vectors import (
    OCTET,
    bits,
    greatest,
    least,
    load_first,
    load_octet,
    load_tile,
    lowest_bit,
    octet,
    offset,
    peak,
    store,
    where,
)


class Market(NamedTuple):
    """Everything with an entry for each row or each node."""

    weights: np.ndarray
    labels: np.ndarray
    squares: np.ndarray  # each row's squared distance to its centre
    least: np.ndarray
    most: np.ndarray
    quotas: np.ndarray  # the size that each cluster is heading for
    excess: np.ndarray
    prices: np.ndarray


class Edges(NamedTuple):
    """For each pair of clusters, a heap that holds every row whose move costs under `cutoffs`."""

    costs: np.ndarray  # [from, to, place]
    movers: np.ndarray
    sizes: np.ndarray  # [from, to]; an empty heap is refilled when it is next needed
    cutoffs: np.ndarray
    all_costs: np.ndarray  # room for a heap of one cluster's rows
    all_movers: np.ndarray


class Paths(NamedTuple):
    """Room for Dijkstra's search, with each line padded to whole octets."""

    costs: np.ndarray  # [from, to], up to date unless `stale[from]`
    stale: np.ndarray
    open: np.ndarray  # the shortest length so far, or NaN once it is final
    lengths: np.ndarray
    sources: np.ndarray  # node numbers, as floats so that they go in the same vectors


@shared
def assign_at_prices(rows: Rows, points: Points, market: Market, piece: Piece) -> bool:
    for row in range(piece.begin, piece.end):
        weight, best = weight_of(market.weights, row), np.inf
        for center in range(len(points.coordinates)):
            square = distance(rows, row, points, center)
            cost = weight * square + market.prices[center]
            if cost < best or (cost == best and square < market.squares[row]):
                best, market.labels[row], market.squares[row] = cost, center, square
        if not best < np.inf:
            return False
    return True


@helper
def _sift_down(costs: Any, movers: Any, size: int, place: int, cost: float, mover: int) -> None:
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and costs[child + 1] < costs[child]
        if cost <= costs[child]:
            break
        costs[place], movers[place], place = costs[child], movers[child], child
    costs[place], movers[place] = cost, mover


@inlined
def _heap(edges: Edges, source: int, target: int) -> tuple[Any, Any]:
    start = (source * len(edges.sizes) + target) * edges.costs.shape[2]
    return offset(edges.costs, start), offset(edges.movers, start)


@helper
def _refill(
    rows: Rows, points: Points, market: Market, edges: Edges, source: int, target: int
) -> None:
    costs, movers, size = offset(edges.all_costs, 0), offset(edges.all_movers, 0), 0
    for first in range(0, rows.height, TILE):
        members = bits(load_tile(market.labels, first) == source)
        members &= valid_lanes(rows.height - first)
        while members:
            row = first + lowest_bit(members)
            members &= members - 1
            further = distance(rows, row, points, target) - market.squares[row]
            costs[size], movers[size] = weight_of(market.weights, row) * further, row
            size += 1
    for place in range(size // 2 - 1, -1, -1):
        _sift_down(costs, movers, size, place, costs[place], movers[place])
    kept_costs, kept_movers = _heap(edges, source, target)
    edges.sizes[source, target] = kept = min(size, edges.costs.shape[2] // 2)
    for place in range(kept):
        kept_costs[place], kept_movers[place] = costs[0], movers[0]
        size -= 1
        _sift_down(costs, movers, size, 0, costs[size], movers[size])
    edges.cutoffs[source, target] = costs[0] if size else np.inf


@inlined
def _cheapest(
    rows: Rows, points: Points, market: Market, edges: Edges, source: int, target: int
) -> float:
    """The cost of the edge, whose row is then at the top of its heap. `source` has rows."""
    costs, movers = _heap(edges, source, target)
    size = edges.sizes[source, target]
    while size > 0 and market.labels[movers[0]] != source:
        edges.sizes[source, target] = size = size - 1
        _sift_down(costs, movers, size, 0, costs[size], movers[size])
    if not size:
        _refill(rows, points, market, edges, source, target)
    return costs[0]


@helper
def _move(rows: Rows, points: Points, market: Market, edges: Edges, row: int, home: int) -> None:
    market.labels[row], market.squares[row] = home, distance(rows, row, points, home)
    for target in range(len(edges.sizes)):
        place = edges.sizes[home, target]
        if not place:
            continue
        further = distance(rows, row, points, target) - market.squares[row]
        cost = weight_of(market.weights, row) * further
        if cost < edges.cutoffs[home, target]:
            full = place == edges.costs.shape[2]
            edges.sizes[home, target] = 0 if full else place + 1
            if not full:
                costs, movers = _heap(edges, home, target)
                while place > 0 and cost < costs[(place - 1) // 2]:
                    parent = (place - 1) // 2
                    costs[place], movers[place], place = costs[parent], movers[parent], parent
                costs[place], movers[place] = cost, row


@helper
def _edge(
    rows: Rows, points: Points, market: Market, edges: Edges, source: int, target: int
) -> float:
    sink = len(edges.sizes)
    if source == target:
        return np.inf
    if source == sink:
        return 0.0 if market.quotas[target] > market.least[target] else np.inf
    if target == sink:
        return 0.0 if market.quotas[source] < market.most[source] else np.inf
    if market.quotas[source] + market.excess[source] > 0:
        return _cheapest(rows, points, market, edges, source, target)
    return np.inf


@inlined
def _relax(paths: Paths, prices: np.ndarray, node: int) -> int:
    """Shorten the open paths by way of this node, and return the end of the shortest, or -1."""
    costs, shortest = offset(paths.costs, node * paths.costs.shape[1]), octet(np.inf)
    for first in range(0, len(prices), OCTET):
        rise = load_first(prices, first, len(prices) - first) - prices[node]
        length = greatest(load_octet(costs, first) + rise, 0.0) + paths.lengths[node]
        known = load_octet(paths.open, first)
        store(paths.sources, first, where(length < known, node, load_octet(paths.sources, first)))
        store(paths.open, first, least(length, known))
        shortest = least(least(length, known), shortest)
    best = -peak(0.0 - shortest)
    for first in range(0, len(prices) if best < np.inf else 0, OCTET):
        found = bits(load_octet(paths.open, first) == best)
        if found:
            return first + lowest_bit(found)
    return -1


@kernel
def carry_rows(
    rows: Rows, points: Points, market: Market, edges: Edges, paths: Paths, most_paths: int
) -> int:
    """Find up to `most_paths` paths. Returns 1 if no excess is left, -1 if costs overflow."""
    sink, excess, prices = len(edges.sizes), market.excess, market.prices
    node = 0
    for _ in range(most_paths):
        for other in range(len(paths.open)):
            paths.open[other] = np.inf if other <= sink else np.nan
        for other in range(sink + 1):
            node = other if excess[other] > excess[node] else node
        if excess[node] <= 0:
            return 1
        origin, paths.open[node] = node, 0.0
        while excess[node] >= 0:
            paths.lengths[node], paths.open[node] = paths.open[node], np.nan
            for other in range(sink + 1 if paths.stale[node] else 0):
                paths.costs[node, other] = _edge(rows, points, market, edges, node, other)
            paths.stale[node] = False
            node = _relax(paths, prices, node)
            if node < 0:
                return -1
        end, tight = node, True
        for other in range(sink + 1):
            if np.isnan(paths.open[other]):
                prices[other] += paths.open[end] - paths.lengths[other]
        while tight:  # copies of a row follow it along the same path
            excess[origin] -= 1
            excess[end] += 1
            node = end
            while node != origin:
                source = int(paths.sources[node])
                if node == sink:
                    market.quotas[source] += 1
                elif source == sink:
                    market.quotas[node] -= 1
                else:
                    _move(rows, points, market, edges, edges.movers[source, node, 0], node)
                paths.stale[source] = paths.stale[node] = True
                node = source
            node, tight = end, excess[origin] > 0 and excess[end] < 0
            while tight and node != origin:
                source = int(paths.sources[node])
                cost = _edge(rows, points, market, edges, source, node)
                node, tight = source, cost == paths.costs[source, node]
    return 0
