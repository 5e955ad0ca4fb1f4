"""`seedbed predict`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from seedbed.cli import options
from seedbed.cli.canopy import place_in_canopies
from seedbed.cli.console import print_json, working
from seedbed.cli.glrm import Embedding, Filled, embed_and_fill
from seedbed.cli.guards import check_outputs
from seedbed.cli.kmeans import Labels
from seedbed.cli.rows import Rows, check_paths, expanded
from seedbed.core.errors import InputError
from seedbed.core.wording import aligned, counted, share, shortened

EXAMPLES = """
seedbed predict m.npz new.csv --labels out.csv
seedbed predict glrm.npz 'new/*.csv' --filled complete.csv
"""


@options.with_reading
def predict(
    model: Annotated[
        Path, Argument(metavar="MODEL", help="A file from the --model of kmeans, canopy or glrm.")
    ],
    files: options.Files,
    labels: Labels = None,
    embedding: Embedding = None,
    filled: Filled = None,
    as_json: options.Json = False,
    threads: options.Threads = None,
    *,
    scale: options.ScaleAndDevice,
    reading: options.Reading,
) -> None:
    """Put new rows in a saved model's clusters or canopies, or embed and fill them."""
    paths = expanded(files, labels, embedding, filled)
    check_paths([model, *paths], [labels], embedding, filled)
    check_outputs([], [embedding, filled])
    with working(f"reading {model}"):
        from seedbed import load

        fitted: Any = load(model)
    kind = type(fitted).__name__
    if kind not in ("KMeans", "Canopy", "GLRM"):
        raise InputError(f"{model} holds a {kind}, and not a KMeans, Canopy or GLRM model")
    if labels if kind == "GLRM" else embedding or filled:
        outputs = "--embedding and --filled" if kind == "GLRM" else "--labels"
        raise InputError(f"{model} holds a {kind} model, which writes only {outputs}")
    fitted.set_params(n_jobs=threads, memory_limit=scale.memory_limit)
    if kind != "GLRM":
        fitted.set_params(device=scale.device)
    elif scale.device not in ("auto", "cpu"):
        raise InputError("a GLRM model runs only on the CPU")
    if kind == "KMeans":
        _cluster(fitted, Rows.read_for(fitted, paths, reading, scale), labels, as_json)
    elif kind == "Canopy":
        place_in_canopies(fitted, paths, reading, scale, labels, as_json)
    else:
        embed_and_fill(fitted, paths, reading, scale, embedding, filled, as_json)


def _cluster(fitted: Any, rows: Rows, labels: Path | None, as_json: bool) -> None:
    metrics = fitted.evaluate(rows.X)
    if labels:
        found = fitted.predict(rows.X)
        given = None if rows.scale.scheduler else found
        rows.write_labels(labels, found, lambda: fitted.distances(rows.X, given))
    height = int(metrics.size.sum())
    gaps = getattr(rows.X, "gaps", {})
    filled = {rows.X.space.encoding.names[place]: len(found) for place, found in gaps.items()}
    filled |= getattr(rows.X, "filled", {})
    unseen, notes = getattr(rows.X, "unseen", {}), rows.source.notes if rows.source else []
    if as_json:
        counts = {"n_rows": height, "k": fitted.n_clusters_, **dataclasses.asdict(metrics)}
        print_json(counts | {"filled": filled, "unseen": dict(unseen), "notes": notes})
        return
    lines = [["cluster", "rows", "share"]]
    lines += [[str(n), f"{size:,}", share(size / height)] for n, size in enumerate(metrics.size)]
    if hasattr(fitted, "metrics_"):
        before = fitted.summary().clusters
        lines[0] += ["in training", "what sets it apart"]
        for line, size, name in zip(lines[1:], before["size"], before["name"], strict=True):
            line += [share(size / before["size"].sum()), name]
    print(f"{counted(height, 'row')} in {counted(fitted.n_clusters_, 'cluster')}.\n")
    print(aligned(lines, [4]), end="\n\n")
    for title, cells in (("Gaps filled", filled), ("Unseen levels", unseen)):
        if cells:
            print(f"{title}: " + ", ".join(f"{n:,} in {shortened(c)}" for c, n in cells.items()))
    if notes:
        print("Read as: " + "; ".join(shortened(note, 200) for note in notes))
