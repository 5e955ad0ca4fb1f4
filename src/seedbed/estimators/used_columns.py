"""Fitting sparse rows on only the columns that they use.

Centres and their sums are dense, and hashed features leave most of a million columns empty.
"""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from seedbed.estimators.inputs import as_column_weights

if TYPE_CHECKING:
    from seedbed.estimators.kmeans import KMeans

_LEAST_WIDTH = 4096


def used_columns(model: "KMeans", rows: Any) -> np.ndarray | None:
    """The columns with entries, if leaving out the others is safe and worth it."""
    if type(rows) is np.ndarray or not sparse.issparse(rows) or rows.shape[1] < _LEAST_WIDTH:
        return None
    # Given centres can reach into other columns, and H2O's rule counts them all.
    if (
        not isinstance(model.init, str)
        or model.fixed_centers is not None
        or model.estimate_k == "split"
    ):
        return None
    used = np.unique(rows.indices)
    return used if 0 < 2 * len(used) < rows.shape[1] else None


def fit_on(model: "KMeans", rows: Any, used: np.ndarray, sample_weight: Any) -> None:
    """Give `model` the fit that all the columns would have given."""
    width, narrow = rows.shape[1], copy.copy(model)
    factors = None
    if model.column_weights is not None:
        weights = as_column_weights(model.column_weights, width)
        narrow.column_weights, factors = weights[used], np.sqrt(np.where(weights > 0, weights, 1))
    if isinstance(model.tol, float):
        narrow.tol = model.tol * len(used) / width  # it is a share of the mean variance
    parts = rows.data, np.searchsorted(used, rows.indices), rows.indptr
    narrow.fit(sparse.csr_array(parts, (rows.shape[0], len(used))), sample_weight=sample_weight)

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
