import itertools

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import column
from sklearn import cluster

from seedbed import KMeans


def test_the_default_finds_all_blobs_of_a_grid_on_every_seed():
    grid = 6.0 * np.indices((5, 5)).reshape(2, -1).T
    rows = np.repeat(grid, 20, axis=0) + np.random.default_rng(0).standard_normal((500, 2))
    for seed in range(20):
        centers = KMeans(25, random_state=seed).fit(rows).cluster_centers_
        assert len(set(reference.nearest(centers, grid))) == 25


@pytest.mark.parametrize("width", [1, 2])
def test_a_few_far_rows_get_their_own_centre(width):
    rows = np.vstack(
        [np.random.default_rng(0).uniform(-1, 1, (20_000, width)), np.full((5, width), 1000)]
    )
    for seed in range(20):
        centers = KMeans(2, random_state=seed).fit(rows).cluster_centers_
        np.testing.assert_allclose(centers[:, 0], [0, 1000], atol=0.02)


@pytest.mark.parametrize("refine", ["quick", "thorough"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_refining_improves_on_lloyd(refine, metric):
    rows, weights = reference.blobs(1500, 4, 30, spread=3), np.arange(1500) % 3
    for seed in range(4):
        options = {"init": "random", "n_init": 1, "metric": metric, "random_state": seed}
        plain, better = (
            KMeans(30, refine=how, **options).fit(rows, sample_weight=weights)
            for how in ("off", refine)
        )
        assert better.inertia_ < 0.99 * plain.inertia_
        np.testing.assert_array_equal(better.labels_, better.predict(rows))


def test_single_row_moves_escape_a_fixed_point_of_lloyds():
    # The middle row is nearest to its own centre, yet the error falls if it leaves.
    rows = np.column_stack([[0, 2, 3.1], np.zeros(3)])
    start = [[1, 0], [3.1, 0]]
    assert KMeans(2, init=start).fit(rows).inertia_ == 2
    assert KMeans(2, init=start, refine="quick").fit(rows).inertia_ == pytest.approx(0.605)


def test_the_default_beats_scikit_learns_best_of_ten():
    rows = reference.blobs(3000, 3, 60, spread=6)
    theirs = cluster.KMeans(50, n_init=10, random_state=0).fit(rows).inertia_
    assert KMeans(50, random_state=0).fit(rows).inertia_ < theirs


def least_error(values, weights, k):
    """The textbook dynamic programme, in n^2 k steps."""
    order = np.argsort(values)
    values, weights, count = values[order], weights[order], len(values)
    errors = np.full((count + 1, count + 1), np.inf)
    for begin, end in itertools.combinations(range(count + 1), 2):
        run, mass = values[begin:end] - values[begin], weights[begin:end]
        errors[begin, end] = mass @ (run - np.average(run, weights=mass)) ** 2
    best = errors[0]
    for _ in range(k - 1):
        best = (best[:, None] + errors).min(axis=0)
    return best[-1]


@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    k=st.integers(1, 20),
    kind=st.sampled_from(["even", "skewed", "far"]),
)
def test_one_column_is_solved_exactly(seed, k, kind):
    random = np.random.default_rng(seed)
    values, weights = np.arange(24.0), np.ones(24)
    if kind != "even":
        values, weights = random.lognormal(0, 2, 24), random.uniform(0.1, 5, 24)
        values += 1e9 * random.integers(0, 3, 24) * (kind == "far")
    model = KMeans(k).fit(column(*values), sample_weight=weights)
    assert model.inertia_ == pytest.approx(least_error(values, weights, k), rel=1e-6)


@pytest.mark.parametrize(
    ("name", "k", "known"),
    [("s4", 15, 1.570557e13), ("a3", 50, 2.893750e10), ("skin", 25, 1.0228e8)],
)
def test_thorough_reaches_the_best_known_error(data_file, name, k, known):
    rows = np.load(data_file(f"{name}.npz"))["X"]
    errors = [
        KMeans(k, refine="thorough", random_state=seed).fit(rows).inertia_ for seed in range(10)
    ]
    assert np.mean(errors) < known * 1.0005


def test_many_rows_are_searched_on_a_sample_that_keeps_rare_groups():
    grid = 8.0 * np.indices((3, 3)).reshape(2, -1).T
    rows = np.repeat(grid, 35_000, axis=0) + np.random.default_rng(0).standard_normal((315_000, 2))
    rows, stages = np.vstack([rows, np.full((3, 2), 2000)]), set()
    model = KMeans(10, random_state=0, callback=lambda event: stages.add(event.stage)).fit(rows)
    assert "sample refine" in stages
    assert len(set(reference.nearest(model.cluster_centers_, [*grid, rows[-1]]))) == 10
    assert model.inertia_ == pytest.approx(reference.sse(rows, model.cluster_centers_))
    again = KMeans(10, random_state=0, n_jobs=1).fit(rows)
    np.testing.assert_array_equal(again.cluster_centers_, model.cluster_centers_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("offset", "astray"), [(0, 0), (300, 0), (1e9, 0), (0, 1e7)])
def test_the_total_sum_of_squares_keeps_its_digits(offset, astray, metric):
    rows, weights = (
        reference.blobs(40_000, 3, 5) + offset * (metric != "cosine"),
        np.arange(40_000) % 3,
    )
    found = KMeans.from_centers(rows[:6] + astray, metric=metric).evaluate(rows, weights).totss
    if metric == "cosine":
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    center = rows[0] + np.average(rows - rows[0], axis=0, weights=weights)
    center /= np.linalg.norm(center) if metric == "cosine" else 1
    assert found == pytest.approx(weights @ ((rows - center) ** 2).sum(axis=1), rel=1e-11)
