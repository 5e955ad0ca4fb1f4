"""The cheapest assignment within size limits: a minimum-cost flow on a graph of the clusters.

Each cluster has a price, and each row starts in the cluster where its cost plus the price is
least. Shortest paths then carry one row at a time from clusters with too many to clusters with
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
from seedbed.kernels.vectors import bits, load_tile, lowest_bit, offset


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


@kernel
def carry_rows(
    rows: Rows,
    points: Points,
    market: Market,
    edges: Edges,
    lengths: np.ndarray,
    steps: np.ndarray,
    most_paths: int,
) -> int:
    """Remove up to `most_paths` units of excess. Returns 1 if none is left, -1 if costs overflow.

    `lengths` is room for a number for each node, and `steps` for three integers.
    """
    sink, excess, prices = len(edges.sizes), market.excess, market.prices
    came_from, carried, reached = steps[0], steps[1], steps[2]
    node = 0
    for _ in range(most_paths):
        for other in range(sink + 1):
            lengths[other], reached[other] = np.inf, 0
            node = other if excess[other] > excess[node] else node
        if excess[node] <= 0:
            return 1
        origin, lengths[node] = node, 0.0
        while excess[node] >= 0:
            reached[node], nearest = 1, -1
            has_rows = node < sink and market.quotas[node] + excess[node] > 0
            for other in range(sink + 1):
                if reached[other]:
                    continue
                cost, row = np.inf, -1
                if node == sink:
                    cost = 0.0 if market.quotas[other] > market.least[other] else cost
                elif other == sink:
                    cost = 0.0 if market.quotas[node] < market.most[node] else cost
                elif has_rows:
                    cost = _cheapest(rows, points, market, edges, node, other)
                    row = edges.movers[node, other, 0]
                length = lengths[node] + max(cost + (prices[other] - prices[node]), 0.0)
                if length < lengths[other]:
                    lengths[other], came_from[other], carried[other] = length, node, row
                if nearest < 0 or lengths[other] < lengths[nearest]:
                    nearest = other
            node = nearest
            if not lengths[node] < np.inf:
                return -1
        for other in range(sink + 1):
            prices[other] += lengths[node] - lengths[other] if reached[other] else 0.0
        excess[origin] -= 1
        excess[node] += 1
        while node != origin:
            if node == sink:
                market.quotas[came_from[node]] += 1
            elif came_from[node] == sink:
                market.quotas[node] -= 1
            else:
                _move(rows, points, market, edges, carried[node], node)
            node = came_from[node]
    return 0
