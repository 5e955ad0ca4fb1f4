import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.mixture import GaussianMixture
from sklearn.utils.estimator_checks import check_estimator

import seedbed
from seedbed import Canopy, CanopyKMeans, CanopyMixture, KMeans, initial_centers


def blobs(seed, height=1500, width=2, count=30):
    return make_blobs(height, width, centers=count, center_box=(-30, 30), random_state=seed)[0]


@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    width=st.sampled_from([1, 2, 20]),
    k=st.sampled_from([1, 5, 60]),
    layout=st.sampled_from([np.asarray, sparse.csr_array]),
    canopy=st.sampled_from([None, Canopy(), Canopy(1e3, 1e3), Canopy(1, 0.1, columns=[0])]),
)
def test_kmeans_gives_lloyds_labels_under_any_canopy(seed, width, k, layout, canopy):
    X = blobs(seed, width=width)
    ours = CanopyKMeans(k, canopy=canopy, init=X[:k], tol=0).fit(layout(X))
    lloyd = KMeans(k, init=X[:k], tol=0).fit(layout(X))
    assert (ours.labels_ == lloyd.labels_).all()
    assert ours.n_iter_ == lloyd.n_iter_
    assert (ours.predict(X) == ours.labels_).all()


def test_kmeans_skips_most_distances():
    X = blobs(0, 20_000, count=60)
    ours = CanopyKMeans(60, canopy=Canopy(random_state=0), init=X[:60], tol=0).fit(X)
    assert (ours.labels_ == cluster.KMeans(60, init=X[:60], tol=0).fit_predict(X)).all()
    assert ours.n_iter_ * 1000 < ours.n_distances_ < ours.n_iter_ * len(X) * 60 / 10
    ours.set_params(canopy=None).fit(X)
    assert len(X) * 60 < ours.n_distances_ < ours.n_iter_ * len(X) * 60 / 2


def test_kmeans_breaks_ties_as_lloyd_does():
    X = np.argwhere(np.ones((40, 40))).astype(float)
    for metric in ("euclidean", "cosine"):
        options = {"init": X[1::53], "max_iter": 2, "metric": metric}
        ours = CanopyKMeans(31, canopy=Canopy(random_state=0), **options).fit(X)
        assert (ours.labels_ == KMeans(31, **options).fit_predict(X)).all()


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_canopy_starts_find_every_blob(layout):
    grid = np.argwhere(np.ones((5, 5))) * 12.0
    X = np.repeat(grid, 40, axis=0) + np.random.default_rng(0).normal(size=(1000, 2))
    best = KMeans(25, init=grid).fit(X).inertia_
    for seed in range(5):
        assert KMeans(25, init="canopy", random_state=seed).fit(layout(X)).inertia_ < 1.001 * best


def test_canopy_starts_see_rare_rows_weights_and_repeats():
    X = np.r_[np.random.default_rng(0).uniform(-1, 1, 20_000), [1000] * 5][:, None]
    centers = initial_centers(X, 2, init="canopy", random_state=0)
    np.testing.assert_allclose(np.sort(centers[:, 0]), [0, 1000], atol=0.1)
    weights = [1e6] * 4 + [1e-6]
    centers = initial_centers(np.c_[[0, 1, 10, 11, 50]], 2, init="canopy", sample_weight=weights)
    np.testing.assert_allclose(np.sort(centers[:, 0]), [0.5, 10.5], atol=1e-6)
    X = np.repeat(np.arange(20.0) ** 3, [5000] + [1] * 19)[:, None]
    assert KMeans(20, init="canopy", random_state=0).fit(X).inertia_ == 0


@pytest.mark.parametrize("kind", ["diag", "spherical", "full", "tied"])
@pytest.mark.parametrize("width", [1, 2, 9])
def test_mixture_follows_scikit_learns_em(kind, width, tmp_path):
    X = blobs(1, 4000, width, 12)
    X = X + X[:, :1] * 0.3
    start = cluster.KMeans(12, random_state=0, tol=0).fit(X).cluster_centers_
    ours = CanopyMixture(12, covariance_type=kind, means_init=start).fit(X)
    theirs = GaussianMixture(12, covariance_type=kind, random_state=0).fit(X)
    assert ours.score(X) == ours.log_likelihood_ == pytest.approx(theirs.score(X), rel=1e-3)
    assert ours.lower_bound_ <= ours.log_likelihood_ + 1e-9
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"):
        assert getattr(ours, name).shape == getattr(theirs, name).shape
        setattr(theirs, name, getattr(ours, name))
    np.testing.assert_allclose(ours.score_samples(X), theirs.score_samples(X), rtol=1e-9)
    assert (ours.labels_ == theirs.predict(X)).all()
    assert ours.bic(X) == pytest.approx(theirs.bic(X))

    given = {"weights_init": ours.weights_, "means_init": ours.means_}
    step = GaussianMixture(12, covariance_type=kind, precisions_init=ours.precisions_, **given)
    further = CanopyMixture(12, covariance_type=kind, means_init=start, tol=0)
    with pytest.warns(match="converge"):
        step.set_params(max_iter=1).fit(X)
        further.set_params(max_iter=ours.n_iter_ + 1).fit(X)
    np.testing.assert_allclose(further.means_, step.means_, atol=1e-4)
    np.testing.assert_allclose(further.covariances_, step.covariances_, atol=1e-3)

    ours.save(tmp_path / "m.npz")
    assert (seedbed.load(tmp_path / "m.npz").predict_proba(X) == ours.predict_proba(X)).all()


def test_mixture_skips_far_components_and_ignores_the_thread_count():
    X = blobs(0, 20_000, count=40)
    one, many = (CanopyMixture(40, random_state=0, n_jobs=n).fit(X) for n in (1, 3))
    assert (one.means_ == many.means_).all()
    assert one.n_distances_ - len(X) * 40 < one.n_iter_ * len(X) * 40 / 4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        Canopy(),
        CanopyKMeans(2),
        seedbed.CanopyAgglomerative(2),
        seedbed.CanopyDBSCAN(),
        CanopyMixture(),
    ],
    ids=repr,
)
def test_scikit_learn_conventions(model):
    def seeded(name):
        return "weight_equivalence" in name and isinstance(model, CanopyKMeans)

    results = check_estimator(model, on_fail=None)
    failed = {
        each["check_name"]: each["exception"] for each in results if each["status"] == "failed"
    }
    # Random starts differ between weighted and repeated rows, as they do in scikit-learn.
    assert not {name: why for name, why in failed.items() if not seeded(name)}


def test_kmeans_on_a_mixed_table_saves_and_loads(tmp_path):
    table = pd.DataFrame(blobs(0, 300, count=4), columns=["x", "y"]).assign(kind=[*"abc"] * 100)
    ours = CanopyKMeans(4, canopy=Canopy(columns=["x"]), random_state=0).fit(table)
    assert (ours.labels_ == KMeans(4, refine="off", random_state=0).fit_predict(table)).all()
    ours.save(tmp_path / "m.npz")
    loaded = seedbed.load(tmp_path / "m.npz")
    assert (type(loaded), loaded.n_distances_) == (CanopyKMeans, ours.n_distances_)
    assert (loaded.predict(table) == ours.labels_).all()


@pytest.mark.parametrize("metric", ["manhattan", "levenshtein", lambda one, other: 0.0])
def test_k_means_refuses_a_distance_that_means_do_not_suit(metric):
    with pytest.raises(ValueError, match="a mean is a cluster's best centre"):
        CanopyKMeans(2, metric=metric).fit(blobs(0))


@pytest.mark.parametrize("kind", ["diag", "spherical", "full", "tied"])
def test_responsibilities_keep_their_digits_far_from_the_origin(kind):
    X = blobs(0, 300, count=3) / 3 + np.random.default_rng(0).normal(0, 3, (300, 2))
    near, far = (
        CanopyMixture(3, covariance_type=kind, means_init=X[:3] + by).fit(X + by) for by in (0, 1e9)
    )
    expected = GaussianMixture.predict_proba(near, X)
    np.testing.assert_allclose(far.predict_proba(X + 1e9), expected, atol=1e-3)


@pytest.mark.parametrize("column", [["a", "b"] * 10, pd.date_range("2024-01-01", periods=20)])
def test_a_mixture_names_a_column_that_is_not_numbers(column):
    table = pd.DataFrame({"size": np.arange(20.0), "other": column})
    with pytest.raises(seedbed.InputError, match="needs numbers, but column 'other'"):
        CanopyMixture(2).fit(table)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "score_samples"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_mixture_names_a_cell_that_it_cannot_score(method, value):
    X = np.random.default_rng(0).random((50, 3))
    model = CanopyMixture(2, random_state=0).fit(X)
    X[33, 1] = value
    with pytest.raises(seedbed.InputError, match="at row 33, column 1"):
        getattr(model, method)(X)
