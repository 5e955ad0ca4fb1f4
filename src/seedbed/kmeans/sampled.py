"""A start for rows that are costly to read: a whole fit of a weighted sample, made in memory."""

from dataclasses import replace

import numpy as np

from seedbed.core.progress import Monitor, Progress
from seedbed.engine.passes import Engine
from seedbed.kmeans.fit import Plan, searched
from seedbed.kmeans.problem import Problem
from seedbed.kmeans.seeding import automatic, choose_centers
from seedbed.kmeans.seeding.request import Request

_ROWS_PER_CENTER, _LEAST_ROWS = 256, 100_000
#: However small the memory limit, since fewer rows would hardly be a start.
_FEWEST_PER_CENTER = 8
#: A sample finds the small far groups if it was drawn by a cost within this factor of the fit's.
_ROUGHNESS = 8
_MOST_ROUNDS = 4


def start_from_sample(problem: Problem, plan: Plan, request: Request, room: int) -> np.ndarray:
    """The centres that `plan` finds for a sample, which has at most `room` rows."""
    engine, k = problem.engine, plan.k
    size = max(min(room, max(_LEAST_ROWS, _ROWS_PER_CENTER * k)), _FEWEST_PER_CENTER * k)
    if not problem.rule.is_mean:
        problem.require_weight()
    seeds: list[np.ndarray] = []
    if engine.height <= size:
        rows = np.arange(engine.height)
        weights = engine.weights_of(rows)
        sample = engine.subset(rows, None if (weights == 1).all() else weights)
    else:
        sample, seeds = _seeded_sample(request, size)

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
    run = searched(small, plan._replace(start=start), request.random)
    return run.centers[run.centers[:, 0] < np.inf]


def _seeded_sample(request: Request, size: int) -> tuple[Engine, list[np.ndarray]]:
    """Draw again, by distance from the last sample's seeds, while those are much the better."""
    cover, rounds = request.begin()[0], 0
    while True:
        rows, weights = request.stand_ins(cover, size)
        sample = request.engine.subset(rows, weights)
        seeds = choose_centers(automatic, request._replace(engine=sample))
        cost = np.average(sample.squares_to(seeds, sample.nearest(seeds)), weights=weights)
        if (rounds := rounds + 1) == _MOST_ROUNDS or cost * _ROUGHNESS >= cover.mean_square():
            return sample, [seeds]
        del sample
        cover.add(seeds)
