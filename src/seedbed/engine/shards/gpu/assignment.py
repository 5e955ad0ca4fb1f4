"""Labels, bounds and sums on the card."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seedbed.core.threads import Threads
from seedbed.engine.passes import Description, Picks, Sums
from seedbed.engine.shards.assignment import most_close_calls, promise_of_moving
from seedbed.engine.shards.gpu.card import explains_full_card, pinned, to_host
from seedbed.engine.shards.gpu.ledger import Ledger
from seedbed.engine.shards.gpu.shard import PASS_CYCLES, Block, GpuStore
from seedbed.kernels import totals
from seedbed.kernels.rows import Points

_CELLS_A_TASK = 1 << 18
_NO_LENGTHS, _NO_ROWS = np.empty((0, 2)), np.empty(0, np.int32)


class _ThreadedSums(Sums):
    """With thousands of wide centres, one thread would keep the card waiting for the means."""

    threads: Threads

    def move_to_means(self, centers: np.ndarray, chosen: np.ndarray) -> float:
        def move(run: slice) -> float:
            part = totals.Totals(*(each[run] for each in self.totals))
            return totals.move_to_means(part, chosen[run], centers[run])

        step = max(1, _CELLS_A_TASK // centers.shape[1])
        runs = [(slice(first, first + step),) for first in range(0, len(centers), step)]
        return sum(self.threads.map(move, runs, self.threads.usable(centers.size)))


@explains_full_card
class GpuAssignment:
    def __init__(self, store: GpuStore, n_clusters: int) -> None:
        self._store, self._card = store, store.card
        self._labels = store.card.zeros(store.height, torch.int32)
        self._booked = self._labels - 1  # where each row is counted in the totals
        #: In the screen's units, a bound below the distance to every centre but a row's own.
        self._bounds = store.card.zeros(store.height, torch.float32)
        self._make_room(n_clusters)
        self._fresh, self._exact = True, False
        self.work, self.rows_screened, self.rechecks = 0.0, 0, 0

    def _make_room(self, n_clusters: int) -> None:
        shape = n_clusters, self._store.width
        self._staged, self._points = pinned(shape).zero_(), self._card.zeros(shape)
        self._seen, self._ledger = self._staged.numpy(), Ledger(self._card, *shape)

    def assign(self, centers: np.ndarray) -> Sums:
        store, shift = self._store, np.empty(len(centers))
        arguments = centers, Points(self._seen, _NO_LENGTHS), self._ledger.totals, shift
        totals.follow_centers(store.threads, arguments, len(centers), 1, centers.size)
        if self._exact and not shift.any():
            return self._audited(0)
        self._card.copy_changed(self._staged, self._points, self._card.put(shift))
        self._ledger.send()
        screen, in_play = store.screen, centers[:, 0] < np.inf
        bank = screen.bank(self._points)
        movers = None if self._fresh else screen.movers(np.where(in_play, shift, 0.0))
        moved = 0
        for block in store.blocks():
            labels, bounds = self._labels[block.span], self._bounds[block.span]
            searching = block.rows, store.records(block), bank, labels, bounds, store.fault
            screened, doubts = screen.label(*searching, movers)
            if store.blank is not None:
                labels.masked_fill_(store.blank[block.span], int(in_play.argmax()))
            moved += self._book(block)
            self._count(screened, doubts)
            self.work += screen.cycles(len(labels), movers.number) if movers else 0
        self._ledger.receive()
        store.refuse_faults()
        self._fresh, self._exact = False, True
        return self._audited(moved)

    def _count(self, screened: int, doubts: int) -> None:
        self.rows_screened, self.rechecks = self.rows_screened + screened, self.rechecks + doubts
        self.work += self._store.screen.cycles(screened + 2 * doubts, len(self._seen))

    def transfer(self, rows: np.ndarray, clusters: np.ndarray) -> Sums:
        places = self._card.put(rows, np.int64)
        self._labels[places] = self._card.put(clusters, np.int32)
        return self._after_transfer()

    def _after_transfer(self) -> Sums:
        self._bounds.masked_fill_(self._labels != self._booked, 0.0)
        self._exact = False
        return self._audited(self._book_all())

    def _book(self, block: Block) -> int:
        store, span = self._store, block.span
        labels, booked = self._labels[span], self._booked[span]
        moved = store.weighted_rows(labels != booked, span)
        clusters = labels[moved], None if self._fresh else booked[moved]
        self._ledger.book(block.rows, store.masses[span], self._points, moved, *clusters)
        booked.copy_(labels)
        return len(moved)

    def _book_all(self) -> int:
        self._ledger.send()
        moved = sum(map(self._book, self._store.blocks()))
        self._ledger.receive()
        return moved

    def _audited(self, moved: int) -> Sums:
        found = self._ledger.totals
        self.work += PASS_CYCLES + self._seen.size
        inertia = totals.audit(found, _NO_ROWS)
        if mended := math.isnan(inertia):
            cleared = self._card.put(found.tally[:, totals.COUNT] == 0)
            self._booked.masked_fill_(cleared[self._booked], -1)
            self._book_all()
            inertia = totals.audit(found, _NO_ROWS)
        if not inertia < np.inf:
            self._store.refuse()
        sums = _ThreadedSums(moved, inertia, found, mended)
        sums.threads = self._store.threads
        return sums

    def renumber(self, order: np.ndarray) -> None:
        card, old, seen = self._card, self._ledger, self._seen
        new_numbers = np.zeros(len(seen), np.int32)
        new_numbers[order] = np.arange(len(order))
        self._labels = card.put(new_numbers)[self._labels]
        self._booked, self._exact = self._labels.clone(), False
        self._make_room(len(order))
        self._seen[:], self._ledger.totals.tally[:] = seen[order], old.totals.tally[order]
        self._points.copy_(self._staged, non_blocking=True)
        self._ledger.sums.copy_(old.sums[card.put(order, np.int64)])
        self._ledger.send()
        self._ledger.receive(whole=True)

    def _squares(self) -> Tensor:
        self.work += self._store.pass_cycles(200)
        return self._store.measure(self._points, self._labels)

    def _labels_of(self, rows: np.ndarray) -> np.ndarray:
        return to_host(self._labels[self._card.put(rows, np.int64)])

    def describe(self) -> Description:
        count = len(self._seen)
        weights, errors = self._store.add_by_label(self._labels, self._squares(), count)
        if not np.add.reduce(errors) < np.inf:
            self._store.refuse()
        return Description(to_host(torch.bincount(self._labels, minlength=count)), weights, errors)

    def furthest(self, count: int) -> tuple[Picks, np.ndarray]:
        picks = self._store.pick_furthest(self._squares(), count)
        return picks, self._labels_of(picks.rows)

    def members(self, clusters: np.ndarray, shares: np.ndarray) -> np.ndarray:
        found = np.zeros(len(clusters), np.int64)
        for place, cluster in enumerate(clusters.tolist()):
            drawn = self._store.draw_on_card(self._labels == cluster, shares[place : place + 1])
            found[place] = drawn[0] if len(drawn) else 0
        return found

    def _two_least(self) -> tuple[Tensor, Tensor]:
        """Each row's squared distance, and about that of its runner-up."""
        store, screen = self._store, self._store.screen
        bank, near = screen.bank(self._points), self._squares()
        labels, bounds = self._labels.clone(), self._bounds.clone()
        for block in store.blocks():
            searching = block.rows, store.records(block), bank, labels[block.span]
            self._count(*screen.label(*searching, bounds[block.span], store.fault))
        return near, torch.maximum((bounds.to(torch.float64) / screen.scale).square(), near)

    def removal_costs(self) -> np.ndarray:
        near, far = self._two_least()
        gaps = (far - near).clamp_(max=1e290)  # a bound with no runner-up behind it can overflow
        return self._store.add_by_label(self._labels, gaps, len(self._seen))[1]

    def close_calls(self) -> tuple[Picks, np.ndarray]:
        store, (near, far), tally = self._store, self._two_least(), self._ledger.totals.tally
        sizes = np.where(tally[:, totals.COUNT] > 0, tally[:, totals.WEIGHT], np.nan)
        own = self._card.put(sizes)[self._labels]
        promise = promise_of_moving(near, far, store.masses, own, float(np.nanmin(sizes)))
        most = most_close_calls(store, len(sizes))
        picks = store.pick_furthest(torch.where(promise > 0, promise, 0.0), most)
        squares = to_host(near[self._card.put(picks.rows)])
        return picks._replace(squares=squares), self._labels_of(picks.rows)

    def widths(self) -> np.ndarray:
        store, shape = self._store, self._seen.shape
        least, most = (self._card.empty(shape).fill_(end) for end in (np.inf, -np.inf))
        for span, run in store.runs():
            rows = store.weighted_rows(self._labels[span] >= 0, span)
            values = store.working(run, span)[rows]
            places = self._labels[span][rows].to(torch.int64)[:, None].expand(values.shape)
            least.scatter_reduce_(0, places, values, "amin")
            most.scatter_reduce_(0, places, values, "amax")
        return np.maximum(to_host(most - least), 0.0)

    def split(self, cluster: int, column: int, new: int) -> Sums:
        above = self._store.column_on_card(int(column)) > float(self._seen[cluster, column])
        self._labels.masked_fill_(above & (self._labels == int(cluster)), int(new))
        return self._after_transfer()

    def labels(self) -> Any:
        return self._store.hand_back(self._labels.clone())
