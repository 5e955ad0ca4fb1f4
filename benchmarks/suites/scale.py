"""Streaming float16 embeddings from shards. SEEDBED_SCALE_GB sets their size, by default 1."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.cluster import MiniBatchKMeans

import seedbed
from benchmarks.data import CACHE, sse
from benchmarks.harness import OURS, Comparison, Contest

GIGABYTES = float(os.environ.get("SEEDBED_SCALE_GB", "1"))
WIDTH, K, SHARD_ROWS, ITERATIONS = 768, 1024, 65_105, 20  # a shard is 100 MB
FIT_ALONE = """
import sys, seedbed
rows = seedbed.scan(sys.argv[1:])
enough = lambda event: event.stage == "lloyd" and event.done == 4
model = seedbed.KMeans(1024, memory_limit="1GB", random_state=0, callback=enough).fit(rows)
assert len(model.labels_) == model.metrics_.size.sum() == rows.shape[0]
assert (model.labels_ == model.predict(rows)).all()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def shards():
    """A mixture of 3k Gaussians, with column j scaled by 1/sqrt(j) and noise 0.7 of the spread."""
    folder = Path(os.environ.get("SEEDBED_SCALE_FOLDER", CACHE / "shards"))
    folder.mkdir(parents=True, exist_ok=True)
    means = np.random.default_rng(0).standard_normal((3 * K, WIDTH), np.float32)
    paths = [folder / f"{number:04}.npy" for number in range(round(10 * GIGABYTES))]
    for number, path in enumerate(paths):
        if not path.exists():
            random = np.random.default_rng([1, number])
            rows = 0.7 * random.standard_normal((SHARD_ROWS, WIDTH), np.float32)
            rows += means[random.integers(len(means), size=SHARD_ROWS)]
            rows /= np.sqrt(np.arange(1, WIDTH + 1, dtype=np.float32))
            np.save(path, rows.astype(np.float16))
    return paths


def loaded(dtype):
    return np.concatenate([np.load(path) for path in shards()], dtype=dtype)


def against_memory(limit):
    """The same iterations from the same start. Only the streamed fit is charged for reading."""
    rows, paths = loaded("float16"), shards()

    def fit(X, limit):
        model = seedbed.KMeans(K, init=rows[:K], max_iter=ITERATIONS, tol=0, memory_limit=limit)
        return model.fit(X).inertia_

    entrants = {OURS: lambda: fit(seedbed.scan(paths), limit), "in memory": lambda: fit(rows, None)}
    return Contest(entrants, float, averages=True)


def fit_faiss(rows):
    import faiss

    model = faiss.Kmeans(WIDTH, K)
    model.train(rows)  # on 256 rows for each centre; it labels none
    return model.centroids


def fit_mini_batch(rows):
    return MiniBatchKMeans(K, random_state=0).fit(rows).cluster_centers_


def to_the_error_of(name, fit_peer, refine):
    """The peer has float32 rows in memory. We stream, and stop once all rows' error is as low."""
    rows, paths = loaded("float32"), shards()
    errors = []  # the peer runs first, and its error is the goal

    def judge(centers):
        errors.append(sse(rows, centers))
        return errors[-1]

    def reached(event):
        return event.stage == "lloyd" and all(event.inertia <= goal for goal in errors)

    def fit():
        model = seedbed.KMeans(
            K, refine=refine, memory_limit="1GB", random_state=0, callback=reached
        )
        return model.fit(seedbed.scan(paths)).cluster_centers_

    return Contest({name: lambda: fit_peer(rows), OURS: fit}, judge, averages=True)


def peak_memory():
    """Four passes of a default fit, then `predict`. The figure is peak resident GB (Linux)."""
    command = [sys.executable, "-c", FIT_ALONE, *shards()]
    return Contest(
        {OURS: lambda: subprocess.check_output(command)},
        lambda kibibytes: round(int(kibibytes) * 1024 / 1e9, 3),
        averages=True,
    )


def comparisons():
    group = f"{GIGABYTES:g} GB of float16 shards, {WIDTH} wide, k={K}"
    cases = [
        ("peak memory", 0, peak_memory),
        ("within the limit", 1 / 1.5, partial(against_memory, 4e9 * GIGABYTES)),
        ("read every pass", 0, partial(against_memory, min(1e9, 0.5e9 * GIGABYTES))),
        ("faiss", 2, partial(to_the_error_of, "faiss", fit_faiss, "auto")),
        ("MiniBatch", 2, partial(to_the_error_of, "MiniBatch", fit_mini_batch, "auto")),
        ("faiss, quick", 2, partial(to_the_error_of, "faiss", fit_faiss, "quick")),
        ("MiniBatch, quick", 0, partial(to_the_error_of, "MiniBatch", fit_mini_batch, "quick")),
    ]
    return [Comparison(group, *case) for case in cases]
