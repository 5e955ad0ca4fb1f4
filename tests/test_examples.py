"""The three jobs in `examples/`, from start to end."""

import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_example(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run_example


def test_next_months_customers_fall_into_this_months_segments(run):
    run("make_customers.py", "january.csv", 20_000, 1)
    run("make_customers.py", "february.csv", 1000, 2)
    run("segment_customers.py", "january.csv", "february.csv")
    scored = pd.read_csv("scored.csv")
    plans = scored.groupby("segment")["plan"].agg(lambda plans: plans.mode()[0])
    assert len(scored) == 1000 and sorted(plans) == ["basic", "enterprise", "free", "pro"]
    assert all(f"plan: {plan}" in name for name, plan in plans.items())
    assert "<svg" in Path("segments.html").read_text("utf-8")


def test_faiss_files_each_sentence_under_its_cluster(run, capsys):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    except OSError as error:
        pytest.skip(f"the embedding model could not be fetched: {error}")
    topics = ["baking bread", "tuning a piano", "filing taxes", "training a puppy", "sailing"]
    frames = ["A guide to {}", "Is {} hard?", "I spent today {}", "Books on {}", "Why I hate {}"]
    Path("s.txt").write_text("\n".join(f.format(topic) for topic in topics for f in frames))
    names = run("embeddings_to_faiss.py", "s.txt", "how do I teach my dog to sit")
    labels = names["model"].labels_
    assert adjusted_rand_score(labels, [row // 5 for row in range(25)]) == 1
    assert (names["quantizer"].assign(names["vectors"], 1)[:, 0] == labels).all()
    assert capsys.readouterr().out.count("training a puppy") == 5


def test_citations_of_one_work_are_found(run):
    names = run("dedupe_citations.py", EXAMPLES / "citations.txt")
    authors = "lloyd|arthur|mccallum|udell|elkan|bahmani|hartigan|sculley|rousseeuw|ester"
    works = names["citations"]["citation"].str.lower().str.extract(f"({authors})")[0]
    assert adjusted_rand_score(names["model"].labels_, works) == 1
