"""The plot of a search: curves along a numeric parameter, or else the ranking."""

import os
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from seedbed.core.wording import number
from seedbed.report.drawing import ACCENT, INK, MUTED, RULE, colours, new_figure, plain
from seedbed.report.grid import Standings, picture_format, setting
from seedbed.tables.outputs import whole_file

_MOST_CURVES, _MOST_RANKED = 8, 25
_RING = {"s": 170, "facecolors": "none", "edgecolors": INK, "linewidths": 1.2, "zorder": 4}


def grid_figure(standings: Standings) -> Any:
    fitted = standings.fitted
    shown = fitted[np.isfinite(fitted[standings.sort_by].to_numpy(float))]
    counts = {name: shown[name].map(setting).nunique() for name in standings.parameters}
    varied = [name for name, count in counts.items() if count > 1]
    numeric = [
        name
        for name in varied
        if shown[name].dtype.kind in "fiu" and counts[name] > 2 and name != "random_state"
    ]
    way = "higher" if standings.higher_is_better else "lower"
    label = f"{standings.sort_by} ({way} is better)"
    if numeric:
        along = max(numeric, key=counts.__getitem__)
        others = [name for name in varied if name != along]
        figure, axes = _curves(standings, shown, along, others)
        axes.set_ylabel(label)
    else:
        figure, axes = _ranking(standings, shown.head(_MOST_RANKED), varied or standings.parameters)
        axes.set_xlabel(label)
    if len(shown) and shown.index[0] == 0:
        (best,) = shown.head(1).to_dict("records")
        spot = (best[along], best[standings.sort_by]) if numeric else (best[standings.sort_by], 0)
        axes.scatter(*spot, **_RING)
    (best,) = fitted.head(1).to_dict("records")
    title = f"Best: {standings.described(best)}"
    axes.set_title(plain(title, 70), loc="left", color=INK, size=10)
    return figure


def _curves(standings: Standings, shown: Any, along: str, others: list[str]) -> tuple[Any, Any]:
    """A curve for each of the best few combinations of the other parameters; the rest are dots."""
    figure, axes = new_figure(8 if others else 6.4, 4)
    curves: dict[str, list[tuple[float, float]]] = {}
    for row in shown.to_dict("records"):
        name = standings.described(row, others)
        curves.setdefault(name, []).append((row[along], row[standings.sort_by]))
    named = list(curves.items())
    for (name, points), colour in zip(named, colours(_MOST_CURVES), strict=False):
        x, y = np.array(sorted(points)).T
        axes.plot(x, y, "o-", color=colour, label=plain(name, 48), markersize=4, linewidth=1.4)
    if rest := [point for _, points in named[_MOST_CURVES:] for point in points]:
        axes.scatter(*np.array(rest).T, s=10, color=MUTED, alpha=0.4, label="others")
    if others:
        figure.legend(loc="outside right upper", frameon=False, fontsize=8.5, labelcolor=INK)
    values = np.unique(shown[along])
    positive = values[values > 0]
    if len(positive) > 1 and positive[-1] / positive[0] >= 30 and len(values) <= 12:
        axes.set_xscale("symlog", linthresh=positive[0])
    if len(values) <= 12:
        axes.set_xticks(values, [setting(value) for value in values])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=values.dtype.kind != "f"))
    axes.set_xlabel(along)
    axes.yaxis.set_major_formatter(lambda value, _: number(value, 6))
    axes.grid(axis="y", color=RULE)
    return figure, axes


def _ranking(standings: Standings, shown: Any, names: list[str]) -> tuple[Any, Any]:
    figure, axes = new_figure(7.2, 1.2 + 0.28 * len(shown))
    labels = [plain(standings.described(row, names), 56) for row in shown.to_dict("records")]
    axes.scatter(shown[standings.sort_by], range(len(shown)), color=ACCENT, s=30, zorder=3)
    axes.set_yticks(range(len(shown)), labels, color=INK)
    axes.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(lambda value, _: number(value, 7))
    axes.grid(axis="y", color=RULE)
    return figure, axes


def save_figure(figure: Any, path: str | os.PathLike[str]) -> None:
    kind = picture_format(path)
    with whole_file(path) as file:
        figure.savefig(file, format=kind, dpi=160)
