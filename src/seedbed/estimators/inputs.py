"""Checking what the user passes, with errors that name the cause."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from seedbed.core.errors import InputError
from seedbed.engine.devices import ForGpu, on_host
from seedbed.engine.gathering import is_runner, mapped_rows
from seedbed.engine.passes import Engine
from seedbed.engine.runners.slices import check_indices

_MOST_ROWS = 2**31 - 2**12


def as_rows(X: Any) -> Any:
    """A 2-D numeric array or CSR matrix, copied only if it is neither. Values are checked later."""
    if type(X) is not np.ndarray and is_runner(X):
        if hasattr(X.sample, "columns"):
            X = mapped_rows(X, as_rows)
        if X.sample.ndim != 2 or X.sample.dtype.kind not in "fiub" or not X.sample.shape[1]:
            raise InputError(f"the input must be rows of real numbers, not {X.sample!r}")
        return X
    if not (type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub"):
        if isinstance(X := on_host(X), ForGpu):
            return X
        if np.ma.is_masked(X):
            row, column = np.argwhere(np.ma.getmaskarray(np.ma.atleast_2d(X)))[0]
            raise InputError(f"the input has a masked value at row {row}, column {column}")
        unchecked = {"ensure_all_finite": False, "ensure_min_samples": 0, "ensure_min_features": 0}
        try:
            X = check_array(X, accept_sparse="csr", **unchecked)
        except ValueError as error:
            raise InputError(str(error)) from None
        if X.dtype.kind not in "fiub":
            X = X.astype(np.float64)
        if sparse.issparse(X):
            check_indices(X)
    height, width = X.shape
    if not height or not width:
        what, unit = ("rows", "sample") if not height else ("columns", "feature")
        raise InputError(
            f"the input has no {what}: 0 {unit}(s) (shape={X.shape}) "
            "while a minimum of 1 is required."
        )
    if height > _MOST_ROWS:
        raise InputError(f"the input has {height:,} rows; the limit is {_MOST_ROWS:,}")
    return X


def as_weights(sample_weight: Any, height: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.array(on_host(sample_weight), np.float64)
    if weights.ndim == 0:
        weights = np.full(height, weights)
    if weights.shape != (height,):
        raise InputError(f"sample_weight has shape {weights.shape}, but there are {height} rows")
    for fault, found in (("NaN", np.isnan), ("infinite", np.isinf), ("negative", np.signbit)):
        if (faulty := found(weights + 0.0)).any():
            raise InputError(f"sample_weight is {fault} at row {faulty.argmax()}")
    if not weights.any():
        raise InputError("sample_weight is all zero; at least one weight must be positive")
    return weights


def as_column_weights(column_weights: Any, width: int) -> np.ndarray:
    try:
        weights = np.array(on_host(column_weights), np.float64)
    except TypeError, ValueError:
        weights = np.empty(0)
    if weights.shape != (width,) or not ((weights >= 0) & (weights < 1e100)).all():
        raise InputError(
            "column_weights must be numbers, at least 0: one for each column, or for a table a "
            f"dict by column name; got {column_weights!r}"
        )
    return weights


def as_centers(centers: Any, what: str, width: int | None = None) -> np.ndarray:
    """Centres that the user gave, as a new float64 array."""
    try:
        points = np.array(
            centers.toarray() if sparse.issparse(centers) else on_host(centers), float, order="C"
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"the {what} must be rows of numbers: {error}") from None
    if points.ndim != 2 or not points.size:
        raise InputError(f"the {what} must have one row for each centre, got shape {points.shape}")
    if width is not None and points.shape[1] != width:
        raise InputError(f"the {what} have {points.shape[1]} columns, but the data has {width}")
    if not np.isfinite(points).all():
        row, column = np.argwhere(~np.isfinite(points))[0]
        raise InputError(f"the {what} contain NaN or infinity at row {row}, column {column}")
    return points


def as_labels(engine: Engine, centers: np.ndarray, labels: Any) -> np.ndarray:
    """The user's labels, checked, or else the nearest centres."""
    if labels is None:
        return np.asarray(on_host(engine.nearest(centers)))
    labels = np.asarray(on_host(labels))
    if labels.shape != (engine.height,) or not np.isin(labels, range(len(centers))).all():
        raise InputError(f"labels must give each row a number from 0 to {len(centers) - 1}")
    return labels.astype(np.int32)


def whole_number(name: str, value: Any, least: int = 1) -> int:
    is_whole = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if not is_whole or value < least:
        raise InputError(f"{name} must be a whole number, at least {least}; got {value!r}")
    return int(value)


def one_of(name: str, value: Any, choices: Collection[Any]) -> Any:
    if not isinstance(value, str | bool | np.bool_) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return value


def enough_rows(n_clusters: int, height: int) -> None:
    if n_clusters > height:
        raise InputError(
            f"there are more clusters than rows: "
            f"n_samples={height} should be >= n_clusters={n_clusters}"
        )
