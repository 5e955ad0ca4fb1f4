"""From `GLRM`'s parameters to a problem and its starts."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.wording import counted
from seedbed.estimators.glrm_cells import Coder, Columns, Losses
from seedbed.estimators.inputs import one_of, whole_number
from seedbed.glrm.columns import SCALINGS, Moments, choose_scaling
from seedbed.glrm.fit import Start
from seedbed.glrm.losses import LOSSES, Loss
from seedbed.glrm.problem import Layout, Problem, Term
from seedbed.glrm.regularizers import REGULARIZERS, Regularizer
from seedbed.glrm.starts import STARTS, Starts
from seedbed.glrm.table import Table
from seedbed.tables.kinds import is_table

#: In a dict of losses, stands for every column that is not named.
OTHERS = "*"
_SMALL_CELLS, _RUGGED_CELLS, _MOST_COMPONENTS = 5_000, 400_000, 2_000
_FOR_LEVELS = {name: loss for name, loss in LOSSES.items() if loss.domain.endswith("levels")}


def number(name: str, value: Any, above_zero: bool = False) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_number or value < 0 or (above_zero and not value):
        wanted = "above 0" if above_zero else "at least 0"
        raise InputError(f"{name} must be a number, {wanted}; got {value!r}")
    return float(value)


def with_period(loss: Loss, period: float) -> Loss:
    return dataclasses.replace(loss, parameter=period) if loss == LOSSES["periodic"] else loss


def read_losses(loss: Any, multi_loss: Any, period: Any) -> Losses:
    period = number("period", period, above_zero=True)

    def named(what: str, value: Any, choices: Mapping[str, Loss]) -> Loss:
        if isinstance(value, Loss):
            return value
        return with_period(choices[one_of(what, value, choices)], period)

    defaults, by_name = [], {}
    for what, given, choices in (("loss", loss, LOSSES), ("multi_loss", multi_loss, _FOR_LEVELS)):
        given = dict(given) if isinstance(given, Mapping) else {OTHERS: given}
        defaults.append(named(what, given.pop(OTHERS, next(iter(choices))), choices))
        for name, value in given.items():
            by_name[name] = named(f"the {what} for column {name!r}", value, choices)
    return Losses(defaults[0], defaults[1], by_name)


def read_term(side: str, regularizer: Any, gamma: Any) -> Term:
    if not isinstance(regularizer, Regularizer):
        name = "none" if regularizer is None else regularizer
        regularizer = REGULARIZERS[one_of(f"regularization_{side}", name, REGULARIZERS)]
    return Term.of(regularizer, number(f"gamma_{side}", gamma))


def pose(
    table: Table, moments: Moments, columns: Columns, scaling: Any, on_x: Term, on_y: Term
) -> Problem:
    scaling = one_of("scaling", "none" if scaling is None else scaling, SCALINGS)
    traits = np.array([(loss.scalable, loss.robust) for loss in columns.kinds])
    scalable, robust = traits[columns.kind_of].T
    is_cone = on_x.regularizer.non_negative and on_x.regularizer.degree is not None
    keeps_sign = is_cone or on_y.regularizer.non_negative
    scales = choose_scaling(scaling, table, moments, scalable, robust, keeps_sign)
    return Problem(Layout(*columns, *scales), on_x, on_y)


def _factor(values: Any, what: str, shape: tuple[int, int]) -> np.ndarray:
    try:
        factor = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the starting {what} must be rows of numbers: {error}") from None
    if factor.shape != shape:
        raise InputError(f"the starting {what} must have shape {shape}; got {factor.shape}")
    if not np.isfinite(factor).all() or not factor.any():
        raise InputError(f"the starting {what} must be finite, without gaps, and not all zero")
    return factor


def _given_y(values: Any, starts: Starts, coder: Coder) -> np.ndarray:
    layout = starts.problem.layout
    if is_table(values):  # archetypes
        rows = values if coder.encoding else coder.plain(values, coder.names)
        values = layout.expand(coder.encode(rows))
    return _factor(values, "Y", (starts.rank, layout.width)).T


def plan_starts(init: Any, starts: Starts, coder: Coder) -> Callable[[int], Start]:
    """A function from an attempt's number to its start."""
    if isinstance(init, str):
        if one_of("init", init, ("auto", *STARTS)) == "auto":
            return lambda attempt: Start(starts.automatic(attempt))
        return lambda _: Start(STARTS[init](starts))
    given = init if isinstance(init, Mapping) else {"Y": init}
    if not given or given.keys() - {"X", "Y"}:
        raise InputError(f"a dict for init takes the keys 'X' and 'Y'; got {list(given)}")
    x = _factor(given["X"], "X", (starts.table.height, starts.rank)) if "X" in given else None
    y = _given_y(given["Y"], starts, coder) if "Y" in given else starts.at_random()
    return lambda _: Start(y, x, "Y" not in given)


def attempts(n_init: Any, init: Any, problem: Problem, cells: int) -> int:
    """For "auto", several where they cost little, and more where local optima abound."""
    by_luck = isinstance(init, str) and init != "svd"
    if not (isinstance(n_init, str) and n_init == "auto"):
        asked = whole_number("n_init", n_init)
        return asked if by_luck else 1
    if not by_luck or init != "auto":
        return 1
    if problem.on_x.is_discrete or problem.on_y.is_discrete:
        return min(max(_RUGGED_CELLS // max(cells, 1), 1), 10)
    return 4 if cells <= _SMALL_CELLS else 1


def tolerance(tol: Any, problem: Problem, cells: int) -> float:
    """For "auto", small tables get the further digits that they can afford."""
    if isinstance(tol, str) and tol == "auto":
        finest, coarsest = (1e-7, 1e-4) if problem.layout.has_kinks else (1e-13, 1e-5)
        return min(max(1e-17 * cells**2, finest), coarsest)
    return number("tol", tol)


def check_rank(rank: int, problem: Problem, height: int) -> None:
    """Only a constrained X, as in k-means, can use more components than Y has columns."""
    width, is_constrained = problem.layout.width, problem.on_x.regularizer.non_negative
    if is_constrained and rank > height > width:
        raise InputError(f"n_components={rank} is more than the table's {height:,} rows")
    if rank > (max(width, height) if is_constrained else width):
        raise InputError(
            f"n_components={rank} is more than the {counted(width, 'column')} that the table "
            f"gives Y (n_features={width})"
        )
    if rank > _MOST_COMPONENTS:
        raise InputError(f"n_components is {rank:,}; the limit is {_MOST_COMPONENTS:,}")
