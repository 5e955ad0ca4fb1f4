"""What a model file holds of a fitted `KMeans`. docs/model-files.md describes each entry."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from seedbed.core.records import KScore, Metrics, Step
from seedbed.engine.devices import on_host
from seedbed.estimators.parted import is_lazy
from seedbed.estimators.space import Space
from seedbed.kmeans.stream import Past

if TYPE_CHECKING:
    from seedbed.estimators.kmeans import KMeans

#: Attributes that are saved as they are. A model from `from_centers` has few of them.
_PLAIN = ("n_features_in_", "feature_names_in_", "labels_", "inertia_", "n_iter_", "stop_reason_")
_METRICS = ("size", "withinss", "tot_withinss", "betweenss", "totss")


def state_of(model: KMeans) -> dict[str, Any]:
    space, fitted = model._space, vars(model)
    state = {name.rstrip("_"): fitted[name] for name in _PLAIN if name in fitted}
    state |= {"cosine": space.cosine, "weights": model._past.weights, "means": model._past.means}
    if (labels := state.pop("labels", None)) is not None and not is_lazy(labels):
        state["labels"] = np.asarray(on_host(labels))
    if "metrics_" in fitted:
        state["metrics"] = {key: getattr(model.metrics_, key) for key in _METRICS}
        state["history"] = [[s.stage, s.iteration, s.inertia, s.moved] for s in model.history_]
    if "k_scores_" in fitted:
        state["k_scores"] = [[each.k, each.inertia, each.score] for each in model.k_scores_]
    if isinstance(space, Space):
        centers = np.asarray(model.cluster_centers_, np.float64)
        return state | {"centers": centers, "column_factors": space.column_factors}
    return state | {
        "centers": space.to_working(model.cluster_centers_),
        "encoding": space.encoding.to_manifest(),
        "names": space.names,
        "notes": space.notes,
        "units": space.units,
        "standardized": space.standardized,
        "column_weights": space.column_weights,
        "sparse": space.sparse,
        "gap_weights": space.gap_weights,
    }


def restore(model: KMeans, state: dict[str, Any]) -> None:
    centers = state["centers"]
    if centers.dtype != np.float64 or not centers.size or not np.isfinite(centers).all():
        raise ValueError("its centres are not numbers")
    for name in _PLAIN:
        if name[:-1] in state:
            setattr(model, name, state[name[:-1]])
    if "encoding" in state:
        from seedbed.estimators.table_space import TableSpace
        from seedbed.tables.encoding import Encoding

        settings = ("names", "standardized", "column_weights", "cosine", "notes")
        encoding = Encoding.from_manifest(state["encoding"])
        space = TableSpace(encoding, *(state[name] for name in settings))
        space.gap_weights, width = state["gap_weights"], space.width
        space.sparse, space.units = state["sparse"], state.get("units")
        if space.gap_weights.shape not in ((n, len(encoding.columns)) for n in (0, len(centers))):
            raise ValueError("its gaps do not fit its columns")
        model._space, model.cluster_centers_ = space.with_centers(centers)
    else:
        factors, width = state["column_factors"], model.n_features_in_
        if factors is not None and (factors.shape, factors.dtype) != ((width,), np.float64):
            raise ValueError("its column factors do not fit its columns")
        model._space, model.cluster_centers_ = Space(state["cosine"], factors), centers
    model._past, model.n_clusters_ = Past(state["weights"], state["means"]), len(centers)
    shapes = centers.shape, model._past.means.shape, (*model._past.weights.shape, width)
    if set(shapes) != {(len(centers), width)}:
        raise ValueError("its centres do not fit its columns")
    if "metrics" in state:
        model.metrics_ = Metrics(**{key: state["metrics"][key] for key in _METRICS})
        if {model.metrics_.size.shape, model.metrics_.withinss.shape} != {(len(centers),)}:
            raise ValueError("its sizes do not fit its centres")
        if "labels" in state and not 0 <= model.labels_.min() <= model.labels_.max() < len(centers):
            raise ValueError("its labels do not fit its centres")
        model.history_ = [
            Step(stage=stage, iteration=iteration, inertia=inertia, moved=moved)
            for stage, iteration, inertia, moved in state["history"]
        ]
    if "k_scores" in state:
        model.k_scores_ = [KScore(k=k, inertia=sse, score=s) for k, sse, s in state["k_scores"]]
