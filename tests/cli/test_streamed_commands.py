"""Streamed commands give what they give in memory."""

import json
import resource
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from parted import Chunks
from pyarrow import parquet

from seedbed import InputError, KMeans, load, read_table, scan
from seedbed.cli import options
from seedbed.cli.main import main
from seedbed.core import memory
from seedbed.tables.scanned import series

ROOT = Path(__file__).parents[2]
make_customers = runpy.run_path(str(ROOT / "examples" / "make_customers.py"))["make_customers"]
SMALL = "--memory-limit 500kB"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line beside c.csv and its rows in shards/, and gives its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(series, "BLOCK_BYTES", 30_000)
    table = make_customers(2400)
    table.to_csv("c.csv", index=False)
    table.dropna()[:4].to_csv("starts.csv", index=False)
    Path("shards").mkdir()
    for number, first in zip((1, 2, 10), (0, 800, 1600), strict=True):
        table[first : first + 800].to_csv(f"shards/{number}.csv", index=False)

    def run(line, status=0):
        assert main(line.split()) == status
        out, run.notices = capsys.readouterr()
        return run.notices if status else json.loads(out) if "--json" in line else out

    return run


def assert_close(ours, theirs, rel=1e-9):
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = list(ours.values()), [theirs[key] for key in ours]
    if isinstance(ours, list):
        for a, b in zip(ours, theirs, strict=True):
            assert_close(a, b, rel)
    elif isinstance(ours, str) and ours[:2] == "20":  # a date
        assert ours[:19] == theirs[:19]
    else:
        assert ours == (pytest.approx(theirs, rel, 1e-9) if isinstance(ours, float) else theirs)


def assert_same_files(a, b, rel=1e-9):
    pd.testing.assert_frame_equal(read_table(a), read_table(b), rtol=rel, atol=rel)


@pytest.mark.parametrize(
    ("where", "output"),
    [
        (f"c.csv {SMALL}", "csv"),
        ("shards/*.csv", "xlsx"),
        (f"shards/1.csv shards/2.csv shards/10.csv {SMALL}", "parquet"),
    ],
)
@pytest.mark.parametrize("more", ["", "--validation 0.25 --weight plan=2"])
def test_kmeans(run, where, output, more):
    words = f"--user-points starts.csv --json {more}"
    expected = run(f"kmeans c.csv {words} --labels a.{output} --model a.npz")
    assert_close(run(f"kmeans {where} {words} --labels b.{output} --model b.npz"), expected)
    assert_same_files(f"a.{output}", f"b.{output}")
    assert str(load("a.npz").summary()) == str(load("b.npz").summary())


def test_choosing_k_and_reporting(run):
    result = run(f"kmeans shards {SMALL} --max-k 6 --report r.html --centers k.csv --json")
    assert result["k"] == 4
    page = Path("r.html").read_text("utf-8")
    assert any(str(each) in page for each in read_table("c.csv")["customer_id"])
    again = run("kmeans c.csv --user-points k.csv --json")
    assert (again["size"], again["n_iter"] <= 2) == (result["size"], True)


def test_a_file_that_would_not_fit_streams_by_itself(run, monkeypatch):
    expected = run("kmeans c.csv --user-points starts.csv --json")
    assert not run.notices
    allowed = memory.memory_allowed
    monkeypatch.setattr(memory, "memory_allowed", lambda limit: allowed(limit or 100_000))
    assert_close(run("kmeans c.csv --user-points starts.csv --json"), expected)
    assert "streamed" in run.notices


def test_predict_counts_gaps_and_unseen_levels(run):
    run("kmeans c.csv -k 3 --model m.npz")
    Path("new.csv").write_text(Path("c.csv").read_text().replace(",pro,", ",gold,"))
    expected = run("predict m.npz new.csv --labels a.csv --json")
    assert expected["unseen"]["plan"] and expected["filled"]
    assert_close(run(f"predict m.npz new.csv --labels b.csv --json {SMALL}"), expected)
    assert_same_files("a.csv", "b.csv")


def test_the_shells_order_is_kept_with_a_notice(run):
    run("kmeans shards/1.csv shards/10.csv shards/2.csv -k 2 --labels out.csv")
    assert "shards/10.csv before shards/2.csv" in run.notices
    assert read_table("out.csv")["customer_id"][800] == read_table("c.csv")["customer_id"][1600]
    assert "is an input" in run("kmeans shards/1.csv shards/2.csv --labels shards/2.csv", 2)
    assert "no files like x*.csv" in run("kmeans x*.csv", 2)


@pytest.mark.parametrize("limit", ["", "--memory-limit 50kB"])
def test_embeddings_in_parquet_and_npy(run, limit):
    rows = np.random.default_rng(0).normal(size=(900, 20)).astype(np.float16)
    vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), 20)
    table = pa.table({"id": np.arange(900), "tokens": np.arange(900) % 7 * 999, "vec": vectors})
    parquet.write_table(table, "e.parquet")
    np.save("e.npy", rows)
    np.save("starts.npy", rows[:5])
    expected = KMeans(5, init=rows[:5]).fit(rows)
    for name in ("e.npy", "e.parquet"):
        outputs = "--labels out.parquet --centers k.npy --model m.npz"
        run(f"kmeans {name} --user-points starts.npy {outputs} {limit}")
        written = parquet.read_table("out.parquet")
        assert np.array_equal(written["cluster"], expected.labels_)
        centers = expected.cluster_centers_.astype(np.float32)
        np.testing.assert_array_equal(np.load("k.npy"), centers, strict=True)
    assert written.select(range(3)).equals(parquet.read_table("e.parquet"))
    assert "only the embedding 'vec'" in run.notices
    run(f"predict m.npz e.parquet --labels l.npy {limit}")
    assert np.array_equal(np.load("l.npy"), expected.labels_)
    bare = table.set_column(1, "title", [[f"page {n}" for n in range(900)]])
    frame = bare.to_pandas()
    for X in (frame, bare, pl.from_arrow(bare), Chunks.of(frame, 400)):
        assert np.array_equal(KMeans(5, init=rows[:5]).fit(X).labels_, expected.labels_)
    for X in (table, Chunks.of(read_table("e.parquet"), 400)):
        assert np.array_equal(load("m.npz").predict(X), expected.labels_)
    assert run(f"kmeans e.parquet --ignore vec -k 2 --json {limit}")["columns"] == ["tokens"]


@pytest.mark.parametrize("limit", ["", SMALL])
def test_a_table_that_also_has_an_embedding(run, limit):
    table = read_table("c.csv")
    table.assign(features=[[0.5, n] for n in range(2400)]).to_parquet("short.parquet")
    wide = table.assign(vec=list(np.random.default_rng(0).normal(size=(2400, 32))))
    wide.to_parquet("e.parquet")
    with pytest.warns(UserWarning, match="left out the embedding 'vec'"):
        model = KMeans(4, random_state=0).fit(wide)
    assert model.cluster_centers_.equals(KMeans(4, random_state=0).fit(table).cluster_centers_)
    model.save("m.npz")
    run(f"predict m.npz e.parquet --labels l.npy {limit}")
    assert np.array_equal(np.load("l.npy"), model.labels_)
    for X in (wide, scan("e.parquet", ignore=["vec"])):
        assert np.array_equal(load("m.npz").predict(X), model.labels_)
    with pytest.raises(InputError, match="left out column 'vec'"):
        model.predict(scan("e.parquet"))
    for words in (
        "kmeans short.parquet -k 4",
        "kmeans e.parquet -k 4 --weight plan=2",
        "kmeans e.parquet -k 4 --categorical plan",
        "kmeans e.parquet --user-points starts.csv",
        "glrm e.parquet --max-iter 2 --filled f.parquet",
    ):
        assert "plan" in run(f"{words} --json {limit}")["columns"]


@pytest.mark.parametrize("where", ["shards", "shards/*.csv", "**/?.csv", "shards/**", "s*/?.csv"])
def test_an_output_that_the_next_run_would_read_is_refused(run, where):
    for words in ("kmeans {} --centers", "glrm {} --filled", "canopy {} --labels"):
        assert "among the inputs" in run(f"{words.format(where)} shards/../shards/7.csv", 2)
    assert not Path("shards/7.csv").exists()


def test_outputs_beside_the_inputs(run):
    run("kmeans shards -k 2 --labels shards/_out.csv")
    run("kmeans shards/[0-9]*.csv -k 2 --labels shards/out.csv --centers 7.csv")
    assert len(read_table("shards/out.csv")) == 2400


def test_a_terminated_command_leaves_no_draft(tmp_path):
    script = (
        "import os, signal, seedbed.tables.writers as w, seedbed.cli.main as m;"
        "w._write_text = lambda *_: signal.raise_signal(signal.SIGTERM); m.main()"
    )
    np.save(tmp_path / "x.npy", np.eye(3))
    (tmp_path / "out.csv").write_text("earlier")
    words = [sys.executable, "-c", script, "kmeans", "x.npy", "-k", "1", "--labels", "out.csv"]
    assert subprocess.run(words, cwd=tmp_path, check=False).returncode == 143
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.csv", "x.npy"]
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_canopy(run):
    words = "--loose 3 --tight 2 --json"
    expected = run(f"canopy c.csv {words} --labels a.csv --membership am.csv")
    outputs = "--labels b.csv --membership bm.csv --model m.npz"
    assert_close(run(f"canopy shards {words} {outputs} --memory-limit 1MB"), expected)
    assert_same_files("a.csv", "b.csv")
    assert_same_files("am.csv", "bm.csv")
    pd.read_csv("c.csv")[:9].assign(spend=[1e9] + [100] * 8).to_csv("new.csv", index=False)
    for limit in ("", "--memory-limit 1kB"):
        result = run(f"predict m.npz new.csv --labels p.csv --json {limit}")
        labels = load("m.npz").predict(read_table("new.csv"))
        assert read_table("p.csv")["cluster"].tolist() == labels.tolist()
        assert result["outside"] == (labels < 0).sum() > 0


def test_glrm(run):
    words = "-k 2 --gamma-x 1 --gamma-y 1 --max-iter 10 --json"
    expected = run(f"glrm c.csv {words} --embedding ax.csv --filled a.csv")
    result = run(f"glrm shards {words} --embedding bx.csv --filled b.csv --model m.npz {SMALL}")
    assert_close(result["errors"], expected["errors"], 1e-5)
    assert_same_files("ax.csv", "bx.csv", 1e-4)
    for limit in ("", SMALL):
        run(f"predict m.npz c.csv --filled p.csv --embedding px.csv {limit}")
        assert_same_files("p.csv", "b.csv")
        x = load("m.npz").transform(read_table("c.csv"))
        assert read_table("px.csv").iloc[:, -2:].to_numpy() == pytest.approx(x, abs=1e-6)
    assert_same_files("a.csv", "b.csv", 1e-4)
    assert "only --embedding and --filled" in run("predict m.npz c.csv --labels l.csv", 2)


def test_canopies_of_text(run):
    firms = [(f"firm {n % 40 * 7919} ltd{'.' * (n % 3)}", f"{n % 40}000") for n in range(4000)]
    pd.DataFrame(firms, columns=["name", "code"]).to_csv("t.csv", index=False)
    words = "canopy t.csv --metric text --loose 0.3 --tight 0.2 --json --model m.npz"
    assert_close(run(f"{words} --labels b.csv {SMALL}"), run(f"{words} --labels a.csv"), 1e-6)
    run(f"predict m.npz t.csv --labels p.csv {SMALL}")
    assert_same_files("a.csv", "b.csv", 1e-6)
    assert_same_files("a.csv", "p.csv", 1e-6)


def test_no_room_for_the_labels_leaves_the_earlier_ones(run):
    np.save("x.npy", np.random.default_rng(0).random((400, 200)))
    run("kmeans x.npy -k 2 --labels out.csv --memory-limit 500kB")
    earlier, names = Path("out.csv").read_bytes(), set(Path().iterdir())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(earlier) - 9999, limits[1]))
    try:
        message = run("kmeans x.npy -k 2 --labels out.csv --memory-limit 500kB", 2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot write out.csv" in message
    assert (Path("out.csv").read_bytes(), set(Path().iterdir())) == (earlier, names)


def test_on_a_cluster(run, client):
    words = "--user-points starts.csv --validation 0.2 --json"
    expected = run(f"kmeans c.csv {words} --labels a.csv")
    there = f"--scheduler {client.scheduler.address}"
    assert_close(run(f"kmeans shards {words} --labels b.csv --model m.npz {there}"), expected)
    run(f"predict m.npz shards --labels p.csv {there}")
    assert_same_files("a.csv", "b.csv")
    assert_same_files("a.csv", "p.csv")
    for words in (
        "kmeans c.csv --user-points starts.csv --max-size 601 --labels",
        "canopy shards --loose 3 --tight 2 --labels",
        "glrm shards --max-iter 3 --embedding",
    ):
        run(f"{words} a.csv")
        run(f"{words} b.csv {there}")
        assert_same_files("a.csv", "b.csv", 1e-4)


def test_a_scheduler_that_is_not_there(run, monkeypatch):
    monkeypatch.setattr(options, "_PATIENCE", "0.2s")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        said = run(f"kmeans c.csv --scheduler tcp://127.0.0.1:{closed.getsockname()[1]}", 2)
    assert said.count("\n") == 1
    assert "cannot reach a scheduler" in said


def test_the_device_is_passed_on(run):
    run("kmeans c.csv -k 2 --device cpu --model m.npz")
    for words in ("kmeans c.csv", "canopy c.csv", "predict m.npz c.csv"):
        assert "device must be one of" in run(f"{words} --device tpu", 2)
        assert "or one .npy file" in run(f"{words} --device cuda {SMALL}", 2)
