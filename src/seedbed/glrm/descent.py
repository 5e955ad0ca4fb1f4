"""Alternating steps with momentum (after Ang and Gillis, 2019), keeping the best model seen.

Alternation stalls at a kink, so kinks start rounded and are sharpened as progress slows.
"""

from typing import NamedTuple

import numpy as np

from seedbed.core.progress import Monitor
from seedbed.glrm.blocks import Blocks
from seedbed.glrm.factor import Factor
from seedbed.glrm.problem import Problem
from seedbed.glrm.steps import FINEST_ROUNDING, Point, Steps
from seedbed.glrm.table import Table

#: Progress is judged over this many iterations.
_WINDOW = 5
#: Kinks are sharpened once an iteration gains less than this share of what rounding them adds.
_PATIENCE = 0.01
_SHARPENING = 0.4


class Limits(NamedTuple):
    max_iter: int
    tol: float
    monitor: Monitor


class Descent(NamedTuple):
    y: np.ndarray
    history: list[float]  #: the objective of the model held, at the start and after each iteration
    stop_reason: str
    rounding: float = 1.0


def balancing(table: Table, problem: Problem, y: np.ndarray) -> np.ndarray | None:
    """Factors to multiply X's components by, and divide Y's by, that minimise the penalties.

    Alternation alone finds them slowly, since XY does not change.
    """
    terms = problem.on_x, problem.on_y
    a, b = (term.regularizer.degree or 0 for term in terms)
    if not (a and b) or any(term.regularizer.structure == "general" for term in terms):
        return None
    on_x = a * problem.on_x.gamma * table.add_up(Blocks.on_x, Factor.powers, a)[0]
    on_y = b * problem.on_y.gamma * (abs(y) ** b).sum(axis=0)
    alive = (on_x > 0) & (on_y > 0)
    return np.divide(on_y, on_x, out=np.ones(len(alive)), where=alive) ** (1 / (a + b))


def descend(table: Table, problem: Problem, steps: Steps, point: Point, limits: Limits) -> Descent:
    """Improve on a point. The table ends holding the X of the best model."""
    best = point
    table.tell(Blocks.on_x, Factor.keep_as_best)
    history, recent, reason = [best.objective], [point.rounded], "max_iter"
    last, streak, rounding = point.y, 0.0, point.rounding
    glides = not (problem.on_x.is_discrete or problem.on_y.is_discrete)
    # Gross outliers can swell a robust loss until all that is left to gain looks negligible.
    is_robust = any(loss.robust for loss in problem.layout.kinds)
    ceiling = table.stored * problem.layout.unit if is_robust else np.inf
    for iteration in range(1, limits.max_iter + 1):
        y = steps.better_y(point)
        if iteration & (iteration - 1) == 0 or iteration % 16 == 0:
            factors = balancing(table, problem, y)
            if factors is not None:
                table.tell(Blocks.on_x, Factor.rescale, factors)
                y, last = y / factors, last / factors
        momentum = glides * streak / (streak + 3)
        trial = steps.move_x(y + momentum * (y - last), momentum, rounding)
        streak += 1
        if momentum and not trial.rounded <= point.rounded:
            table.tell(Blocks.on_x, Factor.undo)
            trial, streak = steps.move_x(y, 0.0, rounding), streak / 4
        point, last = trial, y
        if point.objective <= best.objective:
            best = point
            table.tell(Blocks.on_x, Factor.keep_as_best)
        history.append(best.objective)
        recent.append(point.rounded)
        limits.monitor.report("glrm", iteration, limits.max_iter, best.objective)
        if limits.monitor.stopped:
            reason = "callback"
            break
        negligible = limits.tol * min(abs(point.objective), ceiling)
        if _has_slowed(point, recent, negligible):
            if _is_sharp(point, negligible):
                reason = "converged"
                break
            rounding, recent = rounding * _SHARPENING, []
    table.tell(Blocks.on_x, Factor.return_to_best)
    return Descent(best.y, history, reason, best.rounding)


def _is_sharp(point: Point, negligible: float) -> bool:
    excess = point.rounded - point.objective
    return excess <= 10 * negligible or point.rounding < FINEST_ROUNDING


def _has_slowed(point: Point, recent: list[float], negligible: float) -> bool:
    if len(recent) <= _WINDOW:
        return False
    if not _is_sharp(point, negligible):
        negligible = max(negligible, _PATIENCE * (point.rounded - point.objective))
    return not (recent[-1 - _WINDOW] - recent[-1]) / _WINDOW > negligible
