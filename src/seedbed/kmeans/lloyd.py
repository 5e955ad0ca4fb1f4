"""Lloyd's iteration, with the repair of empty clusters."""

from typing import Any, cast

import numpy as np

from seedbed.core.records import Metrics, Step
from seedbed.engine.passes import KeepsCenters
from seedbed.kmeans.problem import Problem

#: Iterations over which `relax` expects its present saving to last.
_HORIZON = 25


class Run:
    """Centres, and the rows assigned to them. Whoever changes `centers` then calls `assign`."""

    #: The assignment has moved the centres since `_centers` was written. None was parked or freed.
    _left_behind: bool

    def __init__(self, problem: Problem, centers: np.ndarray) -> None:
        self.problem, self.centers = problem, np.array(centers, np.float64, order="C")
        self.assignment = problem.engine.start_assignment(len(centers), problem.limits)
        self.history: list[Step] = []
        self.n_iter, self.stop_reason = 0, "max_iter"
        self.assign()

    @property
    def centers(self) -> np.ndarray:
        if self._left_behind:
            cast(KeepsCenters, self.assignment).fetch_centers(self._centers)
            self._left_behind = False
        return self._centers

    @centers.setter
    def centers(self, centers: np.ndarray) -> None:
        self._centers, self._left_behind = centers, False

    def assign(self) -> None:
        self.sums = self.assignment.assign(self.centers)

    def state(self) -> list[Any]:
        """Labels and bounds are left out. Sums and work are not, since they have a history."""
        counts = self.history, self.n_iter, self.stop_reason, self.assignment.work
        return [self.centers, self.sums, self.problem._totss, *counts]

    def restore(self, state: list[Any]) -> None:
        self.centers, (moved, inertia, totals, mended), self.problem._totss, *counts = state
        self.assign()
        for held, saved in zip(self.sums.totals, totals, strict=True):
            held[:] = saved
        self.sums = self.sums._replace(moved=moved, inertia=inertia, mended=mended)
        history, self.n_iter, self.stop_reason, self.assignment.work = counts
        self.history = [Step(*step) for step in history]

    def totss(self) -> float:
        return self.problem.totss(self.sums, self.centers, self.sums.errors)

    def least_shift(self) -> float:
        """`tol` as scikit-learn means it: a share of the columns' mean variance."""
        tol, width = self.problem.tol, self._centers.shape[1]
        return tol and tol * self.totss() / (np.add.reduce(self.sums.weights) * width)

    def metrics(self) -> Metrics:
        sizes, _, errors = self.assignment.describe()
        within = float(np.add.reduce(errors))
        whole = self.problem.totss(self.sums, self.centers, errors)
        return Metrics(sizes, errors, within, whole - within, whole)

    def parked(self) -> np.ndarray:
        return (self._centers[:, 0] == np.inf).nonzero()[0]

    def renumber(self, order: np.ndarray) -> None:
        self.centers = self.centers[order]
        self.assignment.renumber(order)

    def drop_parked(self) -> None:
        if len(self.parked()):
            self.renumber((self.centers[:, 0] < np.inf).nonzero()[0])
            self.assign()

    def empty_clusters(self) -> np.ndarray:
        """Clusters without rows, other than those held or parked."""
        held = self.problem.n_held
        empty = (self.sums.counts[held:] == 0).nonzero()[0]
        return held + empty[self._centers[held + empty, 0] < np.inf] if len(empty) else empty

    def refill(self, empty: np.ndarray, rows_kept: int = 1) -> bool:
        """Give each empty cluster a different far row. False if every row is on its centre.

        A cluster that gives a row keeps at least `rows_kept`.
        """
        picks, donors = self.assignment.furthest(min(8 * len(empty) + 32, 256 + len(empty)))
        far = picks.squares > self.problem.rule.negligible
        limits, left = self.problem.limits, self.sums.counts - rows_kept
        left[: self.problem.n_held] = np.inf
        if limits is not None:
            left = np.minimum(left, self.assignment.describe().sizes - limits.least)
        taken: dict[bytes, int] = {}
        for row, point, donor in zip(picks.rows[far], picks.points[far], donors[far], strict=True):
            if left[donor] > 0 and len(taken) < len(empty) and point.tobytes() not in taken:
                taken[point.tobytes()] = row
                left[donor] -= 1
        if taken:
            self.sums = self.assignment.transfer(np.array([*taken.values()]), empty[: len(taken)])
        return bool(taken) if limits is not None else bool(far.any())

    def move_centers(self, every: bool = False) -> float:
        chosen = np.ones(len(self.centers), bool) if every else self.sums.changed
        chosen[: self.problem.n_held] = False
        return self.problem.rule.place(self.sums, self.centers, chosen)

    def step(self, every: bool) -> float:
        """Move the centres and assign. Returns the sum of squared shifts."""
        unit_length, advance = (
            self.problem.rule.unit_length,
            getattr(self.assignment, "advance", None),
        )
        if advance is None or unit_length is None:
            shift = self.move_centers(every)
            self.assign()
        else:
            (self.sums, shift), self._left_behind = advance(self.problem.n_held, unit_length), True
        return shift

    def iterate(self, max_iter: int, least_shift: float, from_means: bool = False) -> None:
        """Run Lloyd's iteration, counting and stopping as scikit-learn does."""
        monitor, self.stop_reason = self.problem.monitor, "max_iter"
        mark = monitor.mark("lloyd", self)
        done, from_means = mark.saved or (0, from_means)
        for iteration in range(done + 1, max_iter + 1):
            self.n_iter += 1
            self.history.append(Step("lloyd", self.n_iter, self.sums.inertia, self.sums.moved))
            monitor.report("lloyd", iteration, max_iter, self.sums.inertia)
            if monitor.stopped:
                self.stop_reason = "callback"
                return
            moved, empty = self.sums.moved if from_means else np.inf, self.empty_clusters()
            repairing = bool(len(empty)) and self.refill(empty)
            if not (moved or repairing or self.sums.mended):
                self.stop_reason = "converged"
                return
            shift, from_means = self.step(every=not from_means), True
            repairing |= self.sums.mended
            if (shift <= least_shift or moved < self.problem.least_moves) and not repairing:
                self.stop_reason = "tol" if shift and self.sums.moved else "converged"
                return
            mark.reach(iteration, from_means)

    def relax(self, settled: float, goal: float = np.inf) -> None:
        """Iterate, unrecorded, until a step saves under this share of a mean cluster's error.

        It gives up sooner if the error is not falling fast enough to get down to `goal`.
        """
        share = settled / (len(self._centers) - len(self.parked()))
        for iteration in range(self.problem.max_iter):
            before = self.sums.inertia
            self.step(every=not iteration)
            saved = before - self.sums.inertia
            if self.sums.moved < self.problem.least_trial_moves or saved <= max(
                share * before, (self.sums.inertia - goal) / _HORIZON
            ):
                return
