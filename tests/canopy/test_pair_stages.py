import itertools
from collections import Counter
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import rapidfuzz
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import DBSCAN
from sklearn.exceptions import ConvergenceWarning

from seedbed import Canopy, CanopyAgglomerative, CanopyDBSCAN, InputError
from seedbed.canopy.custom import EDIT_DISTANCES

LINKAGES = ["average", "complete", "single"]
SCIPY_NAMES = {"manhattan": "cityblock"}


def blobs(seed, height=200, width=2):
    random = np.random.default_rng(seed)
    centers = random.normal(size=(6, width)) * 4
    return centers[random.integers(0, 6, height)] + random.normal(size=(height, width))


def in_order(labels):
    return pd.factorize(labels)[0].tolist()


@settings(max_examples=120)
@given(
    seed=st.integers(0, 10**6),
    width=st.sampled_from([2, 3, 12]),
    linkage=st.sampled_from(LINKAGES),
    metric=st.sampled_from(["euclidean", "manhattan", "cosine"]),
    layout=st.sampled_from([np.asarray, sparse.csr_array]),
    count=st.sampled_from([1, 2, 6, 40, 150]),
    repeats=st.booleans(),
    by_table=st.booleans(),
)
def test_linkage_is_scipys(seed, width, linkage, metric, layout, count, repeats, by_table):
    X = blobs(seed, width=width)
    if repeats:
        X[:30] = X[np.arange(30) % 4 + 30]
    tree = hierarchy.linkage(pdist(X, SCIPY_NAMES.get(metric, metric)), linkage)
    made = len(X) - count
    cut = tree[made - 1 : made + 1, 2].mean() * 1.0000001
    expected = in_order(hierarchy.fcluster(tree, cut, "distance"))
    for limit in {"n_clusters": count}, {"distance_threshold": cut}:
        with mock.patch("seedbed.canopy.linkage._LEAST_CYCLES", 1e9 * by_table):
            model = CanopyAgglomerative(**limit, linkage=linkage, metric=metric).fit(layout(X))
        assert model.labels_.tolist() == expected
        assert hierarchy.is_valid_linkage(model.linkage_matrix_)
        np.testing.assert_allclose(model.linkage_matrix_[:made, 2], tree[:made, 2], atol=1e-9)
        assert in_order(hierarchy.fcluster(model.linkage_matrix_, cut, "distance")) == expected
        if not repeats:
            assert (model.linkage_matrix_[:made, [0, 1, 3]] == tree[:made, [0, 1, 3]]).all()


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    linkage=st.sampled_from(LINKAGES),
    members=st.sampled_from(["remaining", "all"]),
    cut=st.sampled_from([0.5, 1.5, 3.0]),
)
def test_a_wide_enough_canopy_is_exact_and_measures_each_pair_once(seed, linkage, members, cut):
    X, calls = blobs(seed, 90), Counter()

    def expensive(a, b):
        calls[frozenset((a[0], b[0]))] += 1
        return np.hypot(*(a - b))

    canopy = Canopy(cut + 0.5, 0.5, members=members, random_state=seed)
    model = CanopyAgglomerative(
        distance_threshold=cut, linkage=linkage, metric=expensive, canopy=canopy
    ).fit(X)
    tree = hierarchy.linkage(X, linkage)
    assert model.labels_.tolist() == in_order(hierarchy.fcluster(tree, cut, "distance"))
    assert model.n_distances_ == calls.total() == len(calls) < 90 * 89 / 2


@pytest.mark.parametrize("linkage", ["average", "complete"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_finishing_from_a_table_gives_the_same_tree(linkage, metric, monkeypatch):
    monkeypatch.setattr("seedbed.canopy.linkage._PATIENCE", 0)
    monkeypatch.setattr("seedbed.canopy.table._CELLS_AT_ONCE", 7000)
    X = blobs(0, 900, 20)
    X[:30] = X[np.arange(30) % 4 + 30]
    tree = hierarchy.linkage(pdist(X, SCIPY_NAMES.get(metric, metric)), linkage)
    model = CanopyAgglomerative(9, linkage=linkage, metric=metric).fit(X)
    np.testing.assert_allclose(model.linkage_matrix_[:, 2], tree[:, 2], atol=1e-9)
    assert model.labels_.tolist() == in_order(hierarchy.fcluster(tree, 9, "maxclust"))


@pytest.mark.parametrize("linkage", LINKAGES)
def test_ties_leave_the_number_of_clusters_asked_for(linkage):
    grid = np.argwhere(np.ones((12, 12)))
    for count in (1, 7, 100, 143, 144):
        model = CanopyAgglomerative(count, linkage=linkage).fit(grid)
        assert len(set(model.labels_)) == model.n_clusters_ == count
    assert CanopyAgglomerative(distance_threshold=1, linkage=linkage).fit(grid).n_clusters_ == 144


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_single_linkage_crosses_wide_gaps_without_listing_the_pairs(metric):
    X = blobs(0, 4000, 3) + np.random.default_rng(0).normal(size=(4, 3)).repeat(1000, axis=0) * 900
    model = CanopyAgglomerative(1, linkage="single", metric=metric).fit(X)
    tree = hierarchy.linkage(pdist(X, metric), "single")
    np.testing.assert_allclose(model.linkage_matrix_[:, 2], tree[:, 2], atol=1e-12)
    assert model.n_distances_ < 4000**2 / 8


def test_many_copies_make_no_pairs():
    X = np.repeat([[0.0], [1.0], [9.0]], 30_000, axis=0)
    model = CanopyAgglomerative(2).fit(X)
    assert np.bincount(model.labels_).tolist() == [60_000, 30_000]
    assert model.n_distances_ < 20
    assert np.bincount(CanopyDBSCAN(1.0).fit_predict(X)).tolist() == [60_000, 30_000]


@pytest.mark.parametrize("linkage", LINKAGES)
def test_it_says_when_canopies_cannot_reach_the_count(linkage):
    model = CanopyAgglomerative(1, linkage=linkage, canopy=Canopy(3, 2))
    with pytest.warns(ConvergenceWarning, match="leave 2 clusters"):
        assert model.fit_predict(np.c_[[0, 1, 50, 51]]).tolist() == [0, 0, 1, 1]


def test_sources_stay_apart():
    X, sources = blobs(0, 80), np.arange(80) % 3
    distances = squareform(pdist(X))
    distances[sources[:, None] == sources] = 1e9
    tree = hierarchy.linkage(squareform(distances, checks=False), "average")
    labels = CanopyAgglomerative(distance_threshold=3).fit_predict(X, sources=sources)
    assert labels.tolist() == in_order(hierarchy.fcluster(tree, 3, "distance"))


def test_edit_distances_and_a_membership_made_elsewhere():
    names = ["jonathan smith", "jonathon smith", "maria garcia", "marie garcia", "", ""]
    model = CanopyAgglomerative(distance_threshold=2, metric="levenshtein")
    assert model.fit_predict(names).tolist() == [0, 0, 1, 1, 2, 3]
    assert model.n_distances_ == 2
    blocks = sparse.csr_array(np.c_[[1, 1, 0, 0, 1, 1]])
    assert model.set_params(canopy=blocks).fit_predict(names).tolist() == [0, 0, 1, 2, 3, 4]
    labels = CanopyDBSCAN(0.1, min_samples=2, metric="jaro_winkler").fit_predict(names)
    assert labels.tolist() == [0, 0, 1, 1, -1, -1]


def test_too_many_pairs_are_refused():
    with pytest.raises(InputError, match="pairs in memory"):
        CanopyAgglomerative(2, canopy=Canopy(99, 99), memory_limit=1e5).fit(blobs(0))


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    width=st.sampled_from([1, 2, 5, 30]),
    metric=st.sampled_from(["euclidean", "manhattan", "cosine"]),
    layout=st.sampled_from([np.asarray, sparse.csr_array]),
    min_samples=st.sampled_from([1, 4, 12]),
    weighted=st.booleans(),
    own_canopy=st.booleans(),
)
def test_dbscan_is_scikit_learns(seed, width, metric, layout, min_samples, weighted, own_canopy):
    X = blobs(seed, 400, width + (metric == "cosine"))
    X[:40] = X[np.arange(40) % 9 + 40]
    weights = np.random.default_rng(seed).integers(0, 4, 400) if weighted else None
    eps = np.quantile(pdist(X, SCIPY_NAMES.get(metric, metric)), 0.02) * 1.000001
    canopy = Canopy(2.1 * eps, eps, metric=metric) if own_canopy and metric != "cosine" else None
    ours = CanopyDBSCAN(eps, min_samples=min_samples, metric=metric, canopy=canopy)
    theirs = DBSCAN(eps, min_samples=min_samples, metric=metric).fit(X, sample_weight=weights)
    assert (ours.fit_predict(layout(X), sample_weight=weights) == theirs.labels_).all()
    assert ours.core_sample_indices_.tolist() == theirs.core_sample_indices_.tolist()


def test_rows_exactly_eps_apart_are_neighbours():
    assert CanopyDBSCAN(5, min_samples=2).fit_predict([[0, 0], [3, 4], [9, 9]]).tolist() == [
        0,
        0,
        -1,
    ]


@pytest.mark.parametrize("metric", ["levenshtein", "damerau_levenshtein", "osa", "indel"])
def test_counted_edits_are_exact_without_a_canopy(metric):
    random = np.random.default_rng(0)
    words = ["".join(random.choice([*"abcdéA*"], random.integers(2, 7))) for _ in range(300)]
    module = getattr(rapidfuzz.distance, EDIT_DISTANCES[metric][0])
    distances = rapidfuzz.process.cdist(words, words, scorer=module.distance).astype(float)
    model = CanopyDBSCAN(1, min_samples=3, metric=metric).fit(words)
    expected = DBSCAN(1, min_samples=3, metric="precomputed").fit_predict(distances)
    assert model.labels_.tolist() == expected.tolist()
    assert model.n_distances_ < distances.size / 8
    for linkage, combine in ("single", np.min), ("complete", np.max), ("average", np.mean):
        model = CanopyAgglomerative(distance_threshold=2.5, linkage=linkage, metric=metric)
        # Ties allow many trees, so check that each merge is right and that none is left.
        groups = dict(enumerate([row] for row in range(300)))
        for step, (a, b, height, _) in enumerate(model.fit(words).linkage_matrix_):
            if height < 2.5:
                one, other = groups.pop(a), groups.pop(b)
                assert combine(distances[np.ix_(one, other)]) == pytest.approx(height)
                groups[300 + step] = one + other
        for one, other in itertools.combinations(groups.values(), 2):
            assert combine(distances[np.ix_(one, other)]) >= 2.5
