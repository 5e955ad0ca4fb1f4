"""The working matrix of an encoded table: gaps filled, numbers scaled, levels one-hot."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from seedbed.core.threads import Threads
from seedbed.kernels.tables import expand
from seedbed.tables.columns import UNSEEN
from seedbed.tables.encoding import Encoded, Encoding

#: Dense rows are quicker, up to this many matrix columns for each of the table's.
_MOST_EXPANSION = 12
#: Past this many cells, memory counts for more.
_LARGE_MATRIX, _MOST_EXPANSION_IF_LARGE = 16_000_000, 4


class OneHot:
    """The matrix has the numeric columns first, then a block of columns for each categorical one.

    The squared distance between two rows is the sum of their numbers' squared differences plus 1
    for each categorical column that differs. `weights` multiply each column's part, in the order
    of `encoding.columns`. A gap takes the training mean or the commonest level.
    """

    def __init__(
        self,
        encoding: Encoding,
        standardize: bool = True,
        weights: np.ndarray | None = None,
        center: bool = True,
    ) -> None:
        self.encoding = encoding
        has_levels = np.array([column.has_levels for column in encoding.columns])
        roots = np.ones(len(has_levels)) if weights is None else np.sqrt(weights)
        self.means = np.array([column.mean for column in encoding.numeric], float)
        self.offsets = self.means if center else np.zeros(len(self.means))
        deviations = [column.deviation or 1.0 for column in encoding.numeric]
        self.factors = roots[~has_levels] / (deviations if standardize else 1.0)
        #: What a row has in the column of its level.
        self.marks = roots[has_levels] * np.sqrt(0.5)
        self.modes = np.array([column.mode for column in encoding.categorical], np.int64)
        #: Where each block starts, and where the last ends.
        self.bounds = np.cumsum([len(self.means), *(len(c.levels) for c in encoding.categorical)])
        self.width = int(self.bounds[-1])

    def is_sparse(self, height: int) -> bool:
        """Whether a matrix of that many rows had better be sparse."""
        large = height * self.width > _LARGE_MATRIX
        most = _MOST_EXPANSION_IF_LARGE if large else _MOST_EXPANSION
        return self.width > most * len(self.encoding.columns)

    def matrix(
        self,
        encoded: Encoded,
        sparse: bool | None = None,
        threads: Threads | None = None,
        unseen_column: bool = False,
    ) -> Any:
        """A float64 array, or CSR matrix if `sparse`; by default, whichever suits the levels.

        An unseen level leaves its block zero, which is half a difference from every level.
        `unseen_column` adds a last column that makes up the other half.
        """
        height, count = len(encoded.codes), len(self.encoding.columns)
        any_unseen = unseen_column and bool(encoded.codes.min(initial=0) == UNSEEN)
        width, entries = self.width + unseen_column, count + any_unseen
        if sparse is None:
            sparse = self.is_sparse(height)
        values = np.empty((height, entries if sparse else width))
        columns = np.empty((height if sparse else 0, entries), np.int32)
        parts = (np.ascontiguousarray(part.T) for part in encoded)
        plan = (*parts, self.means, self.offsets, self.factors, self.modes, self.marks, self.bounds)
        (threads or Threads()).over_rows(
            lambda begin, end: expand.expand_rows(*plan, values, columns, begin, end),
            height,
            64,
            4 * values.size,
        )
        if any_unseen:
            values[:, -1] = np.sqrt(((encoded.codes == UNSEEN) * self.marks**2).sum(axis=1))
            columns[:, -1] = self.width
        if not sparse:
            return values
        starts = np.arange(height + 1, dtype="i4" if values.size < 2**31 else "i8") * entries
        return csr_array((values.ravel(), columns.ravel(), starts), (height, width))

    def nearest_rows(self, points: np.ndarray) -> Encoded:
        """Points of the working space as rows, each block giving its strongest level."""
        numbers = points[:, : len(self.means)] / self.factors + self.offsets
        codes = np.empty((len(points), len(self.marks)), np.int32, order="F")
        for place in range(len(self.marks)):
            codes[:, place] = points[:, self.bounds[place] : self.bounds[place + 1]].argmax(axis=1)
        return Encoded(np.asfortranarray(numbers), codes)
