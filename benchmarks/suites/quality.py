"""The quality of the clusters, with the time it takes. Figures in brackets are mean SSE."""

import os
import statistics
from functools import partial

import numpy as np
from sklearn import cluster
from sklearn.metrics import calinski_harabasz_score

import seedbed
from benchmarks.data import load, sse
from benchmarks.harness import OURS, Comparison, Contest
from benchmarks.suites.kmeans import on_data

SEEDS = int(os.environ.get("SEEDBED_SEEDS", 10))
SMALL = [("s4", 15), ("a3", 50), ("cloud", 50), ("spam", 50), ("pcb3038", 100)]
LARGE = [
    ("birch1", 100),
    ("letter", 26),
    ("letter", 100),
    ("skin", 25),
    ("mnist", 10),
    ("mnist", 100),
]
LARGE_K = [("glove50", 1024), ("mnist", 256)]
KNOWN_K = ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance", "dim032", "norm25_new"]


def over_seeds(name, k, makers, seeds=SEEDS):
    rows = load(name)

    seedbed.KMeans(k).fit(rows[:5000])  # compile

    def fit_all(make):
        return [make(k, random_state=seed).fit(rows).cluster_centers_ for seed in range(seeds)]

    entrants = {label: partial(fit_all, make) for label, make in makers.items()}
    return Contest(entrants, lambda fits: statistics.mean(sse(rows, each) for each in fits), True)


def breathing(k, random_state):
    from bkmeans import BKMeans

    np.random.seed(random_state)  # its breaths use the global stream
    return BKMeans(n_clusters=k, random_state=random_state)


def loop_over_k(rows, limit):
    def index(k):
        return calinski_harabasz_score(rows, cluster.KMeans(k, random_state=0).fit(rows).labels_)

    return max(range(2, limit + 1), key=index)


def choosing_k(rows, limit):
    entrants = {
        OURS: lambda: seedbed.KMeans(limit, estimate_k=True).fit(rows).n_clusters_,
        "scikit-learn loop": lambda: loop_over_k(rows, limit),
    }
    return Contest(entrants, float)


def balanced(rows, k):
    least, most = len(rows) // k, -(-len(rows) // k)

    def constrained():
        from k_means_constrained import KMeansConstrained

        return KMeansConstrained(k, least, most, n_init=1, random_state=0).fit(rows).labels_

    ours = seedbed.KMeans(k, min_size=least, max_size=most, random_state=0)
    entrants = {OURS: lambda: ours.fit(rows).labels_, "k-means-constrained": constrained}
    return Contest(entrants, lambda labels: sse(rows, labels=labels))


def comparisons():
    once = {OURS: seedbed.KMeans, "scikit-learn": cluster.KMeans}
    default = {**once, "best of ten": partial(cluster.KMeans, n_init=10)}
    thorough = {OURS: partial(seedbed.KMeans, refine="thorough"), "bkmeans": breathing}
    for group, cases, target, makers, seeds in (
        ("default, small", SMALL, 0, default, SEEDS),
        ("default, large", LARGE, 1, default, SEEDS),
        ("default, large k", LARGE_K, 5, once, min(2, SEEDS)),
        ("thorough", SMALL + LARGE, 2, thorough, SEEDS),
    ):
        for name, k in cases:
            yield Comparison(
                group, f"{name} k={k}", target, partial(over_seeds, name, k, makers, seeds)
            )
    for name in KNOWN_K:
        yield Comparison(
            "choosing k (in brackets)", name, 5, partial(on_data, choosing_k, name, 60)
        )
    for name, k in (("letter", 26), ("birch1", 100)):
        yield Comparison("equal sizes", f"{name} k={k}", 10, partial(on_data, balanced, name, k))
