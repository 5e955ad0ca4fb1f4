"""Drawing rows by weighted value. The running sums repeat, which those of torch do not."""

import triton
import triton.language as tl

from seedbed.kernels.gpu.exact import INF

RUN = tl.constexpr(1024)
#: What is drawn if the whole is zero, and if it is not finite.
NOTHING, UNUSABLE = tl.constexpr(-1), tl.constexpr(-2)
_NOWHERE = tl.constexpr(2**31 - 1)


@triton.jit
def _masses(values, weights, weight_step, first, end):
    places = first + tl.arange(0, RUN)
    masses = tl.load(values + places, places < end, 0).to(tl.float64)
    if weights is not None:
        masses *= tl.load(weights + places * weight_step, places < end, 0.0)
    return places, masses


@triton.jit
def _locate(values, weights, weight_step, begin, end, target):
    """The first place with mass where the running sum passes `target`, or else the last with mass.

    Also what is left of the target there.
    """
    found, last = tl.full((), _NOWHERE, tl.int32), tl.full((), 0, tl.int32)
    so_far, left = tl.zeros((), tl.float64), tl.full((), INF, tl.float64)
    for first in range(begin, end, RUN):
        places, masses = _masses(values, weights, weight_step, first, end)
        running = so_far + tl.cumsum(masses, 0)
        found = tl.minimum(
            found, tl.min(tl.where((masses > 0) & (running > target), places, _NOWHERE))
        )
        left = tl.minimum(left, tl.min(tl.where(places == found, target - (running - masses), INF)))
        last = tl.maximum(last, tl.max(tl.where(masses > 0, places, 0)))
        so_far += tl.sum(masses)
    return tl.minimum(found, last), left


@triton.jit(do_not_specialize=["weight_step", "height"])
def add_runs(values, weights, weight_step, height, runs):
    _, masses = _masses(values, weights, weight_step, tl.program_id(0) * RUN, height)
    tl.store(runs + tl.program_id(0), tl.sum(masses))


@triton.jit(do_not_specialize=["weight_step", "height"])
def draw(values, weights, weight_step, height, runs, shares, rows):
    n_runs, sums = tl.cdiv(height, RUN), tl.zeros((RUN,), tl.float64)
    for first in range(0, n_runs, RUN):
        sums += _masses(runs, None, 0, first, n_runs)[1]
    whole = tl.sum(sums)
    run, left = _locate(runs, None, 0, 0, n_runs, whole * tl.load(shares + tl.program_id(0)))
    end = tl.minimum(run * RUN + RUN, height)
    row, _ = _locate(values, weights, weight_step, run * RUN, end, left)
    row = tl.where(whole < INF, tl.where(whole > 0, row, NOTHING), UNUSABLE)
    tl.store(rows + tl.program_id(0), row)
