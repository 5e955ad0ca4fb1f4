"""The `CanopyKMeans` estimator."""

from typing import Any, Self

import numpy as np

from seedbed.canopy.assignment import CanopyEngine
from seedbed.canopy.homes import make_homes
from seedbed.core.errors import InputError
from seedbed.core.progress import Listener
from seedbed.core.randomness import Seed
from seedbed.engine.passes import Engine
from seedbed.estimators.canopy import fitted_canopy, refuse_parts
from seedbed.estimators.kmeans import KMeans
from seedbed.kmeans.problem import Problem


class CanopyKMeans(KMeans):
    """Lloyd's k-means, measuring each row only against the centres placed in its canopy.

    A row that its canopy leaves in doubt gets a full search. So whatever the canopy, the result is
    that of `KMeans(refine="off")`, whose other parameters, methods and attributes this has.

    Parameters
    ----------
    canopy : Canopy or None
        A copy of it is fitted to the rows. None uses the search of `KMeans`, which is quicker.
    metric : "euclidean" or "cosine"
        Under no other is a mean the best centre. The canopy's own metric can be any.

    Attributes
    ----------
    n_distances_ : the distances to centres that the iterations computed, after seeding
    canopy_ : the fitted copy, or None
    """

    refine, estimate_k, device = "off", False, "cpu"
    min_size = max_size = fixed_centers = memory_limit = checkpoint = None

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        canopy: Any = None,
        init: Any = "auto",
        n_local_trials: int | None = None,
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        metric: str = "euclidean",
        standardize: bool | str = "auto",
        column_weights: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        callback: Listener | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.canopy = canopy
        self.init = init
        self.n_local_trials = n_local_trials
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.standardize = standardize
        self.column_weights = column_weights
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.callback = callback

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`. A row of weight w counts as w copies; `y` is ignored."""
        if not (isinstance(self.metric, str) and self.metric in ("euclidean", "cosine")):
            raise InputError(
                f"metric must be 'euclidean' or 'cosine', under which a mean is a cluster's best "
                f"centre; got {self.metric!r}. CanopyAgglomerative and CanopyDBSCAN take any"
            )
        why = 'it visits them by canopy; KMeans(refine="off") gives the same clusters on parts'
        refuse_parts(X, self, why)
        self.canopy_ = None if self.canopy is None else fitted_canopy(self.canopy, X)
        self._engines: list[CanopyEngine] = []
        try:
            super().fit(X, sample_weight=sample_weight)
            self.n_distances_ = sum(sum(engine.measured) for engine in self._engines)
        finally:
            del self._engines
        return self

    def _problem(self, engine: Engine, space: Any) -> tuple[Problem, np.ndarray]:
        problem, held = super()._problem(engine, space)
        if hasattr(self, "_engines"):
            homes = None
            if self.canopy_ is not None:
                engine.check()
                homes = make_homes(engine, self.canopy_.center_indices_, self.canopy_.labels_)
            self._engines.append(CanopyEngine(engine, homes))
            problem.engine = self._engines[-1]
        return problem, held

    def _parted(self, X: Any, fitting: bool = False) -> Any:
        """Canopies are visited in any order, so a fit reads a mapped array where it is."""
        return X if fitting and isinstance(X, np.memmap) else super()._parted(X, fitting)

    def _state(self) -> dict[str, Any]:
        own = {name: getattr(self, name, None) for name in ("n_distances_", "canopy_")}
        return super()._state() | own

    def _restore(self, state: dict[str, Any]) -> None:
        self.n_distances_, self.canopy_ = state.pop("n_distances_"), state.pop("canopy_")
        super()._restore(state)
