"""`H2OGridSearch`, on the walk and the criteria of `seedbed.GridSearch`."""

import copy
import dataclasses
import itertools
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.progress import Monitor
from seedbed.core.randomness import generator
from seedbed.core.threads import Threads
from seedbed.core.wording import listed
from seedbed.estimators.grid_scores import HIGHER_IS_BETTER, Judge, judge_for
from seedbed.estimators.grid_trials import (
    Grid,
    Settings,
    Trial,
    differ,
    fits_at_once,
    identity,
    run_trials,
)
from seedbed.estimators.inputs import whole_number
from seedbed.h2o.estimators.base import H2OEstimator
from seedbed.h2o.options import as_seed, choice, deadline_of, refuse
from seedbed.h2o.session import cluster
from seedbed.h2o.two_dim_table import H2OTwoDimTable

#: The search criteria that each strategy takes.
_STRATEGIES = {
    "Cartesian": (),
    "RandomDiscrete": ("max_models", "max_runtime_secs", "seed"),
    "Sequential": ("max_models", "max_runtime_secs"),
}
#: H2O's defaults for early stopping, at which it is off.
_NO_EARLY_STOP = {"stopping_rounds": 0, "stopping_metric": "AUTO", "stopping_tolerance": 1e-3}


class H2OGridSearch:
    """Train a model for each combination of `hyper_params`. The best comes first."""

    _kind = "grid"

    def __init__(
        self,
        model: Any,
        hyper_params: Mapping[str, Any],
        grid_id: str | None = None,
        search_criteria: Mapping[str, Any] | None = None,
        *,
        parallelism: int = 1,
        **lacking: Any,
    ) -> None:
        refuse("H2OGridSearch", lacking)
        self.model = model() if isinstance(model, type) else model
        if not isinstance(self.model, H2OEstimator):
            raise InputError(f"model must be an H2O estimator or its class; got {model!r}")
        self.hyper_params = {
            name: list(values)
            if isinstance(values, list | tuple | range | np.ndarray)
            else [values]
            for name, values in hyper_params.items()
        }
        self.grid_id, self.search_criteria = grid_id, dict(search_criteria or {})
        self.parallelism = whole_number("parallelism", parallelism, 0)
        self._trials: list[Trial] = []
        self._ranking: tuple[str, bool, list[tuple[Trial, float]]] | None = None
        self._strategy()

    def _strategy(self) -> str:
        criteria = self.search_criteria
        name = choice(
            "strategy", criteria.get("strategy", "Cartesian"), {s: s for s in _STRATEGIES}
        )
        extra = criteria.keys() - {"strategy", *_STRATEGIES[name]}
        refuse(
            f"{name} search", {n: 1 for n in sorted(extra) if criteria[n] != _NO_EARLY_STOP.get(n)}
        )
        return name

    def _combinations(self) -> tuple[Iterator[Settings], int]:
        strategy, criteria, lists = self._strategy(), self.search_criteria, self.hyper_params
        if strategy != "Sequential":
            grid = Grid(lists)
        elif len(set(map(len, lists.values()))) > 1:
            raise InputError("a Sequential search needs lists of one length")
        else:
            rows = zip(*lists.values(), strict=True)
            grid = Grid([{n: [v] for n, v in zip(lists, row, strict=True)} for row in rows])
        most = whole_number("max_models", criteria.get("max_models") or 0, 0)
        random = generator(as_seed(criteria.get("seed"))) if strategy == "RandomDiscrete" else None
        limited = bool(most or criteria.get("max_runtime_secs"))
        return grid.walk(random, limited), most or grid.size

    def _template(self, settings: dict[str, Any]) -> H2OEstimator:
        own, defaults = self.model.get_params(), type(self.model)().get_params()
        refuse(
            type(self.model).__name__,
            {n: 1 for n in (*settings, *self.hyper_params) if n not in own},
        )
        template = dataclasses.replace(self.model, **settings)
        given = template.get_params()
        if twice := [n for n in self.hyper_params if differ([given[n], defaults[n]])]:
            raise InputError(f"{listed(twice)} is set on the model and also in hyper_params")
        return template

    def train(
        self,
        x: Any = None,
        y: Any = None,
        training_frame: Any = None,
        *,
        validation_frame: Any = None,
        **params: Any,
    ) -> Self:
        """`params` go to every model. Under a `grid_id` in use, its models are kept."""
        template = self._template({n: v for n, v in params.items() if v is not None})
        job = template._job(y, training_frame, validation_frame, {})
        combinations, most = self._combinations()
        deadline = deadline_of(self.search_criteria.get("max_runtime_secs"))
        source = type(template), identity(x), job.train._table, job.held and job.held._table
        built = self._earlier(source)
        seed = as_seed(self.search_criteria.get("seed"))

        def model_for(settings: Settings) -> H2OEstimator:
            return dataclasses.replace(template, **settings)

        def key(settings: Settings) -> Any:
            return identity(model_for(settings).get_params() | {"model_id": None})

        def attempt(number: int, settings: Settings) -> H2OEstimator:
            model = model_for(settings)
            if seed is not None and as_seed(model.seed) is None:
                model.seed = seed + len(built) + number
            own = deadline_of(model.max_runtime_secs)
            model._train(x, job, min(own, deadline, key=lambda each: each.at))
            return model

        at_once = fits_at_once(job.train, Threads(cluster().n_jobs))
        at_once = min(at_once, self.parallelism or at_once)
        fresh = (settings for settings in combinations if key(settings) not in built)
        if "max_models" in self.search_criteria:
            most = max(0, most - len(built))
        trials = run_trials(fresh, attempt, at_once, most, deadline, Monitor())
        if not built and all(trial.error for trial in trials):
            raise InputError(f"every combination failed; the first said: {trials[0].error}")
        named = self.grid_id not in (None, getattr(self, "_automatic_id", None))
        self.grid_id = cluster().add(self, self.grid_id, f"Grid_{template._prefix}", named)
        self._automatic_id = None if named else self.grid_id
        for trial in trials:
            if trial.error:
                warnings.warn(f"{trial.settings} failed: {trial.error}", stacklevel=2)
            else:
                built[key(trial.settings)] = trial
                trial.outcome._publish(f"{self.grid_id}_model_{len(built)}")
        self._trials = [*built.values(), *(trial for trial in trials if trial.error)]
        self._built, self._source, self._ranking = built, source, None
        return self

    def _earlier(self, source: tuple[Any, ...]) -> dict[Any, Trial]:
        """The models that are already in the grid of this name, by their parameters."""
        earlier = cluster().known.get(self.grid_id or "")
        if not isinstance(earlier, H2OGridSearch):
            return {}
        tables = zip(earlier._source[2:], source[2:], strict=True)
        same = all(old is new or (old is not None and old.equals(new)) for old, new in tables)
        if not same or earlier._source[:2] != source[:2]:
            raise InputError(
                f"grid {self.grid_id!r} has another kind of model, or other frames or columns, "
                "so the scores could not be compared; choose another grid_id"
            )
        return dict(earlier._built)

    def _fitted(self) -> list[Trial]:
        if not self._trials:
            raise InputError("the grid has not been trained; call train first")
        return [trial for trial in self._trials if not trial.error]

    def _judge(self) -> Judge:
        natives = [trial.outcome.native for trial in self._fitted()]
        settings = [native.get_params() for native in natives]
        varied = [name for name in settings[0] if differ([each[name] for each in settings])]
        return judge_for(natives[0], varied, self._source[3] is not None)

    def _ranked(
        self, sort_by: str | None, decreasing: bool | None
    ) -> tuple[str, bool, list[tuple[Trial, float]]]:
        judge, trials = self._judge(), self._fitted()
        if sort_by is None:
            name = judge.criterion().name
            decreasing = name in HIGHER_IS_BETTER if decreasing is None else decreasing
        else:
            name = choice("sort_by", sort_by, {key: key for key in self.model._sort_keys})
            if caution := judge.caution(name):
                warnings.warn(caution, stacklevel=3)
        scores = np.array([trial.outcome._score(name, judge) for trial in trials], float)
        order = np.argsort(-scores if decreasing else scores, kind="stable")
        return name, bool(decreasing), [(trials[place], scores[place]) for place in order]

    def _standing(self) -> tuple[str, bool, list[tuple[Trial, float]]]:
        self._ranking = self._ranking or self._ranked(None, None)
        return self._ranking

    def get_grid(self, sort_by: str | None = None, decreasing: bool | None = None) -> Self:
        """A sorted copy: by the folds' scores, or else the validation or training frame's."""
        ordered = copy.copy(self)
        ordered._ranking = self._ranked(sort_by, decreasing)
        return ordered

    @property
    def models(self) -> list[Any]:
        return [trial.outcome for trial, _ in self._standing()[2]]

    @property
    def model_ids(self) -> list[str]:
        return [model.model_id for model in self.models]

    @property
    def hyper_names(self) -> list[str]:
        return list(dict.fromkeys(itertools.chain(*(each.settings for each in self._fitted()))))

    @property
    def failed_params(self) -> list[Settings]:
        return [trial.settings for trial in self._trials if trial.error]

    @property
    def failure_details(self) -> list[str]:
        return [trial.error for trial in self._trials if trial.error]

    def __len__(self) -> int:
        return sum(not trial.error for trial in self._trials)

    def __getitem__(self, place: Any) -> Any:
        return self.models[place]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.models)

    def get_hyperparams_dict(self, id: int | str, display: bool = True) -> Settings:
        """Of the model at this place, or with this id."""
        if isinstance(id, str) and id not in self.model_ids:
            raise InputError(f"the grid has no model {id!r}")
        model = self[self.model_ids.index(id) if isinstance(id, str) else id]
        if display:
            print(f"Hyperparameters: [{', '.join(self.hyper_names)}]")
        return {name: getattr(model, name) for name in self.hyper_names}

    def get_hyperparams(self, id: int | str, display: bool = True) -> list[Any]:
        return list(self.get_hyperparams_dict(id, display).values())

    def sorted_metric_table(self, use_pandas: bool = True) -> Any:
        name, decreasing, ranked = self._standing()
        cells = {each: [getattr(model, each) for model in self] for each in self.hyper_names}
        cells |= {"model_ids": self.model_ids, name: [score for _, score in ranked]}
        way = "decreasing" if decreasing else "increasing"
        table = H2OTwoDimTable(f"Hyper-parameter search summary: ordered by {way} {name}", cells)
        return table.as_data_frame() if use_pandas else table

    def summary(self) -> H2OTwoDimTable:
        rows = [model.summary().as_data_frame().to_dict("records")[0] for model in self]
        pairs = zip(self.model_ids, rows, strict=True)
        return H2OTwoDimTable("Grid summary", [{"model_id": name} | row for name, row in pairs])

    def show(self) -> None:
        print(self)

    def __repr__(self) -> str:
        if not self._trials:
            return f"H2OGridSearch over {listed(self.hyper_params)}, not yet trained"
        failures = (f"failed: {t.settings}: {t.error}" for t in self._trials if t.error)
        return "\n".join([str(self.sorted_metric_table(use_pandas=False)), *failures])
