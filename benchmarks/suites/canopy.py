"""Canopies and their second stages.

Figures in brackets: canopies made; clusters; core rows; SSE; mean log-likelihood; recall.
"""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree
from sklearn import cluster
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.mixture import GaussianMixture

import seedbed
from benchmarks.data import load, sse
from benchmarks.harness import OURS, Comparison, Contest, threads
from benchmarks.names import names_with_typos


def numpy_loop(rows, loose, tight):
    """One matrix-vector product for each centre, over the rows that are still listed."""
    listed = np.random.default_rng(0).permutation(len(rows))
    rows, canopies = rows[listed], []
    lengths, alive = np.einsum("ij,ij->i", rows, rows), np.ones(len(rows), bool)
    while alive.any():
        first = alive.argmax()
        squares = lengths + lengths[first] - 2 * (rows @ rows[first])
        canopies.append(listed[alive & (squares < loose**2)])
        alive &= squares >= tight**2
        alive[first] = False
        if alive.mean() < 0.9:
            rows, lengths, listed, alive = (each[alive] for each in (rows, lengths, listed, alive))
    return len(canopies)


def tree_loop(rows, loose, tight):
    tree = cKDTree(rows, balanced_tree=False, compact_nodes=False)
    listed, canopies = np.ones(len(rows), bool), []
    for row in np.random.default_rng(0).permutation(len(rows)).tolist():
        if listed[row]:
            near = np.array(tree.query_ball_point(rows[row], loose))
            canopies.append(near := near[listed[near]])
            listed[near[((rows[near] - rows[row]) ** 2).sum(axis=1) < tight**2]] = False
    return len(canopies)


def canopies(name, loose, tight, loop):
    rows = load(name, "float64" if loop is tree_loop else "float32")
    entrants = {
        OURS: lambda: seedbed.Canopy(loose, tight, random_state=0).fit(rows).n_canopies_,
        loop.__name__.replace("_", " "): partial(loop, rows, loose, tight),
    }
    return Contest(entrants, float)


def sample(name, count):
    rows = load(name, "float64")
    return rows[np.random.default_rng(0).permutation(len(rows))[:count]]


def agreeing(entrants, summary):
    """A contest whose judge fails if the entrants' partitions differ."""
    seen = []

    def judge(model):
        seen.append(np.unique(model.labels_, return_inverse=True)[1])
        pairs = len(np.unique(seen[0] * len(seen[0]) + seen[-1]))
        assert pairs == seen[0].max() + 1 == seen[-1].max() + 1, "the partitions differ"
        return summary(model)

    return Contest(entrants, judge)


def linkage(name, count, method, **cut):
    rows, cut = sample(name, count), {"n_clusters": None, "linkage": method} | cut
    entrants = {
        OURS: partial(seedbed.CanopyAgglomerative(**cut).fit, rows),
        "scikit-learn": partial(cluster.AgglomerativeClustering(**cut).fit, rows),
    }
    return agreeing(entrants, lambda model: model.n_clusters_)


def dbscan(name, count, eps, min_samples):
    rows = sample(name, count)
    peer = cluster.DBSCAN(eps, min_samples=min_samples, n_jobs=threads())
    entrants = {
        OURS: partial(seedbed.CanopyDBSCAN(eps, min_samples=min_samples).fit, rows),
        "scikit-learn": partial(peer.fit, rows),
    }
    return agreeing(entrants, lambda model: len(model.core_sample_indices_))


def kmeans(name, k):
    rows = sample(name, None)
    options = {"init": rows[:k], "tol": 0, "max_iter": 50}
    entrants = {
        OURS: partial(seedbed.CanopyKMeans(k, **options).fit, rows),
        "scikit-learn": partial(cluster.KMeans(k, **options).fit, rows),
    }
    return Contest(entrants, lambda model: sse(rows, model.cluster_centers_))


def mixture(name, k, kind):
    rows, options = load(name, "float64"), {"covariance_type": kind, "random_state": 0}
    entrants = {
        OURS: partial(seedbed.CanopyMixture(k, **options).fit, rows),
        "scikit-learn": partial(GaussianMixture(k, **options).fit, rows),
    }
    return Contest(entrants, lambda model: GaussianMixture.score(model, rows))


def names(count):
    texts, truth = names_with_typos(count)
    sizes = np.bincount(truth)

    def ours():
        pairs = seedbed.Canopy(members="all", random_state=0).fit(texts).pairs()
        return np.concatenate(list(pairs.blocks())).T

    def top_n():
        from sparse_dot_topn import sp_matmul_topn

        vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
        vectors = vectorizer.fit_transform(texts)
        found = sp_matmul_topn(vectors, vectors.T.tocsr(), 10, 0.5, n_threads=threads())
        return sparse.triu(found + found.T, 1).nonzero()

    def recall(pairs):
        return (truth[pairs[0]] == truth[pairs[1]]).sum() / (sizes * (sizes - 1) // 2).sum()

    return Contest({OURS: ours, "sparse_dot_topn": top_n}, recall)


def comparisons():
    by_height = partial(linkage, "birch1", 20_000, distance_threshold=20_000)
    groups = {
        "canopies": [
            ("glove50", 10, partial(canopies, "glove50", 5, 4.5, numpy_loop)),
            ("mnist", 10, partial(canopies, "mnist", 1800, 1600, numpy_loop)),
            ("birch1", 2, partial(canopies, "birch1", 30_000, 20_000, tree_loop)),
        ],
        "linkage": [
            ("birch1 average", 20, partial(by_height, "average")),
            ("birch1 complete", 2, partial(by_height, "complete")),
            ("birch1 single", 2, partial(linkage, "birch1", 20_000, "single", n_clusters=100)),
            ("birch1 k=100", 2, partial(linkage, "birch1", 20_000, "average", n_clusters=100)),
            ("glove50 k=1000", 2, partial(linkage, "glove50", 10_000, "average", n_clusters=1000)),
        ],
        "dbscan": [
            ("birch1", 2, partial(dbscan, "birch1", None, 6000, 20)),
            ("skin", 2, partial(dbscan, "skin", 100_000, 3.5, 10)),
            ("glove50", 2, partial(dbscan, "glove50", 40_000, 2.5, 5)),
        ],
        "kmeans": [
            ("birch1 k=100", 2, partial(kmeans, "birch1", 100)),
            ("glove50 k=256", 2, partial(kmeans, "glove50", 256)),
        ],
        "mixture": [
            ("birch1 diag", 5, partial(mixture, "birch1", 100, "diag")),
            ("birch1 full", 5, partial(mixture, "birch1", 100, "full")),
            ("letter full", 2, partial(mixture, "letter", 26, "full")),
        ],
        "names": [(f"{count:,}", 2, partial(names, count)) for count in (50_000, 500_000)],
    }
    return [Comparison(group, *each) for group, members in groups.items() for each in members]
