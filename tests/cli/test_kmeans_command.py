import io
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from seedbed.cli.main import main

ROOT = Path(__file__).parents[2]
make_customers = runpy.run_path(str(ROOT / "examples" / "make_customers.py"))["make_customers"]
SMALL = "x,y\n0,0\n0,2\n10,0\n10,2\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that has b.csv, and gives its output."""
    monkeypatch.chdir(tmp_path)
    Path("b.csv").write_text(SMALL)

    def run(line, status=0):
        assert main(line.split()) == status
        out, err = capsys.readouterr()
        if status:
            assert not out and len(err.splitlines()) == 1
        return err if status else json.loads(out) if "--json" in line else out

    return run


def in_new_process(*arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "src")}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, check=True, **options
    )


def test_from_a_messy_table_to_segments_and_back_in_a_new_process(run):
    make_customers(3000).to_csv("c.csv", index=False)
    result = run("kmeans c.csv -k auto --labels out.csv --model m.npz --report r.html --json")
    assert (result["k"], result["n_rows"]) == (4, 3000)
    assert result["left_out"] == {"customer_id": "identifier"}
    plans = [center[result["columns"].index("plan")] for center in result["centers"]]
    assert sorted(plans) == ["basic", "enterprise", "free", "pro"]
    lines = Path("out.csv").read_text().splitlines()
    assert [line.rsplit(",", 2)[0] for line in lines] == Path("c.csv").read_text().splitlines()
    squares = pd.read_csv("out.csv")["distance"] ** 2
    assert squares.sum() == pytest.approx(result["tot_withinss"])
    assert "<svg" in Path("r.html").read_text("utf-8")
    done = in_new_process("-m", "seedbed", "predict", "m.npz", "c.csv", "--labels", "again.csv")
    assert Path("again.csv").read_text().splitlines() == lines
    assert b"\x1b" not in done.stderr


def test_wheat_seeds(run, data_file):
    Path("seeds.txt").write_bytes(data_file("seeds_dataset.txt").read_bytes())
    result = run("kmeans seeds.txt -k 3 --ignore C8 --init furthest --json")
    assert result["columns"] == [f"C{place}" for place in range(1, 8)]
    assert result["totss"] == pytest.approx(209 * 7)
    assert result["tot_withinss"] == pytest.approx(428.6, abs=0.6)


def test_tables_are_standardised_and_arrays_are_not(run, monkeypatch):
    np.save("b.npy", np.array([[0, 0], [0, 2], [10, 0], [10, 2]], "f4"))
    result = run("kmeans b.npy -k 2 --json --labels l.npy --model m.npz")
    assert (result["tot_withinss"], result["centers"]) == (4, [[0, 1], [10, 1]])
    assert np.load("l.npy").tolist() == [0, 0, 1, 1]
    assert run("predict m.npz b.csv --json")["tot_withinss"] == 4
    run("predict m.npz b.npy --labels l.csv")
    assert Path("l.csv").read_text().startswith("C1,C2,cluster,distance\n0,0,0,1\n")
    result = run("kmeans b.npy -k 1 --weight C2=3 --ignore C1 --model m.npz --json")
    assert result["totss"] == run("predict m.npz b.npy --json")["totss"] == pytest.approx(12)
    assert run("kmeans b.csv -k 2 --json")["totss"] == pytest.approx(6)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SMALL.encode())))
    assert run("kmeans - -k 2 --no-standardize --json")["tot_withinss"] == 4


@pytest.mark.parametrize("points", ["y,x\n1,9\n1,1\n", "9 1\n1 1\n"])
def test_user_points_set_k_and_the_order(run, points):
    Path("p.txt").write_text(points)
    assert run("kmeans b.csv --user-points p.txt --json")["centers"] == [[10, 1], [0, 1]]


def test_auto_says_when_it_found_nothing_or_met_its_limit(run, capsys):
    np.save("noise.npy", np.random.default_rng(0).random((500, 3)))
    assert "clearer than chance" in run("kmeans noise.npy")
    make_customers(1000).to_csv("c.csv", index=False)
    assert main(["kmeans", "c.csv", "--max-k", "3"]) == 0
    assert "raise it with --max-k" in capsys.readouterr().err


def test_validation(run):
    make_customers(1000).to_csv("c.csv", index=False)
    result = run("kmeans c.csv -k 3 --validation 0.2 --labels out.csv --json")
    assert (result["n_rows"], result["validation"]["n_rows"]) == (800, 200)
    both = result["tot_withinss"] + result["validation"]["tot_withinss"]
    assert (pd.read_csv("out.csv")["distance"] ** 2).sum() == pytest.approx(both)
    result = run("kmeans c.csv -k 3 --validation c.csv --json")
    assert result["validation"]["withinss"] == pytest.approx(result["withinss"])
    assert "validation" in run("kmeans c.csv -k 3 --validation 0.2")


def test_predict_keeps_levels_as_text_and_counts_the_unseen(run):
    Path("t.csv").write_text("kids,x,note\n1,1,a\n1,2,a\n3+,10,a\n3+,11,a\n2,11,a\n1,2,a\n")
    run("kmeans t.csv -k 2 --categorical kids --model m.npz")
    Path("new.csv").write_text("X;note;kids\n1,5;1;1\n;2;3+\n10;x;7\n")
    result = run("predict m.npz new.csv --json")
    assert (result["unseen"], result["filled"], result["size"]) == ({"kids": 1}, {"x": 1}, [1, 2])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("kmeans none.csv", "cannot read none.csv"),
        ("kmeans b.csv -k two", "-k must be"),
        ("kmeans b.csv -k 9", "more clusters than rows"),
        ("kmeans b.csv --ignore z", "no column 'z'"),
        ("kmeans b.csv -k 2 --init best", "init must be"),
        ("kmeans b.csv --weight x", "--weight must be"),
        ("kmeans b.csv --weight x=-1", "at least 0"),
        ("kmeans b.csv --min-size 2", "--min-size needs"),
        ("kmeans b.csv --validation 20", "between 0 and 1"),
        ("kmeans b.csv --user-points wide.txt", "3 columns, but the data has 2"),
        ("kmeans b.csv --labels ./b.csv", "is an input"),
        ("kmeans b.csv --model link.csv", "is an input"),
        ("kmeans b.csv --labels o.csv --report o.csv", "two outputs"),
        ("kmeans b.csv --labels o.doc", "cannot tell how to write"),
        ("kmeans b.csv --labels no/o.csv", "no folder"),
        ("kmeans b.csv --bogus", "--bogus"),
        ("kmeans", "FILE"),
        ("predict b.csv b.csv", "not a Seedbed model"),
    ],
)
def test_a_mistake_exits_2_with_one_line_and_changes_nothing(run, line, cause):
    Path("wide.txt").write_text("1,2,3\n4,5,6\n")
    os.link("b.csv", "link.csv")
    assert cause in run(line, status=2)
    assert sorted(os.listdir()) == ["b.csv", "link.csv", "wide.txt"]
    assert Path("b.csv").read_text() == SMALL


def test_help_has_examples_and_imports_nothing_slow():
    done = in_new_process("-X", "importtime", "-m", "seedbed", "kmeans", "--help", text=True)
    assert "Examples:" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "pandas", "numba", "rich"}


def test_a_terminal_gets_a_progress_bar(run, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    terminal.isatty = lambda: True
    run("kmeans b.csv -k 2")
    assert "reading b.csv" in terminal.getvalue()


def fit_and_write_next(run, training, new):
    Path("t.csv").write_text(training)
    Path("new.csv").write_text(new)
    run("kmeans t.csv -k 2 --model m.npz")


def test_a_level_named_na_stays_one_in_a_file_without_other_regions(run):
    fit_and_write_next(run, "x,r\n1,NA\n2,NA\n8,EU\n9,EU\n9,EU\n", "x,r\n5,NA\n5, NA\n5,?\n")
    result = run("predict m.npz new.csv --json")
    assert (result["filled"], result["unseen"]) == ({"r": 1}, {})


def test_yes_and_no_match_a_boolean_column(run):
    fit_and_write_next(run, "x,b\n1,true\n2,true\n8,false\n9,false\n", "x,b\n5,Yes\n5,no\n")
    result = run("predict m.npz new.csv --json")
    assert (result["size"], result["unseen"]) == ([1, 1], {})


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("{} kg", "{} lb", "is in lb, but the model learnt it in kg"),
        ("{}%", "0.{}", "is in fractions"),
        ("0.{}", "{}%", "learnt it in fractions"),
        ("{}%", "{}", None),
        ("${}.50", "USD {}.50", None),
    ],
)
def test_other_units_next_month(run, old, new, cause):
    old, new = (
        "x,y\n" + "".join(f"{each.format(n)},{n}\n" for n in (11, 12, 85)) for each in (old, new)
    )
    fit_and_write_next(run, old, new)
    if cause:
        assert cause in run("predict m.npz new.csv", 2)
    else:
        assert sorted(run("predict m.npz new.csv --json")["size"]) == [1, 2]


def test_one_more_column_without_a_header_is_refused(run):
    fit_and_write_next(run, "1,1\n2,2\n8,9\n", "7,1,1\n7,2,2\n")
    assert "--ignore C3" in run("predict m.npz new.csv", 2)
    assert run("predict m.npz new.csv --ignore C3 --json")["n_rows"] == 2


def test_a_name_that_the_system_refuses_gets_one_line(run):
    assert "too long" in run(f"kmeans b.csv -k 2 --labels {'x' * 300}.csv", 2)


def test_a_checkpoint_serves_the_same_command_and_no_other(run):
    make_customers(500).to_csv("c.csv", index=False)
    first = run("kmeans c.csv -k 3 --checkpoint kept --json")
    assert run("kmeans c.csv -k 3 --checkpoint kept --labels out.csv --json") == first
    assert "differs in n_clusters" in run("kmeans c.csv -k 4 --checkpoint kept", status=2)
    assert "is an input" in run("kmeans c.csv -k 3 --checkpoint c.csv", status=2)
