"""An assignment's centres, which stay on the card from one pass to the next."""

from collections.abc import Callable

import numpy as np
import torch

from seedbed.engine.shards.gpu.card import Card
from seedbed.engine.shards.gpu.ledger import Ledger
from seedbed.engine.shards.gpu.screen import Bank, Screen
from seedbed.kernels.gpu import centers


class Centers:
    """They start parked, so that the first pass trusts no bound."""

    def __init__(self, card: Card, screen: Screen, ledger: Ledger, width: int) -> None:
        self._card, self._screen, self._ledger, count = card, screen, ledger, len(ledger.sums)
        self.proposed, self.shifts = card.empty((count, width)), card.empty(count, torch.float32)
        self.bank = Bank(card.empty((count, width)).fill_(np.inf), screen.room_for_bank(count))
        self._repeats: dict[tuple[int, bool], Callable[[], None]] = {}

    def propose(self, points: np.ndarray) -> None:
        self.proposed.copy_(torch.from_numpy(points), non_blocking=True)

    def are_as_proposed(self) -> bool:
        return bool(torch.equal(self.proposed, self.bank.points))

    def move(self, n_given: int, unit_length: bool) -> None:
        """The first go where they are proposed, and the others to their means."""
        if repeat := self._repeats.get(how := (n_given, unit_length)):
            repeat()
        else:
            with self._card.recording() as repeat:
                self._launch(*how)
            self._repeats[how] = repeat

    def _launch(self, n_given: int, unit_length: bool) -> None:
        screen, ledger, (count, width) = self._screen, self._ledger, self.proposed.shape
        step = min(1024, max(32, 1 << (screen.depth - 1).bit_length()))
        self._card.launch(
            centers.move,
            count,
            *(self.proposed, self.bank.points, width, n_given),
            *(ledger.sums, ledger.sums.shape[2], ledger.tally),
            *(ledger.squares, self.shifts, ledger.counters),
            *(screen.ones, screen.frame, *self.bank.records),
            UNIT=unit_length,
            DEPTH=screen.depth,
            STEP=step,
            num_warps=max(1, step // 128),
        )
