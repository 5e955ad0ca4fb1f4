"""The `device` parameter: which rows a GPU measures, and what comes back."""

from typing import Any

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.engine.devices import ForGpu, card_for, is_on_gpu
from seedbed.engine.parts import Runner
from seedbed.estimators.inputs import as_rows, one_of
from seedbed.estimators.parted import in_parts, runner_for

_DEVICES = "auto", "cpu", "cuda"


def chosen_card(X: Any, device: Any) -> Any:
    """The GPU that is to work on `X`, or None for the CPU."""
    device = one_of("device", device, _DEVICES)
    return card_for(X) if device == "cuda" or (device == "auto" and is_on_gpu(X)) else None


def rows_for(X: Any, card: Any) -> Any:
    """As `as_rows`, but with a card they are bound for it, and stay on it if they are there."""
    if card is None or isinstance(X, ForGpu):
        return as_rows(X)
    if is_on_gpu(X):
        if len(X.shape) != 2:
            raise InputError(f"the input must be 2-D, rows by columns; got shape {tuple(X.shape)}")
        as_rows(np.broadcast_to(0.0, X.shape))
        return ForGpu(X, card)
    if not isinstance(rows := as_rows(X), np.ndarray):
        raise InputError(
            'device="cuda" needs dense rows, and these are sparse, or a table with so many levels '
            'that it is encoded as sparse; use device="cpu"'
        )
    return ForGpu(rows, card)


def runner_on(X: Any, device: Any, threads: Threads, memory_limit: Any) -> Runner | None:
    """As `runner_for`. An array that is bound for a GPU streams to it from where it is."""
    if one_of("device", device, _DEVICES) != "cuda":
        return runner_for(X, threads, memory_limit)
    if in_parts(X):
        raise InputError(
            'device="cuda" needs the rows in one array; for a large .npy file pass '
            'numpy.load(path, mmap_mode="r"), which streams through the GPU'
        )
    return None
