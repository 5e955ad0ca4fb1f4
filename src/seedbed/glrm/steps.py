"""The two ways to take a step: on products with the table, or cell by cell.

Y is held transposed, as one row for each of its columns.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from seedbed.core.errors import InputError
from seedbed.glrm.blocks import Blocks, CompletePass, GeneralPass, widened
from seedbed.glrm.problem import NO_NUMBERS, Problem, Term
from seedbed.glrm.regularizers import REGULARIZERS
from seedbed.glrm.table import Table
from seedbed.kernels.glrm import general
from seedbed.kernels.glrm.general import Plan
from seedbed.kernels.glrm.lines import padded
from seedbed.kernels.glrm.models import THOROUGH

#: Kinks are never rounded by less than this share of a usual value.
FINEST_ROUNDING = 1e-7
_COLUMN_EFFORT = 20
_MOST_RANK, _MOST_MODEL_SIZE = 256, 1 << 28


class Point(NamedTuple):
    """Y, with what the blocks reported once they had moved X to suit it."""

    y: np.ndarray
    objective: float
    rounded: float  #: the objective with its kinks rounded off, which is what steps lower
    rounding: float
    answer: Any


class Steps(Protocol):
    def move_x(self, y: np.ndarray, momentum: float, rounding: float) -> Point:
        """Take a step in X."""

    def better_y(self, point: Point) -> np.ndarray:
        """A Y that is no worse for the present X."""

    def solve_x(self, y: np.ndarray, rounding: float | None = None, tol: float = 0.0) -> None:
        """Run each row of X to convergence: from nothing, or from a fit's rounding and tol."""

    def objective(self, y: np.ndarray) -> float:
        """With the present X."""


def _ridge_inverse(gram: np.ndarray, gamma: float) -> np.ndarray:
    """Equilibrated first, so that a small component is not mistaken for a missing one."""
    gram = gram + gamma * np.eye(len(gram))
    sizes = np.sqrt(gram.diagonal())
    scale = np.divide(1, sizes, out=np.zeros(len(gram)), where=sizes > 0)
    values, vectors = np.linalg.eigh(gram * scale * scale[:, None])
    kept = values > 1e-13 * len(gram)
    vectors = vectors[:, kept] * scale[:, None]
    return vectors / values[kept] @ vectors.T


def projector(y: np.ndarray, gamma: float) -> np.ndarray:
    """Under a ridge, the best X for complete rows A is A times this."""
    return y @ _ridge_inverse(y.T @ y, gamma)


class CompleteSteps:
    """For quadratic loss without gaps. `squares` is the sum of the squared working cells."""

    def __init__(self, table: Table, problem: Problem, rank: int, squares: float = 0.0) -> None:
        self.table, self.on_x, self.on_y = table, problem.on_x, problem.on_y
        self.rank, self.squares, self.lower = rank, squares, np.tri(rank, dtype=bool)
        # Sweeps cost rank^2 a row, and the products cost rank a cell.
        self.effort = int(np.clip(table.stored / table.height / rank / 2, 2, 8))
        self.column_effort = int(np.clip(table.stored / table.width / rank, 2, _COLUMN_EFFORT))

    def _run(self, y: np.ndarray, momentum: float, work: tuple[int, int], more: bool) -> list[Any]:
        gram = y.T @ y
        factors = projector(y, self.on_x.gamma) if self.on_x.is_ridge else -2 * y
        asked = CompletePass(widened(factors), 2 * gram[self.lower], momentum, work, more)
        return [gram, *self.table.move(Blocks.step_complete, asked)]

    def objective(self, y: np.ndarray) -> float:
        return self.move_x(y, 0.0, 1.0).objective

    def move_x(self, y: np.ndarray, momentum: float, rounding: float) -> Point:
        y, penalties = self.on_y.move(y)
        y_gram, penalty, products = self._run(y, momentum, (1, self.effort), True)
        crossed, x_gram = products[: len(y), : self.rank], products[len(y) :, : self.rank]
        loss = max(self.squares - 2 * (crossed * y).sum() + (x_gram * y_gram).sum(), 0.0)
        objective = float(loss + penalty + penalties.sum())
        return Point(y, objective, objective, rounding, (crossed, x_gram))

    def better_y(self, point: Point) -> np.ndarray:
        crossed, gram = point.answer
        slopes = 2 * (point.y @ gram - crossed)
        if self.on_y.is_ridge:
            inverse = _ridge_inverse(gram, self.on_y.gamma)
            return point.y - (slopes / 2 + self.on_y.gamma * point.y) @ inverse
        hessian = 2 * gram[self.lower]
        return self.on_y.move(point.y, slopes, hessian, NO_NUMBERS, self.column_effort)[0]

    def solve_x(self, y: np.ndarray, rounding: float | None = None, tol: float = 0.0) -> None:
        self._run(y, 0.0, (1000, THOROUGH), False)


def fits_cell_by_cell(rank: int, width: int) -> bool:
    """Each column of Y has a Hessian, and so has each row of a tile."""
    return rank <= _MOST_RANK and rank * rank * width <= _MOST_MODEL_SIZE


class GeneralSteps:
    """For any losses and gaps. Each column of Y has its own caution, as each row of X has."""

    def __init__(self, table: Table, problem: Problem, rank: int) -> None:
        self.table, self.on_x, self.on_y = table, problem.on_x, problem.on_y
        self.layout, self.rank = problem.layout, rank
        if not fits_cell_by_cell(rank, self.layout.width):
            raise InputError(
                f"rank {rank} is too high for a table with gaps or a loss other than quadratic: "
                f"the limit is {_MOST_RANK}, and {_MOST_MODEL_SIZE:,} for rank^2 times the "
                f"{self.layout.width:,} columns of Y"
            )
        self.cautions, self.trusted = np.ones(self.layout.width), self.layout.is_quadratic
        self.diagonal = padded(rank) + np.arange(rank) * (np.arange(rank) + 3) // 2

    def _run(self, y: np.ndarray, plan: Plan, wants: int, **more: Any) -> list[Any]:
        asked = GeneralPass(y, self.cautions, plan, wants, **more)
        return (self.table.move if plan.stages else self.table.add_up)(Blocks.step_general, asked)

    def _plan(self, rounding: float, stages: int, steps: int = 1, momentum: float = 0.0) -> Plan:
        return Plan(
            momentum, rounding, stages, steps, 4 if steps == 1 else THOROUGH, 1e-10, self.trusted
        )

    def move_x(self, y: np.ndarray, momentum: float, rounding: float) -> Point:
        return self._visit(y, self._plan(rounding, 1, 1, momentum))

    def hold_x(self, y: np.ndarray) -> Point:
        return self._visit(y, self._plan(1.0, 0))

    def _visit(self, y: np.ndarray, plan: Plan) -> Point:
        y, penalties = self.on_y.move(y)
        penalty, values, models = self._run(y, plan, 2)
        rounded, exact = (values.sum(axis=0) + (penalty + penalties.sum())).tolist()
        return Point(y, exact, rounded, plan.rounding, (values[:, 0] + penalties, models))

    def better_y(self, point: Point) -> np.ndarray:
        before, models = point.answer
        scales = models[:, self.diagonal].sum(axis=0)
        y, penalties = self.on_y.move(point.y, models, NO_NUMBERS, scales, _COLUMN_EFFORT)
        if self.trusted:
            return y
        values = self._run(y, self._plan(point.rounding, 0), 1)[1]
        gained = values[:, 0] + penalties <= before * (1 + general.NOISE)
        cautions = self.cautions * np.where(gained, general.EASING, general.WARINESS)
        self.cautions = cautions.clip(general.LEAST_CAUTION, general.MOST_CAUTION)
        return np.where(gained[:, None], y, point.y)

    def objective(self, y: np.ndarray) -> float:
        penalty, values, _ = self._run(y, self._plan(1.0, 0), 1)
        return float(values[:, 1].sum() + penalty + self.on_y.move(y)[1].sum())

    def approach_x(self, y: np.ndarray, steps: int) -> None:
        """A few steps from nothing, with convex losses standing in for any others."""
        self._run(y, self._plan(1.0, 1, steps), 0, convex_only=True)

    def approach_y(self, y: np.ndarray) -> np.ndarray:
        """A few steps with X held still."""
        for _ in range(10):
            y = self.better_y(self.hold_x(y))
        return y

    def solve_x(
        self, y: np.ndarray, rounding: float | None = None, tol: float = 0.0, **more: Any
    ) -> None:
        if rounding is None and not all(loss.convex for loss in self.layout.kinds):
            self.approach_x(y, 10)
        elif rounding is None and not self.trusted and self.on_x.is_soft and not self.on_x.is_ridge:
            # Newton's steps under a ridge cross a narrow valley that proximal ones crawl along.
            ridge = Term(REGULARIZERS["quadratic"], self.on_x.gamma)
            self._run(y, self._plan(1.0, 1, 100)._replace(tol=1e-4), 0, on_x=ridge)
        rounding = rounding or 1.0
        stages = 1
        if self.layout.has_kinks:
            stages += max(
                round(np.log(max(FINEST_ROUNDING, tol) / rounding) / np.log(general.SHARPENING)), 0
            )
        exact = self.trusted and self.on_x.is_ridge
        self._run(
            y,
            self._plan(rounding, stages, 2 if exact else 200 if tol else 1000)._replace(
                tol=max(tol, 1e-11)
            ),
            0,
            **more,
        )
