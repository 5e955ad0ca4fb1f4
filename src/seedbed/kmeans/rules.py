"""Rules for turning a cluster's sum into its centre."""

import numpy as np

from seedbed.core.errors import InputError
from seedbed.engine.passes import Sums
from seedbed.kernels.tables.levels import keep_strongest


class Means:
    """The ordinary rule, and the base of the others."""

    #: A squared distance that this rule's own rounding can leave between a row and its centre.
    negligible = 0.0
    is_mean = True
    #: Whether centres mostly jump, so that local search does better to start from plain means.
    is_coarse = False
    #: Whether a centre is its mean scaled to unit length or the mean itself; None if neither.
    unit_length: bool | None = False

    def variables(self, width: int) -> tuple[np.ndarray, int]:
        """The working columns that are numbers, and how many of the user's columns there are."""
        return np.arange(width), width

    def place(self, sums: Sums, centers: np.ndarray, chosen: np.ndarray) -> float:
        """Move the chosen centres that have rows, and return the sum of squared shifts."""
        return sums.move_to_means(centers, chosen)

    def admit(self, points: np.ndarray) -> np.ndarray:
        """The nearest points that can be centres."""
        return points


class _Constrained(Means):
    """For rules whose best centre is the admissible point nearest to the mean."""

    is_mean = False
    unit_length: bool | None = None

    def place(self, sums: Sums, centers: np.ndarray, chosen: np.ndarray) -> float:
        chosen = chosen & (sums.counts > 0)
        before = centers[chosen]
        sums.move_to_means(centers, chosen)
        centers[chosen] = after = self.admit(centers[chosen])
        after -= before
        return float(np.einsum("ij,ij->", after, after))


class UnitMeans(_Constrained):
    """Cosine: the mean of unit rows, scaled to unit length."""

    negligible = 1e-28
    unit_length = True

    def admit(self, points: np.ndarray) -> np.ndarray:
        largest = np.abs(points).max(axis=1, keepdims=True)
        points = points / np.where(largest > 0, largest, 1.0)
        points[largest[:, 0] == 0, 0] = 1.0  # rows that cancel fit every direction equally well
        return points / np.sqrt(np.einsum("ij,ij->i", points, points))[:, None]


class Modes(_Constrained):
    """Mixed tables: the mean of each number, and the commonest level of each one-hot block.

    Blocks lie between `bounds`, after the numbers, and a row has `marks[block]` at its level.
    """

    def __init__(self, bounds: np.ndarray, marks: np.ndarray) -> None:
        self._bounds, self._marks = bounds, marks
        self.is_coarse = bool(len(marks) > 2 * bounds[0])

    def variables(self, width: int) -> tuple[np.ndarray, int]:
        if not self._bounds[0]:
            raise InputError('estimate_k="split" needs a numeric column; use estimate_k=True')
        return np.arange(self._bounds[0]), int(self._bounds[0]) + len(self._marks)

    def admit(self, points: np.ndarray) -> np.ndarray:
        points = np.array(points, np.float64, order="C")
        keep_strongest(points, self._bounds, self._marks)
        return points
