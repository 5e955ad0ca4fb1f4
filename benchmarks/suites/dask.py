"""KMeans on a cluster of worker processes on this machine, against dask-ml's."""

import atexit
import functools
import logging
from functools import partial

import dask.array as da
import numpy as np
from distributed import Client

import seedbed
from benchmarks.data import load, sse
from benchmarks.harness import OURS, Comparison, Contest, threads
from benchmarks.suites.kmeans import ITERATIONS, starting_rows

#: A data set, k, and the number of partitions.
CASES = [("birch1", 100, 4), ("intrusion", 50, 8), ("glove50", 256, 8), ("mnist", 10, 8)]


@functools.cache
def client():
    """One single-threaded worker for each core."""
    started = Client(
        n_workers=threads(),
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
    )
    atexit.register(started.shutdown)
    return started


def on_workers(rows, partitions):
    """Both entrants start from rows that are already in the workers' memory."""
    blocks = np.array_split(rows, partitions)
    futures = client().scatter(blocks, hash=False)
    return da.concatenate(
        [da.from_delayed(f, b.shape, b.dtype) for f, b in zip(futures, blocks, strict=True)]
    ).persist()


def dask_ml():
    from dask_ml.cluster import KMeans

    return KMeans


def fits(name, k, partitions, same_start):
    rows = load(name)
    spread, options = on_workers(rows, partitions), {"random_state": 0}
    if same_start:
        options = {"init": starting_rows(rows, k), "max_iter": ITERATIONS, "tol": 0}

    def fit(estimator):
        model = estimator(k, **options).fit(spread)
        model.labels_.compute()
        return model.cluster_centers_

    entrants = {OURS: lambda: fit(seedbed.KMeans), "dask-ml": lambda: fit(dask_ml())}
    return Contest(entrants, partial(sse, rows), averages=not same_start)


def comparisons():
    groups = {f"{ITERATIONS} iterations on Dask [SSE]": True, "default fit on Dask [SSE]": False}
    for group, same_start in groups.items():
        for name, k, partitions in CASES:
            contest = partial(fits, name, k, partitions, same_start)
            yield Comparison(group, f"{name} k={k}", 5, contest)
