"""Losses. Each is a formula for one cell, which numba compiles.

`formula(u, a, rounding, parameter)` takes the fitted value and the datum, and returns

- the value, with any kink rounded off from above over a width of `rounding`;
- its slope and its curvature (not below 0) in u;
- a bound: the curvature of a parabola that touches the loss at u and lies above it. Where there
  is none, any positive guess will do, since every step is checked.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Terms = tuple[float, float, float, float]


def _same(values: np.ndarray) -> np.ndarray:
    return values


@dataclass(frozen=True)
class Loss:
    """A loss for `GLRM`. Only the name and the formula are required."""

    name: str
    formula: Callable[[float, float, float, float], Terms]
    #: The data it takes: "real", "non-negative", "flag" (0 or 1), "levels" or "ordered levels".
    domain: str = "real"
    #: Whether its columns may be shifted and scaled.
    scalable: bool = True
    #: From fitted values to the data they stand for, and a rough way back, for starting.
    decode: Callable[[np.ndarray], np.ndarray] = _same
    encode: Callable[[np.ndarray], np.ndarray] = _same
    robust: bool = False  #: outliers should not sway the scaling or the start
    kinked: bool = False  #: the formula uses `rounding`
    convex: bool = True
    parameter: float = 0.0


def quadratic(u: float, a: float, rounding: float, parameter: float) -> Terms:
    return (u - a) * (u - a), 2 * (u - a), 2.0, 2.0


def absolute(u: float, a: float, rounding: float, parameter: float) -> Terms:
    size = abs(u - a)
    inside, bound = max(rounding - size, 0.0), 1 / max(size, rounding)
    value = size + inside * inside * (0.5 / rounding)
    return value, (u - a) * bound, bound if size < rounding else 0.0, bound


def huber(u: float, a: float, rounding: float, parameter: float) -> Terms:
    slope = min(max(u - a, -1.0), 1.0)
    return slope * (u - a - slope / 2), slope, 1.0 * (abs(u - a) < 1), 1 / max(abs(u - a), 1.0)


def poisson(u: float, a: float, rounding: float, parameter: float) -> Terms:
    rate = math.exp(min(u, 300.0))
    value = rate - a + (a * (math.log(a) - u) if a > 0 else 0.0)
    return value, rate - a, rate, max(rate, a)


def periodic(u: float, a: float, rounding: float, period: float) -> Terms:
    pace = 2 * math.pi / period
    cosine, sine = math.cos(pace * (u - a)), math.sin(pace * (u - a))
    return 1 - cosine, pace * sine, pace * pace * max(cosine, 0.0), pace * pace


def logistic(u: float, a: float, rounding: float, parameter: float) -> Terms:
    odds = math.exp(-abs(u))
    chance = (1.0 if u > 0 else odds) / (1 + odds)
    value = math.log1p(odds) + max(u * (1 - 2 * a), 0.0)
    return value, chance - a, odds / (1 + odds) ** 2, 0.5 / max(abs(u), 2.0)


def hinge(u: float, a: float, rounding: float, parameter: float) -> Terms:
    sign = 2 * a - 1
    short = 1 - sign * u
    inside, bound = max(rounding - abs(short), 0.0), 0.5 / max(abs(short), rounding)
    value = max(short, 0.0) + inside * inside * (0.25 / rounding)
    return value, -sign * (0.5 + short * bound), bound if inside > 0 else 0.0, bound


def _is_positive(fitted: np.ndarray) -> np.ndarray:
    return (fitted > 0).astype(float)


def _signs(flags: np.ndarray) -> np.ndarray:
    return 2 * flags - 1


def _rate(fitted: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(fitted, 300.0))


def _log_rate(counts: np.ndarray) -> np.ndarray:
    return np.log(counts + 0.5)


def _likeliest_level(scores: np.ndarray) -> np.ndarray:
    return scores.argmax(axis=1)


def _cheapest_level(scores: np.ndarray) -> np.ndarray:
    """Passing a threshold swaps the hinge for staying below it with that for being above."""
    tolls = np.maximum(1 - scores, 0) - np.maximum(1 + scores, 0)
    return np.pad(tolls.cumsum(axis=1), ((0, 0), (1, 0))).argmin(axis=1)


QUADRATIC = Loss("quadratic", quadratic)
LOSSES = {
    loss.name: loss
    for loss in (
        QUADRATIC,
        Loss("absolute", absolute, robust=True, kinked=True),
        Loss("huber", huber, robust=True),
        Loss("poisson", poisson, "non-negative", False, _rate, _log_rate),
        Loss("periodic", periodic, scalable=False, convex=False, parameter=1.0),
        Loss("logistic", logistic, "flag", False, _is_positive, _signs),
        Loss("hinge", hinge, "flag", False, _is_positive, _signs, kinked=True),
        # A hinge on "is it this level?" for each level, or on "is it above?" for all but the last.
        Loss("categorical", hinge, "levels", False, _likeliest_level, _signs, kinked=True),
        Loss("ordinal", hinge, "ordered levels", False, _cheapest_level, _signs, kinked=True),
    )
}
