"""Canopy and GLRM on `scan`, against the same fit in memory. Only `scan` is charged for reading.

The figures in brackets are canopies made, objectives, and peak resident GB (Linux).
"""

import subprocess
import sys
from functools import partial

import numpy as np

import seedbed
from benchmarks.data import CACHE
from benchmarks.harness import OURS, Comparison, Contest
from benchmarks.suites.glrm import NON_NEGATIVE

WIDTH, SHARD_ROWS = 128, 100_000  # a shard is 51 MB
_SHORT = {"max_iter": 10, "tol": 0, "random_state": 0}
MODELS = {
    "canopies": seedbed.Canopy(3.3, 3.0, random_state=0),
    "closed form": seedbed.GLRM(8),
    "non-negative": seedbed.GLRM(8, **NON_NEGATIVE, **_SHORT),
    "Huber": seedbed.GLRM(4, loss="huber", **_SHORT),
}
ALONE = """
import sys, seedbed
from benchmarks.suites.streamed import MODELS
model, rows = MODELS[sys.argv[1]].set_params(memory_limit="250MB"), seedbed.scan(sys.argv[2:])
model.fit(rows)
answer = model.predict if sys.argv[1] == "canopies" else model.transform
assert len(answer(rows)) == rows.shape[0]
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def shards(count):
    """A mixture of 500 Gaussians, with column j scaled by 1/sqrt(j)."""
    (folder := CACHE / "streamed").mkdir(parents=True, exist_ok=True)
    means = np.random.default_rng(0).standard_normal((500, WIDTH), np.float32)
    paths = [folder / f"{number:04}.npy" for number in range(count)]
    for number, path in enumerate(paths):
        if not path.exists():
            random = np.random.default_rng([1, number])
            rows = means[random.integers(len(means), size=SHARD_ROWS)]
            rows += 0.7 * random.standard_normal(rows.shape, np.float32)
            np.save(path, 3 + rows / np.sqrt(np.arange(1, WIDTH + 1, dtype=np.float32)))
    return paths


def against_memory(name, limit):
    model, paths = MODELS[name], shards(8)

    def fit(rows, limit):
        model.set_params(memory_limit=limit).fit(rows)
        return model.n_canopies_ if name == "canopies" else model.objective_

    whole = np.concatenate([np.load(path) for path in paths])
    entrants = {
        OURS: lambda: fit(seedbed.scan(paths), limit),
        "in memory": partial(fit, whole, None),
    }
    return Contest(entrants, float)


def peak_memory(name):
    """A fit of 2 GB under a limit of 250 MB, and then its answer for every row."""
    command = [sys.executable, "-c", ALONE, name, *map(str, shards(40))]
    return Contest({OURS: lambda: int(subprocess.check_output(command)) * 1024 / 1e9}, float, True)


def comparisons():
    for limit in (None, "250MB"):
        for name in MODELS:
            prepare = partial(against_memory, name, limit)
            yield Comparison(f"410 MB, memory_limit={limit}", name, round(1 / 1.5, 2), prepare)
    for name in MODELS:
        yield Comparison("peak memory", name, 0, partial(peak_memory, name))
