"""Adding one set of per-cluster totals to another, in sums of two floats."""

import numpy as np

from seedbed.kernels.jit import kernel
from seedbed.kernels.rows import add_exactly
from seedbed.kernels.totals import COUNT, ERROR, MOVES, TALLIES, WEIGHT, WEIGHT_LOW, Totals
from seedbed.kernels.vectors import OCTET, load_octet, offset, store

#: The spare column of a tally. With it, the order in which parts are added does not show.
ERROR_LOW = TALLIES - 1


@kernel
def add_totals(totals: Totals, places: np.ndarray, added: Totals) -> None:
    """Add line i of `added` to line `places[i]` of `totals`."""
    width = totals.sums.shape[2]
    for line in range(len(places)):
        tally, more = totals.tally[places[line]], added.tally[line]
        if not more[MOVES]:
            continue
        tally[COUNT] += more[COUNT]
        tally[MOVES] += more[MOVES]
        for high, low in ((WEIGHT, WEIGHT_LOW), (ERROR, ERROR_LOW)):
            tally[high], tally[low] = add_exactly(tally[high], tally[low] + more[low], more[high])
        sums = offset(totals.sums, places[line] * 2 * width)
        terms = offset(added.sums, line * 2 * width)
        for column in range(0, width, OCTET):
            lows = load_octet(sums, width + column) + load_octet(terms, width + column)
            highs, lows = add_exactly(load_octet(sums, column), lows, load_octet(terms, column))
            store(sums, column, highs)
            store(sums, width + column, lows)


@kernel
def tidy_totals(totals: Totals) -> None:
    """Leave in each low float only what the high one cannot hold."""
    sums, tally = totals
    for line in range(len(tally)):
        for high, low in ((WEIGHT, WEIGHT_LOW), (ERROR, ERROR_LOW)):
            tally[line, high], tally[line, low] = add_exactly(
                tally[line, high], 0.0, tally[line, low]
            )
        for column in range(sums.shape[2]):
            sums[line, 0, column], sums[line, 1, column] = add_exactly(
                sums[line, 0, column], 0.0, sums[line, 1, column]
            )
