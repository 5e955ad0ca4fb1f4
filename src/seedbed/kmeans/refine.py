"""Local search after Lloyd's iteration: breathing (Fritzke, 2020), then Hartigan's moves.

A breath adds a few centres where the error is high and removes as many where they matter least.
The run has spare centres, parked when not in use, so its bounds and sums last throughout and a
breath touches only the rows near what moved.
"""

from typing import NamedTuple

import numpy as np

from seedbed.core.records import Step
from seedbed.kernels.moves import move_single_rows
from seedbed.kernels.rows import Points, dense_rows
from seedbed.kmeans.lloyd import Run


class Effort(NamedTuple):
    depth: int  #: the most centres that one breath adds
    patience: int  #: the most failed breaths at one depth before the next is shallower
    least_gain: float  #: the share of the error that a breath must save to count as a success
    luck: float  #: the spread of the random factors on a breath's choices, after a failure
    settled: float  #: iterations stop when they save this share of a mean cluster's error
    budget: float  #: in multiples of the work that Lloyd's iteration took
    single_rounds: int
    for_small_gains: float = np.inf  #: cycles, after which only large gains keep it going


EFFORTS = {
    "quick": Effort(5, 1, 3e-4, 0.2, 2e-3, 2.5, 2),
    "thorough": Effort(6, 10, 1e-4, 0.5, 1e-3, 28, 10),
}
#: However quick the first descent, this many cycles are never thought too much.
_LEAST_BUDGET = 2e7
#: What even the smallest descent costs, which earns no budget.
_SETTING_UP = 2e6
#: The extra centres need settle only this far to show which ones matter.
_INHALED = 1e-2
#: A breath that saves this share of the error has likely found a cluster that was missed.
_LARGE_GAIN = 3e-3
#: A single row moves the mean of a large cluster too little to be worth the search for it.
_ROWS_PER_ROUND = 1000


def spare_centers(effort: Effort, k: int) -> int:
    return min(effort.depth + k // 64, max(1, k // 2))


def refine(run: Run, effort: Effort, random: np.random.Generator) -> None:
    """Lower the run's error, and leave it where Lloyd's iteration would stop."""
    problem = run.problem
    problem.monitor.once("refine", lambda: _search(run, effort, random), run, random)
    run.iterate(problem.max_iter, run.least_shift())


def _search(run: Run, effort: Effort, random: np.random.Generator) -> None:
    problem, spent = run.problem, run.assignment.work
    limit = spent + max(effort.budget * (spent - _SETTING_UP), _LEAST_BUDGET)
    breathe(run, effort, random, limit)
    rows_each = problem.engine.height / len(run.centers)
    if problem.rule.is_mean and rows_each < _ROWS_PER_ROUND * effort.single_rounds:
        for _ in range(effort.single_rounds):
            before = run.sums.inertia
            if problem.monitor.stopped or not _move_single_rows(run):
                break
            if before - run.sums.inertia < effort.least_gain * before / 10:
                break


def breathe(run: Run, effort: Effort, random: np.random.Generator, work_limit: float) -> None:
    problem, best, least = run.problem, run.centers.copy(), run.sums.inertia
    depth = min(len(run.parked()), spare_centers(effort, len(best) - len(run.parked())))
    began, mark = run.assignment.work, problem.monitor.mark("breathe", run, random)
    best, least, depth, failures, successes, breaths = mark.saved or (best, least, depth, 0, 0, 0)
    while depth and least > 0 and run.assignment.work < work_limit and not problem.monitor.stopped:
        # After a failure the same choices would only fail again.
        luck = np.exp(effort.luck * (breaths > successes) * random.standard_normal((2, len(best))))
        added = add_centers(run, _crowded(run, depth, luck[0]), random)
        run.relax(_INHALED)
        remove_centers(run, added, luck[1])
        run.relax(effort.settled, goal=least)
        inertia, breaths = run.sums.inertia, breaths + 1
        if inertia < least * (1 - effort.least_gain):
            successes += 1
        elif (failures := failures + 1) >= min(effort.patience, 3 * successes):
            depth, failures = depth - 1 - depth // 8, 0  # rugged data earns more patience
        patient = run.assignment.work - began < effort.for_small_gains
        if not (patient or inertia < least * (1 - _LARGE_GAIN)):
            depth = 0
        if inertia < least:
            best, least = run.centers.copy(), inertia
            run.history.append(Step("refine", breaths, inertia, run.sums.moved))
        else:
            run.centers[:] = best
            run.assign()
        mark.reach(best, least, depth, failures, successes, breaths)
        total, work = breaths + depth * effort.patience, run.assignment.work
        afforded = breaths * (work_limit - work) / (work - began) if depth else 0
        problem.monitor.report(
            "refine", breaths, total, least, afforded if afforded < np.inf else None
        )


def _crowded(run: Run, count: int, luck: np.ndarray) -> np.ndarray:
    """The clusters with the most error; given `random`, with some luck in it."""
    errors = run.sums.errors * luck
    chosen = np.argsort(-errors, kind="stable")[:count]
    return chosen[errors[chosen] > 0]


def add_centers(run: Run, clusters: np.ndarray, random: np.random.Generator) -> int:
    """Split each of these clusters, in the direction of one of its rows."""
    members = run.assignment.members(clusters, random.random(len(clusters)))
    points = run.centers[clusters]
    points += 0.1 * (run.problem.engine.take(members) - points)
    run.centers[run.parked()[: len(clusters)]] = run.problem.rule.admit(points)
    run.assign()
    return len(clusters)


def remove_centers(run: Run, count: int, luck: np.ndarray | float = 1.0) -> None:
    """Park the centres that would be missed least, but never one with its nearest neighbour."""
    costs = run.assignment.removal_costs() * luck
    costs[run.parked()] = costs[: run.problem.n_held] = np.inf
    for _ in range(count):
        leaving = costs.argmin()
        gaps = run.centers - run.centers[leaving]
        run.centers[leaving] = costs[leaving] = gaps[leaving] = np.inf
        neighbour = np.einsum("ij,ij->i", gaps, gaps).argmin()
        costs[neighbour] = max(costs[neighbour], np.finfo(float).max)
    run.assign()


def _move_single_rows(run: Run) -> bool:
    """Try the rows that are nearly as close to another centre, and say whether one moved."""
    run.move_centers()
    run.assign()
    picks, labels = run.assignment.close_calls()
    sizes = run.sums.weights
    sizes[: run.problem.n_held] = np.inf
    rows, centers = dense_rows(picks.points), Points(run.centers.copy(), np.empty((0, 2)))
    if not move_single_rows(rows, picks.weights, labels, picks.points, centers, sizes):
        return False
    run.sums = run.assignment.transfer(picks.rows, labels)
    run.relax(1e-3)
    return True
