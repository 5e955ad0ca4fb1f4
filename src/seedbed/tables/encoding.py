"""How a table's rows become numbers and level codes, and come back."""

import dataclasses
from collections.abc import Collection
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.tables.cells import Typist, text_or_gap
from seedbed.tables.columns import (
    GAP,
    UNSEEN,
    Column,
    kind_of,
    learn_levels,
    learn_numbers,
)
from seedbed.tables.frames import as_frame, as_text, like, to_series
from seedbed.tables.names import find_columns
from seedbed.tables.roles import has_telling_name, role_of_whole_numbers

#: With `levels`, a column's keys in a model file. They outlive any change to `Column`.
_SAVED = ("name", "kind", "dtype", "gaps", "note", "mean", "deviation", "mode", "ordered")


class Encoded(NamedTuple):
    """Rows in their original units, with nothing filled. Each column is contiguous."""

    numbers: np.ndarray  #: float64, a column for each of `Encoding.numeric`; NaN is a gap
    codes: np.ndarray  #: int32, a column for each of `Encoding.categorical`; or GAP, or UNSEEN


def _holds_lists(cells: pd.Series) -> bool:
    return cells.dtype == object and any(map(pd.api.types.is_list_like, cells.to_numpy()[:100]))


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
        frame = as_frame(table)
        if not frame.size:
            raise InputError(f"the table has no {'columns' if len(frame) else 'rows'}")
        names, series = frame.columns.tolist(), [cells for _, cells in frame.items()]
        forced, ignored, kept = (
            set(find_columns(each, names)) for each in (categorical, ignore, keep)
        )
        nested = {place for place, cells in enumerate(series) if _holds_lists(cells)}
        texts = {
            place: as_text(cells)
            for place, cells in enumerate(series)
            if place not in ignored | nested and kind_of(cells) == "text"
        }
        typist = Typist(texts.values())

        def learn_column(place: int) -> tuple[Column, np.ndarray] | str:
            if place in ignored | nested:
                return "ignored" if place in ignored else "lists"
            name, cells, note = names[place], series[place], ""
            if place in texts:
                if place in forced:
                    cells = to_series(text_or_gap(texts[place]))
                else:
                    values, note = typist.read(name, texts[place])[:2]
                    if values is not texts[place] or cells.dtype == object:
                        cells = to_series(values)
            kind, role = kind_of(cells), "category" if place in forced else None
            may_count_rows, free = place == 0 and not literal, place not in kept and len(names) > 1
            if kind == "number" and not role and (may_count_rows or has_telling_name(name)):
                role = role_of_whole_numbers(name, cells.dropna().to_numpy(), may_count_rows)
                if (literal and role == "category") or (role == "identifier" and not free):
                    role = None
                note = "named like a code, so taken as a category" if role else note
            if role == "identifier":
                return role
            if role or kind in ("text", "category", "boolean"):
                exact = place in forced
                learnt = learn_levels(name, cells, weights, note, exact or not free, exact)
                if isinstance(learnt, str):
                    return learnt
                column, codes = learnt
                constant = not ((codes != column.mode) & (codes != GAP)).any()
            else:
                learnt = learn_numbers(name, cells, kind, weights, note)
                column, constant = learnt[0], not learnt[0].deviation
            if column.gaps == len(frame):
                return "empty"
            if kind == "text":
                column = dataclasses.replace(column, dtype=str(series[place].dtype))
            return "constant" if constant and not keep_constant else (column, learnt[1])

        threads = threads or Threads()
        calls = [(place,) for place in range(len(names))]
        answers = threads.map(learn_column, calls, threads.usable(10 * len(frame)))
        used = [answer for answer in answers if not isinstance(answer, str)]
        reasons = {n: why for n, why in zip(names, answers, strict=True) if isinstance(why, str)}
        if not used:
            why = ", ".join(f"{name!r} ({why})" for name, why in list(reasons.items())[:8])
            raise InputError(f"the table has no usable column; left out were {why}")
        encoding = cls([column for column, _ in used], reasons)
        return encoding, encoding._gather([values for _, values in used], threads)

    def encode(self, table: Any, what: str = "the table") -> Encoded:
        """New rows, matched by column name and level label. Other columns are not looked at."""
        frame = as_frame(table)
        places = find_columns(self.names, frame.columns.tolist(), what)
        series = [frame[frame.columns[place]] for place in places]
        pairs = list(zip(self.columns, series, strict=True))
        typist = Typist(
            as_text(cells)
            for each, cells in pairs
            if not each.has_levels and cells.dtype.kind == "O"
        )
        return self._gather(
            [
                column.codes(cells) if column.has_levels else column.numbers(cells, typist)
                for column, cells in pairs
            ],
            Threads(1),
        )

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

    def gap_rows(self, encoded: Encoded) -> dict[int, np.ndarray]:
        """The rows without a value, for each place in `columns` that has any."""
        found = (
            np.flatnonzero(values == GAP if column.has_levels else np.isnan(values))
            for column, values in self.by_column(encoded)
        )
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
