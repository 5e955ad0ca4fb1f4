"""Fitting sparse rows on only the columns that they use.

Centres and their sums are dense, and hashed features leave most of a million columns empty.
"""

from __future__ import annotations

import copy
import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from seedbed.engine.gathering import mapped_rows, over_rows, sample_of
from seedbed.engine.shards.cpu import UnusableCell
from seedbed.estimators.inputs import as_column_weights

if TYPE_CHECKING:
    from seedbed.estimators.kmeans import KMeans

_LEAST_WIDTH = 4096


def used_columns(model: KMeans, rows: Any) -> np.ndarray | None:
    """The columns with entries, if leaving out the others is safe and worth it."""
    if type(rows) is np.ndarray:
        return None
    form = sample_of(rows)
    if not sparse.issparse(form) or form.shape[1] < _LEAST_WIDTH:
        return None
    # Given centres can reach into other columns, and H2O's rule counts them all.
    if (
        not isinstance(model.init, str)
        or model.fixed_centers is not None
        or model.estimate_k == "split"
    ):
        return None
    used = functools.reduce(np.union1d, over_rows(rows, _columns_in))
    return used if 0 < 2 * len(used) < form.shape[1] else None


def _columns_in(rows: Any) -> np.ndarray:
    return np.flatnonzero(np.bincount(rows.indices, minlength=1))


def _narrowed(rows: Any, used: np.ndarray) -> Any:
    places = np.empty(used[-1] + 1, rows.indices.dtype)
    places[used] = np.arange(len(used))
    parts = rows.data, places.take(rows.indices), rows.indptr
    return sparse.csr_array(parts, (rows.shape[0], len(used)))


def fit_on(model: KMeans, rows: Any, used: np.ndarray, sample_weight: Any) -> None:
    """Give `model` the fit that all the columns would have given."""
    width, narrow = sample_of(rows).shape[1], copy.copy(model)
    factors = None
    if model.column_weights is not None:
        weights = as_column_weights(model.column_weights, width)
        narrow.column_weights, factors = weights[used], np.sqrt(np.where(weights > 0, weights, 1))
    if isinstance(model.tol, float):
        narrow.tol = model.tol * len(used) / width  # it is a share of the mean variance
    try:
        narrow.fit(mapped_rows(rows, _narrowed, used), sample_weight=sample_weight)
    except UnusableCell as error:
        row, column, value = error.args
        raise UnusableCell(row, int(used[column]), value) from None

    def widen(points: np.ndarray) -> np.ndarray:
        wide = np.zeros((len(points), width))
        wide[:, used] = points
        return wide

    fitted = vars(narrow).keys() - model.get_params(deep=False).keys() - {"n_features_in_"}
    for name in fitted:
        setattr(model, name, getattr(narrow, name))
    model.cluster_centers_ = widen(narrow.cluster_centers_)
    model._past = narrow._past._replace(means=widen(narrow._past.means))
    space: Any = narrow._space
    if space.column_factors is not None:
        factors = np.ones(width) if factors is None else factors
        factors[used] = space.column_factors
    model._space = space._replace(column_factors=factors)
