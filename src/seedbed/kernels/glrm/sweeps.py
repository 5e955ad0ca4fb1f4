"""One sweep over a tile's cells: their losses, summed by row or by column, with derivatives.

A vector's features are its entries and then their pairwise products, each part padded to octets.
Summing the other factor's features by slope and by weight gives a slope and a Hessian.
"""

from typing import Any, NamedTuple

import numpy as np

from seedbed.kernels.glrm.cells import Cells, read_rows
from seedbed.kernels.glrm.formulas import (
    CAUTION,
    DATUM,
    EXACT,
    FITTED,
    LOSS_LINES,
    SLOPE,
    VALUE,
    WEIGHT,
    call_at,
)
from seedbed.kernels.glrm.lines import (
    ROWS,
    add_product,
    after,
    clear,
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
from seedbed.kernels.vectors import (
    OCTET,
    as_doubles,
    as_longs,
    fused,
    load_octet,
    octet,
    offset,
    store,
    total,
    where,
)

#: What a column of Y fits: a cell's value, whether it is a level, or whether it is above one.
AS_IS, IS_LEVEL, ABOVE_LEVEL = range(3)
#: One record for each column of Y.
COLUMN = np.dtype(
    [(name, np.int64) for name in ("source", "coding", "loss")]
    + [(name, np.float64) for name in ("level", "parameter", "unit", "caution")]
)
#: Columns of Y whose cells are held at once.
PANEL = 12


class Sums(NamedTuple):
    """Where a sweep adds its losses and, if `modelled`, their derivatives."""

    by_row: bool
    modelled: bool
    #: By row, a line, followed by the rows' cautions. By column, a rounded and an exact sum each.
    values: Any
    #: By row, lines of slopes and then of Hessians. By column, a row of features each.
    models: Any


class Sweep(NamedTuple):
    """What stays the same while a tile is worked on."""

    rank: int
    columns: np.ndarray  #: of COLUMN
    features: Any  #: of each column of Y
    table: Any  #: the tile's cells, a line for each of the table's columns
    panel: Any  #: PANEL * LOSS_LINES lines
    by_row: Any  #: room for a row's features, and a row's model, ROWS times
    by_line: Any  #: room for the features as lines


@sizing
def feature_count(rank: int) -> int:
    return padded(rank) + padded(pair(rank, 0))


@kernel
def write_features(vectors: np.ndarray, out: np.ndarray) -> None:
    count, rank = vectors.shape
    for row in range(count):
        for axis in range(rank):
            out[row, axis] = vectors[row, axis]
            for other in range(axis + 1):
                out[row, padded(rank) + pair(axis, other)] = (
                    vectors[row, axis] * vectors[row, other]
                )


@helper
def read_table(cells: Cells, first: int, height: int, sweep: Sweep) -> None:
    width = len(cells.shift)
    rows = after(sweep.table, width)
    if height < ROWS:
        for column in range(width):
            put(sweep.table, column, line_of(np.nan))
    for row in range(0, height, OCTET):
        count = min(OCTET, height - row)
        read_rows(cells, first + row, count, rows, width)
        for column in range(width):
            for near in range(count):
                sweep.table[column * ROWS + row + near] = rows[near * width + column]


@helper
def _features_by_row(sweep: Sweep, x: Any, with_pairs: bool) -> None:
    rank, stride, rows = sweep.rank, feature_count(sweep.rank), np.int64(ROWS)
    clear(sweep.by_row, ROWS * stride)
    to_rows(sweep.by_row, stride, x, rows, rank)
    if with_pairs:
        for axis in range(rank):
            for other in range(axis + 1):
                put(sweep.by_line, pair(axis, other), get(x, axis) * get(x, other))
        to_rows(offset(sweep.by_row, padded(rank)), stride, sweep.by_line, rows, pair(rank, 0))


@helper
def sweep_dense(sweep: Sweep, x: Any, rounding: float, sums: Sums) -> None:
    rank, pairs, stride = sweep.rank, pair(sweep.rank, 0), feature_count(sweep.rank)
    split, gap, one, rows = padded(rank), np.int64(LOSS_LINES * ROWS), np.int64(1), np.int64(ROWS)
    by_row, modelled, values, models = sums
    slopes, weights = after(sweep.panel, SLOPE), after(sweep.panel, WEIGHT)
    if modelled and not by_row:
        _features_by_row(sweep, x, modelled)
    for first in range(0, len(sweep.columns), PANEL):
        count, y = min(PANEL, len(sweep.columns) - first), offset(sweep.features, first * stride)
        for index in range(count):
            column, lines = sweep.columns[first + index], offset(sweep.panel, index * gap)
            fitted, datum = line_of(0.0), get(sweep.table, column.source)
            for axis in range(rank):
                fitted = fused(y[index * stride + axis], get(x, axis), fitted)
            if column.coding == IS_LEVEL:  # adding datum * 0 keeps the gaps
                datum = fused(datum, 0.0, where(datum == column.level, line_of(1.0), 0.0))
            elif column.coding == ABOVE_LEVEL:
                datum = fused(datum, 0.0, where(datum > column.level, line_of(1.0), 0.0))
            put(lines, FITTED, fitted)
            put(lines, DATUM, datum)
            put(lines, CAUTION, get(values, 1) if by_row else line_of(column.caution))
            call_at(column.loss, lines, rounding * column.unit, column.parameter)
            if by_row:
                put(values, 0, get(values, 0) + get(lines, VALUE))
            else:
                values[2 * (first + index)] += _sum_of(after(lines, VALUE))
                values[2 * (first + index) + 1] += _sum_of(after(lines, EXACT))
        if modelled and by_row:
            add_product((models, rows), (y, one, stride), (slopes, gap), (rank, count, rows))
            hessians, y_pairs = (after(models, rank), rows), (offset(y, split), one, stride)
            add_product(hessians, y_pairs, (weights, gap), (pairs, count, rows))
        elif modelled:
            own, x_pairs = offset(models, first * stride), (offset(sweep.by_row, split), stride)
            add_product(
                (own, stride), (slopes, gap, one), (sweep.by_row, stride), (count, rows, split)
            )
            hessians = (offset(own, split), stride)
            add_product(hessians, (weights, gap, one), x_pairs, (count, rows, stride - split))


@inlined
def _sum_of(line: Any) -> float:
    sums = load_octet(line, 0)
    for at in range(OCTET, ROWS, OCTET):
        sums = sums + load_octet(line, at)
    return total(sums)


@inlined
def _add_features(to: Any, features: Any, slope: float, weight: float, shape: Any) -> None:
    split, stride = shape
    for at in range(0, stride, OCTET):
        factor = slope if at < split else weight
        store(to, at, fused(factor, load_octet(features, at), load_octet(to, at)))


@helper
def sweep_sparse(
    sweep: Sweep, cells: Cells, span: tuple[int, int], x: Any, rounding: float, sums: Sums
) -> None:
    """As `sweep_dense`, over the stored cells of the rows in `span` (first, height)."""
    rank, split, stride = sweep.rank, padded(sweep.rank), feature_count(sweep.rank)
    (first, height), lines, (by_row, modelled, values, models) = span, sweep.panel, sums
    owners, row_models = as_longs(after(lines, LOSS_LINES)), after(sweep.by_row, stride)
    _features_by_row(sweep, x, modelled and not by_row)
    if modelled and by_row:
        clear(row_models, ROWS * stride)
    row, at, end = 0, cells.starts[first], cells.starts[first + height]
    while at < end:
        # Fill a line with cells that one call of a loss can serve.
        leader, count = sweep.columns[cells.places[at]], 0
        put(lines, DATUM, line_of(np.nan))
        while count < ROWS and at + count < end:
            place = cells.places[at + count]
            column = sweep.columns[place]
            if column.loss != leader.loss or column.parameter != leader.parameter:
                break
            while at + count >= cells.starts[first + row + 1]:
                row += 1
            fitted = octet(0.0)
            for part in range(0, split, OCTET):
                y = load_octet(sweep.features, place * stride + part)
                fitted = fused(y, load_octet(sweep.by_row, row * stride + part), fitted)
            datum = as_doubles(cells.address)[at + count]
            lines[FITTED * ROWS + count] = total(fitted)
            lines[DATUM * ROWS + count] = (datum - cells.shift[place]) * cells.factor[place]
            lines[CAUTION * ROWS + count] = values[ROWS + row] if by_row else column.caution
            owners[count] = row
            count += 1
        call_at(leader.loss, lines, rounding * leader.unit, leader.parameter)
        for index in range(count):
            owner, place = owners[index], cells.places[at + index]
            if by_row:
                values[owner] += lines[VALUE * ROWS + index]
                to, other = (
                    offset(row_models, owner * stride),
                    offset(sweep.features, place * stride),
                )
            else:
                values[2 * place] += lines[VALUE * ROWS + index]
                values[2 * place + 1] += lines[EXACT * ROWS + index]
                to, other = offset(models, place * stride), offset(sweep.by_row, owner * stride)
            if modelled:
                slope, weight = lines[SLOPE * ROWS + index], lines[WEIGHT * ROWS + index]
                _add_features(to, other, slope, weight, (split, stride))
        at += count
    if modelled and by_row:
        to_lines(models, row_models, stride, height, rank)
        to_lines(after(models, rank), offset(row_models, split), stride, height, pair(rank, 0))
