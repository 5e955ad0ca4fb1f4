"""Dividing rows at random, for validation."""

from typing import Any

import numpy as np
from scipy import sparse

from seedbed.core.errors import InputError
from seedbed.core.randomness import Seed, generator


def split(X: Any, ratios: Any, random_state: Seed = None) -> list[Any]:
    """Divide an array, sparse matrix or table into `len(ratios) + 1` parts of the same type.

    Each ratio is a part's share of the rows, to the nearest row, and the last part takes the rest.
    Rows keep their order.
    """
    shares = np.atleast_1d(np.asarray(ratios, float))
    if shares.ndim != 1 or not len(shares) or not ((shares > 0).all() and shares.sum() < 1 - 1e-12):
        raise InputError(f"the ratios must be positive and add up to less than 1; got {ratios!r}")
    if sparse.issparse(X):
        X = X.tocsr()
    elif not hasattr(X, "shape"):
        X = np.asarray(X)
    height = X.shape[0]
    cuts = np.round(np.cumsum(shares) * height).astype(int)
    parts = [np.sort(rows) for rows in np.split(generator(random_state).permutation(height), cuts)]
    if not all(map(len, parts)):
        raise InputError(f"{height} rows are too few for the ratios {ratios!r}: a part is empty")
    by_take = hasattr(X, "take") and not isinstance(X, np.ndarray)
    return [X.take(rows) if by_take else X[rows] for rows in parts]
