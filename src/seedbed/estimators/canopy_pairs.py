"""The second stages that work on pairs of rows: `CanopyAgglomerative` and `CanopyDBSCAN`."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from seedbed.canopy import linkage
from seedbed.canopy.density import dbscan
from seedbed.canopy.merging import Merges, select, stack
from seedbed.canopy.records import FEWEST_STRANGERS, HIGHEST_CUT, choose_cut, is_past_valley
from seedbed.canopy.rows import only
from seedbed.canopy.thresholds import for_vectors
from seedbed.core.errors import InputError
from seedbed.core.memory import memory_allowed
from seedbed.estimators.inputs import as_weights, enough_rows, one_of, whole_number
from seedbed.estimators.lens import positive
from seedbed.estimators.pair_stage import Stage


class _PairStage(ClusterMixin, BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class CanopyAgglomerative(_PairStage):
    """Agglomerative clustering that measures only nearby pairs, each once.

    Parameters
    ----------
    n_clusters : int or None
    distance_threshold : float or None
        Clusters at this distance or more are not merged. With neither, it is chosen from the data.
    linkage : "average", "complete" or "single"
    metric : str or callable
        The expensive distance: any of `Canopy`'s, or "record", which compares text both whole
        and field by field, and is what "auto" means for text.
    canopy : Canopy, sparse array or None
        A copy of it is fitted to the rows; a sparse array is a membership made elsewhere. With
        None, the result under Euclidean, Manhattan, cosine, Jaccard or "text" is exact.
    columns : list or None
        The only columns for the expensive distance. The canopy has its own.
    memory_limit : float or None
        Bytes that the pairs may take. None is a third of the machine's.
    n_jobs : int or None

    Attributes
    ----------
    labels_ : numbered in the order of each cluster's first row
    linkage_matrix_ : in SciPy's form; merges that were not worked out have an infinite height
    n_distances_ : the expensive distances computed
    n_clusters_, distance_threshold_, metric_, columns_, canopy_
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        distance_threshold: float | None = None,
        linkage: str = "average",
        metric: Any = "auto",
        canopy: Any = None,
        columns: Any = None,
        memory_limit: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.distance_threshold = distance_threshold
        self.linkage = linkage
        self.metric = metric
        self.canopy = canopy
        self.columns = columns
        self.memory_limit = memory_limit
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sources: Any = None) -> Self:
        """Cluster the rows. Two with the same value in `sources` never share a cluster."""
        one_of("linkage", self.linkage, ("average", "complete", "single"))
        if self.n_clusters is not None and self.distance_threshold is not None:
            raise InputError("give n_clusters or distance_threshold, not both")
        count = None if self.n_clusters is None else whole_number("n_clusters", self.n_clusters)
        cut = self.distance_threshold
        cut = None if cut is None else positive("distance_threshold", cut)
        stage = Stage(self, X, sources is not None, bounded=cut is not None and cut < np.inf)
        height, limit = stage.height, memory_allowed(self.memory_limit)
        enough_rows(count or 1, height)
        sources = self._source_numbers(sources, height)
        reach = np.inf if cut is None else cut
        if stage.by_trigrams and not count and (cut is None or self.metric_ == "record"):
            reach = max(stage.text_reach(HIGHEST_CUT), (cut or 0.0) + 0.05)
        elif not count and cut is None:
            reach = cut = for_vectors(stage.measure, None, None).loose
        weights = np.bincount(stage.places).astype(float)
        plan = linkage.Plan(self.linkage, reach, count or 1, weights, sources, limit)
        merges, reach = _merges(stage, plan, seeks_cut=not (count or cut))
        if count:
            made = min(height - count, len(merges.heights))
        else:
            cut = cut or choose_cut(merges.heights, height, reach, cautious=sources is None)
            made = int(np.searchsorted(merges.heights, cut))
        self._tree, self._made = merges, made
        self.labels_ = linkage.labels_after(height, select(merges, np.arange(made)))
        self.linkage_matrix_ = linkage.linkage_matrix(height, merges)
        self.n_clusters_, self.distance_threshold_ = height - made, cut
        self.n_distances_ = int(stage.measure.measured)
        if count and self.n_clusters_ > count:
            warnings.warn(
                f"the pairs that canopies cover leave {self.n_clusters_} clusters, and cannot get "
                f"down to n_clusters={count}; a looser canopy covers more",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def borderline(self, count: int = 10) -> pd.DataFrame:
        """The merges nearest to the cut: a row from each side, their distance, and the outcome."""
        check_is_fitted(self)
        merges, count = self._tree, whole_number("count", count, least=0)
        cut = self.distance_threshold_ or merges.heights[: self._made].max(initial=0.0)
        places = np.sort(np.argsort(np.abs(merges.heights - cut), kind="stable")[:count])
        left, right, distance = select(merges, places)
        cells = {"left": left, "right": right, "distance": distance, "merged": places < self._made}
        return pd.DataFrame(cells)

    def _source_numbers(self, sources: Any, height: int) -> np.ndarray | None:
        if sources is None:
            return None
        if self.linkage == "single":
            raise InputError("sources needs average or complete linkage")
        values = np.asarray(sources, object)
        if values.shape != (height,):
            raise InputError(f"sources has shape {values.shape}, but there are {height} rows")
        return pd.factorize(values)[0]


def _merges(stage: Stage, plan: linkage.Plan, seeks_cut: bool) -> tuple[Merges, float]:
    """The merges by height, starting with those of identical rows, and the height reached."""
    reached = plan.height
    if stage.searched is not None:
        merges = linkage.in_stages(stage.searched, plan)
    else:
        if stage.pairs is not None and plan.linkage != "single":
            plan.afford(len(stage.pairs))
        by_count = stage.pairs is None and plan.height == np.inf
        covered = stage.covered(stage.text_reach(1.0) if by_count else plan.height)
        if seeks_cut and len(stage.distinct) > FEWEST_STRANGERS:
            merges, reached = linkage.until_enough(
                stage.measure,
                covered,
                plan,
                lambda heights, height: is_past_valley(heights, len(stage.distinct), height),
            )
        else:
            merges = linkage.within_canopies(stage.measure, covered, plan)
    distinct, firsts = stage.distinct, stage.distinct[stage.places]
    copies = np.flatnonzero(firsts != np.arange(stage.height)).astype(np.int32)
    others = Merges(distinct[merges.left], distinct[merges.right], merges.heights)
    return stack(Merges(firsts[copies], copies, np.zeros(len(copies))), others), reached


class CanopyDBSCAN(_PairStage):
    """DBSCAN that measures only nearby pairs, each once, and never stores the neighbourhoods.

    Parameters
    ----------
    eps : float
        Rows at this distance or less are neighbours.
    min_samples : int
        The neighbours, itself included, that make a row core.
    metric, canopy, columns, n_jobs
        As in `CanopyAgglomerative`.

    Attributes
    ----------
    labels_ : -1 for noise
    core_sample_indices_
    n_distances_ : the expensive distances computed
    metric_, columns_, canopy_
    """

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: Any = "auto",
        canopy: Any = None,
        columns: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.canopy = canopy
        self.columns = columns
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows. A row of weight w counts as w neighbours; `y` is ignored."""
        eps, enough = positive("eps", self.eps), whole_number("min_samples", self.min_samples)
        stage = Stage(self, X, bounded=eps < np.inf)
        weights = np.bincount(stage.places, as_weights(sample_weight, stage.height)).astype(float)
        if stage.searched is not None:
            close = stage.searched.close_pairs(np.nextafter(eps, np.inf))
        elif stage.letters is not None:
            close = stage.covered(np.nextafter(eps, np.inf))
        else:
            # A record's distance is at least half that of its joined text.
            close = (only(hits, hits.distances <= eps) for hits in stage.covered(2.001 * eps))
        labels, core = dbscan(close, weights, float(enough))
        self.labels_ = labels[stage.places]
        self.core_sample_indices_ = np.flatnonzero(core[stage.places])
        self.n_distances_ = int(stage.measure.measured)
        return self
