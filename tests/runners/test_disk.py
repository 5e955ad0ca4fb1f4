"""What the disk runner reads, keeps and refuses."""

import errno
import io
import os
import threading
import weakref

import numpy as np
import pandas as pd
import psutil
import pytest
import reference
import visits
from numpy.testing import assert_array_equal
from parted import Chunks
from scipy import sparse

from seedbed import InputError, KMeans, scan
from seedbed.core import memory, scratch
from seedbed.core.threads import Threads
from seedbed.engine.merged.engine import MergedEngine
from seedbed.engine.runners import room
from seedbed.engine.runners.disk import on_disk
from seedbed.estimators import parted

ROWS = reference.blobs(4000, 30, 10)
TIGHT = 20_000  # bytes: no part of ROWS stays in memory, and little of its state


def test_rows_that_fit_are_read_once():
    chunks = Chunks.of(ROWS, 500)
    assert KMeans(20, random_state=0, memory_limit="100MB").fit(chunks).n_iter_
    assert chunks.reads == 8


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_state_in_scratch_files_gives_the_same_fit(form):
    rows = form(ROWS)
    tight, whole = (
        KMeans(20, init=ROWS[:20], tol=0, memory_limit=limit).fit(X)
        for X, limit in ((Chunks.of(rows, 1500), TIGHT), (rows, None))
    )
    assert_array_equal(tight.labels_, whole.labels_)
    assert_array_equal(tight.cluster_centers_, whole.cluster_centers_)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_settled_parts_are_not_read(form):
    """Seven tight far clumps, and a cloud in which eight centres keep moving."""
    random = np.random.default_rng(0)
    rows = random.standard_normal((8, 3000, 4)) + 1000 * np.arange(8)[:, None, None]
    centers = np.vstack((rows[0, :8], rows[1:, 0]))
    chunks = Chunks([form(run) for run in rows])
    assignment = MergedEngine(on_disk(chunks, Threads(2), 100_000)).start_assignment(15)
    reads = []
    for _ in range(12):
        before, sums = chunks.reads, assignment.assign(centers)
        reads.append(chunks.reads - before)
        assert sums.moved
        assert_array_equal(assignment.labels(), reference.nearest(rows.reshape(-1, 4), centers))
        sums.move_to_means(centers, np.ones(15, bool))
    assert reads[0] >= 8 and reads[4:] == [1] * 8
    centers[0] = rows[5, 1]
    assignment.assign(centers)
    assert_array_equal(assignment.labels(), reference.nearest(rows.reshape(-1, 4), centers))


def test_the_next_part_is_read_while_this_one_is_worked_on():
    started = [threading.Event() for _ in range(4)]

    class Watched(Chunks):
        def cut(self, most_bytes):
            pieces = super().cut(most_bytes)
            for piece, event in zip(pieces, started, strict=True):
                piece.read = lambda read=piece.read, event=event: event.set() or read()
            return pieces

    def look_ahead(part):
        number = part.first // len(part.rows())
        return started[min(3, number + 1)].wait(10), sum(event.is_set() for event in started)

    runner = on_disk(Watched.of(ROWS, 1000), Threads(2), TIGHT)
    assert list(runner.ask(look_ahead)) == [(True, 2), (True, 3), (True, 4), (True, 4)]


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, sparse.csr_array, lambda rows: sparse.csr_array(0 * rows), pd.DataFrame],
)
def test_mapped_rows_come_back_from_scratch_files(form):
    chunks = Chunks.of(ROWS, 1000)
    mapped = on_disk(chunks, Threads(2), TIGHT).mapped(lambda part: form(part.rows()))
    for _ in range(2):
        for rows, chunk in zip(mapped.ask(visits.rows), chunks.chunks, strict=True):
            assert type(rows) is type(form(chunk))
            assert not np.asarray((rows != form(chunk)).sum()).any()
    assert chunks.reads == 4


def test_state_and_results_leave_memory_and_no_files(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    def fill(part):
        (state := part.zeros(1 << 20, float))[:] = part.first
        return state

    before, runner = (
        psutil.Process().memory_info().rss,
        on_disk(Chunks.of(ROWS, 200), Threads(1), 1e6),
    )
    keepers = runner.keep(fill)
    wide = runner.collect(lambda part: np.full((200, 5000), part.first), dtype=float, width=5000)
    assert list(keepers.ask(np.mean)) == wide[::200, -1].tolist() == list(range(0, 4000, 200))
    assert psutil.Process().memory_info().rss - before < 100e6  # of 320 MB
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_named(tmp_path, monkeypatch):
    class Full(io.FileIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(room, "scratch_file", lambda: Full(tmp_path / "full", "w+"))
    with pytest.raises(InputError, match=f"{tmp_path}: No space left"):
        KMeans(3, memory_limit=TIGHT).fit(Chunks.of(ROWS, 2000))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    with pytest.raises(InputError, match="absent: No such file"):
        scratch.scratch_file()


def test_a_file_that_changes_is_caught_though_its_rows_are_in_memory(tmp_path):
    np.save(tmp_path / "a.npy", ROWS)

    def change(event):
        if event.stage == "lloyd":
            np.save(tmp_path / "a.npy", ROWS[1:])

    with pytest.raises(InputError, match=r"a\.npy.*changed"):
        KMeans(20, init=ROWS[:20], callback=change).fit(scan(tmp_path / "a.npy"))


@pytest.mark.parametrize("mode", ["r", "c", "array", "sparse"])
def test_arrays_past_the_limit_are_taken_in_parts(tmp_path, mode):
    np.save(tmp_path / "a.npy", ROWS)
    rows = np.load(tmp_path / "a.npy", mode if len(mode) == 1 else None)
    expected = ROWS.copy()
    if mode == "c":  # changes that only this process has
        rows[::7] = expected[::7] = 5.0
    X = sparse.csr_array(rows) if mode == "sparse" else rows
    model = KMeans(10, init=ROWS[:10], memory_limit="900kB").fit(X)
    assert_array_equal(model.labels_, KMeans(10, init=ROWS[:10]).fit(expected).labels_)
    assert_array_equal(rows, expected)
    with pytest.raises(InputError, match=r"max_size need all the rows.*of the 4,000"):
        model.set_params(max_size=500).fit(X)


@pytest.mark.parametrize(("limit", "message"), [(10, "these rows need"), ("lots", "a size such")])
def test_a_useless_limit_is_refused(limit, message):
    with pytest.raises(InputError, match=message):
        KMeans(3, memory_limit=limit).fit(ROWS)


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/pod/job", {"pod/job/memory.max": "max", "pod/memory.max": "3000"}),
        ("4:memory:/outside", {"memory/memory.limit_in_bytes": "3000"}),
    ],
)
def test_a_containers_limit_is_found(tmp_path, line, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": f"1:cpu:/\n{line}"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory._container_limits(tmp_path) == [3000]


def test_a_mapped_array_is_whole_unless_memory_could_not_hold_it(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", ROWS)
    rows = np.load(tmp_path / "a.npy", "r")
    for module in (memory, parted):
        monkeypatch.setattr(module, "memory_available", lambda: 3 * ROWS.nbytes)
    assert parted.runner_for(rows, Threads(1), None) is None
    for module in (memory, parted):
        monkeypatch.setattr(module, "memory_available", lambda: ROWS.nbytes)
    assert parted.runner_for(rows, Threads(1), None) is not None
    model = KMeans(10, max_size=400, random_state=0).fit(rows)
    assert model.metrics_.size.tolist() == [400] * 10


@pytest.mark.parametrize("limit", [TIGHT, "100MB"])
def test_results_keep_no_thread_or_working_file(limit, monkeypatch):
    rooms, begin = weakref.WeakSet(), room.Room.__init__
    monkeypatch.setattr(room.Room, "__init__", lambda *a: rooms.add(a[0]) or begin(*a))
    before, chunks = set(threading.enumerate()), Chunks.of(ROWS, 1000)
    model = KMeans(10, memory_limit=limit, n_jobs=1).fit(chunks)
    labels = model.predict(chunks)
    assert not rooms
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()
    assert_array_equal(labels, model.labels_)
