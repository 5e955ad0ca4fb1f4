"""The figures of a k-means report."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from seedbed.core.records import Silhouette
from seedbed.core.wording import number, share
from seedbed.report.drawing import ACCENT, DIVERGING, INK, MUTED, RULE, colours, new_figure, plain
from seedbed.report.rows import FlatMap
from seedbed.report.summary import Overview

#: Up to this many clusters, each is named and each cell of the heat map has its figure.
FEW = 12
#: Figures show at most this many clusters: the largest.
MOST = 100
MOST_FEATURES = 24
_STRONG = 2.0
_PLAIN_NUMBERS = FuncFormatter(lambda value, _: number(value))


def shown_clusters(overview: Overview) -> np.ndarray:
    return np.sort(np.argsort(-overview.metrics.size, kind="stable")[:MOST])


def _number_clusters(axes: Axes, clusters: np.ndarray, most: int) -> None:
    places = np.arange(0, len(clusters), -(-len(clusters) // most))
    axes.set_xticks(places, clusters[places].astype(str))


def sizes(overview: Overview) -> Figure:
    clusters, counts = shown_clusters(overview), overview.metrics.size
    shades = np.array(colours(overview.k))[clusters]
    figure, axes = new_figure(height=3.8)
    if overview.k > FEW:
        axes.bar(range(len(clusters)), counts[clusters], color=ACCENT)
        _number_clusters(axes, clusters, 13)
        axes.set(xlabel="cluster", ylabel="rows")
        axes.yaxis.set_major_formatter(_PLAIN_NUMBERS)
        return figure
    bars = axes.barh(clusters, counts, 0.68, color=shades)
    texts = [f"{count:,}  ({share(count / overview.height)})" for count in counts.tolist()]
    axes.bar_label(bars, texts, padding=5, color=INK, fontsize=9.5)
    axes.set_yticks(clusters, [f"Cluster {each}" for each in clusters], fontsize=9.5)
    margin = 0.6 + max(0, 5 - overview.k) / 2
    axes.set(xticks=[], xlim=(0, counts.max() * 1.32), ylim=(overview.k - 1 + margin, -margin))
    axes.spines["bottom"].set_visible(False)
    axes.tick_params(length=0)
    return figure


def heat_map(overview: Overview) -> Figure:
    profile, clusters = overview.profile, shown_clusters(overview)
    features, few = profile.strongest(MOST_FEATURES, overview.metrics.size), overview.k <= FEW
    effects = profile.effects[np.ix_(clusters, features)].T
    if few:
        effects = np.column_stack((effects, np.zeros(len(features))))
    width = min(11.5, 5 + 1.1 * overview.k)
    figure, axes = new_figure(width, max(1.9, 0.75 + (0.3 if few else 0.24) * len(features)))
    edges = [np.arange(count + 1) - 0.5 for count in effects.shape[::-1]]
    style = {"cmap": DIVERGING, "vmin": -_STRONG, "vmax": _STRONG, "edgecolors": "white"}
    mesh = axes.pcolormesh(*edges, effects, linewidth=1.5 if few else 0.3, **style)
    labels = [plain(profile.label(feature, 24), 52) for feature in features]
    axes.set_yticks(range(len(features)), labels)
    axes.invert_yaxis()
    axes.xaxis.tick_top()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelcolor=INK, labelsize=9.5)
    if few:
        word = "Cluster " if overview.k <= 9 else ""
        axes.set_xticks(
            range(overview.k + 1), [*(f"{word}{each}" for each in clusters), "All rows"]
        )
        values = np.vstack((profile.means, profile.overall))
        for (row, place), effect in np.ndenumerate(effects):
            text = profile.text(features[row], values[place, features[row]])
            ink = "white" if abs(effect) > 1.45 else MUTED if place == overview.k else INK
            size = min(9, 8.5 * 13 / len(text) * min(1, 9 / (overview.k + 1)) ** 1.2)
            axes.text(
                place, row, text, ha="center", va="center", size=size, color=ink, in_layout=False
            )
    else:
        _number_clusters(axes, clusters, 34)
    bar = figure.colorbar(mesh, aspect=14, shrink=min(1, 7 / len(features)), pad=0.02)
    bar.set_ticks([-_STRONG, 0, _STRONG], labels=["much lower", "as all rows", "much higher"])
    bar.outline.set_visible(False)
    bar.ax.tick_params(length=0, labelcolor=MUTED, labelsize=8.5)
    return figure


def cluster_map(overview: Overview, flat: FlatMap) -> Figure:
    figure, axes = new_figure(height=3.8)
    shades, few = np.array(colours(overview.k)), overview.k <= FEW
    size, alpha = (7, 0.5) if len(flat.points) > 1000 else (18, 0.7)
    axes.scatter(*flat.points.T, size, shades[flat.labels], alpha=alpha, lw=0, rasterized=True)
    clusters = shown_clusters(overview)
    taken, reach = np.empty((0, 2)), np.ptp(flat.means, axis=0) * 0.06
    for cluster in clusters:
        if not few and (np.abs(taken - flat.means[cluster]) <= reach).all(axis=1).any():
            continue  # its number would cover another
        taken = np.vstack((taken, flat.means[cluster]))
        edge = {"boxstyle": "circle,pad=0.25", "fc": "white", "ec": shades[cluster], "lw": 1.6}
        style = (
            {"size": 9, "weight": "bold", "bbox": edge}
            if few
            else {"size": 7, "bbox": edge | {"lw": 0.6}}
        )
        axes.text(*flat.means[cluster], str(cluster), ha="center", va="center", color=INK, **style)
    # A few far rows must not squeeze the rest into a corner.
    inner = np.vstack((np.quantile(flat.points, [0.002, 0.998], axis=0), flat.means[clusters]))
    low, high = inner.min(axis=0), inner.max(axis=0)
    margin = np.where(high > low, 0.08 * (high - low), 1.0)
    low, high = low - margin, high + margin
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    return figure


def silhouettes(overview: Overview, scores: Silhouette) -> Figure:
    figure, axes = new_figure()
    clusters = shown_clusters(overview)
    shades = colours(overview.k) if overview.k <= FEW else ACCENT
    bars = axes.bar(range(len(clusters)), np.nan_to_num(scores.by_cluster[clusters]), color=shades)
    if overview.k <= FEW:
        box = {"fc": "white", "ec": "none", "pad": 1.5}
        axes.bar_label(bars, fmt="%.2f", padding=3, color=INK, fontsize=9, bbox=box)
    axes.axhline(
        scores.mean, color=MUTED, lw=1, ls="--", zorder=1.5, label=f"all rows: {scores.mean:.2f}"
    )
    axes.legend(frameon=False, fontsize=9, loc="lower right", bbox_to_anchor=(1, 0.97))
    _number_clusters(axes, clusters, 13)
    axes.set(xlabel="cluster", ylabel="mean silhouette")
    axes.margins(y=0.12)
    return figure


def scores_by_k(overview: Overview) -> Figure:
    figure, axes = new_figure()
    ks, _, scores = np.array([each[:3] for each in overview.k_scores]).T
    axes.plot(ks, np.where(np.isfinite(scores), scores, np.nan), "o-", color=ACCENT, ms=4)
    axes.axvline(overview.k, color=MUTED, lw=1, ls="--", label=f"chosen: {overview.k}")
    axes.legend(frameon=False, fontsize=9, loc="lower right", bbox_to_anchor=(1, 0.97))
    name = "share of error saved" if overview.by_splitting else "Calinski-Harabasz index"
    axes.set(xlabel="number of clusters", ylabel=name)
    return _as_curve(figure)


def convergence(overview: Overview) -> Figure:
    figure, axes = new_figure()
    errors = [*(step.inertia for step in overview.history), overview.metrics.tot_withinss]
    axes.plot(range(1, len(errors) + 1), errors, "o-", color=ACCENT, ms=4 * (len(errors) < 40))
    refined = [place for place, step in enumerate(overview.history) if step.stage == "refine"]
    if refined:
        places, values = np.add(refined, 1), np.take(errors, refined)
        axes.plot(places, values, "D", color="#e8862d", ms=5, label="gain from local search")
        axes.legend(frameon=False, fontsize=9)
    if np.ptp(errors) < 0.01 * errors[-1]:  # or rounding would look like progress
        axes.set_ylim(0.99 * errors[-1], 1.02 * errors[-1])
    axes.set(xlabel="step", ylabel="within-cluster sum of squares")
    return _as_curve(figure)


def _as_curve(figure: Figure) -> Figure:
    axes = figure.axes[0]
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value, 7)))
    axes.grid(axis="y", color=RULE, lw=0.6)
    return figure
