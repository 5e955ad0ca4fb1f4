"""H2O's way of choosing k: split the widest range until the error stops falling enough."""

from dataclasses import replace

import numpy as np

from seedbed.core.records import KScore
from seedbed.kmeans.lloyd import Run
from seedbed.kmeans.problem import Problem


def with_h2o_stopping(problem: Problem) -> Problem:
    """H2O stops when fewer than one row in 10,000 changes cluster."""
    return replace(problem, least_moves=-(-problem.engine.height // 10_000))


def grow_by_splitting(problem: Problem, limit: int) -> tuple[Run, list[KScore]]:
    """A run at the chosen k, with its clusters in the order they were made."""
    engine, rule = problem.engine, problem.rule
    engine.check()
    problem.require_weight()
    numeric, n_variables = rule.variables(engine.width)
    least_gain = min(0.8, 0.02 + 10 / engine.sample_size() + 2.5 / n_variables**2)
    problem = with_h2o_stopping(problem)
    centers = np.full((min(limit, engine.height), engine.width), np.inf)
    centers[0] = rule.admit(engine.take(engine.draw(np.zeros(1))))[0]
    run = Run(problem, centers)
    run.iterate(problem.max_iter, 0.0)
    scores = [KScore(1, run.totss(), np.nan)]
    mark = problem.monitor.mark("split", run)
    scores = [KScore(*score) for score in mark.saved or scores]
    for new in range(len(scores), len(centers)):
        widths = run.assignment.widths()[:new, numeric].astype(np.float32)
        if not widths.any() or problem.monitor.stopped:
            break
        cluster, column = divmod(int(widths.argmax()), len(numeric))
        before = run.centers.copy(), run.n_iter, run.stop_reason, len(run.history)
        # The new centre must be in play before rows can be put in its cluster.
        run.centers[new] = run.centers[cluster]
        run.assign()
        run.sums = run.assignment.split(cluster, numeric[column], new)
        run.move_centers(every=True)
        run.assign()
        run.iterate(problem.max_iter, 0.0, from_means=True)
        error, last = run.history[-1].inertia, scores[-1].inertia
        scores.append(KScore(new + 1, error, 1 - error / last))
        if scores[-1].score < least_gain:
            run.centers[:], run.n_iter, run.stop_reason, steps = before
            del run.history[steps:]
            run.assign()
            break
        mark.reach(*scores)
    return run, scores
