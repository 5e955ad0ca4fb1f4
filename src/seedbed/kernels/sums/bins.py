"""Binned summation, after Demmel and Nguyen.

Exponents are cut at fixed places into bins of 32. A number is sliced along those cuts, and a sum
keeps the three highest bins that any of its terms reached. Slices of one bin add without
rounding, for up to 2^21 terms, so no order or grouping of the terms changes a bit.
"""

import numpy as np

from seedbed.kernels.jit import inlined, kernel

KEPT = 3


@inlined
def _above(bits: int, cut: int) -> float:
    """A float64 without its bits that lie below bin number `cut`."""
    below = 52 - max((bits >> 52) & 2047, 1) + 32 * cut
    if below > 52:
        return 0.0
    return np.int64(bits & (-1 << max(below, 0))).view(np.float64)


@kernel
def slice_up(bits: np.ndarray, tops: np.ndarray, bins: np.ndarray) -> None:
    """Fill in each number's highest bin, and its slices from there down."""
    for i in range(len(bits)):
        exponent = (bits[i] >> 52) & 2047
        tops[i] = top = exponent >> 5
        if exponent == 2047:  # infinity and NaN add as they always do
            bins[i, 0], bins[i, 1], bins[i, 2] = np.int64(bits[i]).view(np.float64), 0.0, 0.0
        else:
            first, two = _above(bits[i], top), _above(bits[i], top - 1)
            bins[i, 0], bins[i, 1], bins[i, 2] = first, two - first, _above(bits[i], top - 2) - two


@kernel
def add_bins(tops: np.ndarray, bins: np.ndarray, more_tops: np.ndarray, more: np.ndarray) -> None:
    for i in range(len(tops)):
        top = max(tops[i], more_tops[i])
        for place in range(KEPT - 1, -1, -1):
            ours, theirs = place - (top - tops[i]), place - (top - more_tops[i])
            bins[i, place] = (bins[i, ours] if ours >= 0 else 0.0) + (
                more[i, theirs] if theirs >= 0 else 0.0
            )
        tops[i] = top
