"""KMeans on a cluster of worker processes on this machine, against dask-ml's."""

import atexit
import contextlib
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
from seedbed.core.threads import Threads
from seedbed.engine.merged.changes import Changes, zero_totals
from seedbed.estimators.parted import runner_for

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
    # Workers import and compile on their first fit, which may be the only one that is timed.
    rows = da.random.default_rng(0).random((1_000_000, 4), "float32", chunks=(100_000, 4))
    for estimator in (lambda: seedbed.KMeans, dask_ml):
        with contextlib.suppress(ImportError):
            estimator()(4, init=rows[:4].compute(), max_iter=2).fit(rows)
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
    return Contest(entrants, partial(sse, rows), averages=True)


class Echo:
    """An answer of the size that an iteration's is, which costs nothing to work out."""

    def __init__(self, part):
        """It keeps nothing."""

    def answer(self, centers):
        return (Changes(0, np.arange(len(centers)), zero_totals(*centers.shape)),)


def exchange(k, width):
    """One part on each worker."""
    rows = on_workers(np.zeros((threads() << 17, 8)), threads())
    keepers, centers = runner_for(rows, Threads(), None).keep(Echo), np.ones((k, width))
    return Contest({OURS: lambda: keepers.add_up(Echo.answer, centers)})


def full_pass(k):
    """Every row against every centre, on one thread. Later iterations skip much of this."""
    rows = load("noise768", "float16")[:25_000]
    model = seedbed.KMeans.from_centers(starting_rows(rows, k)).set_params(n_jobs=1)
    return Contest({OURS: lambda: model.predict(rows)})


def comparisons():
    groups = {f"{ITERATIONS} iterations on Dask [SSE]": True, "default fit on Dask [SSE]": False}
    for group, same_start in groups.items():
        for name, k, partitions in CASES:
            contest = partial(fits, name, k, partitions, same_start)
            yield Comparison(group, f"{name} k={k}", 5, contest)
    group = "parts of an iteration"
    yield Comparison(group, "exchange 8 x 8", 0, partial(exchange, 8, 8))
    yield Comparison(group, "exchange 1024 x 768", 0, partial(exchange, 1024, 768))
    yield Comparison(group, "25k x 768, k=1024", 0, partial(full_pass, 1024))
