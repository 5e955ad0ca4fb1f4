"""One step of EM for a Gaussian mixture, over the components that reach each canopy."""

import math
from typing import NamedTuple

import numpy as np

from seedbed.kernels.canopy.dense import Groups, turn_rows
from seedbed.kernels.jit import inlined, kernel
from seedbed.kernels.rows import DenseRows
from seedbed.kernels.vectors import (
    OCTET,
    bits,
    greatest,
    lane,
    load_octet,
    lowest_bit,
    octet,
    offset,
    root,
    store,
)

#: A density this far below the greatest, in logarithms, is lost in rounding beside it.
LOST = 36.0
#: Rows that are scored at once.
TWO_OCTETS = 2 * OCTET


class Components(NamedTuple):
    means: np.ndarray
    #: [component, line, column]. One line holds inverse deviations; more hold a lower triangle
    #: that whitens.
    factors: np.ndarray
    peaks: np.ndarray  # the log of weight times density at the mean
    stretches: np.ndarray  # the most that the factors lengthen a vector


class Balls(NamedTuple):
    groups: Groups
    anchors: np.ndarray
    radii: np.ndarray  # infinite to try every component


class Moments(NamedTuple):
    """Sums by responsibility, about the present means. Empty if they are not wanted."""

    masses: np.ndarray
    firsts: np.ndarray
    seconds: np.ndarray  # shaped as the factors


class Scratch(NamedTuple):
    strip: np.ndarray  # [column, TWO_OCTETS], finite
    gaps: np.ndarray  # the same
    point: np.ndarray
    scores: np.ndarray  # [component, TWO_OCTETS]
    chosen: np.ndarray  # the components in hand, and then for each the rows that it counts for


@inlined
def _squares(model: Components, component: int, scratch: Scratch) -> tuple:
    """Squared Mahalanobis distances of the rows in the strip."""
    lines, width = model.factors.shape[1:]
    front = back = octet(0.0)
    for column in range(width):
        mean = model.means[component, column]
        one = load_octet(scratch.strip, column * TWO_OCTETS) - mean
        two = load_octet(scratch.strip, column * TWO_OCTETS + OCTET) - mean
        if lines == 1:
            factor = model.factors[component, 0, column]
            one, two = one * factor, two * factor
        else:
            store(scratch.gaps, column * TWO_OCTETS, one)
            store(scratch.gaps, column * TWO_OCTETS + OCTET, two)
            one = two = octet(0.0)
            for earlier in range(column + 1):
                factor = model.factors[component, column, earlier]
                one = one + load_octet(scratch.gaps, earlier * TWO_OCTETS) * factor
                two = two + load_octet(scratch.gaps, earlier * TWO_OCTETS + OCTET) * factor
        front, back = front + one * one, back + two * two
    return front, back


@inlined
def _place(model: Components, radius: float, margin: float, scratch: Scratch) -> int:
    """List the components that may come within `margin` of the best for some row of a ball.

    Its anchor is the first row of the strip.
    """
    assured, count = -np.inf, 0
    for component in range(len(model.peaks)):
        length = root(lane(_squares(model, component, scratch)[0], 0))
        slack, peak = radius * model.stretches[component], model.peaks[component]
        assured = max(assured, peak - 0.5 * (length + slack) ** 2)
        scratch.scores[component, 0] = peak - 0.5 * max(length - slack, 0.0) ** 2
    for component in range(len(model.peaks)):
        scratch.chosen[count] = component
        count += scratch.scores[component, 0] >= assured - margin
    return count


@inlined
def _add_moments(
    model: Components, component: int, share: float, point: np.ndarray, moments: Moments
) -> None:
    """`point` holds the row, and is left holding its offset from the mean."""
    lines, width = model.factors.shape[1:]
    moments.masses[component] += share
    for column in range(width):
        point[column] -= model.means[component, column]
        moments.firsts[component, column] += share * point[column]
    for line in range(lines):
        seconds, scaled = offset(moments.seconds, (component * lines + line) * width), point[line]
        if lines == 1:
            for column in range(width):
                seconds[column] += share * point[column] * point[column]
        else:
            for column in range(line + 1):
                seconds[column] += share * scaled * point[column]


@kernel
def expect(
    rows: DenseRows,
    model: Components,
    balls: Balls,
    margin: float,
    moments: Moments,
    likelihoods: np.ndarray,
    labels: np.ndarray,
    shares: np.ndarray,
    scratch: Scratch,
    begin: int,
    end: int,
) -> int:
    """Write each row's best component and, unless those are empty, its log-likelihood and its
    responsibilities above the margin. Returns the densities computed.
    """
    starts, members, scores = balls.groups.starts, balls.groups.members, scratch.scores
    point, measured = offset(scratch.point, 0), 0
    for ball in range(begin, end):
        count = len(model.peaks)
        if balls.radii[ball] < np.inf:
            turn_rows(rows, offset(balls.anchors, ball), np.int64(1), point, scratch.strip)
            measured += count
            count = _place(model, balls.radii[ball], margin, scratch)
        else:
            for component in range(count):
                scratch.chosen[component] = component
        measured += count * (starts[ball + 1] - starts[ball])
        for first in range(starts[ball], starts[ball + 1], TWO_OCTETS):
            size = min(TWO_OCTETS, starts[ball + 1] - first)
            turn_rows(rows, offset(members, first), size, point, scratch.strip)
            front_best = back_best = octet(-np.inf)
            for place in range(count):
                front, back = _squares(model, scratch.chosen[place], scratch)
                peak = model.peaks[scratch.chosen[place]]
                front, back = peak - front * 0.5, peak - back * 0.5
                store(scores, place * TWO_OCTETS, front)
                store(scores, place * TWO_OCTETS + OCTET, back)
                front_best, back_best = greatest(front, front_best), greatest(back, back_best)
            sums, live = scratch.gaps, 0
            for index in range(size):
                sums[0, index] = 0.0
            # Backwards, so that of equally likely components the lowest is the label.
            for place in range(count - 1, -1, -1):
                front = load_octet(scores, place * TWO_OCTETS) - front_best
                back = load_octet(scores, place * TWO_OCTETS + OCTET) - back_best
                store(scores, place * TWO_OCTETS, front)
                store(scores, place * TWO_OCTETS + OCTET, back)
                live = (bits(front > -margin) | bits(back > -margin) << OCTET) & ((1 << size) - 1)
                scratch.chosen[len(model.peaks) + place] = live
                while live:
                    index, live = lowest_bit(live), live & (live - 1)
                    if scores[place, index] == 0:
                        labels[members[first + index]] = scratch.chosen[place]
                        scores[place, index] = 1.0
                    else:
                        scores[place, index] = math.exp(scores[place, index])
                    sums[0, index] += scores[place, index]
            for index in range(size if len(likelihoods) else 0):
                best = lane(front_best if index < OCTET else back_best, index % OCTET)
                likelihoods[members[first + index]] = best + math.log(sums[0, index])
            for place in range(count if len(moments.masses) or len(shares) else 0):
                live = scratch.chosen[len(model.peaks) + place]
                while live:
                    index, live = lowest_bit(live), live & (live - 1)
                    share = scores[place, index] / sums[0, index]
                    if len(shares):
                        shares[members[first + index], scratch.chosen[place]] = share
                    else:
                        for column in range(rows.width):
                            point[column] = scratch.strip[column, index]
                        _add_moments(model, scratch.chosen[place], share, scratch.point, moments)
    return measured
