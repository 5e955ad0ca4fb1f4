"""Choosing k: grow it from warm starts, and score each k by the Calinski-Harabasz index.

That index cannot answer 1, so a k counts only if it fits better, by more than chance would, than
it does on evenly spread rows of the same shape. The result depends on the data alone.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from seedbed.core.records import KScore
from seedbed.engine.passes import Engine
from seedbed.engine.runners.memory import in_memory
from seedbed.kmeans.lloyd import Run
from seedbed.kmeans.problem import Problem
from seedbed.kmeans.refine import Effort, add_centers, breathe, remove_centers

_POLISH = Effort(2, 1, least_gain=1e-3, luck=0.2, settled=1e-2, budget=math.inf, single_rounds=0)
_GROWING = 3e-2
#: Up to this many rows, the log of how far a k must beat chance is at most k times the margin.
_TINY_ROWS, _TINY_MARGIN = 100, 0.65
_REFERENCE_ROWS, _SHAPE_ROWS, _SHAPE_CELLS = 2000, 400, 4_000_000


class Choice(NamedTuple):
    centers: np.ndarray
    scores: list[KScore]


class _Ladder:
    """The least error found for each k, by one run that gains and loses centres."""

    def __init__(self, problem: Problem, limit: int, chance: _Chance | None = None) -> None:
        engine, self._random = problem.engine, np.random.default_rng(0)
        centers = np.full((limit + _POLISH.depth, engine.width), np.inf)
        centers[0] = problem.rule.admit(engine.take(engine.draw(np.zeros(1))))[0]
        self.run, self.limit, self._chance = Run(problem, centers), limit, chance
        self.run.relax(0.0)
        self._size = engine.sample_size()
        self.errors = {1: self.run.totss()}
        self.best, self.best_centers = 1, self.run.centers.copy()

    def state(self) -> list[Any]:
        return [self.run, self._random, [*self.errors.items()], self.best, self.best_centers]

    def restore(self, state: list[Any]) -> None:
        run, self._random.bit_generator.state, errors, self.best, self.best_centers = state
        self.run.restore(run)
        self.errors = dict(errors)

    def index(self, k: int) -> float:
        """On a line the error falls as 1 / k^2 with no clusters at all, which is allowed for."""
        if k == 1:
            return math.nan
        within, spare_rows = self.errors[k], self._size - k
        ratio = (self.errors[1] - within) / within if within > 0 else math.inf
        on_a_line = self._chance is not None and self._chance.on_a_line
        return ratio * spare_rows / (k * k - 1 if on_a_line else k - 1)

    def _note(self) -> None:
        k, error = len(self.run.centers) - len(self.run.parked()), self.run.sums.inertia
        if k > 1 and error < self.errors.get(k, math.inf):
            self.errors[k] = error
            counts = self._chance is not None and self._chance.is_beaten(k, error / self.errors[1])
            if counts and (self.best in (1, k) or self.index(k) > self.index(self.best)):
                self.best, self.best_centers = k, self.run.centers.copy()

    def _step_up(self, settled: float) -> None:
        add_centers(self.run, np.array([self.run.sums.errors.argmax()]), self._random)
        self.run.relax(settled)
        self._note()

    def climb(self) -> None:
        problem = self.run.problem
        exact = problem.rule.negligible * float(self.run.sums.weights.sum())
        mark = problem.monitor.mark("climb", self)
        for k in range(mark.saved[0] + 1 if mark.saved else 2, self.limit + 1):
            problem.monitor.report("choosing k", k - 1, self.limit, self.run.sums.inertia)
            if self.run.sums.inertia <= exact or problem.monitor.stopped:
                break
            self._step_up(_GROWING)
            mark.reach(k)

    def polish(self) -> None:
        """Greedy growth misplaces a few centres, so search around the best k until it stays."""
        run, mark = self.run, self.run.problem.monitor.mark("polish", self)
        polished = set(mark.saved or ())
        while self.best > 1 and self.best not in polished and not run.problem.monitor.stopped:
            polished.add(k := self.best)
            self.rest_at(self.best_centers)
            breathe(run, _POLISH, self._random, math.inf)
            self._note()
            centers = run.centers.copy()
            for _ in range(min(3, k - 2)):
                remove_centers(run, 1)
                run.relax(_POLISH.settled)
                self._note()
            if k < max(self.errors) and self.best == k:
                self.rest_at(centers)
                self._step_up(_POLISH.settled)
            mark.reach(*polished)

    def rest_at(self, centers: np.ndarray) -> None:
        self.run.centers[:] = centers
        self.run.assign()


def estimate_k(problem: Problem, limit: int) -> Choice:
    engine = problem.engine
    engine.check()
    problem.require_weight()
    limit = min(limit, max(2, engine.sample_size() // 2), engine.height)
    ladder = _Ladder(problem, limit, _Chance(engine, limit))
    ladder.climb()
    ladder.polish()
    scores = [KScore(k, error, ladder.index(k)) for k, error in sorted(ladder.errors.items())]
    return Choice(ladder.best_centers[ladder.best_centers[:, 0] < np.inf], scores)


def _principal_variances(engine: Engine) -> np.ndarray:
    """The variances along a sample's principal axes, largest first, as shares of the largest."""
    count = _REFERENCE_ROWS if engine.width <= 32 else _SHAPE_ROWS
    count = max(8, min(count, _SHAPE_CELLS // engine.width))
    sample = engine.take(np.unique(engine.draw((np.arange(count) + 0.5) / count)))
    lengths = np.linalg.svd(sample - sample.mean(axis=0), compute_uv=False)
    if not lengths[0] > 0:
        return np.ones(min(engine.width, 2))
    # Rounded, so that the last bits of LAPACK's answer cannot change ours.
    variances = ((lengths / lengths[0]) ** 2).astype(np.float32).astype(float)
    return variances[variances > 1e-14]


class _Chance:
    """The share of the error that each k leaves on a uniform box with the data's variances."""

    def __init__(self, engine: Engine, limit: int) -> None:
        variances = _principal_variances(engine)
        self.on_a_line = len(variances) == 1
        self._dimensions = _dimensions(variances)
        self._height = min(engine.sample_size(), max(_REFERENCE_ROWS, 8 * limit))
        self._variances = variances / variances.sum()
        # Then the variances are those of all the rows, and a box can be given just the same.
        even = not np.ptp(engine.weights_of(np.arange(min(engine.height, _TINY_ROWS))))
        self._is_tiny = even and self._height == engine.height <= _TINY_ROWS
        random, shares = np.random.default_rng(1), np.zeros(limit + 1)
        boxes = min(4, 1 + 1000 // self._height)  # small ones vary, so take a mean
        for _ in range(boxes):
            box = random.random((self._height, len(variances)))
            box = (_whitened(box) if self._is_tiny else box) * np.sqrt(variances)
            ladder = _Ladder(Problem(in_memory(box, threads=engine.threads)), limit)
            ladder.climb()
            for k, error in ladder.errors.items():
                shares[k] += error / (ladder.errors[1] * boxes or 1.0)
        # Slicing the longest side evenly is sometimes better than what the search finds.
        sliced = 1 - (1 - np.arange(1, limit + 1) ** -2.0) * variances[0] / variances.sum()
        self._shares = np.minimum(shares, np.append(1.0, sliced))

    def is_beaten(self, k: int, share: float) -> bool:
        if share < self._shares[k] * math.exp(-self._margin(k, self._dimensions)):
            return True
        # k centres span k - 1 axes. The error along the others would hide a few rows' groups.
        spanned, rest = self._variances[: k - 1], self._variances[k - 1 :].sum()
        margin = min(self._margin(k, _dimensions(spanned)), _TINY_MARGIN * k)
        least = (self._shares[k] - rest) * math.exp(-margin) - 1e-6  # variances are rounded
        return self._is_tiny and bool(share - rest < least)

    def _margin(self, k: int, dimensions: float) -> float:
        standard_error = math.sqrt(2 / (max(1, self._height - k) * dimensions))
        # The more values of k come before it, the likelier one is to pass by luck.
        return min(1.5 + math.log(k), 4.5) * standard_error


def _dimensions(variances: np.ndarray) -> float:
    return float(variances.sum() ** 2 / (variances**2).sum())


def _whitened(box: np.ndarray) -> np.ndarray:
    """With columns that are uncorrelated and equally spread. Rounded, as the variances are."""
    return np.linalg.qr(box - box.mean(axis=0))[0].astype(np.float32).astype(float)
