"""`KMeans` over rows in parts gives what it gives in memory."""

import numpy as np
import pytest
import reference
from parted import Chunks
from scipy import sparse

from seedbed import InputError, KMeans, initial_centers, load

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
