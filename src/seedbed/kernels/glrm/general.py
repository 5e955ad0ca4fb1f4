"""The pass for any losses and gaps: a proximal Newton step for each row, then Y's models.

A cell's weight in a Hessian is the larger of its loss's curvature and caution times the loss's
bound. Caution is one over a step size. At 1 the model lies above the loss, so the step is safe;
towards 0 it becomes Newton's. Each row has its own, eased after a gain and raised after a failure.
"""

from typing import Any, NamedTuple

import numpy as np

from seedbed.kernels.glrm.cells import SPARSE_GAPS, Cells
from seedbed.kernels.glrm.formulas import LOSS_LINES, call_at
from seedbed.kernels.glrm.lines import ROWS, TINY, after, clear, first_line, get, pair, put, sizing
from seedbed.kernels.glrm.models import (
    GENERAL,
    ONE_ENTRY,
    Model,
    Penalty,
    choose_axis,
    copy_lines,
    copy_where,
    first_rows,
    minimize,
    spare_lines,
    start_tile,
    total_penalty,
)
from seedbed.kernels.glrm.sweeps import (
    PANEL,
    Sums,
    Sweep,
    feature_count,
    read_table,
    sweep_dense,
    sweep_sparse,
)
from seedbed.kernels.jit import helper, kernel
from seedbed.kernels.vectors import bits, greatest, least, magnitude, offset, where

EASING, WARINESS = 0.6, 4.0
LEAST_CAUTION, MOST_CAUTION = 1e-6, 1e12
#: A step that raises the value by less than this share has not failed.
NOISE = 1e-14
#: Each stage of a row's solution rounds the kinks by this share of the stage before.
SHARPENING = 0.1
#: The tolerance of a stage before the last, as a share of its rounding.
_HASTE = 1e-2


class Plan(NamedTuple):
    momentum: float
    rounding: float  #: of the first stage
    stages: int
    steps: int  #: the most in a stage
    effort: int  #: sweeps over the model in a step
    tol: float  #: a row's stage ends after two steps in a row that change it by less than this
    trusted: bool  #: the models are exact, so no step needs checking


@sizing
def general_lines(rank: int, dense_width: int) -> int:
    """Lines of scratch for `step_general`."""
    own = 2 * rank + pair(rank, 0) + spare_lines(rank) + 3
    return own + PANEL * LOSS_LINES + 3 * feature_count(rank) + 2 * dense_width + 1


@helper
def _sweep(tile: Any, x: Any, rounding: float, sums: Sums) -> None:
    sweep, cells, span = tile
    if cells.form == SPARSE_GAPS:
        sweep_sparse(sweep, cells, span, x, rounding, sums)
    else:
        sweep_dense(sweep, x, rounding, sums)


@helper
def _measure_rows(tile: Any, x: Any, rounding: float, penalty: Penalty, sums: Sums) -> None:
    rank = tile[0].rank
    if sums.modelled:
        clear(sums.models, (rank + pair(rank, 0)) * ROWS)
    call_at(penalty.value, x, sums.values, rank)
    put(sums.values, 0, get(sums.values, 0) * penalty.gamma)
    _sweep(tile, x, rounding, sums)


@helper
def _run_stage(
    tile: Any, x: Any, stage: Any, penalty: Penalty, model: Model, scales: Any, plan: Plan
) -> None:
    rank, trial = model.rank, after(model.spare, spare_lines(model.rank))
    values, cautions, lowest = after(trial, rank), after(trial, rank + 1), after(trial, rank + 2)
    yes = rank > 0  # not a literal, for which numba would compile the callees again
    # A model says little about a jump to another axis, so each axis is measured.
    by_axis = penalty.method == ONE_ENTRY and not plan.trusted
    (rounding, tol), active, was_calm = stage, first_rows(tile[2][1]), 0
    for _ in range(plan.steps):
        _measure_rows(tile, x, rounding, penalty, Sums(yes, yes, values, model.slope))
        before = get(values, 0)
        put(lowest, 0, before)
        origin, gained = tile[0].by_line, 0
        copy_lines(origin, x, rank)
        for axis in range(rank if by_axis else 1):
            copy_lines(trial, origin, rank)
            if by_axis:
                choose_axis(model, penalty, trial, axis, axis + 1)
            else:
                minimize(model, penalty, scales, trial, plan.effort)
            better = active
            if not plan.trusted or plan.steps > 1:
                _measure_rows(tile, trial, rounding, penalty, Sums(yes, not yes, values, values))
            if not plan.trusted:
                better &= bits(get(values, 0) < get(lowest, 0) * (1 + NOISE) + TINY)
            copy_where(better, x, trial, rank)
            copy_where(better, lowest, values, np.int64(1))
            gained |= better
        caution = get(cautions, 0)
        eased, raised = caution * EASING, caution * WARINESS
        adapted = where(gained, greatest(eased, LEAST_CAUTION), least(raised, MOST_CAUTION))
        put(cautions, 0, where(active, adapted, caution))
        now = get(lowest if by_axis else values, 0)
        calm = bits(magnitude(now - before) < magnitude(before) * tol + TINY)
        active, was_calm = active & ~(calm & was_calm), calm
        if not active:
            break


@kernel
def step_general(
    cells: Cells,
    columns: np.ndarray,
    features: np.ndarray,
    scales: np.ndarray,
    penalty: Penalty,
    tiles: tuple[np.ndarray, np.ndarray, np.ndarray],
    cautions: np.ndarray,
    costs: np.ndarray,
    plan: Plan,
    values: np.ndarray,
    models: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """Improve X, then write the columns' `values` and `models` unless they are empty.

    `tiles` are the new, present and previous X; with no stages the first is only read. Unless
    it is empty, `costs` gets each row's rounded objective. Returns X's penalty.
    """
    rank, slope = tiles[0].shape[1], first_line(scratch)
    stride, no, spare = feature_count(rank), rank < 0, after(slope, rank + pair(rank, 0))
    model = Model(rank, slope, after(slope, rank), no, spare)
    row_cautions = after(spare, spare_lines(rank) + rank + 1)
    panel = after(row_cautions, 2)
    by_row = after(panel, PANEL * LOSS_LINES)
    by_line, table = after(by_row, 2 * stride), after(by_row, 3 * stride)
    sweep = Sweep(rank, columns, offset(features, 0), table, panel, by_row, by_line)
    penalties = 0.0
    clear(offset(values, 0), values.size)
    clear(offset(models, 0), models.size)
    for first in range(0, cells.height, ROWS):
        height, at, rounding = min(ROWS, cells.height - first), first * rank, plan.rounding
        tile, x = (sweep, cells, (first, height)), offset(tiles[0], at)
        if cells.form != SPARSE_GAPS:
            read_table(cells, first, height, sweep)
        if plan.stages:
            start_tile(x, offset(tiles[1], at), offset(tiles[2], at), plan.momentum, penalty, model)
            put(row_cautions, 0, get(offset(cautions, first), 0))
            for stage in range(plan.stages):
                rounding = plan.rounding * SHARPENING**stage
                tol = (
                    plan.tol
                    if stage == plan.stages - 1 or penalty.method == GENERAL
                    else max(plan.tol, _HASTE * rounding)
                )
                _run_stage(tile, x, (rounding, tol), penalty, model, offset(scales, 0), plan)
            put(offset(cautions, first), 0, get(row_cautions, 0))
            if len(costs):
                put(offset(costs, first), 0, get(row_cautions, 1))
        penalties += total_penalty(penalty, x, model, height)
        if len(values):
            sums = Sums(no, len(models) > 0, offset(values, 0), offset(models, 0))
            _sweep(tile, x, rounding, sums)
    return penalties
