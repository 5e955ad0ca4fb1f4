"""One GPU. Every allocation, upload and launch names it, so the current device never matters."""

import functools
import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seedbed.core.errors import InputError

#: While one block is in use, one is being copied to the card and one to pinned memory.
_AHEAD = 2


def pieces(count: int, size: int) -> int:
    return -(-count // size)


def to_host(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


def pinned(shape: tuple[int, ...], dtype: torch.dtype = torch.float64) -> Tensor:
    """Host memory that the card copies from and to at full speed."""
    return torch.empty(shape, dtype=dtype, device="cpu", pin_memory=True)


@functools.cache
def _copying_stream(device: torch.device) -> torch.cuda.Stream:
    """Always the same one, since torch keeps freed memory apart for each stream."""
    return torch.cuda.Stream(device)


def explains_full_card[T](kind: type[T]) -> type[T]:
    """Make the public methods of a class say what to do when the card's memory runs out."""

    def explaining(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def call(*arguments: Any, **keywords: Any) -> Any:
            try:
                return method(*arguments, **keywords)
            except RuntimeError as error:  # torch's allocator, CUDA and Triton each have their own
                if "out of memory" not in str(error):
                    raise
                cause = str(error).splitlines()[0].partition(" Of the allocated")[0]
            # Raised out here, so that the first error's frames let go of their tensors.
            raise InputError(
                "the GPU is out of memory; free some, pass the rows as a NumPy array so that they "
                f'stream through it, or use device="cpu" ({cause})'
            )

        return call

    for name, member in list(vars(kind).items()):
        if inspect.isfunction(member) and (name == "__init__" or not name.startswith("_")):
            setattr(kind, name, explaining(member))
    return kind


class Card:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._recorded: list[Callable[[], Any]] | None = None

    def empty(self, shape: int | tuple[int, ...], dtype: torch.dtype = torch.float64) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def zeros(self, shape: int | tuple[int, ...], dtype: torch.dtype = torch.float64) -> Tensor:
        return self.empty(shape, dtype).zero_()

    def arange(self, count: int, dtype: torch.dtype) -> Tensor:
        return torch.arange(count, dtype=dtype, device=self.device)

    def repeated(self, value: float, count: int, dtype: torch.dtype = torch.float64) -> Tensor:
        """One number, with a stride of 0."""
        return self.empty((), dtype).fill_(value).expand(count)

    def put(self, array: np.ndarray, dtype: Any = None) -> Tensor:
        """It does not wait for the card: CUDA has read unpinned memory when a copy returns."""
        source = torch.from_numpy(np.array(array, dtype, order="C"))
        return self.empty(source.shape, source.dtype).copy_(source, non_blocking=True)

    def launch(self, kernel: Any, grid: int | tuple[int, ...], *given: Any, **options: Any) -> None:
        sides = (*grid, 1, 1)[:3] if isinstance(grid, tuple) else (grid, 1, 1)
        with torch.cuda.device(self.device):
            compiled = kernel[sides](*given, enable_fp_fusion=False, **options)
        if self._recorded is not None:
            named = (options[name] for name in kernel.arg_names[len(given) :])
            self._recorded.append(functools.partial(compiled[sides], *given, *named))

    @contextmanager
    def recording(self) -> Iterator[Callable[..., None]]:
        """Gives a call that repeats the launches made meanwhile, on the same memory.

        Choosing a compiled kernel for its arguments takes longer than many kernels run.
        """
        device, launches = self.device, list[Callable[[], Any]]()

        def repeat(times: int = 1) -> None:
            with torch.cuda.device(device):
                for launch in launches * times:
                    launch()

        self._recorded = launches
        try:
            yield repeat
        finally:
            self._recorded = None

    def free_bytes(self) -> int:
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + cached

    def stream_in(self, arrays: Iterable[np.ndarray], dtype: torch.dtype) -> Iterator[Tensor]:
        """Each array on the card. The next ones are copied while this one is used."""
        side = _copying_stream(self.device)

        def fetch(array: np.ndarray) -> Tensor:
            with torch.cuda.stream(side):
                staged = pinned(array.shape, dtype)
                np.copyto(staged.numpy(), array, casting="unsafe")
                return self.empty(array.shape, dtype).copy_(staged)  # which waits for `side` only

        def arrived(future: Future[Tensor]) -> Tensor:
            # Or its memory could go to the next block while kernels are still reading it.
            (block := future.result()).record_stream(torch.cuda.current_stream(self.device))
            return block

        with ThreadPoolExecutor(_AHEAD) as threads:
            coming: deque[Future[Tensor]] = deque()
            for array in arrays:
                coming.append(threads.submit(fetch, array))
                if len(coming) > _AHEAD:
                    yield arrived(coming.popleft())
            while coming:
                yield arrived(coming.popleft())
