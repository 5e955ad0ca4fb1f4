"""Repeatable, harmless and bounded."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
import threadpoolctl
from scipy import sparse

from seedbed import KMeans

UNIFORM = np.random.default_rng(0).random((5000, 4), np.float32)


def fingerprint(rows=UNIFORM, k=8, **options):
    model = KMeans(k, random_state=0, **options).fit(rows)
    return model.cluster_centers_.tobytes(), model.labels_.tobytes(), model.inertia_, model.history_


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (UNIFORM, {}),
        (UNIFORM, {"k": 60, "init": "random"}),
        (UNIFORM, {"init": "k-means||", "max_size": 630}),
        (reference.blobs(20_000, 50, 40, spread=0.7), {"k": 70}),
        (reference.blobs(30_000, 9, 40), {"k": 70, "init": "bisecting", "metric": "cosine"}),
        (sparse.random_array((5000, 500), density=0.02, rng=0), {"k": 20}),
    ],
)
def test_the_same_bits_on_any_number_of_threads(rows, options):
    one, two, five = (fingerprint(rows, n_jobs=n_jobs, **options) for n_jobs in (1, 2, 5))
    assert one == two == five


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit():
    expected = fingerprint(n_jobs=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fingerprint, kwds={"n_jobs": 2}).get(timeout=60) == expected


def test_eight_python_threads_at_once():
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: fingerprint(n_jobs=2), range(16)))
    assert results == [fingerprint()] * 16


def test_ctrl_c_interrupts_a_long_pass_and_leaves_the_library_working():
    expected, rows = fingerprint(n_jobs=2), np.random.default_rng(0).random((1_000_000, 20), "f4")
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    model = KMeans(60_000, init=rows[:60_000], max_iter=1, n_jobs=2)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    began = time.process_time()
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.fit(rows)
    signal.signal(signal.SIGINT, before)
    assert time.process_time() - began < 5  # the whole pass takes several times that
    assert fingerprint(n_jobs=2) == expected


def test_no_global_setting_changes():
    def settings():
        pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        return np.random.get_state()[1].tobytes(), np.geterr(), dict(os.environ), pools

    fingerprint()
    before = settings()
    KMeans(8).fit(UNIFORM)
    assert settings() == before


def test_a_fit_opens_no_socket():
    script = (
        "import sys, numpy; events = set(); sys.addaudithook(lambda name, _: events.add(name));"
        "import seedbed; seedbed.KMeans(2).fit(numpy.eye(3));"
        "print('import' in events, 'socket.connect' in events)"
    )
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | path)
    assert printed.split() == [b"True", b"False"]


def memory_used(call):
    """The peak, and what is still held afterwards without the help of the cycle collector."""
    gc.disable()
    tracemalloc.start()
    try:
        call()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    return peak, held


@pytest.mark.parametrize(
    ("shape", "dtype", "order", "options"),
    [
        ((4_000_000, 2), "f4", "C", {"n_clusters": 12}),
        ((4_000_000, 2), "f8", "F", {"n_clusters": 12, "init": "random", "n_init": 3}),
        ((3_000_000, 1), "f4", "C", {"n_clusters": 5}),
        ((300_000, 200), "f4", "F", {"n_clusters": 300, "init": "k-means++", "metric": "cosine"}),
        ((300_000, 200), "f4", "C", {"n_clusters": 1000, "init": "bisecting", "standardize": True}),
    ],
)
def test_extra_memory_stays_within_the_promise(shape, dtype, order, options):
    rows = np.random.default_rng(0).random(shape, dtype).copy(order)
    model = KMeans(max_iter=2, random_state=0, **options)
    model.fit(rows[:5000])
    peak, held = memory_used(lambda: model.fit(rows))
    assert peak < rows.nbytes + 64 * len(rows) + 128e6
    assert held < 4 * len(rows) + 10e6


@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
def test_narrow_input_is_not_widened_whole(dtype):
    rows = np.random.default_rng(0).integers(0, 256, (100_000, 256), np.uint8).astype(dtype)
    model = KMeans(40, init="k-means++", max_iter=2).fit(rows[:5000])
    assert memory_used(lambda: model.fit(rows))[0] < 4 * rows.size


def test_sparse_input_is_never_made_dense():
    rows = sparse.random_array((50_000, 50_000), density=1e-4, rng=0, format="csr")
    model = KMeans(5, max_iter=3).fit(rows[:2000])
    assert memory_used(lambda: model.fit(rows))[0] < 128e6


def test_hashed_features_cost_only_their_centres():
    rows = sparse.random_array((3000, 2**18), density=2e-5, rng=0, format="csr")
    model = KMeans(20, max_iter=3).fit(rows[:2000])
    assert memory_used(lambda: model.fit(rows))[0] < 128e6


@pytest.mark.slow
def test_offsets_beyond_32_bits(tmp_path):
    rows = np.memmap(tmp_path / "zeros", np.float32, "w+", shape=(17_000_000, 128))
    rows[-1] = 1
    model = KMeans(2, init=[[0] * 128, [1] * 128]).fit(rows)
    for labels in (model.labels_, model.predict(rows)):
        assert np.flatnonzero(labels).tolist() == [len(rows) - 1]


@pytest.mark.slow
def test_very_large_k_stays_within_the_memory_promise():
    rows = reference.blobs(1_000_000, 128, 5000, spread=1).astype(np.float32)
    KMeans(2000, init="bisecting").fit(rows[:20_000])

    def after_a_breath(event):
        return event.stage == "refine"

    peak, _ = memory_used(lambda: KMeans(16_384, max_iter=2, callback=after_a_breath).fit(rows))
    assert peak < rows.nbytes + 64 * len(rows) + 128e6


def test_compiling_is_announced_once_and_then_cached(tmp_path):
    script = "import seedbed; seedbed.KMeans.from_centers([[0], [1]]).distances([[2]])"
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_CACHE_DIR": str(tmp_path)}
    command, environment = [sys.executable, "-c", script], os.environ | settings
    runs = [subprocess.run(command, env=environment, capture_output=True, check=True) for _ in "12"]
    assert [run.stderr.count(b"compiling") for run in runs] == [1, 0]
