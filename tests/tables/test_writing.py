import csv
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from seedbed import InputError, read_table
from seedbed.tables.encoding import Encoding
from seedbed.tables.outputs import whole_file
from seedbed.tables.reading import read_source
from seedbed.tables.writing import write_copy, write_table

TEXT = """zip,spend,note,card,distance
01234,1.50,=1+1,12345678901234567,1
90210,NA,"a, ""b""\nc",2,2
,,,,
00501,3e2,{=A1},3,3
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in.csv").write_text(TEXT)
    return read_source(tmp_path / "in.csv")


def test_text_copy_keeps_every_cell_and_row(source, tmp_path):
    added = {"cluster": np.array([0, 1, 0]), "distance": np.array([0.5, 1, 2])}
    assert write_copy(tmp_path / "out.csv.gz", source, added) == ["cluster", "distance_2"]
    with gzip.open(tmp_path / "out.csv.gz", "rt") as file:
        rows = list(csv.reader(file))
    assert [row[:5] for row in rows] == list(csv.reader(TEXT.splitlines(keepends=True)))
    assert [row[5] for row in rows] == ["cluster", "0", "1", "", "0"]


def test_only_cells_that_need_quotes_get_them(source, tmp_path):
    write_copy(tmp_path / "out.txt", source)
    assert (tmp_path / "out.txt").read_text() == TEXT


def test_workbook_cells_never_become_formulas_or_lose_digits(source, tmp_path):
    write_copy(tmp_path / "out.xlsx", source, {"cluster": np.array([0, 1, 0])})
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [cell.value for cell in sheet[2]] == ["01234", "1.50", "=1+1", "12345678901234567", 1, 0]
    assert sheet["C2"].data_type == sheet["C5"].data_type == "s"


def test_parquet_copy(source, tmp_path):
    write_copy(tmp_path / "out.parquet", source)
    table = pd.read_parquet(tmp_path / "out.parquet").dropna(how="all")
    assert table["zip"].tolist() == ["01234", "90210", "00501"]
    assert table["distance"].tolist() == [1, 2, 3]


def test_filling_follows_the_files_spelling(tmp_path):
    (tmp_path / "in.csv").write_text("a;b\n1,50;x\n?;\n2,5;x\n")
    source = read_source(tmp_path / "in.csv")
    filled = pd.DataFrame({"a": [0, 2.25, 0], "b": ["y"] * 3})
    write_copy(tmp_path / "out.csv", source, {"d": [0.5, 1, 2]}, lambda _: filled)
    assert (tmp_path / "out.csv").read_text() == "a;b;d\n1,50;x;0,5\n2,25;y;1\n2,5;x;2\n"


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.zst", "t.parquet", "t.xlsx"])
def test_new_tables_read_back(tmp_path, name):
    days = np.array(["2024-01-02", "2024-01-02T10:30"], "M8[us]")
    table = pd.DataFrame({"x": [0.1, np.nan], "y": ["a", "b"], "on": days, "ok": [True, False]})
    write_table(tmp_path / name, table)
    pd.testing.assert_frame_equal(read_table(tmp_path / name), table, check_dtype=False)


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    (path := tmp_path / "t.xlsx").write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_file(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    with pytest.raises(InputError, match="row 1 of column 'x' is longer"):
        write_table(path, pd.DataFrame({"x": ["a" * 40_000]}))
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_codes_that_look_like_numbers_keep_their_spelling(tmp_path):
    cells = {"phone": ["+4930123", "+4930124"], "part": ["12E3", "14E2"], "x": ["-007", "1"]}
    cells |= {"long": ["9007199254740993", "0.5"]}
    pd.DataFrame(cells | {"plain": ["1e-05", "0.5"]}).to_csv(tmp_path / "in.csv", index=False)
    write_copy(tmp_path / "out.parquet", read_source(tmp_path / "in.csv"))
    written = pd.read_parquet(tmp_path / "out.parquet").to_dict("list")
    assert written == cells | {"plain": [1e-5, 0.5]}


def test_a_parquet_files_cells_survive_every_format(tmp_path):
    on = pd.to_datetime(["2024-01-02 10:00+01:00"])
    table = pd.DataFrame(
        {"code": ["12"], "raw": [b"a\xff"], "took": [pd.Timedelta("1h")], "on": on}
    )
    table.to_parquet(tmp_path / "in.parquet")
    for name in ("out.parquet", "out.csv", "out.xlsx"):
        write_copy(tmp_path / name, read_source(tmp_path / "in.parquet"))
    assert pd.read_parquet(tmp_path / "out.parquet")["code"].tolist() == ["12"]
    assert "12,a\\xff,1:00:00," in (tmp_path / "out.csv").read_text()
    row = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)[1]
    assert row == ("12", "a\\xff", "1:00:00", "2024-01-02 10:00:00+01:00")


def test_text_that_a_spreadsheet_would_run_is_marked_as_text(tmp_path):
    live = ["=1+1", "@SUM(A1)", "-2+3+cmd|' /C calc'!A0", "+HYPERLINK(A1)", "\t=A1", "=a1"]
    inert = ["-5", "+49 (30) 123", "@someone", "- see (a)", "=", "a=b", "'=1"]
    inert += ["+49(0)30 123", "+1(555)123-4567", "-1.25(3)", "-1e-05"]
    table = pd.DataFrame({"=name": live + inert, "x": 1})
    with pytest.warns(UserWarning, match="7 cells"):
        write_table(tmp_path / "t.csv", table)
    written = pd.read_csv(tmp_path / "t.csv")
    assert written["'=name"].tolist() == [f"'{cell}" for cell in live] + inert
    encoding, encoded = Encoding.learn(table[:6], categorical=["=name"])
    assert np.array_equal(encoding.encode(written[:6]).codes, encoded.codes)
    write_table(tmp_path / "t.txt", table)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "t.txt"), table)


def test_fills_are_written_as_their_column_is(tmp_path):
    (tmp_path / "in.csv").write_text("n,a,b,x\n3,True,FALSE,1\n,,,2\n")
    filled = pd.DataFrame({"n": [3, 4.6], "a": [True, False], "b": [False, True]})
    write_copy(tmp_path / "out.csv", read_source(tmp_path / "in.csv"), fill=lambda _: filled)
    assert (tmp_path / "out.csv").read_text() == "n,a,b,x\n3,True,FALSE,1\n5,False,TRUE,2\n"

    columns = {"n": [2**60 + 1, None], "u": pa.array([1, None], pa.uint8())}
    columns |= {
        "f": pa.array([1, None], pa.float32()),
        "c": pa.array(["a", None]).dictionary_encode(),
    }
    parquet.write_table(table := pa.table(columns), tmp_path / "in.parquet")
    filled = pd.DataFrame({"n": [0, 4.6], "u": [0, -0.7], "f": [0, 0.5], "c": ["a", "a"]})
    source = read_source(tmp_path / "in.parquet")
    write_copy(tmp_path / "out.parquet", source, fill=lambda _: filled)
    written = parquet.read_table(tmp_path / "out.parquet")
    assert written.schema == table.schema
    assert written.to_pydict() == {"n": [2**60 + 1, 5], "u": [1, 0], "f": [1, 0.5], "c": ["a", "a"]}
