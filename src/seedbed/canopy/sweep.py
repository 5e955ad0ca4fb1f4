"""Making canopies (McCallum, Nigam and Ungar, 2000), a batch of centres at a time.

The sequential rule takes the first listed row as a centre. Rows nearer than `loose` join its
canopy, and rows nearer than `tight` leave the list. Whether a listed row becomes a centre depends
only on the centres before it, so a batch settled among itself holds exactly the rule's next ones.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from seedbed.canopy.rows import BATCH_HITS, Crowded, Pace, Rows, starts_of
from seedbed.canopy.thresholds import Thresholds, refuse_crowding
from seedbed.core.errors import InputError
from seedbed.kernels.canopy import sweep
from seedbed.kernels.canopy.sweep import Roll

#: At the peak, while the lists of members become a matrix.
BYTES_PER_MEMBER = 24


class Canopies(NamedTuple):
    centers: np.ndarray
    membership: csr_array  #: None unless it was asked for
    labels: np.ndarray  #: the nearest centre among a row's canopies, or -1
    distances: np.ndarray  #: to that centre


class _Register:
    """Who has joined which canopy so far."""

    def __init__(
        self, rows: Rows, thresholds: Thresholds, only_listed: bool, keeps: bool = True
    ) -> None:
        self._keeps = keeps  # the members, and not only each row's nearest centre
        self._rows, self._thresholds, self._only_listed = rows, thresholds, only_listed
        labels = np.full(rows.height, -1, np.int32)
        self.roll = Roll(~rows.blank, labels, np.full(rows.height, np.inf))
        self._wanted = self.roll.listed if only_listed else ~rows.blank
        self._joinings: list[tuple[np.ndarray, np.ndarray]] = []
        self.count = self.entries = 0

    def open(self, centers: Rows) -> int:
        """Add a canopy for each centre. Returns the hits, with extra weight on wasted ones."""
        hits = self._rows.within(centers, self._thresholds.loose, self._wanted)
        kept = sweep.enrol(hits, self.count, self._thresholds.tight, self._only_listed, self.roll)
        self._add(hits.rows[:kept], hits.queries[:kept], centers.height)
        return kept + 8 * (len(hits.rows) - kept)

    def isolate(self, rows: np.ndarray) -> None:
        """Give each of these rows a canopy of its own."""
        canopies = self.count + np.arange(len(rows), dtype=np.int32)
        self.roll.labels[rows], self.roll.distances[rows] = canopies, 0.0
        self._add(rows.astype(np.int32), canopies, len(rows))

    def _add(self, members: np.ndarray, canopies: np.ndarray, count: int) -> None:
        if self._keeps:
            self._joinings.append((members.copy(), canopies.copy()))
        self.count, self.entries = self.count + count, self.entries + len(members)

    def close(self, centers: np.ndarray) -> Canopies:
        matrix = self._matrix() if self._keeps else None
        return Canopies(centers, matrix, self.roll.labels, self.roll.distances)

    def _matrix(self) -> csr_array:
        counts, indices = np.zeros(self._rows.height, np.int64), np.empty(self.entries, np.int32)
        for members, _ in self._joinings:
            np.add.at(counts, members, 1)
        starts = starts_of(counts)
        counts[:] = starts[:-1]
        for members, canopies in self._joinings:
            sweep.place_members(members, canopies, counts, indices)
        self._joinings, starts = [], starts.astype(np.int32 if self.entries < 2**31 else np.int64)
        return csr_array((np.ones(self.entries, bool), indices, starts), (len(counts), self.count))


def settle(batch: Rows, tight: float) -> np.ndarray:
    """Which of these listed rows become centres, taking them in order."""
    accepted = np.ones(batch.height, bool)
    if batch.height > 1:
        hits = batch.within(batch, tight, accepted)
        order = np.argsort(hits.queries, kind="stable")
        sweep.settle(hits.queries[order], hits.rows[order], accepted)
    return accepted


def next_listed(order: np.ndarray, listed: np.ndarray, count: int) -> np.ndarray:
    """The places in `order` of its first `count` listed rows."""
    window = 4 * count
    while len(places := np.flatnonzero(listed[order[:window]])) < count and window < len(order):
        window *= 4
    return places[:count]


def make_canopies(
    rows: Rows,
    order: np.ndarray,
    thresholds: Thresholds,
    only_listed: bool,
    memory_limit: float,
    numbers: np.ndarray | None = None,
) -> Canopies:
    """Blank rows come last, each alone in its canopy. `numbers` name the rows in a message."""
    register, pace, centers = _Register(rows, thresholds, only_listed), Pace(rows.batch_limit), []
    listed, most = register.roll.listed, memory_limit / BYTES_PER_MEMBER
    while len(places := next_listed(order, listed, pace.size)):
        batch = order[places]
        try:
            accepted = batch[settle(rows.take(batch), thresholds.tight)]
            hits = register.open(rows.take(accepted))
        except Crowded:
            pace.back_off()
            continue
        if (strays := listed[accepted]).any():
            raise _not_a_distance((accepted if numbers is None else numbers[accepted])[strays][0])
        pace.follow(hits)
        # Settling is wasted work once most of a batch is struck off by the rest.
        pace.size = min(pace.size, max(4 * len(accepted), 16))
        centers.append(accepted)
        order = order[places[-1] + 1 :]
        if register.entries > most / 32:
            pending = np.count_nonzero(listed)
            # Under the classic rule canopies shrink with the list, to half on average.
            rate = register.entries / (rows.height - pending) / (1 + only_listed)
            if (expected := register.entries + rate * pending) > most:
                refuse_crowding(rows, thresholds, expected * BYTES_PER_MEMBER, memory_limit)
    register.isolate(blanks := np.flatnonzero(rows.blank))
    return register.close(np.concatenate([*centers, blanks]))


def _not_a_distance(row: int) -> InputError:
    return InputError(f"the metric puts row {row} at least `tight` from itself; it must give 0")


def place_rows(
    rows: Rows,
    centers: Rows,
    thresholds: Thresholds,
    only_listed: bool,
    most_members: float | None = None,
) -> Canopies:
    """The canopies that new rows would have joined, had they come after every centre.

    There is a membership only if `most_members` is given.
    """
    register = _Register(rows, thresholds, only_listed, most_members is not None)
    real, pace = np.flatnonzero(~centers.blank), Pace(rows.batch_limit)
    pace.size = min(pace.limit, max(pace.size, BATCH_HITS // rows.height))
    while register.count < len(real):
        try:
            pace.follow(register.open(centers.take(real[register.count :][: pace.size])))
        except Crowded:
            pace.back_off()
        if most_members is not None and register.entries > most_members:
            raise InputError(
                f"loose={thresholds.loose:.4g} puts each row in so many canopies that the "
                "membership is over memory_limit; lower loose, or raise the limit"
            )
    register.count = centers.height
    return register.close(np.arange(centers.height))
