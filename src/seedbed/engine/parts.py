"""The seam between passes and the places where rows live: files on disk, or Dask workers.

A runner holds rows as a fixed series of parts. It takes a function to each part and brings the
answers back in row order. Functions and arguments may cross to another process, so functions are
defined at module level, arguments are small, and neither depends on timing.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from seedbed.core.threads import Threads

Call = Callable[..., Any]
#: The parts to visit, by number, each with arguments that follow the common ones.
Each = Mapping[int, tuple[Any, ...]]


class Part(Protocol):
    """A run of rows, seen from where it lives. It has at least one row."""

    first: int  #: the number of its first row among all rows
    height: int
    threads: Threads
    spare_bytes: int  #: how much `zeros` should be asked for, besides 64 bytes a row

    def rows(self) -> Any:
        """An array, a CSR matrix or a pandas table. Do not write to it, or keep it past a call."""

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
        """Room for what is kept about each row. The runner may hold it on disk between calls."""


class Visits(Protocol):
    """Calls `call(subject, *arguments)` for each part. The subject is the part, or its keeper."""

    def ask(self, call: Call, *arguments: Any, each: Each | None = None) -> Iterator[Any]:
        """The answers in row order. No later answer may depend on whether this call was made."""

    def add_up(self, call: Call, *arguments: Any) -> list[Any]:
        """The answers, which are tuples, added place by place with `+` in a fixed order."""

    def collect(
        self,
        call: Call,
        *arguments: Any,
        dtype: Any,
        width: int | None = None,
        each: Each | None = None,
    ) -> Any:
        """Answers with an entry for each row, as one array that need not fit in memory.

        A wide answer may be a generator of runs of rows. `each`, if given, names every part.
        """


class Keepers(Visits, Protocol):
    """An object beside each part, until this is dropped.

    A runner that loses one makes it again, and repeats the changes that it had been given.
    """

    def change(self, call: Call, *arguments: Any, each: Each | None = None) -> Iterator[Any]:
        """As `ask`, for a call that later answers depend on. Read it to the end."""

    def change_and_add_up(self, call: Call, *arguments: Any) -> list[Any]: ...

    def remake_by(self, make: Call, *arguments: Any, each: Each | None = None) -> None:
        """Say that `make(part, *arguments)` is a shorter way to the keepers as they now are."""


class Runner(Visits, Protocol):
    """All the parts."""

    heights: np.ndarray
    #: No rows, in the form that parts have: it gives the width, dtypes and column names.
    sample: Any
    threads: Threads  #: for work that stays with the algorithm
    spare_bytes: int  #: what the algorithm may hold, such as a sample of the rows

    def keep(self, make: Call, *arguments: Any, each: Each | None = None) -> Keepers:
        """Leave `make(part, *arguments)` beside each part. `each`, if given, names every part."""

    def mapped(self, call: Call, *arguments: Any) -> Runner:
        """Parts whose rows are `call(part, *arguments)`, which is computed once and stored."""

    def place(self, row: int) -> str:
        """Where a row is, for a message: "row 5 of b.npy"."""


class Source(Protocol):
    """Rows on disk. An error from it names the file."""

    sample: Any  #: as `Runner.sample`

    def cut(self, most_bytes: int) -> list[Piece]:
        """Runs of rows in order, none empty, each about this size or less once it is read."""

    def place(self, row: int) -> str: ...


class Piece(Protocol):
    height: int

    def read(self) -> Any:
        """As `Part.rows`. Any thread may call it."""

    def check(self) -> None:
        """Refuse, without reading it, a file that has changed since it was first opened."""
