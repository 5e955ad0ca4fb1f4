"""How a table's rows become numbers and level codes, and come back."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.engine.parts import Part, Runner
from seedbed.tables.cells import Typist
from seedbed.tables.columns import GAP, UNSEEN, Column, number_block
from seedbed.tables.frames import as_frame, as_text, like
from seedbed.tables.learning import Wishes, learn_in_memory
from seedbed.tables.names import find_columns
from seedbed.tables.surveys import (
    Recipe,
    gaps_of,
    learn_over_parts,
    numbered,
    retyped,
    spellings_of,
    values_of,
)

#: With `levels`, a column's keys in a model file. They outlive any change to `Column`.
_SAVED = ("name", "kind", "dtype", "gaps", "note", "mean", "deviation", "mode", "ordered")


class Encoded(NamedTuple):
    """Rows in their original units, with nothing filled. Each column is contiguous."""

    numbers: np.ndarray  #: float64, a column for each of `Encoding.numeric`; NaN is a gap
    codes: np.ndarray  #: int32, a column for each of `Encoding.categorical`; or GAP, or UNSEEN


class Encoding:
    """What was learnt of a table's columns."""

    def __init__(self, columns: Collection[Column], left_out: dict[Any, str]) -> None:
        #: The columns that are used, in the table's order.
        self.columns = tuple(columns)
        #: Why each other is not: identifier, free text, constant, empty, lists or ignored.
        self.left_out = left_out
        self.numeric = tuple(column for column in self.columns if not column.has_levels)
        self.categorical = tuple(column for column in self.columns if column.has_levels)
        self.names = [column.name for column in self.columns]

    @classmethod
    def learn(
        cls,
        table: Any,
        weights: np.ndarray | None = None,
        *,
        categorical: Collection[Any] = (),
        ignore: Collection[Any] = (),
        keep: Collection[Any] = (),
        keep_constant: bool = False,
        literal: bool = False,
        threads: Threads | None = None,
    ) -> tuple[Self, Encoded]:
        """The encoding of a pandas, polars or Arrow table, and that table encoded.

        Columns in `categorical` get levels whatever they hold. Those, and the ones in `keep`,
        are never taken for identifiers or free text. With `literal`, numbers are amounts unless
        they are named as an identifier and all differ. `weights` are the rows'.
        """
        frame, threads = as_frame(table), threads or Threads()
        if not frame.size:
            raise InputError(f"the table has no {'columns' if len(frame) else 'rows'}")
        wishes = Wishes(frame.columns.tolist(), categorical, ignore, keep, keep_constant, literal)
        answers, values = learn_in_memory(frame, weights, wishes, threads)
        encoding = cls(*wishes.sorted_out(answers))
        return encoding, encoding._gather(values, threads)

    @classmethod
    def learn_parts(
        cls, runner: Runner, weights: np.ndarray | None = None, **choices: Any
    ) -> tuple[Self, LearntParts]:
        """As `learn`, for parts that are pandas tables. It gives a function that encodes one."""
        wishes = Wishes(as_frame(runner.sample).columns.tolist(), **choices)
        answers, recipes = learn_over_parts(runner, weights, wishes)
        encoding = cls(*wishes.sorted_out(answers))
        return encoding, LearntParts(encoding, recipes)

    def encode(self, table: Any, what: str = "the table") -> Encoded:
        """New rows, matched by column name and level label. Other columns are not looked at."""
        frame = as_frame(table)
        places = find_columns(self.names, frame.columns.tolist(), what)
        columns = list(zip(places, self.columns, strict=True))
        plain, block = number_block(frame, (at for at, each in columns if each.kind == "number"))
        values = dict(zip(plain, block.T, strict=True))
        rest = [(at, each, frame[frame.columns[at]]) for at, each in columns if at not in values]
        typist = Typist(
            as_text(cells)
            for _, each, cells in rest
            if not each.has_levels and cells.dtype.kind == "O"
        )
        for place, each, cells in rest:
            values[place] = each.codes(cells) if each.has_levels else each.numbers(cells, typist)
        return self._gather([values[place] for place in places], Threads(1))

    def part_encoder(self, runner: Runner) -> NewParts:
        """`encode` for these parts. Numbers and dates written as text are read one way in all."""
        sample = as_frame(runner.sample)
        places = find_columns(self.names, sample.columns.tolist())
        dtypes = sample.dtypes.tolist()
        written = [
            place
            for place, column in zip(places, self.columns, strict=True)
            if not column.has_levels and dtypes[place].kind == "O"
        ]
        return NewParts(self, spellings_of(runner, written, expected=True))

    def _gather(self, values: list[np.ndarray], threads: Threads) -> Encoded:
        height = len(values[0])
        encoded = Encoded(
            np.empty((height, len(self.numeric)), order="F"),
            np.empty((height, len(self.categorical)), np.int32, order="F"),
        )
        targets = (target for _, target in self.by_column(encoded))
        threads.map(np.copyto, list(zip(targets, values, strict=True)), threads.usable(10 * height))
        return encoded

    def by_column(self, encoded: Encoded) -> list[tuple[Column, np.ndarray]]:
        """Each column with a view of its numbers or codes, in the table's order."""
        numbers, codes = iter(encoded.numbers.T), iter(encoded.codes.T)
        return [(column, next(codes if column.has_levels else numbers)) for column in self.columns]

    def decode(self, encoded: Encoded) -> pd.DataFrame:
        """A pandas table in the original names, order, units and levels."""
        cells = {column.name: column.decode(values) for column, values in self.by_column(encoded)}
        return pd.DataFrame(cells, copy=False)

    def fill(self, table: Any, values: Encoded) -> Any:
        """A copy of `table`, from the same library, with only its gaps taken from `values`."""
        frame, given = as_frame(table).copy(), self.by_column(self.encode(table))
        places = find_columns(self.names, frame.columns.tolist())
        for place, (column, known), (_, new) in zip(
            places, given, self.by_column(values), strict=True
        ):
            gaps = known == GAP if column.has_levels else np.isnan(known)
            if not gaps.any():
                continue
            cells = column.decode(np.where(gaps, new, known)).set_axis(frame.index)
            if column.has_levels:  # other spellings and unseen levels stay as they were
                old = frame.iloc[:, place]
                cells = old.astype(object).mask(gaps, cells.astype(object)).infer_objects()
                if isinstance(old.dtype, pd.CategoricalDtype):
                    levels = old.cat.categories.union(pd.Index(cells.unique()), sort=False)
                    cells = cells.astype(pd.CategoricalDtype(levels, old.cat.ordered))
            frame.isetitem(place, cells.array)
        return like(frame, table)

    def gap_masks(self, encoded: Encoded) -> Iterator[np.ndarray]:
        for column, values in self.by_column(encoded):
            yield values == GAP if column.has_levels else np.isnan(values)

    def gap_rows(self, encoded: Encoded) -> dict[int, np.ndarray]:
        """The rows without a value, for each place in `columns` that has any."""
        found = map(np.flatnonzero, self.gap_masks(encoded))
        return {place: rows for place, rows in enumerate(found) if len(rows)}

    def gaps(self, encoded: Encoded) -> dict[Any, int]:
        """How many cells have no value, for each column that has any."""
        return {self.names[place]: len(rows) for place, rows in self.gap_rows(encoded).items()}

    def unseen(self, encoded: Encoded) -> dict[Any, int]:
        """How many cells have a level that the training rows lacked, for each column with any."""
        counts = np.count_nonzero(encoded.codes == UNSEEN, axis=0).tolist()
        return {each.name: n for each, n in zip(self.categorical, counts, strict=True) if n}

    def to_manifest(self) -> dict[str, Any]:
        """Plain lists, numbers and text, for a model file."""
        columns = [
            {key: getattr(column, key) for key in _SAVED} | {"levels": list(column.levels)}
            for column in self.columns
        ]
        return {"columns": columns, "left_out": [list(each) for each in self.left_out.items()]}

    @classmethod
    def from_manifest(cls, manifest: dict[str, Any]) -> Self:
        columns = [
            Column(**{key: saved[key] for key in _SAVED}, levels=tuple(saved["levels"]))
            for saved in manifest["columns"]
        ]
        for column in columns:  # kernels trust the mode as an index
            if column.has_levels and column.mode not in range(len(column.levels)):
                raise ValueError(f"the commonest level of {column.name!r} is not among its levels")
        return cls(columns, dict(manifest["left_out"]))


@dataclass
class LearntParts:
    """Encodes a part of the table that was learnt from."""

    encoding: Encoding
    recipes: list[Recipe]

    def __call__(self, part: Part) -> Encoded:
        return self.encoding._gather(values_of(part, self.recipes), part.threads)

    def gap_masks(self, part: Part) -> list[np.ndarray]:
        return gaps_of(part, self.recipes)


@dataclass
class NewParts:
    """Encodes a part of another table."""

    encoding: Encoding
    spellings: dict[int, Any]

    def __call__(self, part: Part) -> Encoded:
        frame = numbered(part)
        for place, how in self.spellings.items():
            frame.isetitem(place, retyped(frame.iloc[:, place], how).array)
        return self.encoding.encode(frame)

    def gap_masks(self, part: Part) -> list[np.ndarray]:
        return list(self.encoding.gap_masks(self(part)))
