"""A scanned table is the table that `read_table` gives."""

import gzip
import os
import pickle
import resource
import signal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from seedbed import InputError, KMeans, read_table, scan
from seedbed.tables import blocks
from seedbed.tables.scanned import series


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(series, "BLOCK_BYTES", 2048)
        yield


def assert_scanned(where, expected, **choices):
    source = scan(where, **choices)
    pieces = [pickle.loads(pickle.dumps(piece)).read() for piece in source.cut(20_000)]
    if isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(np.concatenate(pieces), expected, strict=True)
        return source
    for rows in pieces:
        assert list(map(str, rows.dtypes)) == list(map(str, source.sample.dtypes))
    pd.testing.assert_frame_equal(source.whole(), expected)
    assert sum(map(len, pieces)) == len(expected)
    return source


def customers(height=900):
    random = np.random.default_rng(0)
    table = {
        "id": np.arange(height),
        "zip": [f"{code:05}" for code in np.sort(random.integers(9000, 99999, height))[::-1]],
        "spend": random.normal(size=height).round(3),
        "visits": pd.array([*range(height - 1), None], "Int64"),
        "late": [*range(height - 1), 0.5],
        "day": ["01/02/2024"] * (height - 1) + ["25/02/2024"],
        "paid": ["True", "False"] * (height // 2 - 1) + ["", "True"],
        "note": [""] * (height - 2) + ['café, "so"\nsaid', "NA"],
        "price": [f"${n:,}" for n in random.integers(10**5, size=height)],
    }
    return pd.DataFrame(table, dtype=object)


@pytest.mark.parametrize(
    ("name", "saving"),
    [
        ("t.csv.xz", {}),
        ("t.csv.gz", {"sep": ";", "lineterminator": "\r\n"}),
        ("t.csv.zip", {"encoding": "cp1252"}),
        ("t.tsv", {"sep": "\t", "encoding": "utf-16"}),
        ("t.csv", {"quoting": 1, "encoding": "utf-8-sig", "header": False}),
    ],
)
def test_types_that_show_late(tmp_path, name, saving):
    customers().to_csv(path := tmp_path / name, index=False, **saving)
    expected = read_table(path)
    assert assert_scanned(path, expected).whole().attrs == expected.attrs


@pytest.mark.parametrize("mixed", [False, True])
def test_many_columns_of_numbers(tmp_path, mixed):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(5, 1, (600, 80)).round(3)).add_prefix("x")
    if mixed:
        table[table.columns[1::2]] = random.integers(9, size=(600, 40))
        table.insert(7, "kind", random.choice(["a", "b"], 600))
        table = table.astype(object).assign(fixed=0.1, store_id=np.arange(600) % 3)
        table.iloc[:300, 0] = table.iloc[-1, 1] = None
    table.to_csv(path := tmp_path / "t.csv", index=False)
    source = assert_scanned(path, table := read_table(path))
    weights = random.integers(3, size=600)
    whole, streamed = (
        KMeans(3, init=table[-4:-1], standardize=True, memory_limit="1MB").fit(X, None, weights)
        for X in (table, source)
    )
    assert np.array_equal(streamed.labels_, whole.labels_)
    assert str(streamed.summary()) == str(whole.summary())
    np.testing.assert_allclose(whole.transform(source), streamed.transform(table.iloc[:, ::-1]))
    table.loc[400, "x2"] = np.inf
    table.to_csv(path, index=False)
    for call in (whole.predict, streamed.fit):
        with pytest.raises(InputError, match="'x2' has infinity in data row 401 of"):
            call(scan(path))


def test_choices_and_margins(tmp_path):
    rows = [f"r{n % 7},{n},{n % 3}" if n % 200 else ",," for n in range(1, 1500)]
    text = "\n".join(["Sales", "", "name,x,y", ",kg,m", *rows, "Total,1,2"])
    (path := tmp_path / "t.csv").write_text(text)
    choices = {"categorical": ["y"], "ignore": ["name"]}
    expected = read_table(path, **choices)
    source = assert_scanned(path, expected, **choices)
    assert source.notes == expected.attrs["notes"]
    assert source.place(1000) == f"data row 1007 of {path}"


def test_totals_are_judged_over_all_the_files(tmp_path):
    shards = [
        ["Good", "Poor", "Average"],
        ["Average", "Good"],
        ["Poor"],
        ["Good"] * 3 + ["Average"],
    ]
    shards.append(["Mean"] + ["Good"] * 2000 + ["Mean"])
    for number, words in enumerate(shards):
        rows = [f"{word},1" for word in words] + ["Total,9"] * (number < 3)
        (tmp_path / f"{number}.csv").write_text("\n".join(["rating,n", *rows]))
    assert_scanned(tmp_path, pd.DataFrame({"rating": np.concatenate(shards), "n": 1}))


def test_a_small_file_under_another_title_keeps_the_separator(tmp_path):
    for number, rows in enumerate(["u\t1\t5 kg\n" * 20, "\t2\t6 kg\n\t\t7 kg\n\t3\t8 kg\n"]):
        (tmp_path / f"{number}.csv").write_text(f"Report {number}\n\na\tb\tc\n{rows}")
    assert scan(tmp_path).whole()["c"].tolist() == [5] * 20 + [6, 7, 8]


CELL = st.text('a,"\n ', max_size=6).map(lambda text: '"' + text.replace('"', '""') + '"')


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(CELL | st.just("b"), CELL), min_size=1, max_size=7), st.booleans())
def test_blocks_never_split_a_quoted_cell(tmp_path_factory, rows, inches):
    lines = [f"{n},{a},{b}" for n, (a, b) in enumerate(rows * (900 // len(rows)))]
    lines[300] = '1,5" disk,c' if inches else lines[300]
    path = tmp_path_factory.mktemp("quotes") / "t.csv"
    path.write_text("\n".join(["n,a,b", *["0,a,b"] * 100, *lines]))
    assert_scanned(path, read_table(path))


def test_shards_of_every_habit(tmp_path):
    table = customers()
    table.to_csv(whole := tmp_path / "whole.csv", index=False)
    (folder := tmp_path / "shards").mkdir()
    table[:300].to_csv(folder / "1.csv", index=False)
    table[:0].to_csv(folder / "2.csv", index=False)
    (folder / "3.csv").touch()
    table[300:301].to_csv(folder / "4.csv.gz", index=False)
    table[301:600].to_csv(folder / "5.csv", index=False, header=False)
    table[600:].iloc[:, ::-1].rename(columns=str.upper).to_csv(folder / "10.csv", index=False)
    source = assert_scanned(folder, read_table(whole))
    assert source.place(601) == f"data row 2 of {folder / '10.csv'}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,z\n1,2\n", "b.csv has no column 'y'"),
        ("x,y,z\n1,2,3\n", "b.csv has a column 'z'"),
        ("1,2,3\n4,5,6\n", "b.csv has 3 columns"),
        ("x,y\n" + "1,2\n" * 3000 + "1", "b.csv: line 3002 has 1 cell"),
        ("x,y\n" + "1,2\n" * 3000 + "1,two\n", "'two' in data row 3001 of .*b.csv"),
        ("x,y\n" + "1,2\n" * 3000 + '1,"2\n' + "1,2\n" * 9000, "b.csv: line 3002 has a quotation"),
    ],
    ids=range(6),
)
def test_a_bad_shard_is_named(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(blocks, "LONGEST_ROW", 10_000)
    (tmp_path / "a.csv").write_text("x,y\n1,2\n3,4\n")
    (tmp_path / "b.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        scan(tmp_path)


def test_damaged_changed_and_mixed_files_are_named(tmp_path):
    customers().to_csv(path := tmp_path / "a.csv", index=False)
    (piece,) = scan(path).cut(1e9)
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(path.read_bytes())[:-500])
    read_table(path).to_parquet(tmp_path / "c.parquet")
    os.truncate(tmp_path / "c.parquet", 2000)
    for where, message in (("b*", "b.csv.gz"), ("c*", "c.parquet"), ("*", "c.parquet is not in")):
        with pytest.raises(InputError, match=message):
            scan(tmp_path / where)
    os.truncate(path, 100)
    with pytest.raises(InputError, match=r"a\.csv: it has changed"):
        piece.read()


def test_no_room_for_the_working_copy(tmp_path):
    customers().to_csv(path := tmp_path / "a.csv", index=False)
    limits, action = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    assert action == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"working copy of .*a\.csv.*TMPDIR"):
            scan(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_parquet_shards_whose_types_differ(tmp_path):
    first = {"n": [1, 2] * 400, "text": [None] * 800, "kind": pd.Categorical(["a", "b"] * 400)}
    second = {"kind": pd.Categorical(["c"]), "text": ["1,234.5"], "n": [0.5]}
    for name, columns in (("a", first), ("b", second)):
        pd.DataFrame(columns).to_parquet(tmp_path / f"{name}.parquet")
    kinds = pd.Categorical(["a", "b"] * 400 + ["c"])
    expected = {"n": [1, 2] * 400 + [0.5], "text": [np.nan] * 800 + [1234.5], "kind": kinds}
    assert_scanned(tmp_path, pd.DataFrame(expected))
    (block,) = scan(tmp_path / "b.parquet").blocks()
    assert block.cells.schema.types == parquet.read_schema(tmp_path / "b.parquet").types
    pd.DataFrame(second | {"n": ["x"]}).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"'n' holds large_string in .*b\.parquet"):
        scan(tmp_path)


def save_vectors(path, rows, list_type, **saving):
    vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
    vectors = vectors.cast(list_type(vectors.type.value_type)) if list_type else vectors
    table = pa.table({"id": np.arange(len(rows)), "v": vectors})
    parquet.write_table(table, path, **saving)


@pytest.mark.parametrize("list_type", [None, pa.list_, pa.large_list])
@pytest.mark.parametrize("dtype", ["f2", "f4", "i1"])
def test_an_embedding_column_is_an_array(tmp_path, list_type, dtype):
    rows = np.random.default_rng(0).normal(0, 20, (700, 32)).astype(dtype)
    save_vectors(tmp_path / "a.parquet", rows[:500], list_type, row_group_size=300)
    save_vectors(tmp_path / "b.parquet", rows[:0], list_type)
    save_vectors(tmp_path / "c.parquet", rows[500:], list_type)
    assert assert_scanned(tmp_path, rows).place(501) == f"row 1 of {tmp_path / 'c.parquet'}"
    assert list(scan(tmp_path, ignore=["v"]).sample) == ["id"]


@pytest.mark.parametrize(
    ("cell", "message"),
    [(None, "has none in row 150"), ([1.0], "has 1 in row 150"), ([None] * 16, "gap .* row 150")],
)
def test_a_faulty_embedding_is_placed(tmp_path, cell, message):
    parquet.write_table(pa.table({"v": [[0.5] * 16] * 150 + [cell]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match=f"a.parquet: column 'v'.*{message}"):
        scan(tmp_path)
