"""The HTML report of a low rank model."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from seedbed.core.wording import number, share
from seedbed.report.drawing import ACCENT, DIVERGING, INK, RULE, new_figure, plain
from seedbed.report.glrm import Summary
from seedbed.report.page import Report

_MOST_POINTS, _MOST_LOADINGS, _MOST_COMPONENTS = 5000, 36, 24


def _strongest(strengths: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Every column of the table gets a place before any gets a second level."""
    order = np.lexsort((-strengths, sources))
    turns = np.arange(len(order)) - np.searchsorted(sources, sources[order])
    return np.sort(order[np.lexsort((-strengths[order], turns))[:_MOST_LOADINGS]])


def _loadings(model: Any, sources: np.ndarray) -> Any:
    """Each component is scaled to its own peak, since X can make up for any size."""
    y, names = model.components_[:_MOST_COMPONENTS], model.component_names_
    peaks = abs(y).max(axis=1, keepdims=True)
    y = y / np.where(peaks > 0, peaks, 1.0)
    shown = _strongest(np.ptp(y, axis=0) + abs(y).max(axis=0), sources)
    figure, axes = new_figure(min(5 + 0.3 * len(shown), 11), 1.9 + 0.3 * len(y))
    mesh = axes.pcolormesh(y[:, shown], cmap=DIVERGING, vmin=-1, vmax=1, edgecolors="white")
    labels = [plain(names[place], 28) for place in shown]
    axes.set_xticks(np.arange(len(shown)) + 0.5, labels, rotation=40, ha="right")
    axes.set_yticks(np.arange(len(y)) + 0.5, range(len(y)))
    axes.set_ylabel("component")
    axes.invert_yaxis()
    axes.tick_params(length=0, labelcolor=INK)
    axes.spines[:].set_visible(False)
    bar = figure.colorbar(mesh, ticks=(-1, 0, 1), aspect=2 + 2 * len(y), pad=0.02)
    bar.ax.tick_params(color=RULE, labelsize=9)
    bar.ax.spines[:].set_visible(False)
    return figure


def _rows(summary: Summary) -> Any:
    model = summary.model
    x = np.asarray(model.embedding_[:: -(-model.n_rows_ // _MOST_POINTS)])
    scores = x @ (model.components_ @ summary.right_vectors[:2].T)
    figure, axes = new_figure()
    axes.set_xlabel("axis 0")
    if scores.shape[1] == 1:
        axes.hist(scores[:, 0], bins=40, color=ACCENT)
        axes.set_ylabel("rows")
    else:
        size, alpha = (16, 0.7) if len(x) < 1000 else (6, 0.35)
        axes.scatter(*scores.T, s=size, color=ACCENT, alpha=alpha, linewidths=0, rasterized=True)
        axes.set_ylabel("axis 1")
    return figure


def _history(model: Any) -> Any:
    figure, axes = new_figure()
    axes.plot(model.history_, color=ACCENT)
    axes.set(xlabel="iteration", ylabel="objective")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(lambda value, _: number(value, 6))
    axes.grid(axis="y", color=RULE)
    return figure


def glrm_report(summary: Summary) -> Report:
    model, errors = summary.model, summary.errors
    figures = {"loadings": _loadings(model, summary.sources)}
    if hasattr(model, "embedding_"):
        figures["rows"] = _rows(summary)
    if len(model.history_) > 1:
        figures["history"] = _history(model)
    tiles = [(len(model.components_), "components"), (number(model.objective_, 6), "objective")]
    where = "held-out " * summary.held_out
    if errors is not None and errors.baseline:
        tiles.append(
            (
                share(errors.error / errors.baseline),
                f"{where}error, where means and modes have 100%",
            )
        )
    if errors is not None and errors.catcnt:
        tiles.append((share(errors.caterr / errors.catcnt), f"{where}levels wrong"))
    limits = {"most_points": _MOST_POINTS, "most_loadings": _MOST_LOADINGS}
    return Report("glrm.html", figures, summary=summary, tiles=tiles, **limits)
