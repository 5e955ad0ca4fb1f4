"""From a fitted `KMeans` to the records that summaries and reports are made of."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from seedbed.core.errors import InputError
from seedbed.core.records import Metrics
from seedbed.engine.devices import on_host
from seedbed.engine.merged.engine import MergedEngine
from seedbed.estimators.space import Prepared, Space
from seedbed.estimators.table_parts import rows_at, rows_with_gaps
from seedbed.estimators.table_space import TableSpace
from seedbed.kmeans.silhouette import silhouette
from seedbed.report.profile import Profile
from seedbed.report.rows import Examined, flat_map, typical_rows
from seedbed.report.summary import Overview
from seedbed.tables.columns import Column
from seedbed.tables.encoding import Encoding
from seedbed.tables.frames import as_frame
from seedbed.tables.kinds import is_parted_table, is_table


def overview_of(model: Any, validation: Metrics | None) -> Overview:
    space, factors = model._space, None
    centers = space.to_working(model.cluster_centers_)
    if isinstance(space, Space):  # described as a table of columns C1, C2, ...
        factors, standardized = space.column_factors, model.standardize not in ("auto", False)
        columns = [Column(f"C{place + 1}", "number", "") for place in range(centers.shape[1])]
        weights = None if model.column_weights is None else np.array(model.column_weights, float)
        space = TableSpace(Encoding(columns, {}), [], standardized, weights, space.cosine)
        space.one_hot.factors = np.ones(len(columns)) if factors is None else factors
    encoded = space.one_hot.nearest_rows(centers)
    return Overview(
        _profile(space, model._past.weights, model._past.means, model.metrics_),
        [values for _, values in space.encoding.by_column(encoded)],
        model.metrics_,
        validation,
        model.history_,
        getattr(model, "k_scores_", []),
        model.estimate_k == "split",
        model.stop_reason_,
        model.n_iter_,
        space.cosine,
        space.standardized,
        space.column_weights,
        space.encoding.left_out,
        space.notes,
    )


def _profile(space: TableSpace, masses: np.ndarray, means: np.ndarray, metrics: Metrics) -> Profile:
    """The clusters' means are over filled rows, so what was filled in is taken out again."""
    one_hot, columns = space.one_hot, list(space.encoding.columns)
    has_levels = np.array([column.has_levels for column in columns])
    count, widths = len(one_hot.means), np.diff(one_hot.bounds)
    column_of = np.append(np.flatnonzero(~has_levels), np.flatnonzero(has_levels).repeat(widths))
    level_of = np.arange(one_hot.width) - np.append([0] * count, one_hot.bounds[:-1].repeat(widths))
    values = means[:, : one_hot.width] / np.append(one_hot.factors, one_hot.marks.repeat(widths))
    values[:, :count] += one_hot.offsets
    present = np.broadcast_to(masses[:, None], values.shape)
    sums = values * present
    if space.gap_weights.any() and not space.cosine:
        fills = np.append(one_hot.means, np.zeros(widths.sum()))
        fills[one_hot.bounds[:-1] + one_hot.modes] = 1
        gaps = space.gap_weights[:, column_of]
        sums, present = sums - gaps * fills, present - gaps
    values = sums / np.where(present > 1e-9 * masses[:, None], present, np.nan)
    overall = sums.sum(axis=0) / present.sum(axis=0)
    deviations = np.array([column.deviation for column in columns])[column_of]
    if space.cosine or not deviations.any():
        # Without each column's own deviation, judge them as the distance did: on one scale.
        deviations[:count] = np.sqrt(metrics.totss / masses.sum() / len(columns)) / one_hot.factors
    return Profile(columns, column_of, level_of.astype(int), values, overall, deviations)


def examine(model: Any, overview: Overview, X: Any, given: bool) -> Examined | None:
    """What a report shows of single rows, or None if the training rows are gone or changed."""
    if X is None:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            X = model._parted(X)
            X = X if isinstance(model._space, Space) else model._space.prepare(X)
            engine, centers = model._open(X)
        limited = model.min_size is not None or model.max_size is not None
        found = np.asarray(on_host(model.labels_ if limited else engine.nearest(centers)))
        labels = np.asarray(on_host(getattr(model, "labels_", found)))  # Dask's are not saved
        sizes = np.bincount(labels, minlength=overview.k)
        if engine.height != len(labels) or not (
            np.array_equal(found, labels) and np.array_equal(sizes, model.metrics_.size)
        ):
            raise InputError("X must be the rows that the model was fitted to, in the same order")
    except ValueError:
        if given:
            raise
        return None
    squares = np.require(engine.squares_to(centers, labels), requirements=("W", "E"))
    penalty = 1 + squares.max()
    for gaps in rows_with_gaps(X):  # filling draws a row towards a centre
        squares[gaps] += penalty
    rows = typical_rows(labels, squares, overview.k)
    table = X.table if isinstance(X, Prepared) else on_host(X)
    if is_table(table):
        cells = as_frame(table).iloc[rows]
    elif is_parted_table(table):
        cells = rows_at(table, rows)
    else:
        if isinstance(engine, MergedEngine):
            picked = engine.raw_rows(rows)
        else:
            picked = (table.tocsr() if sparse.issparse(table) else np.asarray(table))[rows]
        picked = picked.toarray() if sparse.issparse(picked) else picked
        names = [column.name for column in overview.profile.columns]
        cells = pd.DataFrame(picked, rows, names if len(names) == picked.shape[1] else None)
    return Examined(
        cells,
        labels[rows],
        flat_map(engine, labels, *model._past),
        silhouette(engine, labels, overview.k),
    )
