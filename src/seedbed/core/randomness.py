"""Random streams. NumPy's global one is never read or advanced."""

from numbers import Integral

import numpy as np

from seedbed.core.errors import InputError

Seed = int | np.random.Generator | np.random.RandomState | None


def generator(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31, size=4))
    if isinstance(random_state, Integral) and random_state < 0:
        raise InputError(f"the random seed must not be negative, got {random_state}")
    if not isinstance(random_state, int | np.integer | np.random.Generator | None):
        raise InputError(f"random_state must be an integer or a generator, got {random_state!r}")
    return np.random.default_rng(random_state)


def streams(parent: np.random.Generator, count: int) -> list[np.random.Generator]:
    """Independent streams. The first is `parent`, so one more restart never changes the others."""
    return [parent, *parent.spawn(count - 1)] if count > 1 else [parent]
