"""The `Canopy` estimator."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClusterMixin, clone
from sklearn.utils.validation import check_is_fitted

from seedbed.canopy.pairs import Pairs
from seedbed.canopy.parted import PartedRows
from seedbed.canopy.rows import Measure
from seedbed.canopy.sweep import Canopies, make_canopies
from seedbed.canopy.thresholds import Thresholds, for_text, for_vectors
from seedbed.core.errors import InputError
from seedbed.core.memory import memory_allowed
from seedbed.core.randomness import Seed, generator
from seedbed.core.threads import Threads
from seedbed.core.wording import counted, number
from seedbed.engine.devices import is_on_gpu, like, on_host
from seedbed.estimators.canopy_parts import (
    Placer,
    collect_placed,
    count_members,
    gather_membership,
    learn_view,
)
from seedbed.estimators.device import chosen_card, rows_for, runner_on
from seedbed.estimators.inputs import one_of
from seedbed.estimators.lens import Lens, positive
from seedbed.estimators.model_file import Saveable
from seedbed.estimators.parted import in_parts
from seedbed.tables.kinds import is_table

_ON_GPU = "auto", "euclidean", "l2", "cosine"
_BY_ROW = ("membership_", "labels_", "distances_")


def note_columns(model: Any, X: Any, lens: Lens) -> None:
    """Set the attributes that scikit-learn expects of the input, and `columns_`."""
    for name in ("n_features_in_", "feature_names_in_"):
        model.__dict__.pop(name, None)
    model.columns_ = lens.columns
    if is_table(X):
        names = list(getattr(X, "column_names", X.columns))
        model.n_features_in_ = len(names)
        if all(isinstance(name, str) for name in names):
            model.feature_names_in_ = np.array(names, object)
    elif lens.width is not None:
        model.n_features_in_ = lens.width


class Canopy(Saveable, ClusterMixin, BaseEstimator):
    """Overlapping canopies under a cheap distance, exactly as the sequential algorithm makes them.

    Each listed row in turn becomes a centre. Rows nearer than `loose` join its canopy, and rows
    nearer than `tight` leave the list. A blank record, or a zero row under cosine or Jaccard,
    matches nothing and gets a canopy of its own, after the others.

    Parameters
    ----------
    loose, tight : float or None
        Whichever is None is chosen from the data.
    metric : str or callable
        "euclidean", "manhattan", "cosine", "jaccard", "text" (cosine of character trigrams), an
        edit distance, or `metric(row, row)`. "auto" is "text" for text, and else "euclidean".
    members : "remaining" or "all"
        Whether only listed rows can join a canopy, or any. The centres are the same.
    shuffle : bool
        Take the rows in the order of `default_rng(random_state).permutation`, or as they come.
    columns : list or None
        The only columns to measure: names in a table, places in an array.
    projection : int, array or None
        Measure along that many principal directions, or after multiplying by this matrix.
    standardize : bool or "auto"
        Divide a table's numbers by their standard deviation. "auto" is off if all are numeric.
    memory_limit : float, str or None
        Bytes that the membership may take while it is built, or that a fit on `scan` may hold.
        None is a third of the machine's.
    device : "auto", "cpu" or "cuda"
        "auto" works where the rows are. A GPU measures Euclidean and cosine distances.
    n_jobs : int or None
        Threads; None is all cores. The result does not depend on it.
    random_state : int, generator or None

    Attributes
    ----------
    center_indices_ : the row at the centre of each canopy
    membership_ : sparse boolean array, rows by canopies
    labels_, distances_ : the nearest centre among each row's canopies, and how far it is
    loose_, tight_, metric_, columns_, n_canopies_
    """

    def __init__(
        self,
        loose: float | None = None,
        tight: float | None = None,
        *,
        metric: Any = "auto",
        members: str = "remaining",
        shuffle: bool = True,
        columns: Any = None,
        projection: Any = None,
        standardize: bool | str = "auto",
        memory_limit: float | str | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.loose = loose
        self.tight = tight
        self.metric = metric
        self.members = members
        self.shuffle = shuffle
        self.columns = columns
        self.projection = projection
        self.standardize = standardize
        self.memory_limit = memory_limit
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Make canopies of an array, a sparse matrix, a table or strings. `y` is ignored.

        Rows from `scan` or on Dask give the same result.
        """
        loose = None if self.loose is None else positive("loose", self.loose)
        tight = None if self.tight is None else positive("tight", self.tight)
        if loose is not None and tight is not None and tight > loose:
            raise InputError(f"tight ({tight:g}) must not be above loose ({loose:g})")
        only_listed = one_of("members", self.members, ("remaining", "all")) == "remaining"
        standardize = one_of("standardize", self.standardize, ("auto", True, False))
        shuffle, random = (
            one_of("shuffle", self.shuffle, (True, False)),
            generator(self.random_state),
        )
        limit, threads = memory_allowed(self.memory_limit), Threads(self.n_jobs)
        choices = self.metric, self.columns, self.projection, standardize

        def plan(lens: Lens, rows: Measure) -> tuple[Thresholds, Any]:
            thresholds = (for_text if lens.by_trigrams else for_vectors)(rows, loose, tight)
            return thresholds, random.permutation(rows.height) if shuffle else None

        if runner := self._runner(X):
            seen, (runner, view) = runner.sample, learn_view(runner, *choices)
            lens, parts = view.lens, PartedRows(runner, view)
            thresholds, order = plan(lens, parts)
            swept = parts.sweep(order, thresholds.tight, only_listed, limit)
            centers, made = swept.items, Canopies(swept.centers, None, *swept[2:])
        else:
            seen, (lens, items) = X, Lens.learn(self._uncopied(X), *choices)
            items = self._placed(X, lens, items)
            thresholds, order = plan(lens, rows := lens.rows(items, threads))
            order = np.arange(rows.height) if order is None else order
            made = make_canopies(rows, order, thresholds, only_listed, limit)
            made = made._replace(labels=like(X, made.labels), distances=like(X, made.distances))
            centers = items[made.centers]
        self._keep(Placer(lens, centers, thresholds, only_listed), made, X if runner else None)
        note_columns(self, seen, lens)
        return self

    def predict(self, X: Any) -> Any:
        """The nearest centre among each row's canopies, or -1 for a row that is in none."""
        return self._place(X, "labels", np.int32)

    def membership(self, X: Any) -> sparse.csr_array:
        """What `membership_` holds for the training rows, for any rows."""
        check_is_fitted(self)
        if runner := self._runner(X):
            return gather_membership(runner, self._placer, memory_allowed(self.memory_limit))
        return self._place(X, "membership", bool)

    def distances(self, X: Any) -> Any:
        """Each row's distance to the centre that `predict` names; infinite if there is none."""
        return self._place(X, "distances", np.float64)

    @cached_property
    def membership_(self) -> sparse.csr_array:
        """After a fit on parts it is made when it is first asked for, by one more pass."""
        members = self.membership(self._training_rows())
        alone = np.flatnonzero(np.bincount(members.indices, minlength=self.n_canopies_) == 0)
        places = self.center_indices_[alone], alone  # blank rows
        return members + sparse.csr_array((np.ones(len(alone), bool), places), members.shape)

    def pairs(self) -> Pairs:
        """Each pair of rows that share a canopy, once: a stream whose `len` is their number."""
        check_is_fitted(self)
        return Pairs(self.membership_, Threads(self.n_jobs))

    def summary(self) -> str:
        """The thresholds and the sizes of the canopies, in a few lines."""
        check_is_fitted(self)
        sizes, height = self._sizes(), len(self.labels_)
        metric = getattr(self.metric_, "__name__", self.metric_)
        loose, tight = (
            f"{number(value, 6)}{' (chosen)' * (given is None)}"
            for value, given in ((self.loose_, self.loose), (self.tight_, self.tight))
        )
        canopies = "1 canopy" if len(sizes) == 1 else f"{len(sizes):,} canopies"
        return (
            f"{canopies} over {counted(height, 'row')}\n"
            f"Distance: {metric}; loose {loose}, tight {tight}\n"
            f"Rows in a canopy: least {sizes.min():,}, median {number(np.median(sizes))}, "
            f"most {sizes.max():,}\n"
            f"Canopies that a row is in: {number(sizes.sum() / height, 3)} on average"
        )

    def _sizes(self) -> np.ndarray:
        if "membership_" in vars(self):
            return np.bincount(self.membership_.indices)
        return count_members(self._runner(self._training_rows()), self._placer).clip(min=1)

    def _runner(self, X: Any) -> Any:
        """An array, even a mapped one, is read where it is, and the limit is the membership's."""
        if not in_parts(X):
            return None
        return runner_on(X, self.device, Threads(self.n_jobs), self.memory_limit)

    def _training_rows(self) -> Any:
        check_is_fitted(self)
        if self._parts is None:
            raise AttributeError(
                "a model that was fitted on parts is saved without its results for each row; "
                "use predict(X), distances(X) or membership(X)"
            )
        return self._parts

    def _place(self, X: Any, field: str, dtype: Any) -> Any:
        check_is_fitted(self)
        placer = self._placer
        if runner := self._runner(X):
            return collect_placed(runner, placer, field, dtype)
        items = self._placed(X, placer.lens, placer.lens.items(self._uncopied(X)))
        most = np.inf if field == "membership" else None
        found = getattr(placer.place(items, Threads(self.n_jobs), most), field)
        return found if field == "membership" else like(X, found)

    def _uncopied(self, X: Any) -> Any:
        """Rows on a GPU stay there, unless the lens has to change them."""
        plain = self.columns is None and self.projection is None and self.metric in _ON_GPU
        return rows_for(X, chosen_card(X, self.device)) if plain and is_on_gpu(X) else on_host(X)

    def _placed(self, X: Any, lens: Lens, items: Any) -> Any:
        card = chosen_card(X, self.device)
        if card is not None and lens.metric in _ON_GPU and lens.form != "text":
            return rows_for(items, card)
        if self.device == "cuda":
            raise InputError('device="cuda" needs numbers, and metric "euclidean" or "cosine"')
        return items

    def _keep(self, placer: Placer, made: Canopies, parts: Any = None) -> None:
        self._placer, self._parts, self.center_indices_ = placer, parts, made.centers
        self.loose_, self.tight_ = placer.thresholds
        for name, value in zip(_BY_ROW, made[1:], strict=True):
            self.__dict__.pop(name, None)
            if value is not None:
                setattr(self, name, value)
        self.metric_, self.columns_ = placer.lens.metric, placer.lens.columns
        self.n_canopies_ = len(made.centers)

    def _state(self) -> dict[str, Any]:
        by_row = (vars(self).get(name) if self._parts is None else None for name in _BY_ROW)
        seen = ("n_features_in_", "feature_names_in_")
        return {
            "lens": self._placer.lens.to_state(),
            "centers": self._placer.centers,
            "thresholds": (self.loose_, self.tight_),
            "only_listed": self._placer.only_listed,
            "canopies": (self.center_indices_, *by_row),
            "seen": {name: getattr(self, name) for name in seen if hasattr(self, name)},
        }

    def _restore(self, state: dict[str, Any]) -> None:
        made, lens = Canopies(*state["canopies"]), Lens.from_state(state["lens"])
        if made.membership is not None:
            if made.membership.shape != (len(made.labels), state["centers"].shape[0]):
                raise ValueError("its centres, labels and membership disagree")
            made.membership.sum_duplicates()
        thresholds = Thresholds(*(positive("a threshold", each) for each in state["thresholds"]))
        self._keep(Placer(lens, state["centers"], thresholds, state["only_listed"]), made)
        for name in ("n_features_in_", "feature_names_in_"):
            if name in state["seen"]:
                setattr(self, name, state["seen"][name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def refuse_parts(X: Any, model: Any, why: str) -> None:
    if in_parts(X):
        raise InputError(f"{type(model).__name__} needs its rows in memory, since {why}")


def fitted_canopy(given: Any, X: Any) -> Canopy:
    """A copy of a second stage's `canopy`, fitted to its rows."""
    if not isinstance(given, Canopy):
        raise InputError(f"canopy must be a Canopy or None; got a {type(given).__name__}")
    return clone(given).fit(on_host(X))
