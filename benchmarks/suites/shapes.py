"""Every public k-means call on awkward inputs, each at two sizes ten times apart.

A group takes about a minute at most: `make bench ARGS="shapes --only '^predict'"`. Figures in
brackets are SSE, where an answer has one.
"""

import warnings
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import cluster, metrics, preprocessing

import seedbed
from benchmarks.data import sse
from benchmarks.harness import OURS, Comparison, Contest
from benchmarks.suites import grid, kmeans, quality
from benchmarks.suites.kmeans import fitted_centers, intelex, starting_rows, with_centers


class Shape(NamedTuple):
    height: int
    width: int
    k: int
    form: str = ""


SHAPES = {
    "tiny": Shape(120, 5, 4, "float64"),
    "d=1": Shape(20_000, 1, 12),
    "d=17": Shape(8000, 17, 20),
    "d=3000": Shape(400, 3000, 12),
    "k=2": Shape(50_000, 8, 2),
    "k=1000": Shape(4000, 12, 1000),
    "k near n": Shape(250, 6, 220, "k grows"),
    "duplicates": Shape(20_000, 5, 40, "duplicates"),
    "sorted": Shape(10_000, 30, 30, "sorted"),
    "Fortran": Shape(10_000, 40, 16, "Fortran"),
}
SPARSE = {
    "words": Shape(3000, 20_000, 20, "sparse"),
    "hashed": Shape(3000, 2**18, 8, "sparse"),
    "narrow": Shape(5000, 300, 50, "sparse"),
}
LIMITED = {
    "d=17": Shape(1000, 17, 20),
    "k=2": Shape(3000, 8, 2),
    "k=200": Shape(600, 12, 200),
    "duplicates": Shape(1000, 5, 10, "duplicates"),
}


@lru_cache(maxsize=1)
def make_rows(height, width, k, form):
    """Overlapping groups of unequal size, half as many again as k, in columns of unequal spread."""
    random, groups = np.random.default_rng(11), min(k + k // 2, 300)
    homes = random.choice(groups, height, p=random.dirichlet(np.full(groups, 3)))
    if form == "sparse":  # twelve words of Zipf's law, half of them shifted by the topic
        ranks = (width ** random.random((height, 12))).astype(int)
        ranks[:, 6:] += 37 * homes[:, None]
        places = np.arange(height, dtype="i4").repeat(12), (ranks.ravel() % width).astype("i4")
        counts = sparse.csr_array((np.ones(ranks.size), places), (height, width))
        return preprocessing.normalize(counts)
    if form == "sorted":
        homes.sort()
    rows = random.standard_normal((groups, width))[homes]
    rows += 0.6 * random.standard_normal((height, width))
    rows /= np.sqrt(1 + np.arange(width))
    if form == "duplicates":
        rows = rows[(300 ** random.random(height)).astype(int)]
    if form == "Fortran":
        return np.asfortranarray(rows)
    return rows if form == "float64" else rows.astype(np.float32)


def fit(rows, k, init, convert=lambda rows: rows):
    given = convert(rows)

    def run(estimator, **options):
        return estimator(k, random_state=0, **options).fit(given).labels_

    entrants = {
        OURS: lambda: run(seedbed.KMeans, init=init),
        "intelex": lambda: run(intelex()),
        "scikit-learn": lambda: run(cluster.KMeans),
    }
    if sparse.issparse(rows):
        del entrants["intelex"]  # over ten times slower than scikit-learn on these
        return Contest(entrants, partial(sparse_sse, rows))
    return Contest(entrants, lambda labels: sse(rows, labels=labels))


def sparse_sse(rows, labels):
    members = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    between = (members @ rows).power(2).sum(axis=1) / np.maximum(members.sum(axis=1), 1)
    return rows.power(2).sum() - between.sum()


def furthest_first(rows, k):
    lengths, chosen, near = np.einsum("ij,ij->i", rows, rows), [0], np.inf
    while len(chosen) < k:
        near = np.minimum(near, lengths - 2 * (rows @ rows[chosen[-1]]) + lengths[chosen[-1]])
        chosen.append(near.argmax())
    return rows[chosen]


def seeding(rows, k, init):
    """Canopy seeding has no peer, so it stands beside the quickest k-means++."""

    def daal(method, **options):
        import daal4py

        precision = "float" if rows.dtype == np.float32 else "double"
        return (
            daal4py.kmeans_init(k, fptype=precision, method=method, **options)
            .compute(rows)
            .centroids
        )

    name, peer = {
        "random": ("intelex", lambda: daal("randomDense")),
        "furthest": ("NumPy", lambda: furthest_first(rows, k)),
        "k-means||": ("intelex", lambda: daal("parallelPlusDense", oversamplingFactor=2.0)),
        "canopy": ("intelex k-means++", lambda: kmeans.seed_intelex(rows, k)),
        "bisecting": (
            "scikit-learn",
            lambda: cluster.BisectingKMeans(k, random_state=0).fit(rows).cluster_centers_,
        ),
    }[init]
    ours = partial(seedbed.initial_centers, rows, k, init=init, random_state=0)
    return Contest({OURS: ours, name: peer}, partial(sse, rows))


def batches(rows, k):
    start, parts = starting_rows(rows, k), np.array_split(rows, min(20, len(rows) // k))

    def learn(estimator, **options):
        model = estimator(k, init=start, n_init=1, random_state=0, **options)
        for part in parts:
            model.partial_fit(part)
        return model.cluster_centers_

    entrants = {
        OURS: lambda: learn(seedbed.KMeans, max_iter=1),  # its first batch is a whole fit
        "scikit-learn": lambda: learn(cluster.MiniBatchKMeans),
    }
    return Contest(entrants, partial(sse, rows))


def fitted(rows, k):
    centers = fitted_centers(rows, k)
    peers = {"intelex": intelex, "scikit-learn": lambda: cluster.KMeans}
    models = {name: with_centers(estimator, centers) for name, estimator in peers.items()}
    return seedbed.KMeans.from_centers(centers), models


def score(rows, k):
    ours, peers = fitted(rows, k)
    entrants = {name: lambda made=made: -made().score(rows) for name, made in peers.items()}
    return Contest({OURS: lambda: -ours.score(rows), **entrants}, float)


def evaluate(rows, k):
    """No peer has this call, so theirs is `predict` and a few lines of NumPy."""
    ours, peers = fitted(rows, k)

    def by_hand(made):
        labels = made().predict(rows)
        gaps, spreads = rows - made().cluster_centers_[labels], rows - rows.mean(axis=0)
        within = np.bincount(labels, np.einsum("ij,ij->i", gaps, gaps))
        return within.sum(), np.bincount(labels), np.einsum("ij,ij->", spreads, spreads)

    entrants = {name: partial(by_hand, made) for name, made in peers.items()}
    entrants[OURS] = lambda: [ours.evaluate(rows).tot_withinss]
    return Contest(entrants, lambda answer: answer[0])


def silhouette(rows, k):
    model = seedbed.KMeans.from_centers(fitted_centers(rows, k))
    labels = model.predict(rows)
    size = len(model.silhouette(rows, labels).rows)
    theirs = partial(metrics.silhouette_score, rows, labels, sample_size=size, random_state=0)
    return Contest(
        {OURS: lambda: model.silhouette(rows, labels).mean, "scikit-learn": theirs}, float
    )


def cosine(rows, k):
    start, unit = starting_rows(rows, k), preprocessing.normalize(rows)

    def ours():
        model = seedbed.KMeans(k, init=start, metric="cosine", max_iter=kmeans.ITERATIONS, tol=0)
        return model.fit(rows).cluster_centers_

    def spherical():
        scaled = (np.ascontiguousarray(preprocessing.normalize(x), "f4") for x in (rows, start))
        return kmeans.fit_faiss(*scaled, spherical=True)

    return Contest({OURS: ours, "faiss": spherical}, partial(sse, unit))


def search(rows, k):
    return grid.search_rows(rows, {"n_clusters": [k, k + 1, k + 2], "random_state": [0, 1]}, 2)


def without(*names):
    return {name: shape for name, shape in SHAPES.items() if name not in names}


WORKS = {
    "default fit": (partial(fit, init="auto"), SHAPES),
    "k-means++ fit": (partial(fit, init="k-means++"), SHAPES),
    "given starts": (kmeans.iterations, SHAPES),
    "seeding k-means++": (kmeans.seeding, SHAPES),
    **{
        f"seeding {init}": (partial(seeding, init=init), SHAPES)
        for init in ("random", "furthest", "k-means||", "canopy", "bisecting")
    },
    "partial_fit": (batches, SHAPES),
    "predict": (kmeans.prediction, SHAPES),
    "transform": (kmeans.transformation, SHAPES),
    "score": (score, SHAPES),
    "evaluate": (evaluate, SHAPES),
    "silhouette": (silhouette, SHAPES),
    "estimate_k": (lambda rows, k: quality.choosing_k(rows, 10), without("k=1000", "k near n")),
    "cosine": (cosine, without("d=1")),
    "data frame": (partial(fit, init="k-means++", convert=pd.DataFrame), without("k=1000")),
    "grid search": (search, without("k=1000", "k near n")),
    "sparse": (partial(fit, init="k-means++"), SPARSE),
    "size limits": (quality.balanced, LIMITED),
}


def prepare(work, shape, times):
    warnings.simplefilter("ignore")  # of too few distinct rows, and the like
    k = shape.k * (times if shape.form == "k grows" else 1)
    rows = make_rows(*shape._replace(height=shape.height * times))
    return work(rows, k)._replace(seconds=0.1)


def comparisons():
    for group, (work, shapes) in WORKS.items():
        for name, shape in shapes.items():
            for times in (1, 10):
                case = f"{name}, n={shape.height * times}"
                yield Comparison(group, case, 2, partial(prepare, work, shape, times))
