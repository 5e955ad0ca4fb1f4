"""The contract of the assign pass, on every path."""

import math

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st

from seedbed import InputError
from seedbed.core.threads import Threads
from seedbed.engine.runners.memory import in_memory
from seedbed.kernels.screen import FLOATS

KINDS = ["blobs", "grid", "offset", "outliers", "tiny", "huge", "far clumps", "repeats", "wild"]


def awkward_rows(random, kind, height, width):
    rows = reference.blobs(height, width, 7, random.integers(1000))
    if kind == "grid":
        return random.integers(0, 3, (height, width)).astype(float)
    if kind in ("outliers", "wild"):
        rows[random.integers(height, size=3)] *= 1e9 if kind == "outliers" else 1e30
    if kind == "far clumps":
        rows += 1e6 * random.integers(0, 3, (height, 1))
    if kind == "repeats":
        rows = rows[random.integers(min(5, height), size=height)]
    return {"offset": rows + 1e7, "tiny": rows * 1e-28, "huge": rows * 1e27}.get(kind, rows)


def assert_nearest(open_engine, rows, centers, labels):
    squares = reference.squares(rows, centers)
    if "sparse" not in open_engine.path and rows.shape[1] <= 128:
        np.testing.assert_array_equal(labels, squares.argmin(axis=1))
    else:  # another order of addition may round a tie the other way
        assert (squares[np.arange(len(rows)), labels] <= squares.min(axis=1) * (1 + 1e-14)).all()


@settings(max_examples=120)
@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from(KINDS),
    height=st.sampled_from([1, 5, 31, 33, 200, 700, 2500]),
    width=st.sampled_from([1, 2, 3, 5, 8, 15, 16, 17, 35, 64, 130, 250]),
    k=st.sampled_from([1, 2, 7, 9, 17, 40, 90]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_labels_are_exact_at_every_pass(open_engine, seed, kind, height, width, k, dtype):
    random = np.random.default_rng(seed)
    rows = awkward_rows(random, kind, height if width < 100 else min(height, 700), width).astype(
        dtype
    )
    engine, centers = open_engine(rows), rows[random.integers(len(rows), size=k)].astype(float)
    assignment = engine.start_assignment(k)
    for step in range(7):
        sums = assignment.assign(centers)
        assert_nearest(open_engine, rows, centers, assignment.labels())
        assert sums.inertia == pytest.approx(reference.sse(rows, centers), rel=1e-6, abs=0)
        sums.move_to_means(centers, np.ones(k, bool))
        victim = random.integers(k)
        if step == 2:
            centers[victim] = rows[random.integers(len(rows))]
        elif step == 3 and k > 1:
            centers[victim] = np.inf if seed % 2 else centers[victim - 1]
        elif step == 4:
            order = random.permutation(k)
            assignment.renumber(order)
            centers = centers[order]
        elif step == 5:
            centers[np.isinf(centers[:, 0])] = rows[0]
            assignment.transfer(np.array([0]), np.array([assignment.labels()[-1]]))
    assignment.assign(centers)
    np.testing.assert_array_equal(engine.nearest(centers), assignment.labels())


def test_rows_within_rounding_of_a_boundary(open_engine):
    random = np.random.default_rng(0)
    centers = random.standard_normal((20, 40))
    left, right = centers[random.integers(20, size=(2, 3000))]
    nudge = 10.0 ** random.uniform(-13, -1, (3000, 1)) * random.choice([-1, 1], (3000, 1))
    rows = (left + right) / 2 + nudge * (left - right)
    np.testing.assert_array_equal(
        open_engine(rows).nearest(centers), reference.nearest(rows, centers)
    )


def test_exact_ties_go_to_the_lowest_number(open_engine):
    centers = np.vstack([np.eye(40), -np.eye(40)])[np.random.default_rng(0).permutation(80)]
    assert not open_engine(np.zeros((100, 40))).nearest(centers).any()


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64", "bool", ">f8"])
def test_every_dtype_is_read_as_float64_would_be(open_engine, dtype):
    rows = np.random.default_rng(0).uniform(-200 * ("f" in dtype), 200, (500, 27)).astype(int) / 3
    rows[::7] *= 1e-7  # subnormal as float16
    rows = rows.astype(dtype)
    engine, centers = open_engine(rows), rows[:11].astype(float)
    np.testing.assert_array_equal(engine.take(np.arange(500)), rows.astype(float))
    assert_nearest(open_engine, rows, centers, engine.nearest(centers))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN|infinity"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_named(open_engine, dtype, value, name):
    rows = reference.blobs(3000, 30, 5).astype(dtype)
    centers, rows[2718, 28] = rows[:20].astype(float), value
    with pytest.raises(InputError, match=f"({name}) at row 2718, column 28"):
        open_engine(rows).nearest(centers)


def test_a_passing_outlier_leaves_no_trace_in_the_sums(open_engine):
    rows = np.random.default_rng(0).random((300, 3))
    rows[7] = 1e14
    assignment, centers = open_engine(rows).start_assignment(2), np.array([[0.0] * 3, [-5.0] * 3])
    assignment.assign(centers)
    centers[1] = 1e14
    assignment.assign(centers).move_to_means(centers, np.ones(2, bool))
    exact = [math.fsum(values) / 299 for values in np.delete(rows, 7, axis=0).T]
    np.testing.assert_allclose(centers[0], exact, rtol=3e-16)


def test_weighted_figures(open_engine):
    rows, weights = reference.blobs(900, 12, 4), np.random.default_rng(1).integers(0, 4, 900) / 3
    centers = rows[:6].copy()
    assignment = open_engine(rows, weights).start_assignment(6)
    sums, squares = assignment.assign(centers), reference.squares(rows, centers)
    labels, (near, far) = squares.argmin(axis=1), np.sort(squares, axis=1)[:, :2].T
    sizes, totals, errors = assignment.describe()
    np.testing.assert_array_equal(sizes, np.bincount(labels))
    np.testing.assert_allclose(totals, np.bincount(labels, weights))
    np.testing.assert_allclose(errors, np.bincount(labels, weights * near))
    costs = np.bincount(labels, weights * (far - near))
    np.testing.assert_allclose(assignment.removal_costs(), costs, atol=0.05 * costs.max())
    furthest = np.argsort(-near * (weights > 0), kind="stable")[:5]
    np.testing.assert_array_equal(assignment.furthest(5)[0].rows, furthest)
    members = assignment.members(np.arange(6), np.full(6, 1 - 2**-53))
    assert (labels[members] == np.arange(6)).all() and weights[members].all()
    sums.move_to_means(centers, np.ones(6, bool))
    np.testing.assert_allclose(centers, reference.lloyd(rows, rows[:6], 1, weights)[0])


@pytest.mark.parametrize("k", [1, 9, 70])
def test_all_distances(open_engine, k):
    rows = reference.blobs(333, 21, 4) + 1e6
    found = open_engine(rows).distances(rows[:k].copy(), np.dtype(float))
    np.testing.assert_allclose(found, np.sqrt(reference.squares(rows, rows[:k])), rtol=1e-14)


def iterate(rows, k, iterations):
    assignment = in_memory(rows, threads=Threads(2)).start_assignment(k)
    centers, screened = rows[:k].astype(float), [0]
    for _ in range(iterations):
        assignment.assign(centers).move_to_means(centers, np.ones(k, bool))
        screened.append(assignment._search.pairs_screened)
    return assignment._search, np.diff(screened) / (len(rows) * k)


@pytest.mark.parametrize("width", [2, 64])
def test_bounds_skip_most_distances_once_centres_slow_down(width):
    _, shares = iterate(reference.blobs(20_000, width, 100, spread=20), 128, 25)
    assert shares[0] == 1 and shares[-5:].mean() < 0.25


def test_noise_goes_back_to_plain_tiles():
    _, shares = iterate(np.random.default_rng(0).standard_normal((8000, 200)), 64, 3)
    assert (shares == 1).all()


def test_integers_are_given_up_when_they_leave_too_much_in_doubt():
    rows = np.random.default_rng(0).standard_normal((20_000, 40))
    rows[:, 0] += 1e5 * (np.arange(20_000) % 2)
    search, _ = iterate(rows, 64, 2)
    assert search._form.screen.form == FLOATS and search.rechecks < 3 * len(rows)
