"""A fitted k-means model in a screen of text."""

import functools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from seedbed.core.records import KScore, Metrics, Step
from seedbed.core.wording import aligned, counted, number, share, shortened
from seedbed.report.profile import Profile, show
from seedbed.tables.columns import Column

_MOST_CLUSTERS, _MOST_COLUMNS, _CENTERS_ACROSS = 100, 40, 12
#: How many clusters are listed when there are too many to list them all.
_LARGEST = 10
_STOPS = {
    "converged": "converged",
    "tol": "converged to within the tolerance",
    "max_iter": "stopped at the limit, before converging,",
    "callback": "was stopped early",
    "partial_fit": "is up to date",
}


@dataclass
class Overview:
    """What a summary or a report says of a model, none of which needs its rows."""

    profile: Profile
    centers: Any  #: for each of `profile.columns`, its number or level code in each centre
    metrics: Metrics
    validation: Metrics | None
    history: list[Step]
    k_scores: list[KScore]
    by_splitting: bool
    stop_reason: str
    n_iter: int
    cosine: bool
    standardized: bool
    column_weights: Any
    left_out: dict[Any, str]
    notes: list[str]

    @functools.cached_property
    def names(self) -> list[str]:
        return self.profile.names()

    @property
    def k(self) -> int:
        return len(self.metrics.size)

    @property
    def height(self) -> int:
        return int(self.metrics.size.sum())

    @property
    def filled(self) -> int:
        return sum(column.gaps for column in self.profile.columns)

    def ending(self) -> str:
        steps = counted(self.n_iter, "iteration")
        if self.stop_reason == "partial_fit":
            return "Sizes and sums are those of the latest batch."
        return f"The fit {_STOPS.get(self.stop_reason, 'ended')} after {steps}."

    def choice_of_k(self) -> str:
        if not self.k_scores:
            return ""
        tried = f"k was chosen from 1 to {max(each.k for each in self.k_scores)}"
        if self.k == 1 and not self.by_splitting:
            return f"{tried}: no division of the rows was clearer than chance."
        if self.k == self.k_scores[-1].k > 1:
            return f"{tried}. It is the most that was tried, so more may fit better."
        return f"{tried}."

    def treatments(self) -> list[tuple[str, str, str]]:
        """For each column: its name, how it was treated, and what filled its gaps."""
        rows = []
        for place, column in enumerate(self.profile.columns):
            parts = [column.kind]
            if column.kind == "category":
                parts.append(counted(len(column.levels), "level"))
            elif self.standardized and not column.has_levels:
                parts.append("standardised")
            if self.column_weights is not None and self.column_weights[place] != 1:
                parts.append(f"weight {self.column_weights[place]:g}")
            fill = cell(column, column.mode if column.has_levels else column.mean)
            filled = f"{column.gaps:,} with {fill}" if column.gaps else ""
            rows.append(
                (shortened(column.name), ", ".join(filter(None, (*parts, column.note))), filled)
            )
        return rows + [
            (shortened(name), f"left out: {why}", "") for name, why in self.left_out.items()
        ]

    def fit_rows(self) -> list[list[str]]:
        """The sums of squares, with a header, for the training and any validation rows."""
        rows = [["", "rows", "within SS", "between SS", "total SS", "explained", "within per row"]]
        for name, metrics in (("training", self.metrics), ("validation", self.validation)):
            if metrics is not None:
                height = int(metrics.size.sum())
                sums = (metrics.tot_withinss, metrics.betweenss, metrics.totss)
                figures = [*(number(each, 6) for each in sums), explained(metrics)]
                rows.append([name, f"{height:,}", *figures, number(sums[0] / height)])
        return rows


def explained(metrics: Metrics) -> str:
    return f"{round(metrics.betweenss / metrics.totss, 3) + 0.0:.1%}" if metrics.totss else "-"


def cell(column: Column, value: float) -> str:
    return shortened(column.levels[int(value)], 24) if column.has_levels else show(column, value)


class Summary(str):
    """Text, with the same facts as tables in `clusters` and `columns`."""

    _overview: Overview

    def __new__(cls, overview: Overview) -> Self:
        summary = super().__new__(cls, _text(overview))
        summary._overview = overview
        return summary

    def __getnewargs__(self) -> Any:
        return (self._overview,)

    def __repr__(self) -> str:
        return str.__str__(self)

    @property
    def clusters(self) -> pd.DataFrame:
        metrics = self._overview.metrics
        table = {"name": self._overview.names, "size": metrics.size, "withinss": metrics.withinss}
        return pd.DataFrame(table).rename_axis("cluster")

    @property
    def columns(self) -> pd.DataFrame:
        used, left_out = self._overview.profile.columns, self._overview.left_out
        rows = [(column.name, column.kind, True, column.gaps) for column in used]
        rows += [(name, why, False, 0) for name, why in left_out.items()]
        return pd.DataFrame(rows, columns=["column", "kind", "used", "filled"]).set_index("column")


def _sizes(sizes: np.ndarray) -> str:
    return (
        f"\n... and {counted(len(sizes) - _LARGEST, 'more cluster')}, none larger. "
        f"The median size is {number(float(np.median(sizes)))}, and the least {sizes.min():,}."
    )


def _text(overview: Overview) -> str:
    metrics, columns, k = overview.metrics, overview.profile.columns, overview.k
    distance = ", by cosine distance" if overview.cosine else ""
    opening = (
        f"{counted(k, 'cluster')} in {counted(overview.height, 'row')} "
        f"and {counted(len(columns), 'column')}{distance}. {overview.ending()}"
    )
    clusters = [["cluster", "rows", "share", "within SS", "what sets it apart"]]
    shown = range(k) if k <= _MOST_CLUSTERS else np.argsort(-metrics.size, kind="stable")[:_LARGEST]
    for each in shown:
        size = int(metrics.size[each])
        figures = [f"{size:,}", share(size / overview.height), number(metrics.withinss[each])]
        clusters.append([str(each), *figures, overview.names[each]])
    parts = [
        "\n".join(filter(None, (opening, overview.choice_of_k()))),
        aligned(clusters, [4]) + ("" if len(shown) == k else _sizes(metrics.size)),
        aligned(overview.fit_rows()),
    ]
    if len(columns) <= _MOST_COLUMNS and k <= _MOST_CLUSTERS:
        centers = [["centre", *map(str, range(k))]]
        for column, values in zip(columns, overview.centers, strict=True):
            centers.append([shortened(column.name), *(cell(column, value) for value in values)])
        if k <= _CENTERS_ACROSS or len(columns) <= _CENTERS_ACROSS:
            lines = centers if k <= len(columns) else list(zip(*centers, strict=True))
            parts.append(aligned(lines))
    treatments = overview.treatments()
    if len(treatments) > _MOST_COLUMNS:  # the plain ones can be counted instead
        plain = {("number", ""), ("number, standardised", "")}
        others = [row for row in treatments if row[1:] not in plain]
        usual = next((row[1:] for row in treatments if row[1:] in plain), None)
        count = counted(len(treatments) - len(others), "other column" if others else "column")
        treatments = others + ([(count, *usual)] if usual else [])
    parts.append(aligned([("column", "treated as", "gaps filled"), *treatments], [0, 1, 2]))
    if overview.notes:
        parts.append("Read as: " + "\n         ".join(shortened(n, 200) for n in overview.notes))
    return "\n\n".join(parts)
