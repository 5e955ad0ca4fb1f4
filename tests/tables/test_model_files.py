import datetime
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from seedbed import InputError, KMeans, load

TABLE = pd.DataFrame(
    {
        "id": range(8),
        "plan": ["a", "a", None, "a", "b", "b", "b", "c"],
        "spend": [1, 2, 3, None, 10, 11, 12, 13],
        "on": pd.date_range("2024-01-01", periods=8, freq="30D", tz="UTC"),
        "paid": [True] * 3 + [False] * 5,
    }
)
ROWS = np.array([[1, 0], [2, 1], [1, 1], [0, 10], [1, 12], [2, 11.0]])
HERE = Path(__file__).parent


def assert_same(ours, theirs):
    if isinstance(ours, pd.DataFrame):
        pd.testing.assert_frame_equal(ours, theirs, check_dtype=False)
    else:
        np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (KMeans(2, column_weights={"plan": 2}, min_size=[3, 4], random_state=3), TABLE),
        (KMeans(2, init=TABLE[["plan", "spend"]][3:5], tol=0), TABLE[["plan", "spend"]]),
        (KMeans(3, estimate_k="split"), TABLE),
        (KMeans(2, standardize=True), TABLE[["id", "spend"]]),
        (KMeans(2, metric="cosine"), pd.DataFrame(ROWS)),
        (KMeans(2, standardize=True, fixed_centers=ROWS[:1]), ROWS),
        (KMeans(2, metric="cosine"), sparse.csr_array(ROWS)),
    ],
)
def test_a_loaded_model_is_the_same(tmp_path, model, X):
    model.fit(X).save(tmp_path / "m")
    again = load(tmp_path / "m")
    assert vars(again).keys() == vars(model).keys() - {"_seen"}
    for name in vars(again):
        if not name.startswith("_"):
            assert_same(getattr(again, name), getattr(model, name))
    assert (again.transform(X) == model.transform(X)).all()
    assert again.summary() == model.summary()
    if model.min_size is None:
        assert_same(again.partial_fit(X).cluster_centers_, model.partial_fit(X).cluster_centers_)


def test_functions_are_not_saved_and_centres_alone_are(tmp_path):
    model = KMeans(2, callback=lambda _: None, random_state=np.random.default_rng(0))
    model.fit(ROWS).save(tmp_path / "m.npz")
    assert load(tmp_path / "m.npz").get_params() == KMeans(2).get_params()
    KMeans.from_centers(ROWS[[3, 0]]).save(tmp_path / "m.npz")
    assert load(tmp_path / "m.npz").predict(ROWS).tolist() == [1, 1, 1, 0, 0, 0]


def test_version_1_files_still_open():
    """These two files must never be written again."""
    table = load(HERE / "version-1-table.npz")
    assert table.predict(TABLE).tolist() == [0, 0, 0, 0, 1, 1, 1, 1]
    assert table.cluster_centers_["plan"].tolist() == ["a", "b"]
    assert table.cluster_centers_["spend"].tolist() == pytest.approx([(6 + 52 / 7) / 4, 11.5])
    assert table.evaluate(TABLE).tot_withinss == pytest.approx(table.inertia_)
    assert "left out: identifier" in table.summary()
    array = load(HERE / "version-1-array.npz")
    np.testing.assert_allclose(array.cluster_centers_, [[1, 11], [4 / 3, 2 / 3]])
    assert array.predict(ROWS).tolist() == [1, 1, 1, 0, 0, 0]


def rewritten(path, change=None, **arrays):
    content = dict(np.load(HERE / "version-1-array.npz"))
    manifest = json.loads(content["manifest"].tobytes())
    text = json.dumps(manifest | (change or {})).encode()
    np.savez_compressed(path, **content | {"manifest": np.frombuffer(text, "u1")} | arrays)
    return path


@pytest.mark.parametrize(
    ("change", "arrays", "message"),
    [
        ({"version": 2}, {}, "format version 2"),
        ({"class": "Path"}, {}, "holds a 'Path'"),
        ({"parameters": {"novel": 1}}, {}, "sets novel"),
        ({"state": {}}, {}, "damaged"),
        ({}, {"a0": np.array([print], object)}, "damaged"),
        ({}, {"a2": np.zeros((5, 7))}, "damaged"),
        ({}, {"big": np.zeros(5_000_000)}, "too large"),
    ],
)
def test_refusals(tmp_path, change, arrays, message):
    with pytest.raises(InputError, match=message):
        load(rewritten(tmp_path / "m.npz", change, **arrays))


def test_an_array_that_overstates_its_size_is_refused(tmp_path):
    header = {"descr": "u1", "fortran_order": False, "shape": (10**13,)}
    np.lib.format.write_array_header_1_0(data := io.BytesIO(), header)
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as archive:
        archive.writestr("manifest.npy", data.getvalue())
    with pytest.raises(InputError, match="size that it states"):
        load(tmp_path / "m.npz")


def test_damage_anywhere_is_refused_or_harmless(tmp_path):
    data, path, refused = (HERE / "version-1-table.npz").read_bytes(), tmp_path / "m.npz", 0
    expected = load(HERE / "version-1-table.npz").transform(TABLE)
    for place in range(0, len(data), 23):
        path.write_bytes(data[:place])
        with pytest.raises(InputError, match="damaged"):
            load(path)
        path.write_bytes(data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :])
        try:
            assert (load(path).transform(TABLE) == expected).all()
        except InputError:
            refused += 1
    assert refused > len(data) / 50


@pytest.mark.parametrize(
    "names",
    [
        pd.date_range("2024-01-01", periods=2),
        pd.date_range("2024-01-01", periods=2, tz="Europe/Paris"),
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.period_range("2024-01-01", periods=2, freq="W"),
        pd.to_timedelta([1, 90], "min"),
        pd.interval_range(0, 2),
        pd.Index([datetime.date(2024, 1, 1), datetime.time(9, 30)]),
    ],
)
def test_the_column_names_of_a_pivot_are_saved(tmp_path, names):
    table = TABLE[["plan", "spend"]].set_axis(names, axis=1)
    model = KMeans(2, column_weights=pd.Series([2.0], names[:1])).fit(table)
    model.save(tmp_path / "m.npz")
    again = load(tmp_path / "m.npz")
    assert list(again.cluster_centers_) == list(names)
    assert again.column_weights == {names[0]: 2}
    assert again.predict(table.iloc[:, ::-1]).tolist() == model.labels_.tolist()


def manifest_of(path):
    return json.loads(np.load(path)["manifest"].tobytes())


def test_todays_files_have_the_documented_keys(tmp_path):
    """A renamed field or a new one must not change the format unnoticed."""

    def keys(path):
        state = manifest_of(path)["state"]
        column = dict(state["encoding"]["dict"])["columns"][0]
        return set(state), set(dict(column["dict"])), set(dict(state["metrics"]["dict"]))

    KMeans(2).fit(TABLE).save(tmp_path / "m.npz")
    state, column, metrics = keys(HERE / "version-1-table.npz")
    assert keys(tmp_path / "m.npz") == (state - {"k_scores"} | {"units"}, column, metrics)
    page = (HERE.parents[1] / "docs" / "model-files.md").read_text()
    assert all(f"`{key}`" in page for key in set().union(*keys(tmp_path / "m.npz")))


@pytest.mark.parametrize("entry", ["labels", "gap_weights", "mode"])
def test_parts_that_do_not_fit_together_are_refused(tmp_path, entry):
    content = dict(np.load(HERE / "version-1-table.npz"))
    if entry == "mode":
        text = content["manifest"].tobytes().replace(b'["mode", 0]', b'["mode", 99]')
        content["manifest"] = np.frombuffer(text, "u1")
    else:
        content[manifest_of(HERE / "version-1-table.npz")["state"][entry]["array"]] = np.full(8, 7)
    np.savez(tmp_path / "m.npz", **content)
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "m.npz")
