import numpy as np
import pytest
import reference
from sklearn import metrics

from seedbed import KMeans


@pytest.mark.parametrize("width", [1, 2, 20])
def test_three_blobs_one_blob_and_noise(width):
    random = np.random.default_rng(0)
    blob, noise = random.standard_normal((600, width)), random.random((600, width))
    three = blob + np.repeat([0, 40, 100], 200)[:, None]
    found = [KMeans(15, estimate_k=True).fit(rows).n_clusters_ for rows in (three, blob, noise)]
    assert found == [3, 1, 1]


def test_scores_are_the_calinski_harabasz_index_and_ignore_seed_and_init():
    rows = reference.blobs(900, 3, 6, spread=15)
    model = KMeans(12, estimate_k=True, random_state=1).fit(rows)
    other = KMeans(12, estimate_k=True, init="random", random_state=2).fit(rows)
    assert model.k_scores_[1:] == other.k_scores_[1:]
    assert [score.k for score in model.k_scores_] == list(range(1, 13))
    index = metrics.calinski_harabasz_score(rows, model.labels_)
    assert (model.n_clusters_, model.k_scores_[5].score) == (6, pytest.approx(index))


@pytest.mark.parametrize("rule", [True, "split"])
def test_reaching_the_upper_limit_is_said(rule):
    with pytest.warns(UserWarning, match="upper limit, 4"):
        KMeans(4, estimate_k=rule).fit(reference.blobs(900, 12, 5, spread=30))


@pytest.mark.parametrize("rule", [True, "split"])
@pytest.mark.parametrize(("distinct", "copies"), [(1, 1), (1, 50), (3, 50)])
def test_a_perfect_fit_stops_the_search(rule, distinct, copies):
    rows = np.repeat(np.eye(5)[:distinct] * 0.1, copies, axis=0)
    model = KMeans(10, estimate_k=rule).fit(rows)
    assert (model.n_clusters_, model.inertia_) == (distinct, 0)


PUBLISHED = {"s1": 15, "s2": 15, "s3": 15, "s4": 15, "a1": 20, "a2": 35, "a3": 50}
PUBLISHED |= {"unbalance": 8, "dim032": 16, "norm25_new": 25}


@pytest.mark.parametrize("name", PUBLISHED)
def test_finds_the_published_k(data_file, name):
    rows = np.load(data_file(f"{name}.npz"))["X"]
    assert KMeans(60, estimate_k=True).fit(rows).n_clusters_ == PUBLISHED[name]


def test_wheat_seeds(data_file):
    rows = np.loadtxt(data_file("seeds_dataset.txt"))[:, :7]
    settings = [(True, True), ("split", True), ("split", False)]
    found = [
        KMeans(10, estimate_k=rule, standardize=on).fit(rows).n_clusters_ for rule, on in settings
    ]
    assert found == [3, 3, 8]


def test_silhouette_is_exact_on_small_input():
    rows = np.vstack([reference.blobs(300, 4, 5, spread=2), np.full((1, 4), 100)])
    model = KMeans(6, random_state=0).fit(rows)
    found, expected = model.silhouette(rows), metrics.silhouette_samples(rows, model.labels_)
    np.testing.assert_allclose(found.values, expected[found.rows], atol=1e-9)
    assert found.mean == pytest.approx(expected.mean())


def test_a_sampled_silhouette_includes_the_smallest_cluster():
    rows = np.vstack([reference.blobs(6000, 3, 3, spread=3), 500 + reference.blobs(3, 3, 1)])
    model = KMeans(4, random_state=0).fit(rows)
    found = model.silhouette(rows)
    assert {6000, 6001, 6002} <= set(found.rows) and len(found.rows) <= 2000
    assert found.mean == pytest.approx(metrics.silhouette_score(rows, model.labels_), abs=0.02)


def test_weights_count_as_copies():
    corners = KMeans(5, estimate_k=True).fit(np.eye(4)[:3].repeat(2, 0), sample_weight=[50] * 6)
    assert corners.n_clusters_ == 3
    noise, few = np.random.default_rng(0).random((2000, 2)), np.arange(2000) < 20
    for weights in (few, few / 20):
        assert KMeans(8, estimate_k=True).fit(noise, sample_weight=weights).n_clusters_ == 1


@pytest.mark.parametrize(
    "rows", [[[1], [2], [10], [11]], [[1, 2], [1, 4], [1, 0], [10, 2], [10, 4], [10, 0]]]
)
def test_a_handful_of_rows_in_two_evident_groups(rows):
    assert KMeans(5, estimate_k=True).fit(rows).n_clusters_ == 2


@pytest.mark.filterwarnings("ignore:estimate_k chose")
def test_small_tables_show_their_groups_through_noisy_columns_and_noise_shows_none():
    random, apart = np.random.default_rng(0), np.outer(np.arange(12) % 2, [10, 0, 0, 0, 0])
    noises = [random.standard_normal((12, 5)) for _ in range(20)]
    found = [
        [KMeans(6, estimate_k=True).fit(noise + shift).n_clusters_ for noise in noises]
        for shift in (apart, 0)
    ]
    assert found[0].count(2) >= 18 and found[1].count(1) >= 18
