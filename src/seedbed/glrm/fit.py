"""Fitting a model by the method that the problem's structure allows, and embedding new rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from seedbed.glrm.blocks import Blocks
from seedbed.glrm.columns import Moments
from seedbed.glrm.descent import Descent, Limits, descend
from seedbed.glrm.factor import Factor
from seedbed.glrm.problem import Problem
from seedbed.glrm.spectrum import leading_directions
from seedbed.glrm.steps import CompleteSteps, GeneralSteps, Steps, fits_cell_by_cell, projector
from seedbed.glrm.table import Table
from seedbed.kernels.glrm.lines import ROWS

#: Below this share of the table's squares, an objective found by subtraction has lost digits.
_CANCELLED = 1e-7
_MOST_REFINED_RANK, _MOST_REFINED_CELLS = 32, 1 << 22


class Start(NamedTuple):
    y: np.ndarray
    x: np.ndarray | None = None
    x_leads: bool = False  #: the user gave only X, so Y is fitted to it first


class Fit(NamedTuple):
    x: Any  #: an array, which for a table in parts need not be in memory
    y: np.ndarray
    history: list[float]
    stop_reason: str


class Solver:
    def __init__(
        self, table: Table, problem: Problem, moments: Moments, rank: int, limits: Limits
    ) -> None:
        self.table, self.problem, self.rank, self.limits = table, problem, rank, limits
        layout = problem.layout
        self.squares = float(moments.working_squares(layout.shift, layout.factor).sum())
        self.is_complete = (
            layout.is_quadratic
            and not table.absent_are_gaps
            and bool((moments.seen == table.height).all())
        )
        table.tell(Blocks.pose, problem)

    @property
    def has_closed_form(self) -> bool:
        """With a ridge on one factor alone, the other would grow without limit."""
        on_x, on_y = self.problem.on_x, self.problem.on_y
        both = on_x.is_ridge and on_y.is_ridge and (on_x.gamma > 0) == (on_y.gamma > 0)
        return self.is_complete and both

    def closed_form(self) -> Fit:
        """The SVD, with each singular value lowered by the root of the gammas' product."""
        table, gamma_x, gamma_y = self.table, self.problem.on_x.gamma, self.problem.on_y.gamma
        values, y = leading_directions(table, self.rank, 1e-9)
        kept = np.maximum(values - np.sqrt(gamma_x * gamma_y), 0.0)
        if gamma_x:
            y = y * np.sqrt(kept * np.sqrt(gamma_x / gamma_y))
        table.tell(Blocks.settle_on_product, y / ((y * y).sum(axis=0) + gamma_x) if gamma_x else y)
        descent = Descent(y, [max(self.squares - float(kept @ kept), 0.0)], "closed form")
        if self.rank >= table.width and not gamma_x:  # a change of axes, which loses nothing
            descent.history[0] = 0.0
        elif self._needs_refining(descent):
            table.tell(Blocks.begin_from_found)
            descent = self._refined(descent)
            table.tell(Blocks.settle)
        return self._finished(descent)

    def best_of(self, start: Callable[[int], Start], attempts: int) -> Fit:
        best = self._run(start(0))
        self.table.tell(Blocks.settle)
        for attempt in range(1, attempts):
            if self.limits.monitor.stopped or best.history[-1] <= 1e-20 * self.squares:
                break
            other = self._run(start(attempt))
            if other.history[-1] < best.history[-1] * (1 - self.limits.tol):
                best = other
                self.table.tell(Blocks.settle)
        return self._finished(best)

    def _steps(self) -> Steps:
        if self.is_complete:
            return CompleteSteps(self.table, self.problem, self.rank, self.squares)
        return GeneralSteps(self.table, self.problem, self.rank)

    def _run(self, start: Start) -> Descent:
        table, problem, steps = self.table, self.problem, self._steps()
        x, y = start.x, problem.on_y.move(start.y)[0]
        table.begin(self.rank, None if x is None else problem.on_x.move(x)[0])
        if start.x_leads:
            y = GeneralSteps(table, problem, self.rank).approach_y(y)
        if isinstance(steps, GeneralSteps):
            if x is None:
                steps.approach_x(y, 1 if steps.trusted else 4)
            point = steps.hold_x(y)
        else:
            point = steps.move_x(y, 0.0, 1.0)
        descent = descend(table, problem, steps, point, self.limits)
        if descent.stop_reason == "callback":
            return descent
        descent = self._polished(descent, steps)
        return self._refined(descent) if self._needs_refining(descent) else descent

    def _polished(self, descent: Descent, steps: Steps) -> Descent:
        """Solve the rows to convergence, so that X is what `embed` would find."""
        steps.solve_x(descent.y, descent.rounding, self.limits.tol / 10)
        objective = steps.objective(descent.y)
        if objective <= descent.history[-1]:
            descent.history[-1] = objective
        else:
            self.table.tell(Blocks.on_x, Factor.return_to_best)
        return descent

    def _refined(self, descent: Descent) -> Descent:
        """Finish a nearly exact fit on its residuals, which keep the digits that products lose."""
        steps = GeneralSteps(self.table, self.problem, self.rank)
        more = descend(self.table, self.problem, steps, steps.hold_x(descent.y), self.limits)
        more = self._polished(more, steps)
        earlier = [max(objective, more.history[-1]) for objective in descent.history[:-1]]
        return descent._replace(y=more.y, history=[*earlier, more.history[-1]])

    def _needs_refining(self, descent: Descent) -> bool:
        table, rank = self.table, self.rank
        if not self.is_complete or descent.history[-1] > _CANCELLED * self.squares:
            return False
        too_wide = table.is_sparse and table.height * table.width > _MOST_REFINED_CELLS
        return rank <= _MOST_REFINED_RANK and fits_cell_by_cell(rank, table.width) and not too_wide

    def _finished(self, descent: Descent) -> Fit:
        return Fit(self.table.finish(self.rank), descent.y, descent.history, descent.stop_reason)


def _on_best_axis(blocks: Blocks, problem: Problem, y: np.ndarray) -> np.ndarray:
    """A row on one axis cannot tell how well another would do, so each is solved in turn."""
    x, lowest = np.zeros((blocks.height, y.shape[1])), np.full(blocks.height, np.inf)
    costs = np.empty(blocks.height + ROWS)
    for axis in range(y.shape[1]):
        blocks.begin(1, None)
        GeneralSteps(blocks, problem, 1).solve_x(y[:, [axis]], costs=costs)
        blocks.settle()
        better = (costs[: blocks.height] < lowest) | (axis == 0)
        x[better], lowest[better] = 0.0, costs[: blocks.height][better]
        x[better, axis] = blocks.finish(1)[better, 0]
    return x


def embed(blocks: Blocks, problem: Problem, y: np.ndarray, has_gaps: bool) -> np.ndarray:
    """The best X for a fixed Y. Each row is solved alone, from zero."""
    rank = y.shape[1]
    blocks.pose(problem)
    is_complete = problem.layout.is_quadratic and not has_gaps
    if is_complete and problem.on_x.is_ridge:
        blocks.settle_on_product(projector(y, problem.on_x.gamma))
    elif (
        problem.on_x.is_discrete
        and problem.on_x.regularizer.degree is not None
        and not problem.layout.is_quadratic
    ):
        return _on_best_axis(blocks, problem, y)
    else:
        blocks.begin(rank, None)
        (CompleteSteps if is_complete else GeneralSteps)(blocks, problem, rank).solve_x(y)
        blocks.settle()
    return blocks.finish(rank)
