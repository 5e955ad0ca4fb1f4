"""What H2O's two estimators have in common."""

import copy
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from seedbed.core.errors import InputError
from seedbed.core.wording import listed
from seedbed.estimators.grid_rows import Fold
from seedbed.estimators.grid_scores import Judge
from seedbed.estimators.grid_trials import Deadline
from seedbed.estimators.model_file import Saveable
from seedbed.h2o.frame import H2OFrame, table_of
from seedbed.h2o.options import deadline_of, refuse
from seedbed.h2o.session import cluster
from seedbed.h2o.two_dim_table import H2OTwoDimTable
from seedbed.tables.columns import kind_of
from seedbed.tables.names import places_of


def job_of(training_frame: Any, validation_frame: Any) -> Fold:
    """The frames as they are now. Models of one grid share it, and so their encoded rows."""
    table_of(training_frame, "training_frame")
    if validation_frame is not None:
        table_of(validation_frame, "validation_frame")
    return Fold(copy.copy(training_frame), copy.copy(validation_frame))


def is_constant(cells: pd.Series) -> bool:
    return cells.head(100).nunique() < 2 and cells.nunique() < 2


def scored_columns(frame: Any, names: list[str], what: str) -> pd.DataFrame:
    """A frame's columns for a model. As in H2O, one that is absent is all gaps."""
    table = table_of(frame, what)
    places = places_of(names, frame.columns)
    absent = [name for name, place in zip(names, places, strict=True) if place is None]
    if len(absent) == len(names):
        raise InputError(f"{what} has none of the model's columns, {listed(names)}")
    if absent:
        warnings.warn(f"{what} lacks {listed(absent)}, taken as all missing", stacklevel=4)
        table = table.assign(**dict.fromkeys(absent, np.nan))
    return table


@dataclass(eq=False, repr=False, kw_only=True)
class H2OEstimator(Saveable, BaseEstimator):
    model_id: str | None = None
    k: int = 1
    seed: int | None = -1
    ignored_columns: Any = None
    ignore_const_cols: bool = True
    max_runtime_secs: float = 0.0
    score_each_iteration: bool = False
    export_checkpoints_dir: Any = None
    training_frame: Any = None
    validation_frame: Any = None

    _kind: ClassVar[str] = "model"
    _prefix: ClassVar[str]
    #: What `get_grid` can sort by.
    _sort_keys: ClassVar[tuple[str, ...]]
    _fit_only = ("training_frame", "validation_frame")

    def train(
        self,
        x: Any = None,
        y: Any = None,
        training_frame: Any = None,
        *,
        validation_frame: Any = None,
        **settings: Any,
    ) -> Self:
        """Fit to the columns `x`, given by name or place. The default is all of them."""
        job = self._job(y, training_frame, validation_frame, settings)
        named = self.model_id not in (None, getattr(self, "_automatic_id", None))
        self._train(x, job, deadline_of(self.max_runtime_secs))
        self._publish(self.model_id if named else None, keep=named)
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        return self.train(y=y, training_frame=X)

    def _job(self, y: Any, train: Any, valid: Any, settings: dict[str, Any]) -> Fold:
        """Take the arguments of `train`."""
        own = {"ignored_columns", "max_runtime_secs", "model_id", "fold_column"} & vars(self).keys()
        refuse("train", {"y": y} | {n: v for n, v in settings.items() if n not in own})
        self.set_params(**{n: v for n, v in settings.items() if v is not None})
        train = self.training_frame if train is None else train
        return job_of(train, self.validation_frame if valid is None else valid)

    def _train(self, x: Any, job: Fold, deadline: Deadline) -> None:
        raise NotImplementedError

    def _score(self, name: str, judge: Judge) -> float:
        """A score for a grid: on the folds, or else the validation frame, or else the training."""
        raise NotImplementedError

    def summary(self) -> H2OTwoDimTable:
        raise NotImplementedError

    def model_performance(self, test_data: Any = None, **which: bool) -> Any:
        raise NotImplementedError

    def _publish(self, name: str | None, keep: bool = False) -> None:
        self.model_id = cluster().add(self, name, self._prefix, keep)
        self._automatic_id = None if keep else self.model_id
        if self.export_checkpoints_dir:
            self.save_in(self.export_checkpoints_dir, force=True)

    def _features(self, x: Any, job: Fold, *reserved: str) -> pd.DataFrame:
        """The training table, without the columns that H2O would drop."""
        frame = job.train
        if x is not None and self.ignored_columns is not None:
            raise InputError("give x or ignored_columns, not both")
        unused = {*frame.named(self.ignored_columns or []), *reserved}
        wanted = set(frame.columns if x is None else frame.named(x)) - unused
        names = [name for name in frame.columns if name in wanted]

        def select() -> pd.DataFrame:
            table = frame._table[names]
            dropped = [
                name
                for name, cells in table.items()
                if kind_of(cells) == "text" or (self.ignore_const_cols and is_constant(cells))
            ]
            if dropped and len(table):
                warnings.warn(
                    f"dropping text and constant columns: {listed(dropped)}", stacklevel=7
                )
                table = table.drop(columns=dropped)
            if not table.size:
                raise InputError(
                    f"training_frame has no {'usable column' if len(frame) else 'rows'}"
                )
            return table

        return job.once(["features", names, self.ignore_const_cols], select)

    @property
    def native(self) -> Any:
        """The Seedbed model that does the work."""
        if "native_" not in vars(self):
            raise InputError("the model has not been trained; call train first")
        return self.native_

    @property
    def actual_params(self) -> dict[str, Any]:
        return self.get_params(deep=False)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep=False)

    def num_iterations(self) -> int:
        return self.native.n_iter_

    def save_in(self, folder: Any, force: bool = False, filename: str | None = None) -> str:
        self.native  # noqa: B018
        name = filename or str(self.model_id)
        if Path(name).name != name:
            raise InputError(f"{name!r} cannot be the name of a file; give another as filename")
        target = Path(folder).expanduser().absolute() / name
        if target.exists() and not force:
            raise InputError(f"{target} exists; pass force=True to replace it")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write {target}: {error.strerror}") from None
        self.save(target)
        return os.fspath(target)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Frames of training and validation rows are left out of the file."""
        bare = copy.copy(self)
        bare.training_frame = bare.validation_frame = None
        Saveable.save(bare, path)

    def _loaded(self, native: Any) -> None:
        self.native_ = native
        self._automatic_id = cluster().add(self, self.model_id, self._prefix, keep=False)

    def show(self) -> None:
        print(self)

    def __repr__(self) -> str:
        if "native_" not in vars(self):
            return f"{type(self).__name__}, not yet trained"
        parts = (f"{type(self).__name__} {self.model_id}", self.summary(), self.model_performance())
        return "\n\n".join(map(str, parts))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self)}


def points_table(points: Any) -> pd.DataFrame:
    """Starting values, which a model file gives back as a pandas table."""
    return (points if isinstance(points, H2OFrame) else H2OFrame(points))._table


def pick(found: dict[str, Any], **wanted: bool) -> Any:
    """H2O's rule for `train=`, `valid=` and `xval=`: one value, or a dict if several are set."""
    names = [name for name, is_wanted in wanted.items() if is_wanted] or ["train"]
    for name in names:
        if name not in found:
            needed = "a validation_frame" if name == "valid" else "nfolds or a fold_column"
            raise InputError(f"{name}=True needs a model that was trained with {needed}")
    return found[names[0]] if len(names) == 1 else {name: found[name] for name in names}
