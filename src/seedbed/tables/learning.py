"""Deciding what each column of a table is.

A column is learnt by a generator that asks for tallies. In memory each is answered at once; over
parts, one pass answers every column's next question.
"""

import dataclasses
from collections.abc import Callable, Collection, Generator
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from seedbed.core.errors import InputError
from seedbed.core.threads import Threads
from seedbed.core.wording import counted
from seedbed.tables.cells import Typist, text_or_gap
from seedbed.tables.columns import Column, kind_of
from seedbed.tables.frames import as_text, to_series
from seedbed.tables.names import find_columns, folded
from seedbed.tables.roles import DISTINCT_SHARE, LEAST_ROWS, has_telling_name
from seedbed.tables.tallies import FIRST_VALUES, Levels, Stretch

type Asking[T] = Generator[Callable[[Stretch], Any], Any, T]
#: Parts count distinct values exactly up to this many cells, and beyond it to about 0.1%.
_MOST_HASHES = 1 << 20


class NothingUsable(InputError):
    """Every column is left out."""


class Learnt(NamedTuple):
    column: Column
    code_of: dict[Any, int] | None = None  #: for each value as it stands in the table


def holds_lists(cells: pd.Series) -> bool:
    return cells.dtype == object and any(map(pd.api.types.is_list_like, cells.to_numpy()[:100]))


class Wishes:
    """What the caller said of the columns. See `Encoding.learn`."""

    def __init__(
        self,
        names: list[Any],
        categorical: Collection[Any] = (),
        ignore: Collection[Any] = (),
        keep: Collection[Any] = (),
        keep_constant: bool = False,
        literal: bool = False,
    ) -> None:
        self.names, self.keep_constant, self.literal = names, keep_constant, literal
        self.forced, self.ignored, self.kept = (
            set(find_columns(each, names)) for each in (categorical, ignore, keep)
        )

    def learn(self, place: int, kind: str, dtype: Any, note: str) -> Asking[Learnt | str]:
        """The column, or why it is left out. `kind` is after typing, and `dtype` before."""
        name, exact = self.names[place], place in self.forced
        role = "category" if exact else None
        may_count_rows = place == 0 and not self.literal
        free = place not in self.kept and len(self.names) > 1
        if kind == "number" and not role and (may_count_rows or has_telling_name(name)):
            wholes = yield methodcaller("wholes")
            role = yield from _by_distinct(
                wholes, wholes.cells, lambda distinct: wholes.role(name, may_count_rows, distinct)
            )
            if (self.literal and role == "category") or (role == "identifier" and not free):
                role = None
            note = "named like a code, so taken as a category" if role else note
        if role == "identifier":
            return role
        if role or kind in ("text", "category", "boolean"):
            wanted = exact or not free or kind == "boolean"
            tally = yield methodcaller("levels", wanted)
            if not wanted and (why := (yield from _useless(tally, kind))):
                return why
            if not tally.complete:
                tally = yield methodcaller("levels", True)
            column, code_of = _with_levels(name, kind, tally, note, exact)
            if kind == "text":
                column = dataclasses.replace(column, dtype=str(dtype))
            learnt, constant = Learnt(column, code_of), set(code_of.values()) <= {column.mode}
        else:
            tally = yield Stretch.moments
            freedom = tally.weight - 1 if tally.weight >= 2 else tally.weight or 1
            mean, deviation = float(tally.mean), float(np.sqrt(tally.squares / freedom))
            learnt = Learnt(Column(name, kind, tally.dtype, tally.gaps, note, mean, deviation))
            constant = not deviation
        if tally.gaps == tally.rows:
            return "empty"
        return "constant" if constant and not self.keep_constant else learnt

    def sorted_out(self, answers: list[Learnt | str]) -> tuple[list[Column], dict[Any, str]]:
        """The columns that are used, and why the others are not."""
        used = [answer.column for answer in answers if not isinstance(answer, str)]
        reasons = {
            n: why for n, why in zip(self.names, answers, strict=True) if isinstance(why, str)
        }
        if not used:
            why = ", ".join(f"{name!r} ({why})" for name, why in list(reasons.items())[:8])
            raise NothingUsable(f"the table has no usable column; left out were {why}")
        return used, reasons


def _by_distinct[T](tally: Any, cells: int, verdict: Callable[[float], T]) -> Asking[T]:
    """The verdict for the number of distinct values, which is counted only if it matters."""
    if (found := verdict(tally.least)) == verdict(tally.most):
        return found
    share = min(1.0, _MOST_HASHES / cells)
    hashes = yield methodcaller("hashes", share)
    return verdict(hashes.distinct() / share)


def _useless(tally: Levels, kind: str) -> Asking[str | None]:
    present = tally.rows - tally.gaps

    def verdict(distinct: float) -> str | None:
        if not 2 * distinct > present > 2:
            return None
        first = zip(tally.counts, range(FIRST_VALUES), strict=False)
        if np.mean([len(str(value).split()) for value, _ in first]) > 4:
            return "free text"
        enough = kind != "category" or present >= LEAST_ROWS
        return "identifier" if enough and distinct >= DISTINCT_SHARE * present else None

    return _by_distinct(tally, present, verdict)


def _with_levels(
    name: Any, kind: str, tally: Levels, note: str, exact: bool
) -> tuple[Column, dict[Any, int]]:
    """`exact` merges no spellings."""
    spellings = [_storable(value) for value in tally.counts]
    cells, masses = np.array([*tally.counts.values()], float).reshape(-1, 2).T
    if kind == "text":
        spellings = [" ".join(value.split()) for value in spellings]
        commonest: dict[str, str] = {}
        for place in np.argsort(-cells, kind="stable").tolist():
            key = spellings[place] if exact else folded(spellings[place])
            spellings[place] = commonest.setdefault(key, spellings[place])
        if merged := len(spellings) - len(commonest):
            note = "; ".join(filter(None, (note, f"merged {counted(merged, 'other spelling')}")))
    if kind == "boolean":
        levels = [False, True]
    elif tally.order is not None:
        present = set(spellings)
        levels = [each for each in map(_storable, tally.order) if each in present]
    else:
        levels = sorted(set(spellings), key=lambda level: (isinstance(level, str), level))
    code_of = {level: code for code, level in enumerate(levels)}
    codes = [code_of[each] for each in spellings]
    mode = int(np.bincount(np.array(codes, int), masses, len(levels) + 1).argmax())
    kind, ordered = "boolean" if kind == "boolean" else "category", tally.order is not None
    column = Column(name, kind, tally.dtype, tally.gaps, note, 0, 0, (*levels,), mode, ordered)
    return column, dict(zip(tally.counts, codes, strict=True))


def _storable(level: Any) -> Any:
    level = level.item() if isinstance(level, np.number | np.bool_) else level
    if isinstance(level, float) and level.is_integer():
        return int(level)
    return level if isinstance(level, str | int | float) else str(level)


def learn_in_memory(
    frame: pd.DataFrame, weights: np.ndarray | None, wishes: Wishes, threads: Threads
) -> tuple[list[Learnt | str], list[np.ndarray]]:
    """An answer for each column, and the numbers or codes of those that are used."""
    series = [cells for _, cells in frame.items()]
    passed = {place: "lists" for place, cells in enumerate(series) if holds_lists(cells)}
    passed |= dict.fromkeys(wishes.ignored, "ignored")
    texts = {
        place: as_text(cells)
        for place, cells in enumerate(series)
        if place not in passed and kind_of(cells) == "text"
    }
    typist = Typist(texts.values())

    def learn(place: int) -> tuple[Learnt | str, Any]:
        if place in passed:
            return passed[place], None
        name, cells, note = wishes.names[place], series[place], ""
        if place in texts:
            if place in wishes.forced:
                cells = to_series(text_or_gap(texts[place]))
            else:
                values, note = typist.read(name, texts[place])[:2]
                if values is not texts[place] or cells.dtype == object:
                    cells = to_series(values)
        stretch, tally = Stretch(name, cells, weights), None
        asking = wishes.learn(place, kind_of(cells), series[place].dtype, note)
        try:
            while True:
                tally = asking.send(tally)(stretch)
        except StopIteration as end:
            answer = end.value
        return answer, None if isinstance(answer, str) else stretch.values(answer.code_of)

    calls = [(place,) for place in range(len(series))]
    found = threads.map(learn, calls, threads.usable(10 * len(frame)))
    return [answer for answer, _ in found], [values for _, values in found if values is not None]
