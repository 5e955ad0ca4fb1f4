"""One whole fit: starts, Lloyd's iteration, and the best of several."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from seedbed.core.randomness import streams
from seedbed.engine.passes import SizeLimits
from seedbed.kmeans.lloyd import Run
from seedbed.kmeans.one_column import optimal_centers
from seedbed.kmeans.problem import Problem
from seedbed.kmeans.refine import Effort, refine, spare_centers
from seedbed.kmeans.rules import Means, Modes
from seedbed.kmeans.size_limits import impose

#: Below this many cycles a pass, threads do better on whole restarts than on parts of a pass.
_SMALL_PASS = 3e6
#: Below this, Python takes most of a restart's time and threads would only queue for it.
_TINY_PASS = 1e5

Start = Callable[[np.random.Generator], np.ndarray]


def descend(
    problem: Problem, centers: np.ndarray, effort: Effort | None, random: np.random.Generator
) -> Run:
    """Lloyd's iteration from these centres, then local search if there is an `effort`."""
    k = len(centers)
    if k == 1 or k == problem.n_held:
        effort = None  # there is nothing to search
    if effort:
        parked = np.full((spare_centers(effort, k - problem.n_held), centers.shape[1]), np.inf)
        centers = np.concatenate((centers, parked))
    run = Run(problem, centers)
    run.iterate(problem.max_iter, run.least_shift())
    if effort and run.sums.inertia > 0 and not problem.monitor.stopped:
        refine(run, effort, random)
    return run


class Plan(NamedTuple):
    """How to fit k clusters."""

    k: int
    start: Start
    n_init: int = 1
    effort: Effort | None = None
    limits: SizeLimits | None = None
    #: The user gave the starts, so each keeps its number.
    numbered: bool = False


def _one_run(problem: Problem, plan: Plan, random: np.random.Generator) -> Run:
    centers = problem.rule.admit(problem.monitor.once("start", lambda: plan.start(random), random))
    if plan.limits is None:
        return descend(problem, centers, plan.effort, random)
    if plan.numbered:
        return descend(replace(problem, limits=plan.limits), centers, None, random)
    run = impose(descend(problem, centers, plan.effort, random), plan.limits)
    run.iterate(problem.max_iter, run.least_shift())
    return run


def best_run(problem: Problem, plan: Plan, random: np.random.Generator) -> Run:
    """The run with the least error; of equals, the first."""
    n_init, one_run = plan.n_init, partial(_one_run, problem, plan)
    if not problem.rule.is_mean:
        problem.require_weight()
    plain = problem.rule.is_mean and not problem.n_held and not plan.numbered
    if plan.effort and plain and problem.engine.width == 1 and plan.limits is None:
        return descend(problem, optimal_centers(problem.engine, plan.k), None, random)
    if n_init == 1:
        return one_run(random)
    threads = problem.engine.threads
    side_by_side = _TINY_PASS < problem.engine.pass_cycles(plan.k) < _SMALL_PASS
    watched = problem.monitor.listeners or problem.monitor.trail
    at_once = threads.usable(np.inf) if side_by_side and not watched else 1
    batch = 1 if at_once == 1 else 5 * at_once
    calls, best = [(stream,) for stream in streams(random, n_init)], None
    mark = problem.monitor.mark("restarts", random)
    done, state = mark.saved or (0, None)
    if state:
        best = Run(problem, state[0])
        best.restore(state)
    for first in range(done, n_init, batch):
        for run in threads.map(one_run, calls[first : first + batch], at_once):
            if best is None or run.sums.inertia < best.sums.inertia * (1 - 1e-9):
                best = run
        del run  # its bounds would be a third set in memory
        mark.reach(first + batch, best)
        if problem.monitor.stopped:
            break
    assert best is not None
    return best


def relaxed(problem: Problem) -> Problem:
    """With shares of levels for centres. A commonest level cannot be moved a little at a time."""
    return (
        replace(problem, rule=Means(), _totss=None) if isinstance(problem.rule, Modes) else problem
    )


def searched(problem: Problem, plan: Plan, random: np.random.Generator) -> Run:
    """`best_run`, after a search with plain means if the rule's own centres would jump."""
    if plan.effort and not plan.numbered and problem.rule.is_coarse:
        rough = best_run(relaxed(problem), plan._replace(limits=None), random)
        rough.drop_parked()
        plan = plan._replace(start=lambda _: rough.centers, n_init=1)
    return best_run(problem, plan, random)
