"""The `KMeans` estimator."""

from __future__ import annotations

import os
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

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
from seedbed.core.randomness import Seed
from seedbed.core.records import Metrics, Silhouette, Step
from seedbed.core.threads import Threads
from seedbed.engine.devices import ForGpu, like
from seedbed.engine.gathering import is_runner
from seedbed.engine.merged.engine import MergedEngine
from seedbed.engine.passes import Engine
from seedbed.estimators.checkpoints import checkpointed
from seedbed.estimators.device import chosen_card, rows_for, runner_on
from seedbed.estimators.explaining import Explained, remember
from seedbed.estimators.inputs import (
    as_centers,
    as_labels,
    as_weights,
    one_of,
    whole_number,
)
from seedbed.estimators.kmeans_plans import fit_any_k, fit_given_k
from seedbed.estimators.kmeans_state import restore, state_of
from seedbed.estimators.model_file import Saveable
from seedbed.estimators.parted import shape_of
from seedbed.estimators.space import Prepared, Space, is_tabular
from seedbed.estimators.used_columns import fit_on, used_columns
from seedbed.kmeans.lloyd import Run
from seedbed.kmeans.problem import Problem
from seedbed.kmeans.silhouette import silhouette
from seedbed.kmeans.stream import Past, absorb

if TYPE_CHECKING:
    from seedbed.estimators.table_space import TableSpace


class KMeans(
    Explained,
    Saveable,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    ClusterMixin,
    BaseEstimator,
):
    """K-means clustering. Every label is the nearest centre as float64 differences find it.

    Parameters
    ----------
    n_clusters : int
        The number of clusters, or with `estimate_k` the most to consider.
    init : str, array or callable
        "auto", "random", "furthest", "k-means++", "k-means||", "canopy" or "bisecting"; starting
        centres, which keep their order; or `init(X, n_clusters, random_state)`.
    n_local_trials : int or None
        Candidates for each k-means++ step. None is 2 + ln k, and 1 is the textbook algorithm.
    n_init : int or "auto"
        Starts to try. "auto" is 10 for "random" or a callable, and otherwise 1.
    refine : "auto", "off", "quick" or "thorough"
        Local search after Lloyd's iteration. "auto" is "quick" with `init="auto"`, else "off".
    max_iter : int
        The most iterations in one descent.
    tol : float
        Stop when the centres' squared shifts add up to this share of the mean column variance.
        0 runs until no label changes.
    metric : "euclidean" or "cosine"
        Cosine scales rows and centres to length 1. A zero row has no weight, and gets label 0.
    standardize : bool or "auto"
        Divide each column by its sample standard deviation. "auto" is off for all-numeric input.
    column_weights : dict, list or None
        A column of weight w counts as w copies. In a table, 0 leaves a column out, and any other
        weight keeps one that looks like an identifier.
    estimate_k : bool or "split"
        True chooses k from 1 to `n_clusters`; "split" does so by H2O's rule.
    min_size, max_size : int, list of int or None
        Limits on the rows in each cluster. They bind `labels_`, not `predict`.
    fixed_centers : array or None
        Centres that never move. They are the first clusters, and count towards `n_clusters`.
    memory_limit : int, str or None
        Bytes, or a size such as "2GB", for `scan` and for arrays too large to work on whole.
    checkpoint : path or None
        A file that records the fit as it goes. The same call goes on from where a killed one was.
    device : "auto", "cpu" or "cuda"
        "auto" works where the rows are. Results for each row are the kind of array that came in.
    n_jobs : int or None
        Threads; None is all cores. The result does not depend on it.
    random_state : int, generator or None
    verbose : bool
        Print progress to standard error.
    callback : callable or None
        Called with each `Progress` event. Returning True ends the fit early, with a usable model.

    Attributes
    ----------
    cluster_centers_ : in the input's units; a pandas table unless every column is a number in use
    labels_, inertia_, n_iter_, n_clusters_
    stop_reason_ : "converged", "tol", "max_iter", "callback" or "partial_fit"
    history_ : list of `Step`
    metrics_ : `Metrics`
    k_scores_ : list of `KScore`, after a fit with `estimate_k`
    """

    _space: Space | TableSpace
    cluster_centers_: Any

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
        column_weights: Any = None,
        estimate_k: bool | str = False,
        min_size: Any = None,
        max_size: Any = None,
        fixed_centers: Any = None,
        memory_limit: float | str | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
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
        self.column_weights = column_weights
        self.estimate_k = estimate_k
        self.min_size = min_size
        self.max_size = max_size
        self.fixed_centers = fixed_centers
        self.memory_limit = memory_limit
        self.checkpoint = checkpoint
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.callback = callback

    @classmethod
    def from_centers(cls, centers: Any, *, metric: str = "euclidean") -> Self:
        """A model with these centres, in this order, ready to predict without a fit."""
        if is_tabular(centers):
            model = cls(len(centers), init=centers, metric=metric, standardize=False)
            space = model._learn_table(centers, None, are_centers=True).space
            points = space.admit(centers, "centres", space.width)
            model._space, model.cluster_centers_ = space.with_centers(points)
        else:
            points = as_centers(centers, "centres")
            model = cls(len(points), init=points.copy(), metric=metric)
            model._rows(centers, reset=True)
            model._space = Space(model._is_cosine())
            model.cluster_centers_ = model._space.admit(points, "centres", points.shape[1])
        model.n_clusters_, model._past = len(points), Past(np.zeros(len(points)), points.copy())
        return model

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`. A row of weight w counts as w copies; `y` is ignored."""
        standardize = one_of("standardize", self.standardize, ("auto", True, False))
        threads = Threads(self.n_jobs)
        self.__dict__.pop("k_scores_", None)
        given, X = X, self._parted(X, fitting=True)
        if is_tabular(X):
            X = self._learn_table(X, sample_weight)
            rows, space = self._placed(X.rows), X.space
            weights = as_weights(sample_weight, shape_of(rows)[0])
        else:
            rows = self._rows(X, reset=True)
            used = used_columns(self, rows)
            if used is not None:
                fit_on(self, rows, used, sample_weight)
                self._seen = None if is_runner(X) else remember(X, rows.nnz)
                return self
            weights = as_weights(sample_weight, shape_of(rows)[0])
            scaled = standardize not in ("auto", False)
            space = Space.learn(
                rows, weights, threads, self._is_cosine(), scaled, self.column_weights
            )
        engine = space.open(rows, weights, threads)
        if isinstance(engine, MergedEngine) and not (self.min_size is self.max_size is None):
            engine = engine.whole("min_size and max_size need all the rows at once")
        problem, held = self._problem(engine, space)
        with checkpointed(self, problem, rows, weights, space):
            if one_of("estimate_k", self.estimate_k, (False, True, "split")):
                run = fit_any_k(self, problem, space)
            else:
                run = fit_given_k(self, problem, space, rows, held)
        past = Past.of(run)
        if len(held):  # summaries describe a cluster by its rows, not by where it was held
            run.sums.move_to_means(past.means, np.ones(len(past.means), bool))
        self._keep(run, space, past, X, weights, given)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. The first is an ordinary fit; later ones keep the numbering.

        Each centre becomes the mean of all the rows it has been given. `labels_`, `inertia_` and
        `metrics_` describe the latest batch.
        """
        if self.min_size is not None or self.max_size is not None:
            raise InputError("min_size and max_size need all the rows at once; use fit")
        given, X = X, self._parted(X, fitting=not self.__sklearn_is_fitted__())
        if not self.__sklearn_is_fitted__():
            if is_tabular(X):  # a column that is constant so far may vary later
                X = self._learn_table(X, sample_weight, keep_constant=True)
            return self.fit(X, sample_weight=sample_weight)
        if not isinstance(self._space, Space):
            X = self._space.prepare(X, Threads(self.n_jobs))
        engine, centers = self._open(X, sample_weight)
        problem, _ = self._problem(engine, self._space)
        k = len(centers) if self.estimate_k else max(len(centers), self.n_clusters)
        run, past = absorb(problem, centers, self._past, k, self._space.as_stored)
        run.n_iter, run.stop_reason = getattr(self, "n_iter_", 0) + 1, "partial_fit"
        run.history = [Step("partial_fit", run.n_iter, run.sums.inertia, engine.height)]
        self._keep(run, self._space, past, X, as_weights(sample_weight, engine.height), given)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The number of each row's nearest centre; of equally near ones, the lowest."""
        engine, centers = self._open(X)
        return like(X, engine.nearest(centers))

    def transform(self, X: Any) -> np.ndarray:
        """The distance from each row to each centre, in the space that was clustered."""
        engine, centers = self._open(X)
        numbers = engine.runner.sample if isinstance(engine, MergedEngine) else X
        single = str(getattr(numbers, "dtype", None)).endswith("float32")
        return like(X, engine.distances(centers, np.dtype(np.float32 if single else np.float64)))

    def distances(self, X: Any, labels: np.ndarray | None = None) -> np.ndarray:
        """Each row's distance to its nearest centre, or to the one that `labels` names."""
        engine, centers = self._open(X)
        if hasattr(engine, "lengths_to"):  # parts or a GPU, where labels are best left
            named = None if labels is None else as_labels(engine, centers, labels)
            return engine.lengths_to(centers, named)
        return like(X, np.sqrt(engine.squares_to(centers, as_labels(engine, centers, labels))))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of squared distances to the nearest centres."""
        engine, centers = self._open(X, sample_weight)
        if hasattr(engine, "cost"):
            return -engine.cost(centers)
        squares = engine.squares_to(centers, engine.nearest(centers))
        if (
            sample_weight is not None or not self._space.rule.is_mean
        ):  # which gives a zero row no weight
            squares *= engine.weights_of(np.arange(engine.height))
        return -float(squares.sum())

    def evaluate(self, X: Any, sample_weight: Any = None) -> Metrics:
        """What `metrics_` holds for the training rows, for any rows."""
        engine, centers = self._open(X, sample_weight)
        return Run(Problem(engine, self._space.rule), centers).metrics()

    def silhouette(self, X: Any, labels: np.ndarray | None = None) -> Silhouette:
        """How well the rows sit in their clusters, from -1 to 1, on a sample of each cluster."""
        engine, centers = self._open(X)
        return silhouette(engine, as_labels(engine, centers, labels), len(centers))

    def _is_cosine(self) -> bool:
        return one_of("metric", self.metric, ("euclidean", "cosine")) == "cosine"

    def _problem(self, engine: Engine, space: Space | TableSpace) -> tuple[Problem, np.ndarray]:
        """The problem, and the centres that are held."""
        if not (isinstance(self.tol, float | Real) and self.tol >= 0):
            raise InputError(f"tol must be a number, at least 0; got {self.tol!r}")
        listeners: list[Listener] = [Printer()] if self.verbose else []
        if self.callback is not None:
            listeners.append(self.callback)
        held = np.empty((0, engine.width))
        if self.fixed_centers is not None:
            held = space.admit(self.fixed_centers, "fixed centres", engine.width)
        max_iter, monitor = whole_number("max_iter", self.max_iter), Monitor(*listeners)
        return Problem(engine, space.rule, max_iter, float(self.tol), monitor, len(held)), held

    def _keep(
        self,
        run: Run,
        space: Space | TableSpace,
        past: Past,
        X: Any,
        weights: np.ndarray | None,
        given: Any,
    ) -> None:
        self.metrics_ = run.metrics()
        self.labels_ = like(given, run.assignment.labels())
        if isinstance(space, Space):
            self.cluster_centers_ = space.to_original(run.centers)
        else:
            space, self.cluster_centers_ = space.with_centers(run.centers)
            space.count_gaps(X, self.labels_, weights)
            X = X.table
        engine = run.problem.engine
        if is_runner(X):  # which holds memory and scratch files
            X = None if is_runner(given) or isinstance(given, Prepared) else given
        self._space, self._past, self._seen = space, past, remember(X, engine.height * engine.width)
        self.inertia_ = self.metrics_.tot_withinss
        self.n_clusters_, self.n_iter_ = len(run.centers), run.n_iter
        self.stop_reason_, self.history_ = run.stop_reason, run.history

    def _learn_table(self, X: Any, sample_weight: Any, **choices: bool) -> Prepared:
        if not isinstance(X, Prepared):
            from seedbed.estimators.table_space import TableSpace

            weights, threads = as_weights(sample_weight, shape_of(X)[0]), Threads(self.n_jobs)
            settings = self._is_cosine(), self.standardize, self.column_weights
            X = TableSpace.learn(X, weights, threads, *settings, **choices)
        names = X.space.names
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        return X

    def _parted(self, X: Any, fitting: bool = False) -> Any:
        """A runner for rows that are not to be worked on whole, and an array for an embedding."""
        limited = fitting and not (self.min_size is self.max_size is None)  # so it must be whole
        if self.memory_limit is None and (
            type(X) is np.ndarray or (limited and type(X) is np.memmap)
        ):
            return X
        name = getattr(X, "_embedding_name", None)
        if name and not fitting and name in getattr(self._space, "names", ()):
            raise InputError(f"the model left out column {name!r}; scan with ignore=[{name!r}]")
        X = runner_on(X, self.device, Threads(self.n_jobs), self.memory_limit) or X
        as_array = self.column_weights is None if fitting else isinstance(self._space, Space)
        if as_array and is_tabular(X) and not isinstance(X, Prepared):
            from seedbed.estimators.table_parts import embedding_or_table

            return embedding_or_table(X, fitting)
        return X

    def _placed(self, rows: Any) -> Any:
        card = chosen_card(rows, self.device)
        return rows if card is None else rows_for(rows, card)

    def _rows(self, X: Any, reset: bool) -> Any:
        rows = rows_for(X, chosen_card(X, self.device))
        # scikit-learn's check takes longer than predicting a row, so plain arrays go round it.
        if type(X) is np.ndarray and not hasattr(self, "feature_names_in_"):
            if reset:
                self.n_features_in_ = rows.shape[1]
            if self.n_features_in_ == rows.shape[1]:
                return rows
        named = X if hasattr(X, "columns") else rows
        if is_runner(named) or isinstance(named, ForGpu):
            named = np.broadcast_to(0.0, (1, shape_of(named)[1]))
        validate_data(self, named, reset=reset, skip_check_array=True)
        return rows

    def _open(self, X: Any, sample_weight: Any = None) -> tuple[Engine, np.ndarray]:
        if "cluster_centers_" not in self.__dict__:
            check_is_fitted(self)
        space, threads, X = self._space, Threads(self.n_jobs), self._parted(X)
        if isinstance(space, Space):
            rows = self._rows(X, reset=False)
        else:
            rows = self._placed(space.prepare(X, threads).rows)
        engine = space.open(rows, as_weights(sample_weight, shape_of(rows)[0]), threads)
        centers = space.to_working(self.cluster_centers_)
        if centers.shape[1:] != (engine.width,) or not len(centers):
            raise InputError(
                f"cluster_centers_ has shape {centers.shape}, for {engine.width} columns"
            )
        return engine, centers

    _state, _restore = state_of, restore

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
