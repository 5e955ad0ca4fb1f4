"""Centres over one-hot columns."""

import numpy as np

from seedbed.kernels.jit import kernel


@kernel
def keep_strongest(points: np.ndarray, bounds: np.ndarray, marks: np.ndarray) -> None:
    """In each block, mark the largest column (of equals, the first). Clear all that follows."""
    for point in range(len(points)):
        for block in range(len(marks)):
            strongest, most = bounds[block], -np.inf
            for column in range(bounds[block], bounds[block + 1]):
                if points[point, column] > most:
                    strongest, most = column, points[point, column]
                points[point, column] = 0.0
            points[point, strongest] = marks[block]
        for column in range(bounds[-1], points.shape[1]):
            points[point, column] = 0.0
