"""Every command from file to file, and the functions around files, at three sizes.

The table has 17 numbers with 2% blanks. Its rows are sorted by group, and a fifth are repeats.
"""

from functools import partial

import numpy as np
import pandas as pd

import seedbed
from benchmarks import command_peers
from benchmarks.data import CACHE
from benchmarks.harness import OURS, Comparison, Contest
from benchmarks.names import names_with_typos
from benchmarks.suites.tables import process, wide_table

OUT = CACHE / "out.csv"
OPTIONS = {
    "kmeans": ["-k", 30, "--labels"],
    "grid": ["-k", ",".join(map(str, range(2, 41, 2))), "--init", "k-means++", "--results"],
    "canopy": ["--loose", 2.5, "--tight", 2.5, "--labels"],
    "glrm": ["-k", 5, "--filled"],
    "dedupe": ["--labels"],
}
FORMATS = {
    "csv": (pd.DataFrame.to_csv, partial(pd.read_csv, engine="pyarrow")),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "xlsx": (pd.DataFrame.to_excel, partial(pd.read_excel, engine="calamine")),
    "jsonl": (
        partial(pd.DataFrame.to_json, orient="records", lines=True, date_format="iso"),
        partial(pd.read_json, lines=True, engine="pyarrow"),
    ),
}


def grouped(height, width):
    random = np.random.default_rng(height)
    groups = np.sort(random.integers(30, size=height))
    rows = random.normal(size=(30, width))[groups] + 0.6 * random.normal(size=(height, width))
    rows[1::5] = rows[:-1:5]
    return rows


def numbers(height):
    rows = grouped(height, 17).round(4)
    blank = np.random.default_rng(0).random(rows.shape) < 0.02
    return pd.DataFrame(rows).add_prefix("x").mask(blank)


def cached(name, write):
    CACHE.mkdir(exist_ok=True)
    if not (CACHE / name).exists():
        write(CACHE / name)
    return CACHE / name


def table_file(job, height):
    if job == "dedupe":
        names = partial(names_with_typos, height, seed=7)
        return cached(
            f"names-{height}.csv",
            lambda path: pd.DataFrame({"name": names()[0]}).to_csv(path, index=False),
        )
    return cached(f"numbers-{height}.csv", lambda path: numbers(height).to_csv(path, index=False))


def between(ours, theirs):
    script = process(command_peers.__file__, *theirs)
    return Contest({OURS: process("-m", "seedbed", *ours), "script": script})


def command(job, height):
    path = table_file(job, height)
    return between([job, path, *OPTIONS[job], OUT], [job, path, OUT])


def predict(height):
    training, ours, theirs = table_file("kmeans", 5000), CACHE / "m.npz", CACHE / "m.joblib"
    process("-m", "seedbed", "kmeans", training, "-k", 30, "--model", ours)()
    command_peers.kmeans(pd.read_csv(training), theirs)
    path = table_file("predict", height)
    return between(["predict", ours, path, "--labels", OUT], ["predict", path, OUT, theirs])


def array(height):
    path = cached(f"wide-{height}.npy", lambda p: np.save(p, grouped(height, 3000).astype("f4")))
    out = CACHE / "out.npy"
    return between(["kmeans", path, "-k", 100, "--labels", out], ["array", path, out])


def read(suffix, height):
    write, theirs = FORMATS[suffix]
    path = cached(f"mixed-{height}.{suffix}", lambda p: write(wide_table(height), p, index=False))
    return Contest({OURS: partial(seedbed.read_table, path), "pandas": partial(theirs, path)})


def split(height):
    from sklearn.model_selection import train_test_split

    table = numbers(height)
    theirs = partial(train_test_split, table, train_size=0.8)
    return Contest({OURS: partial(seedbed.split, table, [0.8]), "scikit-learn": theirs})


def explain(height):
    table = numbers(height)
    model = seedbed.KMeans(30, random_state=0).fit(table)

    def ours():
        model.save(CACHE / "m.npz")
        seedbed.load(CACHE / "m.npz").report(CACHE / "r.html", table)
        return model.summary()

    return Contest({OURS: ours})


def comparisons():
    sizes = (5000, 50_000, 500_000)
    groups = {
        **{job: (partial(command, job), sizes) for job in OPTIONS},
        "dedupe": (partial(command, "dedupe"), (500, 5000, 50_000)),
        "predict": (predict, sizes),
        "kmeans, 3,000 columns of .npy": (array, (5000, 50_000)),
        **{f"read_table {suffix}": (partial(read, suffix), sizes) for suffix in FORMATS},
        "read_table xlsx": (partial(read, "xlsx"), sizes[:2]),
        "split": (split, sizes),
        "save, load, report and summary": (explain, sizes),
    }
    for group, (prepare, heights) in groups.items():
        for height in heights:
            yield Comparison(group, f"{height:,} rows", 2, partial(prepare, height))
