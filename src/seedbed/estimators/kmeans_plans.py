"""From the parameters of a `KMeans` to its finished run: starts, restarts, effort and k."""

from __future__ import annotations

import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from seedbed.core.errors import InputError
from seedbed.core.randomness import generator
from seedbed.engine.merged.engine import MergedEngine
from seedbed.estimators.inputs import enough_rows, one_of, whole_number
from seedbed.estimators.space import Space
from seedbed.estimators.starts import is_user_points, plan_start, warn_of_repeats
from seedbed.kmeans.choose_k import estimate_k
from seedbed.kmeans.finish import finish
from seedbed.kmeans.fit import Plan, best_run, relaxed, searched
from seedbed.kmeans.lloyd import Run
from seedbed.kmeans.problem import Problem
from seedbed.kmeans.refine import EFFORTS, Effort
from seedbed.kmeans.sampled import is_worth_sampling, sample_size, start_from_sample
from seedbed.kmeans.seeding.request import Request
from seedbed.kmeans.size_limits import are_alike, as_limits
from seedbed.kmeans.split_rule import grow_by_splitting

if TYPE_CHECKING:
    from seedbed.estimators.kmeans import KMeans
    from seedbed.estimators.table_space import TableSpace


def fit_given_k(
    model: KMeans, problem: Problem, space: Space | TableSpace, rows: Any, held: np.ndarray
) -> Run:
    engine, k = problem.engine, whole_number("n_clusters", model.n_clusters)
    if len(held) > k:
        raise InputError(f"there are {len(held)} fixed centres, but n_clusters={k}")
    enough_rows(k, engine.height)
    limits = as_limits(model.min_size, model.max_size, k, engine.height)
    start = plan_start(
        model.init, k, model.n_local_trials, rows, space, engine, problem.monitor, held
    )
    automatic = isinstance(model.init, str) and model.init == "auto"
    effort = _effort(model, by_default=automatic)
    plan = Plan(k, start, _restarts(model), effort, limits, is_user_points(model.init))
    random = generator(model.random_state)
    if problem.monitor.trail and model.random_state is None:
        random = generator(problem.monitor.once("seed", lambda: int(random.integers(2**63))))
    canonical = not plan.numbered and (limits is None or are_alike(limits))
    if automatic and (isinstance(engine, MergedEngine) or is_worth_sampling(engine, plan)):
        room = engine.sample_room() if isinstance(engine, MergedEngine) else sample_size(k)
        request = Request(engine, k, random, model.n_local_trials, problem.monitor, held)
        thrifty = model.refine == "auto" and isinstance(engine, MergedEngine)
        from_sample = partial(start_from_sample, problem, plan, request, room, thrifty)
        centers = problem.monitor.once("sample", from_sample, random, whole=True)
        plan = Plan(k, lambda _: centers)
    run = finish(searched(problem, plan, random), canonical, space.as_stored)
    if len(run.centers) < k:
        warn_of_repeats(len(run.centers), k, f"n_clusters_ is {len(run.centers)}")
    return run


def fit_any_k(model: KMeans, problem: Problem, space: Space | TableSpace) -> Run:
    for name in ("min_size", "max_size", "fixed_centers"):
        if getattr(model, name) is not None:
            raise InputError(f"estimate_k cannot be combined with {name}")
    limit = whole_number("n_clusters", model.n_clusters)
    if model.estimate_k == "split":
        run, model.k_scores_ = grow_by_splitting(problem, limit)
    else:
        centers, model.k_scores_ = estimate_k(relaxed(problem), limit)
        plan = Plan(len(centers), lambda _: centers, effort=_effort(model, by_default=False))
        run = best_run(problem, plan, generator(0))
    run = finish(run, model.estimate_k != "split", space.as_stored)
    if len(run.centers) == limit > 1:
        message = f"estimate_k chose its upper limit, {limit}; a larger k may fit better"
        warnings.warn(message, stacklevel=3)
    return run


def _effort(model: KMeans, by_default: bool) -> Effort | None:
    refine = one_of("refine", model.refine, ("auto", "off", *EFFORTS))
    return EFFORTS.get("quick" if refine == "auto" and by_default else refine)


def _restarts(model: KMeans) -> int:
    if isinstance(model.n_init, str) and model.n_init == "auto":
        by_luck = callable(model.init) or (isinstance(model.init, str) and model.init == "random")
        return 10 if by_luck else 1
    restarts = whole_number("n_init", model.n_init)
    return 1 if is_user_points(model.init) else restarts
