"""What only worker processes can show of Canopy and GLRM: addresses, traffic and losses."""

import clusters
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from glrm_reference import cells_for
from numpy.testing import assert_allclose, assert_array_equal

from seedbed import GLRM, Canopy
from seedbed.engine.runners.dask import crews
from seedbed.glrm import Loss

pytestmark = pytest.mark.usefixtures("client", "unjoined")


def test_a_users_loss_is_compiled_on_the_workers():
    def quartic(u, a, rounding, parameter):
        return (u - a) ** 4, 4 * (u - a) ** 3, 12 * (u - a) ** 2, 1.0

    cells = cells_for("quadratic")
    rows, settings = da.from_array(cells, (45, 8)), {"max_iter": 4, "n_init": 1, "random_state": 0}
    model = GLRM(2, loss=Loss("quartic", quartic), **settings)
    expected = model.fit(cells).history_, model.impute(cells)
    assert_allclose(model.fit(rows).history_, expected[0], rtol=1e-6)
    filled = model.impute(rows)
    assert isinstance(filled, da.Array)
    assert_allclose(filled, expected[1], atol=1e-4)


def test_an_iterations_traffic_does_not_grow_with_the_rows(monkeypatch):
    seen, send = [], crews.ClusterCrew.send
    monkeypatch.setattr(crews.ClusterCrew, "send", lambda *a: seen.append(a[0]) or send(*a))

    def bytes_each(chunks):
        marks, rows = [], da.random.default_rng(0).random((500 * chunks, 60), chunks=(500, 60))
        model = GLRM(4, regularization_x="non_negative", max_iter=12, random_state=0)
        model.set_params(callback=lambda _: marks.append(seen[-1].traffic)).fit(rows)
        return np.median(np.diff(marks))

    assert bytes_each(60) < 1.02 * bytes_each(10)


def test_a_lost_worker_changes_no_canopy(client, monkeypatch):
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefghij"), 6)) for _ in range(40)]
    table = pd.DataFrame(
        {"name": pd.Series(random.choice(words, 3000)) + " " + random.choice(words, 3000)}
    )
    expected, calls, send = Canopy(random_state=0).fit(table), [], crews.ClusterCrew.send

    def send_and_kill(*arguments):
        calls.append(None)
        if len(calls) == 16:  # in the midst of the rounds
            clusters.kill_one(client)
        return send(*arguments)

    monkeypatch.setattr(crews.ClusterCrew, "send", send_and_kill)
    model = Canopy(random_state=0).fit(dd.from_pandas(table, npartitions=4))
    assert len(calls) > 20
    assert_array_equal(model.center_indices_, expected.center_indices_)
    assert_array_equal(model.labels_, expected.labels_)
    assert not (model.membership_ != expected.membership_).nnz
