"""Fitting a model by the method that the problem's structure allows, and embedding new rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seedbed.glrm.blocks import Block, Blocks
from seedbed.glrm.columns import Moments
from seedbed.glrm.descent import Descent, Limits, descend
from seedbed.glrm.problem import Problem
from seedbed.glrm.spectrum import leading_directions
from seedbed.glrm.steps import CompleteSteps, GeneralSteps, Steps, fits_cell_by_cell, projector

#: Below this share of the table's squares, an objective found by subtraction has lost digits.
_CANCELLED = 1e-7
_MOST_REFINED_RANK, _MOST_REFINED_CELLS = 32, 1 << 22


class Start(NamedTuple):
    y: np.ndarray
    x: np.ndarray | None = None
    x_leads: bool = False  #: the user gave only X, so Y is fitted to it first


class Fit(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    history: list[float]
    stop_reason: str


def scale(blocks: Blocks, problem: Problem) -> None:
    layout = problem.layout
    # Copies, since a read-only array would have the kernels compiled again.
    blocks.tell(Block.scale, np.array(layout.shift), np.array(layout.factor), layout.shift.any())


class Solver:
    def __init__(
        self, blocks: Blocks, problem: Problem, moments: Moments, rank: int, limits: Limits
    ) -> None:
        self.blocks, self.problem, self.rank, self.limits = blocks, problem, rank, limits
        layout = problem.layout
        self.squares = float(moments.working_squares(layout.shift, layout.factor).sum())
        self.is_complete = (
            layout.is_quadratic
            and not blocks.absent_are_gaps
            and bool((moments.seen == blocks.height).all())
        )
        scale(blocks, problem)

    @property
    def has_closed_form(self) -> bool:
        """With a ridge on one factor alone, the other would grow without limit."""
        on_x, on_y = self.problem.on_x, self.problem.on_y
        both = on_x.is_ridge and on_y.is_ridge and (on_x.gamma > 0) == (on_y.gamma > 0)
        return self.is_complete and both

    def closed_form(self) -> Fit:
        """The SVD, with each singular value lowered by the root of the gammas' product."""
        blocks, gamma_x, gamma_y = self.blocks, self.problem.on_x.gamma, self.problem.on_y.gamma
        values, y = leading_directions(blocks, self.rank, 1e-9)
        kept = np.maximum(values - np.sqrt(gamma_x * gamma_y), 0.0)
        if gamma_x:
            y = y * np.sqrt(kept * np.sqrt(gamma_x / gamma_y))
        x = blocks.times(y / ((y * y).sum(axis=0) + gamma_x) if gamma_x else y)
        descent = Descent(y, [max(self.squares - float(kept @ kept), 0.0)], "closed form")
        if not self._needs_refining(descent):
            return Fit(x, y, descent.history, descent.stop_reason)
        blocks.tell(Block.begin, self.rank, x)
        return self._finished(self._refined(descent))

    def best_of(self, start: Callable[[int], Start], attempts: int) -> Fit:
        best = self._run(start(0))
        for attempt in range(1, attempts):
            if self.limits.monitor.stopped or best.history[-1] <= 1e-20 * self.squares:
                break
            other = self._run(start(attempt))
            if other.history[-1] < best.history[-1] * (1 - self.limits.tol):
                best = other
        return best

    def _steps(self) -> Steps:
        if self.is_complete:
            return CompleteSteps(self.blocks, self.problem, self.rank, self.squares)
        return GeneralSteps(self.blocks, self.problem, self.rank)

    def _run(self, start: Start) -> Fit:
        blocks, problem, steps = self.blocks, self.problem, self._steps()
        x, y = start.x, problem.on_y.move(start.y)[0]
        blocks.tell(Block.begin, self.rank, None if x is None else problem.on_x.move(x)[0])
        if start.x_leads:
            y = GeneralSteps(blocks, problem, self.rank).approach_y(y)
        if isinstance(steps, GeneralSteps):
            if x is None:
                steps.approach_x(y, 1 if steps.trusted else 4)
            point = steps.hold_x(y)
        else:
            point = steps.move_x(y, 0.0, 1.0)
        descent = descend(blocks, problem, steps, point, self.limits)
        if descent.stop_reason == "callback":
            return self._finished(descent)
        descent = self._polished(descent, steps)
        return self._finished(self._refined(descent) if self._needs_refining(descent) else descent)

    def _polished(self, descent: Descent, steps: Steps) -> Descent:
        """Solve the rows to convergence, so that X is what `embed` would find."""
        steps.solve_x(descent.y, descent.rounding, self.limits.tol / 10)
        objective = steps.objective(descent.y)
        if objective <= descent.history[-1]:
            descent.history[-1] = objective
        else:
            self.blocks.tell(Block.return_to_best)
        return descent

    def _refined(self, descent: Descent) -> Descent:
        """Finish a nearly exact fit on its residuals, which keep the digits that products lose."""
        steps = GeneralSteps(self.blocks, self.problem, self.rank)
        more = descend(self.blocks, self.problem, steps, steps.hold_x(descent.y), self.limits)
        more = self._polished(more, steps)
        earlier = [max(objective, more.history[-1]) for objective in descent.history[:-1]]
        return descent._replace(y=more.y, history=[*earlier, more.history[-1]])

    def _needs_refining(self, descent: Descent) -> bool:
        blocks, rank = self.blocks, self.rank
        if not self.is_complete or descent.history[-1] > _CANCELLED * self.squares:
            return False
        too_wide = blocks.is_sparse and blocks.height * blocks.width > _MOST_REFINED_CELLS
        return rank <= _MOST_REFINED_RANK and fits_cell_by_cell(rank, blocks.width) and not too_wide

    def _finished(self, descent: Descent) -> Fit:
        return Fit(self.blocks.x(), descent.y, descent.history, descent.stop_reason)


def embed(blocks: Blocks, problem: Problem, y: np.ndarray, has_gaps: bool) -> np.ndarray:
    """The best X for a fixed Y. Each row is solved alone, from zero."""
    rank = y.shape[1]
    scale(blocks, problem)
    is_complete = problem.layout.is_quadratic and not has_gaps
    if is_complete and problem.on_x.is_ridge:
        return blocks.times(projector(y, problem.on_x.gamma))
    blocks.tell(Block.begin, rank, None)
    (CompleteSteps if is_complete else GeneralSteps)(blocks, problem, rank).solve_x(y)
    return blocks.x()
