import json

import numpy as np
import pandas as pd
import pytest

from seedbed import GLRM, load, read_table
from seedbed.cli.main import main


@pytest.fixture
def file(tmp_path):
    random = np.random.default_rng(0)
    size = random.standard_normal(80)
    table = pd.DataFrame(
        {
            "length": (10 + size).round(2),
            "visits": random.poisson(np.exp(1 + size)),
            "<b>$kind$</b>": np.where(size > 0, "<script>big", "small"),
            "mass": (50 + 5 * size + random.standard_normal(80)).round(1),
        }
    )
    table = table.mask(random.random(table.shape) < 0.1)
    table.insert(0, "name", [f"item {n:03}" for n in range(80)])
    table.to_csv(tmp_path / "in.csv", index=False)
    return tmp_path / "in.csv"


def test_the_outputs_are_the_estimators(file, capsys, monkeypatch):
    monkeypatch.chdir(file.parent)
    words = (
        "glrm in.csv -k 2 --loss visits=poisson --gamma-x 0.5 --gamma-y 0.5 --holdout 0.2 --json"
    )
    outputs = "--embedding x.csv --filled full.csv --archetypes y.csv --model m.npz"
    assert main(f"{words} {outputs}".split()) == 0
    result, table = json.loads(capsys.readouterr().out), read_table(file)
    terms = {"regularization_x": "quadratic", "regularization_y": "quadratic"}
    model = GLRM(2, loss={"visits": "poisson"}, gamma_x=0.5, gamma_y=0.5, random_state=0, **terms)
    assert result["objective"] == model.fit(table).objective_ == load("m.npz").objective_
    assert result["holdout"]["error"] == model.holdout_error(table, 0.2).error
    assert result["holdout"]["error"] < result["holdout"]["baseline"]
    assert result["left_out"] == {"name": "identifier"}
    embedded = pd.read_csv("x.csv")
    assert embedded.iloc[:, 5:].to_numpy() == pytest.approx(model.embedding_)
    pd.testing.assert_frame_equal(embedded.iloc[:, :5], pd.read_csv(file))
    pd.testing.assert_frame_equal(pd.read_csv("full.csv"), model.impute(table))
    pd.testing.assert_frame_equal(pd.read_csv("y.csv"), model.archetypes_)


@pytest.mark.parametrize("rank", ["1", "3"])
def test_the_summary_and_report_show_the_model_and_keep_text_as_text(file, capsys, rank):
    page = file.with_name("r.html")
    assert main(["glrm", str(file), "-k", rank, "--gamma-x", "1", "--report", str(page)]) == 0
    printed, html = capsys.readouterr().out, page.read_text()
    for text in (printed, html):
        assert f"Rank {rank} model of 80 rows, 4 columns" in text
        assert "name (identifier)" in text
    assert "<script" not in html
    assert "<b>$" not in html
    assert "&lt;b&gt;$kind$&lt;/b&gt;=&lt;script&gt;big" in html


def test_a_loaded_model_has_a_report_and_no_training_rows(tmp_path):
    GLRM(2).fit(np.random.default_rng(0).random((5000, 3))).save(tmp_path / "m.npz")
    assert (tmp_path / "m.npz").stat().st_size < 10_000
    report = load(tmp_path / "m.npz").report()
    assert list(report.figures) == ["loadings"]
    assert "5,000 rows" in report.html


@pytest.mark.parametrize(
    "words,message",
    [
        ("-k 9", "more than the 5 columns"),
        ("--loss mass=logistic", "'mass'"),
        ("--loss huber --loss absolute", "twice"),
        ("--loss lenght=huber", "did you mean 'length'"),
        ("--holdout 1.5", "between 0 and 1"),
        ("--filled in.csv", "is an input"),
    ],
)
def test_a_mistake_gets_one_line(file, capsys, monkeypatch, words, message):
    monkeypatch.chdir(file.parent)
    assert main(["glrm", "in.csv", *words.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
