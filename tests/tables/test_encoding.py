import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from seedbed import InputError, split
from seedbed.tables.columns import GAP, UNSEEN
from seedbed.tables.encoding import Encoded, Encoding
from seedbed.tables.matrix import OneHot

TABLE = pd.DataFrame(
    {
        "plan": ["pro", "basic", None, "basic"],
        "spend": [1.0, np.nan, 9.0, 14.0],
        "joined": pd.to_datetime(["2024-01-01", "2024-01-03", None, "2024-01-05"]).as_unit("us"),
        "active": [True, False, True, True],
        "size": pd.Categorical(["s", "l", "m", "s"], ["s", "m", "l"], ordered=True),
    }
)


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_pandas, pa.table])
def test_learning_from_each_library(convert):
    encoding, encoded = Encoding.learn(convert(TABLE))
    plan, spend, joined, active, _ = encoding.columns
    assert (plan.levels, plan.mode, plan.gaps) == (("basic", "pro"), 0, 1)
    assert (spend.mean, spend.deviation) == (8, pytest.approx(TABLE["spend"].std()))
    assert (joined.kind, joined.mean, joined.deviation) == ("date", 19725, 2)
    assert (active.kind, active.mode) == ("boolean", 1)
    assert encoded.codes[:, 0].tolist() == [1, 0, GAP, 0]
    assert encoding.gaps(encoded) == {"plan": 1, "spend": 1, "joined": 1}


def test_decoding_gives_the_table_back_even_through_json():
    zoned = TABLE.assign(
        joined=TABLE["joined"].dt.tz_localize("Asia/Tokyo"),
        wait=pd.to_timedelta([1, 2, None, 90], "s").as_unit("us"),
    )
    encoding, encoded = Encoding.learn(zoned)
    again = Encoding.from_manifest(json.loads(json.dumps(encoding.to_manifest())))
    assert again.columns == encoding.columns
    pd.testing.assert_frame_equal(again.decode(encoded), zoned)


def test_new_rows_match_by_name_and_label():
    encoding, _ = Encoding.learn(TABLE)
    new = pd.DataFrame(
        {
            "size": pd.Categorical(["l", "xl"], ["xl", "l"]),
            "other": [1, 2],
            "Active ": ["FALSE", "?"],
            "joined": ["2 Jan 2024", None],
            "spend": ["1,234.5", "NA"],
            "plan": [" Pro", "team"],
        }
    )
    encoded = encoding.encode(new)
    assert encoded.codes.tolist() == [[1, 0, 2], [UNSEEN, GAP, UNSEEN]]
    np.testing.assert_array_equal(encoded.numbers, [[1234.5, 19724], [np.nan, np.nan]])
    assert encoding.unseen(encoded) == {"plan": 1, "size": 1}
    with pytest.raises(InputError, match="no column 'spend'"):
        encoding.encode(new.drop(columns="spend"))
    with pytest.raises(InputError, match="'spend' holds numbers, but see 'lots' in row 0"):
        encoding.encode(new.assign(spend="lots"))
    with pytest.raises(InputError, match="'joined' must hold dates"):
        encoding.encode(new.assign(joined=45000))


def test_codes_match_without_their_leading_zeros():
    encoding, _ = Encoding.learn(pd.DataFrame({"area": ["01234", "90210"] * 2, "x": range(4)}))
    new = pd.DataFrame({"area": [90210, 1234, np.nan], "x": 0})
    assert encoding.encode(new).codes[:, 0].tolist() == [1, 0, GAP]


def test_what_is_left_out():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "row": np.arange(1, 51),
            "CustomerID": random.permutation(1000)[:50],
            "email": [f"{i}@example.org" for i in range(50)],
            "remark": [f"called about the bill for month {i % 30}" for i in range(50)],
            "country": "NZ",
            "one": 0.1,
            "blank": np.nan,
            "tags": [[row % 2] for row in range(50)],
            "paid": random.permutation(10**6)[:50],
            "store_id": random.integers(3, size=50),
            "zip": random.integers(90210, 90214, 50),
        }
    )
    encoding, _ = Encoding.learn(table)
    assert encoding.left_out == {
        **dict.fromkeys(["row", "CustomerID", "email"], "identifier"),
        "tags": "lists",
        **{"remark": "free text", "country": "constant", "one": "constant", "blank": "empty"},
    }
    assert [column.kind for column in encoding.columns] == ["number", "category", "category"]
    assert "email" in Encoding.learn(table, keep=["email"])[0].names
    with pytest.raises(InputError, match="no usable column"):
        Encoding.learn(table[["email", "one"]])


def test_weights_count_as_repeats():
    weights = np.array([3.0, 1, 0, 1])
    weighted, _ = Encoding.learn(TABLE, weights)
    repeated, _ = Encoding.learn(TABLE.loc[[0, 0, 0, 1, 3]])
    for ours, theirs in zip(weighted.columns, repeated.columns, strict=True):
        assert (ours.mean, ours.deviation) == pytest.approx((theirs.mean, theirs.deviation))
        assert ours.mode == theirs.mode


@pytest.mark.parametrize("as_sparse", [False, True])
def test_matrix_distances_count_one_for_each_differing_column(as_sparse):
    encoding, _ = Encoding.learn(TABLE[["plan", "spend"]])
    rows = encoding.encode(pd.DataFrame({"plan": ["pro", None, "new"], "spend": [1, None, 1]}))
    one_hot = OneHot(encoding, standardize=False, weights=np.array([4.0, 1]))
    matrix = one_hot.matrix(rows, as_sparse, unseen_column=True)
    assert sparse.issparse(matrix) == as_sparse
    matrix = matrix.toarray() if as_sparse else matrix
    assert ((matrix - matrix[0]) ** 2).sum(axis=1) == pytest.approx([0, 4 + 49, 4])
    back = encoding.decode(one_hot.nearest_rows(matrix[:2]))
    assert back.to_dict("list") == {"plan": ["pro", "basic"], "spend": [1, 8]}


def test_fill_changes_only_the_gaps():
    encoding, encoded = Encoding.learn(TABLE)
    guesses = Encoded(np.full_like(encoded.numbers, 2), np.ones_like(encoded.codes))
    expected = TABLE.fillna({"plan": "pro", "spend": 2, "joined": pd.Timestamp("1970-01-03")})
    pd.testing.assert_frame_equal(encoding.fill(TABLE, guesses), expected)
    assert encoding.fill(pl.from_pandas(TABLE), guesses)["spend"].to_list() == [1, 2, 9, 14]


@pytest.mark.parametrize(
    "make",
    [np.array, sparse.coo_array, pd.DataFrame, pl.DataFrame, lambda x: pa.table([x[:, 0]], ["x"])],
)
def test_split_partitions_the_rows_in_order(make):
    parts = split(make(np.arange(100.0)[:, None]), [0.7, 0.2], random_state=1)
    rows = [np.ravel(part.toarray() if sparse.issparse(part) else np.array(part)) for part in parts]
    assert [len(each) for each in rows] == [70, 20, 10]
    assert all((np.diff(each) > 0).all() for each in rows)
    assert sorted(np.concatenate(rows)) == list(range(100))
    assert rows[0].tolist() != list(range(70))


@pytest.mark.parametrize("ratios", [[0.5, 0.5], [-0.1], [], [0.001]])
def test_split_refuses_bad_ratios(ratios):
    with pytest.raises(InputError, match="ratios"):
        split(np.zeros((10, 1)), ratios)
