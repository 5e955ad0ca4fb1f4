"""Compiles recorded launches for a card that is not here, and prints what each kernel needs.

It runs in a process of its own, since Triton either interprets or compiles.
Usage: compile_launches.py LAUNCHES.pickle ARCHITECTURE
"""

import importlib
import json
import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import triton
from triton.backends.compiler import GPUTarget

NOTABLE = (
    r"wgmma\.mma_async|mma\.sync|fma\.rn\.f64|tf32|cvt\S*\.ftz|(?:atom|red)\.\S*f(?:16|32|64)"
    r"|(?:add|sub|mul)\.f64"  # without a rounding mode, the assembler may fuse these
)


def argument(kind):
    if not isinstance(kind, tuple):
        return kind
    import torch

    dtype, misalignment = kind
    return torch.empty(32, dtype=dtype)[misalignment // dtype.itemsize :]


def resources(kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(kernel.asm["cubin"])
        command = triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [int(re.search(rf"{name}:(\d+)", text)[1]) for name in ("REG", "STACK")]


def main(path, architecture):
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", int(architecture), 32),
        )
    )
    seen = set()
    for module, name, kinds, options in pickle.loads(Path(path).read_bytes()):
        function = getattr(importlib.import_module(module), name)
        kernel = function.warmup(*map(argument, kinds), grid=(1,), **options)
        if kernel.hash not in seen:
            seen.add(kernel.hash)
            registers, spilt = resources(kernel)
            found = sorted(set(re.findall(NOTABLE, kernel.asm["ptx"])))
            facts = dict(name=name, rows=str(kinds[0][0]), depth=options.get("DEPTH"), uses=found)
            needs = dict(shared=kernel.metadata.shared, registers=registers, spilt=spilt)
            print(json.dumps(facts | needs), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
