"""`seedbed canopy`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from seedbed.cli import options
from seedbed.cli.console import notice, print_json, working
from seedbed.cli.guards import check_outputs
from seedbed.cli.rows import Rows, expanded, is_array_file, local
from seedbed.core.errors import InputError
from seedbed.core.wording import counted, listed

EXAMPLES = """
seedbed canopy customers.csv --labels out.csv
seedbed canopy firms.csv --column name --loose 0.5 --tight 0.3 --pairs pairs.parquet
"""

Columns = Annotated[
    list[str] | None, Option(metavar="COL", help="Use only this column. Can be repeated.")
]
_BYTES_PER_PAIR = 48


def _respelt(part: Any, *forms: Any) -> Any:
    from seedbed.canopy.fields import respelt

    return respelt(part.rows(), *forms)


def _measured(rows: Rows, metric: Any, reading: options.Reading, threads: int | None) -> Any:
    """The rows as the metric is to see them."""
    if metric != "text" or not rows.source:
        return rows.X
    from seedbed.canopy.fields import respelt

    forms = reading.decimal, reading.dates, rows.source.separator
    if rows.streamed:
        return rows.opened(rows.X, threads).mapped(_respelt, *forms)
    return respelt(rows.X, *forms)


@options.with_reading
def canopy(
    files: options.Files,
    loose: Annotated[
        float | None, Option(metavar="T1", help="Rows nearer than this join a canopy.")
    ] = None,
    tight: Annotated[
        float | None, Option(metavar="T2", help="Rows nearer than this cannot start one.")
    ] = None,
    metric: Annotated[
        str,
        Option(metavar="NAME", help="euclidean, manhattan, cosine, jaccard, text or levenshtein."),
    ] = "auto",
    members: Annotated[
        str, Option(metavar="remaining|all", help="The rows that can join a canopy.")
    ] = "remaining",
    column: Columns = None,
    shuffle: Annotated[bool, Option(help="Take rows in random order, or as they come.")] = True,
    standardize: Annotated[
        bool | None,
        Option("--standardize/--no-standardize", help="Scale columns. Default: on, except .npy."),
    ] = None,
    labels: Annotated[Path | None, options.table_output("the rows with their canopy")] = None,
    membership: Annotated[Path | None, options.table_output("every (row, canopy)")] = None,
    pairs: Annotated[Path | None, options.table_output("the pairs that share a canopy")] = None,
    model: options.Model = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    json: options.Json = False,
    *,
    scale: options.ScaleAndDevice,
    reading: options.Reading,
) -> None:
    """Sort rows into overlapping canopies.

    Thresholds that are not given are chosen from the data.
    """
    paths = expanded(files, labels, membership, pairs, model)
    check_outputs(paths, [labels, membership, pairs], [model])
    from seedbed.canopy.custom import EDIT_DISTANCES

    on_text = metric in ("text", *EDIT_DISTANCES)
    as_table = bool(column or (standardize if is_array_file(paths[0]) else on_text))
    rows = Rows.read(paths, reading, scale, as_table, only=column or None, text=on_text)
    with working("making canopies"):
        import numpy as np
        import pandas as pd

        from seedbed.core.memory import memory_allowed
        from seedbed.estimators.canopy import Canopy
        from seedbed.tables.writing import write_table

        fitted = Canopy(loose, tight, metric=metric, members=members, shuffle=shuffle)
        fitted.set_params(columns=column if rows.source else None)
        fitted.set_params(device=scale.device, n_jobs=threads)
        scaled = rows.is_table if standardize is None else standardize
        fitted.set_params(standardize=scaled, memory_limit=scale.memory_limit, random_state=seed)
        fitted.fit(_measured(rows, metric, reading, threads))
    used = fitted.columns_ or [f"C{place + 1}" for place in range(rows.sample.shape[1])]
    if unused := [name for name in getattr(rows.sample, "columns", ()) if name not in used]:
        notice(f"left out {listed(unused)}; name the columns to use with --column")
    numbers: Any = rows.numbers() if pairs or membership or json else None
    if pairs:
        shared = fitted.pairs()
        if len(shared) * _BYTES_PER_PAIR > memory_allowed(scale.memory_limit):
            raise InputError(f"{len(shared):,} pairs are too many to write; lower --loose")
        both = numbers[np.concatenate([np.empty((0, 2), np.int32), *shared.blocks()])]
        write_table(pairs, pd.DataFrame(both, columns=["row", "other_row"]))
    if labels:
        rows.write_labels(labels, fitted.labels_, lambda: fitted.distances_)
    if membership:
        places, canopies = fitted.membership_.nonzero()
        write_table(membership, pd.DataFrame({"row": numbers[places], "canopy": canopies}))
    if model:
        fitted.save(model)
    if not json:
        print(f"{fitted.summary()}\nColumns: {listed(used)}")
        return
    result = {"n_rows": rows.height, "columns": used, "metric": fitted.metric_}
    result |= {"loose": fitted.loose_, "tight": fitted.tight_, "k": fitted.n_canopies_}
    print_json(result | {"size": fitted._sizes(), "center_rows": numbers[fitted.center_indices_]})


def place_in_canopies(
    model: Any,
    paths: list[Path],
    reading: options.Reading,
    scale: options.Scale,
    labels: Path | None,
    json: bool,
) -> None:
    """`seedbed predict` with canopies. A row that is in none gets -1, and no distance."""
    import numpy as np

    from seedbed.canopy.custom import EDIT_DISTANCES

    if (lens := model._placer.lens).form == "text":
        as_written = lens.metric in ("text", *EDIT_DISTANCES)
        rows = Rows.read(paths, reading, scale, only=lens.columns, text=as_written, ignore=())
    else:
        rows = Rows.read_like(lens.encoding, model, paths, reading, scale)
    X = _measured(rows, lens.metric, reading, model.n_jobs)
    found = local(model.predict(X))
    if labels:
        rows.write_labels(
            labels, found, lambda: np.where(found < 0, np.nan, local(model.distances(X)))
        )
    outside, *sizes = np.bincount(found + 1, minlength=model.n_canopies_ + 1).tolist()
    if json:
        print_json({"n_rows": rows.height, "k": len(sizes), "size": sizes, "outside": outside})
    else:
        reached = f"{np.count_nonzero(sizes):,} of the model's {len(sizes):,} canopies"
        print(
            f"{counted(rows.height, 'row')}: {outside:,} in no canopy, and the rest in {reached}."
        )
