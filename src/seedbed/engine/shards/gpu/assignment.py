"""Labels, bounds and sums on the card."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seedbed.engine.passes import Description, Picks, Sums
from seedbed.engine.shards.assignment import most_close_calls, promise_of_moving
from seedbed.engine.shards.gpu.card import explains_full_card, to_host
from seedbed.engine.shards.gpu.centers import Centers
from seedbed.engine.shards.gpu.ledger import Ledger
from seedbed.engine.shards.gpu.screen import Movers
from seedbed.engine.shards.gpu.shard import PASS_CYCLES, Block, GpuStore
from seedbed.kernels import totals
from seedbed.kernels.gpu.counters import DOUBTFUL, FAULT, MOVED, UNSETTLED


@explains_full_card
class GpuAssignment:
    def __init__(self, store: GpuStore, n_clusters: int) -> None:
        self._store, self._card = store, store.card
        self._labels = store.card.zeros(store.height, torch.int32)
        self._booked = self._labels - 1  # where each row is counted in the totals
        #: In the screen's units, a bound below the distance to every centre but a row's own.
        self._bounds = store.card.zeros(store.height, torch.float32)
        self._make_room(n_clusters)
        self._exact, self._first_in_play = False, 0
        self.work, self.rows_screened, self.rechecks = 0.0, 0, 0

    def _make_room(self, n_clusters: int) -> None:
        self._ledger = Ledger(self._card, n_clusters, self._store.width)
        self._centers = Centers(self._card, self._store.screen, self._ledger, self._store.width)
        self._points, self._n_clusters = self._centers.bank.points, n_clusters

    def assign(self, centers: np.ndarray) -> Sums:
        self._first_in_play = int((centers[:, 0] < np.inf).argmax())
        self._centers.propose(centers)
        self.work += centers.size
        settled = self._exact and self._centers.are_as_proposed()
        self._centers.move(len(centers), False)
        if settled:
            self._ledger.receive()
        return self._audited(0 if settled else self._search())

    def advance(self, n_held: int, unit_length: bool) -> tuple[Sums, float]:
        self._centers.move(n_held, unit_length)
        moved = self._search()
        return self._audited(moved), float(np.add.reduce(self._ledger.host_squares))

    def fetch_centers(self, out: np.ndarray) -> None:
        torch.from_numpy(out).copy_(self._points)

    def _search(self) -> int:
        """Label and book every row, with one wait for each block. Returns how many moved."""
        store, shifts, moved = self._store, self._centers.shifts, 0
        if recorded := store.recorded.get(self._ledger):
            repeat, *concluding = recorded
            repeat()
            moved = self._conclude(*concluding)
        elif store.is_one_block():
            (block,) = store.blocks()
            store.records(block)  # or encoding them would be repeated too
            store.recorded.clear()
            with self._card.recording() as repeat:
                decide_the_rest = self._launch(block, store.screen.movers(shifts))
            store.recorded[self._ledger] = repeat, block, decide_the_rest
            moved = self._conclude(block, decide_the_rest)
        else:
            movers = store.screen.movers(shifts)
            for block in store.blocks():
                self._ledger.counters.zero_()
                moved += self._conclude(block, self._launch(block, movers))
        if store.blank is not None:
            self._labels.masked_fill_(store.blank, self._first_in_play)
        self._exact = True
        return moved

    def _launch(self, block: Block, movers: Movers | None) -> Callable[[int], bool]:
        store, bank, span = self._store, self._centers.bank, block.span
        searching = block.rows, store.records(block), bank, self._labels[span], self._bounds[span]
        decide_the_rest = store.screen.label(*searching, self._ledger.counters, movers)
        self._book(block, store.screen.most_marked(bank))
        return decide_the_rest

    def _conclude(self, block: Block, decide_the_rest: Callable[[int], bool]) -> int:
        screen, counts, height = self._store.screen, self._ledger.receive(), len(block.rows.cells)
        if decide_the_rest(counts[DOUBTFUL]):
            self._book(block, height)
            counts = self._ledger.receive()
        if counts[FAULT]:
            self._store.refuse()
        movers = screen.usual_movers(self._n_clusters)
        self._count(counts[UNSETTLED] if movers else height, counts[DOUBTFUL])
        self.work += screen.cycles(height, movers) if movers else 0
        return counts[MOVED]

    def _count(self, screened: int, doubts: int) -> None:
        self.rows_screened, self.rechecks = self.rows_screened + screened, self.rechecks + doubts
        self.work += self._store.screen.cycles(screened + 2 * doubts, self._n_clusters)

    def transfer(self, rows: np.ndarray, clusters: np.ndarray) -> Sums:
        places = self._card.put(rows, np.int64)
        self._labels[places] = self._card.put(clusters, np.int32)
        return self._after_transfer()

    def _after_transfer(self) -> Sums:
        self._bounds.masked_fill_(self._labels != self._booked, 0.0)
        self._exact = False
        return self._audited(self._book_all())

    def _book(self, block: Block, most_doubts: int = 0) -> None:
        span = block.span
        labelled = self._labels[span], self._booked[span], most_doubts
        self._ledger.book(block.rows, self._store.masses[span], self._points, *labelled)

    def _book_all(self) -> int:
        moved = 0
        for block in self._store.blocks():
            self._ledger.counters.zero_()
            self._book(block)
            moved += self._ledger.receive()[MOVED]
        return moved

    def _audited(self, moved: int) -> Sums:
        ledger = self._ledger
        self.work += PASS_CYCLES
        inertia = ledger.audit()
        if mended := math.isnan(inertia):
            cleared = self._card.put(ledger.host_tally[:, totals.COUNT] == 0)
            self._booked.masked_fill_(cleared[self._booked], -1)
            ledger.send()
            self._book_all()
            inertia = ledger.audit()
        if not inertia < np.inf:
            self._store.refuse()
        return ledger.answer(moved, inertia, mended)

    def renumber(self, order: np.ndarray) -> None:
        card, old, points = self._card, self._ledger, self._points
        new_numbers, kept = np.zeros(self._n_clusters, np.int32), card.put(order, np.int64)
        new_numbers[order] = np.arange(len(order))
        self._labels = card.put(new_numbers)[self._labels]
        self._booked, self._exact = self._labels.clone(), False
        self._make_room(len(order))
        self._points.copy_(points[kept])
        self._centers.proposed.copy_(self._points)
        self._ledger.sums.copy_(old.sums[kept])
        self._ledger.tally.copy_(old.tally[kept])
        self._ledger.receive()

    def _squares(self) -> Tensor:
        self.work += self._store.pass_cycles(200)
        return self._store.measure(self._points, self._labels)

    def _labels_of(self, rows: np.ndarray) -> np.ndarray:
        return to_host(self._labels[self._card.put(rows, np.int64)])

    def describe(self) -> Description:
        store, count = self._store, self._n_clusters
        weights, errors, sizes = store.add_by_label(self._labels, self._squares(), count)
        if not np.add.reduce(errors) < np.inf:
            self._store.refuse()
        if store.has_weight is not None:
            sizes = to_host(torch.bincount(self._labels, minlength=count))
        return Description(sizes.astype(np.int64), weights, errors)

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
        bounds = torch.empty_like(self._bounds)
        for block in store.blocks():
            _, bounds[block.span], doubts = store.label_block(block, bank)
            self._count(len(block.rows.cells), doubts)
        return near, torch.maximum((bounds.to(torch.float64) / screen.scale).square(), near)

    def removal_costs(self) -> np.ndarray:
        near, far = self._two_least()
        gaps = (far - near).clamp_(max=1e290)  # a bound with no runner-up behind it can overflow
        return self._store.add_by_label(self._labels, gaps, self._n_clusters)[1]

    def close_calls(self) -> tuple[Picks, np.ndarray]:
        store, (near, far), tally = self._store, self._two_least(), self._ledger.host_tally
        sizes = np.where(tally[:, totals.COUNT] > 0, tally[:, totals.WEIGHT], np.nan)
        own = self._card.put(sizes)[self._labels]
        promise = promise_of_moving(near, far, store.masses, own, float(np.nanmin(sizes)))
        most = most_close_calls(store, len(sizes))
        picks = store.pick_furthest(torch.where(promise > 0, promise, 0.0), most)
        squares = to_host(near[self._card.put(picks.rows)])
        return picks._replace(squares=squares), self._labels_of(picks.rows)

    def widths(self) -> np.ndarray:
        store, shape = self._store, self._points.shape
        least, most = (self._card.empty(shape).fill_(end) for end in (np.inf, -np.inf))
        for span, run in store.runs():
            rows = store.weighted_rows(self._labels[span] >= 0, span)
            values = store.working(run, span)[rows]
            places = self._labels[span][rows].to(torch.int64)[:, None].expand(values.shape)
            least.scatter_reduce_(0, places, values, "amin")
            most.scatter_reduce_(0, places, values, "amax")
        return np.maximum(to_host(most - least), 0.0)

    def split(self, cluster: int, column: int, new: int) -> Sums:
        above = self._store.column_on_card(int(column)) > float(self._points[cluster, column])
        self._labels.masked_fill_(above & (self._labels == int(cluster)), int(new))
        return self._after_transfer()

    def labels(self) -> Any:
        return self._store.hand_back(self._labels.clone())
