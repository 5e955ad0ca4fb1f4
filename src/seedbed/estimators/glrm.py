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
from seedbed.engine.gathering import is_runner, sample_of
from seedbed.estimators import glrm_options as options
from seedbed.estimators.glrm_cells import Coded, Coder, Columns
from seedbed.estimators.glrm_results import Errors, errors_of, model_from_state, model_state
from seedbed.estimators.glrm_scorer import PartedScorer, Scorer
from seedbed.estimators.inputs import one_of, whole_number
from seedbed.estimators.model_file import Saveable
from seedbed.estimators.parted import in_parts, runner_for
from seedbed.glrm.blocks import Blocks
from seedbed.glrm.columns import check_domains, measure, usual_values
from seedbed.glrm.descent import Limits
from seedbed.glrm.fit import Fit, Solver
from seedbed.glrm.hiding import Hiding
from seedbed.glrm.model import Model
from seedbed.glrm.prior import Training
from seedbed.glrm.problem import Problem
from seedbed.glrm.starts import Starts
from seedbed.glrm.table import PartedTable, Table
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
    memory_limit : for `scan` and Dask input, as for `KMeans`.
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
        memory_limit: float | str | None = None,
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
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.callback = callback

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a table, in memory, from `scan` or on Dask.

        NaN marks a gap; `y` is ignored.
        """
        X = self._runner(X) or X
        coder, cells, columns = self._read(X)
        self._model, fit = self._solve(coder, cells, columns)
        self._coder, self.embedding_, self.n_rows_ = coder, fit.x, fit.x.shape[0]
        self.history_, self.stop_reason_ = np.array(fit.history), fit.stop_reason
        X = X.rows if isinstance(X, Coded) else sample_of(X)
        if is_table(X):
            from seedbed.tables.frames import as_frame

            self._name_inputs(as_frame(X).columns.tolist())
        else:
            self._name_inputs(coder.names)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return X."""
        x = self.fit(X).embedding_
        return x if in_parts(X) else np.array(x)

    def transform(self, X: Any) -> Any:
        """The best row of X for each row, with Y fixed. Unseen levels count as gaps."""
        if parted := self._parted(X):
            return parted.transform()
        return self._scorer().transform(X)

    def inverse_transform(self, X: Any, *, original_units: bool = True) -> Any:
        """Rows of X as rows of the table: a pandas table if the model was fitted on a table."""
        if parted := self._parted_for_rows(X):
            return parted.inverse_transform(original_units)
        return self._scorer().inverse_transform(X, original_units)

    def impute(self, X: Any, *, shrink: bool = True) -> Any:
        """A copy of the rows with their gaps filled. Every other cell stays as it is.

        With `shrink`, a row is drawn towards the training rows as far as its own cells leave it in
        doubt. Without, the gaps get the values of `inverse_transform(transform(X))`.
        """
        if parted := self._parted_for_rows(X):
            return parted.impute(shrink)
        return self._scorer().impute(X, shrink)

    def evaluate(
        self, X: Any, *, hide: float = 0.0, random_state: Seed = 0, embedding: Any = None
    ) -> Errors:
        """How well the rows are rebuilt or, with `hide`, how well that share of cells is filled.

        Given an `embedding` of the same rows, that is scored in place of `transform(X)`.
        """
        scorer, runner = self._scorer(), self._runner(X)
        hiding = self._hiding(hide, random_state, runner) if hide else None
        if runner:
            sums = PartedScorer(scorer, runner).errors(hiding, embedding)
        else:
            sums = scorer.errors(scorer.cells(X), hiding, embedding)
        return errors_of(self._model, self._coder.names, sums, hiding is not None)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the error on a tenth of the cells, hidden while the rows are embedded."""
        return -self.evaluate(X, hide=_SCORING_SHARE).error

    def holdout_error(self, X: Any, hide: float = 0.1, *, random_state: Seed = 0) -> Errors:
        """The error on a share of cells of a model fitted without them. This one is unchanged."""
        coder, cells, columns = self._read(self._runner(X) or X)
        runner, gaps = cells if is_runner(cells) else None, self._absent_are_gaps
        hiding, threads = self._hiding(hide, random_state, runner), Threads(self.n_jobs)
        if runner:
            shown = runner.mapped(hiding.shown, gaps)
        else:
            shown = hiding.split(Blocks(cells, threads, gaps))[0]
        model = clone(self)._solve(coder, shown, columns)[0]
        scorer = Scorer(coder, model, coder.names, gaps, threads)
        sums = (
            PartedScorer(scorer, runner).errors_on_cells(hiding)
            if runner
            else scorer.errors(cells, hiding)
        )
        return errors_of(model, coder.names, sums, held_out=True)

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

    def _read(self, X: Any) -> tuple[Coder, Any, Columns]:
        losses = options.read_losses(self.loss, self.multi_loss, self.period)
        return Coder.learn(X, losses, Threads(self.n_jobs))

    def _solve(self, coder: Coder, cells: Any, columns: Columns) -> tuple[Model, Fit]:
        gaps, threads = self._absent_are_gaps, Threads(self.n_jobs)
        table: Table = (
            PartedTable(cells, gaps) if is_runner(cells) else Blocks(cells, threads, gaps)
        )
        rank, random = whole_number("n_components", self.n_components), generator(self.random_state)
        on_x = options.read_term("x", self.regularization_x, self.gamma_x)
        on_y = options.read_term("y", self.regularization_y, self.gamma_y)
        moments = measure(table, coder.names)
        if not moments.seen.any():
            raise InputError("every cell of the input is a gap")
        check_domains(table, moments, columns.kinds, columns.kind_of, coder.names)
        problem = options.pose(table, moments, columns, self.scaling, on_x, on_y)
        options.check_rank(rank, problem, table.height)
        size = table.stored if table.is_sparse else table.height * problem.layout.width
        solver = Solver(table, problem, moments, rank, self._limits(problem, size))
        start = options.plan_starts(self.init, Starts(table, problem, rank, random), coder)
        attempts = options.attempts(self.n_init, self.init, problem, size)
        if solver.has_closed_form and isinstance(self.init, str) and self.init in ("auto", "svd"):
            fit = solver.closed_form()
        else:
            fit = solver.best_of(start, attempts)
        usual = usual_values(table, moments, columns.levels)
        training = Training(table, problem, fit, moments.seen.sum())
        y = np.ascontiguousarray(fit.y)
        return Model(problem, y, usual, moments.deviation, moments.high, training), fit

    def _limits(self, problem: Problem, cells: int) -> Limits:
        listeners: list[Listener] = [Printer()] if self.verbose else []
        if self.callback is not None:
            listeners.append(self.callback)
        tol = options.tolerance(self.tol, problem, cells)
        return Limits(whole_number("max_iter", self.max_iter), tol, Monitor(*listeners))

    @property
    def _absent_are_gaps(self) -> bool:
        return one_of("sparse_as", self.sparse_as, ("zeros", "gaps")) == "gaps"

    def _runner(self, X: Any) -> Any:
        return runner_for(X, Threads(self.n_jobs), self.memory_limit)

    def _scorer(self) -> Scorer:
        coder, threads = self._fitted, Threads(self.n_jobs)
        return Scorer(coder, self._model, self._input_names, self._absent_are_gaps, threads)

    def _parted(self, X: Any) -> PartedScorer | None:
        runner = self._runner(X)
        return runner and PartedScorer(self._scorer(), runner)

    def _parted_for_rows(self, X: Any) -> PartedScorer | None:
        """Parts give tables and sparse rows in runs, so an array in hand is not cut for those."""
        in_runs = self._fitted.encoding or sparse.issparse(X)
        return None if in_runs and not in_parts(X) else self._parted(X)

    def _hiding(self, share: Any, random_state: Seed, runner: Any) -> Hiding:
        if not 0 < options.number("hide", share) < 1:
            raise InputError(f"the share of cells to hide must be between 0 and 1; got {share!r}")
        hiding = Hiding(share, generator(random_state))
        if runner and self._absent_are_gaps and sparse.issparse(runner.sample):
            hiding.count_stored(runner)
        return hiding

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
