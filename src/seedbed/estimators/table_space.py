"""The working space of a table: its encoding, and the rule for its centres."""

import copy
import re
import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.core.wording import counted
from seedbed.engine.gathering import is_runner
from seedbed.engine.parts import Runner
from seedbed.engine.passes import Engine
from seedbed.estimators.inputs import as_column_weights
from seedbed.estimators.space import Prepared, Space
from seedbed.estimators.table_parts import (
    PreparedParts,
    gap_weights,
    named_rows,
    prepare_parts,
    rows_at,
)
from seedbed.kmeans.rules import Means, Modes
from seedbed.tables.columns import UNSEEN
from seedbed.tables.encoding import Encoded, Encoding
from seedbed.tables.frames import as_frame
from seedbed.tables.kinds import is_parted_table, is_table
from seedbed.tables.matrix import OneHot
from seedbed.tables.names import find_columns
from seedbed.tables.numeric import is_numeric, learn_numeric, numeric_rows, unmeasured
from seedbed.tables.units import check_units

#: Rows in parts are judged by this many for numbers in another unit.
_TOP_ROWS = 10_000


class TableSpace:
    """Does for a table what `Space` does for an array.

    A table of numbers alone stays an array in its own units, which `inner` scales as it is read.
    Any other becomes the matrix of `one_hot`, with a last column for unseen levels.
    """

    def __init__(
        self,
        encoding: Encoding,
        names: list[Any],
        standardized: bool,
        column_weights: np.ndarray | None = None,
        cosine: bool = False,
        notes: list[str] | None = None,
    ) -> None:
        if cosine and encoding.categorical:
            raise InputError(
                f"the cosine metric needs numbers, but column {encoding.categorical[0].name!r} "
                "holds categories; leave it out, or use the euclidean metric"
            )
        #: `names` are all the training table's columns, used or not.
        self.encoding, self.names, self.notes = encoding, names, notes or []
        self.standardized, self.column_weights, self.cosine = standardized, column_weights, cosine
        self.numbers_only = all(column.kind == "number" for column in encoding.columns)
        center = not (self.numbers_only or cosine)
        self.one_hot = OneHot(encoding, standardized, column_weights, center)
        scaled = self.numbers_only and (standardized or column_weights is not None)
        self.inner = Space(cosine, self.one_hot.factors if scaled else None)
        self.width = self.one_hot.width + bool(encoding.categorical)
        self.rule: Means = self.inner.rule
        if encoding.categorical:
            self.rule = Modes(self.one_hot.bounds, self.one_hot.marks)
        #: The weight of the rows with a gap, for each cluster and column.
        self.gap_weights = np.zeros((0, len(encoding.columns)))
        #: New rows are laid out as the training rows were, so that they round the same way.
        self.sparse = self.one_hot.is_sparse(1)
        #: What the training file wrote beside each column's numbers; None if there was no file.
        self.units: dict[Any, str] | None = None
        self._shown: Any = None
        self.centers = np.empty((0, self.width))

    @classmethod
    def learn(
        cls,
        table: Any,
        weights: np.ndarray | None,
        threads: Threads,
        cosine: bool = False,
        standardize: bool | str = "auto",
        column_weights: Any = None,
        keep_constant: bool = False,
        are_centers: bool = False,
    ) -> Prepared:
        """`table` can be a runner. `are_centers` says that all the columns are to be used."""
        parted = is_parted_table(table)
        frame = as_frame(table.sample if parted else table)
        names = frame.columns.tolist()
        given = _weights_by_name(column_weights, names)
        ignored = [name for name, weight in given.items() if not weight]
        kept = names if are_centers else [name for name, weight in given.items() if weight]
        numeric = is_numeric(frame.drop(columns=ignored) if ignored else frame)
        standardized = not numeric if standardize == "auto" else bool(standardize)
        literal = numeric and not standardized
        choices: dict[str, Any] = {"ignore": ignored, "keep": kept, "literal": literal}
        choices["keep_constant"] = keep_constant or are_centers or literal
        quick, plain = None, numeric and not ignored and weights is None
        if parted:
            encoding, encode = Encoding.learn_parts(table, weights, **choices)
            encoding = unmeasured(encoding) if plain and literal else encoding
        elif plain and (quick := learn_numeric(frame, standardized, kept, threads)):
            encoding, rows = quick
        else:
            encoding, encoded = Encoding.learn(frame, weights, threads=threads, **choices)
        by_column = np.array([given.get(name, 1.0) for name in encoding.names]) if given else None
        space = cls(encoding, names, standardized, by_column, cosine, frame.attrs.get("notes"))
        space.sparse = space.one_hot.is_sparse(int(table.heights.sum()) if parted else len(frame))
        space.units = frame.attrs.get("units")
        if parted:
            return prepare_parts(space, table, encode)
        return Prepared(space, table, rows) if quick else space._expand(table, encoded, threads)

    def prepare(self, X: Any, threads: Threads | None = None) -> Prepared:
        """New rows. Unseen levels are counted, in a warning too."""
        if isinstance(X, Prepared):
            return X
        if sparse.issparse(X) and self.numbers_only:
            return Prepared(self, X, X.tocsr()[:, find_columns(self.encoding.names, self.names)])
        if is_runner(X):
            prepared = self._prepare_parts(X)
        else:
            prepared = self._prepare_whole(X, threads or Threads())
        if prepared.unseen:
            cells = ", ".join(f"{counted(n, 'cell')} of {c!r}" for c, n in prepared.unseen.items())
            message = f"levels that the model has not seen, so they match no cluster: {cells}"
            warnings.warn(message, stacklevel=4)
        return prepared

    def _prepare_whole(self, X: Any, threads: Threads) -> Prepared:
        frame = as_frame(X) if is_table(X) else self._named(X, "rows")
        if not len(frame):
            raise InputError("the table has no rows")
        if self.units is not None and "units" in frame.attrs:
            check_units(self.encoding.numeric, self.units, frame)
        if self.numbers_only and (rows := numeric_rows(frame, self.encoding.names)) is not None:
            return Prepared(self, frame, rows)
        return self._expand(frame, self.encoding.encode(frame), threads)

    def _prepare_parts(self, runner: Runner) -> Prepared:
        if not is_table(runner.sample):
            runner = runner.mapped(named_rows, self)
        elif self.units is not None and "units" in runner.sample.attrs:
            top = rows_at(runner, np.arange(min(_TOP_ROWS, runner.heights[0])))
            top.attrs = runner.sample.attrs
            check_units(self.encoding.numeric, self.units, top)
        return prepare_parts(self, runner, None)

    def _expand(self, table: Any, encoded: Encoded, threads: Threads) -> Prepared:
        gaps = self.encoding.gap_rows(encoded)
        return Prepared(
            self,
            table,
            self._matrix(encoded, threads, self.sparse),
            gaps,
            self.encoding.unseen(encoded),
        )

    def _matrix(self, encoded: Encoded, threads: Threads, sparse: bool) -> Any:
        one_hot = OneHot(self.encoding, False, center=False) if self.numbers_only else self.one_hot
        return one_hot.matrix(encoded, sparse, threads, bool(self.encoding.categorical))

    def _named(self, rows: Any, what: str) -> pd.DataFrame:
        """Rows without names have all the table's columns, or those that are used, in order."""
        if not isinstance(rows, pd.DataFrame):
            rows = rows.toarray() if sparse.issparse(rows) else rows
            rows = rows if isinstance(rows, np.ndarray) else np.array(rows, object)
            if rows.ndim != 2:
                raise InputError(f"the {what} must be a table or a 2-D array, not {rows.shape}")
            rows = pd.DataFrame(rows).infer_objects()
        for names in (self.encoding.names, self.names):
            if len(names) == rows.shape[1]:
                return rows.set_axis(names, axis=1)
        raise InputError(
            f"the {what} have {rows.shape[1]} columns, but the data has {len(self.encoding.names)}"
        )

    def open(self, rows: Any, weights: np.ndarray | None, threads: Threads) -> Engine:
        return self.inner.open(rows, weights, threads)

    def admit(self, points: Any, what: str, width: int, from_rows: bool = False) -> np.ndarray:
        """Centres that the user gave. `from_rows` says that a function made them from ours."""
        if from_rows:
            return self.rule.admit(self.inner.admit(points, what, width))
        frame = as_frame(points) if is_table(points) else self._named(points, what)
        unnamed = all(re.fullmatch(r"C?\d+", str(name)) for name in frame.columns)
        if unnamed and set(frame.columns) != set(self.encoding.names):
            frame = self._named(frame, what)
        if not len(frame):
            raise InputError(f"the {what} have no rows")
        encoded = self.encoding.encode(frame, f"the table of {what}")
        for row, place in np.argwhere(encoded.codes == UNSEEN)[:1]:
            name = self.encoding.categorical[place].name
            cell = frame.iloc[row, find_columns([name], frame.columns.tolist())[0]]
            raise InputError(f"the {what} have {cell!r} for {name!r}, which no row of the data has")
        return self.inner.admit(self._matrix(encoded, Threads(1), False), what, width)

    def to_original(self, centers: np.ndarray) -> Any:
        if not self.numbers_only:
            return self.encoding.decode(self.one_hot.nearest_rows(centers))
        centers = self.inner.to_original(centers)
        if self.encoding.left_out:
            return pd.DataFrame(centers, columns=self.encoding.names)
        return centers

    def to_working(self, centers: Any) -> np.ndarray:
        """The fit's own centres, to the bit, unless the user has changed `cluster_centers_`."""
        if isinstance(self._shown, np.ndarray):
            return self.inner.to_working(centers)
        return (
            self.centers
            if self._shown.equals(centers)
            else self.admit(centers, "centres", self.width)
        )

    def as_stored(self, centers: np.ndarray) -> np.ndarray:
        return self.inner.as_stored(centers)

    def with_centers(self, centers: np.ndarray) -> tuple[Self, Any]:
        """A copy that knows these working centres, and the centres for the user."""
        space = copy.copy(self)
        space.centers, space._shown = centers, self.to_original(centers)
        return space, space._shown.copy()

    def count_gaps(self, table: Prepared, labels: np.ndarray, weights: np.ndarray | None) -> None:
        """Add these rows' gaps to those of their clusters."""
        totals = np.zeros((len(self.centers), len(self.encoding.columns)))
        totals[: len(self.gap_weights)] = self.gap_weights
        if isinstance(table, PreparedParts):
            totals += gap_weights(self, table, labels, weights)
        for place, rows in table.gaps.items():
            masses = None if weights is None else weights[rows]
            totals[:, place] += np.bincount(labels[rows], masses, len(totals))
        self.gap_weights = totals


def _weights_by_name(column_weights: Any, names: list[Any]) -> dict[Any, float]:
    if column_weights is None:
        return {}
    if isinstance(column_weights, Mapping | pd.Series):
        names = [names[place] for place in find_columns(column_weights.keys(), names)]
        column_weights = [weight for _, weight in column_weights.items()]
    return dict(zip(names, as_column_weights(column_weights, len(names)).tolist(), strict=True))
