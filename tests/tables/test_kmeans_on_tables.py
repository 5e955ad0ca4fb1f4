import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import cluster

from seedbed import InputError, KMeans, initial_centers


def mixed(seed=0, height=300, levels=4):
    random = np.random.default_rng(seed)
    group = random.integers(3, size=height)
    table = pd.DataFrame(
        {
            "plan": np.where(random.random(height) < 0.8, group, 3).astype(str),
            "spend": 100 * group + random.normal(0, 15, height),
            "town": [f"t{each}" for each in random.integers(levels, size=height)],
            "age": 10 * group + random.normal(40, 2, height),
        }
    )
    table["plan"] = "p" + table["plan"]
    return table.mask(random.random(table.shape) < 0.05)


def reference_squares(training, table, centers, weights=None):
    """Squared distances as k-prototypes defines them, with pandas alone."""
    squares = np.zeros((len(table), len(centers)))
    for name in centers:
        if training[name].dtype.kind == "f":
            values = table[name].fillna(training[name].mean()).to_numpy()
            part = ((values[:, None] - centers[name].to_numpy()) / training[name].std()) ** 2
        else:
            values = table[name].fillna(training[name].mode()[0]).to_numpy()
            part = values[:, None] != centers[name].to_numpy()
        squares += part * (weights or {}).get(name, 1)
    return squares


@settings(max_examples=20)
@given(st.integers(0, 99), st.sampled_from([3, 60]), st.integers(1, 6), st.sampled_from([1, 0.3]))
def test_a_fit_is_a_fixed_point_of_k_prototypes(seed, levels, k, weight):
    table, weights = mixed(seed, levels=levels), {"plan": weight, "age": 1 / weight}
    before = table.copy()
    model = KMeans(k, tol=0, column_weights=weights, random_state=seed).fit(table)
    squares = reference_squares(table, table, model.cluster_centers_, weights)
    np.testing.assert_allclose(model.transform(table) ** 2, squares, atol=1e-9)
    assert model.inertia_ == pytest.approx(squares.min(axis=1).sum())
    assert (model.predict(table) == model.labels_).all()
    for name, values in table.items():
        numeric = values.dtype.kind == "f"
        groups = values.fillna(values.mean() if numeric else values.mode()[0]).groupby(
            model.labels_
        )
        expected = groups.mean() if numeric else groups.agg(lambda cells: cells.mode()[0])
        assert model.cluster_centers_[name].tolist() == pytest.approx(expected.tolist())
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_centres_keep_names_and_types(make):
    model = KMeans(2).fit(make({"kind": ["a", "a", "b", "b"], "size": [1, 2, 10, 11]}))
    expected = pd.DataFrame({"kind": ["a", "b"], "size": [1.5, 10.5]})
    pd.testing.assert_frame_equal(model.cluster_centers_, expected)
    assert model.predict(make({"size": [9], "kind": ["b"]})).tolist() == [1]


def test_dates_are_numbers_and_gaps_are_filled():
    days = ["2024-01-01", "2024-01-02", "2024-07-01", "2024-07-02"]
    for dated in (days, pd.to_datetime(days), pd.to_datetime(days).date):
        table = pd.DataFrame({"amount": [1, None, 9, 10], "on": dated})
        model = KMeans(2, random_state=0).fit(table)
        assert model.labels_.tolist() == [0, 0, 1, 1]
        assert model.evaluate(table) == model.metrics_
        assert model.cluster_centers_["on"][0] == pd.Timestamp("2024-01-01 12:00")


@pytest.mark.parametrize(
    "init", ["auto", "random", "furthest", "k-means++", "k-means||", "bisecting", "canopy"]
)
def test_as_many_clusters_as_distinct_rows(init):
    distinct = pd.DataFrame({"a": list("abcde") * 4, "b": np.arange(20) // 10 * 0.1})
    distinct["c"] = np.arange(20) // 5 % 2 == 0
    model = KMeans(20, init=init, random_state=0).fit(pd.concat([distinct] * 50))
    assert (model.n_clusters_, model.inertia_) == (20, 0)


@pytest.mark.parametrize("levels", [3, 60])
def test_unseen_levels_cost_one_and_are_counted(levels):
    table = mixed(levels=levels)
    model, new = KMeans(3, random_state=0).fit(table), mixed(1, 20).assign(town="elsewhere")
    with pytest.warns(UserWarning, match="20 cells of 'town'"):
        error = model.evaluate(new[new.columns[::-1]]).tot_withinss
    squares = reference_squares(table, new, model.cluster_centers_)
    assert error == pytest.approx(squares.min(axis=1).sum())
    with pytest.raises(InputError, match="no column 'age'"):
        model.predict(new.drop(columns="age"))


def test_user_points_and_fixed_centres_match_by_name():
    table = mixed()
    points = pd.DataFrame({"age": [60, 40], "town": "t1", "spend": [200, 0], "plan": ["p2", "p0"]})
    assert KMeans(2, init=points).fit(table).cluster_centers_["spend"].diff()[1] < 0
    held = KMeans(3, fixed_centers=points[:1], random_state=0).fit(table).cluster_centers_
    assert held.iloc[0].tolist() == ["p2", pytest.approx(200), "t1", pytest.approx(60)]
    with pytest.raises(InputError, match="'gold' for 'plan'"):
        KMeans(2, init=points.assign(plan="gold")).fit(table)
    with pytest.raises(InputError, match="3 columns, but the data has 4"):
        KMeans(2, init=np.zeros((2, 3))).fit(table)
    ready = KMeans.from_centers(points)
    assert ready.predict(points[::-1]).tolist() == [1, 0]


def test_the_other_options_work_or_are_refused():
    table = mixed()
    assert KMeans(10, estimate_k=True).fit(table).n_clusters_ == 3
    assert KMeans(10, estimate_k="split").fit(table).n_clusters_ == 3
    assert KMeans(4, min_size=75, random_state=0).fit(table).metrics_.size.tolist() == [75] * 4
    starts = initial_centers(table.dropna(), 3, random_state=0)
    assert len(starts.round(6).merge(table.round(6))) == 3
    by_function = KMeans(3, init=lambda rows, k, random_state: rows[:k], n_init=1).fit(table)
    assert by_function.n_clusters_ == 3
    with pytest.raises(InputError, match="column 'plan' holds categories"):
        KMeans(2, metric="cosine").fit(table)
    with pytest.raises(InputError, match="no column 'spent'; did you mean 'spend'"):
        KMeans(2, column_weights={"spent": 2}).fit(table)
    assert "town" not in KMeans(2, column_weights={"town": 0}).fit(table).cluster_centers_


def test_categories_alone():
    random = np.random.default_rng(0)
    group = random.integers(3, size=600)
    codes = np.where(
        random.random((600, 8)) < 0.85, group[:, None], random.integers(3, size=(600, 8))
    )
    table = pd.DataFrame(np.array(["x", "y", "z"])[codes])
    model = KMeans(8, estimate_k=True).fit(table)
    assert sorted(map("".join, model.cluster_centers_.to_numpy())) == ["x" * 8, "y" * 8, "z" * 8]


def test_row_weights_count_as_repeats():
    table, repeats = mixed(), np.random.default_rng(0).integers(1, 4, 300)
    starts = table.dropna()[:3]
    weighted = KMeans(3, init=starts, tol=0).fit(table, sample_weight=repeats)
    repeated = KMeans(3, init=starts, tol=0).fit(table.loc[table.index.repeat(repeats)])
    pd.testing.assert_frame_equal(weighted.cluster_centers_, repeated.cluster_centers_)


def test_batches_accumulate_levels():
    model = KMeans(1).partial_fit(pd.DataFrame({"c": ["a", "a", "b"], "x": [0.0, 0, 0]}))
    model.partial_fit(pd.DataFrame({"c": ["b", "b"], "x": [5.0, 5]}))
    assert model.cluster_centers_.iloc[0].tolist() == ["b", 2]


def test_a_numeric_table_gives_scikit_learns_answer():
    rows = np.random.default_rng(0).normal(size=(200, 4)) * [1, 5, 0, 2]
    table = pd.DataFrame(rows, columns=list("abcd"))
    ours = KMeans(3, init=rows[:3], tol=0).fit(table)
    theirs = cluster.KMeans(3, init=rows[:3], tol=0, n_init=1).fit(table)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert isinstance(ours.cluster_centers_, np.ndarray)
    for same in (table[list("dcba")], rows, pl.from_pandas(table)):
        assert (ours.predict(same) == theirs.labels_).all()
    gap = ours.transform(table[:1].assign(b=np.nan))
    np.testing.assert_allclose(gap, theirs.transform(table[:1].assign(b=table["b"].mean())))
    with_id = KMeans(3, init=table[:3], tol=0).fit(table.assign(id=range(200)))
    assert (with_id.labels_ == theirs.labels_).all()


def test_an_arrays_column_weights_count_as_copies():
    rows = np.random.default_rng(0).normal(size=(50, 2))
    weighted = KMeans(3, init=rows[:3], column_weights=[1, 2]).fit(rows)
    copied = KMeans(3, init=rows[:3, [0, 1, 1]]).fit(rows[:, [0, 1, 1]])
    assert weighted.inertia_ == pytest.approx(copied.inertia_)


def test_edited_centres_are_used():
    model = KMeans(2).fit(table := pd.DataFrame({"c": list("aabb"), "x": [1, 2, 10, 11]}))
    model.cluster_centers_ = model.cluster_centers_[::-1]
    assert model.predict(table).tolist() == [1, 1, 0, 0]


def test_a_pickle_holds_no_training_rows():
    table = mixed().assign(email=[f"secret{row}@example.org" for row in range(300)])
    data = pickle.dumps(model := KMeans(3).fit(table))
    assert b"secret" not in data
    assert (pickle.loads(data).predict(table) == model.labels_).all()


def test_fifty_thousand_levels_are_never_expanded():
    KMeans(4).fit(mixed(height=3000, levels=500))  # so that compiling is not counted
    table = mixed(height=100_000).assign(town=[f"t{row % 50_000}" for row in range(100_000)])
    tracemalloc.start()
    model = KMeans(4, random_state=0).fit(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "50,000 levels" in model.summary()
    assert peak < 200e6


def test_periods_and_zones_without_a_name_are_dates():
    months = pd.PeriodIndex(["2024-01", "2024-01", "2024-07", "2024-07"], freq="M")
    zoned = months.to_timestamp().tz_localize("dateutil/Europe/Paris")
    centers = KMeans(2).fit(pd.DataFrame({"month": months, "on": zoned})).cluster_centers_
    assert sorted(centers["month"]) == [months[0].start_time, months[2].start_time]
    assert sorted(centers["on"]) == [zoned[0], zoned[2]]
