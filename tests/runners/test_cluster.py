"""The estimators on worker processes, against the same fits in memory."""

import gc
import pickle

import clusters
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from seedbed import GLRM, Canopy, InputError, KMeans, load
from seedbed.engine.runners.dask import crews

pytestmark = pytest.mark.usefixtures("client", "unjoined")

_random = np.random.default_rng(0)
X = _random.normal(size=(3000, 6)) + 3 * _random.integers(0, 2, (3000, 6))
TABLE = pd.DataFrame(
    {
        "a": np.where(X[:, 5] > 4, np.nan, X[:, 0]),
        "b": 100 * X[:, 1],
        "kind": np.where(X[:, 2] > 1, "yes", "no"),
        "third": np.repeat(["early", "middle", "late"], 1000),
    }
)


def spread(rows, chunks=7):
    if isinstance(rows, pd.DataFrame):
        return dd.from_pandas(rows, npartitions=chunks)
    return da.from_array(rows, (-(-len(rows) // chunks), -1))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_k_means_from_one_start(dtype):
    rows, weights = X.astype(dtype), np.arange(3000) % 3
    expected = KMeans(12, init=X[:12], tol=0).fit(rows, sample_weight=weights)
    model = KMeans(12, init=X[:12], tol=0).fit(spread(rows), sample_weight=weights)
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    assert_array_equal(model.labels_, expected.labels_)
    assert model.n_iter_ == expected.n_iter_
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-12)


def test_k_means_on_a_mixed_frame():
    start = TABLE.dropna()[::500]
    expected = KMeans(len(start), init=start).fit(TABLE)
    frame = spread(TABLE).astype({"third": "category"})
    model = KMeans(len(start), init=start).fit(frame)
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.cluster_centers_[["a", "b"]], expected.cluster_centers_[["a", "b"]])
    assert list(model.cluster_centers_.third) == list(expected.cluster_centers_.third)
    labelled = frame.assign(cluster=model.predict(frame)).compute()
    assert_array_equal(labelled.cluster, expected.labels_)


@pytest.mark.parametrize("known", [True, False])
def test_chunks_of_no_rows_and_of_one(known):
    rows = da.from_array(np.array([[0.0, 0], [0, 2], [10, 0], [10, 2]]), ((0, 1, 3, 0), 2))
    assert KMeans(2).fit(rows if known else rows[rows[:, 0] >= 0]).inertia_ == 4


def test_labels_and_predictions_are_lazy():
    model = KMeans(5, random_state=0).fit(spread(X))

    def never(*_, **__):
        raise AssertionError

    with dask.config.set(scheduler=never):
        answers = model.labels_, model.predict(spread(X)), model.transform(spread(X))
    assert all(isinstance(answer, da.Array) for answer in answers)
    for labels in answers[:2]:
        assert_array_equal(labels, model.predict(X))
    # Large and small blocks add up `transform`'s squares in different orders.
    assert_allclose(answers[2], model.transform(X), rtol=1e-15)


def test_a_bad_cell_is_named_as_it_is_in_memory():
    rows = X.copy()
    rows[2500, 3] = np.nan
    with pytest.raises(InputError, match="NaN at row 2500, column 3"):
        KMeans(3, init=X[:3]).fit(spread(rows))


def test_canopy():
    expected = Canopy(5, 3, random_state=0).fit(X)
    model = Canopy(5, 3, random_state=0).fit(spread(X))
    assert_array_equal(model.center_indices_, expected.center_indices_)
    assert_array_equal(model.labels_, expected.labels_)


@pytest.mark.parametrize("rows", [X, TABLE], ids=["array", "table"])
def test_glrm(rows):
    expected = GLRM(2, max_iter=10, random_state=0).fit(rows)
    model = GLRM(2, max_iter=10, random_state=0).fit(spread(rows))
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-6)
    assert_allclose(model.embedding_, expected.embedding_, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "rows", "moments", "results"),
    [
        (
            KMeans(12, init="k-means++", refine="quick", random_state=0),
            X,
            [("seeding", 6), ("lloyd", 3), ("refine", 1)],
            ["cluster_centers_", "labels_", "inertia_", "history_"],
        ),
        (GLRM(2, max_iter=8, random_state=0), TABLE, [("glrm", 4)], ["components_", "embedding_"]),
    ],
    ids=["k-means", "glrm"],
)
def test_killed_workers_change_no_bit(client, model, rows, moments, results):
    def kill(event):
        if event[:2] in moments:
            moments.remove(event[:2])
            clusters.kill_one(client)

    model = clone(model).fit(spread(rows))  # a parameter would keep its results on the workers
    expected = [np.asarray(getattr(model, name)) for name in results]
    model.set_params(callback=kill).fit(spread(rows))
    assert not moments
    for name, value in zip(results, expected, strict=True):
        assert_array_equal(getattr(model, name), value)


def test_traffic_in_an_iteration_does_not_grow_with_the_rows(monkeypatch):
    def bytes_each(chunks):
        crews_seen, marks, send = [], [], crews.ClusterCrew.send
        with monkeypatch.context() as patch:
            patch.setattr(crews.ClusterCrew, "send", lambda *a: crews_seen.append(a[0]) or send(*a))
            rows = da.random.default_rng(0).random((2000 * chunks, 32), chunks=(2000, 32))
            start = np.random.default_rng(0).random((40, 32))

            def note(_):
                marks.append(crews_seen[-1].traffic)

            KMeans(40, init=start, max_iter=5, callback=note).fit(rows)
        return np.diff(marks).max()

    few, many = bytes_each(4), bytes_each(64)
    assert many < 1.02 * few
    assert few < 2 * 4 * (40 * 32 * 8)  # to and from two workers, under four times the centres


def test_a_finished_fit_leaves_nothing_on_the_workers(client):
    gc.collect()
    gc.disable()
    try:
        model = KMeans(5, init="k-means||", refine="quick", random_state=0).fit(spread(X) + 1)
        assert clusters.eventually(lambda: not any(client.has_what().values()))
    finally:
        gc.enable()
    assert_array_equal(model.labels_, model.predict(X + 1))


@pytest.mark.parametrize("rows", [X, TABLE], ids=["array", "frame"])
def test_a_saved_model_neither_holds_the_rows_nor_needs_the_cluster(rows, client, tmp_path):
    assert len(pickle.dumps(KMeans(4, max_iter=3).fit(spread(rows)))) < X.nbytes / 10
    model = KMeans(4, max_iter=3).fit(held := spread(rows).persist())
    labels = model.labels_.compute()
    client.cancel(held)
    model.save(tmp_path / "model.npz")
    for twin in (load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert not hasattr(twin, "labels_")
        assert_array_equal(twin.predict(rows), labels)
    assert twin.report(X=rows).figures
    with pytest.raises(InputError, match="the rows that the model was fitted to"):
        twin.report(X=rows[:2000])
