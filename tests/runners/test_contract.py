"""What every runner does."""

import dask
import dask.array as da
import numpy as np
import pytest
import visits
from numpy.testing import assert_allclose, assert_array_equal
from parted import Chunks
from visits import Tally

from seedbed import InputError
from seedbed.core.threads import Threads
from seedbed.estimators.parted import runner_for

X = np.random.default_rng(0).normal(size=(50, 3))
SPANS = [(first, min(8, 50 - first)) for first in range(0, 50, 8)]


@pytest.fixture(params=["disk", "synchronous", "threads", "threads, too large", "cluster"])
def runner(request, unjoined):
    if request.param == "disk":
        return runner_for(Chunks.of(X, 8), Threads(2), None)
    if request.param == "cluster":
        scheduler = request.getfixturevalue("client")
    else:
        scheduler = request.param.split(",")[0]
    with dask.config.set(scheduler=scheduler):
        limit = 100 if "large" in request.param else None
        return runner_for(da.from_array(X, (8, 2)), Threads(2), limit)


def test_parts_come_in_row_order(runner):
    assert list(runner.ask(visits.span)) == SPANS
    assert runner.heights.tolist() == [height for _, height in SPANS]
    assert (runner.sample.shape, runner.sample.dtype) == ((0, 3), X.dtype)
    assert_array_equal(np.concatenate(list(runner.ask(visits.rows))), X)
    assert "17" in runner.place(17)


def test_chosen_parts_get_their_own_arguments(runner):
    answers = runner.ask(visits.span, "all", each={4: ("b",), np.int64(1): ("a",)})
    assert list(answers) == [(8, 8, "all", "a"), (32, 8, "all", "b")]
    assert list(runner.ask(visits.span, each={})) == []


def test_answers_add_up(runner):
    count, sums, whole, firsts = runner.add_up(visits.sums, 2.0)
    assert (count, whole.tolist(), whole.dtype) == (50, [7, 7], np.int64)
    assert_allclose(sums, 2 * X.sum(axis=0), rtol=1e-13)
    assert firsts == [first for first, _ in SPANS]


def test_answers_are_collected(runner):
    collected = runner.collect(visits.scaled, 2, dtype=np.float32, width=3)
    assert (collected.shape, collected.dtype) == (X.shape, np.float32)
    assert_array_equal(collected, np.float32(2 * X), strict=True)


def test_mapped_rows_are_parts_too(runner):
    list(runner.ask(visits.span))
    twice = runner.mapped(visits.scaled, 2).mapped(visits.scaled, np.float32(3))
    assert twice.sample.shape == (0, 3)
    assert list(twice.ask(visits.span)) == SPANS
    assert_array_equal(np.concatenate(list(twice.ask(visits.rows))), X * 2 * 3)
    assert_array_equal(twice.collect(visits.rows, dtype=float, width=3), X * 2 * 3)


def test_keepers_remember_their_changes(runner):
    keepers, others, factors = runner.keep(Tally, 1.0), runner.keep(Tally, 5.0), np.array([2.0])
    expected = 2 + X[:, 0]
    assert_allclose(keepers.change_and_add_up(Tally.step, factors), [expected.sum()])
    factors[0] = 3  # algorithms overwrite the arrays that they have passed
    expected[8:16] = 3 * expected[8:16] + X[8:16, 0]
    assert list(keepers.change(Tally.step, each={1: (factors,)})) == [(expected[8:16].sum(),)]
    assert_array_equal(np.concatenate(list(keepers.ask(Tally.read))), expected)
    assert_array_equal(others.collect(Tally.read, dtype=float), np.full(50, 5.0))

    pairs = []
    for _ in range(2):
        pairs.append((keepers.collect(Tally.read, dtype=float), expected))
        keepers.change_and_add_up(Tally.step, factors)
        expected = 3 * expected + X[:, 0]
    del keepers
    for collected, then in pairs:
        assert_array_equal(collected, then)


@pytest.mark.parametrize("visit", ["ask", "add_up"])
def test_the_first_error_in_row_order_is_raised(runner, visit):
    with pytest.raises(InputError, match=r"^bad row 19$"):
        list(getattr(runner, visit)(visits.refuse_from, 19))
    assert list(runner.ask(visits.span)) == SPANS
