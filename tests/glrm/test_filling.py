from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from glrm_reference import cells_for
from scipy import sparse

from seedbed import GLRM, InputError, load

MULTIPLES = np.outer([1.0, 2, 3], [1, 2, 3])


@pytest.mark.parametrize("seed", [1, 2, 4])
@pytest.mark.parametrize("absent", [False, True])
def test_counts_are_filled_believably_when_y_runs_away(tmp_path, seed, absent):
    truth = cells_for("poisson", 200, 10, 0, seed)
    gaps = np.random.default_rng(1).random(truth.shape) < 0.3
    rows = cells = np.where(gaps, np.nan, truth)
    if absent:
        rows = sparse.csr_array((truth[~gaps], np.nonzero(~gaps)), truth.shape)
    model = GLRM(3, loss="poisson", sparse_as="gaps", n_init=1, random_state=0).fit(rows)
    assert model.impute(rows, shrink=False).max() > 1e6
    filled, plain = model.impute(rows), np.nanmean(cells, axis=0)
    assert ((filled - truth)[gaps] ** 2).sum() < 5 * ((plain - truth)[gaps] ** 2).sum()
    held_out = model.evaluate(rows, hide=0.1)
    assert held_out.error < 10 * held_out.baseline
    model.save(tmp_path / "model.npz")
    assert np.array_equal(load(tmp_path / "model.npz").impute(rows), filled)


@pytest.mark.parametrize("seed", [1, 2, 4])
@pytest.mark.parametrize("loss", ["poisson", "logistic", "hinge", "categorical", "ordinal"])
def test_losses_without_a_minimum_stay_in_bounds_under_a_ridge(loss, seed):
    by_level = loss in ("categorical", "ordinal")
    cells = cells_for("quadratic" if by_level else loss, 200, 10, 0, seed).round()
    ridge = {"regularization_x": "quadratic", "regularization_y": "quadratic"}
    model = GLRM(3, loss=loss, gamma_x=1, gamma_y=1, n_init=1, random_state=0, **ridge).fit(cells)
    assert abs(model.embedding_ @ model.components_).max() < 20
    held_out = model.holdout_error(cells, 0.3)
    assert held_out.error < 1.02 * held_out.baseline


def test_a_sound_model_fills_a_count_above_any_in_training():
    model = GLRM(1, loss="poisson", random_state=0).fit(np.exp(MULTIPLES / 2))
    row = [[np.exp(2), np.exp(4), np.nan]]
    assert model.impute(row)[0, 2] == pytest.approx(np.exp(6), rel=1e-4)


@pytest.mark.parametrize("as_table", [pd.DataFrame, pa.table])
def test_columns_keep_their_types_and_digits(as_table):
    size = np.random.default_rng(0).standard_normal(60)
    moments = pd.Timestamp("2024-01-01").as_unit("ns") + pd.to_timedelta(size, "D")
    frame = pd.DataFrame(
        {
            "single": size.astype("f4"),
            "nullable": pd.array(size, "Float64"),
            "flag": pd.array(size > 0, "boolean"),
            "text": pd.array(np.where(size > 1, "a", "b"), "string"),
            "moment": moments.tz_localize("Europe/Paris"),
            "second": moments.as_unit("s"),
            "wait": pd.to_timedelta(size, "h"),
        }
    )
    frame = frame.mask(np.eye(60, 7, dtype=bool)).assign(whole=(9 * size).astype("i2"))
    rows = as_table(frame)
    filled = GLRM(1, max_iter=5, random_state=0).fit(rows).impute(rows)
    if as_table is pa.table:
        assert filled.schema.types == rows.schema.types
        filled, frame = (each.to_pandas(ignore_metadata=True) for each in (filled, rows))
        filled, frame = (each.astype({"flag": "boolean"}) for each in (filled, frame))
    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(filled.mask(frame.isna()), frame, check_exact=True)


def test_a_model_of_an_array_leaves_whole_numbers_alone():
    model, large = GLRM(1, scaling=None).fit(MULTIPLES), 2**55 + 1
    filled = model.impute(pd.DataFrame({"a": [4, large], "b": [None, 1.0], "c": [12, 1]}))
    assert filled["a"].tolist() == [4, large]
    assert filled["b"].tolist() == pytest.approx([8, 1])
    assert model.impute(np.array([[large, 1, 1]])).tolist() == [[large, 1, 1]]


@pytest.mark.parametrize(
    "training,loss", [(pd.DataFrame(MULTIPLES), "quadratic"), (MULTIPLES, {0: "ordinal"})]
)
@pytest.mark.parametrize(
    "row", [sparse.csr_array([[3.0, 0, 9]]), np.ma.masked_equal([[3, 77, 9]], 77)]
)
def test_absent_and_masked_cells_are_gaps_to_every_model(training, loss, row):
    model = GLRM(1, loss=loss, sparse_as="gaps", max_iter=20, random_state=0).fit(training)
    for call in (model.transform, model.impute):
        assert np.array_equal(call(row), call([[3, np.nan, 9]]))


def test_dates_are_numbers_in_working_units():
    days = np.array([0, 10, 20])
    table = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")})
    model = GLRM(1).fit(table)
    rebuilt = model.inverse_transform(model.embedding_ / 2, original_units=False)
    assert rebuilt["day"].tolist() == pytest.approx([-0.5, 0, 0.5])


def test_long_codes_name_different_components():
    model = GLRM(1, loss="categorical", max_iter=2).fit([[1000001], [1000002]])
    assert model.component_names_ == ["0=1000001", "0=1000002"]


def test_a_constrained_rank_is_limited_by_the_rows():
    with pytest.raises(InputError, match="table's 90 rows"):
        GLRM(91, regularization_x="simplex").fit(cells_for("quadratic"))


def test_files_of_version_1_still_open():
    """The array had rows in proportion 1:2:3. The table's columns all rose with `size`."""
    model = load(Path(__file__).with_name("version-1-array.npz"))
    assert model.impute([[4, np.nan, 12]])[0] == pytest.approx([4, 8, 12])
    model = load(Path(__file__).with_name("version-1-table.npz"))
    filled = model.impute(pd.DataFrame({"size": [1, 19]}, columns=model.feature_names_in_))
    assert filled[["kind", "grade", "plant"]].to_numpy().tolist() == [
        ["small", 10, "north"],
        ["big", 50, "north"],
    ]
    assert filled["visits"][0] < 2 < filled["visits"][1]
    assert filled["day"].tolist() == [pd.Timestamp("2024-01-05"), pd.Timestamp("2024-01-17")]
    assert "Rank 1 model of 21 rows" in str(model.summary())
