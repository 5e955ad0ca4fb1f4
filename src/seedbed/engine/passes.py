"""The seam between algorithms and rows.

Only small arrays cross it. Centres, stopping rules and random draws stay in the algorithm, and
whatever has an entry for each row stays behind these protocols. Everything is float64, in the
working space: after standardising or scaling to unit length.
"""

from typing import NamedTuple, Protocol

import numpy as np

from seedbed.core.threads import Threads
from seedbed.kernels import totals
from seedbed.kernels.totals import Totals


class Picks(NamedTuple):
    """A few rows, brought across the seam."""

    rows: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    squares: np.ndarray  #: the squared distance from each to its centre


class Sums(NamedTuple):
    """The answer to `assign`. It is valid until the next pass of the same assignment."""

    moved: int  #: rows with weight that changed cluster
    inertia: float  #: kept up as rows move, so good to about 1e-8; `describe` measures it
    totals: Totals
    #: Some sums had lost their digits and were made afresh, so centres from them were off.
    mended: bool = False

    @property
    def counts(self) -> np.ndarray:
        """Rows with weight in each cluster."""
        return self.totals.tally[:, totals.COUNT]

    @property
    def weights(self) -> np.ndarray:
        return self.totals.tally[:, totals.WEIGHT] + self.totals.tally[:, totals.WEIGHT_LOW]

    @property
    def errors(self) -> np.ndarray:
        return self.totals.tally[:, totals.ERROR]

    @property
    def changed(self) -> np.ndarray:
        """Which clusters gained or lost a row since the centres were last given."""
        return self.totals.tally[:, totals.MOVES] > 0

    def move_to_means(self, centers: np.ndarray, chosen: np.ndarray) -> float:
        """Move the chosen centres that have rows, and return the sum of squared shifts."""
        return totals.move_to_means(self.totals, chosen, centers)

    def pooled(self) -> Sums:
        """The sums of all rows, as one cluster."""
        merged = (np.add.reduce(part, keepdims=True) for part in self.totals)
        return Sums(self.moved, self.inertia, Totals(*merged))


class SizeLimits(NamedTuple):
    """The least and the most rows for each cluster."""

    least: np.ndarray
    most: np.ndarray


class Description(NamedTuple):
    """Exact figures for each cluster."""

    sizes: np.ndarray
    weights: np.ndarray
    errors: np.ndarray


class Assignment(Protocol):
    """Each row's label. It remembers the centres it last saw, and works out how they moved."""

    #: Estimated cycles spent so far. Counted, not timed, so it is the same in every run.
    work: float

    def assign(self, centers: np.ndarray) -> Sums:
        """Give each row its nearest centre. A centre at infinity is parked, and gets none."""

    def transfer(self, rows: np.ndarray, clusters: np.ndarray) -> Sums:
        """Put a few rows in other clusters, until the next `assign`."""

    def renumber(self, order: np.ndarray) -> None:
        """Call cluster `order[i]` cluster i from now on. Any left out must be parked."""

    def describe(self) -> Description: ...

    def furthest(self, count: int) -> tuple[Picks, np.ndarray]:
        """Rows with weight that are furthest from their centres, in order, and their labels."""

    def members(self, clusters: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """From each of these clusters, the row at that share, in [0, 1), of its weight."""

    def removal_costs(self) -> np.ndarray:
        """About how much the error would rise if each centre alone were parked."""

    def close_calls(self) -> tuple[Picks, np.ndarray]:
        """Rows that might lower the error by changing cluster, and their labels."""

    def widths(self) -> np.ndarray:
        """The range of each column within each cluster."""

    def split(self, cluster: int, column: int, new: int) -> Sums:
        """Transfer to cluster `new` the rows that are above their centre in this column."""

    def labels(self) -> np.ndarray: ...


class KeepsCenters(Assignment, Protocol):
    """An assignment for which a trip of the centres across the seam costs as much as a pass."""

    def advance(self, n_held: int, unit_length: bool) -> tuple[Sums, float]:
        """Move all but the first centres to their means, if they have rows, and assign.

        Also returns the sum of squared shifts.
        """

    def fetch_centers(self, out: np.ndarray) -> None: ...


class Pool(Protocol):
    """Candidate centres, surveyed in one pass so that trying or adopting one is cheap."""

    def best_of(self, candidates: np.ndarray) -> int:
        """The candidate that would lower the cost most."""

    def adopt(self, candidate: int) -> None: ...


class Cover(Protocol):
    """Each row's squared distance to the nearest of a growing set of centres."""

    #: The most candidates that one pool should hold.
    pool_limit: int

    def add(self, points: np.ndarray) -> None: ...

    def survey(self, points: np.ndarray) -> Pool:
        """Start a pool, which ends any earlier one."""

    def draw(self, shares: np.ndarray) -> np.ndarray:
        """The rows at these shares, in [0, 1), of the cost. No rows if the cost is zero."""

    def mean_square(self) -> float:
        """The cost for each unit of weight."""

    def furthest(self, count: int) -> Picks:
        """The rows with weight that are furthest, in order, leaving out those at distance zero."""

    def squares_of(self, rows: np.ndarray) -> np.ndarray: ...

    def weights_owned(self) -> np.ndarray:
        """The weight of the rows nearest to each centre."""


class Engine(Protocol):
    """All the rows, wherever they are."""

    height: int
    width: int
    threads: Threads

    def start_assignment(self, n_clusters: int, limits: SizeLimits | None = None) -> Assignment:
        """With `limits`, `assign` gives the cheapest labels that meet them."""

    def start_cover(self, n_clusters: int) -> Cover:
        """`n_clusters` is how many centres to expect."""

    def draw(self, shares: np.ndarray, without: np.ndarray | None = None) -> np.ndarray:
        """The rows at these shares, in [0, 1), of the weight that is left `without` some."""

    def take(self, rows: np.ndarray) -> np.ndarray: ...

    def weights_of(self, rows: np.ndarray) -> np.ndarray: ...

    def sample_size(self) -> int:
        """How many rows the weights amount to, for judging what could be chance."""

    def halve(
        self, rows: np.ndarray, weights: np.ndarray, spans: np.ndarray, shares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Reorder each span of a weighted sample into two clusters, seeded by two random shares.

        Returns each span's mean, where its second cluster starts, and the error the cut saves.
        """

    def subset(self, rows: np.ndarray, weights: np.ndarray | None = None) -> Engine:
        """Some of the rows, in memory, with new weights."""

    def spread(self, point: np.ndarray) -> float:
        """The weighted sum of squared distances to one point."""

    def deviations(self) -> np.ndarray:
        """Each column's sample standard deviation, with weights counting as repeated rows."""

    def distinct_values(self) -> tuple[np.ndarray, np.ndarray]:
        """The first column's sorted values, each once, with their weights."""

    def pass_cycles(self, n_clusters: int) -> float:
        """The estimated cost of measuring every row against that many centres."""

    def nearest(self, centers: np.ndarray) -> np.ndarray:
        """Every row's label."""

    def squares_to(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Every row's squared distance to the centre that its label names."""

    def distances(self, centers: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """The distance from every row to every centre."""

    def check(self) -> None:
        """Refuse rows that are not finite. Passes that measure distances do this themselves."""
