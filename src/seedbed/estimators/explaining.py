"""`summary` and `report` for `KMeans`. What they need is imported when they are called."""

from __future__ import annotations

import os
import weakref
from typing import TYPE_CHECKING, Any

from sklearn.utils.validation import check_is_fitted

from seedbed.core.errors import InputError
from seedbed.core.records import Metrics
from seedbed.estimators.parted import is_lazy

if TYPE_CHECKING:
    from seedbed.report.page import Report
    from seedbed.report.summary import Summary

#: A model keeps its training rows alive, for its report, only up to this many cells.
_KEPT_CELLS = 4_000_000


def remember(X: Any, cells: int) -> Any:
    """The training rows, uncopied, or a weak reference to them."""
    size = getattr(X, "size", None)  # a method of a tensor, and lazy or NaN in Dask
    if (size if isinstance(size, int) else cells) <= _KEPT_CELLS:
        return X
    return weakref.ref(X) if type(X).__weakrefoffset__ else None


class Explained:
    _seen: Any = None

    def summary(self, validation: Metrics | None = None) -> Summary:
        """Text that names the clusters and says how each column was treated.

        `validation` is what `evaluate` gave for other rows, to be shown beside the fit's own.
        """
        from seedbed.estimators.overview import overview_of
        from seedbed.report.summary import Summary

        return Summary(overview_of(self._with_rows(), validation))

    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        X: Any = None,
        *,
        validation: Metrics | None = None,
        title: str | None = None,
    ) -> Report:
        """An offline HTML page, written to `path` if given. Its `figures` are matplotlib's.

        Typical rows, the map and silhouettes need the training rows. Pass them as `X` if the
        model was loaded, or if they are large and you no longer hold them.
        """
        from seedbed.estimators.overview import examine, overview_of
        from seedbed.report.kmeans import kmeans_report

        overview = overview_of(self._with_rows(), validation)
        seen = self._seen() if isinstance(self._seen, weakref.ref) else self._seen
        rows = examine(self, overview, seen if X is None else X, given=X is not None)
        report = kmeans_report(overview, rows, title)
        if path is not None:
            report.save(path)
        return report

    def _with_rows(self) -> Any:
        check_is_fitted(self)
        if not hasattr(self, "metrics_"):
            raise InputError("this model was made from centres and has no rows to describe yet")
        return self

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return {name: v for name, v in state.items() if name != "_seen" and not is_lazy(v)}
