import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import PAIRS, column
from scipy import sparse
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning

from seedbed import KMeans

SEEDINGS = ["auto", "random", "furthest", "k-means++", "k-means||", "bisecting"]


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
@pytest.mark.parametrize(("height", "width", "k"), [(300, 3, 5), (6000, 40, 30)])
def test_matches_scikit_learn_from_the_same_start(height, width, k, tol):
    rows = reference.blobs(height, width, 12, spread=1)
    ours, theirs = (make(k, init=rows[:k], tol=tol).fit(rows) for make in (KMeans, cluster.KMeans))
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-10)
    np.testing.assert_allclose(ours.transform(rows), theirs.transform(rows), atol=1e-6)
    assert (ours.n_iter_, ours.inertia_) == (theirs.n_iter_, pytest.approx(theirs.inertia_))
    assert ours.score(rows) == pytest.approx(theirs.score(rows))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@settings(max_examples=300)
@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.sampled_from([8, 30, 1500]), st.integers(1, 4)),
    levels=st.sampled_from([2, 4, 50]),
    k=st.integers(1, 8),
    init=st.sampled_from(SEEDINGS),
    max_iter=st.sampled_from([1, 300]),
    standardize=st.booleans(),
    weighted=st.booleans(),
)
def test_any_fit_is_consistent(seed, shape, levels, k, init, max_iter, standardize, weighted):
    random = np.random.default_rng(seed)
    rows = random.integers(levels, size=shape) / 10
    weights = np.append(1, random.integers(0, 3, shape[0] - 1)) if weighted else np.ones(shape[0])
    options = {"max_iter": max_iter, "standardize": standardize, "random_state": seed}
    model = KMeans(k, init=init, tol=0, n_init=1, **options).fit(rows, sample_weight=weights)
    centers, labels = model.cluster_centers_, model.labels_
    assert model.n_clusters_ == min(k, len(np.unique(rows[weights > 0], axis=0)))
    assert np.bincount(labels, weights, model.n_clusters_).all()
    assert centers.tolist() == sorted(centers.tolist())
    np.testing.assert_array_equal(labels, model.predict(rows))
    if not standardize:
        np.testing.assert_array_equal(labels, reference.nearest(rows, centers))
        assert model.inertia_ == pytest.approx(reference.sse(rows, centers, weights))
    if model.stop_reason_ == "converged" and max_iter > 1 and not standardize:
        np.testing.assert_allclose(
            centers, reference.lloyd(rows, centers, 1, weights)[0], atol=1e-12
        )


def test_large_offset_in_float32():
    rows = 100000 + column(0, 1, 10, 11, dtype=np.float32)
    model = KMeans(2).fit(rows)
    assert (model.cluster_centers_.ravel().tolist(), model.inertia_) == ([100000.5, 100010.5], 1)
    assert model.predict(rows).tolist() == model.labels_.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("init", ["auto", "k-means++"])
def test_offsets_that_centring_cannot_remove(init):
    rows = column(-100000, -99999, 100000, 100001, 100010, 100011, dtype=np.float32)
    assert KMeans(3, init=init, tol=0, random_state=0).fit(rows).inertia_ == 1.5


def test_a_heavy_row_does_not_swallow_light_ones():
    model = KMeans(1).fit(
        column(1, *[2] * 200, dtype=np.float32), sample_weight=[2**24] + [1] * 200
    )
    assert model.cluster_centers_[0, 0] == (2**24 + 400) / (2**24 + 200)


@pytest.mark.parametrize("copies", [1, 5000])
@pytest.mark.parametrize("scale", [1e25, 1e-25])
def test_extreme_scales(scale, copies):
    rows = np.tile(PAIRS * scale, (copies, 1)).astype(np.float32)
    assert KMeans(2, random_state=0).fit(rows).labels_.tolist() == [0, 0, 1, 1] * copies


@pytest.mark.parametrize("init", SEEDINGS)
def test_seedings_honour_weights(init):
    rows, weights = column(0, 1, 10, 11, 50), [1e6] * 4 + [1e-6]
    model = KMeans(2, init=init, random_state=0).fit(rows, sample_weight=weights)
    expected = [5.5, 50] if init == "furthest" else [0.5, 10.5]  # any weight makes a row eligible
    np.testing.assert_allclose(model.cluster_centers_.ravel(), expected)


def test_weights_act_as_repeats():
    rows, weights = column(0, 2, 5, 9, 14, 20), [3, 1, 2, 1, 4, 1]
    for standardize in (False, True):
        model = KMeans(3, init=column(0, 5, 20), standardize=standardize)
        repeated = model.fit(np.repeat(rows, weights, axis=0)).cluster_centers_, model.inertia_
        model.fit(rows, sample_weight=weights)
        np.testing.assert_allclose(model.cluster_centers_, repeated[0])
        assert model.inertia_ == pytest.approx(repeated[1])
    assert KMeans(3).fit(rows, sample_weight=weights).inertia_ == pytest.approx(42.467, abs=1e-3)


@pytest.mark.parametrize("tol", [0, 1e-4])
def test_a_row_without_weight_changes_nothing(tol):
    model = KMeans(2, init=column(0, 1), tol=tol)
    without = model.fit(column(*range(100))).cluster_centers_, model.n_iter_
    model.fit(column(*range(100), 1e6), sample_weight=[1] * 100 + [0])
    assert (model.cluster_centers_.tolist(), model.n_iter_) == (without[0].tolist(), without[1])


def test_an_empty_cluster_is_not_given_a_row_without_weight():
    model = KMeans(2, init=column(5, -500)).fit(
        column(0, 1, 10, 11, 1000), sample_weight=[1, 1, 1, 1, 0]
    )
    assert (sorted(model.cluster_centers_.ravel()), model.inertia_) == ([0.5, 10.5], 1)


@pytest.mark.parametrize("init", SEEDINGS)
def test_too_few_distinct_rows(init):
    with pytest.warns(ConvergenceWarning, match="only 2 rows differ"):
        model = KMeans(3, init=init, random_state=0).fit(column(2, 2, 2, 7, 7))
    assert (model.n_clusters_, model.inertia_, model.labels_.tolist()) == (2, 0, [0, 0, 0, 1, 1])
    assert model.n_iter_ <= 3


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_repair_never_empties_another_cluster(form):
    model = KMeans(3, init=column(45, -5, 12), tol=0).fit(form(column(10, 20, 30)))
    assert (sorted(model.labels_), model.inertia_) == ([0, 1, 2], 0)


def test_numbering_is_canonical_unless_the_user_gave_the_starts():
    rows = column(0, 1, 10, 11)
    for seed in range(20):
        assert KMeans(2, init="random", random_state=seed).fit_predict(rows).tolist() == [
            0,
            0,
            1,
            1,
        ]
    assert KMeans(2, init=column(11, 0)).fit_predict(rows).tolist() == [1, 1, 0, 0]


def test_a_refit_from_earlier_centres_keeps_their_numbers():
    rows = reference.blobs(600, 3, 5, spread=20)
    earlier = KMeans(5, random_state=0).fit(rows).cluster_centers_[::-1]
    later = KMeans(5, init=earlier).fit(rows + 0.3)
    np.testing.assert_allclose(later.cluster_centers_, earlier + 0.3)


def test_restarts_keep_the_best():
    rows = reference.blobs(4000, 8, 20, spread=2)
    errors = [
        KMeans(20, init="random", n_init=n, random_state=1).fit(rows).inertia_ for n in (1, 4, 12)
    ]
    assert errors[0] >= errors[1] >= errors[2] and errors[0] > errors[2]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_standardising_divides_by_the_sample_deviation(form):
    rows = np.maximum(reference.blobs(400, 3, 4), 0) * [1, 1000, 0.001]
    scores = (rows - rows.mean(axis=0)) / rows.std(axis=0, ddof=1)
    rows = np.column_stack([rows, np.full(400, 0.1)])
    model = KMeans(4, init=rows[:4], standardize=True, tol=0).fit(form(rows))
    np.testing.assert_array_equal(model.labels_, reference.lloyd(scores, scores[:4], 100)[1])
    np.testing.assert_allclose(model.cluster_centers_[0], rows[model.labels_ == 0].mean(axis=0))
    assert model.metrics_.totss == pytest.approx(399 * 3)


def test_metrics_history_and_stop_reasons():
    rows = reference.blobs(3000, 5, 6, spread=1)
    model = KMeans(6, init=rows[:6], tol=0).fit(rows)
    metrics, near = model.metrics_, reference.squares(rows, model.cluster_centers_).min(axis=1)
    np.testing.assert_allclose(metrics.withinss, np.bincount(model.labels_, near))
    np.testing.assert_allclose(model.distances(rows), np.sqrt(near))
    assert metrics.totss == pytest.approx(rows.var(axis=0).sum() * 3000)
    assert metrics.betweenss == pytest.approx(metrics.totss - near.sum())
    assert model.evaluate(rows) == metrics != model.evaluate(rows[:-1])
    errors = [reference.sse(rows, reference.lloyd(rows, rows[:6], n)[0]) for n in range(4)]
    np.testing.assert_allclose([step.inertia for step in model.history_[:4]], errors)
    assert (model.history_[0].moved, model.history_[-1].moved) == (3000, 0)
    options = {"converged": {"tol": 0}, "tol": {"tol": 0.1}, "max_iter": {"max_iter": 2}}
    for reason, option in options.items():
        assert KMeans(6, init=rows[:6], **option).fit(rows).stop_reason_ == reason


def test_from_centers():
    model = KMeans.from_centers([[10, 1], [0, 1]])
    assert model.predict(PAIRS).tolist() == [1, 1, 0, 0]
    assert model.evaluate(PAIRS).tot_withinss == 4


def test_progress_covers_every_stage(capsys):
    KMeans(8, verbose=True, random_state=0).fit(reference.blobs(500, 2, 8))
    printed = capsys.readouterr()
    assert not printed.out
    assert all(stage in printed.err for stage in ("seeding 0/8", "lloyd 1/", "refine 1/"))


@pytest.mark.parametrize("stage", ["seeding", "lloyd", "refine"])
def test_a_callback_can_stop_the_fit_and_leave_a_usable_model(stage):
    rows = reference.blobs(2000, 4, 9, spread=1)
    model = KMeans(9, callback=lambda event: event.stage == stage, random_state=0).fit(rows)
    assert (model.stop_reason_, model.n_clusters_) == ("callback", 9)
    np.testing.assert_array_equal(model.labels_, reference.nearest(rows, model.cluster_centers_))
    assert model.inertia_ == pytest.approx(reference.sse(rows, model.cluster_centers_))


def test_sparse_and_dense_agree():
    rows = sparse.random_array((3000, 300), density=0.03, rng=0, format="csr")
    for init in ("k-means++", "furthest", "bisecting"):
        one, other = (
            KMeans(12, init=init, random_state=0).fit(each) for each in (rows, rows.toarray())
        )
        np.testing.assert_array_equal(one.labels_, other.labels_)
        np.testing.assert_allclose(one.cluster_centers_, other.cluster_centers_)


@pytest.mark.parametrize("fill", [1e12, 1e30, 9.96921e36])
@pytest.mark.parametrize("options", [{"init": [[5, 5], [-50, 5]]}, {"estimate_k": "split"}])
@pytest.mark.filterwarnings("ignore:estimate_k chose")
def test_huge_rows_that_leave_a_cluster_do_not_spoil_its_centre(fill, options):
    rows = np.random.default_rng(0).normal(5, 1, (1000, 2))
    rows[::20, 0] = fill
    centers = KMeans(2, **options).fit(rows).cluster_centers_
    np.testing.assert_allclose(centers[0], np.delete(rows, np.s_[::20], axis=0).mean(axis=0), 1e-14)


@pytest.mark.parametrize("limits", [{}, {"min_size": 1}])
def test_a_cluster_of_almost_no_weight(limits):
    model = KMeans(2, init=column(0, 9), **limits).fit(
        column(0, 1, 10), sample_weight=[1, 1, 1e-310]
    )
    np.testing.assert_allclose(model.cluster_centers_.ravel(), [0.5, 10])


def test_weights_of_wildly_different_sizes():
    for seed in range(30):
        random = np.random.default_rng(seed)
        rows, weights = random.normal(size=(60, 2)), np.exp(25 * random.normal(size=60))
        model = KMeans(5, init=rows[:5], tol=0).fit(rows, sample_weight=weights)
        means = reference.lloyd(rows, model.cluster_centers_, 1, weights)[0]
        np.testing.assert_allclose(model.cluster_centers_, means, atol=1e-13)


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"metric": "cosine"}])
def test_unused_sparse_columns_change_nothing(options):
    rows, places = (
        sparse.random_array((800, 60), density=0.2, rng=0, format="csr"),
        np.arange(60) * 99,
    )
    wide = sparse.csr_array((rows.data, places[rows.indices], rows.indptr), (800, 6000))
    narrowed = KMeans(6, init="k-means++", random_state=0, **options).fit(wide)
    plain = KMeans(6, init="k-means++", random_state=0, tol=1e-6, **options).fit(rows)
    np.testing.assert_allclose(narrowed.cluster_centers_[:, places], plain.cluster_centers_)
    np.testing.assert_array_equal(narrowed.predict(wide), plain.labels_)
    assert narrowed.partial_fit(wide).cluster_centers_.shape == (6, 6000)
