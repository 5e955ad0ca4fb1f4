"""A fit that is cut short at any point goes on to the bits that it would have reached."""

import os
import resource
import shutil
import signal
import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from parted import Chunks
from scipy import sparse

from seedbed import InputError, KMeans, load, scan
from seedbed.core import progress
from seedbed.engine.merged.assignment import MergedAssignment
from seedbed.estimators import checkpoints

_random = np.random.default_rng(0)
X = _random.normal(size=(1500, 5)) + 3 * _random.integers(0, 2, (1500, 5))
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": np.where(X[:, 2] > 1, "yes", "no")})


def assert_same_fit(model, other):
    assert_array_equal(model.cluster_centers_, other.cluster_centers_)
    assert_array_equal(model.labels_, other.labels_)
    assert (model.metrics_, model.history_) == (other.metrics_, other.history_)
    assert (model.n_iter_, model.stop_reason_) == (other.n_iter_, other.stop_reason_)
    assert repr(getattr(model, "k_scores_", None)) == repr(getattr(other, "k_scores_", None))


@pytest.fixture
def written(tmp_path, monkeypatch):
    """Every mark is written at once, and a copy of each file is listed here."""
    copies, write = [], checkpoints._File.write

    def write_and_copy(file):
        write(file)
        copies.append(shutil.copy(file.path, tmp_path / f"copy-{len(copies)}"))

    monkeypatch.setattr(checkpoints._File, "_write_if_due", write_and_copy)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    return copies


@pytest.mark.filterwarnings("ignore:estimate_k chose")
@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (X, {}),
        (X, {"random_state": None, "n_init": 3}),
        (X, {"refine": "thorough", "n_clusters": 6}),
        (X, {"init": "furthest", "fixed_centers": X[:2], "tol": 0}),
        (X, {"init": "k-means||", "metric": "cosine"}),
        (X, {"init": "random", "n_init": 3, "max_iter": 4}),
        (X, {"estimate_k": True}),
        (X, {"estimate_k": "split"}),
        (sparse.csr_array(X * (X > 1)), {"init": "canopy"}),
        (TABLE, {}),
        (Chunks.of(X, 400), {"n_init": 2}),
        (Chunks.of(np.float32(X), 400), {"init": "k-means++", "refine": "quick"}),
        (da.from_array(X, (400, 5)), {"random_state": None, "init": "k-means||"}),
    ],
    ids=lambda value: str(list(value)) if isinstance(value, dict) else type(value).__name__,
)
def test_every_checkpoint_leads_to_the_same_fit(rows, settings, written, tmp_path):
    def fit(path):
        defaults = {"n_clusters": 12, "random_state": 1}
        return KMeans(**defaults | settings, checkpoint=path).fit(rows)

    expected = fit(tmp_path / "whole")
    assert len(written) > 1
    for copy in [*written[:: 1 + len(written) // 8], tmp_path / "whole"]:
        assert_same_fit(fit(copy), expected)


def test_resuming_skips_the_work_and_the_file_does_not_grow(written, tmp_path, monkeypatch):
    passes, assign = [], MergedAssignment.assign
    monkeypatch.setattr(MergedAssignment, "assign", lambda *a: passes.append(1) or assign(*a))
    model = KMeans(20, init="random", tol=0, random_state=0, checkpoint=tmp_path / "c")
    model.fit(X)
    sizes, whole = [copy.stat().st_size for copy in written], len(passes)
    assert max(sizes) < 1.5 * max(sizes[: len(sizes) // 4])
    model.fit(X)
    assert len(passes) - whole < 10 < whole / 10


def test_a_named_seeding_gives_the_clusters_that_it_gives_without(tmp_path):
    plain = KMeans(12, init="k-means++", random_state=3).fit(X)
    kept = KMeans(12, init="k-means++", random_state=3, checkpoint=tmp_path / "c").fit(X)
    assert_array_equal(kept.labels_, plain.labels_, strict=True)
    kept.save(tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").checkpoint is None


@pytest.mark.parametrize("how", ["callback", "interrupt"])
def test_a_fit_that_was_stopped_goes_on(tmp_path, how):
    def stop(event):
        if how == "interrupt" and event.stage == "refine":
            raise KeyboardInterrupt
        return event.stage == "refine"

    model = KMeans(12, random_state=0, checkpoint=tmp_path / "c", callback=stop)
    try:
        assert model.fit(X).stop_reason_ == how
    except KeyboardInterrupt:
        assert how == "interrupt"
    events = []
    model.set_params(callback=events.append, n_jobs=1).fit(X)
    assert "seeding" not in {event.stage for event in events}
    assert_same_fit(model, KMeans(12, random_state=0, checkpoint=tmp_path / "d").fit(X))


KILLED = """
import os, signal, sys
from seedbed import KMeans, scan
from seedbed.estimators import checkpoints

checkpoints.SECONDS_APART, checkpoints.MOST_SHARE, writes = 0, 1, []

def die_in_a_write(descriptor):
    writes.append(descriptor)
    if len(writes) == 8:
        os.kill(os.getpid(), signal.SIGKILL)

os.fsync = die_in_a_write
KMeans(12, init="k-means++", refine="quick", random_state=0, checkpoint="c").fit(scan("x.npy"))
"""


def test_a_process_that_is_killed_twice_reaches_the_same_fit(tmp_path):
    np.save(tmp_path / "x.npy", X)
    model = KMeans(12, init="k-means++", refine="quick", random_state=0)
    expected, events = KMeans(**model.get_params()).fit(scan(tmp_path / "x.npy")), []
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    for _ in range(2):
        ended = subprocess.run([sys.executable, "-c", KILLED], cwd=tmp_path, env=environment)
        assert ended.returncode == -signal.SIGKILL
    assert len(list(tmp_path.glob("*.part"))) == 1
    model.set_params(checkpoint=tmp_path / "c", callback=events.append)
    assert_same_fit(model.fit(scan(tmp_path / "x.npy")), expected)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c", "x.npy"]
    assert events[0].stage == "lloyd" and events[0].done > 1


@pytest.mark.parametrize(
    ("rows", "settings", "weights", "cause"),
    [
        (X[:-1], {}, None, "the shape of the data"),
        (np.vstack((X[:-1], X[-1] + 1e-9)), {}, None, "the data;"),
        (Chunks.of(X, 400), {}, None, "how the rows are cut"),
        (X, {}, np.arange(1500), "sample_weight"),
        (X, {"n_clusters": 5}, None, "n_clusters"),
        (X, {"random_state": 1}, None, "random_state"),
        (X, {"init": X[4:8]}, None, "init"),
    ],
)
def test_the_checkpoint_of_another_fit_is_refused(tmp_path, rows, settings, weights, cause):
    model = KMeans(4, init=X[:4], checkpoint=tmp_path / "kept").fit(X)
    before = (tmp_path / "kept").read_bytes()
    with pytest.raises(InputError, match=f"kept is the checkpoint of another fit.* in {cause}"):
        model.set_params(**settings).fit(rows, sample_weight=weights)
    assert (tmp_path / "kept").read_bytes() == before


def test_no_other_file_is_used_or_overwritten(tmp_path):
    KMeans(3, checkpoint=tmp_path / "whole").fit(X).save(tmp_path / "model.npz")
    whole = (tmp_path / "whole").read_bytes()
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "cut").write_bytes(whole[:-50])
    (tmp_path / "flipped").write_bytes(whole[:300] + bytes([whole[300] ^ 1]) + whole[301:])
    (tmp_path / "notes").write_text("my notes")
    for name in ("model.npz", "x.npy", "cut", "flipped", "notes"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=f"{name}: it is damaged, or not a checkpoint"):
            KMeans(3, checkpoint=tmp_path / name).fit(X)
        assert (tmp_path / name).read_bytes() == before


def test_unusable_settings_are_refused(tmp_path):
    for settings, cause in [
        ({"checkpoint": True}, "path of a file"),
        ({"checkpoint": tmp_path}, "not an ordinary file"),
        ({"checkpoint": tmp_path / "none" / "c"}, "cannot write .*none"),
        ({"checkpoint": tmp_path / "c", "min_size": 2}, "min_size"),
    ]:
        with pytest.raises(InputError, match=cause):
            KMeans(3, random_state=0, callback=pytest.fail, **settings).fit(X)


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints._File, "_write_if_due", checkpoints._File.write)
    expected = KMeans(12, random_state=0, checkpoint=tmp_path / "whole").fit(X)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_the_disk(event):
        if event.stage == "lloyd" and event.done == 3:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))

    model = KMeans(12, random_state=0, checkpoint=tmp_path / "kept", callback=fill_the_disk)
    try:
        with pytest.raises(InputError, match=r"cannot write .*kept"):
            model.fit(X)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept", "whole"]
    events = []
    assert_same_fit(model.set_params(callback=events.append).fit(X), expected)
    assert events[0][:2] == ("lloyd", 3)


def test_the_time_left_follows_the_recent_pace(monkeypatch, capsys):
    clock, events = [0.0], []
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    monitor = progress.Monitor(events.append, progress.Printer())
    for done, seconds in enumerate([60] * 3 + [10] * 7, 1):
        clock[0] += seconds
        monitor.report("lloyd", done, 100)
    monitor.report("lloyd", 1, 100)  # the next restart
    left = [event.seconds_left for event in events]
    assert (left[0], left[1], left[9], left[10]) == (None, 98 * 60, 90 * 10, None)
    lines = capsys.readouterr().err.splitlines()
    assert lines[:2] == ["lloyd 1/100", "lloyd 2/100, up to 1.6 h left"]
    assert lines[9] == "lloyd 10/100, up to 15 min left"
