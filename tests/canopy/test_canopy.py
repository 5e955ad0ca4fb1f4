import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

import seedbed
from seedbed import Canopy, InputError
from seedbed.canopy import rows as seam
from seedbed.canopy.text import Vocabulary, tidy

SCIPY_NAMES = {"manhattan": "cityblock"}


def sequential(distances, loose, tight, order, members):
    listed, centers, columns = np.ones(len(order), bool), [], []
    for row in order:
        if listed[row]:
            centers.append(row)
            columns.append((distances[row] < loose) & (listed | (members == "all")))
            listed &= distances[row] >= tight
    return centers, np.array(columns).T


def agrees(model, distances, order):
    centers, membership = sequential(distances, model.loose_, model.tight_, order, model.members)
    assert model.center_indices_.tolist() == centers
    assert (model.membership_.toarray() == membership).all()
    nearest = np.where(membership, distances[centers].T, np.inf).min(axis=1)
    own = distances[model.center_indices_[model.labels_], np.arange(len(order))]
    np.testing.assert_allclose(own, nearest, atol=1e-12)
    return membership


def between_values(distances, share):
    """A threshold that rounding cannot put on either side of a distance."""
    values = np.unique(distances.round(9))
    place = min(int(share * len(values)), len(values) - 2)
    return (values[place] + values[place + 1]) / 2


@settings(max_examples=80)
@given(
    seed=st.integers(0, 10**6),
    width=st.sampled_from([2, 3, 7, 8, 13, 70]),
    metric=st.sampled_from(["euclidean", "manhattan", "cosine", "jaccard"]),
    members=st.sampled_from(["remaining", "all"]),
    layout=st.sampled_from([np.asarray, np.float32, sparse.csr_array]),
    share=st.sampled_from([0.002, 0.05, 0.4]),
)
def test_is_the_sequential_algorithm(seed, width, metric, members, layout, share):
    random = np.random.default_rng(seed)
    X = random.normal(size=(300, width)).astype("f4") * (random.random((300, width)) < 0.6)
    X = X.astype(float)
    X[:, 0] += ~X.any(axis=1)
    X[::17] = X[3]
    distances = cdist(*[X != 0 if metric == "jaccard" else X] * 2, SCIPY_NAMES.get(metric, metric))
    loose, tight = between_values(distances, 2 * share), between_values(distances, share)
    model = Canopy(loose, tight, metric=metric, members=members, random_state=seed).fit(layout(X))
    membership = agrees(model, distances, np.random.default_rng(seed).permutation(300))
    assert (model.predict(layout(X)) == model.labels_).all()
    assert (model.membership(X).toarray() == membership).all()
    shared = np.argwhere(np.triu(membership.astype("f4") @ membership.T.astype("f4"), 1))
    assert len(model.pairs()) == len(shared)
    assert sorted(model.pairs()) == list(map(tuple, shared.tolist()))


@pytest.mark.parametrize("width", [2, 12, 48])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_distances_equal_to_a_threshold_are_outside_it(width, offset):
    X = np.random.default_rng(0).integers(0, 40 if width == 2 else 3, (2500, width)) + offset
    loose, tight = {2: (5, 2), 12: (3, 2), 48: (7, 6)}[width]
    distances = cdist(X, X)
    for n_jobs in (1, 3):
        model = Canopy(loose, tight, shuffle=False, n_jobs=n_jobs).fit(X.astype("f4"))
        agrees(model, distances, range(len(X)))


@pytest.mark.parametrize("scale", [1, 1000])
def test_automatic_thresholds_follow_the_scale(scale):
    model = Canopy().fit(np.c_[[0, 1, 2, 100, 101, 102]] * scale)
    assert model.n_canopies_ == 2
    assert 2 * scale < model.tight_ <= model.loose_ < 98 * scale
    assert "chosen" in model.summary()


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_any_batch_size_gives_the_same_centres(size, monkeypatch):
    monkeypatch.setattr(seam.Rows, "batch_limit", size)
    X = np.c_[[0, 1, 3, 7, 8]]
    assert X[Canopy(3.5, 1.5, shuffle=False).fit(X).center_indices_, 0].tolist() == [0, 3, 7]


def test_a_crowded_batch_is_cut_back(monkeypatch):
    monkeypatch.setattr(seam, "BATCH_HITS", 8)
    X = np.random.default_rng(0).normal(size=(400, 2))
    agrees(Canopy(2, 0.3, members="all", shuffle=False).fit(X), cdist(X, X), range(400))


def test_a_function_measures_rows_objects_and_records():
    X = np.random.default_rng(0).normal(size=(60, 3))
    model = Canopy(1.5, 1, metric=lambda a, b: abs(a - b).max(), shuffle=False).fit(X)
    agrees(model, cdist(X, X, "chebyshev"), range(60))
    sets = Canopy(2, 2, metric=lambda a, b: len(a ^ b), shuffle=False)
    assert sets.fit_predict([{1}, {1, 2}, {7, 8, 9}]).tolist() == [0, 0, 1]
    ages = Canopy(3, 3, metric=lambda a, b: abs(a["age"] - b["age"]), shuffle=False)
    assert ages.fit_predict(pd.DataFrame({"n": [*"abc"], "age": [1, 9, 2]})).tolist() == [0, 1, 0]


def test_columns_and_projections():
    X = np.random.default_rng(0).normal(size=(200, 10)) * ([9, 9] + [0.1] * 8)
    agrees(
        Canopy(4, 3, columns=[0, 1], shuffle=False).fit(X), cdist(X[:, :2], X[:, :2]), range(200)
    )
    P = np.random.default_rng(1).normal(size=(10, 3))
    agrees(Canopy(9, 6, projection=P, shuffle=False).fit(X), cdist(X @ P, X @ P), range(200))
    model = Canopy(5, 3, projection=2).fit(X)
    assert set(map(tuple, np.argwhere(np.triu(cdist(X, X) <= 2, 1)).tolist())) <= set(model.pairs())
    assert (model.predict(X) == model.labels_).all()


def mixed_table():
    random = np.random.default_rng(0)
    kinds = random.choice(["a", "b", "c"], 80)
    return pd.DataFrame(
        {"kind": kinds, "x": random.normal(size=80), "y": random.normal(size=80) * 99}
    )


def test_a_mixed_table_is_standardised_with_one_for_each_level_that_differs():
    table = mixed_table()
    numbers, kinds = table[["x", "y"]] / table[["x", "y"]].std(), table.kind.to_numpy()
    distances = np.sqrt(cdist(numbers, numbers, "sqeuclidean") + (kinds[:, None] != kinds))
    agrees(Canopy(1.4, 0.9, shuffle=False).fit(table), distances, range(80))


def firms(count, seed=0):
    letters = np.random.default_rng(seed).integers(97, 123, (count, 12), np.uint8)
    letters[:, 6] = 32
    return [f"{name.decode()} ltd" for name in letters.view("S12")[:, 0]]


def test_text_is_the_cosine_of_trigrams():
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = [f"{a[:6]} {b[:4]}" for a in firms(15) for b in firms(15, 1)]
    texts = [text for text in texts if len({text[i : i + 3] for i in range(9)}) == 9]
    vectors = TfidfVectorizer(analyzer="char", ngram_range=(3, 3)).fit_transform(
        f" {text} " for text in texts
    )
    model = Canopy(0.7, 0.45, shuffle=False).fit([text.upper() + "." for text in texts])
    agrees(model, cdist(*[vectors.toarray()] * 2, "cosine"), range(len(texts)))


def test_unseen_trigrams_count_against_a_match():
    model = Canopy(0.4, 0.2, shuffle=False).fit(["acme tools", "zenith bakery"])
    assert model.predict(["Acme  Tools!", "acme tools qwxjv kkqpz vvwq", ""]).tolist() == [
        0,
        -1,
        -1,
    ]
    assert tidy("Café  São-Paulo") == "cafe sao paulo"
    assert tidy("किताब, 東京") == "किताब 東京"
    assert Vocabulary.learn(["a", "", "b\nc"])[1].indptr.tolist() == [0, 1, 1, 4]


def test_pairs_do_not_depend_on_the_hash_seed():
    code = (
        "import seedbed; texts = [f'{i % 7} mill {i * 37 % 10}th street' for i in range(100)];"
        "print(list(seedbed.Canopy(random_state=0).fit(texts).pairs()))"
    )
    here = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], env=here | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second and first.count(b"(") > 10


def test_a_common_word_makes_no_giant_canopy_and_blanks_match_nothing():
    texts = [*firms(100_000), "", " ", None, "--"]
    texts[1] = texts[0].replace("ltd", "ltd.")
    model = Canopy(random_state=0).fit(texts)
    assert model.membership_.sum(axis=0).max() < 50
    pairs = model.pairs()
    assert next(iter(pairs)) == (0, 1)
    assert max(block.max() for block in pairs.blocks()) < 100_000
    assert len(set(model.labels_[-4:])) == 4


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_zero_row_has_no_direction(layout):
    X = layout(np.array([[0.0, 0], [1, 0], [0, 0], [2, 0.1]]))
    assert list(Canopy(1.9, 1.5, metric="cosine").fit(X).pairs()) == [(1, 3)]


def test_crowding_is_refused_with_thresholds_that_fit():
    X = np.random.default_rng(0).random((30_000, 2))
    with pytest.raises(InputError, match="GB") as refusal:
        Canopy(0.5, 0.001, memory_limit=5e7).fit(X)
    suggested = re.findall(r"loose=([\d.e-]+) and tight=([\d.e-]+) for", str(refusal.value))
    assert len(suggested) == 2
    for loose, tight in suggested:
        assert Canopy(float(loose), float(tight), memory_limit=5e7).fit(X).n_canopies_ > 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.random.default_rng(0).normal(size=(80, 9)),
        lambda: sparse.random_array((80, 9), density=0.5, rng=0).tocsr(),
        mixed_table,
        lambda: firms(40) * 2,
        lambda: pd.DataFrame({"id": range(80), "name": firms(40) * 2, "town": "Leeds"}),
    ],
)
def test_a_saved_model_predicts_the_same(make, tmp_path):
    X = make()
    model = Canopy(random_state=0).fit(X)
    model.save(tmp_path / "m.npz")
    for copy in seedbed.load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(model)):
        assert (copy.predict(X) == model.labels_).all()
        assert list(copy.pairs()) == list(model.pairs())
        assert copy.summary() == model.summary()


def test_files_of_format_version_1_still_open():
    text, table, mixture, kmeans = (
        seedbed.load(Path(__file__).with_name(f"version-1-{name}.npz"))
        for name in ("text", "table", "mixture", "kmeans")
    )
    assert text.predict(["Zenith bakery.", "acme tool", "other"]).tolist() == [1, 0, -1]
    rows = pd.DataFrame({"kind": ["b", "a", "a"], "x": [10.5, 1.2, 99]})
    assert table.predict(rows).tolist() == [1, 0, -1]
    assert kmeans.cluster_centers_.tolist() == [[0.5], [10.5]]
    assert kmeans.predict([[9.0], [2.0]]).tolist() == [1, 0]
    assert kmeans.canopy_.predict([[11.0], [5.0]]).tolist() == [1, -1]
    assert mixture.predict([[10.0], [0.0]]).tolist() == [1, 0]
    assert mixture.score([[0.5]]) == pytest.approx(np.log(0.5 / np.sqrt(2 * np.pi * 0.25)), 1e-4)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"loose": 1, "tight": 2}, [[0.0]], "must not be above loose"),
        ({"tight": 0}, [[0.0]], "tight must be a number above 0"),
        ({"loose": np.nan}, [[0.0]], "loose must be"),
        ({"metric": "hamming"}, [[0.0]], "metric must be one of"),
        ({"metric": "euclidean"}, ["a"], "needs numbers"),
        ({"metric": "levenshtein"}, [[1.0]], "needs text"),
        ({"metric": lambda a, b: np.nan}, [[0.0], [1.0]], "must be 0 or more"),
        ({"metric": lambda a, b: 5, "loose": 2, "tight": 1}, [[0.0]], "from itself"),
        ({"columns": [3]}, [[0.0]], "none is 3"),
        ({}, [[0.0], [np.inf]], "infinity at row 1, column 0"),
        ({}, np.empty((0, 2)), "no rows"),
        ({}, "text", "one string"),
    ],
)
def test_bad_input_is_named(options, X, message):
    with pytest.raises(InputError, match=message):
        Canopy(**options).fit(X)


@pytest.mark.parametrize("metric", ["jaccard", "cosine", "manhattan"])
def test_a_table_of_booleans_is_measured_as_its_array(metric):
    X = np.random.default_rng(0).random((80, 6)) < 0.5
    table, model = pd.DataFrame(X, columns=[*"abcdef"]), Canopy(metric=metric, random_state=0)
    labels, distances = model.fit(X).labels_, model.distances_
    np.testing.assert_allclose(model.fit(table).distances_, distances, atol=1e-6)
    assert (model.predict(table) == labels)[X.any(axis=1)].all()


def test_a_batch_of_gaps_matches_nothing():
    assert Canopy().fit(["acme", "zenith"]).predict([None, np.nan]).tolist() == [-1, -1]


def test_records_may_hold_lists():
    table = pd.DataFrame({"tags": [[1], [1], [2]], "name": ["Ann Lee", "ann lee", "Bob Ray"]})
    assert Canopy(shuffle=False).fit_predict(table).tolist() == [0, 0, 1]
