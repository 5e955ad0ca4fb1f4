"""A start for rows that are many, or costly to read: a whole fit of a weighted sample."""

from dataclasses import replace
from typing import cast

import numpy as np

from seedbed.core.progress import Monitor, Progress
from seedbed.engine.merged.cover import MergedCover
from seedbed.engine.passes import Engine
from seedbed.engine.shards.cpu import RowStore
from seedbed.kmeans.fit import Plan, searched
from seedbed.kmeans.problem import Problem
from seedbed.kmeans.refine import EFFORTS
from seedbed.kmeans.seeding import automatic, choose_centers
from seedbed.kmeans.seeding.request import Request

_ROWS_PER_CENTER, _LEAST_ROWS = 256, 100_000
#: However small the memory limit, since fewer rows would hardly be a start.
_FEWEST_PER_CENTER = 8
#: A sample finds the small far groups if it was drawn by a cost within this factor of the fit's.
_ROUGHNESS = 8
_MOST_ROUNDS = 4
#: A sample is costly past this many cycles a pass. Its seeds then come from so many draws a centre.
_COSTLY_PASS, _DRAWS_FOR_SEEDS = 3e8, 32


def sample_size(k: int) -> int:
    """For rows in memory, where a sample must save more than it risks."""
    return max(_LEAST_ROWS // 2, 4 * _ROWS_PER_CENTER * k)


def is_worth_sampling(engine: Engine, plan: Plan) -> bool:
    quick = plan.effort == EFFORTS["quick"] and plan.limits is None
    many = engine.width > 1 and engine.height >= 6 * sample_size(plan.k)  # one column is exact
    return quick and many and isinstance(engine, RowStore)


def start_from_sample(
    problem: Problem, plan: Plan, request: Request, room: int, thrifty: bool
) -> np.ndarray:
    """The centres that `plan` finds for a sample, which has at most `room` rows.

    If `thrifty`, a costly sample is searched for small gains only as long as a full pass takes.
    """
    engine, k = problem.engine, plan.k
    size = max(min(room, max(_LEAST_ROWS, _ROWS_PER_CENTER * k)), _FEWEST_PER_CENTER * k)
    if not problem.rule.is_mean:
        problem.require_weight()
    seeds: list[np.ndarray] = []
    thrifty &= engine.height > size and engine.pass_cycles(k) * size / engine.height > _COSTLY_PASS
    if engine.height <= size:
        rows = np.arange(engine.height)
        weights = engine.weights_of(rows)
        sample = engine.subset(rows, None if (weights == 1).all() else weights)
    else:
        sample, seeds = _seeded_sample(request, size, thrifty and size > 2 * _DRAWS_FOR_SEEDS * k)

    def start(random: np.random.Generator) -> np.ndarray:
        if seeds:
            return seeds.pop()
        return choose_centers(automatic, request._replace(engine=sample, random=random))

    def pass_on(event: Progress) -> bool:
        """Without its inertia, which is not that of all the rows."""
        problem.monitor.report(f"sample {event.stage}", event.done, event.total)
        return problem.monitor.stopped

    monitor = Monitor(pass_on) if problem.monitor.listeners else Monitor()
    small = replace(problem, engine=sample, monitor=monitor, _totss=None)
    if plan.effort and isinstance(engine, RowStore):  # spend some of what the sample saves
        plan = plan._replace(effort=plan.effort._replace(budget=4 * plan.effort.budget, patience=2))
    if sample.height < engine.height:
        # Moves of single rows, or of under one row for each cluster, would only fit its noise.
        small.least_moves = k
        plan = plan._replace(effort=plan.effort and plan.effort._replace(single_rounds=0))
    if thrifty:
        small.least_moves = small.least_trial_moves = 2 * k
        cycles = engine.pass_cycles(k)
        plan = plan._replace(effort=plan.effort and plan.effort._replace(for_small_gains=cycles))
    run = searched(small, plan._replace(start=start), request.random)
    return run.centers[run.centers[:, 0] < np.inf]


def _seeded_sample(
    request: Request, size: int, thinned: bool = False
) -> tuple[Engine, list[np.ndarray]]:
    """Draw by distance from a few rows, the anchors. Draw again while seeds make better ones."""
    engine, rounds = request.engine, 0
    cover = cast(MergedCover, engine.start_cover(request.n_clusters))
    cover.add(engine.take(anchors := engine.draw(request.random.random(1))))
    while True:
        rows, weights = _topped_up(cover, anchors, size, *request.stand_ins(cover, size))
        sample = engine.subset(rows, weights)
        if thinned:
            fewer = _DRAWS_FOR_SEEDS * request.n_clusters
            (seeds,) = _seeded_sample(request._replace(engine=sample), fewer)[1]
        else:
            seeds = choose_centers(automatic, request._replace(engine=sample))
        squares = sample.squares_to(seeds, labels := sample.nearest(seeds))
        is_fine = np.average(squares, weights=weights) * _ROUGHNESS >= cover.mean_square()
        if (rounds := rounds + 1) == _MOST_ROUNDS or is_fine:
            return sample, [seeds]
        by_nearness = np.argsort(squares, kind="stable")
        nearest = by_nearness[np.unique(labels[by_nearness], return_index=True)[1]]
        points, anchors = sample.take(nearest), np.append(anchors, rows[nearest])
        del sample
        cover.add(points)


def _topped_up(
    cover: MergedCover, anchors: np.ndarray, size: int, rows: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A small, tight group is seldom drawn once it has an anchor, so that takes what is missing."""
    owned = cover.weights_owned()
    weights = weights * (owned.sum() / (size // 2))
    missing = owned - np.bincount(cover.owners_of(rows), weights, len(owned))
    short = missing > 0
    rows, places = np.unique(np.append(rows, anchors[short]), return_inverse=True)
    return rows, np.bincount(places, np.append(weights, missing[short]))
