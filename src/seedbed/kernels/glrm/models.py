"""Minimises a quadratic model plus a regulariser, for a tile of vectors at once.

The model of a vector v about its present value x is slope.(v - x) + (v - x)'H(v - x) / 2. Rows of
X and columns of Y are both moved this way.
"""

from typing import Any, NamedTuple

import numpy as np

from seedbed.kernels.glrm.formulas import call_at
from seedbed.kernels.glrm.lines import (
    ROWS,
    TINY,
    after,
    clear,
    first_line,
    get,
    line_of,
    padded,
    pair,
    put,
    sizing,
    to_lines,
    to_rows,
)
from seedbed.kernels.jit import helper, inlined, kernel
from seedbed.kernels.vectors import bits, fused, greatest, least, offset, root, total, where

#: How a regulariser is minimised with a model: in closed form, by coordinate descent, by trying
#: each axis, or by proximal gradient steps.
RIDGE, ENTRYWISE, ONE_ENTRY, GENERAL = range(4)
#: Makes a singular model choose its shortest step, and is too small to slow any other.
_DAMPING = 1e-11
#: From this effort on, and up to this rank, coordinate descent ends with a Newton step.
THOROUGH, _MOST_FACE_RANK = 16, 64


class Penalty(NamedTuple):
    method: int
    gamma: float
    value: int  #: address of the compiled penalty
    prox: int  #: address of the compiled proximal step


class Model(NamedTuple):
    rank: int
    slope: Any  #: `rank` lines
    hessian: Any  #: a packed triangle: of lines or, if `shared`, of single numbers
    shared: bool
    spare: Any  #: `spare_lines(rank)` lines


@sizing
def spare_lines(rank: int) -> int:
    return 2 * rank + 3 + (2 * rank + pair(rank, 0) if rank <= _MOST_FACE_RANK else 0)


@inlined
def _entry(model: Model, row: int, column: int) -> Any:
    at = pair(max(row, column), min(row, column))
    return line_of(model.hessian[at]) if model.shared else get(model.hessian, at)


@helper
def add_hessian_times(model: Model, vector: Any, out: Any) -> None:
    for row in range(model.rank):
        total = get(out, row)
        for column in range(model.rank):
            total = fused(_entry(model, row, column), get(vector, column), total)
        put(out, row, total)


@helper
def copy_lines(to: Any, source: Any, count: int) -> None:
    for line in range(count):
        put(to, line, get(source, line))


@helper
def copy_where(chosen: int, to: Any, source: Any, count: int) -> None:
    for line in range(count):
        put(to, line, where(chosen, get(source, line), get(to, line)))


@helper
def project(penalty: Penalty, x: Any, rank: int, spare: Any) -> None:
    put(spare, 0, line_of(0.0))
    call_at(penalty.prox, x, spare, rank)


@helper
def _solve(model: Model, gamma: float, scales: Any, x: Any) -> None:
    """By LDL', in place. `scales` is the usual size of each diagonal entry."""
    rank, factor, step = model.rank, model.hessian, model.slope
    size = line_of(0.0)
    for row in range(rank):
        size = size + get(factor, pair(row, row)) * (_DAMPING / (scales[row] + TINY))
    for row in range(rank):
        first, damping = pair(row, 0), size * scales[row] + TINY
        pivot = get(factor, first + row) + 2 * gamma + damping
        ahead = get(step, row) + get(x, row) * (2 * gamma)
        for column in range(row):
            entry, other = get(factor, first + column), pair(column, 0)
            for inner in range(column):
                entry = entry - get(model.spare, inner) * get(factor, other + inner)
            put(model.spare, column, entry)
            below = entry * get(factor, other + column)
            put(factor, first + column, below)
            pivot, ahead = pivot - below * entry, ahead - below * get(step, column)
        put(factor, first + row, 1.0 / greatest(pivot, damping))
        put(step, row, ahead)
    for row in range(rank - 1, -1, -1):
        back = get(step, row) * get(factor, pair(row, row))
        for later in range(row + 1, rank):
            back = back - get(factor, pair(later, row)) * get(step, later)
        put(step, row, back)
        put(x, row, get(x, row) - back)


@helper
def _descend_coordinates(model: Model, penalty: Penalty, x: Any, sweeps: int) -> None:
    rank, moved = model.rank, model.spare
    reaches, amount = after(moved, rank), after(moved, 2 * rank)
    for axis in range(rank):
        put(moved, axis, line_of(0.0))
        put(reaches, axis, 1.0 / greatest(_entry(model, axis, axis), TINY))
    for _ in range(sweeps):
        for axis in range(rank):
            slope = get(model.slope, axis)
            for other in range(rank):
                slope = fused(_entry(model, axis, other), get(moved, other), slope)
            put(moved, axis, get(moved, axis) - get(x, axis))
            put(x, axis, get(x, axis) - slope * get(reaches, axis))
            put(amount, 0, get(reaches, axis) * penalty.gamma)
            call_at(penalty.prox, after(x, axis), amount, 1)
            put(moved, axis, get(moved, axis) + get(x, axis))


@helper
def _step_on_face(model: Model, penalty: Penalty, x: Any) -> None:
    """After `_descend_coordinates`: a Newton step in the entries that are not 0, until one is.

    Coordinate descent finds those entries quickly, but crawls along a narrow valley among them.
    """
    rank, slope, trial = model.rank, model.slope, model.spare
    reaches, amount = after(trial, rank), after(trial, 2 * rank)
    before, pulls, spare = after(amount, 1), after(amount, 3), after(amount, 3 + rank)
    face = Model(rank, pulls, after(spare, rank), rank < 0, spare)
    add_hessian_times(model, trial, slope)
    for axis in range(rank):
        reach, entry = get(reaches, axis), get(x, axis)
        put(trial, axis, entry - get(slope, axis) * reach)
        put(amount, 0, reach * penalty.gamma)
        call_at(penalty.prox, after(trial, axis), amount, 1)
        scale = where(entry == 0.0, 0.0, root(reach))  # gives the face a diagonal of ones
        put(pulls, axis, (entry - get(trial, axis)) / reach * scale)
        put(reaches, axis, scale)
        for other in range(axis):
            scaled = _entry(model, axis, other) * scale * get(reaches, other)
            put(face.hessian, pair(axis, other), scaled)
        put(face.hessian, pair(axis, axis), line_of(1.0))
    clear(trial, rank * ROWS)
    put(amount, 0, line_of(1.0))
    _solve(face, np.float64(0.0), amount, trial)
    share = line_of(1.0)
    for axis in range(rank):
        put(pulls, axis, get(trial, axis) * get(reaches, axis))
        to_zero = (0.0 - get(x, axis)) / get(pulls, axis)
        share = where(to_zero > 0.0, least(to_zero, share), share)
    for axis in range(rank):
        put(trial, axis, fused(get(pulls, axis), share, get(x, axis)))
    project(penalty, trial, rank, amount)
    call_at(penalty.value, x, before, rank)
    call_at(penalty.value, trial, amount, rank)
    change = (get(amount, 0) - get(before, 0)) * penalty.gamma
    for axis in range(rank):
        put(pulls, axis, (get(trial, axis) - get(x, axis)) * 0.5)
    add_hessian_times(model, pulls, slope)
    for axis in range(rank):
        change = fused(get(pulls, axis) * 2.0, get(slope, axis), change)
    copy_where(bits(change < 0.0), x, trial, rank)


@helper
def choose_axis(model: Model, penalty: Penalty, x: Any, first: int, last: int) -> None:
    """The best vector whose one entry is on an axis from `first` up to `last`."""
    rank, at_zero = model.rank, model.spare
    entry, amount = after(at_zero, rank), after(at_zero, rank + 1)
    clear(at_zero, rank * ROWS)
    add_hessian_times(model, x, at_zero)
    lowest, best_axis, best_entry = line_of(np.inf), line_of(0.0), line_of(1.0)
    for axis in range(first, last):
        slope = get(model.slope, axis) - get(at_zero, axis)
        curvature = greatest(_entry(model, axis, axis), TINY)
        put(entry, 0, (0.0 - slope) / curvature)
        put(amount, 0, penalty.gamma / curvature)
        call_at(penalty.prox, entry, amount, 1)
        call_at(penalty.value, entry, amount, 1)
        size = get(entry, 0)
        value = size * (slope + size * curvature * 0.5) + get(amount, 0) * penalty.gamma
        better = value < lowest
        lowest, best_entry = least(value, lowest), where(better, size, best_entry)
        best_axis = where(better, float(axis), best_axis)
    for axis in range(rank):
        put(x, axis, where(best_axis == float(axis), best_entry, 0.0))


@helper
def _descend_proximally(model: Model, penalty: Penalty, x: Any, steps: int) -> None:
    """Each step's size is one over the curvature that the last one met (Barzilai and Borwein)."""
    rank, slope, trial = model.rank, model.slope, model.spare
    new_slope, amount = after(trial, rank), after(trial, 2 * rank)
    before, now = after(amount, 1), after(amount, 2)
    curvature = line_of(TINY)
    for axis in range(rank):
        curvature = curvature + _entry(model, axis, axis)
    call_at(penalty.value, x, before, rank)
    for _ in range(steps):
        reach = 1.0 / curvature
        for axis in range(rank):
            put(trial, axis, get(x, axis) - reach * get(slope, axis))
        put(amount, 0, reach * penalty.gamma)
        call_at(penalty.prox, trial, amount, rank)
        call_at(penalty.value, trial, now, rank)
        change = (get(now, 0) - get(before, 0)) * penalty.gamma
        length, bend = line_of(0.0), line_of(0.0)
        for axis in range(rank):
            turn = line_of(0.0)
            for other in range(rank):
                turn = fused(_entry(model, axis, other), get(trial, other) - get(x, other), turn)
            put(new_slope, axis, get(slope, axis) + turn)
            move = get(trial, axis) - get(x, axis)
            change = change + move * (get(slope, axis) + turn * 0.5)
            length, bend = length + move * move, bend + move * turn
        better = bits(change < 0.0)
        copy_where(better, x, trial, rank)
        copy_where(better, slope, new_slope, rank)
        copy_where(better, before, now, 1)
        curvature = where(length > 0.0, greatest(bend / length, curvature * 1e-3), curvature)


@helper
def minimize(model: Model, penalty: Penalty, scales: Any, x: Any, effort: int) -> None:
    """Move `x` to the minimum or, by `effort` sweeps, towards it. The model is used up."""
    if penalty.method == RIDGE:
        _solve(model, penalty.gamma, scales, x)
    elif penalty.method == ENTRYWISE:
        _descend_coordinates(model, penalty, x, effort)
        if effort >= THOROUGH and model.rank <= _MOST_FACE_RANK:
            _step_on_face(model, penalty, x)
    elif penalty.method == ONE_ENTRY:
        choose_axis(model, penalty, x, np.int64(0), model.rank)
    else:
        _descend_proximally(model, penalty, x, effort)


@sizing
def vector_lines(rank: int) -> int:
    """Lines of scratch for `move_vectors`."""
    return 2 * rank + pair(rank, 0) + spare_lines(rank) + 1


@kernel
def move_vectors(
    vectors: np.ndarray,
    models: np.ndarray,
    shared: np.ndarray,
    penalty: Penalty,
    scales: np.ndarray,
    effort: int,
    penalties: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Minimise each row's model, or with no effort just meet the constraint. Gives `penalties`.

    A row of `models` is a slope, padded to octets, then a packed Hessian unless that is `shared`.
    """
    count, rank = vectors.shape
    x, pairs, stride = first_line(scratch), pair(rank, 0), models.shape[1]
    slope, hessian, is_shared = after(x, rank), after(x, 2 * rank), len(shared) > 0
    spare = after(hessian, pairs)
    model = Model(rank, slope, offset(shared, 0) if is_shared else hessian, is_shared, spare)
    for first in range(0, count, ROWS):
        height, here = min(ROWS, count - first), offset(vectors, first * rank)
        clear(x, (2 * rank + (0 if is_shared or not effort else pairs)) * ROWS)
        to_lines(x, here, rank, height, rank)
        if effort:
            to_lines(slope, offset(models, first * stride), stride, height, rank)
            if not is_shared:
                own = offset(models, first * stride + padded(rank))
                to_lines(hessian, own, stride, height, pairs)
            minimize(model, penalty, offset(scales, 0), x, effort)
        else:
            project(penalty, x, rank, spare)
        to_rows(here, rank, x, height, rank)
        call_at(penalty.value, x, spare, rank)
        for row in range(height):
            penalties[first + row] = penalty.gamma * spare[row]


@helper
def start_tile(
    x: Any, present: Any, previous: Any, momentum: float, penalty: Penalty, model: Model
) -> None:
    """Carry on in the direction of the last step, within the constraint."""
    for axis in range(model.rank):
        put(x, axis, fused(get(present, axis) - get(previous, axis), momentum, get(present, axis)))
    project(penalty, x, model.rank, model.spare)


@helper
def total_penalty(penalty: Penalty, x: Any, model: Model, height: int) -> float:
    call_at(penalty.value, x, model.spare, model.rank)
    return penalty.gamma * total(where(first_rows(height), get(model.spare, 0), 0.0))


@inlined
def first_rows(height: int) -> int:
    """The mask of a tile's real rows."""
    return -1 if height == ROWS else (1 << height) - 1
