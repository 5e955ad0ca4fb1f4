"""Each method of the canopy classes and GLRM, on generated rows of awkward shapes.

Every shape is run at two sizes, one ten times the other.
"""

import warnings
from functools import partial

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree
from sklearn import cluster
from sklearn.decomposition import NMF, PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors

import seedbed
from benchmarks.harness import OURS, Comparison, Contest, threads
from benchmarks.names import names_with_typos
from benchmarks.suites import canopy, glrm
from seedbed.canopy.records import pair_scores

#: Rows and columns at the smaller size.
SHAPES = {
    "small": (300, 5),
    "line": (2000, 1),
    "odd": (2000, 17),
    "wide": (400, 3000),
    "copies": (2000, 8),
    "sorted": (2000, 40),
}
GROUPS = 12
PEER = "scikit-learn"


def rows_of(shape, height):
    """Overlapping groups, whose spread falls from column to column."""
    random, width = np.random.default_rng(0), SHAPES[shape][1]
    groups = random.integers(GROUPS, size=height)
    groups = np.sort(groups) if shape == "sorted" else groups
    rows = 2 * random.standard_normal((GROUPS, width))[groups]
    rows = (rows + random.standard_normal(rows.shape)) / np.sqrt(np.arange(1, width + 1))
    return rows[random.integers(height // 20, size=height)] if shape == "copies" else rows


def calls(models, method, *arguments):
    return {name: partial(getattr(model, method), *arguments) for name, model in models.items()}


def canopies(method, rows):
    model = seedbed.Canopy(members="all" if method != "fit" else "remaining", random_state=0)
    loose, tight = model.fit(rows).loose_, model.tight_
    centers, members = rows[model.center_indices_], model.membership_.astype(np.float32)
    ours = partial(getattr(model, method), rows)
    if method == "fit":
        ours = partial(model.set_params(loose=loose, tight=tight).fit, rows)
        peers = {"NumPy loop": partial(canopy.numpy_loop, rows, loose, tight)}
        if rows.shape[1] <= 20:
            peers["tree loop"] = partial(canopy.tree_loop, rows, loose, tight)
    elif method == "predict":
        peers = {PEER: partial(pairwise_distances_argmin_min, rows, centers)}
        if rows.shape[1] <= 20:
            peers["SciPy"] = partial(cKDTree(centers).query, rows, workers=threads())
    elif method == "membership":
        peers = {
            PEER: partial(NearestNeighbors(radius=loose).fit(centers).radius_neighbors_graph, rows)
        }
    else:
        ours, peers = (
            lambda: list(model.pairs().blocks()),
            {"SciPy": lambda: sparse.triu(members @ members.T, 1)},
        )
    return Contest({OURS: ours, **peers})


def agglomerative(linkage, rows):
    def by_scipy():
        return hierarchy.fcluster(hierarchy.linkage(rows, linkage), GROUPS, "maxclust")

    def by_fastcluster():
        import fastcluster

        link = fastcluster.linkage_vector if linkage == "single" else fastcluster.linkage
        return hierarchy.fcluster(link(rows, linkage), GROUPS, "maxclust")

    models = {
        OURS: seedbed.CanopyAgglomerative(GROUPS, linkage=linkage),
        PEER: cluster.AgglomerativeClustering(GROUPS, linkage=linkage),
    }
    return Contest(calls(models, "fit", rows) | {"SciPy": by_scipy, "fastcluster": by_fastcluster})


def dbscan(_, rows):
    distinct = np.unique(rows, axis=0)
    eps = 1.0001 * np.median(
        NearestNeighbors().fit(distinct).kneighbors(distinct[::7], 10)[0][:, -1]
    )
    models = {OURS: seedbed.CanopyDBSCAN(eps), PEER: cluster.DBSCAN(eps)}
    return canopy.agreeing(
        calls(models, "fit", rows), lambda model: len(model.core_sample_indices_)
    )


def kmeans(_, rows):
    options = {
        "init": np.unique(rows[:: len(rows) // 50], axis=0)[:GROUPS],
        "max_iter": 30,
        "tol": 0,
    }
    models = {
        OURS: seedbed.CanopyKMeans(GROUPS, **options),
        PEER: cluster.KMeans(GROUPS, **options),
    }
    return Contest(calls(models, "fit", rows), lambda model: model.inertia_)


def mixture(method, rows):
    options = {"covariance_type": "full" if rows.shape[1] in (5, 17) else "diag", "random_state": 0}
    models = {
        OURS: seedbed.CanopyMixture(GROUPS, **options),
        PEER: GaussianMixture(GROUPS, **options),
    }
    if method == "fit":
        return Contest(calls(models, "fit", rows), lambda model: model.score(rows))
    return Contest(calls({name: each.fit(rows) for name, each in models.items()}, method, rows))


def low_rank(method, rows):
    rank = min(rows.shape[1], 4 if rows.shape[1] < 17 else 10)
    models = {OURS: glrm.ours(rank, scaling="demean"), PEER: PCA(rank, random_state=0)}
    if method == "fit_transform":
        entrants = {name: partial(glrm.factors, each, rows) for name, each in models.items()}
        return Contest(entrants, partial(glrm.squared_error, rows - rows.mean(axis=0)))
    x = [each.fit_transform(rows) for each in models.values()][-1]
    if method == "evaluate":
        peer = models[PEER]
        return Contest(
            {
                OURS: partial(models[OURS].evaluate, rows),
                PEER: lambda: np.square(peer.inverse_transform(peer.transform(rows)) - rows).mean(
                    0
                ),
            }
        )
    return Contest(calls(models, method, x if method == "inverse_transform" else rows))


def non_negative(method, rows):
    rows, rank = abs(rows), min(rows.shape[1], 4)
    models = {OURS: glrm.ours(rank, **glrm.NON_NEGATIVE), PEER: NMF(rank, random_state=0)}
    if method == "transform":
        return Contest(calls({name: each.fit(rows) for name, each in models.items()}, method, rows))
    entrants = {name: partial(glrm.factors, each, rows) for name, each in models.items()}
    return Contest(entrants, partial(glrm.squared_error, rows))


def imputing(_, rows):
    """A fit and its fills. The figure is their squared error over that of the means."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer, KNNImputer

    holed = np.where(np.random.default_rng(1).random(rows.shape) < 0.1, np.nan, rows)
    model = seedbed.GLRM(min(10, (rows.shape[1] + 1) // 2), random_state=0)
    peer = IterativeImputer() if rows.shape[1] < 100 else KNNImputer()
    plain = np.square(np.nanmean(holed, axis=0) - rows)[np.isnan(holed)].sum()
    entrants = {
        OURS: lambda: model.fit(holed).impute(holed),
        PEER: partial(peer.fit_transform, holed),
    }
    return Contest(entrants, lambda filled: np.square(filled - rows).sum() / plain)


def dedupe(count):
    """The figure is F1 over pairs."""
    texts, truth = names_with_typos(count)

    def top_n():
        from sparse_dot_topn import sp_matmul_topn

        vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).fit_transform(texts)
        found = sp_matmul_topn(vectors, vectors.T.tocsr(), 10, 0.7, n_threads=threads())
        return connected_components(found, directed=False)[1]

    entrants = {
        OURS: partial(seedbed.CanopyAgglomerative().fit_predict, texts),
        "sparse_dot_topn": top_n,
    }
    return Contest(entrants, lambda labels: pair_scores(labels, truth)["f1"], seconds=0.1)


def _prepared(contest, method, shape, height):
    warnings.simplefilter("ignore")  # the peers say when they stop at their default limits
    return contest(method, rows_of(shape, height))._replace(seconds=0.1)


def comparisons():
    for name, contest, methods, times in (
        ("Canopy", canopies, "fit predict membership pairs", 2),
        ("CanopyAgglomerative", agglomerative, "average single", 1 / 2),
        ("CanopyDBSCAN", dbscan, "fit", 1),
        ("CanopyKMeans", kmeans, "fit", 5),
        ("CanopyMixture", mixture, "fit predict predict_proba score_samples", 2),
        ("GLRM", low_rank, "fit_transform transform inverse_transform evaluate", 10),
        ("GLRM non-negative", non_negative, "fit_transform transform", 2),
        ("GLRM with gaps", imputing, "impute", 1),
    ):
        for method in methods.split():
            for shape, (height, width) in SHAPES.items():
                height = height if shape in ("small", "wide") else int(height * times)
                is_slow = contest is imputing and shape == "wide"  # the peer would take minutes
                for size in (height,) if is_slow else (height, 10 * height):
                    prepare = partial(_prepared, contest, method, shape, size)
                    yield Comparison(f"{name} {method}", f"{shape} {size}x{width}", 2, prepare)
    for count in (300, 3000, 30_000):
        yield Comparison("dedupe", f"{count} names", 2, partial(dedupe, count))
