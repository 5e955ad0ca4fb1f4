"""`seedbed glrm`: embed a table's rows and fill its gaps."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from seedbed.cli import options
from seedbed.cli.console import notice, print_json, working
from seedbed.cli.guards import check_outputs
from seedbed.cli.options import Reading, table_output, with_reading
from seedbed.cli.rows import Rows, expanded, is_array_file, local
from seedbed.core.errors import InputError
from seedbed.core.wording import counted

EXAMPLES = """
seedbed glrm survey.csv -k 4 --filled complete.csv --holdout 0.1
seedbed glrm shop.csv -k 3 --loss visits=poisson --embedding out.csv --report r.html
seedbed glrm counts.csv -k 8 --regularize-x non_negative --regularize-y non_negative
"""

Embedding = Annotated[Path | None, table_output("the rows with their components added")]
Filled = Annotated[Path | None, table_output("the rows with their gaps filled")]
_REGULARIZERS = "quadratic, l2, l1, non_negative, one_sparse, unit_one_sparse or simplex"


def _losses(given: list[str]) -> dict[str, str]:
    losses: dict[str, str] = {}
    for word in given:
        column, _, name = word.rpartition("=")
        if losses.setdefault(column or "*", name) != name:
            raise InputError(f"--loss is given twice for {column or 'all columns'}")
    return losses


def _regularizer(side: str, name: str | None, gamma: float | None) -> dict[str, Any]:
    """Either option alone does what it appears to."""
    name = name or ("quadratic" if gamma else None)
    return {f"regularization_{side}": name, f"gamma_{side}": 1.0 if gamma is None else gamma}


def _plain(errors: Any) -> dict[str, Any]:
    return vars(errors) | {"by_column": {name: e._asdict() for name, e in errors.by_column.items()}}


def _as_json(model: Any, errors: Any, held_out: Any) -> dict[str, Any]:
    return {
        "n_rows": model.n_rows_,
        "columns": list(model.losses_),
        "left_out": model.left_out_,
        "k": model.n_components,
        "losses": model.losses_,
        "objective": model.objective_,
        "n_iter": model.n_iter_,
        "stop_reason": model.stop_reason_,
        "errors": _plain(errors),
        "holdout": held_out and _plain(held_out),
        "singular_values": model.svd().singular_values,
        "component_names": model.component_names_,
        "components": model.components_,
        "archetypes": model.archetypes_.to_dict("records"),
    }


def write_embedding(path: Path, rows: Rows, embedding: Any) -> None:
    from seedbed.report.glrm import component_name

    rows.write_copy(path, {component_name(n): x for n, x in enumerate(local(embedding).T)})


def _check_fillable(filled: Path | None, rows: Rows) -> None:
    if filled and rows.source is None:
        raise InputError(f"--filled needs a table, but {rows.name} is read as an array")


@with_reading
def glrm(
    files: options.Files,
    k: Annotated[int, Option("-k", "--rank", metavar="N", min=1, help="Components.")] = 2,
    loss: Annotated[
        list[str] | None,
        Option(
            metavar="[COL=]NAME",
            help="For numbers, or for one column: quadratic (the default), absolute, huber, "
            "poisson, periodic, logistic, hinge, categorical or ordinal. Can be repeated.",
        ),
    ] = None,
    multi_loss: Annotated[
        str, Option(metavar="NAME", help="For levels: categorical or ordinal.")
    ] = "categorical",
    period: Annotated[float, Option(metavar="T", help="Of the periodic loss.")] = 1.0,
    regularize_x: Annotated[
        str | None, Option(metavar="NAME", help=f"On the embedding: {_REGULARIZERS}.")
    ] = None,
    regularize_y: Annotated[str | None, Option(metavar="NAME", help="On the archetypes.")] = None,
    gamma_x: Annotated[
        float | None, Option(metavar="G", help="Weight, 1 by default. Alone, it means quadratic.")
    ] = None,
    gamma_y: Annotated[float | None, Option(metavar="G", help="Likewise.")] = None,
    scaling: Annotated[
        str, Option(metavar="NAME", help="auto, none, standardize, normalize, demean or descale.")
    ] = "auto",
    init: Annotated[
        str, Option(metavar="NAME", help="auto, svd, random, furthest or k-means++.")
    ] = "auto",
    max_iter: Annotated[int, Option(metavar="N", min=1, help="The most iterations.")] = 1000,
    holdout: Annotated[
        float | None,
        Option(metavar="SHARE", help="Also fit without this share of cells, and score on them."),
    ] = None,
    embedding: Embedding = None,
    filled: Filled = None,
    archetypes: Annotated[Path | None, table_output("the archetypes")] = None,
    model: options.Model = None,
    report: options.Report = None,
    json: options.Json = False,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    *,
    scale: options.Scale,
    reading: Reading,
) -> None:
    """Fit a low rank model, to embed a table's rows and fill its gaps."""
    paths = expanded(files, embedding, filled, archetypes, model, report)
    check_outputs(paths, [embedding, filled, archetypes], [model, report])
    by_name = bool(filled) or any("=" in word for word in loss or ())
    rows = Rows.read(paths, reading, scale, as_table=by_name or is_array_file(paths[0]))
    _check_fillable(filled, rows)

    from seedbed.estimators.glrm import GLRM
    from seedbed.tables.writing import write_table

    table = rows.opened(rows.X, threads)
    fitted = GLRM(
        k,
        loss=_losses(loss or []),
        multi_loss=multi_loss,
        **_regularizer("x", regularize_x, gamma_x),
        **_regularizer("y", regularize_y, gamma_y),
        scaling=scaling,
        init=init,
        max_iter=max_iter,
        period=period,
        memory_limit=scale.memory_limit,
        n_jobs=threads,
        random_state=seed,
    )
    with working("fitting") as listener:
        fitted.callback = listener
        held_out = None
        if holdout is not None:
            held_out = fitted.holdout_error(table, holdout, random_state=seed)
        errors = fitted.fit(table).evaluate(table, embedding=fitted.embedding_)
    if fitted.stop_reason_ == "max_iter":
        notice(f"the objective was still falling after {max_iter:,} iterations; see --max-iter")
    summary = fitted.summary(held_out or errors)
    if embedding:
        write_embedding(embedding, rows, fitted.embedding_)
    if filled:
        rows.write_copy(filled, {}, fitted.impute)
    if archetypes:
        write_table(archetypes, fitted.archetypes_)
    if model:
        fitted.save(model)
    if report:
        fitted.report(report, held_out or errors)
    if json:
        print_json(_as_json(fitted, errors, held_out))
    else:
        print(summary)


def embed_and_fill(
    model: Any,
    paths: list[Path],
    reading: Reading,
    scale: options.Scale,
    embedding: Path | None,
    filled: Path | None,
    json: bool,
) -> None:
    """`seedbed predict` with a low rank model."""
    rows = Rows.read_like(model._coder.encoding, model, paths, reading, scale)
    _check_fillable(filled, rows)
    table = rows.opened(rows.X, model.n_jobs)
    x = model.transform(table)
    errors = model.evaluate(table, embedding=x)
    if embedding:
        write_embedding(embedding, rows, x)
    if filled:
        rows.write_copy(filled, {}, model.impute)
    if json:
        print_json({"n_rows": rows.height, "k": model.n_components, "errors": _plain(errors)})
    else:
        print(f"{counted(rows.height, 'row')} embedded by this model:\n\n{model.summary(errors)}")
