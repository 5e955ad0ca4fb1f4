"""The `CanopyMixture` estimator."""

import warnings
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.utils.validation import check_is_fitted, validate_data

from seedbed.canopy import mixture
from seedbed.canopy.homes import automatic_homes, make_homes
from seedbed.canopy.mixture import COVARIANCE_TYPES, Expectation, Gaussians
from seedbed.core.errors import InputError
from seedbed.core.randomness import Seed, generator, streams
from seedbed.core.threads import Threads
from seedbed.engine.runners.memory import in_memory
from seedbed.estimators.canopy import fitted_canopy, refuse_parts
from seedbed.estimators.inputs import as_centers, as_rows, enough_rows, one_of, whole_number
from seedbed.estimators.kmeans import KMeans
from seedbed.estimators.model_file import Saveable
from seedbed.tables.kinds import is_table

_SAVED = ("lower_bound_", "lower_bounds_", "log_likelihood_", "converged_", "n_iter_", "labels_")


def _check_columns(table: Any) -> None:
    from seedbed.tables.frames import as_frame

    for name, cells in as_frame(table).items():
        try:
            if cells.dtype.kind in "Mm":
                raise TypeError
            cells.to_numpy(float, na_value=np.nan)
        except TypeError, ValueError:
            raise InputError(
                f"a Gaussian mixture needs numbers, but column {name!r} holds {cells.dtype}; "
                "leave it out, or use KMeans, which takes mixed tables"
            ) from None


class CanopyMixture(Saveable, GaussianMixture):
    """A Gaussian mixture whose EM steps use only the components that can reach a row's canopy.

    A component is left out of a canopy only if, for every row there, another is a million times
    as likely. Methods, and the parameters not listed, are those of scikit-learn's class.

    Parameters
    ----------
    covariance_type : "diag", "spherical", "full" or "tied"
    canopy : Canopy or None
        A copy of it is fitted to the rows. None makes a few canopies for each component.
    init : str or array
        How `KMeans` starts. Its clusters give the first Gaussians.
    means_init : array or None
        Skip k-means, and take the rows nearest to each of these.

    Attributes
    ----------
    lower_bound_ : under the mean log-likelihood before the last step
    log_likelihood_ : the mean log-likelihood of the rows, from a last pass over every component
    n_distances_ : the densities computed, in that pass too
    labels_, canopy_
    """

    init_params, warm_start = "kmeans", False

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "diag",
        canopy: Any = None,
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init: Any = "auto",
        means_init: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.canopy = canopy
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init = init
        self.means_init = means_init
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the mixture to dense numeric rows. `y` is ignored."""
        k = whole_number("n_components", self.n_components)
        kind = one_of("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        max_iter = whole_number("max_iter", self.max_iter)
        for name in ("tol", "reg_covar"):
            if not (isinstance(value := getattr(self, name), Real) and float(value) >= 0):
                raise InputError(f"{name} must be a number, at least 0; got {value!r}")
        rows, store = self._open(X, reset=True)
        store.check()
        enough_rows(k, store.height)
        self.canopy_ = None if self.canopy is None else fitted_canopy(self.canopy, X)
        if self.canopy_ is None:
            homes = automatic_homes(store, min(8 * k, store.height // 64))
        else:
            homes = make_homes(store, self.canopy_.center_indices_, self.canopy_.labels_)
        balls, fits = mixture.balls_of(homes), []
        for random in streams(generator(self.random_state), whole_number("n_init", self.n_init)):
            start = mixture.from_centers(
                store, self._centers(rows, k, random), kind, self.reg_covar
            )
            fits.append(
                mixture.iterate(store, balls, start, kind, self.reg_covar, max_iter, self.tol)
            )
        best = max(fits, key=lambda fit: fit.bounds[-1])
        self._keep(best.gaussians)
        last = self._expect(store, "likelihoods")
        self.lower_bounds_, self.lower_bound_ = best.bounds, best.bounds[-1]
        self.converged_, self.n_iter_ = best.converged, len(best.bounds)
        self.labels_, self.log_likelihood_ = last.labels, float(last.likelihoods.mean())
        self.n_distances_ = int(last.measured + sum(fit.measured for fit in fits))
        if not best.converged:
            message = f"EM did not converge in max_iter={max_iter} steps; raise it, or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        return self.fit(X).labels_

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest component of each row."""
        return self._expect(self._open(X, reset=False)[1], "labels").labels

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each component's responsibility for each row."""
        return self._expect(self._open(X, reset=False)[1], "shares").shares

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-likelihood of each row, over every component."""
        return self._expect(self._open(X, reset=False)[1], "likelihoods").likelihoods

    def _open(self, X: Any, reset: bool) -> tuple[np.ndarray, Any]:
        if not reset:
            check_is_fitted(self)
        refuse_parts(X, self, "it visits them by canopy; pass a sample, or a part at a time")
        if is_table(X):
            _check_columns(X)
        if sparse.issparse(rows := as_rows(X)):
            raise InputError("a Gaussian mixture needs dense rows, but the input is sparse")
        validate_data(
            self, X if hasattr(X, "columns") else rows, reset=reset, skip_check_array=True
        )
        return rows, in_memory(rows, None, Threads(self.n_jobs))

    def _centers(self, rows: np.ndarray, k: int, random: np.random.Generator) -> np.ndarray:
        if self.means_init is None:
            start = KMeans(k, init=self.init, refine="off", n_jobs=self.n_jobs, random_state=random)
            centers = start.fit(rows).cluster_centers_
            return np.resize(centers, (k, rows.shape[1]))  # if there are too few distinct rows
        centers = as_centers(self.means_init, "starting means", rows.shape[1])
        if len(centers) != k:
            raise InputError(f"there are {len(centers)} starting means, but n_components={k}")
        return centers

    def _expect(self, store: Any, wanted: str) -> Expectation:
        found = mixture.expect(store, self._components, mixture.every_row(store.height), wanted)
        if found.labels.min() < 0:
            store.refuse()
        return found

    def _keep(self, gaussians: Gaussians) -> None:
        """Set the attributes in scikit-learn's shapes."""
        self._gaussians, self._components = gaussians, gaussians.components()
        self.weights_, self.means_, covariances = gaussians
        kind, factors = self.covariance_type, self._components.factors
        if kind in ("full", "tied"):
            parts = covariances, factors.mT.copy(), factors.mT @ factors
        else:
            parts = covariances[:, 0], factors[:, 0], factors[:, 0] ** 2
        chosen: Any = {"tied": 0, "spherical": np.s_[:, 0]}.get(kind, ...)
        self.covariances_, self.precisions_cholesky_, self.precisions_ = (
            part[chosen] for part in parts
        )

    def _state(self) -> dict[str, Any]:
        names = (*_SAVED, "n_distances_", "canopy_", "feature_names_in_")
        return {"gaussians": self._gaussians} | {name: getattr(self, name, None) for name in names}

    def _restore(self, state: dict[str, Any]) -> None:
        weights, means, covariances = (np.array(part, float) for part in state["gaussians"])
        count, width = means.shape
        lines = width if self.covariance_type in ("full", "tied") else 1
        if weights.shape != (count,) or covariances.shape != (count, lines, width):
            raise ValueError("its weights, means and covariances disagree")
        self._keep(Gaussians(weights, np.ascontiguousarray(means), covariances))
        self.n_features_in_ = width
        for name in (*_SAVED, "n_distances_", "canopy_"):
            setattr(self, name, state[name])
        if state["feature_names_in_"] is not None:
            self.feature_names_in_ = state["feature_names_in_"]
