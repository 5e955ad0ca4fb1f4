"""The contract of the passes behind the seedings, on every path."""

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    height=st.sampled_from([40, 700, 2600]),
    width=st.sampled_from([1, 3, 17, 70]),
    offset=st.sampled_from([0, 1e5]),
    outlier=st.sampled_from([1, 1e25]),
)
def test_trials_and_adoptions_are_exact(open_engine, seed, height, width, offset, outlier):
    random = np.random.default_rng(seed)
    rows, weights = (
        reference.blobs(height, width, 6, seed) + offset,
        random.integers(0, 3, height) / 2,
    )
    rows[3] *= outlier
    cover, chosen = open_engine(rows, weights).start_cover(12), [*rows[:2]]
    cover.add(rows[:1])
    cover.add(rows[1:2])
    for size in (40, 5):  # the first pool overflows its lists
        points = rows[random.integers(height, size=size)]
        pool, to_points = cover.survey(points), reference.squares(rows, points)
        for _ in range(4):
            near, trials = reference.squares(rows, chosen).min(axis=1), random.permutation(size)[:4]
            gains = weights @ np.maximum(near[:, None] - to_points, 0)
            winner = pool.best_of(trials)
            assert gains[winner] >= gains[trials].max() * (1 - 1e-9)
            pool.adopt(winner)
            chosen.append(points[winner])
    squares = reference.squares(rows, chosen)
    np.testing.assert_allclose(cover.squares_of(np.arange(height)), squares.min(axis=1), rtol=1e-11)
    if outlier == 1:
        owned = np.bincount(squares.argmin(axis=1), weights, len(chosen))
        np.testing.assert_allclose(cover.weights_owned(), owned)


def test_draws_invert_the_running_cost(open_engine):
    random = np.random.default_rng(0)
    rows, weights = reference.blobs(1500, 3, 4), random.integers(0, 3, 1500).astype(float)
    cover, shares = open_engine(rows, weights).start_cover(2), random.random(200)
    cover.add(rows[:1])
    running = np.cumsum(weights * reference.squares(rows, rows[:1])[:, 0])
    np.testing.assert_array_equal(
        cover.draw(shares), np.searchsorted(running, shares * running[-1])
    )


@pytest.mark.parametrize("height", [4, 256, 1000])
def test_extreme_draws_land_on_rows_with_weight(open_engine, height):
    rows, weights = np.arange(height, dtype=float)[:, None], np.full(height, 0.1)
    weights[0] = weights[height // 2 + 1 :] = 0
    engine, extremes = open_engine(rows, weights), np.array([0, np.nextafter(1, 0)])
    cover = engine.start_cover(2)
    cover.add(rows[:1])
    assert engine.draw(extremes).tolist() == cover.draw(extremes).tolist() == [1, height // 2]
