"""`seedbed canopy`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from seedbed.cli import options
from seedbed.cli.console import notice, print_json, working
from seedbed.cli.guards import check_outputs
from seedbed.core.errors import InputError
from seedbed.core.wording import listed

if TYPE_CHECKING:
    import numpy as np

    from seedbed.tables.reading import Source

EXAMPLES = """
seedbed canopy customers.csv --labels out.csv
seedbed canopy firms.csv --column name --loose 0.5 --tight 0.3 --pairs pairs.parquet
"""

Columns = Annotated[
    list[str] | None, Option(metavar="COL", help="Use only this column. Can be repeated.")
]
_BYTES_PER_PAIR = 48


def row_numbers(source: "Source") -> "np.ndarray":
    """Each row's place among the file's data rows, from 1. Skipped rows count."""
    import numpy as np

    return 1 + (np.arange(len(source.table)) if source.rows is None else source.rows)


@options.with_reading
def canopy(
    file: options.File,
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
    reading: options.Reading,
) -> None:
    """Sort rows into overlapping canopies.

    Thresholds that are not given are chosen from the data.
    """
    check_outputs([file], [labels, membership, pairs], [model])
    from seedbed.canopy.custom import EDIT_DISTANCES

    source = reading.read(file, only=column or None, text=metric in ("text", *EDIT_DISTANCES))
    with working("making canopies"):
        import numpy as np
        import pandas as pd

        from seedbed.canopy.fields import respelt
        from seedbed.core.memory import memory_allowed
        from seedbed.estimators.canopy import Canopy
        from seedbed.tables.writing import write_copy, write_table

        fitted = Canopy(loose, tight, metric=metric, members=members, shuffle=shuffle)
        fitted.set_params(columns=column or None, n_jobs=threads, random_state=seed)
        scaled = file.suffix.lower() != ".npy" if standardize is None else standardize
        table = source.table
        if metric == "text":
            table = respelt(table, reading.decimal, reading.dates, source.separator)
        fitted.set_params(standardize=scaled).fit(table)
    used, numbers = fitted.columns_ or [], row_numbers(source)
    if unused := [name for name in source.table.columns if name not in used]:
        notice(f"left out {listed(unused)}; name the columns to use with --column")
    if pairs:
        shared = fitted.pairs()
        if len(shared) * _BYTES_PER_PAIR > memory_allowed(None):
            raise InputError(f"{len(shared):,} pairs are too many to write; lower --loose")
        rows = numbers[np.concatenate([np.empty((0, 2), np.int32), *shared.blocks()])]
        write_table(pairs, pd.DataFrame(rows, columns=["row", "other_row"]))
    if labels:
        write_copy(labels, source, {"cluster": fitted.labels_, "distance": fitted.distances_})
    if membership:
        rows, canopies = fitted.membership_.nonzero()
        write_table(membership, pd.DataFrame({"row": numbers[rows], "canopy": canopies}))
    if model:
        fitted.save(model)
    if not json:
        print(f"{fitted.summary()}\nColumns: {listed(used)}")
        return
    result = {"n_rows": len(numbers), "columns": used, "metric": fitted.metric_}
    result |= {"loose": fitted.loose_, "tight": fitted.tight_, "k": fitted.n_canopies_}
    sizes = np.bincount(fitted.membership_.indices)
    print_json(result | {"size": sizes, "center_rows": numbers[fitted.center_indices_]})
