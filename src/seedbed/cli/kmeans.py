"""`seedbed kmeans`."""

import dataclasses
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from seedbed.cli import options
from seedbed.cli.console import notice, print_json, working
from seedbed.cli.rows import (
    Rows,
    are_unnamed,
    check_paths,
    expanded,
    is_array_file,
    local,
    write_array,
)
from seedbed.core.errors import InputError

EXAMPLES = """
seedbed kmeans customers.csv -k auto --labels out.csv --model m.npz --report r.html
seedbed kmeans customers.xlsx -k 5 --ignore notes --weight spend=2 --validation 0.2
seedbed kmeans embeddings.npy -k 256 --metric cosine --labels clusters.npy --json
seedbed kmeans 'shards/*.parquet' -k 1024 --memory-limit 2GB --centers centers.npy
"""
Labels = Annotated[
    Path | None,
    Option(
        metavar="OUT",
        help="Write the input's rows with cluster and distance (.csv, .tsv, .parquet or .xlsx), "
        "or the clusters alone (.npy).",
    ),
]


def _count(text: str) -> Any:
    return Option(metavar="N", min=1, help=text)


@options.with_reading
def kmeans(
    files: options.Files,
    k: Annotated[
        str | None,
        Option("-k", metavar="N|auto", help="The number of clusters. Default: auto."),
    ] = None,
    max_k: Annotated[int, _count("The most clusters that -k auto considers.")] = 20,
    labels: Labels = None,
    centers: Annotated[
        Path | None, Option(metavar="OUT", help="Write the centres (.npy, or as for --labels).")
    ] = None,
    model: options.Model = None,
    report: options.Report = None,
    as_json: options.Json = False,
    validation: Annotated[
        str | None,
        Option(metavar="FILE|SHARE", help="Also score another file, or a share held out."),
    ] = None,
    weight: Annotated[
        list[str] | None,
        Option(metavar="COL=W", help="Count a column W times. Can be repeated."),
    ] = None,
    standardize: Annotated[
        bool | None,
        Option("--standardize/--no-standardize", help="Default: tables are, arrays not."),
    ] = None,
    metric: Annotated[str, Option(metavar="NAME", help="euclidean or cosine.")] = "euclidean",
    init: Annotated[
        str,
        Option(metavar="NAME", help="random, furthest, k-means++, k-means||, bisecting or canopy."),
    ] = "auto",
    user_points: Annotated[
        Path | None, Option(metavar="FILE", help="Starting centres. They set k and replace --init.")
    ] = None,
    fixed_centers: Annotated[
        Path | None, Option(metavar="FILE", help="Centres that never move.")
    ] = None,
    restarts: Annotated[int | None, _count("Starts to try, keeping the best.")] = None,
    refine: Annotated[str, Option(metavar="NAME", help="off, quick or thorough.")] = "auto",
    min_size: Annotated[int | None, _count("The fewest rows in a cluster.")] = None,
    max_size: Annotated[int | None, _count("The most rows in a cluster.")] = None,
    max_iter: Annotated[int, _count("The most iterations.")] = 300,
    tol: Annotated[
        float, Option(metavar="X", min=0, help="When to stop; 0 is when no row moves.")
    ] = 1e-4,
    checkpoint: Annotated[
        Path | None,
        Option(metavar="FILE", help="Record the fit as it goes. Run again to go on from there."),
    ] = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    *,
    scale: options.ScaleAndDevice,
    reading: options.Reading,
) -> None:
    """Cluster the rows of files with k-means, and say what sets each cluster apart."""
    held_out = held_out_share(validation)
    paths, others = expanded(files, labels, centers, model, report, checkpoint), []
    if validation and held_out is None:
        others = expanded([Path(validation)], labels, centers, model, report, checkpoint)
    check_paths(
        [*paths, user_points, fixed_centers, *others], [labels, centers], model, report, checkpoint
    )
    if k not in (None, "auto") and not (k.isdecimal() and int(k)):
        raise InputError(f"-k must be auto or a whole number, at least 1; got {k!r}")
    choose_k = k == "auto" or (k is None and user_points is None)
    if choose_k:
        given: dict[str, Any] = {"--user-points": user_points, "--fixed-centers": fixed_centers}
        given |= {"--min-size": min_size, "--max-size": max_size, "--restarts": restarts}
        for flag in filter(given.get, given):
            raise InputError(f"{flag} needs a number of clusters; give one with -k N")
        if init != "auto":
            notice("-k auto makes its own starts, so --init has no effect")
    as_table = _names_columns(paths[0], weight or [], [user_points, fixed_centers])
    rows = Rows.read(paths, reading, scale, as_table)

    from seedbed import KMeans

    fixed, starts = (_points(path, rows, reading) for path in (fixed_centers, user_points))
    count = max_k if choose_k else int(k or 0)
    if starts is not None:
        count = len(starts) + (0 if fixed is None else len(fixed))
        if k and int(k) != count:
            notice(f"--user-points sets k to {count}, in place of -k {k}")
    fitted = KMeans(
        count,
        init=init.lower() if starts is None else starts,
        n_init=restarts or "auto",
        refine=refine.lower(),
        max_iter=max_iter,
        tol=tol,
        metric=metric.lower(),
        standardize=rows.is_table if standardize is None else standardize,
        column_weights=column_weights(weight or [], rows, reading),
        estimate_k=choose_k,
        min_size=min_size,
        max_size=max_size,
        fixed_centers=fixed,
        memory_limit=scale.memory_limit if rows.streamed else None,
        checkpoint=checkpoint,
        device=scale.device,
        n_jobs=threads,
        random_state=seed,
    )
    warnings.filterwarnings("ignore", "estimate_k chose its upper limit")
    parts = _fit(fitted, rows, held_out, needs_numbers=is_array_file(centers))
    if choose_k and fitted.n_clusters_ == max_k > 1:
        notice(f"-k auto reached its limit of {max_k}; raise it with --max-k, or choose with -k N")
    scored = parts[1][1] if held_out else None
    if others:
        scored = Rows.read_for(fitted, others, reading, scale).X
    metrics = None if scored is None else fitted.evaluate(scored)
    if labels:
        _write_labels(labels, fitted, parts, rows)
    if centers:
        _write_centers(centers, fitted, rows)
    if model:
        fitted.save(model)
    if report:
        with working(f"writing {report}"):
            title = None if rows.name == "-" else f"Clusters in {Path(rows.name).name}"
            fitted.report(report, parts[0][1], validation=metrics, title=title)
    if as_json:
        print_json(_result(fitted, metrics))
    else:
        print(fitted.summary(metrics))


def held_out_share(validation: str | None) -> float | None:
    try:
        share = float(validation or "")
    except ValueError:
        return None
    if not 0 < share < 1:
        raise InputError(
            f"--validation must be a file or a share between 0 and 1; got {validation}"
        )
    return share


def _names_columns(first: Path, weights: list[str], points: list[Path | None]) -> bool:
    """Whether the options speak of a Parquet file's own columns, and so not of an embedding."""
    from seedbed.tables.files import format_of
    from seedbed.tables.formats import READERS, read_parquet
    from seedbed.tables.reading import read_source

    if READERS.get(format_of(first)) is not read_parquet:
        return False
    names = [pair.rpartition("=")[0] for pair in weights]
    for path in points:
        if path and path.is_file() and not is_array_file(path):
            names += read_source(path, only=()).header
    return bool(names) and not are_unnamed(names)


def _points(path: Path | None, rows: Rows, reading: options.Reading) -> Any:
    """A file of centres. It is small and often typed by hand, so its layout is its own."""
    if path is None:
        return None
    own = options.Reading(decimal=reading.decimal, dates=reading.dates)
    if rows.source is None:
        return Rows.read(path, own).X
    labelled = [name for name, dtype in rows.sample.dtypes.items() if dtype.kind == "O"]
    points = Rows.read(path, own, text=labelled).X
    if list(getattr(points, "columns", ())) == rows.source.cells.column_names:
        return points[rows.sample.columns]
    return points


def column_weights(pairs: list[str], rows: Rows, reading: options.Reading) -> Any:
    from seedbed.tables.names import find_columns

    # A weight keeps a column that would otherwise be taken for an identifier.
    weights = {
        name: 1.0 for name in reading.categorical or () if name not in (reading.ignore or ())
    }
    for pair in pairs:
        name, _, number = pair.rpartition("=")
        try:
            weights[name] = float(number)
        except ValueError:
            name = ""
        if not name:
            raise InputError(f"--weight must be a column, = and a number, not {pair!r}")
    if rows.source or not weights:
        return weights or None
    names = [f"C{place + 1}" for place in range(rows.sample.shape[1])]
    by_place = dict(zip(find_columns(weights, names, rows.name), weights.values(), strict=True))
    return [by_place.get(place, 1.0) for place in range(len(names))]


def _fit(
    model: Any, rows: Rows, held_out: float | None, needs_numbers: bool
) -> list[tuple[Any, Any]]:
    """Fit, and give the places and prepared rows of the training part and any held-out part."""
    import numpy as np

    from seedbed import split

    parts: list[tuple[Any, Any]] = [(slice(None), rows.X)]
    if held_out:
        places = split(np.arange(rows.height), [1 - held_out], model.random_state)
        parts = [(each, rows.some(each)) for each in places]
    with working("preparing") as model.callback:
        if rows.source:
            table = rows.opened(parts[0][1], model.n_jobs)
            if not rows.streamed:
                table.attrs["notes"] = rows.source.notes
            parts[0] = parts[0][0], model._learn_table(table, None)
            if needs_numbers and not parts[0][1].space.numbers_only:
                raise InputError("the centres have more than numbers; give --centers a .csv file")
        model.fit(parts[0][1])
    if rows.source and held_out:
        parts[1] = parts[1][0], model._space.prepare(rows.opened(parts[1][1], model.n_jobs))
    return parts


def _write_labels(path: Path, model: Any, parts: list[tuple[Any, Any]], rows: Rows) -> None:
    import numpy as np

    def in_order(columns: list[Any]) -> Any:
        if len(columns) == 1:
            return columns[0]
        whole = np.empty(rows.height, columns[0].dtype)
        for (places, _), values in zip(parts, columns, strict=True):
            whole[places] = local(values)
        return whole

    labels = [model.labels_, *(model.predict(X) for _, X in parts[1:])]
    # Without size limits they are the nearest centres, and a cluster need not be sent them.
    are_nearest = model.min_size is model.max_size is None
    given = [None] * len(parts) if rows.scale.scheduler and are_nearest else labels

    def distances() -> Any:
        return in_order([model.distances(X, of) for (_, X), of in zip(parts, given, strict=True)])

    rows.write_labels(path, in_order(labels), distances)


def _write_centers(path: Path, model: Any, rows: Rows) -> None:
    import numpy as np
    import pandas as pd

    from seedbed.tables.writing import write_table

    centers = model.cluster_centers_
    if is_array_file(path):
        dtype = np.float64 if rows.source else np.promote_types(rows.sample.dtype, np.float32)
        write_array(path, np.ascontiguousarray(centers, dtype))
    else:
        unnamed = [f"C{place + 1}" for place in range(centers.shape[1])]
        names = model._space.encoding.names if rows.source else unnamed
        write_table(path, pd.DataFrame(centers, columns=names))


def _result(model: Any, validation: Any) -> dict[str, Any]:
    summary, centers = model.summary(), model.cluster_centers_
    columns = summary.columns
    used = columns[columns["used"]]
    result = {
        "n_rows": model.labels_.shape[0],
        "columns": used.index,
        "k": model.n_clusters_,
        **dataclasses.asdict(model.metrics_),
        "centers": centers.to_numpy(object) if hasattr(centers, "columns") else centers,
        "names": summary.clusters["name"],
        "kinds": used["kind"],
        "filled": used["filled"][used["filled"] > 0].to_dict(),
        "left_out": columns["kind"][~columns["used"]].to_dict(),
        "notes": getattr(model._space, "notes", []),
        "n_iter": model.n_iter_,
        "stop_reason": model.stop_reason_,
    }
    if hasattr(model, "k_scores_"):
        result["k_scores"] = [score._asdict() for score in model.k_scores_]
    if validation is not None:
        result["validation"] = {"n_rows": validation.size.sum(), **dataclasses.asdict(validation)}
    return result
