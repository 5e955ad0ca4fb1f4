"""The docs' samples run, their links lead somewhere, and the reference matches the code."""

import inspect
import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import seedbed
from seedbed.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def samples_of(page):
    """Each block of Python, and each line of shell that runs our command."""
    for language, block in re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.S):
        if language == "python":
            yield block
        else:
            for line in re.findall(r"^seedbed (.*)", block.replace("\\\n", ""), re.M):
                yield shlex.split(line, comments=True)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The files that samples take for granted."""
    folder = tmp_path_factory.mktemp("docs")
    make_customers = runpy.run_path(str(ROOT / "examples/make_customers.py"))["make_customers"]
    for seed, name in enumerate(["customers.csv", "new.csv"]):
        table = make_customers(400, seed).drop(columns="postcode")
        table.to_csv(folder / name, index=False)
    works = (ROOT / "examples/citations.txt").read_text("utf-8").replace('"', "").splitlines()
    lines = [f'"{work}",{"ab"[row % 2]},{row % 10}\n' for row, work in enumerate(works)]
    (folder / "records.csv").write_text("title,shop,known_id\n" + "".join(lines))
    np.savetxt(folder / "seeds_dataset.txt", np.random.default_rng(0).random((50, 8)), "%.4f", "\t")
    (folder / "shards").mkdir()
    for number, rows in enumerate(np.random.default_rng(0).random((2, 600, 32), np.float32)):
        pd.DataFrame({"embedding": list(rows)}).to_parquet(folder / f"shards/{number}.parquet")
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(samples_of(page))], ids=lambda page: page.name
)
def test_samples_run(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    names = {"__name__": "__main__"}
    for sample in samples_of(page):
        if isinstance(sample, list):
            assert main(sample) == 0, sample
        else:
            exec(compile(sample, page.name, "exec"), names)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


@pytest.mark.parametrize("name", sorted(set(seedbed.__all__) - {"InputError"}))
def test_the_reference_gives_each_signature_and_method(name):
    sections = (ROOT / "docs/reference.md").read_text("utf-8").split("\n## ")
    section = next(each for each in sections if f"\n{name}(" in each)
    public = getattr(seedbed, name)
    signature = inspect.signature(public)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    written = " ".join(section.replace('"', "'").split())
    assert f"{name}{inspect.Signature(bare)}" in written
    inspect.get_annotations(public)
    methods = inspect.getmembers(public, inspect.isroutine) if inspect.isclass(public) else []
    for method, function in methods:
        if method[0] != "_" and callable(function) and function.__module__.startswith("seedbed"):
            assert f"`{method}(" in section
            inspect.signature(function)  # which fails if an annotation names nothing
