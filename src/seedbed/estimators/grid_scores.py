"""How a search fits and scores each kind of model, and which score can rank a given grid."""

import math
from collections.abc import Collection
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from seedbed.core.errors import InputError
from seedbed.core.records import Metrics
from seedbed.core.threads import Threads
from seedbed.estimators.grid_rows import Fold
from seedbed.estimators.inputs import as_rows
from seedbed.estimators.space import Space
from seedbed.tables.kinds import is_table

Scores = dict[str, float]

HIGHER_IS_BETTER = {"betweenss", "calinski_harabasz", "silhouette", "log_likelihood", "score"}
#: These are added up over folds. Other scores are averaged.
SUMS = {"tot_withinss", "betweenss", "totss"}
_HIDDEN_SHARE = 0.1
#: Parameters that change how a model is looked for, and not what counts as a good one.
_SEARCH_ONLY = {"init", "n_init", "max_iter", "tol", "random_state", "n_jobs", "verbose"}


class Criterion(NamedTuple):
    name: str
    reason: str = ""


def calinski_harabasz(within: float, total: float, k: int, height: int, width: int) -> float:
    """On a line the error falls as 1 / k^2 with no clusters at all, which is allowed for."""
    if not 1 < k < height or total <= 0:
        return math.nan
    ratio = (total - within) / within if within > 1e-12 * total else math.inf
    return ratio * (height - k) / (k * k - 1 if width == 1 else k - 1)


def index_of_labels(rows: Any, space: Any, labels: np.ndarray) -> float:
    """The Calinski-Harabasz index of any partition. Rows labelled -1 count as one cluster."""
    labels = np.unique(labels, return_inverse=True)[1]
    sizes, height = np.bincount(labels), len(labels)
    members = sparse.csr_array((np.ones(height), (labels, np.arange(height))))
    space = getattr(space, "inner", space)
    sums = members @ rows
    means = space.to_working((sums.toarray() if sparse.issparse(sums) else sums) / sizes[:, None])
    center = sizes @ means / height
    total = space.open(rows, None, Threads(1)).spread(center)
    between = float(sizes @ ((means - center) ** 2).sum(axis=1))
    return calinski_harabasz(total - between, total, len(sizes), height, rows.shape[1])


def yardstick(fold: Fold, standardize: bool | str, held: bool) -> tuple[Any, Any]:
    """The training or held-out rows and their space, whatever the models made of them."""

    def learn() -> tuple[Any, Any]:
        X, threads = fold.held if held else fold.train, Threads()
        if is_table(fold.train):
            from seedbed.estimators.table_space import TableSpace

            table = TableSpace.learn(fold.train, None, threads, False, standardize)
            return (table.space.prepare(X) if held else table).rows, table.space
        space = Space.learn(as_rows(fold.train), None, threads, False, standardize is True)
        return as_rows(X), space

    return fold.once(["yardstick", standardize, held], learn)


class Judge:
    """For models that give only labels. `varied` are the parameters that differ between models."""

    scores: ClassVar[tuple[str, ...]] = ("k", "calinski_harabasz", "noise")
    #: Scores that take long, and are measured only if they decide the order.
    costly: ClassVar[tuple[str, ...]] = ()
    #: Parameters that change the units of the scores in `with_units`.
    rescaling: ClassVar[frozenset[str]] = frozenset()
    with_units: ClassVar[Collection[str]] = ()

    def __init__(self, varied: Collection[str], held_out: bool) -> None:
        self.varied, self.held_out = set(varied), held_out
        self.rescaled = sorted(self.rescaling & self.varied)

    def criterion(self) -> Criterion:
        return Criterion("calinski_harabasz", "it allows for the number of clusters")

    def caution(self, score: str) -> str | None:
        if self.rescaled and score in self.with_units:
            return (
                f"{self.rescaled[0]} varies, so {score} is in different units from model to "
                f"model; {self.criterion().name} can be compared"
            )
        return None

    def takes_parts(self) -> bool:
        """Whether the scores can be had for rows on disk or on Dask."""
        return False

    def encoded(self, model: Any, fold: Fold) -> tuple[Any, Any]:
        """The training and held-out rows as this model reads them soonest."""
        return fold.train, fold.held

    def measure(self, model: Any, fold: Fold, wanted: str) -> Scores:
        labels = model.predict(fold.held) if self.held_out else model.labels_
        scores = {"k": model.labels_.max() + 1, "noise": int((labels < 0).sum())}
        if model.metric_ in ("euclidean", "manhattan", "cosine") and not _is_text(fold.train):
            index = index_of_labels(*yardstick(fold, "auto", self.held_out), labels)
            return scores | {"calinski_harabasz": index}
        if wanted == "calinski_harabasz":
            raise InputError(
                "clusters of text or sets have no score of their own; give sort_by a "
                "function of the model and the rows, such as agreement with known matches"
            )
        return scores


def _is_text(X: Any) -> bool:
    from seedbed.estimators.lens import as_strings

    return not is_table(X) and as_strings(X) is not None


class KMeansJudge(Judge):
    scores = ("k", "tot_withinss", "betweenss", "totss", "calinski_harabasz", "n_iter")
    costly = ("silhouette",)
    rescaling = frozenset(("standardize", "metric", "column_weights"))
    with_units = SUMS

    def criterion(self) -> Criterion:
        if self.rescaled:
            where = "so every model's clusters are measured on the standardised columns"
            return Criterion("calinski_harabasz", f"{self.rescaled[0]} varies, {where}")
        if self.varied & {"n_clusters", "estimate_k"}:
            return Criterion("calinski_harabasz", "k varies, and tot_withinss falls as k grows")
        return Criterion("tot_withinss")

    def takes_parts(self) -> bool:
        return not self.rescaled

    def encoded(self, model: Any, fold: Fold) -> tuple[Any, Any]:
        if not is_table(fold.train) or getattr(model, "canopy", None) is not None:
            return fold.train, fold.held

        def learn() -> tuple[Any, Any]:
            table = model._learn_table(fold.train, None)
            return table, None if fold.held is None else table.space.prepare(fold.held)

        return fold.once([getattr(model, name) for name in sorted(self.rescaling)], learn)

    def measure(self, model: Any, fold: Fold, wanted: str) -> Scores:
        train, held = self.encoded(model, fold)
        found: Metrics = model.evaluate(held) if self.held_out else model.metrics_
        k, width = model.n_clusters_, np.shape(model.cluster_centers_)[1]
        if self.rescaled:
            labels = model.predict(held) if self.held_out else model.labels_
            index = index_of_labels(*yardstick(fold, True, self.held_out), labels)
        else:
            index = calinski_harabasz(found.tot_withinss, found.totss, k, found.size.sum(), width)
        scores = {name: getattr(found, name) for name in SUMS}
        if wanted == "silhouette":
            scores[wanted] = model.silhouette(held if self.held_out else train).mean
        return scores | {"k": k, "calinski_harabasz": index, "n_iter": model.n_iter_}


class MixtureJudge(Judge):
    scores = ("log_likelihood", "bic", "aic", "n_iter")

    def criterion(self) -> Criterion:
        if self.held_out:
            return Criterion("log_likelihood")
        return Criterion("bic", "it allows for the number of parameters")

    def measure(self, model: Any, fold: Fold, wanted: str) -> Scores:
        return {
            "log_likelihood": model.score(fold.held if self.held_out else fold.train),
            "bic": model.bic(fold.train),
            "aic": model.aic(fold.train),
            "n_iter": model.n_iter_,
        }


class GLRMJudge(Judge):
    scores = ("objective", "training_error", "n_iter")
    costly = ("holdout_error",)
    rescaling = frozenset(("scaling", "loss", "multi_loss", "period"))
    with_units = ("objective", "numerr")

    def criterion(self) -> Criterion:
        if changed := sorted(self.varied - _SEARCH_ONLY):
            return Criterion("holdout_error", f"{changed[0]} varies, and changes the objective")
        return Criterion("holdout_error" if self.held_out else "objective")

    def encoded(self, model: Any, fold: Fold) -> tuple[Any, Any]:
        from seedbed.estimators.glrm_cells import Coded, Coder
        from seedbed.estimators.glrm_options import read_losses

        if not is_table(fold.train):
            return fold.train, fold.held
        losses = [model.loss, model.multi_loss, model.period]

        def learn() -> tuple[Any, Any]:
            coder, cells, columns = Coder.learn(fold.train, read_losses(*losses), Threads())
            train = Coded(coder, cells, columns, fold.train)
            if fold.held is None:
                return train, None
            held = coder.plain(fold.held, fold.train.columns)
            return train, Coded(coder, coder.encode(held), columns, held)

        return fold.once(losses, learn)

    def measure(self, model: Any, fold: Fold, wanted: str) -> Scores:
        train, held = self.encoded(model, fold)
        scores = {
            "objective": model.objective_,
            "training_error": model.evaluate(train, embedding=model.embedding_).error,
            "n_iter": model.n_iter_,
        }
        if self.held_out:
            scores["holdout_error"] = model.evaluate(held, hide=_HIDDEN_SHARE).error
        elif wanted == "holdout_error":
            scores[wanted] = model.holdout_error(train, _HIDDEN_SHARE).error
        return scores


_JUDGES = {
    "KMeans": KMeansJudge,
    "GLRM": GLRMJudge,
    "CanopyMixture": MixtureJudge,
    **dict.fromkeys(("Canopy", "CanopyAgglomerative", "CanopyDBSCAN"), Judge),
}


def judge_for(estimator: Any, varied: Collection[str], held_out: bool) -> Judge:
    """Classes are known by name, so that a search imports only the one that it fits."""
    for kind in type(estimator).__mro__:
        if kind.__module__.startswith("seedbed.") and kind.__name__ in _JUDGES:
            if held_out and not hasattr(kind, "predict") and kind.__name__ != "GLRM":
                raise InputError(
                    f"{kind.__name__} cannot place new rows, so it takes no validation set or folds"
                )
            return _JUDGES[kind.__name__](varied, held_out)
    raise InputError(f"GridSearch needs one of Seedbed's estimators, not {estimator!r}")
