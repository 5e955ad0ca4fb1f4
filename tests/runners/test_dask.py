"""What is particular to Dask: its kinds of input, laziness, and workers that die."""

import gc
import itertools
import math
import weakref
from concurrent.futures import CancelledError

import clusters
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import visits
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from visits import Tally

from seedbed import InputError, KMeans, scan
from seedbed.core.threads import Threads
from seedbed.engine.runners.dask import crews
from seedbed.engine.runners.dask import runner as runner_module
from seedbed.engine.runners.dask.partitions import of_source
from seedbed.engine.runners.dask.totals import Total
from seedbed.estimators.parted import runner_for

X = np.random.default_rng(0).normal(size=(60, 3))


def opened(rows):
    return runner_for(rows, Threads(2), None)


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("joined", [True, False])
def test_empty_and_unknown_chunks(request, known, joined):
    joined or request.getfixturevalue("unjoined")
    rows = da.from_array(X, ((0, 1, 0, 0, 59, 0), (2, 1)))
    runner = opened(rows if known else rows[rows[:, 0] < 100])
    assert runner.heights.tolist() == ([60] if joined else [1, 59])
    collected = runner.collect(visits.in_runs, dtype=float, width=3)
    assert collected.chunks[0] == (0, 1, 0, 0, 59, 0) or not known
    assert_array_equal(collected, X)


def test_many_small_partitions_make_few_parts():
    runner = opened(da.zeros((1_000_000, 4), chunks=(1000, 4)))
    assert len(runner.heights) == 8


def test_a_frame_keeps_its_columns_and_all_its_levels(client):
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.repeat(["a", "b", "c"], 20)})
    rows = dd.from_pandas(frame, npartitions=6).astype({"kind": "category"})
    runner = opened(rows[rows.x > -1])
    assert list(runner.sample.columns) == ["x", "kind"]
    assert not len(runner.sample.kind.cat.categories)
    (whole,) = runner.ask(visits.rows)
    assert whole.kind.tolist() == frame.kind[frame.x > -1].tolist()


def test_sparse_blocks_become_csr():
    runner = opened(da.from_array(X, (25, 2)).map_blocks(sparse.csc_array))
    (whole,) = runner.ask(visits.rows)
    assert whole.format == runner.sample.format == "csr"
    assert_array_equal(whole.toarray(), X)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (da.zeros(5), r"2-D .* shape \(5,\)"),
        (dd.from_pandas(pd.Series([1.0])), "got a Series"),
        (da.zeros((0, 3)), "no rows"),
        (da.zeros((3, 0)), "no columns"),
        (da.zeros((3, 2), dtype=complex), "real numbers"),
        (da.ma.masked_less(da.from_array(X), 0), "masked"),
        (da.from_delayed(dask.delayed(X), (60, 4), float), r"shape \(60, 3\), where \(60, 4\)"),
    ],
)
def test_unusable_collections_are_refused(rows, cause):
    with pytest.raises(InputError, match=cause):
        list(opened(rows).ask(visits.rows))


def test_collecting_computes_nothing():
    def never(*_, **__):
        raise AssertionError

    with dask.config.set(scheduler=never):
        collected = opened(da.from_array(X, 7)).collect(visits.scaled, 2, dtype=float, width=3)
    assert_array_equal(collected, 2 * X)


def test_answers_come_a_few_at_a_time(client, unjoined, monkeypatch):
    monkeypatch.setattr(runner_module, "MOST_BYTES", 1)
    runner = opened(da.from_array(X, (3, 3)))
    send, sizes = runner.crew.send, []

    def counting(*arguments):
        replies = send(*arguments)
        sizes.extend(len(reply.answers) for reply in replies)
        return replies

    monkeypatch.setattr(runner.crew, "send", counting)
    assert_array_equal(np.concatenate(list(runner.ask(visits.rows))), X)
    assert sum(sizes) == 20 and max(sizes) <= 4


def test_workers_read_a_scan(client, tmp_path):
    np.save(tmp_path / "a.npy", X[:25])
    np.save(tmp_path / "b.npy", X[25:])
    runner = opened(of_source(scan(tmp_path)))
    assert_array_equal(np.concatenate(list(runner.ask(visits.rows))), X)
    assert "b.npy" in runner.place(30)


def test_rows_on_one_worker_are_shared_out(client, unjoined):
    first = min(client.nthreads())
    rows = client.persist(da.from_array(X, (6, 3)), workers=[first])
    runner = opened(rows)
    assert_array_equal(np.concatenate(list(runner.ask(visits.rows))), X)
    assert sorted(np.unique(runner.crew.homes(), return_counts=True)[1]) == [4, 6]


def test_a_worker_that_joins_takes_its_share(client, unjoined, monkeypatch):
    runner = opened(da.from_array(X, (6, 3)))
    keepers = runner.keep(Tally, 1.0)
    keepers.change_and_add_up(Tally.step, [2.0])
    before = set(client.nthreads())
    clusters.kill_one(client)
    list(keepers.ask(Tally.read))
    assert clusters.eventually(lambda: set(client.nthreads()) - before, 60)
    monkeypatch.setattr(crews, "SECONDS_BETWEEN_ROLL_CALLS", 0)
    assert_array_equal(np.concatenate(list(keepers.ask(Tally.read))), 2 + X[:, 0])
    assert min(np.unique(runner.crew.homes(), return_counts=True)[1]) in (4, 5)


@pytest.mark.parametrize("kind", ["scattered", "array", "frame"])
def test_rows_on_the_workers_outlive_the_collection_that_named_them(client, kind):
    model, chunks = KMeans.from_centers(X[:3]), da.from_array(X, (6, 3))
    if kind == "scattered":
        rows = da.from_delayed(client.scatter(X, hash=False), X.shape, float)
    else:
        rows = client.persist(chunks if kind == "array" else dd.from_dask_array(chunks))
    labels = model.predict(rows)
    del rows
    gc.collect()
    client.submit(int, pure=False).result()  # by which time the scheduler has heard
    assert_array_equal(labels.compute(), model.predict(X))


def test_scattered_rows_that_are_lost_end_the_pass(client):
    runner = opened(da.from_delayed(client.scatter(X, hash=False), X.shape, float))
    list(runner.ask(visits.rows))
    clusters.kill_one(client)
    with pytest.raises(CancelledError):
        list(runner.ask(visits.rows))


@pytest.mark.slow
def test_rows_that_kill_every_worker_end_the_pass(client):
    with pytest.raises(InputError, match="4 workers in turn died"):
        list(opened(da.ones((5, 2))).ask(visits.die))


def test_a_change_that_fails_is_undone(client, unjoined):
    keepers = opened(da.from_array(X, (6, 3))).keep(Tally, 1.0)
    with pytest.raises(InputError):
        keepers.change_and_add_up(Tally.step_or_refuse, [2.0], 30)
    assert_array_equal(np.concatenate(list(keepers.ask(Tally.read))), np.ones(60))


def test_dead_workers_change_no_bit(client, unjoined, tmp_path, monkeypatch):
    monkeypatch.setattr(runner_module, "MOST_BYTES", 500)  # so the log goes to a file

    def run(marker, kill):
        keepers = opened(da.from_array(X, (6, 3))).mapped(visits.scaled, 3).keep(Tally, 1.0)
        sums = [keepers.change_and_add_up(Tally.step, [factor]) for factor in (2.0, 3.0)]
        sums += list(keepers.change(Tally.step, each={2: ([5.0],), 3: ([7.0],)}))
        sums += keepers.change_and_add_up(Tally.step_and_die_once, [0.1], 31, marker)
        collected = keepers.collect(Tally.read, dtype=float)
        client.wait_for_workers(2, timeout=60)
        kill(client)
        values = np.concatenate(list(keepers.ask(Tally.read)))
        assert_array_equal(collected, values)
        return sums, values.tolist()

    (tmp_path / "spared").touch()
    expected = run(tmp_path / "spared", lambda _: None)
    assert run(tmp_path / "killed", clusters.kill_one) == expected
    assert (tmp_path / "killed").exists()


@pytest.mark.parametrize("height", [60, 6000])  # answers smaller than the log, and larger
def test_collected_answers_are_not_made_again_unless_lost(client, unjoined, height):
    keepers = opened(da.ones((height, 2), chunks=(height // 4, 2))).keep(Tally, 1.0)
    for _ in range(3):
        keepers.change_and_add_up(Tally.step, np.ones(100))
    made = client.run(visits.tallies_made)
    collected = keepers.collect(Tally.read, dtype=float)
    del keepers
    assert_array_equal(collected, np.full(height, 4.0))
    assert client.run(visits.tallies_made) == made
    if height > 60:
        clusters.kill_one(client)
        assert_array_equal(collected, np.full(height, 4.0))


def test_what_is_dropped_leaves_the_cluster(client, unjoined):
    gc.collect()  # what the tracebacks of earlier tests still hold
    runner = opened(da.from_array(X, (6, 3)) + 1)
    keepers = runner.keep(Tally, 1.0)
    collected = keepers.collect(Tally.read, dtype=float)
    assert sum(client.run(visits.live_tallies).values()) >= 10
    del keepers
    assert clusters.eventually(lambda: not any(client.run(visits.live_tallies).values()))
    del runner
    assert clusters.eventually(lambda: not any(client.has_what().values()))
    assert_array_equal(collected, np.ones(60))


def test_a_slow_pass_leaves_no_cycle_that_holds_the_rows(client):
    runner = opened(da.ones((5, 2)))
    gc.disable()
    try:
        list(runner.ask(visits.dawdle))
        crew = weakref.ref(runner.crew)
        del runner
        assert clusters.eventually(lambda: crew() is None)
    finally:
        gc.enable()


def total_of(terms, groups):
    whole, totals = Total(), {group: Total() for group in groups}
    for number, group in enumerate(groups):
        totals[group].add(terms[number], number)
    for group in sorted(totals):
        whole.merge(totals[group])
    return whole.value()


@given(st.lists(st.tuples(st.floats(-1e300, 1e300), st.integers(0, 2)), min_size=1, max_size=30))
def test_sums_are_accurate_and_the_same_wherever_the_terms_were(pairs):
    terms, groups = zip(*pairs, strict=True)
    value = total_of(terms, groups)
    assert value == total_of(terms[::-1], [0] * len(terms))
    largest = max(map(abs, terms))
    assert value == pytest.approx(math.fsum(terms), rel=1e-15, abs=len(terms) * largest / 2**64)
    assert total_of(terms[:1], [0]) == terms[0]


def test_sums_keep_infinities_and_objects_keep_their_order():
    terms = np.array([[1, np.inf, np.inf], [2, 5, -np.inf], [3, 1e308, 0]] * 2)
    assert_array_equal(total_of(terms, [0] * 6), [12, np.inf, np.nan])
    for groups in itertools.product((0, 1), repeat=5):
        assert total_of("abcde", groups) == "abcde"
