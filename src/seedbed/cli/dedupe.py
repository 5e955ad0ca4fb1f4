"""`seedbed dedupe`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from seedbed.cli import options
from seedbed.cli.console import notice, print_json, working
from seedbed.cli.guards import check_outputs
from seedbed.cli.rows import row_numbers
from seedbed.core.errors import InputError
from seedbed.core.wording import counted, listed, number, shortened

EXAMPLES = """
seedbed dedupe contacts.csv --labels out.csv
seedbed dedupe merged.csv --source shop --truth known_id --borderline 20
"""


@options.with_reading
def dedupe(
    file: options.File,
    labels: Annotated[Path | None, options.table_output("the rows with an entity_id")] = None,
    source: Annotated[
        str | None,
        Option(metavar="COL", help="Never match two records with the same value in this column."),
    ] = None,
    truth: Annotated[
        str | None, Option(metavar="COL", help="Score the result against these known ids.")
    ] = None,
    column: Annotated[
        list[str] | None, Option(metavar="COL", help="Match only on this column. Can be repeated.")
    ] = None,
    cut: Annotated[
        float | None,
        Option(metavar="D", help="Match below this distance, from 0 to 1. Default: from the data."),
    ] = None,
    borderline: Annotated[
        int, Option(metavar="N", min=0, help="Show this many pairs nearest to the cut.")
    ] = 6,
    threads: options.Threads = None,
    json: options.Json = False,
    *,
    reading: options.Reading,
) -> None:
    """Give records of the same thing the same id.

    No training pairs or thresholds are needed.
    """
    check_outputs([file], [labels])
    if cut is not None and not 0 < cut < 1:
        raise InputError(f"--cut must be between 0 and 1; got {cut:g}")
    read = reading.read(file, text=True)
    with working("matching records"):
        import numpy as np

        from seedbed.canopy.fields import cells_as_text, joined_fields, respelt, telling_columns
        from seedbed.canopy.records import pair_scores
        from seedbed.estimators.canopy_pairs import CanopyAgglomerative
        from seedbed.tables.writing import write_copy

        table = read.table
        truth, source = (name and _named(table, [name], file)[0] for name in (truth, source))
        offered = _named(table, column, file) if column else table.columns
        offered = [name for name in dict.fromkeys(offered) if name not in (truth, source)]
        if not offered:
            raise InputError(f"{file} has no column left to match on")
        records = respelt(table[offered], reading.decimal, reading.dates, read.separator)
        used = offered if column else telling_columns(records, list(records.columns))
        model = CanopyAgglomerative(distance_threshold=cut, metric="record", n_jobs=threads)
        model.set_params(columns=used)
        model.fit(records, sources=_plain(table[source]) if source else None)
    if unused := [name for name in offered if name not in used]:
        notice(f"left out {listed(unused)}: no two records share a value; --column can name it")
    if labels and (added := write_copy(labels, read, {"entity_id": model.labels_})) != [
        "entity_id"
    ]:
        notice(f"the file has an entity_id already, so the new one is {added[0]}")
    numbers, sizes = row_numbers(read), np.bincount(model.labels_)

    def text(row: int) -> str:
        return joined_fields([cells_as_text(table[name].iloc[[row]]) for name in used])[0]

    result = {
        "n_rows": len(table),
        "columns": used,
        "n_entities": len(sizes),
        "n_with_duplicates": int((sizes > 1).sum()),
        "cut": model.distance_threshold_,
        "n_compared": model.n_distances_,
        "borderline": [
            {
                "rows": numbers[[left, right]],
                "texts": [text(left), text(right)],
                "distance": distance,
                "merged": merged,
            }
            for left, right, distance, merged in model.borderline(borderline).to_numpy(object)
        ],
    }
    if truth:
        result |= pair_scores(model.labels_, _plain(table[truth]).factorize()[0])
    if json:
        print_json(result)
    else:
        print(_summary(result, cut is None, truth))


def _named(table: Any, names: list[str], file: Path) -> list[str]:
    from seedbed.tables.names import find_columns

    return table.columns[find_columns(names, table.columns.tolist(), str(file))].tolist()


def _plain(cells: Any) -> Any:
    """The values without their letter case or spacing."""
    from seedbed.tables.names import folded

    return cells.map({value: folded(value) for value in cells.dropna().unique()})


def _summary(result: dict[str, Any], chosen: bool, truth: str | None) -> str:
    count, entities = result["n_rows"], result["n_entities"]
    compared = 100 * result["n_compared"] / max(1, count * (count - 1) // 2)
    lines = [
        f"{counted(count, 'record')} of {entities:,} {'entity' if entities == 1 else 'entities'}, "
        f"{result['n_with_duplicates']:,} with duplicates",
        f"Columns: {listed(result['columns'])}",
        f"Cut at distance {number(result['cut'], 3)}{' (chosen)' * chosen}; "
        f"compared {counted(result['n_compared'], 'pair')}, {number(compared, 2)}% of all",
    ]
    if truth:
        scores = "precision {precision:.3f}, recall {recall:.3f}, F1 {f1:.3f}".format(**result)
        lines.append(f"Against {truth!r}, over pairs: {scores}")
    if result["borderline"]:
        lines.append("\nNearest to the cut:")
    for pair in result["borderline"]:
        lines.append(f"{pair['distance']:.3f}  {'matched' if pair['merged'] else 'kept apart'}")
        for row, text in zip(pair["rows"], pair["texts"], strict=True):
            lines.append(f"  row {row:<{len(str(count))}}  {shortened(text, 140)}")
    return "\n".join(lines)
