import collections
import itertools
import sys

import numpy as np
import pytest
import reference
from reference import column
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from seedbed import KMeans, initial_centers
from seedbed.engine.shards import cover
from seedbed.kmeans import seeding

VALUES, WEIGHTS = np.array([0.0, 1, 3, 7, 12, 20]), np.array([1.0, 3, 1, 0, 2, 0.5])


def next_chances(init, trials, chosen):
    """The exact law of the next row, by enumeration."""
    if init == "random" or not chosen:
        masses = WEIGHTS * [row not in chosen for row in range(6)]
        return masses / masses.sum()
    near = ((VALUES[:, None] - VALUES[list(chosen)]) ** 2).min(axis=1)
    if init == "furthest":
        return np.eye(6)[(near * (WEIGHTS > 0)).argmax()]
    draw, chances = WEIGHTS * near / (WEIGHTS @ near), np.zeros(6)
    costs = [WEIGHTS @ np.minimum(near, (VALUES - value) ** 2) for value in VALUES]
    for drawn in itertools.product(range(6), repeat=trials):
        chances[min(drawn, key=costs.__getitem__)] += draw[list(drawn)].prod()
    return chances


@pytest.mark.parametrize(
    ("init", "trials"), [("random", 1), ("furthest", 1), ("k-means++", 1), ("k-means++", 2)]
)
def test_draws_follow_the_exact_law(init, trials, monkeypatch):
    # Large pools from the start, so that stale candidates and rejections do most of the work.
    monkeypatch.setattr(sys.modules[seeding.plus_plus.__module__], "_pool_size", lambda *_: 16)
    law = {(): 1.0}
    for _ in range(3):
        law = {
            (*chosen, row): before * chance
            for chosen, before in law.items()
            for row, chance in enumerate(next_chances(init, trials, chosen))
            if chance
        }
    options = {"init": init, "n_local_trials": trials, "sample_weight": WEIGHTS}
    draws = (
        initial_centers(VALUES[:, None], 3, random_state=seed, **options) for seed in range(6000)
    )
    seen = collections.Counter(tuple(VALUES.searchsorted(drawn[:, 0]).tolist()) for drawn in draws)
    assert seen.keys() <= law.keys()
    observed, expected = np.array([(seen[key], 6000 * chance) for key, chance in law.items()]).T
    common = expected > 5
    cells = [np.append(each[common], each[~common].sum() + 1) for each in (observed, expected)]
    assert stats.chisquare(*cells).pvalue > 1e-3


@pytest.mark.parametrize(
    "rows", [reference.blobs(5000, 30, 9), np.indices((30, 30)).reshape(2, -1).T]
)
def test_furthest_always_takes_the_furthest_row(rows):
    centers = initial_centers(rows, 60, init="furthest", random_state=0)
    near = np.minimum.accumulate(reference.squares(rows, centers), axis=1)
    np.testing.assert_array_equal(centers[1:], rows[near.argmax(axis=0)[:-1]])


def test_plus_plus_needs_far_fewer_than_k_passes(monkeypatch):
    surveys, original = [], cover.CpuCover.survey
    monkeypatch.setattr(
        cover.CpuCover, "survey", lambda *given: surveys.append(1) or original(*given)
    )
    centers = initial_centers(reference.blobs(20_000, 10, 50, spread=1), 500, random_state=0)
    assert len(np.unique(centers, axis=0)) == 500 and len(surveys) < 40


@pytest.mark.parametrize("height", [2000, 40_000])
@pytest.mark.parametrize("init", ["k-means++", "k-means||", "bisecting", "furthest"])
def test_careful_seedings_find_every_far_blob(init, height):
    rows = np.vstack([reference.blobs(height, 5, 20, spread=200), np.full((2, 5), 1e5)])
    assert reference.sse(rows, initial_centers(rows, 21, init=init, random_state=0)) < 20 * height


@pytest.mark.parametrize("init", ["random", "furthest", "k-means++", "k-means||", "bisecting"])
def test_a_named_seeding_is_exactly_that_then_lloyd(init):
    rows = reference.blobs(900, 3, 10, spread=2)
    start = initial_centers(rows, 7, init=init, random_state=5)
    model = KMeans(7, init=init, n_init=1, tol=0, random_state=5).fit(rows)
    expected = sorted(reference.lloyd(rows, start, 200)[0].tolist())
    np.testing.assert_allclose(model.cluster_centers_, expected)


def test_auto_bisects_only_when_a_pass_is_costly(monkeypatch):
    rows = reference.blobs(3000, 2, 10)
    for cost, init in ((np.inf, "k-means++"), (0, "bisecting")):
        monkeypatch.setattr(seeding, "_COSTLY_PASS", cost)
        auto, named = (
            initial_centers(rows, 1100, init=name, random_state=0) for name in ("auto", init)
        )
        np.testing.assert_array_equal(auto, named)


def test_a_callable_gets_the_rows_k_and_a_random_state():
    def last_rows(rows, k, random_state):
        assert isinstance(random_state, np.random.RandomState)
        return rows[-k:]

    assert initial_centers(column(1, 5, 9), 2, init=last_rows).tolist() == [[5], [9]]
    assert KMeans(2, init=last_rows).fit(column(1, 2, 9)).cluster_centers_.tolist() == [[1.5], [9]]


def test_running_out_of_distinct_rows_is_said():
    with pytest.warns(ConvergenceWarning, match="only 2 rows differ"):
        assert set(initial_centers(column(2, 2, 7), 3).ravel()) == {2, 7}


@pytest.mark.parametrize(("k", "published"), [(10, 6151.2), (25, 2064.9), (50, 1133.7)])
def test_textbook_plus_plus_reproduces_the_published_cloud_means(data_file, k, published):
    rows = np.load(data_file("cloud.npz"))["X"]
    fits = (
        KMeans(k, init="k-means++", n_local_trials=1, tol=0, random_state=seed)
        for seed in range(100)
    )
    mean = np.mean([model.fit(rows).inertia_ for model in fits]) / len(rows)
    assert mean == pytest.approx(published, rel=0.06)


def test_bisecting_seldom_cuts_a_lone_blob_while_others_wait():
    rows = np.vstack([reference.blobs(2000, 5, 20, spread=200), np.full((2, 5), 1e5)])
    starts = (initial_centers(rows, 21, init="bisecting", random_state=seed) for seed in range(24))
    assert sum(reference.sse(rows, centers) > 20 * len(rows) for centers in starts) <= 2
