"""Rows that are on a GPU, or bound for one. Nothing imports torch until there are some."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads

#: DLPack's numbers for the two kinds of CUDA memory.
_PLAIN, _MANAGED = 2, 13


def is_on_gpu(X: Any) -> bool:
    if isinstance(X, np.ndarray) or not hasattr(type(X), "__dlpack_device__"):
        return False
    return X.__dlpack_device__()[0] in (_PLAIN, _MANAGED)


def _torch() -> Any:
    try:
        import torch
        import triton  # noqa: F401
    except ImportError as error:
        raise InputError(
            f'the GPU needs {error.name}, which is not installed; pip install ".[gpu]"'
        ) from None
    return torch


def _is_tensor(X: Any) -> bool:
    return isinstance(X, getattr(sys.modules.get("torch"), "Tensor", ()))


def _as_tensor(X: Any) -> Any:
    """The same memory. DLPack makes the current stream wait for the one that wrote it."""
    torch = sys.modules["torch"] if _is_tensor(X) else _torch()
    if _is_tensor(X):
        tensor = X.detach()
    else:
        memory, index = X.__dlpack_device__()
        with torch.cuda.device(index):
            if min(getattr(X, "strides", None) or [0]) < 0:  # which torch cannot hold
                X = X.copy()
            if memory == _MANAGED:  # torch takes it only by CUDA's array interface
                torch.cuda.synchronize()
            tensor = torch.as_tensor(X) if memory == _MANAGED else torch.from_dlpack(X)
    if tensor.layout != torch.strided or tensor.is_complex():
        raise InputError(f"a tensor must be dense and real; got {tensor.layout} {tensor.dtype}")
    return tensor


def on_host(X: Any) -> Any:
    """A NumPy array for a tensor, or for any array on a GPU. Anything else is left as it is."""
    if not (_is_tensor(X) or is_on_gpu(X)):
        return X
    tensor = _as_tensor(X).cpu()
    return (tensor.float() if tensor.dtype == sys.modules["torch"].bfloat16 else tensor).numpy()


def like(X: Any, values: Any) -> Any:
    """An array or a tensor as the kind of GPU array that `X` is, on the same card.

    If `X` is on no GPU, the values are returned as they are.
    """
    if not is_on_gpu(X) or not (isinstance(values, np.ndarray) or _is_tensor(values)):
        return values
    from seedbed.engine.shards.gpu.card import Card

    if isinstance(values, np.ndarray):
        values = Card(card_for(X)).put(values)
    if _is_tensor(X):
        return values
    package = type(X).__module__.partition(".")[0]
    namespace = getattr(X, "__array_namespace__", lambda: sys.modules[package])()
    with _torch().cuda.device(values.device):
        return namespace.from_dlpack(values)


def card_for(X: Any) -> Any:
    """The GPU that `X` is on, or else the current one."""
    torch = _torch()
    if not torch.cuda.is_available():
        why = "finds no GPU" if torch.version.cuda else "was built without CUDA"
        raise InputError(f'this needs an NVIDIA GPU, but torch {why}; use device="cpu"')
    index = X.__dlpack_device__()[1] if is_on_gpu(X) else torch.cuda.current_device()
    if torch.version.hip or torch.cuda.get_device_capability(index) < (8, 0):
        raise InputError(
            "this needs an NVIDIA GPU of compute capability 8.0 or later, and "
            f'{torch.cuda.get_device_name(index)} is not one; use device="cpu"'
        )
    return torch.device("cuda", index)


@dataclass(frozen=True)
class ForGpu:
    """Dense rows that a GPU is to measure."""

    given: Any  #: a NumPy array, or the user's array on that GPU
    device: Any

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """Some of the rows, on the host."""
        if isinstance(self.given, np.ndarray):
            return self.given[rows]
        return on_host(_as_tensor(self.given)[rows.tolist()])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.given.shape)

    def open(
        self, weights: np.ndarray | None, threads: Threads, column_factors: np.ndarray | None = None
    ) -> Any:
        from seedbed.engine.shards.gpu.card import Card, to_host
        from seedbed.engine.shards.gpu.engine import GpuShard

        given, card = self.given, Card(self.device)
        if isinstance(given, np.ndarray):
            return GpuShard(card, given, weights, threads, column_factors, to_host)
        cells = _as_tensor(given)
        return GpuShard(card, cells, weights, threads, column_factors, lambda out: like(given, out))
