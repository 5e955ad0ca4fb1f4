"""The `GLRM` estimator."""

import os
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from seedbed.core.errors import InputError
from seedbed.core.progress import Listener, Monitor, Printer
from seedbed.core.randomness import Seed, generator
from seedbed.core.threads import Threads
from seedbed.estimators import glrm_options as options
from seedbed.estimators.glrm_cells import Coded, Coder, Columns, as_numbers, in_own_types
from seedbed.estimators.glrm_results import Errors, errors_of, model_from_state, model_state
from seedbed.estimators.inputs import one_of, whole_number
from seedbed.estimators.model_file import Saveable
from seedbed.glrm.blocks import Blocks
from seedbed.glrm.columns import check_domains, dense_sample, measure, usual_values
from seedbed.glrm.descent import Limits
from seedbed.glrm.fit import Fit, Solver
from seedbed.glrm.model import Model, hide_cells
from seedbed.glrm.prior import Training
from seedbed.glrm.problem import Problem
from seedbed.glrm.starts import Starts
from seedbed.tables.kinds import is_table

_SCORING_SHARE = 0.1


class Decomposition(NamedTuple):
    """The SVD of XY in working units, without centring."""

    singular_values: np.ndarray
    right_vectors: np.ndarray  #: one to a row, over the columns of `components_`


class GLRM(Saveable, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A generalized low rank model: a table of numbers, flags, levels and gaps as a product XY.

    It minimises the losses of the observed cells, plus `gamma_x` times a penalty on each row of X
    and `gamma_y` times one on each column of Y.

    Parameters
    ----------
    n_components : the rank.
    loss : for columns of numbers: "quadratic", "absolute", "huber", "poisson", "periodic",
        "logistic", "hinge" or a `seedbed.glrm.Loss`. A dict gives losses by column name, with "*"
        for the other columns.
    multi_loss : for columns with levels: "categorical" or "ordinal".
    regularization_x, regularization_y : None, "quadratic", "l2", "l1", "non_negative",
        "one_sparse", "unit_one_sparse", "simplex" or a `seedbed.glrm.Regularizer`.
    gamma_x, gamma_y : the penalties' weights. Constraints hold whatever these are.
    scaling : None, "standardize", "normalize", "demean", "descale", or "auto" for whichever suits
        the losses and constraints.
    init : "auto", "svd", "random", "furthest", "k-means++", a starting Y like `components_` or
        `archetypes_`, or a dict with "X", "Y" or both.
    n_init : how many starts to try. "auto" tries several on a small table.
    max_iter, tol : the fit stops when an iteration gains less than `tol` of the objective.
        "auto" is 1e-5 for large tables (1e-4 with a kinked loss), and finer for small ones.
    period : of the periodic loss, in its columns' own units.
    sparse_as : what the absent cells of a sparse matrix are: "zeros" or "gaps".
    n_jobs, random_state, verbose, callback : as for `KMeans`.

    Attributes
    ----------
    components_ : Y, in working units. `component_names_` names its columns.
    embedding_ : X for the training rows. A model file leaves it out.
    archetypes_ : the rows of Y as a table, in the original units and levels.
    losses_ : each column's loss, by name.
    objective_, history_ : the objective at the end, and at the start and after each iteration.
    n_iter_, stop_reason_ : "closed form", "converged", "max_iter" or "callback".
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        loss: Any = "quadratic",
        multi_loss: Any = "categorical",
        regularization_x: Any = None,
        regularization_y: Any = None,
        gamma_x: float = 0.0,
        gamma_y: float = 0.0,
        scaling: str | None = "auto",
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 1000,
        tol: float | str = "auto",
        period: float = 1.0,
        sparse_as: str = "zeros",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        callback: Listener | None = None,
    ) -> None:
        self.n_components = n_components
        self.loss = loss
        self.multi_loss = multi_loss
        self.regularization_x = regularization_x
        self.regularization_y = regularization_y
        self.gamma_x = gamma_x
        self.gamma_y = gamma_y
        self.scaling = scaling
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.period = period
        self.sparse_as = sparse_as
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.callback = callback

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a table. NaN marks a gap; `y` is ignored."""
        coder, blocks, columns = self._read(X)
        self._model, fit = self._solve(coder, blocks, columns)
        self._coder, self.embedding_, self.n_rows_ = coder, fit.x, len(fit.x)
        self.history_, self.stop_reason_ = np.array(fit.history), fit.stop_reason
        X = X.rows if isinstance(X, Coded) else X
        if is_table(X):
            from seedbed.tables.frames import as_frame

            self._name_inputs(as_frame(X).columns.tolist())
        else:
            self._name_inputs(coder.names)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return X."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> np.ndarray:
        """The best row of X for each row, with Y fixed. Unseen levels count as gaps."""
        return self._embed(self._blocks(self._fitted.encode(self._plain(X))))

    def inverse_transform(self, X: Any, *, original_units: bool = True) -> Any:
        """Rows of X as rows of the table: a pandas table if the model was fitted on a table."""
        coder = self._fitted
        return coder.decode(
            self._model.rebuild(self._as_embedding(X), original_units), original_units
        )

    def impute(self, X: Any, *, shrink: bool = True) -> Any:
        """A copy of the rows with their gaps filled. Every other cell stays as it is.

        With `shrink`, a row is drawn towards the training rows as far as its own cells leave it in
        doubt. Without, the gaps get the values of `inverse_transform(transform(X))`.
        """
        coder, rows = self._fitted, self._plain(X)
        blocks = self._blocks(coder.encode(rows))
        x = self._embed(blocks, shrink)
        if coder.encoding is None and not isinstance(rows, np.ndarray):
            if not (blocks.absent_are_gaps or np.isnan(rows.data).any()):
                return rows.copy()
            rows = dense_sample(self._blocks(rows), slice(None))
        filled = coder.fill(rows, self._model.rebuild(x, for_filling=shrink))
        if is_table(X):
            return in_own_types(filled, X)
        return filled.to_numpy() if is_table(filled) else filled

    def evaluate(
        self, X: Any, *, hide: float = 0.0, random_state: Seed = 0, embedding: Any = None
    ) -> Errors:
        """How well the rows are rebuilt or, with `hide`, how well that share of cells is filled.

        Given an `embedding` of the same rows, that is scored in place of `transform(X)`.
        """
        rows = self._blocks(self._fitted.encode(self._plain(X)))
        if embedding is not None:
            x = self._as_embedding(embedding)
            if hide or len(x) != rows.height:
                raise InputError("an embedding needs a row for each row of X, and no hidden cells")
            return self._errors(x, rows)
        if not hide:
            return self._errors(self._embed(rows), rows)
        shown, held = self._hide(rows, hide, random_state)
        return self._errors(self._embed(shown, for_filling=True), held, held_out=True)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the error on a tenth of the cells, hidden while the rows are embedded."""
        return -self.evaluate(X, hide=_SCORING_SHARE).error

    def holdout_error(self, X: Any, hide: float = 0.1, *, random_state: Seed = 0) -> Errors:
        """The error on a share of cells of a model fitted without them. This one is unchanged."""
        twin = clone(self)
        twin._coder, blocks, columns = twin._read(X)
        shown, held = self._hide(blocks, hide, random_state)
        twin._model, _ = twin._solve(twin._coder, shown, columns)
        return twin._errors(twin._model.embed_for_filling(shown), held, held_out=True)

    def svd(self) -> Decomposition:
        check_is_fitted(self)
        return Decomposition(*self._model.svd())

    def summary(self, X: Any = None) -> Any:
        """The model in words and tables. Given rows, or their `Errors`, it has each column's."""
        from seedbed.report.glrm import Summary

        check_is_fitted(self)
        errors = X if X is None or isinstance(X, Errors) else self.evaluate(X)
        return Summary(self, self._model.problem, errors)

    def report(self, path: str | os.PathLike[str] | None = None, X: Any = None) -> Any:
        """The summary with charts, as a page that a notebook shows. `path` saves it as HTML."""
        from seedbed.report.glrm_page import glrm_report

        page = glrm_report(self.summary(X))
        if path is not None:
            page.save(path)
        return page

    @property
    def components_(self) -> np.ndarray:
        check_is_fitted(self)
        return self._model.y.T

    @property
    def component_names_(self) -> list[str]:
        coder, layout, names = self._fitted, self._model.problem.layout, []
        for place, name in enumerate(coder.names):
            domain, labels = layout.kinds[layout.kind_of[place]].domain, coder.labels(place)
            if domain == "ordered levels":
                names += [f"{name}>{label}" for label in labels[:-1]]
            else:
                labels = labels[1:] if domain == "flag" else labels
                names += [f"{name}={label}" for label in labels] or [str(name)]
        return names

    @property
    def archetypes_(self) -> Any:
        import pandas as pd

        return pd.DataFrame(self.inverse_transform(np.eye(self._n_features_out)))

    @property
    def losses_(self) -> dict[Any, str]:
        names, layout = self._fitted.names, self._model.problem.layout
        return {name: layout.kinds[at].name for name, at in zip(names, layout.kind_of, strict=True)}

    @property
    def left_out_(self) -> dict[Any, str]:
        """A table's columns that the model does not use, each with the reason."""
        encoding = self._fitted.encoding
        return dict(encoding.left_out) if encoding else {}

    @property
    def objective_(self) -> float:
        return float(self.history_[-1])

    @property
    def n_iter_(self) -> int:
        return max(len(self.history_) - 1, 1)

    def _read(self, X: Any) -> tuple[Coder, Blocks, Columns]:
        losses = options.read_losses(self.loss, self.multi_loss, self.period)
        coder, cells, columns = Coder.learn(X, losses, Threads(self.n_jobs))
        return coder, self._blocks(cells), columns

    def _solve(self, coder: Coder, blocks: Blocks, columns: Columns) -> tuple[Model, Fit]:
        rank, random = whole_number("n_components", self.n_components), generator(self.random_state)
        on_x = options.read_term("x", self.regularization_x, self.gamma_x)
        on_y = options.read_term("y", self.regularization_y, self.gamma_y)
        moments = measure(blocks, coder.names)
        if not moments.seen.any():
            raise InputError("every cell of the input is a gap")
        check_domains(blocks, moments, columns.kinds, columns.kind_of, coder.names)
        problem = options.pose(blocks, moments, columns, self.scaling, on_x, on_y)
        options.check_rank(rank, problem, blocks.height)
        cells = blocks.stored if blocks.is_sparse else blocks.height * problem.layout.width
        solver = Solver(blocks, problem, moments, rank, self._limits(problem, cells))
        start = options.plan_starts(self.init, Starts(blocks, problem, rank, random), coder)
        attempts = options.attempts(self.n_init, self.init, problem, cells)
        if solver.has_closed_form and isinstance(self.init, str) and self.init in ("auto", "svd"):
            fit = solver.closed_form()
        else:
            fit = solver.best_of(start, attempts)
        usual = usual_values(blocks, moments, columns.levels)
        training = Training(blocks, problem, fit, moments.seen.sum())
        y = np.ascontiguousarray(fit.y)
        return Model(problem, y, usual, moments.deviation, moments.high, training), fit

    def _limits(self, problem: Problem, cells: int) -> Limits:
        listeners: list[Listener] = [Printer()] if self.verbose else []
        if self.callback is not None:
            listeners.append(self.callback)
        tol = options.tolerance(self.tol, problem, cells)
        return Limits(whole_number("max_iter", self.max_iter), tol, Monitor(*listeners))

    def _blocks(self, cells: Any) -> Blocks:
        gaps = one_of("sparse_as", self.sparse_as, ("zeros", "gaps")) == "gaps"
        return Blocks(cells, Threads(self.n_jobs), gaps)

    def _hide(self, blocks: Blocks, share: Any, random_state: Seed) -> tuple[Blocks, Blocks]:
        if not 0 < options.number("hide", share) < 1:
            raise InputError(f"the share of cells to hide must be between 0 and 1; got {share!r}")
        shown, held = hide_cells(blocks, share, generator(random_state))
        return self._blocks(shown), self._blocks(held)

    def _embed(self, blocks: Blocks, for_filling: bool = False) -> np.ndarray:
        layout, names = self._model.problem.layout, self._coder.names
        moments = measure(blocks, names)
        check_domains(blocks, moments, layout.kinds, layout.kind_of, names)
        if for_filling:
            return self._model.embed_for_filling(blocks)
        return self._model.embed(blocks, bool((moments.seen < blocks.height).any()))

    def _errors(self, x: np.ndarray, truth: Blocks, held_out: bool = False) -> Errors:
        measure(truth, self._coder.names)  # refuses infinities
        sums = self._model.errors(x, truth, for_filling=held_out)
        return errors_of(self._model, self._coder.names, sums, held_out)

    def _as_embedding(self, X: Any) -> np.ndarray:
        x, rank = np.ascontiguousarray(as_numbers(X), np.float64), self._n_features_out
        if x.shape[1] != rank or not np.isfinite(x).all():
            raise InputError(
                f"an embedding must have {rank} columns of finite numbers; got shape {x.shape}"
            )
        return x

    def _plain(self, X: Any) -> Any:
        coder = self._fitted
        if sparse.issparse(X) and (coder.encoding or coder.steps):  # these need every cell
            X = dense_sample(self._blocks(as_numbers(X)), slice(None))
        return coder.plain(X, self._input_names)

    def _name_inputs(self, names: Any) -> None:
        self._input_names, self.n_features_in_ = names, len(names)
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        else:
            self.__dict__.pop("feature_names_in_", None)

    def _state(self) -> dict[str, Any]:
        return {
            "model": model_state(self._model),
            "coder": self._coder.state(),
            "input_names": self._input_names if self._coder.encoding else None,
            "history": self.history_,
            "stop_reason": self.stop_reason_,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._coder = Coder.from_state(state["coder"])
        self._model = model_from_state(state["model"], self._coder)
        self._name_inputs(state["input_names"] or self._coder.names)
        self.n_rows_ = self._model.cloud.height
        self.history_, self.stop_reason_ = state["history"], state["stop_reason"]

    @property
    def _fitted(self) -> Coder:
        if "_model" not in vars(self):
            check_is_fitted(self)
        return self._coder

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
