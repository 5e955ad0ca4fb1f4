"""What is minimised: the columns, their losses and scaling, and a regulariser on each factor."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from seedbed.glrm.losses import QUADRATIC, Loss
from seedbed.glrm.regularizers import NONE, Regularizer, nothing
from seedbed.kernels.glrm import models
from seedbed.kernels.glrm.formulas import compile_loss, compile_penalty, compile_prox
from seedbed.kernels.glrm.lines import ROWS
from seedbed.kernels.glrm.sweeps import ABOVE_LEVEL, AS_IS, COLUMN, IS_LEVEL

_METHODS = {
    "ridge": models.RIDGE,
    "entrywise": models.ENTRYWISE,
    "one entry": models.ONE_ENTRY,
    "general": models.GENERAL,
}
_CODINGS = {"levels": IS_LEVEL, "ordered levels": ABOVE_LEVEL}
NO_NUMBERS, NO_ROWS = np.empty(0), np.empty((0, 0))


def scratch(lines: int) -> np.ndarray:
    return np.empty(lines * ROWS)


@dataclass(frozen=True, eq=False)
class Layout:
    """The table's columns. Cells are numbers, level codes from 0, or NaN."""

    kinds: tuple[Loss, ...]  #: the losses in use
    kind_of: np.ndarray  #: for each column, its place in `kinds`
    levels: np.ndarray  #: for each column, how many levels it has, or 0
    shift: np.ndarray  #: a working value is (value - shift) * factor
    factor: np.ndarray
    unit: float  #: the usual size of a working number, by which kinks are rounded

    @cached_property
    def codings(self) -> np.ndarray:
        return np.array([_CODINGS.get(loss.domain, AS_IS) for loss in self.kinds])[self.kind_of]

    @cached_property
    def edges(self) -> np.ndarray:
        """Column j of the table has the columns of Y from edges[j] up to edges[j + 1]."""
        widths = np.where(self.codings == AS_IS, 1, self.levels - (self.codings == ABOVE_LEVEL))
        return np.concatenate(([0], widths.cumsum()))

    @property
    def width(self) -> int:
        """Columns of Y."""
        return int(self.edges[-1])

    @cached_property
    def sources(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.levels)), np.diff(self.edges))

    @property
    def is_quadratic(self) -> bool:
        return self.kinds == (QUADRATIC,)

    @property
    def is_linear(self) -> bool:
        """Whether a cell is its fitted value, unscaled."""
        return all(loss.decode is QUADRATIC.decode for loss in self.kinds)

    @property
    def has_kinks(self) -> bool:
        return any(loss.kinked for loss in self.kinds)

    def records(self, convex_only: bool = False) -> np.ndarray:
        """Y's columns, for the kernels. `convex_only` swaps any other loss for the quadratic."""
        kinds = [loss if loss.convex or not convex_only else QUADRATIC for loss in self.kinds]
        by_kind = np.zeros(len(kinds), COLUMN)
        by_kind["loss"] = [compile_loss(loss.formula).address for loss in kinds]
        by_kind["parameter"] = [loss.parameter for loss in kinds]
        by_kind["unit"] = [self.unit if loss.scalable else 1.0 for loss in kinds]
        records = by_kind[self.kind_of[self.sources]]
        records["source"], records["coding"] = self.sources, self.codings[self.sources]
        records["level"], records["caution"] = np.arange(self.width) - self.edges[self.sources], 1
        return records

    @cached_property
    def usual_records(self) -> np.ndarray:
        return self.records()

    def __getstate__(self) -> dict[str, object]:
        """Records hold addresses, which mean nothing to another process."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def with_targets(self, targets: np.ndarray) -> Layout:
        """With further columns, under quadratic loss, in which a 1 stands for these values."""
        kinds, zeros = tuple(dict.fromkeys((*self.kinds, QUADRATIC))), np.zeros(len(targets), int)
        extra = zeros + kinds.index(QUADRATIC), zeros, zeros, targets
        own = self.kind_of, self.levels, self.shift, self.factor
        kind_of, levels, shift, factor = map(np.append, own, extra, strict=True)
        return Layout(kinds, kind_of, levels, shift, factor, self.unit)

    def expand(self, cells: np.ndarray) -> np.ndarray:
        """Rows of cells as the values of XY that would roughly fit them. Gaps stay NaN."""
        working = ((cells - self.shift) * self.factor)[:, self.sources]
        if self.is_quadratic:
            return working
        level = np.arange(self.width) - self.edges[self.sources]
        coding, gaps = self.codings[self.sources], np.isnan(working)
        coded = np.where(coding == IS_LEVEL, working == level, working > level)
        working = np.where((coding == AS_IS) | gaps, working, coded)
        for kind, loss in enumerate(self.kinds):
            own = self.kind_of[self.sources] == kind
            working[:, own] = loss.encode(working[:, own])
        return working

    def decode(self, fitted: np.ndarray, original_units: bool = True) -> np.ndarray:
        """Rows of XY as cells."""
        cells, plain = np.empty((len(fitted), len(self.levels))), self.codings == AS_IS
        for kind, loss in enumerate(self.kinds):
            own = np.flatnonzero(plain & (self.kind_of == kind))
            if len(own):
                cells[:, own] = loss.decode(fitted[:, self.edges[own]])
        for column in np.flatnonzero(~plain):
            scores = fitted[:, self.edges[column] : self.edges[column + 1]]
            cells[:, column] = self.kinds[self.kind_of[column]].decode(scores)
        return cells / self.factor + self.shift if original_units else cells


@dataclass(frozen=True)
class Term:
    """A regulariser with its weight."""

    regularizer: Regularizer = NONE
    gamma: float = 0.0

    @classmethod
    def of(cls, regularizer: Regularizer, gamma: float) -> Term:
        """In its simplest form: a constraint needs no weight, and an unweighted penalty is none."""
        if regularizer.penalty is nothing:
            return cls(regularizer)
        term = cls(regularizer, gamma)
        return cls() if term.is_soft and not gamma else term

    @property
    def is_ridge(self) -> bool:
        return self.regularizer.structure == "ridge"

    @property
    def is_soft(self) -> bool:
        """A penalty, and no constraint."""
        return bool(self.regularizer.degree) and not self.regularizer.non_negative

    @property
    def is_discrete(self) -> bool:
        return self.regularizer.structure == "one entry"

    @cached_property
    def compiled(self) -> models.Penalty:
        own = self.regularizer
        entrywise = own.structure in ("ridge", "entrywise")
        value, prox = compile_penalty(own.penalty, entrywise), compile_prox(own.prox, entrywise)
        return models.Penalty(_METHODS[own.structure], self.gamma, value.address, prox.address)

    def __getstate__(self) -> dict[str, object]:
        """Addresses mean nothing to another process."""
        return {"regularizer": self.regularizer, "gamma": self.gamma}

    def move(
        self,
        vectors: np.ndarray,
        slopes: np.ndarray = NO_ROWS,
        shared: np.ndarray = NO_NUMBERS,
        scales: np.ndarray = NO_NUMBERS,
        effort: int = 0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The vectors after `move_vectors`, and their penalties. By default, only projected."""
        moved, penalties = np.array(vectors, np.float64, order="C"), np.empty(len(vectors))
        room = scratch(models.vector_lines(moved.shape[1]))
        models.move_vectors(moved, slopes, shared, self.compiled, scales, effort, penalties, room)
        return moved, penalties


@dataclass(frozen=True)
class Problem:
    layout: Layout
    on_x: Term
    on_y: Term
