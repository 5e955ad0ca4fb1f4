import bz2
import datetime
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seedbed import InputError, read_table
from seedbed.tables import formats
from seedbed.tables.files import Dialect

CLEAN = """name,spend,joined,plan,active,zip
Zoë,1234.5,2024-01-02,basic,true,01234
Bob,12.25,2024-03-15,pro,false,90210
Lee,0.5,2023-11-30,basic,true,01234
Dan,99,2024-07-04,team,false,10001
"""
EXPECTED = pd.DataFrame(
    {
        "name": ["Zoë", "Bob", "Lee", "Dan"],
        "spend": [1234.5, 12.25, 0.5, 99],
        "joined": np.array(["2024-01-02", "2024-03-15", "2023-11-30", "2024-07-04"], "M8[us]"),
        "plan": ["basic", "pro", "basic", "team"],
        "active": [True, False, True, False],
        "zip": ["01234", "90210", "01234", "10001"],
    }
)


@pytest.fixture
def read(tmp_path):
    def run(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return run


def respelt(pattern):
    text = CLEAN
    for day in EXPECTED["joined"]:
        text = text.replace(f"{day:%Y-%m-%d}", day.strftime(pattern))
    return text


SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1234,5", "1.234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("99", "$99"),
    "title": "Customers\n\n" + CLEAN,
    "padded title": "Customers,,,,,\n,,,,,\n" + CLEAN,
    "export details": "Exported,2024-08-01\nRows,4\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\nLee", "\n,,,,,\n  \n\nLee") + ",,,,,\n",
    "dashes for units": CLEAN.replace("zip\n", "zip\n,-,-,,,\n"),
    "units": CLEAN.replace("zip\n", "zip\n,EUR,date,-,,\n"),
    "units in brackets": CLEAN.replace("zip\n", "zip\n[text],[EUR],[d],[text],[y/n],[code]\n"),
    "totals and more": CLEAN + "Total,1346.25,,,,\nAverage,336,,,,\n\nSource: sales,,,,,\n",
    "totals": CLEAN + "Total,1346.25,,,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "booleans": CLEAN.replace("true", "TRUE"),
    "day first": respelt("%d/%m/%Y"),
    "month first": respelt("%m/%d/%y"),
    "dots": respelt("%d.%m.%Y"),
    "month names": respelt("%d %b %Y"),
    "year first": respelt("%Y/%m/%d"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
}


@pytest.mark.parametrize("spelling", SAME)
def test_other_spellings_give_the_same_table(read, spelling):
    pd.testing.assert_frame_equal(read(SAME[spelling]), EXPECTED)


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("t.csv", data)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [("gz", gzip.compress), ("BZ2", bz2.compress), ("xz", lzma.compress), ("zip", zipped)],
)
def test_compressed(read, suffix, pack):
    pd.testing.assert_frame_equal(read(pack(CLEAN.encode()), f"t.csv.{suffix}"), EXPECTED)
    with pytest.raises(InputError, match="cannot read"):
        read(pack(CLEAN.encode())[:-30], f"t.csv.{suffix}")


def test_other_formats(tmp_path):
    EXPECTED.to_parquet(tmp_path / "t.parquet")
    EXPECTED.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    dated = EXPECTED.assign(joined=EXPECTED["joined"].astype(str))
    dated.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    dated.to_json(tmp_path / "t.json", orient="records", indent=1)
    for name in ("t.parquet", "t.xlsx", "t.jsonl", "t.json"):
        table = read_table(tmp_path / name)
        table["joined"] = table["joined"].dt.as_unit("us")
        pd.testing.assert_frame_equal(table, EXPECTED)
    np.save(tmp_path / "t.npy", np.eye(2, dtype="f2"))
    assert read_table(tmp_path / "t.npy").to_dict("list") == {"C1": [1, 0], "C2": [0, 1]}


def test_workbook_takes_the_largest_sheet_and_keeps_every_digit(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("data")
    for row in (["x", "on"], [1.234567890123e-12, datetime.date(2024, 1, 2)], ["n/a"], [3]):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    np.testing.assert_array_equal(table["x"], [1.234567890123e-12, np.nan, 3])
    assert "sheet 'data'" in table.attrs["notes"][0]
    with pytest.raises(InputError, match="no sheet 'other'"):
        read_table(tmp_path / "t.xlsx", sheet="other")


def test_doubled_tabs_shift_nothing(data_file):
    path = data_file("seeds_dataset.txt")
    table = read_table(path)
    assert list(table) == [f"C{place}" for place in range(1, 9)]
    np.testing.assert_array_equal(table, np.loadtxt(path))


def test_an_empty_cell_between_tabs_is_a_gap(read):
    np.testing.assert_array_equal(read("1\t2\t3\n4\t\t6\n"), [[1, 2, 3], [4, np.nan, 6]])


@pytest.mark.parametrize("mark", ["", "NA", "?", "n/a", "NULL", "-", "#DIV/0!", " ", "NaN"])
def test_marks_for_no_value(read, mark):
    np.testing.assert_array_equal(read(f"a,b\n1,1\n{mark},2\n3,3\n")["a"], [1, np.nan, 3])


def test_na_is_a_level_among_region_codes(read):
    table = read("region,sex\nNA,male\nEU,NA\nNA,female\n")
    assert table.isna().sum().tolist() == [0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,1\nabout 2,2\n3,3\n", r"'a' holds numbers.*'about 2' in data row 2"),
        ("a,b\nkg,4\n1,1\n2,2\n3,3\n", r"'kg' in data row 1"),
        ("a,b\nAda,lost\nBo,1\nCy,2\nDi,3\n", r"'lost' in data row 1"),
        ("a,b\n" + "".join(f"{n}.5K,1\n" for n in range(30)) + "1.5M,1\n", r"in K.*'1.5M'"),
        ("a,b\n" + "".join(f"{n} kg,1\n" for n in range(30)) + "heavy,1\n", r"'heavy' in data"),
        ("a;b\n1,234;1\n5,678;2\n", r"decimals or thousands.*'1,234'.*--decimal"),
        ("a;b\n1.234;1\n5.678;2\n", r"decimals or thousands"),
        ("a;b\n1,5;1\n2.5;2\n3,5;3\n", r"'2.5' in data row 2"),
        ("a,b\n$1,1\n€2,2\n", r"is in \$.*'€2'"),
        ("a,b\n01/02/2024,1\n03/04/2024,2\n", r"day or the month.*'01/02/2024'.*--dates"),
        ("a,b\n13/02/2024,1\n14/02/2024,1\n02/15/2024,2\n", r"dates.*'02/15/2024'"),
        ("a,b\n2024-01-02,1\n2024-02-30,2\n2024-03-01,2\n", r"'2024-02-30' in data row 2"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9\n", r"line 4 has 3 cells where the table has 2"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8\n", r"line 4 has 2 cells"),
        ('a,b\n1,x\n2,"open\n3,y\n4,z\n', "line 3 has a quotation mark"),
        ("a,b\n1,5,3\n4,5,6\n", "line 2 has 3 cells"),
        ("x,y\n1,2\n3,4\nx,y\n5,6\n", "'x' in data row 3"),
        ("", "no rows"),
        ("a,b\n", "no rows"),
    ],
)
def test_what_is_doubtful_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("1,5;-2,25\n3,5;4,75-\n", [[1.5, -2.25], [3.5, -4.75]]),
        ("1,5\t(2,25)\n3,5\t4,75\n", [[1.5, -2.25], [3.5, 4.75]]),
        ("x\n1,5\n2,25\n", [[1.5], [2.25]]),
        ("x,y\n5 kg,10%\n6.5 kg,20%\n", [[5, 10], [6.5, 20]]),
        ("x,y\n5kg,USD 1.50\n16kg,USD 20\n", [[5, 1.5], [16, 20]]),
        ("x;y\nR$ 1,50;7,5 m²\nR$ 2,25;80 m²\n", [[1.5, 7.5], [2.25, 80]]),
        ("x,y\nINV001,10A\nINV002,11A\n", [["INV001", "10A"], ["INV002", "11A"]]),
        (
            "x,y\n1 bed,1st\n2 bed,2nd\nstudio,3rd\n",
            [["1 bed", "1st"], ["2 bed", "2nd"], ["studio", "3rd"]],
        ),
    ],
)
def test_numbers_as_people_write_them(read, text, rows):
    assert read(text).to_numpy().tolist() == rows


def test_a_stray_word_far_down_is_found(read):
    with pytest.raises(InputError, match="'oops' in data row 30001"):
        read("a,b\n" + "1.5,2\n" * 30_000 + "oops,2\n")


def test_options_and_other_columns_settle_doubts(read):
    assert read("a;b\n1,234;1\n5,678;2\n", decimal=",")["a"].tolist() == [1.234, 5.678]
    assert read("a;b\n1,234;1\n5,678;2\n", decimal=".")["a"].tolist() == [1234, 5678]
    assert read("a;b\n1.234;1,5\n5.678;2\n")["a"].tolist() == [1234, 5678]
    assert read("a,b\n01/02/2024,1\n", dates="mdy")["a"][0].month == 1
    assert read("a,b\n01/02/2024,31/01/2024\n")["a"][0].month == 2
    stray = "a,b\n1,1\n2,2\n3+,3\n"
    assert read(stray, categorical=["A"])["a"].tolist() == ["1", "2", "3+"]
    assert list(read(stray, ignore=["a"])) == ["b"]
    assert list(read("1,2\n3,4\n", header=True)) == ["1", "2"]
    assert read("x\ny\na:b\n1:2\n", skip=2, sep=":").to_dict("list") == {"a": [1], "b": [2]}
    assert read("a\nЖил\n".encode("cp1251"), encoding="cp1251")["a"][0] == "Жил"


@pytest.mark.parametrize(
    ("text", "names", "height"),
    [
        ("1,2,3\n4,5,6\n", ["C1", "C2", "C3"], 2),
        ("5.1,setosa\n4.9,setosa\n", ["C1", "C2"], 2),
        ("1,,,\n1,2,3,4\n5,6,7,8\n", ["C1", "C2", "C3", "C4"], 3),
        ("1.5\n2.5\n", ["C1"], 2),
        ("0,1\n0.5,1.5\n", ["0", "1"], 1),
        ("land,2019,2020\nPeru,5,6\nChad,7,8\n", ["land", "2019", "2020"], 2),
        ("name,town\nAda,Rome\nBo,Oslo\n", ["name", "town"], 2),
        ("name\nAda King\nBo Li\n", ["name"], 2),
        (",x\nAda,1\nBo,2\n", ["C1", "x"], 2),
        ('"x" "y"\n"A b" 1 2\n"C d" 3 4\n', ["C1", "x", "y"], 2),
        ("street\n12 Main St\n14 High Rd\n", ["street"], 2),
        ("name\nLi, Bo\nAda\nKim\nJo\n", ["name"], 4),
        ("# made by us, today\n1 2\n3 4\n", ["C1", "C2"], 2),
        ("firm,town\nAcme,Rome\nBolt\0,Oslo\nTotal,Paris\n", ["firm", "town"], 3),
        ("a,b\nNone,NA\nx,1\n", ["a", "b"], 2),
        ("sample,400.5,401.5\na,1.5,2\nb,3.5,1\n", ["sample", "400.5", "401.5"], 2),
        ("shop,1,2,3,4,5,6,7\na,5,3,3,8,1,2,9\n", ["shop", *"1234567"], 1),
        ("ann,1,2,3\nbob,5,3,3\n", ["C1", "C2", "C3", "C4"], 2),
        ("x,x\n1,2\n", ["x", "x_2"], 1),
        ('a, b\n"x, y", 1\n"z", "2"\n', ["a", "b"], 2),
    ],
)
def test_headers(read, text, names, height):
    table = read(text)
    assert (list(table), len(table)) == (names, height)


def test_every_skipped_row_is_noted(read):
    notes = " ".join(read("Title\n" + CLEAN + ",,,,,\nTotal,1,,,,\n").attrs["notes"])
    assert "1 line above" in notes and "1 empty row" in notes and "totals" in notes


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=8))
def test_numbers_keep_every_bit(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "bits.csv"
    path.write_text("x,y\n" + "".join(f"{value!r},1\n" for value in values))
    assert read_table(path, sep=",")["x"].tolist() == values


def test_units_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["x", "y"], ["kg", "m"], [1.125, 2], [3.375, 4]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    assert table.to_numpy().tolist() == [[1.125, 2], [3.375, 4]]
    assert "units" in table.attrs["notes"][-1]


def test_json_lines_read_quickly_are_those_read_one_by_one(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "_TOP_BYTES", 10)
    pools = [[1, 2, None], [1, 2.0], [0.5, 3, float("nan")], [2**53 + 1, 1], [2**70], [True, None]]
    pools += [["2024-01-02T10:00:00Z", None], ["a", "", "é\n"], [1, "a"], [None, [1]], [None]]
    random, path = np.random.default_rng(0), tmp_path / "t.jsonl"
    for _ in range(150):
        chosen = {f"c{n}": pools[n] for n in random.choice(len(pools), 3)}
        records = [
            {
                name: pool[random.integers(len(pool))]
                for name, pool in chosen.items()
                if random.random() < 0.7
            }
            for _ in range(6)
        ]
        path.write_text("\n".join(map(json.dumps, records)))
        (listed := tmp_path / "t.json").write_text(json.dumps(records))
        ours, theirs = (formats.read_json_lines(each, Dialect()) for each in (path, listed))
        assert (ours.header, ours.columns) == (theirs.header, theirs.columns)
