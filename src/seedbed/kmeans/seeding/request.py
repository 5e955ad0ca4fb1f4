"""What a seeding is given."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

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

    def report(self, chosen: int) -> None:
        self.monitor.report("seeding", chosen, self.n_clusters)


#: Returns centres in the order chosen; fewer than asked for if the distinct rows run out.
Seeding = Callable[[Request], np.ndarray]
