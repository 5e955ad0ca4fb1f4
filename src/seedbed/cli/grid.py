"""`seedbed grid`: fit a model with many settings, and rank them."""

import dataclasses
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from seedbed.cli import options
from seedbed.cli.console import print_json, working
from seedbed.cli.guards import check_outputs
from seedbed.cli.kmeans import column_weights, held_out_share
from seedbed.cli.rows import Rows
from seedbed.core.errors import InputError

EXAMPLES = """
seedbed grid wheat.csv -k 3 --init k-means++,furthest,random --validation 0.2
seedbed grid customers.csv -k 2..12 --plot k.png --results all.csv --model best.npz
seedbed grid survey.csv --estimator glrm -k 1..6 --set loss=quadratic,huber
"""

#: Each estimator's class, the parameter that -k sets, and its values if nothing is varied.
_ESTIMATORS = {
    "kmeans": ("KMeans", "n_clusters", "2..10"),
    "glrm": ("GLRM", "n_components", "1..5"),
    "mixture": ("CanopyMixture", "n_components", "1..10"),
    "agglomerative": ("CanopyAgglomerative", "n_clusters", None),
    "dbscan": ("CanopyDBSCAN", None, None),
    "canopy": ("Canopy", None, None),
}
_SEEDINGS = ["k-means++", "k-means||", "furthest", "random", "canopy", "bisecting"]
_WORDS = {"true": True, "false": False, "none": None}
_MOST_VALUES = 100_000


def _values(option: str, text: str) -> list[Any]:
    values: list[Any] = []
    for word in (word.strip().lower() for word in text.split(",")):
        if span := re.fullmatch(r"(\d{1,9})(?:\.\.|-)(\d{1,9})", word):
            if not 0 < len(steps := range(int(span[1]), int(span[2]) + 1)) <= _MOST_VALUES:
                raise InputError(f"{option}: {word} must rise, by less than {_MOST_VALUES:,}")
            values += steps
        elif re.fullmatch(r"-?\d{1,18}", word):
            values.append(int(word))
        elif re.fullmatch(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", word):
            values.append(float(word))
        elif word:
            values.append(_WORDS.get(word, word))
    if not values:
        raise InputError(f"{option} needs values with commas between them; got {text!r}")
    return list(dict.fromkeys(values))


def _grid(kind: str, k: str | None, init: str | None, pairs: list[str]) -> dict[str, list[Any]]:
    if kind not in _ESTIMATORS:
        raise InputError(f"--estimator must be one of {', '.join(_ESTIMATORS)}; got {kind!r}")
    _, size, sizes = _ESTIMATORS[kind]
    if k is not None and size is None:
        raise InputError(f"{kind} finds its own number of clusters, so it takes no -k")
    given = [("-k", size or "", k), ("--init", "init", init)]
    for pair in pairs:
        name, _, text = pair.partition("=")
        given.append((f"--set {name}", name.strip().replace("-", "_"), text))
    grid: dict[str, list[Any]] = {}
    for option, name, words in given:
        if words is not None:
            if name in grid:
                raise InputError(f"{name} is given twice; put commas between its values")
            grid[name] = _values(option, words)
    if size and sizes and size not in grid:
        grid = {size: _values("-k", sizes), **grid}
    if kind == "kmeans" and list(map(len, grid.values())) == [1]:
        grid["init"] = _SEEDINGS
    if not grid:
        raise InputError("say what to vary, as in --set NAME=1,2,3")
    return grid


def _estimator(kind: str, rows: Rows, reading: options.Reading, seed: int) -> Any:
    import seedbed

    model = getattr(seedbed, _ESTIMATORS[kind][0])()
    if "standardize" in model.get_params():
        model.standardize = rows.source is not None
    if kind == "kmeans":
        # One start each, since "random" would otherwise get ten and the other seedings one.
        model.set_params(n_init=1, column_weights=column_weights([], rows, reading))
    if "random_state" in model.get_params():
        model.random_state = seed
    return model


@options.with_reading
def grid(
    file: options.File,
    k: Annotated[
        str | None,
        Option("-k", metavar="LIST", help="Clusters or components, as in 3, 2,4,8 or 2..10."),
    ] = None,
    init: Annotated[
        str | None, Option(metavar="LIST", help="Seedings. All are tried if nothing else varies.")
    ] = None,
    vary: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=LIST", help="Any parameter's values. Can be repeated."),
    ] = None,
    estimator: Annotated[str, Option(metavar="NAME", help=f"{', '.join(_ESTIMATORS)}.")] = "kmeans",
    strategy: Annotated[str, Option(metavar="NAME", help="cartesian or random.")] = "cartesian",
    max_models: Annotated[int | None, Option(metavar="N", min=1, help="The most models.")] = None,
    max_seconds: Annotated[float | None, Option(metavar="S", help="The time limit.")] = None,
    validation: Annotated[
        str | None, Option(metavar="FILE|SHARE", help="Score on another file, or a share held out.")
    ] = None,
    folds: Annotated[int | None, Option(metavar="N", min=2, help="Cross-validate.")] = None,
    sort_by: Annotated[
        str | None, Option(metavar="SCORE", help="Default: one that suits what varies.")
    ] = None,
    results: Annotated[Path | None, options.table_output("every model's scores")] = None,
    plot: Annotated[
        Path | None, Option(metavar="OUT", help="Draw the scores (.png, .svg or .pdf).")
    ] = None,
    report: options.Report = None,
    model: Annotated[Path | None, Option(metavar="OUT", help="Save the best model (.npz).")] = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    *,
    reading: options.Reading,
) -> None:
    """Fit a model with every combination of some settings, and rank the results."""
    from seedbed.report.grid import picture_format, setting

    kind, held_out = estimator.lower(), held_out_share(validation)
    other = Path(validation) if validation and held_out is None else None
    check_outputs([file, other], [results], [plot, report, model])
    if plot:
        picture_format(plot)
    settings = _grid(kind, k, init, vary or [])
    rows = Rows.read(file, reading)

    from seedbed import GridSearch
    from seedbed.tables.writing import write_table

    search = GridSearch(
        _estimator(kind, rows, reading, seed),
        settings,
        strategy=strategy.lower(),
        max_models=max_models,
        max_seconds=max_seconds,
        sort_by=sort_by and sort_by.lower(),
        folds=folds,
        n_jobs=threads,
        random_state=seed,
    )
    if model and not hasattr(search.estimator, "save"):
        raise InputError(f"{kind} cannot place new rows, so it has no model to save")
    if rows.source:
        rows.X.attrs["notes"] = rows.source.notes
    held = _read_like(rows, other, reading) if other else held_out
    with working("searching") as search.callback:
        search.fit(rows.X, held)
    table = search.results_
    if results:
        mixed = [name for name in settings if table[name].dtype == object]
        write_table(results, table.assign(**{name: table[name].map(setting) for name in mixed}))
    if model:
        search.best_estimator_.save(model)
    if plot:
        search.plot(plot)
    if report:
        search.report(report)
    if as_json:
        found = {"n_rows": len(rows.X), "sort_by": search.sort_by_, "best": search.best_params_}
        print_json(found | {"results": table.to_dict("records")})
    else:
        print(search.summary())


def _read_like(rows: Rows, path: Path, reading: options.Reading) -> Any:
    """Validation rows. Columns that are labels in the training rows stay text."""
    if rows.source is None:
        return Rows.read(path, reading).X
    labelled = [name for name, dtype in rows.X.dtypes.items() if dtype.kind == "O"]
    own = dataclasses.replace(reading, ignore=None, categorical=None)
    return Rows.read(path, own, text=labelled).X
