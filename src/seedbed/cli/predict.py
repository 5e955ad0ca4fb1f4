"""`seedbed predict`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from seedbed.cli import options
from seedbed.cli.console import print_json, working
from seedbed.cli.kmeans import Labels
from seedbed.cli.rows import Rows, check_paths
from seedbed.core.errors import InputError
from seedbed.core.wording import aligned, counted, share, shortened

EXAMPLES = """
seedbed predict m.npz new.csv --labels out.csv
"""


@options.with_reading
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from seedbed kmeans --model.")],
    file: options.File,
    labels: Labels = None,
    as_json: options.Json = False,
    threads: options.Threads = None,
    *,
    reading: options.Reading,
) -> None:
    """Put new rows in the clusters of a saved k-means model."""
    check_paths([model, file], labels)
    with working(f"reading {model}"):
        from seedbed import KMeans, load

        fitted: Any = load(model)
    if not isinstance(fitted, KMeans):
        raise InputError(f"{model} holds a {type(fitted).__name__}, not a KMeans model")
    fitted.n_jobs = threads
    rows = Rows.read_for(fitted, file, reading)
    metrics = fitted.evaluate(rows.X)
    if labels:
        found = fitted.predict(rows.X)
        rows.write_labels(labels, found, fitted.distances(rows.X, found))
    height = int(metrics.size.sum())
    gaps = getattr(rows.X, "gaps", {})
    filled = {rows.X.space.encoding.names[place]: len(found) for place, found in gaps.items()}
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
