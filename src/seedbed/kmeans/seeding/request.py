"""What a seeding is given."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seedbed.core.marks import Mark
from seedbed.core.progress import Monitor
from seedbed.engine.passes import Cover, Engine


class Request(NamedTuple):
    engine: Engine
    n_clusters: int
    random: np.random.Generator
    n_local_trials: int | None
    monitor: Monitor
    #: Centres that are already decided. They come first, and count towards `n_clusters`.
    held: np.ndarray

    def begin(self) -> tuple[Cover, list[np.ndarray]]:
        """A cover of the held centres, or else of one row drawn by weight, and those centres."""
        engine = self.engine
        first = self.held if len(self.held) else engine.take(engine.draw(self.random.random(1)))
        cover = engine.start_cover(self.n_clusters)
        cover.add(first)
        return cover, list(first)

    def stand_ins(self, cover: Cover, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to `size` rows in order, with weights that stand for all the rows."""
        # Half are drawn by squared distance, so that small far groups are not missed.
        shares = (np.arange(size // 2) + self.random.random((2, size // 2))) / (size // 2)
        shares = np.minimum(shares, np.nextafter(1, 0))
        drawn = np.concatenate((self.engine.draw(shares[0]), cover.draw(shares[1])))
        rows, counts = np.unique(drawn, return_counts=True)
        return rows, counts / (1 + cover.squares_of(rows) / (cover.mean_square() or 1.0))

    def resume(self, cover: Cover, centers: list[np.ndarray]) -> Mark:
        """Add to both what had been chosen when the mark was last given the centres."""
        mark = self.monitor.mark("seeding", self.random)
        if mark.saved:
            cover.add(chosen := np.array(mark.saved[0][len(centers) :]))
            centers.extend(chosen)
        return mark

    def report(self, chosen: int) -> None:
        self.monitor.report("seeding", chosen, self.n_clusters)


#: Returns centres in the order chosen; fewer than asked for if the distinct rows run out.
Seeding = Callable[[Request], np.ndarray]
