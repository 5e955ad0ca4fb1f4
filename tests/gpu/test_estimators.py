"""The estimators on a GPU, against the same calls on the CPU."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import reference
import torch
from pretend_gpu import IS_REAL, card, on_card
from scipy import sparse

import seedbed
from seedbed import Canopy, InputError, KMeans
from seedbed.engine.devices import is_on_gpu, on_host
from seedbed.engine.shards.gpu.card import Card

ROWS = reference.blobs(60, 3, 3, spread=8).astype(np.float32)
WEIGHTS = np.random.default_rng(0).integers(0, 3, 60).astype(float)


@pytest.fixture
def launches(monkeypatch):
    names, launch = [], Card.launch

    def counting(self, kernel, *given, **options):
        names.append(kernel.__name__)
        launch(self, kernel, *given, **options)

    monkeypatch.setattr(Card, "launch", counting)
    return names


def assert_alike(found, expected):
    np.testing.assert_array_equal(on_host(found.labels_), expected.labels_)
    np.testing.assert_allclose(found.cluster_centers_, expected.cluster_centers_, rtol=1e-12)
    assert found.inertia_ == pytest.approx(expected.inertia_, rel=1e-12)


@pytest.mark.parametrize(
    "init", ["random", "furthest", "k-means++", "k-means||", "canopy", "bisecting"]
)
def test_every_seeding_draws_what_the_cpu_draws(init):
    found, expected = (
        seedbed.initial_centers(rows, 4, init=init, sample_weight=WEIGHTS, random_state=1)
        for rows in (on_card(ROWS), ROWS)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "cosine", "standardize": True, "init": "k-means++"},
        {"estimate_k": True, "n_clusters": 4},
        {"estimate_k": "split", "n_clusters": 4},
        {"min_size": 19, "init": "furthest"},
        {"init": lambda rows, k, random_state: rows[:k], "n_init": 1, "fixed_centers": ROWS[9:10]},
        {"init": ROWS[[0, 0, 0]]},
    ],
    ids=lambda options: "-".join(options),
)
def test_fits_are_those_of_the_cpu(launches, options):
    options, rows = {"n_clusters": 3, "random_state": 0} | options, ROWS.copy()
    rows[5] *= "metric" not in options
    found = KMeans(**options).fit(on_card(rows), sample_weight=on_card(WEIGHTS))
    assert is_on_gpu(found.labels_) and "search" in launches
    assert_alike(found, KMeans(**options).fit(rows, sample_weight=WEIGHTS))


@pytest.mark.parametrize(
    ("height", "width", "k"),
    [(1_000_000, 16, 64), (200_000, 128, 1024), (50_000, 700, 600)] if IS_REAL else [(70, 9, 3)],
)
def test_a_busy_card_is_exact_and_repeats(height, width, k):
    """Races show only when many programs run at once, so a real card gets large inputs."""
    rows = np.random.default_rng(0).standard_normal((height, width), np.float32)
    options = {"max_iter": 3, "tol": 0, "random_state": 0}
    first, second = (KMeans(k, init="k-means++", **options).fit(on_card(rows)) for _ in range(2))
    np.testing.assert_array_equal(first.cluster_centers_, second.cluster_centers_)
    np.testing.assert_array_equal(on_host(first.labels_), first.predict(rows))
    assert_alike(*(KMeans(k, init=rows[:k], **options).fit(x) for x in (on_card(rows), rows)))


def test_one_column_and_batches():
    fits = [KMeans(3).fit(place(ROWS[:, :1])) for place in (on_card, np.array)]
    for model, place in zip(fits, (on_card, np.array), strict=True):
        model.partial_fit(place(ROWS[:20, 1:2]))
    assert_alike(*fits)


def test_answers_are_the_kind_of_array_that_was_given(launches):
    rows = on_card(np.repeat(ROWS, 2, axis=1).T.copy()).T[:, ::2].requires_grad_()
    model = KMeans.from_centers(on_card(ROWS[:3]))
    for device in ("auto", "cpu"):
        launches.clear()
        for method in ("predict", "transform", "distances"):
            found, expected = (
                getattr(model.set_params(device=device), method)(x) for x in (rows, ROWS)
            )
            assert found.device == rows.device and on_host(found).dtype == expected.dtype
            np.testing.assert_allclose(on_host(found), expected, rtol=1e-15)
        assert bool(launches) == (device == "auto")
    model.set_params(device="auto")
    assert model.score(rows, None, WEIGHTS) == pytest.approx(model.score(ROWS, None, WEIGHTS))
    assert model.silhouette(rows).mean == pytest.approx(model.silhouette(ROWS).mean)
    assert model.evaluate(rows).totss == pytest.approx(model.evaluate(ROWS).totss)
    named = model.distances(rows, on_card(np.arange(60) % 3))
    np.testing.assert_allclose(on_host(named), model.distances(ROWS, np.arange(60) % 3))


class Foreign:
    """As much of a CuPy array as we use."""

    def __init__(self, tensor, managed=False):
        self.tensor, self.shape, self.managed = tensor, tuple(tensor.shape), managed

    def __dlpack_device__(self):
        return 13 if self.managed else 2, self.tensor.device.index

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=Foreign)


@pytest.mark.parametrize("managed", [False, True])
def test_cupy_arrays_come_back_as_cupy_arrays(monkeypatch, managed):
    def by_dlpack(array):
        assert not array.managed, "Unsupported device_type: 13"
        return array.tensor

    if IS_REAL:
        cuda = (cupy := pytest.importorskip("cupy")).cuda
        with cuda.using_allocator(cuda.malloc_managed if managed else cuda.get_allocator()):
            rows = cupy.asarray(ROWS) if managed else cupy.asarray(ROWS[::-1])[::-1]
    else:
        monkeypatch.setattr(torch, "from_dlpack", by_dlpack)
        monkeypatch.setattr(torch, "as_tensor", lambda array: array.tensor)
        monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
        rows = Foreign(on_card(ROWS), managed)
    labels = KMeans(3, init=ROWS[:3], max_iter=1).fit_predict(rows)
    assert type(labels) is type(rows)
    np.testing.assert_array_equal(on_host(labels), reference.lloyd(ROWS, ROWS[:3], 1)[1])


def test_host_rows_and_tables_go_through_the_card(launches, small_card):
    table = pd.DataFrame(ROWS).assign(kind=np.array(["a", "b"])[np.arange(60) % 2])
    options = {"init": "furthest", "random_state": 0}
    found = KMeans(3, device="cuda", **options).fit(table)
    assert "search" in launches and type(found.labels_) is np.ndarray
    np.testing.assert_array_equal(found.labels_, KMeans(3, **options).fit(table).labels_)


def test_a_model_from_the_gpu_is_used_without_torch(tmp_path):
    rows = on_card(ROWS).to(torch.bfloat16)
    model = KMeans(3, init=rows[:3], device="cuda").fit(rows)
    model.save(tmp_path / "kmeans.npz")
    Canopy(9, 6, device="cuda").fit(rows).save(tmp_path / "canopy.npz")
    np.save(tmp_path / "rows.npy", on_host(rows))
    model.report(tmp_path / "report.html", rows)
    script = """if True:
        import sys, numpy, seedbed
        rows, model = numpy.load("rows.npy"), seedbed.load("kmeans.npz")
        assert (model.predict(rows) == model.labels_).all() and model.fit(rows)
        assert (seedbed.load("canopy.npz").predict(rows) >= 0).all()
        assert not {"torch", "triton"} & set(sys.modules)
        for blocked, cause in (("triton", ".[gpu]"), ("", "needs an NVIDIA GPU")):
            sys.modules.pop("triton", None)
            sys.modules[blocked] = None
            try:
                seedbed.KMeans(2, device="cuda").fit(rows)
            except seedbed.InputError as error:
                print(cause in str(error))
    """
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    command = sys.executable, "-c", script
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["True", "True"], done.stderr


@pytest.mark.parametrize(
    ("options", "on_gpu"),
    [
        ({}, True),
        ({"metric": "cosine", "members": "all"}, True),
        ({"columns": [0, 2], "loose": 2.0, "tight": 1.0}, True),  # distances tie with these
        ({"metric": "manhattan"}, False),
    ],
)
def test_canopies_are_those_of_the_cpu(launches, options, on_gpu):
    rows = reference.blobs(50, 9, 3).round()
    rows[7] = 0
    found, expected = (Canopy(random_state=0, **options).fit(x) for x in (on_card(rows), rows))
    assert ("mark" in launches) == on_gpu and is_on_gpu(found.labels_)
    assert (found.loose_, found.tight_) == (expected.loose_, expected.tight_)
    assert not (found.membership_ != expected.membership_).nnz and found.summary()
    np.testing.assert_allclose(on_host(found.distances_), expected.distances_, rtol=1e-14)
    new = rows[:9] + 0.3
    np.testing.assert_array_equal(on_host(found.predict(on_card(new))), expected.predict(new))


@pytest.mark.parametrize(
    "make",
    [
        lambda: seedbed.CanopyKMeans(3, canopy=Canopy(9, 6, random_state=0), random_state=0),
        lambda: seedbed.CanopyDBSCAN(2.0),
        lambda: seedbed.CanopyAgglomerative(3, canopy=Canopy(9, 6, random_state=0)),
        lambda: seedbed.CanopyMixture(3, canopy=Canopy(9, 6, random_state=0), random_state=0),
    ],
)
def test_other_estimators_copy_the_rows_to_the_host(make):
    labels = make().fit_predict(on_card(ROWS))
    np.testing.assert_array_equal(on_host(labels), make().fit_predict(ROWS))


def test_a_grid_search_and_a_low_rank_model_take_tensors():
    search = seedbed.GridSearch(KMeans(init="furthest", device="cuda"), {"n_clusters": [2, 3]})
    assert search.fit(on_card(ROWS)).best_estimator_.n_clusters_ == 3
    found, expected = (
        seedbed.GLRM(random_state=0).fit(x).objective_ for x in (on_card(ROWS), ROWS)
    )
    assert found == expected


@pytest.mark.parametrize(
    ("model", "rows", "cause"),
    [
        (KMeans(2, device="gpu"), lambda: ROWS, "device must be one of"),
        (KMeans(2, device="cuda"), lambda: sparse.csr_array(ROWS), "needs dense rows"),
        (KMeans(2), lambda: on_card(ROWS[0]), "must be 2-D"),
        (KMeans(2), lambda: on_card(ROWS[:0]), "no rows"),
        (KMeans(2), lambda: on_card(ROWS * 1j), "dense and real"),
        (KMeans(2), lambda: on_card(ROWS[:1]), "more clusters than rows"),
        (Canopy(device="cuda"), lambda: ["some", "text"], "needs numbers"),
        (Canopy(), lambda: on_card(np.full((3, 2), np.nan)), "NaN at row 0, column 0"),
    ],
)
def test_refusals(model, rows, cause):
    with pytest.raises(InputError, match=cause):
        model.fit(rows())


def test_scanned_files_are_refused_and_memory_maps_stream(tmp_path, small_card):
    np.save(path := tmp_path / "rows.npy", ROWS)
    model = KMeans(3, init=ROWS[:3], max_iter=1, device="cuda", memory_limit=100)
    with pytest.raises(InputError, match="mmap_mode"):
        model.fit(seedbed.scan(path))
    labels = model.fit_predict(np.load(path, mmap_mode="r"))
    np.testing.assert_array_equal(labels, reference.lloyd(ROWS, ROWS[:3], 1)[1])


@pytest.mark.skipif(IS_REAL, reason="it would fill the card")
@pytest.mark.parametrize("model", [KMeans(3), Canopy()])
@pytest.mark.parametrize(
    ("error", "kind", "words"),
    [
        (torch.OutOfMemoryError("CUDA out of memory."), InputError, "GPU is out of memory"),
        (torch.AcceleratorError("CUDA error: out of memory"), InputError, "GPU is out of memory"),
        (RuntimeError("Triton Error [CUDA]: out of memory"), InputError, "GPU is out of memory"),
        (RuntimeError("CUDA error: unknown error"), RuntimeError, "^CUDA error"),
    ],
)
def test_a_full_card_is_explained(monkeypatch, model, error, kind, words):
    monkeypatch.setattr(card, "most", 1000)
    monkeypatch.setattr(card, "when_full", error)
    with pytest.raises(kind, match=words):
        model.fit(on_card(ROWS))


def test_an_old_card_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Tesla T4")
    with pytest.raises(InputError, match="Tesla T4 is not one"):
        KMeans(3).fit(on_card(ROWS))
