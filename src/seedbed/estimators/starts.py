"""From the `init` parameter to starting centres."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from seedbed.core.errors import InputError
from seedbed.core.progress import Monitor
from seedbed.core.randomness import Seed, generator
from seedbed.core.threads import Threads
from seedbed.engine.devices import ForGpu
from seedbed.engine.merged.engine import MergedEngine
from seedbed.engine.passes import Engine
from seedbed.estimators.device import chosen_card, rows_for
from seedbed.estimators.inputs import (
    as_weights,
    enough_rows,
    one_of,
    whole_number,
)
from seedbed.estimators.parted import runner_for, shape_of
from seedbed.estimators.space import Space, is_tabular
from seedbed.kmeans.fit import Start
from seedbed.kmeans.seeding import SEEDINGS, choose_centers
from seedbed.kmeans.seeding.request import Request

if TYPE_CHECKING:
    from seedbed.estimators.table_space import TableSpace


def is_user_points(init: Any) -> bool:
    return not isinstance(init, str) and not callable(init)


def plan_start(
    init: Any,
    n_clusters: int,
    n_local_trials: int | None,
    rows: Any,
    space: Space | TableSpace,
    engine: Engine,
    monitor: Monitor,
    held: np.ndarray,
) -> Start:
    """A function from a random stream to working centres, of which `held` are the first."""
    if n_local_trials is not None:
        n_local_trials = whole_number("n_local_trials", n_local_trials)
    if isinstance(init, str):
        seeding = SEEDINGS[one_of("init", init, SEEDINGS)]
        return lambda random: choose_centers(
            seeding, Request(engine, n_clusters, random, n_local_trials, monitor, held)
        )
    wanted = n_clusters - len(held)

    def given(random: np.random.Generator) -> np.ndarray:
        points = init
        if callable(init):
            shown = engine.some_rows(random) if isinstance(engine, MergedEngine) else rows
            shown = shown.given if isinstance(shown, ForGpu) else shown
            points = init(shown, wanted, random_state=np.random.RandomState(random.integers(2**32)))
        centers = space.admit(points, "starting centres", engine.width, from_rows=callable(init))
        if len(centers) != wanted:
            raise InputError(
                f"there are {len(centers)} starting centres, "
                f"but n_clusters={n_clusters} needs {wanted}"
            )
        return np.concatenate((held, centers))

    return given


def warn_of_repeats(distinct: int, n_clusters: int, outcome: str) -> None:
    rows = "1 row differs" if distinct == 1 else f"{distinct} rows differ"
    message = f"only {rows}, too few distinct rows for {n_clusters} clusters, so {outcome}"
    warnings.warn(message, ConvergenceWarning, stacklevel=3)


def initial_centers(
    X: Any,
    n_clusters: int,
    *,
    init: Any = "k-means++",
    n_local_trials: int | None = None,
    sample_weight: Any = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    memory_limit: float | str | None = None,
) -> Any:
    """Choose starting centres for k-means, without running it.

    The parameters are those of `KMeans`. Returns a float64 array of shape (n_clusters, columns),
    in the order chosen: the start that `KMeans` makes from the same seed. A mixed table
    gives a table.
    """
    n_clusters, threads = whole_number("n_clusters", n_clusters), Threads(n_jobs)
    space: Space | TableSpace
    X = runner_for(X, threads, memory_limit) or X
    if is_tabular(X):
        from seedbed.estimators import table_space

        table = table_space.TableSpace.learn(X, as_weights(sample_weight, shape_of(X)[0]), threads)
        space, rows = table.space, table.rows
    else:
        space, rows = Space(), rows_for(X, chosen_card(X, "auto"))
    height, width = shape_of(rows)
    enough_rows(n_clusters, height)
    held = np.empty((0, width))
    engine = space.open(rows, as_weights(sample_weight, height), threads)
    start = plan_start(init, n_clusters, n_local_trials, rows, space, engine, Monitor(), held)
    if not (isinstance(init, str) and init in ("k-means++", "furthest", "k-means||")):
        engine.check()
    centers = start(generator(random_state))
    if isinstance(init, str) and init != "random" and n_clusters > 1:
        repeats = int((centers[1:] == centers[0]).all(axis=1).sum())
        if repeats:
            warn_of_repeats(n_clusters - repeats, n_clusters, "the first centre is repeated")
    return space.to_original(centers)
