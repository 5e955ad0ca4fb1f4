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


@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    height=st.sampled_from([40, 2600]),
    width=st.sampled_from([2, 17]),
    scale=st.sampled_from([1, 1e-25, 1e20]),
    trials=st.sampled_from([1, 2, 7]),
    weighted=st.booleans(),
)
def test_a_pool_takes_the_turns_that_the_seeding_would(
    open_engine, seed, height, width, scale, trials, weighted
):
    if "parts" in open_engine.path:
        pytest.skip("pools over parts leave their turns to the seeding")
    random = np.random.default_rng(seed)
    rows = reference.blobs(height, width, 6, seed).astype(np.float32) * np.float32(scale)
    rows[1::2] = rows[::2] * np.float32(1 + 2e-7)  # gains too close for float32 to rank
    weights = random.integers(1, 4, height) / 2 if weighted else np.ones(height)
    cover = open_engine(rows, weights if weighted else None).start_cover(12)
    rows = rows.astype(float)
    cover.add(rows[:1])
    drawn = np.repeat(random.choice(np.arange(2, height, 2), 15, False), 2) + np.arange(30) % 2
    near, to_drawn = reference.squares(rows, rows[:1])[:, 0], reference.squares(rows, rows[drawn])
    hurdles, unused = random.random(30) * near[drawn], 0
    winners = cover.survey(rows[drawn]).take_turns(drawn, hurdles, trials, 5)
    for winner in winners:
        accepted = unused + np.flatnonzero((near[drawn] > hurdles)[unused:])[:trials]
        gains = weights @ np.maximum(near[:, None] - to_drawn, 0)
        assert winner in accepted and gains[winner] >= gains[accepted].max() * (1 - 1e-11)
        near, unused = np.minimum(near, to_drawn[:, winner]), accepted[-1] + 1
    assert len(winners) == 5 or (near[drawn] > hurdles)[unused:].sum() < trials
    np.testing.assert_allclose(
        cover.squares_of(np.arange(height)), near, rtol=1e-11, atol=1e-22 * scale**2
    )


@pytest.mark.parametrize("count", [1, 7, 300])
@pytest.mark.parametrize("distinct", [3, 40, 30_000])
def test_the_furthest_rows_come_in_order_with_ties_by_row(open_engine, count, distinct):
    values = np.random.default_rng(0).integers(distinct, size=20_011).astype(float)
    cover = open_engine(values[:, None]).start_cover(2)
    cover.add(np.zeros((1, 1)))
    assert (
        cover.furthest(count).rows.tolist() == np.argsort(-values, kind="stable")[:count].tolist()
    )
