"""What the solvers ask of a table, and the table whose rows a runner holds in parts."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from seedbed.core.threads import Threads
from seedbed.engine.gathering import firsts_of, take_rows
from seedbed.engine.parts import Call, Part, Runner
from seedbed.glrm.blocks import Blocks, storable

Told = list[tuple[Call, tuple[Any, ...]]]


class Table(Protocol):
    """Calls `call(blocks, *arguments)` on the `Blocks` of each part. `Blocks` is one itself."""

    height: int
    width: int
    stored: int  #: cells
    is_sparse: bool
    is_single: bool  #: float32 holds every cell
    is_parted: bool  #: so a pass costs a read of the disk, or a round trip
    absent_are_gaps: bool
    threads: Threads

    def tell(self, call: Call, *arguments: Any) -> None:
        """For a call without an answer. It may wait, and go with the next."""

    def ask(self, call: Call, *arguments: Any) -> Iterator[Any]:
        """The answers in row order, of a call that changes nothing."""

    def add_up(self, call: Call, *arguments: Any) -> list[Any]:
        """As `ask`, with the answers added place by place."""

    def move(self, call: Call, *arguments: Any) -> list[Any]:
        """As `add_up`, for a call that moves X."""

    def take(self, chosen: np.ndarray | slice) -> Any:
        """Some rows, by rising number."""

    def begin(self, rank: int, x: np.ndarray | None) -> None:
        """Start from this X, or from zero."""

    def finish(self, rank: int) -> Any:
        """The X that was settled on. No other is kept."""

    def place(self, row: int) -> str: ...


class _PartBlocks(Blocks):
    """Keeps X beside its part, and has the rows only during a call that needs them."""

    def __init__(self, part: Part, absent_are_gaps: bool) -> None:
        super().__init__(part.rows(), part.threads, absent_are_gaps, part.first)
        self._part, self.zeros = part, part.zeros

    @property
    def rows(self) -> Any:
        if self._rows is None:
            self._rows = storable(self._part.rows())
        return self._rows

    def let_go(self) -> None:
        self._rows = None
        self.__dict__.pop("_blocks", None)


class _Keeper:
    def __init__(self, part: Part, absent_are_gaps: bool) -> None:
        self._made_from = part, absent_are_gaps
        self._blocks: _PartBlocks | None = None

    def visit(self, told: Told, call: Call, *arguments: Any) -> Any:
        self._blocks = blocks = self._blocks or _PartBlocks(*self._made_from)
        try:
            for earlier, its_arguments in told:
                earlier(blocks, *its_arguments)
            return call(blocks, *arguments)
        finally:
            blocks.let_go()


def _count_stored(blocks: Blocks) -> tuple[int]:
    return (blocks.stored,)


def _drop_factor(blocks: Blocks) -> tuple[int]:
    blocks.factor = None
    return (0,)


def _found(blocks: Blocks) -> np.ndarray:
    return blocks.found


class PartedTable:
    """`runner` holds cells: numbers, level codes and NaN."""

    is_parted = True

    def __init__(self, runner: Runner, absent_are_gaps: bool) -> None:
        self.runner, self.threads, self.place = runner, runner.threads, runner.place
        self._keepers = runner.keep(_Keeper, absent_are_gaps)
        self._told: Told = []
        sample = storable(runner.sample)
        self.height, self.width = int(runner.heights.sum()), sample.shape[1]
        self.is_sparse, self.is_single = (
            not isinstance(sample, np.ndarray),
            sample.dtype.itemsize < 8,
        )
        self.absent_are_gaps = absent_are_gaps and self.is_sparse
        self.stored = self.height * self.width
        if self.is_sparse:
            self.stored = int(self.add_up(_count_stored)[0])

    def _waiting(self) -> Told:
        told, self._told = self._told, []
        return told

    def tell(self, call: Call, *arguments: Any) -> None:
        self._told.append((call, arguments))

    def ask(self, call: Call, *arguments: Any) -> Iterator[Any]:
        if self._told:
            told = self._waiting()
            return iter(list(self._keepers.change(_Keeper.visit, told, call, *arguments)))
        return self._keepers.ask(_Keeper.visit, [], call, *arguments)

    def add_up(self, call: Call, *arguments: Any) -> list[Any]:
        if self._told:
            return self.move(call, *arguments)
        return self._keepers.add_up(_Keeper.visit, [], call, *arguments)

    def move(self, call: Call, *arguments: Any) -> list[Any]:
        return self._keepers.change_and_add_up(_Keeper.visit, self._waiting(), call, *arguments)

    def take(self, chosen: np.ndarray | slice) -> Any:
        numbers = np.arange(*chosen.indices(self.height)) if isinstance(chosen, slice) else chosen
        return storable(take_rows(self.runner, numbers))

    def begin(self, rank: int, x: np.ndarray | None) -> None:
        if x is None:
            self.tell(Blocks.begin, rank, None)
            return
        shares = np.split(x, firsts_of(self.runner)[1:-1])
        each = {number: (share,) for number, share in enumerate(shares)}
        list(self._keepers.change(_Keeper.visit, self._waiting(), Blocks.begin, rank, each=each))

    def finish(self, rank: int) -> Any:
        self.move(_drop_factor)
        return self._keepers.collect(_Keeper.visit, [], _found, dtype=np.float64, width=rank)
