"""The report of a k-means model."""

from typing import Any

import numpy as np
import pandas as pd

from seedbed.core.wording import counted, number, shortened
from seedbed.report import kmeans_figures as draw
from seedbed.report.drawing import colours
from seedbed.report.page import Report
from seedbed.report.rows import Examined
from seedbed.report.summary import Overview, explained

_TYPICAL_COLUMNS, _LISTED_COLUMNS = 16, 1000


def kmeans_report(overview: Overview, rows: Examined | None, title: str | None) -> Report:
    figures = {"sizes": draw.sizes(overview), "convergence": draw.convergence(overview)}
    tiles = [
        (f"{overview.k:,}", "clusters" if overview.k > 1 else "cluster"),
        (f"{overview.height:,}", "rows"),
        (f"{len(overview.profile.columns):,}", "columns used"),
        (explained(overview.metrics), "of the variation explained"),
    ]
    if overview.k > 1:
        figures["heat_map"] = draw.heat_map(overview)
    if rows:
        figures["map"] = draw.cluster_map(overview, rows.map)
    if rows and overview.k > 1:
        figures["silhouettes"] = draw.silhouettes(overview, rows.silhouette)
        tiles.append((f"{rows.silhouette.mean:.2f}", "mean silhouette"))
    if len(overview.k_scores) > 1:
        figures["scores_by_k"] = draw.scores_by_k(overview)
    shades, shown = colours(overview.k), draw.shown_clusters(overview).tolist()
    clusters = [
        {
            "number": each,
            "colour": shades[each],
            "name": overview.names[each],
            "size": int(overview.metrics.size[each]),
            "traits": overview.profile.traits(each),
        }
        for each in shown
    ]
    return Report(
        "kmeans.html",
        figures,
        title=title or f"{counted(overview.k, 'cluster')} in {counted(overview.height, 'row')}",
        overview=overview,
        tiles=tiles,
        clusters=clusters,
        few=overview.k <= draw.FEW,
        colours=shades,
        rows=rows,
        typical=rows and _typical(overview, rows, shown),
        treatments=overview.treatments(),
        most_listed=_LISTED_COLUMNS,
    )


def _typical(overview: Overview, rows: Examined, clusters: list[int]) -> dict[str, Any]:
    kept = np.isin(rows.typical_labels, clusters)
    table, profile = rows.typical[kept], overview.profile
    if table.shape[1] > _TYPICAL_COLUMNS:
        features = profile.strongest(4 * _TYPICAL_COLUMNS, overview.metrics.size)
        names = [name for name, why in overview.left_out.items() if why == "identifier"][:2]
        names += [profile.columns[place].name for place in profile.column_of[features]]
        table = table[[name for name in dict.fromkeys(names) if name in table][:_TYPICAL_COLUMNS]]
    cells = zip(
        *([_cell(each) for each in values.tolist()] for _, values in table.items()), strict=True
    )
    return {
        "header": [shortened(name, 24) for name in table.columns],
        "numeric": [dtype.kind in "fiu" for dtype in table.dtypes],
        "rows": list(zip(rows.typical_labels[kept].tolist(), cells, strict=False)),
        "cut": table.shape[1] < rows.typical.shape[1],
    }


def _cell(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else number(value, 6)
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return str(value.date())
    return shortened(value, 40)
