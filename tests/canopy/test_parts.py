"""Rows in parts give the canopies that the same rows give in memory."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parted import Chunks
from scipy import sparse

import seedbed
from seedbed import Canopy, InputError


def agree(rows, parts=None, **options):
    parts = Chunks.of(rows, 311) if parts is None else parts
    whole, parted = (Canopy(**options, random_state=0).fit(each) for each in (rows, parts))
    assert (parted.metric_, parted.columns_) == (whole.metric_, whole.columns_)
    assert (parted.loose_, parted.tight_) == pytest.approx((whole.loose_, whole.tight_), rel=1e-9)
    assert parted.summary() == whole.summary()
    assert np.array_equal(parted.center_indices_, whole.center_indices_)
    assert np.array_equal(parted.labels_, whole.labels_)
    np.testing.assert_allclose(parted.distances_, whole.distances_, atol=1e-9)
    assert not (parted.membership_ != whole.membership_).nnz
    assert np.array_equal(parted.predict(parts), whole.predict(rows))
    return parted


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    width=st.sampled_from([2, 9, 40]),
    metric=st.sampled_from(["euclidean", "manhattan", "cosine", "jaccard"]),
    members=st.sampled_from(["remaining", "all"]),
    layout=st.sampled_from([np.asarray, np.float16, sparse.csr_array]),
    shuffle=st.booleans(),
)
def test_numbers(seed, width, metric, members, layout, shuffle):
    random = np.random.default_rng(seed)
    rows = random.standard_normal((1200, width)) * (random.random((1200, width)) < 0.4)
    agree(layout(rows), metric=metric, members=members, shuffle=shuffle)


def test_thresholds_from_a_sample_and_few_passes():
    random = np.random.default_rng(0)
    rows = random.standard_normal((30_000, 3))
    Canopy(random_state=0).fit(parts := Chunks.of(rows, 10_000))
    assert parts.reads <= 3 * 8
    agree(rows, parts)


@pytest.mark.parametrize("options", [{"columns": [0, 3]}, {"projection": 2}])
def test_fewer_columns(options):
    agree(np.random.default_rng(0).standard_normal((900, 6)) * np.arange(6, 0, -1), **options)


def test_a_function():
    rows = np.random.default_rng(0).random((400, 2))
    agree(rows, loose=0.4, tight=0.3, metric=lambda one, other: abs(one - other).max())


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefghij"), 6)) for _ in range(40)]
    names = pd.Series(random.choice(words, 1000)) + " " + random.choice(words, 1000)
    table = pd.DataFrame({"id": [f"r{n}" for n in range(1000)], "name": names})
    table["town"] = random.choice(words[:5], 1000)
    table["phone"] = [f"55{n % 999}" for n in range(1000)]  # only the first and last agree
    table.loc[[5, 700], ["name", "town"]] = None
    return table


@pytest.mark.parametrize("metric", ["auto", "jaccard", "levenshtein"])
@pytest.mark.parametrize("columns", [None, ["name"]])
def test_text(people, metric, columns):
    model = agree(people, metric=metric, columns=columns)
    assert model.columns_ == (columns or ["name", "town", "phone"])


@pytest.mark.parametrize("metric", ["auto", "cosine", "manhattan"])
def test_a_mixed_table(metric, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"size": random.normal(50, 9, 900), "age": random.random(900)})
    table["kind"], table["flag"] = np.repeat(list("abc"), 300), random.random(900) < 0.3
    table.loc[::17, "age"] = np.nan
    table.to_parquet(tmp_path / "table.parquet")
    agree(table, metric=metric)
    agree(table, seedbed.scan(tmp_path / "table.parquet"), metric=metric, columns=["age", "kind"])
    agree(table, metric=metric, columns=["age", "size"], projection=np.array([[1.0], [0.01]]))


def test_a_file_keeps_the_centres_and_not_the_rows(tmp_path):
    rows = np.random.default_rng(0).random((900, 3))
    model = agree(rows)
    model.save(tmp_path / "model.npz")
    loaded = seedbed.load(tmp_path / "model.npz")
    assert np.array_equal(loaded.predict(rows), model.labels_)
    assert not hasattr(loaded, "labels_")
    with pytest.raises(AttributeError, match=r"use predict\(X\)"):
        loaded.pairs()


def test_refusals():
    rows = np.random.default_rng(0).random((3000, 3))
    parts = Chunks.of(rows, 500)
    with pytest.raises(InputError, match="raise tight, or memory_limit"):
        Canopy(1e-3, 1e-3, memory_limit="100kB").fit(parts)
    crowded = Canopy(2, 0.1, memory_limit="1MB").fit(parts)
    with pytest.raises(InputError, match="lower loose"):
        crowded.pairs()
    rows[1234, 1] = np.nan
    for call in (Canopy().fit, Canopy(projection=2).fit, crowded.predict):
        with pytest.raises(InputError, match=r"NaN at row 1,?234"):
            call(parts)


@pytest.mark.parametrize("name", ["KMeans", "Mixture", "Agglomerative", "DBSCAN"])
def test_second_stages_say_why_they_need_memory(name):
    with pytest.raises(InputError, match=f"Canopy{name} needs its rows in memory, since"):
        getattr(seedbed, f"Canopy{name}")().fit(Chunks.of(np.eye(20), 5))


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    """A mapped array that is too large to be worked on whole."""
    monkeypatch.setattr("seedbed.estimators.parted.memory_available", lambda: 1_000_000)
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).random((2000, 60)))
    return np.load(tmp_path / "rows.npy", mmap_mode="r")


@pytest.mark.parametrize("limit", [None, 500_000])
def test_a_mapped_array_is_not_cut_into_parts(mapped, limit, tmp_path):
    Canopy(1.0, 1.0, memory_limit=limit).fit(mapped).save(tmp_path / "model.npz")
    loaded = seedbed.load(tmp_path / "model.npz")
    assert loaded.membership_.shape == (len(loaded.labels_), 2000)


@pytest.mark.parametrize("canopy", [None, Canopy(2.8, 2.8)])
def test_kmeans_takes_a_large_mapped_array(mapped, canopy):
    model = seedbed.CanopyKMeans(3, canopy=canopy, init=mapped[:3]).fit(mapped)
    wanted = seedbed.KMeans(3, init=mapped[:3]).fit_predict(np.array(mapped))
    assert np.array_equal(model.labels_, wanted)
    assert np.array_equal(model.predict(mapped), wanted)
