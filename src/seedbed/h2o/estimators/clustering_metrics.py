"""H2O's metrics for k-means."""

import dataclasses
import math
from typing import Any

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.records import Metrics
from seedbed.core.threads import Threads
from seedbed.estimators.space import Prepared
from seedbed.h2o.two_dim_table import H2OTwoDimTable


def measure(model: Any, table: Prepared) -> Metrics:
    """As `evaluate`, but totss counts the levels that differ from the training rows' commonest."""
    found, space = model.evaluate(table), table.space
    if not space.encoding.categorical:
        return found
    one_hot, center = space.one_hot, np.zeros(space.width)
    numbers = one_hot.bounds[0]
    center[:numbers] = table.rows[:, :numbers].mean(axis=0)
    center[one_hot.bounds[:-1] + one_hot.modes] = one_hot.marks
    total = space.open(table.rows, None, Threads(model.n_jobs)).spread(center)
    return dataclasses.replace(found, totss=total, betweenss=total - found.tot_withinss)


class H2OClusteringModelMetrics:
    """Cross-validation gives only the totals."""

    def __init__(self, found: Metrics) -> None:
        self.found = found

    def tot_withinss(self) -> float:
        return self.found.tot_withinss

    def totss(self) -> float:
        return self.found.totss

    def betweenss(self) -> float:
        return self.found.betweenss

    def mse(self) -> float:
        """H2O leaves this undefined for k-means."""
        return math.nan

    rmse = mse

    def size(self) -> list[int]:
        return self.centroid_stats()["size"]

    def withinss(self) -> list[float]:
        return self.centroid_stats()["within_cluster_sum_of_squares"]

    def centroid_stats(self) -> H2OTwoDimTable:
        if not len(sizes := self.found.size):
            raise InputError("each fold has its own clusters, so xval has only the totals")
        cells = {"centroid": np.arange(1, len(sizes) + 1), "size": sizes}
        return H2OTwoDimTable(
            "Centroid statistics", cells | {"within_cluster_sum_of_squares": self.found.withinss}
        )

    def show(self) -> None:
        print(self)

    def __repr__(self) -> str:
        lines = [
            f"Total within cluster sum of squares: {self.tot_withinss():.10g}",
            f"Total sum of squares: {self.totss():.10g}",
            f"Between cluster sum of squares: {self.betweenss():.10g}",
        ]
        return "\n".join(lines + ([f"\n{self.centroid_stats()}"] if len(self.found.size) else []))
