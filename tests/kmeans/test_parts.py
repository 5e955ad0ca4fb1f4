"""`KMeans` over rows in parts gives what it gives in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import reference
from parted import Chunks
from scipy import sparse
from sklearn.base import clone

from seedbed import GridSearch, InputError, KMeans, initial_centers, load
from seedbed.core.threads import Threads
from seedbed.engine.merged.engine import MergedEngine
from seedbed.engine.merged.labels import PartLabels
from seedbed.engine.merged.opening import Scaling
from seedbed.engine.runners.disk import on_disk
from seedbed.kmeans import refine, sampled

ROWS = reference.blobs(3000, 26, 12, spread=1.5)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(ROWS)) / 2
SEEDINGS = ["random", "furthest", "k-means++", "k-means||", "canopy", "bisecting"]


def assert_same(parted, whole):
    np.testing.assert_array_equal(parted.labels_, whole.labels_)
    np.testing.assert_allclose(parted.cluster_centers_, whole.cluster_centers_, 1e-12, 1e-13)
    np.testing.assert_array_equal(parted.metrics_.size, whole.metrics_.size)
    assert parted.inertia_ == pytest.approx(whole.inertia_, rel=1e-12)
    assert parted.metrics_.totss == pytest.approx(whole.metrics_.totss, rel=1e-12)
    assert (parted.n_iter_, parted.stop_reason_) == (whole.n_iter_, whole.stop_reason_)


@pytest.mark.parametrize("form", [np.float16, np.float32, np.int32, sparse.csr_array])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "options",
    [
        {"init": ROWS[:20], "tol": 0},
        {"init": ROWS[[0] * 20]},
        {"init": ROWS[:20], "metric": "cosine"},
        {"init": ROWS[:20], "standardize": True, "column_weights": np.arange(1, 27)},
        {"init": ROWS[:18], "fixed_centers": ROWS[50:52]},
        {"init": ROWS[:20], "min_size": 140, "max_iter": 3},
        {"estimate_k": "split"},
    ],
    ids=lambda options: "-".join(options),
)
def test_the_same_start_gives_the_same_clusters(form, weights, options):
    rows = form(ROWS * (np.arange(len(ROWS)) % 701 > 0)[:, None])
    parted, whole = (
        KMeans(20, **options).fit(X, sample_weight=weights) for X in (Chunks.of(rows, 701), rows)
    )
    assert_same(parted, whole)


@pytest.mark.parametrize("init", SEEDINGS)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_a_seed_gives_the_start_that_it_gives_in_memory(init, weights):
    parted, whole = (
        initial_centers(X, 15, init=init, sample_weight=weights, random_state=1)
        for X in (Chunks.of(ROWS, 701), ROWS)
    )
    np.testing.assert_allclose(parted, whole, rtol=1e-12)


def test_empty_and_tiny_chunks():
    rows = np.array([[0.0, 0], [0, 2], [10, 0], [10, 2]])
    for init in ["auto", *SEEDINGS]:
        chunks = Chunks([rows[:0], rows[:1], rows[:0], rows[1:]])
        assert KMeans(2, init=init, random_state=0).fit(chunks).inertia_ == 4


def test_refinement_and_the_choice_of_k():
    rows = reference.blobs(3000, 4, 12, spread=30)
    chunks, best = Chunks.of(rows, 701), KMeans(12, random_state=0).fit(rows).inertia_
    assert KMeans(12, init=rows[:12]).fit(chunks).inertia_ > 2 * best
    assert KMeans(12, init=rows[:12], refine="thorough").fit(chunks).inertia_ == pytest.approx(best)
    assert KMeans(20, estimate_k=True).fit(chunks).n_clusters_ == 12


def test_every_method_takes_parts(tmp_path):
    chunks = Chunks.of(ROWS, 701)
    model = KMeans(12, random_state=0).fit(chunks)
    for method in (model.predict, model.transform, model.distances, model.score):
        np.testing.assert_allclose(method(chunks), method(ROWS), rtol=1e-13)
    np.testing.assert_array_equal(model.labels_, reference.nearest(ROWS, model.cluster_centers_))
    other = model.labels_[::-1]
    np.testing.assert_array_equal(model.distances(chunks, other), model.distances(ROWS, other))
    assert model.score(chunks, None, WEIGHTS) == pytest.approx(model.score(ROWS, None, WEIGHTS))
    np.testing.assert_allclose(model.evaluate(chunks).withinss, model.evaluate(ROWS).withinss)
    assert model.silhouette(chunks).mean == model.silhouette(ROWS).mean
    model.save(tmp_path / "model.npz")
    twin = load(tmp_path / "model.npz")
    assert_same(model.partial_fit(chunks), twin.partial_fit(ROWS))
    with pytest.raises(ValueError, match="expecting 26 features"):
        model.predict(Chunks.of(ROWS[:, :5], 701))


@pytest.mark.parametrize(
    "options", [{}, {"metric": "cosine"}, {"standardize": True}, {"init": ROWS[:3]}]
)
def test_a_bad_cell_is_placed_by_the_source(options):
    rows = ROWS.copy()
    rows[2222, 7] = np.nan
    chunks = Chunks.of(rows, 701)
    chunks.place = lambda row: f"row {row - 2000} of b.npy"
    with pytest.raises(InputError, match=r"NaN at row 222 of b\.npy, column 7"):
        KMeans(3, **options).fit(chunks)


def test_the_sample_keeps_small_far_groups():
    """Groups of three rows, at every scale, among 60,000. The sample has about 1,000."""
    random = np.random.default_rng(0)
    far = 30.0 ** np.arange(2, 7)[:, None] * random.standard_normal((5, 3))
    rows = np.vstack((random.standard_normal((60_000, 3)), far.repeat(3, axis=0)))
    for seed in range(5):
        model = KMeans(6, random_state=seed, memory_limit="1MB").fit(Chunks.of(rows, 20_000))
        assert sorted(model.metrics_.size) == [3] * 5 + [60_000]


@pytest.mark.parametrize(("init", "worst"), [("auto", 1.001), ("k-means++", 1.5)])
def test_a_start_chosen_on_a_sample_finds_every_blob(init, worst):
    rows = reference.blobs(30_000, 8, 40, spread=30)
    model = KMeans(40, init=init, random_state=0, memory_limit="3MB").fit(Chunks.of(rows, 10_000))
    assert model.inertia_ < worst * KMeans(40, random_state=0).fit(rows).inertia_


@pytest.mark.parametrize(("init", "most"), [("auto", 8), ("k-means||", 14), ("k-means++", 60)])
def test_seedings_read_the_rows_far_fewer_than_k_times(init, most):
    chunks = Chunks.of(np.random.default_rng(0).standard_normal((20_000, 30)), 10_000)
    stopping = {"callback": lambda event: event.stage == "lloyd", "memory_limit": "4MB"}
    KMeans(200, init=init, random_state=0, **stopping).fit(chunks)
    assert 4 <= chunks.reads / 2 <= most + 4  # the first pass, totss, ties and the last errors


def test_a_rebuilt_keeper_answers_as_the_lost_one():
    rows = reference.blobs(6000, 40, 30, spread=1)
    runner = on_disk(Chunks([rows]), Threads(2), 1e9)
    centers, scaling = rows[:70].copy(), Scaling(None, False)
    kept = runner.keep(PartLabels, scaling, centers, None)
    for _ in range(4):
        before, centers = centers, reference.lloyd(rows, centers, 1)[0]
        kept.change_and_add_up(PartLabels.assign, centers, np.linalg.norm(centers - before, axis=1))
    rebuilt = runner.keep(PartLabels, scaling, centers, None)
    np.testing.assert_array_equal(
        *(keepers.add_up(PartLabels.removal_costs, centers) for keepers in (kept, rebuilt))
    )


def test_hashed_columns_that_no_row_uses_cost_nothing():
    rows = sparse.csr_array(ROWS)
    rows = sparse.csr_array((rows.data, rows.indices * 9001, rows.indptr), (len(ROWS), 2**18))
    parted, whole = (
        KMeans(8, init="furthest", random_state=0).fit(X) for X in (Chunks.of(rows, 701), rows)
    )
    assert_same(parted, whole)
    rows.data[26 * 1000 + 2] = np.inf
    with pytest.raises(InputError, match="infinity at row 1000, column 18002"):
        KMeans(8).fit(Chunks.of(rows, 701))


def test_one_column_and_a_function_for_a_start():
    column = ROWS[:, :1]
    best = KMeans(9).fit(column).inertia_
    for options in ({}, {"init": "random", "refine": "quick"}):
        assert KMeans(9, **options).fit(Chunks.of(column, 701)).inertia_ == pytest.approx(best)
    model = KMeans(9, init=lambda X, k, random_state: X[:k], n_init=1)
    assert_same(model.fit(Chunks.of(ROWS, 701)), clone(model).fit(ROWS))


def test_a_search_on_parts_ranks_as_in_memory(tmp_path):
    frame = pd.DataFrame(ROWS[:, :3]).rename(columns=str).assign(kind=["a", "b"] * 1500)
    model, grid = KMeans(init="furthest", random_state=0), {"n_clusters": [3, 12, 20]}
    for parts, rows in ((Chunks.of(ROWS, 701), ROWS), (dd.from_pandas(frame, 2), frame)):
        parted, whole = (GridSearch(model, grid).fit(X, X).results_ for X in (parts, rows))
        np.testing.assert_allclose(parted.calinski_harabasz, whole.calinski_harabasz)
    for search, cause in [
        (GridSearch(model, grid, folds=2), "can be divided"),
        (GridSearch(model, {"standardize": [True, False]}), "needs rows in memory"),
        (GridSearch(KMeans(checkpoint=tmp_path / "c"), grid), "belongs to one fit"),
    ]:
        with pytest.raises(InputError, match=cause):
            search.fit(parts)


def test_a_costly_sample_is_searched_for_missed_clusters_but_not_for_small_gains(monkeypatch):
    def fit(rows, **options):
        stages = []
        options |= {"memory_limit": "12MB", "callback": lambda event: stages.append(event.stage)}
        model = KMeans(100, random_state=0, **options).fit(Chunks.of(rows, 10_000))
        return model.inertia_, stages.count("sample refine")

    monkeypatch.setattr(sampled, "_COSTLY_PASS", 0)
    monkeypatch.setattr(MergedEngine, "pass_cycles", lambda *_: 1.0)
    monkeypatch.setattr(refine, "_LARGE_GAIN", 0.02)  # so small a sample has much noise to fit
    apart, cloud = (reference.blobs(30_000, d, 100, spread=s) for d, s in ((8, 10), (30, 0)))
    error, breaths = fit(apart, n_local_trials=1)
    assert breaths > 1 and error < 1.01 * KMeans(100, random_state=0).fit(apart).inertia_
    assert fit(cloud)[1] == 1 < fit(cloud, refine="quick")[1]
