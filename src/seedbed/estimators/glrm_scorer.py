"""A fitted `GLRM` applied to rows: all of them in memory, or one part after another."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from operator import methodcaller
from typing import Any

import numpy as np
from scipy import sparse

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.engine.gathering import firsts_of
from seedbed.engine.parts import Part, Runner
from seedbed.estimators.glrm_cells import Coder, as_numbers, in_own_types
from seedbed.glrm.blocks import Blocks
from seedbed.glrm.columns import check_domains, dense_sample, measure
from seedbed.glrm.hiding import Hiding
from seedbed.glrm.model import ColumnErrors, Model
from seedbed.tables.kinds import is_table

_RUN_CELLS = 1 << 20


@dataclasses.dataclass(frozen=True)
class Scorer:
    coder: Coder
    model: Model
    input_names: Sequence[Any]
    absent_are_gaps: bool
    threads: Threads
    first: int = 0  #: the number of the first row, for messages

    def transform(self, X: Any) -> np.ndarray:
        return self._embed(self.blocks(self.cells(X)))

    def inverse_transform(self, X: Any, original_units: bool) -> Any:
        cells = self.model.rebuild(self._as_embedding(X), self.threads, original_units)
        return self.coder.decode(cells, original_units)

    def impute(self, X: Any, shrink: bool) -> Any:
        coder, rows = self.coder, self._plain(X)
        blocks = self.blocks(coder.encode(rows))
        x = self._embed(blocks, shrink)
        if coder.encoding is None and not isinstance(rows, np.ndarray):
            if not (blocks.absent_are_gaps or np.isnan(rows.data).any()):
                return rows.copy()
            rows = dense_sample(self.blocks(rows), slice(None))
        filled = coder.fill(rows, self.model.rebuild(x, self.threads, for_filling=shrink))
        if is_table(X):
            return in_own_types(filled, X)
        return filled.to_numpy() if is_table(filled) else filled

    def errors(self, cells: Any, hiding: Hiding | None, embedding: Any = None) -> ColumnErrors:
        truth = self.blocks(cells)
        if embedding is not None:
            x = self._as_embedding(embedding)
            check_embedding(len(x), truth.height, hiding)
        elif hiding is None:
            x = self._embed(truth)
        else:
            shown, truth = map(self.blocks, hiding.split(truth))
            x = self._embed(shown, for_filling=True)
        if hiding or embedding is not None:
            measure(truth, self.coder.names)  # refuses infinities
        return self.model.errors(x, truth, for_filling=hiding is not None)

    def cells(self, X: Any) -> Any:
        return self.coder.encode(self._plain(X))

    def blocks(self, cells: Any) -> Blocks:
        return Blocks(cells, self.threads, self.absent_are_gaps, self.first)

    def _embed(self, blocks: Blocks, for_filling: bool = False) -> np.ndarray:
        if not for_filling and (x := self.model.embed_if_plain(blocks)) is not None:
            return x
        layout, names = self.model.problem.layout, self.coder.names
        moments = measure(blocks, names)
        check_domains(blocks, moments, layout.kinds, layout.kind_of, names)
        if for_filling:
            return self.model.embed_for_filling(blocks)
        return self.model.embed(blocks, bool((moments.seen < blocks.height).any()))

    def _as_embedding(self, X: Any) -> np.ndarray:
        x, rank = np.ascontiguousarray(as_numbers(X), np.float64), self.model.y.shape[1]
        if x.shape[1] != rank or not np.isfinite(x).all():
            raise InputError(
                f"an embedding must have {rank} columns of finite numbers; got shape {x.shape}"
            )
        return x

    def _plain(self, X: Any) -> Any:
        if sparse.issparse(X) and (self.coder.encoding or self.coder.steps):  # need every cell
            X = dense_sample(self.blocks(as_numbers(X)), slice(None))
        return self.coder.plain(X, self.input_names)

    def beside(self, part: Part, skipped: int = 0) -> Scorer:
        return dataclasses.replace(self, threads=part.threads, first=part.first + skipped)


def check_embedding(height: int, wanted: int, hiding: Hiding | None) -> None:
    if hiding or height != wanted:
        raise InputError("an embedding needs a row for each row of X, and no hidden cells")


class PartedScorer:
    """As `Scorer`. Arrays are collected, and tables and sparse rows come a run at a time."""

    def __init__(self, scorer: Scorer, runner: Runner) -> None:
        # Parts get the summary of the training X, and not X itself.
        model = dataclasses.replace(scorer.model, training=scorer.model.cloud)
        self._scorer, self._runner = dataclasses.replace(scorer, model=model), runner

    def transform(self) -> Any:
        arguments, rank = (self._scorer, self._reader()), self._scorer.model.y.shape[1]
        return self._runner.collect(_transform, *arguments, dtype=np.float64, width=rank)

    def inverse_transform(self, original_units: bool) -> Any:
        scorer, sample = self._scorer, self._runner.sample
        scorer.inverse_transform(np.zeros((1, sample.shape[1])), original_units)  # checks the width
        dtype = None if scorer.coder.encoding else np.float64
        return self._rows(Scorer.inverse_transform, original_units, dtype)

    def impute(self, shrink: bool) -> Any:
        sample = self._runner.sample
        self._reader()
        is_plain = isinstance(sample, np.ndarray) and not self._scorer.coder.encoding
        return self._rows(Scorer.impute, shrink, sample.dtype if is_plain else None)

    def errors(self, hiding: Hiding | None, embedding: Any = None) -> ColumnErrors:
        runner, arguments = self._runner, (self._scorer, self._reader(), hiding)
        if embedding is None:
            return ColumnErrors(*runner.add_up(_errors, *arguments))
        firsts, sums = firsts_of(runner), np.zeros(1)
        check_embedding(len(embedding), firsts[-1], hiding)
        for at in range(len(runner.heights)):
            own = np.asarray(embedding[firsts[at] : firsts[at + 1]])
            sums = sums + sum(map(np.array, runner.ask(_errors, *arguments, each={at: (own,)})))
        return ColumnErrors(*sums)

    def errors_on_cells(self, hiding: Hiding) -> ColumnErrors:
        """For parts that are already encoded."""
        reader = methodcaller("rows")
        return ColumnErrors(*self._runner.add_up(_errors, self._scorer, reader, hiding))

    def _reader(self) -> Callable[[Part], Any] | None:
        """How a part of a table becomes cells. Rows that do not suit the model are refused now."""
        scorer, sample = self._scorer, self._runner.sample
        if scorer.coder.encoding and is_table(sample):
            return scorer.coder.part_encoder(self._runner)
        scorer.coder.check_width(sample.shape[1], scorer.input_names)
        return None

    def _rows(self, method: Any, option: bool, dtype: Any) -> Any:
        runner, arguments = self._runner, (self._scorer, method, option)
        if dtype is not None:
            return runner.collect(_runs, *arguments, dtype=dtype, width=self._scorer.coder.width)
        return (run for runs in runner.ask(_listed_runs, *arguments) for run in runs)


def _cells(part: Part, scorer: Scorer, reader: Any) -> Any:
    return reader(part) if reader else scorer.beside(part).cells(part.rows())


def _transform(part: Part, scorer: Scorer, reader: Any) -> np.ndarray:
    own = scorer.beside(part)
    return own._embed(own.blocks(_cells(part, scorer, reader)))


def _errors(part: Part, scorer: Scorer, reader: Any, *arguments: Any) -> ColumnErrors:
    return scorer.beside(part).errors(_cells(part, scorer, reader), *arguments)


def _runs(part: Part, scorer: Scorer, method: Any, option: bool) -> Iterator[Any]:
    rows = part.rows()
    # A table's columns are typed from all their cells, so it stays whole.
    step = part.height if is_table(rows) else max(_RUN_CELLS // scorer.coder.width, 256)
    for first in range(0, part.height, step):
        run = rows if step >= part.height else rows[first : first + step]
        yield method(scorer.beside(part, first), run, option)


def _listed_runs(*arguments: Any) -> list[Any]:
    return list(_runs(*arguments))
