import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from seedbed import h2o


@pytest.fixture(autouse=True)
def _fresh_session():
    yield
    h2o.remove_all()


@pytest.fixture(scope="session")
def reference(data_file):
    return json.loads(data_file("h2o_reference.json").read_text())


@pytest.fixture(scope="session")
def dataset(data_file):
    def frame(name):
        if name.startswith("iris"):
            iris = load_iris()
            table = pd.DataFrame(iris.data, columns=["a", "b", "c", "d"])
            species = {"species": iris.target_names[iris.target]} if "_" in name else {}
            return h2o.H2OFrame(table.assign(**species))
        if name == "seeds":
            return h2o.import_file(data_file("seeds_dataset.txt"))[:7]
        if name == "usarrests":
            return h2o.import_file(data_file("USArrests.csv"))[1:]
        return h2o.import_file(data_file("penguins.csv"))

    return frame


@pytest.fixture
def blobs():
    """Three far groups of 40 rows, with a level for each."""
    random = np.random.default_rng(0)
    group = np.arange(120) // 40
    points = random.normal(size=(120, 2)) + np.array([[0, 0], [20, 0], [0, 20]])[group]
    return h2o.H2OFrame(
        {"u": points[:, 0], "v": 100 * points[:, 1], "kind": np.array(list("abc"))[group]}
    )
