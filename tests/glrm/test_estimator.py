import pickle

import glrm_reference as reference
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from glrm_reference import cells_for
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from seedbed import GLRM, InputError, load

RIDGE = {"regularization_x": "quadratic", "regularization_y": "quadratic"}
RIDGE |= {"gamma_x": 0.5, "gamma_y": 0.5, "random_state": 0}


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    size, side = random.standard_normal((2, 200))
    frame = pd.DataFrame(
        {
            "plant": "north",
            "amount": 500 + 100 * size + 5 * random.standard_normal(200),
            "colour": np.array(["red", "green", "blue"])[np.digitize(side, (-0.5, 0.5))],
            "weight": 3 + size + side,
            "grade": pd.cut(size, (-9, -0.7, 0, 0.7, 9), labels=["poor", "fair", "good", "best"]),
            "flag": (size > side).astype(float),
            "day": pd.Timestamp("2024-06-01") + pd.to_timedelta(np.round(30 * side), "D"),
        }
    ).set_axis(range(1000, 1200))
    return frame, frame.mask(random.random(frame.shape) < 0.1)


@parametrize_with_checks([GLRM(), GLRM(loss="huber", **RIDGE)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("scaling", [None, "auto"])
def test_a_new_row_is_filled_from_an_exact_model(scaling):
    model = GLRM(1, scaling=scaling).fit([[1, 2, 3], [2, 4, 6], [3, 6, 9]])
    row = [[4, np.nan, 12]]
    assert model.impute(row)[0] == pytest.approx([4, 8, 12])
    assert model.inverse_transform(model.transform(row))[0] == pytest.approx([4, 8, 12])


@pytest.mark.parametrize("columns", [slice(None), ["amount", "weight", "flag"]])
@pytest.mark.parametrize("on_x", ["quadratic", "non_negative", "simplex"])
def test_a_row_gets_one_answer_however_it_is_scored(table, tmp_path, columns, on_x):
    rows = table[1].loc[:, columns]
    model = GLRM(3, max_iter=20, **RIDGE | {"regularization_x": on_x}).fit(rows)
    batch, filled = model.transform(rows), model.impute(rows)
    for place in range(0, 200, 23):
        assert np.array_equal(model.transform(rows.iloc[[place]])[0], batch[place])
    model.save(tmp_path / "model.npz")
    for twin in (load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(twin.transform(rows), batch)
        pd.testing.assert_frame_equal(twin.impute(rows), filled)
        assert np.array_equal(twin.svd().singular_values, model.svd().singular_values)
    shuffled = rows.iloc[:, ::-1].copy()
    if "colour" in rows:
        shuffled["colour"] = pd.Categorical(rows["colour"], ["red", "mauve", "blue", "green"])
    assert np.array_equal(model.transform(shuffled), batch)


def test_a_loss_stays_with_its_column_when_another_is_dropped(table):
    rows = table[0][["plant", "amount", "flag"]]
    model = GLRM(1, loss={"flag": "logistic"}, **RIDGE).fit(rows)
    assert model.losses_ == {"amount": "quadratic", "flag": "logistic"}
    assert model.left_out_ == {"plant": "constant"}
    u, amount = model.embedding_ @ model.components_, rows["amount"]
    loss = ((u[:, 0] - (amount - amount.mean()) / amount.std()) ** 2).sum()
    loss += reference.LOSSES["logistic"](u[:, 1], rows["flag"]).sum()
    penalties = (model.embedding_**2).sum() + (model.components_**2).sum()
    assert model.objective_ == pytest.approx(loss + 0.5 * penalties)
    assert set(model.inverse_transform(model.embedding_)["flag"]) == {0, 1}


def test_level_losses_are_hinges_on_levels_and_on_thresholds(table):
    rows = table[1][["colour", "grade"]]
    model = GLRM(2, loss={"grade": "ordinal"}, **RIDGE).fit(rows)
    assert model.component_names_ == [
        *("colour=blue", "colour=green", "colour=red", "grade>poor", "grade>fair", "grade>good")
    ]
    u, hinge = model.embedding_ @ model.components_, reference.LOSSES["hinge"]
    colours, grades = (rows[name].astype("category").cat.codes.to_numpy() for name in rows)
    loss = hinge(u[:, :3], colours[:, None] == np.arange(3))[colours >= 0].sum()
    loss += hinge(u[:, 3:], grades[:, None] > np.arange(3))[grades >= 0].sum()
    penalties = (model.embedding_**2).sum() + (model.components_**2).sum()
    assert model.objective_ == pytest.approx(loss + 0.5 * penalties)


def test_numbers_can_stand_for_levels():
    score = np.linspace(-1, 1, 60)
    cells = np.c_[score, np.array([10, 20, 50])[np.digitize(score, (-0.3, 0.3))], 1 + (score > 0)]
    model = GLRM(2, loss={1: "ordinal", 2: "hinge"}, **RIDGE).fit(cells)
    filled = model.impute([[-0.9, np.nan, np.nan], [0.9, np.nan, np.nan], [0.9, 33, 2]])
    assert filled.tolist() == [[-0.9, 10, 1], [0.9, 50, 2], [0.9, 33, 2]]


def test_impute_changes_only_the_gaps(table):
    truth, rows = table
    rows = rows.assign(id=[f"r{n}" for n in range(200)])
    rows.iloc[0, 2], before = "mauve", rows.copy()
    before.iloc[0, 2] = "mauve"
    filled = GLRM(3, **RIDGE).fit(table[1]).impute(rows)
    pd.testing.assert_frame_equal(rows, before)
    pd.testing.assert_frame_equal(filled.mask(rows.isna()), rows, check_dtype=False)
    assert not filled.isna().any(axis=None)
    assert (filled["plant"] == "north").all()
    assert (filled["day"] == filled["day"].dt.normalize()).all()
    gaps = rows["amount"].isna()
    assert (filled["amount"] - truth["amount"])[gaps].std() < 50


def test_impute_gives_back_the_kind_of_input_it_got():
    cells = cells_for("quadratic")
    frame = pd.DataFrame(cells, columns=list("abcdefgh"))
    for model in (GLRM(random_state=0).fit(cells), GLRM(random_state=0).fit(frame)):
        expected = model.impute(cells)
        assert isinstance(expected, np.ndarray)
        assert model.impute(frame).to_numpy() == pytest.approx(expected)
        assert model.impute(pa.table(frame)).to_pandas().to_numpy() == pytest.approx(expected)
        assert model.impute(np.ma.masked_invalid(cells)) == pytest.approx(expected)
        plain = model.inverse_transform(model.transform(cells))
        assert model.impute(cells, shrink=False) == pytest.approx(
            np.where(frame.isna(), plain, cells)
        )


@pytest.mark.parametrize(
    "scaling,working",
    [
        (None, lambda a: a),
        ("standardize", lambda a: (a - a.mean()) / a.std()),
        ("auto", lambda a: (a - a.mean()) / a.std()),
        ("normalize", lambda a: (a - a.mean()) / (a.max() - a.min())),
        ("demean", lambda a: a - a.mean()),
        ("descale", lambda a: a / a.std()),
    ],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_scalings(scaling, working, dtype):
    cells = (1000 + cells_for("quadratic", 5000, 20) * np.arange(1, 21)).astype(dtype)
    model = GLRM(scaling=scaling, max_iter=3, random_state=0).fit(cells)
    rebuilt = model.inverse_transform(model.embedding_, original_units=False)
    misses = rebuilt - working(pd.DataFrame(cells, dtype=float)).to_numpy()
    assert model.objective_ == pytest.approx(np.nansum(misses**2), rel=1e-9)
    assert model.evaluate(cells).numerr == pytest.approx(model.objective_, rel=1e-6)
    assert np.nanstd(model.inverse_transform(model.embedding_) - cells) < np.nanstd(cells)


def test_automatic_scaling_suits_constraints_and_losses():
    counts = cells_for("poisson", gaps=0) + 5
    signs = {"regularization_x": "non_negative", "regularization_y": "non_negative"}
    for given, scaling in ((signs, "descale"), ({"loss": "poisson"}, None)):
        found = (
            GLRM(scaling=each, random_state=0, **given).fit(counts) for each in ("auto", scaling)
        )
        assert len({model.objective_ for model in found}) == 1


def test_users_starts_are_where_the_fit_begins(table):
    rows = table[1]
    model = GLRM(3, **RIDGE).fit(rows)
    x, y = model.embedding_, model.components_
    for init in (y, {"X": x}, {"X": x, "Y": y}):
        again = GLRM(3, init=init, max_iter=1, **RIDGE).fit(rows)
        assert again.objective_ == pytest.approx(model.objective_, rel=0.1)
    assert again.history_[0] == pytest.approx(model.objective_, rel=1e-12)
    again = GLRM(3, init=table[0].iloc[:3], **RIDGE).fit(rows)
    assert again.objective_ == pytest.approx(model.objective_, rel=0.1)


def test_archetypes_and_svd(table):
    model = GLRM(3, max_iter=20, **RIDGE).fit(table[1])
    assert list(model.archetypes_) == list(table[1])
    assert set(model.archetypes_["grade"]) <= {"poor", "fair", "good", "best"}
    _, values, right = np.linalg.svd(model.embedding_ @ model.components_, full_matrices=False)
    assert model.svd().singular_values == pytest.approx(values[:3])
    assert abs(model.svd().right_vectors @ right[:3].T) == pytest.approx(np.eye(3), abs=1e-8)


def test_held_out_error_finds_the_rank():
    random = np.random.default_rng(0)
    cells = random.standard_normal((150, 3)) @ random.standard_normal((3, 20))
    cells += 0.5 * random.standard_normal(cells.shape)
    models = [GLRM(rank, random_state=0) for rank in range(1, 8)]
    refitted = [model.holdout_error(cells).error for model in models]
    scored = [-model.fit(cells[:75]).score(cells[75:]) for model in models]
    for errors in (refitted, scored):
        assert errors[1] > 2 * errors[2]
        assert errors[2] < 1.05 * min(errors)


@pytest.mark.parametrize("gamma", [0, 0.1])
def test_imputing_adult_beats_means_and_modes(data_file, gamma):
    truth = pd.read_csv(data_file("adult.csv.gz"), nrows=8000)
    hidden = (np.random.default_rng(0).random(truth.shape) < 0.1) & truth.notna()
    rows, numeric = truth.mask(hidden), truth.select_dtypes("number").columns
    model = GLRM(5, **RIDGE | {"gamma_x": gamma, "gamma_y": gamma}).fit(rows)
    plain = rows.fillna(rows[numeric].mean()).fillna(rows.mode().iloc[0])

    def errors(filled):
        numbers = ((filled[numeric] - truth[numeric]) / truth[numeric].std()) ** 2
        return numbers.sum(axis=None), ((filled != truth) & hidden).drop(columns=numeric).sum(
            axis=None
        )

    assert np.less(errors(model.impute(rows)), errors(plain)).all()


def test_rows_and_columns_without_cells():
    cells = cells_for("quadratic")
    cells[3], cells[:, 2] = np.nan, np.nan
    model = GLRM(random_state=0).fit(cells)
    assert np.isfinite(model.embedding_).all()
    assert np.isnan(model.impute(cells)).mean(axis=0).tolist() == [0, 0, 1, 0, 0, 0, 0, 0]


def test_a_callback_stops_the_fit():
    model = GLRM(loss="absolute", callback=lambda event: event.done == 3).fit(cells_for("absolute"))
    assert (model.stop_reason_, model.n_iter_, len(model.history_)) == ("callback", 3, 4)


@pytest.mark.parametrize(
    "given,message",
    [
        ({"loss": {"weight": "poisson"}}, "column 'weight' has -"),
        ({"loss": {"amount": "logistic"}}, "two different values, but column 'amount'"),
        ({"loss": {"colour": "hinge"}}, "column 'colour' has 3"),
        ({"loss": {"colour": "huber"}}, "column 'colour' has levels"),
        ({"loss": {"amuont": "huber"}}, "did you mean 'amount'"),
        ({"loss": "squared"}, "loss must be one of"),
        ({"multi_loss": "huber"}, "multi_loss must be one of"),
        ({"regularization_y": "l3"}, "regularization_y must be one of"),
        ({"gamma_x": -1}, "gamma_x must be"),
        ({"scaling": "zscore"}, "scaling must be one of"),
        ({"n_components": 12}, "more than the 11 columns"),
        ({"n_components": 0}, "n_components must be"),
        ({"init": np.ones((2, 3))}, r"shape \(2, 11\)"),
        ({"init": {"Z": 1}}, "'X' and 'Y'"),
        ({"period": 0}, "period must be"),
    ],
)
def test_mistakes_are_named(table, given, message):
    with pytest.raises(InputError, match=message):
        GLRM(**given).fit(table[0])


@pytest.mark.parametrize("stored", [np.array, sparse.csr_array])
@pytest.mark.parametrize("loss,value", [("quadratic", np.inf), ("poisson", -1), ("logistic", 0.5)])
def test_bad_cells_are_located_in_new_rows_too(stored, loss, value):
    cells = cells_for(loss, gaps=0)
    model = GLRM(loss=loss, max_iter=2).fit(stored(cells))
    cells[5:8, 3] = 0, 1, value
    for call in (model.transform, model.impute, model.fit):
        with pytest.raises(InputError, match=r"column 3\b"):
            call(stored(cells))
