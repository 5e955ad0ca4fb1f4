"""From a table's columns to the rows of its working matrix."""

import numpy as np

from seedbed.kernels.jit import kernel

_GAP = -1
#: Rows written at a time: few enough to stay in cache while each column is visited.
_RUN = 64


@kernel
def expand_rows(
    numbers: np.ndarray,
    codes: np.ndarray,
    means: np.ndarray,
    offsets: np.ndarray,
    factors: np.ndarray,
    modes: np.ndarray,
    marks: np.ndarray,
    bounds: np.ndarray,
    values: np.ndarray,
    columns: np.ndarray,
    begin: int,
    end: int,
) -> None:
    """Write dense rows, or if `columns` has rows, one sparse entry for each of the table's cells.

    `numbers` and `codes` have a row for each column of the table.
    """
    sparse, count = len(columns) > 0, len(numbers)
    for first in range(begin, end, _RUN):
        last = min(first + _RUN, end)
        for row in range(first, last):
            for place in range(values.shape[1]):
                values[row, place] = 0.0
        for place in range(count):
            for row in range(first, last):
                number = numbers[place, row]
                number = means[place] if np.isnan(number) else number
                values[row, place] = (number - offsets[place]) * factors[place]
                if sparse:
                    columns[row, place] = place
        for place in range(len(codes)):
            for row in range(first, last):
                code = codes[place, row]
                code = modes[place] if code == _GAP else code
                column, mark = bounds[place] + max(code, 0), marks[place] if code >= 0 else 0.0
                if sparse:
                    columns[row, count + place], values[row, count + place] = column, mark
                else:
                    values[row, column] = mark
