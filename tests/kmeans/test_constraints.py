"""Cosine, size limits, fixed centres and streams."""

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import column
from scipy import optimize, sparse

from seedbed import InputError, KMeans

FORMS = [np.asarray, sparse.csr_array]


@pytest.mark.parametrize("form", FORMS)
def test_cosine_groups_by_direction_and_a_zero_row_has_no_say(form):
    rows = np.array([[1.0, 0], [100, 1], [0, 1], [1, 100], [0, 0]])
    model, without = (KMeans(2, metric="cosine").fit(form(each)) for each in (rows, rows[:4]))
    assert model.labels_.tolist() == model.predict(form(rows)).tolist() == [1, 1, 0, 0, 0]
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    np.testing.assert_allclose(model.cluster_centers_, without.cluster_centers_)
    assert model.predict(form(rows[4:])).tolist() == [0]


def test_cosine_needs_a_row_with_a_direction():
    with pytest.raises(InputError, match="zero"):
        KMeans(1, metric="cosine").fit(np.zeros((3, 2)))


@pytest.mark.parametrize("form", FORMS)
def test_cosine_is_spherical_k_means(form):
    rows = reference.blobs(4000, 40, 10, spread=0.5) * np.random.default_rng(0).lognormal(
        size=(4000, 1)
    )
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    centers = unit[:15]
    for _ in range(5):
        centers = reference.lloyd(unit, centers, 1)[0]
        centers /= np.linalg.norm(centers, axis=1, keepdims=True)
    model = KMeans(15, init=rows[:15], metric="cosine", max_iter=5, tol=0).fit(form(rows))
    np.testing.assert_allclose(model.cluster_centers_, centers, atol=1e-12)
    assert model.inertia_ == pytest.approx(2 * (1 - (unit @ centers.T).max(axis=1)).sum())


def test_minimum_size():
    model = KMeans(2, min_size=3).fit(column(0, 1, 2, 3, 4, 50))
    assert (model.cluster_centers_.ravel().tolist(), model.inertia_) == ([1, 19], 1444)


def cheapest_assignment(costs, least, most):
    height, k = costs.shape
    once, sizes = np.kron(np.eye(height), np.ones(k)), np.kron(np.ones(height), np.eye(k))
    limits = np.vstack([sizes, -sizes]), np.concatenate([most, -least])
    return optimize.linprog(costs.ravel(), *limits, once, np.ones(height)).fun


@settings(max_examples=80)
@given(
    seed=st.integers(0, 10**6),
    k=st.integers(2, 7),
    slack=st.sampled_from([0, 2, 20]),
    tied=st.booleans(),
    weighted=st.booleans(),
)
def test_limits_are_met_at_the_least_cost(seed, k, slack, tied, weighted):
    random = np.random.default_rng(seed)
    rows = random.integers(0, 4, (90, 2)) if tied else reference.blobs(90, 3, 3, seed)
    weights = random.integers(1, 4, 90) if weighted else np.ones(90)
    sizes = 1 + random.multinomial(90 - k, random.dirichlet(np.ones(k)))
    least, most = (
        np.maximum(sizes - random.integers(slack + 1, size=k), 0),
        sizes + random.integers(slack + 1, size=k),
    )
    model = KMeans(k, min_size=least, max_size=most, max_iter=1 + seed % 5, random_state=seed)
    found = np.bincount(model.fit(rows, sample_weight=weights).labels_, minlength=k)
    assert ((least <= found) & (found <= most)).all()
    costs = weights[:, None] * reference.squares(rows, model.cluster_centers_)
    assert model.inertia_ == pytest.approx(costs[np.arange(90), model.labels_].sum())
    assert model.inertia_ == pytest.approx(cheapest_assignment(costs, least, most))


def test_larger_limits_go_to_larger_groups():
    rows = column(*[0] * 10, *[5] * 2, *[9] * 5)
    assert KMeans(3, max_size=[5, 10, 2]).fit(rows).cluster_centers_.ravel().tolist() == [9, 0, 5]


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"min_size": 4}, "needs 8 rows"),
        ({"max_size": 2}, "room for 4 rows"),
        ({"min_size": [1, 3], "max_size": [9, 2]}, "above max_size for cluster 1"),
        ({"min_size": [1, 1, 1]}, "a list of 2"),
        ({"min_size": 0.5}, "whole number"),
    ],
)
def test_impossible_limits_are_refused_before_any_work(limits, message):
    events = []
    with pytest.raises(InputError, match=message):
        KMeans(2, callback=events.append, **limits).fit(column(0, 1, 2, 3, 4, 50))
    assert not events


@pytest.mark.parametrize("init", ["auto", "random", "furthest", "k-means||", "bisecting", [[20]]])
def test_a_fixed_centre(init):
    model = KMeans(2, fixed_centers=[[-1]], init=init, random_state=0).fit(column(0, 2, 10, 12))
    assert (model.cluster_centers_.ravel().tolist(), model.inertia_) == ([-1, 11], 12)


def test_fixed_centres_survive_refinement_even_without_rows():
    rows, fixed = reference.blobs(2000, 2, 12), [[900.0, 0.1], [0.3, 0.7]]
    model = KMeans(10, fixed_centers=fixed, refine="thorough", random_state=0).fit(rows)
    assert model.cluster_centers_[:2].tolist() == fixed and model.n_clusters_ == 10
    np.testing.assert_array_equal(model.labels_, reference.nearest(rows, model.cluster_centers_))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_stream_reaches_the_centres_of_a_whole_fit(metric):
    rows, model = reference.blobs(3000, 6, 5, spread=30), KMeans(5, metric=metric, random_state=0)
    for batch in np.split(rows, [500, 501, 1200]):
        model.partial_fit(batch)
    whole = KMeans(5, metric=metric, random_state=0).fit(rows)
    np.testing.assert_allclose(model.cluster_centers_, whole.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, model.predict(rows[1200:]))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_stream_keeps_its_numbers_and_adds_the_clusters_it_lacked():
    model = KMeans(3).partial_fit(column(5, 5, 9)).partial_fit(column(5))
    assert model.n_clusters_ == 2
    model.partial_fit(column(-20, 11))
    assert model.cluster_centers_.ravel().tolist() == [5, 10, -20]


def test_a_zero_row_survives_the_parking_of_cluster_0():
    for seed in range(60):
        random = np.random.default_rng(seed)
        rows = (
            random.normal(size=(6, 3))[random.integers(6, size=60)]
            + random.normal(size=(60, 3)) / 100
        )
        rows[0] = 0
        assert (
            KMeans(10, metric="cosine", refine="thorough", random_state=seed).fit(rows).labels_[0]
            == 0
        )


def test_a_cluster_that_the_limits_keep_empty_does_not_stall_the_fit():
    model = KMeans(3, min_size=[3, 3, 0], random_state=0).fit(reference.blobs(6, 2, 6))
    assert model.metrics_.size.tolist() == [3, 3, 0] and model.n_iter_ < 10
