"""The `KMeans` estimator."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted, validate_data

from seedbed.core.errors import InputError
from seedbed.core.progress import Listener, Monitor, Printer
from seedbed.core.randomness import Seed, generator
from seedbed.core.records import Metrics
from seedbed.core.threads import Threads
from seedbed.engine.passes import Engine
from seedbed.estimators.inputs import (
    as_centers,
    as_rows,
    as_weights,
    enough_rows,
    one_of,
    whole_number,
)
from seedbed.estimators.space import Space
from seedbed.estimators.starts import is_user_points, plan_start, warn_of_repeats
from seedbed.kmeans.finish import finish
from seedbed.kmeans.fit import best_run
from seedbed.kmeans.lloyd import Run
from seedbed.kmeans.problem import Problem


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """K-means clustering with exact labels."""

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "auto",
        n_local_trials: int | None = None,
        n_init: int | str = "auto",
        refine: str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        metric: str = "euclidean",
        standardize: bool | str = "auto",
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        callback: Listener | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_local_trials = n_local_trials
        self.n_init = n_init
        self.refine = refine
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.standardize = standardize
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.callback = callback

    @classmethod
    def from_centers(cls, centers: Any, *, metric: str = "euclidean") -> Self:
        """A model with these centres, in this order, ready to predict without a fit."""
        points = as_centers(centers, "centres")
        model = cls(len(points), init=points.copy(), metric=metric)
        model._rows(centers, reset=True)
        model._space = Space(model._is_cosine())
        model.cluster_centers_ = model._space.admit(points, "centres")
        model.n_clusters_ = len(points)
        return model

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`. A row of weight w counts as w copies; `y` is ignored."""
        rows = self._rows(X, reset=True)
        weights, threads = as_weights(sample_weight, rows.shape[0]), Threads(self.n_jobs)
        k = whole_number("n_clusters", self.n_clusters)
        enough_rows(k, rows.shape[0])
        one_of("device", self.device, ("auto", "cpu"))
        standardize = one_of("standardize", self.standardize, ("auto", True, False))
        space = Space.learn(
            rows, weights, threads, self._is_cosine(), standardize not in ("auto", False)
        )
        engine, held = space.open(rows, weights, threads), np.empty((0, rows.shape[1]))
        problem = self._problem(engine, space)
        start = plan_start(
            self.init, k, self.n_local_trials, rows, space, engine, problem.monitor, held
        )
        run = best_run(problem, start, k, self._restarts(), generator(self.random_state))
        self._keep(finish(run, not is_user_points(self.init), space.as_stored), space)
        if self.n_clusters_ < k:
            warn_of_repeats(self.n_clusters_, k, f"n_clusters_ is {self.n_clusters_}")
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The number of each row's nearest centre; of equally near ones, the lowest."""
        engine, centers = self._open(X)
        return engine.nearest(centers)

    def transform(self, X: Any) -> np.ndarray:
        """The distance from each row to each centre, in the space that was clustered."""
        engine, centers = self._open(X)
        single = getattr(X, "dtype", None) == np.float32
        return engine.distances(centers, np.dtype(np.float32 if single else np.float64))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of squared distances to the nearest centres."""
        return -self.evaluate(X, sample_weight).tot_withinss

    def evaluate(self, X: Any, sample_weight: Any = None) -> Metrics:
        """What `metrics_` holds for the training rows, for any rows."""
        engine, centers = self._open(X, sample_weight)
        run = Run(Problem(engine, self._space.rule), centers)
        return run.problem.metrics(run.assignment, run.sums)

    def _is_cosine(self) -> bool:
        return one_of("metric", self.metric, ("euclidean", "cosine")) == "cosine"

    def _restarts(self) -> int:
        if isinstance(self.n_init, str) and self.n_init == "auto":
            by_luck = callable(self.init) or (isinstance(self.init, str) and self.init == "random")
            return 10 if by_luck else 1
        restarts = whole_number("n_init", self.n_init)
        return 1 if is_user_points(self.init) else restarts

    def _problem(self, engine: Engine, space: Space) -> Problem:
        if not (isinstance(self.tol, float | Real) and self.tol >= 0):
            raise InputError(f"tol must be a number, at least 0; got {self.tol!r}")
        listeners: list[Listener] = [Printer()] if self.verbose else []
        if self.callback is not None:
            listeners.append(self.callback)
        max_iter = whole_number("max_iter", self.max_iter)
        return Problem(engine, space.rule, max_iter, float(self.tol), Monitor(*listeners))

    def _keep(self, run: Run, space: Space) -> None:
        self.metrics_ = run.problem.metrics(run.assignment, run.sums)
        self._space = space
        self.cluster_centers_ = space.to_original(run.centers)
        self.labels_ = run.assignment.labels()
        self.inertia_ = self.metrics_.tot_withinss
        self.n_clusters_, self.n_iter_ = len(run.centers), run.n_iter
        self.stop_reason_, self.history_ = run.stop_reason, run.history

    def _rows(self, X: Any, reset: bool) -> Any:
        rows = as_rows(X)
        # scikit-learn's check takes longer than predicting a row, so plain arrays go round it.
        if type(X) is np.ndarray and not hasattr(self, "feature_names_in_"):
            if reset:
                self.n_features_in_ = rows.shape[1]
            if self.n_features_in_ == rows.shape[1]:
                return rows
        validate_data(
            self, X if hasattr(X, "columns") else rows, reset=reset, skip_check_array=True
        )
        return rows

    def _open(self, X: Any, sample_weight: Any = None) -> tuple[Engine, np.ndarray]:
        if "cluster_centers_" not in self.__dict__:
            check_is_fitted(self)
        rows, space = self._rows(X, reset=False), self._space
        engine = space.open(rows, as_weights(sample_weight, rows.shape[0]), Threads(self.n_jobs))
        centers = space.to_working(self.cluster_centers_)
        if centers.shape[1:] != (engine.width,) or not len(centers):
            raise InputError(
                f"cluster_centers_ has shape {centers.shape}, for {engine.width} columns"
            )
        return engine, centers

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
