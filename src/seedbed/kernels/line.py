"""The best way to cut sorted values into runs, when each run costs its error plus a fee."""

import numpy as np

from seedbed.kernels.jit import helper, inlined, kernel
from seedbed.kernels.rows import add_exactly
from seedbed.kernels.vectors import fused


@kernel
def running_sums(values: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """`out[i, p]`, zero at first, becomes the sum of weight * value**p before i, as two floats."""
    for place in range(len(values)):
        term, term_low = weights[place], 0.0
        for power in range(3):
            high, low = add_exactly(out[place, power, 0], out[place, power, 1], term)
            out[place + 1, power, 0], out[place + 1, power, 1] = add_exactly(
                high, 0.0, low + term_low
            )
            product = term * values[place]
            term, term_low = (
                product,
                fused(term, values[place], -product) + term_low * values[place],
            )


@inlined
def _between(sums: np.ndarray, power: int, begin: int, end: int) -> tuple[float, float]:
    low = sums[end, power, 1] - sums[begin, power, 1]
    return add_exactly(sums[end, power, 0], low, -sums[begin, power, 0])


@helper
def _error(sums: np.ndarray, begin: int, end: int) -> float:
    """Sum of w (x - m)^2 = (Q - m S) - m (S - m W), with the cancelling parts taken exactly."""
    weight, weight_low = _between(sums, 0, begin, end)
    first, first_low = _between(sums, 1, begin, end)
    second, second_low = _between(sums, 2, begin, end)
    if not weight + weight_low > 0:
        return 0.0
    mean = (first + first_low) / (weight + weight_low)
    pull = fused(-mean, weight, first) + (first_low - mean * weight_low)
    return fused(-mean, first, second) + (second_low - mean * first_low) - mean * pull


@inlined
def _beats(sums: np.ndarray, best: np.ndarray, late: int, early: int, end: int) -> bool:
    return best[late] + _error(sums, late, end) <= best[early] + _error(sums, early, end)


@kernel
def cut_for_fee(
    sums: np.ndarray, fee: float, best: np.ndarray, queue: np.ndarray, cuts: np.ndarray
) -> tuple[int, float]:
    """Write the cuts, last first, to `cuts`, and return the number of runs and their error.

    Once a later start of the last run beats an earlier one it does so for good, so `queue` holds
    each start that can still win, with the end from which it does.
    """
    count, head, tail = len(sums) - 1, 0, 0
    best[0], queue[0, 0], queue[0, 1] = 0.0, 0, 1
    for end in range(1, count + 1):
        while head < tail and queue[head + 1, 1] <= end:
            head += 1
        cuts[end] = start = queue[head, 0]
        best[end] = best[start] + _error(sums, start, end) + fee
        while end < count:
            rival, low = queue[tail, 0], max(queue[tail, 1], end + 1)
            if _beats(sums, best, end, rival, low):
                if tail > head:
                    tail -= 1
                    continue
                queue[tail, 0] = end
                break
            stride = 1  # the handover is usually close to the last one, so gallop
            while low + stride <= count and not _beats(sums, best, end, rival, low + stride):
                low, stride = low + stride, stride * 4
            high = min(low + stride, count + 1)
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (
                    (low, middle) if _beats(sums, best, end, rival, middle) else (middle, high)
                )
            if high <= count:
                tail += 1
                queue[tail, 0], queue[tail, 1] = end, high
            break
    runs, error, end = 0, 0.0, count
    while end:
        queue[runs, 0] = end
        error += _error(sums, cuts[end], end)
        runs, end = runs + 1, cuts[end]
    for run in range(runs):
        cuts[run] = queue[run, 0]
    return runs, error
