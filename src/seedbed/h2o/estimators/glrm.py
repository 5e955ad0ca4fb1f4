"""`H2OGeneralizedLowRankEstimator`, on `seedbed.GLRM`."""

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.core.wording import listed
from seedbed.estimators.glrm import GLRM
from seedbed.estimators.glrm_cells import Coded, Coder
from seedbed.estimators.glrm_options import read_losses
from seedbed.estimators.glrm_results import Errors
from seedbed.estimators.grid_rows import Fold
from seedbed.estimators.grid_scores import Judge
from seedbed.estimators.grid_trials import Deadline
from seedbed.estimators.inputs import whole_number
from seedbed.glrm.problem import Layout
from seedbed.glrm.regularizers import REGULARIZERS
from seedbed.h2o.estimators.base import (
    H2OEstimator,
    is_constant,
    pick,
    points_table,
    scored_columns,
)
from seedbed.h2o.frame import H2OFrame
from seedbed.h2o.options import as_seed, choice, refuse
from seedbed.h2o.session import cluster
from seedbed.h2o.two_dim_table import H2OTwoDimTable
from seedbed.tables.columns import kind_of


def _spelt(*names: str) -> dict[str, str]:
    return {name.title().replace("_", ""): name for name in names}


_FOR_NUMBERS = _spelt("quadratic", "absolute", "huber", "poisson", "periodic", "logistic", "hinge")
_FOR_LEVELS = _spelt("categorical", "ordinal")
_REGULARIZERS = _spelt(*REGULARIZERS)
_TRANSFORMS = _spelt("none", "standardize", "normalize", "demean", "descale")
_INITS = {"PlusPlus": "k-means++", "SVD": "svd", **_spelt("furthest", "random", "user")}
#: H2O's defaults for the settings of its own solver, which Seedbed's does not have.
_SOLVER = {"init_step_size": 1.0, "min_step_size": 1e-4}
_MAX_UPDATES = 2000


@dataclass
class H2ODimReductionModelMetrics:
    numerr: float
    caterr: int
    numcnt: int
    catcnt: int

    def num_err(self) -> float:
        return self.numerr

    def cat_err(self) -> int:
        return self.caterr

    def __getitem__(self, name: str) -> float:
        return vars(self)[name]


def _h2o_order(layout: Layout) -> np.ndarray:
    """The columns of Y with those of levels first, the column with most levels leading."""
    widths = np.diff(layout.edges)
    return np.argsort(-widths[layout.sources], kind="stable")


@dataclass(eq=False, repr=False, kw_only=True)
class H2OGeneralizedLowRankEstimator(H2OEstimator):
    """A generalized low rank model with H2O's parameters, defaults and accessors."""

    transform: str = "None"
    loss: str = "Quadratic"
    multi_loss: str = "Categorical"
    loss_by_col: Any = None
    loss_by_col_idx: Any = None
    period: int = 1
    regularization_x: str | None = "None"
    regularization_y: str | None = "None"
    gamma_x: float = 0.0
    gamma_y: float = 0.0
    max_iterations: int = 1000
    max_updates: int = _MAX_UPDATES
    init_step_size: float = 1.0
    min_step_size: float = 1e-4
    init: str = "PlusPlus"
    svd_method: str = "Randomized"
    user_x: Any = None
    user_y: Any = None
    expand_user_y: bool = True
    impute_original: bool = False
    recover_svd: bool = False
    representation_name: str | None = None
    loading_name: str | None = None

    _prefix = "GLRM_model"
    _sort_keys = ("objective", "numerr", "caterr", "holdout_error")

    def _translated(self) -> GLRM:
        changed = {n: 1 for n, default in _SOLVER.items() if getattr(self, n) != default}
        refuse("GLRM, whose solver chooses its own steps,", changed)
        choice("svd_method, since Seedbed chooses its own,", self.svd_method, {"Randomized": None})
        iterations = whole_number("max_iterations", self.max_iterations)
        if whole_number("max_updates", self.max_updates) != _MAX_UPDATES:
            iterations = min(iterations, (self.max_updates + 1) // 2)
        init = choice("init", self.init, _INITS)
        if (init == "user") == (self.user_x is None and self.user_y is None):
            raise InputError("init='User' needs user_x or user_y, and they need it")
        return GLRM(
            whole_number("k", self.k),
            multi_loss=choice("multi_loss", self.multi_loss, _FOR_LEVELS),
            regularization_x=choice("regularization_x", self.regularization_x, _REGULARIZERS),
            regularization_y=choice("regularization_y", self.regularization_y, _REGULARIZERS),
            gamma_x=self.gamma_x,
            gamma_y=self.gamma_y,
            scaling=choice("transform", self.transform, _TRANSFORMS),
            init=init,
            n_init=1,
            max_iter=iterations,
            period=self.period,
            n_jobs=cluster().n_jobs,
            random_state=as_seed(self.seed),
        )

    def _losses(self, frame: H2OFrame, table: pd.DataFrame) -> dict[Any, str]:
        """Naming every column keeps those that Seedbed would take for identifiers."""
        for_numbers = choice("loss", self.loss, _FOR_NUMBERS)
        for_levels = choice("multi_loss", self.multi_loss, _FOR_LEVELS)
        is_flag = for_numbers in ("logistic", "hinge")
        losses = {
            name: for_levels
            if kind_of(cells) == "category" and not (is_flag and cells.nunique() == 2)
            else for_numbers
            for name, cells in table.items()
        }
        given, places = self.loss_by_col or [], self.loss_by_col_idx
        names = frame.named(places) if places is not None else frame.columns if given else []
        if len(given) != len(names):
            raise InputError(f"loss_by_col has {len(given)} entries, for {len(names)} columns")
        for name, loss in zip(names, given, strict=True):
            loss = choice("loss_by_col", loss, _FOR_NUMBERS | _FOR_LEVELS)
            if name in losses:
                losses[name] = loss
        return losses

    def _start(self, coded: Coded) -> dict[str, Any]:
        start: dict[str, Any] = {}
        if self.user_x is not None:
            start["X"] = points_table(self.user_x).to_numpy()
        if self.user_y is not None:
            points, names = points_table(self.user_y), list(coded.coder.names)
            # Without scaling, since H2O takes Y as it is.
            layout = Layout(*coded.columns, np.zeros(len(names)), np.ones(len(names)), 1.0)
            width = len(names) if self.expand_user_y else layout.width
            unnamed = all(re.fullmatch(r"C?\d+", name) for name in points.columns)
            if points.shape[1] != width:
                raise InputError(f"user_y has {points.shape[1]} columns, but needs {width}")
            if self.expand_user_y:
                points = points.set_axis(names, axis=1) if unnamed else points
                cells = coded.coder.encode(points)
                start["Y"] = np.where(
                    layout.levels[layout.sources], layout.expand(cells), cells[:, layout.sources]
                )
            else:
                start["Y"] = points.to_numpy()[:, np.argsort(_h2o_order(layout))]
        return start

    def _train(self, x: Any, job: Fold, deadline: Deadline) -> None:
        model, table = self._translated(), self._features(x, job)
        if constant := [name for name, cells in table.items() if is_constant(cells)]:
            raise InputError(
                f"Seedbed's GLRM cannot keep the constant columns {listed(constant)}; "
                "leave ignore_const_cols on"
            )
        model.loss = self._losses(job.train, table)

        def learn() -> Coded:
            losses = read_losses(model.loss, model.multi_loss, model.period)
            return Coded(*Coder.learn(table, losses, Threads(model.n_jobs), literal=True), table)

        coded = job.once(["coded", model.loss, model.period], learn)
        if model.init == "user":
            model.init = self._start(coded)
        model.callback = deadline.after(None)
        model.fit(coded).callback = None
        self.native_, self._coded, self._held = model, coded, job.held
        self._trained_on = job.train._table
        self._metrics = {"train": self._measured(model.evaluate(coded, embedding=model.embedding_))}
        if job.held is not None:
            self._metrics["valid"] = self.model_performance(job.held)
        layout = model._model.problem.layout
        working = ((coded.cells - layout.shift) * layout.factor)[:, layout.levels == 0]
        self._squares = float(np.nansum(working**2))
        self._keep_x(model.embedding_)

    def _keep_x(self, x: np.ndarray) -> None:
        self._x, self._x_frame = x, self._as_frame(x, self.representation_name or self.loading_name)

    @staticmethod
    def _as_frame(x: np.ndarray, name: str | None = None) -> H2OFrame:
        names = [f"Arch{place + 1}" for place in range(x.shape[1])]
        return H2OFrame.wrapping(pd.DataFrame(x, columns=names, copy=True), name)

    def _measured(self, errors: Errors) -> H2ODimReductionModelMetrics:
        numerr = errors.numerr
        if self.impute_original:
            numbers = (each for each in errors.by_column.values() if not each.has_levels)
            numerr = sum(each.cells * each.error**2 for each in numbers if each.cells)
        return H2ODimReductionModelMetrics(numerr, errors.caterr, errors.numcnt, errors.catcnt)

    def _columns_of(self, frame: Any) -> pd.DataFrame:
        return scored_columns(frame, list(self.native.losses_), "the frame")

    def _embedded(self, frame: Any) -> np.ndarray:
        table = self._columns_of(frame)
        is_training = table is getattr(self, "_trained_on", None)
        return self._x if is_training else self.native.transform(table)

    def transform_frame(self, frame: H2OFrame) -> H2OFrame:
        return self._as_frame(self._embedded(frame))

    def reconstruct(self, test_data: H2OFrame, reverse_transform: bool = False) -> H2OFrame:
        x = self._embedded(test_data)
        rebuilt = self.native.inverse_transform(x, original_units=reverse_transform)
        return H2OFrame.wrapping(rebuilt.add_prefix("reconstr_"))

    def predict(self, test_data: H2OFrame) -> H2OFrame:
        return self.reconstruct(test_data, self.impute_original)

    def proj_archetypes(self, test_data: H2OFrame, reverse_transform: bool = False) -> H2OFrame:
        self._columns_of(test_data)
        alone = np.eye(len(self.native.components_))
        rows = self.native.inverse_transform(alone, original_units=reverse_transform)
        return H2OFrame.wrapping(rows)

    def archetypes(self) -> list[list[float]]:
        return self.native.components_[:, _h2o_order(self.native._model.problem.layout)].tolist()

    def objective(self) -> float:
        return self.native.objective_

    def final_step(self) -> float:
        raise InputError("Seedbed's GLRM has no single step size; see native.stop_reason_")

    def scoring_history(self) -> pd.DataFrame:
        history = self.native.history_
        return pd.DataFrame({"iterations": np.arange(len(history)), "objective": history})

    def model_performance(  # type: ignore[override]
        self, test_data: Any = None, train: bool = False, valid: bool = False
    ) -> Any:
        model = self.native
        if test_data is None:
            return pick(self._metrics, train=train, valid=valid)
        table = self._columns_of(test_data)
        is_training = table is getattr(self, "_trained_on", None)
        return self._metrics["train"] if is_training else self._measured(model.evaluate(table))

    def summary(self) -> H2OTwoDimTable:
        row = {"number_of_iterations": self.num_iterations()}
        return H2OTwoDimTable("Model summary", [row | {"final_objective_value": self.objective()}])

    def _importance(self) -> H2OTwoDimTable:
        squares = self.native.svd().singular_values ** 2
        shares = squares / max(self._squares, squares.sum())
        rows = np.array([np.sqrt(squares / (len(self._x) - 1)), shares, shares.cumsum()])
        names = ["Standard deviation", "Proportion of Variance", "Cumulative Proportion"]
        axes = {f"pc{place + 1}": cells for place, cells in enumerate(rows.T)}
        return H2OTwoDimTable("Importance of components", {"": names} | axes)

    def varimp(self, use_pandas: bool = False) -> Any:
        table = self._importance()
        return table.as_data_frame() if use_pandas else table.cell_values

    @property
    def _model_json(self) -> dict[str, Any]:
        """H2O's scripts read here what has no accessor."""
        model = self.native
        order = _h2o_order(model._model.problem.layout)
        names = [model.component_names_[place].replace("=", ".", 1) for place in order]
        y = dict(zip(names, np.array(self.archetypes()).T, strict=True))
        output = {
            "objective": self.objective(),
            "iterations": self.num_iterations(),
            "representation_name": self._x_frame.frame_id,
            "archetypes": H2OTwoDimTable("Archetypes", {"": self._x_frame.columns} | y),
            "importance": self._importance(),
        }
        if self.recover_svd:
            values, vectors = model.svd()
            columns = {f"vec{place + 1}": row[order] for place, row in enumerate(vectors)}
            output["singular_vals"] = values.tolist()
            output["eigenvectors"] = H2OTwoDimTable("Eigenvectors", {"": names} | columns)
        return {"output": output}

    def _score(self, name: str, judge: Judge) -> float:
        if name == "objective":
            return self.objective()
        if name != "holdout_error":
            return self._metrics.get("valid", self._metrics["train"])[name]
        if self._held is None:
            return self.native.holdout_error(self._coded).error
        return -self.native.score(self._columns_of(self._held))

    def _state(self) -> dict[str, Any]:
        metrics = {part: dataclasses.asdict(each) for part, each in self._metrics.items()}
        return {"native": self.native, "metrics": metrics, "x": self._x, "squares": self._squares}

    def _restore(self, state: dict[str, Any]) -> None:
        kind, self._squares = H2ODimReductionModelMetrics, state["squares"]
        self._metrics = {part: kind(**each) for part, each in state["metrics"].items()}
        self._loaded(state["native"])
        self._keep_x(state["x"])
