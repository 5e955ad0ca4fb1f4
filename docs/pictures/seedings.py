"""Draw seedings.png: python docs/pictures/seedings.py"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from seedbed import KMeans, initial_centers

K, SEEDS = 16, range(51)
random = np.random.default_rng(0)
grid = np.indices((4, 4)).reshape(2, -1).T + random.uniform(-0.15, 0.15, (K, 2))
groups = np.repeat(grid, random.integers(60, 500, K), axis=0)
X = np.vstack([random.normal(groups, 0.14), random.uniform(-1.2, 4.2, (25, 2))])

names = ["random", "furthest", "k-means++", "k-means||", "canopy", "bisecting"]
starts = {
    name: [initial_centers(X, K, init=name, random_state=seed) for seed in SEEDS] for name in names
}
fits = {name: [KMeans(K, init=start).fit(X) for start in starts[name]] for name in names}
defaults = [KMeans(K, random_state=seed).fit(X).inertia_ for seed in SEEDS]
least = min(*defaults, *(fit.inertia_ for name in names for fit in fits[name]))

figure = Figure(figsize=(9, 6.6), layout="constrained")
for name, axes in zip(names, figure.subplots(2, 3).flat, strict=True):
    errors = np.array([fit.inertia_ for fit in fits[name]])
    median = np.argsort(errors)[len(errors) // 2]
    axes.scatter(*X.T, s=3, color="#c3cad3", linewidths=0)
    axes.scatter(*starts[name][median].T, s=28, color="#e8852c", label="start")
    ends = fits[name][median].cluster_centers_
    axes.scatter(*ends.T, s=60, color="#1f4e8c", marker="+", label="after Lloyd's iteration")
    axes.set(title=f"{name}: error +{errors.mean() / least - 1:.0%}", xticks=[], yticks=[])
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
figure.suptitle(f"The default fit, which also refines: error +{np.mean(defaults) / least - 1:.0%}")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
