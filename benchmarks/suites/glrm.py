"""GLRM beside scikit-learn's PCA, TruncatedSVD and NMF, and beside H2O.

H2O is not started from here. To include it, run a node yourself and set SEEDBED_H2O to its URL.
"""

import functools
import os
import warnings

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import NMF, PCA, TruncatedSVD

from benchmarks.data import DATA, load
from benchmarks.harness import OURS, Comparison, Contest, threads
from seedbed import GLRM

NON_NEGATIVE = {"regularization_x": "non_negative", "regularization_y": "non_negative"}
_GAMMAS = {"gamma_x": 0.1, "gamma_y": 0.1, "scaling": "standardize"}
#: A data set and our settings, all at rank 5.
H2O_CASES = {
    "letter, Huber": (
        "letter",
        {"loss": "huber", "regularization_x": "l1", "regularization_y": "quadratic", **_GAMMAS},
    ),
    "letter, non-negative": ("letter", {**NON_NEGATIVE, "gamma_x": 1, "gamma_y": 1}),
    "adult": (
        "adult",
        {"regularization_x": "quadratic", "regularization_y": "quadratic", **_GAMMAS},
    ),
}
#: Where H2O 3.46.0.12 ends on each, from seed 1.
H2O_OBJECTIVES = dict(zip(H2O_CASES, (51261, 547801, 633864), strict=True))


def ours(rank, **settings):
    return GLRM(rank, **{"scaling": None} | settings, n_jobs=threads(), random_state=0)


def factors(model, rows):
    return model.fit_transform(rows), model.components_


def squared_error(rows, answer):
    x, y = (np.asarray(factor, float) for factor in answer)
    rows = rows.astype(float)
    squares = rows.power(2).sum() if sparse.issparse(rows) else (rows**2).sum()
    return squares - 2 * (rows @ y.T * x).sum() + (x.T @ x * (y @ y.T)).sum()


def quadratic(name, dtype, rank):
    rows = load(name.removesuffix(".T"), dtype)
    rows = rows[:10_000].T.copy() if name.endswith(".T") else rows
    if sparse.issparse(rows):
        model, centred = ours(rank), rows
        peers = {"scikit-learn": TruncatedSVD(rank, algorithm="arpack", random_state=0)}
    else:
        model, centred = ours(rank, scaling="demean"), rows - rows.mean(axis=0, dtype=float)
        peers = {"scikit-learn": PCA(rank, random_state=0)}
    models = {OURS: model, **peers}
    entrants = {name: functools.partial(factors, each, rows) for name, each in models.items()}
    return Contest(entrants, functools.partial(squared_error, centred))


def non_negative(name, dtype, rank, whole=True):
    """Default fits. Unless it is `whole`, ours stops once it has passed the peer's error."""
    rows = load(name, dtype)

    def peer():
        with warnings.catch_warnings(action="ignore"):
            return factors(NMF(rank, random_state=0), rows)

    enough = 0.0 if whole else squared_error(rows, peer())
    model = ours(rank, callback=lambda event: event.inertia <= enough, **NON_NEGATIVE)
    entrants = {OURS: lambda: factors(model, rows), "scikit-learn": peer}
    return Contest(entrants, functools.partial(squared_error, rows))


def h2o_fit(table, settings):
    """A call that trains on rows already uploaded, and gives the objective that H2O reports."""
    import h2o

    h2o.connect(url=os.environ["SEEDBED_H2O"], verbose=False)
    h2o.no_progress()
    frame = h2o.H2OFrame(pd.DataFrame(table).rename(columns=str), na_strings=["", "nan"])
    given = {
        key.replace("scaling", "transform"): value.title().replace("_", "")
        if isinstance(value, str)
        else value
        for key, value in settings.items()
    }

    def train():
        model = h2o.estimators.H2OGeneralizedLowRankEstimator(k=5, seed=1, **given)
        model.train(training_frame=frame)
        return model.objective()

    return train


def general(name, settings, enough=None):
    """A whole default fit or, given an objective that is `enough`, one that stops there."""
    table = pd.read_csv(DATA / "adult.csv.gz") if name == "adult" else load(name, "float64")
    stop = enough and (lambda event: event.inertia <= enough)
    entrants = {OURS: lambda: ours(5, callback=stop, **settings).fit(table).objective_}
    if "SEEDBED_H2O" in os.environ and not enough:
        entrants["h2o"] = h2o_fit(table, settings)
    return Contest(entrants, float)


def comparisons():
    until_nmf = functools.partial(non_negative, whole=False)
    for group, target, contest, cases in (
        ("quadratic", 1, quadratic, ("letter 5", "spam 10", "glove50 10", "mnist 32", "tfidf 32")),
        ("few long rows", 1, quadratic, ("mnist.T 32",)),
        ("non-negative", 2, non_negative, ("letter 5", "spam 10", "mnist 32", "tfidf 20")),
        ("until NMF's objective", 2, until_nmf, ("letter 5", "spam 10", "mnist 32", "tfidf 20")),
    ):
        for case in cases:
            name, rank = case.split()
            for dtype in ("float64", "float32")[: 1 + (name in ("letter", "mnist"))]:
                prepare = functools.partial(contest, name, dtype, int(rank))
                yield Comparison(f"glrm, {group}", f"{name} {dtype} k={rank}", target, prepare)
    for case, (name, settings) in H2O_CASES.items():
        yield Comparison("glrm, general", case, 30, functools.partial(general, name, settings))
    for case, (name, settings) in H2O_CASES.items():
        prepare = functools.partial(general, name, settings, H2O_OBJECTIVES[case])
        yield Comparison("glrm, general, until H2O's objective", case, 30, prepare)
