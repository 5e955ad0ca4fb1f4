"""How the user's input becomes rows under a distance: numbers, a mixed table, or text."""

import dataclasses
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from seedbed.canopy.custom import EDIT_DISTANCES, CustomRows, edit_rows
from seedbed.canopy.dense import dense_rows
from seedbed.canopy.fields import (
    as_strings,
    cells_as_text,
    holds_records,
    joined_fields,
    telling_columns,
)
from seedbed.canopy.rows import Rows
from seedbed.canopy.sparse import sparse_rows
from seedbed.canopy.text import Vocabulary
from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.engine.devices import ForGpu, on_host
from seedbed.engine.gathering import is_runner, mapped_rows, sample_of
from seedbed.engine.runners.memory import in_memory
from seedbed.estimators.inputs import as_centers, as_rows, one_of
from seedbed.kernels.canopy.hits import COSINE, EUCLIDEAN, JACCARD, MANHATTAN
from seedbed.tables.kinds import is_table

KINDS = {"euclidean": EUCLIDEAN, "manhattan": MANHATTAN, "cosine": COSINE, "jaccard": JACCARD}
METRICS = ("auto", *KINDS, "text", *EDIT_DISTANCES)
_SYNONYMS = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
_PROJECTION_ROWS = 4096


def positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) > 0:
        raise InputError(f"{name} must be a number above 0; got {value!r}")
    return float(value)


@dataclasses.dataclass
class Lens:
    """*Items* are what the metric reads: a matrix, an array of strings, or the user's objects."""

    metric: Any
    #: "numbers", "table" (encoded), "text" or "objects" (for a function).
    form: str
    #: Names in a table, or places in an array. None is all of them.
    columns: list[Any] | None = None
    width: int | None = None
    encoding: Any = None
    standardize: bool = False
    projection: np.ndarray | None = None
    vocabulary: Vocabulary | None = None

    @classmethod
    def learn(
        cls,
        X: Any,
        metric: Any,
        columns: Any = None,
        projection: Any = None,
        standardize: bool | str = "auto",
    ) -> tuple[Self, Any]:
        """The lens, and the items of `X`."""
        lens, X = cls.asked(metric, columns), on_host(X)
        items = lens.learn_table(X, standardize) if is_table(X) else lens._learn_other(X)
        if not items.shape[0]:
            raise InputError("the input has no rows")
        lens.settle_metric(projection)
        if projection is not None:
            lens.learn_projection(projection, items)
            items = lens._projected(items)
        return lens, items

    @classmethod
    def asked(cls, metric: Any, columns: Any) -> Self:
        if not callable(metric):
            metric = _SYNONYMS.get(metric, metric) if isinstance(metric, str) else metric
            one_of("metric", metric, METRICS)
        if columns is not None:
            columns = [columns] if isinstance(columns, str | Integral) else list(columns)
            if not columns:
                raise InputError("columns is empty; name at least one, or leave it as None")
        return cls(metric, "numbers", columns)

    def settle_metric(self, projection: Any) -> None:
        """Once the form is known."""
        if self.form == "text" and self.metric in ("euclidean", "manhattan"):
            raise InputError(f"metric={self.metric!r} needs numbers, but the input is text")
        if self.form != "text" and self.metric in ("text", *EDIT_DISTANCES):
            raise InputError(f"metric={self.metric!r} needs text, but the input is numbers")
        if projection is not None and self.form in ("text", "objects"):
            raise InputError("a projection needs numbers or a mixed table")
        if self.metric == "auto":
            self.metric = "text" if self.form == "text" else "euclidean"

    @property
    def by_trigrams(self) -> bool:
        return self.form == "text" and self.metric in ("text", *KINDS)

    @staticmethod
    def projection_step(height: int) -> int:
        return max(1, height // _PROJECTION_ROWS)

    def learn_projection(self, given: Any, matrix: Any) -> None:
        self.projection = _projection(given, matrix)

    def _learn_other(self, X: Any) -> Any:
        if (texts := as_strings(X)) is not None:
            if self.columns is not None:
                raise InputError("columns needs a table or a 2-D array, but the input is strings")
            self.form = "text"
            return texts
        if callable(self.metric) and not _is_matrix(X):
            self.form = "objects"
        return self.items(X)

    def learn_table(self, X: Any, standardize: bool | str) -> Any:
        """Returns the items, unless `X` is a runner."""
        from seedbed.tables.encoding import Encoding

        frame, parted = self.frame(sample_of(X)), is_runner(X)
        if not frame.shape[1] or not (parted or len(frame)):
            raise InputError(f"the table has no {'columns' if parted or len(frame) else 'rows'}")
        chosen, names, table = (
            self.columns is not None,
            frame.columns.tolist(),
            X if parted else frame,
        )
        numeric, self.columns = all(dtype.kind in "fiub" for dtype in frame.dtypes), names
        on_text = self.metric in ("text", *EDIT_DISTANCES)
        if callable(self.metric):
            self.form = "numbers" if numeric else "objects"
        elif on_text or (
            self.metric in ("auto", "cosine", "jaccard") and holds_records(table, names)
        ):
            self.form, self.columns = "text", names if chosen else telling_columns(table, names)
        else:
            wishes: Any = {"keep": names if chosen else (), "keep_constant": numeric}
            self.standardize = not numeric if standardize == "auto" else bool(standardize)
            if parted:
                others = [name for name in X.sample.columns if name not in names]
                learnt, _ = Encoding.learn_parts(self.counted_parts(X), ignore=others, **wishes)
                as_asked = sorted(learnt.columns, key=lambda column: names.index(column.name))
                self.encoding = Encoding(as_asked, learnt.left_out)
            else:
                self.encoding, encoded = Encoding.learn(self._counted(frame), **wishes)
            self.form, self.columns = "table", self.encoding.names
            return None if parted else self.encoded_items(encoded)
        return None if parted else self.items(frame)

    def frame(self, X: Any) -> Any:
        from seedbed.tables.frames import as_frame
        from seedbed.tables.names import find_columns

        frame = as_frame(X)
        if self.columns is None:
            return frame
        return frame.iloc[:, find_columns(self.columns, frame.columns.tolist())]

    def _counted(self, frame: Any) -> Any:
        """Where zero has a meaning, False is 0 and not a level. Under Jaccard so is a gap."""
        if self.metric in ("auto", "euclidean"):
            return frame
        frame = frame.astype({name: float for name, of in frame.dtypes.items() if of.kind == "b"})
        if self.metric != "jaccard":
            return frame
        return frame.fillna({name: 0 for name, of in frame.dtypes.items() if of.kind in "fiu"})

    def counted_parts(self, runner: Any) -> Any:
        has_flags = any(dtype.kind == "b" for dtype in runner.sample.dtypes)
        changes = self.metric == "jaccard" or (
            has_flags and self.metric not in ("auto", "euclidean")
        )
        return mapped_rows(runner, self._counted) if changes else runner

    def encoded_items(self, encoded: Any, height: int | None = None) -> Any:
        """`height` is that of the whole table, if these rows are a part of it."""
        from seedbed.tables.matrix import OneHot

        center = self.standardize and self.metric not in ("cosine", "jaccard")
        one_hot = OneHot(self.encoding, self.standardize, center=center)
        is_sparse = one_hot.is_sparse(height or len(encoded.codes))
        return self._projected(
            one_hot.matrix(encoded, is_sparse, unseen_column=bool(self.encoding.categorical))
        )

    def _projected(self, matrix: Any) -> Any:
        if self.projection is None:
            return matrix
        in_memory(matrix).check()
        # Row by row, so that a row's place among others cannot change its last bits.
        if sparse.issparse(matrix):
            return np.asarray(matrix @ self.projection)
        return np.einsum("ij,kj->ik", np.ascontiguousarray(matrix), self.projection.T.copy())

    def fields(self, X: Any) -> list[np.ndarray]:
        """The text of each column that is used."""
        if is_table(X):
            return [cells_as_text(cells) for _, cells in self.frame(X).items()]
        if (texts := as_strings(X)) is not None:
            return [texts]
        if np.ndim(X) == 1 and len(X) and np.all(pd.isna(X)):
            return [np.full(len(X), "", object)]
        raise InputError("the model was fitted to text, but the input holds none")

    def items(self, X: Any) -> Any:
        if self.form == "text":
            return joined_fields(self.fields(X))
        if self.form == "objects":
            objects = self.frame(X).to_dict("records") if is_table(X) else X
            return np.fromiter(objects, object)
        if self.form == "table":
            from seedbed.tables.frames import as_frame

            if not is_table(X):
                X = pd.DataFrame(self._of_width(as_rows(X), len(self.encoding.names)))
                X.columns = self.encoding.names
            return self.encoded_items(self.encoding.encode(self._counted(as_frame(X))))
        if is_table(X) and callable(self.metric):
            return self._projected(as_rows(self.frame(X)))
        matrix = as_rows(X)
        self.width = self._of_width(matrix, self.width or matrix.shape[1]).shape[1]
        if self.columns is not None:
            for column in self.columns:
                if not isinstance(column, Integral) or not -self.width <= int(column) < self.width:
                    raise InputError(f"the input has {self.width} columns, and none is {column!r}")
            matrix = matrix[:, self.columns]
        return self._projected(matrix)

    @staticmethod
    def _of_width(matrix: Any, width: int) -> Any:
        if matrix.shape[1] != width:
            raise InputError(
                f"X has {matrix.shape[1]} features, "
                f"but Canopy is expecting {width} features as input"
            )
        return matrix

    def rows(self, items: Any, threads: Threads) -> Rows:
        """The first call on text learns how rare each trigram is."""
        if callable(self.metric) or self.metric in EDIT_DISTANCES:
            blank = np.array([not each.strip() for each in items]) if self.form == "text" else None
            if callable(self.metric):
                return CustomRows(items, self.metric, threads, blank)
            return edit_rows(items, self.metric, threads, blank)
        kind = KINDS.get(self.metric, COSINE)
        if self.form == "text":
            if self.vocabulary is not None:
                return sparse_rows(self.vocabulary.vectors(items), kind, threads)
            self.vocabulary, vectors = Vocabulary.learn(items)
            return sparse_rows(vectors, kind, threads)
        store: Any = in_memory(items, None, threads)
        store.check()
        if sparse.issparse(items) or kind == JACCARD:
            return sparse_rows(items != 0 if kind == JACCARD else items, kind, threads)
        blank = np.zeros(store.height, bool)
        if kind == COSINE:
            store = store.with_unit_rows()
            blank[store.blank_rows] = True
        if isinstance(items, ForGpu):
            from seedbed.canopy.gpu import GpuRows

            return GpuRows(store, kind, blank)
        return dense_rows(store, kind, blank)

    def to_state(self) -> dict[str, Any]:
        state = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return state | {"encoding": self.encoding and self.encoding.to_manifest()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        from seedbed.tables.encoding import Encoding

        lens = cls(**state)
        one_of("metric", lens.metric, METRICS)
        lens.encoding = lens.encoding and Encoding.from_manifest(lens.encoding)
        if lens.vocabulary is not None:
            lens.vocabulary = Vocabulary(*lens.vocabulary)
        return lens


def _is_matrix(X: Any) -> bool:
    if sparse.issparse(X):
        return True
    try:
        cells = np.asarray(X)
    except ValueError:  # rows of different lengths
        return False
    return cells.ndim == 2 and cells.dtype.kind in "fiub"


def _projection(given: Any, matrix: Any) -> np.ndarray:
    """The user's matrix, or that many principal directions, which never lengthen a distance."""
    height, width = matrix.shape
    if not isinstance(given, Integral):
        directions = as_centers(given, "projection's values")
        if len(directions) != width:
            raise InputError(f"the projection has {len(directions)} rows, for {width} columns")
        return directions
    if not 1 <= int(given) <= width:
        raise InputError(f"projection must be from 1 to the {width} columns; got {given}")
    from sklearn.utils.extmath import randomized_svd

    in_memory(matrix).check()
    sample = matrix[:: Lens.projection_step(height)].astype(np.float64)
    sample = sample if sparse.issparse(sample) else sample - sample.mean(axis=0)
    return np.ascontiguousarray(randomized_svd(sample, int(given), random_state=0)[2].T)
