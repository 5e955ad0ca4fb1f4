"""One whole fit: starts, Lloyd's iteration, and the best of several."""

from collections.abc import Callable

import numpy as np

from seedbed.core.randomness import streams
from seedbed.kmeans.lloyd import Run
from seedbed.kmeans.problem import Problem

#: Below this many cycles a pass, threads do better on whole restarts than on parts of a pass.
_SMALL_PASS = 3e6
#: Below this, Python takes most of a restart's time and threads would only queue for it.
_TINY_PASS = 1e5

Start = Callable[[np.random.Generator], np.ndarray]


def descend(problem: Problem, centers: np.ndarray) -> Run:
    """Lloyd's iteration from these centres."""
    run = Run(problem, centers)
    run.iterate(problem.max_iter, problem.least_shift(run.sums))
    return run


def best_run(
    problem: Problem, start: Start, n_clusters: int, n_init: int, random: np.random.Generator
) -> Run:
    """The run with the least error; of equals, the first."""

    def one_run(stream: np.random.Generator) -> Run:
        return descend(problem, problem.rule.admit(start(stream)))

    if n_init == 1:
        return one_run(random)
    threads = problem.engine.threads
    side_by_side = _TINY_PASS < problem.engine.pass_cycles(n_clusters) < _SMALL_PASS
    at_once = threads.usable(np.inf) if side_by_side and not problem.monitor.listeners else 1
    batch = 1 if at_once == 1 else 5 * at_once
    calls, best = [(stream,) for stream in streams(random, n_init)], None
    for first in range(0, n_init, batch):
        for run in threads.map(one_run, calls[first : first + batch], at_once):
            if best is None or run.sums.inertia < best.sums.inertia * (1 - 1e-9):
                best = run
        del run  # its bounds would be a third set in memory
        if problem.monitor.stopped:
            break
    assert best is not None
    return best
