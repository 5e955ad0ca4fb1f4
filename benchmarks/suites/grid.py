"""`GridSearch` beside scikit-learn's GridSearchCV, making the same fits on the same folds."""

import functools

import numpy as np
import pandas as pd
from joblib import parallel_config
from sklearn import cluster
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from benchmarks.data import load
from benchmarks.harness import OURS, Comparison, Contest, threads
from seedbed import GridSearch, KMeans

GRID = {
    "n_clusters": [4, 8, 16, 26, 40, 64],
    "init": ["k-means++", "random"],
    "random_state": [0, 1],
}


def search(name, height, n_folds, as_table=False):
    rows = load(name, "float64")[:height]
    return search_rows(pd.DataFrame(rows).add_prefix("x") if as_table else rows, GRID, n_folds)


def search_rows(rows, grid, n_folds):
    """Both refit the best setting. The quality is the grid's mean held-out sum of squares."""
    folds = np.random.default_rng(0).permutation(len(rows)) % n_folds

    def ours():
        model = KMeans(n_init=1)
        found = GridSearch(model, grid, folds=folds, sort_by="tot_withinss", n_jobs=threads())
        return found.fit(rows).results_["tot_withinss"].mean()

    def theirs(n_jobs):
        found = GridSearchCV(cluster.KMeans(n_init=1), grid, cv=PredefinedSplit(folds))
        # Workers would inherit OMP_NUM_THREADS, and fight for the cores.
        with parallel_config("loky", inner_max_num_threads=1):
            scores = found.set_params(n_jobs=n_jobs).fit(rows).cv_results_["mean_test_score"]
        return -n_folds * scores.mean()

    entrants = {
        OURS: ours,
        "scikit-learn, threads": functools.partial(theirs, None),
        "scikit-learn, processes": functools.partial(theirs, threads()),
    }
    return Contest(entrants, float)


def comparisons():
    cases = {
        "letter": (5, ("letter", None, 3)),
        "letter as a table": (2, ("letter", None, 3, True)),
        "cloud": (2, ("cloud", None, 3)),
        "glove50, 10,000 rows": (2, ("glove50", 10_000, 2)),
    }
    return [
        Comparison("24-point grid", case, target, functools.partial(search, *arguments))
        for case, (target, arguments) in cases.items()
    ]
