"""Lloyd's iteration, with the repair of empty clusters."""

import numpy as np

from seedbed.core.records import Step
from seedbed.kmeans.problem import Problem


class Run:
    """Centres, and the rows assigned to them. Whoever changes `centers` then calls `assign`."""

    def __init__(self, problem: Problem, centers: np.ndarray) -> None:
        self.problem, self.centers = problem, np.array(centers, np.float64, order="C")
        self.assignment = problem.engine.start_assignment(len(centers))
        self.history: list[Step] = []
        self.n_iter, self.stop_reason = 0, "max_iter"
        self.assign()

    def assign(self) -> None:
        self.sums = self.assignment.assign(self.centers)

    def empty_clusters(self) -> np.ndarray:
        """Clusters without rows, other than those held or parked."""
        held = self.problem.n_held
        empty = (self.sums.counts[held:] == 0).nonzero()[0]
        return held + empty[self.centers[held + empty, 0] < np.inf] if len(empty) else empty

    def refill(self, empty: np.ndarray) -> bool:
        """Give each empty cluster a different far row. False if every row is on its centre."""
        picks, donors = self.assignment.furthest(min(8 * len(empty) + 32, 256 + len(empty)))
        far = picks.squares > self.problem.rule.negligible
        left = self.sums.counts.copy()
        taken: dict[bytes, int] = {}
        for row, point, donor in zip(picks.rows[far], picks.points[far], donors[far], strict=True):
            can_give = left[donor] > 1 or donor < self.problem.n_held
            if can_give and len(taken) < len(empty) and point.tobytes() not in taken:
                taken[point.tobytes()] = row
                left[donor] -= 1
        if taken:
            self.sums = self.assignment.transfer(np.array([*taken.values()]), empty[: len(taken)])
        return bool(far.any())

    def move_centers(self, every: bool = False) -> float:
        chosen = np.ones(len(self.centers), bool) if every else self.sums.changed
        chosen[: self.problem.n_held] = False
        return self.problem.rule.place(self.sums, self.centers, chosen)

    def iterate(self, max_iter: int, least_shift: float) -> None:
        """Run Lloyd's iteration, counting and stopping as scikit-learn does."""
        monitor, first = self.problem.monitor, True
        self.stop_reason = "max_iter"
        for _ in range(max_iter):
            self.n_iter += 1
            self.history.append(Step("lloyd", self.n_iter, self.sums.inertia, self.sums.moved))
            monitor.report("lloyd", self.n_iter, self.problem.max_iter, self.sums.inertia)
            if monitor.stopped:
                self.stop_reason = "callback"
                return
            settled, empty = not (first or self.sums.moved), self.empty_clusters()
            repairing = bool(len(empty)) and self.refill(empty)
            if settled and not repairing:
                self.stop_reason = "converged"
                return
            shift, first = self.move_centers(every=first), False
            self.assign()
            if shift <= least_shift and not repairing:
                self.stop_reason = "tol" if self.sums.moved else "converged"
                return
