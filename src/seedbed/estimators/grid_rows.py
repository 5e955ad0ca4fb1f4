"""The rows of a search: divided into folds, and encoded once for all the fits that share them."""

import threading
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from seedbed.core.errors import InputError
from seedbed.engine.devices import on_host
from seedbed.estimators.grid_trials import identity
from seedbed.estimators.parted import in_parts
from seedbed.tables.kinds import is_table
from seedbed.tables.splitting import split


class Fold:
    """Rows to fit, any rows held out, and what the fits have made of them."""

    def __init__(self, train: Any, held: Any = None) -> None:
        self.train, self.held = train, held
        self._made: dict[Any, Any] = {}
        self._lock = threading.RLock()

    def once[T](self, key: list[Any], make: Callable[[], T]) -> T:
        with self._lock:
            if (found := identity(key)) not in self._made:
                # The key stays alive, since some of its parts are known by their addresses.
                self._made[found] = make(), key
            return self._made[found][0]


def as_searchable(X: Any) -> Any:
    """Rows that can be counted and picked out."""
    if in_parts(X):
        return X
    if is_table(X):
        from seedbed.tables.frames import as_frame

        return as_frame(X)
    if sparse.issparse(X):
        return X.tocsr()
    if not hasattr(X, "__len__") or isinstance(X, str):
        raise InputError(f"a search needs rows, not a {type(X).__name__}")
    return on_host(X)


def take(X: Any, rows: np.ndarray) -> Any:
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def fold_numbers(folds: Any, height: int, random: np.random.Generator) -> np.ndarray:
    """Each row's fold, from a number of folds or a label for each row."""
    if isinstance(folds, Integral):
        if not 2 <= int(folds) <= height:
            raise InputError(f"the number of folds must be from 2 to {height:,}; got {folds}")
        return random.permutation(height) % int(folds)
    import pandas as pd

    if np.shape(folds) != (height,):
        raise InputError(f"folds must be a number, or a label for each of the {height:,} rows")
    numbers = pd.factorize(np.asarray(folds), sort=True)[0]
    if numbers.min() < 0 or not numbers.any():
        raise InputError("the fold labels must have no gaps, and at least two different values")
    return numbers


def divide(X: Any, validation: Any, folds: Any, random: np.random.Generator) -> list[Fold]:
    if validation is not None and folds is not None:
        raise InputError("give a validation set or folds, not both")
    if in_parts(X) and (folds is not None or isinstance(validation, Real)):
        raise InputError(
            "only rows in memory can be divided; give other rows as the validation set"
        )
    if isinstance(validation, Real):
        if not 0 < float(validation) < 1:
            raise InputError(f"a validation share must be between 0 and 1; got {validation}")
        return [Fold(*split(X, [1 - validation], random))]
    if folds is None:
        return [Fold(X, None if validation is None else as_searchable(validation))]
    X = X if hasattr(X, "shape") else np.asarray(X)
    numbers = fold_numbers(folds, X.shape[0], random)
    held = (numbers == number for number in range(numbers.max() + 1))
    return [Fold(take(X, (~mask).nonzero()[0]), take(X, mask.nonzero()[0])) for mask in held]
