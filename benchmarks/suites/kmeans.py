"""The speed of k-means itself: iterations, seeding and prediction."""

import subprocess
import sys
from functools import partial

import numpy as np
from sklearn import cluster
from sklearn.datasets import load_iris

import seedbed
from benchmarks.data import load, sse
from benchmarks.harness import OURS, Comparison, Contest, threads

CASES = [
    ("birch1", 100),
    ("skin", 64),
    ("letter", 26),
    ("intrusion", 50),
    ("glove50", 1024),
    ("mnist", 10),
    ("mnist", 256),
    ("minilm", 512),
]
NOISE = [("noise8", 100), ("noise100", 100), ("noise1000", 100)]
ITERATIONS = 25


def starting_rows(rows, k):
    return rows[np.random.default_rng(0).choice(len(rows), k, replace=False)]


def intelex():
    from sklearnex.cluster import KMeans

    return KMeans


def fit_faiss(rows, start, **options):
    import faiss

    model = faiss.Kmeans(
        rows.shape[1], len(start), niter=ITERATIONS, max_points_per_centroid=len(rows), **options
    )
    model.train(rows, init_centroids=start)
    model.assign(rows)  # the others label the rows too
    return model.centroids


def super_kmeans(k, width):
    from superkmeans import SuperKMeans

    every_row = {"sampling_fraction": 1.0, "max_points_per_cluster": 2**30}
    return SuperKMeans(
        k, width, False, iters=ITERATIONS, early_termination=False, n_threads=threads(), **every_row
    )


def fast_kmeans(k, start=None):
    from fastkmeanspp import KMeans

    model = KMeans(k, n_iter=ITERATIONS, random_state=0, n_jobs=threads())
    if start is not None:
        model._init_centroids = lambda rows: start.copy()  # it has no parameter for this
    return model


def iterations(rows, k):
    start = starting_rows(rows, k)

    def fit(estimator, **options):
        model = estimator(k, init=start, n_init=1, max_iter=ITERATIONS, tol=0, **options)
        return model.fit(rows).cluster_centers_

    entrants = {
        OURS: lambda: fit(seedbed.KMeans),
        "intelex": lambda: fit(intelex()),
        "scikit-learn": lambda: fit(cluster.KMeans),
        "elkan": lambda: fit(cluster.KMeans, algorithm="elkan"),
    }
    if rows.dtype == np.float32:  # the others would convert float64 to it
        entrants["faiss"] = lambda: fit_faiss(rows, start)
        entrants["superkmeans"] = lambda: super_kmeans(k, rows.shape[1]).train(rows)
        entrants["fastkmeanspp"] = lambda: fast_kmeans(k, start).fit(rows).cluster_centers_
    return Contest(entrants, partial(sse, rows))


def seed_intelex(rows, k):
    import daal4py

    precision = "float" if rows.dtype == np.float32 else "double"
    trials = 2 + int(np.log(k))
    seeding = daal4py.kmeans_init(k, fptype=precision, method="plusPlusDense", nTrials=trials)
    return seeding.compute(rows).centroids


def seeding(rows, k):
    entrants = {OURS: lambda: seedbed.initial_centers(rows, k, random_state=0)}
    if rows.dtype == np.float32:
        entrants["fastkmeanspp"] = lambda: fast_kmeans(k)._init_centroids(rows)
    entrants["intelex"] = lambda: seed_intelex(rows, k)
    entrants["scikit-learn"] = lambda: cluster.kmeans_plusplus(rows, k, random_state=0)[0]
    return Contest(entrants, partial(sse, rows))


def with_centers(estimator, centers):
    """A fitted model that has exactly these centres, made on the first call."""
    made = []

    def model():
        if not made:
            unfitted = estimator()(len(centers), init=centers, n_init=1, max_iter=1)
            made.append(unfitted.fit(np.tile(centers, (2, 1))))
            made[0].cluster_centers_ = centers
        return made[0]

    return model


def fitted_centers(rows, k):
    model = seedbed.KMeans(k, init=starting_rows(rows, k), max_iter=ITERATIONS).fit(rows)
    return model.cluster_centers_.astype(rows.dtype)


def predict_faiss(rows, centers):
    import faiss

    return faiss.knn(rows, centers, 1)[1][:, 0]


def predict_fast(rows, centers):
    model = fast_kmeans(len(centers))
    model.cluster_centers_, model.n_features_in_ = centers, rows.shape[1]
    return model.predict(rows)


def prediction(rows, k):
    centers = fitted_centers(rows, k)
    ours = seedbed.KMeans.from_centers(centers)
    intel, plain = with_centers(intelex, centers), with_centers(lambda: cluster.KMeans, centers)
    entrants = {
        OURS: lambda: ours.predict(rows),
        "intelex": lambda: intel().predict(rows),
        "scikit-learn": lambda: plain().predict(rows),
    }
    if rows.dtype == np.float32:
        entrants["faiss"] = lambda: predict_faiss(rows, centers)
        entrants["superkmeans"] = lambda: super_kmeans(k, rows.shape[1]).assign(rows, centers)
        entrants["fastkmeanspp"] = lambda: predict_fast(rows, centers)
    return Contest(entrants, lambda labels: sse(rows, centers, labels))


def transformation(rows, k):
    centers = fitted_centers(rows, k)
    ours, plain = (
        seedbed.KMeans.from_centers(centers),
        with_centers(lambda: cluster.KMeans, centers),
    )
    entrants = {OURS: lambda: ours.transform(rows), "scikit-learn": lambda: plain().transform(rows)}
    return Contest(entrants, lambda distances: (distances.min(axis=1).astype(float) ** 2).sum())


def fit_sparse_kmeans(rows, method):
    import sparsekmeans

    return getattr(sparsekmeans, method)(n_clusters=100, n_threads=threads(), random_state=0).fit(
        rows
    )


def sparse_text():
    rows = load("tfidf")

    def fit(estimator, **options):
        return estimator(100, init="k-means++", random_state=0, **options).fit(rows).labels_

    entrants = {
        OURS: lambda: fit(seedbed.KMeans),
        "scikit-learn": lambda: fit(cluster.KMeans),
        "elkan": lambda: fit(cluster.KMeans, algorithm="elkan"),
        "sparsekmeans": lambda: fit_sparse_kmeans(rows, "LloydKmeans"),
        "sparsekmeans elkan": lambda: fit_sparse_kmeans(rows, "ElkanKmeans"),
    }
    return Contest(entrants, lambda labels: sse(rows, labels=np.asarray(labels)))


def iris_fit(init):
    rows = load_iris().data

    def fit(estimator, **options):
        return estimator(3, random_state=0, **options).fit(rows).cluster_centers_

    entrants = {
        OURS: lambda: fit(seedbed.KMeans, init=init),
        "scikit-learn": lambda: fit(cluster.KMeans),
        "intelex": lambda: fit(intelex()),
    }
    return Contest(entrants, partial(sse, rows))


def one_row():
    rows = load_iris().data
    ours, plain = (estimator(3).fit(rows) for estimator in (seedbed.KMeans, cluster.KMeans))
    row = rows[:1]
    return Contest({OURS: lambda: ours.predict(row), "scikit-learn": lambda: plain.predict(row)})


def new_process():
    def run(module):
        script = f"from {module} import KMeans; from sklearn.datasets import load_iris; "
        subprocess.run(
            [sys.executable, "-c", script + "KMeans(3).fit(load_iris().data)"], check=True
        )

    return Contest({OURS: lambda: run("seedbed"), "scikit-learn": lambda: run("sklearn.cluster")})


def on_data(work, name, k, dtype="float32"):
    return work(load(name, dtype), k)


def comparisons():
    for dtype, target in (("float32", 3), ("float64", 2)):
        works = [("25 iterations", iterations, target), ("seeding", seeding, target)]
        for title, work, aim in [
            *works,
            ("predict", prediction, 2),
            ("transform", transformation, 2),
        ]:
            for name, k in CASES:
                yield Comparison(
                    f"{title}, {dtype}",
                    f"{name} k={k}",
                    aim,
                    partial(on_data, work, name, k, dtype),
                )
    for name, k in NOISE:
        yield Comparison("noise", f"{name} k={k}", 1.5, partial(on_data, iterations, name, k))
    yield Comparison("sparse", "tfidf k=100", 5, sparse_text)
    yield Comparison("small", "iris, k-means++", 2, partial(iris_fit, "k-means++"))
    yield Comparison("small", "iris, default", 2, partial(iris_fit, "auto"))
    yield Comparison("small", "one-row predict", 4, one_row)
    yield Comparison("start-up", "import and fit iris", 0.5, new_process)
