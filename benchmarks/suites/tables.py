"""Mixed tables: whole commands from file to result, fits, and single iterations.

H2O is not started from here. To include it, run a node yourself and set SEEDBED_H2O to its URL.
"""

import functools
import os
import subprocess
import sys

import numpy as np
import pandas as pd
from sklearn import cluster

import seedbed
from benchmarks import table_pipeline
from benchmarks.data import CACHE, DATA
from benchmarks.harness import OURS, Comparison, Contest, threads
from examples.make_customers import make_customers

K = 8


def wide_table(height):
    """An id, 16 numbers, a date and 7 categories, from 12 overlapping groups, with 3% blanks."""
    random = np.random.default_rng(0)
    group, columns = random.integers(12, size=height), {"id": np.arange(height)}
    for place in range(16):
        values = random.normal(size=12)[group] + random.normal(size=height)
        columns[f"x{place}"] = np.round(np.exp(values / 2) * 50 if place % 2 else values, 3)
    days = random.integers(2000, size=12)[group] + random.integers(900, size=height)
    columns["joined"] = np.datetime64("2017-01-01") + days.astype("m8[D]")
    for levels in (2, 3, 4, 5, 8, 12, 30):
        own, other = random.integers(levels, size=12)[group], random.integers(levels, size=height)
        names = np.array([f"level_{level}" for level in range(levels)], object)
        columns[f"of{levels}"] = names[np.where(random.random(height) < 0.6, own, other)]
    blank = random.random((height, len(columns))) < 0.03
    blank[:, 0] = False
    return pd.DataFrame(columns).mask(blank)


def csv_file(name):
    if name == "adult":
        return DATA / "adult.csv.gz"
    path = CACHE / f"{name}.csv"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        table = make_customers() if name == "customers" else wide_table(1_000_000)
        table.to_csv(path, index=False)
    return path


def process(*arguments):
    return functools.partial(
        subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True
    )


def command(name, with_labels, *options):
    path, out = csv_file(name), [CACHE / "labels.csv"] * with_labels
    ours = ["-m", "seedbed", "kmeans", path, "-k", K, "--threads", threads(), *options]
    return Contest(
        {
            OURS: process(*ours, *(["--labels", *out] if out else [])),
            "pandas + scikit-learn": process(table_pipeline.__file__, path, K, *out),
        }
    )


def streamed(limit, *options):
    """The command under a memory limit, against itself in memory."""
    words = "-m", "seedbed", "kmeans", csv_file("million"), "-k", K, "--threads", threads()
    return Contest(
        {
            OURS: process(*words, *options, "--memory-limit", limit),
            "in memory": process(*words, *options),
        }
    )


def everything(name):
    outputs = ["--labels", "out.csv", "--model", "m.npz", "--report", "r.html"]
    outputs[1::2] = [CACHE / each for each in outputs[1::2]]
    CACHE.mkdir(exist_ok=True)
    return Contest(
        {OURS: process("-m", "seedbed", "kmeans", csv_file(name), "-k", "auto", *outputs)}
    )


def start_up():
    return Contest({OURS: process("-m", "seedbed", "kmeans", "--help")})


def frame(name):
    if name == "penguins":
        return pd.read_csv(DATA / "penguins.csv")
    return table_pipeline.read(csv_file(name))


def fit(name):
    table, ours = frame(name), seedbed.KMeans(K, n_jobs=threads(), random_state=0)
    return Contest(
        {OURS: lambda: ours.fit(table), "scikit-learn": lambda: table_pipeline.fit(table, K)}
    )


def fit_numbers(name):
    table = pd.DataFrame(np.load(DATA / f"{name}.npz")["X"], dtype=float).add_prefix("x")
    ours = seedbed.KMeans(K, init="k-means++", random_state=0)  # the same algorithm as the peer
    theirs = cluster.KMeans(K, random_state=0)
    return Contest({OURS: lambda: ours.fit(table), "scikit-learn": lambda: theirs.fit(table)})


def predict(name, height):
    table = frame(name)
    ours, theirs = seedbed.KMeans(K, random_state=0).fit(table), table_pipeline.fit(table, K)
    new = table[:height]
    return Contest({OURS: lambda: ours.predict(new), "scikit-learn": lambda: theirs.predict(new)})


def iterations(count):
    """The same iterations from the same start, on rows that each entrant has already encoded."""
    table = frame("adult")
    table = table.fillna(table.mode().iloc[0])
    start = table.sample(K, random_state=0)
    ours = seedbed.KMeans(K, init=start, max_iter=count, tol=0, n_jobs=threads())
    prepared = ours._learn_table(table, None)
    assert ours.fit(prepared).n_iter_ == count
    entrants = {OURS: lambda: ours.fit(prepared).inertia_}

    def prototypes():
        from kmodes.kprototypes import KPrototypes

        numbers, labels = table.select_dtypes("number"), table.select_dtypes(exclude="number")
        numbers = (numbers - numbers.mean()) / numbers.std()
        codes = labels.apply(lambda cells: pd.factorize(cells, sort=True)[0])
        first = [part.loc[start.index].to_numpy() for part in (numbers, codes)]
        model = KPrototypes(K, max_iter=count, init=first, n_init=1, gamma=1.0)
        places = list(range(numbers.shape[1], table.shape[1]))
        return model.fit(np.hstack((numbers, codes)), categorical=places).cost_

    entrants["kmodes"] = prototypes
    if "SEEDBED_H2O" in os.environ:
        import h2o

        h2o.connect(url=os.environ["SEEDBED_H2O"], verbose=False)
        h2o.no_progress()
        rows = h2o.H2OFrame(table)
        points = rows[sorted(start.index), :]  # cut from the frame, so its levels match

        def train():
            model = h2o.estimators.H2OKMeansEstimator(k=K, user_points=points, max_iterations=count)
            return model.train(training_frame=rows).tot_withinss()

        entrants["h2o"] = train
    return Contest(entrants, float)


def comparisons():
    partial = functools.partial
    for group, with_labels in (("command", False), ("command with --labels", True)):
        for name in ("million", "customers", "adult"):
            target = 2 if name == "million" else 1  # the small ones are mostly imports
            yield Comparison(group, name, target, partial(command, name, with_labels))
    unrefined = partial(command, "million", False, "--refine", "off")
    yield Comparison("command with --refine off", "million", 2, unrefined)
    for limit in ("1GB", "300MB"):
        for options in ((), ("--labels", CACHE / "labels.csv")):
            case = limit + ", --labels" * bool(options)
            yield Comparison("streamed command", case, 1 / 1.5, partial(streamed, limit, *options))
    for name in ("customers", "adult"):
        yield Comparison("-k auto with every output", name, 1, partial(everything, name))
    yield Comparison("start-up", "--help", 1, start_up)
    for name in ("penguins", "adult", "customers", "million"):
        yield Comparison("fit a mixed frame", name, 2, partial(fit, name))
    for name in ("cloud", "letter", "skin"):
        yield Comparison("fit a numeric frame", name, 2, partial(fit_numbers, name))
    for height in (1, 40_000):
        yield Comparison("predict", f"adult, {height} rows", 2, partial(predict, "adult", height))
    yield Comparison("10 iterations", "adult", 10, partial(iterations, 10))
