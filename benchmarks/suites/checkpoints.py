"""What a checkpoint costs a fit in memory."""

import tempfile
from functools import partial
from pathlib import Path

import seedbed
from benchmarks.data import load, sse
from benchmarks.harness import OURS, Comparison, Contest

CASES = [("intrusion", 50), ("glove50", 256), ("mnist", 10)]


def fits(name, k):
    rows = load(name)

    def fit(checkpoint=None):
        return seedbed.KMeans(k, random_state=0, checkpoint=checkpoint).fit(rows).cluster_centers_

    def fit_and_keep():
        with tempfile.TemporaryDirectory() as folder:
            return fit(Path(folder) / "checkpoint")

    return Contest({OURS: fit_and_keep, "without": fit}, partial(sse, rows))


def comparisons():
    for name, k in CASES:
        yield Comparison(
            "default fit with a checkpoint [SSE]", f"{name} k={k}", 0, partial(fits, name, k)
        )
