"""Regularisers. Each is two functions of a row of X or a column of Y, which numba compiles.

`penalty(v)` is the value before gamma; for a constraint it is 0, since v always meets it.
`prox(v, t)` overwrites v with the w that minimises t * penalty(w) + |w - v|^2 / 2 within the
constraint.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

#: What a one-sparse vector keeps when none of its entries is positive.
_LEAST_ENTRY = 1e-12


@dataclass(frozen=True)
class Regularizer:
    """A regulariser or constraint for `GLRM`. Only the name and the two functions are required."""

    name: str
    penalty: Callable[[np.ndarray], float]
    prox: Callable[[np.ndarray, float], None]
    #: What the solver may rely on: "ridge" (a multiple of |v|^2), "entrywise" (each entry is
    #: treated alone), "one entry" (all others are 0) or "general".
    structure: str = "general"
    #: penalty(c * v) = c^degree * penalty(v) for c > 0. 0 for a cone; None if v cannot be scaled.
    degree: int | None = None
    non_negative: bool = False  #: it allows no negative entry


def nothing(v: np.ndarray) -> float:
    return 0.0


def stay(v: np.ndarray, t: float) -> None:
    """Leave v as it is."""


def squares(v: np.ndarray) -> float:
    total = 0.0
    for i in range(len(v)):
        total += v[i] * v[i]
    return total


def shrink(v: np.ndarray, t: float) -> None:
    for i in range(len(v)):
        v[i] /= 1 + 2 * t


def length(v: np.ndarray) -> float:
    total = 0.0
    for i in range(len(v)):
        total += v[i] * v[i]
    return math.sqrt(total)


def shorten(v: np.ndarray, t: float) -> None:
    total = 0.0
    for i in range(len(v)):
        total += v[i] * v[i]
    for i in range(len(v)):
        v[i] *= 1 - t / math.sqrt(total) if total > t * t else 0.0


def magnitudes(v: np.ndarray) -> float:
    total = 0.0
    for i in range(len(v)):
        total += abs(v[i])
    return total


def soft_threshold(v: np.ndarray, t: float) -> None:
    for i in range(len(v)):
        v[i] -= min(max(v[i], -t), t)


def clip(v: np.ndarray, t: float) -> None:
    for i in range(len(v)):
        v[i] = max(v[i], 0.0)


def keep_largest(v: np.ndarray, t: float) -> None:
    largest = np.argmax(v)
    for i in range(len(v)):
        v[i] = max(v[i], _LEAST_ENTRY) if i == largest else 0.0


def mark_largest(v: np.ndarray, t: float) -> None:
    largest = np.argmax(v)
    for i in range(len(v)):
        v[i] = 1.0 if i == largest else 0.0


def onto_simplex(v: np.ndarray, t: float) -> None:
    """Michelot's method: raise a threshold until the entries above it exceed it by 1 in all."""
    top, threshold, kept = v[np.argmax(v)], -1.0, len(v) + 1
    while True:
        total, count = 0.0, 0
        for i in range(len(v)):
            if v[i] - top > threshold:
                total, count = total + (v[i] - top), count + 1
        if count >= kept:
            break
        threshold, kept = (total - 1) / count, count
    for i in range(len(v)):
        v[i] = max(v[i] - top - threshold, 0.0)


NONE = Regularizer("none", nothing, stay, "ridge", 0)
REGULARIZERS = {
    regularizer.name: regularizer
    for regularizer in (
        NONE,
        Regularizer("quadratic", squares, shrink, "ridge", 2),
        Regularizer("l2", length, shorten, "general", 1),
        Regularizer("l1", magnitudes, soft_threshold, "entrywise", 1),
        Regularizer("non_negative", nothing, clip, "entrywise", 0, non_negative=True),
        Regularizer("one_sparse", nothing, keep_largest, "one entry", 0, non_negative=True),
        Regularizer("unit_one_sparse", nothing, mark_largest, "one entry", non_negative=True),
        Regularizer("simplex", nothing, onto_simplex, non_negative=True),
    )
}
