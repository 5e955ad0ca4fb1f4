"""Stands in for a GPU where there is none, and objects to what a real one would.

Kernels run under Triton's interpreter, on CPU tensors that claim to be on the second of two cards.
Mixing those with host memory fails, as do reading outside a tensor and launching on the wrong
card. New memory is full of rubbish, waits are counted, and `dot` can be made as bad as is allowed.
"""

import contextlib
import os
import threading
from types import NoneType, SimpleNamespace

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from seedbed.engine.devices import ForGpu

IS_REAL = torch.cuda.is_available()
DEVICE = torch.device("cuda", 0 if IS_REAL else 1)
card = SimpleNamespace(most=1 << 36, when_full=None, waits=0, launches=[], dot_error=0.0)
_now = threading.local()
_WAITING = {"equal", "item", "tolist", "nonzero", "bincount", "__bool__", "__int__", "__float__"}
#: CUDA adds these up in an order that depends on timing.
_UNREPEATABLE = {"cumsum", "index_add", "index_add_", "scatter_add", "scatter_add_", "bincount"}


def plain(tensor):
    with torch._C.DisableTorchFunctionSubclass():
        return tensor.as_subclass(torch.Tensor)


class OnCard(torch.Tensor):
    device = property(lambda self: DEVICE)

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        name, given = function.__name__, tree_leaves((args, kwargs))
        if name == "copy_":
            card.waits += type(args[0]) is not type(args[1]) and not kwargs
            plain(args[0]).copy_(plain(args[1]))
            return args[0]
        assert not any(type(each) in (torch.Tensor, np.ndarray) for each in given), name
        if name in _UNREPEATABLE:
            assert not any(plain(each).is_floating_point() for each in given if type(each) is cls)
        card.waits += name in _WAITING
        return super().__torch_function__(function, types, args, kwargs)

    def cpu(self):
        card.waits += 1
        return plain(self).clone()

    def numpy(self, *_, **__):
        raise TypeError("can't convert cuda:1 device type tensor to numpy")

    __array__ = numpy

    def __dlpack_device__(self):
        return 2, DEVICE.index

    def record_stream(self, stream):
        assert stream == "main"


def on_card(array, dtype=None):
    tensor = torch.tensor(array, dtype=dtype)
    return tensor.to(DEVICE) if IS_REAL else tensor.as_subclass(OnCard)


def for_gpu(rows):
    return ForGpu(rows, DEVICE)


def _allocating(make, dirty):
    def allocate(*arguments, device=None, pin_memory=False, **options):
        if device != DEVICE and not pin_memory:
            return make(*arguments, device=device, **options)
        tensor = make(*arguments, **options)
        if tensor.nbytes > card.most and not pin_memory:
            raise card.when_full
        if dirty:
            tensor.view(-1).view(torch.uint8).fill_(0xFF)  # NaN, or -1
        return tensor if pin_memory else tensor.as_subclass(OnCard)

    return allocate


@contextlib.contextmanager
def _entering(device):
    _now.device = device
    yield
    _now.device = None


def _watch_kernels():
    from triton.runtime import interpreter

    builder, run = interpreter.interpreter_builder, interpreter.InterpretedFunction.run
    load, store, dot = builder.create_masked_load, builder.create_masked_store, builder.create_dot

    class Compiled:
        """It takes every argument in order, and the constants must be those it was made for."""

        def __init__(self, kernel, count, options):
            self.kernel, self.count, self.options = kernel, count, options

        def __getitem__(self, grid):
            def launch(*given):
                named = self.kernel.arg_names[self.count :]
                assert [*given[self.count :]] == [self.options[name] for name in named]
                self.kernel[grid](*given[: self.count], **self.options)

            assert len(grid) == 3
            return launch

    def checked_run(self, *given, grid, warmup, **options):
        assert _now.device == DEVICE and options["enable_fp_fusion"] is False and min(grid) > 0
        assert all(type(each) in (OnCard, int, float, NoneType) for each in given)
        given = [plain(each) if type(each) is OnCard else each for each in given]
        tensors = [each for each in given if torch.is_tensor(each)]
        assert all(each.is_contiguous() or each.stride() == (0,) for each in tensors)
        sizes = [
            each.nbytes
            if each.is_contiguous()
            else each[:-1].nbytes * each.stride(0) + each.itemsize
            for each in tensors
        ]
        starts = np.array([each.data_ptr() for each in tensors], np.uint64)
        _now.spans = starts[:, None], (starts + np.array(sizes, np.uint64))[:, None]
        kinds = [
            (each.dtype, each.data_ptr() % 16) if torch.is_tensor(each) else each for each in given
        ]
        card.launches.append((self.fn.__module__, self.fn.__name__, kinds, options))
        _now.patched = set()
        with np.errstate(all="ignore"):
            run(self, *given, grid=grid, warmup=warmup, **options)
        return Compiled(self, len(given), options)

    def quick_call(self, *given, **options):
        """The interpreter patches the language anew for each call, which is most of its time."""
        if self.fn.__module__ not in _now.patched:
            _now.patched.add(self.fn.__module__)
            interpreter._patch_lang(self.fn)
        return self.rewrite()(*given, **options)

    def inside(pointers, mask):
        used = pointers.data[np.broadcast_to(mask.data, pointers.data.shape)]
        if used.size:
            assert ((_now.spans[0] <= used.min()) & (used.max() < _now.spans[1])).any()

    def checked_load(pointers, mask, *rest):
        inside(pointers, mask)
        return load(pointers, mask, *rest)

    def checked_store(pointers, value, mask, *rest):
        inside(pointers, mask)
        return store(pointers, value, mask, *rest)

    def sloppy_dot(left, right, sums, *rest):
        assert left.data.dtype == right.data.dtype == np.float16  # so never TF32
        result = dot(left, right, sums, *rest)
        if card.dot_error:
            left, right = left.data.astype(float), right.data.astype(float)
            most = len(right) * card.dot_error * (abs(left) @ abs(right) + abs(sums.data))
            signs = np.random.default_rng(0).choice([-1, 1], most.shape)
            result.data = (left @ right + sums.data + most * signs).astype(np.float32)
        return result

    interpreter.InterpretedFunction.run, builder.create_dot = checked_run, sloppy_dot
    interpreter.InterpretedFunction.__call__ = quick_call
    builder.create_masked_load, builder.create_masked_store = checked_load, checked_store


def plug_in(monkeypatch):
    """For one test only: other tests must find torch as it is."""
    monkeypatch.setattr(torch, "empty", _allocating(torch.empty, dirty=True))
    monkeypatch.setattr(torch, "arange", _allocating(torch.arange, dirty=False))
    stand_ins = dict(
        is_available=lambda: True,
        current_device=lambda: DEVICE.index,
        device=_entering,
        Stream=lambda device: "side",
        stream=lambda stream: contextlib.nullcontext(),
        current_stream=lambda device: "main",
        mem_get_info=lambda device: (1 << 36, 1 << 36),
        memory_reserved=lambda device: 0,
        memory_allocated=lambda device: 0,
        get_device_capability=lambda device: (9, 0),
    )
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)


if not IS_REAL:
    os.environ["TRITON_INTERPRET"] = "1"
    _watch_kernels()
