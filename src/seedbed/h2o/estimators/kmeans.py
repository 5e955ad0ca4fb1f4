"""`H2OKMeansEstimator`, on `seedbed.KMeans`."""

import dataclasses
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from seedbed.core.errors import InputError
from seedbed.core.progress import Progress
from seedbed.core.randomness import generator
from seedbed.core.records import Metrics
from seedbed.core.threads import Threads
from seedbed.estimators.grid_rows import Fold, fold_numbers
from seedbed.estimators.grid_scores import Judge, calinski_harabasz, index_of_labels
from seedbed.estimators.grid_trials import Deadline
from seedbed.estimators.inputs import one_of, whole_number
from seedbed.estimators.kmeans import KMeans
from seedbed.estimators.space import Prepared
from seedbed.estimators.table_space import TableSpace
from seedbed.h2o.estimators.base import H2OEstimator, pick, points_table, scored_columns
from seedbed.h2o.estimators.clustering_metrics import H2OClusteringModelMetrics, measure
from seedbed.h2o.frame import H2OFrame
from seedbed.h2o.options import as_seed, choice
from seedbed.h2o.session import cluster
from seedbed.h2o.two_dim_table import H2OTwoDimTable
from seedbed.kmeans.split_rule import with_h2o_stopping
from seedbed.tables.encoding import Encoding

_INITS = {"Random": "random", "PlusPlus": "k-means++", "Furthest": "furthest", "User": None}
_ENCODINGS = dict.fromkeys(("AUTO", "Enum", "OneHotInternal"))
_IS_MODULO = {"AUTO": False, "Random": False, "Modulo": True}


class _KMeans(KMeans):
    def _problem(self, engine: Any, space: Any) -> Any:
        problem, held = super()._problem(engine, space)
        return with_h2o_stopping(problem), held


def _encoded(job: Fold, table: pd.DataFrame, standardize: bool) -> tuple[Prepared, Any]:
    """The training and validation rows. The frame's types stand, whatever the columns' names."""
    names = table.columns.tolist()

    def learn() -> tuple[Prepared, Prepared | None]:
        threads = Threads(cluster().n_jobs)
        encoding, encoded = Encoding.learn(
            table, keep=names, keep_constant=True, literal=True, threads=threads
        )
        space = TableSpace(encoding, names, standardize)
        train = space._expand(table, encoded, threads)
        if job.held is None:
            return train, None
        return train, space.prepare(scored_columns(job.held, encoding.names, "validation_frame"))

    return job.once(["encoded", names, standardize], learn)


def _accessor(name: str) -> Any:
    def read(self: Any, train: bool = False, valid: bool = False, xval: bool = False) -> Any:
        found = self.model_performance(train=train, valid=valid, xval=xval)
        if isinstance(found, dict):
            return {part: getattr(each, name)() for part, each in found.items()}
        return getattr(found, name)()

    return read


@dataclass(eq=False, repr=False, kw_only=True)
class H2OKMeansEstimator(H2OEstimator):
    """K-means with H2O's parameters, defaults and accessors: one start, then Lloyd's iteration."""

    estimate_k: bool = False
    init: str = "Furthest"
    user_points: Any = None
    max_iterations: int = 10
    standardize: bool = True
    cluster_size_constraints: Any = None
    categorical_encoding: str = "AUTO"
    nfolds: int = 0
    fold_column: Any = None
    fold_assignment: str = "AUTO"
    keep_cross_validation_models: bool = True
    keep_cross_validation_predictions: bool = False
    keep_cross_validation_fold_assignment: bool = False

    _prefix = "KMeans_model"
    _sort_keys = ("tot_withinss", "betweenss", "totss", "calinski_harabasz")

    size, withinss, centroid_stats = map(_accessor, ("size", "withinss", "centroid_stats"))
    tot_withinss, totss, betweenss = map(_accessor, ("tot_withinss", "totss", "betweenss"))
    mse, rmse = map(_accessor, ("mse", "rmse"))

    def _translated(self) -> KMeans:
        choice("categorical_encoding", self.categorical_encoding, _ENCODINGS)
        init, k, sizes = choice("init", self.init, _INITS), self.k, self.cluster_size_constraints
        if init is None and self.user_points is None:
            raise InputError("init='User' needs user_points")
        if estimate_k := one_of("estimate_k", self.estimate_k, (True, False)):
            for name in ("user_points", "cluster_size_constraints"):
                if getattr(self, name) is not None:
                    raise InputError(f"estimate_k cannot be combined with {name}")
        if sizes is not None:
            sizes = [whole_number("a size constraint", size) for size in np.ravel(sizes).tolist()]
        for name, given in (("cluster_size_constraints", sizes), ("user_points", self.user_points)):
            if given is not None and len(given) != k:
                raise InputError(f"{name} is for {len(given)} clusters, but k is {k!r}")
        return _KMeans(
            whole_number("k", k),
            init=init if self.user_points is None else points_table(self.user_points),
            n_local_trials=1,
            n_init=1,
            refine="off",
            max_iter=whole_number("max_iterations", self.max_iterations),
            tol=0.0,
            standardize=one_of("standardize", self.standardize, (True, False)),
            estimate_k=estimate_k and "split",
            min_size=sizes,
            n_jobs=cluster().n_jobs,
            random_state=as_seed(self.seed),
        )

    def _train(self, x: Any, job: Fold, deadline: Deadline) -> None:
        self._translated()  # refuses bad options before any work
        reserved = [] if self.fold_column is None else job.train.named(self.fold_column)
        folds = self._fold_numbers(job.train, reserved)
        table = self._features(x, job, *reserved)
        train, valid = _encoded(job, table, self.standardize)
        self._fit(train, valid, deadline)
        self._job_and_table = job, table
        if folds is not None:
            self._cross_validate(train, folds, deadline)

    def _fit(self, train: Prepared, valid: Prepared | None, deadline: Deadline) -> None:
        model, began, passes = self._translated(), time.time(), []

        def listen(event: Progress) -> bool:
            if event.stage == "lloyd":
                passes.append((time.time(), event.done == 1))
            return deadline.has_passed

        model.callback = listen
        model.fit(train).callback = None
        metrics = {"train": model.metrics_}
        if valid is not None:
            metrics["valid"] = measure(model, valid)
        self.native_, self._metrics = model, metrics
        self._passes = np.array([(began, False), *passes[: len(model.history_)]], float)
        self._cross_validation: dict[str, Any] = {}

    def _fold_numbers(self, frame: H2OFrame, column: list[str]) -> np.ndarray | None:
        modulo = choice("fold_assignment", self.fold_assignment, _IS_MODULO)
        if column and (self.nfolds or modulo):
            raise InputError("fold_column cannot be combined with nfolds or fold_assignment")
        if not (column or whole_number("nfolds", self.nfolds, 0)):
            return None
        folds = frame._table[column[0]] if column else self.nfolds
        numbers = fold_numbers(folds, frame.nrow, generator(as_seed(self.seed)))
        return np.arange(frame.nrow) % self.nfolds if modulo else numbers

    def _cross_validate(self, whole: Prepared, folds: np.ndarray, deadline: Deadline) -> None:
        """Every fold is in the whole frame's units, so that their sums can be added."""
        models, labels = [], np.zeros(len(folds), np.int32)
        for number in range(folds.max() + 1):
            train, held = (
                Prepared(whole.space, whole.table.iloc[rows], whole.rows[rows])
                for rows in (np.flatnonzero(folds != number), np.flatnonzero(folds == number))
            )
            models.append(model := dataclasses.replace(self, nfolds=0, fold_column=None))
            model._fit(train, held, deadline)
            if self.keep_cross_validation_predictions:
                labels[folds == number] = model.native.predict(held)
        within, total = sum(model.tot_withinss(valid=True) for model in models), self.totss()
        self._metrics["xval"] = Metrics(
            np.empty(0, int), np.empty(0), within, total - within, total
        )
        kept = self._cross_validation
        if self.keep_cross_validation_models:
            kept["models"] = models
        if self.keep_cross_validation_predictions:
            kept["predictions"] = labels, folds
        if self.keep_cross_validation_fold_assignment:
            kept["fold_assignment"] = folds

    def _publish(self, name: str | None, keep: bool = False) -> None:
        super()._publish(name, keep)
        for number, model in enumerate(self._cross_validation.get("models", ()), 1):
            model.model_id = cluster().add(model, f"{self.model_id}_cv_{number}", "", keep=False)

    def _kept(self, what: str) -> Any:
        if what not in getattr(self, "_cross_validation", ()):
            raise InputError(f"train with folds and keep_cross_validation_{what}=True for this")
        return self._cross_validation[what]

    def cross_validation_models(self) -> list[H2OKMeansEstimator]:
        return list(self._kept("models"))

    def cross_validation_fold_assignment(self) -> H2OFrame:
        return H2OFrame({"fold_assignment": self._kept("fold_assignment")})

    def cross_validation_holdout_predictions(self) -> H2OFrame:
        return H2OFrame({"predict": self._kept("predictions")[0]})

    def cross_validation_predictions(self) -> list[H2OFrame]:
        """For each fold, a frame of all rows in which those of other folds are 0."""
        labels, folds = self._kept("predictions")
        return [H2OFrame({"predict": labels * (folds == each)}) for each in np.unique(folds)]

    def _prepared(self, frame: Any) -> Prepared:
        space = self.native._space
        return space.prepare(scored_columns(frame, space.encoding.names, "the frame"))

    def predict(self, test_data: H2OFrame) -> H2OFrame:
        labels = self.native.predict(self._prepared(test_data))
        return H2OFrame.wrapping(pd.DataFrame({"predict": labels}))

    def model_performance(  # type: ignore[override]
        self, test_data: Any = None, train: bool = False, valid: bool = False, xval: bool = False
    ) -> Any:
        model = self.native
        if test_data is not None:
            return H2OClusteringModelMetrics(measure(model, self._prepared(test_data)))
        found = {part: H2OClusteringModelMetrics(each) for part, each in self._metrics.items()}
        return pick(found, train=train, valid=valid, xval=xval)

    def _centers(self, standardized: bool) -> pd.DataFrame:
        encoding = self.native._space.encoding
        centers = pd.DataFrame(self.native.cluster_centers_, columns=encoding.names, copy=True)
        for column in encoding.categorical:
            centers[column.name] = centers[column.name].astype(str)
        for column in encoding.numeric if standardized else ():
            values = column.numbers(centers[column.name], None)
            centers[column.name] = (values - column.mean) / (column.deviation or 1.0)
        return centers

    def centers(self) -> list[list[Any]]:
        return self._centers(False).to_numpy(object).tolist()

    def centers_std(self) -> list[list[Any]]:
        """In z-scores, one list for each cluster."""
        return self._centers(True).to_numpy(object).tolist()

    def scoring_history(self) -> pd.DataFrame:
        steps, (times, starts) = self.native.history_, self._passes.T
        history = {
            "timestamp": pd.to_datetime(times, unit="s"),
            "duration": times - times[0],
            "iterations": np.arange(len(times)),
            "number_of_clusters": np.minimum(starts.cumsum(), self.native.n_clusters_).astype(int),
            "number_of_reassigned_observations": [np.nan, *(step.moved for step in steps)],
            "within_cluster_sum_of_squares": [np.nan, *(step.inertia for step in steps)],
        }
        if not self.native.estimate_k:
            del history["number_of_clusters"]
        return pd.DataFrame(history)

    def summary(self) -> H2OTwoDimTable:
        model, found = self.native, self._metrics["train"]
        row = {
            "number_of_rows": found.size.sum(),
            "number_of_clusters": model.n_clusters_,
            "number_of_categorical_columns": len(model._space.encoding.categorical),
            "number_of_iterations": model.n_iter_,
            "within_cluster_sum_of_squares": found.tot_withinss,
            "total_sum_of_squares": found.totss,
            "between_cluster_sum_of_squares": found.betweenss,
        }
        return H2OTwoDimTable("Model summary", [row])

    def _score(self, name: str, judge: Judge) -> float:
        part = next(part for part in ("xval", "valid", "train") if part in self._metrics)
        model, found = self.native, self._metrics[part]
        if name != "calinski_harabasz":
            return getattr(found, name)
        if judge.rescaled:
            job, table = self._job_and_table
            common = _encoded(job, table, True)[0]
            return index_of_labels(common.rows, common.space, model.labels_)
        height = found.size.sum() or len(model.labels_)
        shape = model.n_clusters_, height, len(model._space.encoding.names)
        return calinski_harabasz(found.tot_withinss, found.totss, *shape)

    def _state(self) -> dict[str, Any]:
        metrics = {part: dataclasses.asdict(each) for part, each in self._metrics.items()}
        return {"native": self.native, "metrics": metrics, "passes": self._passes}

    def _restore(self, state: dict[str, Any]) -> None:
        self._metrics = {part: Metrics(**each) for part, each in state["metrics"].items()}
        self._passes = state["passes"]
        self._loaded(state["native"])
