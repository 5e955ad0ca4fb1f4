"""Every kernel, with the arguments that the shard really gives it, compiled for an H100."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from pretend_gpu import IS_REAL, card, for_gpu, on_card

from seedbed.engine.runners.memory import in_memory
from seedbed.engine.shards.gpu.shard import NATIVE_DTYPES

SCREENS = {"search", "sift", "mark", "draw_maps"}
EXACT = {"own_squares", "all_distances", "decide", "list_marked", "try_candidates", "adopt_winner"}
OTHERS = {"encode", "add_slots", "add_clusters", "add_runs", "draw", "write_limits", "unpack"}
OTHERS |= {"move", "choose_movers", "list_moves", "share_out", "place"}
EVERY_SHAPE = [(dtype, 50) for dtype in NATIVE_DTYPES] + [
    (torch.float32, width) for width in (1, 16, 32, 128, 784)
]


def launch_everything(dtype, width):
    rows = np.random.default_rng(0).random((20, width)) * 99
    engine, centers = in_memory(for_gpu(on_card(rows).to(dtype))), rows[[0, 1]]
    assignment, cover = engine.start_assignment(2), engine.start_cover(2)
    assignment.assign(centers)
    assignment.advance(0, True)
    (block,), bank = (
        engine.blocks(),
        engine.screen.bank(on_card(np.resize(rows, (257, width)) + np.arange(257)[:, None])),
    )
    state = assignment._labels, assignment._bounds, assignment._ledger.counters.zero_()
    movers = engine.screen.movers(on_card(np.ones(257, np.float32)))
    engine.screen.label(block.rows, engine.records(block), bank, *state, movers)
    engine.distances(centers[:1], np.dtype("f4"))
    cover.add(rows[:1])
    pool = cover.survey(rows[1:3])
    pool.take_turns(np.arange(1, 3), np.zeros(2), 2, 1)
    cover.survey(rows[[3] * 65]).adopt(0)
    cover.draw(np.zeros(1))
    list(engine.near(rows[:1], cover.squares + 1))
    cover.weights_owned()


@pytest.mark.skipif(IS_REAL, reason="the other tests compile for the real card")
@pytest.mark.parametrize(
    ("shapes", "architecture"),
    [
        ([(torch.float32, 16), (torch.bfloat16, 200)], 90),
        *(pytest.param(EVERY_SHAPE, each, marks=pytest.mark.slow) for each in (80, 90)),
    ],
)
def test_kernels_compile_fit_and_use_tensor_cores(tmp_path, shapes, architecture):
    card.launches.clear()
    for shape in shapes:
        launch_everything(*shape)
    (path := tmp_path / "launches").write_bytes(pickle.dumps(card.launches))
    command = (
        sys.executable,
        Path(__file__).with_name("compile_launches.py"),
        path,
        str(architecture),
    )
    compiling = os.environ | {"TRITON_INTERPRET": "0"}
    done = subprocess.run(command, env=compiling, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    kernels = [json.loads(line) for line in done.stdout.splitlines()]
    assert {kernel["name"] for kernel in kernels} == SCREENS | EXACT | OTHERS
    product = "wgmma.mma_async" if architecture == 90 else "mma.sync"
    for kernel in kernels:
        # No float atomics, TF32 or flushed subnormals, and nothing fused in the deciding distance.
        uses = set(kernel["uses"])
        assert uses <= {product, "fma.rn.f64"} and not (uses and kernel["name"] in EXACT), kernel
        assert (product in uses) == (kernel["name"] in SCREENS), kernel
        assert kernel["shared"] <= 99 << 10 and kernel["spilt"] <= 64, kernel
