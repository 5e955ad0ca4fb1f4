"""The `GridSearch` estimator."""

from __future__ import annotations

import math
import os
import threading
import warnings
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from seedbed.core.errors import InputError
from seedbed.core.progress import Listener, Monitor, Printer
from seedbed.core.randomness import Seed, generator
from seedbed.core.threads import Threads
from seedbed.core.wording import listed
from seedbed.estimators.grid_rows import Fold, as_searchable, divide
from seedbed.estimators.grid_scores import HIGHER_IS_BETTER, SUMS, Judge, Scores, judge_for
from seedbed.estimators.grid_trials import (
    Deadline,
    Grid,
    Settings,
    Trial,
    differ,
    fits_at_once,
    run_trials,
)
from seedbed.estimators.inputs import one_of, whole_number
from seedbed.estimators.parted import in_parts
from seedbed.report.grid import Standings

if TYPE_CHECKING:
    from seedbed.report.page import Report


class GridSearch(BaseEstimator):
    """Fit one of Seedbed's estimators with each combination of settings, and rank the models.

    Parameters
    ----------
    estimator : the model whose other parameters every combination shares.
    grid : a dict from parameter names to lists of values, or a list of such dicts.
    strategy : "cartesian" goes through the combinations in order, and "random" shuffles them.
    max_models : stop when this many have been fitted. Failures do not count.
    max_seconds : start no fit after this long, and cut short those that can be.
    sort_by : a score's name, or `sort_by(model, rows)`, for which higher is better. None picks
        a score that can be compared across this grid.
    folds : a number of folds, or each row's fold label, for cross-validation.
    n_jobs : threads, shared among the fits. The result does not depend on it.
    random_state : for the order, the folds, and an estimator that has no seed of its own.
    verbose, callback : as for `KMeans`. There is one event for each combination.

    Attributes
    ----------
    results_ : a table of settings and scores, best first. Failures come last, with their `error`.
    best_estimator_, best_params_, best_score_ : with folds, the model is fitted to all rows.
    sort_by_ : the column that set the order.
    """

    def __init__(
        self,
        estimator: Any,
        grid: Any,
        *,
        strategy: str = "cartesian",
        max_models: int | None = None,
        max_seconds: float | None = None,
        sort_by: Any = None,
        folds: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        callback: Listener | None = None,
    ) -> None:
        self.estimator = estimator
        self.grid = grid
        self.strategy = strategy
        self.max_models = max_models
        self.max_seconds = max_seconds
        self.sort_by = sort_by
        self.folds = folds
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.callback = callback

    def fit(self, X: Any, validation: Any = None) -> Self:
        """Search. `validation` is rows to score the models on, or a share of `X` to hold out."""
        grid, random, X = Grid(self.grid), generator(self.random_state), as_searchable(X)
        shuffle = one_of("strategy", self.strategy, ("cartesian", "random")) == "random"
        most, deadline = self._limits(grid)
        limited = self.max_models is not None or self.max_seconds is not None
        combinations = grid.walk(random if shuffle else None, limited)
        judge = self._judge(grid, validation is not None or self.folds is not None)
        if (in_parts(X) or in_parts(validation)) and not judge.takes_parts():
            raise InputError(
                "a search on a scan or on Dask is for KMeans, with one standardize, metric and "
                "column_weights; this one needs rows in memory"
            )
        sort_by, reason = self._criterion(judge)
        folds = divide(X, validation, self.folds, random)
        template = self._template(random)
        best = _Best(-1 if sort_by in HIGHER_IS_BETTER else 1)

        def attempt(number: int, settings: Settings) -> Scores:
            found = []
            for fold in folds:
                model = _fitted(template, settings, judge, fold, deadline)
                found.append(scores := judge.measure(model, fold, sort_by))
                if callable(self.sort_by):
                    rows = fold.held if judge.held_out else fold.train
                    scores["score"] = float(self.sort_by(model, rows))
            scores = _over_folds(found)
            if getattr(model, "stop_reason_", "") == "callback":
                scores["cut_short"] = True
            best.offer(scores[sort_by], number, model)
            return scores

        at_once = 1 if in_parts(X) else fits_at_once(X, Threads(template.n_jobs))
        listeners = [each for each in (self.verbose and Printer(), self.callback) if each]
        trials = run_trials(combinations, attempt, at_once, most, deadline, Monitor(*listeners))
        if all(trial.error for trial in trials):
            raise InputError(f"every combination failed; the first said: {trials[0].error}")
        self.results_ = _table(trials, grid, template, judge, sort_by, best.sign)
        self.sort_by_, self.best_score_ = sort_by, float(self.results_[sort_by].iloc[0])
        if math.isnan(self.best_score_):
            message = f"{sort_by} is undefined for every model, so they are in the order tried"
            warnings.warn(message, stacklevel=2)
        self.best_params_ = next(each.settings for each in trials if each.number == best.number)
        self.best_estimator_ = best.model
        if len(folds) > 1:
            self.best_estimator_ = _fitted(template, self.best_params_, judge, Fold(X), None)
        self._facts = grid.names, reason, best.sign < 0, grid.size, len(folds) * judge.held_out
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The best model's labels."""
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    def transform(self, X: Any) -> np.ndarray:
        """The best model's `transform`."""
        check_is_fitted(self)
        return self.best_estimator_.transform(X)

    def summary(self) -> Standings:
        """The ranking as text."""
        check_is_fitted(self)
        return Standings(type(self.estimator).__name__, self.results_, self.sort_by_, *self._facts)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """A matplotlib figure of the scores. `path` saves it as .png, .svg or .pdf."""
        from seedbed.report.grid_figure import grid_figure, save_figure

        figure = grid_figure(self.summary())
        if path is not None:
            save_figure(figure, path)
        return figure

    def report(self, path: str | os.PathLike[str] | None = None) -> Report:
        """The table and the plot, as a page that a notebook shows. `path` saves it as HTML."""
        from seedbed.report.page import Report

        page = Report("grid.html", {"scores": self.plot()}, standings=self.summary())
        if path is not None:
            page.save(path)
        return page

    def _limits(self, grid: Grid) -> tuple[int, Deadline]:
        seconds, most = self.max_seconds, grid.size
        if seconds is not None and not (isinstance(seconds, float | Real) and seconds > 0):
            raise InputError(f"max_seconds must be a number above 0; got {seconds!r}")
        if self.max_models is not None:
            most = min(most, whole_number("max_models", self.max_models))
        return most, Deadline(seconds)

    def _judge(self, grid: Grid, held_out: bool) -> Judge:
        judge_for(self.estimator, (), held_out)
        own = self.estimator.get_params()
        if unknown := [name for name in grid.names if name not in own]:
            raise InputError(
                f"{type(self.estimator).__name__} has no parameter {listed(unknown)}; "
                f"it has {listed(own, 30)}"
            )
        if own.get("checkpoint") is not None:
            raise InputError("a checkpoint belongs to one fit, so a search's estimator takes none")
        varied = [name for name in grid.names if differ(grid.values(name, own[name]))]
        return judge_for(self.estimator, varied, held_out)

    def _criterion(self, judge: Judge) -> tuple[str, str]:
        if self.sort_by is None:
            return judge.criterion()
        if callable(self.sort_by):
            return "score", ""
        name = one_of("sort_by", self.sort_by, (*judge.scores, *judge.costly))
        if caution := judge.caution(name):
            warnings.warn(caution, stacklevel=3)
        return name, ""

    def _template(self, random: np.random.Generator) -> Any:
        """All models get one seed, so that they differ by their settings and not by luck."""
        template = clone(self.estimator)
        if getattr(template, "random_state", 0) is None:
            template.random_state = int(random.integers(2**31))
        if self.n_jobs is not None:
            template.n_jobs = self.n_jobs
        return template


class _Best:
    """Keeps only the best model so far. Of equals, it is the earliest in the search."""

    def __init__(self, sign: int) -> None:
        self.sign, self.number, self._lock = sign, -1, threading.Lock()
        self.model: Any = None
        self._rank: tuple[float, ...] = (math.inf,)

    def offer(self, score: float, number: int, model: Any) -> None:
        rank = (1, 0, number) if math.isnan(score) else (0, self.sign * score, number)
        with self._lock:
            if rank < self._rank:
                self._rank, self.number, self.model = rank, number, model


def _fitted(
    template: Any, settings: Settings, judge: Judge, fold: Fold, deadline: Deadline | None
) -> Any:
    # Values are not copied, so that equal settings find the same encoded rows.
    own = template.get_params(deep=False) | {
        name: value for name, value in settings.items() if "__" not in name
    }
    model = type(template)(
        **{name: clone(v) if isinstance(v, BaseEstimator) else v for name, v in own.items()}
    )
    model.set_params(**{name: value for name, value in settings.items() if "__" in name})
    if isinstance(own.get("random_state"), np.random.Generator | np.random.RandomState):
        model.random_state = clone(model.random_state, safe=False)
    timed = deadline is not None and deadline.at < math.inf and "callback" in own
    if deadline is not None and timed:
        model.callback = deadline.after(own["callback"])
    model.fit(judge.encoded(model, fold)[0])
    if timed:
        model.callback = own["callback"]
    return model


def _over_folds(found: list[Scores]) -> Scores:
    if len(found) == 1:
        return found[0]
    totals = {name: sum(each[name] for each in found) for name in found[0]}
    return {name: total if name in SUMS else total / len(found) for name, total in totals.items()}


def _table(
    trials: list[Trial], grid: Grid, template: Any, judge: Judge, sort_by: str, sign: int
) -> pd.DataFrame:
    own = template.get_params()
    columns: dict[str, Any] = {}
    for name in grid.names:
        cells = np.empty(len(trials), object)
        for place, trial in enumerate(trials):
            cells[place] = trial.settings.get(name, own[name])
        columns[name] = pd.Series(cells, dtype=object)
        if len(set(map(type, cells))) == 1:
            columns[name] = columns[name].infer_objects()
    outcomes = [trial.outcome or {} for trial in trials]
    for name in dict.fromkeys((sort_by, *judge.scores, *judge.costly)):
        if any(name in scores for scores in outcomes):
            columns[name] = [scores.get(name, math.nan) for scores in outcomes]
    if any(cut := ["cut_short" in scores for scores in outcomes]):
        columns["cut_short"] = cut
    columns["seconds"] = [trial.seconds for trial in trials]
    columns["error"] = pd.Series([trial.error for trial in trials], dtype=object)
    order = np.lexsort((sign * np.array(columns[sort_by], float), columns["error"].notna()))
    return pd.DataFrame(columns).iloc[order].reset_index(drop=True)
